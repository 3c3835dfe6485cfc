// The innermost loops of the matmul: a tile of c whose sums stay in registers.
#pragma once
#include "ahead.h"
#include "bf16.h"
#include "pack.h"

// The tile fills the registers, less the few that hold a and b: 12 sums where there are 16, and 24 where there are 32.
#if VECTOR_BYTES == 64 || defined(__aarch64__)
enum { TILE_VECTORS = 4 };
#else
enum { TILE_VECTORS = 2 };
#endif
enum { TILE_COLUMNS = TILE_VECTORS * LANES };

// Writes element (i, j) of c, given its sum of products.
INLINE void finish(const Product *p, long i, long j, real total) {
    if (p->bias) total += p->bias[j];
    row(p->c, i)[j] = p->plus.data ? total + row(p->plus, i)[j] : total;
}

// The same from `column` to the ragged right edge of c. Inlined, it would take registers from the tile.
__attribute__((noinline)) static void finish_edge(Product p, long column, real totals[][TILE_COLUMNS]) {
    for (long i = 0; i < p.c.rows; i++) {
#pragma omp simd
        for (long j = column; j < p.c.columns; j++) finish(&p, i, j, totals[i][j - column]);
    }
}

// Steps of k in one turn of the tile's loop. Fewer instructions for the same products matter most when another thread
// shares the core. This has been measured on x86 only.
#ifdef __FMA__
enum { TURN_STEPS = 16 / TILE_VECTORS };
#else
enum { TURN_STEPS = 1 };
#endif

// Given a long run of these in C, gcc reorders them and moves the sums from register to register. Named, they stay put.
INLINE Vector add_product(bool bf16, Vector sum, Vector a, Vector b) {
    if (bf16) return add_pair_products(sum, (Words)a, (Words)b);
#if defined(__FMA__) && (VECTOR_BYTES < 64 || defined(__AVX512F__))
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return sum + a * b;
#endif
}

// x, but the compiler forgets where it came from, and so keeps one pointer in place of a table of offsets.
INLINE const real *opaque(const real *x) {
    __asm__("" : "+r"(x));
    return x;
}

// Subtracting zeros copies to every lane. A pair of bf16 is no float, so it is copied as an integer.
INLINE Vector in_every_lane(bool bf16, const real *x) {
    if (bf16) return (Vector)(*(const Word *)x - (Words){0});
    return *x - (Vector){0};
}

// One step of k: a row of b is used for every row i of a. Each load is named, or clang repeats it for every product.
#define STEP(a_i, b_row)                                                                                               \
    do {                                                                                                               \
        Vector across[TILE_VECTORS];                                                                                   \
        UNROLLED (v, vectors) across[v] = load((b_row) + v * LANES);                                                   \
        UNROLLED (i, height) {                                                                                         \
            Vector down = in_every_lane(bf16, a_i);                                                                    \
            UNROLLED (v, vectors) sums[i][v] = add_product(bf16, sums[i][v], down, across[v]);                         \
        }                                                                                                              \
    } while (0)

// `height` rows and `vectors` vectors of c, from `column` on. The first three arguments are constants where this is
// inlined, so the short loops vanish and the sums are registers.
INLINE void tile(bool bf16, int height, int vectors, const Product *p, Panels panel, long column, Ahead *ahead) {
    Vector sums[TILE_ROWS][TILE_VECTORS];
    const real *a = p->a.data, *b = panel.data, *end = b + p->a.columns * panel.row_step, *a_rows[TILE_ROWS];
    long a_row = p->a.row_step, a_step = p->a.column_step, width = p->c.columns - column;
    UNROLLED (i, height) {
        UNROLLED (v, vectors) sums[i][v] = (Vector){0};
        UNROLLED (j, (vectors * LANES - 1) / LINE_REALS + 1)
            __builtin_prefetch(row(p->plus.data ? p->plus : p->c, i) + column + j * LINE_REALS);
    }
    if (TURN_STEPS > 1 && (height == TILE_ROWS || height == 4) && vectors == TILE_VECTORS &&
        panel.row_step == TILE_COLUMNS) {
        Matrix soon = take_ahead(ahead, p->a.columns / TURN_STEPS);
        const real *last = end - (long)TURN_STEPS * TILE_COLUMNS;
        if (a_step == 1) {
            UNROLLED (i, height) a_rows[i] = a + i * a_row;
            for (; b <= last; a = a_rows[0], b = opaque(b + (long)TURN_STEPS * TILE_COLUMNS)) {
                __builtin_prefetch(soon.data, 0, 2);
                soon.data += soon.row_step;
                UNROLLED (k, TURN_STEPS) STEP(a_rows[i] + k, b + k * TILE_COLUMNS);
                UNROLLED (i, height) a_rows[i] = opaque(a_rows[i] + TURN_STEPS);
            }
        } else { // a is a transpose, so a_row is 1
            for (; b <= last; b = opaque(b + (long)TURN_STEPS * TILE_COLUMNS)) {
                __builtin_prefetch(soon.data, 0, 2);
                soon.data += soon.row_step;
                UNROLLED (k, TURN_STEPS) {
                    STEP(a + i, b + k * TILE_COLUMNS);
                    a = opaque(a + a_step);
                }
            }
        }
    }
#pragma GCC unroll 1
    for (; b != end; a += a_step, b += panel.row_step) STEP(a + i * a_row, b);
    if (width < vectors * LANES) {
        real edge[TILE_ROWS][TILE_COLUMNS];
        UNROLLED (i, height)
            UNROLLED (v, vectors) store(edge[i] + v * LANES, sums[i][v]);
        finish_edge(*p, column, edge);
        return;
    }
    if (p->bias)
        UNROLLED (i, height)
            UNROLLED (v, vectors) sums[i][v] += load(p->bias + column + v * LANES);
    if (p->plus.data)
        UNROLLED (i, height)
            UNROLLED (v, vectors) sums[i][v] += load(row(p->plus, i) + column + v * LANES);
    Matrix c = p->c;
    UNROLLED (i, height)
        UNROLLED (v, vectors) store(row(c, i) + column + v * LANES, sums[i][v]);
}

INLINE void tiles(bool bf16, int height, const Product *p, Panels b, Ahead *ahead) {
    for (long j = 0; j < p->c.columns; j += TILE_COLUMNS, b.data += b.panel_step)
        if (p->c.columns - j > TILE_COLUMNS / 2) tile(bf16, height, TILE_VECTORS, p, b, j, ahead);
        else tile(bf16, height, TILE_VECTORS / 2, p, b, j, ahead);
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
#define FP32_TILES(height) tiles(false, height, p, b, ahead)
#define BF16_TILES(height) tiles(true, height, p, b, ahead)
#define DOTS(height) all_dots(height, p)
__attribute__((noinline)) static void strip_fp32(const Product *p, Panels b, Ahead *ahead) { FOR_HEIGHT(FP32_TILES) }
__attribute__((noinline)) static void strip_bf16(const Product *p, Panels b, Ahead *ahead) { FOR_HEIGHT(BF16_TILES) }
__attribute__((noinline)) static void strip_of_dots(const Product *p) { FOR_HEIGHT(DOTS) }
