// The innermost loops of the matmul: a tile of c whose sums stay in registers.
#pragma once
#include "ahead.h"
#include "pack.h"

// Writes element (i, j) of c, given its sum of products.
INLINE void finish(const Product *p, long i, long j, real total) {
    if (p->bias) total += p->bias[j];
    row(p->c, i)[j] = p->plus.data ? total + row(p->plus, i)[j] : total;
}

// The same for a tile at a ragged edge of c. Inlined, it would take registers from the tile.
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

// Where a tile is: in c, and in a and b as they lie for it.
typedef struct {
    long top, left;
    const real *a, *b;
    long b_step;
} Spot;

// Steps of k in one turn of the tile's loop. Fewer instructions for the same products matter most when another thread
// shares the core. This has been measured with x86's wide vectors only.
enum { TURN_STEPS = VECTOR_BYTES > 16 ? 16 / TILE_VECTORS : 1 };

INLINE Vector add_product(Precision format, Vector sum, Vector a, Vector b) {
    if (format == BF16) return add_bf16(sum, (Words)a, (Words)b);
    if (format == INT16) return add_int16(sum, (Words)a, (Words)b);
    if (format == INT8) return add_int8(sum, (Words)a, (Words)b);
    return add_fp32(sum, a, b);
}

// x, but the compiler forgets where it came from, and so keeps one pointer in place of a table of offsets.
INLINE const real *opaque(const real *x) {
    __asm__("" : "+r"(x));
    return x;
}

// Subtracting zeros copies to every lane. A word of narrow numbers is no float, so it is copied as an integer.
INLINE Vector in_every_lane(Precision format, const real *x) {
    if (format == FP32) return *x - (Vector){0};
    return (Vector)(*(const Word *)x - (Words){0});
}

// One step of k: a row of b is used for every row i of a. Each load is named, or clang repeats it for every product.
#define STEP(a_i)                                                                                                      \
    do {                                                                                                               \
        Vector across[TILE_VECTORS];                                                                                   \
        UNROLLED (v, vectors) across[v] = load(b + v * LANES);                                                         \
        UNROLLED (i, height) {                                                                                         \
            Vector down = in_every_lane(format, a_i);                                                                  \
            UNROLLED (v, vectors) sums[i][v] = add_product(format, sums[i][v], down, across[v]);                       \
        }                                                                                                              \
        b = opaque(b + spot.b_step);                                                                                   \
    } while (0)

#define EACH_SUM(i, v)                                                                                                 \
    UNROLLED (i, height)                                                                                               \
        UNROLLED (v, vectors)

// `height` rows and `vectors` vectors of c. The first three arguments are constants where this is inlined, so the short
// loops vanish and the sums are registers. With no `ahead`, all is in the cache.
INLINE void tile(Precision format, int height, int vectors, const Product *p, Spot spot, Ahead *ahead) {
    Vector sums[TILE_ROWS][TILE_VECTORS];
    const real *a = spot.a, *b = spot.b, *a_rows[TILE_ROWS];
    long a_row = p->a.row_step, a_step = p->a.column_step;
    long turns = height == TILE_ROWS || height == 4 ? p->a.columns / TURN_STEPS : 0;
    EACH_SUM (i, v) sums[i][v] = (Vector){0};

    Matrix soon = {(real *)b};
    if (ahead) {
        soon = take_ahead(ahead, turns);
        const Matrix *old = p->plus.data ? &p->plus : &p->c;
        UNROLLED (i, height)
            UNROLLED (j, (vectors * LANES - 1) / LINE_REALS + 1)
                __builtin_prefetch(row(*old, spot.top + i) + spot.left + j * LINE_REALS);
    }

    const real *end = b + p->a.columns * spot.b_step, *last_turn = b + turns * TURN_STEPS * spot.b_step;
    if (turns && a_step == 1) {
        UNROLLED (i, height) a_rows[i] = a + i * a_row;
        for (; b != last_turn; soon.data += soon.row_step) {
            __builtin_prefetch(soon.data, 0, 2);
            UNROLLED (k, TURN_STEPS) STEP(a_rows[i] + k);
            UNROLLED (i, height) a_rows[i] = opaque(a_rows[i] + TURN_STEPS);
        }
        a = a_rows[0];
    } else if (turns) { // a is a transpose, so a_row is 1
        for (; b != last_turn; soon.data += soon.row_step) {
            __builtin_prefetch(soon.data, 0, 2);
            UNROLLED (k, TURN_STEPS) {
                STEP(a + i);
                a = opaque(a + a_step);
            }
        }
    }
#pragma GCC unroll 1
    for (; b != end; a += a_step) STEP(a + i * a_row);

    // a and b have come to their units. After b's is what a's offset has added to each sum.
    if (format == INT16 || format == INT8)
        EACH_SUM (i, v) {
            Words total = as_integers(sums[i][v]);
            if (format == INT8 && A_OFFSET > 0) total -= (Words)load(b + spot.b_step + v * LANES);
            sums[i][v] = __builtin_convertvector((Integers)total, Vector) * a[i * a_row] * load(b + v * LANES);
        }

    if (p->c.columns - spot.left < vectors * LANES || p->c.rows - spot.top < height) {
        real edge[TILE_ROWS][TILE_COLUMNS];
        EACH_SUM (i, v) store(edge[i] + v * LANES, sums[i][v]);
        finish_edge(p, spot.top, height, spot.left, edge);
        return;
    }
    if (p->bias)
        EACH_SUM (i, v) sums[i][v] += load(p->bias + spot.left + v * LANES);
    if (p->plus.data)
        EACH_SUM (i, v) sums[i][v] += load(row(p->plus, spot.top + i) + spot.left + v * LANES);
    real *c = row(p->c, spot.top) + spot.left;
    long c_row = p->c.row_step;
    EACH_SUM (i, v) store(c + i * c_row + v * LANES, sums[i][v]);
}

