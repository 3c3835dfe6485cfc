// The transformer: its tensors, then each operation's forward beside its backward, then the blocks and the whole.
//
// Every activation is a matrix with one row for each token of the batch. The main one, x, is the "stream": it starts as
// the tokens' embeddings, and each block adds to it what attention and a feed-forward network (FFN) make of it, after a
// layer norm (LN). d_x is the gradient of the loss with respect to x. A backward takes the gradient of its output,
// gives that of its input, and adds to those of its weights.
//
// From lib/, this file uses:
//   real                          float; double in the gradient check
//   Matrix, row, at               a view of memory, the start of one row, and one element
//   rows, columns, transposed     views of a view; nothing is copied
//   new_matrix, new_buffer        zeros; a buffer's rows are padded to suit the cache
//   scratch                       a thread's own memory, for a moment's use
//   sum, dot, maximum, ...        vectorised loops and functions
//   key_for, subkey, random_...   random numbers that follow from a key, not from a state
//   TIMED                         counts a function in `bench --profile`
#pragma once
#include "lib/kernels/vector.h"
#include "lib/profile.h"
#include "lib/random.h"
#include "lib/switches.h"

// ---- Switches: `make BLOCK=sequential POS=learned`. The first value is the default. ---------------------------------

#ifndef BLOCK
#define BLOCK PARALLEL
#endif
SWITCH(BLOCK, PARALLEL, SEQUENTIAL, NEOX); // how attention and the FFN join the stream: see block()

#ifndef POS
#define POS ROTARY
#endif
SWITCH(POS, ROTARY, SINUSOIDAL, LEARNED, NONE); // how the order of tokens enters: see embed() and rotate()

#ifndef MIXER
#define MIXER ATTENTION
#endif
SWITCH(MIXER, ATTENTION, GRU); // what carries information between positions: see mix()

// ---- The matmul, where nearly all the time goes ---------------------------------------------------------------------

// c = a b + bias + plus. lib/kernels/matmul.h computes the same, faster, and is tested against this.
static inline void plain_matmul(Product p) {
#pragma omp parallel for
    for (long i = 0; i < p.c.rows; i++)
        for (long j = 0; j < p.c.columns; j++) {
            real total = (p.bias ? p.bias[j] : 0) + (p.plus.data ? *at(p.plus, i, j) : 0);
            for (long k = 0; k < p.a.columns; k++) total += *at(p.a, i, k) * *at(p.b, k, j);
            *at(p.c, i, j) = total;
        }
}

#ifdef DOUBLE
#define matmul(...) plain_matmul((Product){.c = __VA_ARGS__})
#else
#include "lib/kernels/matmul.h"
#define matmul(...) tuned_matmul((Product){.c = __VA_ARGS__}) // matmul(c, a, b), matmul(c, a, b, .plus = c), ...
#endif

// ---- Weights --------------------------------------------------------------------------------------------------------

typedef struct {
    long layers, heads, width, ffn, context, vocab;
    long window; // how many tokens attention sees, the query's own included; 0 is all
    // The rest is here for models from elsewhere; ours take it from complete_shape().
    long rotated; // elements of each head that rotary turns
    double rotary_base, norm_epsilon;
    bool exact_gelu, untied_head;
} Shape;

static Shape complete_shape(Shape s) {
    s.rotated = s.width / s.heads, s.rotary_base = 10000, s.norm_epsilon = 1e-5;
    return s;
}

typedef struct {
    Matrix value, gradient;
} Weight;

typedef struct {
    Weight weight, bias; // [outputs, inputs] and [1, outputs]
} Linear;

typedef struct {
    Weight gain, bias; // [1, width]
} Norm;

typedef struct {
    Norm norm, ffn_norm;
    Linear qkv_up, qkv, up;     // the second and third are the rows of the first
    Linear out_down, out, down; // and here its columns
    Linear recurrent;           // the GRU's
} Layer;

// A tensor's role says how it starts (see initialise) and whether it decays (all but gains and biases do).
typedef enum { EMBEDDING, READS_STREAM, WRITES_STREAM, GAIN, BIAS } Role;

typedef struct {
    char *name;
    Role role;
    Matrix value, gradient;
} Tensor;

typedef struct {
    Shape shape;
    bool training;
    Weight tokens, positions;
    Weight head; // turns the top of the stream into logits. It is `tokens` again, which so gets two gradients.
    Layer *layers;
    Norm final_norm;
    Tensor *tensors; // the table: what is initialised, updated, saved, loaded and gradient-checked
    long tensor_count, parameters;
} Model;

static Weight new_weight(const Model *m, long height, long width) {
    return (Weight){new_matrix(height, width), m->training ? new_matrix(height, width) : (Matrix){0}};
}

static Weight weight_rows(Weight w, long first, long count) {
    return (Weight){rows(w.value, first, count), rows(w.gradient, first, count)};
}

