// The transformer. All of it is this, where LN is a layer norm and FFN a feed-forward network (or MLP):
//
//   x = each token's row of a table                                embed()
//   in each layer, x += Attention(LN x) + FFN(LN x)                block()
//   logits = (LN x) table^T                                        logits_of()
//   loss = -log softmax(logits)[the token that comes next]         token_loss()
//
// The operations come first, each forward beside its backward; then the block, the whole model and the loss; and last
// the bookkeeping, which gives the weights and the activations their memory. minimal.c has the same in plain loops.
//
// Every activation is a matrix with a row for each token of the batch. The main one, x, is the residual stream. d_x is
// the gradient of the loss with respect to x. A backward takes the gradient of its output, gives that of its input, and
// adds to those of its weights. In comments, a | b is a and b side by side. From lib/ and parts/ come:
//   real, Shape                 float, or double in the gradient check; and the model's sizes, in parts/shape.h
//   Matrix, Weight              a view of memory, and two such: a value and its gradient
//   row, rows, columns          the start of one row; and views of a view, which copy nothing, like `transposed`
//   matmul(c, a, b, bias, plus) c = a b + bias + plus. What is left out counts as zero
//   sum, dot, softmax, ...      on n numbers; add_scaled(y, a, x, n) is y += a x, and set_scaled is y = a x
//   VECTORISED (i, n)           for (long i = 0; i < n; i++), in SIMD instructions
//   IN_PARALLEL (t, n)          the same, shared out among threads
//   EACH_ROW (t, n, a, b)       that too, and it asks the cache early for the next rows of a and b
//   TIMED                       counts a function's time in `bench --profile`. docs/glossary.md has the rarer words
#pragma once
#include "lib/base/profile.h"
#include "lib/base/random.h"
#include "lib/base/switches.h"
#include "lib/kernels/matmul.h"
#include "parts/convolution.h"
#include "parts/gru.h"
#include "parts/linear_attention.h"
#include "parts/lstm.h"
#include "parts/mamba.h"
#include "parts/ngrams.h"
#include "parts/pointer.h"
#include "parts/pool.h"
#include "parts/record.h"
#include "parts/tiled_attention.h"

// ---- Switches: `make BLOCK=sequential POS=learned`. The first value is the default. ---------------------------------

#ifndef BLOCK
#define BLOCK PARALLEL
#endif
SWITCH(BLOCK, PARALLEL, SEQUENTIAL, NEOX); // how attention and the FFN join the residual stream: see block()

#ifndef POS
#define POS ROTARY
#endif
SWITCH(POS, ROTARY, SINUSOIDAL, LEARNED, NONE); // how the order of tokens enters: see embed() and rope()

#ifndef MIXER
#define MIXER ATTENTION
#endif
SWITCH(MIXER, ATTENTION, GRU, LSTM, LINEAR, MAMBA); // how tokens see each other: see choose_mixer()

// ---- Activations ----------------------------------------------------------------------------------------------------

// What one block computes, in order. Backward needs all of it, so every layer keeps its own.
typedef struct {
    Matrix x, normed;                   // [tokens, width]  the residual stream as it enters, and normalised
    Matrix qkv_up, qkv, up;             // [tokens, 3 width | ffn]  the whole and its two parts
    Matrix mixed_hidden, mixed, hidden; // [tokens, width | ffn]  after attention | after GELU
    Matrix middle, ffn_normed;          // [tokens, width]  x with attention added, and the FFN's own norm
    Matrix own[MOST_PER_MIXER];         // the mixer's
    Matrix cache;                       // [context, 2 width]  in generation, the KV cache
    ConvolutionInput conv, ffn_conv;    // --conv
} Activations;

// One forward pass of a batch through the model, and its backward pass. Token t of sequence s is row s * length + t.
typedef struct {
    Shape shape;
    int *tokens, *targets; // a negative target does not count in the loss
    long sequences, length;
    long position; // in generation, how many tokens came before this pass; they are in the KV cache
    bool training; // in a step of training; never in evaluation or generation
    real share;    // each token's part in the objective, from cross_entropy() on
    Precision precision;
    real dropout, ngram_dropout;
    uint64_t dropout_key;
    long first_sequence; // this batch's place in its step, so that dropout is the same however a step is split

    Activations *layers; // and one more, whose x and normed are the top of the stream
    Activations *d;      // their gradients. The layers share that memory, so d->x and d->normed are the same in all.
    Matrix sinusoids;    // [length, ...]  see fill_sinusoids()
    int *counted;        // the tokens that count in the loss, in order: see cross_entropy()
    Pointer *pointers;   // --pointer
    Matrix logits;       // [some tokens, vocab]
    Matrix losses, penalties; // [1, tokens]  see token_objective()
} Pass;

static long token_count(const Pass *p) { return p->sequences * p->length; }

// A pass may be smaller than the buffers. These are the rows that it uses.
static Matrix used(const Pass *p, Matrix m) { return rows(m, 0, token_count(p)); }

// ---- Linear: y = x W^T + b ------------------------------------------------------------------------------------------

typedef struct {
    Weight weight, bias; // [outputs, inputs] and [1, outputs]. A bias may be absent: then it has no data.
} Linear;

// `plus` is added to the result, if it has data.
static void linear_plus(const Pass *p, Matrix y, Matrix x, Linear w, Matrix plus) {
    TIMED("linear", 2 * token_count(p) * y.columns * x.columns);
    matmul(used(p, y), used(p, x), transposed(w.weight.value), w.bias.value.data, used(p, plus), p->precision);
}

