// The fast twin of model.h's attend(): the same sums as matmuls, on a patch of the scores at a time.
//
// A patch is held transposed, a row for each key and a column for each query. So K and V are read where they lie, and a
// softmax runs down the columns, for many queries at once. The keys come in turns: whenever a query's peak score rises,
// what it has summed so far is scaled down to match, as in FlashAttention.
#pragma once
#include "../lib/base/random.h"
#include "heads.h"

enum { MOST_QUERIES = 128, SPAN = 768 };

typedef struct {
    long queries, keys; // of a patch
    Precision precision;
} Tiles;

// A short trip is left to attend(), which rounds alike however many tokens it gets.
static bool takes_tiles(const Mixing *m) { return m->tiled && m->length > SHORT_TRIP; }

// A larger patch uses each number more, so that rounding to 16 bits pays, but wastes more beyond the causal edge.
static Tiles tiles_for(const Mixing *m) {
    long seen = head_of(m, 0, 0).window;
    if (seen >= 768 && m->shape.head_size >= 48 && m->precision != FP32 && FAST_INT16) return (Tiles){128, 192, INT16};
    return (Tiles){seen > 128 ? 64 : 32, 96, FP32};
}

// For each query, the log of its softmax's denominator. Each head's lie together, apart from other threads'.
static real *log_sums_of(const Mixing *m, long sequence, long head) {
    return m->buffers->data + (sequence * m->shape.heads + head) * m->length;
}

// The head with only `count` queries from `first` on, and no key after them.
static Head some_queries(Head h, long first, long count) {
    count = MIN(count, h.q.rows - first);
    h.k.rows = last_key(h, first + count - 1) + 1;
    for (Matrix **m = (Matrix *[]){&h.q, &h.out, &h.d_q, &h.d_out, NULL}; *m; m++) **m = rows(**m, first, count);
    return h;
}

// Q^T / sqrt(head size)
static void scale_queries(Matrix q_t, Head h) {
    real scale = 1 / square_root((real)h.q.columns);
    transpose(q_t, h.q);
    for (long i = 0; i < q_t.rows; i++)
        VECTORISED (t, q_t.columns) row(q_t, i)[t] *= scale;
}

// The scores of the keys from `key` on. A key that is after its query, or outside the window, scores -infinity.
// A head's rows lie far apart, where the CPU does not foresee them, so those that come next are asked for meanwhile.
static void score_patch(Matrix scores, Head h, Matrix q_t, long key, Tiles tiles, bool backward) {
    thin_matmul(scores, rows(h.k, key, scores.rows), q_t, .precision = tiles.precision);
    for (long s = 0; s < scores.rows; s++) {
        int first = (int)(key + s - last_key(h, 0)), end = first + (int)h.window; // the queries that see it
        real *score = row(scores, s);
        fetch_row(backward ? h.d_k : h.v, key + s);
        fetch_row(backward ? h.d_v : h.k, key + s + (backward ? 0 : tiles.keys));
        if (backward) fetch_row(h.k, key + s + tiles.keys);
        if (backward) fetch_row(h.v, key + s + tiles.keys);
        if (first > 0 || end < scores.columns)
            VECTORISED (t, scores.columns) score[t] = (int)t >= first && (int)t < end ? score[t] : -INFINITY;
    }
}

static void attend_tiled(Head h, Tiles tiles, real *log_sums) {
    long n = h.q.rows, size = h.q.columns;
    Matrix room = scratch(SCRATCH_ONE, 2 * size + tiles.keys + 2, n);
    Matrix q_t = rows(room, 0, size), out_t = rows(room, size, size);
    real peaks[MOST_QUERIES], totals[MOST_QUERIES] = {0}, fades[MOST_QUERIES];
    VECTORISED (t, n) peaks[t] = -1e30f;
    for (long t = 0; t < n; t++) {
        fetch_row(h.q, t);
        fetch_row(h.k, last_key(h, t));
        fetch_row(h.out, t);
    }
    scale_queries(q_t, h);
    clear(out_t);

    for (long key = first_key(h, 0); key < h.k.rows; key += tiles.keys) {
        Matrix patch = rows(room, 2 * size, MIN(tiles.keys, h.k.rows - key));
        score_patch(patch, h, q_t, key, tiles, false);
        VECTORISED (t, n) fades[t] = peaks[t];
        for (long s = 0; s < patch.rows; s++)
            VECTORISED (t, n) peaks[t] = MAX(peaks[t], row(patch, s)[t]);
        VECTORISED (t, n) {
            fades[t] = exponential(fades[t] - peaks[t]);
            totals[t] *= fades[t];
        }

        for (long s = 0; s < patch.rows; s++)
            VECTORISED (t, n) {
                row(patch, s)[t] = exponential(row(patch, s)[t] - peaks[t]);
                totals[t] += row(patch, s)[t];
            }
        for (long i = 0; i < size; i++)
            VECTORISED (t, n) row(out_t, i)[t] *= fades[t];
        thin_matmul(out_t, transposed(rows(h.v, key, patch.rows)), patch, .plus = out_t, .precision = tiles.precision);
    }

    VECTORISED (t, n) fades[t] = 1 / totals[t];
    for (long i = 0; i < size; i++)
        VECTORISED (t, n) row(out_t, i)[t] *= fades[t];
    transpose(h.out, out_t);
    for (long t = 0; t < n; t++) log_sums[t] = peaks[t] + logarithm(totals[t]);
}

