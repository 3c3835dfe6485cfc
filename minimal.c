// Trains a transformer to predict the next byte of a text, and then lets it write. This is the
// whole algorithm; docs/walkthrough.md explains it, and derives each gradient.
//   cc -O3 -march=native -fopenmp minimal.c -lm -o minimal && ./minimal TEXT [STEPS [PROMPT]]
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

enum { PARALLEL, SEQUENTIAL, ROTARY, SINUSOIDAL };
#ifndef BLOCK
#define BLOCK PARALLEL // or -DBLOCK=SEQUENTIAL: whether the FFN waits for attention
#endif
#ifndef POS
#define POS ROTARY // or -DPOS=SINUSOIDAL: how the model is told the order of the tokens
#endif

// A token is a byte. A batch is BATCH sequences of CONTEXT tokens, and a token has WIDTH numbers.
#ifndef OWN_SIZES // docs/examples/trace.c brings smaller ones
enum { VOCAB = 256, CONTEXT = 64, BATCH = 12 };
enum { LAYERS = 4, WIDTH = 128, HEADS = 4, HEAD_SIZE = WIDTH / HEADS, FFN = 4 * WIDTH };
#endif
enum { Q = 0, K = WIDTH, V = 2 * WIDTH }; // the columns at which queries, keys and values start
_Static_assert(WIDTH % (2 * HEADS) == 0, "WIDTH must divide into HEADS heads of an even size");

// ---- The model: an embedding, LAYERS blocks, a norm, and the embedding again for logits ---------
// A Tensor is a matrix x and its gradient, d_x = d loss / d x. Each operation makes a tensor y,
// with a row for each token t. Its backward reads y.grad, and adds to the grad of each input.
typedef struct {
    int rows, columns;
    float **value, **grad;
    float **mean, **square; // a parameter, which is a tensor that learns, has these for adamw()
    const char *name;       // and a name, for the gradient check
} Tensor;

typedef struct {
    Tensor gain, bias, w_qkv, b_qkv, w_out, b_out;                        // attention's parameters
    Tensor ffn_gain, ffn_bias, w_up, b_up, w_down, b_down;                // the FFN's
    Tensor normed, qkv, mixed, out, middle, ffn_normed, up, hidden, down; // kept for backward
} Layer;

static Layer layers[LAYERS];
static Tensor embedding, final_gain, final_bias, no_bias;
static Tensor parameters[32 * LAYERS]; // all of those that learn, as a list
static int parameter_count;
static Tensor stream[LAYERS + 1], top, logits;    // stream[i] is the residual stream below layer i
static size_t memory_used, memory_for_parameters; // see zeros()

static Tensor embed(const unsigned char *tokens, int count, Tensor table); // these are all below
static Tensor norm(Tensor x, Tensor gain, Tensor bias), linear(Tensor x, Tensor w, Tensor b);
static Tensor attention(Tensor x), gelu(Tensor x), add(Tensor a, Tensor b);
static void rope(float **x, int rows, int direction);

// middle = x + Attention(norm(x)), and then y = middle + FFN(norm(x)) in the parallel block, or
// y = middle + FFN(norm(middle)) in the sequential one. FFN is short for feed-forward network.
static Tensor block(Tensor x, Layer *l) {
    l->normed = norm(x, l->gain, l->bias);
    l->qkv = linear(l->normed, l->w_qkv, l->b_qkv);
    if (POS == ROTARY) rope(l->qkv.value, x.rows, 1);
    l->mixed = attention(l->qkv);
    l->out = linear(l->mixed, l->w_out, l->b_out);
    l->middle = add(x, l->out);

    l->ffn_normed = BLOCK == SEQUENTIAL ? norm(l->middle, l->ffn_gain, l->ffn_bias) : l->normed;
    l->up = linear(l->ffn_normed, l->w_up, l->b_up);
    l->hidden = gelu(l->up);
    l->down = linear(l->hidden, l->w_down, l->b_down);
    return add(l->middle, l->down);
}

// Leaves in `logits` a score for each byte that might follow each token. Sequences lie end to end.
static void forward(const unsigned char *tokens, int count) {
    memory_used = memory_for_parameters; // drops the tensors of the last pass
    stream[0] = embed(tokens, count, embedding);
    for (int i = 0; i < LAYERS; i++) stream[i + 1] = block(stream[i], &layers[i]);
    top = norm(stream[LAYERS], final_gain, final_bias);
    logits = linear(top, embedding, no_bias);
}

