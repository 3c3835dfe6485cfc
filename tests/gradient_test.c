// `make gradcheck`, in double precision. For each variant: backward agrees with finite differences on every tensor, and
// evaluation, cached generation and other thread counts compute what training does.
// Arguments such as -DBLOCK=NEOX, which make passes on, keep to the variants that have them.
#define DOUBLE
#include "../lib/models/generator.h"
#include "variants.h"

static double loss_of(const Model *m, const Pass *p, bool with_gradient) {
    double share = 1.0 / (double)token_count(p);
    forward(m, p);
    double loss = share * cross_entropy(m, p, with_gradient ? share : 0);
    if (with_gradient) backward(m, p);
    return loss;
}

// A table's is put together from its lookups.
static Matrix gradient_of(const Model *m, const Pass *p, const Tensor *t) {
    if (!t->lookups) return t->gradient;
    real scale = lookup_scale(&m->ngrams, p->ngram_dropout, t->lookups - m->ngrams.lookups);
    Matrix whole = new_matrix(&lasting, t->value.rows, t->value.columns);
    for (long token = 0; token < t->lookups->gradients.rows; token++) {
        long number = t->lookups->rows[token];
        if (number >= 0) add_scaled(row(whole, number), scale, row(t->lookups->gradients, token), whole.columns);
    }
    return whole;
}

// ---- Gradients

// w += step * direction, where the direction is random and follows from `key`. Returns gradient . direction.
static double move_along(const Tensor *t, Matrix gradient, uint64_t key, double step) {
    double slope = 0;
    for (long i = 0; i < t->value.rows; i++)
        for (long j = 0; j < t->value.columns; j++) {
            double direction = random_bell(subkey(key, i * t->value.columns + j));
            *at(t->value, i, j) += step * direction;
            slope += *at(gradient, i, j) * direction;
        }
    return slope;
}

static const char UNUSED[] = "is zero, and so is the loss's slope: forward does not use it";

// A random direction touches every element, so one wrong element spoils the slope along it. NULL if all is well.
static const char *fault_in(const Model *m, const Pass *p, const Tensor *t) {
    const double step = 1e-6;
    uint64_t key = any_bits();
    Matrix gradient = gradient_of(m, p, t);
    double claimed = move_along(t, gradient, key, step), above = loss_of(m, p, false);
    move_along(t, gradient, key, -2 * step);
    double measured = (above - loss_of(m, p, false)) / (2 * step);
    move_along(t, gradient, key, step);

    if (fabs(claimed) < 1e-9)
        return fabs(measured) < 1e-8 ? UNUSED : format("is zero, and the loss's slope is %.3g", measured);
    if (fabs(claimed - measured) <= 1e-6 * fabs(measured) + 5e-9) return NULL;
    return format("gives a slope of %.9g, and the loss's is %.9g", claimed, measured);
}

typedef struct {
    Model m;
    Pass p;
} Example;

// A random model with the gradient of a random batch.
static Example new_example(Shape shape, long sequences, double rate) {
    Model m = random_model(shape, true);
    Pass p = random_batch(&m, sequences, m.shape.context, true);
    p.dropout = p.ngram_dropout = rate;
    p.dropout_key = any_bits();
    p.tokens[2] = p.tokens[0];             // so that --match finds one
    p.targets[1] = -1;                     // it does not count
    p.logits.rows = MIN(p.logits.rows, 7); // the head then takes several turns
    loss_of(&m, &p, true);
    return (Example){m, p};
}

// A wrong gradient spoils all those below it, so only the topmost is reported. The mistake is just above that.
static void check_gradients(const char *variant, const char *sizes, long sequences, double rate) {
    Example e = new_example(use_variant(variant, sizes), sequences, rate);
    for (long i = e.m.tensor_count - 1; i >= 0 && !checks_failed; i--) {
        const char *fault = fault_in(&e.m, &e.p, &e.m.tensors[i]);
        for (long tries = 0; fault == UNUSED && tries < 30; tries++) { // one batch may not reach it, as with an expert
            Example other = new_example(e.m.shape, sequences, rate);
            fault = fault_in(&other.m, &other.p, &other.m.tensors[i]);
        }
        CHECK(!fault,
              "the gradient of %s %s.\nThe tensors above it are right, in a model of %ld layers, so look at "
              "what\nsends a gradient down to it.",
              e.m.tensors[i].name, fault, e.m.shape.layers);
    }
}

// A backward that drops one term, here the norm's epsilon, or that is out in one element, must not get through.
static void wrong_backwards_are_caught(const char *variant) {
    Model m = random_model(use_variant(variant, "context=5 norm_epsilon=1e-3"), true);
    Pass p = random_batch(&m, 2, 5, true), careless = p;
    loss_of(&m, &p, true);
    for (Tensor *t = m.tensors; t < m.tensors + m.tensor_count; t++) {
        t->gradient.data[0] += 1e-3;
        CHECK(fault_in(&m, &p, t), "a wrong element in the gradient of %s went unnoticed", t->name);
        clear(t->gradient);
    }

    careless.shape.norm_epsilon = 0;
    forward(&m, &p);
    cross_entropy(&m, &p, 1.0 / (double)token_count(&p));
    backward(&m, &careless);
    CHECK(fault_in(&m, &p, m.tensors), "a wrong backward of the norm went unnoticed");
}

// ---- One function, however it is reached

// The model as a command that opens it has it: the same weights, and no gradients.
static Model opened_again(const Model *m) {
    Model opened = new_model(&lasting, m->shape, false);
    for (long i = 0; i < opened.tensor_count; i++) copy(opened.tensors[i].value, m->tensors[i].value);
    return opened;
}