static void linear(const Pass *p, Matrix y, Matrix x, Linear w) { linear_plus(p, y, x, w, (Matrix){0}); }

// d_x = d_y W + plus        d_W += d_y^T x        d_b += the sum of d_y's rows, which matmul takes on its way
// Where several linears read one x, their gradients add: all but the first pass d_x as `plus`.
static void linear_backward_plus(const Pass *p, Matrix d_x, Matrix d_y, Matrix x, Linear w, Matrix plus) {
    TIMED("linear backward", 4 * token_count(p) * d_y.columns * x.columns);
    d_y = used(p, d_y);
    Precision precision = for_gradients(p->precision);
    Matrix d_w = w.weight.gradient;
    matmul(d_w, transposed(d_y), used(p, x), .plus = d_w, .precision = precision, .a_sums = w.bias.gradient.data);
    matmul(used(p, d_x), d_y, w.weight.value, .plus = used(p, plus), .precision = precision);
}

static void linear_backward(const Pass *p, Matrix d_x, Matrix d_y, Matrix x, Linear w) {
    linear_backward_plus(p, d_x, d_y, x, w, (Matrix){0});
}

// ---- Layer norm: y = gain z + bias, where z = (x - mean) / deviation, over each row ---------------------------------

typedef struct {
    Weight gain, bias; // [1, width]
} Norm;

// Writes x - mean, and returns 1 / deviation. RMSNorm is the same with the mean taken as 0.
static inline real centre(const Pass *p, real *centred, const real *x, long n) {
    real mean = p->shape.norm == RMS_NORM ? 0 : sum(x, n) / n;
    VECTORISED (i, n) centred[i] = x[i] - mean;
    return 1 / square_root(dot(centred, centred, n) / n + (real)p->shape.norm_epsilon);
}

static void norm(const Pass *p, Matrix ys, Matrix xs, Norm w) {
    TIMED("norm", 0);
    const real *gain = w.gain.value.data, *bias = w.bias.value.data;
    EACH_ROW (t, token_count(p), xs, ys) {
        real *y = row(ys, t);
        real scale = centre(p, y, row(xs, t), xs.columns);
        VECTORISED (i, xs.columns) y[i] = gain[i] * (y[i] * scale);
        if (bias) add_scaled(y, 1, bias, xs.columns);
    }
}

//   d_z = gain d_y        d_gain += d_y z        d_bias += d_y
//   d_x += (d_z - mean(d_z) - z mean(d_z z)) / deviation
// It adds to d_x because the residual stream also runs past the norm. It overwrites d_y.
// Every token adds to d_gain and d_bias, so each piece of the tokens has its own, and those are summed at the end.
static void norm_backward(const Pass *p, Matrix d_xs, Matrix d_ys, Matrix xs, Norm w) {
    TIMED("norm backward", 0);
    const real *gain = w.gain.value.data;
    long n = xs.columns;
    Matrix pieces = scratch(SCRATCH_SHARED, PIECES, 2 * n); // d_gain | d_bias
    IN_PARALLEL (piece, PIECES) {
        real *d_gain = row(pieces, piece), *d_bias = d_gain + n, *z = scratch(SCRATCH_ONE, 1, n).data;
        clear(rows(pieces, piece, 1));
        EACH_IN_PIECE (t, token_count(p), piece) {
            real *d_x = row(d_xs, t), *d_y = row(d_ys, t);
            fetch_ahead(t, xs, d_xs, d_ys); // as EACH_ROW does
            real scale = centre(p, z, row(xs, t), n);
            VECTORISED (i, n) {
                z[i] *= scale;
                d_gain[i] += d_y[i] * z[i];
                d_bias[i] += d_y[i];
                d_y[i] *= gain[i]; // now d_z
            }

            real mean_d_z = p->shape.norm == RMS_NORM ? 0 : sum(d_y, n) / n;
            real mean_d_z_z = dot(d_y, z, n) / n;
            VECTORISED (i, n) d_x[i] += (d_y[i] - mean_d_z - z[i] * mean_d_z_z) * scale;
        }
    }
    add_column_sums(w.gain.gradient.data, columns(pieces, 0, n));
    add_column_sums(w.bias.gradient.data, columns(pieces, n, n));
}

// ---- The FFN's activation, by default GELU: y = x Phi(x), where Phi is the normal distribution's CDF ----------------

// GPT-2 takes Phi(x) as sigmoid(A x + B x^3), which is usually written with tanh.
static const real GELU_A = 1.5957691216057308, GELU_B = 0.07135481627260025;

static inline real gelu(real x) { return x * sigmoid(x * (GELU_A + GELU_B * x * x)); }

// Phi(x) + x Phi'(x), and sigmoid' = sigmoid (1 - sigmoid)
static inline real gelu_slope(real x) {
    real phi = sigmoid(x * (GELU_A + GELU_B * (x * x)));
    return phi + x * phi * (1 - phi) * (GELU_A + 3 * GELU_B * (x * x));
}

static inline real exact_gelu(real x) { return x * normal_cdf(x); }
static inline real exact_gelu_slope(real x) { return normal_cdf(x) + x * normal_density(x); }

