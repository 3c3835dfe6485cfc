// train TEXT... and train resume RUN: from options and text to a run that is ready for its next step.
#pragma once
#include "../run.h"
#include "../text/bpe_trainer.h"
#include "../text/reader.h"
#include "import.h"

static bool heads_fit(long width, long heads) {
    return width % heads == 0 && (POS != ROTARY || width / heads % 2 == 0);
}

// Fills in the shape options that were left out, and refuses a shape that cannot be built.
static Shape shape_from_options(Options *o) {
    bool chose_heads = o->given.heads;
    apply_preset(o);
    while (!chose_heads && o->heads > 1 && !heads_fit(o->width, o->heads)) o->heads--;
    if (!heads_fit(o->width, o->heads)) {
        long unit = POS == ROTARY ? 2 * o->heads : o->heads;
        Bytes choices = {0};
        for (long heads = 1; heads <= 32; heads++)
            if (heads_fit(o->width, heads))
                append_format(&choices, "%s%ld", choices.size ? ", " : " or --heads ", heads);
        fail_usage("--width %ld does not divide into %ld heads%s; try --width %ld%s", o->width, o->heads,
                   POS == ROTARY ? " of an even size, which rotary positions need" : "", round_up(o->width, unit),
                   choices.size ? choices.data : "");
    }
    if (MIXER != ATTENTION && o->window) fail_usage("--window needs MIXER=attention");
    if (!o->ffn) o->ffn = 4 * o->width;
    return complete_shape((Shape){.layers = o->layers,
                                  .heads = o->heads,
                                  .width = o->width,
                                  .ffn = o->ffn,
                                  .context = o->context,
                                  .vocab = o->vocab ? o->vocab : 257,
                                  .window = o->window});
}

static double training_bytes(const Run *run, Shape shape) {
    return bytes_needed(shape, divide_up(run->options.batch, rank_count), run->options.context, TRAINING) +
           (double)(run->text.count + run->held_out.count) * run->text.id_bytes;
}

static void require_training_memory(const Run *run, Shape shape) {
    require_memory(training_bytes(run, shape), "training this shape",
                   "try a smaller --batch (with --accumulate), --context, --width or --layers");
}

static bool is_large(const Run *run) { return run->lm.model.parameters > 10000000; } // a step may take seconds

// --init: the model brings its shape and tokenizer, and a gentler recipe.
static void adopt_model(Run *run) {
    Options *o = &run->options;
    if (o->given.preset || o->vocab)
        fail_usage("--init brings its own shape and tokenizer; leave out %s", o->vocab ? "--vocab" : "--preset");
    run->lm = open_model(o->init, true);
    Shape s = run->lm.model.shape;
#define ADOPT(name)                                                                                                    \
    if (o->given.name && o->name != s.name)                                                                            \
        fail_usage("--" #name " %ld contradicts --init, whose model has %ld", o->name, s.name);                        \
    o->name = s.name
    ADOPT(layers);
    ADOPT(heads);
    ADOPT(width);
    ADOPT(ffn);
    ADOPT(window);
    if (o->given.context && o->context > s.context)
        fail_usage("--context %ld contradicts --init, whose model has %ld; a shorter one would do", o->context,
                   s.context);
    if (o->tokenizer) {
        Tokenizer named = load_tokenizer(o->tokenizer);
        if (tokenizer_checksum(&named) != tokenizer_checksum(&run->lm.tokenizer))
            fail_usage("--tokenizer %s is not the one that --init's model was trained with", o->tokenizer);
    }
    bool large = is_large(run);
    if (!o->given.context) o->context = MIN(s.context, large ? 128 : 256);
    if (!o->given.batch) o->batch = large ? 4 : 12;
    if (!o->given.steps) o->steps = large ? 100 : 500;
}

// {"text": [paths], "val": path}, absolute, so that a resume finds them from anywhere; null for a pipe.
static char *describe_sources(const Options *o) {
    Bytes json = {0};
    append_format(&json, "{\"text\":[");
    for (long i = 0; i < o->argument_count + (o->val != NULL); i++) {
        const char *given = i < o->argument_count ? o->arguments[i] : o->val;
        char *path = same(given, "-") ? NULL : realpath(given, NULL);
        struct stat info;
        append_format(&json, i == o->argument_count ? "],\"val\":[" : i ? "," : "");
        if (path && !stat(path, &info) && (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)))
            append_json_string(&json, path, (long)strlen(path));
        else append_format(&json, "null");
        free(path);
    }
    return append_format(&json, "]}");
}

