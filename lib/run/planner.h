// The planner: from the options that were given, and the Facts, to a whole recipe. It reads no clock and no file, so a
// test can call it. With --preset auto the time buys FLOPs, and those are shared between the model's size and the
// tokens that it sees. docs/auto.md gives the rule, and what it reaches.
#pragma once
#include "learner.h"
#include "presets.h"

typedef struct {
    double bytes, document_bytes, word_bytes; // of the text; the last two are means
    bool conversations;
    long tokens, vocab; // 0 until the text is encoded; but a tokenizer that was given has its size from the start
    bool has_bpe;
    long longest_context, longest_conversation; // in tokens

    Shape shape; // this and the next three are of --init's model
    double weights, passes_before;
    bool pretrained; // by others and for long: it learns a text in few passes, and has much to forget

    long first_step;       // where the run is extended; else 0
    double seconds, speed; // that are left for steps, and their FLOP/s; 0 in a run by steps
    double cores, memory;
    const Trainer *trainer;
} Facts;

// What auto is asked to do, and the constants that follow from it.
typedef struct {
    double passes[2];        // past so many, with bytes and with a BPE, a model only learns its text by heart
    long more_tokens;        // however small the text is, it takes some steps to learn even its letters
    double rate, table_rate; // factors on the usual ones
    double table_bytes;      // the most for each second of the run
    double cooldown;
    long least_tokens; // in a step; a large model's AdamW takes as long as the matmuls of 256
    double tokens_per_weight, window_per_width;
    long least_layers;
    long depth; // a factor on the layers and the FFN
} Goal;

enum { TEXT, AMPLE, LIST, BY_HEART, TUNING, ANSWERS };
// clang-format off
static const Goal GOALS[] = {
    [TEXT]     = {{15, 20},   20000, 1,   1, 6e6,   0.8, 64,  6,  1.3,  2, 1},
    [AMPLE]    = {{15, 20},   20000, 1,   2, 3.3e6, 0.6, 64,  10, 0.65, 1, 1}, // time is short; tables learn fastest
    [LIST]     = {{15, 20},   20000, 1,   1, 6e6,   0.8, 64,  6,  1.3,  2, 2}, // few facts, so depth gains most
    [BY_HEART] = {{200, 200}, 20000, 1,   1, 6e6,   0.3, 64,  6,  1.3,  2, 1}, // answers, for a model of our own
    [TUNING]   = {{3, 3},     20000, 1.5, 1, 6e6,   0.8, 512},                 // a text, for a pretrained model
    [ANSWERS]  = {{20, 20},   10000, 0.6, 1, 6e6,   0.3, 256}, // at this rate it learns nearly as soon, and forgets less
};
// clang-format on

static const double LEAST_STEPS = 640;  // a step is small enough for the text to last about this many
static const double USUAL_SPEED = 1e11; // FLOP/s of a core, before it is measured
enum { MOST_CONTEXT = 8192 };           // for conversations in a new model

static long power_of_two_near(double x) { return 1L << lround(log2(fmax(1, x))); }

static bool is_list(const Facts *f) { return f->document_bytes < 16; }

// A BPE needs words that come again and again. A list has none, nor has DNA, and a small text has too few. There the
// tables do its work on bytes, unless --like rules them out.
static bool suits_bytes(const Options *o, const Facts *f) {
    return !f->conversations && (is_list(f) || f->bytes < (o->like ? 2e4 : 5e5) || f->word_bytes > 40);
}

// Whether the run has so many bytes of text, or more, for each minute of one core.
static bool has_bytes_a_minute(const Options *o, const Facts *f, double bytes) {
    return o->minutes && f->bytes >= bytes * o->minutes * f->cores;
}

// A sampled softmax saves time, which a small text has to spare, unless the run is so brief that it would read the text
// about once at most. The vocabulary must be large, or still to be chosen.
static bool suits_sampling(const Options *o, const Facts *f) {
    if (o->given.negatives) return o->negatives;
    if (f->pretrained || f->conversations || suits_bytes(o, f) || o->bias == FFN_BIASES) return false;
    return (f->bytes > 4e6 || has_bytes_a_minute(o, f, 1e7)) && !is_within(MAX(f->vocab, o->vocab), 1, 1023);
}

