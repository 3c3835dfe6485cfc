// The tuned matmul. Threads share out c. A block of b is packed so that it stays in the L2 cache, and a passes over it
// a few rows at a time. The order of each sum depends only on the sizes, never on the number of threads.
//
// matmul(c, a, b, ...) takes the fields of a Product.
#pragma once
#include "rows.h"
#include <stdatomic.h>

// While `counting_products` is on, every matmul(), on any thread, adds its multiply-adds
// (rows x columns x depth) to `products_counted`. Change the flag only outside parallel regions.
static bool counting_products;
static atomic_long products_counted;

INLINE void count_products(long count) {
    if (counting_products) products_counted += count;
}

// The same as three loops, in `real`. The gradient check multiplies with it, and the tuned matmul is tested against it.
static inline void plain_matmul(Product p) {
    count_products(p.c.rows * p.c.columns * p.a.columns);
    add_column_sums(p.a_sums, transposed(p.a));
#pragma omp parallel for
    for (long i = 0; i < p.c.rows; i++)
        for (long j = 0; j < p.c.columns; j++) {
            real total = (p.bias ? p.bias[j] : 0) + (p.plus.data ? *at(p.plus, i, j) : 0);
            for (long k = 0; k < p.a.columns; k++) total += *at(p.a, i, k) * *at(p.b, k, j);
            *at(p.c, i, j) = total;
        }
}

#define matmul(...) tuned_matmul((Product){.c = __VA_ARGS__})

#ifdef DOUBLE
#define tuned_matmul plain_matmul
static void transpose(Matrix to, Matrix from) { copy(to, transposed(from)); }
enum { FAST_INT16 = false };
static Precision finer(Precision precision) { return precision; }
#else
#include "dots.h"
#include <limits.h>

// A packed block of b and the next block both fit in the L2 cache, which is larger on CPUs with wider vectors.
// Wider blocks need fewer passes over a. Where a is prepared, those cost little, and narrow ones are better prefetched.
enum { BLOCK_DEPTH = 192, NARROW_BLOCK = 256, WIDE_BLOCK = VECTOR_BYTES == 64 ? 384 : NARROW_BLOCK };

// The product that gives a rectangle of c.
static Product part_of(Product p, long top, long height, long left, long width) {
    p.c = part(p.c, top, height, left, width);
    p.plus = part(p.plus, top, height, left, width);
    p.a = rows(p.a, top, height);
    p.b = columns(p.b, left, width);
    if (p.bias) p.bias += left;
    if (p.a_sums) p.a_sums = left ? NULL : p.a_sums + top; // only one part sums a row
    p.diagonal += top - left;
    return p;
}

// ---- Without packing ------------------------------------------------------------------------------------------------

// When c is a single strip, each number of b is used only once, so packing cannot pay. Only b's ragged edge is packed,
// because a tile would read past it.
static void multiply_strip(Product p) {
    long whole = p.c.columns / TILE_COLUMNS * TILE_COLUMNS;
    Product left = part_of(p, 0, p.c.rows, 0, whole), edge = part_of(p, 0, p.c.rows, whole, p.c.columns - whole);
    strips_fp32(&left, 0, &(Panels){p.b.data, TILE_COLUMNS, p.b.row_step}, NULL);
    if (edge.c.columns) {
        Panels packed = pack(FP32, edge.b);
        strips_fp32(&edge, 0, &packed, NULL);
    }
}

// ---- Blocks ---------------------------------------------------------------------------------------------------------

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
static Matrix task_rows(Matrix a, long top) { return rows(a, top, MIN(BLOCK_ROWS, a.rows - top)); }

// Cuts `size` into as few equal pieces as it can, of at most `most` each, and rounds their size up to a multiple.
static long piece_size(long size, long most, long multiple) {
    if (size <= most) return size;
    return round_up(divide_up(size, divide_up(size, most)), multiple);
}

// How deep a block is, and how wide.
static long block_depth(const Product *p) {
    return piece_size(p->a.columns, BLOCK_DEPTH * numbers_in_word(p->precision), p->precision == FP32 ? 8 : 64);
}

static long block_width(const Product *p, long width, bool a_is_prepared) {
    long words = (a_is_prepared ? NARROW_BLOCK : WIDE_BLOCK) * BLOCK_DEPTH;
    return piece_size(width, words * numbers_in_word(p->precision) / block_depth(p), TILE_COLUMNS);
}

// ---- Preparing an operand once --------------------------------------------------------------------------------------

// Room for `height` rounded rows of a, each with `size` words, laid out as a is.
static Matrix room_like(Matrix a, real *memory, long height, long size) {
    if (a.row_step == 1) return (Matrix){memory, height, size, 1, padded(height)};
    return (Matrix){memory, height, size, padded(size), 1};
}

