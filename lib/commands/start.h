// train TEXT...: from options and text to a run that is ready for its first step.
#pragma once
#include "../models/import.h"
#include "../run/checkpoint.h"
#include "../run/corpus.h"
#include "../run/planner.h"
#include "../run/answers.h"
#include "../run/stats.h"
#include "bench.h"

enum { SMALL_FILE_OF_ANSWERS = 250000 }; // bytes, or about a thousand short conversations

// Refuses a folder that is taken or cannot be written, before any long work.
static void check_paths(const Options *o) {
    require_writable(o->out ? o->out : "runs");
    if (!o->out || !holds_something(o->out)) return;
    require_no_run(o->out);
    if (o->stats) require_absent(o->out, WORDS(STATS_FILE, STATS_PICTURE));
    for (const char **model = WORDS(o->init ? o->init : "", o->tokenizer); *model; model++)
        if (lies_under(*model, o->out)) fail("--out %s is or holds %s; choose a new folder", o->out, *model);
    for (long i = 0; i < o->argument_count; i++)
        if (lies_under(o->out, o->arguments[i])) // a resume would skip it as a run folder
            fail("--out %s is part of the text; choose a new folder", o->out);
}

// ---- Where a run starts from ----------------------------------------------------------------------------------------

// --init: the options with the model's shape. One that was typed must agree.
static Options with_shape_of(Options o, const LanguageModel *lm) {
    if (!is_one_of(o.preset, "auto|minute") || o.vocab)
        fail_usage("--init has its own shape and tokenizer; give no --vocab, and no --preset but auto or minute");
    if (o.like) apply_architecture(&o);
    Options typed = o;
    Shape s = o.shape = lm->model.shape;
    o.vocab = 0;
    o.context = MIN(s.context, typed.context);
    if (POS == ROTARY && rotated_for(s.head_size, o.rotary_share) != s.rotated)
        o.rotary_share = (double)s.rotated / s.head_size;
    EACH_OPTION (option) {
        if (is_in_shape(option) && !is_one_of(option->field, "vocab|context")) *was_given(&o, option) = GIVEN;
        const char *given = option_text(&typed, option), *found = option_text(&o, option);
        if (*was_given(&typed, option) && !same(given, found))
            fail_usage("%s %s contradicts --init, whose model has %s", flag_of(option), given, found);
    }

    Tokenizer named = o.tokenizer ? load_tokenizer(o.tokenizer) : lm->tokenizer;
    if (tokenizer_checksum(&named) != tokenizer_checksum(&lm->tokenizer))
        fail_usage("--tokenizer %s is not the one that --init's model was trained with", o.tokenizer);
    return o;
}

// A checksum of each tensor's first row, which is enough to tell two models apart.
static uint64_t weights_checksum(const Model *m) {
    uint64_t sum = 0;
    for (const Tensor *t = m->tensors; t->name; t++)
        sum = checksum(sum, t->value.data, t->value.columns * sizeof(real));
    return sum;
}

// A run with no text yet, and no model unless --init gives one. Its options are those typed, with the preset's.
static Run first_run(const Options *typed, const Trainer *trainer) {
    Run run = {{*typed, trainer}, .state = {.subset_loss = INFINITY, .reading = FORMAT_VERSION}};
    Learner *l = &run.learner;
    run.clock_start = working_seconds();
    if (!typed->init) {
        l->lm.tokenizer = typed->tokenizer ? load_tokenizer(typed->tokenizer) : byte_tokenizer();
        l->options = with_preset(*typed);
        return run;
    }

    l->lm = open_model(typed->init, true);
    l->options = with_shape_of(*typed, &l->lm);
    Past past = read_past(typed->init);
    State *s = &run.state;
    s->seen_before = past.state.seen;
    s->trained = s->trained_before = past.state.trained;
    s->passes_before = past.state.passes;
    s->init_checksum = hexadecimal(weights_checksum(&l->lm.model));

    // Our own runs say where their line began. Any other model is pretrained, unless it is a small export of ours.
    bool is_foreign =
        has_file(typed->init, CONFIG_FILE) && !opens_with(in_folder(typed->init, MODEL_FILE), "", EXPORT_MARK);
    s->pretrained = past.state.run_id ? past.state.pretrained : is_foreign || is_large(dense_parameters(&l->lm.model));
    if (is_auto(typed) && (s->pretrained || past.options.given.optimizer)) // it keeps the optimizer that it is used to
        CHOOSE(&l->options, optimizer, past.options.optimizer);
    l->options = with_preset(l->options);
    return run;
}

