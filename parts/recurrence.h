// The walk through time of a recurrent network. Step t needs step t - 1, so a sequence is a chain of small matmuls,
// g = h_before U^T + b, each followed by the network's own cell. Only different sequences run side by side.
#pragma once
#include "mixer.h"

enum { RECURRENT_WEIGHT, RECURRENT_BIAS }; // the tensors, U and b
enum { STATE_TERMS, STATES };              // the buffers: g, and the state, which starts with h
enum { SIDE_BY_SIDE = TILE_ROWS };         // sequences that one thread takes together, reading U once for all

// One token's rows, or their gradients.
typedef struct {
    long size;            // of h
    real *x, *g;          // the terms of the gates that come from the input, and from the state
    real *before, *state; // the state before the token, and after it
} Cell;

// The rows at position t of the sequences that go side by side from `first` on.
static Matrix at_position(const Mixing *m, Matrix x, long first, long t) {
    x = rows(x, first * m->length + t, MIN(SIDE_BY_SIDE, m->sequences - first));
    x.row_step *= m->length;
    return x;
}

// Before a sequence, the state is zeros, or in generation what the pass before left.
static Matrix states_before(const Mixing *m, Matrix states, long first, long t, int slot) {
    if (t) return at_position(m, states, first, t - 1);
    Matrix start = scratch(slot, MIN(SIDE_BY_SIDE, m->sequences - first), states.columns);
    clear(start);
    if (m->position) memcpy(start.data, state_after(m, -1), start.columns * sizeof(real));
    return start;
}

static Cell cell_of(const Mixing *m, Matrix in, const Matrix *buffers, long t, real *before) {
    return (Cell){m->shape.width, row(in, t), row(buffers[STATE_TERMS], t), before, row(buffers[STATES], t)};
}

static void walk(const Mixing *m, void (*cell)(Cell), Matrix u_transposed, long first) {
    long n = m->shape.width;
    for (long t = 0; t < m->length; t++) {
        Matrix before = states_before(m, m->buffers[STATES], first, t, SCRATCH_ONE);
        Matrix g = at_position(m, m->buffers[STATE_TERMS], first, t);
        matmul(g, columns(before, 0, n), u_transposed, m->weights[RECURRENT_BIAS].value.data);

        for (long s = 0; s < before.rows; s++) {
            long token = (first + s) * m->length + t;
            Cell c = cell_of(m, m->in, m->buffers, token, row(before, s));
            cell(c);
            memcpy(row(m->out, token), c.state, n * sizeof(real));
            if (m->cache.data) memcpy(state_after(m, t), c.state, before.columns * sizeof(real));
        }
    }
}

static void recurrence(const Mixing *m, void (*cell)(Cell), const char *name) {
    TIMED(name, 2 * m->in.rows * m->in.columns * m->shape.width);
    Matrix u = m->weights[RECURRENT_WEIGHT].value, u_transposed = transposed(u);
    if (m->sequences > 1) { // with several rows, the matmul is faster on a transposed copy than on a view
        u_transposed = scratch(SCRATCH_TWO, u.columns, u.rows);
        transpose(u_transposed, u);
    }

    if (m->sequences <= SIDE_BY_SIDE) walk(m, cell, u_transposed, 0); // the threads share each matmul instead
    else {
#pragma omp parallel for
        for (long first = 0; first < m->sequences; first += SIDE_BY_SIDE) walk(m, cell, u_transposed, first);
    }
}

// Back through time: d_state at step t is complete once step t + 1 has added its part, through the cell and through U.
static void walk_back(const Mixing *m, void (*cell_backward)(Cell, Cell), long first) {
    long n = m->shape.width;
    clear(at_position(m, m->d_buffers[STATES], first, m->length - 1));
    for (long t = m->length - 1; t >= 0; t--) {
        Matrix before = states_before(m, m->buffers[STATES], first, t, SCRATCH_ONE);
        Matrix d_before = states_before(m, m->d_buffers[STATES], first, t, SCRATCH_TWO);
        clear(d_before);
        for (long s = 0; s < before.rows; s++) {
            long token = (first + s) * m->length + t;
            Cell d = cell_of(m, m->d_in, m->d_buffers, token, row(d_before, s));
            add_scaled(d.state, 1, row(m->d_out, token), n);
            cell_backward(cell_of(m, m->in, m->buffers, token, row(before, s)), d);
        }

        Matrix d_g = at_position(m, m->d_buffers[STATE_TERMS], first, t), d_h = columns(d_before, 0, n);
        if (t) matmul(d_h, d_g, m->weights[RECURRENT_WEIGHT].value, .plus = d_h);
    }
}

// No step waits for the weights' gradients, so they come afterwards, in one large matmul: d_U += d_g^T h_before.
static void recurrence_backward(const Mixing *m, void (*cell_backward)(Cell, Cell), const char *name) {
    TIMED(name, 4 * m->in.rows * m->in.columns * m->shape.width);
    if (m->sequences <= SIDE_BY_SIDE) walk_back(m, cell_backward, 0);
    else {
#pragma omp parallel for
        for (long first = 0; first < m->sequences; first += SIDE_BY_SIDE) walk_back(m, cell_backward, first);
    }

    Matrix d_g = rows(m->d_buffers[STATE_TERMS], 0, m->in.rows), d_u = m->weights[RECURRENT_WEIGHT].gradient;
    add_column_sums(m->weights[RECURRENT_BIAS].gradient.data, d_g);

    // A token's h_before is the row above its own, except that a sequence's first token has none.
    for (long s = 0; s < m->sequences; s++) clear(rows(d_g, s * m->length, 1));
    long pairs = d_g.rows - 1;
    matmul(d_u, transposed(rows(d_g, 1, pairs)), rows(m->out, 0, pairs), .plus = d_u, .precision = m->precision);
}
