// Any variant from one build, for test_models.py. A VARIANT is like "BLOCK=neox POS=none kv_heads=1".
//   logits of MODEL ID...               the logits after each id, as raw floats
//   logits gradient MODEL FOLDER ID...  prints the loss on the ids, and exports its gradient as if it were a model
//   logits random VARIANT FOLDER GGUF   exports a model with random weights, as GGUF too if llama.cpp runs it
//   logits own VARIANT ID...            the logits of that model, which never went through a file
//   logits probe VARIANT FOLDER         exports the model of require_unedited_mathematics(); prints its known loss and
//   text
#include "../../lib/commands/export.h"
#include "../variants.h"

static Pass pass_over(const Model *m, char **ids, long count, bool training) {
    if (count < 1) fail_usage("give at least one id");
    Pass p = new_pass(&lasting, m, 1, count, training);
    for (long t = 0; t < count; t++) {
        p.tokens[t] = atoi(ids[t]);
        p.targets[t] = t + 1 < count ? atoi(ids[t + 1]) : -1;
    }
    forward(m, &p);
    return p;
}

static void print_logits(const Model *m, char **ids, long count) {
    Pass p = pass_over(m, ids, count, false);
    for (long t = 0; t < count; t++) fwrite(logits_of(m, &p, t, 1).data, sizeof(real), m->shape.vocab, stdout);
}

static void export_gradient(const char *path, const char *folder, char **ids, long count) {
    LanguageModel lm = open_model(path, true);
    const Model *m = &lm.model;
    Pass p = pass_over(m, ids, count, true);
    printf("%.9f", cross_entropy(m, &p, 1 / (real)(count - 1)) / (double)(count - 1));
    backward(m, &p);
    for (Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++) copy(t->value, t->gradient);
    export_huggingface(&lm, family_for(m->shape), folder, false);
}

int main(int count, char **words) {
    if (count < 4) fail_usage("see the top of %s", __FILE__);
    if (same(words[1], "gradient")) export_gradient(words[2], words[3], words + 4, count - 4);
    if (same(words[1], "of")) print_logits((Model[]){open_model(words[2], false).model}, words + 3, count - 3);
    if (is_one_of(words[1], "of|gradient")) return 0;

    Shape shape = use_variant(format("%s heads=3 width=36 ffn=50 context=128 vocab=257", words[2]), "");
    LanguageModel lm = {probe_model(shape), byte_tokenizer()};
    const Family *family = family_for(shape);
    if (same(words[1], "own")) print_logits(&lm.model, words + 3, count - 3);
    if (same(words[1], "random")) {
        export_huggingface(&lm, family, words[3], false);
        if (!gguf_obstacle(&lm, family)) export_gguf(&lm, family, words[4], false);
    }
    if (same(words[1], "probe")) {
        lm.model = probe_model(probe_shape(family));
        export_huggingface(&lm, family, words[3], false);
        printf("%.6f", build_of(family)->loss);
        for (long t = 0; t <= lm.model.shape.context; t++) printf(" %d", (int)(scramble(t + 1) % lm.model.shape.vocab));
    }
    return 0;
}
