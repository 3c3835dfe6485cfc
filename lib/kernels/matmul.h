// The tuned matmul: threads share out c, a block of b is packed to stay in the L2 cache, and strips of a pass
// over it from L1. The order of each sum depends on the sizes alone, never on the threads.
#pragma once
#include "vector.h"
#include <stdatomic.h>

// While `counting_products` is on, every matmul() and thin_matmul(), on any thread, adds its multiply-adds
// (rows x columns x depth) to `products_counted`. Change the flag only outside parallel regions.
static bool counting_products;
static atomic_long products_counted;

INLINE const Product *counted(const Product *p) {
    if (counting_products) products_counted += p->c.rows * p->c.columns * p->a.columns;
    return p;
}

#ifdef DOUBLE
static inline void plain_matmul(Product p); // the gradient check multiplies with model.h's three loops
#define matmul(...) plain_matmul(*counted(&(Product){.c = __VA_ARGS__}))
#define thin_matmul matmul
static void transpose(Matrix to, Matrix from) { copy(to, transposed(from)); }
enum { FAST_INT16 = false };
static Precision finer(Precision precision) { return precision; }
#else
#define thin_matmul(...) multiply_thin(counted(&(Product){.c = __VA_ARGS__}))
#define matmul(...) tuned_matmul(*counted(&(Product){.c = __VA_ARGS__}))
#include "tile.h"
#include <limits.h>

// A packed block of b, and the next on its way in, fit in the L2 cache, which is larger on CPUs with wider vectors.
enum { BLOCK_DEPTH = 192, BLOCK_COLUMNS = VECTOR_BYTES == 64 ? 384 : 256 };

// The product that gives a rectangle of c.
INLINE Product part_of(Product p, long top, long height, long left, long width) {
    p.c = part(p.c, top, height, left, width);
    p.plus = part(p.plus, top, height, left, width);
    p.a = rows(p.a, top, height);
    p.b = columns(p.b, left, width);
    if (p.bias) p.bias += left;
    p.diagonal += top - left;
    return p;
}

// The size of the fewest equal pieces, at most `most` and a multiple of `unit`, that cover `size`.
static long piece_size(long size, long most, long unit) {
    return size <= most ? size : round_up(divide_up(size, divide_up(size, most)), unit);
}

// For a small b that is in the cache: nothing is packed. b must have two more rows that may be read.
INLINE void multiply_in_place(const Product *p) {
    strips_fp32(p, 0, &(Panels){p->b.data, TILE_COLUMNS, p->b.row_step}, NULL);
}

// With one strip, as in generation, b is used once: packing cannot pay, and the time goes to reading b.
static void multiply_strip(Product p) {
    long whole = p.c.columns / TILE_COLUMNS * TILE_COLUMNS;
    Product left = part_of(p, 0, p.c.rows, 0, whole), edge = part_of(p, 0, p.c.rows, whole, p.c.columns - whole);
    multiply_in_place(&left);
    if (edge.c.columns) strips_fp32(&edge, 0, (Panels[]){pack(edge.b, TILE_COLUMNS, SCRATCH_B)}, NULL);
}

static Matrix round_rows(Precision format, Matrix a) {
    long words = divide_up(a.columns, numbers_in_word(format));
    Matrix to = scratch(SCRATCH_A, BLOCK_ROWS, words + 1);
    if (a.row_step == 1) to = transposed(scratch(SCRATCH_A, words + 1, BLOCK_ROWS));
    round_columns(format, transposed(to), transposed(a), true);
    return columns(to, 0, words);
}

// Some rows of a, strip by strip, times a packed block of b.
static void multiply_rows(Product p, Panels b, Ahead *ahead) {
    if (p.precision != FP32) {
        p.a = round_rows(p.precision, p.a);
        strips_narrow(&p, &b, ahead);
    } else if (p.a.column_step != 1 && p.c.columns > 64) { // a transpose that is used often enough to pack
        Panels a = pack(transposed(p.a), TILE_ROWS, SCRATCH_A);
        p.a = (Matrix){a.data, p.a.rows, p.a.columns, 1, TILE_ROWS};
        strips_fp32(&p, a.panel_step, &b, ahead);
    } else strips_fp32(&p, 0, &b, ahead);
}

// What the block of b at row k and column j adds to c; all zeros if there is no such block.
static Product block_of(Product p, long k, long depth, long j, long width) {
    if (j >= p.c.columns) return (Product){0};
    p = part_of(p, 0, p.c.rows, j, MIN(width, p.c.columns - j));
    p.a = columns(p.a, k, MIN(depth, p.a.columns - k));
    p.b = rows(p.b, k, p.a.columns);
    if (k) p.bias = NULL;
    if (k) p.plus = p.c;
    return p;
}