static const Goal *goal_of(const Options *o, const Facts *f) {
    bool answers = f->conversations && !holds_out(o);
    if (f->pretrained) return &GOALS[answers ? ANSWERS : TUNING];
    if (answers || is_list(f)) return &GOALS[answers ? BY_HEART : LIST];
    return &GOALS[suits_sampling(o, f) && has_bytes_a_minute(o, f, 1e6) && !o->like ? AMPLE : TEXT];
}

static double text_tokens(const Options *o, const Facts *f) {
    return f->tokens ? f->tokens : f->bytes / (suits_bytes(o, f) ? 1 : 3);
}

static double useful_tokens(const Options *o, const Facts *f) {
    const Goal *goal = goal_of(o, f);
    return fmax(0, goal->passes[f->has_bpe] - f->passes_before) * text_tokens(o, f) + goal->more_tokens;
}

static long useful_steps(const Options *o, const Facts *f) {
    return fmin(MOST_STEPS, ceil(useful_tokens(o, f) / step_tokens(o)));
}

// ---- What a recipe costs --------------------------------------------------------------------------------------------

static Shape shape_for(Options o, const Facts *f) {
    if (o.init) return f->shape;
    if (f->vocab) o.vocab = f->vocab;
    return shape_from_options(&o);
}

// Of one token: six for each weight of a matmul, and for each of attention's products.
static double flops_for(const Options *o, const Facts *f) {
    FREEING Arena arena = {.counting = true};
    Shape s = shape_for(*o, f);
    Model m = new_model(&arena, s, false);
    double products = (o->negatives ? MIN(s.vocab, 1800 + o->negatives) : s.vocab) * s.width; // by its time, if sampled
    for (const Tensor *t = m.tensors; t->name; t++)
        if (t->role == READS_RESIDUAL || t->role == WRITES_RESIDUAL) products += t->value.rows * t->value.columns;
    if (MIXER == ATTENTION) products += s.layers * attention_products(&(Mixing){s, 1, o->context}) / (double)o->context;
    return 6 * products;
}

static double bytes_for(const Options *o, const Facts *f) {
    return training_bytes(o, shape_for(*o, f), f->trainer) + f->tokens * (f->vocab > 65536 ? 4 : 2);
}

static double affordable_tokens(const Options *o, const Facts *f) {
    return o->minutes ? f->seconds * f->speed / flops_for(o, f) : (double)o->steps * step_tokens(o);
}

// ---- Auto's sizes ---------------------------------------------------------------------------------------------------

static void choose_shape(Options *o, const Facts *f, long width) {
    const Goal *goal = goal_of(o, f);
    CHOOSE(o, heads, round_up(MAX(1, width / 32), MAX(1, o->kv_heads)));
    CHOOSE(o, width, round_up(width, 2 * o->heads));
    CHOOSE(o, layers, goal->depth * MAX(goal->least_layers, (width + 32) / 64));
    CHOOSE(o, ffn, goal->depth * 2 * o->width);

    // The head's cost grows with the vocabulary, unless it is sampled. A small text cannot teach a large one.
    double ids = o->negatives ? MAX(4096, 80 * width) : 20 * width;
    long vocab = MAX(512, power_of_two_near(fmin(ids, 1.3 * sqrt(f->bytes))));
    if (!f->vocab) CHOOSE(o, vocab, suits_bytes(o, f) ? 257 : vocab);
    if (o->like) return;
    CHOOSE(o, conv, 4);
    CHOOSE(o, match, is_list(f) ? 0 : 4); // a list's lines have nothing to copy from each other
    CHOOSE(o, pointer, o->match && MAX(f->vocab, o->vocab) > 257 && !f->conversations);
}

// Attention costs by its window, so a long context is cheap, and --match reaches all of it. Short documents need no
// long one. A list gets one all the same, with a short window, because each sequence starts by cutting a line in two.
static void choose_context(Options *o, const Facts *f, double most_tokens) {
    bool has_window = MIXER == ATTENTION && !o->like && !o->init && !f->conversations;
    long window = MAX(64, power_of_two_near(goal_of(o, f)->window_per_width * o->width));
    double reach = fmin(2 * f->document_bytes, most_tokens / 2);
    if (is_list(f) && has_window) {
        window = power_of_two_near(2.5 * f->document_bytes + 4);
        reach = most_tokens / 2;
    }

    long context = MIN(o->like ? 2 * window : 1024, MAX(32, power_of_two_near(reach)));
    if (f->pretrained) context = MAX(context, 128); // a short step is better spent on several places than on one
    if (f->longest_conversation) context = f->longest_conversation;
    if (o->init && !f->pretrained) context = f->shape.context;
    CHOOSE(o, context, MAX(1, MIN(context, f->longest_context)));
    if (has_window && window < o->context) CHOOSE(o, window, window);
}