// The text is split before it is tokenized, so a new tokenizer learns nothing from the held-out part.
static void load_text(Run *run, bool learn_tokenizer) {
    const Options *o = &run->options;
    Text text = read_text(o->arguments, o->argument_count, o->field, o->raw);
    Text held_out = o->val ? read_text(&run->options.val, 1, o->field, o->raw) : split_held_out(&text);
    run->text_checksum =
        hexadecimal(checksum(checksum(0, text.bytes.data, text.bytes.size), held_out.bytes.data, held_out.bytes.size));
    require_ranks_agree(key_for(0, run->text_checksum),
                        "read different text; give each the same files (a pipe reaches only rank 0)");
    run->sources = describe_sources(o);
    if (learn_tokenizer) run->lm.tokenizer = train_tokenizer(text.bytes.data, text.bytes.size, o->vocab);
    run->held_out = encode_and_free(&run->lm.tokenizer, &held_out);
    run->text = encode_and_free(&run->lm.tokenizer, &text);
}

static void require_enough_text(Run *run) {
    Options *o = &run->options;
    long longest = MIN(run->text.count, run->held_out.count) - 1;
    if (o->init && !o->given.context && longest >= 8) o->context = MIN(o->context, longest);
    if (o->context > longest)
        fail("%s is too short: it gives %ld tokens to train on and %ld to hold out, and --context %ld needs %ld of "
             "each; %s",
             o->val && run->held_out.count < run->text.count ? o->val : o->arguments[0], run->text.count,
             run->held_out.count, o->context, o->context + 1,
             longest > 0 ? format("--context %ld would do", longest) : "no --context would do");
}

// What the text has before a fresh start: <|endoftext|> if it has documents, else the end of a line.
static int find_start_token(const Run *run) {
    const Tokenizer *tokenizer = &run->lm.tokenizer;
    int line_end = -1;
    for (long i = 0; i < MIN(run->text.count, 1000000); i++) {
        int id = token_at(&run->text, i);
        if (id == tokenizer->end_of_text) return id;
        if (line_end < 0 && tokenizer->pieces[id].data[tokenizer->pieces[id].size - 1] == '\n') line_end = id;
    }
    return line_end < 0 ? token_at(&run->text, 0) : line_end;
}

static double passes_over_text(const Run *run, long steps) {
    return (double)steps * (double)step_tokens(&run->options) / (double)run->text.count;
}

static void complete_recipe(Run *run) {
    Options *o = &run->options;
    bool timed = o->minutes > 0;
    double usual_rate = same(o->optimizer, "muon") ? 0.02 : fmin(0.008, 0.003 * 128 / (double)o->width);
    if (o->init) usual_rate /= 6; // trained weights want gentler steps, and long-trained ones gentler still
    if (o->init && is_large(run)) usual_rate = fmin(usual_rate, same(o->optimizer, "muon") ? 5e-4 : 1e-4);
    if (!o->lr) o->lr = usual_rate;
    if (!o->given.dropout && !timed && passes_over_text(run, o->steps) > 10) o->dropout = 0.1;
    o->given.dropout = true; // so that it is saved even as 0
    if (!o->eval_every) o->eval_every = timed ? (o->init ? 20 : 100) : MAX(10, MIN(500, divide_up(o->steps, 10)));
    long between = timed ? o->eval_every : MIN(o->eval_every, o->steps);
    long affordable = (long)(SUBSET_SHARE * (double)(between * step_sequences(o)));
    run->subset_windows = MAX(MIN(4, step_sequences(o)), MIN(divide_up(100000, o->context), affordable));
}

// Ranks exchange only gradients, so all else must be the same from the start.
static void require_same_run_on_ranks(const Run *run) {
    const Model *m = &run->lm.model;
    uint64_t sum = key_for(tokenizer_checksum(&run->lm.tokenizer) + run->step, describe_switches());
    EACH_OPTION (option)
        if (option->commands & SAVED && option_text(&run->options, option))
            sum = key_for(key_for(sum, option->field), option_text(&run->options, option));
    for (const Tensor *t = m->tensors; rank_count > 1 && t < m->tensors + m->tensor_count; t++)
        sum = checksum(sum, t->value.data, t->value.columns * (long)sizeof(real));
    require_ranks_agree(sum, "differ in their options, switches, tokenizer or weights; give each the same");
}

static Run start_run(const Options *options) {
    Run run = {.options = *options, .best_loss = INFINITY, .clock_start = now()};
    Options *o = &run.options;
    if (o->out && !this_rank && is_folder(o->out)) require_no_run(o->out);
    if (o->out && !this_rank) require_writable(o->out);
    if (o->init) adopt_model(&run);
    else run.lm.tokenizer = o->tokenizer ? load_tokenizer(o->tokenizer) : byte_tokenizer();
    Shape shape = o->init ? run.lm.model.shape : shape_from_options(o);
    require_training_memory(&run, shape); // before the text is read, and again once its size is known
    load_text(&run, o->vocab);
    require_enough_text(&run);
    if (!o->init) shape.vocab = run.lm.tokenizer.size;
    require_training_memory(&run, shape);
    if (!o->init) run.lm.model = new_model(shape, true), initialise(&run.lm.model, o->seed);
    run.lm.start_token = find_start_token(&run);
    complete_recipe(&run);
    allocate_training(&run);
    require_same_run_on_ranks(&run);
    create_run_folder(&run);
    return run;
}

