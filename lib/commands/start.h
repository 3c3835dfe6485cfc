// train TEXT...: from options and text to a run that is ready for its first step.
#pragma once
#include "../models/import.h"
#include "../run/auto.h"
#include "../run/checkpoint.h"
#include "../run/stats.h"
#include "bench.h"

// --init: the model brings its shape and tokenizer, and a gentler recipe.
static void adopt_model(Run *run) {
    Options *o = &run->options;
    if ((o->given.preset && !is_auto(o)) || o->vocab)
        fail_usage("--init has its own shape and tokenizer; give no --vocab, and no --preset but auto");
    run->lm = open_model(o->init, true);
    Shape s = run->lm.model.shape;
    CLOSING TensorFile file = open_tensors(in_folder(o->init, MODEL_FILE));
    if (!o->given.split) read_saved_option(&file, "--split", o, find_option("split")); // what was held out stays so
    if (o->like) apply_architecture(o);
    Options typed = *o;
    o->shape = s;
    o->vocab = 0;
    o->given.ffn = true; // so that it is saved even as 0
    if (POS == ROTARY && rotated_for(s.head_size, o->rotary_share) != s.rotated)
        o->rotary_share = (double)s.rotated / (double)s.head_size;
    o->context = MIN(s.context, is_large(&run->lm.model) ? 128 : 256);
    if (o->given.context) o->context = MIN(s.context, typed.context);
    EACH_OPTION (option) {
        const char *given = option_text(&typed, option), *found = option_text(o, option);
        if (*was_given(&typed, option) && !same(given, found))
            fail_usage("%s %s contradicts --init, whose model has %s", flag_of(option), given, found);
    }

    Tokenizer named = o->tokenizer ? load_tokenizer(o->tokenizer) : run->lm.tokenizer;
    if (tokenizer_checksum(&named) != tokenizer_checksum(&run->lm.tokenizer))
        fail_usage("--tokenizer %s is not the one that --init's model was trained with", o->tokenizer);
    if (!o->given.batch) o->batch = is_large(&run->lm.model) ? 4 : 12;
    if (!o->given.steps) o->steps = is_large(&run->lm.model) ? 100 : 500;
}

// --init with a run of ours: what text its model has seen. For auto, also the optimizer that a model is used to, and
// a small model's context, unless that was given it by another program.
static void adopt_history(Run *run) {
    Options *o = &run->options, past = default_options();
    past.context = has_file(o->init, CONFIG_FILE) ? 0 : run->lm.model.shape.context;
    if (has_file(o->init, STATE_FILE)) {
        CLOSING TensorFile state = open_saved(o->init, STATE_FILE);
        run->trained_before = saved_if_there(&state, "trained");
        if (run->trained_before) run->passes_before = saved_number(&state, "passes", 0, INFINITY);
        read_saved_option(&state, "--optimizer", &past, find_option("optimizer"));
        read_saved_option(&state, "--context", &past, find_option("context"));
    } else if (!is_large(&run->lm.model)) past.optimizer = MUON;

    if (!is_auto(o)) return;
    SUGGEST(o, optimizer, past.optimizer);
    if (!is_large(&run->lm.model) && past.context == run->lm.model.shape.context) SUGGEST(o, context, past.context);
}

// Warns of held-out text that --init's model has been trained on, and counts its passes over the text for training.
static void compare_with_history(Run *run, const Corpus *c) {
    const char *model = run->options.init;
    SCOPED Fingerprint known = read_fingerprint(run->trained_before);
    if (!known.limit && is_auto(&run->options) && holds_out(run))
        notice("%s does not say what it was trained on, so it may know the held-out text", model);
    if (!known.limit) return;

    Overlap held_out = match_fingerprint(&known, c->held_out.data, c->held_out.size, false);
    if (held_out.known > held_out.sampled / 2)
        notice("warning: %s was trained on %.0f%% of the text that is held out now, so its loss will look too good",
               model, 100 * held_out.known / held_out.sampled);
    Overlap text = match_fingerprint(&known, c->text.data, c->text.size, false);
    run->passes_before *= text.known / fmax(1, text.sampled);
}

