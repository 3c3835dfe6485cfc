// Attention at full speed: the sums of plain_attention.h as matmuls, on a patch of the scores at a time.
//
// A patch is held transposed, a row for each key and a column for each query. So a softmax runs down the columns, for
// many queries at once. The keys come a patch at a time. Whenever a query's highest score rises, what it has summed so
// far is scaled down to match. That is FlashAttention's online softmax.
//
// A sequence is cut into spans. A thread copies and rounds the keys and values of one span, and then passes the queries
// of a span over them. Names that end in _t are transposes.
#pragma once
#include "../lib/kernels/factors.h"
#include "plain_attention.h"

enum { QUERIES = GROUP, PATCH_KEYS = 3 * GROUP }; // in a patch
enum { SPAN_NUMBERS = 32768 }; // the most in the keys of a span, so that all its copies stay in the L2 cache

// The keys and values of a span, in the forms that the products need.
typedef struct {
    long start, end; // which keys these are
    Precision precision;
    Factor k, v;           // to be summed over the head's size
    Factor k_down, v_down; // and over the keys
    Matrix d_k, d_v;
    real *room; // scratch memory that is still free
} KeySpan;

// Queries that look into the span before theirs are copied twice, so a span is a few windows long. A longer one would
// give fewer threads something to do.
static long span_of(const Mixing *m) {
    long most = SPAN_NUMBERS / round_up(m->shape.head_size, GROUP);
    return round_up(MAX(128, MIN(most, 4 * window_of(m))), GROUP);
}

// The head with only `count` queries from `first` on, and no key after them.
static Head some_queries(Head h, long first, long count) {
    count = MIN(count, h.q.rows - first);
    h.k.rows = last_key(h, first + count - 1) + 1;
    h.q = rows(h.q, first, count);
    h.out = rows(h.out, first, count);
    h.d_q = rows(h.d_q, first, count);
    h.d_out = rows(h.d_out, first, count);
    h.log_sums += first;
    return h;
}

// Calls `work` for every span from token `back` on, in every sequence, and in every head or every `step`th. Later spans
// see more keys, so they go first, and the threads end together.
static void each_span(const Mixing *m, long step, long back, void (*work)(const Mixing *, long, long, long, long)) {
    long heads = m->shape.heads / step, spans = divide_up(m->length - back, span_of(m));
    IN_PARALLEL (n, m->sequences * spans * heads)
        work(m, n / heads / spans, n % heads * step, back + (spans - 1 - n / heads % spans) * span_of(m), back);
}

// The keys that h's queries see in the span that starts `back` tokens before them.
static KeySpan keys_for(Head h, long back, bool backward) {
    long first = last_key(h, 0) - back, size = h.q.columns;
    KeySpan keys = {MAX(first, first_key(h, 0)), MIN(first + span_of(h.mixing), h.k.rows)};
    keys.precision = h.mixing->precision != FP32 && FAST_INT16 ? INT16 : FP32;

    // Backward takes the most: five and a half copies of the span, ten of a patch's queries, and four patches.
    long count = keys.end - keys.start;
    long needed = (6 * round_up(count, GROUP) + 10L * QUERIES) * round_up(size, GROUP) + 4L * PATCH_KEYS * QUERIES;
    keys.room = scratch(SCRATCH_B, 1, needed).data; // which the last matmul has left in the cache
    Factor k = new_factor(keys.precision, copy_in(&keys.room, rows(h.k, keys.start, count), 1));
    Factor v = new_factor(keys.precision, copy_in(&keys.room, rows(h.v, keys.start, count), 1));
    keys.k = along_rows(&keys.room, k);
    if (backward) {
        keys.v = along_rows(&keys.room, v);
        keys.k_down = along_columns(&keys.room, k);
        keys.d_k = take_zeros(&keys.room, count, size);
        keys.d_v = take_zeros(&keys.room, count, size);
    } else keys.v_down = along_columns(&keys.room, v);
    return keys;
}

// The keys of a span that h's queries see, counted from its start and widened to whole tiles.
static Range seen_by(Head h, const KeySpan *keys) {
    long first = MAX(0, first_key(h, 0) - keys->start), end = MIN(h.k.rows, keys->end) - keys->start;
    if (first >= end) return (Range){0};
    return (Range){first / FACTOR_TILE_ROWS * FACTOR_TILE_ROWS, round_up(end, FACTOR_TILE_ROWS)};
}

// A patch with a row for each query, for a product that sums over the keys.
static Factor by_query(real **room, Factor patch) {
    Factor rounded = along_columns(room, patch);
    return with_matrix(rounded, transposed(rounded.m));
}

