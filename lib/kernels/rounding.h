// Quantisation: rounding a block of a matmul's operand to bf16, int16 or int8. Each column of the block becomes W words
// of 32 bits, and word w holds the numbers of rows w, W + w, and so on. A dot product may take its terms in any order
// that both operands share, and this order needs no shuffles.
//
// An integer stands for integer x scale. Each column has its own scale, which is stored after its words.
//   int16  The scale makes the column's Euclidean length at most sqrt(2^31). By the Cauchy-Schwarz inequality, no dot
//          product of two columns can then overflow 32 bits.
//   int8   The scale makes the column's peak, its largest magnitude, 127. Without VNNI, x86 adds the products of four
//          bytes in only 16 bits: two neighbours in a word, and the same two in the next word. So there, for b, the sum
//          of those four that have one sign counts towards the peak too: 255 x 128 fits.
#pragma once
#include "transpose.h"

enum { BLOCK_ROWS = 8 * TILE_ROWS };          // the rows of a that the matmul takes at once
enum { MOST_DEPTH = 768, MOST_ROUNDED = 64 }; // the most rows and columns that are rounded at once

// What a block is in its product. Only int8 tells them apart.
typedef enum { AS_A, AS_DITHERED_A, AS_B } Operand;

INLINE long numbers_in_word(Precision format) {
    if (format == FP32) return 1;
    return format == INT8 ? 4 : 2;
}

static long words_for(Precision format, long numbers) { return divide_up(numbers, numbers_in_word(format)); }

// ---- Choosing a column's scale --------------------------------------------------------------------------------------

// The bits of |x|. As integers they compare as the magnitudes do, except that NaN is the largest, so no NaN is lost.
INLINE uint32_t magnitude_bits(real x) { return bits_of(x) & 0x7fffffff; }

INLINE bool counts_sums(Precision format, Operand as) { return SUMS_IN_16_BITS && format == INT8 && as == AS_B; }

// The peak so far, raised by element j of two sources, which will be neighbours in a word. With `sums`, two more give
// the next word's.
INLINE uint32_t raise_peak(uint32_t peak, const real *const *four, long j, bool sums) {
    real x = four[0][j], y = four[1][j];
    uint32_t size = MAX(magnitude_bits(x), magnitude_bits(y));
    if (sums) {
        real u = four[2][j], v = four[3][j];
        size = magnitude_bits((fabsf(x) + fabsf(y) + fabsf(u) + fabsf(v) + fabsf(x + y + u + v)) / 2);
    }
    return MAX(peak, size);
}

typedef struct {
    uint32_t peaks[MOST_ROUNDED]; // as magnitude_bits()
    real squares[MOST_ROUNDED];   // the sum of the squares, for int16 only
} ColumnSizes;

// A column that holds a NaN or an infinity gets a scale of NaN, which shows in every sum that the column enters.
INLINE real scale_for(Precision format, uint32_t peak_bits, real squares, long depth, Operand as) {
    real peak = float_of(MAX(peak_bits, bits_of(1e-33f))); // a column of zeros needs a scale that has an inverse
    if (peak == INFINITY) peak = NAN;
    if (counts_sums(format, as)) return peak * (1.0f / 124); // each of the four may be rounded up
    if (format == INT8) return peak * (as == AS_DITHERED_A ? 1.0f / 126 : 1.0f / 127); // noise needs room

    // sqrt(2^31) is 46341, and rounding adds less than 14 to the length.
    real by_length = square_root(squares) * (1.0f / 46300), by_peak = peak * (1.0f / 32767);
    real by_longest_possible = peak * (square_root(depth + 1) / 46300);
    bool squares_fit_fp32 = peak > 1e-15f && peak < 1e15f;
    return squares_fit_fp32 ? MAX(by_length, by_peak) : by_longest_possible;
}

