// A matrix is a view of memory, so taking a part of one, or its transpose, copies nothing.
#pragma once
#include "../system.h"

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

// c = a b + bias + plus. The last two may be left out; `bias` is one row, and `plus` may be c itself.
typedef struct {
    Matrix c, a, b;
    const real *bias;
    Matrix plus;
} Product;

static inline real *row(Matrix m, long i) { return m.data + i * m.row_step; }
static inline real *at(Matrix m, long i, long j) { return row(m, i) + j * m.column_step; }
static inline Matrix transposed(Matrix m) { return (Matrix){m.data, m.columns, m.rows, m.column_step, m.row_step}; }

static inline Matrix rows(Matrix m, long first, long count) {
    return (Matrix){m.row_step ? row(m, first) : m.data, count, m.columns, m.row_step, m.column_step}; // {0} stays so
}

static inline Matrix columns(Matrix m, long first, long count) { return transposed(rows(transposed(m), first, count)); }

static void clear(Matrix m) {
    for (long i = 0; i < m.rows; i++) memset(row(m, i), 0, m.columns * sizeof(real));
}

static void copy(Matrix to, Matrix from) {
    for (long i = 0; i < to.rows; i++)
        for (long j = 0; j < to.columns; j++) *at(to, i, j) = *at(from, i, j);
}

enum { CACHE_LINE = 64, LINE_REALS = CACHE_LINE / sizeof(real) };

// While `measuring`, new matrices are counted but get no memory: that is how a shape is sized before it is built.
static struct {
    bool measuring;
    double bytes;
} matrix_memory;

// Zeros that last as long as the program. Small pieces share huge pages.
static real *lasting_memory(long count) {
    static char *spare;
    static long spare_size;
    long size = round_up(count * (long)sizeof(real), CACHE_LINE) + CACHE_LINE, chunk = 32 << 20;
    if (size > chunk / 2) return allocate_pages(size);
    if (!spare || size > spare_size) spare = allocate_pages(spare_size = chunk);
    spare += size, spare_size -= size;
    return (real *)(spare - size);
}

static Matrix new_matrix(long height, long width) {
    static real nowhere;
    matrix_memory.bytes += (double)height * (double)width * sizeof(real);
    if (matrix_memory.measuring) return (Matrix){&nowhere, height, width, 0, 0};
#ifdef SANITIZED // the address sanitizer sees the edges of what malloc gave
    return (Matrix){allocate(height * width, sizeof(real)), height, width, width, 1};
#endif
    return (Matrix){lasting_memory(height * width), height, width, width, 1};
}

static int *new_integers(long count) { return (int *)new_matrix(1, count).data; }

// Rows an odd number of cache lines apart, so that walking down a column does not crowd a few cache sets.
static long padded(long width) { return (divide_up(width, LINE_REALS) | 1) * LINE_REALS; }
static Matrix new_buffer(long height, long width) { return columns(new_matrix(height, padded(width)), 0, width); }

// Memory of the calling thread, holding anything, until its next call with the same slot. The first three
// are the matmul's, and the other two its callers'.
enum { SCRATCH_A, SCRATCH_B, SCRATCH_PAIRS, SCRATCH_ONE, SCRATCH_TWO, SCRATCH_SLOTS };
static Matrix scratch(int slot, long height, long width) {
    static _Thread_local real *memory[SCRATCH_SLOTS];
    static _Thread_local long room[SCRATCH_SLOTS];
    if (height * padded(width) > room[slot]) {
        room[slot] = MAX(height * padded(width), 2 * room[slot]);
#pragma omp critical
        memory[slot] = lasting_memory(room[slot]);
    }
    return (Matrix){memory[slot], height, width, padded(width), 1};
}