// y = f(x), for each number alone. For SwiGLU, x is values | gates.
static void activate(const Pass *p, Matrix ys, Matrix xs) {
    TIMED(WORDS("gelu", "relu2", "swiglu")[p->shape.activation], 0);
    long kind = p->shape.activation, n = ys.columns;
    EACH_ROW (t, token_count(p), xs, ys) {
        real *y = row(ys, t), *x = row(xs, t);
        if (kind == GELU && !p->shape.exact_gelu)
            VECTORISED (i, n) y[i] = gelu(x[i]);
        if (kind == GELU && p->shape.exact_gelu)
            VECTORISED (i, n) y[i] = exact_gelu(x[i]);
        if (kind == RELU2)
            VECTORISED (i, n) y[i] = x[i] * MAX(0, x[i]);
        if (kind == SWIGLU)
            VECTORISED (i, n) y[i] = x[i] * silu(x[n + i]); // silu(g) = g sigmoid(g)
    }
}

// d_x = d_y f'(x)
static void activate_backward(const Pass *p, Matrix d_xs, Matrix d_ys, Matrix xs) {
    TIMED(WORDS("gelu backward", "relu2 backward", "swiglu backward")[p->shape.activation], 0);
    long kind = p->shape.activation, n = d_ys.columns;
    EACH_ROW (t, token_count(p), xs, d_xs, d_ys) {
        real *d_x = row(d_xs, t), *d_y = row(d_ys, t), *x = row(xs, t);
        if (kind == GELU && !p->shape.exact_gelu)
            VECTORISED (i, n) d_x[i] = d_y[i] * gelu_slope(x[i]);
        if (kind == GELU && p->shape.exact_gelu)
            VECTORISED (i, n) d_x[i] = d_y[i] * exact_gelu_slope(x[i]);
        if (kind == RELU2)
            VECTORISED (i, n) d_x[i] = d_y[i] * 2 * MAX(0, x[i]);
        if (kind == SWIGLU)
            VECTORISED (i, n) {
                real gate = x[n + i], value = x[i], gated = silu(gate), slope = silu_slope(gate);
                d_x[i] = d_y[i] * gated;
                d_x[n + i] = d_y[i] * value * slope;
            }
    }
}

// ---- Dropout: y = x mask / (1 - rate) + plus, where mask is 0 with probability `rate`, and otherwise 1 --------------

// The mask follows from `site`, which numbers the places where dropout falls. So backward is the same call, on d_y.
static void dropout(const Pass *p, Matrix ys, Matrix xs, Matrix plus, long site) {
    TIMED("dropout", 0);
    real rate = p->dropout, boost = 1 / (1 - rate);
    IN_PARALLEL (t, token_count(p)) {
        uint64_t key = subkey(subkey(p->dropout_key, site), p->first_sequence * p->length + t);
        real *y = row(ys, t), *x = row(xs, t);
        VECTORISED (i, ys.columns) y[i] = x[i] * (random_fraction(key, i) < rate ? 0 : boost);
        if (plus.data) add_scaled(y, 1, row(plus, t), ys.columns);
    }
}

// The residual connection: y = residual + dropout(linear(x))
static void linear_add(const Pass *p, Matrix y, Matrix residual, Matrix x, Linear w, long site) {
    linear_plus(p, y, x, w, p->dropout ? (Matrix){0} : residual);
    if (p->dropout) dropout(p, y, y, residual, site);
}

// d_y is p->d->x, the gradient of the stream. The residual's gradient equals d_y, so p->d->x stays as it is.
static void linear_add_backward(const Pass *p, Matrix d_x, Matrix x, Linear w, long site) {
    Matrix d_branch = p->dropout ? p->d->normed : p->d->x; // d->normed is free until the end of the block's backward
    if (p->dropout) dropout(p, d_branch, p->d->x, (Matrix){0}, site);
    linear_backward(p, d_x, d_branch, x, w);
}

// ---- Positions: sinusoids, and the rotary position embedding (RoPE) -------------------------------------------------

// The row of position t is cos(t f_i) for each i, then sin(t f_i). The frequencies f_i fall from 1 to about 1 / base.
// Training always has the same positions, so new_pass() fills the table once.
static void fill_sinusoids(const Pass *p) {
    if (POS != ROTARY && POS != SINUSOIDAL) return;
    double base = POS == ROTARY ? p->shape.rotary_base : 10000;
    long half = p->sinusoids.columns / 2;
    IN_PARALLEL (i, half) {
        double frequency = pow(base, -2.0 * i / p->sinusoids.columns);
        for (long t = 0; t < p->length; t++) {
            double angle = (p->position + t) * frequency;
            row(p->sinusoids, t)[i] = cos(angle);
            row(p->sinusoids, t)[half + i] = sin(angle);
        }
    }
}

// In every head of `heads`, turns each pair (x_i, x_{i + half}) by the angle t f_i, where t is the token's position.
// Two positions then enter a score q.k only through their difference. Backward turns the other way: direction -1.
static void rope(const Mixing *m, Matrix heads, real direction) {
    if (POS != ROTARY) return;
    TIMED("rotary", 0);
    long half = m->shape.rotated / 2;
    EACH_ROW (t, heads.rows, heads) {
        const real *cosine = row(m->sinusoids, t % m->length), *sine = cosine + half;
        for (real *x = row(heads, t); x < row(heads, t) + heads.columns; x += m->shape.head_size)
            VECTORISED (i, half) {
                real a = x[i], b = x[i + half];
                x[i] = a * cosine[i] - b * (direction * sine[i]);
                x[i + half] = b * cosine[i] + a * (direction * sine[i]);
            }
    }
}

// ---- Attention: for each head, out = softmax(Q K^T / sqrt(head size)) V, where no token sees a later one ------------

