// The recurrence that linear attention and Mamba share. For one head, with a log decay g <= 0 for each token:
//   S_t = e^(g_t) S_(t - 1) + k_t v_t^T        y_t = S_t^T q_t
// Generation runs just that. Training cuts a sequence into chunks, so that nearly all the work is matmuls, and only the
// sum of the chunks' states is serial. In a chunk, c is the running sum of g, and S the state that enters it:
//   M_ij = e^(c_i - c_j) for j <= i, else 0        e_i = e^(c_i)        w_j = e^(c_last - c_j)
//   Y = (Q K^T * M) V + (e Q) S                    S' = e^(c_last) S + (w K)^T V
#pragma once
#include "mixer.h"

enum { CHUNK = 64 };

// Each matrix is [tokens, heads x size]. Heads may share q and k, but d_q and d_k have each head's own. With no g, it
// is 0.
typedef struct {
    Matrix q, k, v, y, g;
} Streams;

typedef struct {
    long heads, key_size, value_size;
    Streams x, d;
} Scan;

typedef struct {
    Streams x, d;               // its own rows and columns
    Matrix state, next, d_next; // S, S' and d_S'
    real c[CHUNK], e[CHUNK], w[CHUNK];
} Chunk;

static Streams cut_streams(const Scan *s, Streams x, long head, long top, long count) {
    long key = x.q.columns > s->key_size ? head * s->key_size : 0, value = head * s->value_size;
    return (Streams){part(x.q, top, count, key, s->key_size), part(x.k, top, count, key, s->key_size),
                     part(x.v, top, count, value, s->value_size), part(x.y, top, count, value, s->value_size),
                     part(x.g, top, count, head, 1)};
}

static long chunk_count(const Mixing *m) { return divide_up(m->length, CHUNK); }

// A lane is one head of one sequence. It has a state before each chunk and after the last, and then their gradients.
static Matrix state_of(const Mixing *m, const Scan *s, Matrix states, long lane, long place, bool gradient) {
    long index = (2 * lane + gradient) * (chunk_count(m) + 1) + place;
    return (Matrix){row(states, index), s->key_size, s->value_size, s->value_size, 1};
}

static Chunk chunk_of(const Mixing *m, const Scan *s, Matrix states, long lane, long place) {
    long top = lane / s->heads * m->length + place * CHUNK, count = MIN(CHUNK, m->length - place * CHUNK);
    Chunk c = {cut_streams(s, s->x, lane % s->heads, top, count), cut_streams(s, s->d, lane % s->heads, top, count),
               state_of(m, s, states, lane, place, false), state_of(m, s, states, lane, place + 1, false),
               state_of(m, s, states, lane, place + 1, true)};
    for (long t = 0; c.x.g.data && t < count; t++) c.c[t] = (t ? c.c[t - 1] : 0) + *row(c.x.g, t);
    VECTORISED (t, count) c.e[t] = exponential(c.c[t]);
    VECTORISED (t, count) c.w[t] = exponential(c.c[count - 1] - c.c[t]);
    return c;
}

// Row t of x times weights[t], in `to`.
static Matrix weigh_rows(Matrix to, Matrix x, const real *weights) {
    for (long t = 0; t < x.rows; t++)
        VECTORISED (i, x.columns) row(to, t)[i] = weights[t] * row(x, t)[i];
    return part(to, 0, x.rows, 0, x.columns);
}

// a b^T * M
static Matrix decayed_products(const Chunk *c, Matrix a, Matrix b) {
    Matrix products = scratch(SCRATCH_ONE, a.rows, a.rows);
    matmul(products, a, transposed(b));
    for (long i = 0; i < a.rows; i++)
        VECTORISED (j, a.rows) row(products, i)[j] *= exponential((int)j <= (int)i ? c->c[i] - c->c[j] : -INFINITY);
    return products;
}

// Every chunk's own part of the next state, all at once; then the sums, in order. Backward, d_S = e^(c_last) d_S' + (e
// Q)^T d_Y.
static void carry_states(const Mixing *m, const Scan *s, Matrix states, bool backward) {
    long lanes = m->sequences * s->heads, chunks = chunk_count(m), size = s->key_size * s->value_size;
#pragma omp parallel for
    for (long n = 0; n < lanes * chunks; n++) {
        Chunk c = chunk_of(m, s, states, n / chunks, n % chunks);
        Matrix own = state_of(m, s, states, n / chunks, n % chunks + !backward, backward);
        Matrix weighed =
            weigh_rows(scratch(SCRATCH_TWO, CHUNK, s->key_size), backward ? c.x.q : c.x.k, backward ? c.e : c.w);
        matmul(own, transposed(weighed), backward ? c.d.y : c.x.v);
        own.data[size] = c.e[c.x.q.rows - 1];
    }

#pragma omp parallel for
    for (long lane = 0; lane < lanes; lane++) {
        real *state =
            memset(state_of(m, s, states, lane, backward ? chunks : 0, backward).data, 0, size * sizeof(real));
        if (m->cache.data && m->position) memcpy(state, state_after(m, -1) + lane * size, size * sizeof(real));
        for (long i = 1; i <= chunks; i++) {
            real *next = state_of(m, s, states, lane, backward ? chunks - i : i, backward).data;
            add_scaled(next, next[size], state, size);
            state = next;
        }
        if (m->cache.data) memcpy(state_after(m, m->length - 1) + lane * size, state, size * sizeof(real));
    }
}

