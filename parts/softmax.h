// The softmax, which attention, the loss and sampling share.
#pragma once
#include "../lib/kernels/vector.h"

// x = e^x / sum(e^x), in place; returns log sum(e^x). Taking the peak off first changes nothing, but avoids overflow.
static inline real softmax(real *x, long n) {
    real peak = maximum(x, n);
    VECTORISED (i, n) x[i] = exponential(x[i] - peak);

    real total = sum(x, n);
    set_scaled(x, 1 / total, x, n);
    return peak + (real)log(total);
}
