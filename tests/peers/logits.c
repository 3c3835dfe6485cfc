// Any variant from one build, for test_models.py. Switches come from the environment: BLOCK=neox POS=none logits ...
//   logits of MODEL ID...           the logits after each id, as raw floats
//   logits random FOLDER GGUF [1]   exports a model with random weights; with 1, as odd a shape as can be imported
//   logits own 0|1 ID...            the logits of that model, which never went through a file
//   logits probe FOLDER             exports the model of require_stock_mathematics(), and prints its known loss and its
//   text
#include "../../lib/commands/export.h"

static Arena lasting;

static Shape test_shape(bool odd) {
    const char *more =
        "heads=2 width=88 rotated=30 vocab=260 rotary_base=500 norm_epsilon=1e-3 exact_gelu=1 head=untied";
    return shape_of(
        format("%s layers=2 heads=3 width=36 ffn=50 context=128", odd ? more : "")); // 44 * (30 / 44.0) < 30
}

static void print_logits(const Model *m, char **ids, long count) {
    Pass p = new_pass(&lasting, m, 1, count, false);
    for (long t = 0; t < count; t++) p.tokens[t] = atoi(ids[t]);
    forward(m, &p);
    for (long t = 0; t < count; t++) fwrite(logits_of(m, &p, t, 1).data, sizeof(real), m->shape.vocab, stdout);
}

int main(int count, char **words) {
    if (count < 3) fail_usage("see the top of %s", __FILE__);
    for (Switch *s = switches; s < switches + switch_count; s++)
        for (int value = 0; switch_value_name(s, value); value++)
            if (same(getenv(s->name), switch_value_name(s, value))) *s->value = value;
    LanguageModel lm = {.tokenizer = byte_tokenizer()};
    if (same(words[1], "of") || same(words[1], "own")) {
        lm.model = same(words[1], "of") ? open_model(words[2], false).model : probe_model(test_shape(atoi(words[2])));
        print_logits(&lm.model, words + 3, count - 3);
    } else if (same(words[1], "random")) {
        lm.model = probe_model(test_shape(count > 4 && atoi(words[4])));
        export_huggingface(&lm, family_for(lm.model.shape, "it"), words[2]);
        export_gguf(&lm, family_for(lm.model.shape, "it"), words[3]);
    } else {
        lm.model = probe_model(probe_shape());
        export_huggingface(&lm, family_for(lm.model.shape, "it"), words[2]);
        printf("%.6f %.6f", build_of(family_for(lm.model.shape, "it"))->loss, probe_loss(&lm.model));
        for (long t = 0; t <= lm.model.shape.context; t++) printf(" %d", (int)(scramble(t + 1) % lm.model.shape.vocab));
    }
    return 0;
}
