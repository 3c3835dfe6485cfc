// The innermost loops of the matmul: a tile of c whose sums stay in registers.
#pragma once
#include "bf16.h"

// The tile fills the registers, less the few that hold a and b: 12 sums where there are 16, and 24 where there are 32.
#if VECTOR_BYTES == 64 || defined(__aarch64__)
enum { TILE_VECTORS = 4 };
#else
enum { TILE_VECTORS = 2 };
#endif
enum { TILE_ROWS = 6, TILE_COLUMNS = TILE_VECTORS * LANES };

// b cut into panels of TILE_COLUMNS columns, padded with zeros. Row k of panel n is at n * panel_step + k * row_step.
typedef struct {
    const real *data;
    long panel_step, row_step;
} Panels;

// Writes element (i, j) of c, given its sum of products.
INLINE void finish(const Product *p, long i, long j, real total) {
    if (p->bias) total += p->bias[j];
    row(p->c, i)[j] = p->plus.data ? total + row(p->plus, i)[j] : total;
}

// `height` rows and `vectors` vectors of c, from `column` on. The first three arguments are constants where this is
// inlined, so the short loops vanish: each k loads a row of b once, and uses it for every row of a.
INLINE void tile(bool bf16, int height, int vectors, const Product *p, const real *b, long b_step, long column) {
    Vector sums[TILE_ROWS][TILE_VECTORS];
    const real *a = p->a.data;
    long a_row = p->a.row_step, a_step = p->a.column_step, width = p->c.columns - column;
    UNROLLED (i, height) {
        UNROLLED (v, vectors) sums[i][v] = (Vector){0};
        UNROLLED (j, (vectors * LANES - 1) / LINE_REALS + 1)
            __builtin_prefetch(row(p->plus.data ? p->plus : p->c, i) + column + j * LINE_REALS);
    }
#pragma GCC unroll 1 // unrolled, gcc reorders the sums and runs out of registers
    for (const real *end = b + p->a.columns * b_step; b != end; a += a_step, b += b_step) {
        UNROLLED (i, height) {
            UNROLLED (v, vectors) {
                Vector across = load(b + v * LANES);
                if (bf16)
                    sums[i][v] = add_pair_products(sums[i][v], *(Word *)&a[i * a_row] + (Words){0}, (Words)across);
                else sums[i][v] += a[i * a_row] * across;
            }
        }
    }
    if (width < vectors * LANES) { // the ragged right edge
        real edge[TILE_ROWS][TILE_COLUMNS];
        UNROLLED (i, height)
            UNROLLED (v, vectors) store(edge[i] + v * LANES, sums[i][v]);
        for (long n = 0; n < height * width; n++) finish(p, n / width, column + n % width, edge[n / width][n % width]);
        return;
    }
    const real *bias = p->bias;
    Matrix c = p->c, plus = p->plus;
    UNROLLED (i, height) {
        UNROLLED (v, vectors) {
            if (bias) sums[i][v] += load(bias + column + v * LANES);
            if (plus.data) sums[i][v] += load(row(plus, i) + column + v * LANES);
            store(row(c, i) + column + v * LANES, sums[i][v]);
        }
    }
}

INLINE void tiles(bool bf16, int height, const Product *p, Panels b) {
    for (long j = 0; j < p->c.columns; j += TILE_COLUMNS, b.data += b.panel_step)
        if (p->c.columns - j > TILE_COLUMNS / 2) tile(bf16, height, TILE_VECTORS, p, b.data, b.row_step, j);
        else tile(bf16, height, TILE_VECTORS / 2, p, b.data, b.row_step, j);
}

// The same for a b whose columns lie along memory, read in place: `height` by `width` dot products at once.
INLINE void dots(int height, int width, const Product *p, long column) {
    Vector sums[TILE_ROWS][4] = {0};
    Matrix a = p->a, b = rows(transposed(p->b), column, width);
    long k = 0;
    for (; k + LANES <= a.columns; k += LANES) {
        UNROLLED (j, width) {
            __builtin_prefetch(row(b, j + width) + k);
            UNROLLED (i, height) sums[i][j] += load(row(a, i) + k) * load(row(b, j) + k);
        }
    }
    real totals[TILE_ROWS][4];
    UNROLLED (i, height)
        UNROLLED (j, width) totals[i][j] = add_lanes(sums[i][j]);
    for (int i = 0; i < height; i++)
        for (int j = 0; j < width; j++) {
            if (k < a.columns) totals[i][j] += dot(row(a, i) + k, row(b, j) + k, a.columns - k);
            finish(p, i, column + j, totals[i][j]);
        }
}

INLINE void all_dots(int height, const Product *p) {
    int width = height <= 2 || TILE_VECTORS == 4 ? 4 : 2;
    long j = 0;
    for (; j + width <= p->c.columns; j += width) dots(height, width, p, j);
    for (; j < p->c.columns; j++) dots(height, 1, p, j);
}

// A strip is up to TILE_ROWS rows of c. Each height gets its own copy of the loops above.
#define FOR_HEIGHT(call)                                                                                               \
    switch (p->c.rows) {                                                                                               \
    case 1: call(1); break;                                                                                            \
    case 2: call(2); break;                                                                                            \
    case 3: call(3); break;                                                                                            \
    case 4: call(4); break;                                                                                            \
    case 5: call(5); break;                                                                                            \
    default: call(TILE_ROWS);                                                                                          \
    }
#define FP32_TILES(height) tiles(false, height, p, b)
#define BF16_TILES(height) tiles(true, height, p, b)
#define DOTS(height) all_dots(height, p)
__attribute__((noinline)) static void strip_fp32(const Product *p, Panels b) { FOR_HEIGHT(FP32_TILES) }
__attribute__((noinline)) static void strip_bf16(const Product *p, Panels b) { FOR_HEIGHT(BF16_TILES) }
__attribute__((noinline)) static void strip_of_dots(const Product *p) { FOR_HEIGHT(DOTS) }
