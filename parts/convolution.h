// A causal convolution of each channel, in place: y_t = skip x_t + the sum over j < taps of w_j x_(t - j).
// It never reaches into another sequence. --conv has skip = 1, so with w = 0 it starts by changing nothing.
#pragma once
#include "mixer.h"

typedef struct {
    Matrix input;   // [tokens, channels]  x, kept for backward
    Matrix history; // in generation, the last taps + SHORT_PASS rows of x, each at its position mod their count
} ConvolutionInput;

// `taps` is [taps, channels]. `length` and `position` are those of the sequences, as in Mixing.
static void convolve(Matrix xs, ConvolutionInput kept, Weight taps, real skip, long length, long position) {
    TIMED("convolution", 0);
    Matrix history = kept.history;
    copy_rows(rows(kept.input, 0, xs.rows), xs);
    IN_PARALLEL (t, xs.rows) {
        long place = t % length;
        real *y = row(xs, t);
        set_scaled(y, skip, y, xs.columns);
        for (long j = 0; j < taps.value.rows && j <= position + place; j++) {
            const real *w = row(taps.value, j);
            const real *earlier = j <= place ? row(kept.input, t - j) : row(history, (position + t - j) % history.rows);
            VECTORISED (i, xs.columns) y[i] += w[i] * earlier[i];
        }
    }
    for (long t = MAX(0, length - history.rows); t < length; t++)
        copy(rows(history, (position + t) % history.rows, 1), rows(kept.input, t, 1));
}

//   d_x_t = skip d_y_t + the sum over j of w_j d_y_(t + j)        d_w_j += the sum over t of d_y_(t + j) x_t
// d_x takes d_y's place, so d_y is copied first. Each piece of the rows has its own sums for d_w, which are then added
// in order.
static void convolve_backward(Matrix d_xs, Matrix xs, Weight taps, real skip, long length) {
    TIMED("convolution backward", 0);
    long count = taps.value.rows, n = d_xs.columns, height = 16 * count;
    Matrix d_ys = scratch(SCRATCH_ONE, d_xs.rows, n);
    Matrix d_taps = scratch(SCRATCH_TWO, divide_up(d_xs.rows, height), count * n);
    copy_rows(d_ys, d_xs);
    IN_PARALLEL (piece, d_taps.rows) {
        clear(rows(d_taps, piece, 1));
        for (long t = piece * height; t < MIN((piece + 1) * height, d_xs.rows); t++) {
            real *x = row(xs, t), *d_x = row(d_xs, t);
            fetch_ahead(t, xs);
            set_scaled(d_x, skip, d_x, n);
            for (long j = 0; j < MIN(count, length - t % length); j++) {
                real *later = row(d_ys, t + j), *w = row(taps.value, j), *d_w = row(d_taps, piece) + j * n;
                VECTORISED (i, n) {
                    d_x[i] += w[i] * later[i];
                    d_w[i] += later[i] * x[i];
                }
            }
        }
    }
    add_column_sums(taps.gradient.data, d_taps);
}