static Weight weight_columns(Weight w, long first, long count) {
    return (Weight){columns(w.value, first, count), columns(w.gradient, first, count)};
}

// Lists w in the table as "OWNER.NAME", and returns it.
static Weight declare(Model *m, const char *owner, const char *name, Role role, Weight w) {
    m->tensors = reallocate(m->tensors, m->tensor_count + 1, sizeof(Tensor));
    m->tensors[m->tensor_count++] = (Tensor){format("%s.%s", owner, name), role, w.value, w.gradient};
    m->parameters += w.value.rows * w.value.columns;
    return w;
}

static Norm declare_norm(Model *m, const char *owner, const char *name) {
    Norm norm = {0};
    norm.gain = declare(m, owner, format("%s.gain", name), GAIN, new_weight(m, 1, m->shape.width));
    norm.bias = declare(m, owner, format("%s.bias", name), BIAS, new_weight(m, 1, m->shape.width));
    return norm;
}

static Layer declare_layer(Model *m, const char *name) {
    long width = m->shape.width, ffn = m->shape.ffn, up = ffn; // a gated FFN would go up to more than `ffn`
    Layer w = {.norm = declare_norm(m, name, "norm")};
    if (BLOCK != PARALLEL) w.ffn_norm = declare_norm(m, name, "ffn_norm");

    w.qkv_up = (Linear){new_weight(m, 3 * width + up, width), new_weight(m, 1, 3 * width + up)};
    w.qkv.weight = weight_rows(w.qkv_up.weight, 0, 3 * width);
    declare(m, name, "query.weight", READS_STREAM, weight_rows(w.qkv.weight, 0, width));
    declare(m, name, "key.weight", READS_STREAM, weight_rows(w.qkv.weight, width, width));
    declare(m, name, "value.weight", READS_STREAM, weight_rows(w.qkv.weight, 2 * width, width));
    w.qkv.bias = declare(m, name, "qkv.bias", BIAS, weight_columns(w.qkv_up.bias, 0, 3 * width));
    w.up.weight = declare(m, name, "up.weight", READS_STREAM, weight_rows(w.qkv_up.weight, 3 * width, up));
    w.up.bias = declare(m, name, "up.bias", BIAS, weight_columns(w.qkv_up.bias, 3 * width, up));

    w.out_down = (Linear){new_weight(m, width, width + ffn), new_weight(m, 1, width)};
    w.out.weight = declare(m, name, "out.weight", WRITES_STREAM, weight_columns(w.out_down.weight, 0, width));
    w.out.bias = declare(m, name, "out.bias", BIAS, w.out_down.bias);
    w.down.weight = declare(m, name, "down.weight", WRITES_STREAM, weight_columns(w.out_down.weight, width, ffn));
    if (BLOCK != PARALLEL) w.down.bias = declare(m, name, "down.bias", BIAS, new_weight(m, 1, width));

    if (MIXER == GRU) {
        w.recurrent.weight = declare(m, name, "recurrent.weight", READS_STREAM, new_weight(m, 3 * width, width));
        w.recurrent.bias = declare(m, name, "recurrent.bias", BIAS, new_weight(m, 1, 3 * width));
    }
    return w;
}

// All zeros, and with gradients only if it is for training.
static Model new_model(Shape s, bool training) {
    Model m = {.shape = s, .training = training, .layers = allocate(s.layers, sizeof(Layer))};
    m.head = m.tokens = declare(&m, "embedding", "tokens", EMBEDDING, new_weight(&m, s.vocab, s.width));
    if (POS == LEARNED)
        m.positions = declare(&m, "embedding", "positions", EMBEDDING, new_weight(&m, s.context, s.width));
    for (long l = 0; l < s.layers; l++) m.layers[l] = declare_layer(&m, format("layer.%ld", l));
    m.final_norm = declare_norm(&m, "final", "norm");
    if (s.untied_head) m.head = declare(&m, "final", "head", EMBEDDING, new_weight(&m, s.vocab, s.width));
    return m;
}

// What writes to the stream starts at zero, so each block starts as the identity. Its gradient is not zero, so it moves
// first, and what feeds it learns from the second step on. What reads the stream is scaled to give outputs of about
// 0.7. A tensor is seeded by its name, so two variants start from the same values wherever they have the same tensor.
static void initialise(Model *m, uint64_t seed) {
    for (Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++) {
        long width = t->value.columns;
        double spread = t->role == EMBEDDING ? 0.02 : t->role == READS_STREAM ? 0.7 / sqrt((double)width) : 0;
        uint64_t key = key_for(seed, t->name);
#pragma omp parallel for
        for (long i = 0; i < t->value.rows; i++)
            for (long j = 0; j < width; j++)
                row(t->value, i)[j] = (real)((t->role == GAIN) + spread * random_bell(subkey(key, i * width + j)));
    }
}

// ---- Activations ----------------------------------------------------------------------------------------------------

