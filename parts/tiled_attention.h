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
    return (Tiles){seen > 128 ? 64 : 32, seen >= 768 ? 192 : 96, FP32};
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

static void scale_columns(Matrix m, const real *scales) {
    for (long i = 0; i < m.rows; i++)
        VECTORISED (t, m.columns) row(m, i)[t] *= scales[t];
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
    transpose(q_t, h.q);
    for (long i = 0; i < size; i++) set_scaled(row(q_t, i), 1 / square_root(size), row(q_t, i), n);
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
        scale_columns(out_t, fades);
        thin_matmul(out_t, transposed(rows(h.v, key, patch.rows)), patch, .plus = out_t, .precision = tiles.precision);
    }

    VECTORISED (t, n) fades[t] = 1 / totals[t];
    scale_columns(out_t, fades);
    transpose(h.out, out_t);
    for (long t = 0; t < n; t++) log_sums[t] = peaks[t] + (real)log(totals[t]);
}

static void tiled_attention(const Mixing *m) {
    Tiles tiles = tiles_for(m);
    long step = tiles.queries, patches = divide_up(m->length, step);
#pragma omp parallel for collapse(3) schedule(dynamic, m->length > SPAN ? 1 : patches)
    for (long s = 0; s < m->sequences; s++)
        for (long h = 0; h < m->shape.heads; h++)
            for (long t = (patches - 1) * step; t >= 0; t -= step) // the short ones last, so threads finish together
                attend_tiled(some_queries(head_of(m, s, h), t, step), tiles, log_sums_of(m, s, h) + t);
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
    clear(d_q_t);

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
        thin_matmul(d_q_t, transposed(rows(h.k, key, keys)), d_scores, .plus = d_q_t, .precision = tiles.precision);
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
        for (long s = 0; s < m->sequences; s++)
            for (long first = 0; first < m->shape.heads; first += group_size(m))
                for (long span = back; span < m->length; span += SPAN)
                    for (long h = first; h < first + group_size(m); h++) span_backward(m, s, h, span, back);
    }
}

// ---- Is this still the twin of model.h's attention? -----------------------------------------------------------------

// Both ways over one random trip, with heads of 4. After `position` cached tokens there is no backward.
static bool agree_on_trip(Shape s, long position, void (*attend)(Head), void (*attend_backward)(Head)) {
    FREEING Arena arena = {0};
    s.head_size = 4;
    long length = 8, queries = s.heads * s.head_size, all = queries + 2 * s.kv_heads * s.head_size;
    Matrix random = new_matrix(&arena, position + 2 * length, all), results = new_matrix(&arena, 2 * length, 3 * all);
    VECTORISED (i, random.rows * all) random.data[i] = 2 * random_fraction(scramble(1), i) - 1;

    Mixing m = {
        s, 1, length, position, .in = rows(random, 0, length), .d_out = part(random, length, length, 0, queries)};
    if (position) m.cache = part(random, length, position + length, 0, all - queries);
    m.buffers = (Matrix[]){new_matrix(&arena, length, s.heads)};
    for (long tiled = 0; tiled < 2; tiled++) {
        m.out = part(results, tiled * length, length, 0, queries);
        m.d_in = part(results, tiled * length, length, all, all);
        tiled ? tiled_attention(&m) : each_head(&m, attend);
        if (!position) tiled ? tiled_attention_backward(&m) : each_head_backward(&m, attend_backward);
    }
    return largest_difference(rows(results, 0, length), rows(results, length, length)) < 1e-5;
}

// At the start of a context and at its end, or as far as is quick.
static bool tiles_agree_with(Shape s, void (*attend)(Head), void (*attend_backward)(Head)) {
    return agree_on_trip(s, 0, attend, attend_backward) &&
           agree_on_trip(s, MIN(s.context, 16384 / s.heads), attend, attend_backward);
}
