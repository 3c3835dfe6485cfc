// The tuned matmul. It takes b a block at a time. The threads pack the block into panels, and then share out the rows
// of c. The order of each sum depends only on the sizes, never on the number of threads.
//
// matmul(c, a, b, ...) takes the fields of a Product.
#pragma once
#include "product.h"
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

// A block is so many words deep, and small enough to stay in the cache.
enum { BLOCK_DEPTH = 192, BLOCK_WORDS = 1 << 18 };

// ---- Tasks, which the threads share out -----------------------------------------------------------------------------

typedef struct {
    Product p;
    long threads;
    long tasks;    // into which c is cut
    Matrix panels; // a row for each
} Work;

static void share_tasks(const Work *work, long count, void (*task)(const Work *, long)) {
    if (work->threads > 1)
        IN_PARALLEL (n, count) task(work, n);
    else
        for (long n = 0; n < count; n++) task(work, n);
}

// Where c has only a few rows, each number of b is used only once, so packing cannot pay. Only b's ragged edge is
// packed, because a tile would read past it.
static void multiply_in_place(const Work *work, long task) {
    long width = round_up(divide_up(work->p.c.columns, work->tasks), TILE_COLUMNS);
    Product p = some_columns(work->p, task * width, width);
    if (p.a_sums) add_rows(p.a_sums, transposed(p.a));
    if (p.b.column_step != 1) strip_of_dots(&p);
    else
        for (long left = 0; left < p.c.columns; left += TILE_COLUMNS) {
            Product panel = some_columns(p, left, TILE_COLUMNS);
            if (panel.c.columns < TILE_COLUMNS) panel.b = pack(scratch(SCRATCH_B, p.b.rows, TILE_COLUMNS).data, &panel);
            multiply_panel(&panel);
        }
}

static void pack_panel(const Work *work, long n) {
    pack(row(work->panels, n), (Product[]){some_columns(work->p, n * TILE_COLUMNS, TILE_COLUMNS)});
}

// Up to BLOCK_ROWS rows of a are rounded, and stay in the cache while every panel passes by them.
static void multiply_rows(const Work *work, long task) {
    long unit = work->p.precision == INT8 ? INT8_ROWS : TILE_ROWS; // rows that are best kept together
    if (work->p.a.row_step == 1) unit = ROUNDING_GROUP;
    long units = divide_up(work->p.c.rows, unit);
    long top = units * task / work->tasks * unit, end = units * (task + 1) / work->tasks * unit;
    Product p = some_rows(work->p, top, end - top);
    if (p.a_sums) add_rows(p.a_sums, transposed(p.a));
    if (p.precision != FP32) p.a = rounded_rows(&p);

    for (long n = 0; n < work->panels.rows; n++) {
        Product panel = some_columns(p, n * TILE_COLUMNS, TILE_COLUMNS);
        panel.b = (Matrix){row(work->panels, n), .row_step = TILE_COLUMNS};
        multiply_panel(&panel);
    }
}

// Cuts `size` into as few equal pieces as it can, of at most `most` each, and rounds their size up to a multiple.
static long piece_size(long size, long most, long multiple) {
    if (size <= most) return size;
    return round_up(divide_up(size, divide_up(size, most)), multiple);
}

static void tuned_matmul(Product p) {
    long m = p.c.rows, n = p.c.columns, terms = p.a.columns;
    count_products(m * n * terms);
    if (!m || !n) return;
    bool is_strip = m <= TILE_ROWS && (p.a.column_step == 1 || p.b.column_step == 1);
    if (p.precision == MIXED) p.precision = AT_LEAST_16_BITS;
    if (SUMS_IN_16_BITS && terms < 32) p.precision = finer(p.precision); // too few to even out b's coarser steps
    if (is_strip || !terms) p.precision = FP32;

    Work work = {p, m * n * terms >= 16384 && !inside_threads() ? thread_count() : 1};
    work.tasks = is_strip ? work.threads : round_up(divide_up(m, BLOCK_ROWS), work.threads);
    if (is_strip) {
        share_tasks(&work, work.tasks, multiply_in_place);
        return;
    }

    terms = MAX(1, terms); // with none, the tiles still write bias + plus
    long depth = piece_size(terms, BLOCK_DEPTH * numbers_in_word(p.precision), p.precision == FP32 ? 8 : 64);
    long words = words_for(p.precision, depth) + 2, width = piece_size(n, BLOCK_WORDS / words, TILE_COLUMNS);
    for (long left = 0; left < n; left += width)
        for (long k = 0; k < terms; k += depth) {
            work.p = some_terms(some_columns(p, left, width), k, depth);
            work.panels =
                scratch(SCRATCH_KERNELS_SHARED, divide_up(work.p.c.columns, TILE_COLUMNS), words * TILE_COLUMNS);
            share_tasks(&work, work.panels.rows, pack_panel);
            share_tasks(&work, work.tasks, multiply_rows);
        }
}

#endif