// What one block computes, in order. Backward needs all of it; generation keeps only qkv, which is the KV cache.
typedef struct {
    Matrix x, normed;                   // [tokens, width]  the stream as it enters, and normalised
    Matrix qkv_up, qkv, up;             // [tokens, 3 width | ffn]  the whole and its two parts
    Matrix mixed_hidden, mixed, hidden; // [tokens, width | ffn]  after attention | after GELU
    Matrix middle, ffn_normed;          // [tokens, width]  x with attention added, and the FFN's own norm
    Matrix log_sums;                    // [heads, tokens]  log of each softmax's denominator
    Matrix gates;                       // [tokens, 3 width]  the GRU's
} Activations;

typedef enum { TRAINING, EVALUATING, GENERATING } Purpose;

// One trip of a batch through the model. Token t of sequence s is row s * length + t.
typedef struct {
    Shape shape;
    int *tokens, *targets;
    long sequences, length;
    long cached; // in generation, the first rows, which an earlier trip computed
    real dropout;
    uint64_t dropout_key;
    long first_sequence; // this batch's place in its step, so that dropout is the same however a step is split

    Activations *layers;      // and one more, whose x and normed are the top of the stream
    Activations d;            // gradients; the layers take turns with it
    Matrix d_branch;          // [tokens, width]  d.x after dropout
    Matrix waves;             // [context, ...]  see new_waves()
    Matrix logits, surprises; // [some tokens, vocab] and [1, tokens]
} Pass;

static long token_count(const Pass *p) { return p->sequences * p->length; }

// The rows that this trip computes.
static Matrix live_rows(const Pass *p, Matrix m) { return rows(m, p->cached, token_count(p) - p->cached); }

// Row t is cos(t f_i) for each i < size / 2, then sin(t f_i). The frequencies f_i fall from 1 to about 1 / base.
static Matrix new_waves(long context, long size, double base) {
    Matrix waves = new_matrix(context, size);
    if (matrix_memory.measuring) return waves; // a dry run, to size a shape before it is built
    for (long i = 0; i < size / 2; i++) {
        double frequency = pow(base, -2.0 * (double)i / (double)size);
        for (long t = 0; t < context; t++) {
            row(waves, t)[i] = (real)cos((double)t * frequency);
            row(waves, t)[size / 2 + i] = (real)sin((double)t * frequency);
        }
    }
    return waves;
}

// With `shared`, only what generation must keep gets memory of its own.
static Activations new_activations(const Model *m, long tokens, const Activations *shared) {
    long width = m->shape.width, ffn = m->shape.ffn, up = m->layers->up.weight.value.rows;
    Activations a = shared ? *shared : (Activations){0};
    if (!shared) {
        a.x = new_buffer(tokens, width), a.normed = new_buffer(tokens, width);
        if (BLOCK != PARALLEL) a.middle = new_buffer(tokens, width), a.ffn_normed = new_buffer(tokens, width);
        if (MIXER == GRU) a.gates = new_buffer(tokens, 3 * width);
        a.log_sums = new_buffer(m->shape.heads, tokens);
    }
    a.qkv_up = new_buffer(tokens, 3 * width + up);
    if (!shared || MIXER == GRU) a.mixed_hidden = new_buffer(tokens, width + ffn);
    a.qkv = columns(a.qkv_up, 0, 3 * width), a.up = columns(a.qkv_up, 3 * width, up);
    a.mixed = columns(a.mixed_hidden, 0, width), a.hidden = columns(a.mixed_hidden, width, ffn);
    return a;
}

// Room for up to `sequences` of up to `context` tokens.
static Pass new_pass(const Model *m, long sequences, long context, Purpose purpose) {
    Shape s = m->shape;
    long tokens = sequences * context;
    Pass p = {.shape = s, .sequences = sequences, .length = context};
    p.tokens = new_integers(tokens), p.targets = new_integers(tokens);
    p.layers = allocate(s.layers + 1, sizeof(Activations));
    for (long l = 0; l < s.layers; l++) {
        const Activations *shared = l > 0 && purpose != TRAINING ? p.layers : NULL;
        p.layers[l] = shared && purpose == EVALUATING ? *shared : new_activations(m, tokens, shared);
    }
    p.layers[s.layers] = (Activations){.x = new_buffer(tokens, s.width), .normed = new_buffer(tokens, s.width)};
    if (purpose == TRAINING) p.d = new_activations(m, tokens, NULL), p.d_branch = new_buffer(tokens, s.width);
    if (POS == ROTARY) p.waves = new_waves(context, s.rotated, s.rotary_base);
    if (POS == SINUSOIDAL) p.waves = new_waves(context, s.width, 10000);
    long logit_rows = MAX(256, 2000000 / s.vocab); // 8 MB of them, but enough rows for a fast matmul
    p.logits = new_buffer(MIN(tokens, logit_rows), s.vocab), p.surprises = new_matrix(1, tokens);
    return p;
}

