// train resume RUN: from a run folder to a run that is ready for its next step.
#pragma once
#include "../run/hints.h"
#include "start.h"

// The paths that the run saved; `again` is how to give them anew.
static const char **saved_paths(const char *folder, Json list, const char *again) {
    const char **paths = allocate(list.size, sizeof *paths);
    for (long i = 0; i < list.size; i++) {
        paths[i] = list.items[i].string;
        if (paths[i] && exists(paths[i])) continue;
        const char *source = paths[i] ? format("%s, which is gone", paths[i]) : "a pipe";
        fail("%s read its text from %s; give it again: %s resume %s %s", folder, source, program, quoted(folder),
             again);
    }
    return paths;
}

// Reads the text from where it was, or from where it is said to be now, and refuses one that has changed.
static Corpus read_same_text(Run *run, const Options *typed) {
    Options *o = &run->options;
    Json sources = parse_json(run->sources, (long)strlen(run->sources), STATE_FILE);
    Json text = json_list(&sources, "text"), val = json_list(&sources, "val");
    if (!text.size || val.size != (json_get(&sources, "val") ? 1 : 0))
        fail("%s is damaged: it does not list its text", in_folder(o->out, STATE_FILE));

    bool given = typed->argument_count > 1;
    o->arguments = given ? typed->arguments + 1 : saved_paths(o->out, text, "TEXT");
    o->argument_count = given ? typed->argument_count - 1 : text.size;
    o->val = typed->val ? typed->val : *saved_paths(o->out, val, "--val TEXT");

    const char *before = run->text_checksum;
    Corpus corpus = read_corpus(run);
    split_corpus(run, &corpus);
    if (same(before, run->text_checksum)) return corpus;

    // Reading 2 lost parts of some records. Its code is gone, so such a run's text can only be read by today's rules.
    if (run->reading == 2 && corpus.had_records) {
        notice("%s read its records by older rules, which left parts of some out; it goes on with the text as it is "
               "now read, and with its own weights and recipe",
               o->out);
        run->reading = READING;
        run->best_loss = INFINITY; // the held-out text has changed too
        bool has_val_inside = false;
        for (long i = 0; i < o->argument_count; i++) has_val_inside |= o->val && lies_under(o->val, o->arguments[i]);
        if (!has_val_inside) return corpus;
        corpus = read_corpus(run);
        split_corpus(run, &corpus);
        return corpus;
    }
    fail("%s%s: the text has changed, and differs from the run's; restore it, or start anew with --init:\n  %s",
         o->arguments[0], o->val ? format(" or %s", o->val) : "", init_command(run));
}

// Takes the options that a resume may change, and refuses the others. A new length restarts the schedule from here.
static void apply_resume_options(Run *run, const Options *typed) {
    Options *o = &run->options, before = *o;
    EACH_OPTION (option) {
        const char *text = option_text(typed, option), *saved = option_text(o, option);
        if (!*was_given(typed, option) || same(text, saved)) continue;
        if (same(option->field, "precision") && typed->precision == AUTO_PRECISION)
            continue; // auto chose the saved one
        if (same(option->field, "field") && !saved && same(text, "text")) continue;
        if (!(option->commands & RESUME))
            fail_usage("%s %s contradicts the run, which has %s; to change it, start a new run with --init %s",
                       flag_of(option), text, saved ? saved : "none", quoted(o->out));
        set_option(o, option, text);
    }
    if (typed->given.steps) o->minutes = o->given.minutes = 0;
    if (o->minutes == before.minutes && o->steps == before.steps) return;
    if (o->minutes ? o->minutes * 60 <= run->seconds : o->steps <= run->step)
        fail_usage("%s has done %ld steps in %.2f minutes; give more in all", o->out, run->step, run->seconds / 60);
    run->ends_by_steps = false;
    run->first_step = run->step;
    run->first_second = run->seconds;
    run->final = (Score){0};
}

// Opens the run's best model. After a kill, that may be from a later step than the state is. A run that repeats the
// same steps will reach those weights again. One with a new length, or timed by the clock, will not, so they are set
// aside.
static void open_best_model(Run *run, bool repeats_steps) {
    TensorFile best = open_saved(run->options.out, MODEL_FILE);
    verify_checksum(&best);
    bool text_has_changed = isinf(run->best_loss);
    run->best_loss = saved_number(&best, "subset_loss", 0, INFINITY);
    run->best_step = (long)saved_number(&best, "step", 0, 1e12);
    run->folder.best = best.descriptor;
    if (!text_has_changed && (run->best_step <= run->step || repeats_steps)) return;

    run->best_loss = INFINITY;
    const char *aside = format("step-%ld-%s", run->best_step, MODEL_FILE);
    if (is_open(&run->folder) && !linkat(run->folder.handle, MODEL_FILE, run->folder.handle, aside, 0))
        notice("the run goes on from step %ld, so its best model so far is set aside as %s", run->step, aside);
}

// A finished run comes back as it is, with nothing loaded.
static Run resume_run(const Options *typed, const Trainer *trainer) {
    const char *folder = typed->arguments[0];
    Folder locked = {0};
    if (is_leader() && is_folder(folder)) lock_folder(&locked, folder);
    CLOSING TensorFile state = open_saved(folder, STATE_FILE);
    Run run = read_run_facts(&state, folder);
    long planned_steps = run.options.minutes ? 0 : run.options.steps;
    run.trainer = trainer;
    run.folder = locked;
    Run saved = run;
    apply_resume_options(&run, typed);
    if (run.final.tokens && typed->argument_count > 1) {
        run.lm.tokenizer.template = json_string(state.metadata, "chat_template", NULL);
        read_same_text(&run, typed);
    }
    if (run.final.tokens) return run;
    if (saved.final.tokens && is_used_up(&saved) && run.options.minutes) return saved;

    require_training_memory(&run, saved_shape(&state));
    run.lm = read_saved_model(&state, folder, true);
    Corpus corpus = read_same_text(&run, typed);
    encode_corpus(&run, &corpus, false);
    cut_corpus(&run);
    if (run.options.context > MIN(run.lm.model.shape.context, longest_context(&run)))
        fail_damaged(&state, "its --context %ld is longer than its model's or its text", run.options.context);
    bool is_extended = run.options.minutes != saved.options.minutes || run.options.steps != saved.options.steps;
    if (is_extended && run.fitted && !refit(&run) && saved.final.tokens) {
        saved.ends_by_steps = true; // it comes back as finished, and says why
        saved.options.steps = saved.step;
        return saved;
    }
    allocate_training(&run);
    NamedTensors list = list_saved(&run.lm.model, true);
    for (long i = run.lm.model.tensor_count; i < list.count; i++) read_tensor(&state, &list.items[i]);

    open_best_model(&run, !run.options.minutes && run.options.steps == planned_steps);
    read_stats(&run);
    require_same_run_on_ranks(&run);
    catch_signals();
    run.clock_start = working_seconds() - run.seconds;
    save_checkpoint(&run); // the folder then shows the run as it stands, and a new length is on disk before any step
    return run;
}
