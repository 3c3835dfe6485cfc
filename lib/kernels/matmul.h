// The tuned matmul. Threads share out c. A block of b is packed so that it stays in the L2 cache, and a passes over it
// a few rows at a time. The order of each sum depends only on the sizes, never on the number of threads.
//
//   matmul(c, a, b, ...)       takes the fields of a Product
//   thin_matmul(c, a, b, ...)  the same, for a small b that is in the cache: see multiply_in_place()
#pragma once
#include "vector.h"
#include <stdatomic.h>

// While `counting_products` is on, every matmul() and thin_matmul(), on any thread, adds its multiply-adds
// (rows x columns x depth) to `products_counted`. Change the flag only outside parallel regions.
static bool counting_products;
static atomic_long products_counted;

INLINE void count_products(long count) {
    if (counting_products) products_counted += count;
}

INLINE const Product *counted(const Product *p) {
    count_products(p->c.rows * p->c.columns * p->a.columns);
    return p;
}

// If this is set, matmul() calls it in place of the code here.
static void (*replacement_matmul)(Product);

#ifdef DOUBLE
static inline void plain_matmul(Product p); // the gradient check multiplies with model.h's three loops
#define matmul(...) plain_matmul(*counted(&(Product){.c = __VA_ARGS__}))
#define thin_matmul matmul
static void transpose(Matrix to, Matrix from) { copy(to, transposed(from)); }
enum { FAST_INT16 = false };
static Precision finer(Precision precision) { return precision; }
#else
#define matmul(...) (replacement_matmul ? replacement_matmul : tuned_matmul)(*counted(&(Product){.c = __VA_ARGS__}))
#define thin_matmul(...) multiply_thin(counted(&(Product){.c = __VA_ARGS__}))
#include "dots.h"
#include <limits.h>

// A packed block of b and the next block both fit in the L2 cache, which is larger on CPUs with wider vectors.
enum { BLOCK_DEPTH = 192, BLOCK_COLUMNS = VECTOR_BYTES == 64 ? 384 : 256 };

// The product that gives a rectangle of c.
static Product part_of(Product p, long top, long height, long left, long width) {
    p.c = part(p.c, top, height, left, width);
    p.plus = part(p.plus, top, height, left, width);
    p.a = rows(p.a, top, height);
    p.b = columns(p.b, left, width);
    if (p.bias) p.bias += left;
    p.diagonal += top - left;
    return p;
}

// ---- Without packing ------------------------------------------------------------------------------------------------

// Tiles read b where it is. They read whole vectors past its last column, so two more rows of b must be readable.
INLINE void multiply_in_place(const Product *p) {
    strips_fp32(p, 0, &(Panels){p->b.data, TILE_COLUMNS, p->b.row_step}, NULL);
}

// When c is a single strip, each number of b is used only once, so packing cannot pay. Only b's ragged edge is packed,
// because a tile would read past it.
static void multiply_strip(Product p) {
    long whole = p.c.columns / TILE_COLUMNS * TILE_COLUMNS;
    Product left = part_of(p, 0, p.c.rows, 0, whole), edge = part_of(p, 0, p.c.rows, whole, p.c.columns - whole);
    multiply_in_place(&left);
    if (edge.c.columns) {
        Panels packed = pack(edge.b);
        strips_fp32(&edge, 0, &packed, NULL);
    }
}

// ---- Block by block -------------------------------------------------------------------------------------------------

// Returns a's rows as words, in scratch memory. Each row's scale is in the column after the last.
static Matrix round_rows(Precision format, Matrix a) {
    long words = divide_up(a.columns, numbers_in_word(format));
    Matrix to = scratch(SCRATCH_A, BLOCK_ROWS, words + 1);
    if (a.row_step == 1) to = transposed(scratch(SCRATCH_A, words + 1, BLOCK_ROWS));
    round_columns(format, transposed(to), transposed(a), true);
    return columns(to, 0, words);
}

// Up to BLOCK_ROWS rows of a, times a packed block of b.
static void multiply_rows(Product p, Panels b, PrefetchQueue *queue) {
    if (p.precision != FP32) {
        p.a = round_rows(p.precision, p.a);
        strips_narrow(&p, &b, queue);
    } else if (p.a.column_step != 1 && p.c.columns > 64) { // a is a transpose, and is read often enough to be packed
        Panels a = pack_rows(transposed(p.a), TILE_ROWS, SCRATCH_A);
        p.a = (Matrix){a.data, p.a.rows, p.a.columns, 1, TILE_ROWS};
        strips_fp32(&p, a.panel_step, &b, queue);
    } else {
        strips_fp32(&p, 0, &b, queue);
    }
}

// The product of the block of b that starts at row k and column j. Past b's last column it is an empty product.
static Product block_of(Product p, long k, long depth, long j, long width) {
    if (j >= p.c.columns) return (Product){0};
    p = part_of(p, 0, p.c.rows, j, MIN(width, p.c.columns - j));
    p.a = columns(p.a, k, MIN(depth, p.a.columns - k));
    p.b = rows(p.b, k, p.a.columns);
    if (k > 0) { // it adds to what the blocks above it have left in c
        p.bias = NULL;
        p.plus = p.c;
    }
    return p;
}

// A task is BLOCK_ROWS rows of a, from `top` on, times one block of b.
static long task_height(const Product *block, long top) { return MIN(BLOCK_ROWS, block->c.rows - top); }

// How many of one rectangle's tasks have been taken and finished, by all threads.
typedef struct {
    atomic_long taken, done;
    char padding[2 * CACHE_LINE]; // keeps the next rectangle's counts out of this cache line
} Tasks;

