// Saving a run, and reading back what a save says of it.
#pragma once
#include "run.h"

static void log_step(Run *run, LogRow entry) {
    entry.step = (double)run->step;
    entry.tokens = entry.step * (double)step_tokens(&run->options);
    entry.seconds = run->seconds;
    PUSH(run->log.rows, run->log.count, entry);
    if (!is_open(&run->folder)) return;

    TEMPORARY_STRINGS;
    SCOPED Bytes text = {0};
    append_row(&text, entry);
    write_output(&(Output){place_in(&run->folder, LOG_FILE), .descriptor = run->folder.log}, text.data, text.size);
    run->folder.log_size += text.size;
}

// The weights, and with `with_state` what their optimizers remember.
static NamedTensors list_saved(const Model *m, bool with_state) {
    NamedTensors list = {allocate((1 + MOST_STATES) * m->tensor_count, sizeof(NamedTensor))};
    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++)
        list.items[list.count++] = (NamedTensor){t->name, t->value, is_vector(t)};

    for (const Tensor *t = m->tensors; with_state && t < m->tensors + m->tensor_count; t++)
        for (long i = 0; i < MOST_STATES && t->state[i].data; i++)
            list.items[list.count++] = (NamedTensor){format("%s.%s", t->optimizer->state[i], t->name), t->state[i]};
    return list;
}

// Writes the model or the state, and all else that the folder lacks. If files are deleted meanwhile, it starts again.
static void save_weights(Run *run, const char *name, Bytes *metadata) {
    if (!is_open(&run->folder)) return;
    bool with_state = same(name, STATE_FILE);
    double start = now(), probe = probe_loss(&run->lm.model);
    if (!isfinite(probe)) fail_diverged(run);
    describe_model(metadata, &run->lm, probe, with_state ? MAX(2, run->reading) : 1);

    if (with_state) { // they are long, so they come last
        if (run->trained_before) add_metadata(metadata, "trained_before", run->trained_before);
        add_metadata(metadata, "trained", run->trained);
    }

    SCOPED NamedTensors list = list_saved(&run->lm.model, with_state);
    Folder *folder = &run->folder;
    long tries = 0;
    do {
        if (tries++ == 10) fail("cannot save: the files of %s keep being deleted", folder->path);
        restore_folder(folder, &run->lm.tokenizer, &run->log);
        if (with_state) {
            if (!folder->lost) check_output(&(Output){place_in(folder, LOG_FILE)}, !fsync(folder->log));
            draw_log(place_in(folder, CURVES_FILE), &run->log, run->options.label);
        }
        write_tensors(place_in(folder, name), list, metadata->data);
        if (!with_state) hold_file(folder, &folder->best, MODEL_FILE, O_RDONLY);
    } while (save_was_lost(folder, name));

    run->options.out = folder->path;
    if (with_state) unlinkat(folder->handle, STARTING_FILE, 0);
    run->save_seconds[with_state] = now() - start;
    if (!exists_in(folder->handle, STATE_FILE)) run->next_save = 0; // it was deleted, so the next step saves it again
}

// Makes the present weights the run's model.
static void save_best(Run *run, double loss) {
    run->best_loss = loss;
    run->best_step = run->step;

    TEMPORARY_STRINGS;
    SCOPED Bytes metadata = {0};
    add_number(&metadata, "step", run->step);
    add_number(&metadata, "subset_loss", loss);
    if (holds_out(run)) add_metadata(&metadata, "--split", text_of(&run->options, "split")); // for --init
    save_weights(run, MODEL_FILE, &metadata);
}

// The best weights, on every rank.
static LanguageModel load_best(const Run *run) {
    LanguageModel best = run->lm;
    if (run->best_step == run->step || !holds_out(run)) return best;

    best.model = new_model(new_arena(), best.model.shape, false);
    if (is_open(&run->folder)) { // on the other ranks the weights stay zeros, until the sum
        TensorFile file = tensors_in(run->folder.best, MODEL_FILE);
        read_weights(&file, &best.model);
    }
    for (long i = 0; i < best.model.tensor_count; i++) sum_matrix_across_ranks(best.model.tensors[i].value);
    return best;
}

static Bytes describe_recipe(const Options *o) {
    Bytes metadata = {0};
    EACH_OPTION (each)
        if (each->commands & SAVED && option_text(o, each))
            add_metadata(&metadata, flag_of(each), option_text(o, each));
    return metadata;
}

