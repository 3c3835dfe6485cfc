// --pointer: the model may copy the token that --match found, however rare that is. Its weight in the softmax becomes
//   e^logit + e^(2 x_0)
// where x_0 is the first number of the stream's top, which the model learns to make its trust in the match.
#pragma once
#include "../lib/kernels/vector.h"

// One for each token of a pass.
typedef struct {
    int id;     // what followed the match; 0 if there is none, and then nothing is copied
    real shift; // is added to that id's logit first; 0, except in a sampled softmax
    real share; // the copy's share of that id's weight
} Pointer;

static void point(Pointer *pointers, Matrix logits, Matrix top) {
    for (long i = 0; i < top.rows; i++) {
        real *logit = at(logits, i, pointers[i].id);
        *logit += pointers[i].shift;
        real lead = pointers[i].id ? 2 * *row(top, i) - *logit : -INFINITY;
        pointers[i].share = sigmoid(lead);
        *logit += softplus(lead);
    }
}

// The gradient goes to the two terms by their shares. It leaves the logit's own, and returns d_top with the copy's.
static Matrix point_backward(const Pointer *pointers, Matrix d_top, Matrix d_logits) {
    clear(d_top);
    for (long i = 0; i < d_top.rows; i++) {
        real *d_logit = at(d_logits, i, pointers[i].id), d_copy = pointers[i].share * *d_logit;
        *d_logit -= d_copy;
        *row(d_top, i) = 2 * d_copy;
    }
    return d_top;
}
