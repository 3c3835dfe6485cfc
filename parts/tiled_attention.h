// The fast version of model.h's attend(): the same sums as matmuls, on a patch of the scores at a time.
//
// A patch is held transposed, a row for each key and a column for each query. So K and V are read where they lie, and a
// softmax runs down the columns, for many queries at once. The keys come a patch at a time. Whenever a query's highest
// score rises, what it has summed so far is scaled down to match. That is FlashAttention's online softmax.
#pragma once
#include "heads.h"

static bool tiles_are_allowed; // see fast_versions.h

enum { MOST_QUERIES = 128 }; // in a patch
enum { SPAN = 768 };         // tokens of a long sequence that one thread takes in backward

typedef struct {
    long queries, keys; // of a patch
    Precision precision;
} Tiles;

// A short pass is left to attend(), whose rounding does not depend on how many tokens it gets.
static bool takes_tiles(const Mixing *m) { return tiles_are_allowed && m->length > SHORT_PASS; }

// The causal mask: query t sees the keys from oldest_key() up to its own.
static long own_key(Head h, long t) { return h.k.rows - h.q.rows + t; }
static long oldest_key(Head h, long t) { return MAX(0, own_key(h, t) - h.window + 1); }

// A larger patch uses each number more often, which can pay for rounding it to 16 bits. But it also computes more
// scores that the mask then throws away, so it suits only long windows.
static Tiles tiles_for(const Mixing *m) {
    long seen = head_of(m, 0, 0).window;
    if (seen >= 768 && m->shape.head_size >= 48 && m->precision != FP32 && FAST_INT16) return (Tiles){128, 192, INT16};
    return (Tiles){seen > 128 ? 64 : 32, seen >= 768 ? 192 : 96, FP32};
}

// For each query, the log of its softmax's denominator. A head's lie together, so that threads share no cache line.
static real *log_sums_of(const Mixing *m, long sequence, long head) {
    return m->buffers->data + (sequence * m->shape.heads + head) * m->length;
}

// The head with only `count` queries from `first` on, and no key after them.
static Head some_queries(Head h, long first, long count) {
    count = MIN(count, h.q.rows - first);
    h.k.rows = own_key(h, first + count - 1) + 1;
    h.q = rows(h.q, first, count);
    h.out = rows(h.out, first, count);
    h.d_q = rows(h.d_q, first, count);
    h.d_out = rows(h.d_out, first, count);
    return h;
}

static void scale_columns(Matrix m, const real *scales) {
    for (long i = 0; i < m.rows; i++)
        VECTORISED (t, m.columns) row(m, i)[t] *= scales[t];
}

// The scores of the keys from `key` on. A key that is after its query, or outside the window, scores -infinity.
// A head's rows lie too far apart for the CPU to prefetch by itself, so the loop also asks for those that come next.
static void score_patch(Matrix scores, Head h, Matrix q_t, long key, Tiles tiles, bool backward) {
    thin_matmul(scores, rows(h.k, key, scores.rows), q_t, .precision = tiles.precision);
    for (long s = 0; s < scores.rows; s++) {
        int first = (int)(key + s - own_key(h, 0)), end = first + (int)h.window; // the queries that see it
        real *score = row(scores, s);
        if (backward) {
            fetch_row(h.d_k, key + s);
            fetch_row(h.d_v, key + s);
            fetch_row(h.v, key + s + tiles.keys);
        } else fetch_row(h.v, key + s);
        fetch_row(h.k, key + s + tiles.keys);
        if (first > 0 || end < scores.columns)
            VECTORISED (t, scores.columns) score[t] = (int)t >= first && (int)t < end ? score[t] : -INFINITY;
    }
}

