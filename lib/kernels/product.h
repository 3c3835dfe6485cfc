// What a matmul is asked to do, and the parts into which that can be cut.
#pragma once
#include "matrix.h"

// c = a b + bias + plus. The last two may be left out; `bias` is one row, and `plus` may be c itself.
typedef struct {
    Matrix c, a, b;
    const real *bias;
    Matrix plus;
    Precision precision;
    real *a_sums;   // for an a that is a transpose: a_sums[i] += the sum of its row i, while that is in the cache
    bool dithered;  // in int8, a is rounded up or down at random, so that many small numbers keep their sum
    bool symmetric; // c is symmetric, so what lies above its diagonal need not be computed
    long diagonal;  // for a part of such a c: the column at which the diagonal crosses its first row
} Product;

// The product that gives some rows of c.
static inline Product some_rows(Product p, long top, long height) {
    p.c = rows(p.c, top, MIN(height, p.c.rows - top));
    p.plus = rows(p.plus, top, p.c.rows);
    p.a = rows(p.a, top, p.c.rows);
    if (p.a_sums) p.a_sums += top;
    p.diagonal += top;
    return p;
}

static inline Product some_columns(Product p, long left, long width) {
    p.c = columns(p.c, left, MIN(width, p.c.columns - left));
    p.plus = columns(p.plus, left, p.c.columns);
    p.b = columns(p.b, left, p.c.columns);
    if (p.bias) p.bias += left;
    if (left) p.a_sums = NULL; // only one part sums a row
    p.diagonal -= left;
    return p;
}

// The terms from k on. They are added to what the earlier ones have left in c.
static inline Product some_terms(Product p, long k, long depth) {
    p.a = columns(p.a, k, MIN(depth, p.a.columns - k));
    p.b = rows(p.b, k, p.a.columns);
    if (k > 0) {
        p.bias = NULL;
        p.plus = p.c;
    }
    return p;
}