// The options with all the sizes that follow from a width.
static Options at_width(Options o, const Facts *f, long width) {
    double useful = useful_tokens(&o, f), most_tokens = useful / LEAST_STEPS; // in one step
    if (!o.minutes) most_tokens = fmin(most_tokens, useful / o.steps);
    else if (o.init) // the minutes cannot shrink the model, so they shrink its step
        most_tokens = fmin(most_tokens, f->seconds * f->speed / (6 * f->weights) / LEAST_STEPS);
    if (o.given.width) width = o.width;
    if (suits_sampling(&o, f)) {
        CHOOSE(&o, negatives, 5 * width / 2);
        CHOOSE(&o, beta2, 0.99); // most rows of the head are seldom drawn, so AdamW needs a longer memory
    }
    if (!o.init) choose_shape(&o, f, width);
    choose_context(&o, f, o.init ? most_tokens : useful / LEAST_STEPS);

    long wanted = 1024 * MAX(1, lround(46 * cbrt(flops_for(&o, f) / 6) / 1024));
    long tokens = MAX(goal_of(&o, f)->least_tokens, MIN(wanted, power_of_two_near(most_tokens)));
    CHOOSE(&o, batch, round_up(divide_up(tokens, o.context * o.accumulate), rank_count));
    return o;
}

// The widest model that sees enough tokens for its weights, and leaves half of the memory. Where the text runs out, its
// tokens have come many times, and count for less. A fixed preset has its sizes already.
static Options with_sizes(const Options *given, const Facts *f) {
    if (!is_auto(given)) return *given;
    Options best = at_width(*given, f, 32);

    // Where even that step is too large for the memory, it gets fewer sequences, and then shorter ones.
    while (bytes_for(&best, f) > 0.9 * f->memory) {
        if (!given->given.batch && best.batch > rank_count) best.batch = round_up(best.batch / 2, rank_count);
        else if (!given->given.context && best.context > 32) best.context /= 2;
        else break;
    }

    for (long width = 64; !given->given.width && width <= 2048; width += width < 256 ? 32 : 64) {
        Options o = at_width(*given, f, width);
        double tokens = fmin(affordable_tokens(&o, f), 0.75 * useful_tokens(&o, f));
        if (tokens < goal_of(given, f)->tokens_per_weight * flops_for(&o, f) / 6 || bytes_for(&o, f) > f->memory / 2)
            break;
        best = o;
    }
    return best;
}

// ---- Rates, and what keeps a model from learning its text by heart --------------------------------------------------

static double rate_for_new_model(const Options *o) {
    return o->optimizer == MUON ? 0.02 : fmin(0.008, 0.003 * 128 / o->width);
}

// Trained weights want gentler steps, and those of a large model gentler still.
static double rate_for_trained_model(const Options *o, const Facts *f) {
    double rate = rate_for_new_model(o) / 6;
    return is_large(f->weights) ? fmin(rate, o->optimizer == MUON ? 5e-4 : 1e-4) : rate;
}

// A row's first step has the size of the tables' rate, and must not drown what it is added to. A tied embedding is
// small, and so are its positions. It may drown if n-gram tables tell the token too, but nothing tells the position.
static double new_table_rate(const Options *o) {
    bool needs_small_rows = o->ngrams == 1 || POS == SINUSOIDAL || POS == LEARNED;
    return o->head == TIED && needs_small_rows ? 0.03 : 0.3;
}

static bool has_tables(const Options *o) { return o->ngrams > 1 || o->match; }

// The n-gram tables would soon know a repeated text by heart, so they learn less from each pass as the passes grow.
static void choose_table_rates(Options *o, double passes, double rate) {
    passes = fmax(1, passes);
    CHOOSE(o, ngram_lr, round_to_digits(rate / sqrt(passes), 2));
    CHOOSE(o, ngram_dropout, round(85 * (1 - 1 / passes)) / 100); // 85% of the share of the tokens that are repeats
}

