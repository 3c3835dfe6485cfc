// MIXER=linear: attention without its softmax (Katharopoulos et al. 2020). Q and K pass through elu + 1, which makes
// them positive, and out_t = (the sum over s <= t of (q_t . k_s) v_s) / (q_t . z_t), where z_t is the sum of those k_s.
// RoPE could make the denominator negative, so it turns Q and K in the numerator only.
#pragma once
#include "scan.h"

enum { FEATURES, KEY_SUMS }; // the buffers: Q | K before RoPE, and z
static const real LEAST_DENOMINATOR = 1e-6;

// Turns Q and K by their positions. It is model.h's rope(), which linear_attention_mixer() is given.
typedef void Rotation(const Mixing *, Matrix heads, real direction);
static Rotation *rotate_features;

// `in` is Q | K | V.
static ScanMatrices split_inputs(Matrix in, Matrix out) {
    long n = out.columns;
    return (ScanMatrices){columns(in, 0, n), columns(in, n, n), columns(in, 2 * n, n), out};
}

static Scan linear_scan(const Mixing *m) {
    return (Scan){m->shape.heads, m->shape.head_size, split_inputs(m->in, m->out), split_inputs(m->d_in, m->d_out)};
}

static void linear_attention(const Mixing *m) {
    long tokens = m->in.rows, n = m->out.columns, size = m->shape.head_size;
    Matrix features = m->buffers[FEATURES], key_sums = m->buffers[KEY_SUMS];
    TIMED("linear attention", 4 * tokens * n * size);
    IN_PARALLEL (t, tokens) {
        real *x = row(m->in, t), *y = row(features, t);
        VECTORISED (i, 2 * n) x[i] = y[i] = x[i] > 0 ? x[i] + 1 : exponential(x[i]);
    }
    rotate_features(m, columns(m->in, 0, 2 * n), 1);

    scan(m, linear_scan(m));
#pragma omp parallel for collapse(2)
    for (long top = 0; top < tokens; top += m->length)
        for (long j = 0; j < n; j += size)
            for (long t = top; t < top + m->length; t++) {
                real *q = at(features, t, j), *k = q + n, *z = at(key_sums, t, j), *out = at(m->out, t, j);
                set_scaled(z, 1, k, size); // z_t = k_t + z_(t - 1); in the cache, z lies after S
                if (t > top) add_scaled(z, 1, at(key_sums, t - 1, j), size);
                else if (m->position) add_scaled(z, 1, state_after(m, -1) + n * size + j, size);
                if (m->cache.data) set_scaled(state_after(m, t - top) + n * size + j, 1, z, size);
                set_scaled(out, 1 / (dot(q, z, size) + LEAST_DENOMINATOR), out, size);
            }
}

// d_numerator = d_out / denominator        d_denominator = -d_numerator . out
static void linear_attention_backward(const Mixing *m) {
    long tokens = m->in.rows, n = m->out.columns, size = m->shape.head_size;
    Matrix features = m->buffers[FEATURES], d_features = m->d_buffers[FEATURES];
    TIMED("linear attention backward", 8 * tokens * n * size);
#pragma omp parallel for collapse(2)
    for (long top = 0; top < tokens; top += m->length)
        for (long j = 0; j < n; j += size)
            for (long last = top + m->length - 1, t = last; t >= top; t--) {
                real *q = at(features, t, j), *z = at(m->buffers[KEY_SUMS], t, j);
                real *d_q = at(d_features, t, j), *d_k = d_q + n, *d_out = at(m->d_out, t, j);
                set_scaled(d_out, 1 / (dot(q, z, size) + LEAST_DENOMINATOR), d_out, size);
                real d_denominator = -dot(d_out, at(m->out, t, j), size);
                set_scaled(d_q, d_denominator, z, size);
                set_scaled(d_k, d_denominator, q, size);
                if (t < last) add_scaled(d_k, 1, at(d_features, t + 1, n + j), size); // k_t is in every later z too
            }

    scan_backward(m, linear_scan(m));
    rotate_features(m, columns(m->d_in, 0, 2 * n), -1);
    IN_PARALLEL (t, tokens) { // the slope of elu + 1 is its own value, up to 1
        real *d_x = row(m->d_in, t), *y = row(features, t), *d_y = row(d_features, t);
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
