// The recurrence that linear attention and Mamba share. For one head, with a log decay g <= 0 for each token:
//   S_t = e^(g_t) S_(t - 1) + k_t v_t^T        y_t = S_t^T q_t
// Generation runs just that. Training cuts a sequence into chunks, so that nearly all the work is matmuls, and only the
// sum of the chunks' states is serial. In a chunk, c is the running sum of g, and S the state that enters it:
//   M_ij = e^(c_i - c_j) for j <= i, else 0        e_i = e^(c_i)        w_j = e^(c_last - c_j)
//   Y = (Q K^T * M) V + (e Q) S                    S' = e^(c_last) S + (w K)^T V
#pragma once
#include "mixer.h"

enum { CHUNK = 64 };

typedef struct {
    Matrix q, k, v, y; // [tokens, heads x size]  all heads may share one q and k, but each has its own d_q and d_k
    Matrix g;          // [tokens, heads]  without data, there is no decay
} ScanMatrices;

typedef struct {
    long heads, size;
    ScanMatrices x, d; // the values, and their gradients
    long chunks;       // in one sequence
    long all_heads;    // heads x sequences
    Matrix states;     // for each of those: S before each chunk and after the last, and then the gradients of these
} Scan;

typedef struct {
    ScanMatrices x, d;                   // its own rows and columns
    Matrix state, next, d_state, d_next; // S, S', and their gradients
    real c[CHUNK], e[CHUNK], w[CHUNK];
} Chunk;

static ScanMatrices head_and_rows(ScanMatrices x, long size, long head, long top, long count) {
    long key = x.q.columns > size ? head * size : 0, value = head * size;
    return (ScanMatrices){part(x.q, top, count, key, size), part(x.k, top, count, key, size),
                          part(x.v, top, count, value, size), part(x.y, top, count, value, size),
                          part(x.g, top, count, head, 1)};
}

// S before chunk n of a head, or its gradient. Heads are numbered through all the sequences.
static Matrix state_at(Scan s, long head, long n, bool gradient) {
    long first = (2 * head + gradient) * (s.chunks + 1);
    return (Matrix){row(s.states, first + n), s.size, s.size, s.size, 1};
}

// Chunks are numbered through all heads of all sequences.
static Chunk chunk_at(const Mixing *m, Scan s, long number) {
    long head = number / s.chunks, n = number % s.chunks;
    long top = head / s.heads * m->length + n * CHUNK, count = MIN(CHUNK, m->length - n * CHUNK);
    Chunk c = {head_and_rows(s.x, s.size, head % s.heads, top, count),
               head_and_rows(s.d, s.size, head % s.heads, top, count),
               .state = state_at(s, head, n, false),
               .next = state_at(s, head, n + 1, false),
               .d_state = state_at(s, head, n, true),
               .d_next = state_at(s, head, n + 1, true)};
    real total = 0;
    for (long t = 0; t < count; t++) {
        if (c.x.g.data) total += *row(c.x.g, t);
        c.c[t] = total;
    }
    VECTORISED (t, count) {
        c.e[t] = exponential(c.c[t]);
        c.w[t] = exponential(total - c.c[t]);
    }
    return c;
}

// Row t of x times weights[t].
static Matrix scaled_rows(const real *weights, Matrix x) {
    Matrix to = scratch(SCRATCH_TWO, x.rows, x.columns);
    for (long t = 0; t < x.rows; t++) set_scaled(row(to, t), weights[t], row(x, t), x.columns);
    return to;
}

// a b^T * M
static Matrix decayed_products(const Chunk *c, Matrix a, Matrix b) {
    Matrix products = scratch(SCRATCH_ONE, a.rows, a.rows);
    matmul(products, a, transposed(b));
    for (long i = 0; i < a.rows; i++)
        VECTORISED (j, a.rows) row(products, i)[j] *= exponential((int)j <= (int)i ? c->c[i] - c->c[j] : -INFINITY);
    return products;
}

