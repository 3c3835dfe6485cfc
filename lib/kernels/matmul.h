// The tuned matmul: threads own blocks of c, a block of b is packed to stay in the L2 cache, and strips of a pass
// over it from L1. The order of each sum depends on the sizes alone, never on the threads.
#pragma once
#include "tile.h"
#include <limits.h>

// A packed block of b takes about half of the L2 cache, which is larger on CPUs with wider vectors.
enum { BLOCK_DEPTH = 256, BLOCK_COLUMNS = VECTOR_BYTES == 64 ? 384 : 256, BLOCK_ROWS = 8 * TILE_ROWS };

static bool multiply_in_bf16; // round a and b to bf16; sums stay fp32

#ifdef __clang__
#define SHUFFLE(x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
#define SHUFFLE(x, y, ...) __builtin_shuffle(x, y, (int __attribute__((vector_size(16)))){__VA_ARGS__})
#endif

INLINE void transpose_4x4(real *to, long to_step, const real *from, long from_step) {
    Quad x[4], y[4];
    UNROLLED (i, 4) x[i] = *(const Quad *)(from + i * from_step);
    y[0] = SHUFFLE(x[0], x[1], 0, 4, 1, 5), y[1] = SHUFFLE(x[0], x[1], 2, 6, 3, 7);
    y[2] = SHUFFLE(x[2], x[3], 0, 4, 1, 5), y[3] = SHUFFLE(x[2], x[3], 2, 6, 3, 7);
    x[0] = SHUFFLE(y[0], y[2], 0, 1, 4, 5), x[1] = SHUFFLE(y[0], y[2], 2, 3, 6, 7);
    x[2] = SHUFFLE(y[1], y[3], 0, 1, 4, 5), x[3] = SHUFFLE(y[1], y[3], 2, 3, 6, 7);
    UNROLLED (i, 4) *(Quad *)(to + i * to_step) = x[i];
}

// Copies m into panels of `width` columns, each of which is then read straight through.
INLINE Panels pack(Matrix m, long width, int slot) {
    Matrix panels = scratch(slot, divide_up(m.columns, width), m.rows * width);
    long whole = m.columns / width, packed_rows = m.rows;
    if (m.column_step == 1) {
        for (long k = 0; k < m.rows; k++)
            for (long n = 0; n < whole; n++) {
                __builtin_prefetch(row(m, k + 8) + n * width);
                memcpy(row(panels, n) + k * width, row(m, k) + n * width, width * sizeof(real));
            }
    } else {
        packed_rows = width % 4 ? 0 : m.rows / 4 * 4;
        for (long j = 0; j < whole * width; j += 4)
            for (long k = 0; k < packed_rows; k += 4) {
                __builtin_prefetch(at(m, k & -16, j + 4 + k / 4 % 4));
                transpose_4x4(row(panels, j / width) + k * width + j % width, width, at(m, k, j), m.column_step);
            }
    }
    for (long n = 0; n < panels.rows; n++) // the ragged edges
        for (long k = n < whole ? packed_rows : 0; k < m.rows; k++) {
            real *to = row(panels, n) + k * width;
            memset(to, 0, width * sizeof(real));
            for (long j = 0; j < MIN(width, m.columns - n * width); j++) to[j] = *at(m, k, n * width + j);
        }
    return (Panels){panels.data, panels.row_step, width};
}

// The product that gives a rectangle of c.
INLINE Product part_of(Product p, long top, long height, long left, long width) {
    return (Product){columns(rows(p.c, top, height), left, width), rows(p.a, top, height), columns(p.b, left, width),
                     p.bias ? p.bias + left : NULL, columns(rows(p.plus, top, height), left, width)};
}

// The size of the fewest equal pieces, at most `most` and a multiple of `unit`, that cover `size`.
static long piece_size(long size, long most, long unit) {
    return round_up(divide_up(size, divide_up(size, most)), unit);
}

