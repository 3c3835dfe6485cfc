// From the options that were given to a whole shape and recipe.
#pragma once
#include "presets.h"
#include "run.h"

static long power_of_two_near(double x) { return 1L << lround(log2(fmax(1, x))); }

static void require_attention_for_its_options(const Options *o) {
    if (MIXER != ATTENTION && (o->window || o->given.kv_heads))
        fail_usage("%s needs MIXER=attention", o->window ? "--window" : "--kv-heads");
}

static bool heads_fit(long width, long heads) { return width % (POS == ROTARY ? 2 * heads : heads) == 0; }

static void require_heads_fit(const Options *o) {
    if (heads_fit(o->width, o->heads)) return;
    Bytes cure = {0};
    append_format(&cure, "try --width %ld", round_up(o->width, POS == ROTARY ? 2 * o->heads : o->heads));
    for (long heads = 1, found = 0; heads <= 32; heads++)
        if (heads_fit(o->width, heads)) append_format(&cure, "%s%ld", found++ ? ", " : " or --heads ", heads);

    const char *even = POS == ROTARY ? " of an even size, which rotary positions need" : "";
    fail_usage("--width %ld does not divide into %ld heads%s; %s", o->width, o->heads, even, cure.data);
}

// Fills in the shape options that were left out, and refuses a shape that cannot be built.
static Shape shape_from_options(Options *o) {
    bool chose_heads = o->given.heads;
    apply_preset(o);
    if (!chose_heads)
        while (o->heads > 1 && !heads_fit(o->width, o->heads)) o->heads--;
    require_heads_fit(o);
    require_attention_for_its_options(o);
    if (o->kv_heads && o->heads % o->kv_heads)
        fail_usage("--kv-heads %ld does not divide the %ld heads; 1 and %ld would", o->kv_heads, o->heads, o->heads);

    Shape s = complete_shape(o);
    s.sinusoid_amplitude = new_amplitude(s);
    o->ffn = s.ffn;
    o->kv_heads = s.kv_heads;
    return s;
}

// A row's first step has the size of the tables' rate, and must not drown what it is added to. A tied embedding is
// small, and so are its positions. It may drown if n-gram tables tell the token too, but nothing tells the position.
static double new_table_rate(const Options *o) {
    bool needs_small_rows = o->ngrams == 1 || POS == SINUSOIDAL || POS == LEARNED;
    return o->head == TIED && needs_small_rows ? 0.03 : 0.3;
}

// The n-gram tables would soon know a repeated text by heart, so they learn less from each pass as the passes grow.
static void fit_table_rates(Options *o, double passes, double rate) {
    passes = fmax(1, passes);
    SUGGEST(o, ngram_lr, round_to_digits(rate / sqrt(passes), 2));
    SUGGEST(o, ngram_dropout, round(85 * (1 - 1 / passes)) / 100); // 85% of the share of the tokens that are repeats
}

// Outside auto.
static void fit_tables(Run *run, double passes) {
    Options *o = &run->options;
    fit_table_rates(o, passes, o->init ? 0.05 : new_table_rate(o));
    if (o->ngrams == 1) return;
    if (!o->ngram_rows) o->ngram_rows = MAX(1024, power_of_two_near(fmin((double)run->text.count / 4, 1 << 18)));
    o->given.ngram_rows = true;
}

static void complete_recipe(Run *run) {
    Options *o = &run->options;
    bool timed = o->minutes > 0;
    if (!o->lr) o->lr = usual_rate(run);
    if (!o->given.dropout && !timed && passes_over_text(run, o->steps) > 10) o->dropout = 0.1;
    o->given.dropout = true; // so that it is saved even as 0
    if (!o->eval_every) o->eval_every = timed ? (o->init ? 20 : 100) : MAX(10, MIN(500, divide_up(o->steps, 10)));

    // How many held-out windows an evaluation on the way can afford, given the steps between two of them.
    long between = timed ? o->eval_every : MIN(o->eval_every, o->steps);
    long affordable = (long)(SUBSET_SHARE * (double)(between * step_sequences(o)));
    long most_tokens = 100000;
    if (is_auto(o) && o->minutes) // about 1% of the time of two cores
        most_tokens = (long)fmin(1e5, 1 + o->minutes * 1e11 / (double)dense_parameters(&run->lm.model));
    run->subset_windows = MAX(MIN(4, step_sequences(o)), MIN(divide_up(most_tokens, o->context), affordable));
}
