// --optimizer muon: for the blocks' matrices, step along the momentum with all its singular values set near 1, so that
// rare directions move as far as common ones. Everything else stays with AdamW.
#pragma once
#include "run.h"

static const real MUON_MOMENTUM = 0.9f;
static const double MUON_ADAMW_SHARE = 0.4; // of --lr, for the tensors that AdamW keeps

static bool muon_takes(const Options *o, const Tensor *t) {
    return same(o->optimizer, "muon") && (t->role == READS_STREAM || t->role == WRITES_STREAM);
}

// Five Newton-Schulz rounds of X = (a + b A + c A^2) X, where A = X X^T. Each puts every singular value s through
// a s + b s^3 + c s^5, which drives those in (0, 1] towards 1. The coefficients are Keller Jordan's.
static Matrix orthogonalise(Matrix x, Matrix spare, Matrix gram, Matrix polynomial) {
    const real a = 3.4445f, b = -4.7750f, c = 2.0315f;
    for (int round = 0; round < 5; round++) {
        matmul(gram, x, transposed(x));
        matmul(polynomial, gram, gram);
        for (long i = 0; i < x.rows; i++) {
            real *p = row(polynomial, i), *g = row(gram, i);
            for (long j = 0; j < x.rows; j++) p[j] = b * g[j] + c * p[j];
            p[i] += a;
        }
        matmul(spare, polynomial, x);
        Matrix result = spare;
        spare = x, x = result;
    }
    return x;
}

static void muon_tensor(const Tensor *t, Matrix momentum, real clip_scale, double rate, double decay) {
    long height = t->value.rows, width = t->value.columns, small = MIN(height, width), large = MAX(height, width);
    double squares = 0;
    for (long i = 0; i < height; i++) { // the gradient becomes Nesterov's look ahead
        real *g = row(t->gradient, i), *m = row(momentum, i);
        for (long j = 0; j < width; j++)
            m[j] = MUON_MOMENTUM * m[j] + clip_scale * g[j], g[j] = clip_scale * g[j] + MUON_MOMENTUM * m[j];
        squares += dot(g, g, width);
    }
    Matrix wide = scratch(SCRATCH_ONE, 2 * small, large), square = scratch(SCRATCH_TWO, 2 * small, small);
    Matrix x = rows(wide, 0, small);
    copy(x, height > width ? transposed(t->gradient) : t->gradient);
    real shrink = (real)(1 / (sqrt(squares) + 1e-7)); // brings every singular value to 1 or less
    for (long i = 0; i < small; i++)
        for (long j = 0; j < large; j++) row(x, i)[j] *= shrink;
    x = orthogonalise(x, rows(wide, small, small), rows(square, 0, small), rows(square, small, small));
    copy(t->gradient, height > width ? transposed(x) : x);
    real keep = (real)(1 - rate * decay), stride = (real)(rate * sqrt(fmax(1, (double)height / (double)width)));
    for (long i = 0; i < height; i++) {
        real *w = row(t->value, i), *update = row(t->gradient, i);
        for (long j = 0; j < width; j++) w[j] = keep * w[j] - stride * update[j], update[j] = 0;
    }
}

// The matrices are independent, so each is one thread's task.
static void muon(Run *run, real clip_scale, double rate) {
    TIMED("muon", 0);
    const Model *m = &run->lm.model;
#pragma omp parallel for schedule(dynamic)
    for (long i = 0; i < m->tensor_count; i++)
        if (muon_takes(&run->options, &m->tensors[i]))
            muon_tensor(&m->tensors[i], run->moments[i].mean, clip_scale, rate, run->options.weight_decay);
}