// ---- Matrices: m[i][j] is in row i and column j -------------------------------------------------
static void fail(const char *subject, const char *problem) {
    fprintf(stderr, "%s: %s\n", subject, problem);
    exit(1);
}

static void *zeros(size_t size) {
    static char *memory; // a stack: the parameters stay at its bottom; each pass reuses the rest
    const size_t memory_size = 1 << 30;
    if (!memory) memory = aligned_alloc(64, memory_size);
    if (!memory || memory_used + size > memory_size) fail("out of memory", "see memory_size");
    char *start = memory + memory_used;
    memory_used += size / 64 * 64 + 64; // loops run faster from the start of a 64-byte cache line
    return memset(start, 0, size);
}

static float **new_matrix(int rows, int columns) {
    float **m = zeros(rows * sizeof(float *));
    for (int i = 0; i < rows; i++) m[i] = zeros(columns * sizeof(float));
    return m;
}

static float **transpose(float **m, int rows, int columns) {
    float **turned = new_matrix(columns, rows);
#pragma omp parallel for
    for (int j = 0; j < columns; j++)
        for (int i = 0; i < rows; i++) turned[j][i] = m[i][j];
    return turned;
}

static float dot(const float *x, const float *y, int n) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < n; i++) sum += x[i] * y[i];
    return sum;
}

static void add_scaled(float *y, float a, const float *x, int n) { // y += a x
#pragma omp simd
    for (int i = 0; i < n; i++) y[i] += a * x[i];
}

// c += a b, where a is [rows, inner] and b is [inner, columns]. Most of the time goes here, so it
// does 8 rows of c together: they all use a row of b while that is in the cache.
static void matmul(float **c, float **a, float **b, int rows, int inner, int columns) {
#pragma omp parallel for
    for (int r = 0; r < rows; r += 8)
        for (int k = 0; k < inner; k++)
            for (int i = r; i < r + 8 && i < rows; i++) add_scaled(c[i], a[i][k], b[k], columns);
}

static Tensor new_tensor(int rows, int columns) {
    return (Tensor){rows, columns, new_matrix(rows, columns), new_matrix(rows, columns)};
}

static double uniform(void) { return rand() / (RAND_MAX + 1.0); }  // at random, in [0, 1)
static double noise(void) { return sqrt(12) * (uniform() - 0.5); } // mean 0, standard deviation 1

static Tensor parameter(const char *name, int rows, int columns, double centre, double spread) {
    if (parameter_count == 32 * LAYERS) fail(name, "the list of parameters is full");
    Tensor w = new_tensor(rows, columns);
    w.mean = new_matrix(rows, columns);
    w.square = new_matrix(rows, columns);
    w.name = name;
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) w.value[i][j] = centre + spread * noise();
    parameters[parameter_count++] = w;
    memory_for_parameters = memory_used;
    return w;
}

// ---- Positions: a token's place in its sequence, as angles that turn at different speeds --------
static float angle(int t, int i, int size) { return (t % CONTEXT) * powf(10000, -2.0f * i / size); }

// In each head of Q and K, RoPE turns each pair (x_i, x_{i + half}). Backward is direction = -1.
static void rope(float **x, int rows, int direction) {
#pragma omp parallel for
    for (int t = 0; t < rows; t++)
        for (int i = 0; i < HEAD_SIZE / 2; i++) {
            float turn = direction * angle(t, i, HEAD_SIZE);
            for (int j = i; j < V; j += HEAD_SIZE) { // Q and K are the columns before V
                float a = x[t][j], b = x[t][j + HEAD_SIZE / 2];
                x[t][j] = a * cosf(turn) - b * sinf(turn);
                x[t][j + HEAD_SIZE / 2] = a * sinf(turn) + b * cosf(turn);
            }
        }
}

// ---- Embedding: y_t = the table's row for token t, plus sinusoids if those are chosen -----------
static Tensor embed(const unsigned char *tokens, int count, Tensor table) {
    Tensor y = new_tensor(count, WIDTH);
    for (int t = 0; t < count; t++) add_scaled(y.value[t], 1, table.value[tokens[t]], WIDTH);
    if (POS != SINUSOIDAL) return y;
    for (int t = 0; t < count; t++)
        for (int i = 0; i < WIDTH / 2; i++) {
            y.value[t][i] += 0.1f * cosf(angle(t, i, WIDTH));
            y.value[t][i + WIDTH / 2] += 0.1f * sinf(angle(t, i, WIDTH));
        }
    return y;
}

