// --optimizer muon: for the blocks' matrices, step along the momentum with all its singular values set near 1, so that
// rare directions move as far as common ones. Everything else stays with AdamW.
#pragma once
#include "../lib/kernels/matmul.h"
#include "tensor.h"

static const real MUON_MOMENTUM = 0.9f;
static const double MUON_ADAMW_SHARE = 0.4; // of --lr, for the tensors that AdamW keeps

// c = a b, known to be symmetric: half is computed, and then mirrored.
static void multiply_symmetric(Matrix c, Matrix a, Matrix b, Precision precision) {
    matmul(c, a, b, .precision = precision, .symmetric = true);
    for (long done = TILE_COLUMNS / 2; done < c.rows; done += TILE_COLUMNS / 2) {
        long count = MIN(TILE_COLUMNS / 2, c.rows - done);
        transpose(part(c, 0, done, done, count), part(c, done, count, 0, done));
    }
}

// A Newton-Schulz round is X = Z X, where Z = a + b A + c A^2 and A = X X^T. It puts every singular value s through
// a s + b s^3 + c s^5, which drives those in (0, 1] towards 1. The coefficients are Keller Jordan's.
// The next round's A is Z A Z, so several rounds need only the small square matrices, and one product with the wide X.
// After three, rounding has grown a hundredfold, so A is taken afresh.
static Matrix orthogonalise(Matrix x, Matrix spare, long rounds, Precision precision) {
    const real a = 3.4445f, b = -4.7750f, c = 2.0315f;
    long n = x.rows;
    Matrix room = scratch(SCRATCH_TWO, 4 * n, n);
    Matrix gram = rows(room, 0, n), z = rows(room, n, n), product = rows(room, 2 * n, n), next = rows(room, 3 * n, n);
    for (bool fresh = true; rounds--; fresh = rounds % 3 == 0) {
        if (fresh) multiply_symmetric(gram, x, transposed(x), precision);
        multiply_symmetric(z, gram, gram, precision);
        for (long i = 0; i < n; i++) {
            VECTORISED (j, n) row(z, i)[j] = b * row(gram, i)[j] + c * row(z, i)[j];
            row(z, i)[i] += a;
        }

        if (fresh) copy(next, z);
        else multiply_symmetric(next, z, product, precision);
        SWAP(product, next);
        if (rounds % 3) {
            multiply_symmetric(next, z, gram, precision);
            multiply_symmetric(gram, next, z, precision);
        } else {
            matmul(spare, product, x, .precision = precision);
            SWAP(x, spare);
        }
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
    Matrix wide = scratch(SCRATCH_ONE, 2 * small, large), x = rows(wide, 0, small);
    real shrink = (real)(1 / (look_ahead(t->gradient, t->state[0], u->clip_scale) + 1e-7));
    (height > width ? transpose : copy)(x, t->gradient);
    for (long i = 0; i < small; i++) set_scaled(row(x, i), shrink, row(x, i), large); // no singular value is over 1

    Precision precision = finer(u->precision == BF16 ? INT8 : u->precision);
    x = orthogonalise(x, rows(wide, small, small), u->muon_rounds, precision);
    (height > width ? transpose : copy)(t->gradient, x);

    real keep = (real)(1 - u->rate * t->decay), stride = (real)(u->rate * sqrt(fmax(1, (double)height / width)));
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
