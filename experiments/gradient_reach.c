// How much of the gradient of one prediction's loss reaches the embedding k places before the latest token, as a share
// of what reaches that token's own. It takes a trained model: a new one's blocks pass nothing between positions.
// Prints lines of "k|log10 of the share".
#include "driver.h"

enum { SEQUENCES = 128 };

int main(int count, char **words) {
    begin_driver(count == 3, "gradient_reach RUN TEXT");
    LanguageModel lm = open_model(words[1], true);
    const Model *m = &lm.model;
    Tokens text = read_tokens(&lm, words[2]);
    long context = m->shape.context;
    Pass p = new_pass(&lasting, m, SEQUENCES, context, true);
    for (long s = 0; s < SEQUENCES; s++) set_sequence(&p, s, &text, (text.count - context) * s / SEQUENCES);
    forward(m, &p);
    cross_entropy(m, &p, 1);
    for (long s = 0; s < SEQUENCES; s++) clear(rows(p.d->normed, s * context, context - 1)); // all but the last loss
    backward(m, &p);

    double *lengths = allocate(context, sizeof *lengths);
    for (long t = 0; t < token_count(&p); t++) {
        double squares = 0; // in a float, the square of a vanishing gradient would be zero
        for (long i = 0; i < m->shape.width; i++) squares += pow(row(p.d->x, t)[i], 2);
        lengths[context - 1 - t % context] += sqrt(squares);
    }
    for (long k = 1; k <= context; k *= 2)
        printf("%ld|%.4f\n", MIN(k, context - 1), log10(fmax(lengths[MIN(k, context - 1)] / lengths[0], 1e-38)));
    free(lengths);
    return 0;
}