static void embed_backward(Tensor y, const unsigned char *tokens, Tensor table) {
    for (int t = 0; t < y.rows; t++) add_scaled(table.grad[tokens[t]], 1, y.grad[t], WIDTH);
}

// ---- Linear: y = x W^T + b, where W is [outputs, inputs] and b may be absent --------------------
static Tensor linear(Tensor x, Tensor w, Tensor b) {
    Tensor y = new_tensor(x.rows, w.rows);
    matmul(y.value, x.value, transpose(w.value, w.rows, w.columns), x.rows, x.columns, y.columns);
    for (int t = 0; b.value && t < y.rows; t++) add_scaled(y.value[t], 1, b.value[0], y.columns);
    return y;
}

// d_x += d_y W        d_W += d_y^T x        d_b += the sum of d_y's rows
static void linear_backward(Tensor y, Tensor x, Tensor w, Tensor b) {
    matmul(x.grad, y.grad, w.value, y.rows, y.columns, x.columns);
    matmul(w.grad, transpose(y.grad, y.rows, y.columns), x.value, y.columns, y.rows, x.columns);
    for (int t = 0; b.value && t < y.rows; t++) add_scaled(b.grad[0], 1, y.grad[t], y.columns);
}

// ---- Layer norm: y = gain z + bias, where z = (x - mean) / deviation in each row ----------------
static float standardise(float *z, const float *x) { // fills z, and returns the deviation
    float mean = 0;
    for (int i = 0; i < WIDTH; i++) mean += x[i] / WIDTH;
    for (int i = 0; i < WIDTH; i++) z[i] = x[i] - mean;
    float deviation = sqrtf(dot(z, z, WIDTH) / WIDTH + 1e-5f);
    for (int i = 0; i < WIDTH; i++) z[i] /= deviation;
    return deviation;
}

static Tensor norm(Tensor x, Tensor gain, Tensor bias) {
    Tensor y = new_tensor(x.rows, WIDTH);
    for (int t = 0; t < x.rows; t++) {
        float z[WIDTH];
        standardise(z, x.value[t]);
        for (int i = 0; i < WIDTH; i++) y.value[t][i] = gain.value[0][i] * z[i] + bias.value[0][i];
    }
    return y;
}

// d_z = gain d_y        d_x += (d_z - mean(d_z) - z mean(d_z z)) / deviation
static void norm_backward(Tensor y, Tensor x, Tensor gain, Tensor bias) {
    for (int t = 0; t < x.rows; t++) {
        float z[WIDTH], d_z[WIDTH], mean_d_z = 0;
        float deviation = standardise(z, x.value[t]);
        for (int i = 0; i < WIDTH; i++) {
            gain.grad[0][i] += y.grad[t][i] * z[i];
            bias.grad[0][i] += y.grad[t][i];
            d_z[i] = gain.value[0][i] * y.grad[t][i];
            mean_d_z += d_z[i] / WIDTH;
        }
        float mean_d_z_z = dot(d_z, z, WIDTH) / WIDTH;
        for (int i = 0; i < WIDTH; i++) d_z[i] -= mean_d_z + z[i] * mean_d_z_z;
        add_scaled(x.grad[t], 1 / deviation, d_z, WIDTH);
    }
}

// ---- GELU: y = x phi(x), where phi rises from 0 to 1 nearly as the normal distribution's CDF ----
static const float GELU_A = 1.5957691216, GELU_B = 0.0713548163;
static float phi(float x) { return 1 / (1 + expf(-GELU_A * x - GELU_B * x * x * x)); }

static Tensor gelu(Tensor x) {
    Tensor y = new_tensor(x.rows, x.columns);
#pragma omp parallel for
    for (int t = 0; t < x.rows; t++)
        for (int i = 0; i < x.columns; i++) y.value[t][i] = x.value[t][i] * phi(x.value[t][i]);
    return y;
}

// d_x += d_y (phi + x phi'), where phi' = phi (1 - phi) (A + 3 B x^2)
static void gelu_backward(Tensor y, Tensor x) {
#pragma omp parallel for
    for (int t = 0; t < x.rows; t++)
        for (int i = 0; i < x.columns; i++) {
            float v = x.value[t][i], p = phi(v);
            x.grad[t][i] += y.grad[t][i] * (p + v * p * (1 - p) * (GELU_A + 3 * GELU_B * v * v));
        }
}

