// --preset auto: a recipe from the text, the minutes and the machine's speed. The time buys FLOPs, and those are shared
// between the model's size and the tokens that it sees. docs/training.md gives the sweeps behind the numbers.
#pragma once
#include "corpus.h"
#include "recipe.h"

static const double TOKENS_PER_WEIGHT = 8; // at least; so about 15, between one width and the next
static const double MOST_PASSES = 20;      // over the text; more teach next to nothing
static const double USUAL_SPEED = 1e11;    // FLOP/s of a thread, before it is measured

// What a run has to work with.
typedef struct {
    double seconds, speed, memory;  // for its steps; with --steps, the first two are 0
    double bytes, tokens, document; // of the text; the last is a document's mean bytes
    bool conversations;
    long longest_context;
} Means;

static Shape shape_for(const Run *run, Options o) {
    Shape shape = shape_from_options(&o);
    if (o.tokenizer) shape.vocab = run->lm.tokenizer.size;
    return shape;
}

static double flops_for(const Run *run, Options o) {
    FREEING Arena arena = {.counting = true};
    Model m = new_model(&arena, shape_for(run, o), false);
    return flops_per_token(&m);
}

// The options with all the sizes that follow from a width. Those that were given stay.
static Options sized_by(const Run *run, const Means *means, long width) {
    Options o = run->options;
    if (o.given.width) width = o.width;
    if (!o.given.heads) o.heads = round_up(MAX(1, width / 32), MAX(1, o.kv_heads));
    suggest(&o, format("width=%ld", round_up(width, 2 * o.heads)));
    suggest(&o, format("layers=%ld ffn=%ld", MAX(2, (width + 32) / 64), 2 * o.width));

    // The head's cost grows with the vocabulary, and a small text cannot teach a large one.
    long vocab = power_of_two_near(fmin(20 * (double)width, 1.3 * sqrt(means->bytes)));
    if (!o.tokenizer) suggest(&o, format("vocab=%ld", MAX(512, vocab)));

    // Attention costs by its window, so a long context is cheap, and --match reaches all of it. Short documents and
    // small texts do not need one.
    long window = MAX(64, power_of_two_near(1.3 * (double)width));
    double reach = fmin(2 * means->document, means->conversations ? INFINITY : means->tokens / 64);
    long context = MIN(o.like && !means->conversations ? 2 * window : 1024, MAX(64, power_of_two_near(reach)));
    suggest(&o, format("context=%ld", MAX(1, MIN(context, means->longest_context))));
    if (MIXER == ATTENTION && !o.like && !means->conversations && window < o.context)
        suggest(&o, format("window=%ld", window));
    if (!o.like) suggest(&o, "conv=4 match=4");

    long tokens = power_of_two_near(fmin(44 * cbrt(flops_for(run, o) / 6), means->tokens / 32)); // in a step
    suggest(&o, format("batch=%ld", round_up(divide_up(MAX(512, tokens), o.context * o.accumulate), rank_count)));
    return o;
}

static double affordable_tokens(const Run *run, const Means *means, Options o) {
    if (o.given.steps) return (double)o.steps * (double)step_tokens(&o);
    return means->seconds * means->speed / flops_for(run, o);
}

// The widest model that sees enough tokens for its weights, and leaves half of the memory.
static Options widest(const Run *run, const Means *means) {
    Options best = sized_by(run, means, 32);
    for (long width = 64; width <= 2048 && !run->options.given.width; width += width < 256 ? 32 : 64) {
        Run trial = *run;
        trial.options = sized_by(run, means, width);
        double tokens = fmin(affordable_tokens(run, means, trial.options), MOST_PASSES * means->tokens);
        if (tokens < TOKENS_PER_WEIGHT * flops_for(run, trial.options) / 6) break;
        if (training_bytes(&trial, shape_for(run, trial.options)) > means->memory / 2) break;
        best = trial.options;
    }
    return best;
}