// Finds the state S that enters each chunk, or with `backward` its gradient, d_S = e^(c_last) d_S' + (e Q)^T d_Y.
// First every chunk computes its own term, in parallel. Then each head adds up its chunks' terms in order.
// Returns the scan with its states.
static Scan carry_states(const Mixing *m, Scan s, bool backward) {
    long size = s.size * s.size; // of a state. The number after it in its row is the chunk's decay, e^(c_last).
    s.chunks = divide_up(m->length, CHUNK);
    s.all_heads = m->sequences * s.heads;
    s.states = scratch(SCRATCH_SHARED, 2 * s.all_heads * (s.chunks + 1), size + 1);
    IN_PARALLEL (n, s.all_heads * s.chunks) {
        Chunk c = chunk_at(m, s, n);
        Matrix term = backward ? c.d_state : c.next;
        if (backward) matmul(term, transposed(scaled_rows(c.e, c.x.q)), c.d.y);
        else matmul(term, transposed(scaled_rows(c.w, c.x.k)), c.x.v);
        term.data[size] = c.e[c.x.q.rows - 1];
    }

    IN_PARALLEL (head, s.all_heads) {
        real *state = state_at(s, head, backward ? s.chunks : 0, backward).data;
        memset(state, 0, size * sizeof(real));
        if (m->position) set_scaled(state, 1, state_after(m, -1) + head * size, size);
        for (long i = 1; i <= s.chunks; i++) {
            real *next = state_at(s, head, backward ? s.chunks - i : i, backward).data;
            add_scaled(next, next[size], state, size);
            state = next;
        }
        if (m->cache.data) set_scaled(state_after(m, m->length - 1) + head * size, 1, state, size);
    }
    return s;
}

// The recurrence itself, for generation. Row i of a head's S starts at `at`.
static void scan_by_tokens(const Mixing *m, Scan s) {
    long n = s.size;
    IN_PARALLEL (head, s.heads)
        for (long t = 0; t < m->length; t++) {
            ScanMatrices x = head_and_rows(s.x, n, head, t, 1);
            real decay = x.g.data ? exponential(*x.g.data) : 1;
            real *old = state_after(m, t - 1), *new = state_after(m, t);
            bool is_first = m->position + t == 0;
            clear(x.y);
            for (long i = 0; i < n; i++) {
                long at = (head * n + i) * n;
                VECTORISED (j, n) new[at + j] = (is_first ? 0 : decay * old[at + j]) + x.k.data[i] * x.v.data[j];
                add_scaled(x.y.data, x.q.data[i], new + at, n);
            }
        }
}

static void scan_by_chunks(const Mixing *m, Scan s) {
    s = carry_states(m, s, false);
    IN_PARALLEL (n, s.all_heads * s.chunks) {
        Chunk c = chunk_at(m, s, n);
        matmul(c.x.y, scaled_rows(c.e, c.x.q), c.state);
        matmul(c.x.y, decayed_products(&c, c.x.q, c.x.k), c.x.v, .plus = c.x.y);
    }
}

// Its FLOPs count as those of the recurrence, whatever the chunks add to them.
static void scan(const Mixing *m, Scan s) {
    long counted_before = products_counted;
    if (m->cache.data && m->length <= SHORT_PASS) scan_by_tokens(m, s);
    else scan_by_chunks(m, s);
    products_counted = counted_before;
    count_products(2 * m->in.rows * s.heads * s.size * s.size);
}

// With A = Q K^T * M and d_A = d_Y V^T * M:
//   d_Q = d_A K + (e d_Y) S^T        d_K = d_A^T Q + (w V) d_S'^T        d_V = A^T d_Y + (w K) d_S'
//   d_g_t = S' . d_S' + the sum over the chunk's u >= t of q_u . d_q_u - k_u . d_k_u
static void scan_backward(const Mixing *m, Scan s) {
    s = carry_states(m, s, false); // they are computed again, rather than kept
    carry_states(m, s, true);
    IN_PARALLEL (n, s.all_heads * s.chunks) {
        Chunk c = chunk_at(m, s, n);
        ScanMatrices x = c.x, d = c.d;
        Matrix d_a = decayed_products(&c, d.y, x.v);
        matmul(d.q, scaled_rows(c.e, d.y), transposed(c.state));
        matmul(d.q, d_a, x.k, .plus = d.q);
        matmul(d.k, scaled_rows(c.w, x.v), transposed(c.d_next));
        matmul(d.k, transposed(d_a), x.q, .plus = d.k);
        matmul(d.v, scaled_rows(c.w, x.k), c.d_next);
        matmul(d.v, transposed(decayed_products(&c, x.q, x.k)), d.y, .plus = d.v);

        if (!x.g.data) continue;
        real d_g = dot(c.next.data, c.d_next.data, s.size * s.size);
        for (long t = x.q.rows - 1; t >= 0; t--) {
            d_g += dot(row(x.q, t), row(d.q, t), s.size) - dot(row(x.k, t), row(d.k, t), s.size);
            *row(d.g, t) = d_g;
        }
    }
}
