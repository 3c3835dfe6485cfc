// The fast twin of model.h's attend(): the same sums as matmuls, on a patch of the scores at a time.
#pragma once
#include "../lib/base/random.h"
#include "heads.h"

typedef struct {
    long query, queries, key, keys; // the first and the count of each
} Patch;
enum { SPAN = 256 };

// A short trip is left to attend(), which rounds alike however many tokens it gets.
static bool takes_tiles(const Mixing *m) { return m->tiled && m->length > SHORT_TRIP; }

// For each query, the log of its softmax's denominator. Each head's lie together, apart from other threads'.
static real *log_sums_of(const Mixing *m, const Matrix *buffers, long sequence, long head) {
    return buffers->data + (sequence * m->shape.heads + head) * m->length;
}

// More queries at once share the work of packing the keys, but waste more on scores beyond the causal edge.
static long patch_queries(Head h) {
    if (h.window > 1024) return 128;
    return h.window > 128 ? 64 : 32;
}

// The queries from `query` on, and the keys from `start` up to `end` that any of them sees.
static Patch patch_at(Head h, long query, long start, long end) {
    long queries = MIN(patch_queries(h), h.q.rows - query);
    long key = MAX(start, first_key(h, query) / 32 * 32); // rounded down to whole vectors
    return (Patch){query, queries, key, MIN(end, last_key(h, query) + queries) - key};
}

static Matrix patch_scores(const Mixing *m, Head h, Patch patch) {
    Matrix scores = scratch(SCRATCH_ONE, patch.queries, patch.keys);
    matmul(scores, rows(h.q, patch.query, patch.queries), transposed(rows(h.k, patch.key, patch.keys)),
           .precision = m->precision);
    real scale = 1 / square_root((real)h.q.columns);
    int window = (int)h.window;
    for (long i = 0; i < patch.queries; i++) {
        real *score = row(scores, i);
        int own = (int)(last_key(h, patch.query + i) - patch.key);
        VECTORISED (j, patch.keys) {
            real value = score[j] * scale;
            score[j] = own - j >= 0 && own - j < window ? value : -INFINITY;
        }
    }
    return scores;
}

static void tiled_attention(const Mixing *m) {
    long step = patch_queries(head_of(m, 0, 0)), patches = divide_up(m->length, step);
#pragma omp parallel for collapse(3) schedule(dynamic)
    for (long sequence = 0; sequence < m->sequences; sequence++)
        for (long head = 0; head < m->shape.heads; head++)
            for (long n = patches - 1; n >= 0; n--) { // the short ones last, so that threads finish together
                Head h = head_of(m, sequence, head);
                Patch patch = patch_at(h, n * step, 0, h.k.rows);
                Matrix probabilities = patch_scores(m, h, patch);
                for (long i = 0; i < patch.queries; i++) {
                    real *x = row(probabilities, i), peak = maximum(x, patch.keys);
                    VECTORISED (j, patch.keys) x[j] = exponential(x[j] - peak);
                    real total = sum(x, patch.keys), scale = 1 / total;
                    VECTORISED (j, patch.keys) x[j] *= scale;
                    log_sums_of(m, m->buffers, sequence, head)[patch.query + i] = peak + (real)log(total);
                }
                matmul(rows(h.out, patch.query, patch.queries), probabilities, rows(h.v, patch.key, patch.keys),
                       .precision = m->precision);
            }
}

// P = e^(scores - log sum), and d_log_sum = -d_out . out
static void patch_backward(const Mixing *m, Head h, Patch patch, const real *log_sums, const real *d_log_sums) {
    Matrix q = rows(h.q, patch.query, patch.queries), d_q = rows(h.d_q, patch.query, patch.queries);
    Matrix k = rows(h.k, patch.key, patch.keys), d_k = rows(h.d_k, patch.key, patch.keys);
    Matrix v = rows(h.v, patch.key, patch.keys), d_v = rows(h.d_v, patch.key, patch.keys);
    Matrix d_out = rows(h.d_out, patch.query, patch.queries);
    Matrix probabilities = patch_scores(m, h, patch), d_scores = scratch(SCRATCH_TWO, patch.queries, patch.keys);
    matmul(d_scores, d_out, transposed(v), .precision = m->precision);

    real scale = 1 / square_root((real)q.columns);
    for (long i = 0; i < patch.queries; i++) {
        real *probability = row(probabilities, i), *d_score = row(d_scores, i);
        real log_sum = log_sums[patch.query + i], d_log_sum = d_log_sums[patch.query + i];
        VECTORISED (j, patch.keys) {
            probability[j] = exponential(probability[j] - log_sum);
            d_score[j] = probability[j] * (d_score[j] + d_log_sum) * scale;
        }
    }

    matmul(d_v, transposed(probabilities), d_out, .plus = d_v, .precision = m->precision);
    matmul(d_q, d_scores, k, .plus = d_q, .precision = m->precision);
    matmul(d_k, transposed(d_scores), q, .plus = d_k, .precision = m->precision);
}

