// MIXER=lstm: long short-term memory in attention's place. Its state is h | c.
//
// The gates are `in` + h_before U^T + b, through a sigmoid, or for `candidate` a tanh:
//   c = forget c_before + input candidate        h = output tanh(c)
#pragma once
#include "recurrence.h"

// Leaves the four gates in x.
static void lstm_cell(Cell c) {
    long n = c.size;
    real *input = c.x, *forget = c.x + n, *candidate = c.x + 2 * n, *output = c.x + 3 * n;
    VECTORISED (i, n) {
        input[i] = sigmoid(input[i] + c.g[i]);
        forget[i] = sigmoid(forget[i] + c.g[n + i]);
        candidate[i] = hyperbolic_tangent(candidate[i] + c.g[2 * n + i]);
        output[i] = sigmoid(output[i] + c.g[3 * n + i]);
        c.state[n + i] = forget[i] * c.before[n + i] + input[i] * candidate[i];
        c.state[i] = output[i] * hyperbolic_tangent(c.state[n + i]);
    }
}

static void lstm_cell_backward(Cell c, Cell d) {
    long n = c.size;
    VECTORISED (i, n) {
        real input = c.x[i], forget = c.x[n + i], candidate = c.x[2 * n + i], output = c.x[3 * n + i];
        real tanh_c = hyperbolic_tangent(c.state[n + i]);
        real d_c = d.state[n + i] + d.state[i] * output * (1 - tanh_c * tanh_c);
        d.x[i] = d_c * candidate * input * (1 - input);
        d.x[n + i] = d_c * c.before[n + i] * forget * (1 - forget);
        d.x[2 * n + i] = d_c * input * (1 - candidate * candidate);
        d.x[3 * n + i] = d.state[i] * tanh_c * output * (1 - output);
        d.before[n + i] += d_c * forget;
    }
    memcpy(d.g, d.x, 4 * n * sizeof(real)); // the gates see only x + g
}

static void lstm(const Mixing *m) { recurrence(m, lstm_cell, "lstm"); }
static void lstm_backward(const Mixing *m) { recurrence_backward(m, lstm_cell_backward, "lstm backward"); }

// The forget gate is the second quarter of the bias. It starts at 1, so that the cell begins by remembering.
static double starting_bias(Draw d) { return d.place >= 0.25 && d.place < 0.5; }

// Saved models call the candidate's projection "fresh".
static Mixer lstm_mixer(Shape s) {
    long n = s.width;
    return (Mixer){
        .projections = {{"input_gate", n}, {"forget_gate", n}, {"fresh", n}, {"output_gate", n}},
        .bias_name = "gates.bias",
        .outputs = n,
        .tensors = {{"recurrent.weight", 4 * n, n, READS_RESIDUAL}, {"recurrent.bias", 1, 4 * n, BIAS, starting_bias}},
        .buffers = {4 * n, 2 * n},
        .cached = 2 * n,
        .forward = lstm,
        .backward = lstm_backward,
        .shape = s};
}
