// Rounding a block of a matmul's operand to narrow numbers. Each column gets W words, and word w holds the numbers of
// rows w, W + w, and so on: any order serves that both operands share, and this one needs no shuffles.
//
// For integers each column has its own scale, and its unit, 1 / scale, follows the words. With 16 bits the length
// becomes at most sqrt(2^31), so by Cauchy-Schwarz no sum of products can overflow. With 8 the peak becomes 127. AVX2
// adds the products of two neighbouring bytes in 16 bits, so b's peak counts such a pair's sum too: 255 x 128 fits.
#pragma once
#include "narrow.h"

enum { BLOCK_ROWS = 8 * TILE_ROWS };          // of a, that the matmul takes at once
enum { MOST_DEPTH = 768, MOST_ROUNDED = 64 }; // rows and columns at once

INLINE long numbers_in_word(Precision format) { return 1 + (format != FP32) + 2 * (format == INT8); }

// Sizes are compared as integers, among which NaN is the largest; it and infinity give a unit of NaN.
INLINE uint32_t size_bits(real x) { return bits_of(x) & 0x7fffffff; }

// The peak so far, with two numbers that are neighbours in a word.
INLINE uint32_t peak_with(uint32_t peak, real x, real y, bool counts_sum) {
    uint32_t of_x = size_bits(x), of_y = size_bits(y), of_sum = counts_sum ? size_bits(x + y) : 0;
    uint32_t one = MAX(of_x, of_y), other = MAX(peak, of_sum);
    return MAX(one, other);
}

INLINE real unit_for(Precision format, uint32_t peak_bits, real squares, long depth) {
    real peak = float_of(MAX(peak_bits, bits_of(1e-33f)));
    peak += peak - peak;
    if (format == INT8) return peak * (1.0f / 127);
    real by_length = square_root(squares) * (1.0f / 46300), by_peak = peak * (1.0f / 32767); // rounding adds under 14
    real fallback = peak * (square_root((real)depth + 1) / 46300);                           // if squares leave fp32
    return peak > 1e-15f && peak < 1e15f ? MAX(by_length, by_peak) : fallback;
}

// To the nearest, ties to even. Adding 1.5 x 2^23 leaves a float's whole part in its low bits.
INLINE uint32_t rounded(Precision format, real x, real scale) {
    uint32_t bits = bits_of(x);
    if (format == BF16) return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return bits_of(x * scale + (0x1.8p23f + (format == INT8 ? 128 : 32768)));
}

// Word j, from element j of each source; neighbours in it are half of the column apart. Integers come with an offset,
// and flipping their top bits takes it off.
INLINE uint32_t word_of(Precision format, const real *const *from, long j, real scale, bool is_a) {
    uint32_t word = rounded(format, from[0][j], scale) + (rounded(format, from[1][j], scale) << 16);
    if (format == BF16) return word;
    word -= bits_of(0x1.8p23f);
    if (format == INT16) return word ^ 0x80008000;

    word += (rounded(format, from[2][j], scale) - bits_of(0x1.8p23f) + (rounded(format, from[3][j], scale) << 16)) << 8;
    return word ^ (is_a && A_OFFSET > 0 ? 0 : 0x80808080);
}

// m's columns lie along memory, and so do those of `to`.
INLINE void round_along(Precision format, Matrix to, Matrix m, bool is_a) {
    long words = to.rows - 1, whole = words * numbers_in_word(format), half = whole / 2, pairs = MAX(0, m.rows - half);
    real units[MOST_ROUNDED], scales[MOST_ROUNDED], squares[MOST_ROUNDED], padded_line[MOST_DEPTH + 4];
    uint32_t peaks[MOST_ROUNDED];
    for (long j = 0; j < m.columns; j++) {
        const real *x = at(m, 0, j);
        uint32_t peak = 0;
        for (long k = 0; k < m.rows; k += LINE_REALS) __builtin_prefetch(x + 4 * m.column_step + k);
        for (long k = 0; k < pairs; k++) peak = peak_with(peak, x[k], x[k + half], format == INT8 && !is_a);
        for (long k = pairs; k < MIN(half, m.rows); k++) peak = peak_with(peak, x[k], 0, false);
        peaks[j] = peak;
        squares[j] = format == INT16 ? dot(x, x, m.rows) : 0;
    }
    VECTORISED (j, m.columns) {
        units[j] = unit_for(format, peaks[j], squares[j], m.rows);
        scales[j] = 1 / units[j];
    }

    for (long j = 0; j < m.columns; j++) {
        const real *x = at(m, 0, j);
        if (whole > m.rows) {
            memset(padded_line + m.rows, 0, 4 * sizeof(real));
            x = memcpy(padded_line, x, m.rows * sizeof(real));
        }
        const real *sources[4] = {x, x + words, x + 2 * words, x + 3 * words};
        Word *line = (Word *)at(to, 0, j);
        real scale = scales[j];
        VECTORISED (w, words) line[w] = word_of(format, sources, w, scale, is_a);
        *at(to, words, j) = units[j];
    }
}

// m's rows lie along memory, and so do those of `to`.
INLINE void round_across(Precision format, Matrix to, Matrix m, bool is_a) {
    static const real zeros[MOST_ROUNDED];
    long words = to.rows - 1, n = m.columns;
    real scales[MOST_ROUNDED], squares[MOST_ROUNDED] = {0}, *units = row(to, words);
    uint32_t peaks[MOST_ROUNDED] = {0};
    for (long k = 0, half = words * numbers_in_word(format) / 2; format != BF16 && k < MIN(half, m.rows); k++) {
        const real *x = row(m, k), *y = k + half < m.rows ? row(m, k + half) : zeros;
        for (long j = 0; j < n; j += LINE_REALS) {
            __builtin_prefetch(x + 8 * m.row_step + j);
            __builtin_prefetch(y + 8 * m.row_step + j);
        }
        VECTORISED (j, n) {
            peaks[j] = peak_with(peaks[j], x[j], y[j], format == INT8 && !is_a);
            if (format == INT16) squares[j] += x[j] * x[j] + y[j] * y[j];
        }
    }
    VECTORISED (j, n) {
        units[j] = unit_for(format, peaks[j], squares[j], m.rows);
        scales[j] = 1 / units[j];
    }

    for (long w = 0; w < words; w++) {
        const real *sources[4];
        UNROLLED (i, 4) sources[i] = i * words + w < m.rows ? row(m, i * words + w) : zeros;
        Word *line = (Word *)row(to, w);
        VECTORISED (j, n) line[j] = word_of(format, sources, j, scales[j], is_a);
    }
}

INLINE void round_as(Precision format, Matrix to, Matrix m, bool is_a) {
    if (m.column_step != 1) round_along(format, to, m, is_a);
    else if (m.columns == TILE_COLUMNS) round_across(format, to, columns(m, 0, TILE_COLUMNS), is_a); // unrolls
    else if (m.columns == BLOCK_ROWS) round_across(format, to, columns(m, 0, BLOCK_ROWS), is_a);
    else round_across(format, to, m, is_a);
}

// Up to MOST_ROUNDED columns. `to` has a row for each word and one for the units, and lies in m's direction.
OUTLINE void round_columns(Precision format, Matrix to, Matrix m, bool is_a) {
    if (format == BF16) round_as(BF16, to, m, false);
    if (format == INT16) round_as(INT16, to, m, false);
    if (format == INT8 && is_a) round_as(INT8, to, m, true);
    if (format == INT8 && !is_a) round_as(INT8, to, m, false);
}