// All the gradients of one batch, end to end. It clears them.
static Matrix gradients_of(const Model *m, const Pass *p) {
    loss_of(m, p, true);
    Matrix all = new_matrix(&lasting, 1, m->parameters);
    real *next = all.data;
    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++) {
        copy((Matrix){next, t->value.rows, t->value.columns, t->value.columns, 1}, gradient_of(m, p, t));
        next += t->value.rows * t->value.columns;
        clear(t->gradient);
    }
    return all;
}

// The last sequence alone, and less of it, in a pass that has been used before.
static void check_evaluation(const Model *m, int *text, Matrix trained) {
    Pass p = random_batch(m, 2, trained.rows, false);
    forward(m, &p);
    p.sequences = 1;
    p.length -= 3;
    p.tokens = text;
    double error = largest_difference(all_logits(m, &p), trained);
    CHECK(error < 1e-10, "evaluation computes other logits than training, by %g", error);
}

// A prompt, a long pass, and then short ones, each after a wrong guess that is taken back.
static void check_generation(const Model *m, int *text, Matrix trained) {
    Generator g = new_generator(m, 9, trained.rows);
    double error = largest_difference(next_logits(&g, text, 18, 1), rows(trained, 17, 1));
    for (long count = 18, more; count < trained.rows; count += more) {
        int *guess = memcpy(new_integers(&lasting, trained.rows), text, trained.rows * sizeof(int));
        more = any_between(1, MIN(SHORT_PASS, trained.rows - count));
        guess[count] = (guess[count] + 1) % (int)m->shape.vocab;
        next_logits(&g, guess, count + more, more);
        error = worse(error, largest_difference(next_logits(&g, text, count + more, more), rows(trained, count, more)));
    }
    CHECK(error < 1e-10, "cached generation computes other logits than training, by %g", error);
    free_arena(&g.arena);
}

static void check_threads(const Model *m, const Pass *p) {
    Matrix alone = gradients_of(m, p);
    for (long threads = 2; threads <= 7 && HAS_THREADS; threads += 5) {
        use_threads(threads);
        double error = largest_difference(gradients_of(m, p), alone);
        CHECK(error == 0, "%ld threads compute other gradients than one, by %g", threads, error);
    }
    use_threads(1);
}

// With --accumulate a step has several batches, so a second backward must double every gradient.
static void check_accumulation(const Model *m, const Pass *p) {
    Matrix once = gradients_of(m, p);
    loss_of(m, p, true);
    Matrix twice = gradients_of(m, p);
    long first = 0;
    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count && !checks_failed; t++) {
        long size = t->value.rows * t->value.columns;
        if (!t->lookups) set_scaled(once.data + first, 2, once.data + first, size); // a table's is kept by token
        CHECK(largest_difference(columns(once, first, size), columns(twice, first, size)) < 1e-10,
              "backward overwrites the gradient of %s, and must add to it", t->name);
        first += size;
    }
}

static void check_consistency(const char *variant, long layers) {
    enum { SEQUENCES = 7, LENGTH = 35 };
    Model m = random_model(use_variant(variant, format("context=%d layers=%ld", LENGTH, layers)), true),
          opened = opened_again(&m);
    Pass p = random_batch(&m, SEQUENCES, LENGTH, true);
    long last = (SEQUENCES - 1L) * LENGTH;
    Matrix trained = rows(all_logits(&m, &p), last, LENGTH);

    check_evaluation(&opened, p.tokens + last, trained);
    check_generation(&opened, p.tokens + last, trained);
    check_threads(&m, &p);
}

// The fast version of attention against attend(), through the whole model.
static void check_fast_attention(const char *variant, const char *sizes) {
    Model m = random_model(use_variant(variant, sizes), true);
    if (!tiles_are_allowed) return;
    Pass p = random_batch(&m, 1, m.shape.context, true);
    Matrix tiled = gradients_of(&m, &p);
    tiles_are_allowed = false;
    CHECK(largest_difference(gradients_of(&m, &p), tiled) < 1e-10,
          "attend() and its fast version in parts/tiled_attention.h differ, with %s", sizes);
}

static void check_variant(const char *variant, long number) {
    const char *lengthy = "layers=1 context=210";
    long layers = number % 4 ? 2 : 4; // for forks whose layers differ
    check_gradients(variant, format("context=5 layers=%ld", layers), 2, 0);
    check_gradients(variant, "context=9", 7, 0.3);
    Example e = new_example(use_variant(variant, format("context=5 layers=%ld", layers)), 2, 0);
    gradients_of(&e.m, &e.p);
    check_accumulation(&e.m, &e.p);
    if (checks_failed) return;

    check_consistency(variant, layers);
    if (number == 0 || MIXER != ATTENTION) check_gradients(variant, lengthy, 1, 0);
    if (MIXER != ATTENTION) return;
    check_fast_attention(variant, lengthy);
    check_fast_attention(variant, format("%s window=40", lengthy));
}

int main(int count, char **words) {
    use_threads(1);
    const char **variants = list_variants(switches_in(count, words));
    for (long i = 0; variants[i]; i++) {
        check_variant(variants[i], i);
        if (!checks_failed) continue;
        printf("That was with %s.\n", briefly(variants[i], *list_variants(NULL)));
        return report("gradient_test");
    }
    check_fast_attention(*variants, "layers=1 kv_heads=2 context=1100"); // each of these has several spans
    check_fast_attention(*variants, "layers=1 window=90 context=777");
    check_gradients(*variants, "layers=1 conv=3 context=37", 3, 0); // the convolution's pieces end inside sequences
    wrong_backwards_are_caught(*variants);
    return report("gradient_test");
}
