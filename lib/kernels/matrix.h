// A matrix is a view of memory, so taking a part of one, or its transpose, copies nothing.
#pragma once
#include "../base/base.h"

#ifdef DOUBLE // the gradient check's build
typedef double real;
#else
typedef float real;
#endif

// Element (i, j) is data[i * row_step + j * column_step]. Only a transpose has a column_step other than 1.
typedef struct {
    real *data;
    long rows, columns, row_step, column_step;
} Matrix;

typedef struct {
    long first, end; // the end is one past the last
} Range;

// What a matmul rounds a and b to, in the order of --precision's values. c is always fp32. MIXED has at least 16 bits,
// but gradients need only 8: see for_gradients().
typedef enum { FP32, BF16, INT16, INT8, MIXED, AUTO_PRECISION } Precision;

static inline Precision for_gradients(Precision precision) { return precision == MIXED ? INT8 : precision; }

static inline real *row(Matrix m, long i) { return m.data + i * m.row_step; }
static inline real *at(Matrix m, long i, long j) { return row(m, i) + j * m.column_step; }
static inline Matrix transposed(Matrix m) { return (Matrix){m.data, m.columns, m.rows, m.column_step, m.row_step}; }

// An absent matrix, {0}, has no data to point into, and a part of it is absent too.
static inline Matrix rows(Matrix m, long first, long count) {
    return (Matrix){m.row_step ? row(m, first) : m.data, count, m.columns, m.row_step, m.column_step};
}

static inline Matrix columns(Matrix m, long first, long count) { return transposed(rows(transposed(m), first, count)); }

static inline Matrix part(Matrix m, long top, long height, long left, long width) {
    return columns(rows(m, top, height), left, width);
}

static inline void clear(Matrix m) {
    for (long i = 0; i < m.rows; i++) memset(row(m, i), 0, m.columns * sizeof(real));
}

static void copy(Matrix to, Matrix from) {
    for (long i = 0; i < to.rows; i++)
        if (to.column_step == 1 && from.column_step == 1) memmove(row(to, i), row(from, i), to.columns * sizeof(real));
        else
            for (long j = 0; j < to.columns; j++) *at(to, i, j) = *at(from, i, j);
}