// Query t puts the probability P_ts on each key s up to its own, and takes that mean of the values:
//   x_ts = q_t . k_s / sqrt(head size)        P_t = softmax(score(x_t))        out_t = sum over s of P_ts v_s
// The division keeps the spread of x the same for any size. Backward, with sums over the index that is left:
//   d_P_ts = d_out_t . v_s        d_x_ts = P_ts (d_P_ts - P_t . d_P_t) score_slope(x_ts)
//   d_v_s += P_ts d_out_t         d_q_t += d_x_ts k_s / sqrt(head size)        d_k_s += d_x_ts q_t / sqrt(head size)
// parts/plain_attention.h has that as plain loops, and parts/tiled_attention.h as matmuls.

// The place for a bias or a cap on the scores. A Site (parts/scores.h) says which head, query and key x is of.
static inline real score(real x, Site site) {
    (void)site;
    return x;
}

// d score / d x
static inline real score_slope(real x, Site site) {
    (void)x;
    (void)site;
    return 1;
}

// mixing_of() hands this down to the kernels, and each gives it many scores at a time.
static void rescore(Scores scores) {
    // Test a switch here, with a line for its own function. Inside score(), both sides of an `if` would be computed.
    map_scores(scores, score, score_slope);
}

// m->in is Q | K | V. Keys and values never change once they are made, so generation keeps them: the KV cache.
static void attention(const Mixing *m) {
    TIMED("attention", 2 * attention_products(m));
    rope(m, queries_and_keys(m, m->in), 1);
    if (m->cache.data) copy(rows(m->cache, m->position, m->length), keys_and_values(m, m->in));
    count_products(attention_products(m));
    fast_attention(m);
}

static void attention_backward(const Mixing *m) {
    TIMED("attention backward", 4 * attention_products(m));
    fast_attention_backward(m);
    rope(m, queries_and_keys(m, m->d_in), -1);
}

// ---- The weights of a layer, and of the model -----------------------------------------------------------------------

typedef struct {
    Mixer mixer;
    Norm norm, ffn_norm;
    Linear qkv, up;             // from the stream to queries, keys and values; and to the FFN's hidden size
    Linear out, down;           // from attention and the FFN back to the stream
    Linear qkv_up, out_down;    // each pair as one matrix, of which the two are views
    Weight own[MOST_PER_MIXER]; // what the mixer has besides; attention has nothing
    Weight taps, ffn_taps;      // the weights of --conv
} Layer;

typedef struct {
    Shape shape;
    Variant variant; // the switches that it was made with
    Weight tokens, positions;
    Ngrams ngrams; // --ngrams and --match
    Layer *layers;
    Norm final_norm;
    Linear head; // turns the top of the stream into logits. Tied, its weight is `tokens`, which gets two gradients.

    Tensor *tensors; // the table: what is initialised, updated, saved and checked. One with no name ends it.
    long tensor_count, parameters;
    Arena *arena;
    bool training;
} Model;

// ---- The mixer: from qkv to mixed. It is the only step in which one token's row depends on another's. ---------------

// Attention's weights are three projections of the stream, each with a head's worth of outputs for every head.
static Mixer attention_mixer(Shape s) {
    long queries = s.heads * s.head_size, keys = s.kv_heads * s.head_size;
    return (Mixer){.projections = {{"query", queries}, // Q: what a token looks for
                                   {"key", keys},      // K: what it can be found by
                                   {"value", keys}},   // V: what it passes on when it is found
                   .bias_name = "qkv.bias",
                   .outputs = queries,
                   .buffers = {s.heads}, // the tiles keep each softmax's denominator
                   .cached = 2 * keys,   // generation keeps K and V
                   .caches_every_token = true,
                   .forward = attention,
                   .backward = attention_backward,
                   .shape = s};
}

// Each layer may have its own kind of mixer, and its own window or heads: `s` is a copy.
static Mixer choose_mixer(Shape s, long layer) {
    (void)layer;
    if (MIXER == GRU) return gru_mixer(s);
    if (MIXER == LSTM) return lstm_mixer(s);
    if (MIXER == LINEAR) return linear_attention_mixer(s, rope);
    if (MIXER == MAMBA) return mamba_mixer(s);
    return attention_mixer(s);
}

static const Activations NO_GRADIENTS;

// What a mixer gets to see of one layer.
static Mixing mixing_of(const Model *m, const Pass *p, long layer) {
    const Activations *a = &p->layers[layer], *d = p->d ? &p->d[layer] : &NO_GRADIENTS;
    return (Mixing){.shape = m->layers[layer].mixer.shape,
                    .layer = layer,
                    .sequences = p->sequences,
                    .length = p->length,
                    .position = p->position,
                    .precision = p->precision,
                    .in = used(p, a->qkv),
                    .out = used(p, a->mixed),
                    .d_in = used(p, d->qkv),
                    .d_out = used(p, d->mixed),
                    .weights = m->layers[layer].own,
                    .buffers = a->own,
                    .d_buffers = d->own,
                    .cache = a->cache,
                    .sinusoids = p->sinusoids,
                    .rescore = rescore};
}

static void mix(const Model *m, const Pass *p, long layer) {
    Mixing mixing = mixing_of(m, p, layer);
    m->layers[layer].mixer.forward(&mixing);
}

static void mix_backward(const Model *m, const Pass *p, long layer) {
    Mixing mixing = mixing_of(m, p, layer);
    m->layers[layer].mixer.backward(&mixing);
}

// ---- The block ------------------------------------------------------------------------------------------------------

// With no FFN, the three blocks are one.
static bool is_parallel(Shape s) { return BLOCK == PARALLEL || !s.ffn; }

// With --conv, each channel of a norm's output gets a weighted sum of its own values at the last few tokens.
static void conv(const Pass *p, Matrix x, ConvolutionInput kept, Weight taps) {
    if (p->shape.conv) convolve(used(p, x), kept, taps, 1, p->length, p->position);
}

