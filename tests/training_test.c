// train.c's own parts: AdamW against a plain loop, the schedule, batches, Muon, and what must not change a result.
#include "training.h"

static Learner small_run(const char *variant, const char *settings) {
    Shape shape = use_variant(variant, format("context=%d width=48 ffn=80 vocab=257", 137));
    return random_run(shape, format("%s lr=0.01 steps=100 dropout=0.1", settings));
}

static double distance_between(const Learner *a, const Learner *b, bool gradients) {
    double most = 0;
    for (long i = 0; i < a->lm.model.tensor_count; i++) {
        const Tensor *x = &a->lm.model.tensors[i], *y = &b->lm.model.tensors[i];
        most = worse(most,
                     gradients ? largest_difference(x->gradient, y->gradient) : largest_difference(x->value, y->value));
    }
    return most;
}

static void adamw_follows_its_formula(void) {
    Learner run = small_run("head=tied", "batch=1");
    Model *m = &run.lm.model;
    double(*plain)[4] = allocate(m->parameters, sizeof *plain); // weight, gradient, mean, square
    for (run.step = 1; run.step <= 5; run.step++) {
        double squares = 0, error = 0, left = 0, size = run.step % 2 ? 1 : 1e-3; // only the large ones are clipped
        double(*x)[4] = plain;
        for (Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++)
            for (long i = 0, n = t->value.columns; i < t->value.rows * n; i++, x++) {
                (*x)[0] = *at(t->value, i / n, i % n);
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
                error = worse(error, fabs(*at(t->value, i / n, i % n) - want));
                left += fabs(*at(t->gradient, i / n, i % n));
            }
        CHECK(error < 2e-7 && left == 0, "AdamW's step %ld is out by %g", run.step, error);
    }
}

static void check_rate(Learner run, long step, double want) {
    run.step = step;
    CHECK(fabs(learning_rate(&run, progress_by_steps(&run)) - want) < 1e-12, "the rate at step %ld is %g, not %g", step,
          learning_rate(&run, progress_by_steps(&run)), want);
}

static void the_rate_rises_holds_and_falls(void) {
    Learner run = {.options = {.lr = 1, .steps = 100, .cooldown = 0.5}};
    check_rate(run, 0, 0.1);
    check_rate(run, 9, 1);
    check_rate(run, 50, 1);
    check_rate(run, 75, 0.5);
    check_rate(run, 99, 0.02);
    run.first_step = 100;
    run.options.steps = 300; // extended
    check_rate(run, 100, 0.05);
    check_rate(run, 200, 1);
    check_rate(run, 299, 0.01);
    run.options.given.warmup = true;
    run.options.cooldown = 0; // both off
    check_rate(run, 100, 1);
    check_rate(run, 299, 1);
}

// Against the plain rounds in double, on a matrix whose singular values fall a thousandfold.
static void muon_takes_its_rounds(long height, long width, long rounds, Precision precision) {
    Matrix x = random_matrix(&lasting, height, width, "x");
    double *plain = allocate(height * width, sizeof *plain), *turned = allocate(height * width, sizeof *plain);
    double *gram = allocate(height * height, sizeof *gram), error = 0, size = 0;
    for (long i = 0; i < height * width; i++) {
        long line = i / width;
        x.data[i] *= (real)(pow(1e-3, (double)line / (double)height) / sqrt((double)(height * width)));
        if (i >= width) x.data[i] += x.data[i - width] / 2;
        plain[i] = x.data[i];
    }

    for (long round = 0; round < rounds; round++) {
        for (long i = 0; i < height * height; i++) {
            gram[i] = 0;
            for (long k = 0; k < width; k++) gram[i] += plain[i / height * width + k] * plain[i % height * width + k];
        }
        for (long i = 0; i < height * width; i++) turned[i] = 2.0315 * plain[i];
        for (int power = 0; power < 2; power++) { // by Horner's rule
            double *next = allocate(height * width, sizeof *next);
            for (long i = 0; i < height * width; i++) {
                next[i] = (power ? 3.4445 : -4.7750) * plain[i];
                for (long k = 0; k < height; k++)
                    next[i] += gram[i / width * height + k] * turned[k * width + i % width];
            }
            turned = next;
        }
        memcpy(plain, turned, height * width * sizeof *plain);
    }

    x = orthogonalise(x, new_matrix(&lasting, height, width), rounds, precision);
    for (long i = 0; i < height * width; i++) {
        error += pow(x.data[i] - plain[i], 2);
        size += pow(plain[i], 2);
    }
    CHECK(sqrt(error / size) < (precision == FP32 ? 1e-4 : 0.02), "%ld rounds in precision %d are out by %g", rounds,
          precision, sqrt(error / size));
}

