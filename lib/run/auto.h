// --preset auto: a recipe from the text, the minutes and the machine's speed. The time buys FLOPs, and those are shared
// between the model's size and the tokens that it sees. docs/auto.md gives the rule, and what it reaches.
#pragma once
#include "corpus.h"
#include "recipe.h"

static const double TOKENS_PER_WEIGHT = 6;  // at least; so about 12, between one width and the next
static const double LEAST_STEPS = 640;      // a step is small enough for the text to last about this many
static const double USUAL_SPEED = 1e11;     // FLOP/s of a core, before it is measured
static const double SHARE_FOR_STEPS = 0.92; // of the time; the rest goes to scoring and saving
static const double MOST_TABLE_BYTES = 6e8;
enum { SMALL_FILE_OF_ANSWERS = 250000 }; // bytes, or about a thousand short conversations
enum { LEAST_TUNING_TOKENS = 256 };      // in a pretrained model's step; with fewer, AdamW takes as long as the matmuls
enum { MOST_CONTEXT = 8192 };            // for conversations in a new model

// What a run has to work with.
typedef struct {
    double seconds, speed; // for its steps, and FLOP/s; with --steps, both are 0
    double memory;
    double bytes, tokens, document_bytes; // of the text; the last is a mean
    bool conversations, is_list, suits_bytes, is_brief;
    long longest_context, longest_conversation; // in tokens; the last is 0 until the text has been encoded
} Budget;

// The options that go with one width, and the FLOPs of a token with them.
typedef struct {
    Options options;
    double flops;
} Plan;

// A model that has been trained for long. It learns a text in few passes, and has much to forget.
static bool is_pretrained(const Run *run) { return run->options.init && is_large(&run->lm.model); }

static void apply_auto(Run *run) {
    Options *o = &run->options;
    Shape shape = o->shape;
    apply_preset(o);
    if (!o->init) return;

    o->shape = shape; // the model's own, and all of it counts as given
    EACH_OPTION (option)
        if (is_in_shape(option) && option->commands && !is_one_of(option->field, "vocab|context"))
            *was_given(o, option) = true;
    if (is_pretrained(run)) return;

    // A small model goes on learning as it began.
    SUGGEST(o, precision, fastest_precision());
    if (o->head == UNTIED) SUGGEST(o, embedding_boost, NEW_EMBEDDING_BOOST);
}

// The fields of the options that were not typed and have been given since, as in "width|dropout".
static const char *fitted_options(const Options *typed, const Options *o) {
    Bytes list = {0};
    append_format(&list, "steps");
    EACH_OPTION (option)
        if (*was_given(o, option) && !*was_given(typed, option)) append_format(&list, "|%s", option->field);
    return list.data;
}

// ---- The model's size -----------------------------------------------------------------------------------------------

static Shape shape_for(const Run *run, Options o) {
    if (o.init) return run->lm.model.shape;
    Shape shape = shape_from_options(&o);
    if (o.tokenizer) shape.vocab = run->lm.tokenizer.size;
    return shape;
}

static double flops_for(const Run *run, Options o) {
    if (is_pretrained(run)) return 6 * (double)dense_parameters(&run->lm.model); // a forward pass would take seconds
    Shape shape = shape_for(run, o);
    shape.ngrams = 1; // tables take memory, and no FLOPs
    require_memory(bytes_needed(shape, 1, o.context, 0), "training", "try a smaller --context, --width or --layers");
    FREEING Arena arena = {0};
    Model m = new_model(&arena, shape, false);
    return flops_per_token(&m, new_pass(&arena, &m, 1, o.context, false));
}

// Past this many tokens, a model only learns its text by heart. A byte is less to learn than a token of a BPE. However
// small the text is, it takes some steps to learn even its letters.
static double useful_tokens(const Run *run, double text_tokens) {
    double passes = run->lm.tokenizer.merge_count ? 20 : 15;
    if (is_pretrained(run)) passes = 3;
    if (learns_answers(run)) passes = is_pretrained(run) ? 40 : 200;
    return fmax(0, passes - run->passes_before) * text_tokens + 20000;
}

