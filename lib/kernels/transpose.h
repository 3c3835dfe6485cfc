// Transposing a matrix, a square of vectors at a time.
#pragma once
#include "narrow.h"

// A shuffle picks lanes from two vectors by number: x's are 0 to LANES - 1, and y's follow. A quad is four lanes, and
// `pattern(q, half)` lists the numbers for quad q of the result.
#if VECTOR_BYTES == 64
#define EACH_QUAD(pattern, half) pattern(0, half), pattern(1, half), pattern(2, half), pattern(3, half)
#elif VECTOR_BYTES == 32
#define EACH_QUAD(pattern, half) pattern(0, half), pattern(1, half)
#else
#define EACH_QUAD(pattern, half) pattern(0, half)
#endif
#ifdef __clang__
#define INTERLEAVE(x, y, pattern, half) __builtin_shufflevector(x, y, EACH_QUAD(pattern, half))
#else
#define INTERLEAVE(x, y, pattern, half) __builtin_shuffle(x, y, (Words){EACH_QUAD(pattern, half)})
#endif

// BY_QUADS takes whole quads from x and y alternately, out of their lower (half = 0) or upper halves.
// BY_LANES takes single lanes alternately, out of the lower or upper half of each quad: x0 y0 x1 y1, or x2 y2 x3 y3.
#define WHOLE_QUAD(first) (first), (first) + 1, (first) + 2, (first) + 3
#define TWO_OF_EACH(first) (first), (first) + LANES, (first) + 1, (first) + 1 + LANES
#define BY_QUADS(q, half) WHOLE_QUAD((q) % 2 * LANES + (half)*LANES / 2 + (q) / 2 * 4)
#define BY_LANES(q, half) TWO_OF_EACH(4 * (q) + 2 * (half))

// Transposes LANES x LANES numbers in registers. Each round interleaves the top half of the rows with the bottom half,
// which exchanges one bit of an element's row index with one bit of its column index. That takes log2(LANES) rounds.
INLINE void transpose_square(real *to, long to_step, const real *from, long from_step) {
    enum { QUAD_ROUNDS = LANES / 8, LANE_ROUNDS = 2 }; // 0, 1 or 2 rounds order the 1, 2 or 4 quads
    Vector x[LANES], y[LANES];
    UNROLLED (i, LANES) x[i] = load(from + i * from_step);
    UNROLLED (round, QUAD_ROUNDS + LANE_ROUNDS) {
        UNROLLED (i, LANES / 2) {
            Vector a = x[i], b = x[i + LANES / 2];
            y[2 * i] = round < QUAD_ROUNDS ? INTERLEAVE(a, b, BY_QUADS, 0) : INTERLEAVE(a, b, BY_LANES, 0);
            y[2 * i + 1] = round < QUAD_ROUNDS ? INTERLEAVE(a, b, BY_QUADS, 1) : INTERLEAVE(a, b, BY_LANES, 1);
        }
        UNROLLED (i, LANES) x[i] = y[i];
    }
    UNROLLED (i, LANES) store(to + i * to_step, x[i]);
}

// to = from^T, for two matrices whose rows are contiguous in memory.
OUTLINE void transpose(Matrix to, Matrix from) {
    long whole_rows = from.rows / LANES * LANES, whole_columns = from.columns / LANES * LANES;
    for (long i = 0; i < whole_rows; i += LANES)
        for (long j = 0; j < whole_columns; j += LANES) {
            if (j % LINE_REALS == 0)
                UNROLLED (below, LANES) __builtin_prefetch(row(from, i + LANES + below) + j);
            transpose_square(row(to, j) + i, to.row_step, row(from, i) + j, from.row_step);
        }

    // What the squares left: the right edge, and then the bottom edge.
    for (long j = whole_columns; j < from.columns; j++)
        for (long i = 0; i < whole_rows; i++) row(to, j)[i] = row(from, i)[j];
    for (long i = whole_rows; i < from.rows; i++)
        for (long j = 0; j < from.columns; j++) row(to, j)[i] = row(from, i)[j];
}

// copy(), at full speed, to a matrix whose rows are contiguous.
static void copy_to_rows(Matrix to, Matrix from) {
    if (from.column_step != 1) transpose(to, transposed(from));
    else
        for (long i = 0; i < from.rows; i++) {
            fetch_row(from, i + 16);
            set_scaled(row(to, i), 1, row(from, i), from.columns);
        }
}