// ---- Linear: y = x W^T + b ------------------------------------------------------------------------------------------

// `plus` is added to the result, if it has data.
static void linear_plus(const Pass *p, Matrix y, Matrix x, Linear w, Matrix plus) {
    TIMED("linear", 2 * (token_count(p) - p->cached) * y.columns * x.columns);
    matmul(live_rows(p, y), live_rows(p, x), transposed(w.weight.value), w.bias.value.data, live_rows(p, plus));
}

static void linear(const Pass *p, Matrix y, Matrix x, Linear w) { linear_plus(p, y, x, w, (Matrix){0}); }

// d_x = d_y W        d_W += d_y^T x        d_b += the sum of d_y's rows
static void linear_backward(const Pass *p, Matrix d_x, Matrix d_y, Matrix x, Linear w) {
    TIMED("linear backward", 4 * token_count(p) * d_y.columns * x.columns);
    d_y = live_rows(p, d_y);
    add_column_sums(w.bias.gradient.data, d_y);
    matmul(w.weight.gradient, transposed(d_y), live_rows(p, x), .plus = w.weight.gradient);
    matmul(live_rows(p, d_x), d_y, w.weight.value);
}

// ---- Layer norm: y = gain z + bias, where z = (x - mean) / deviation, over each row ---------------------------------

// Writes x - mean, and returns 1 / deviation.
static inline real centre(const Pass *p, real *centred, const real *x, long n) {
    real mean = sum(x, n) / (real)n;
#pragma omp simd
    for (long i = 0; i < n; i++) centred[i] = x[i] - mean;
    return 1 / square_root(dot(centred, centred, n) / (real)n + (real)p->shape.norm_epsilon);
}

static void layer_norm(const Pass *p, Matrix ys, Matrix xs, Norm w) {
    TIMED("norm", 0);
    const real *gain = w.gain.value.data, *bias = w.bias.value.data;
#pragma omp parallel for
    for (long t = p->cached; t < token_count(p); t++) {
        real *y = row(ys, t), scale = centre(p, y, row(xs, t), xs.columns);
#pragma omp simd
        for (long i = 0; i < xs.columns; i++) y[i] = gain[i] * (y[i] * scale) + bias[i];
    }
}

//   d_z = gain d_y        d_gain += d_y z        d_bias += d_y
//   d_x += (d_z - mean(d_z) - z mean(d_z z)) / deviation
// It adds to d_x because the stream also runs past the norm. d_y is used up.
static void layer_norm_backward(const Pass *p, Matrix d_xs, Matrix d_ys, Matrix xs, Norm w) {
    TIMED("norm backward", 0);
    const real *gain = w.gain.value.data;
    long n = xs.columns;
    add_column_sums(w.bias.gradient.data, live_rows(p, d_ys));
#pragma omp parallel for
    for (long t = 0; t < token_count(p); t++) {
        real *d_x = row(d_xs, t), *d_y = row(d_ys, t), *centred = scratch(SCRATCH_ONE, 1, n).data;
        real scale = centre(p, centred, row(xs, t), n), mean_d_z = dot(gain, d_y, n) / (real)n;
#pragma omp simd
        for (long i = 0; i < n; i++) {
            d_x[i] += (gain[i] * d_y[i] - mean_d_z) * scale;
            d_y[i] *= centred[i] * scale; // now d_y z
        }
        real mean_d_z_z = dot(gain, d_y, n) / (real)n;
#pragma omp simd
        for (long i = 0; i < n; i++) d_x[i] -= centred[i] * (scale * mean_d_z_z * scale);
    }
    add_column_sums(w.gain.gradient.data, live_rows(p, d_ys));
}

// ---- GELU: y = x Phi(x), where Phi is the normal distribution's CDF -------------------------------------------------

// The usual "tanh" form takes Phi(x) as sigmoid(A x + B x^3).
static const real GELU_A = (real)1.5957691216057308, GELU_B = (real)0.07135481627260025;
static const real NORMAL_PEAK = (real)0.3989422804014327; // Phi'(0)

static void gelu(const Pass *p, Matrix ys, Matrix xs) {
    TIMED("gelu", 0);
#pragma omp parallel for
    for (long t = p->cached; t < token_count(p); t++) {
        real *y = row(ys, t), *x = row(xs, t);
        if (p->shape.exact_gelu) {
#pragma omp simd
            for (long i = 0; i < ys.columns; i++) y[i] = x[i] * normal_cdf(x[i]);
        } else {
#pragma omp simd
            for (long i = 0; i < ys.columns; i++) y[i] = x[i] * sigmoid(x[i] * (GELU_A + GELU_B * x[i] * x[i]));
        }
    }
}

