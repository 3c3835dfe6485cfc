// Saving a run: its log, its best model and its state.
#pragma once
#include "run.h"

static void log_step(Run *run, LogRow entry) {
    TEMPORARY_STRINGS;
    entry.step = run->learner.step;
    entry.tokens = entry.step * step_tokens(&run->learner.options);
    entry.seconds = run->state.seconds;
    PUSH(run->log.rows, run->log.count, entry);
    if (is_open(&run->folder)) write_log(&run->folder, &run->log, false);
}

// The weights, and with `with_state` what their optimizers remember.
static NamedTensors list_saved(const Model *m, bool with_state) {
    NamedTensors list = {0};
    for (const Tensor *t = m->tensors; t->name; t++) add_named(&list, (NamedTensor){t->name, t->value, is_vector(t)});
    for (const Tensor *t = m->tensors; with_state && t->name; t++)
        for (long i = 0; i < MOST_STATES && t->state[i].data; i++)
            add_named(&list, (NamedTensor){format("%s.%s", t->optimizer->state[i], t->name), t->state[i]});
    return list;
}

// The run's state as it now stands.
static State present_state(const Run *run) {
    const Learner *l = &run->learner;
    State s = run->state;
    s.step = l->step;
    s.first_step = l->first_step;
    s.passes = s.passes_before + passes_until(l, l->step);
    s.parameters = l->lm.model.parameters;
    s.flops_per_token = l->flops_per_token;
    s.fitted = planned_options(&l->options);
    if (!l->options.minutes) s.seconds = s.first_second = 0;
    return s;
}

// Writes the model or the state. Numbers that are not finite would not load, so they end the run instead.
static void save_weights(Run *run, bool with_state) {
    TEMPORARY_STRINGS;
    const Learner *l = &run->learner;
    double start = now(), total = probe_loss(&l->lm.model);
    SCOPED NamedTensors list = list_saved(&l->lm.model, with_state);
    for (const NamedTensor *t = list.items; t < list.items + list.count; t++)
        for (long i = 0; i < t->values.rows; i++) total += sum(row(t->values, i), t->values.columns);
    if (!isfinite(total)) fail_diverged(l);

    State state = present_state(run);
    SCOPED Bytes metadata = {0};
    describe_model(&metadata, &l->lm, with_state);
    describe_run(&metadata, &l->options, &state, with_state ? SAVED : IN_MODEL);
    write_tensors(place_in(&run->folder, with_state ? STATE_FILE : MODEL_FILE), list, metadata.data);
    run->save_seconds[with_state] = now() - start;
}

// Makes the present weights the run's model.
static void save_best(Run *run, double loss) {
    Folder *folder = &run->folder;
    run->state.subset_loss = loss;
    run->state.best_step = run->learner.step;
    if (!is_open(folder)) return;

    require_own_model(folder);
    save_weights(run, false);
    if (folder->best) close(folder->best);
    folder->best = openat(folder->handle, MODEL_FILE, O_RDONLY);
    check_read(MODEL_FILE, folder->best >= 0);
}

// The best weights, on every rank.
static LanguageModel load_best(const Run *run) {
    LanguageModel best = run->learner.lm;
    best.model = new_model(new_arena(), best.model.shape, false);
    if (is_open(&run->folder)) { // on the other ranks the weights stay zeros, until the sum
        TensorFile file = tensors_in(run->folder.best, MODEL_FILE);
        read_weights(&file, &best.model);
    }
    for (const Tensor *t = best.model.tensors; t->name; t++) sum_matrix_across_ranks(t->value);
    return best;
}

// Saves all that a resume needs. The state goes last: whatever it names is on disk before it.
static void save_checkpoint(Run *run) {
    const Folder *folder = &run->folder;
    if (isinf(run->state.subset_loss)) save_best(run, INFINITY); // until one is judged, the latest weights are the best
    if (!is_open(folder)) return;

    TEMPORARY_STRINGS;
    if (!exists_in(folder->handle, TOKENIZER_FILE))
        save_tokenizer(&run->learner.lm.tokenizer, place_in(folder, TOKENIZER_FILE));
    write_log(folder, &run->log, true);
    draw_log(place_in(folder, CURVES_FILE), &run->log, run->learner.options.label);
    save_weights(run, true);
    unlinkat(folder->handle, STARTING_FILE, 0);
    require_own_model(folder);
    run->next_save =
        now() + fmin(120, fmax(10, 100 * run->save_seconds[true])); // so that saves take about 1% of the time
}

static void create_run_folder(Run *run) {
    Options *o = &run->learner.options;
    catch_signals();
    if (is_leader()) {
        if (!o->out) o->out = new_run_folder(o->arguments[0]);
        make_folders(o->out);
        run->folder = lock_folder(o->out);
        require_no_run(o->out);
        write_text(place_in(&run->folder, STARTING_FILE), "");
        unlinkat(run->folder.handle, TOKENIZER_FILE, 0); // of a start that died
        unlinkat(run->folder.handle, LOG_FILE, 0);
    }
    save_checkpoint(run);
}
