// Packing: copying a block of a matrix into the order in which tiles will read it.
#pragma once
#include "vector.h"

// A matrix cut into narrow panels, padded with zeros. Row k of panel n is at n * panel_step + k * row_step.
typedef struct {
    real *data;
    long panel_step, row_step;
} Panels;

#ifdef __clang__
#define SHUFFLE(x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
#define SHUFFLE(x, y, ...) __builtin_shuffle(x, y, (int __attribute__((vector_size(16)))){__VA_ARGS__})
#endif

INLINE void transpose_4x4(real *to, long to_step, const real *from, long from_step) {
    Quad x[4], y[4];
    UNROLLED (i, 4) x[i] = *(const Quad *)(from + i * from_step);
    y[0] = SHUFFLE(x[0], x[1], 0, 4, 1, 5), y[1] = SHUFFLE(x[0], x[1], 2, 6, 3, 7);
    y[2] = SHUFFLE(x[2], x[3], 0, 4, 1, 5), y[3] = SHUFFLE(x[2], x[3], 2, 6, 3, 7);
    x[0] = SHUFFLE(y[0], y[2], 0, 1, 4, 5), x[1] = SHUFFLE(y[0], y[2], 2, 3, 6, 7);
    x[2] = SHUFFLE(y[1], y[3], 0, 1, 4, 5), x[3] = SHUFFLE(y[1], y[3], 2, 3, 6, 7);
    UNROLLED (i, 4) *(Quad *)(to + i * to_step) = x[i];
}

// Copies m into panels of `width` columns, each of which is then read straight through.
INLINE Panels pack(Matrix m, long width, int slot) {
    Matrix panels = scratch(slot, divide_up(m.columns, width), m.rows * width);
    long whole = m.columns / width, packed_rows = m.rows;
    if (m.column_step == 1) {
        for (long k = 0; k < m.rows; k++)
            for (long n = 0; n < whole; n++) {
                __builtin_prefetch(row(m, k + 8) + n * width);
                memcpy(row(panels, n) + k * width, row(m, k) + n * width, width * sizeof(real));
            }
    } else {
        packed_rows = width % 4 ? 0 : m.rows / 4 * 4;
        for (long j = 0; j < whole * width; j += 4)
            for (long k = 0; k < packed_rows; k += 4) {
                __builtin_prefetch(at(m, k & -16, j + 4 + k / 4 % 4));
                transpose_4x4(row(panels, j / width) + k * width + j % width, width, at(m, k, j), m.column_step);
            }
    }
    for (long n = 0; n < panels.rows; n++) // the ragged edges
        for (long k = n < whole ? packed_rows : 0; k < m.rows; k++) {
            real *to = row(panels, n) + k * width;
            memset(to, 0, width * sizeof(real));
            for (long j = 0; j < MIN(width, m.columns - n * width); j++) to[j] = *at(m, k, n * width + j);
        }
    return (Panels){panels.data, panels.row_step, width};
}
