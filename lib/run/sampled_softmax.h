// --negatives N: a softmax over a sample of the vocabulary, so that a large one costs little more to train than a small
// one. Each slice of a batch draws about N ids. A token gets the logits of those, of its target, and of the id that its
// pointer has. Each gains -log(the chance that its id is there), so the best weights are those of the whole softmax.
#pragma once
#include "../models/language_model.h"

enum { SLICE = 256 }; // tokens

// Each id's chance to be drawn, in proportion to its count^0.75. Each is counted once more, so that all have one.
static real *chances_to_draw(const Tokens *text, long vocab, long negatives) {
    real *chances = allocate(vocab, sizeof(real));
    for (long i = 0; i < text->count; i++) chances[token_at(text, i)]++;
    for (long id = 0; id < vocab; id++) chances[id] = pow(chances[id] + 1, 0.75);
    real scale = negatives / sum(chances, vocab);
    for (long id = 0; id < vocab; id++) chances[id] = MIN(1, scale * chances[id]);
    return chances;
}

// A slice's logits have a column for each token's own target and pointer, and then one for each id that was drawn.
enum { TARGET, POINTED, DRAWN };

// The chances lie end to end, and a comb with teeth 1 apart is laid on them at random (systematic sampling). It gives
// each id that is drawn a column, and returns how many there are.
static long draw_ids(int *ids, int *column_of, const real *chances, long vocab, uint64_t key) {
    long count = 0;
    double reach = random_uniform(key);
    for (int id = 0; id < vocab; id++) {
        reach += chances[id];
        if (reach < count + 1) continue;
        column_of[id] = DRAWN + count;
        ids[count++] = id;
    }
    return count;
}

// As cross_entropy(), for the slice that starts at token `first`, on one thread. It adds to `total` an estimate of the
// true loss. The slices add to that and to the head's gradient in their order.
static void slice_cross_entropy(double *total, const Model *m, Pass p, const real *chances, long first) {
    Weight head = m->head.weight;
    long tokens = MIN(SLICE, token_count(&p) - first), width = m->shape.width, vocab = m->shape.vocab;
    SCOPED int *ids = allocate(vocab, sizeof(int)), *column_of = allocate(vocab, sizeof(int));
    uint64_t key = subkey(key_for(p.dropout_key, "negatives"), p.first_sequence * p.length + first);
    long count = draw_ids(ids, column_of, chances, vocab, key);

    Matrix top = rows(p.layers[m->shape.layers].normed, first, tokens), d_top = rows(p.d->normed, first, tokens);
    Matrix logits = scratch(SCRATCH_ONE, tokens, DRAWN + count), drawn = columns(logits, DRAWN, count);
    Matrix weights = scratch(SCRATCH_TWO, count, width); // and later their gradient
    SCOPED real *corrections = allocate(count, sizeof(real));
    for (long i = 0; i < count; i++) {
        set_scaled(row(weights, i), 1, row(head.value, ids[i]), width);
        corrections[i] = -logarithm(chances[ids[i]]);
    }
    matmul(drawn, top, transposed(weights), corrections, .precision = p.precision);

    const int *targets = p.targets + first;
    int own[SLICE][DRAWN] = {0};
    double estimate = 0;
    p.targets = p.counted; // which is all zeros, for the column TARGET
    p.shape.vocab = logits.columns;
    clear(d_top);
    for (long t = 0; t < tokens; t++) {
        if (targets[t] < 0) {
            clear(rows(logits, t, 1));
            continue;
        }
        Pointer pointer = p.pointers[first + t];
        int target = own[t][TARGET] = targets[t];
        own[t][POINTED] = pointer.id;
        real *x = row(logits, t), *pointed = x + (target != pointer.id), chance = pointed == x ? 1 : chances[target];
        x[column_of[target]] = x[column_of[pointer.id]] = x[POINTED] = -INFINITY; // no id counts twice
        x[TARGET] = dot(row(top, t), row(head.value, target), width) - logarithm(chance);
        *pointed = dot(row(top, t), row(head.value, pointer.id), width);
        if (m->shape.pointer) point(&pointer, pointed, row(top, t));

        token_objective(&p, first + t, x);
        *row(d_top, t) = point_backward(pointer, pointed);
        estimate += log1p(expm1(p.losses.data[first + t]) / chance); // the odds against the target, uncorrected
    }

    Precision precision = for_gradients(p.precision);
    matmul(d_top, drawn, weights, .plus = d_top, .precision = precision, .dithered = true);
    matmul(weights, transposed(drawn), top, .precision = precision, .dithered = true);
#pragma omp ordered
    {
        *total += estimate;
        for (long i = 0; i < count; i++) add_scaled(row(head.gradient, ids[i]), 1, row(weights, i), width);
        for (long t = 0; t < tokens; t++)
            for (int k = TARGET; k < DRAWN; k++) {
                add_scaled(row(d_top, t), row(logits, t)[k], row(head.value, own[t][k]), width);
                add_scaled(row(head.gradient, own[t][k]), row(logits, t)[k], row(top, t), width);
            }
    }
}

static double sampled_cross_entropy(const Model *m, Pass *p, const real *chances, real share) {
    TIMED("head and loss", 0);
    double total = 0;
    p->share = share;
    memset(p->counted, 0, token_count(p) * sizeof(int));
#pragma omp parallel for ordered schedule(dynamic)
    for (long first = 0; first < token_count(p); first += SLICE) slice_cross_entropy(&total, m, *p, chances, first);
    return total;
}
