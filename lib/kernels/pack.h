// Packing: copying a block of a matrix into the order in which tiles will read it.
#pragma once
#include "rounding.h"

// A matrix cut into narrow panels. Row k of panel n is at n * panel_step + k * row_step. The last panel may be padded
// with anything, as what comes of the padding is never stored.
typedef struct {
    real *data;
    long panel_step, row_step;
} Panels;

#if VECTOR_BYTES == 64
#define EACH_QUAD(f, half) f(0, half), f(1, half), f(2, half), f(3, half)
#elif VECTOR_BYTES == 32
#define EACH_QUAD(f, half) f(0, half), f(1, half)
#else
#define EACH_QUAD(f, half) f(0, half)
#endif
#ifdef __clang__
#define ZIP(x, y, f, half) __builtin_shufflevector(x, y, EACH_QUAD(f, half))
#else
#define ZIP(x, y, f, half) __builtin_shuffle(x, y, (Words){EACH_QUAD(f, half)})
#endif

// Two ways to take from x and y by turns: half of their groups of four lanes, or half of the lanes in each group.
#define FOUR(from, next, third) (from), (from) + (next), (from) + (third), (from) + (next) + (third)
#define BY_QUADS(q, half) FOUR((q) % 2 * LANES + (half)*LANES / 2 + (q) / 2 * 4, 1, 2)
#define BY_LANES(q, half) FOUR(4 * (q) + 2 * (half), LANES, 1)

// LANES by LANES numbers. Each round of zips trades a bit of the row's number for a bit of the column's.
INLINE void transpose_square(real *to, long to_step, const real *from, long from_step) {
    Vector x[LANES], y[LANES];
    UNROLLED (i, LANES) x[i] = load(from + i * from_step);
    UNROLLED (round, LANES / 8 + 2) {
        UNROLLED (i, LANES / 2) {
            Vector a = x[i], b = x[i + LANES / 2];
            y[2 * i] = round < LANES / 8 ? ZIP(a, b, BY_QUADS, 0) : ZIP(a, b, BY_LANES, 0);
            y[2 * i + 1] = round < LANES / 8 ? ZIP(a, b, BY_QUADS, 1) : ZIP(a, b, BY_LANES, 1);
        }
        UNROLLED (i, LANES) x[i] = y[i];
    }
    UNROLLED (i, LANES) store(to + i * to_step, x[i]);
}

// to[k * width + j] = m(k, j), for an m whose columns lie along memory.
INLINE void transpose_panel(real *to, long width, Matrix m) {
    long whole_rows = m.rows / LANES * LANES, whole_columns = m.columns / LANES * LANES;
    for (long j = 0; j < whole_columns; j += LANES)
        for (long k = 0; k < whole_rows; k += LANES) {
            if (k % LINE_REALS == 0)
                UNROLLED (i, LANES) __builtin_prefetch(at(m, k, j + LANES + i));
            transpose_square(to + k * width + j, width, at(m, k, j), m.column_step);
        }
    for (long j = whole_rows < m.rows ? 0 : whole_columns; j < m.columns; j++) // the ragged edges
        for (long k = j < whole_columns ? whole_rows : 0; k < m.rows; k++) to[k * width + j] = *at(m, k, j);
}

// to = from^T
static void transpose(Matrix to, Matrix from) { transpose_panel(to.data, to.row_step, transposed(from)); }

// Rounds a block of b into panels. After a panel's words come its units, and then what a's offset adds to its sums.
static Panels pack_narrow(Precision format, Matrix b) {
    long words = divide_up(b.rows, numbers_in_word(format));
    Matrix panels = scratch(SCRATCH_B, divide_up(b.columns, TILE_COLUMNS), (words + 2) * TILE_COLUMNS);
    for (long n = 0; n < panels.rows; n++) {
        Matrix some = columns(b, n * TILE_COLUMNS, MIN(TILE_COLUMNS, b.columns - n * TILE_COLUMNS));
        Matrix panel = {row(panels, n), words + 1, some.columns, TILE_COLUMNS, 1};
        Matrix lines = scratch(SCRATCH_A, some.columns, words + 1);
        round_columns(format, b.column_step == 1 ? panel : transposed(lines), some, false);
        if (b.column_step != 1) transpose(panel, lines);
        if (format != INT8 || !A_OFFSET) continue;

        Vector sums[TILE_VECTORS] = {0};
        for (long w = 0; w < words; w++)
            UNROLLED (v, TILE_VECTORS)
                sums[v] = add_int8(sums[v], 0x80808080 - (Words){0}, (Words)load(row(panel, w) + v * LANES));
        memcpy(row(panel, words + 1), sums, sizeof sums);
    }
    return (Panels){panels.data, panels.row_step, TILE_COLUMNS};
}

// Copies m into panels of `width` columns, each of which is then read straight through.
INLINE Panels pack(Matrix m, long width, int slot) {
    Matrix panels = scratch(slot, divide_up(m.columns, width), m.rows * width);
    long whole = m.columns / width, rest = m.columns % width;
    for (long n = 0; m.column_step != 1 && n < panels.rows; n++)
        transpose_panel(row(panels, n), width, columns(m, n * width, n < whole ? width : rest));
    for (long k = 0; m.column_step == 1 && k < m.rows; k++) {
        for (long n = 0; n < whole; n++) {
            if (width >= LINE_REALS) __builtin_prefetch(row(m, k + 8) + n * width);
            set_scaled(row(panels, n) + k * width, 1, row(m, k) + n * width, width);
        }
        if (rest) set_scaled(row(panels, whole) + k * width, 1, row(m, k) + whole * width, rest);
    }
    return (Panels){panels.data, panels.row_step, width};
}