// The means as the clock now stands. A tenth of the time goes to scoring. All ranks take the least that any has.
static Means means_now(const Run *run, Means means) {
    double least[2] = {working_seconds() - run->clock_start - 60 * run->options.minutes, -memory_limit()};
    most_across_ranks(least, 2);
    if (run->options.minutes) means.seconds = fmax(0.1, -0.88 * least[0]);
    means.memory = -least[1];
    return means;
}

// First, from the text as it was read: what must be known to turn it into tokens. `measure` gives the FLOP/s of a step.
static Means fit_to_text(Run *run, const Corpus *corpus, double (*measure)(const Run *, Options)) {
    Options *o = &run->options;
    const Bytes *text = &corpus->text;
    if (!o->given.steps) suggest(o, "minutes=1");
    Means means = {.bytes = (double)text->size, .tokens = (double)text->size / 3, .longest_context = MANY};
    means.conversations = corpus->conversations;
    long documents = 0, at = 0;
    for (; at < text->size && documents < 1000; documents++)
        at = document_end(text->data, text->size, at) + END_OF_TEXT_SIZE;
    means.document = (double)at / (double)MAX(1, documents);

    means = means_now(run, means);
    if (o->minutes) { // the speed depends on the width, so it is measured at a width that is about right
        means.speed = USUAL_SPEED * (double)thread_count();
        most_across_ranks(&means.speed, 1);
        means.speed = measure(run, widest(run, &means));
    }

    Options fitted = widest(run, &means);
    if (!o->tokenizer) suggest(o, format("vocab=%ld", fitted.vocab));
    if (means.conversations) suggest(o, format("context=%ld", fitted.context));
    double excess = means.tokens / fmax(2 * affordable_tokens(run, &means, fitted), 1e6); // is not worth encoding
    if (excess > 2) suggest(o, format("text_share=%.2g", 1 / (double)power_of_two_near(excess)));
    return means;
}

static void stop_when_text_is_used(Options *o, long steps, double seconds) {
    if (!this_rank)
        notice("this text is too small to use %g minute%s, so the run stops early, after about %s; more text would "
               "give a better model",
               o->minutes, o->minutes == 1 ? "" : "s", describe_seconds(seconds));
    o->minutes = o->given.minutes = 0;
    suggest(o, format("steps=%ld", steps));
}

// Then, from its tokens: the shape, the tables, and what keeps the model from learning the text by heart.
static void fit_to_tokens(Run *run, Means means) {
    Options *o = &run->options;
    means = means_now(run, means);
    means.tokens = (double)run->text.count;
    means.longest_context = longest_context(run);
    *o = widest(run, &means);

    double tokens = affordable_tokens(run, &means, *o), useful = MOST_PASSES * means.tokens;
    bool too_small = o->minutes && tokens > 1.5 * useful;
    if (too_small) tokens = useful;
    long steps = MAX(1, lround(tokens / (double)step_tokens(o)));
    double seconds = tokens * flops_for(run, *o) / (o->minutes ? means.speed : 2 * USUAL_SPEED);
    if (too_small) stop_when_text_is_used(o, steps, seconds / 0.88);

    // Every save writes the tables, so their bytes follow the seconds.
    double passes = tokens / means.tokens, bytes = fmin(3e6 * seconds, fmin(1e9, means.memory / 8));
    if (!o->like) suggest(o, passes > 3 ? "ngrams=2" : "ngrams=3");
    if (o->ngrams > 1 || o->match) fit_tables(run, passes, bytes / (double)(4 * o->width * MAX(1, o->ngrams - 1)));

    // Weight decay forgets most of a pass by the end of the next.
    double steps_in_pass = means.tokens / (double)step_tokens(o), rate = o->lr ? o->lr : usual_rate(run);
    suggest(o, format("weight_decay=%.1g", fmax(0.01, fmin(1, 1.6 / (rate * steps_in_pass)))));
    suggest(o, format("dropout=%g", fmin(0.3, 0.05 * floor(fmax(0, 2 * log2(passes / 5))))));
    suggest(o, format("warmup=%ld", power_of_two_near((double)steps / 20)));
    suggest(o, format("eval_every=%ld", power_of_two_near((double)steps / fmax(2, fmin(10, seconds / 15)))));
}