static void choose_shape(Options *o, const Budget *budget, long width) {
    if (o->given.width) width = o->width;
    if (!o->given.heads) o->heads = round_up(MAX(1, width / 32), MAX(1, o->kv_heads));
    SUGGEST(o, width, round_up(width, 2 * o->heads));
    long depth = budget->is_list ? 2 : 1; // a list has few facts to store, and gains more from depth than from width
    SUGGEST(o, layers, budget->is_brief ? 1 : depth * MAX(2, (width + 32) / 64));
    SUGGEST(o, ffn, depth * 2 * o->width);

    // The head's cost grows with the vocabulary, and a small text cannot teach a large one.
    double ids_per_width = budget->is_brief ? 10 : 20;
    long vocab = MAX(512, power_of_two_near(fmin(ids_per_width * (double)width, 1.3 * sqrt(budget->bytes))));
    if (!o->tokenizer) SUGGEST(o, vocab, budget->suits_bytes ? 257 : vocab);
    if (o->like) return;
    SUGGEST(o, conv, 4);
    if (!budget->is_list) SUGGEST(o, match, 4); // a list's lines have nothing to copy from each other
}

// Attention costs by its window, so a long context is cheap, and --match reaches all of it. Short documents need no
// long one. A list gets one all the same, with a short window, because each sequence starts by cutting a line in two.
static void choose_context(Options *o, const Budget *budget, double most_tokens) {
    bool has_window = MIXER == ATTENTION && !o->like && !o->init && !budget->conversations;
    long window = budget->is_brief ? 64 : MAX(64, power_of_two_near(1.3 * (double)o->width));
    double reach = fmin(2 * budget->document_bytes, most_tokens / 2);
    if (budget->is_list && has_window) {
        window = power_of_two_near(2.5 * budget->document_bytes + 4);
        reach = most_tokens / 2;
    }

    long context = MIN(o->like ? 2 * window : 1024, MAX(32, power_of_two_near(reach)));
    if (o->init) context = MAX(context, 128); // a short step is better spent on several places than on one long one
    if (budget->longest_conversation) context = budget->longest_conversation;
    SUGGEST(o, context, MAX(1, MIN(context, budget->longest_context)));
    if (has_window && window < o->context) SUGGEST(o, window, window);
}

// The options with all the sizes that follow from a width. Those that were given stay.
static Plan plan_for(const Run *run, const Budget *budget, long width) {
    Options o = run->options;
    double useful = useful_tokens(run, budget->tokens), most_tokens = useful / LEAST_STEPS; // in one step
    if (o.given.steps) most_tokens = fmin(most_tokens, useful / (double)o.steps);
    if (o.init && !o.given.steps) { // the minutes cannot shrink the model, so they shrink its step
        double affordable = budget->seconds * budget->speed / (6 * (double)dense_parameters(&run->lm.model));
        most_tokens = fmin(most_tokens, affordable / LEAST_STEPS);
    }
    if (!o.init) choose_shape(&o, budget, width);
    choose_context(&o, budget, o.init ? most_tokens : useful / LEAST_STEPS);

    double flops = flops_for(run, o);
    long least_tokens = 64;
    if (is_pretrained(run))
        least_tokens = (budget->conversations ? 1 : 2) * LEAST_TUNING_TOKENS; // answers need many steps
    long wanted = 1024 * MAX(1, lround(46 * cbrt(flops / 6) / 1024));
    long tokens = MAX(least_tokens, MIN(wanted, power_of_two_near(most_tokens)));
    SUGGEST(&o, batch, round_up(divide_up(tokens, o.context * o.accumulate), rank_count));
    return (Plan){o, flops};
}

static double affordable_tokens(const Budget *budget, const Plan *plan) {
    if (plan->options.given.steps) return (double)plan->options.steps * (double)step_tokens(&plan->options);
    return budget->seconds * budget->speed / plan->flops;
}

static bool fits_in(const Run *run, const Plan *plan, double memory) {
    Run trial = *run;
    trial.options = plan->options;
    return training_bytes(&trial, shape_for(run, plan->options)) <= memory;
}