// Auto's schedule, from first_step on. A run by the clock also ends when it has seen its useful tokens. A resume with a
// new length calls this again. Returns the seconds that the steps will take.
static double choose_schedule(Options *o, const Facts *f, double seconds_a_step) {
    const Goal *goal = goal_of(o, f);
    double steps_in_pass = (double)f->tokens / step_tokens(o), useful = useful_tokens(o, f) / f->tokens;
    if (o->minutes) o->steps = useful_steps(o, f);
    double steps = o->steps - f->first_step;
    if (o->minutes) steps = fmax(1, round(fmin(steps, f->seconds / seconds_a_step)));
    double seconds = steps * seconds_a_step, passes = (f->first_step + steps) / steps_in_pass;

    // Steps past the useful ones, which --steps may ask for, are shorter, so that the weights travel no further in all.
    // A model that has been trained is disturbed less, and the less so, the shorter its further training is.
    double gentleness = fmin(1, useful / passes);
    double rate = f->pretrained ? gentleness * rate_for_trained_model(o, f) : 0;
    if (f->first_step) gentleness *= fmin(1, sqrt(steps / f->first_step));
    if (f->first_step || o->init) gentleness /= 2;
    passes = f->passes_before + fmin(passes, useful);
    CHOOSE(o, lr, round_to_digits(goal->rate * (rate ? rate : gentleness * rate_for_new_model(o)), 2));
    CHOOSE(o, cooldown, goal->cooldown);
    CHOOSE(o, warmup, MAX(f->pretrained ? 4 : 1, power_of_two_near(steps / 20)));
    if (has_tables(o)) choose_table_rates(o, passes, goal->table_rate * gentleness * new_table_rate(o));

    // Weight decay is set so that weights shrink to a fifth, e^-1.6, over one pass. It would only wear away what a
    // pretrained model knows. Bytes are harder to learn by heart than a BPE's tokens, so they need less of both.
    bool memorises = f->pretrained || goal == &GOALS[BY_HEART];
    double decay = fmin(f->has_bpe ? 1 : 0.3, 1.6 / (o->lr / gentleness * steps_in_pass));
    double dropout = fmin(0.3, (f->has_bpe ? 0.1 : 0.06) * log2(passes / 6));
    CHOOSE(o, weight_decay, f->pretrained ? 0 : round_to_digits(fmax(0.01, decay), 2));
    CHOOSE(o, dropout, memorises ? 0 : round(100 * fmax(0, dropout)) / 100);

    // Each evaluation may save the model, tables and all. Only a model that may overfit needs many. Every run ends with
    // one, and where the clock decides when that is, the half keeps another from coming just before it.
    double evaluations = fmax(2, fmin(4, seconds / 15));
    if (f->first_step + steps < o->steps) evaluations = fmin(4, 1 + floor(seconds / 40)) - 0.5;
    if (passes > 10) evaluations = 10;
    if (o->shuffle) evaluations = 4; // a few held-out lines would favour a model so early that it cannot write one yet
    CHOOSE(o, eval_every, ceil(memorises ? fmin(steps_in_pass, 500) : steps / evaluations));
    return seconds;
}

// A model that `can_chat` has much to lose, and knows all the words already, so its head is frozen. That also saves a
// fifth of AdamW's work. A short run has little time to drift, and none to spare for rehearsal.
static void choose_for_answers(Options *o, bool can_chat) {
    double share = o->given.minutes == GIVEN ? round_to_digits(0.35 * fmin(1, o->minutes / 3), 2) : 0.35;
    CHOOSE(o, rehearse, can_chat ? share : 0);
    CHOOSE(o, freeze_head, can_chat);
}

// ---- Whole recipes --------------------------------------------------------------------------------------------------

// What must be known to turn the text into tokens. Text that the run will never reach is not worth encoding.
static Options plan_encoding(Options o, const Facts *f) {
    if (!is_auto(&o)) return o;
    Options sized = with_sizes(&o, f);
    double excess = text_tokens(&o, f) / fmax(2 * affordable_tokens(&sized, f), 1e6);
    if (!f->vocab) CHOOSE(&o, vocab, sized.vocab);
    CHOOSE(&o, shuffle, !f->conversations && f->document_bytes < sized.context / 2.0);
    CHOOSE(&o, text_share, excess > 2 ? round_to_digits(1.0 / power_of_two_near(excess), 2) : 1);
    return o;
}