// Cuts `size` into as few equal pieces as it can, of at most `most` each, and rounds their size up to a multiple.
static long piece_size(long size, long most, long multiple) {
    if (size <= most) return size;
    long pieces = divide_up(size, most);
    return round_up(divide_up(size, pieces), multiple);
}

// The rows of a to prefetch during the task at `top`. Rounding or packing reads all of a task's rows at its start, so
// then they are the next task's. Rows that are read in place are prefetched two strips before their use.
static Matrix upcoming_rows(const Product *block, const Product *next_block, long top) {
    bool in_place = block->a.column_step == 1 && block->precision == FP32;
    long first = top + (in_place ? 2 * TILE_ROWS : BLOCK_ROWS);
    if (first < block->c.rows) return rows(block->a, first, task_height(block, first));
    return rows(next_block->a, 0, task_height(next_block, 0));
}

// Takes p's tasks in order until none is left. Other threads may be taking them too.
static void multiply_blocks(Product p, Tasks *tasks) {
    long most_depth = BLOCK_DEPTH * numbers_in_word(p.precision);
    long depth = piece_size(p.a.columns, most_depth, p.precision == FP32 ? 8 : 64);
    long width = piece_size(p.c.columns, BLOCK_COLUMNS * most_depth / depth, TILE_COLUMNS);
    long tasks_per_block = divide_up(p.c.rows, BLOCK_ROWS), task = tasks->taken++, end = 0;
    for (long j = 0; j < p.c.columns; j += width)
        for (long k = 0; k < p.a.columns; k += depth) {
            long first = end; // this block's tasks are numbered from `first` up to `end`
            end += tasks_per_block;
            if (task >= end) continue;

            bool deepest = k + depth >= p.a.columns;
            Product block = block_of(p, k, depth, j, width);
            Product next = block_of(p, deepest ? 0 : k + depth, depth, deepest ? j + width : j, width);
            Panels b = p.precision == FP32 ? pack(block.b) : pack_narrow(p.precision, block.b);
            while (tasks->done < first) sched_yield(); // another thread may still be adding the previous block to c

            PrefetchQueue queue = {0};
            for (; task < end; task = tasks->taken++) {
                long top = (task - first) * BLOCK_ROWS;
                queue.a = all_lines_of(upcoming_rows(&block, &next, top));
                if (task == MAX(first, end - 3)) queue.b = all_lines_of(next.b); // during the last three tasks
                multiply_rows(part_of(block, top, task_height(&block, top), 0, block.c.columns), b, &queue);
                tasks->done++;
            }
        }
}

// ---- Threads --------------------------------------------------------------------------------------------------------

// Does what is left of one rectangle of c. A single strip is a single task.
static void multiply_rectangle(Product p, bool one_strip, Tasks *tasks) {
    if (!one_strip) {
        multiply_blocks(p, tasks);
        return;
    }
    bool is_taken = tasks->taken++ > 0;
    if (is_taken) return;
    if (p.b.column_step == 1) multiply_strip(p);
    else strip_of_dots(&p);
}

typedef struct {
    long height, width;
} Rectangle;

// The size of each thread's rectangle of c: of all grids, the one that leaves a thread the least to multiply and pack.
// Packing a number costs about as much as 24 multiply-adds with it. A contiguous row of a is charged double, to favour
// a cut by rows: the other operations share out rows too, so such a cut finds them in the thread's own cache.
static Rectangle rectangle_for(const Product *p, long threads) {
    enum { PACKING_COST = 24 };
    long row_cost = p->a.column_step == 1 ? 2 * PACKING_COST : PACKING_COST, least_cost = LONG_MAX;
    long most_down = p->c.rows <= TILE_ROWS ? 1 : threads; // one strip is not cut by rows
    Rectangle best = {p->c.rows, p->c.columns};
    for (long down = 1; down <= most_down; down++) {
        long height = round_up(divide_up(p->c.rows, down), p->precision == FP32 ? 2 : TILE_ROWS);
        long width = round_up(divide_up(p->c.columns, threads / down), TILE_COLUMNS);
        long cost = height * width + PACKING_COST * width + row_cost * height;
        if (cost <= least_cost) {
            least_cost = cost;
            best = (Rectangle){height, width};
        }
    }
    return best;
}

// Each thread computes one rectangle of c, and then helps with the next three, because cores are seldom equally fast.
static void tuned_matmul(Product p) {
    long m = p.c.rows, n = p.c.columns, depth = p.a.columns;
    if (!m || !n) return;
    if (!depth) {
        for (long i = 0; i < m; i++)
            for (long j = 0; j < n; j++) finish_element(&p, i, j, 0);
        return;
    }

    bool one_strip = m <= TILE_ROWS && (p.a.column_step == 1 || p.b.column_step == 1);
    bool worth_threads = m * n * depth >= 16384 && !inside_threads();
    long threads = worth_threads ? thread_count() : 1;
    if (threads < 2) {
        multiply_rectangle(p, one_strip, &(Tasks){0});
        return;
    }

    Rectangle size = rectangle_for(&p, threads);
    long across = divide_up(n, size.width), count = divide_up(m, size.height) * across;
    SCOPED Tasks *tasks = allocate(count, sizeof *tasks);
#pragma omp parallel for
    for (long own = 0; own < threads; own++)
        for (long i = own; i < own + MIN(count, 4); i++) {
            long number = i % count, top = number / across * size.height, left = number % across * size.width;
            Product rectangle = part_of(p, top, MIN(size.height, m - top), left, MIN(size.width, n - left));
            multiply_rectangle(rectangle, one_strip, &tasks[number]);
        }
}

INLINE void multiply_thin(const Product *p) {
    if (p->precision == FP32) multiply_in_place(p);
    else tuned_matmul(*p); // rounding needs packing
}
#endif