static void threads_change_no_bit(const char *variant, const char *settings) {
    Learner one = small_run(variant, format("batch=7 %s", settings)),
            many = small_run(variant, format("batch=7 %s", settings));
    use_threads(3);
    train_step(&many, progress_by_steps(&many));
    use_threads(1);
    train_step(&one, progress_by_steps(&one));
    CHECK(distance_between(&one, &many, false) == 0, "%s %s depends on the threads", variant, settings);
}

// 0.9 of the gradient before, again through the look ahead; and the other tensors at 0.4 of the rate.
static void muon_follows_its_formula(void) {
    Matrix gradient = new_matrix(&lasting, 1, 1), momentum = new_matrix(&lasting, 1, 1);
    *gradient.data = 2;
    *momentum.data = 10;
    CHECK(fabs(look_ahead(gradient, momentum, 0.5f) - 10) < 1e-5 && fabs(*momentum.data - 10) < 1e-5, "the look ahead");
    *gradient.data = 4;
    CHECK(fabs(look_ahead(gradient, momentum, 1) - 15.7) < 1e-5, "the look ahead");

    Learner run = small_run("head=tied", "optimizer=muon weight_decay=0");
    Matrix before = copy_of(run.lm.model.tokens.value);
    *run.lm.model.tokens.gradient.data = 1;
    run.step = 1;
    update_weights(&run, 1, 0.01);
    CHECK(fabs(largest_difference(before, run.lm.model.tokens.value) - 0.004) < 1e-6, "AdamW's rate beside Muon");
}

// A loss that falls from 5.5 to 2 within a twentieth of the run, and then slowly to 1.5.
static void the_first_steps_are_squeezed(void) {
    Point points[100];
    for (int i = 0; i < 100; i++) points[i] = (Point){i + 1, i < 5 ? 5.5 - 0.7 * i : 2 - 0.005 * i};
    Axes axes = fit_axes(&(Curve){points, 100}, 1, true);
    CHECK(depth_of(axes, 5.5) == 0, "the first step is not at the top of the picture");
    CHECK(depth_of(axes, points[99].y) - depth_of(axes, points[20].y) > 0.5,
          "the later steps get little of the height");
}

// What a fork gives a tensor as its own rate holds for every optimizer.
static void every_optimizer_honours_a_rate_share(const char *settings) {
    Learner whole = small_run("ngrams=2", settings), quarter = small_run("ngrams=2", settings);
    Model first = small_run("ngrams=2", settings).lm.model;
    for (long i = 0; i < first.tensor_count; i++) quarter.lm.model.tensors[i].rate_share /= 4;
    train_step(&whole, progress_by_steps(&whole));
    train_step(&quarter, progress_by_steps(&quarter));
    for (long i = 0; i < first.tensor_count; i++) {
        double ratio = largest_difference(whole.lm.model.tensors[i].value, first.tensors[i].value) /
                       largest_difference(quarter.lm.model.tensors[i].value, first.tensors[i].value);
        CHECK(fabs(ratio - 4) < 0.01, "with %s, a quarter of the rate moves %s %g times less", settings,
              first.tensors[i].name, ratio);
    }
}