static void conv_backward(const Pass *p, Matrix d_x, ConvolutionInput kept, Weight taps) {
    if (p->shape.conv) convolve_backward(used(p, d_x), kept.input, taps, 1, p->length);
}

// The last argument of linear_add numbers its dropout site; the embedding has 0.
static void block(const Model *m, const Pass *p, long layer) {
    const Layer *w = &m->layers[layer];
    const Activations *a = &p->layers[layer];
    Matrix next = p->layers[layer + 1].x;

    norm(p, a->normed, a->x, w->norm);
    conv(p, a->normed, a->conv, w->taps);
    if (is_parallel(m->shape)) {                    // x += Attn(LN x) + FFN(LN x)
        linear(p, a->qkv_up, a->normed, w->qkv_up); // both branches in one matmul
        mix(m, p, layer);
        activate(p, a->hidden, a->up);
        linear_add(p, next, a->x, a->mixed_hidden, w->out_down, 2 * layer + 1); // and one back
    } else {
        linear(p, a->qkv, a->normed, w->qkv); // middle = x + Attn(LN1 x)
        mix(m, p, layer);
        linear_add(p, a->middle, a->x, a->mixed, w->out, 2 * layer + 1);

        norm(p, a->ffn_normed, BLOCK == NEOX ? a->x : a->middle, w->ffn_norm);
        conv(p, a->ffn_normed, a->ffn_conv, w->ffn_taps);
        linear(p, a->up, a->ffn_normed, w->up); // x = middle + FFN(LN2 middle), or for neox + FFN(LN2 x)
        activate(p, a->hidden, a->up);
        linear_add(p, next, a->middle, a->hidden, w->down, 2 * layer + 2);
    }
}

// The same steps, last first. d->x comes in as the gradient of the block's output, and leaves as that of its input.
static void block_backward(const Model *m, const Pass *p, long layer) {
    const Layer *w = &m->layers[layer];
    const Activations *a = &p->layers[layer], *d = &p->d[layer];

    if (is_parallel(m->shape)) {
        linear_add_backward(p, d->mixed_hidden, a->mixed_hidden, w->out_down, 2 * layer + 1);
        activate_backward(p, d->up, d->hidden, a->up);
        mix_backward(m, p, layer);
        linear_backward(p, d->normed, d->qkv_up, a->normed, w->qkv_up);
    } else {
        linear_add_backward(p, d->hidden, a->hidden, w->down, 2 * layer + 2);
        activate_backward(p, d->up, d->hidden, a->up);
        linear_backward(p, d->ffn_normed, d->up, a->ffn_normed, w->up);
        conv_backward(p, d->ffn_normed, a->ffn_conv, w->ffn_taps);
        if (BLOCK == SEQUENTIAL) norm_backward(p, d->x, d->ffn_normed, a->middle, w->ffn_norm);

        linear_add_backward(p, d->mixed, a->mixed, w->out, 2 * layer + 1);
        // neox waits until here: its FFN did not read `middle`, so attention's output must not get this gradient.
        if (BLOCK == NEOX) norm_backward(p, d->x, d->ffn_normed, a->x, w->ffn_norm);
        mix_backward(m, p, layer);
        linear_backward(p, d->normed, d->qkv, a->normed, w->qkv);
    }
    conv_backward(p, d->normed, a->conv, w->taps);
    norm_backward(p, d->x, d->normed, a->x, w->norm);
}

// ---- Embedding: x = the token's row of a table, plus the position's row of another ----------------------------------

static void embed(const Model *m, const Pass *p, Matrix xs) {
    TIMED("embedding", 0);
    EACH_ROW (t, token_count(p), xs) {
        real *x = row(xs, t);
        long n = xs.columns, place = t % p->length;
        memcpy(x, row(m->tokens.value, p->tokens[t]), n * sizeof(real));
        if (POS == LEARNED) add_scaled(x, 1, row(m->positions.value, p->position + place), n);
        if (POS == SINUSOIDAL) add_scaled(x, m->shape.sinusoid_amplitude, row(p->sinusoids, place), n);
    }
}

// Each row of d_x is added to the rows that made it. A token may come twice, so threads own columns.
static void embed_backward(const Model *m, const Pass *p, Matrix d_xs) {
    TIMED("embedding", 0);
    IN_PARALLEL (band, divide_up(d_xs.columns, 32))
        for (long t = 0; t < token_count(p); t++) {
            long first = 32 * band, n = MIN(32, d_xs.columns - first);
            const real *d_x = row(d_xs, t) + first;
            add_scaled(row(m->tokens.gradient, p->tokens[t]) + first, 1, d_x, n);
            if (POS == LEARNED) add_scaled(row(m->positions.gradient, t % p->length) + first, 1, d_x, n);
        }
}

// What the tables of --ngrams need of a pass.
static NgramInput ngram_input(const Pass *p) {
    return (NgramInput){p->tokens,        p->length,      p->position, p->first_sequence,
                        p->ngram_dropout, p->dropout_key, p->pointers};
}

// ---- The whole model ------------------------------------------------------------------------------------------------

