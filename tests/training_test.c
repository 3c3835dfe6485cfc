// train.c's own parts: AdamW against a plain loop, the schedule, batches, Muon, and what must not change a result.
#define main train_main
#include "../train.c"
#undef main
#include "variants.h"

static Run small_run(long batch, long accumulate, const char *optimizer) {
    Run run = {.options = default_options()};
    Options *o = &run.options;
    o->layers = 2, o->heads = 2, o->width = 20, o->context = SPAN + 9, o->batch = batch, o->accumulate = accumulate;
    o->lr = 0.01, o->steps = 100, o->dropout = 0.1, o->optimizer = optimizer;
    test_seed = 1;
    run.lm.model = random_model(shape_from_options(o), true);
    run.text = (Tokens){allocate(1000, sizeof(int)), 1000, sizeof(int)};
    for (long i = 0; i < 1000; i++) ((int *)run.text.ids)[i] = (int)any_between(0, 256);
    allocate_training(&run);
    return run;
}

static double distance_between(const Run *a, const Run *b, bool gradients) {
    double most = 0;
    for (long i = 0; i < a->lm.model.tensor_count; i++) {
        const Tensor *x = &a->lm.model.tensors[i], *y = &b->lm.model.tensors[i];
        most = fmax(most,
                    gradients ? largest_difference(x->gradient, y->gradient) : largest_difference(x->value, y->value));
    }
    return most;
}

static void adamw_follows_its_formula(void) {
    Run run = small_run(1, 1, "adamw");
    Model *m = &run.lm.model;
    double(*plain)[4] = allocate(m->parameters, sizeof *plain); // weight, gradient, mean, square
    for (run.step = 1; run.step <= 5; run.step++) {
        double squares = 0, error = 0, left = 0, size = run.step % 2 ? 1 : 1e-3; // only the large ones are clipped
        double(*x)[4] = plain;
        for (Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++)
            for (long i = 0, n = t->value.columns; i < t->value.rows * n; i++, x++) {
                (*x)[0] = *at(t->value, i / n, i % n),
                (*x)[1] = *at(t->gradient, i / n, i % n) = (real)(size * any_signed());
                squares += (*x)[1] * (*x)[1];
            }
        CHECK(fabs(gradient_norm(m) / sqrt(squares) - 1) < 1e-6, "the gradient's norm");
        update_weights(&run, sqrt(squares), 0.01);
        x = plain;
        for (Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++)
            for (long i = 0, n = t->value.columns; i < t->value.rows * n; i++, x++) {
                double g = (*x)[1] / fmax(1, sqrt(squares)), step = (double)run.step;
                double mean = ((*x)[2] = 0.9 * (*x)[2] + 0.1 * g) / (1 - pow(0.9, step));
                double square = ((*x)[3] = 0.95 * (*x)[3] + 0.05 * g * g) / (1 - pow(0.95, step));
                double want = (*x)[0] - 0.01 * (mean / (sqrt(square) + 1e-8) + (t->value.rows > 1 ? 0.1 * (*x)[0] : 0));
                error = fmax(error, fabs(*at(t->value, i / n, i % n) - want)),
                left += fabs(*at(t->gradient, i / n, i % n));
            }
        CHECK(error < 2e-7 && left == 0, "AdamW's step %ld is out by %g", run.step, error);
    }
}

static void check_rate(Run run, long step, double want) {
    run.step = step;
    CHECK(fabs(learning_rate(&run) - want) < 1e-12, "the rate at step %ld is %g, not %g", step, learning_rate(&run),
          want);
}

static void the_rate_rises_holds_and_falls(void) {
    Run run = {.options = {.lr = 1, .steps = 100, .cooldown = 0.5}};
    check_rate(run, 0, 0.1), check_rate(run, 9, 1), check_rate(run, 50, 1), check_rate(run, 75, 0.5),
        check_rate(run, 99, 0.02);
    run.first_step = 100, run.options.steps = 300; // extended
    check_rate(run, 100, 0.05), check_rate(run, 200, 1), check_rate(run, 299, 0.01);
    run.options.given.warmup = true, run.options.cooldown = 0; // both off
    check_rate(run, 100, 1), check_rate(run, 299, 1);
}

static void muon_evens_out_singular_values(void) {
    Matrix x = new_matrix(4, 9), gram = new_matrix(4, 4);
    for (long i = 0; i < 4; i++) *at(x, i, 2 * i) = (real)(0.9 * pow(0.25, (double)i));
    x = orthogonalise(x, new_matrix(4, 9), gram, new_matrix(4, 4));
    for (long i = 0; i < 4; i++)
        CHECK(fabs(*at(x, i, 2 * i) - 1) < 0.33, "singular value %ld is %g", i, *at(x, i, 2 * i));
}

static void threads_change_no_bit(const char *optimizer, const char *precision) {
    Run one = small_run(7, 1, optimizer), many = small_run(7, 1, optimizer);
    multiply_in_bf16 = same(precision, "bf16");
    use_threads(3), train_step(&many), use_threads(1), train_step(&one);
    CHECK(distance_between(&one, &many, false) == 0, "%s, %s, %s depends on the threads", describe_switches(),
          optimizer, precision);
}

static void accumulating_equals_a_larger_batch(void) {
    Run whole = small_run(6, 1, "adamw"), parts = small_run(2, 3, "adamw");
    CHECK(fabs(compute_gradient(&whole) - compute_gradient(&parts)) < 1e-6, "the loss depends on --accumulate");
    CHECK(distance_between(&whole, &parts, true) < 1e-6, "the gradient depends on --accumulate");
}

// Ablations are paired only if this holds.
static void variants_start_from_the_same_weights(void) {
    Shape shape = complete_shape((Shape){.layers = 2, .heads = 2, .width = 8, .ffn = 12, .context = 4, .vocab = 5});
    Model first = new_model(shape, false), reseeded = new_model(shape, false);
    initialise(&first, 1), initialise(&reseeded, 2);
    CHECK(largest_difference(first.tokens.value, reseeded.tokens.value) > 0, "the seed changes nothing");
    while (next_variant()) {
        Model other = new_model(shape, false);
        initialise(&other, 1);
        CHECK(largest_difference(first.tokens.value, other.tokens.value) == 0 &&
                  largest_difference(first.layers[1].qkv_up.weight.value, other.layers[1].qkv_up.weight.value) == 0,
              "%s starts elsewhere", describe_switches());
    }
}

static void memory_is_linear_in_the_context(void) {
    Shape shape =
        complete_shape((Shape){.layers = 2, .heads = 8, .width = 32, .ffn = 128, .context = 1 << 20, .vocab = 257});
    double ratio = bytes_needed(shape, 1, 1 << 20, TRAINING) / bytes_needed(shape, 1, 1 << 17, TRAINING);
    CHECK(ratio > 7 && ratio <= 8, "8 times the context takes %g times the memory", ratio);
}

int main(void) {
    use_threads(1);
    adamw_follows_its_formula();
    the_rate_rises_holds_and_falls();
    muon_evens_out_singular_values();
    accumulating_equals_a_larger_batch();
    variants_start_from_the_same_weights();
    memory_is_linear_in_the_context();
    threads_change_no_bit("muon", "fp32"), threads_change_no_bit("adamw", "bf16");
    do threads_change_no_bit("adamw", "fp32");
    while (next_variant());
    return report("training_test");
}