// A checksum of each tensor's first row, which is enough to tell two models apart.
static uint64_t weights_checksum(const Model *m) {
    uint64_t sum = 0;
    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++)
        sum = checksum(sum, t->value.data, t->value.columns * (long)sizeof(real));
    return sum;
}

// Ranks exchange only gradients, so all else must be the same from the start.
static void require_same_run_on_ranks(const Run *run) {
    uint64_t sum = weights_checksum(&run->lm.model) + tokenizer_checksum(&run->lm.tokenizer) + run->step;
    sum = key_for(key_for(sum, describe_switches()), describe_recipe(&run->options).data);
    require_ranks_agree(sum, "differ in their options, switches, tokenizer or weights; give each the same");
}

// Refuses a folder that is taken or cannot be written, before any long work.
static void check_paths(const Options *o) {
    if (o->out && is_folder(o->out)) require_no_run(o->out);
    if (o->out && o->stats && (has_file(o->out, STATS_FILE) || has_file(o->out, STATS_PICTURE)))
        fail("%s already holds a %s or %s; choose another --out", o->out, STATS_FILE, STATS_PICTURE);
    require_writable(o->out ? o->out : "runs");
    for (long i = 0; i < o->argument_count; i++) {
        const char *text = o->arguments[i];
        if (o->out && lies_under(o->out, text) && holds_something(o->out)) // a resume would skip it as a run folder
            fail("--out %s is part of the text; choose a new folder", o->out);
        if (o->val && lies_under(text, o->val)) notice("warning: --val %s is also trained on, so not held out", o->val);
    }
}

// The FLOP/s of real steps with these options.
static double measure_speed(const Run *run, Options o) {
    o.vocab = shape_for(run, o).vocab;
    o.ngram_rows = 1024;
    Run trial = start_bench(&o, run->trainer);
    double seconds = time_steps(&trial, 1, 100, fmin(2, 0.3 * o.minutes)).median;
    double flops = trial.flops_per_token * (double)step_tokens(&o);
    free_arena(trial.lm.model.arena);
    return flops / seconds;
}

// The steps of a run that auto does not plan. By the clock, they follow from a measurement.
static long expected_steps(const Run *run) {
    const Options *o = &run->options;
    if (!o->minutes) return o->steps;
    return (long)(60 * o->minutes * measure_speed(run, *o) / (flops_for(run, *o) * (double)step_tokens(o)));
}

static Run start_run(const Options *options, const Trainer *trainer) {
    Run run = {.options = *options,
               .trainer = trainer,
               .reading = READING,
               .best_loss = INFINITY,
               .clock_start = working_seconds()};
    Options *o = &run.options;
    if (is_leader()) check_paths(o);
    if (o->init) {
        adopt_model(&run);
        adopt_history(&run);
    } else run.lm.tokenizer = o->tokenizer ? load_tokenizer(o->tokenizer) : byte_tokenizer();
    bool fitted = is_auto(o);
    if (fitted) apply_auto(&run);
    else require_training_memory(&run, o->init ? run.lm.model.shape : shape_from_options(o)); // before any long work

    Corpus corpus = read_corpus(&run);
    if (fitted && !options->given.split) fit_split(o, &corpus);
    split_corpus(&run, &corpus);
    if (o->init) compare_with_history(&run, &corpus);
    Budget budget = fitted ? fit_to_text(&run, &corpus, measure_speed) : (Budget){0};
    encode_corpus(&run, &corpus, true);
    if (fitted) fit_to_tokens(&run, budget);
    else if (o->ngrams > 1 || o->match) fit_tables(&run, passes_over_text(&run, expected_steps(&run)));
    cut_corpus(&run);
    require_enough_text(&run);

    Shape shape = o->init ? run.lm.model.shape : shape_from_options(o);
    if (!o->init) shape.vocab = run.lm.tokenizer.size;
    require_training_memory(&run, shape);

    if (!o->init) {
        run.lm.model = new_model(new_arena(), shape, true);
        initialise(&run.lm.model, o->seed);
    } else run.init_checksum = hexadecimal(weights_checksum(&run.lm.model));
    run.lm.start_token = find_start_token(&run);
    complete_recipe(&run);
    allocate_training(&run);
    if (fitted) run.fitted = fitted_options(options, o);
    require_same_run_on_ranks(&run);
    create_run_folder(&run);
    return run;
}
