// The innermost loops of the matmul. A tile is a small rectangle of c whose sums stay in registers, and a strip is a
// row of tiles: up to TILE_ROWS rows of c.
#pragma once
#include "pack.h"
#include "prefetch.h"

// Writes a tile at a ragged edge of c, from its sums of products. If it were inlined, it would cost the tile registers.
OUTLINE void finish_edge(const Product *p, long top, long height, long left, real totals[][TILE_COLUMNS]) {
    long width = MIN(TILE_COLUMNS, p->c.columns - left);
    for (long i = 0; i < MIN(height, p->c.rows - top); i++)
        for (long j = 0; j < width; j += LANES) {
            Vector total = load(totals[i] + j);
            if (p->bias) total += load_some(p->bias + left + j, width - j, 0);
            if (p->plus.data) total += load_some(row(p->plus, top + i) + left + j, width - j, 0);
            store_some(row(p->c, top + i) + left + j, width - j, total);
        }
}

typedef struct {
    long top, left;    // the tile's corner in c
    const real *a, *b; // the start of its rows of a, and of its panel of b
    long b_step;       // from one row of that panel to the next
} TilePosition;

// How many times the tile's loop over k is unrolled. Fewer loop instructions matter most when another thread shares the
// core. The gain has been measured only with x86's wide vectors.
enum { K_UNROLL = VECTOR_BYTES > 16 ? 16 / TILE_VECTORS : 1 };

INLINE Vector add_product(Precision format, Vector sum, Vector a, Vector b) {
    if (format == BF16) return add_bf16(sum, (Words)a, (Words)b);
    if (format == INT16) return add_int16(sum, (Words)a, (Words)b);
    if (format == INT8) return add_int8(sum, (Words)a, (Words)b);
    return add_fp32(sum, a, b);
}