static Matrix room_for_states(const Mixing *m, const Scan *s) {
    return scratch(SCRATCH_SHARED, 2 * m->sequences * s->heads * (chunk_count(m) + 1), s->key_size * s->value_size + 1);
}

static void scan_by_tokens(const Mixing *m, const Scan *s) {
#pragma omp parallel for
    for (long head = 0; head < s->heads; head++)
        for (long t = 0, n = s->value_size; t < m->length; t++) {
            Streams x = cut_streams(s, s->x, head, t, 1);
            real decay = x.g.data ? exponential(*x.g.data) : 1, *before = state_after(m, t - 1),
                 *state = state_after(m, t);
            clear(x.y);
            for (long i = 0, at = head * s->key_size * n; i < s->key_size; i++, at += n) {
                VECTORISED (j, n)
                    state[at + j] = (m->position + t ? decay * before[at + j] : 0) + x.k.data[i] * x.v.data[j];
                add_scaled(x.y.data, x.q.data[i], state + at, n);
            }
        }
}

static void scan(const Mixing *m, const Scan *s) {
    if (m->cache.data && m->length <= SHORT_TRIP) {
        scan_by_tokens(m, s);
        return;
    }
    Matrix states = room_for_states(m, s);
    carry_states(m, s, states, false);
#pragma omp parallel for
    for (long n = 0; n < m->sequences * s->heads * chunk_count(m); n++) {
        Chunk c = chunk_of(m, s, states, n / chunk_count(m), n % chunk_count(m));
        matmul(c.x.y, weigh_rows(scratch(SCRATCH_TWO, CHUNK, s->key_size), c.x.q, c.e), c.state);
        matmul(c.x.y, decayed_products(&c, c.x.q, c.x.k), c.x.v, .plus = c.x.y);
    }
}

// With A = Q K^T * M and d_A = d_Y V^T * M:
//   d_Q = d_A K + (e d_Y) S^T        d_K = d_A^T Q + (w V) d_S'^T        d_V = A^T d_Y + (w K) d_S'
//   d_g_t = S' . d_S' + the sum over the chunk's u >= t of q_u . d_q_u - k_u . d_k_u
static void scan_backward(const Mixing *m, const Scan *s) {
    Matrix states = room_for_states(m, s); // they are computed again, rather than kept
    carry_states(m, s, states, false);
    carry_states(m, s, states, true);
#pragma omp parallel for
    for (long n = 0; n < m->sequences * s->heads * chunk_count(m); n++) {
        Chunk c = chunk_of(m, s, states, n / chunk_count(m), n % chunk_count(m));
        Matrix spare = scratch(SCRATCH_TWO, CHUNK, MAX(s->key_size, s->value_size)),
               d_a = decayed_products(&c, c.d.y, c.x.v);
        matmul(c.d.q, weigh_rows(spare, c.d.y, c.e), transposed(c.state));
        matmul(c.d.q, d_a, c.x.k, .plus = c.d.q);
        matmul(c.d.k, weigh_rows(spare, c.x.v, c.w), transposed(c.d_next));
        matmul(c.d.k, transposed(d_a), c.x.q, .plus = c.d.k);
        matmul(c.d.v, weigh_rows(spare, c.x.k, c.w), c.d_next);
        matmul(c.d.v, transposed(decayed_products(&c, c.x.q, c.x.k)), c.d.y, .plus = c.d.v);

        real d_g = dot(c.next.data, c.d_next.data, s->key_size * s->value_size);
        for (long t = c.x.q.rows - 1; c.x.g.data && t >= 0; t--) {
            d_g += dot(row(c.x.q, t), row(c.d.q, t), s->key_size) - dot(row(c.x.k, t), row(c.d.k, t), s->key_size);
            *row(c.d.g, t) = d_g;
        }
    }
}

// Multiply-adds of forward for one token: the recurrence's own, which are the fewest.
static double scan_products(long heads, long key_size, long value_size) {
    return 2 * (double)(heads * key_size * value_size);
}