// With one strip, as in generation, b is used once: packing cannot pay, and the time goes to reading b.
static void multiply_strip(Product p) {
    long whole = p.c.columns / TILE_COLUMNS * TILE_COLUMNS;
    Product left = part_of(p, 0, p.c.rows, 0, whole), edge = part_of(p, 0, p.c.rows, whole, p.c.columns - whole);
    strip_fp32(&left, (Panels){p.b.data, TILE_COLUMNS, p.b.row_step});
    if (edge.c.columns) strip_fp32(&edge, pack(edge.b, TILE_COLUMNS, SCRATCH_B));
}

static void multiply_block(Product p) {
    bool bf16 = multiply_in_bf16;
    long depth = piece_size(p.a.columns, bf16 ? 2 * BLOCK_DEPTH : BLOCK_DEPTH, 8);
    for (long k = 0; k < p.a.columns; k += depth, p.bias = NULL, p.plus = p.c) {
        Matrix b = rows(p.b, k, MIN(depth, p.a.columns - k));
        Panels panels = pack(bf16 ? pair_rows(b, SCRATCH_PAIRS) : b, TILE_COLUMNS, SCRATCH_B);
        for (long top = 0; top < p.c.rows; top += BLOCK_ROWS) {
            Product block = part_of(p, top, MIN(BLOCK_ROWS, p.c.rows - top), 0, p.c.columns);
            block.a = columns(block.a, k, b.rows);
            if (bf16) block.a = transposed(pair_rows(transposed(block.a), SCRATCH_PAIRS));
            bool packs_a = block.a.column_step != 1 && p.c.columns > 64; // if it is used often enough
            Panels strips = packs_a ? pack(transposed(block.a), TILE_ROWS, SCRATCH_A) : (Panels){0};
            for (long i = 0; i < block.c.rows; i += TILE_ROWS) {
                Product strip = part_of(block, i, MIN(TILE_ROWS, block.c.rows - i), 0, p.c.columns);
                if (packs_a)
                    strip.a = (Matrix){(real *)strips.data + i / TILE_ROWS * strips.panel_step, strip.c.rows,
                                       block.a.columns, 1, TILE_ROWS};
                (bf16 ? strip_bf16 : strip_fp32)(&strip, panels);
            }
        }
    }
}

static void multiply_share(const Product *p, long top, long height, long left, long width) {
    height = MIN(height, p->c.rows - top), width = MIN(width, p->c.columns - left);
    Product share = part_of(*p, top, height, left, width);
    if (p->c.rows <= TILE_ROWS && p->b.column_step == 1) multiply_strip(share);
    else if (p->c.rows <= TILE_ROWS && p->a.column_step == 1) strip_of_dots(&share);
    else {
        long depth = piece_size(p->a.columns, BLOCK_DEPTH, 8);
        long piece = piece_size(width, BLOCK_COLUMNS * BLOCK_DEPTH / depth, TILE_COLUMNS);
        for (long j = 0; j < width; j += piece) multiply_block(part_of(share, 0, height, j, MIN(piece, width - j)));
    }
}

// Each thread takes one rectangle of c. Of the ways to cut, the best leaves a thread the least to multiply and pack;
// packing a number costs about 8 uses of it. Rows of a count for more: the other operations share out rows too, so a
// cut by rows finds them in the thread's own cache.
static void tuned_matmul(Product p) {
    long m = p.c.rows, n = p.c.columns, threads = inside_threads() || m * n * p.a.columns < 16384 ? 1 : thread_count();
    if (threads == 1) {
        multiply_share(&p, 0, m, 0, n);
        return;
    }
    long height = 0, width = 0, least = LONG_MAX;
    for (long down = 1; down <= threads; down++) {
        long h = round_up(divide_up(m, down), 2), w = round_up(divide_up(n, threads / down), TILE_COLUMNS);
        long cost = (h + 8) * w + h * (p.a.column_step == 1 ? 48 : 8);
        if (m <= TILE_ROWS ? down == 1 : cost <= least) least = cost, height = h, width = w;
    }
#pragma omp parallel for collapse(2)
    for (long top = 0; top < m; top += height)
        for (long left = 0; left < n; left += width) multiply_share(&p, top, height, left, width);
}
