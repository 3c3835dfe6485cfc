// The innermost loops of the matmul. A tile is a small rectangle of c whose sums stay in registers. In every Product
// here, c is at most one tile wide, and b is a panel: see pack().
#pragma once
#include "pack.h"

// Writes a tile at a ragged edge of c, from its sums of products. If it were inlined, it would cost the tile registers.
OUTLINE void finish_edge(const Product *p, long top, long height, real totals[][TILE_COLUMNS]) {
    for (long i = 0; i < MIN(height, p->c.rows - top); i++) {
        if (p->bias) add_scaled(totals[i], 1, p->bias, p->c.columns);
        if (p->plus.data) add_scaled(totals[i], 1, row(p->plus, top + i), p->c.columns);
        set_scaled(row(p->c, top + i), 1, totals[i], p->c.columns);
    }
}

INLINE Vector add_product(Precision format, Vector sum, Vector a, Vector b) {
    if (format == BF16) return add_bf16(sum, (Words)a, (Words)b);
    if (format == INT16) return add_int16(sum, (Words)a, (Words)b);
    if (format == INT8) return add_int8(sum, (Words)a, (Words)b);
    return add_fp32(sum, a, b);
}

// *x in every lane, which is what a scalar minus a vector of zeros gives. A word of narrow numbers is not a float, so
// it is copied as an integer.
INLINE Vector broadcast(Precision format, const real *x) {
    if (format == FP32) return *x - (Vector){0};
#ifdef SDOT // it needs the word only in the first lane, and such a load takes no slot from the multiplications
    if (format == INT8) {
        Vector word;
        __asm__ volatile("ldr %s0, %1" : "=w"(word) : "m"(*(const Word *)x));
        return word;
    }
#endif
    return (Vector)(*(const Word *)x - (Words){0});
}

// Row i of a tile starts at starts[i]. The compiler must not see how those are related, or it computes each from
// the one before, again for every term.
INLINE void find_rows(real **starts, int height, Matrix a, long top) {
    UNROLLED (i, height) {
        starts[i] = row(a, top + i);
        __asm__("" : "+r"(starts[i]));
    }
}

// sums[i] += a[i][k] b[:] for each row i. Each load has a variable of its own, or clang repeats it for every product.
INLINE void add_outer_product(Precision format, int height, int vectors, Vector sums[][TILE_VECTORS], real **a, long k,
                              const real *b) {
    Vector from_b[TILE_VECTORS];
    UNROLLED (v, vectors) from_b[v] = load(b + v * LANES);
    UNROLLED (i, height) {
        Vector from_a = broadcast(format, a[i] + k);
        if (format == INT16 && vectors == 2) add_int16_to_two(sums[i], from_a, from_b);
        else
            UNROLLED (v, vectors) sums[i][v] = add_product(format, sums[i][v], from_a, from_b[v]);
    }
}

#define EACH_SUM(i, v)                                                                                                 \
    UNROLLED (i, height)                                                                                               \
        UNROLLED (v, vectors)

// Computes `height` rows by `vectors` vectors of c, from row `top` on. The first three arguments are constants wherever
// this is inlined, so the short loops vanish and the sums become registers.
INLINE void tile(Precision format, int height, int vectors, const Product *p, long top) {
    Vector sums[TILE_ROWS][TILE_VECTORS];
    real *a[TILE_ROWS], *b = p->b.data;
    long k = 0, a_step = p->a.column_step, b_step = p->b.row_step, terms = p->a.columns;
    find_rows(a, height, p->a, top);
    const Matrix *old = p->plus.data ? &p->plus : &p->c;
    EACH_SUM (i, v) {
        sums[i][v] = (Vector){0};
        if (v * LANES % LINE_REALS == 0) __builtin_prefetch(row(*old, top + i) + v * LANES);
    }

    for (; SUMS_IN_16_BITS && format == INT8 && terms >= 2; terms -= 2) { // two terms at once
        const Vector *panel = (const Vector *)b;
        Vector from_b[TILE_VECTORS];
        UNROLLED (v, vectors) from_b[v] = panel[v];
        UNROLLED (i, height) {
            Vector from_a = broadcast(format, a[i] + k), next_a = broadcast(format, a[i] + k + a_step);
            UNROLLED (v, vectors)
                sums[i][v] = add_int8_twice(sums[i][v], from_a, from_b[v], next_a, panel + TILE_VECTORS + v);
        }
        k += 2 * a_step;
        b += 2L * TILE_COLUMNS;
    }
    for (; terms > 0; terms--) {
        add_outer_product(format, height, vectors, sums, a, k, b);
        k += a_step;
        b += b_step;
    }

    // k and b now point at the scales. After b's scales comes the zero-point correction for each column.
    if (format == INT16 || format == INT8)
        EACH_SUM (i, v) {
            Words total = as_integers(sums[i][v]);
            if (format == INT8 && A_ZERO_POINT > 0) total -= (Words)load(b + b_step + v * LANES);
            sums[i][v] = as_reals(total) * a[i][k] * load(b + v * LANES);
        }

    if (p->c.columns < vectors * LANES || p->c.rows - top < height) {
        real edge[TILE_ROWS][TILE_COLUMNS];
        EACH_SUM (i, v) store(edge[i] + v * LANES, sums[i][v]);
        finish_edge(p, top, height, edge);
        return;
    }
    if (p->bias)
        EACH_SUM (i, v) sums[i][v] += load(p->bias + v * LANES);
    if (p->plus.data)
        EACH_SUM (i, v) sums[i][v] += load(row(p->plus, top + i) + v * LANES);
    real *c = row(p->c, top);
    long c_row_step = p->c.row_step;
    EACH_SUM (i, v) store(c + i * c_row_step + v * LANES, sums[i][v]);
}

// A whole tile, or half of one if that is enough. Returns its height.
INLINE long fitted_tile(Precision format, int height, const Product *p, long top) {
    long width = p->symmetric ? MIN(p->c.columns, p->diagonal + top + height) : p->c.columns;
    if (width > TILE_COLUMNS / 2) tile(format, height, TILE_VECTORS, p, top);
    else if (width > 0) tile(format, height, TILE_VECTORS / 2, p, top);
    return height;
}

// All of c. Each line gets its own copy of the loops. A rounded a is in our own scratch memory, where even its last
// rows may be read at a tile's full height.
OUTLINE void multiply_panel(const Product *p) {
    for (long top = 0; top < p->c.rows;) {
        if (p->precision == INT8) top += fitted_tile(INT8, INT8_ROWS, p, top);
        else if (p->precision == INT16) top += fitted_tile(INT16, TILE_ROWS, p, top);
        else if (p->precision == BF16) top += fitted_tile(BF16, TILE_ROWS, p, top);
        else if (top + TILE_ROWS <= p->c.rows) top += fitted_tile(FP32, TILE_ROWS, p, top);
        else if (top + 4 <= p->c.rows) top += fitted_tile(FP32, 4, p, top);
        else if (top + 2 <= p->c.rows) top += fitted_tile(FP32, 2, p, top);
        else top += fitted_tile(FP32, 1, p, top);
    }
}
