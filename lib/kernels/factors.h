// Products of small matrices that stay in the cache, for attention. matmul() rounds its operands anew in every call.
// Here a Factor is rounded once, to int16 with one scale for all of it, and then used in many products. In fp32, a
// Factor is only a view.
//
// No loop has a ragged edge, because every matrix comes from take_matrix(), which pads it to whole groups of rows and
// columns.
#pragma once
#include "matmul.h"

enum { GROUP = 32, FACTOR_TILE_ROWS = 2 * TILE_VECTORS }; // a tile here is two vectors wide

typedef struct {
    Matrix m;
    Precision precision; // FP32 or INT16
    real scale;          // an integer stands for integer x scale
    real column_scale;   // the scale that along_columns() will take in its place
    long rows_in_word;   // 2 after along_columns() in int16, and otherwise 1
} Factor;

// Takes a matrix from the memory at *room, and moves that on. Its numbers are not set.
static Matrix take_matrix(real **room, long height, long width) {
    Matrix m = {*room, height, width, round_up(width, GROUP), 1};
    *room += round_up(height, GROUP) * m.row_step;
    return m;
}

// m with its padding.
static Matrix with_padding(Matrix m) { return (Matrix){m.data, round_up(m.rows, GROUP), m.row_step, m.row_step, 1}; }

static Matrix take_zeros(real **room, long height, long width) {
    Matrix m = take_matrix(room, height, width);
    memset(m.data, 0, (*room - m.data) * sizeof(real));
    return m;
}

// A copy of scale x m, padded with zeros. Rows that lie far apart are not prefetched by the CPU, so the loop asks.
OUTLINE Matrix copy_in(real **room, Matrix m, real scale) {
    Matrix to = take_matrix(room, m.rows, m.columns);
    long whole = m.columns / GROUP * GROUP;
    for (long j = 0; j < whole; j += GROUP)
        for (long i = 0; i < m.rows; i++) {
            UNROLLED (line, GROUP / LINE_REALS) prefetch_to_l2(row(m, i + GROUP) + j + line * LINE_REALS);
            UNROLLED (v, GROUP / LANES) store(row(to, i) + j + v * LANES, scale * load(row(m, i) + j + v * LANES));
        }
    for (long j = whole; j < to.row_step; j += LANES)
        for (long i = 0; i < m.rows; i++) store(row(to, i) + j, scale * load_some(row(m, i) + j, m.columns - j, 0));
    memset(row(to, m.rows), 0, (*room - row(to, m.rows)) * sizeof(real));
    return to;
}

// to = scale x m, or with `adds`, to += scale x m.
OUTLINE void copy_out(Matrix to, Matrix m, real scale, bool adds) {
    long whole = to.columns / GROUP * GROUP;
    for (long first = 0; first < whole; first += GROUP)
        for (long i = 0; i < to.rows; i++) {
            real *y = row(to, i) + first, *x = row(m, i) + first;
            UNROLLED (line, GROUP / LINE_REALS) prefetch_to_l2(y + GROUP * to.row_step + line * LINE_REALS);
            if (adds)
                IN_VECTORS (j, GROUP) y[j] += scale * x[j];
            else
                IN_VECTORS (j, GROUP) y[j] = scale * x[j];
        }
    for (long j = whole; j < to.columns; j += LANES)
        for (long i = 0; i < to.rows; i++) {
            prefetch_to_l2(row(to, i + GROUP) + j);
            Vector x = scale * load(row(m, i) + j);
            if (adds) x += load_some(row(to, i) + j, to.columns - j, 0);
            store_some(row(to, i) + j, to.columns - j, x);
        }
}

static Factor factor_rows(Factor f, long first, long count) {
    f.m = rows(f.m, first / f.rows_in_word, count / f.rows_in_word);
    return f;
}

static Factor with_matrix(Factor f, Matrix m) {
    f.m = m;
    return f;
}

#ifdef DOUBLE
static Factor new_factor(Precision precision, Matrix m) { return (Factor){m, precision, 1, 1, 1}; }
#define bounded_factor(precision, m, length, peak) ((void)(length), new_factor(precision, m))
#define along_rows(room, f) ((void)(room), f)
#define along_columns along_rows
static void multiply_factors(Matrix c, Factor a, Factor b, bool adds) {
    plain_matmul((Product){c, a.m, b.m, .plus = adds ? c : (Matrix){0}});
}
#else

// ---- Rounding -------------------------------------------------------------------------------------------------------

// The scale for rows or columns whose squares add up to at most `length`, and of which none is over `peak`. Numbers
// under 1e-19 have no square, and so the scale is never so small that they would count.
static real scale_within(real length, real peak) {
    return square_root(2 * peak > length ? 2 * peak : length) * (1.0f / 46000) + 1e-20f;
}

// For a caller who knows those bounds.
static Factor bounded_factor(Precision precision, Matrix m, real length, real peak) {
    real scale = precision == FP32 ? 1 : scale_within(length, peak);
    return (Factor){m, precision, scale, scale, 1};
}