// The scores of the span's keys from number `key` on. One that its query does not see, or padding, is -infinity.
// In backward, `d` is multiplied by their slopes.
static Matrix score_patch(real **room, Head h, const KeySpan *keys, Factor q_t, long key, long count, Matrix d) {
    Matrix scores = take_matrix(room, count, QUERIES);
    multiply_factors(scores, factor_rows(keys->k, key, count), q_t, false);
    rescore_patch(h, 0, keys->start + key, columns(scores, 0, h.q.rows), d);
    for (long s = 0; s < count; s++) {
        long number = keys->start + key + s;
        int first = number - last_key(h, 0), end = first + h.window; // the queries that see it
        if (number >= keys->end) end = 0;
        real *x = row(scores, s);
        if (first > 0 || end < QUERIES)
            IN_VECTORS (t, QUERIES) x[t] = (int)t >= first && (int)t < end ? x[t] : -INFINITY;
    }
    return scores;
}

// ---- Forward --------------------------------------------------------------------------------------------------------

static void scale_rows(Matrix m, const real *scales) {
    for (long t = 0; t < m.rows; t++) set_scaled(row(m, t), scales[t], row(m, t), m.columns);
}

// For each query it keeps the highest score so far (peak), the sum of e^(score - peak) (total), and that weighted sum
// of the values (a row of out). If it `goes_on` from another span, the log sum serves as a peak whose total is 1.
static void attend_tiled(Head h, const KeySpan *keys, bool goes_on) {
    Range seen = seen_by(h, keys);
    if (!seen.end) return;
    long n = h.q.rows, size = h.q.columns;
    real *room = keys->room, peaks[QUERIES], totals[QUERIES], rescale[QUERIES];
    Factor q = new_factor(keys->precision, copy_in(&room, h.q, 1 / square_root(size)));
    Factor q_t = transposed_factor(&room, q);
    Matrix out = goes_on ? copy_in(&room, h.out, 1) : take_matrix(&room, n, size);
    for (long t = 0; t < QUERIES; t++) {
        peaks[t] = t >= n ? 1e30f : goes_on ? h.log_sums[t] : -1e30f; // padding gets no probability
        totals[t] = goes_on;
    }

    for (long key = seen.first; key < seen.end; key += PATCH_KEYS) {
        real *rest = room;
        Matrix patch = score_patch(&rest, h, keys, q_t, key, MIN(PATCH_KEYS, seen.end - key), (Matrix){0});
        memcpy(rescale, peaks, sizeof peaks);
        for (long s = 0; s < patch.rows; s++)
            IN_VECTORS (t, QUERIES) peaks[t] = MAX(peaks[t], row(patch, s)[t]);
        IN_VECTORS (t, QUERIES) {
            rescale[t] = exponential(rescale[t] - peaks[t]);
            totals[t] *= rescale[t];
        }

        for (long s = 0; s < patch.rows; s++)
            IN_VECTORS (t, QUERIES) {
                row(patch, s)[t] = exponential(row(patch, s)[t] - peaks[t]);
                totals[t] += row(patch, s)[t];
            }
        bool adds = goes_on || key > seen.first;
        if (adds) scale_rows(out, rescale);

        // No weight is over 1, so the squares of a query's weights add up to no more than their count, or their total.
        real longest = MIN(patch.rows, maximum(totals, QUERIES));
        Factor weights = by_query(&rest, bounded_factor(keys->precision, patch, longest, 1));
        multiply_factors(out, weights, factor_rows(keys->v_down, key, patch.rows), adds);
    }

    IN_VECTORS (t, QUERIES) rescale[t] = 1 / totals[t];
    scale_rows(out, rescale);
    copy_out(h.out, out, 1, false);
    for (long t = 0; t < n; t++) h.log_sums[t] = peaks[t] + logarithm(totals[t]);
}

// The queries of one span meet its own keys first, then those of the span before, and so on.
static void span_forward(const Mixing *m, long sequence, long head, long span, long back) {
    Head h = some_queries(head_of(m, sequence, head), span, span_of(m));
    for (; last_key(h, 0) - back + span_of(m) > first_key(h, 0); back += span_of(m)) {
        KeySpan keys = keys_for(h, back, false);
        for (long t = 0; t < h.q.rows; t += QUERIES) attend_tiled(some_queries(h, t, QUERIES), &keys, back > 0);
    }
}

static void tiled_attention(const Mixing *m) { each_span(m, 1, 0, span_forward); }

