// --preset auto: a recipe from the text, the minutes and the machine's speed. The time buys FLOPs, and those are shared
// between the model's size and the tokens that it sees. docs/training.md gives the sweeps behind the numbers.
#pragma once
#include "corpus.h"
#include "recipe.h"

static const double TOKENS_PER_WEIGHT = 8; // at least; so about 15, between one width and the next
static const double MOST_PASSES = 20;      // over the text; more teach next to nothing
static const double USUAL_SPEED = 1e11;    // FLOP/s of a thread, before it is measured

static const double SHARE_FOR_STEPS = 0.88; // of the time; the rest goes to scoring and saving

// What a run has to work with.
typedef struct {
    double seconds, speed, memory;  // for its steps; with --steps, the first two are 0
    double bytes, tokens, document; // of the text; the last is a document's mean bytes
    bool conversations;
    long longest_context;
} Budget;

static Shape shape_for(const Run *run, Options o) {
    Shape shape = shape_from_options(&o);
    if (o.tokenizer) shape.vocab = run->lm.tokenizer.size;
    return shape;
}

static double flops_for(const Run *run, Options o) {
    Shape shape = shape_for(run, o);
    require_memory(bytes_needed(shape, 1, shape.context, 0), "training",
                   "try a smaller --context, --width or --layers");
    FREEING Arena arena = {0};
    Model m = new_model(&arena, shape, false);
    return flops_per_token(&m, new_pass(&arena, &m, 1, shape.context, false));
}

// The options with all the sizes that follow from a width. Those that were given stay.
static Options sized_by(const Run *run, const Budget *budget, long width) {
    Options o = run->options;
    if (o.given.width) width = o.width;
    if (!o.given.heads) o.heads = round_up(MAX(1, width / 32), MAX(1, o.kv_heads));
    SUGGEST(&o, width, round_up(width, 2 * o.heads));
    SUGGEST(&o, layers, MAX(2, (width + 32) / 64));
    SUGGEST(&o, ffn, 2 * o.width);

    // The head's cost grows with the vocabulary, and a small text cannot teach a large one.
    long vocab = power_of_two_near(fmin(20 * (double)width, 1.3 * sqrt(budget->bytes)));
    if (!o.tokenizer) SUGGEST(&o, vocab, MAX(512, vocab));

    // Attention costs by its window, so a long context is cheap, and --match reaches all of it. Short documents and
    // small texts do not need one.
    long window = MAX(64, power_of_two_near(1.3 * (double)width));
    double reach = fmin(2 * budget->document, budget->conversations ? INFINITY : budget->tokens / 64);
    long context = MIN(o.like && !budget->conversations ? 2 * window : 1024, MAX(64, power_of_two_near(reach)));
    SUGGEST(&o, context, MAX(1, MIN(context, budget->longest_context)));
    if (MIXER == ATTENTION && !o.like && !budget->conversations && window < o.context) SUGGEST(&o, window, window);
    if (!o.like) {
        SUGGEST(&o, conv, 4);
        SUGGEST(&o, match, 4);
    }

    long tokens = power_of_two_near(fmin(44 * cbrt(flops_for(run, o) / 6), budget->tokens / 32)); // in a step
    SUGGEST(&o, batch, round_up(divide_up(MAX(512, tokens), o.context * o.accumulate), rank_count));
    return o;
}

static double affordable_tokens(const Run *run, const Budget *budget, Options o) {
    if (o.given.steps) return (double)o.steps * (double)step_tokens(&o);
    return budget->seconds * budget->speed / flops_for(run, o);
}

// The widest model that sees enough tokens for its weights, and leaves half of the memory.
static Options widest(const Run *run, const Budget *budget) {
    Options best = sized_by(run, budget, 32);
    for (long width = 64; width <= 2048 && !run->options.given.width; width += width < 256 ? 32 : 64) {
        Run trial = *run;
        trial.options = sized_by(run, budget, width);
        double tokens = fmin(affordable_tokens(run, budget, trial.options), MOST_PASSES * budget->tokens);
        if (tokens < TOKENS_PER_WEIGHT * flops_for(run, trial.options) / 6) break;
        if (training_bytes(&trial, shape_for(run, trial.options)) > budget->memory / 2) break;
        best = trial.options;
    }
    return best;
}