// The queries of one span, with the keys of the span that lies `back` tokens before it.
static void span_backward(const Mixing *m, long sequence, long head, long span, long back) {
    Head h = head_of(m, sequence, head);
    real *d_log_sums = log_sums_of(m, m->d_buffers, sequence, head);
    long end = MIN(span + SPAN, m->length);
    for (long t = span; !back && t < end; t++) d_log_sums[t] = -dot(row(h.d_out, t), row(h.out, t), h.out.columns);

    for (long query = span; query < end; query += patch_queries(h)) {
        Patch patch = patch_at(h, query, span - back, span - back + SPAN);
        if (patch.keys > 0) patch_backward(m, h, patch, log_sums_of(m, m->buffers, sequence, head), d_log_sums);
    }
}

// No two threads may add to the same row. So the sequence is cut into spans, and they meet in rounds.
static void tiled_attention_backward(const Mixing *m) {
#pragma omp parallel for
    for (long t = 0; t < m->d_in.rows; t++) clear(rows(m->d_in, t, 1));

    for (long back = 0; back < MIN(m->length, head_of(m, 0, 0).window + SPAN); back += SPAN) {
#pragma omp parallel for collapse(3) schedule(dynamic)
        for (long sequence = 0; sequence < m->sequences; sequence++)
            for (long group = 0; group < m->shape.kv_heads; group++)
                for (long span = back; span < m->length; span += SPAN)
                    for (long i = 0; i < group_size(m); i++)
                        span_backward(m, sequence, group * group_size(m) + i, span, back);
    }
}

// ---- Is this still the twin of model.h's attention? -----------------------------------------------------------------

static Matrix random_matrix(Arena *arena, long height, long width, const char *purpose) {
    Matrix m = new_matrix(arena, height, width);
    uint64_t key = key_for(1, purpose);
    VECTORISED (i, height * width) m.data[i] = 2 * random_fraction(key, i) - 1;
    return m;
}

// Both ways over one random trip, with heads of 4. After `position` cached tokens there is no backward.
static bool agree_on_trip(Shape s, long position, void (*attend)(Head), void (*attend_backward)(Head)) {
    enum { LENGTH = 8, SIZE = 4 };
    Arena arena = {0};
    s.head_size = SIZE;
    long queries = s.heads * SIZE, keys = s.kv_heads * SIZE;
    Matrix buffers[] = {new_matrix(&arena, LENGTH, s.heads), new_matrix(&arena, LENGTH, s.heads)};
    Mixing plain = {.shape = s, .sequences = 1, .length = LENGTH, .position = position};
    plain.in = random_matrix(&arena, LENGTH, queries + 2 * keys, "in");
    plain.d_out = random_matrix(&arena, LENGTH, queries, "d_out");
    plain.out = new_matrix(&arena, LENGTH, queries);
    plain.d_in = new_matrix(&arena, LENGTH, queries + 2 * keys);
    if (position) plain.cache = random_matrix(&arena, position + LENGTH, 2 * keys, "cache");

    Mixing tiled = plain;
    tiled.out = new_matrix(&arena, LENGTH, queries);
    tiled.d_in = new_matrix(&arena, LENGTH, queries + 2 * keys);
    tiled.buffers = buffers;
    tiled.d_buffers = buffers + 1;

    each_head(&plain, attend);
    tiled_attention(&tiled);
    if (!position) each_head_backward(&plain, attend_backward);
    if (!position) tiled_attention_backward(&tiled);
    double difference = largest_difference(plain.out, tiled.out) + largest_difference(plain.d_in, tiled.d_in);
    free_arena(&arena);
    return difference < 1e-5;
}

// At the start of a context and at its end, or as far as is quick.
static bool tiles_agree_with(Shape s, void (*attend)(Head), void (*attend_backward)(Head)) {
    return agree_on_trip(s, 0, attend, attend_backward) &&
           agree_on_trip(s, MIN(s.context, 16384 / s.heads), attend, attend_backward);
}