// ---- Softmax: p_i = exp(x_i) / the sum of exp(x). It returns the log of that sum. ---------------
static float softmax(float *p, const float *x, int n) {
    float peak = -INFINITY, sum = 0; // taking the peak off changes no p, and keeps exp finite
    for (int i = 0; i < n; i++) peak = x[i] > peak ? x[i] : peak;
    for (int i = 0; i < n; i++) p[i] = expf(x[i] - peak);
    for (int i = 0; i < n; i++) sum += p[i];
    for (int i = 0; i < n; i++) p[i] /= sum;
    return peak + logf(sum);
}

// ---- Attention: y_t = sum of p_s v_s, where p = softmax over s of q_t . k_s / sqrt(HEAD_SIZE) ---
// A row of x is a token's query, key and value. Head h has HEAD_SIZE columns of each, from c on.
// Token t attends to s from the first of its sequence up to itself: the causal mask.
static void attention_probabilities(float *p, Tensor x, int h, int first, int t) {
    int c = h * HEAD_SIZE;
    for (int s = first; s <= t; s++)
        p[s - first] = dot(&x.value[t][Q + c], &x.value[s][K + c], HEAD_SIZE) / sqrtf(HEAD_SIZE);
    softmax(p, p, t - first + 1); // from scores to probabilities, in place
}

static Tensor attention(Tensor x) {
    Tensor y = new_tensor(x.rows, WIDTH);
#pragma omp parallel for
    for (int h = 0; h < HEADS; h++)
        for (int t = 0; t < x.rows; t++) {
            int first = t - t % CONTEXT, c = h * HEAD_SIZE;
            float p[CONTEXT];
            attention_probabilities(p, x, h, first, t);
            for (int s = first; s <= t; s++) // y_t += p_s v_s
                add_scaled(&y.value[t][c], p[s - first], &x.value[s][V + c], HEAD_SIZE);
        }
    return y;
}

// d_v_s += p_s d_y_t        d_score_s = p_s (d_p_s - p . d_p) / sqrt(HEAD_SIZE)
// d_q_t += d_score_s k_s    d_k_s += d_score_s q_t
static void attention_backward(Tensor y, Tensor x) {
#pragma omp parallel for
    for (int h = 0; h < HEADS; h++)
        for (int t = 0; t < x.rows; t++) {
            int first = t - t % CONTEXT, c = h * HEAD_SIZE;
            float p[CONTEXT], d_p[CONTEXT];
            attention_probabilities(p, x, h, first, t);
            for (int s = first; s <= t; s++) // d_p_s = d_y_t . v_s
                d_p[s - first] = dot(&y.grad[t][c], &x.value[s][V + c], HEAD_SIZE);
            float mean_d_p = dot(p, d_p, t - first + 1);
            for (int s = first; s <= t; s++) {
                float d_score = p[s - first] * (d_p[s - first] - mean_d_p) / sqrtf(HEAD_SIZE);
                add_scaled(&x.grad[s][V + c], p[s - first], &y.grad[t][c], HEAD_SIZE);
                add_scaled(&x.grad[t][Q + c], d_score, &x.value[s][K + c], HEAD_SIZE);
                add_scaled(&x.grad[s][K + c], d_score, &x.value[t][Q + c], HEAD_SIZE);
            }
        }
}

// ---- The residual connection: y = a + b, so d_a += d_y and d_b += d_y ---------------------------
static Tensor add(Tensor a, Tensor b) {
    Tensor y = new_tensor(a.rows, a.columns);
    for (int t = 0; t < y.rows; t++)
        for (int i = 0; i < y.columns; i++) y.value[t][i] = a.value[t][i] + b.value[t][i];
    return y;
}

static void add_backward(Tensor y, Tensor a, Tensor b) {
    for (int t = 0; t < y.rows; t++) add_scaled(a.grad[t], 1, y.grad[t], y.columns);
    for (int t = 0; t < y.rows; t++) add_scaled(b.grad[t], 1, y.grad[t], y.columns);
}

// ---- The loss: the mean over the tokens of -log softmax(x)[target], where x is the logits -------
static double cross_entropy(Tensor x, const unsigned char *targets) {
    double sum = 0;
    for (int t = 0; t < x.rows; t++) {
        float p[VOCAB], log_sum = softmax(p, x.value[t], VOCAB);
        sum += log_sum - x.value[t][targets[t]];
    }
    return sum / x.rows;
}

