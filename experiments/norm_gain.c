// How much the loss rises when one norm's gain is halved or doubled after training: the mean over the layers.
// Prints lines of "which norm|factor|rise".
#include "driver.h"

enum { WINDOWS = 256, FIRST_NORM = 1, FFN_NORM = 2 };

// Powers of two, so that scaling back restores every bit.
static void scale_gains(const Layer *layer, int norms, real factor) {
    for (long i = 0; i < layer->norm.gain.value.columns; i++) {
        if (norms & FIRST_NORM) layer->norm.gain.value.data[i] *= factor;
        if (norms & FFN_NORM) layer->ffn_norm.gain.value.data[i] *= factor;
    }
}

int main(int count, char **words) {
    begin_driver(count == 3, "norm_gain RUN TEXT");
    LanguageModel lm = open_model(words[1], false);
    const Model *m = &lm.model;
    Tokens text = read_tokens(&lm, words[2]);
    Pass pass = new_pass(&lasting, m, 16, m->shape.context, false);
    double before = score_text(&lm, pass, &text, pass.length, WINDOWS, NULL).loss;
    const char *names[] = {"", BLOCK == PARALLEL ? "the shared norm" : "attention's norm", "the FFN's norm",
                           "both norms"};
    for (int norms = FIRST_NORM; norms <= (BLOCK == PARALLEL ? FIRST_NORM : FIRST_NORM | FFN_NORM); norms++)
        for (int doubled = 0; doubled < 2; doubled++) {
            real factor = doubled ? 2 : 0.5f;
            double rise = 0;
            for (const Layer *layer = m->layers; layer < m->layers + m->shape.layers; layer++) {
                scale_gains(layer, norms, factor);
                rise += score_text(&lm, pass, &text, pass.length, WINDOWS, NULL).loss - before;
                scale_gains(layer, norms, 1 / factor);
            }
            printf("%s|gain %s|%.6f\n", names[norms], doubled ? "doubled" : "halved", rise / (double)m->shape.layers);
        }
    return 0;
}