// d_x = d_y (Phi(x) + x Phi'(x)), and sigmoid' = sigmoid (1 - sigmoid)
static void gelu_backward(const Pass *p, Matrix d_xs, Matrix d_ys, Matrix xs) {
    TIMED("gelu backward", 0);
#pragma omp parallel for
    for (long t = 0; t < token_count(p); t++) {
        real *d_x = row(d_xs, t), *d_y = row(d_ys, t), *x = row(xs, t);
        if (p->shape.exact_gelu) {
#pragma omp simd
            for (long i = 0; i < d_ys.columns; i++)
                d_x[i] = d_y[i] * (normal_cdf(x[i]) + x[i] * NORMAL_PEAK * exponential(-x[i] * x[i] / 2));
        } else {
#pragma omp simd
            for (long i = 0; i < d_ys.columns; i++) {
                real square = x[i] * x[i], phi = sigmoid(x[i] * (GELU_A + GELU_B * square));
                d_x[i] = d_y[i] * (phi + x[i] * phi * (1 - phi) * (GELU_A + 3 * GELU_B * square));
            }
        }
    }
}

// ---- Dropout: y = x mask / (1 - rate) + plus, where mask is 0 with chance `rate`, and otherwise 1 -------------------

// The mask follows from `site`, which numbers the places where dropout falls. So backward is the same call, on d_y.
static void dropout(const Pass *p, Matrix ys, Matrix xs, Matrix plus, long site) {
    TIMED("dropout", 0);
    real rate = p->dropout, boost = 1 / (1 - rate);
#pragma omp parallel for
    for (long t = 0; t < token_count(p); t++) {
        uint64_t key = subkey(subkey(p->dropout_key, site), p->first_sequence * p->length + t);
        real *y = row(ys, t), *x = row(xs, t);
#pragma omp simd
        for (int i = 0; i < (int)ys.columns; i++) y[i] = x[i] * (random_fraction(key, i) < rate ? 0 : boost);
        for (long i = 0; plus.data && i < ys.columns; i++) y[i] += row(plus, t)[i];
    }
}

// How a branch joins the stream: y = stream + dropout(linear(x))
static void linear_add(const Pass *p, Matrix y, Matrix stream, Matrix x, Linear w, long site) {
    linear_plus(p, y, x, w, p->dropout ? (Matrix){0} : stream);
    if (p->dropout) dropout(p, y, y, stream, site);
}

// The stream's gradient is d_y itself, so p->d.x serves for both and stays as it is.
static void linear_add_backward(const Pass *p, Matrix d_x, Matrix x, Linear w, long site) {
    if (p->dropout) dropout(p, p->d_branch, p->d.x, (Matrix){0}, site);
    linear_backward(p, d_x, p->dropout ? p->d_branch : p->d.x, x, w);
}

// ---- Rotary positions -----------------------------------------------------------------------------------------------

// In every head of Q and K, turns each pair (x_i, x_{i + half}) by the angle t f_i, where t is the token's position.
// Two positions then enter a score q.k only through their difference. Backward turns the other way: direction -1.
static void rotate(const Pass *p, Matrix qkv, real direction) {
    TIMED("rotary", 0);
    long half = p->shape.rotated / 2, head_size = p->shape.width / p->shape.heads;
#pragma omp parallel for
    for (long t = p->cached; t < token_count(p); t++) {
        const real *cosine = row(p->waves, t % p->length), *sine = cosine + half;
        for (real *x = row(qkv, t); x < row(qkv, t) + 2 * p->shape.width; x += head_size) {
#pragma omp simd
            for (long i = 0; i < half; i++) {
                real a = x[i], b = x[i + half];
                x[i] = a * cosine[i] - b * (direction * sine[i]);
                x[i + half] = b * cosine[i] + a * (direction * sine[i]);
            }
        }
    }
}

// ---- Attention: for each head, mixed = softmax(Q K^T / sqrt(head size)) V, where no token sees a later one ----------

// x = e^x / sum(e^x), in place; returns log sum(e^x). Taking the peak off first changes nothing, but avoids overflow.
static inline real softmax(real *x, long n) {
    real peak = maximum(x, n);
#pragma omp simd
    for (long i = 0; i < n; i++) x[i] = exponential(x[i] - peak);
    real total = sum(x, n), scale = 1 / total;
#pragma omp simd
    for (long i = 0; i < n; i++) x[i] *= scale;
    return peak + (real)log(total);
}

// One head of one sequence; each matrix is [length, head size].
typedef struct {
    long index;
    Matrix q, k, v, mixed;
    real *log_sums;
} Head;

static Head head_of(const Pass *p, const Activations *a, long sequence, long head) {
    long width = p->shape.width, size = width / p->shape.heads, top = sequence * p->length;
    Matrix qkv = rows(a->qkv, top, p->length), mixed = rows(a->mixed, top, p->length);
    return (Head){head,
                  columns(qkv, head * size, size),
                  columns(qkv, width + head * size, size),
                  columns(qkv, 2 * width + head * size, size),
                  columns(mixed, head * size, size),
                  row(a->log_sums, head) + top};
}