// Unless a time was given, answers take the time that they need. AdamW gets a long memory and no clipping, so that its
// steps shrink with the gradient: a model that has learned its answers then drifts less.
static void plan_answers(Options *o, const Facts *f) {
    CHOOSE(o, beta2, 0.999);
    CHOOSE(o, clip, 0);
    if (o->given.minutes != PLANNED) return;
    o->minutes = o->given.minutes = 0;
    o->steps = useful_steps(o, f);
}

static void plan_auto(Options *o, const Facts *f) {
    *o = with_sizes(o, f);
    if (!o->like) CHOOSE(o, ngrams, f->has_bpe || is_list(f) ? 3 : 5);
    if (o->init && !f->pretrained && o->head == UNTIED) CHOOSE(o, embedding_boost, NEW_EMBEDDING_BOOST); // as it began
    double speed = o->minutes ? f->speed : 2 * USUAL_SPEED;
    if (f->pretrained && o->given.rehearse) plan_answers(o, f);
    double seconds = choose_schedule(o, f, step_tokens(o) * flops_for(o, f) / speed);
    if (o->ngrams == 1) return;

    // A text has only so many n-grams that are worth a row. Every save writes the tables, so the seconds bound them
    // too.
    double row_bytes = 4 * o->width * (o->ngrams - 1);
    double rows = fmin(f->tokens, fmax(32768, f->bytes * o->text_share / (f->has_bpe ? 5 : 10)));
    rows = power_of_two_near(fmin(rows, goal_of(o, f)->table_bytes * fmax(seconds, 10) / row_bytes));
    CHOOSE(o, ngram_rows, 1024 * (long)fmax(1, fmin(rows, fmin(6e8, f->memory / 8) / row_bytes) / 1024));
}

// The defaults that docs/training.md lists. They never change between releases.
static void plan_fixed(Options *o, const Facts *f) {
    if (o->init) {
        bool large = is_large(f->weights);
        CHOOSE(o, context, MIN(MIN(f->shape.context, large ? 128 : 256), MAX(8, f->longest_context)));
        CHOOSE(o, batch, large ? 4 : 12);
        CHOOSE(o, steps, large ? 100 : 500);
    }
    CHOOSE(o, context, MAX(o->context, MIN(f->longest_conversation, f->longest_context)));
    if (o->minutes) o->steps = MOST_STEPS;

    double passes = affordable_tokens(o, f) / f->tokens;
    if (has_tables(o)) choose_table_rates(o, passes, o->init ? 0.05 : new_table_rate(o));
    if (o->ngrams > 1 && !o->ngram_rows) o->ngram_rows = MAX(1024, power_of_two_near(fmin(f->tokens / 4.0, 1 << 18)));
    CHOOSE(o, lr, o->init ? rate_for_trained_model(o, f) : rate_for_new_model(o));
    CHOOSE(o, dropout, !o->minutes && passes > 10 ? 0.1 : 0);
    CHOOSE(o, eval_every, o->minutes ? (o->init ? 20 : 100) : MAX(10, MIN(500, divide_up(o->steps, 10))));
}

static Precision precision_for(const Options *o, const Facts *f) {
    bool has_outliers = f->pretrained || (o->init && !is_auto(o)); // which 8 bits serve badly
    if (o->precision != AUTO_PRECISION) return o->precision;
    return has_outliers && FAST_INT8 ? MIXED : fastest_precision();
}

static Options plan(Options o, const Facts *f) {
    if (is_auto(&o)) plan_auto(&o, f);
    else plan_fixed(&o, f);
    if (!o.init) shape_from_options(&o);
    o.precision = precision_for(&o, f);
    return o;
}

// How many held-out windows an evaluation on the way scores: 8% of what is trained on between two of them.
static long subset_windows(const Options *o) {
    long affordable = 0.08 * (MIN(o->eval_every, o->steps) * step_sequences(o));
    return MAX(MIN(4, step_sequences(o)), MIN(divide_up(100000, o->context), affordable));
}