// The budget as the clock now stands. All ranks take the least that any has.
static Budget budget_now(const Run *run, Budget budget) {
    double seconds_left = least_across_ranks(60 * run->options.minutes - (working_seconds() - run->clock_start));
    if (run->options.minutes) budget.seconds = fmax(0.1, SHARE_FOR_STEPS * seconds_left);
    budget.memory = least_across_ranks(memory_limit());
    return budget;
}

// First, from the text as it was read: what must be known to turn it into tokens. `measure` gives the FLOP/s of a step.
static Budget fit_to_text(Run *run, const Corpus *corpus, double (*measure)(const Run *, Options)) {
    Options *o = &run->options;
    const Bytes *text = &corpus->text;
    if (!o->given.steps) SUGGEST(o, minutes, 1);
    Budget budget = {.bytes = (double)text->size, .tokens = (double)text->size / 3, .longest_context = MANY};
    budget.conversations = corpus->conversations;
    long documents = 0, at = 0;
    for (; at < text->size && documents < 1000; documents++)
        at = document_end(text->data, text->size, at) + END_OF_TEXT_SIZE;
    budget.document = (double)at / (double)MAX(1, documents);

    budget = budget_now(run, budget);
    if (o->minutes) { // the speed depends on the width, so it is measured at a width that is about right
        budget.speed = most_across_ranks(USUAL_SPEED * (double)thread_count());
        budget.speed = measure(run, widest(run, &budget));
    }

    Options fitted = widest(run, &budget);
    if (!o->tokenizer) SUGGEST(o, vocab, fitted.vocab);
    if (budget.conversations) SUGGEST(o, context, fitted.context);
    double excess = budget.tokens / fmax(2 * affordable_tokens(run, &budget, fitted), 1e6); // is not worth encoding
    if (excess > 2) SUGGEST(o, text_share, round_to_digits(1 / (double)power_of_two_near(excess), 2));
    return budget;
}

static void stop_when_text_is_used(Options *o, long steps, double seconds) {
    notice("this text is too small to use %g minute%s, so the run stops early, after about %s; more text would "
           "give a better model",
           o->minutes, o->minutes == 1 ? "" : "s", describe_seconds(seconds));
    o->minutes = o->given.minutes = 0;
    SUGGEST(o, steps, steps);
}

// Then, from its tokens: the shape, the tables, and what keeps the model from learning the text by heart.
static void fit_to_tokens(Run *run, Budget budget) {
    Options *o = &run->options;
    budget = budget_now(run, budget);
    budget.tokens = (double)run->text.count;
    budget.longest_context = longest_context(run);
    *o = widest(run, &budget);

    double tokens = affordable_tokens(run, &budget, *o), useful = MOST_PASSES * budget.tokens;
    bool too_small = o->minutes && tokens > 1.5 * useful;
    if (too_small) tokens = useful;
    long steps = MAX(1, lround(tokens / (double)step_tokens(o)));
    double seconds = tokens * flops_for(run, *o) / (o->minutes ? budget.speed : 2 * USUAL_SPEED);
    if (too_small) stop_when_text_is_used(o, steps, seconds / SHARE_FOR_STEPS);

    // Every save writes the tables, so their bytes follow the seconds.
    double passes = tokens / budget.tokens, bytes = fmin(3e6 * seconds, fmin(1e9, budget.memory / 8));
    if (!o->like) SUGGEST(o, ngrams, passes > 3 ? 2 : 3);
    if (o->ngrams > 1 || o->match) fit_tables(run, passes, bytes / (double)(4 * o->width * MAX(1, o->ngrams - 1)));

    // Weight decay is set so that weights shrink to a fifth, e^-1.6, over one pass through the text.
    double steps_in_pass = budget.tokens / (double)step_tokens(o), rate = o->lr ? o->lr : usual_rate(run);
    SUGGEST(o, weight_decay, round_to_digits(fmax(0.01, fmin(1, 1.6 / (rate * steps_in_pass))), 1));
    SUGGEST(o, dropout, fmin(0.3, floor(fmax(0, 2 * log2(passes / 5))) / 20));
    SUGGEST(o, warmup, power_of_two_near((double)steps / 20));
    SUGGEST(o, eval_every, power_of_two_near((double)steps / fmax(2, fmin(10, seconds / 15))));
}