// From p->tokens to the top of the residual stream. Training, evaluation and generation all come through here.
static void forward(const Model *m, const Pass *p) {
    const Activations *bottom = p->layers, *top = &p->layers[m->shape.layers];
    select_variant(&m->variant);
    if (bottom->cache.data) fill_sinusoids(p); // in generation, each pass has new positions
    clear(p->penalties);

    embed(m, p, bottom->x);
    if (m->ngrams.count) add_ngrams(&m->ngrams, ngram_input(p), used(p, bottom->x));
    if (p->dropout) dropout(p, bottom->x, bottom->x, (Matrix){0}, 0);
    for (long l = 0; l < m->shape.layers; l++) block(m, p, l);
    norm(p, top->normed, top->x, m->final_norm);
}

// From p->d->normed, which cross_entropy() leaves, to the gradient of every weight.
static void backward(const Model *m, const Pass *p) {
    clear_rows(used(p, p->d->x));
    norm_backward(p, p->d->x, p->d->normed, p->layers[m->shape.layers].x, m->final_norm);
    for (long l = m->shape.layers - 1; l >= 0; l--) block_backward(m, p, l);
    if (p->dropout) dropout(p, p->d->x, p->d->x, (Matrix){0}, 0);
    if (m->ngrams.count) add_ngrams_backward(&m->ngrams, ngram_input(p), used(p, p->d->x));
    embed_backward(m, p, p->d->x);
}

// ---- The logits and the loss ----------------------------------------------------------------------------------------

// [count, vocab]: how well each token of the vocabulary would follow each of `count` rows.
static Matrix logits_of(const Model *m, const Pass *p, long first, long count) {
    Matrix logits = rows(p->logits, 0, count), top = rows(p->layers[m->shape.layers].normed, first, count);
    matmul(logits, top, transposed(m->head.weight.value), m->head.bias.value.data, .precision = p->precision);
    if (m->shape.pointer) point(p->pointers + first, logits, top);
    return logits;
}

// linear_backward for the head, on the rows of logits_of(). In 8 bits most of d_logits would round to 0, hence dither.
static void logits_backward(const Model *m, const Pass *p, long first, Matrix d_logits) {
    Matrix top = rows(p->layers[m->shape.layers].normed, first, d_logits.rows), d_head = m->head.weight.gradient;
    Matrix d_top = rows(p->d->normed, first, d_logits.rows);
    Precision precision = for_gradients(p->precision);
    Matrix d_pointed = m->shape.pointer ? point_backward(p->pointers + first, d_top, d_logits) : (Matrix){0};
    add_column_sums(m->head.bias.gradient.data, d_logits);
    matmul(d_top, d_logits, m->head.weight.value, .plus = d_pointed, .precision = precision, .dithered = true);
    matmul(d_head, transposed(d_logits), top, .plus = d_head, .precision = precision, .dithered = true);
}

// The loss that is reported for token t, -log softmax(logits)[target]. It leaves the softmax in the logits' place.
static void token_loss(const Pass *p, long t, real *logits) {
    real target_logit = logits[p->targets[t]];
    p->losses.data[t] = softmax(logits, p->shape.vocab) - target_logit;
}

// Training minimises the objective, which is `share` times the sum of p->losses and p->penalties. So a term of your own
// goes into p->penalties, and is never reported. This leaves the objective's gradient in the place of token t's logits:
//   d_logits = share (softmax(logits) - 1 at the target)
static void token_objective(const Pass *p, long t, real *logits) {
    token_loss(p, t, logits);
    logits[p->targets[t]] -= 1;
    set_scaled(logits, p->share, logits, p->shape.vocab);
}

// Returns the sum of the tokens' losses. Only the tokens that count need logits, so their rows of the stream's top move
// to the front. All the logits at once could outweigh the model, so they are made a few rows at a time, and the first
// step of backward is taken while they are at hand. `share` is 1 / tokens for the gradient of a mean, or 0 for none.
static double cross_entropy(const Model *m, Pass *p, real share) {
    long count = 0;
    for (int t = 0; t < token_count(p); t++)
        if (p->targets[t] >= 0) {
            p->pointers[count] = p->pointers[t];
            p->counted[count++] = t;
        }
    TIMED("head and loss", (share ? 6 : 2) * count * m->shape.vocab * m->shape.width);
    p->share = share;
    clear(p->losses);

    gather_rows(p->layers[m->shape.layers].normed, p->counted, count);
    for (long first = 0; first < count; first += p->logits.rows) {
        Matrix logits = logits_of(m, p, first, MIN(p->logits.rows, count - first));
        IN_PARALLEL (i, logits.rows) {
            if (share) token_objective(p, p->counted[first + i], row(logits, i));
            else token_loss(p, p->counted[first + i], row(logits, i));
        }
        if (share) logits_backward(m, p, first, logits);
    }
    if (share) scatter_rows(used(p, p->d->normed), p->counted, count);

    double total = 0;
    for (long t = 0; t < token_count(p); t++) total += p->losses.data[t];
    return total;
}

// ---- How the weights start ------------------------------------------------------------------------------------------

// Sinusoids are added to the tokens' embeddings, and neither may drown the other. So in a new model their amplitude
// follows the embeddings' size: a tied table starts at 0.02, and an untied one at 1, from where it grows faster.
static double new_amplitude(Shape s) { return POS == SINUSOIDAL && s.head == UNTIED ? 3 : 0.1; }

// What writes to the residual stream starts at zero, so each block starts as the identity. Its gradient is not zero, so
// it moves first, and what feeds it learns from the second step on.
static double initial_deviation(const Tensor *t) {
    if (t->role == EMBEDDING) return 0.02; // it is the head too, whose first logits should be small
    if (t->role == UNTIED_EMBEDDING) return 1;
    if (t->role == READS_RESIDUAL) return 0.7 / sqrt(t->value.columns); // gives outputs of about 0.7
    return 0;
}