// For each query it keeps the highest score so far (peak), the sum of e^(score - peak) (total), and that weighted sum
// of the values (a column of out_t). q_t and out_t are transposes.
static void attend_tiled(Head h, Tiles tiles, real *log_sums) {
    long n = h.q.rows, size = h.q.columns;
    Matrix room = scratch(SCRATCH_ONE, 2 * size + tiles.keys + 2, n);
    Matrix q_t = rows(room, 0, size), out_t = rows(room, size, size);
    real peaks[MOST_QUERIES], totals[MOST_QUERIES] = {0}, rescale[MOST_QUERIES];
    VECTORISED (t, n) peaks[t] = -1e30f;
    for (long t = 0; t < n; t++) {
        fetch_row(h.q, t);
        fetch_row(h.k, own_key(h, t));
        fetch_row(h.out, t);
    }
    transpose(q_t, h.q);
    for (long i = 0; i < size; i++) set_scaled(row(q_t, i), 1 / square_root(size), row(q_t, i), n);
    clear(out_t);

    for (long key = oldest_key(h, 0); key < h.k.rows; key += tiles.keys) {
        Matrix patch = rows(room, 2 * size, MIN(tiles.keys, h.k.rows - key));
        score_patch(patch, h, q_t, key, tiles, false);
        VECTORISED (t, n) rescale[t] = peaks[t];
        for (long s = 0; s < patch.rows; s++)
            VECTORISED (t, n) peaks[t] = MAX(peaks[t], row(patch, s)[t]);
        VECTORISED (t, n) {
            rescale[t] = exponential(rescale[t] - peaks[t]);
            totals[t] *= rescale[t];
        }

        for (long s = 0; s < patch.rows; s++)
            VECTORISED (t, n) {
                row(patch, s)[t] = exponential(row(patch, s)[t] - peaks[t]);
                totals[t] += row(patch, s)[t];
            }
        scale_columns(out_t, rescale);
        thin_matmul(out_t, transposed(rows(h.v, key, patch.rows)), patch, .plus = out_t, .precision = tiles.precision);
    }

    VECTORISED (t, n) rescale[t] = 1 / totals[t];
    scale_columns(out_t, rescale);
    transpose(h.out, out_t);
    for (long t = 0; t < n; t++) log_sums[t] = peaks[t] + (real)log(totals[t]);
}

// Its FLOPs count as those of attend(), without the scores that a patch computes and the mask throws away.
static void tiled_attention(const Mixing *m) {
    long counted_before = products_counted;
    Tiles tiles = tiles_for(m);
    long step = tiles.queries, patches = divide_up(m->length, step);
#pragma omp parallel for collapse(3) schedule(dynamic, m->length > SPAN ? 1 : patches)
    for (long s = 0; s < m->sequences; s++)
        for (long h = 0; h < m->shape.heads; h++)
            for (long t = (patches - 1) * step; t >= 0; t -= step) // the short ones last, so threads finish together
                attend_tiled(some_queries(head_of(m, s, h), t, step), tiles, log_sums_of(m, s, h) + t);
    products_counted = counted_before;
    count_products(attention_products(m));
}

// The part of the gradients that comes through the keys from `start` up to `end`. P = e^(score - log sum).
static void attend_tiled_backward(Head h, Tiles tiles, const real *log_sums, long start, long end) {
    long n = h.q.rows, size = h.q.columns;
    Matrix room = scratch(SCRATCH_ONE, 3 * size + 2 * tiles.keys + 2, n), wide = scratch(SCRATCH_TWO, 2 * n + 2, size);
    Matrix q_t = rows(room, 0, size), d_q_t = rows(room, size, size), d_out_t = rows(room, 2 * size, size);
    Matrix q = rows(wide, 0, n), d_out = rows(wide, n, n);
    real scale = 1 / square_root((real)size), means[MOST_QUERIES];
    for (long t = 0; t < n; t++) {
        fetch_row(h.q, t + 8);
        fetch_row(h.out, t + 8);
        fetch_row(h.d_out, t + 8);
        fetch_row(h.k, own_key(h, t));
        fetch_row(h.v, own_key(h, t));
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
        long start = MAX(span - back, oldest_key(h, 0)), end = MIN(span - back + SPAN, h.k.rows);
        if (start < end) attend_tiled_backward(h, tiles, log_sums_of(m, sequence, head) + query, start, end);
    }
}

// No two threads may add to the same row of d_q, d_k or d_v. So the sequence is cut into spans. In the first round each
// span's queries meet its own keys, in the second those of the span before, and so on.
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
