// --optimizer muon: for the blocks' matrices, step along the momentum with all its singular values set near 1, so that
// rare directions move as far as common ones. Everything else stays with AdamW.
#pragma once
#include "../lib/kernels/matmul.h"
#include "../lib/kernels/tensor.h"

static const real MUON_MOMENTUM = 0.9f;
static const double MUON_ADAMW_SHARE = 0.4; // of --lr, for the tensors that AdamW keeps

// Five Newton-Schulz rounds of X = (a + b A + c A^2) X, where A = X X^T. Each puts every singular value s through
// a s + b s^3 + c s^5, which drives those in (0, 1] towards 1. The coefficients are Keller Jordan's.
static Matrix orthogonalise(Matrix x, Matrix spare, Matrix gram, Matrix polynomial, Precision precision) {
    const real a = 3.4445f, b = -4.7750f, c = 2.0315f;
    for (int round = 0; round < 5; round++) {
        matmul(gram, x, transposed(x), .precision = precision);
        matmul(polynomial, gram, gram, .precision = precision);
        for (long i = 0; i < x.rows; i++) {
            real *p = row(polynomial, i), *g = row(gram, i);
            VECTORISED (j, x.rows) p[j] = b * g[j] + c * p[j];
            p[i] += a;
        }

        matmul(spare, polynomial, x, .precision = precision);
        Matrix result = spare;
        spare = x;
        x = result;
    }
    return x;
}

// Turns the gradient into Nesterov's look ahead, and returns its length.
static double look_ahead(Matrix gradient, Matrix momentum, real clip_scale) {
    double squares = 0;
    for (long i = 0; i < gradient.rows; i++) {
        real *g = row(gradient, i), *m = row(momentum, i);
        VECTORISED (j, gradient.columns) {
            m[j] = MUON_MOMENTUM * m[j] + clip_scale * g[j];
            g[j] = clip_scale * g[j] + MUON_MOMENTUM * m[j];
        }
        squares += dot(g, g, gradient.columns);
    }
    return sqrt(squares);
}

static void muon_step(const Tensor *t, const Update *u) {
    long height = t->value.rows, width = t->value.columns, small = MIN(height, width), large = MAX(height, width);
    Matrix wide = scratch(SCRATCH_ONE, 2 * small, large), square = scratch(SCRATCH_TWO, 2 * small, small);
    Matrix x = rows(wide, 0, small), update = height > width ? transposed(t->gradient) : t->gradient;
    real shrink = (real)(1 / (look_ahead(t->gradient, t->state[0], u->clip_scale) + 1e-7));
    copy(x, update);
    for (long i = 0; i < small; i++) // brings every singular value to 1 or less
        VECTORISED (j, large) row(x, i)[j] *= shrink;

    Matrix spare = rows(wide, small, small), gram = rows(square, 0, small), polynomial = rows(square, small, small);
    copy(update, orthogonalise(x, spare, gram, polynomial, (Precision)u->options->precision));

    real keep = (real)(1 - u->rate * t->decay),
         stride = (real)(u->rate * sqrt(fmax(1, (double)height / (double)width)));
    for (long i = 0; i < height; i++) {
        real *w = row(t->value, i), *g = row(t->gradient, i);
        VECTORISED (j, width) w[j] = keep * w[j] - stride * g[j];
    }
    clear(t->gradient);
}

// The matrices are independent, so each goes to the first thread that is free.
static void muon(const Tensor *t, const Update *u) {
#pragma omp single nowait
    muon_step(t, u);
}

static const Optimizer MUON_OPTIMIZER = {"muon", muon, {"mean"}};

static void offer_to_muon(Tensor *t) {
    if (t->role == READS_RESIDUAL || t->role == WRITES_RESIDUAL) t->optimizer = &MUON_OPTIMIZER;
    else t->rate_share *= MUON_ADAMW_SHARE;
}