// Runs on to the end of the last vector, so the arrays must have room for that.
OUTLINE void choose_scales(Precision format, real *scales, real *inverses, const ColumnSizes *sizes, Matrix m,
                           Operand as) {
    VECTORISED (j, round_up(m.columns, LANES)) {
        scales[j] = scale_for(format, sizes->peaks[j], sizes->squares[j], m.rows, as);
        inverses[j] = 1 / scales[j];
    }
}

// ---- Rounding -------------------------------------------------------------------------------------------------------

// A float of this size has no bits for a fraction. So adding it rounds a small number, and leaves it in the low bits.
#define ROUNDER 0x1.8p23f

// Rounds to the nearest, with ties to even. An integer is raised by half its range, so that it is not negative, and
// still has the bits of ROUNDER above it.
INLINE uint32_t rounded(Precision format, real x, real inverse_scale) {
    uint32_t bits = bits_of(x), bf16_nan = 0x7fc0;
    if (format == BF16) return isnan(x) ? bf16_nan : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return bits_of(x * inverse_scale + (ROUNDER + (format == INT8 ? 128 : 32768)));
}

// Two numbers, at bits 0 and 16 of a word. The shift drops the second one's ROUNDER. Flipping an int16's top bit takes
// off the half range that rounded() added.
INLINE uint32_t rounded_pair(Precision format, real low, real high, real inverse_scale) {
    uint32_t pair = rounded(format, low, inverse_scale) + (rounded(format, high, inverse_scale) << 16);
    if (format != BF16) pair -= bits_of(ROUNDER);
    return format == INT16 ? pair ^ 0x80008000 : pair;
}

// x / scale, plus noise between -1/2 and 1/2. Rounded to the nearest, that is right on average (stochastic rounding).
// The noise is a hash of x's own bits, so it is the same on any thread, and 0 for 0.
INLINE real with_noise(real x, real inverse_scale) {
    return x * inverse_scale + (int32_t)(bits_of(x) * 0x9e3779b1u) * 0x1p-32f;
}

// Two numbers in a row of four bytes, at bits 0 and 16.
INLINE uint32_t two_bytes(real low, real high, real inverse_scale, Operand as) {
    if (as != AS_DITHERED_A) return rounded_pair(INT8, low, high, inverse_scale);
    return rounded_pair(INT8, with_noise(low, inverse_scale), with_noise(high, inverse_scale), 1);
}

// One word, from element j of each of two or four sources. In int8 the bytes come from sources 0, 2, 1 and 3, so
// neighbours in a word are half a column apart. A byte's top bit is flipped too, but a's bytes keep their half range
// if the CPU wants them unsigned.
INLINE uint32_t word_of(Precision format, const real *const *sources, long j, real inverse_scale, Operand as) {
    if (format != INT8) return rounded_pair(format, sources[0][j], sources[1][j], inverse_scale);

    uint32_t word = two_bytes(sources[0][j], sources[1][j], inverse_scale, as);
    word += two_bytes(sources[2][j], sources[3][j], inverse_scale, as) << 8;
    return as != AS_B && A_ZERO_POINT > 0 ? word : word ^ 0x80808080;
}

// Column j, with zeros after it up to `height`. If it needs any, it is copied to `room`.
INLINE const real *padded_column(real *room, Matrix m, long j, long height) {
    if (height == m.rows) return at(m, 0, j);
    memset(room + m.rows, 0, 4 * sizeof(real));
    return memcpy(room, at(m, 0, j), m.rows * sizeof(real));
}

