// Attention's heads: where each lies in Q | K | V and in the KV cache.
#pragma once
#include "scores.h"

// One head of one sequence. Each matrix is [tokens, head size]; k and v start with the tokens in the KV cache.
typedef struct {
    Matrix q, k, v, out;
    Matrix d_q, d_k, d_v, d_out;
    real *log_sums;       // for each query, the log of its softmax's denominator; the tiles keep it for backward
    const Mixing *mixing; // that it is a part of
    long index;           // this head's number
    long window;          // see window_of()
} Head;

// The causal mask: query t sees no key after its own. The first is 0, unless there is a --window.
static long last_key(Head h, long t) { return h.k.rows - h.q.rows + t; }
static long first_key(Head h, long t) { return MAX(0, last_key(h, t) - h.window + 1); }

// Puts x through the function of the scores. Its columns are the queries from t on, and its rows the keys from s on.
static void rescore_patch(Head h, long t, long s, Matrix x, Matrix d) {
    h.mixing->rescore((Scores){{h.mixing, h.index, last_key(h, t), s}, x, d});
}

static Matrix queries_and_keys(const Mixing *m, Matrix qkv) {
    return columns(qkv, 0, (m->shape.heads + m->shape.kv_heads) * m->shape.head_size);
}

static Matrix keys_and_values(const Mixing *m, Matrix qkv) {
    return columns(qkv, m->shape.heads * m->shape.head_size, 2 * m->shape.kv_heads * m->shape.head_size);
}

// Neighbouring query heads share one KV head.
static long group_size(const Mixing *m) { return m->shape.heads / m->shape.kv_heads; }

// How many keys a query sees at most.
static long window_of(const Mixing *m) {
    long keys = m->position + m->length;
    return m->shape.window ? MIN(m->shape.window, keys) : keys;
}

// A head's log sums lie together, so that threads share no cache line.
static Head head_of(const Mixing *m, long sequence, long head) {
    long size = m->shape.head_size, top = sequence * m->length;
    long query = head * size, key = head / group_size(m) * size, value = key + m->shape.kv_heads * size;
    Matrix in = rows(m->in, top, m->length), d_in = rows(m->d_in, top, m->length);
    Matrix kv = m->cache.data ? rows(m->cache, 0, m->position + m->length) : keys_and_values(m, in);
    return (Head){.q = columns(in, query, size),
                  .k = columns(kv, key, size),
                  .v = columns(kv, value, size),
                  .out = columns(rows(m->out, top, m->length), query, size),
                  .d_q = columns(d_in, query, size),
                  .d_k = columns(keys_and_values(m, d_in), key, size),
                  .d_v = columns(keys_and_values(m, d_in), value, size),
                  .d_out = columns(rows(m->d_out, top, m->length), query, size),
                  .log_sums = m->buffers->data + (sequence * m->shape.heads + head) * m->length,
                  .mixing = m,
                  .index = head,
                  .window = window_of(m)};
}

// The multiply-adds of Q K^T and of P V, for the keys that each query may see; not those that a mask throws away.
static long attention_products(const Mixing *m) {
    long seen = MIN(window_of(m), m->length);
    return m->sequences * m->shape.heads * m->shape.head_size * seen * (2 * m->length - seen);
}

static void each_head(const Mixing *m, void (*attend)(Head)) {
#pragma omp parallel for collapse(2)
    for (long sequence = 0; sequence < m->sequences; sequence++)
        for (long head = 0; head < m->shape.heads; head++) attend(head_of(m, sequence, head));
}

// A group of heads adds to the same d_k and d_v, so one thread takes all of it.
static void each_head_backward(const Mixing *m, void (*attend_backward)(Head)) {
    clear(m->d_in);
#pragma omp parallel for collapse(2)
    for (long sequence = 0; sequence < m->sequences; sequence++)
        for (long group = 0; group < m->shape.kv_heads; group++)
            for (long i = 0; i < group_size(m); i++) attend_backward(head_of(m, sequence, group * group_size(m) + i));
}
