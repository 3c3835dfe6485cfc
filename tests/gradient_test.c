// `make gradcheck`, in double precision. For each variant: backward agrees with finite differences on every tensor, and
// evaluation, cached generation and other thread counts compute what training does.
// Arguments such as -DBLOCK=NEOX, which make passes on, keep to the variants that have them.
#define DOUBLE
#include "../lib/models/generator.h"
#include "../lib/run/sampled_softmax.h"
#include "variants.h"

static const Chances *chances; // while the sampled softmax is checked

// What training minimises. This also adds to the gradient of the head.
static double objective_of(const Model *m, Pass *p) {
    double share = 1.0 / (double)token_count(p);
    forward(m, p);
    double losses = chances ? sampled_cross_entropy(m, p, *chances, share) : cross_entropy(m, p, share);
    if (chances) losses = sum(p->losses.data, token_count(p)); // what it returns is only for the log
    return share * (losses + sum(p->penalties.data, token_count(p)));
}

static void add_gradient(const Model *m, Pass *p) {
    objective_of(m, p);
    backward(m, p);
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
static const char JUMPS[] = "cannot be checked: the loss jumps within the smallest step";

// A random direction touches every element, so one wrong element spoils the slope along it. NULL if all is well.
static const char *fault_in(const Model *m, Pass *p, const Tensor *t, Matrix gradient) {
    const double step = 1e-6;
    uint64_t key = any_bits();
    double claimed = move_along(t, gradient, key, step), above = objective_of(m, p);
    move_along(t, gradient, key, -2 * step);
    double below = objective_of(m, p), measured = (above - below) / (2 * step);
    move_along(t, gradient, key, step);

    if (fabs(claimed) < 1e-9)
        return fabs(measured) < 1e-8 ? UNUSED : format("is zero, and the loss's slope is %.3g", measured);
    if (fabs(claimed - measured) <= 1e-6 * fabs(measured) + 5e-9) return NULL;
    if (fabs(above + below - 2 * objective_of(m, p)) > step) return JUMPS; // as where a router changes its choice
    return format("gives a slope of %.9g, and the loss's is %.9g", claimed, measured);
}

typedef struct {
    Model m;
    Pass p;
    Matrix *gradients; // a copy of each tensor's
} Example;

// A random model with the gradient of a random batch.
static Example new_example(Shape shape, long sequences, double rate) {
    Model m = random_model(shape, true);
    Pass p = random_batch(&m, sequences, m.shape.context, true);
    p.training = true;
    p.dropout = p.ngram_dropout = rate;
    p.dropout_key = any_bits();
    p.tokens[2] = p.tokens[0];             // so that --match finds one
    p.targets[1] = -1;                     // it does not count
    p.logits.rows = MIN(p.logits.rows, 7); // the head then takes several turns
    add_gradient(&m, &p);
    Matrix *gradients = new_array(&lasting, m.tensor_count, sizeof(Matrix));
    for (long i = 0; i < m.tensor_count; i++) gradients[i] = copy_of(gradient_of(&m, &p, &m.tensors[i]));
    return (Example){m, p, gradients};
}

static const char *fault_in_tensor(Example *e, long i) {
    return fault_in(&e->m, &e->p, &e->m.tensors[i], e->gradients[i]);
}

// Whatever training minimises, the loss that it and evaluation report is the cross-entropy of the logits.
static void check_reported_loss(Example e, bool training) {
    e.p.training = training;
    forward(&e.m, &e.p);
    double wanted = 0;
    for (long t = 0; t < token_count(&e.p); t++) {
        if (e.p.targets[t] < 0) continue;
        Matrix logits = logits_of(&e.m, &e.p, t, 1);
        double total = 0;
        for (long i = 0; i < logits.columns; i++) total += exp(logits.data[i]);
        wanted += log(total) - logits.data[e.p.targets[t]];
    }
    double reported = cross_entropy(&e.m, &e.p, training ? 1 : 0);
    CHECK(fabs(reported - wanted) < 1e-9,
          "%s reports a loss of %.9g, and the cross-entropy is %.9g.\nA term that only training should see belongs in "
          "p->penalties: see token_objective().",
          training ? "training" : "evaluation", reported, wanted);
}

// The slope that token_objective() gives each logit. An error here spoils every tensor's gradient, so it is
// looked for before one of them is blamed.
static void check_objective(Example e) {
    const double step = 1e-5;
    long vocab = e.m.shape.vocab;
    Matrix logits = random_matrix(&lasting, 1, vocab, "logits"), claimed = copy_of(logits);
    e.p.share = 0.5;
    token_objective(&e.p, 0, claimed.data);
    for (long i = 0; i < vocab && !checks_failed; i++) {
        double measured = 0;
        for (int side = -1; side <= 1; side += 2) {
            Matrix moved = copy_of(logits);
            moved.data[i] += side * step;
            clear(e.p.penalties);
            token_objective(&e.p, 0, moved.data);
            measured += side * e.p.share * (e.p.losses.data[0] + e.p.penalties.data[0]) / (2 * step);
        }
        CHECK(fabs(claimed.data[i] - measured) < 1e-8,
              "token_objective() gives a logit a slope of %.9g, and that of its loss and penalty is %.9g",
              claimed.data[i], measured);
    }
}

// The function of attention's scores, also at sizes that a small random model never reaches.
static void check_score_slope(Example e) {
    const double step = 1e-5;
    for (long i = 0; i < 100 && !checks_failed; i++) {
        Mixing mixing = mixing_of(&e.m, &e.p, i % e.m.shape.layers);
        int query = (int)any_between(0, e.p.length - 1);
        Site site = {&mixing, (int)any_between(0, mixing.shape.heads - 1), query, (int)any_between(0, query)};
        real x = any_signed() * (double)(i + 1), slope = 1, scores[] = {x, x - step, x + step};
        for (int n = 0; n < 3; n++)
            rescore((Scores){site, {scores + n, 1, 1, 1, 1}, n ? (Matrix){0} : (Matrix){&slope, 1, 1, 1, 1}});
        if (scores[0] == -INFINITY) continue; // a mask
        double measured = (scores[2] - scores[1]) / (2 * step);
        CHECK(fabs(slope - measured) <= 1e-6 * fabs(measured) + 1e-8,
              "rescore() gives a score of %.3g a slope of %.9g, and its function's is %.9g", x, slope, measured);
    }
}

// A wrong gradient spoils all those below it, so only the topmost is reported. The mistake is just above that.
static void check_gradients(const char *variant, const char *sizes, long sequences, double rate) {
    Example e = new_example(use_variant(variant, sizes), sequences, rate);
    for (long i = e.m.tensor_count - 1; i >= 0 && !checks_failed; i--) {
        const char *fault = fault_in_tensor(&e, i);
        // One batch may not reach it, as with an expert, or may lie at a jump.
        for (long tries = 0; (fault == UNUSED || fault == JUMPS) && tries < 30; tries++) {
            Example other = new_example(e.m.shape, sequences, rate);
            fault = fault_in_tensor(&other, i);
        }
        if (fault) check_objective(e);
        if (checks_failed) return;
        CHECK(!fault,
              "the gradient of %s %s.\nThe tensors above it are right, in a model of %ld layers, so look at "
              "what\nsends a gradient down to it.",
              e.m.tensors[i].name, fault, e.m.shape.layers);
    }
}

// A backward that drops one term, here the norm's epsilon, or that is out in one element, must not get through.
static void wrong_backwards_are_caught(const char *variant) {
    Example e = new_example(use_variant(variant, "context=5 norm_epsilon=1e-3"), 2, 0);
    for (long i = 0; i < e.m.tensor_count; i++) {
        e.gradients[i].data[0] += 1e-3;
        CHECK(fault_in_tensor(&e, i), "a wrong element in the gradient of %s went unnoticed", e.m.tensors[i].name);
    }

    Pass careless = e.p;
    careless.shape.norm_epsilon = 0;
    clear(e.m.tensors->gradient);
    objective_of(&e.m, &e.p);
    backward(&e.m, &careless);
    CHECK(fault_in(&e.m, &e.p, e.m.tensors, copy_of(e.m.tensors->gradient)),
          "a wrong backward of the norm went unnoticed");
}

// ---- One function, however it is reached

// The model as a command that opens it has it: the same weights, and no gradients.
static Model opened_again(const Model *m) {
    Model opened = new_model(&lasting, m->shape, false);
    for (long i = 0; i < opened.tensor_count; i++) copy(opened.tensors[i].value, m->tensors[i].value);
    return opened;
}

// All the gradients of one batch, end to end. It clears them.
static Matrix gradients_of(const Model *m, Pass *p) {
    add_gradient(m, p);
    Matrix all = new_matrix(&lasting, 1, m->parameters);
    real *next = all.data;
    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++) {
        copy((Matrix){next, t->value.rows, t->value.columns, t->value.columns, 1}, gradient_of(m, p, t));
        next += t->value.rows * t->value.columns;
        clear(t->gradient);
    }
    return all;
}

