// The ideas behind the transformer, each as a short test. docs/walkthrough.md explains them.
#include "variants.h"

static Model small_model(long layers) {
    return random_model(shape_of(format("layers=%ld heads=2 width=16 ffn=32 context=8 vocab=20", layers)), true);
}

// How far the logits after "1 2 3 4" are from those after "3 1 2 4".
static double effect_of_order(void) {
    Model m = small_model(1);
    Pass p = new_pass(&lasting, &m, 2, 4, false);
    memcpy(p.tokens, (int[]){1, 2, 3, 4, 3, 1, 2, 4}, 8 * sizeof(int));
    Matrix logits = all_logits(&m, &p);
    return largest_difference(rows(logits, 3, 1), rows(logits, 7, 1));
}

// Attention is a weighted sum, and a sum has no order.
static void without_positions_one_layer_ignores_order(void) {
    POS = NONE;
    CHECK(effect_of_order() < 1e-5, "order mattered without positions");
    for (POS = ROTARY; POS < NONE; POS++) CHECK(effect_of_order() > 1e-3, "order is lost with %s", describe_switches());
    POS = ROTARY;
}

// The same token everywhere gives the same query and key everywhere, so only the rotation tells scores apart.
static void rotary_scores_depend_only_on_distance(void) {
    Model m = small_model(1);
    Pass p = new_pass(&lasting, &m, 1, 8, false);
    forward(&m, &p);
    Mixing mixing = mixing_of(&m, &p, 0);
    Head h = head_of(&mixing, 0, 0);
    Matrix scores = new_matrix(&lasting, 8, 8);
    matmul(scores, h.q, transposed(h.k));
    for (long query = 1; query < 8; query++)
        for (long key = 1; key <= query; key++)
            CHECK(fabs(*at(scores, query, key) - *at(scores, query - key, 0)) < 1e-5, "score %ld, %ld", query, key);
    CHECK(fabs(*at(scores, 7, 7) - *at(scores, 7, 4)) > 1e-3, "distance makes no difference");
}

// How far the FFN's input moves when attention is silenced.
static double effect_of_attention_on_the_ffn(void) {
    Model m = small_model(1);
    Pass p = random_batch(&m, 1, 8, true);
    forward(&m, &p);
    Matrix before = copy_of(p.layers->up);
    clear(m.layers->qkv.weight.value);
    forward(&m, &p);
    return largest_difference(before, p.layers->up);
}

// That is why the two branches can share their matmuls, and what the sequential block has that the others lack.
static void only_a_sequential_ffn_sees_attention(void) {
    BLOCK = SEQUENTIAL;
    CHECK(effect_of_attention_on_the_ffn() > 1e-2, "the sequential FFN ignores attention");
    BLOCK = NEOX;
    CHECK(effect_of_attention_on_the_ffn() == 0, "the neox FFN depends on attention");
    BLOCK = PARALLEL;
    CHECK(effect_of_attention_on_the_ffn() == 0, "the parallel FFN depends on attention");
}

// So one pass over a sequence trains a prediction at every position at once. In a short pass, how a row is rounded does
// not depend on how many others a matmul gets, as an expert's does. gradient_test.c tries a long one, in doubles.
static void a_later_token_never_changes_an_earlier_logit(const char *variant) {
    Model m = random_model(use_variant(variant, "context=8 vocab=20 window=0"), false);
    Pass p = random_batch(&m, 1, SHORT_PASS, false);
    long last = p.length - 1;
    for (long t = 1; t <= last; t++) {
        Matrix before = all_logits(&m, &p);
        p.tokens[t] = (p.tokens[t] + 1) % 20;
        Matrix after = all_logits(&m, &p);
        CHECK(largest_difference(rows(before, 0, t), after) == 0, "%s: token %ld leaks back", variant, t);
        CHECK(largest_difference(rows(before, last, 1), rows(after, last, 1)) > 0, "token %ld reaches nothing", t);
    }
}

int main(void) {
    use_threads(1);
    without_positions_one_layer_ignores_order();
    rotary_scores_depend_only_on_distance();
    only_a_sequential_ffn_sees_attention();
    EACH_VARIANT (variant, NULL) a_later_token_never_changes_an_earlier_logit(*variant);
    return report("ideas_test");
}