// Chooses m's scales. As in rounding.h, what is summed over may be no longer than sqrt(2^31), so that no sum overflows.
// Bounds on those lengths are quicker to find than the lengths: each lane has the squares of two columns.
OUTLINE Factor new_factor(Precision precision, Matrix m) {
    if (precision == FP32) return (Factor){m, FP32, 1, 1, 1};
    real of_rows = 0;
    Vector of_columns = {0}, of_numbers = {0};
    for (long j = 0; j < m.columns; j += 2L * LANES) {
        Vector peaks = {0}, sums = {0};
        for (long i = 0; i < m.rows; i += 2) {
            Vector squares[2];
            UNROLLED (n, 2) {
                Vector x = load(row(m, i + n) + j), y = load(row(m, i + n) + j + LANES);
                squares[n] = x * x + y * y;
            }
            peaks = larger(peaks, larger(squares[0], squares[1]));
            sums += squares[0] + squares[1];
        }
        of_rows += add_lanes(peaks + 0 * sums); // a NaN may get lost in larger(), but not in the sums
        of_columns = larger(of_columns, sums);
        of_numbers = larger(of_numbers, peaks);
    }

    real peak = largest_lane(of_numbers), of_column = largest_lane(of_columns) + 0 * of_rows;
    return (Factor){m, INT16, scale_within(of_rows, peak), scale_within(of_column, peak), 1};
}

// For a product that sums along the rows of f. Two neighbours in a row share a word.
OUTLINE Factor along_rows(real **room, Factor f) {
    if (f.precision == FP32) return f;
    typedef uint16_t Half __attribute__((may_alias));
    Matrix from = with_padding(f.m), to = {*room, f.m.rows, divide_up(f.m.columns, 2), from.columns / 2, 1};
    Half *halves = (Half *)to.data;
    real inverse = 1 / f.scale;
    for (long i = 0; i < from.rows * from.columns; i += GROUP)
        VECTORISED (j, GROUP) halves[i + j] = bits_of(from.data[i + j] * inverse + ROUNDER);
    *room += from.rows * to.row_step;
    return with_matrix(f, to);
}

// For a product that sums down the columns of f. Two neighbours in a column share a word.
OUTLINE Factor along_columns(real **room, Factor f) {
    if (f.precision == FP32) return f;
    Matrix from = with_padding(f.m), to = {*room, divide_up(f.m.rows, 2), f.m.columns, from.columns, 1};
    real inverse = 1 / f.column_scale;
    for (long i = 0; i < from.rows / 2; i++)
        for (long first = 0; first < from.columns; first += GROUP) {
            const real *x = row(from, 2 * i) + first, *y = x + from.row_step;
            Word *words = (Word *)row(to, i) + first;
            IN_VECTORS (j, GROUP) words[j] = rounded_pair(INT16, x[j], y[j], inverse);
        }
    *room += from.rows / 2 * to.row_step;
    return (Factor){to, INT16, f.column_scale, f.column_scale, 2};
}

// ---- Multiplying ----------------------------------------------------------------------------------------------------

INLINE void factor_tile(Precision format, Matrix c, Matrix a, Matrix b, real scale, bool adds) {
    Vector sums[FACTOR_TILE_ROWS][2];
    UNROLLED (i, FACTOR_TILE_ROWS) sums[i][0] = sums[i][1] = (Vector){0};
#pragma GCC unroll 2
    for (long k = 0; k < a.columns; k++) {
        Vector from_b[2] = {load(row(b, k)), load(row(b, k) + LANES)};
        const real *column = opaque(at(a, 0, k));
        UNROLLED (i, FACTOR_TILE_ROWS) {
            Vector from_a = broadcast(format, column + i * a.row_step);
            UNROLLED (v, 2) sums[i][v] = add_product(format, sums[i][v], from_a, from_b[v]);
        }
    }

    real *to = (real *)opaque(c.data);
    if (format == INT16)
        UNROLLED (i, FACTOR_TILE_ROWS)
            UNROLLED (v, 2) sums[i][v] = __builtin_convertvector((Integers)as_integers(sums[i][v]), Vector);
    if (adds)
        UNROLLED (i, FACTOR_TILE_ROWS) {
            UNROLLED (v, 2) store(to + v * LANES, scale * sums[i][v] + load(to + v * LANES));
            to = (real *)opaque(to + c.row_step);
        }
    else
        UNROLLED (i, FACTOR_TILE_ROWS) {
            UNROLLED (v, 2) store(to + v * LANES, scale * sums[i][v]);
            to = (real *)opaque(to + c.row_step);
        }
}

// c = a b, or with `adds`, c += a b. It may write to the padding of c.
OUTLINE void multiply_factors(Matrix c, Factor a, Factor b, bool adds) {
    for (long j = 0; j < c.columns; j += 2L * LANES)
        for (long i = 0; i < c.rows; i += FACTOR_TILE_ROWS) {
            Matrix to = {row(c, i) + j, .row_step = c.row_step}, right = {b.m.data + j, .row_step = b.m.row_step};
            Matrix left = rows(a.m, i, FACTOR_TILE_ROWS);
            if (a.precision == FP32) factor_tile(FP32, to, left, right, 1, adds);
            else factor_tile(INT16, to, left, right, a.scale * b.scale, adds);
        }
}
#endif

// along_rows() of up to GROUP rows, as a transposed copy.
static Factor transposed_factor(real **room, Factor f) {
    f = along_rows(room, f);
    Matrix to = take_matrix(room, f.m.columns, GROUP);
    transpose(to, part(f.m, 0, GROUP, 0, round_up(f.m.columns, LANES)));
    return with_matrix(f, to);
}
