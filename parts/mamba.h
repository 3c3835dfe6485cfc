// MIXER=mamba: Mamba-2 (Dao and Gu 2024), twice as wide as the stream, with a state as deep as a head is wide.
// `in` is z | x | B | C | dt. x, B and C pass through a short convolution and SiLU. Then, for each head:
//   dt = softplus(dt + its bias)        g = -e^(A_log) dt        y = scan(q = C, k = B, v = dt x, g) + D x
//   out = RMSNorm(y silu(z))
#pragma once
#include "convolution.h"
#include "scan.h"

enum { MAMBA_TAPS = 4 };
enum { CONV_TAPS, CONV_BIAS, DT_BIAS, A_LOG, SKIP_D, OUT_GAIN };  // the tensors
enum { BEFORE_CONV, XBC, DT, G, V, Y, D_C_BY_HEAD, D_B_BY_HEAD }; // the buffers

typedef struct {
    long inner;       // the size of z, and of x
    long heads, size; // how many heads x has, and the size of one, which is also that of B and of C
    long xbc;         // the size of x | B | C
} MambaSizes;

static MambaSizes mamba_sizes(Shape s) {
    return (MambaSizes){2 * s.heads * s.head_size, 2 * s.heads, s.head_size, (2 * s.heads + 2) * s.head_size};
}

static Scan mamba_scan(const Mixing *m, MambaSizes n) {
    const Matrix *b = m->buffers, *d = m->d_buffers;
    ScanMatrices x = {columns(b[XBC], n.inner + n.size, n.size), columns(b[XBC], n.inner, n.size), b[V], b[Y], b[G]};
    return (Scan){n.heads, n.size, x, {d[D_C_BY_HEAD], d[D_B_BY_HEAD], d[V], d[Y], d[G]}};
}

// Writes y silu(z), and returns 1 / its root mean square.
static real gate(const Mixing *m, real *gated, long t) {
    long n = m->out.columns;
    const real *y = row(m->buffers[Y], t), *z = row(m->in, t);
    VECTORISED (i, n) gated[i] = y[i] * silu(z[i]);
    return 1 / square_root(dot(gated, gated, n) / n + (real)m->shape.norm_epsilon);
}

static void mamba(const Mixing *m) {
    MambaSizes n = mamba_sizes(m->shape);
    const Weight *w = m->weights;
    const Matrix *b = m->buffers;
    long tokens = m->in.rows;
    TIMED("mamba", 4 * tokens * n.inner * n.size);
    ConvolutionInput kept = {b[BEFORE_CONV], columns(m->cache, n.inner * n.size, n.xbc)};
    convolve(columns(m->in, n.inner, n.xbc), kept, w[CONV_TAPS], 0, m->length, m->position);
    IN_PARALLEL (t, tokens) {
        real *raw = row(m->in, t) + n.inner, *x = row(b[XBC], t);
        real *v = row(b[V], t), *dt = row(b[DT], t), *g = row(b[G], t);
        add_scaled(raw, 1, w[CONV_BIAS].value.data, n.xbc);
        VECTORISED (i, n.xbc) x[i] = silu(raw[i]);
        for (long h = 0; h < n.heads; h++) {
            dt[h] = softplus(raw[n.xbc + h] + w[DT_BIAS].value.data[h]);
            g[h] = -exponential(w[A_LOG].value.data[h]) * dt[h];
            set_scaled(v + h * n.size, dt[h], x + h * n.size, n.size);
        }
    }

    scan(m, mamba_scan(m, n));
    IN_PARALLEL (t, tokens) {
        real *y = row(b[Y], t), *x = row(b[XBC], t), *out = row(m->out, t);
        for (long h = 0; h < n.heads; h++) add_scaled(y + h * n.size, w[SKIP_D].value.data[h], x + h * n.size, n.size);
        real scale = gate(m, out, t);
        VECTORISED (i, n.inner) out[i] *= scale * w[OUT_GAIN].value.data[i];
    }
}

// From d_out to d_y and d_z, for token t. It overwrites d_out with what this token adds to the gain's gradient.
static void gate_backward(const Mixing *m, long t) {
    long n = m->out.columns;
    const real *y = row(m->buffers[Y], t), *z = row(m->in, t), *gain = m->weights[OUT_GAIN].value.data;
    real *d_out = row(m->d_out, t), *d_y = row(m->d_buffers[Y], t), *d_z = row(m->d_in, t), *gated = d_y;
    real scale = gate(m, gated, t), mean = dot(d_out, row(m->out, t), n) / n;
    VECTORISED (i, n) {
        real normed = gated[i] * scale, d_gated = (gain[i] * d_out[i] - normed * mean) * scale;
        d_out[i] *= normed;
        d_z[i] = d_gated * y[i] * silu_slope(z[i]);
        d_y[i] = d_gated * silu(z[i]);
    }
}

