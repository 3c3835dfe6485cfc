// --negatives N: a softmax over a sample of the vocabulary, so that a large one costs little more to train than a small
// one. Each slice of a batch gets a head of its own, with the rows of its targets and of about N other ids. Each logit
// gains -log(the chance that its id is there), so the best weights are still those of the whole softmax.
#pragma once
#include "../models/language_model.h"

enum { SLICE = 256 }; // the most tokens in one
static long slice_count(const Pass *p) { return divide_up(token_count(p), SLICE); }

typedef struct {
    real *drawn, *present; // each id's chance to be drawn; and to be there at all, as that or as a target
    Linear head;           // the slice's
    int *ids, *places;     // the id of each of its rows, and the row of each id
} Sampler;

// An id is drawn in proportion to its count^0.75. Each is counted once more, so that all have a chance.
static Sampler new_sampler(const Model *m, const Pass *p, const Tokens *text, long negatives) {
    if (m->head.bias.value.data) fail_usage("--negatives cannot be used with --bias ffn");
    long vocab = m->shape.vocab;
    Matrix room = new_matrix(m->arena, 3, vocab);
    Sampler s = {row(room, 0),
                 row(room, 1),
                 {new_weight(m, vocab, m->shape.width), {rows(room, 2, 1)}},
                 new_integers(m->arena, vocab),
                 new_integers(m->arena, vocab)};
    if (m->arena->counting) return s;

    int *counts = s.places;
    double in_slice = (double)token_count(p) / slice_count(p);
    for (long i = 0; i < text->count; i++)
        if (target_at(text, i) >= 0) counts[target_at(text, i)]++;
    for (long id = 0; id < vocab; id++) s.drawn[id] = pow(counts[id] + 1, 0.75);
    set_scaled(s.drawn, negatives / sum(s.drawn, vocab), s.drawn, vocab);
    for (long id = 0; id < vocab; id++)
        s.present[id] = 1 - fmax(0, 1 - s.drawn[id]) * pow(1 - (double)counts[id] / text->count, in_slice);
    return s;
}

// Chooses the ids for a slice, and turns each of its targets into a row of the head that is returned.
static Linear sample_head(const Sampler *s, const Model *m, const Pass *slice, uint64_t key) {
    long size = 0;
    VECTORISED (id, m->shape.vocab) s->places[id] = random_fraction(key, id) < s->drawn[id];
    for (int *target = slice->targets; target < slice->targets + slice->length; target++)
        if (*target >= 0) s->places[*target] = true;
    for (int id = 0; id < m->shape.vocab; id++) {
        if (!s->places[id]) continue;
        s->places[id] = size;
        s->ids[size++] = id;
    }
    for (int *target = slice->targets; target < slice->targets + slice->length; target++)
        if (*target >= 0) *target = s->places[*target];

    Linear head = {weight_rows(s->head.weight, 0, size), s->head.bias};
    IN_PARALLEL (i, size) {
        copy(rows(head.weight.value, i, 1), rows(m->head.weight.value, s->ids[i], 1));
        clear(rows(head.weight.gradient, i, 1));
        head.bias.value.data[i] = -logarithm(s->present[s->ids[i]]);
    }
    return head;
}

// Slice n of m's rows: number n, n + slices, and so on.
static Activations slice_of(const Pass *p, Matrix m, long n) {
    m = rows(m, n, divide_up(token_count(p) - n, slice_count(p)));
    m.row_step *= slice_count(p);
    return (Activations){.normed = m};
}

// As cross_entropy(), to which it gives slice number n as the top of a model with no layers. Those are
// tokens from all over the batch, since neighbours share their rare words. It returns an estimate of their true loss.
static double slice_cross_entropy(const Sampler *s, const Model *m, Pass p, long n, real share) {
    Activations top = slice_of(&p, p.layers[m->shape.layers].normed, n);
    Activations d_top = slice_of(&p, p.d->normed, n);
    uint64_t key = subkey(key_for(p.dropout_key, "negatives"), p.first_sequence * p.length + n);
    int targets[SLICE];
    for (long t = 0; t < top.normed.rows; t++) targets[t] = p.targets[n + t * slice_count(&p)];
    p.layers = &top;
    p.d = &d_top;
    p.targets = targets;
    p.sequences = 1;
    p.length = top.normed.rows;

    Model narrow = {.shape.width = m->shape.width, .head = sample_head(s, m, &p, key)};
    Matrix d_head = narrow.head.weight.gradient;
    narrow.shape.vocab = p.shape.vocab = p.logits.columns = d_head.rows;
    cross_entropy(&narrow, &p, share);
    IN_PARALLEL (i, d_head.rows) add_scaled(row(m->head.weight.gradient, s->ids[i]), 1, row(d_head, i), d_head.columns);

    // The target is there for certain, so the odds against it, e^loss - 1, are estimated without its own correction.
    double total = 0;
    for (long t = 0; t < p.length; t++)
        if (targets[t] >= 0) total += log1p(expm1(p.losses.data[t]) / s->present[s->ids[targets[t]]]);
    return total;
}

static double sampled_cross_entropy(const Sampler *s, const Model *m, const Pass *p, real share) {
    TIMED("head and loss", 0);
    double total = 0;
    for (long n = 0; n < slice_count(p); n++) total += slice_cross_entropy(s, m, *p, n, share);
    return total;
}