// For an m and a `to` whose columns are contiguous in memory.
INLINE void round_column_major(Precision format, Matrix to, Matrix m, Operand as) {
    long words = to.rows - 1, height = words * numbers_in_word(format), half = height / 2;
    real scales[MOST_ROUNDED], inverses[MOST_ROUNDED], room[MOST_DEPTH + 4];
    ColumnSizes sizes = {0};
    for (long j = 0; j < m.columns; j++) {
        for (long k = 0; k < m.rows; k += LINE_REALS) __builtin_prefetch(at(m, k, j + 4));
        if (format == BF16) continue;

        const real *x = padded_column(room, m, j, height), *four[] = {x, x + half, x + 1, x + half + 1};
        bool sums = counts_sums(format, as);
        uint32_t peak = 0;
        for (long k = 0; k < half - sums; k++) peak = raise_peak(peak, four, k, sums);
        sizes.peaks[j] = peak;
        if (format == INT16) sizes.squares[j] = dot(x, x, m.rows);
    }
    choose_scales(format, scales, inverses, &sizes, m, as);

    for (long j = 0; j < m.columns; j++) {
        const real *x = padded_column(room, m, j, height), *sources[4] = {x, x + words, x + 2 * words, x + 3 * words};
        Word *column = (Word *)at(to, 0, j);
        real inverse = inverses[j];
        VECTORISED (w, words) column[w] = word_of(format, sources, w, inverse, as);
        *at(to, words, j) = scales[j];
    }
}

// Rows are rounded a group of columns at a time: a cache line, or a panel of b if that is narrower.
enum { ROUNDING_GROUP = MIN((int)LINE_REALS, (int)TILE_COLUMNS) };

INLINE const real *row_or_zeros(Matrix m, long i) {
    static const real zeros[MOST_ROUNDED];
    return i < m.rows ? row(m, i) : zeros;
}

// For an m and a `to` whose rows are contiguous in memory, and have room to the end of their last group. Loops over
// whole groups need no code for a remainder, which would take several times as long to compile.
INLINE void round_row_major(Precision format, Matrix to, Matrix m, Operand as) {
    long words = to.rows - 1, half = words * numbers_in_word(format) / 2;
    real inverses[MOST_ROUNDED] = {0};
    ColumnSizes sizes = {0};
    if (format != BF16)
        for (long k = 0; k < MIN(half, m.rows); k++) {
            const real *x = row(m, k), *y = row_or_zeros(m, k + half);
            const real *four[] = {x, y, row_or_zeros(m, k + 1), row_or_zeros(m, k + half + 1)};
            for (long first = 0; first < m.columns; first += ROUNDING_GROUP) {
                __builtin_prefetch(x + 16 * m.row_step + first);
                __builtin_prefetch(y + 16 * m.row_step + first);
                IN_VECTORS (lane, ROUNDING_GROUP) {
                    long j = first + lane;
                    sizes.peaks[j] = raise_peak(sizes.peaks[j], four, j, counts_sums(format, as));
                    if (format == INT16) sizes.squares[j] += x[j] * x[j] + y[j] * y[j];
                }
            }
        }
    choose_scales(format, row(to, words), inverses, &sizes, m, as);

    for (long w = 0; w < words; w++) {
        const real *sources[4];
        UNROLLED (i, 4) sources[i] = row_or_zeros(m, i * words + w);
        Word *line = (Word *)row(to, w);
        for (long first = 0; first < m.columns; first += ROUNDING_GROUP)
            IN_VECTORS (lane, ROUNDING_GROUP) {
                long j = first + lane;
                line[j] = word_of(format, sources, j, inverses[j], as);
            }
    }
}

INLINE void round_as(Precision format, Matrix to, Matrix m, Operand as) {
    if (m.column_step == 1) round_row_major(format, to, m, as);
    else round_column_major(format, to, m, as);
}

// Rounds up to MOST_ROUNDED columns. `to` is laid out like m, with a row for each word and a last row for the scales.
OUTLINE void round_columns(Precision format, Matrix to, Matrix m, Operand as) {
    if (m.column_step == 1 && m.columns % ROUNDING_GROUP) { // scratch rows have room to the end of a cache line
        Matrix roomy = scratch(SCRATCH_ROUNDING, m.rows, m.columns);
        copy_to_rows(roomy, m);
        m = roomy;
    }

    // Each call is compiled for its own constants.
    if (format == BF16) round_as(BF16, to, m, AS_A);
    else if (format == INT16) round_as(INT16, to, m, AS_A);
    else if (as == AS_A) round_as(INT8, to, m, AS_A);
    else if (as == AS_B) round_as(INT8, to, m, AS_B);
    else round_as(INT8, to, m, AS_DITHERED_A);
}
