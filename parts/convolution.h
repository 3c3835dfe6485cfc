// A causal convolution of each channel, in place: y_t = through x_t + the sum over j < taps of w_j x_(t - j).
// It never reaches into another sequence. --conv has through = 1, so with w = 0 it starts by changing nothing.
#pragma once
#include "mixer.h"

typedef struct {
    Matrix input;   // [tokens, channels]  x, kept for backward
    Matrix history; // in generation, the last taps + SHORT_TRIP rows of x, each at its position mod their count
} Convolved;

typedef struct {
    long length, position; // of the sequences, as in Mixing
    Convolved kept;
    Weight taps; // [taps, channels]
    real through;
} Convolution;

enum { CHANNELS_AT_ONCE = 128 }; // of one sequence, for one thread

static void convolve(Convolution c, Matrix xs) {
    TIMED("convolution", 0);
    Matrix history = c.kept.history;
#pragma omp parallel for collapse(2)
    for (long top = 0; top < xs.rows; top += c.length)
        for (long first = 0; first < xs.columns; first += CHANNELS_AT_ONCE)
            for (long t = 0, n = MIN(CHANNELS_AT_ONCE, xs.columns - first); t < c.length; t++) {
                real *y = row(xs, top + t) + first, *x = row(c.kept.input, top + t) + first;
                set_scaled(x, 1, y, n);
                set_scaled(y, c.through, x, n);
                for (long j = 0; j < c.taps.value.rows && j <= c.position + t; j++) {
                    const real *w = row(c.taps.value, j) + first, *earlier = x - MIN(j, t) * c.kept.input.row_step;
                    if (j > t) earlier = row(history, (c.position + t - j) % history.rows) + first;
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
                set_scaled(d_x, c.through, d_y, n);
                for (long j = 0; j < taps && t + j < c.length; j++) {
                    const real *later = d_y + j * d_ys.row_step, *w = row(c.taps.value, j) + first;
                    real *d_w = row(d_taps, top / c.length) + j * channels + first;
                    VECTORISED (i, n) {
                        d_x[i] += w[i] * later[i];
                        d_w[i] += later[i] * x[i];
                    }
                }
                set_scaled(d_y, 1, d_x, n);
            }
    add_column_sums(c.taps.gradient.data, d_taps);
}