// Nothing is held out of a small file of answers, which is there to be learned, or of a text with nothing unseen in it.
static void hold_out(Run *run, Corpus *c) {
    Options *o = &run->learner.options;
    State *s = &run->state;
    bool has_answers = o->init && c->reading.conversations && c->text.size < SMALL_FILE_OF_ANSWERS;
    if (o->given.rehearse && !has_answers) fail_usage("--rehearse needs --init, and conversations of under 250 KB");
    if (is_auto(o) && has_answers && !o->val) CHOOSE(o, split, SPLIT_NONE);
    if (is_auto(o) && has_answers && !holds_out(o))
        choose_for_answers(o, s->pretrained && run->learner.lm.tokenizer.template);
    split_corpus(c, o, s);
    if (!o->val && o->split == SPLIT_SPREAD && !c->held_out.size) o->split = SPLIT_NONE;

    if (o->given.rehearse) s->passes_before = 0; // new answers need all their passes, however many are old
    if (s->passes_before) s->passes_before *= known_share(&c->seen, &c->text);
    if (o->init && !s->seen_before && !s->trained && holds_out(o))
        notice("%s has no record of its text, so it may know what is held out", o->init);
}

// ---- The facts that the planner goes by -----------------------------------------------------------------------------

// The mean sizes of the text's first documents and words. An <|endoftext|> counts as one byte.
static Facts facts_of_text(const Corpus *c) {
    const Bytes *text = &c->text;
    long documents = 0, words = 0, at = 0, size = MIN(text->size, 1 << 16);
    for (; at < text->size && documents < 1000; documents++) at += document_from(text, at).size + END_OF_TEXT_SIZE;
    double mean = fmax(1, (double)at / MAX(1, documents) - END_OF_TEXT_SIZE);

    unpack_unicode();
    for (at = 0; at < size; words++) at += word_length(text->data + at, size - at, false);
    double bytes = text->size * (mean + 1) / (mean + END_OF_TEXT_SIZE);
    return (Facts){bytes, mean, (double)size / MAX(1, words), c->reading.conversations};
}

// Adds what the run holds by now, and the machine and the clock as they stand. All ranks take the least that any has.
static Facts with_present_facts(Facts f, const Run *run) {
    const Learner *l = &run->learner;
    const Options *o = &l->options;
    f.tokens = pass_tokens(l);
    f.vocab = f.tokens || o->tokenizer || o->init ? l->lm.tokenizer.size : 0;
    f.has_bpe = l->lm.tokenizer.merge_count;
    f.longest_context = MIN(o->init ? l->lm.model.shape.context : MOST_CONTEXT, f.tokens ? longest_context(run) : MANY);
    f.longest_conversation = longest_conversation(run);

    f.shape = l->lm.model.shape;
    f.weights = dense_parameters(&l->lm.model);
    f.passes_before = run->state.passes_before;
    f.pretrained = run->state.pretrained;
    f.first_step = l->first_step;

    double left = least_across_ranks(60 * o->minutes - (working_seconds() - run->clock_start));
    f.seconds = fmax(0.1, 0.92 * left); // the rest goes to scoring and saving
    f.cores = sum_across_ranks(busy_cores);
    f.memory = least_across_ranks(memory_limit());
    f.trainer = l->trainer;
    return f;
}