// Rounds up to BLOCK_ROWS rows of a. Each row's scale is in the column after its last word.
static void round_rows(Matrix to, const Product *p) {
    to.columns = words_for(p->precision, p->a.columns) + 1;
    round_columns(p->precision, transposed(to), transposed(p->a), p->dithered ? AS_DITHERED_A : AS_A);
}

// Every block of b needs the rows of a rounded, and every thread that has rows of c needs b packed. So that this is not
// done again and again, all threads first do it together, for an operand that is small enough to stay in the cache.
// What is not prepared is absent. The blocks of the depth lie side by side.
typedef struct {
    Matrix a, b;         // a row for each row of a, and for each panel of b
    long a_step, b_step; // the columns that one block takes
} Prepared;

enum { MOST_PREPARED = 1 << 19 }; // words of one operand

static Prepared room_to_prepare(const Product *p, bool repeats_a, bool repeats_b) {
    long depth = block_depth(p), count = divide_up(p->a.columns, depth), height = p->c.rows + TILE_ROWS;
    long a_step = padded(words_for(p->precision, depth) + 1), b_step = panel_size(p->precision, depth);
    long a_width = count * a_step, b_width = count * b_step, panels = divide_up(p->c.columns, TILE_COLUMNS);
    long a_size = padded(height) * padded(a_width), b_size = panels * b_width;
    if (!repeats_a || a_size > MOST_PREPARED || p->precision == FP32) a_size = 0;
    if (!repeats_b || b_size > MOST_PREPARED) b_size = 0;

    Prepared ready = {.a_step = a_step, b_step};
    real *memory = scratch(SCRATCH_KERNELS_SHARED, 1, a_size + b_size).data;
    if (a_size) ready.a = room_like(p->a, memory, height, a_width);
    if (b_size) ready.b = (Matrix){memory + a_size, panels, b_width, b_width, 1};
    return ready;
}

// What is prepared of a block of the depth, from row `top` of a and column `left` of b on.
static Prepared prepared_from(Prepared ready, long top, long left, long block) {
    ready.a = part(ready.a, top, ready.a.rows - top, block * ready.a_step, ready.a_step);
    ready.b = part(ready.b, left / TILE_COLUMNS, 0, block * ready.b_step, ready.b_step);
    return ready;
}

// Takes pieces until none is left, and then waits for those that other threads have taken.
static void prepare(const Product *p, Prepared ready, Tasks *tasks) {
    long depth = block_depth(p), of_a = ready.a.data ? divide_up(p->c.rows, BLOCK_ROWS) : 0;
    long in_block = of_a + ready.b.rows, pieces = in_block * divide_up(p->a.columns, depth);
    if (!pieces) return;
    for (long piece; (piece = tasks->taken++) < pieces; tasks->done++) {
        long k = piece / in_block, top = piece % in_block * BLOCK_ROWS, panel = piece % in_block - of_a;
        Product block = block_of(*p, k * depth, depth, MAX(0, panel) * TILE_COLUMNS, TILE_COLUMNS);
        if (panel >= 0) {
            pack_into(prepared_from(ready, 0, panel * TILE_COLUMNS, k).b, p->precision, block.b);
        } else {
            block.a = task_rows(block.a, top);
            round_rows(rows(prepared_from(ready, 0, 0, k).a, top, BLOCK_ROWS), &block);
        }
    }
    while (tasks->done < pieces) sched_yield();
}

// ---- Block by block -------------------------------------------------------------------------------------------------

// Up to BLOCK_ROWS rows of a, times a packed block of b. `rounded` has those rows if they are prepared.
static void multiply_rows(Product p, Matrix rounded, Panels b, PrefetchQueue *queue) {
    if (p.a_sums) add_rows(p.a_sums, transposed(p.a));
    if (p.precision != FP32) {
        long words = words_for(p.precision, p.a.columns);
        if (!rounded.data) {
            rounded = room_like(p.a, scratch(SCRATCH_A, BLOCK_ROWS, words + 1).data, BLOCK_ROWS, words + 1);
            round_rows(rounded, &p);
        }
        p.a = columns(rounded, 0, words);
        strips_narrow(&p, &b, queue);
    } else if (p.a.column_step != 1 && p.c.columns > 64) { // a is a transpose, and is read often enough to be packed
        Matrix a = scratch(SCRATCH_A, BLOCK_ROWS / TILE_ROWS, p.a.columns * TILE_ROWS);
        pack_rows(a, transposed(p.a), TILE_ROWS);
        p.a = (Matrix){a.data, p.a.rows, p.a.columns, 1, TILE_ROWS};
        strips_fp32(&p, a.row_step, &b, queue);
    } else {
        strips_fp32(&p, 0, &b, queue);
    }
}

