// Prefetching for the matmul: between its multiplications, a tile asks for a little of what will be needed soon.
// Asking for many lines at once would be simpler, but that stalls the loads that the multiplications wait for.
#pragma once
#include "vector.h"

enum { LINES_AT_ONCE = VECTOR_BYTES == 64 ? 2 : 1 };

INLINE void fetch_lines(const real *x) {
    UNROLLED (line, LINES_AT_ONCE) prefetch_to_l2(x + line * LINE_REALS);
}

// The part of a matrix that has not been prefetched yet. It is taken a few rows at a time, from left to right.
typedef struct {
    Matrix rest;
    long column; // how far the first rows of `rest` have been taken
} Unfetched;

// What the next tiles will read. The rows of a are needed sooner, so they are fetched first.
typedef struct {
    Unfetched a, b;
} PrefetchQueue;

static Unfetched all_lines_of(Matrix m) { return (Unfetched){m.column_step == 1 ? m : transposed(m)}; }

// Takes the next `count` places for fetch_lines() off the queue, and returns them as the rows of a matrix. An empty
// queue returns its own address for every row, which is in the cache already, so that the tile's loop needs no test.
INLINE Matrix take_ahead(PrefetchQueue *queue, long count) {
    Unfetched *next = queue->a.rest.rows > 0 ? &queue->a : &queue->b;
    Matrix rest = next->rest;
    if (rest.rows <= 0 || !count) return (Matrix){(real *)queue};

    Matrix lines = {rest.data + next->column, .row_step = rest.row_step};
    next->column += LINES_AT_ONCE * LINE_REALS;
    if (next->column >= rest.columns) *next = (Unfetched){rows(rest, count, rest.rows - count)};
    return lines;
}