// The FLOP/s of real steps, if the plan depends on them. They depend on the width, so a guess first gives one that is
// about right. Of a large model it times two layers, with a small head.
static double measure_speed(const Options *given, Facts f) {
    f.speed = most_across_ranks(USUAL_SPEED * busy_cores);
    if (!given->minutes || !(is_auto(given) || has_tables(given))) return f.speed;
    Options o = with_sizes(given, &f);
    if (is_large(f.weights)) {
        f.shape.layers = o.layers = 2;
        f.shape.vocab = 1024;
    }
    o.precision = precision_for(&o, &f);
    o.vocab = shape_for(o, &f).vocab;
    o.ngram_rows = 1024;

    Learner trial = start_bench(o, f.trainer);
    double seconds = time_steps(&trial, 1, 100, fmin(2, 0.3 * o.minutes)).median;
    free_arena(trial.lm.model.arena);
    return flops_for(&o, &f) * step_tokens(&o) / seconds;
}

// ---- The start ------------------------------------------------------------------------------------------------------

// Tells a run's model from any other's. It leaves out what a resume or command.txt may change.
static const char *identity_of(const Run *run) {
    Options o = run->learner.options;
    o.preset = NULL;
    o.minutes = o.given.minutes = o.cooldown = o.sample_every = o.save_every = o.stats = 0;
    o.steps = 1;
    State text = {.text_checksum = run->state.text_checksum, .init_checksum = run->state.init_checksum};
    return hexadecimal(key_for(key_for(0, describe_switches()), describe_run(&(Bytes){0}, &o, &text, SAVED)));
}

// Ranks exchange only gradients, so all else must be the same from the start.
static void require_same_run_on_ranks(const Learner *l) {
    uint64_t sum = weights_checksum(&l->lm.model) + tokenizer_checksum(&l->lm.tokenizer) + l->step;
    sum = key_for(key_for(sum, describe_switches()), describe_run(&(Bytes){0}, &l->options, &(State){0}, SAVED));
    require_ranks_agree(sum, "differ in their options, switches, tokenizer or weights; give each the same");
}

// Typed options -> documents -> Facts -> tokens -> a recipe -> a Learner -> a folder.
static Run start_run(const Options *typed, const Trainer *trainer) {
    if (is_leader()) check_paths(typed);
    Run run = first_run(typed, trainer);
    Learner *l = &run.learner;
    Facts facts = with_present_facts((Facts){0}, &run);
    if (!is_auto(typed)) require_training_memory(bytes_for(&l->options, &facts)); // before any long work

    Corpus corpus = read_corpus(&l->options, &l->lm.tokenizer, &run.state);
    hold_out(&run, &corpus);
    facts = with_present_facts(facts_of_text(&corpus), &run);
    facts.speed = measure_speed(&l->options, facts);

    l->options = plan_encoding(l->options, &facts);
    if (l->options.given.rehearse) note_own_replies(&run);
    encode_corpus(&run, &corpus, l->options.vocab);
    facts = with_present_facts(facts, &run);
    if (l->text.count) l->options = plan(l->options, &facts);
    cut_corpus(&run);
    require_training_memory(bytes_for(&l->options, &facts));

    if (!typed->init) {
        l->lm.model = new_model(new_arena(), shape_for(l->options, &facts), true);
        initialise(&l->lm.model, typed->seed);
    }
    l->lm.start_token = find_start_token(l);
    allocate_training(l);
    require_same_run_on_ranks(l);

    double flops = (double)l->options.steps * step_tokens(&l->options) * l->flops_per_token;
    if (l->text.passes && typed->given.steps != GIVEN && is_auto(typed) && facts.pretrained)
        run.needed_seconds = working_seconds() - run.clock_start + flops / facts.speed;
    run.state.subset_windows = subset_windows(&l->options);
    run.state.model_version = model_version;
    run.state.run_id = identity_of(&run);
    create_run_folder(&run);
    return run;
}