// The scores of a whole head would take length^2 memory, so they exist only a patch at a time.
typedef struct {
    long query, queries, key, keys; // the first and the count of each
} Patch;
enum { SPAN = 256 };

static long reach(const Pass *p) { return p->shape.window ? MIN(p->shape.window, p->length) : p->length; }
static long visible_pairs(const Pass *p) { return p->sequences * reach(p) * (2 * p->length - reach(p)) / 2; }

// More queries at once share the work of packing the keys, but waste more on scores beyond the causal edge.
static long patch_queries(const Pass *p) { return reach(p) > 1024 ? 128 : reach(p) > 128 ? 64 : 32; }

// The queries from `query` on, and the keys in [first_key, last_key) that any of them sees.
static Patch patch_at(const Pass *p, long query, long first_key, long last_key) {
    long queries = MIN(patch_queries(p), p->length - query);
    long key = MAX(first_key, (query - reach(p) + 1) / 32 * 32); // rounded down to whole vectors
    return (Patch){query, queries, key, MIN(last_key, query + queries) - key};
}

// [queries, keys]. Dividing by sqrt(head size) keeps their spread the same for any size of head.
// A key that is later than its query, or outside the window, scores -infinity: softmax gives it 0.
static Matrix attention_scores(const Pass *p, Head h, Patch patch) {
    Matrix scores = scratch(SCRATCH_ONE, patch.queries, patch.keys);
    matmul(scores, rows(h.q, patch.query, patch.queries), transposed(rows(h.k, patch.key, patch.keys)));
    real scale = 1 / square_root((real)h.q.columns);
    int window = (int)reach(p);
    for (long i = 0; i < patch.queries; i++) {
        real *score = row(scores, i);
#pragma omp simd
        for (int j = 0; j < (int)patch.keys; j++) {
            int distance = (int)(patch.query + i - patch.key) - j;
            real value = score[j] * scale;
            score[j] = distance >= 0 && distance < window ? value : -INFINITY;
        }
    }
    return scores;
}

static void attention(const Pass *p, const Activations *a) {
    TIMED("attention", 4 * visible_pairs(p) * p->shape.width);
    long patches = divide_up(p->length - p->cached, patch_queries(p));
#pragma omp parallel for collapse(3) schedule(dynamic)
    for (long sequence = 0; sequence < p->sequences; sequence++)
        for (long head = 0; head < p->shape.heads; head++)
            for (long n = patches - 1; n >= 0; n--) { // the short ones last, so that threads finish together
                long query = p->cached + n * patch_queries(p);
                Head h = head_of(p, a, sequence, head);
                Patch patch = patch_at(p, query, 0, p->length);
                Matrix weights = attention_scores(p, h, patch);
                for (long i = 0; i < patch.queries; i++) h.log_sums[query + i] = softmax(row(weights, i), patch.keys);
                matmul(rows(h.mixed, query, patch.queries), weights, rows(h.v, patch.key, patch.keys));
            }
}

// What the patches below share: zeros to add to, and for each query d_log_sum = -d_mixed . mixed
static void start_attention_backward(const Pass *p, const Activations *a) {
    long size = p->shape.width / p->shape.heads;
#pragma omp parallel for
    for (long t = 0; t < token_count(p); t++) {
        clear(rows(p->d.qkv, t, 1));
        for (long head = 0; head < p->shape.heads; head++)
            row(p->d.log_sums, head)[t] = -dot(row(p->d.mixed, t) + head * size, row(a->mixed, t) + head * size, size);
    }
}

// The weights P = e^(scores - log sum) are computed again, rather than kept. d_scores is the gradient of Q K^T.
//   d_P = d_mixed V^T        d_scores = P (d_P + d_log_sum) / sqrt(head size)
//   d_V += P^T d_mixed       d_Q += d_scores K        d_K += d_scores^T Q
static void patch_backward(const Pass *p, Head d, Head h, Patch patch) {
    Matrix q = rows(h.q, patch.query, patch.queries), d_q = rows(d.q, patch.query, patch.queries);
    Matrix k = rows(h.k, patch.key, patch.keys), d_k = rows(d.k, patch.key, patch.keys);
    Matrix v = rows(h.v, patch.key, patch.keys), d_v = rows(d.v, patch.key, patch.keys);
    Matrix d_mixed = rows(d.mixed, patch.query, patch.queries);
    Matrix weights = attention_scores(p, h, patch), d_scores = scratch(SCRATCH_TWO, patch.queries, patch.keys);
    matmul(d_scores, d_mixed, transposed(v));
    real scale = 1 / square_root((real)q.columns);
    for (long i = 0; i < patch.queries; i++) {
        real *weight = row(weights, i), *d_score = row(d_scores, i);
        real log_sum = h.log_sums[patch.query + i], d_log_sum = d.log_sums[patch.query + i];
#pragma omp simd
        for (long j = 0; j < patch.keys; j++) {
            weight[j] = exponential(weight[j] - log_sum);
            d_score[j] = weight[j] * (d_score[j] + d_log_sum) * scale;
        }
    }
    matmul(d_v, transposed(weights), d_mixed, .plus = d_v);
    matmul(d_q, d_scores, k, .plus = d_q);
    matmul(d_k, transposed(d_scores), q, .plus = d_k);
}