// Against the usual formula: 6 for each weight of a matmul, and for each multiply-add of the mixer's own.
static void flops_are_counted(const char *variant, double own_products) {
    Learner run = random_run(use_variant(variant, "context=100 width=32 ffn=50"), "batch=2");
    double weights = 11 * 32; // the head's
    for (const Tensor *t = run.lm.model.tensors; t < run.lm.model.tensors + run.lm.model.tensor_count; t++)
        if (t->role == READS_RESIDUAL || t->role == WRITES_RESIDUAL)
            weights += (double)(t->value.rows * t->value.columns);
    CHECK(run.flops_per_token == 6 * (weights + 2 * own_products), "%s takes %g FLOPs a token", variant,
          run.flops_per_token);
}

static double first_loss(const char *settings, long step) {
    Learner run = small_run("head=tied", format("%s batch=2", settings));
    run.step = step;
    run.text.count = strstr(settings, "seed") ? run.text.count : run.options.context + 1; // else always one window
    return compute_gradient(&run);
}

static void each_option_reaches_the_step(void) {
    CHECK(first_loss("dropout=0", 0) == first_loss("dropout=0", 1), "one window gives two losses");
    CHECK(first_loss("dropout=0.1", 0) != first_loss("dropout=0.1", 1), "every step has the same dropout mask");
    CHECK(first_loss("dropout=0 seed=1", 0) != first_loss("dropout=0 seed=2", 0), "every seed has the same batches");
    CHECK(first_loss("precision=fp32", 0) != first_loss("precision=bf16", 0), "--precision changes nothing");
}

static void weights_start_as_their_roles_say(void) {
    Model m = new_model(&lasting, shape_of("width=100 heads=2"), false);
    initialise(&m, 1);
    Matrix matrices[] = {m.tokens.value, m.layers->up.weight.value, m.layers->out.weight.value,
                         m.final_norm.gain.value};
    for (long i = 0; i < COUNT(matrices); i++) {
        Matrix x = matrices[i];
        double squares = 0, wanted = (double[]){0.02, 0.07, 0, 1}[i];
        for (long r = 0; r < x.rows; r++)
            squares += dot(row(x, r), row(x, r), x.columns) / (double)(x.rows * x.columns);
        CHECK(fabs(sqrt(squares) - wanted) <= 0.02 * wanted, "matrix %ld starts at %g, not %g", i, sqrt(squares),
              wanted);
    }
}

// Of 100 windows, 4 are those in the middle of each quarter; and a cache changes nothing.
static void scoring_takes_the_windows_that_it_says(void) {
    Learner run = random_run(shape_of("layers=1 width=16 context=20"), "batch=3");
    run.lm.tokenizer = byte_tokenizer();
    run.text.count = 2001;
    double mean = 0;
    for (const long *window = (long[]){12, 37, 62, 87, 0}; *window; window++) {
        Tokens one = {(int *)run.text.ids + *window * 20, 21, sizeof(int)};
        mean += score_text(&run.lm, run.pass, &one, 20, 1, NULL).loss / 4;
    }
    CHECK(fabs(score_text(&run.lm, run.pass, &run.text, 20, 4, NULL).loss - mean) < 1e-6, "other windows are scored");

    Pass cached = new_pass(&lasting, &run.lm.model, 1, 7, false);
    add_cache(&lasting, &run.lm.model, &cached, 20);
    CHECK(fabs(score_text(&run.lm, cached, &run.text, 20, 4, NULL).loss - mean) < 1e-5, "scoring through the cache");
}

static void muon_keeps_one_state(void) {
    Learner run = small_run("head=tied", "optimizer=muon");
    for (const Tensor *t = run.lm.model.tensors; t < run.lm.model.tensors + run.lm.model.tensor_count; t++)
        CHECK(t->state[0].data && !t->state[1].data == !!strstr(t->name, ".weight"), "the state of %s", t->name);
}

