// --negatives N: a softmax over a sample of the vocabulary, so that a large one costs little more to train than a small
// one. Each slice of a batch gets a head of its own, with the rows of its targets and of about N other ids. Each logit
// gains -log(the chance that its id is there), so the best weights are still those of the whole softmax.
#pragma once
#include "../models/language_model.h"

enum { SLICE = 256 }; // the most tokens in one
static long slice_count(const Pass *p) { return divide_up(token_count(p), SLICE); }

typedef struct {
    real *drawn, *present; // each id's chance to be drawn; and to be there at all, as that or as a target
} Chances;

// An id is drawn in proportion to its count^0.75. Each is counted once more, so that all have a chance.
static Chances chances_in(const Tokens *text, const Pass *p, long negatives) {
    long vocab = p->shape.vocab;
    Chances c = {allocate(vocab, sizeof(real)), allocate(vocab, sizeof(real))};
    SCOPED double *counts = allocate(vocab, sizeof(double));
    for (long i = 0; i < text->count; i++) counts[token_at(text, i)]++;
    for (long id = 0; id < vocab; id++) c.drawn[id] = pow(counts[id] + 1, 0.75);
    set_scaled(c.drawn, negatives / sum(c.drawn, vocab), c.drawn, vocab);
    c.drawn[0] = 1; // it keeps row 0, which to a pointer means no match
    double in_slice = (double)token_count(p) / slice_count(p);
    for (long id = 0; id < vocab; id++)
        c.present[id] = 1 - fmax(0, 1 - c.drawn[id]) * pow(1 - counts[id] / text->count, in_slice);
    return c;
}

typedef struct {
    int *ids, *rows; // the id of each row of a slice's head, and the row of each id
    long count;
} Sample;

// Adds the id to the sample if it is not there yet, and returns its row.
static int row_for(Sample *s, int id) {
    if (id < 0) return id; // a target that does not count
    if (id && !s->rows[id]) {
        s->rows[id] = s->count;
        s->ids[s->count++] = id;
    }
    return s->rows[id];
}

static Sample draw_sample(const real *chances, long vocab, uint64_t key) {
    int *ids = allocate(2 * vocab, sizeof(int));
    Sample s = {ids, ids + vocab, 1};
    for (int id = 0; id < vocab; id++)
        if (random_fraction(key, id) < chances[id]) row_for(&s, id);
    return s;
}

// Slice n of m's rows: number n, n + slices, and so on. Neighbours share their rare words, so they are kept apart.
static Activations slice_of(const Pass *p, Matrix m, long n) {
    m = rows(m, n, divide_up(token_count(p) - n, slice_count(p)));
    m.row_step *= slice_count(p);
    return (Activations){.normed = m};
}

// Gives slice n to cross_entropy(), as the top of a model with no layers. It adds to `total` an estimate of the true
// loss. The slices add to that and to the head's gradient in their order.
static void slice_cross_entropy(double *total, const Model *m, const Pass *p, Chances chances, long n) {
    Activations top = slice_of(p, p->layers[m->shape.layers].normed, n), d_top = slice_of(p, p->d->normed, n);
    long slices = slice_count(p), tokens = top.normed.rows, width = m->shape.width;
    uint64_t key = subkey(key_for(p->dropout_key, "negatives"), p->first_sequence * p->length + n);
    SCOPED Sample s = draw_sample(chances.drawn, m->shape.vocab, key);
    int targets[SLICE], counted[SLICE];
    Pointer pointers[SLICE];
    real target_chances[SLICE];
    for (long t = 0; t < tokens; t++) {
        int target = p->targets[n + t * slices], pointed = m->shape.pointer * p->pointers[n + t * slices].id;
        targets[t] = row_for(&s, target);
        pointers[t] = (Pointer){row_for(&s, pointed), logarithm(chances.present[pointed])}; // it is there for certain
        target_chances[t] = target < 0 || target == pointed ? 1 : chances.present[target];
    }

    SCOPED Matrix room = {allocate(s.count * (2 * width + 1), sizeof(real)), 2 * s.count, width, width, 1};
    Linear head = {{rows(room, 0, s.count), rows(room, s.count, s.count)}, {{row(room, room.rows)}}};
    for (long i = 0; i < s.count; i++) {
        set_scaled(row(room, i), 1, row(m->head.weight.value, s.ids[i]), width);
        head.bias.value.data[i] = -logarithm(chances.present[s.ids[i]]);
    }

    long first = n * (token_count(p) / slices) + MIN(n, token_count(p) % slices); // the tokens of earlier slices
    Pass slice = *p;
    slice.layers = &top;
    slice.d = &d_top;
    slice.targets = targets;
    slice.counted = counted;
    slice.pointers = pointers;
    slice.sequences = 1;
    slice.length = tokens;
    slice.shape.layers = 0;
    slice.shape.vocab = s.count;
    slice.logits = scratch(SCRATCH_SHARED, tokens, s.count);
    slice.losses = columns(p->losses, first, tokens);
    slice.penalties = columns(p->penalties, first, tokens);
    cross_entropy(&(Model){slice.shape, .head = head}, &slice, p->share);

#pragma omp ordered
    {
        for (long i = 0; i < s.count; i++)
            add_scaled(row(m->head.weight.gradient, s.ids[i]), 1, row(head.weight.gradient, i), width);
        // The odds against a target, e^loss - 1, are estimated without its own correction.
        for (long t = 0; t < tokens; t++) *total += log1p(expm1(slice.losses.data[t]) / target_chances[t]);
    }
}

// As cross_entropy(). A slice is one thread's work.
static double sampled_cross_entropy(const Model *m, Pass *p, Chances chances, real share) {
    TIMED("head and loss", 0);
    double total = 0;
    p->share = share;
#pragma omp parallel for ordered schedule(dynamic)
    for (long n = 0; n < slice_count(p); n++) slice_cross_entropy(&total, m, p, chances, n);
    return total;
}
