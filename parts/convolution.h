// A causal convolution of each channel, in place: y_t = through x_t + the sum over j < taps of w_j x_(t - j).
// It never reaches into another sequence. --conv has through = 1, so with w = 0 it starts by changing nothing.
#pragma once
#include "mixer.h"

typedef struct {
    Matrix input;   // [tokens, channels]  x, kept for backward
    Matrix history; // in generation, the last taps + SHORT_TRIP rows of x, each at its position mod their count
} Convolved;

enum { CHANNELS_AT_ONCE = 128 }; // of one sequence, for one thread

// `taps` is [taps, channels]. `length` and `position` are those of the sequences, as in Mixing.
static void convolve(Matrix xs, Convolved kept, Weight taps, real through, long length, long position) {
    TIMED("convolution", 0);
    Matrix history = kept.history;
#pragma omp parallel for collapse(2)
    for (long top = 0; top < xs.rows; top += length)
        for (long first = 0; first < xs.columns; first += CHANNELS_AT_ONCE)
            for (long t = 0, n = MIN(CHANNELS_AT_ONCE, xs.columns - first); t < length; t++) {
                real *y = row(xs, top + t) + first, *x = row(kept.input, top + t) + first;
                set_scaled(x, 1, y, n);
                set_scaled(y, through, x, n);
                for (long j = 0; j < taps.value.rows && j <= position + t; j++) {
                    const real *w = row(taps.value, j) + first, *earlier = x - MIN(j, t) * kept.input.row_step;
                    if (j > t) earlier = row(history, (position + t - j) % history.rows) + first;
                    VECTORISED (i, n) y[i] += w[i] * earlier[i];
                }
                if (history.data) memcpy(row(history, (position + t) % history.rows) + first, x, n * sizeof(real));
            }
}

// d_x_t = through d_y_t + the sum of w_j d_y_(t + j)        d_w_j += the sum of d_y_(t + j) x_t
// Each sequence has its own sums for d_w, which are then added in order.
static void convolve_backward(Matrix d_ys, Matrix xs, Weight taps, real through, long length) {
    TIMED("convolution backward", 0);
    long count = taps.value.rows, channels = d_ys.columns;
    Matrix d_taps = scratch(SCRATCH_TWO, d_ys.rows / length, count * channels);
    clear(d_taps);
#pragma omp parallel for collapse(2)
    for (long top = 0; top < d_ys.rows; top += length)
        for (long first = 0; first < channels; first += CHANNELS_AT_ONCE)
            for (long t = 0, n = MIN(CHANNELS_AT_ONCE, channels - first); t < length; t++) {
                real d_x[CHANNELS_AT_ONCE], *d_y = row(d_ys, top + t) + first, *x = row(xs, top + t) + first;
                set_scaled(d_x, through, d_y, n);
                for (long j = 0; j < count && t + j < length; j++) {
                    const real *later = d_y + j * d_ys.row_step, *w = row(taps.value, j) + first;
                    real *d_w = row(d_taps, top / length) + j * channels + first;
                    VECTORISED (i, n) {
                        d_x[i] += w[i] * later[i];
                        d_w[i] += later[i] * x[i];
                    }
                }
                set_scaled(d_y, 1, d_x, n);
            }
    add_column_sums(taps.gradient.data, d_taps);
}