// A task is BLOCK_ROWS rows of a times one block of b.
static Product task_at(Product block, long top) {
    return part_of(block, top, MIN(BLOCK_ROWS, block.c.rows - top), 0, block.c.columns);
}

// Counts of one rectangle's tasks. The gap keeps the next rectangle's out of the same cache line.
typedef struct {
    atomic_long taken, done;
    char gap[2 * CACHE_LINE];
} Tasks;

// Takes the tasks of p in order until none is left, as other threads may be doing too.
static void multiply_blocks(Product p, Tasks *tasks) {
    long most = BLOCK_DEPTH * numbers_in_word(p.precision);
    long depth = piece_size(p.a.columns, most, p.precision == FP32 ? 8 : 64);
    long width = piece_size(p.c.columns, BLOCK_COLUMNS * most / depth, TILE_COLUMNS);
    long task = tasks->taken++, first = 0, count = divide_up(p.c.rows, BLOCK_ROWS);
    for (long j = 0; j < p.c.columns; j += width)
        for (long k = 0; k < p.a.columns; k += depth, first += count) {
            if (task >= first + count) continue;
            bool deepest = k + depth >= p.a.columns;
            Product block = block_of(p, k, depth, j, width);
            Product next = block_of(p, deepest ? 0 : k + depth, depth, deepest ? j + width : j, width);
            Panels b = p.precision == FP32 ? pack(block.b, TILE_COLUMNS, SCRATCH_B) : pack_narrow(p.precision, block.b);
            while (tasks->done < first) sched_yield(); // a helper may still be adding the block before
            for (Ahead ahead[2] = {0}; task < first + count; task = tasks->taken++) {
                long top = (task - first) * BLOCK_ROWS;
                bool in_place = p.a.column_step == 1 && p.precision == FP32; // else a task's rows are read at once
                long soon = top + (in_place ? 2 * TILE_ROWS : BLOCK_ROWS);
                ahead[0] = ahead_of(soon < p.c.rows ? task_at(block, soon).a : task_at(next, 0).a);
                if (task == first + MAX(0, count - 3)) ahead[1] = ahead_of(next.b);
                multiply_rows(task_at(block, top), b, ahead);
                tasks->done++;
            }
        }
}

static void multiply_share(Product p, bool one_strip, Tasks *tasks) {
    if (!one_strip) multiply_blocks(p, tasks);
    else if (tasks->taken++) return;
    else if (p.b.column_step == 1) multiply_strip(p);
    else strip_of_dots(&p);
}

// Each thread takes one rectangle of c, then helps with the next few: cores are seldom equally fast. Of the ways to
// cut, the best leaves a thread the least to multiply and pack; packing a number costs about 24 uses of it. Rows of a
// count for more: the other operations share out rows too, so a cut by rows finds them in the thread's own cache.
static void tuned_matmul(Product p) {
    for (long i = 0; !p.a.columns && i < p.c.rows * p.c.columns; i++) finish(&p, i / p.c.columns, i % p.c.columns, 0);
    if (!p.c.rows || !p.c.columns || !p.a.columns) return;

    long m = p.c.rows, n = p.c.columns, threads = inside_threads() || m * n * p.a.columns < 16384 ? 1 : thread_count();
    bool one_strip = m <= TILE_ROWS && (p.a.column_step == 1 || p.b.column_step == 1);
    if (threads < 2) {
        multiply_share(p, one_strip, &(Tasks){0});
        return;
    }

    long height = m, width = n, least = LONG_MAX;
    for (long down = 1; down <= threads; down++) {
        long h = round_up(divide_up(m, down), p.precision == FP32 ? 2 : TILE_ROWS);
        long w = round_up(divide_up(n, threads / down), TILE_COLUMNS);
        long cost = (h + 24) * w + h * (p.a.column_step == 1 ? 48 : 24);
        if (m <= TILE_ROWS ? down == 1 : cost <= least) {
            least = cost;
            height = h;
            width = w;
        }
    }

    long across = divide_up(n, width), shares = divide_up(m, height) * across;
    SCOPED Tasks *tasks = allocate(shares, sizeof *tasks);
#pragma omp parallel for
    for (long own = 0; own < threads; own++)
        for (long i = own; i < own + MIN(shares, 4); i++) {
            long share = i % shares, top = share / across * height, left = share % across * width;
            Product own_part = part_of(p, top, MIN(height, m - top), left, MIN(width, n - left));
            multiply_share(own_part, one_strip, &tasks[share]);
        }
}

INLINE void multiply_thin(const Product *p) { p->precision == FP32 ? multiply_in_place(p) : tuned_matmul(*p); }
#endif
