// Helpers for loops in which the threads share out the rows of a matrix.
#pragma once
#include "vector.h"

// A sum over rows is made in a fixed number of pieces, so that its order does not depend on the threads.
enum { PIECES = 48 };
#define EACH_IN_PIECE(i, count, piece)                                                                                 \
    for (long i = (count) * (piece) / PIECES, end_of_piece = (count) * ((piece) + 1) / PIECES; i < end_of_piece; i++)

// For a loop that is at row i of each matrix: prefetches a row about 4 KB further on, and at least two rows. The CPU
// soon prefetches a long row by itself, but not its start.
INLINE void fetch_rows_ahead(long i, const Matrix *matrices, int count) {
    long distance = MAX(2, 1024 / ((int)matrices->columns + 1));
    UNROLLED (n, count) fetch_row(columns(matrices[n], 0, MIN(matrices[n].columns, 48L * LINE_REALS)), i + distance);
}
#define fetch_ahead(i, ...) fetch_rows_ahead(i, (Matrix[]){__VA_ARGS__}, COUNT(((Matrix[]){__VA_ARGS__})))

static void add_rows(real *totals, Matrix m) {
    long i = 0, step = m.row_step;
    for (; i + 4 <= m.rows; i += 4) { // four rows for each load and store of the totals
        const real *x = row(m, i);
        VECTORISED (j, m.columns) totals[j] += (x[j] + x[j + step]) + (x[j + 2 * step] + x[j + 3 * step]);
    }
    for (; i < m.rows; i++) add_scaled(totals, 1, row(m, i), m.columns);
}

// totals[j] += the sum of column j. The threads first reduce a tall matrix to a row for every PIECES of its rows.
static void add_column_sums(real *totals, Matrix m) {
    if (!totals) return; // the gradient of a bias that the model does not have
    if (m.rows > PIECES) {
        Matrix sums = scratch(SCRATCH_KERNELS_SHARED, divide_up(m.rows, PIECES), m.columns);
#pragma omp parallel for
        for (long i = 0; i < sums.rows; i++) {
            clear(rows(sums, i, 1));
            add_rows(row(sums, i), rows(m, i * PIECES, MIN(PIECES, m.rows - i * PIECES)));
        }
        m = sums;
    }
    add_rows(totals, m);
}

// copy() and clear() on all threads.
static void copy_rows(Matrix to, Matrix from) {
#pragma omp parallel for
    for (long i = 0; i < to.rows; i++) {
        fetch_ahead(i, to, from);
        memcpy(row(to, i), row(from, i), to.columns * sizeof(real));
    }
}

static void clear_rows(Matrix m) {
#pragma omp parallel for
    for (long i = 0; i < m.rows; i++) memset(row(m, i), 0, m.columns * sizeof(real));
}
