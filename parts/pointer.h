// --pointer: the model may copy the token that --match found, however rare that is. Its weight in the softmax becomes
//   e^logit + e^(2 x_0)
// where x_0 is the first number of the stream's top, which the model learns to make its trust in the match.
#pragma once
#include "../lib/kernels/vector.h"

// One for each token of a pass.
typedef struct {
    int id;     // what followed the match; 0 if there is none, and then nothing is copied
    real share; // the copy's share of that id's weight
} Pointer;

static void point(Pointer *pointer, real *logit, const real *top) {
    real lead = pointer->id ? 2 * top[0] - *logit : -INFINITY;
    pointer->share = sigmoid(lead);
    *logit += softplus(lead);
}

// The gradient goes to the two terms by their shares. It leaves the logit's own, and returns d_x_0.
static real point_backward(Pointer pointer, real *d_logit) {
    real d_copy = pointer.share * *d_logit;
    *d_logit -= d_copy;
    return 2 * d_copy;
}

static void point_rows(Pointer *pointers, Matrix logits, Matrix top) {
    for (long i = 0; i < top.rows; i++) point(&pointers[i], at(logits, i, pointers[i].id), row(top, i));
}

// Writes the pointers' part of d_top, and returns that.
static Matrix point_rows_backward(const Pointer *pointers, Matrix d_top, Matrix d_logits) {
    clear(d_top);
    for (long i = 0; i < d_top.rows; i++) *row(d_top, i) = point_backward(pointers[i], at(d_logits, i, pointers[i].id));
    return d_top;
}