// A strip is up to TILE_ROWS rows of c. Its rows of a start at `a`.
INLINE void strip(Precision format, int height, const Product *p, long top, const real *a, Panels b, Ahead *ahead) {
    long end = p->symmetric ? MIN(p->c.columns, p->diagonal + top + height) : p->c.columns;
    for (Spot at = {top, 0, a, b.data, b.row_step}; at.left < end; at.left += TILE_COLUMNS, at.b += b.panel_step)
        if (end - at.left > TILE_COLUMNS / 2) tile(format, height, TILE_VECTORS, p, at, ahead);
        else tile(format, height, TILE_VECTORS / 2, p, at, ahead);
}

// The same for a b whose columns lie along memory, read in place: `height` by `vectors` dot products at once.
INLINE void dots(int height, int vectors, const Product *p, long column) {
    Vector sums[TILE_ROWS][4] = {0};
    Matrix a = p->a, b = rows(transposed(p->b), column, vectors);
    long k = 0;
    for (; k + LANES <= a.columns; k += LANES)
        UNROLLED (j, vectors) {
            __builtin_prefetch(row(b, j + vectors) + k);
            UNROLLED (i, height) sums[i][j] += load(row(a, i) + k) * load(row(b, j) + k);
        }
    real totals[TILE_ROWS][4];
    EACH_SUM (i, j) totals[i][j] = add_lanes(sums[i][j]);
    for (int i = 0; i < height; i++)
        for (int j = 0; j < vectors; j++) {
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

// Each height gets its own copy of the loops above.
#define FOR_HEIGHT(height, call)                                                                                       \
    switch (height) {                                                                                                  \
    case 1: call(1); break;                                                                                            \
    case 2: call(2); break;                                                                                            \
    case 3: call(3); break;                                                                                            \
    case 4: call(4); break;                                                                                            \
    case 5: call(5); break;                                                                                            \
    default: call(TILE_ROWS);                                                                                          \
    }
#define DOTS(height) all_dots(height, p)
OUTLINE void strip_of_dots(const Product *p){FOR_HEIGHT(p->c.rows, DOTS)}

// All of c. If a is packed, its strips lie `a_panel_step` apart.
OUTLINE void strips_fp32(const Product *p, long a_panel_step, const Panels *b, Ahead *ahead) {
    for (long top = 0, height; top < p->c.rows; top += height) {
        height = MIN(TILE_ROWS, p->c.rows - top);
        if (!a_panel_step && p->c.rows - top == TILE_ROWS + 2) height = 4; // two rows are too few to keep a core busy
        const real *a = a_panel_step ? p->a.data + top / TILE_ROWS * a_panel_step : row(p->a, top);
#define FP32_STRIP(height) strip(FP32, height, p, top, a, *b, ahead)
        FOR_HEIGHT(height, FP32_STRIP)
    }
}

// A rounded a is a copy of our own, with room to read whole strips.
OUTLINE void strips_narrow(const Product *p, const Panels *b, Ahead *ahead) {
    for (long top = 0; top < p->c.rows; top += p->precision == INT8 ? INT8_ROWS : TILE_ROWS)
        if (p->precision == BF16) strip(BF16, TILE_ROWS, p, top, row(p->a, top), *b, ahead);
        else if (p->precision == INT8) strip(INT8, INT8_ROWS, p, top, row(p->a, top), *b, ahead);
        else strip(INT16, TILE_ROWS, p, top, row(p->a, top), *b, ahead);
}
