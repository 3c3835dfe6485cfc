// train resume RUN: from a run folder to a run that is ready for its next step.
#pragma once
#include "../run/progress.h"
#include "start.h"

// The paths that describe_sources() listed; `again` is how to give them anew.
static const char **saved_paths(const char *folder, Json list, const char *again) {
    const char **paths = allocate(list.size, sizeof *paths);
    for (long i = 0; i < list.size; i++) {
        Bytes bytes = {list.items[i].string};
        EACH_ITEM (byte, &list.items[i]) append_format(&bytes, "%c", (int)fmax(0, fmin(255, byte->number)));
        paths[i] = bytes.data;
        if (!paths[i] || !exists(paths[i]))
            fail("%s read its text from %s; give it again, with %s", folder,
                 paths[i] ? format("%s, which is gone", paths[i]) : "a pipe", again);
    }
    return paths;
}

// Reads a run's text from where it was, or from where it is said to be now, and refuses one that has changed. The same
// files may read differently in a later release. Before format 4 only the user can vouch for them, by naming them.
static Corpus read_same_text(Run *run, const Options *typed) {
    Options *o = &run->learner.options;
    const State *s = &run->state;
    Json sources = parse_json(s->sources, strlen(s->sources), STATE_FILE);
    Json text = json_list(&sources, "text"), val = json_list(&sources, "val");
    if (!text.size) fail("%s is damaged: it does not list its text", in_folder(o->out, STATE_FILE));

    bool is_named = typed->argument_count > 1;
    const char *command =
        format("%s %s %s", quoted(program), typed->command == EVAL ? "eval --held-out" : "resume", quoted_path(o->out));
    o->arguments = is_named ? typed->arguments + 1 : saved_paths(o->out, text, format("%s TEXT", command));
    o->argument_count = is_named ? typed->argument_count - 1 : text.size;
    o->val = typed->val ? typed->val : *saved_paths(o->out, val, format("%s --val TEXT", command));

    Corpus c = read_corpus(o, &run->learner.lm.tokenizer, s);
    split_corpus(&c, o, s);
    if (id_of_added(&run->learner.lm.tokenizer, TURN_END) < 0) c.reading.conversations = 0; // it learns marks as text
    if (same(c.checksum, s->text_checksum)) return c;

    bool may_read_otherwise = !s->file_checksums && (c.reading.had_records || o->lines);
    if (typed->command != EVAL &&
        (same(c.reading.checksums.data, s->file_checksums) || (may_read_otherwise && is_named))) {
        notice("the text of %s does not read as it did; the run goes on with it as it is now read", o->out);
        return c;
    }
    if (may_read_otherwise)
        fail("%s: the text has changed, or now reads differently; to go on with it all the same, name it after %s",
             o->arguments[0], o->out);
    fail("%s: the text has changed, and differs from the run's; restore it, or start anew with --init:\n  %s --init %s",
         s->file_checksums && c.reading.changed ? c.reading.changed : o->arguments[0], training_command(o, READING),
         quoted(o->out));
}

// The run's options with those that a resume may change. It refuses the others.
static Options with_changes(const Past *past, const Options *typed) {
    Options o = past->options;
    EACH_OPTION (option) {
        const char *text = option_text(typed, option), *saved = option_text(&o, option);
        if (!*was_given(typed, option) || same(text, saved)) continue;
        if (same(option->field, "precision") && same(text, "auto")) continue; // auto chose the saved one
        if (same(option->field, "field") && !saved && same(text, "text")) continue;
        if (!(option->commands & RESUME))
            fail_usage("%s %s contradicts the run, which has %s; to change it, start a new run with --init %s",
                       flag_of(option), text, saved ? saved : "none", quoted(o.out));
        set_option(&o, option, text);
    }
    if (typed->given.steps) o.minutes = o.given.minutes = 0;
    if (o.stats && !past->options.stats) require_absent(o.out, WORDS(STATS_FILE, STATS_PICTURE));
    return o;
}

// Takes up the run's best model. Without one, the run goes on from its state, whose weights become the best.
static void open_best_model(Run *run) {
    State *s = &run->state;
    const char *folder = run->learner.options.out;
    if (!has_file(folder, MODEL_FILE)) {
        s->subset_loss = INFINITY;
        s->final_tokens = 0;
        return;
    }

    TensorFile file = open_saved(folder, MODEL_FILE);
    verify_checksum(&file);
    State best = read_metadata(&file).state; // after a kill, it may be later than the state knows
    bool fits = best.step > s->best_step || best.subset_loss == s->subset_loss || isinf(best.subset_loss);
    if (!same(best.run_id, s->run_id) || !fits)
        fail("%s is another run's model; move it away, and this run goes on from its state", file.path);
    s->subset_loss = best.subset_loss;
    s->best_step = best.step;
    run->folder.best = fileno(file.stream);
}

