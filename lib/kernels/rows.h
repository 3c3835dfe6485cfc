// Helpers for loops in which the threads share out the rows of a matrix.
#pragma once
#include "vector.h"
#include <stdatomic.h>

// IN_PARALLEL (i, count) is `#pragma omp parallel for` over i from 0 to count - 1. As there, each thread starts with an
// equal share, so it finds the same rows in its cache from loop to loop. But cores are seldom equally fast, so a thread
// that has finished goes on to take what the others have left.
#ifdef _OPENMP
typedef struct {
    atomic_long (*taken)[CACHE_LINE]; // of each thread's share; the counts lie far apart, in cache lines of their own
    long iterations, threads;
} Loop;

static Loop share_out(long count) {
    return (Loop){allocate(thread_count(), sizeof(long[CACHE_LINE])), count, thread_count()};
}

// The next iterations of a share, up to an eighth of it; {0} if there are none.
static Range take_some(Loop loop, long share) {
    long start = loop.iterations * share / loop.threads, end = loop.iterations * (share + 1) / loop.threads;
    atomic_long *taken = loop.taken[share];
    if (start + *taken >= end) return (Range){0}; // to look does not take the cache line from its owner
    long step = divide_up(end - start, 8), first = start + atomic_fetch_add(taken, step);
    return (Range){first, MIN(first + step, end)};
}

// clang-format off
#define IN_PARALLEL(i, count)                                                                                          \
    for (SCOPED Loop loop_ = share_out(count); loop_.iterations; loop_.iterations = 0)                                 \
        _Pragma("omp parallel for")                                                                                    \
        for (long own_ = 0; own_ < loop_.threads; own_++)                                                              \
            for (long share_ = own_; share_ < own_ + loop_.threads; share_++)                                          \
                for (Range some_; (some_ = take_some(loop_, share_ % loop_.threads)).end;)                             \
                    for (long i = some_.first; i < some_.end; i++)
// clang-format on
#else
#define IN_PARALLEL(i, count) for (long i = 0; i < (count); i++)
#endif

// A sum over rows is made in a fixed number of pieces, so that its order does not depend on the threads.
enum { PIECES = 32 };
#define EACH_IN_PIECE(i, count, piece)                                                                                 \
    for (long i = (count) * (piece) / PIECES, end_of_piece = (count) * ((piece) + 1) / PIECES; i < end_of_piece; i++)

// For a loop that is at row i of each matrix: prefetches a row about 4 KB further on, and at least two rows. The CPU
// soon prefetches a long row by itself, but not its start.
INLINE bool fetch_rows_ahead(long i, const Matrix *matrices, int count) {
    long distance = MAX(2, 1024 / ((int)matrices->columns + 1));
    UNROLLED (n, count) fetch_row(columns(matrices[n], 0, MIN(matrices[n].columns, 48L * LINE_REALS)), i + distance);
    return true;
}
#define fetch_ahead(i, ...) fetch_rows_ahead(i, (Matrix[]){__VA_ARGS__}, COUNT(((Matrix[]){__VA_ARGS__})))

// IN_PARALLEL, for a loop over the rows of the matrices that follow its count. The condition is always true.
#define EACH_ROW(i, count, ...)                                                                                        \
    IN_PARALLEL (i, count)                                                                                             \
        if (fetch_ahead(i, __VA_ARGS__))

static void add_rows(real *totals, Matrix m) {
    long i = 0, step = m.row_step;
    for (; i + 4 <= m.rows; i += 4) { // four rows for each load and store of the totals
        const real *x = row(m, i);
        VECTORISED (j, m.columns) totals[j] += (x[j] + x[j + step]) + (x[j + 2 * step] + x[j + 3 * step]);
    }
    for (; i < m.rows; i++) add_scaled(totals, 1, row(m, i), m.columns);
}

// totals[j] += the sum of column j. The threads first reduce a tall matrix to one row for every HEIGHT of its own.
static void add_column_sums(real *totals, Matrix m) {
    enum { HEIGHT = 48 };
    if (!totals) return; // the gradient of a bias that the model does not have
    if (m.rows > HEIGHT) {
        Matrix sums = scratch(SCRATCH_KERNELS_SHARED, divide_up(m.rows, HEIGHT), m.columns);
        IN_PARALLEL (i, sums.rows) {
            clear(rows(sums, i, 1));
            add_rows(row(sums, i), rows(m, i * HEIGHT, MIN(HEIGHT, m.rows - i * HEIGHT)));
        }
        m = sums;
    }
    add_rows(totals, m);
}

// copy() and clear() on all threads.
static void copy_rows(Matrix to, Matrix from) {
    EACH_ROW (i, to.rows, to, from) memcpy(row(to, i), row(from, i), to.columns * sizeof(real));
}

static void clear_rows(Matrix m) {
    IN_PARALLEL (i, m.rows) clear(rows(m, i, 1));
}

// Moves the rows that are listed, in rising order, to the front.
static void gather_rows(Matrix m, const int *listed, long count) {
    for (long i = 0; i < count; i++)
        if (listed[i] != i) copy(rows(m, i, 1), rows(m, listed[i], 1));
}

// Moves them back, and clears the others.
static void scatter_rows(Matrix m, const int *listed, long count) {
    for (long i = m.rows - 1; i >= count; i--)
        if (count && listed[count - 1] == i) copy(rows(m, i, 1), rows(m, --count, 1));
        else clear(rows(m, i, 1));
}
