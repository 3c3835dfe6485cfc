// minimal.c at small sizes, with its two switches as variables, so that one build has all four variants.
#include "bridge.h"

#define OWN_SIZES
enum { VOCAB = TEST_VOCAB, CONTEXT = TEST_CONTEXT, BATCH = TEST_BATCH, LAYERS = TEST_LAYERS };
enum { WIDTH = TEST_WIDTH, HEADS = TEST_HEADS, HEAD_SIZE = WIDTH / HEADS, FFN = 4 * WIDTH };

static int chosen_block, chosen_positions;
#undef BLOCK
#undef POS
#define BLOCK chosen_block
#define POS chosen_positions
#define main minimal_main
#include "../../minimal.c"

int minimal_create(bool sequential, bool sinusoidal) {
    chosen_block = sequential ? SEQUENTIAL : PARALLEL;
    chosen_positions = sinusoidal ? SINUSOIDAL : ROTARY;
    parameter_count = 0;
    memset(layers, 0, sizeof layers);
    create_model();
    return parameter_count;
}

MinimalTensor minimal_tensor(int index) {
    Tensor w = parameters[index];
    return (MinimalTensor){w.name, w.rows, w.columns, w.value, w.grad};
}

double minimal_gradient(const unsigned char *tokens, const unsigned char *targets) {
    forward(tokens, BATCH * CONTEXT);
    backward(tokens, targets);
    return cross_entropy(logits, targets);
}

void minimal_update(int step, int steps) { update(step, learning_rate(step, steps)); }

double minimal_mean_loss(const unsigned char *text, int size) { return mean_loss(text, size); }