// The rows of a to prefetch during the task at `top`. Rounding or packing reads all of a task's rows at its start, so
// then they are the next task's. Rows that are read in place are prefetched two strips before their use.
static Matrix upcoming_rows(const Product *block, const Product *next_block, long top) {
    bool in_place = block->a.column_step == 1 && block->precision == FP32;
    long first = top + (in_place ? 2 * TILE_ROWS : BLOCK_ROWS);
    return first < block->c.rows ? task_rows(block->a, first) : task_rows(next_block->a, 0);
}

// Takes p's tasks in order until none is left. Other threads may be taking them too.
static void multiply_blocks(Product p, Prepared prepared, Tasks *tasks) {
    long depth = block_depth(&p), width = block_width(&p, p.c.columns, prepared.a.data);
    long tasks_per_block = divide_up(p.c.rows, BLOCK_ROWS), task = tasks->taken++, end = 0;
    for (long j = 0; j < p.c.columns; j += width)
        for (long k = 0; k < p.a.columns; k += depth) {
            long first = end; // this block's tasks are numbered from `first` up to `end`
            end += tasks_per_block;
            if (task >= end) continue;

            Product block = block_of(p, k, depth, j, width);
            Product next = k + depth < p.a.columns ? block_of(p, k + depth, depth, j, width)
                                                   : block_of(p, 0, depth, j + width, width);
            Prepared ready = prepared_from(prepared, 0, j, k / depth);
            Panels b = ready.b.data ? panels_in(ready.b) : pack(p.precision, block.b);
            while (tasks->done < first) sched_yield(); // another thread may still be adding the previous block to c

            PrefetchQueue queue = {0};
            for (; task < end; task = tasks->taken++) {
                long top = (task - first) * BLOCK_ROWS;
                queue.a = all_lines_of(ready.a.data ? task_rows(ready.a, top + BLOCK_ROWS)
                                                    : upcoming_rows(&block, &next, top));
                if (task == MAX(first, end - 4) && !ready.b.data)
                    queue.b = all_lines_of(next.b); // during the last four tasks
                Product own = part_of(block, top, task_rows(block.a, top).rows, 0, block.c.columns);
                multiply_rows(own, rows(ready.a, top, BLOCK_ROWS), b, &queue);
                tasks->done++;
            }
        }
}

// ---- Threads --------------------------------------------------------------------------------------------------------

// Does what is left of one rectangle of c. A single strip is a single task.
static void multiply_rectangle(Product p, Prepared prepared, bool one_strip, Tasks *tasks) {
    if (!one_strip) {
        multiply_blocks(p, prepared, tasks);
    } else if (tasks->taken++ == 0) {
        if (p.a_sums) add_rows(p.a_sums, transposed(p.a));
        if (p.b.column_step == 1) multiply_strip(p);
        else strip_of_dots(&p);
    }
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
    count_products(m * n * depth);
    if (p.precision == MIXED) p.precision = AT_LEAST_16_BITS;
    if (SUMS_IN_16_BITS && depth < 32) p.precision = finer(p.precision); // too few terms to even out b's coarser steps
    if (!m || !n) return;
    if (!depth) { // the tiles read nothing, and write bias + plus
        strips_fp32(&p, 0, &(Panels){p.c.data}, NULL);
        return;
    }

    bool one_strip = m <= TILE_ROWS && (p.a.column_step == 1 || p.b.column_step == 1);
    bool worth_threads = m * n * depth >= 16384 && !inside_threads();
    long threads = worth_threads ? thread_count() : 1;
    Rectangle size = rectangle_for(&p, threads);
    long across = divide_up(n, size.width), count = divide_up(m, size.height) * across;
    bool repeats_a = block_width(&p, size.width, false) < n, repeats_b = size.height < m;
    Prepared prepared = one_strip ? (Prepared){0} : room_to_prepare(&p, repeats_a, repeats_b);
    Tasks preparing = {0};
    if (threads < 2) {
        prepare(&p, prepared, &preparing);
        multiply_rectangle(p, prepared, one_strip, &(Tasks){0});
        return;
    }

    SCOPED Tasks *tasks = allocate(count, sizeof *tasks);
#pragma omp parallel for
    for (long own = 0; own < threads; own++) {
        prepare(&p, prepared, &preparing);
        for (long i = own; i < own + MIN(count, 4); i++) {
            long number = i % count, top = number / across * size.height, left = number % across * size.width;
            Product rectangle = part_of(p, top, MIN(size.height, m - top), left, MIN(size.width, n - left));
            multiply_rectangle(rectangle, prepared_from(prepared, top, left, 0), one_strip, &tasks[number]);
        }
    }
}

#endif