static void accumulating_equals_a_larger_batch(void) {
    Learner whole = small_run("head=tied", "batch=6 precision=fp32"),
            parts = small_run("head=tied", "batch=2 accumulate=3 precision=fp32");
    CHECK(fabs(compute_gradient(&whole) - compute_gradient(&parts)) < 1e-6, "the loss depends on --accumulate");
    CHECK(distance_between(&whole, &parts, true) < 1e-6, "the gradient depends on --accumulate");
}

// With one target in seven, and some batches that have none.
static void the_loss_is_a_mean_over_what_counts(void) {
    Learner whole = small_run("head=tied", "batch=6 precision=fp32 dropout=0"),
            parts = small_run("head=tied", "batch=1 accumulate=6 precision=fp32 dropout=0");
    whole.text.counts = allocate(5000, sizeof(bool));
    for (long i = 0; i < 2000; i += 7) whole.text.counts[i] = true;
    whole.text.windows = (Window[]){{0}, {1900}, {4990}};
    whole.text.window_count = 3;
    parts.text = whole.text;
    double loss = compute_gradient(&whole), total = 0, count = 0;
    for (long t = 0; t < token_count(&whole.pass); t++) {
        total += whole.pass.losses.data[t];
        count += whole.pass.targets[t] >= 0;
    }
    CHECK(count > 20 && count < 100 && fabs(loss - total / count) < 1e-9, "the loss is %g over %g targets", loss,
          count);
    CHECK(fabs(compute_gradient(&parts) - loss) < 1e-6 && distance_between(&whole, &parts, true) < 1e-6,
          "--accumulate");

    memset(whole.text.counts, 0, 5000);
    for (long i = 0; i < whole.lm.model.tensor_count; i++) clear(whole.lm.model.tensors[i].gradient);
    CHECK(compute_gradient(&whole) == 0 && gradient_norm(&whole.lm.model) == 0, "a step in which nothing counts");
}

// Of the longest matches, the latest gives the row: what followed it, and its length.
static void a_match_is_the_longest_then_the_latest(void) {
    int text[] = {1, 2, 7, 1, 2, 8, 5, 2, 9, 1, 2};
    CHECK(match_row(text + 10, 10, 4) == 8 * 4 + 1, "two tokens match, and 8 followed them last");
    CHECK(match_row(text + 10, 10, 1) == 9, "of single tokens, 9 followed last");
    CHECK(match_row(text + 10, 6, 4) == 9 * 4 + 0, "a match stays within its sequence");
    CHECK(match_row(text + 8, 8, 4) == -1, "9 is new");

    int drawn[300];
    for (long t = 0; t < 300; t++) { // long enough for whole stretches to be passed over
        drawn[t] = (int)any_between(0, t % 100 < 50 ? 2 : 30);
        long most = any_between(1, 6), want = -1, longest = 0;
        for (long end = 0; end < t; end++) {
            long length = 0;
            while (length < most && length <= end && drawn[end - length] == drawn[t - length]) length++;
            if (length && length >= longest) want = drawn[end + 1] * most + length - 1;
            longest = MAX(longest, length);
        }
        CHECK(match_row(drawn + t, t, most) == want, "the match of token %ld", t);
    }
}

// A row that is looked up twice gets one step for the sum; the next time its step is shorter; no other row moves.
static void a_table_follows_its_rule(void) {
    Learner run = small_run("ngrams=2", "batch=1");
    const Tensor *t = &run.lm.model.tensors[1];
    clear(t->value);
    for (long token = 0; token < t->lookups->gradients.rows; token++) t->lookups->rows[token] = -1;
    t->lookups->rows[0] = t->lookups->rows[5] = 3;
    *at(t->lookups->gradients, 0, 0) = 3;
    *at(t->lookups->gradients, 5, 1) = 4;
    for (run.step = 1; run.step <= 2; run.step++) update_weights(&run, 1e9, 0.01);
    double want = -0.1 * 3 / sqrt(25.0 / 48) * (1 + 1 / sqrt(1.95));
    CHECK(fabs(*at(t->value, 3, 0) - want) < 1e-6, "the row moved by %g, not %g", *at(t->value, 3, 0), want);
    clear(rows(t->value, 3, 1));
    CHECK(largest_difference(t->value, new_matrix(&lasting, 13, 48)) == 0, "another row moved");
    CHECK(ngram_row(&(Ngrams){.tables = {{.rows = 1000003}}}, &(NgramInput){(int[]){5, 7}, 2}, 0, 1) == 914962,
          "the hash that saved models depend on is %ld",
          ngram_row(&(Ngrams){.tables = {{.rows = 1000003}}}, &(NgramInput){(int[]){5, 7}, 2}, 0, 1));
}