// Where even the narrowest model's step is too large for the memory, it gets fewer sequences, and then shorter ones.
static void fit_to_memory(const Run *run, Plan *plan, double memory) {
    Options *o = &plan->options;
    while (!run->options.given.batch && o->batch > rank_count && !fits_in(run, plan, memory))
        o->batch = round_up(o->batch / 2, rank_count);
    while (!run->options.given.context && o->context > 32 && !fits_in(run, plan, memory)) o->context /= 2;
}

// The widest model that sees enough tokens for its weights, and leaves half of the memory. Where the text runs out, its
// tokens have come many times, and count for less.
static Plan widest(const Run *run, const Budget *budget) {
    Plan best = plan_for(run, budget, 32);
    fit_to_memory(run, &best, 0.9 * budget->memory);
    if (run->options.given.width) return best;
    double tokens_per_weight = budget->is_brief ? 11 : TOKENS_PER_WEIGHT; // the tables need tokens too
    for (long width = 64; width <= (budget->is_brief ? 128 : 2048); width += width < 256 ? 32 : 64) {
        Plan plan = plan_for(run, budget, width);
        double tokens = fmin(affordable_tokens(budget, &plan), 0.75 * useful_tokens(run, budget->tokens));
        if (tokens < tokens_per_weight * plan.flops / 6 || !fits_in(run, &plan, budget->memory / 2)) break;
        best = plan;
    }
    return best;
}

// ---- From the text --------------------------------------------------------------------------------------------------

// A small file of answers is there to be learned, so none is withheld from a model that can learn them.
static void fit_split(Options *o, const Corpus *corpus) {
    if (o->init && !o->val && corpus->conversations && corpus->text.size < SMALL_FILE_OF_ANSWERS) o->split = SPLIT_NONE;
}

// The budget as the clock now stands. All ranks take the least that any has.
static Budget budget_now(const Run *run, Budget budget) {
    double seconds_left = least_across_ranks(60 * run->options.minutes - (working_seconds() - run->clock_start));
    if (run->options.minutes) budget.seconds = fmax(0.1, SHARE_FOR_STEPS * seconds_left);
    budget.memory = least_across_ranks(memory_limit());
    return budget;
}

// The mean length of the first words, in bytes.
static double mean_word(const Bytes *text) {
    unpack_unicode();
    long words = 0, size = MIN(text->size, 1 << 16);
    for (long at = 0; at < size; words++) at += word_length(text->data + at, size - at, false);
    return (double)size / (double)MAX(1, words);
}

static Budget measure_text(const Run *run, const Corpus *corpus) {
    const Bytes *text = &corpus->text;
    long documents = 0, at = 0;
    for (; at < text->size && documents < 1000; documents++)
        at = document_end(text->data, text->size, at) + END_OF_TEXT_SIZE;

    Budget budget = {.conversations = corpus->conversations, .longest_context = MOST_CONTEXT};
    if (run->options.init) budget.longest_context = run->lm.model.shape.context;
    budget.document_bytes = fmax(1, (double)at / (double)MAX(1, documents) - END_OF_TEXT_SIZE);
    budget.bytes = (double)text->size * (budget.document_bytes + 1) / (budget.document_bytes + END_OF_TEXT_SIZE);

    // A BPE needs words that come again and again. A list has none, nor has DNA, and a small text has too few. There
    // the tables do its work on bytes, unless --like rules them out.
    budget.is_list = budget.document_bytes < 16;
    bool is_small = budget.bytes < (run->options.like ? 2e4 : 5e5);
    budget.suits_bytes = !corpus->conversations && (budget.is_list || is_small || mean_word(text) > 40);
    budget.tokens = budget.suits_bytes ? budget.bytes : budget.bytes / 3;

    // In a minute of one core, the tables learn most of what is learned. One wide layer then does better than two,
    // unless it would read the text more than about once.
    double core_minutes = run->options.minutes * sum_across_ranks((double)busy_cores);
    budget.is_brief = is_within(core_minutes, 1e-9, fmin(1, budget.bytes / 1e7)) && !budget.suits_bytes &&
                      !corpus->conversations && !run->options.like;
    return budget;
}