// From the scan's gradients to d_in, for token t. What the token adds to the gradients of D and of A_log is left in
// d[DT] and d[G], to be summed over the tokens. All heads share B and C, so their gradients add up over the heads.
static void inputs_backward(const Mixing *m, MambaSizes n, long t) {
    const Weight *w = m->weights;
    const Matrix *b = m->buffers, *d = m->d_buffers;
    const real *raw = row(m->in, t) + n.inner, *x = row(b[XBC], t), *d_y = row(d[Y], t), *d_v = row(d[V], t);
    real *d_raw = row(m->d_in, t) + n.inner, *d_g = row(d[G], t), *dt = row(b[DT], t);
    memset(d_raw + n.inner, 0, 2 * n.size * sizeof(real));
    for (long h = 0, at = 0; h < n.heads; h++, at += n.size) {
        VECTORISED (i, n.size) d_raw[at + i] = d_y[at + i] * w[SKIP_D].value.data[h] + d_v[at + i] * dt[h];
        add_scaled(d_raw + n.inner, 1, row(d[D_B_BY_HEAD], t) + at, n.size);
        add_scaled(d_raw + n.inner + n.size, 1, row(d[D_C_BY_HEAD], t) + at, n.size);

        real d_dt = dot(d_v + at, x + at, n.size) - d_g[h] * exponential(w[A_LOG].value.data[h]);
        d_raw[n.xbc + h] = d_dt * sigmoid(raw[n.xbc + h] + w[DT_BIAS].value.data[h]);
        row(d[DT], t)[h] = dot(d_y + at, x + at, n.size);
        d_g[h] *= row(b[G], t)[h];
    }
    VECTORISED (i, n.xbc) d_raw[i] *= silu_slope(raw[i]);
}

static void mamba_backward(const Mixing *m) {
    MambaSizes n = mamba_sizes(m->shape);
    const Weight *w = m->weights;
    long tokens = m->in.rows;
    TIMED("mamba backward", 8 * tokens * n.inner * n.size);
    IN_PARALLEL (t, tokens) gate_backward(m, t);
    scan_backward(m, mamba_scan(m, n));
    IN_PARALLEL (t, tokens) inputs_backward(m, n, t);

    add_column_sums(w[OUT_GAIN].gradient.data, m->d_out);
    add_column_sums(w[SKIP_D].gradient.data, rows(m->d_buffers[DT], 0, tokens));
    add_column_sums(w[A_LOG].gradient.data, rows(m->d_buffers[G], 0, tokens));
    add_column_sums(w[DT_BIAS].gradient.data, columns(m->d_in, n.inner + n.xbc, n.heads));
    Matrix d_xbc = columns(m->d_in, n.inner, n.xbc);
    add_column_sums(w[CONV_BIAS].gradient.data, d_xbc);
    convolve_backward(d_xbc, m->buffers[BEFORE_CONV], w[CONV_TAPS], 0, m->length);
}

// The taps start within 0.5 of zero, e^(A_log) between 1 and 16, and dt between 0.001 and 0.1 on a log scale.
static double starting_tap(Draw d) { return d.uniform - 0.5; }
static double starting_a_log(Draw d) { return log(1 + 15 * d.uniform); }
static double starting_dt_bias(Draw d) { return log(expm1(0.001 * pow(100, d.uniform))); }

static Mixer mamba_mixer(Shape s) {
    MambaSizes n = mamba_sizes(s);
    return (Mixer){.projections = {{"z", n.inner}, {"x", n.inner}, {"b", n.size}, {"c", n.size}, {"dt", n.heads}},
                   .bias_name = "in.bias",
                   .outputs = n.inner,
                   .tensors = {{"mamba.conv", MAMBA_TAPS, n.xbc, TAPS, starting_tap},
                               {"mamba.conv.bias", 1, n.xbc, BIAS},
                               {"mamba.dt.bias", 1, n.heads, BIAS, starting_dt_bias},
                               {"mamba.a_log", 1, n.heads, BIAS, starting_a_log},
                               {"mamba.d", 1, n.heads, GAIN},
                               {"mamba.norm.gain", 1, n.inner, GAIN}},
                   .buffers = {n.xbc, n.xbc, n.heads, n.heads, n.inner, n.inner, n.inner, n.inner},
                   .cached = n.inner * n.size + n.xbc, // S, and the convolution's history
                   .forward = mamba,
                   .backward = mamba_backward,
                   .shape = s};
}
