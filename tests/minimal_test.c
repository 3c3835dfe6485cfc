// minimal.c and the real program share no code, so each checks the other. In all four variants, from the same weights
// and batches, they must give the same loss, gradients and weights at every step of a run with the default recipe.
#include "training.h"
#include "minimal/bridge.h"

enum { STEPS = 20, BATCH_TOKENS = TEST_BATCH * TEST_CONTEXT };
static const double TOLERANCE = 1e-4;

// For each tensor of minimal.c, the real one. Its w_qkv is three of them, one below the other.
static const char *const COUNTERPARTS[][4] = {{"embedding", "embedding.tokens"},
                                              {"gain", "norm.gain"},
                                              {"bias", "norm.bias"},
                                              {"w_qkv", "query.weight", "key.weight", "value.weight"},
                                              {"b_qkv", "qkv.bias"},
                                              {"w_out", "out.weight"},
                                              {"b_out", "out.bias"},
                                              {"ffn_gain", "ffn_norm.gain"},
                                              {"ffn_bias", "ffn_norm.bias"},
                                              {"w_up", "up.weight"},
                                              {"b_up", "up.bias"},
                                              {"w_down", "down.weight"},
                                              {"b_down", "down.bias"},
                                              {"final_gain", "final.norm.gain"},
                                              {"final_bias", "final.norm.bias"}};

// A real tensor, and the rows of minimal.c that hold the same numbers.
typedef struct {
    const Tensor *tensor;
    float **value, **grad;
} Twins;

static const Tensor *real_tensor(const Model *m, long layer, const char *name) {
    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++)
        if (same(t->name, name) || same(t->name, format("layer.%ld.%s", layer, name))) return t;
    fail("the real model has no %s in layer %ld", name, layer);
}

// Returns a pair for each of the real model's tensors, and fails unless that uses up those of minimal.c.
static Twins *pair_up(const Model *m, int count) {
    Twins *pairs = NULL;
    long paired = 0, layer = -1;
    for (int i = 0; i < count; i++) {
        MinimalTensor w = minimal_tensor(i);
        if (same(w.name, "gain")) layer++;
        long entry = 0, top = 0;
        while (entry < COUNT(COUNTERPARTS) && !same(COUNTERPARTS[entry][0], w.name)) entry++;
        if (entry == COUNT(COUNTERPARTS)) fail("minimal.c has a tensor %s, which the real model lacks", w.name);

        for (long part = 1; part < 4 && COUNTERPARTS[entry][part]; part++) {
            const Tensor *t = real_tensor(m, layer, COUNTERPARTS[entry][part]);
            if (t->value.columns != w.columns) fail("%s and %s have different widths", t->name, w.name);
            PUSH(pairs, paired, ((Twins){t, w.value + top, w.grad + top}));
            top += t->value.rows;
        }
        if (top != w.rows) fail("%s has %d rows, where the real model has %ld", w.name, w.rows, top);
    }
    if (paired != m->tensor_count) fail("minimal.c has %ld of the real model's %ld tensors", paired, m->tensor_count);
    return pairs;
}

// The largest difference, as a share of the real matrix's largest number.
static double relative_error(Matrix real_one, float **minimal_one) {
    double error = 0, largest = 0;
    for (long i = 0; i < real_one.rows; i++)
        for (long j = 0; j < real_one.columns; j++) {
            error = worse(error, fabs(*at(real_one, i, j) - minimal_one[i][j]));
            largest = fmax(largest, fabs(*at(real_one, i, j)));
        }
    return error / largest; // a matrix of zeros would prove nothing, and gives NaN
}

// The two draw different numbers, so only their sizes can agree.
static void check_start(const char *variant, Twins pair) {
    Matrix w = pair.tensor->value;
    double squares = 0, minimal_squares = 0;
    for (long i = 0; i < w.rows; i++)
        for (long j = 0; j < w.columns; j++) {
            squares += *at(w, i, j) * *at(w, i, j);
            minimal_squares += pair.value[i][j] * pair.value[i][j];
        }
    CHECK(fabs(sqrt(minimal_squares) - sqrt(squares)) <= 0.15 * sqrt(squares),
          "%s: %s starts at a length of %g, not %g", variant, pair.tensor->name, sqrt(minimal_squares), sqrt(squares));
}

// No weight stays at zero, where it would hide the gradients below it.
static void share_weights(Twins pair) {
    Matrix w = pair.tensor->value;
    for (long i = 0; i < w.rows; i++)
        for (long j = 0; j < w.columns; j++) {
            *at(w, i, j) += 0.1 * any_signed();
            pair.value[i][j] = *at(w, i, j);
        }
}

