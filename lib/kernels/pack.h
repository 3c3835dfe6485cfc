// Packing: copying a block of a matrix into the order in which tiles will read it.
#pragma once
#include "rounding.h"

// A matrix cut into panels, each a few columns wide. Row k of panel n is at data + n * panel_step + k * row_step. The
// last panel may be padded with anything, because the sums that come from the padding are never stored.
typedef struct {
    real *data;
    long panel_step, row_step;
} Panels;

// ---- Transposing ----------------------------------------------------------------------------------------------------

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

// ---- Packing --------------------------------------------------------------------------------------------------------

// Copies m, whose rows are contiguous, into panels of `width` columns. Each row of `panels` takes one.
INLINE void pack_rows(Matrix panels, Matrix m, long width) {
    long whole = m.columns / width, rest = m.columns % width;
    for (long k = 0; k < m.rows; k++) {
        for (long n = 0; n < whole; n++) {
            if (width >= LINE_REALS) __builtin_prefetch(row(m, k + 8) + n * width);
            set_scaled(row(panels, n) + k * width, 1, row(m, k) + n * width, width);
        }
        if (rest) set_scaled(row(panels, whole) + k * width, 1, row(m, k) + whole * width, rest);
    }
}

// a's bytes are stored with the zero point added, which adds zero point x (the sum of b's column) to each dot product.
// This writes that amount for each column of a panel, into the row after its scales.
static void add_zero_point_corrections(Matrix panel, long words) {
    Vector sums[TILE_VECTORS] = {0};
    Words zero_points = (Words){0} + 0x01010101u * A_ZERO_POINT;
    for (long w = 0; w < words; w++)
        UNROLLED (v, TILE_VECTORS) sums[v] = add_int8(sums[v], zero_points, (Words)load(row(panel, w) + v * LANES));
    memcpy(row(panel, words + 1), sums, sizeof sums);
}

// A panel holds its rows of words, and if they are rounded, a row of scales and a row of zero-point corrections.
static long panel_size(Precision format, long depth) { return (words_for(format, depth) + 2) * TILE_COLUMNS; }

static Panels panels_in(Matrix room) { return (Panels){room.data, room.row_step, TILE_COLUMNS}; }

// Copies a block of b into panels as wide as a tile, so that a tile reads its panel straight through.
OUTLINE void pack_into(Matrix panels, Precision format, Matrix b) {
    if (format == FP32 && b.column_step == 1) {
        pack_rows(panels, b, TILE_COLUMNS);
        return;
    }

    long words = words_for(format, b.rows);
    for (long left = 0; left < b.columns; left += TILE_COLUMNS) {
        Matrix source = columns(b, left, MIN(TILE_COLUMNS, b.columns - left));
        Matrix panel = {row(panels, left / TILE_COLUMNS), words + 1, source.columns, TILE_COLUMNS, 1};
        if (format == FP32) {
            transpose(panel, transposed(source));
        } else if (b.column_step == 1) {
            round_columns(format, panel, source, AS_B);
        } else { // rounding first leaves less to transpose
            Matrix panel_transposed = scratch(SCRATCH_A, source.columns, words + 1);
            round_columns(format, transposed(panel_transposed), source, AS_B);
            transpose(panel, panel_transposed);
        }
        if (format == INT8 && A_ZERO_POINT > 0) add_zero_point_corrections(panel, words);
    }
}

// The same, in the thread's scratch memory.
static Panels pack(Precision format, Matrix b) {
    Matrix room = scratch(SCRATCH_B, divide_up(b.columns, TILE_COLUMNS), panel_size(format, b.rows));
    pack_into(room, format, b);
    return panels_in(room);
}
