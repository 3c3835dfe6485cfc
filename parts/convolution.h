// A causal convolution of each channel, in place: y_t = skip x_t + the sum over j < taps of w_j x_(t - j).
// It never reaches into another sequence. --conv has skip = 1, so with w = 0 it starts by changing nothing.
#pragma once
#include "mixer.h"

typedef struct {
    Matrix input;   // [tokens, channels]  x, kept for backward
    Matrix history; // in generation, the last taps + SHORT_PASS rows of x, each at its position mod their count
} ConvolutionInput;

enum { CHANNELS_AT_ONCE = 128 }; // a thread takes this many channels of one sequence

// `taps` is [taps, channels]. `length` and `position` are those of the sequences, as in Mixing.
static void convolve(Matrix xs, ConvolutionInput kept, Weight taps, real skip, long length, long position) {
    TIMED("convolution", 0);
    Matrix history = kept.history;
#pragma omp parallel for collapse(2)
    for (long top = 0; top < xs.rows; top += length)
        for (long first = 0; first < xs.columns; first += CHANNELS_AT_ONCE) {
            long n = MIN(CHANNELS_AT_ONCE, xs.columns - first);
            for (long t = 0; t < length; t++) {
                real *y = row(xs, top + t) + first, *x = row(kept.input, top + t) + first;
                set_scaled(x, 1, y, n);
                set_scaled(y, skip, x, n);
                for (long j = 0; j < taps.value.rows && j <= position + t; j++) {
                    const real *w = row(taps.value, j) + first;
                    const real *earlier =
                        j <= t ? row(kept.input, top + t - j) : row(history, (position + t - j) % history.rows);
                    VECTORISED (i, n) y[i] += w[i] * earlier[first + i];
                }
                if (history.data) memcpy(row(history, (position + t) % history.rows) + first, x, n * sizeof(real));
            }
        }
}

//   d_x_t = skip d_y_t + the sum over j of w_j d_y_(t + j)        d_w_j += the sum over t of d_y_(t + j) x_t
// d_x takes d_y's place. Each sequence has its own sums for d_w, which are then added in order.
static void convolve_backward(Matrix d_ys, Matrix xs, Weight taps, real skip, long length) {
    TIMED("convolution backward", 0);
    long count = taps.value.rows, channels = d_ys.columns;
    Matrix d_taps = scratch(SCRATCH_TWO, d_ys.rows / length, count * channels);
    clear(d_taps);
#pragma omp parallel for collapse(2)
    for (long top = 0; top < d_ys.rows; top += length)
        for (long first = 0; first < channels; first += CHANNELS_AT_ONCE) {
            long n = MIN(CHANNELS_AT_ONCE, channels - first);
            for (long t = 0; t < length; t++) {
                real d_x[CHANNELS_AT_ONCE], *d_y = row(d_ys, top + t) + first, *x = row(xs, top + t) + first;
                set_scaled(d_x, skip, d_y, n);
                for (long j = 0; j < count && t + j < length; j++) {
                    const real *later = row(d_ys, top + t + j) + first, *w = row(taps.value, j) + first;
                    real *d_w = row(d_taps, top / length) + j * channels + first;
                    VECTORISED (i, n) {
                        d_x[i] += w[i] * later[i];
                        d_w[i] += later[i] * x[i];
                    }
                }
                set_scaled(d_y, 1, d_x, n);
            }
        }
    add_column_sums(taps.gradient.data, d_taps);
}