// No two threads may add to the same row. So the sequence is cut into spans, and in each round every span of queries
// meets the span of keys that lies `back` tokens before it.
static void attention_backward(const Pass *p, const Activations *a) {
    TIMED("attention backward", 8 * visible_pairs(p) * p->shape.width);
    start_attention_backward(p, a);
    for (long back = 0; back < MIN(p->length, reach(p) + SPAN); back += SPAN) {
#pragma omp parallel for collapse(3) schedule(dynamic)
        for (long sequence = 0; sequence < p->sequences; sequence++)
            for (long head = 0; head < p->shape.heads; head++)
                for (long span = back; span < p->length; span += SPAN) {
                    Head h = head_of(p, a, sequence, head), d = head_of(p, &p->d, sequence, head);
                    for (long query = span; query < MIN(span + SPAN, p->length); query += patch_queries(p)) {
                        Patch patch = patch_at(p, query, span - back, span - back + SPAN);
                        if (patch.keys > 0) patch_backward(p, d, h, patch);
                    }
                }
    }
}

// ---- The mixer: from qkv to mixed. It is the only step in which one token's row depends on another's. ---------------

#include "lib/gru.h"

static void mix(const Pass *p, const Activations *a, const Layer *w) {
    if (MIXER == ATTENTION && POS == ROTARY) rotate(p, a->qkv, 1);
    if (MIXER == ATTENTION) attention(p, a);
    if (MIXER == GRU) gru(p, a, w->recurrent);
}

static void mix_backward(const Pass *p, const Activations *a, const Layer *w) {
    if (MIXER == GRU) gru_backward(p, a, w->recurrent);
    if (MIXER == ATTENTION) attention_backward(p, a);
    if (MIXER == ATTENTION && POS == ROTARY) rotate(p, p->d.qkv, -1);
}

// ---- The block ------------------------------------------------------------------------------------------------------

// The last argument of linear_add numbers its dropout site; the embedding has 0.
static void block(const Pass *p, const Layer *w, long layer) {
    const Activations *a = &p->layers[layer];
    Matrix next = p->layers[layer + 1].x;
    layer_norm(p, a->normed, a->x, w->norm);
    if (BLOCK == PARALLEL) {                        // x += Attn(LN x) + FFN(LN x)
        linear(p, a->qkv_up, a->normed, w->qkv_up); // both branches in one matmul
        mix(p, a, w);
        gelu(p, a->hidden, a->up);
        linear_add(p, next, a->x, a->mixed_hidden, w->out_down, 2 * layer + 1); // and one back
    } else {
        linear(p, a->qkv, a->normed, w->qkv); // middle = x + Attn(LN1 x)
        mix(p, a, w);
        linear_add(p, a->middle, a->x, a->mixed, w->out, 2 * layer + 1);
        layer_norm(p, a->ffn_normed, BLOCK == NEOX ? a->x : a->middle, w->ffn_norm);
        linear(p, a->up, a->ffn_normed, w->up); // x = middle + FFN(LN2 middle), or for neox + FFN(LN2 x)
        gelu(p, a->hidden, a->up);
        linear_add(p, next, a->middle, a->hidden, w->down, 2 * layer + 2);
    }
}

// The same steps, last first. d->x comes in as the gradient of the block's output, and leaves as that of its input.
static void block_backward(const Pass *p, const Layer *w, long layer) {
    const Activations *a = &p->layers[layer], *d = &p->d;
    if (BLOCK == PARALLEL) {
        linear_add_backward(p, d->mixed_hidden, a->mixed_hidden, w->out_down, 2 * layer + 1);
        gelu_backward(p, d->up, d->hidden, a->up);
        mix_backward(p, a, w);
        linear_backward(p, d->normed, d->qkv_up, a->normed, w->qkv_up);
    } else {
        linear_add_backward(p, d->hidden, a->hidden, w->down, 2 * layer + 2);
        gelu_backward(p, d->up, d->hidden, a->up);
        linear_backward(p, d->ffn_normed, d->up, a->ffn_normed, w->up);
        if (BLOCK == SEQUENTIAL) layer_norm_backward(p, d->x, d->ffn_normed, a->middle, w->ffn_norm);
        linear_add_backward(p, d->mixed, a->mixed, w->out, 2 * layer + 1);
        // neox waits until here: its FFN did not read `middle`, so attention's output must not get this gradient.
        if (BLOCK == NEOX) layer_norm_backward(p, d->x, d->ffn_normed, a->x, w->ffn_norm);
        mix_backward(p, a, w);
        linear_backward(p, d->normed, d->qkv, a->normed, w->qkv);
    }
    layer_norm_backward(p, d->x, d->normed, a->x, w->norm);
}