// Without RoPE, a bias on the keys moves all of a query's scores alike, which changes nothing. Its gradient is then
// only rounding errors, and AdamW would make real steps of those.
static void drop_key_bias_gradient(Twins pair) {
    if (POS == ROTARY || !strstr(pair.tensor->name, "qkv.bias")) return;
    for (long j = TEST_WIDTH; j < 2 * TEST_WIDTH; j++) {
        *at(pair.tensor->gradient, 0, j) = 0;
        pair.grad[0][j] = 0;
    }
}

static long clipped_steps, unclipped_steps;

static void check_step(const char *variant, Learner *run, const Twins *pairs) {
    const Model *m = &run->lm.model;
    double rate = learning_rate(run, progress_by_steps(run)), loss = compute_gradient(run), length = gradient_norm(m);
    unsigned char tokens[BATCH_TOKENS], targets[BATCH_TOKENS];
    for (long t = 0; t < BATCH_TOKENS; t++) {
        tokens[t] = (unsigned char)run->pass.tokens[t];
        targets[t] = (unsigned char)run->pass.targets[t];
    }

    run->step++;
    double minimal_loss = minimal_gradient(tokens, targets);
    CHECK(fabs(minimal_loss / loss - 1) < TOLERANCE, "%s, step %ld: the loss is %.9g, not %.9g", variant, run->step,
          minimal_loss, loss);
    for (const Twins *p = pairs; p < pairs + m->tensor_count; p++) {
        double error = relative_error(p->tensor->gradient, p->grad);
        CHECK(error < TOLERANCE, "%s, step %ld: the gradient of %s is out by %g", variant, run->step, p->tensor->name,
              error);
        drop_key_bias_gradient(*p);
    }

    update_weights(run, length, rate);
    minimal_update((int)run->step, STEPS);
    for (const Twins *p = pairs; p < pairs + m->tensor_count; p++) {
        double error = relative_error(p->tensor->value, p->value);
        CHECK(error < TOLERANCE, "%s, step %ld: %s is out by %g", variant, run->step, p->tensor->name, error);
    }
    clipped_steps += length > 1;
    unclipped_steps += length < 1;
}

// On a text that ends part way through a sequence.
static void check_held_out_loss(const char *variant, const Learner *run) {
    enum { SIZE = 3 * TEST_CONTEXT + 4 };
    unsigned char text[SIZE];
    for (long t = 0; t < SIZE; t++) text[t] = (unsigned char)token_at(&run->text, t);

    double sum = 0;
    for (long start = 0; start < SIZE - 1; start += TEST_CONTEXT) {
        Pass p = new_pass(&lasting, &run->lm.model, 1, MIN(TEST_CONTEXT, SIZE - 1 - start), false);
        set_sequence(&p, 0, &run->text, start);
        forward(&run->lm.model, &p);
        sum += cross_entropy(&run->lm.model, &p, 0);
    }
    double loss = sum / (SIZE - 1), minimal_loss = minimal_mean_loss(text, SIZE);
    CHECK(fabs(minimal_loss / loss - 1) < TOLERANCE, "%s: a text's loss is %.9g, not %.9g", variant, minimal_loss,
          loss);
}

static void check_variant(const char *variant) {
    set_switches(variant);
    Shape shape = shape_of(format("layers=%d heads=%d width=%d context=%d vocab=%d", TEST_LAYERS, TEST_HEADS,
                                  TEST_WIDTH, TEST_CONTEXT, TEST_VOCAB));
    Learner run = random_run(shape, format("batch=%d steps=%d precision=fp32", TEST_BATCH, STEPS));
    run.options.lr = rate_for_new_model((Options[]){default_options()});

    Model *m = &run.lm.model;
    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++) clear(t->value);
    initialise(m, 1);
    Twins *pairs = pair_up(m, minimal_create(BLOCK == SEQUENTIAL, POS == SINUSOIDAL));
    for (long i = 0; i < m->tensor_count; i++) {
        check_start(variant, pairs[i]);
        share_weights(pairs[i]);
    }

    long failed_before = checks_failed;
    while (run.step < STEPS && checks_failed == failed_before) check_step(variant, &run, pairs);
    check_held_out_loss(variant, &run);
}

int main(void) {
    check_variant("BLOCK=parallel POS=rotary");
    check_variant("BLOCK=parallel POS=sinusoidal");
    check_variant("BLOCK=sequential POS=rotary");
    check_variant("BLOCK=sequential POS=sinusoidal");
    CHECK(clipped_steps && unclipped_steps, "the runs should have steps that are clipped and steps that are not");
    return report("minimal_test");
}
