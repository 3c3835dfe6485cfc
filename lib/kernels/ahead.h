// Fetching ahead: while the matmul multiplies, it asks now and then for a cache line that it will need soon.
// Asking for many lines at once would be simpler, but that stalls the loads that the multiplications wait for.
#pragma once
#include "vector.h"

// What is left to ask for: the rest of m, from `column` on in its first rows.
typedef struct {
    Matrix m;
    long column;
} Ahead;

static Ahead ahead_of(Matrix m) { return (Ahead){m.column_step == 1 ? m : transposed(m)}; }

// The next `count` lines, one below the other, from ahead[0] or else ahead[1]. With both used up, one line stands in.
INLINE Matrix take_ahead(Ahead ahead[2], long count) {
    Ahead *x = ahead + (ahead->m.rows <= 0);
    if (x->m.rows <= 0 || !count) return (Matrix){(real *)ahead};
    Matrix lines = {x->m.data + x->column, .row_step = x->m.row_step};
    x->column += LINE_REALS;
    if (x->column >= x->m.columns) {
        x->column = 0;
        x->m.data = row(x->m, count);
        x->m.rows -= count;
    }
    return lines;
}
