// The commands that a run suggests. Each works when it is pasted, but for TEXT, which stands for what came from a pipe.
#pragma once
#include "corpus.h"

static const char *text_as_typed(const char *path) { return is_piped(path) ? "TEXT" : quoted_path(path); }

// The program, the run's text, and its options that are marked with all of `wanted`.
static char *training_command(const Options *o, int wanted) {
    Bytes command = {0};
    append_format(&command, "%s", quoted(program));
    for (long i = 0; i < o->argument_count; i++) append_format(&command, " %s", text_as_typed(o->arguments[i]));
    if (o->val) append_format(&command, " --val %s", text_as_typed(o->val));
    EACH_OPTION (option) {
        const char *text = option_text(o, option);
        bool is_the_models = o->init && is_in_shape(option) && !same(option->field, "context");
        if (!text || (option->commands & wanted) != wanted || is_the_models || same(option->field, "steps")) continue;
        append_format(&command, *option->value_name ? " %s %s" : " %s", flag_of(option), quoted(text));
    }
    return command.data;
}

// The same run by its steps, with all that was chosen for it spelled out.
static char *repeating_command(const Learner *l) {
    Options o = l->options;
    o.preset = NULL;
    o.minutes = o.given.minutes = 0;
    const char *env = getenv("TRAIN_SWITCHES") ? format("env TRAIN_SWITCHES='%s' ", describe_switches()) : "";
    return format("%s%s --steps %ld\n", env, training_command(&o, SAVED), l->step);
}

static char *resuming_command(const Options *o, const char *folder) {
    bool piped = false;
    for (long i = 0; i < o->argument_count; i++) piped |= is_piped(o->arguments[i]);
    const char *launcher = rank_count > 1 ? format("mpirun -n %d ", rank_count) : "";
    return format("%s%s resume %s%s%s", launcher, quoted(program), quoted_path(folder), piped ? " TEXT" : "",
                  o->val && is_piped(o->val) ? " --val TEXT" : "");
}