// Ablations are paired only if this holds. Variants have some tensors of their own, so those of one name and size
// count.
static void variants_start_from_the_same_weights(void) {
    Shape shape = shape_of("layers=2 heads=2 width=8 ffn=12 context=4 vocab=5");
    Model first = new_model(&lasting, shape, false), reseeded = new_model(&lasting, shape, false);
    initialise(&first, 1);
    initialise(&reseeded, 2);
    CHECK(largest_difference(first.tokens.value, reseeded.tokens.value) > 0, "the seed changes nothing");
    while (next_switches()) {
        Model other = new_model(new_arena(), shape, false);
        initialise(&other, 1);
        long shared = 0, different = 0;
        for (const Tensor *a = first.tensors; a < first.tensors + first.tensor_count; a++)
            for (const Tensor *b = other.tensors; b < other.tensors + other.tensor_count; b++) {
                if (!same(a->name, b->name) || a->value.rows != b->value.rows || a->value.columns != b->value.columns)
                    continue;
                shared++;
                if (largest_difference(a->value, b->value) != 0) different++;
            }
        CHECK(shared >= 8 && !different, "%s starts elsewhere in %ld of %ld tensors", describe_switches(), different,
              shared);
        free_model(&other);
    }
}

static double bytes_to_train(long context) {
    Options o = default_options();
    o.context = context;
    return training_bytes(&o, shape_of("layers=2 heads=8 width=32"), &TRAINER);
}

static void memory_is_linear_in_the_context(void) {
    double ratio = bytes_to_train(1 << 20) / bytes_to_train(1 << 17);
    CHECK(ratio > 7 && ratio <= 8, "8 times the context takes %g times the memory", ratio);
}

int main(void) {
    use_threads(1);
    adamw_follows_its_formula();
    the_rate_rises_holds_and_falls();
    for (long rounds = 1; rounds <= 7; rounds++) muon_takes_its_rounds(9 * rounds, 70, rounds, FP32);
    muon_takes_its_rounds(100, 130, 5, INT16);
    accumulating_equals_a_larger_batch();
    variants_start_from_the_same_weights();
    memory_is_linear_in_the_context();
    muon_keeps_one_state();
    the_loss_is_a_mean_over_what_counts();
    a_table_follows_its_rule();
    a_match_is_the_longest_then_the_latest();
    muon_follows_its_formula();
    each_option_reaches_the_step();
    the_first_steps_are_squeezed();
    every_optimizer_honours_a_rate_share("optimizer=adamw warmup=0 batch=1");
    every_optimizer_honours_a_rate_share("optimizer=muon warmup=0 batch=1");
    flops_are_counted("head=tied", 32 * 100);
    flops_are_counted("BLOCK=sequential window=10 activation=swiglu", 32 * 19);
    flops_are_counted("MIXER=lstm head=tied", 0);
    flops_are_counted("MIXER=linear head=tied", 2 * 32 * 8);
    flops_are_counted("MIXER=mamba head=tied", 2 * 64 * 8);
    weights_start_as_their_roles_say();
    scoring_takes_the_windows_that_it_says();
    threads_change_no_bit("head=tied", "optimizer=muon");
    for (const char **precision = WORDS("fp32", "bf16", "int16", "int8"); *precision; precision++)
        threads_change_no_bit("head=tied", format("optimizer=muon precision=%s", *precision));
    EACH_VARIANT (variant, NULL) threads_change_no_bit(*variant, "");
    return report("training_test");
}