// ---- Embedding: x = the token's row of a table, plus the position's row of another ----------------------------------

static const real SINUSOID_AMPLITUDE = (real)0.1; // at 1, the positions would drown the tokens, which start at 0.02

static void embed(const Model *m, const Pass *p, Matrix xs) {
    TIMED("embedding", 0);
#pragma omp parallel for
    for (long t = p->cached; t < token_count(p); t++) {
        real *x = row(xs, t), *token = row(m->tokens.value, p->tokens[t]);
        for (long i = 0, position = t % p->length; i < xs.columns; i++) {
            x[i] = token[i];
            if (POS == LEARNED) x[i] += row(m->positions.value, position)[i];
            if (POS == SINUSOIDAL) x[i] += SINUSOID_AMPLITUDE * row(p->waves, position)[i];
        }
    }
}

// Each row of d_x is added to the rows that made it. A token may come twice, so threads own columns.
static void embed_backward(const Model *m, const Pass *p, Matrix d_xs) {
    TIMED("embedding", 0);
#pragma omp parallel for
    for (long first = 0; first < d_xs.columns; first += 64)
        for (long t = 0; t < token_count(p); t++) {
            real *d_x = row(d_xs, t), *d_token = row(m->tokens.gradient, p->tokens[t]);
            for (long i = first, position = t % p->length; i < MIN(first + 64, d_xs.columns); i++) {
                d_token[i] += d_x[i];
                if (POS == LEARNED) row(m->positions.gradient, position)[i] += d_x[i];
            }
        }
}

// ---- The whole model ------------------------------------------------------------------------------------------------

// From p->tokens to the top of the stream. Training, evaluation and generation all come through here.
static void forward(const Model *m, const Pass *p) {
    const Activations *top = &p->layers[m->shape.layers];
    embed(m, p, p->layers->x);
    if (p->dropout) dropout(p, p->layers->x, p->layers->x, (Matrix){0}, 0);
    for (long l = 0; l < m->shape.layers; l++) block(p, &m->layers[l], l);
    layer_norm(p, top->normed, top->x, m->final_norm);
}

// From p->d.normed, which cross_entropy() leaves, to the gradient of every weight.
static void backward(const Model *m, const Pass *p) {
    clear(live_rows(p, p->d.x));
    layer_norm_backward(p, p->d.x, p->d.normed, p->layers[m->shape.layers].x, m->final_norm);
    for (long l = m->shape.layers - 1; l >= 0; l--) block_backward(p, &m->layers[l], l);
    if (p->dropout) dropout(p, p->d.x, p->d.x, (Matrix){0}, 0);
    embed_backward(m, p, p->d.x);
}

// [count, vocab]: how well each token of the vocabulary would follow each of `count` rows.
static Matrix logits_of(const Model *m, const Pass *p, long first, long count) {
    Matrix logits = rows(p->logits, 0, count);
    matmul(logits, rows(p->layers[m->shape.layers].normed, first, count), transposed(m->head.value));
    return logits;
}

// Returns the sum over tokens of the surprise, -log softmax(logits)[target]. All the logits at once could outweigh the
// model, so they are made a few rows at a time, and the first step of backward is taken while they are at hand:
//   d_logits = share (softmax(logits) - 1 at the target)
// `share` is each token's part in the loss: 1 / tokens for a mean, or 0 if no gradient is wanted.
static double cross_entropy(const Model *m, const Pass *p, real share) {
    TIMED("head and loss", (share ? 6 : 2) * token_count(p) * m->shape.vocab * m->shape.width);
    for (long first = 0; first < token_count(p); first += p->logits.rows) {
        long count = MIN(p->logits.rows, token_count(p) - first);
        Matrix logits = logits_of(m, p, first, count), d_logits = logits;
#pragma omp parallel for
        for (long t = first; t < first + count; t++) {
            real *x = row(logits, t - first), target_logit = x[p->targets[t]];
            p->surprises.data[t] = softmax(x, logits.columns) - target_logit;
            x[p->targets[t]] -= 1;
            for (long i = 0; share && i < logits.columns; i++) x[i] *= share;
        }
        if (!share) continue;
        Matrix normed = rows(p->layers[m->shape.layers].normed, first, count);
        matmul(rows(p->d.normed, first, count), d_logits, m->head.value);
        matmul(m->head.gradient, transposed(d_logits), normed, .plus = m->head.gradient);
    }
    double total = 0;
    for (long t = 0; t < token_count(p); t++) total += p->surprises.data[t];
    return total;
}
