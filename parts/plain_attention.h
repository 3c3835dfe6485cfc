// Attention as plain loops over one head; model.h has the formulas. They take the short passes of generation, and the
// tiles are tested against them. For another kind of attention, copy them, and call each_head(m, yours) in model.h.
#pragma once
#include "heads.h"
#include "softmax.h"

// P_ts, for each key s that query t sees. `d` is empty, or has a row for each key: see Scores.
static real *attention_probabilities(Head h, long t, Matrix d) {
    long size = h.q.columns, first = first_key(h, t), count = last_key(h, t) + 1 - first;
    Matrix x = transposed(scratch(SCRATCH_ONE, 1, h.k.rows));
    real scale = 1 / square_root(size);
    for (long s = first; s < first + count; s++) x.data[s] = dot(row(h.q, t), row(h.k, s), size) * scale;
    rescore_patch(h, t, first, rows(x, first, count), rows(d, first, count));
    softmax(x.data + first, count);
    return x.data;
}

// out_t = the sum over s of P_ts v_s
static void attend(Head h) {
    clear(h.out);
    for (long t = 0; t < h.q.rows; t++) {
        const real *probabilities = attention_probabilities(h, t, (Matrix){0});
        for (long s = first_key(h, t); s <= last_key(h, t); s++)
            add_scaled(row(h.out, t), probabilities[s], row(h.v, s), h.v.columns);
    }
}

// P would take length^2 memory, so it is computed again rather than kept. P_t . d_P_t equals d_out_t . out_t, which is
// known without it. d_q, d_k and d_v come in as zeros.
static void attend_backward(Head h) {
    long size = h.q.columns;
    Matrix d = transposed(scratch(SCRATCH_TWO, 1, h.k.rows));
    for (long t = 0; t < h.q.rows; t++) {
        const real *d_out = row(h.d_out, t);
        real mean = dot(d_out, row(h.out, t), size);
        for (long s = first_key(h, t); s <= last_key(h, t); s++) d.data[s] = dot(d_out, row(h.v, s), size) - mean;

        const real *probabilities = attention_probabilities(h, t, d);
        for (long s = first_key(h, t); s <= last_key(h, t); s++) {
            real d_product = probabilities[s] * d.data[s] / square_root(size);
            add_scaled(row(h.d_v, s), probabilities[s], d_out, size);
            add_scaled(row(h.d_q, t), d_product, row(h.k, s), size);
            add_scaled(row(h.d_k, s), d_product, row(h.q, t), size);
        }
    }
}