// The paths of `part` that the run saved.
static const char **saved_paths(const Run *run, const Json *part, const char *again) {
    const char **paths = allocate(part->size, sizeof *paths), *folder = run->options.out;
    for (long i = 0; i < part->size; i++) {
        paths[i] = part->items[i].string;
        if (!paths[i] || !exists(paths[i]))
            fail("%s read its text from %s; give it again: %s resume %s %s", folder,
                 paths[i] ? format("%s, which is gone", paths[i]) : "a pipe", program, quoted(folder), again);
    }
    return paths;
}

static void reload_text(Run *run, const Options *typed) {
    Options *o = &run->options;
    Json sources = parse_json(run->sources, (long)strlen(run->sources), STATE_FILE);
    const Json *text = json_get(&sources, "text"), *val = json_get(&sources, "val");
    if (!text || text->type != JSON_ARRAY || (val && (val->type != JSON_ARRAY || val->size != 1)))
        fail("%s is damaged: it does not list its text", in_folder(o->out, STATE_FILE));
    bool given = typed->argument_count > 1;
    o->arguments = given ? typed->arguments + 1 : saved_paths(run, text, "TEXT");
    o->argument_count = given ? typed->argument_count - 1 : text->size;
    o->val = typed->val ? typed->val : val ? *saved_paths(run, val, "--val TEXT") : NULL;
    const char *before = run->text_checksum;
    load_text(run, false);
    if (!same(before, run->text_checksum))
        fail("the text has changed since %s was saved (%s). Restore it, or start a new run from these weights with "
             "--init %s",
             o->out, o->arguments[0], quoted(o->out));
}

// Takes the options that a resume may change, and refuses the others. A new length restarts the schedule from here.
static void apply_resume_options(Run *run, const Options *typed) {
    Options *o = &run->options, before = *o;
    EACH_OPTION (option) {
        const char *text = option_text(typed, option), *saved = option_text(o, option);
        if (!*was_given(typed, option) || same(text, saved)) continue;
        if (!(option->commands & RESUME))
            fail_usage("%s %s contradicts the run, which has %s; to change it, start a new run with --init %s",
                       flag_of(option), text, saved ? saved : "none", quoted(o->out));
        set_option(o, option, text);
    }
    if (typed->given.steps) o->minutes = 0, o->given.minutes = false;
    if (o->minutes == before.minutes && o->steps == before.steps) return;
    if (o->minutes ? o->minutes * 60 <= run->seconds : o->steps <= run->step)
        fail_usage("%s has done %ld steps in %.2f minutes; --steps and --minutes count from its start, so give more",
                   o->out, run->step, run->seconds / 60);
    run->first_step = run->step, run->first_second = run->seconds, run->final = (Score){0};
}

// A finished run comes back as it is, with nothing loaded.
static Run resume_run(const Options *typed) {
    const char *folder = typed->arguments[0];
    if (!this_rank && is_folder(folder)) lock_folder(folder);
    TensorFile state = open_saved(folder, STATE_FILE);
    verify_checksum(&state);
    Run run = read_run_facts(&state, folder);
    apply_resume_options(&run, typed);
    if (run.final.tokens) return run;
    require_training_memory(&run, saved_shape(&state));
    run.lm = read_saved_model(&state, folder, true);
    reload_text(&run, typed);
    if (run.options.context > MIN(run.lm.model.shape.context, MIN(run.text.count, run.held_out.count) - 1))
        fail_damaged(&state, "its --context %ld is longer than its model's or its text", run.options.context);
    allocate_training(&run);
    const NamedTensor *moments = run.moment_list;
    for (long i = 0; i < 2 * run.lm.model.tensor_count; i++) read_tensor(&state, moments[i].name, moments[i].values);
    close_tensors(&state);

    TensorFile best = open_saved(folder, MODEL_FILE); // it may be from a later step than the state
    verify_checksum(&best);
    run.best_loss = saved_number(&best, "subset_loss", 0, INFINITY);
    run.best_step = (long)saved_number(&best, "step", 0, 1e12);
    close_tensors(&best);
    require_same_run_on_ranks(&run);
    catch_signals();
    if (!this_rank) open_log(&run);
    run.clock_start = now() - run.seconds, run.next_save = now() + 10;
    if (run.step == run.first_step) save_run(&run); // a new length is on disk before any step is taken towards it
    return run;
}
