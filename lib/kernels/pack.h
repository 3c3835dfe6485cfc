// Packing: copying parts of the operands into the form in which tiles will read them.
#pragma once
#include "product.h"
#include "rounding.h"

// a's bytes are stored with the zero point added, which adds zero point x (the sum of b's column) to each dot product.
// This writes that amount for each column of a panel, into the row after its scales.
static void add_zero_point_corrections(Matrix panel, long words) {
    Vector sums[TILE_VECTORS] = {0};
    Words zero_points = (Words){0} + 0x01010101u * A_ZERO_POINT;
    for (long w = 0; w < words; w++)
        UNROLLED (v, TILE_VECTORS) sums[v] = add_int8(sums[v], zero_points, (Words)load(row(panel, w) + v * LANES));
    memcpy(row(panel, words + 1), sums, sizeof sums);
}

// Copies p's b, which is at most as wide as a tile, into a panel, which the tiles read straight through. It has the
// rows of words, and if they are rounded, a row of scales and a row of zero-point corrections. Past b's width it may
// hold anything, because the sums that come from there are never stored.
OUTLINE Matrix pack(real *room, const Product *p) {
    long words = words_for(p->precision, p->b.rows);
    Matrix panel = {room, words + 1, p->b.columns, TILE_COLUMNS, 1};
    if (p->precision == FP32) copy_to_rows(panel, p->b);
    else if (p->b.column_step == 1) round_columns(p->precision, panel, p->b, AS_B);
    else { // rounding first leaves less to transpose
        Matrix rounded = scratch(SCRATCH_A, panel.columns, panel.rows);
        round_columns(p->precision, transposed(rounded), p->b, AS_B);
        transpose(panel, rounded);
    }
    if (p->precision == INT8 && A_ZERO_POINT > 0) add_zero_point_corrections(panel, words);
    return panel;
}

// p's a, rounded, in scratch memory that is laid out as a is. Each row's scale is in the column after its last word.
static Matrix rounded_rows(const Product *p) {
    long words = words_for(p->precision, p->a.columns);
    Matrix to = p->a.row_step == 1 ? scratch(SCRATCH_A, words + 1, BLOCK_ROWS)
                                   : transposed(scratch(SCRATCH_A, BLOCK_ROWS, words + 1));
    round_columns(p->precision, to, transposed(p->a), p->dithered ? AS_DITHERED_A : AS_A);
    return columns(transposed(to), 0, words);
}
