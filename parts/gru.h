// MIXER=gru: a gated recurrent unit in attention's place.
//
// `in` is the input's share x of the three gates, and g = h_before U^T + b is the state's share:
//   reset = sigmoid(x_r + g_r)    update = sigmoid(x_u + g_u)    fresh = tanh(x_f + reset g_f)
//   h = (1 - update) fresh + update h_before
#pragma once
#include "recurrence.h"

// Leaves the three gates in x.
static void gru_cell(Cell c) {
    long n = c.size;
    VECTORISED (i, n) {
        real reset = sigmoid(c.x[i] + c.g[i]);
        real update = sigmoid(c.x[n + i] + c.g[n + i]);
        real fresh = hyperbolic_tangent(c.x[2 * n + i] + reset * c.g[2 * n + i]);
        c.state[i] = (1 - update) * fresh + update * c.before[i];

        c.x[i] = reset;
        c.x[n + i] = update;
        c.x[2 * n + i] = fresh;
    }
}

static void gru_cell_backward(Cell c, Cell d) {
    long n = c.size;
    VECTORISED (i, n) {
        real reset = c.x[i], update = c.x[n + i], fresh = c.x[2 * n + i], d_h = d.state[i];
        real d_fresh = d_h * (1 - update) * (1 - fresh * fresh);
        d.x[i] = d.g[i] = d_fresh * c.g[2 * n + i] * reset * (1 - reset);
        d.x[n + i] = d.g[n + i] = d_h * (c.before[i] - fresh) * update * (1 - update);
        d.x[2 * n + i] = d_fresh;
        d.g[2 * n + i] = d_fresh * reset;
        d.before[i] += d_h * update;
    }
}

static void gru(const Mixing *m) { recur(m, gru_cell, "gru"); }
static void gru_backward(const Mixing *m) { recur_backward(m, gru_cell_backward, "gru backward"); }

// Saved models have attention's names for the reset, update and fresh projections.
static Mixer gru_mixer(Shape s) {
    long n = s.width;
    return (Mixer){.inputs = {{"query", n}, {"key", n}, {"value", n}},
                   .bias_name = "qkv.bias",
                   .outputs = n,
                   .tensors = {{"recurrent.weight", 3 * n, n, READS_RESIDUAL}, {"recurrent.bias", 1, 3 * n, BIAS}},
                   .buffers = {3 * n, n}, // g and the state
                   .cached = n,
                   .products = 3.0 * n * n,
                   .forward = gru,
                   .backward = gru_backward};
}
