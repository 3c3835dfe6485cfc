// Backward against finite differences, in double precision, for every tensor of every variant.
// Arguments such as -DBLOCK=NEOX, which `make gradcheck` passes on, keep to the variants that have them.
#define DOUBLE
#include "variants.h"

static double loss_of(const Model *m, const Pass *p, bool with_gradient) {
    double share = 1.0 / (double)token_count(p);
    forward(m, p);
    double loss = share * cross_entropy(m, p, with_gradient ? share : 0);
    if (with_gradient) backward(m, p);
    return loss;
}

// w += step * direction, where the direction is random and follows from `key`. Returns gradient . direction.
static double move_along(const Tensor *t, uint64_t key, double step) {
    double slope = 0;
    for (long i = 0; i < t->value.rows; i++)
        for (long j = 0; j < t->value.columns; j++) {
            double direction = random_bell(subkey(key, i * t->value.columns + j));
            *at(t->value, i, j) += step * direction, slope += *at(t->gradient, i, j) * direction;
        }
    return slope;
}

// A random direction touches every element, so one wrong element spoils the slope along it. NULL if all is well.
static const char *fault_in(const Model *m, const Pass *p, const Tensor *t) {
    const double step = 1e-6;
    uint64_t key = any_bits();
    double claimed = move_along(t, key, step), above = loss_of(m, p, false);
    move_along(t, key, -2 * step);
    double measured = (above - loss_of(m, p, false)) / (2 * step);
    move_along(t, key, step);
    if (fabs(claimed) < 1e-9) return format("is zero, and the loss's slope is %.9g", measured);
    if (fabs(claimed - measured) <= 1e-6 * fabs(measured) + 5e-9) return NULL;
    return format("gives a slope of %.9g, and the loss's is %.9g", claimed, measured);
}

static void check_gradients(const char *name, Shape shape, long sequences, double rate) {
    Model m = random_model(shape, true);
    Pass p = random_batch(&m, sequences, shape.context, TRAINING);
    p.dropout = rate, p.dropout_key = any_bits();
    p.logits.rows = MIN(p.logits.rows, 7); // the head then takes several turns
    loss_of(&m, &p, true);
    for (long i = m.tensor_count - 1; i >= 0; i--) { // from the top, so the first failure is nearest the mistake
        const char *fault = fault_in(&m, &p, &m.tensors[i]);
        CHECK(!fault, "%s, %s: the gradient of %s %s", describe_switches(), name, m.tensors[i].name, fault);
    }
}

// A backward that drops one term, here the norm's epsilon, or that is out in one element, must not get through.
static void wrong_backwards_are_caught(Shape shape) {
    shape.norm_epsilon = 1e-3;
    Model m = random_model(shape, true);
    Pass p = random_batch(&m, 2, shape.context, TRAINING), careless = p;
    loss_of(&m, &p, true);
    for (Tensor *t = m.tensors; t < m.tensors + m.tensor_count; t++) {
        t->gradient.data[0] += 1e-3;
        CHECK(fault_in(&m, &p, t), "a wrong element in the gradient of %s went unnoticed", t->name);
        clear(t->gradient);
    }
    careless.shape.norm_epsilon = 0;
    forward(&m, &p), cross_entropy(&m, &p, 1.0 / (double)token_count(&p)), backward(&m, &careless);
    CHECK(fault_in(&m, &p, m.tensors), "a wrong backward of the norm went unnoticed");
}

static bool is_wanted(int count, char **words) {
    for (int i = 1; i < count; i++)
        if (!strcasestr(format("%s ", describe_switches()), format("%s ", words[i] + strlen("-D")))) return false;
    return true;
}

int main(int count, char **words) {
    use_threads(1);
    Shape small = complete_shape((Shape){.layers = 2, .heads = 2, .width = 12, .ffn = 10, .context = 5, .vocab = 11});
    Shape foreign = small;
    foreign.rotated = 4, foreign.exact_gelu = foreign.untied_head = true, foreign.window = 3;
    Shape lengthy =
        complete_shape((Shape){.layers = 1, .heads = 2, .width = 4, .ffn = 3, .context = SPAN + 70, .vocab = 5});
    do {
        if (!is_wanted(count, words)) continue;
        check_gradients("plain", small, 2, 0);
        check_gradients("dropout", small, 7, 0.3);
        check_gradients("window, partial rotary, exact GELU, untied head", foreign, 1, 0);
        if (BLOCK != PARALLEL && count == 1) continue; // the mixer is the same in every block
        lengthy.window = 0, check_gradients("several spans", lengthy, 1, 0);
        lengthy.window = 40, check_gradients("several spans with a window", lengthy, 1, 0);
    } while (next_variant());
    wrong_backwards_are_caught(small);
    return report("gradient_test");
}