// d_x += (softmax(x) - 1 at the target) / tokens
static void cross_entropy_backward(Tensor x, const unsigned char *targets) {
    float p[VOCAB];
    for (int t = 0; t < x.rows; t++) {
        softmax(p, x.value[t], VOCAB);
        p[targets[t]] -= 1;
        add_scaled(x.grad[t], 1.0f / x.rows, p, VOCAB);
    }
}

// ---- Backward: forward's steps, last first. A tensor used twice gets the sum of two gradients ---
static void block_backward(Tensor y, Tensor x, const Layer *l) {
    add_backward(y, l->middle, l->down);
    linear_backward(l->down, l->hidden, l->w_down, l->b_down);
    gelu_backward(l->hidden, l->up);
    linear_backward(l->up, l->ffn_normed, l->w_up, l->b_up);
    if (BLOCK == SEQUENTIAL) norm_backward(l->ffn_normed, l->middle, l->ffn_gain, l->ffn_bias);

    add_backward(l->middle, x, l->out);
    linear_backward(l->out, l->mixed, l->w_out, l->b_out);
    attention_backward(l->mixed, l->qkv);
    if (POS == ROTARY) rope(l->qkv.grad, x.rows, -1);
    linear_backward(l->qkv, l->normed, l->w_qkv, l->b_qkv);
    norm_backward(l->normed, x, l->gain, l->bias);
}

static void backward(const unsigned char *tokens, const unsigned char *targets) {
    cross_entropy_backward(logits, targets);
    linear_backward(logits, top, embedding, no_bias);
    norm_backward(top, stream[LAYERS], final_gain, final_bias);
    for (int i = LAYERS - 1; i >= 0; i--) block_backward(stream[i + 1], stream[i], &layers[i]);
    embed_backward(stream[0], tokens, embedding);
}

// ---- Learning: draw a batch, find the loss's gradient, and move each weight against it ----------
// w_out and w_down start at zero, so each block starts by passing the stream on as it is.
static void create_model(void) {
    embedding = parameter("embedding", VOCAB, WIDTH, 0, 0.02);
    for (Layer *l = layers; l < layers + LAYERS; l++) {
        l->gain = parameter("gain", 1, WIDTH, 1, 0);
        l->bias = parameter("bias", 1, WIDTH, 0, 0);
        l->w_qkv = parameter("w_qkv", 3 * WIDTH, WIDTH, 0, 0.7 / sqrt(WIDTH));
        l->b_qkv = parameter("b_qkv", 1, 3 * WIDTH, 0, 0);
        l->w_out = parameter("w_out", WIDTH, WIDTH, 0, 0);
        l->b_out = parameter("b_out", 1, WIDTH, 0, 0);

        if (BLOCK == SEQUENTIAL) l->ffn_gain = parameter("ffn_gain", 1, WIDTH, 1, 0);
        if (BLOCK == SEQUENTIAL) l->ffn_bias = parameter("ffn_bias", 1, WIDTH, 0, 0);
        l->w_up = parameter("w_up", FFN, WIDTH, 0, 0.7 / sqrt(WIDTH));
        l->b_up = parameter("b_up", 1, FFN, 0, 0);
        l->w_down = parameter("w_down", WIDTH, FFN, 0, 0);
        if (BLOCK == SEQUENTIAL) l->b_down = parameter("b_down", 1, WIDTH, 0, 0);
    }
    final_gain = parameter("final_gain", 1, WIDTH, 1, 0);
    final_bias = parameter("final_bias", 1, WIDTH, 0, 0);
}

static double learning_rate(int step, int steps) {
    double rise = step / (0.1 * steps);               // from 0 over the first tenth of the run
    double fall = (steps - step + 1) / (0.5 * steps); // to 0 over its second half
    return 0.003 * fmin(1, fmin(rise, fall));
}

// w -= rate (mean / sqrt(square) + decay w), where mean and square are running averages of the
// gradient g and of g^2. They start at 0, and dividing by 1 - beta^step makes up for that.
static void adamw(Tensor w, int step, float rate, float clip) {
    float beta1 = 0.9, beta2 = 0.95, decay = w.rows > 1 ? 0.1 : 0; // gains and biases do not decay
    float filled1 = 1 - pow(beta1, step), filled2 = 1 - pow(beta2, step);
#pragma omp parallel for
    for (int i = 0; i < w.rows; i++)
        for (int j = 0; j < w.columns; j++) {
            float g = clip * w.grad[i][j];
            w.mean[i][j] = beta1 * w.mean[i][j] + (1 - beta1) * g;
            w.square[i][j] = beta2 * w.square[i][j] + (1 - beta2) * g * g;
            float direction = w.mean[i][j] / filled1 / (sqrtf(w.square[i][j] / filled2) + 1e-8f);
            w.value[i][j] -= rate * (direction + decay * w.value[i][j]);
            w.grad[i][j] = 0; // for the next step's backward to add to
        }
}