// First, from the text as it was read: what must be known to turn it into tokens. `measure` gives the FLOP/s of a step.
static Budget fit_to_text(Run *run, const Corpus *corpus, double (*measure)(const Run *, Options)) {
    Options *o = &run->options;
    if (!o->given.steps) SUGGEST(o, minutes, 1);
    Budget budget = budget_now(run, measure_text(run, corpus));
    if (o->minutes) { // the speed depends on the width, so it is measured at a width that is about right
        budget.speed = most_across_ranks(USUAL_SPEED * (double)busy_cores);
        if (!is_pretrained(run)) budget.speed = measure(run, widest(run, &budget).options);
    }

    Plan plan = widest(run, &budget);
    if (!o->tokenizer && !o->init) SUGGEST(o, vocab, plan.options.vocab);
    if (!budget.conversations && budget.document_bytes < (double)plan.options.context / 2) SUGGEST(o, shuffle, true);

    // Text that the run will never reach is not worth encoding.
    double excess = budget.tokens / fmax(2 * affordable_tokens(&budget, &plan), 1e6);
    if (excess > 2) SUGGEST(o, text_share, round_to_digits(1 / (double)power_of_two_near(excess), 2));
    return budget;
}

// ---- From the tokens ------------------------------------------------------------------------------------------------

// A run by the clock ends early if its text is used up. Returns the steps that it will then have in all.
static long cap_steps(Run *run, double steps) {
    Options *o = &run->options;
    double useful = ceil(useful_tokens(run, (double)run->text.count) / (double)step_tokens(o));
    if (o->minutes && (steps > useful || is_pretrained(run))) { // whose speed has only been guessed
        run->ends_by_steps = true;
        o->steps = (long)useful;
    }
    return MAX(1, lround(o->minutes ? fmin(steps, useful) : steps));
}

// A pretrained model needs no dropout for its few passes, and weight decay would only wear away what it knows. It
// learns answers by heart nearly as soon at a third of the rate, and then forgets far less.
static void fit_tuning(Run *run, double steps, double steps_in_pass, double gentleness) {
    Options *o = &run->options;
    gentleness *= learns_answers(run) ? 0.3 : 1.5;
    SUGGEST(o, lr, round_to_digits(gentleness * usual_rate(run), 2));
    SUGGEST(o, weight_decay, 0);
    SUGGEST(o, dropout, 0);
    SUGGEST(o, warmup, MAX(4, power_of_two_near(steps / 20)));
    SUGGEST(o, eval_every, (long)ceil(fmin(steps_in_pass, 500))); // a save takes as long as many steps
}

// What depends on how often the text is seen. The schedule runs from first_step to `steps`, and takes `seconds`.
static void fit_to_passes(Run *run, long steps, double seconds) {
    Options *o = &run->options;
    double text = (double)run->text.count, own_steps = (double)(steps - run->first_step);
    double useful = useful_tokens(run, text) / text, passes = passes_over_text(run, steps);

    double steps_in_pass = text / (double)step_tokens(o);
    SUGGEST(o, cooldown, learns_answers(run) ? 0.3 : 0.8);
    if (learns_answers(run)) {
        SUGGEST(o, dropout, 0);
        SUGGEST(o, eval_every, (long)ceil(steps_in_pass));
    }

    // Steps past the useful ones, which --steps may ask for, are shorter, so that the weights travel no further in all.
    double gentleness = fmin(1, useful / passes);
    if (is_pretrained(run)) fit_tuning(run, own_steps, steps_in_pass, gentleness);

    // A model that has been trained is disturbed less, and the less so, the shorter its further training is.
    if (run->first_step) gentleness *= fmin(1, sqrt(own_steps / (double)run->first_step)) / 2;
    else if (o->init) gentleness *= 0.5;
    passes = run->passes_before + fmin(passes, useful);
    SUGGEST(o, lr, round_to_digits(gentleness * rate_for_new_model(o), 2));
    if (o->ngrams > 1 || o->match) fit_table_rates(o, passes, gentleness * new_table_rate(o));

    // Weight decay is set so that weights shrink to a fifth, e^-1.6, over one pass through the text.
    double full_rate = o->lr / gentleness;
    bool has_bpe = run->lm.tokenizer.merge_count; // bytes are harder to learn by heart, so they need less of both
    double most_decay = has_bpe ? 1 : 0.3, dropout = (has_bpe ? 0.1 : 0.06) * log2(passes / 6);
    SUGGEST(o, weight_decay, round_to_digits(fmax(0.01, fmin(most_decay, 1.6 / (full_rate * steps_in_pass))), 2));
    SUGGEST(o, dropout, round(100 * fmin(0.3, fmax(0, dropout))) / 100);
    SUGGEST(o, warmup, power_of_two_near(own_steps / 20));

    // Each evaluation may save the model, tables and all. Only a model that may overfit needs many. Every run ends with
    // one, and where the clock decides when that is, the half keeps another from coming just before it.
    double evaluations = passes > 10 ? 10 : fmax(2, fmin(4, seconds / 15));
    if (passes <= 10 && o->minutes && !run->ends_by_steps) evaluations = fmin(4, 1 + floor(seconds / 20)) - 0.5;
    if (o->shuffle) evaluations = 4; // a few held-out lines would favour a model so early that it cannot write one yet
    SUGGEST(o, eval_every, (long)ceil(own_steps / evaluations));
}

