// What a run's files say of it, besides its options and its model. One table serves for writing and for reading.
#pragma once
#include "../models/saved.h"
#include "log.h"

// Each row has a key, its type, and the files that keep it. docs/runs.md says what each means. The long ones come last.
// clang-format off
enum { BOTH = SAVED | IN_MODEL };
#define STATE_FIELDS(X) \
    X(run_id, String, BOTH)             X(step, long, BOTH)                 X(first_step, long, SAVED) \
    X(seconds, double, SAVED)           X(first_second, double, SAVED)      X(subset_windows, long, SAVED) \
    X(subset_loss, double, BOTH)        X(best_step, long, SAVED)           X(scored, String, SAVED) \
    X(final_loss, double, SAVED)        X(final_bits_per_byte, double, SAVED)   X(final_tokens, long, SAVED) \
    X(last_loss, double, SAVED)         X(passes, double, BOTH)             X(passes_before, double, SAVED) \
    X(parameters, long, SAVED)          X(flops_per_token, double, SAVED)   X(pretrained, long, BOTH) \
    X(model_version, String, SAVED)     X(init_checksum, String, SAVED)     X(fitted, String, SAVED) \
    X(reading, long, SAVED)             X(text_checksum, String, SAVED)     X(sources, String, SAVED) \
    X(file_checksums, String, SAVED)    X(seen, String, BOTH)               X(seen_before, String, SAVED) \
    X(trained, String, BOTH)            X(trained_before, String, SAVED)    X(rehearsed, String, SAVED) \
    X(unrehearsed, String, SAVED)
// clang-format on

typedef struct {
    STATE_FIELDS(OPTION_FIELD)
    Origin origin; // the parser of options notes one, which nothing here needs
} State;

#define STATE_ROW(name, type, files)                                                                                   \
    {#name,                                                                                                            \
     TYPE_##type,                                                                                                      \
     "0",                                                                                                              \
     -1,                                                                                                               \
     TYPE_##type == TYPE_long ? 1e18 : INFINITY,                                                                       \
     files,                                                                                                            \
     "",                                                                                                               \
     "",                                                                                                               \
     offsetof(State, name),                                                                                            \
     offsetof(State, origin)},
static const Option state_fields[] = {STATE_FIELDS(STATE_ROW)};

// Nothing is saved that would not load.
static void add_option(Bytes *metadata, const char *key, const void *values, const Option *option, int file) {
    const char *text = option->commands & file ? option_text(values, option) : NULL;
    if (!text) return;
    if (fault_in_value(option, text)) fail("cannot save the run: its %s %s", key, fault_in_value(option, text));
    add_metadata(metadata, key, text);
}

// `file` is SAVED or IN_MODEL. A model does not name a fork's optimizer, so that any build can open it.
static char *describe_run(Bytes *metadata, const Options *o, const State *state, int file) {
    EACH_OPTION (option)
        if (file == SAVED || option->value_name != optimizer_names || o->optimizer <= MUON)
            add_option(metadata, flag_of(option), o, option, file);
    for (const Option *field = state_fields; field < state_fields + COUNT(state_fields); field++)
        add_option(metadata, field->field, state, field, file);
    return metadata->data;
}

// The fields of the options that the planner chose, as in "width|dropout|".
static char *planned_options(const Options *o) {
    char *list = "";
    EACH_OPTION (option)
        if (*was_given(o, option) == PLANNED && option_text(o, option)) list = format("%s%s|", list, option->field);
    return *list ? list : NULL;
}

// All of a run but its tensors and its text; this much can be read whatever the switches.
typedef struct {
    Options options;
    State state;
    Log log;
} Past;

// A key that the file lacks keeps its default.
static Past read_metadata(const TensorFile *file) {
    Past past = {default_options()};
    for (const Option *field = state_fields; field < state_fields + COUNT(state_fields); field++)
        read_saved_option(file, field->field, &past.state, field);
    EACH_OPTION (option) {
        if (option->commands & SAVED) read_saved_option(file, flag_of(option), &past.options, option);
        Origin *origin = was_given(&past.options, option);
        if (*origin && is_one_of(option->field, past.state.fitted)) *origin = PLANNED;
    }
    return past;
}

// From a state file. A run by steps saves no time, so that it gives the same bytes every time; its log has that.
static Past read_run(const TensorFile *file, const char *folder) {
    verify_checksum(file);
    Past past = read_metadata(file);
    State *s = &past.state;
    bool is_in_order = is_within(s->first_step, 0, s->step) && s->step <= past.options.steps && s->subset_windows > 0;
    if (!is_in_order || !s->sources || !s->text_checksum || !s->scored)
        fail_damaged(file, "its metadata is not that of a run");

    past.options.out = folder;
    past.log = read_log(in_folder(folder, LOG_FILE), s->step);
    if (!past.options.minutes) {
        s->seconds = seconds_at(&past.log, s->step);
        s->first_second = seconds_at(&past.log, s->first_step);
    }
    return past;
}

// What any model's folder says of how it read its text, and of what it has seen. Before format 4 only the state said.
static Past read_past(const char *folder) {
    CLOSING TensorFile model = open_tensors(in_folder(folder, MODEL_FILE));
    if (json_get(model.metadata, "seen") || !has_file(folder, STATE_FILE)) return read_metadata(&model);
    CLOSING TensorFile state = open_saved(folder, STATE_FILE);
    return read_metadata(&state);
}

// Reads as the model's run did, unless any option for reading was typed.
static Reading reading_like(const char *model, const Options *typed, const Tokenizer *tokenizer) {
    if (typed->field || typed->turns || typed->lines || typed->raw) return reading_for(typed, tokenizer);
    Past past = read_past(model);
    Reading reading = reading_for(&past.options, tokenizer);
    reading.inherited = true;
    return reading;
}
