// MIXER=linear: attention without its softmax (Katharopoulos et al. 2020). Q and K pass through elu + 1, which makes
// them positive, and out_t = (the sum over s <= t of (q_t . k_s) v_s) / (q_t . z_t), where z_t is the sum of those k_s.
// RoPE could make the denominator negative, so it turns Q and K in the numerator only.
#pragma once
#include "scan.h"

enum { FEATURES, KEY_SUMS }; // the buffers: Q | K before RoPE, and z
static const real LEAST_DENOMINATOR = (real)1e-6;

// Turns Q and K by their positions. It is model.h's rope(), which linear_attention_mixer() is given.
typedef void Rotation(const Mixing *, Matrix heads, real direction);
static Rotation *rotate_features;

static Scan linear_scan(const Mixing *m) {
    long n = m->out.columns, size = m->shape.head_size;
    ScanMatrices x = {columns(m->in, 0, n), columns(m->in, n, n), columns(m->in, 2 * n, n), m->out};
    ScanMatrices d = {columns(m->d_in, 0, n), columns(m->d_in, n, n), columns(m->d_in, 2 * n, n), m->d_out};
    return (Scan){m->shape.heads, size, x, d};
}

static void linear_attention(const Mixing *m) {
    long n = m->out.columns, size = m->shape.head_size;
    TIMED("linear attention", 4 * m->in.rows * n * size);
    IN_PARALLEL (t, m->in.rows) {
        real *x = row(m->in, t), *features = row(m->buffers[FEATURES], t);
        VECTORISED (i, 2 * n) x[i] = features[i] = x[i] > 0 ? x[i] + 1 : exponential(x[i]);
    }
    rotate_features(m, columns(m->in, 0, 2 * n), 1);

    scan(m, linear_scan(m));
#pragma omp parallel for collapse(2)
    for (long top = 0; top < m->in.rows; top += m->length)
        for (long at = 0; at < n; at += size)
            for (long t = 0; t < m->length; t++) {
                real *q = row(m->buffers[FEATURES], top + t) + at, *z = row(m->buffers[KEY_SUMS], top + t) + at;
                real *out = row(m->out, top + t) + at;
                const real *k = q + n;
                set_scaled(z, 1, k, size); // z_t = k_t + z_(t - 1); in the cache, z lies after S
                if (t) add_scaled(z, 1, row(m->buffers[KEY_SUMS], top + t - 1) + at, size);
                else if (m->position) add_scaled(z, 1, state_after(m, -1) + n * size + at, size);
                if (m->cache.data) set_scaled(state_after(m, t) + n * size + at, 1, z, size);
                set_scaled(out, 1 / (dot(q, z, size) + LEAST_DENOMINATOR), out, size);
            }
}

// d_numerator = d_out / denominator        d_denominator = -d_numerator . out
static void linear_attention_backward(const Mixing *m) {
    long n = m->out.columns, size = m->shape.head_size;
    TIMED("linear attention backward", 8 * m->in.rows * n * size);
#pragma omp parallel for collapse(2)
    for (long top = 0; top < m->in.rows; top += m->length)
        for (long at = 0; at < n; at += size)
            for (long t = top + m->length - 1; t >= top; t--) {
                real *q = row(m->buffers[FEATURES], t) + at, *z = row(m->buffers[KEY_SUMS], t) + at;
                real *d_q = row(m->d_buffers[FEATURES], t) + at, *d_k = d_q + n, *d_out = row(m->d_out, t) + at;
                set_scaled(d_out, 1 / (dot(q, z, size) + LEAST_DENOMINATOR), d_out, size);
                real d_denominator = -dot(d_out, row(m->out, t) + at, size);
                set_scaled(d_q, d_denominator, z, size);
                set_scaled(d_k, d_denominator, q, size);
                bool is_last = t == top + m->length - 1; // k_t is also in the z of every later token
                if (!is_last) add_scaled(d_k, 1, row(m->d_buffers[FEATURES], t + 1) + n + at, size);
            }

    scan_backward(m, linear_scan(m));
    rotate_features(m, columns(m->d_in, 0, 2 * n), -1);
    IN_PARALLEL (t, m->in.rows) { // the slope of elu + 1 is its own value, up to 1
        real *d_x = row(m->d_in, t), *y = row(m->buffers[FEATURES], t), *d_y = row(m->d_buffers[FEATURES], t);
        VECTORISED (i, 2 * n) d_x[i] = (d_x[i] + d_y[i]) * MIN(1, y[i]);
    }
}

static Mixer linear_attention_mixer(Shape s, Rotation *rotation) {
    rotate_features = rotation;
    long n = s.heads * s.head_size;
    return (Mixer){.projections = {{"query", n}, {"key", n}, {"value", n}},
                   .bias_name = "qkv.bias",
                   .outputs = n,
                   .buffers = {2 * n, n},
                   .cached = n * s.head_size + n, // S and z
                   .forward = linear_attention,
                   .backward = linear_attention_backward,
                   .shape = s};
}