// ---- Backward -------------------------------------------------------------------------------------------------------

// The part of the gradients that comes through these keys. P = e^(score - log sum).
static void attend_tiled_backward(Head h, const KeySpan *keys, bool goes_on) {
    Range seen = seen_by(h, keys);
    if (!seen.end) return;
    long n = h.q.rows, size = h.q.columns;
    real *room = keys->room, scale = 1 / square_root(size), means[QUERIES], log_sums[QUERIES];
    Factor q = new_factor(keys->precision, copy_in(&room, h.q, scale));
    Factor d_out = new_factor(keys->precision, copy_in(&room, h.d_out, 1));
    Matrix d_q = take_matrix(&room, n, size);
    Factor q_t = transposed_factor(&room, q), d_out_t = transposed_factor(&room, d_out);
    Factor q_down = along_columns(&room, with_matrix(q, with_padding(q.m)));
    Factor d_out_down = along_columns(&room, with_matrix(d_out, with_padding(d_out.m)));
    for (long t = 0; t < QUERIES; t++) {
        fetch_row(h.out, t + QUERIES);
        means[t] = t < n ? dot(row(d_out.m, t), row(h.out, t), size) : 0;
        log_sums[t] = t < n ? h.log_sums[t] : INFINITY; // padding gets no probability
    }

    for (long key = seen.first; key < seen.end; key += PATCH_KEYS) {
        real *rest = room;
        long count = MIN(PATCH_KEYS, seen.end - key);
        Matrix d_patch = take_matrix(&rest, count, QUERIES);
        multiply_factors(d_patch, factor_rows(keys->v, key, count), d_out_t, false);
        for (long s = 0; s < count; s++)
            IN_VECTORS (t, QUERIES) row(d_patch, s)[t] -= means[t];

        Matrix patch = score_patch(&rest, h, keys, q_t, key, count, d_patch);
        for (long s = 0; s < count; s++)
            IN_VECTORS (t, QUERIES) {
                row(patch, s)[t] = exponential(row(patch, s)[t] - log_sums[t]);
                row(d_patch, s)[t] *= row(patch, s)[t];
            }

        Factor probabilities = new_factor(keys->precision, patch), d_scores = new_factor(keys->precision, d_patch);
        multiply_factors(rows(keys->d_v, key, count), along_rows(&rest, probabilities), d_out_down, true);
        multiply_factors(rows(keys->d_k, key, count), along_rows(&rest, d_scores), q_down, true);
        multiply_factors(d_q, by_query(&rest, d_scores), factor_rows(keys->k_down, key, count), key > seen.first);
    }
    copy_out(h.d_q, d_q, scale, goes_on);
}

// The queries of one span, in all the heads that share a KV head, with the keys of the span `back` tokens before it.
static void span_backward(const Mixing *m, long sequence, long first_head, long span, long back) {
    Head h = some_queries(head_of(m, sequence, first_head), span, span_of(m));
    if (span - back + span_of(m) <= first_key(h, 0)) return;
    KeySpan keys = keys_for(h, back, true);
    for (long head = first_head; head < first_head + group_size(m); head++) {
        Head own = some_queries(head_of(m, sequence, head), span, h.q.rows);
        for (long t = 0; t < h.q.rows; t += QUERIES)
            attend_tiled_backward(some_queries(own, t, QUERIES), &keys, back > 0);
    }
    copy_out(rows(h.d_k, keys.start, keys.d_k.rows), keys.d_k, 1, back > 0);
    copy_out(rows(h.d_v, keys.start, keys.d_v.rows), keys.d_v, 1, back > 0);
}

// No two threads may add to the same row of d_q, d_k or d_v, so the spans go in rounds. In the first, each span's
// queries meet its own keys, and every row is written. In the second they meet those of the span before, and add.
static void tiled_attention_backward(const Mixing *m) {
    for (long back = 0; back < MIN(m->length, window_of(m) - 1 + span_of(m)); back += span_of(m))
        each_span(m, group_size(m), back, span_backward);
}

// ---- The choice -----------------------------------------------------------------------------------------------------

// A short pass is left to the plain loops, whose rounding does not depend on how many tokens they get.
static void fast_attention(const Mixing *m) {
    if (m->length > SHORT_PASS) tiled_attention(m);
    else each_head(m, attend);
}

static void fast_attention_backward(const Mixing *m) {
    if (m->length > SHORT_PASS) tiled_attention_backward(m);
    else each_head_backward(m, attend_backward);
}