// A new length restarts the schedule from here, and takes in any text that auto had left out for lack of time.
static void extend(Run *run) {
    Learner *l = &run->learner;
    Options *o = &l->options;
    State *s = &run->state;
    if (o->minutes ? o->minutes * 60 <= s->seconds : o->steps <= l->step)
        fail_usage("%s has done %ld steps in %.2f minutes; give more in all", o->out, l->step, s->seconds / 60);
    if (o->minutes) o->steps = MOST_STEPS;
    if (o->given.text_share == PLANNED) o->text_share = 1;
    l->first_step = l->step;
    s->first_second = s->seconds;
    s->final_tokens = s->final_loss = s->final_bits_per_byte = s->last_loss = 0;
}

// A run as its state describes it, with no model or text yet.
static Run run_from(const Past *past, const Trainer *trainer) {
    return (Run){
        {past->options, trainer, .step = past->state.step, past->state.first_step}, .state = past->state, past->log};
}

// Gives a run its saved weights and its text, and notes the facts of that. Returns false if it is finished.
static bool take_up(Run *run, const TensorFile *file, const Options *typed, Facts *facts) {
    Learner *l = &run->learner;
    if (run->state.final_tokens && typed->argument_count == 1) return false;
    require_training_memory(training_bytes(&l->options, saved_shape(file), l->trainer));
    l->lm = read_saved_model(file, l->options.out, true);
    Corpus corpus = read_same_text(run, typed);
    if (run->state.final_tokens) return false;

    *facts = facts_of_text(&corpus);
    encode_corpus(run, &corpus, 0);
    cut_corpus(run);
    if (l->options.context > l->lm.model.shape.context) fail_damaged(file, "its --context is longer than its model's");
    run->clock_start = working_seconds() - run->state.seconds;
    return true;
}

// Fits auto's schedule to a new length. Returns false if a run by the clock has no useful steps left.
static bool plan_again(Run *run, const Options *before, Facts facts) {
    Learner *l = &run->learner;
    Options *o = &l->options;
    facts = with_present_facts(facts, run);
    choose_schedule(o, &facts, run->state.seconds / MAX(1, l->step));
    bool ended_early = before->minutes && l->step == before->steps && o->text_share == before->text_share;
    if (!o->minutes || (!ended_early && o->steps > l->step)) return true;

    notice("auto's steps for %s are used up, after %.3g passes over its text; --steps would go on", o->out,
           run->state.passes);
    return false;
}

// Returns false, once it has said why, if there is nothing to do.
static bool resume_run(Run *run, const Options *typed, const Trainer *trainer) {
    const char *path = typed->arguments[0];
    Folder folder = is_leader() && is_folder(path) ? lock_folder(path) : (Folder){0};
    CLOSING TensorFile file = open_saved(path, STATE_FILE);
    const Past past = read_run(&file, path);
    *run = run_from(&past, trainer);
    run->folder = folder;
    Learner *l = &run->learner;
    Options *o = &l->options;
    State *s = &run->state;
    *o = with_changes(&past, typed);
    open_best_model(run);

    bool is_extended = o->minutes != past.options.minutes || o->steps != past.options.steps;
    if (is_extended) extend(run);
    Facts facts;
    if (!take_up(run, &file, typed, &facts) || (is_extended && is_auto(o) && !plan_again(run, &past.options, facts))) {
        if (past.state.final_tokens) {
            notice("%s is finished", path);
            say_result(&past.options, &past.state);
        }
        return false;
    }

    if (!starts_with(saved_text(&file, "model_version"), model_version)) {
        notice("%s was trained with other source code than this program's; compare will keep it apart", path);
        s->model_version = format("%s-after-%s", model_version, s->model_version);
    }

    allocate_training(l);
    NamedTensors list = list_saved(&l->lm.model, true);
    for (long i = l->lm.model.tensor_count; i < list.count; i++) read_tensor(&file, &list.items[i]);
    read_stats(l);
    require_same_run_on_ranks(l);
    catch_signals();

    // A later model is the best only if the run repeats the same steps, and any is the best only on the same text.
    if (!same(s->text_checksum, past.state.text_checksum) || (s->best_step > l->step && (is_extended || o->minutes))) {
        if (is_open(&folder) && run->folder.best) set_aside(&folder, MODEL_FILE, format("step-%ld", s->best_step));
        run->folder.best = 0;
        s->subset_loss = INFINITY;
    }
    if (is_open(&folder)) restart_log(&folder, &run->log);
    save_checkpoint(run); // the folder then shows the run as it stands, and a new length is on disk before any step
    return true;
}

static void resume_command(const Options *typed, const Trainer *trainer) {
    Run run;
    if (resume_run(&run, typed, trainer)) trainer->train(&run);
}
