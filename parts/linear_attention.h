// MIXER=linear: attention without its softmax (Katharopoulos et al. 2020). Q and K pass through elu + 1, which makes
// them positive, and out_t = (the sum over s <= t of (q_t . k_s) v_s) / (q_t . z_t), where z_t is the sum of those k_s.
// RoPE could make the denominator negative, so it turns Q and K in the numerator only.
#pragma once
#include "scan.h"

enum { FEATURES, KEY_SUMS }; // the buffers: Q | K before RoPE, and z
static const real LEAST_DENOMINATOR = (real)1e-6;

static Scan linear_scan(const Mixing *m) {
    long n = m->out.columns, size = m->shape.head_size;
    return (Scan){m->shape.heads,
                  size,
                  size,
                  {columns(m->in, 0, n), columns(m->in, n, n), columns(m->in, 2 * n, n), m->out},
                  {columns(m->d_in, 0, n), columns(m->d_in, n, n), columns(m->d_in, 2 * n, n), m->d_out}};
}

static void linear_attention(const Mixing *m) {
    long n = m->out.columns, size = m->shape.head_size;
#pragma omp parallel for
    for (long t = 0; t < m->in.rows; t++) {
        real *x = row(m->in, t), *features = row(m->buffers[FEATURES], t);
        VECTORISED (i, 2 * n) x[i] = features[i] = x[i] > 0 ? x[i] + 1 : exponential(x[i]);
    }
    if (m->rope) m->rope(m, columns(m->in, 0, 2 * n), 1);

    TIMED("linear attention", 2 * m->in.rows * scan_products(m->shape.heads, size, size));
    scan(m, (Scan[]){linear_scan(m)});
#pragma omp parallel for collapse(2)
    for (long top = 0; top < m->in.rows; top += m->length)
        for (long at = 0; at < n; at += size)
            for (long t = 0; t < m->length; t++) {
                real *q = row(m->buffers[FEATURES], top + t) + at, *z = row(m->buffers[KEY_SUMS], top + t) + at;
                memcpy(z, q + n, size * sizeof(real));
                if (t) add_scaled(z, 1, z - m->buffers[KEY_SUMS].row_step, size);
                else if (m->position) add_scaled(z, 1, state_after(m, -1) + n * size + at, size);
                if (m->cache.data) memcpy(state_after(m, t) + n * size + at, z, size * sizeof(real));

                real *out = row(m->out, top + t) + at, scale = 1 / (dot(q, z, size) + LEAST_DENOMINATOR);
                VECTORISED (i, size) out[i] *= scale;
            }
}

// d_numerator = d_out / denominator        d_denominator = -d_numerator . out
static void divide_backward(const Mixing *m) {
    long n = m->out.columns, size = m->shape.head_size;
#pragma omp parallel for collapse(2)
    for (long top = 0; top < m->in.rows; top += m->length)
        for (long at = 0; at < n; at += size)
            for (long t = top + m->length - 1; t >= top; t--) {
                real *q = row(m->buffers[FEATURES], t) + at, *z = row(m->buffers[KEY_SUMS], t) + at;
                real *d_q = row(m->d_buffers[FEATURES], t) + at, *d_k = d_q + n, *d_out = row(m->d_out, t) + at;
                real scale = 1 / (dot(q, z, size) + LEAST_DENOMINATOR);
                real d_denominator = -scale * dot(d_out, row(m->out, t) + at, size);
                VECTORISED (i, size) {
                    d_out[i] *= scale;
                    d_q[i] = d_denominator * z[i];
                    d_k[i] = d_denominator * q[i];
                }
                if (t < top + m->length - 1) add_scaled(d_k, 1, d_k + m->d_buffers[FEATURES].row_step, size);
            }
}

static void linear_attention_backward(const Mixing *m) {
    long n = m->out.columns, size = m->shape.head_size;
    {
        TIMED("linear attention backward", 4 * m->in.rows * scan_products(m->shape.heads, size, size));
        divide_backward(m);
        scan_backward(m, (Scan[]){linear_scan(m)});
    }
    if (m->rope) m->rope(m, columns(m->d_in, 0, 2 * n), -1);
#pragma omp parallel for
    for (long t = 0; t < m->in.rows; t++) { // the slope of elu + 1 is its own value, up to 1
        real *d_x = row(m->d_in, t), *features = row(m->buffers[FEATURES], t),
             *d_features = row(m->d_buffers[FEATURES], t);
        VECTORISED (i, 2 * n) d_x[i] = (d_x[i] + d_features[i]) * MIN(1, features[i]);
    }
}

static Mixer linear_attention_mixer(Shape s) {
    long n = s.heads * s.head_size;
    return (Mixer){.inputs = {{"query", n}, {"key", n}, {"value", n}},
                   .bias_name = "qkv.bias",
                   .outputs = n,
                   .buffers = {2 * n, n},
                   .cached = n * s.head_size + n, // S and z
                   .products = scan_products(s.heads, s.head_size, s.head_size),
                   .forward = linear_attention,
                   .backward = linear_attention_backward};
}