static void tiled_attention(const Mixing *m) {
    Tiles tiles = tiles_for(m);
    long step = tiles.queries, patches = divide_up(m->length, step);
#pragma omp parallel for collapse(3) schedule(dynamic, m->length > SPAN ? 1 : patches)
    for (long sequence = 0; sequence < m->sequences; sequence++)
        for (long head = 0; head < m->shape.heads; head++)
            for (long n = patches - 1; n >= 0; n--) // the short ones last, so that threads finish together
                attend_tiled(some_queries(head_of(m, sequence, head), n * step, step), tiles,
                             log_sums_of(m, sequence, head) + n * step);
}

// The part of the gradients that comes through the keys from `start` up to `end`. P = e^(score - log sum).
static void attend_tiled_backward(Head h, Tiles tiles, const real *log_sums, long start, long end) {
    long n = h.q.rows, size = h.q.columns;
    Matrix room = scratch(SCRATCH_ONE, 3 * size + 2 * tiles.keys + 2, n), wide = scratch(SCRATCH_TWO, 2 * n + 2, size);
    Matrix q_t = rows(room, 0, size), d_q_t = rows(room, size, size), d_out_t = rows(room, 2 * size, size);
    Matrix q = rows(wide, 0, n), d_out = rows(wide, n, n);
    real scale = 1 / square_root((real)size), means[MOST_QUERIES];
    for (long t = 0; t < n; t++) {
        for (Matrix *next = (Matrix[]){h.q, h.out, h.d_out, {0}}; next->data; next++) fetch_row(*next, t + 8);
        fetch_row(h.k, last_key(h, t));
        fetch_row(h.v, last_key(h, t));
        means[t] = dot(row(h.d_out, t), row(h.out, t), size);
        VECTORISED (i, size) row(q, t)[i] = row(h.q, t)[i] * scale;
        VECTORISED (i, size) row(d_out, t)[i] = row(h.d_out, t)[i];
    }
    transpose(q_t, q);
    transpose(d_out_t, d_out);

    for (long key = start; key < end; key += tiles.keys) {
        long keys = MIN(tiles.keys, end - key);
        Matrix patch = rows(room, 3 * size, keys), d_scores = rows(room, 3 * size + tiles.keys, keys);
        Matrix d_k = rows(h.d_k, key, keys), d_v = rows(h.d_v, key, keys);
        score_patch(patch, h, q_t, key, tiles, true);
        thin_matmul(d_scores, rows(h.v, key, keys), d_out_t, .precision = tiles.precision);
        for (long s = 0; s < keys; s++)
            VECTORISED (t, n) {
                row(patch, s)[t] = exponential(row(patch, s)[t] - log_sums[t]);
                row(d_scores, s)[t] = row(patch, s)[t] * (row(d_scores, s)[t] - means[t]);
            }

        thin_matmul(d_v, patch, d_out, .plus = d_v, .precision = tiles.precision);
        thin_matmul(d_k, d_scores, q, .plus = d_k, .precision = tiles.precision);
        thin_matmul(d_q_t, transposed(rows(h.k, key, keys)), d_scores, .plus = key > start ? d_q_t : (Matrix){0},
                    .precision = tiles.precision);
    }

    transpose(q, d_q_t);
    for (long t = 0; t < n; t++) add_scaled(row(h.d_q, t), scale, row(q, t), size);
}

// The queries of one span, with the keys of the span that lies `back` tokens before it.
static void span_backward(const Mixing *m, long sequence, long head, long span, long back) {
    Head whole = head_of(m, sequence, head);
    Tiles tiles = tiles_for(m);
    for (long query = span; query < MIN(span + SPAN, m->length); query += tiles.queries) {
        Head h = some_queries(whole, query, tiles.queries);
        long start = MAX(span - back, first_key(h, 0)), end = MIN(span - back + SPAN, h.k.rows);
        if (start < end) attend_tiled_backward(h, tiles, log_sums_of(m, sequence, head) + query, start, end);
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
    Mixing plain = {.shape = s, .sequences = 1, .length = LENGTH, .position = position};
    plain.in = random_matrix(&arena, LENGTH, queries + 2 * keys, "in");
    plain.d_out = random_matrix(&arena, LENGTH, queries, "d_out");
    plain.out = new_matrix(&arena, LENGTH, queries);
    plain.d_in = new_matrix(&arena, LENGTH, queries + 2 * keys);
    if (position) plain.cache = random_matrix(&arena, position + LENGTH, 2 * keys, "cache");

    Mixing tiled = plain;
    tiled.out = new_matrix(&arena, LENGTH, queries);
    tiled.d_in = new_matrix(&arena, LENGTH, queries + 2 * keys);
    tiled.buffers = (Matrix[]){new_matrix(&arena, LENGTH, s.heads)};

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
