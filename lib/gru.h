// MIXER=gru: a gated recurrent unit in attention's place. model.h includes this file once its types are declared.
//
// The three parts of qkv are the input's share of the three gates, and g = h_before U^T + b is the state's share:
//   reset = sigmoid(q + g_q)    update = sigmoid(k + g_k)    fresh = tanh(v + reset g_v)
//   h = (1 - update) fresh + update h_before
// Step t needs step t - 1, so a sequence is a chain of small matmuls; only different sequences run side by side.
#pragma once

enum { GRU_GROUP = 6 }; // sequences that share one thread and one walk over U

// The rows at position t of `count` sequences from `first` on.
static Matrix at_position(const Pass *p, Matrix m, long first, long count, long t) {
    return (Matrix){row(m, first * p->length + t), count, m.columns, m.row_step * p->length, 1};
}

static inline real hyperbolic_tangent(real x) { return 2 * sigmoid(2 * x) - 1; }

// Leaves h in mixed, the three gates in qkv, and g in gates.
static void gru_group(const Pass *p, const Activations *a, Matrix u_transposed, const real *bias, long first) {
    long n = p->shape.width, count = MIN(GRU_GROUP, p->sequences - first);
    Matrix zeros = scratch(SCRATCH_ONE, count, n);
    clear(zeros);
    for (long t = p->cached; t < p->length; t++) {
        Matrix before = t ? at_position(p, a->mixed, first, count, t - 1) : zeros;
        matmul(at_position(p, a->gates, first, count, t), before, u_transposed, bias);
        for (long s = 0; s < count; s++) {
            long token = (first + s) * p->length + t;
            real *h = row(a->mixed, token), *x = row(a->qkv, token), *g = row(a->gates, token);
            const real *h_before = row(before, s);
#pragma omp simd
            for (long i = 0; i < n; i++) {
                real reset = x[i] = sigmoid(x[i] + g[i]), update = x[n + i] = sigmoid(x[n + i] + g[n + i]);
                real fresh = x[2 * n + i] = hyperbolic_tangent(x[2 * n + i] + reset * g[2 * n + i]);
                h[i] = (1 - update) * fresh + update * h_before[i];
            }
        }
    }
}

static void gru(const Pass *p, const Activations *a, Linear w) {
    TIMED("gru", 6 * token_count(p) * p->shape.width * p->shape.width);
    Matrix u_transposed = transposed(w.weight.value);
    if (p->sequences > 1) { // many rows at a time are faster over a transpose that is really laid out
        u_transposed = scratch(SCRATCH_TWO, u_transposed.rows, u_transposed.columns);
        copy(u_transposed, transposed(w.weight.value));
    }
    const real *bias = w.bias.value.data;
    if (p->sequences <= GRU_GROUP) gru_group(p, a, u_transposed, bias, 0); // the threads share each matmul instead
    else {
#pragma omp parallel for
        for (long first = 0; first < p->sequences; first += GRU_GROUP) gru_group(p, a, u_transposed, bias, first);
    }
}

// Back through time: d_h at step t is complete once step t + 1 has added its part, d_h update + d_g U.
static void gru_group_backward(const Pass *p, const Activations *a, Matrix u, long first) {
    long n = p->shape.width, count = MIN(GRU_GROUP, p->sequences - first);
    Matrix spare = scratch(SCRATCH_ONE, 2, n); // the state before step 0, and its gradient, which nothing needs
    clear(spare);
    for (long t = p->length - 1; t >= 0; t--) {
        for (long s = 0; s < count; s++) {
            long token = (first + s) * p->length + t;
            const real *x = row(a->qkv, token), *g = row(a->gates, token), *d_h = row(p->d.mixed, token);
            const real *h_before = t ? row(a->mixed, token - 1) : row(spare, 0);
            real *d_h_before = t ? row(p->d.mixed, token - 1) : row(spare, 1);
            real *d_x = row(p->d.qkv, token), *d_g = row(p->d.gates, token);
#pragma omp simd
            for (long i = 0; i < n; i++) {
                real reset = x[i], update = x[n + i], fresh = x[2 * n + i];
                real d_fresh = d_x[2 * n + i] = d_h[i] * (1 - update) * (1 - fresh * fresh);
                d_g[2 * n + i] = d_fresh * reset;
                d_g[n + i] = d_x[n + i] = d_h[i] * (h_before[i] - fresh) * update * (1 - update);
                d_g[i] = d_x[i] = d_fresh * g[2 * n + i] * reset * (1 - reset);
                d_h_before[i] += d_h[i] * update;
            }
        }
        if (!t) break;
        Matrix d_before = at_position(p, p->d.mixed, first, count, t - 1);
        matmul(d_before, at_position(p, p->d.gates, first, count, t), u, .plus = d_before);
    }
}

// The weights' gradients are off the chain, so they come afterwards, in one large matmul: d_U += d_g^T h_before.
static void gru_backward(const Pass *p, const Activations *a, Linear w) {
    TIMED("gru backward", 12 * token_count(p) * p->shape.width * p->shape.width);
    if (p->sequences <= GRU_GROUP) gru_group_backward(p, a, w.weight.value, 0);
    else {
#pragma omp parallel for
        for (long first = 0; first < p->sequences; first += GRU_GROUP) gru_group_backward(p, a, w.weight.value, first);
    }
    add_column_sums(w.bias.gradient.data, live_rows(p, p->d.gates));
    clear(at_position(p, p->d.gates, 0, p->sequences, 0)); // the row above a first token is another sequence's
    long pairs = token_count(p) - 1;
    if (pairs)
        matmul(w.weight.gradient, transposed(rows(p->d.gates, 1, pairs)), rows(a->mixed, 0, pairs),
               .plus = w.weight.gradient);
}