// A tensor is seeded by its name, so two variants start from the same values wherever they have the same tensor.
static void initialise(Model *m, uint64_t seed) {
    for (Tensor *t = m->tensors; t->name; t++) {
        long width = t->value.columns;
        double mean = t->role == GAIN ? 1 : 0, deviation = initial_deviation(t);
        uint64_t key = key_for(seed, t->name);
        if (!mean && !deviation && !t->start) continue; // it stays at zero
        IN_PARALLEL (i, t->value.rows)
            for (long j = 0; j < width; j++) {
                uint64_t own = subkey(key, i * width + j);
                row(t->value, i)[j] = mean + deviation * random_bell(own);
                if (t->start) row(t->value, i)[j] = t->start((Draw){(double)j / width, random_uniform(own)});
            }
    }
}

// ---- Bookkeeping: memory for the weights, and their table -----------------------------------------------------------

// An Arena is where memory comes from. A Tensor is a weight with a name and a Role, which says how it starts and
// learns. PUSH adds an item to a list, which grows.

static Weight new_weight(const Model *m, long height, long width) {
    return (Weight){new_matrix(m->arena, height, width),
                    m->training ? new_matrix(m->arena, height, width) : (Matrix){0}};
}

static void add_tensor(Model *m, Tensor t) {
    if (!t.value.rows || !t.value.columns) return;
    require_new_tensor(m->tensors, m->tensor_count, t);
    PUSH(m->tensors, m->tensor_count, t);
    m->parameters += t.value.rows * t.value.columns;
}

// Lists w in the table as "OWNER.NAME", unless it is empty, and returns it.
static Weight declare(Model *m, const char *owner, const char *name, Role role, Weight w) {
    add_tensor(m, (Tensor){format("%s.%s", owner, name), role, w.value, w.gradient});
    return w;
}

static Norm declare_norm(Model *m, const char *owner, const char *name) {
    long width = m->shape.width;
    Norm w = {declare(m, owner, format("%s.gain", name), GAIN, new_weight(m, 1, width))};
    if (m->shape.bias != NO_BIASES) w.bias = declare(m, owner, format("%s.bias", name), BIAS, new_weight(m, 1, width));
    return w;
}

// SwiGLU, the activation of Llama and PaLM, has two projections up: to values, and to gates that multiply them.
static long up_size(Shape s) { return s.activation == SWIGLU ? 2 * s.ffn : s.ffn; }

static void declare_biases(Model *m, const char *name, Layer *w) {
    Shape s = m->shape;
    long qkv = w->qkv.weight.value.rows;
    w->qkv_up.bias = new_weight(m, 1, qkv + up_size(s));
    if (s.bias == ALL_BIASES) {
        w->qkv.bias = declare(m, name, w->mixer.bias_name, BIAS, weight_columns(w->qkv_up.bias, 0, qkv));
        w->out_down.bias = w->out.bias = declare(m, name, "out.bias", BIAS, new_weight(m, 1, s.width));
    }
    w->up.bias = declare(m, name, "up.bias", BIAS, weight_columns(w->qkv_up.bias, qkv, up_size(s)));
    if (s.ffn && !(is_parallel(s) && s.bias == ALL_BIASES)) // one sum needs only one bias
        w->out_down.bias = w->down.bias = declare(m, name, "down.bias", BIAS, new_weight(m, 1, s.width));
}

static Layer declare_layer(Model *m, long layer) {
    Shape s = m->shape;
    const char *name = format("layer.%ld", layer);
    Layer w = {.mixer = choose_mixer(s, layer)};
    long qkv = projected_size(&w.mixer), mixed = w.mixer.outputs;
    w.norm = declare_norm(m, name, "norm");
    if (!is_parallel(s)) w.ffn_norm = declare_norm(m, name, "ffn_norm");

    if (s.conv) w.taps = declare(m, name, "conv", TAPS, new_weight(m, s.conv, s.width));
    if (s.conv && !is_parallel(s)) w.ffn_taps = declare(m, name, "ffn_conv", TAPS, new_weight(m, s.conv, s.width));

    // All that reads the stream is one matrix, so that the parallel block can multiply by it in one go.
    w.qkv_up.weight = new_weight(m, qkv + up_size(s), s.width);
    w.qkv.weight = weight_rows(w.qkv_up.weight, 0, qkv);
    long top = 0;
    for (const Declaration *part = w.mixer.projections; part->name; part++) { // the rows of Q, then K, then V
        declare(m, name, format("%s.weight", part->name), READS_RESIDUAL, weight_rows(w.qkv.weight, top, part->rows));
        top += part->rows;
    }
    w.up.weight = weight_rows(w.qkv_up.weight, qkv, up_size(s));
    declare(m, name, "up.weight", READS_RESIDUAL, weight_rows(w.up.weight, 0, s.ffn));
    declare(m, name, "gate.weight", READS_RESIDUAL, weight_rows(w.up.weight, s.ffn, up_size(s) - s.ffn));

    // And so is all that writes to it.
    w.out_down.weight = new_weight(m, s.width, mixed + s.ffn);
    w.out.weight = declare(m, name, "out.weight", WRITES_RESIDUAL, weight_columns(w.out_down.weight, 0, mixed));
    w.down.weight = declare(m, name, "down.weight", WRITES_RESIDUAL, weight_columns(w.out_down.weight, mixed, s.ffn));

    if (s.bias != NO_BIASES) declare_biases(m, name, &w);
    for (long i = 0; w.mixer.tensors[i].name; i++) {
        Declaration t = w.mixer.tensors[i];
        w.own[i] = new_weight(m, t.rows, t.columns);
        add_tensor(m, (Tensor){format("%s.%s", name, t.name), t.role, w.own[i].value, w.own[i].gradient, t.start});
    }
    return w;
}

