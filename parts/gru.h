// MIXER=gru: a gated recurrent unit in attention's place.
//
// Each gate has a term x from the input, which is in `in`, and a term g = h_before U^T + b from the state:
//   reset = sigmoid(x_r + g_r)    update = sigmoid(x_u + g_u)    candidate = tanh(x_c + reset g_c)
//   h = (1 - update) candidate + update h_before
#pragma once
#include "recurrence.h"

// Leaves the three gates in x.
static void gru_cell(Cell c) {
    long n = c.size;
    VECTORISED (i, n) {
        real reset = sigmoid(c.x[i] + c.g[i]);
        real update = sigmoid(c.x[n + i] + c.g[n + i]);
        real candidate = hyperbolic_tangent(c.x[2 * n + i] + reset * c.g[2 * n + i]);
        c.state[i] = (1 - update) * candidate + update * c.before[i];

        c.x[i] = reset;
        c.x[n + i] = update;
        c.x[2 * n + i] = candidate;
    }
}

static void gru_cell_backward(Cell c, Cell d) {
    long n = c.size;
    VECTORISED (i, n) {
        real reset = c.x[i], update = c.x[n + i], candidate = c.x[2 * n + i], d_h = d.state[i];
        real d_candidate = d_h * (1 - update) * (1 - candidate * candidate);
        d.x[i] = d.g[i] = d_candidate * c.g[2 * n + i] * reset * (1 - reset);
        d.x[n + i] = d.g[n + i] = d_h * (c.before[i] - candidate) * update * (1 - update);
        d.x[2 * n + i] = d_candidate;
        d.g[2 * n + i] = d_candidate * reset;
        d.before[i] += d_h * update;
    }
}

static void gru(const Mixing *m) { recurrence(m, gru_cell, "gru"); }
static void gru_backward(const Mixing *m) { recurrence_backward(m, gru_cell_backward, "gru backward"); }

// Saved models have attention's names for the reset, update and candidate projections.
static Mixer gru_mixer(Shape s) {
    long n = s.width;
    return (Mixer){.projections = {{"query", n}, {"key", n}, {"value", n}},
                   .bias_name = "qkv.bias",
                   .outputs = n,
                   .tensors = {{"recurrent.weight", 3 * n, n, READS_RESIDUAL}, {"recurrent.bias", 1, 3 * n, BIAS}},
                   .buffers = {3 * n, n}, // g and the state
                   .cached = n,
                   .forward = gru,
                   .backward = gru_backward,
                   .shape = s};
}
