// The matmul for generation: a has only a few rows, and b is the transpose of a weight matrix. Each element of c is
// then a dot product of two contiguous rows, so b is read once, where it is, and nothing is packed.
#pragma once
#include "tile.h"

// Writes `width` columns of c from `left` on, given their sums over whole vectors.
OUTLINE void finish_dots(const Product *p, long left, long width, real totals[][4]) {
    long rest = p->a.columns % LANES, whole = p->a.columns - rest;
    for (long i = 0; i < p->c.rows; i++)
        for (long j = left; j < left + width; j++) {
            real total = totals[i][j - left];
            if (rest) total += dot(row(p->a, i) + whole, at(p->b, whole, j), rest);
            if (p->bias) total += p->bias[j];
            row(p->c, i)[j] = p->plus.data ? total + row(p->plus, i)[j] : total;
        }
}

// All of c, which has `height` rows. Several columns are computed at once, as many as the registers have room for.
INLINE void dots(int height, const Product *p) {
    int width = height <= 2 || TILE_VECTORS == 4 ? 4 : 2;
    Matrix a = p->a, b = transposed(p->b);
    for (long left = 0; left < b.rows; left += width) {
        Vector sums[TILE_ROWS][4];
        const real *b_rows[4];
        UNROLLED (j, width) {
            b_rows[j] = row(b, MIN(left + j, b.rows - 1)); // past c's edge, the last column is repeated and dropped
            UNROLLED (i, height) sums[i][j] = (Vector){0};
        }

        for (long k = 0; k + LANES <= a.columns; k += LANES)
            UNROLLED (j, width) {
                __builtin_prefetch(b_rows[j] + width * b.row_step + k);
                UNROLLED (i, height) sums[i][j] += load(row(a, i) + k) * load(b_rows[j] + k);
            }

        real totals[TILE_ROWS][4];
        UNROLLED (i, height)
            UNROLLED (j, width) totals[i][j] = add_lanes(sums[i][j]);
        finish_dots(p, left, MIN(width, b.rows - left), totals);
    }
}

OUTLINE void strip_of_dots(const Product *p) {
    switch (p->c.rows) { // each height gets its own copy of the loops
    case 1: dots(1, p); break;
    case 2: dots(2, p); break;
    case 3: dots(3, p); break;
    case 4: dots(4, p); break;
    case 5: dots(5, p); break;
    default: dots(TILE_ROWS, p);
    }
}