static void update(int step, double rate) {
    double squares = 0;
    for (const Tensor *w = parameters; w < parameters + parameter_count; w++)
        for (int i = 0; i < w->rows; i++) squares += dot(w->grad[i], w->grad[i], w->columns);
    double clip = fmin(1, 1 / sqrt(squares)); // if the whole gradient is longer than 1, shorten it
    for (int i = 0; i < parameter_count; i++) adamw(parameters[i], step, rate, clip);
}

static void train(const unsigned char *text, int size, int steps) {
    unsigned char tokens[BATCH * CONTEXT], targets[BATCH * CONTEXT];
    for (int step = 1; step <= steps; step++) {
        for (int t = 0; t < BATCH * CONTEXT; t += CONTEXT) {
            int start = uniform() * (size - CONTEXT);
            memcpy(tokens + t, text + start, CONTEXT);
            memcpy(targets + t, text + start + 1, CONTEXT); // each token's target is the next one
        }
        forward(tokens, BATCH * CONTEXT);
        double loss = cross_entropy(logits, targets);
        if (step == 1 || step % 20 == 0) printf("step %4d  loss %.3f\n", step, loss);
        backward(tokens, targets);
        update(step, learning_rate(step, steps));
    }
}

// ---- Using the model: its loss on a text, and a text of its own ---------------------------------
static double mean_loss(const unsigned char *text, int size) {
    double sum = 0;
    for (int start = 0; start < size - 1; start += CONTEXT) {
        int count = fmin(CONTEXT, size - 1 - start);
        forward(text + start, count);
        sum += count * cross_entropy(logits, text + start + 1);
    }
    return sum / (size - 1);
}

// Goes on from the first `given` bytes. Each byte is drawn by its probability, given those before.
static void generate(unsigned char *text, int given, int size) {
    for (int t = given; t < size; t++) {
        int count = fmin(t, CONTEXT);
        forward(text + t - count, count);
        float p[VOCAB], *last = logits.value[count - 1];
        for (int i = 0; i < VOCAB; i++) last[i] /= 0.8f; // the temperature: lower is more cautious
        softmax(p, last, VOCAB);
        int next = 0;
        for (double left = uniform(); next < VOCAB - 1 && left >= p[next]; next++) left -= p[next];
        text[t] = next;
    }
}

// A model may write any bytes, even commands to the terminal, so only printable UTF-8 is shown.
static void print_safely(const char *text, int size) {
    setlocale(LC_CTYPE, "C.UTF-8");
    wchar_t c;
    for (const char *at = text; at < text + size; at++)
        if (mbtowc(&c, at, 4) > 0 && (iswprint(c) || c == '\n' || c == '\t')) printf("%lc", c);
    putchar('\n');
}

int main(int argc, char **argv) {
    if (argc < 2 || argc > 4) fail("usage", "minimal TEXT [STEPS [PROMPT]]");
    char *rest = "";
    long steps = argc > 2 ? strtol(argv[2], &rest, 10) : 400;
    if (*rest || steps < 1 || steps > 1e9) fail(argv[2], "STEPS must be from 1 to 1000000000");

    static unsigned char text[100000000];
    FILE *file = fopen(argv[1], "rb");
    int size = file ? fread(text, 1, sizeof text, file) : 0;
    if (!file || ferror(file)) fail(argv[1], strerror(errno));
    if (!feof(file)) fail(argv[1], "too long: it must be under 100 MB");
    int split = size - size / 10; // the last tenth is held out, so it cannot be learned by heart
    if (size / 10 <= CONTEXT) fail(argv[1], "too short: it needs 10 (CONTEXT + 1) = 650 bytes");

    srand(1);
    create_model();
    train(text, split, steps);
    printf("held-out loss %.4f\n\n", mean_loss(text + split, fmin(size - split, 200000)));

    int given = argc > 3 && *argv[3] ? sprintf((char *)text, "%s", argv[3]) : 1;
    generate(text, given, given + 300); // over the text, from the prompt or else its first byte
    print_safely((char *)text, given + 300);
    return 0;
}