static void check_causality(const Model *m, long length) {
    Pass p = random_batch(m, 1, length, false);
    Matrix before = all_logits(m, &p);
    long changed = any_between(1, length - 1);
    for (long t = changed; t < length; t++) p.tokens[t] = (p.tokens[t] + 1) % (int)m->shape.vocab;
    CHECK(largest_difference(rows(before, 0, changed), all_logits(m, &p)) == 0,
          "a token changes an earlier one's logits");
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

static void check_threads(const Model *m, Pass *p) {
    p->training = true;
    Matrix alone = gradients_of(m, p);
    for (long threads = 2; threads <= 7 && HAS_THREADS; threads += 5) {
        use_threads(threads);
        double error = largest_difference(gradients_of(m, p), alone);
        CHECK(error == 0, "%ld threads compute other gradients than one, by %g", threads, error);
    }
    use_threads(1);
}

// With --accumulate a step has several batches, so a second backward must double every gradient.
static void check_accumulation(const Model *m, Pass *p) {
    Matrix once = gradients_of(m, p);
    add_gradient(m, p);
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

// With any other value of a switch that is TRAINING_ONLY, a model has the same tensors, and the very same logits.
static void check_only_training(const Model *m, const Pass *p, const Switch *s) {
    Matrix logits = all_logits(m, p);
    for (int value = 0; switch_value_name(s, value) && !checks_failed; value++) {
        *s->value = value;
        Model other = new_model(&lasting, m->shape, false);
        bool is_same = other.tensor_count == m->tensor_count && other.parameters == m->parameters;
        for (long i = 0; is_same && i < m->tensor_count; i++) is_same = same(other.tensors[i].name, m->tensors[i].name);
        if (is_same) {
            other = opened_again(m);
            Pass fresh = new_pass(&lasting, &other, 1, p->length, false);
            fresh.tokens = p->tokens;
            is_same = largest_difference(all_logits(&other, &fresh), logits) == 0;
        }
        CHECK(is_same,
              "%s is declared TRAINING_ONLY, but it changes the model's tensors or what it computes.\n"
              "In forward, test p->training too.",
              s->name);
    }
    select_variant(&m->variant);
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
    check_causality(&opened, LENGTH);
    Pass one = random_batch(&opened, 1, LENGTH, false);
    for (const Switch *s = switches; s < switches + switch_count; s++)
        if (s->only_training) check_only_training(&opened, &one, s);
    check_threads(&m, &p);
}

// The tiles against the plain loops, on the queries, keys and values of a model's first layer.
static void check_fast_attention(const char *variant, const char *sizes) {
    Model m = random_model(use_variant(variant, sizes), true);
    if (m.layers->mixer.forward != attention) return;
    Pass p = random_batch(&m, 1, m.shape.context, true);
    forward(&m, &p);
    Mixing tiled = mixing_of(&m, &p, 0);
    tiled.d_out = random_matrix(&lasting, p.length, tiled.out.columns, "d_out");
    Mixing plain = tiled;
    plain.out = copy_of(tiled.out);
    plain.d_in = copy_of(tiled.d_in);

    tiled_attention(&tiled);
    tiled_attention_backward(&tiled);
    each_head(&plain, attend);
    each_head_backward(&plain, attend_backward);
    CHECK(largest_difference(plain.out, tiled.out) + largest_difference(plain.d_in, tiled.d_in) < 1e-10,
          "parts/plain_attention.h and parts/tiled_attention.h differ, with %s", sizes);
}

// On a batch of two slices. Each id must also be in the sample as often as its correction assumes.
static void check_sampled_softmax(const char *variant, const char *more) {
    const char *sizes = format("layers=1 context=130 vocab=300 %s", more);
    Model m = random_model(use_variant(variant, sizes), true);
    Tokens text = {new_integers(&lasting, 9000), 9000, sizeof(int)};
    for (long i = 0; i < text.count; i++) ((int *)text.ids)[i] = (int)any_between(0, any_between(0, 299));
    Pass p = random_batch(&m, 2, 130, true);
    Chances some = chances_in(&text, &p, 60);
    chances = &some;
    check_gradients(variant, sizes, 2, 0);
    chances = NULL;

    p.targets[2] = p.tokens[1]; // which is what its pointer has
    forward(&m, &p);
    double estimate = sampled_cross_entropy(&m, &p, chances_in(&text, &p, MANY), 1);
    forward(&m, &p);
    double exact = cross_entropy(&m, &p, 0);
    CHECK(fabs(estimate - exact) < 1e-9, "the loss is %g, and with a sample of every id %g", exact, estimate);

    enum { TRIALS = 400 };
    int times[300] = {0};
    for (long n = 0; n < TRIALS; n++) {
        SCOPED Sample s = draw_sample(some.drawn, 300, any_bits());
        for (long t = 0; t < 130; t++) row_for(&s, token_at(&text, any_between(0, text.count - 1)));
        for (long i = 0; i < s.count; i++) times[s.ids[i]]++;
    }
    for (long id = 0; id < 300; id++)
        CHECK(fabs((double)times[id] / TRIALS - some.present[id]) < 0.12, "id %ld came %d times, with a chance of %g",
              id, times[id], some.present[id]);
}

static void check_variant(const char *variant, long number) {
    const char *lengthy = "layers=1 context=210";
    long layers = number % 4 ? 2 : 4; // for forks whose layers differ
    Example e = new_example(use_variant(variant, format("context=5 layers=%ld", layers)), 2, 0);
    check_reported_loss(e, false);
    if (!checks_failed) check_reported_loss(e, true);
    check_score_slope(e);
    check_gradients(variant, format("context=5 layers=%ld", layers), 2, 0);
    check_gradients(variant, "context=9", 7, 0.3);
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
    check_sampled_softmax(*variants, "");
    check_sampled_softmax(*variants, "match=2 pointer=1");
    wrong_backwards_are_caught(*variants);
    return report("gradient_test");
}
