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
    Matrix q, k, v, y, g; // [tokens, heads x size]. Heads may share q and k, but not d_q and d_k. With no g, it is 0.
} Streams;

typedef struct {
    long heads, size;
    Streams x, d;
    long chunks, lanes; // of a sequence; and the heads of all sequences
    Matrix states;      // a lane has one before each chunk and after the last, and then their gradients
} Scan;

typedef struct {
    Streams x, d;                        // its own rows and columns
    Matrix state, next, d_state, d_next; // S, S', and their gradients
    real c[CHUNK], e[CHUNK], w[CHUNK];
} Chunk;

static Streams cut_streams(Streams x, long size, long head, long top, long count) {
    long key = x.q.columns > size ? head * size : 0, value = head * size;
    return (Streams){part(x.q, top, count, key, size), part(x.k, top, count, key, size),
                     part(x.v, top, count, value, size), part(x.y, top, count, value, size),
                     part(x.g, top, count, head, 1)};
}

static Matrix state_at(const Scan *s, long lane, long place, bool gradient) {
    return (Matrix){row(s->states, (2 * lane + gradient) * (s->chunks + 1) + place), s->size, s->size, s->size, 1};
}

static Chunk chunk_at(const Mixing *m, const Scan *s, long number) {
    long lane = number / s->chunks, n = number % s->chunks, head = lane % s->heads;
    long top = lane / s->heads * m->length + n * CHUNK, count = MIN(CHUNK, m->length - n * CHUNK);
    Chunk c = {cut_streams(s->x, s->size, head, top, count),
               cut_streams(s->d, s->size, head, top, count),
               state_at(s, lane, n, 0),
               state_at(s, lane, n + 1, 0),
               state_at(s, lane, n, 1),
               state_at(s, lane, n + 1, 1)};
    for (long t = 0; c.x.g.data && t < count; t++) c.c[t] = (t ? c.c[t - 1] : 0) + *row(c.x.g, t);
    VECTORISED (t, count) c.e[t] = exponential(c.c[t]);
    VECTORISED (t, count) c.w[t] = exponential(c.c[count - 1] - c.c[t]);
    return c;
}

// Row t of x times weights[t].
static Matrix weighed(const real *weights, Matrix x) {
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

// Each chunk's own part of S', all at once; then the sums, in order. Backward, d_S = e^(c_last) d_S' + (e Q)^T d_Y.
static void carry_states(const Mixing *m, Scan *s, bool backward) {
    long size = s->size * s->size;
    s->chunks = divide_up(m->length, CHUNK);
    s->lanes = m->sequences * s->heads;
    s->states = scratch(SCRATCH_SHARED, 2 * s->lanes * (s->chunks + 1), size + 1); // each is followed by e^(c_last)
#pragma omp parallel for
    for (long n = 0; n < s->lanes * s->chunks; n++) {
        Chunk c = chunk_at(m, s, n);
        if (backward) matmul(c.d_state, transposed(weighed(c.e, c.x.q)), c.d.y);
        else matmul(c.next, transposed(weighed(c.w, c.x.k)), c.x.v);
        (backward ? c.d_state : c.next).data[size] = c.e[c.x.q.rows - 1];
    }

#pragma omp parallel for
    for (long lane = 0; lane < s->lanes; lane++) {
        real *state = memset(state_at(s, lane, backward ? s->chunks : 0, backward).data, 0, size * sizeof(real));
        if (m->position) set_scaled(state, 1, state_after(m, -1) + lane * size, size);
        for (long i = 1; i <= s->chunks; i++) {
            real *next = state_at(s, lane, backward ? s->chunks - i : i, backward).data;
            add_scaled(next, next[size], state, size);
            state = next;
        }
        if (m->cache.data) set_scaled(state_after(m, m->length - 1) + lane * size, 1, state, size);
    }
}

static void scan_by_tokens(const Mixing *m, Scan s) {
#pragma omp parallel for
    for (long head = 0; head < s.heads; head++)
        for (long t = 0, n = s.size; t < m->length; t++) {
            Streams x = cut_streams(s.x, n, head, t, 1);
            real decay = x.g.data ? exponential(*x.g.data) : 1, *old = state_after(m, t - 1), *new = state_after(m, t);
            clear(x.y);
            for (long i = 0, at = head * n * n; i < n; i++, at += n) {
                VECTORISED (j, n) new[at + j] = (m->position + t ? decay * old[at + j] : 0) + x.k.data[i] * x.v.data[j];
                add_scaled(x.y.data, x.q.data[i], new + at, n);
            }
        }
}

static void scan_by_chunks(const Mixing *m, Scan s) {
    carry_states(m, &s, false);
#pragma omp parallel for
    for (long n = 0; n < s.lanes * s.chunks; n++) {
        Chunk c = chunk_at(m, &s, n);
        matmul(c.x.y, weighed(c.e, c.x.q), c.state);
        matmul(c.x.y, decayed_products(&c, c.x.q, c.x.k), c.x.v, .plus = c.x.y);
    }
}

static void scan(const Mixing *m, Scan s) {
    (m->cache.data && m->length <= SHORT_TRIP ? scan_by_tokens : scan_by_chunks)(m, s);
}

// With A = Q K^T * M and d_A = d_Y V^T * M:
//   d_Q = d_A K + (e d_Y) S^T        d_K = d_A^T Q + (w V) d_S'^T        d_V = A^T d_Y + (w K) d_S'
//   d_g_t = S' . d_S' + the sum over the chunk's u >= t of q_u . d_q_u - k_u . d_k_u
static void scan_backward(const Mixing *m, Scan s) {
    carry_states(m, &s, false); // they are computed again, rather than kept
    carry_states(m, &s, true);
#pragma omp parallel for
    for (long n = 0; n < s.lanes * s.chunks; n++) {
        Chunk c = chunk_at(m, &s, n);
        Matrix d_a = decayed_products(&c, c.d.y, c.x.v);
        matmul(c.d.q, weighed(c.e, c.d.y), transposed(c.state));
        matmul(c.d.q, d_a, c.x.k, .plus = c.d.q);
        matmul(c.d.k, weighed(c.w, c.x.v), transposed(c.d_next));
        matmul(c.d.k, transposed(d_a), c.x.q, .plus = c.d.k);
        matmul(c.d.v, weighed(c.w, c.x.k), c.d_next);
        matmul(c.d.v, transposed(decayed_products(&c, c.x.q, c.x.k)), c.d.y, .plus = c.d.v);

        real d_g = dot(c.next.data, c.d_next.data, s.size * s.size);
        for (long t = c.x.q.rows - 1; c.x.g.data && t >= 0; t--) {
            d_g += dot(row(c.x.q, t), row(c.d.q, t), s.size) - dot(row(c.x.k, t), row(c.d.k, t), s.size);
            *row(c.d.g, t) = d_g;
        }
    }
}