// All zeros, and with gradients only if it is for training.
static Model new_model(Arena *arena, Shape s, bool training) {
    Model m = {.shape = s, .variant = present_variant(), .arena = arena, .training = training};
    Role role = s.head == TIED ? EMBEDDING : UNTIED_EMBEDDING;
    m.tokens = declare(&m, "embedding", "tokens", role, new_weight(&m, s.vocab, s.width));
    if (POS == LEARNED) m.positions = declare(&m, "embedding", "positions", role, new_weight(&m, s.context, s.width));
    m.ngrams = new_ngrams(arena, s);
    for (long i = 0; i < m.ngrams.count; i++) add_tensor(&m, table_as_tensor(&m.ngrams, i));

    m.layers = new_array(arena, s.layers, sizeof(Layer));
    for (long l = 0; l < s.layers; l++) m.layers[l] = declare_layer(&m, l);

    m.final_norm = declare_norm(&m, "final", "norm");
    m.head.weight = m.tokens;
    if (s.head == UNTIED) m.head.weight = declare(&m, "final", "head", HEAD, new_weight(&m, s.vocab, s.width));
    if (s.bias == FFN_BIASES) m.head.bias = declare(&m, "final", "head.bias", BIAS, new_weight(&m, 1, s.vocab));
    PUSH(m.tensors, m.tensor_count, (Tensor){0});
    m.tensor_count--;
    return m;
}

// ---- Bookkeeping: memory for the activations ------------------------------------------------------------------------

// take_buffer() gives a matrix with a row for each token; see parts/pool.h.
static Activations new_activations(Pool *pool, Shape s, const Mixer *mixer) {
    long qkv = projected_size(mixer), mixed = mixer->outputs;
    Activations a = {0};
    a.x = take_buffer(pool, s.width);
    a.normed = take_buffer(pool, s.width);

    a.qkv_up = take_buffer(pool, qkv + up_size(s));
    a.qkv = columns(a.qkv_up, 0, qkv);
    a.up = columns(a.qkv_up, qkv, up_size(s));

    a.mixed_hidden = take_buffer(pool, mixed + s.ffn);
    a.mixed = columns(a.mixed_hidden, 0, mixed);
    a.hidden = columns(a.mixed_hidden, mixed, s.ffn);

    if (!is_parallel(s)) {
        a.middle = take_buffer(pool, s.width);
        a.ffn_normed = take_buffer(pool, s.width);
    }
    if (s.conv) a.conv.input = take_buffer(pool, s.width);
    if (s.conv && !is_parallel(s)) a.ffn_conv.input = take_buffer(pool, s.width);
    for (long i = 0; mixer->buffers[i]; i++) a.own[i] = take_buffer(pool, mixer->buffers[i]);
    return a;
}

// Activations for every layer, and for the top of the stream. With `shared`, all layers use the same memory.
static Activations *new_layers(Arena *arena, const Model *m, long tokens, bool shared) {
    Shape s = m->shape;
    Pool pool = {arena, tokens};
    Activations *layers = new_array(arena, s.layers + 1, sizeof(Activations));
    for (long l = 0; l < s.layers; l++) {
        layers[l] = new_activations(&pool, s, &m->layers[l].mixer);
        if (shared) give_all_back(&pool);
    }
    layers[s.layers].x = take_buffer(&pool, s.width);
    layers[s.layers].normed = take_buffer(&pool, s.width);
    free(pool.buffers);
    return layers;
}

// Room for up to `sequences` of up to `length` tokens.
static Pass new_pass(Arena *arena, const Model *m, long sequences, long length, bool training) {
    Shape s = m->shape;
    long tokens = sequences * length;
    select_variant(&m->variant);
    Pass p = {.shape = s, .sequences = sequences, .length = length};
    p.tokens = new_integers(arena, tokens);
    p.targets = new_integers(arena, tokens);
    p.counted = new_integers(arena, tokens);
    p.pointers = (Pointer *)new_integers(arena, 3 * tokens);
    p.sinusoids = new_matrix(arena, length, POS == SINUSOIDAL ? s.width : s.rotated);
    if (!arena->counting) fill_sinusoids(&p);

    p.layers = new_layers(arena, m, tokens, false);

    long logit_rows = MAX(256, 1000000 / s.vocab); // 4 MB of them, but enough rows for a fast matmul
    p.logits = new_buffer(arena, MIN(tokens, logit_rows), s.vocab);
    p.losses = new_matrix(arena, 1, tokens);
    p.penalties = new_matrix(arena, 1, tokens);
    if (training) {
        p.d = new_layers(arena, m, tokens, true);
        make_room_for_lookups(arena, &m->ngrams, tokens);
    }
    return p;
}

// For generation: lets one sequence go on from pass to pass, for up to `context` tokens.
static void add_cache(Arena *arena, const Model *m, Pass *p, long context) {
    for (long l = 0; l < m->shape.layers; l++) {
        const Mixer *mixer = &m->layers[l].mixer;
        Activations *a = &p->layers[l];
        a->cache = new_buffer(arena, mixer->caches_every_token ? context : STATES_KEPT, mixer->cached);
        a->conv.history = new_matrix(arena, m->shape.conv + SHORT_PASS, m->shape.width);
        a->ffn_conv.history = new_matrix(arena, m->shape.conv + SHORT_PASS, m->shape.width);
    }
}
