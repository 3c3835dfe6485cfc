// Times the same work without and with each of model.h's additions, in alternation, and prints a row of a table for
// each. bench/beyond_minimal.sh builds and runs it.
#include "../lib/base/statistics.h"
#include "../lib/models/all_options.h"
#include "../model.h"

enum { ROUNDS = 9, TOKENS = 768, WIDTH = 128, FFN = 512, SHORT = 64 };
static Arena arena;

// ---- One linear layer's three matmuls

static Matrix x, w, y, d_x, d_w, w_transposed, y_transposed;

static Matrix any_matrix(long height, long width) {
    Matrix m = new_buffer(&arena, height, width);
    for (long i = 0; i < height; i++)
        for (long j = 0; j < width; j++) *at(m, i, j) = random_fraction(scramble(i), j) - 0.5f;
    return m;
}

// minimal.c's matmul, into zeros.
static void loops(Matrix c, Matrix a, Matrix b) {
    clear(c);
#pragma omp parallel for
    for (long top = 0; top < c.rows; top += 8)
        for (long k = 0; k < a.columns; k++)
            for (long i = top; i < MIN(top + 8, c.rows); i++) add_scaled(row(c, i), row(a, i)[k], row(b, k), c.columns);
}

static void copy_transposes(void) {
#pragma omp parallel for
    for (long j = 0; j < WIDTH; j++)
        for (long i = 0; i < FFN; i++) row(w_transposed, j)[i] = row(w, i)[j];
#pragma omp parallel for
    for (long j = 0; j < FFN; j++)
        for (long i = 0; i < TOKENS; i++) row(y_transposed, j)[i] = row(y, i)[j];
}

static void loops_on_copies(void) {
    copy_transposes();
    loops(y, x, w_transposed);
    loops(d_x, y, w);
    loops(d_w, y_transposed, x);
}

static void tiles_on_copies(void) {
    copy_transposes();
    matmul(y, x, w_transposed);
    matmul(d_x, y, w);
    matmul(d_w, y_transposed, x);
}

static void tiles_on_views(void) {
    matmul(y, x, transposed(w));
    matmul(d_x, y, w);
    matmul(d_w, transposed(y), x);
}

// ---- The default model

typedef struct {
    Model model;
    Pass pass;
} Setup;

static Setup fused, unfused, untiled, one_sequence, cached;

static Setup new_setup(const char *switches_wanted, long sequences, bool training) {
    set_switches(switches_wanted);
    Setup s = {new_model(&arena, shape_of(""), training)};
    initialise(&s.model, 1);
    s.pass = new_pass(&arena, &s.model, sequences, SHORT, training);
    for (long t = 0; t < token_count(&s.pass); t++) {
        s.pass.tokens[t] = (int)(scramble(t) % 256);
        s.pass.targets[t] = (int)(scramble(t + 1) % 256);
    }
    return s;
}

static void plain_attention(const Mixing *m) {
    rope(m, queries_and_keys(m, m->in), 1);
    each_head(m, attend);
}

static void plain_attention_backward(const Mixing *m) {
    each_head_backward(m, attend_backward);
    rope(m, queries_and_keys(m, m->d_in), -1);
}

static void gradient(Setup *s, Precision precision) {
    s->pass.precision = precision;
    forward(&s->model, &s->pass);
    cross_entropy(&s->model, &s->pass, 1.0f / TOKENS);
    backward(&s->model, &s->pass);
}

static void usual_step(void) { gradient(&fused, FP32); }
static void unfused_step(void) { gradient(&unfused, FP32); }
static void plain_attention_step(void) { gradient(&untiled, FP32); }
static void int8_step(void) { gradient(&fused, INT8); }

static void write_without_cache(void) {
    Pass p = one_sequence.pass;
    for (p.length = 1; p.length <= SHORT; p.length++) {
        forward(&one_sequence.model, &p);
        logits_of(&one_sequence.model, &p, p.length - 1, 1);
    }
}

static void write_with_cache(void) {
    Pass p = cached.pass;
    p.length = 1;
    for (p.position = 0; p.position < SHORT; p.position++) {
        p.tokens = cached.pass.tokens + p.position;
        forward(&cached.model, &p);
        logits_of(&cached.model, &p, 0, 1);
    }
}

// ---- The table

// The mean over a tenth of a second.
static double milliseconds(void (*work)(void)) {
    work();
    double start = now();
    long count = 0;
    for (; now() < start + 0.1; count++) work();
    return 1e3 * (now() - start) / (double)count;
}

static void compare(const char *addition, const char *work, void (*without)(void), void (*with)(void)) {
    double before[ROUNDS], after[ROUNDS], ratios[ROUNDS];
    int rounds = getenv("SMOKE") ? 1 : ROUNDS;
    for (int i = 0; i < rounds; i++) {
        before[i] = milliseconds(without);
        after[i] = milliseconds(with);
        ratios[i] = before[i] / after[i];
    }
    printf("| %s | %s | %.3g ms | %.3g ms | %.2fx |\n", addition, work, median_of(before, rounds),
           median_of(after, rounds), median_of(ratios, rounds));
}

int main(void) {
    x = any_matrix(TOKENS, WIDTH);
    w = any_matrix(FFN, WIDTH);
    y = any_matrix(TOKENS, FFN);
    d_x = any_matrix(TOKENS, WIDTH);
    d_w = any_matrix(FFN, WIDTH);
    w_transposed = any_matrix(WIDTH, FFN);
    y_transposed = any_matrix(FFN, TOKENS);

    unfused = new_setup("BLOCK=neox", TOKENS / SHORT, true);
    fused = new_setup("", TOKENS / SHORT, true);
    untiled = new_setup("", TOKENS / SHORT, true);
    for (long l = 0; l < untiled.model.shape.layers; l++) {
        untiled.model.layers[l].mixer.forward = plain_attention;
        untiled.model.layers[l].mixer.backward = plain_attention_backward;
    }
    one_sequence = new_setup("", 1, false);
    cached = new_setup("", 1, false);
    add_cache(&arena, &cached.model, &cached.pass, SHORT);

    compare("tiles in the matmul", "`up`, forward and backward", loops_on_copies, tiles_on_copies);
    compare("views", "the same, with tiles", tiles_on_copies, tiles_on_views);
    compare("tiles in attention", "a batch, forward and backward", plain_attention_step, usual_step);
    compare("the fused block", "the same", unfused_step, usual_step);
    compare("8-bit integers", "the same", usual_step, int8_step);
    compare("the KV cache", "writing 64 tokens", write_without_cache, write_with_cache);
    return 0;
}