// Then, from its tokens: the shape, the tables, and what keeps the model from learning the text by heart.
static void fit_to_tokens(Run *run, Budget budget) {
    Options *o = &run->options;
    budget = budget_now(run, budget);
    budget.tokens = (double)run->text.count;
    budget.longest_context = MIN(budget.longest_context, longest_context(run));
    if (run->text.counts) budget.longest_conversation = whole_conversations(run);
    Plan plan = widest(run, &budget);
    *o = plan.options;

    double affordable = affordable_tokens(&budget, &plan) / (double)step_tokens(o);
    long steps = cap_steps(run, affordable);
    double seconds = (double)(steps * step_tokens(o)) * plan.flops / (o->minutes ? budget.speed : 2 * USUAL_SPEED);
    if (affordable > 1.5 * (double)steps && o->minutes && !learns_answers(run))
        notice("this text is too small to use %s, so the run stops early, after about %s; more text would give a "
               "better model",
               count_with("minute", o->minutes), describe_seconds(seconds / SHARE_FOR_STEPS));

    // Every save writes the tables, so their bytes follow the seconds.
    if (!o->like) SUGGEST(o, ngrams, run->lm.tokenizer.merge_count || budget.is_list ? 3 : 5);
    double row_bytes = (double)(4 * o->width * MAX(1, o->ngrams - 1));
    long rows = power_of_two_near(fmin(budget.tokens, 6e6 * fmax(seconds, 10) / row_bytes));
    rows = MIN(rows, (long)(fmin(MOST_TABLE_BYTES, budget.memory / 8) / row_bytes) / 1024 * 1024);
    if (o->ngrams > 1) SUGGEST(o, ngram_rows, MAX(1024, rows));
    fit_to_passes(run, steps, seconds);
}

// For a resume with a new length: chooses again what auto chose from the old one. False if the text is used up.
static bool refit(Run *run) {
    Options *o = &run->options;
    double pace = (double)run->step / fmax(run->seconds, 1e-3); // steps a second
    double more = o->minutes ? pace * (60 * o->minutes - run->seconds) : (double)(o->steps - run->step);
    long steps = run->step ? cap_steps(run, (double)run->step + more) : o->steps;
    if (run->ends_by_steps && (double)steps < 1.1 * (double)run->step) {
        o->steps = MAX(steps, run->step + 1);
        return false;
    }

    for (const char **field =
             WORDS("lr", "ngram_lr", "ngram_dropout", "weight_decay", "dropout", "warmup", "eval_every");
         *field; field++)
        if (is_one_of(*field, run->fitted)) *was_given(o, find_option(*field)) = false;
    fit_to_passes(run, steps, run->step ? more / pace : 0);
    return true;
}
