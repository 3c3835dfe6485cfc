// The commands that a run suggests. Each works when it is pasted, but for TEXT, which stands for what came from a pipe.
#pragma once
#include "run.h"

static const char *text_as_typed(const char *path) {
    return is_plain_file(path) || is_folder(path) ? quoted(path) : "TEXT";
}

static void append_option(Bytes *command, const Options *o, const Option *option) {
    const char *text = option_text(o, option);
    if (!text) return;
    append_format(command, " %s", flag_of(option));
    if (*option->value_name)
        append_format(command, " %s", same(option->field, "val") ? text_as_typed(text) : quoted(text));
}

// The program and the run's text.
static Bytes training_command(const Options *o) {
    Bytes command = {0};
    append_format(&command, "%s", quoted(program));
    for (long i = 0; i < o->argument_count; i++) append_format(&command, " %s", text_as_typed(o->arguments[i]));
    return command;
}

// A new run on this text, from this run's model.
static const char *init_command(const Run *run) {
    Bytes command = training_command(&run->options);
    EACH_OPTION (option)
        if (is_one_of(option->field, "val|field|turns|lines|raw")) append_option(&command, &run->options, option);
    return append_format(&command, " --init %s%s", quoted(run->options.out), run->fitted ? " --preset auto" : "");
}

// The same run by its steps, with all that auto chose spelled out.
static const char *repeating_command(const Run *run) {
    Options o = run->options;
    o.given.minutes = o.given.steps = o.given.label = false;
    o.given.heads = o.given.precision = true;
    Bytes command = training_command(&o);
    EACH_OPTION (option) {
        bool matters = option->commands & SAVED || is_one_of(option->field, "val|tokenizer");
        if (matters && *was_given(&o, option)) append_option(&command, &o, option);
    }
    return append_format(&command, " --steps %ld", run->step);
}

static const char *resume_command(const Run *run) {
    const char *launcher = rank_count > 1 ? format("mpirun -n %d ", rank_count) : "";
    return format("%s%s resume %s%s%s", launcher, quoted(program), quoted(run->options.out),
                  run->text_piped ? " TEXT" : "", run->val_piped ? " --val TEXT" : "");
}

// Twice as long, in the unit that the run has.
static const char *longer_option(const Run *run) {
    return run->options.minutes ? format("--minutes %g", 2 * run->options.minutes)
                                : format("--steps %ld", 2 * run->step);
}