static Bytes describe_run(const Run *run) {
    const Options *o = &run->options;
    Bytes metadata = describe_recipe(o);
    add_number(&metadata, "reading", (double)run->reading);
    add_metadata(&metadata, "sources", run->sources);
    add_metadata(&metadata, "text_checksum", run->text_checksum);
    add_metadata(&metadata, "model_version", model_version);
    if (o->init) add_metadata(&metadata, "init_checksum", run->init_checksum);
    add_number(&metadata, "parameters", (double)run->lm.model.parameters);
    add_number(&metadata, "flops_per_token", run->flops_per_token);

    add_number(&metadata, "step", (double)run->step);
    add_number(&metadata, "first_step", (double)run->first_step);
    if (o->minutes) { // a run by steps saves no time, so that it gives the same bytes every time
        add_number(&metadata, "seconds", run->seconds);
        add_number(&metadata, "first_second", run->first_second);
        add_number(&metadata, "ends_by_steps", run->ends_by_steps);
    }
    add_number(&metadata, "subset_windows", (double)run->subset_windows);
    add_number(&metadata, "final_loss", run->final.loss);
    add_number(&metadata, "final_tokens", (double)run->final.tokens);
    add_number(&metadata, "final_bits_per_byte", run->final.bits_per_byte);
    add_number(&metadata, "passes", run->passes_before + passes_over_text(run, run->step));
    add_number(&metadata, "passes_before", run->passes_before);
    if (run->fitted) add_metadata(&metadata, "fitted", run->fitted);
    return metadata;
}

// Saves all that a resume needs. The state goes last: whatever it names is on disk before it.
static void save_checkpoint(Run *run) {
    if (isinf(run->best_loss)) save_best(run, INFINITY); // until one is judged, the latest weights are the best

    TEMPORARY_STRINGS;
    double start = now();
    SCOPED Bytes metadata = describe_run(run);
    save_weights(run, STATE_FILE, &metadata);
    run->next_save = now() + fmin(120, fmax(10, 100 * (now() - start))); // so that saves take about 1% of the time
}

static void create_run_folder(Run *run) {
    Options *o = &run->options;
    catch_signals();
    if (is_leader()) {
        if (!o->out) o->out = new_run_folder(o->arguments[0]);
        make_folders(o->out);
        lock_folder(&run->folder, o->out);
        require_no_run(o->out);
        write_file(place_in(&run->folder, STARTING_FILE), "", 0);
        unlinkat(run->folder.handle, TOKENIZER_FILE, 0); // of a start that died
        unlinkat(run->folder.handle, LOG_FILE, 0);
    }
    save_checkpoint(run);
}

// NULL if the file has no such key.
static const char *saved_if_there(const TensorFile *state, const char *key) {
    return json_get(state->metadata, key) ? format("%s", saved_text(state, key)) : NULL;
}

// All of a saved run but its tensors and its text; this much can be read whatever the switches.
static Run read_run_facts(const TensorFile *state, const char *folder) {
    verify_checksum(state);
    Run run = {.options = default_options()};
    EACH_OPTION (option)
        if (option->commands & SAVED) read_saved_option(state, flag_of(option), &run.options, option);
    if (!run.options.kv_heads) run.options.kv_heads = run.options.heads; // format 1 had no others
    run.reading = json_get(state->metadata, "reading") ? (long)saved_number(state, "reading", 1, READING) : 1;
    run.options.out = folder;
    run.fitted = saved_if_there(state, "fitted");
    run.trained_before = saved_if_there(state, "trained_before");
    run.ends_by_steps = same(saved_if_there(state, "ends_by_steps"), "1");
    if (run.trained_before) run.passes_before = saved_number(state, "passes_before", 0, INFINITY);
    run.sources = format("%s", saved_text(state, "sources"));
    run.text_checksum = format("%s", saved_text(state, "text_checksum"));
    if (run.options.init) run.init_checksum = format("%s", saved_text(state, "init_checksum"));

    run.step = (long)saved_number(state, "step", 0, run.options.minutes ? 1e12 : (double)run.options.steps);
    run.first_step = (long)saved_number(state, "first_step", 0, (double)run.step);
    run.subset_windows = (long)saved_number(state, "subset_windows", 1, 1e15);
    run.final.loss = saved_number(state, "final_loss", 0, INFINITY);
    run.final.bits_per_byte = saved_number(state, "final_bits_per_byte", 0, INFINITY);
    run.final.tokens = (long)saved_number(state, "final_tokens", 0, 1e18);

    run.log = read_log(in_folder(folder, LOG_FILE), run.step);
    run.seconds = seconds_at(&run.log, run.step);
    run.first_second = seconds_at(&run.log, run.first_step);
    if (json_get(state->metadata, "seconds")) {
        run.seconds = saved_number(state, "seconds", 0, 1e12);
        run.first_second = saved_number(state, "first_second", 0, run.seconds);
    }
    return run;
}
