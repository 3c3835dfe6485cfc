// --optimizer muon: for the blocks' matrices, step along the momentum with all its singular values set near 1, so that
// rare directions move as far as common ones. Everything else stays with AdamW.
#pragma once
#include "../lib/kernels/matmul.h"
#include "tensor.h"

static const real MUON_MOMENTUM = 0.9f;
static const double MUON_ADAMW_SHARE = 0.4; // the tensors that stay with AdamW learn at this share of --lr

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
// The next round's A is Z A Z, so a group of rounds needs only the small square matrices, and at its end one product of
// all its Zs with the wide X. Rounding errors grow a hundredfold in three rounds, so a group has at most three.
// The result is in x or in `spare`, which has the same shape.
static Matrix orthogonalise(Matrix x, Matrix spare, long rounds, Precision precision) {
    const real a = 3.4445f, b = -4.7750f, c = 2.0315f;
    long n = x.rows;
    Matrix room = scratch(SCRATCH_TWO, 4 * n, n);
    Matrix gram = rows(room, 0, n), z = rows(room, n, n), product = rows(room, 2 * n, n), next = rows(room, 3 * n, n);
    while (rounds > 0) {
        long group = rounds % 3 ? rounds % 3 : 3;
        multiply_symmetric(gram, x, transposed(x), precision);
        for (long round = 0; round < group; round++) {
            if (round > 0) { // A = Z A Z
                multiply_symmetric(next, z, gram, precision);
                multiply_symmetric(gram, next, z, precision);
            }
            multiply_symmetric(z, gram, gram, precision);
            for (long i = 0; i < n; i++) {
                VECTORISED (j, n) row(z, i)[j] = b * row(gram, i)[j] + c * row(z, i)[j];
                row(z, i)[i] += a;
            }

            if (round == 0) copy(next, z);
            else multiply_symmetric(next, z, product, precision);
            SWAP(product, next);
        }

        matmul(spare, product, x, .precision = precision);
        SWAP(x, spare);
        rounds -= group;
    }
    return x;
}

// Nesterov momentum: m = 0.9 m + g, and then g += 0.9 m. Returns the length of that g.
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

// A tall matrix is orthogonalised as its transpose, which keeps X X^T small.
static void muon_step(const Tensor *t, const Update *u) {
    Matrix gradient = t->gradient;
    long height = gradient.rows, width = gradient.columns, small = MIN(height, width), large = MAX(height, width);
    void (*transfer)(Matrix, Matrix) = height > width ? transpose : copy;
    Matrix wide = scratch(SCRATCH_ONE, 2 * small, large), x = rows(wide, 0, small);
    real shrink = 1 / (look_ahead(gradient, t->state[0], u->clip_scale) + 1e-7);
    transfer(x, gradient);
    for (long i = 0; i < small; i++) set_scaled(row(x, i), shrink, row(x, i), large); // no singular value is over 1

    Precision precision = finer(u->precision == BF16 ? INT8 : u->precision); // both are too coarse for the rounds
    transfer(gradient, orthogonalise(x, rows(wide, small, small), u->muon_rounds, precision));

    double rate = u->rate * t->rate_share;
    real keep = 1 - rate * t->decay, step_size = rate * sqrt(fmax(1, (double)height / width));
    for (long i = 0; i < height; i++) {
        real *w = row(t->value, i), *g = row(gradient, i);
        VECTORISED (j, width) w[j] = keep * w[j] - step_size * g[j];
    }
    clear(gradient);
}

// The matrices are independent, so each goes to the first thread that is free.
static void muon(const Tensor *t, const Update *u) {
#pragma omp single nowait
    muon_step(t, u);
}

static const Optimizer MUON_OPTIMIZER = {"muon", muon, {"mean"}};

// Muon takes the blocks' matrices. --lr is then its rate, which is too high for the rest.
static void offer_to_muon(Tensor *t) {
    if (t->role == READS_RESIDUAL || t->role == WRITES_RESIDUAL) t->optimizer = &MUON_OPTIMIZER;
    else t->rate_share *= MUON_ADAMW_SHARE;
}
