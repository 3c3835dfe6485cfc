// A causal convolution, for each channel alone and in place: y_t = through x_t + the sum over j < taps of w_j x_(t -
// j). It never reaches into another sequence. --conv has through = 1, so with w = 0 it starts by changing nothing.
#pragma once
#include "mixer.h"

typedef struct {
    Matrix input;   // [tokens, channels]  x, kept for backward
    Matrix history; // in generation, the latest rows of x; that of position p is row p mod their count
} Convolved;

typedef struct {
    long length, position; // of the sequences, as in Mixing
    Convolved kept;
    Weight taps; // [taps, channels]
    real through;
} Convolution;

enum { CHANNELS_AT_ONCE = 128 }; // of one sequence, for one thread

// With room for the rows that generation may take back.
static long history_rows(long taps) { return taps + SHORT_TRIP; }

static void convolve(Convolution c, Matrix xs) {
    TIMED("convolution", 0);
    Matrix history = c.kept.history;
#pragma omp parallel for collapse(2)
    for (long top = 0; top < xs.rows; top += c.length)
        for (long first = 0; first < xs.columns; first += CHANNELS_AT_ONCE)
            for (long t = 0, n = MIN(CHANNELS_AT_ONCE, xs.columns - first); t < c.length; t++) {
                real *y = row(xs, top + t) + first, *x = row(c.kept.input, top + t) + first;
                VECTORISED (i, n) {
                    x[i] = y[i];
                    y[i] *= c.through;
                }
                for (long j = 0; j < c.taps.value.rows && j <= c.position + t; j++) {
                    const real *earlier = j <= t ? x - j * c.kept.input.row_step
                                                 : row(history, (c.position + t - j) % history.rows) + first;
                    const real *w = row(c.taps.value, j) + first;
                    VECTORISED (i, n) y[i] += w[i] * earlier[i];
                }
                if (history.data) memcpy(row(history, (c.position + t) % history.rows) + first, x, n * sizeof(real));
            }
}

// d_x_t = through d_y_t + the sum of w_j d_y_(t + j)        d_w_j += the sum of d_y_(t + j) x_t
// Each sequence has its own sums for d_w, which are then added in order.
static void convolve_backward(Convolution c, Matrix d_ys) {
    TIMED("convolution backward", 0);
    long taps = c.taps.value.rows, channels = d_ys.columns;
    Matrix d_taps = scratch(SCRATCH_TWO, d_ys.rows / c.length, taps * channels);
    clear(d_taps);
#pragma omp parallel for collapse(2)
    for (long top = 0; top < d_ys.rows; top += c.length)
        for (long first = 0; first < channels; first += CHANNELS_AT_ONCE)
            for (long t = 0, n = MIN(CHANNELS_AT_ONCE, channels - first); t < c.length; t++) {
                real d_x[CHANNELS_AT_ONCE], *d_y = row(d_ys, top + t) + first, *x = row(c.kept.input, top + t) + first;
                VECTORISED (i, n) d_x[i] = c.through * d_y[i];
                for (long j = 0; j < taps && t + j < c.length; j++) {
                    const real *later = d_y + j * d_ys.row_step, *w = row(c.taps.value, j) + first;
                    real *d_w = row(d_taps, top / c.length) + j * channels + first;
                    VECTORISED (i, n) {
                        d_x[i] += w[i] * later[i];
                        d_w[i] += later[i] * x[i];
                    }
                }
                VECTORISED (i, n) d_y[i] = d_x[i];
            }
    add_column_sums(c.taps.gradient.data, d_taps);
}