// Returns x, but hides from the compiler how it was computed. In an unrolled loop the compiler then advances one
// pointer, where it would otherwise keep an offset for every step and run out of registers.
INLINE const real *opaque(const real *x) {
    __asm__("" : "+r"(x));
    return x;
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

// One step of k, or two: sums[i] += a(i, k) b(k, :) for each row i, and b moves on. `a_ik` is the address of a(i, k),
// as an expression in i, and a(i, k + 1) is `a_step` further. Each load has a variable of its own, or clang repeats it
// for every product.
#define MULTIPLY_STEPS(steps, a_ik, a_step)                                                                            \
    do {                                                                                                               \
        Vector from_b[TILE_VECTORS];                                                                                   \
        UNROLLED (v, vectors) from_b[v] = load(b + v * LANES);                                                         \
        UNROLLED (i, height) {                                                                                         \
            Vector from_a = broadcast(format, a_ik);                                                                   \
            if ((steps) == 2) {                                                                                        \
                Vector next_a = broadcast(format, (a_ik) + (a_step));                                                  \
                const Vector *next_b = (const Vector *)(b + TILE_COLUMNS);                                             \
                UNROLLED (v, vectors) sums[i][v] = add_int8_twice(sums[i][v], from_a, from_b[v], next_a, next_b + v);  \
            } else                                                                                                     \
                UNROLLED (v, vectors) sums[i][v] = add_product(format, sums[i][v], from_a, from_b[v]);                 \
        }                                                                                                              \
        b = opaque(b + (steps)*where.b_step);                                                                          \
    } while (0)

#define EACH_SUM(i, v)                                                                                                 \
    UNROLLED (i, height)                                                                                               \
        UNROLLED (v, vectors)

// Computes `height` rows by `vectors` vectors of c. The first three arguments are constants wherever this is inlined,
// so the short loops vanish and the sums become registers. `queue` is NULL if the operands are in the cache already.
INLINE void tile(Precision format, int height, int vectors, const Product *p, TilePosition where,
                 PrefetchQueue *queue) {
    Vector sums[TILE_ROWS][TILE_VECTORS];
    const real *a = where.a, *b = where.b, *a_rows[TILE_ROWS];
    long a_row_step = p->a.row_step, a_column_step = p->a.column_step;
    // Unrolled loops are slow to compile, so only the tiles that do most of the work get them.
    long iterations = height >= 4 && vectors == TILE_VECTORS ? p->a.columns / K_UNROLL : 0;
    long steps = SUMS_IN_16_BITS && format == INT8 ? 2 : 1; // of k, at once
    EACH_SUM (i, v) sums[i][v] = (Vector){0};

    // Each unrolled iteration prefetches one row of `lines`. The tile's own part of c is asked for now.
    Matrix lines = {(real *)b};
    if (queue) {
        lines = take_ahead(queue, iterations);
        const Matrix *old = p->plus.data ? &p->plus : &p->c;
        UNROLLED (i, height)
            UNROLLED (j, (vectors * LANES - 1) / LINE_REALS + 1)
                __builtin_prefetch(row(*old, where.top + i) + where.left + j * LINE_REALS);
    }

    const real *end = b + p->a.columns * where.b_step, *unrolled_end = b + iterations * K_UNROLL * where.b_step;
    if (iterations && a_column_step == 1) {
        UNROLLED (i, height) a_rows[i] = a + i * a_row_step;
        for (; b != unrolled_end; lines.data += lines.row_step) {
            fetch_lines(lines.data);
            UNROLLED (k, K_UNROLL / steps) MULTIPLY_STEPS(steps, a_rows[i] + steps * k, 1);
            UNROLLED (i, height) a_rows[i] = opaque(a_rows[i] + K_UNROLL);
        }
        a = a_rows[0];
    } else if (iterations) { // a is a transpose, so its row step is 1
        for (; b != unrolled_end; lines.data += lines.row_step) {
            fetch_lines(lines.data);
            UNROLLED (k, K_UNROLL / steps) {
                MULTIPLY_STEPS(steps, a + i, a_column_step);
                a = opaque(a + steps * a_column_step);
            }
        }
    }
#pragma GCC unroll 1
    for (; b != end; a += a_column_step) MULTIPLY_STEPS(1, a + i * a_row_step, 0);

    // a and b now point at their scales. After b's scales comes the zero-point correction for each column.
    if (format == INT16 || format == INT8)
        EACH_SUM (i, v) {
            Words total = as_integers(sums[i][v]);
            if (format == INT8 && A_ZERO_POINT > 0) total -= (Words)load(b + where.b_step + v * LANES);
            sums[i][v] = __builtin_convertvector((Integers)total, Vector) * a[i * a_row_step] * load(b + v * LANES);
        }

    if (p->c.columns - where.left < vectors * LANES || p->c.rows - where.top < height) {
        real edge[TILE_ROWS][TILE_COLUMNS];
        EACH_SUM (i, v) store(edge[i] + v * LANES, sums[i][v]);
        finish_edge(p, where.top, height, where.left, edge);
        return;
    }
    if (p->bias)
        EACH_SUM (i, v) sums[i][v] += load(p->bias + where.left + v * LANES);
    if (p->plus.data)
        EACH_SUM (i, v) sums[i][v] += load(row(p->plus, where.top + i) + where.left + v * LANES);
    real *c = row(p->c, where.top) + where.left;
    long c_row_step = p->c.row_step;
    EACH_SUM (i, v) store(c + i * c_row_step + v * LANES, sums[i][v]);
}

// The strip of c that starts at row `top`, whose rows of a start at `a`. Its last tile may be half as wide.
INLINE void strip(Precision format, int height, const Product *p, long top, const real *a, Panels b,
                  PrefetchQueue *queue) {
    long end = p->symmetric ? MIN(p->c.columns, p->diagonal + top + height) : p->c.columns;
    for (TilePosition where = {top, 0, a, b.data, b.row_step}; where.left < end; where.left += TILE_COLUMNS) {
        if (end - where.left > TILE_COLUMNS / 2) tile(format, height, TILE_VECTORS, p, where, queue);
        else tile(format, height, TILE_VECTORS / 2, p, where, queue);
        where.b += b.panel_step;
    }
}

// Strips are 6, 4, 2 or 1 rows high. Eight rows are better cut as 4 + 4, because 2 rows leave a core half idle, but a
// strip cannot span two panels of a packed a.
static long strip_height(long rows_left, bool a_is_packed) {
    if (rows_left == 8 && !a_is_packed) return 4;
    if (rows_left >= TILE_ROWS) return TILE_ROWS;
    if (rows_left >= 4) return 4;
    return MIN(rows_left, 2);
}

// All of c, in fp32. `a_panel_step` is the distance between a's strips if a is packed, and otherwise 0.
OUTLINE void strips_fp32(const Product *p, long a_panel_step, const Panels *b, PrefetchQueue *queue) {
    for (long top = 0, height; top < p->c.rows; top += height) {
        height = strip_height(p->c.rows - top, a_panel_step);
        const real *a = row(p->a, top);
        if (a_panel_step) a = p->a.data + top / TILE_ROWS * a_panel_step + top % TILE_ROWS;
        switch (height) { // each height gets its own copy of the loops
        case 1: strip(FP32, 1, p, top, a, *b, queue); break;
        case 2: strip(FP32, 2, p, top, a, *b, queue); break;
        case 4: strip(FP32, 4, p, top, a, *b, queue); break;
        default: strip(FP32, TILE_ROWS, p, top, a, *b, queue);
        }
    }
}

// All of c, from rounded operands. A rounded a is in our own scratch memory, where even its last strip may be read at
// full height.
OUTLINE void strips_narrow(const Product *p, const Panels *b, PrefetchQueue *queue) {
    long height = p->precision == INT8 ? INT8_ROWS : TILE_ROWS;
    for (long top = 0; top < p->c.rows; top += height) {
        const real *a = row(p->a, top);
        if (p->precision == BF16) strip(BF16, TILE_ROWS, p, top, a, *b, queue);
        else if (p->precision == INT8) strip(INT8, INT8_ROWS, p, top, a, *b, queue);
        else strip(INT16, TILE_ROWS, p, top, a, *b, queue);
    }
}
