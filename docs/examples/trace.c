// Prints the numbers of docs/trace.md: one step of minimal.c on a model that is small enough for a pencil.
#define OWN_SIZES
enum { VOCAB = 3, CONTEXT = 2, BATCH = 1, LAYERS = 1, WIDTH = 4, HEADS = 1, HEAD_SIZE = 4, FFN = 2 };

#undef BLOCK
#undef POS
#define POS (-1) // neither scheme: no positions
#define main minimal_main
#include "../../minimal.c"
#undef main

// The text is "abc". The spare room is for clang-tidy, which cannot tell that the loops stop after two tokens.
static const unsigned char TEXT[8] = {0, 1, 2};

static void show(const char *name, float **m, int rows, int columns) {
    for (int i = 0; i < rows; i++) {
        printf("%-14s", i ? "" : name);
        for (int j = 0; j < columns; j++) printf("%7.2f", round(100.0 * m[i][j]) / 100 + 0.0); // never -0.00
        putchar('\n');
    }
}

static void show_value(const char *name, Tensor x) { show(name, x.value, x.rows, x.columns); }
static void show_grad(const char *name, Tensor x) { show(name, x.grad, x.rows, x.columns); }

static void set(const char *name, Tensor w, const float *values) {
    for (int i = 0; i < w.rows; i++)
        for (int j = 0; j < w.columns; j++) w.value[i][j] = values[i * w.columns + j];
    show_value(name, w);
}

static void choose_weights(const Layer *l) {
    for (int i = 0; i < 3 * WIDTH; i++)
        for (int j = 0; j < WIDTH; j++) l->w_qkv.value[i][j] = i % WIDTH == j;
    for (int i = 0; i < WIDTH; i++) l->w_out.value[i][i] = 0.5f;
    set("embedding", embedding, (float[]){1, 0, 0, -1, 0, 1, 0, -1, 0, 0, 1, -1});
    set("w_up", l->w_up, (float[]){1, 0, 0, 0, 0, 1, 0, 0});
    set("w_down", l->w_down, (float[]){0, 0, 1, 0, 0, 1, 0, 0});
}

static void show_block(const Layer *l) {
    show_value("stream[0]", stream[0]);
    show_value("normed", l->normed);

    float **scores = new_matrix(CONTEXT, CONTEXT), **p = new_matrix(CONTEXT, CONTEXT);
    for (int t = 0; t < CONTEXT; t++) {
        for (int s = 0; s < CONTEXT; s++) scores[t][s] = dot(&l->qkv.value[t][Q], &l->qkv.value[s][K], WIDTH) / 2;
        attention_probabilities(p[t], l->qkv, 0, 0, t);
    }
    show("scores", scores, CONTEXT, CONTEXT);
    show("p", p, CONTEXT, CONTEXT);
    show_value("mixed", l->mixed);

    show_value("up", l->up);
    show_value("hidden", l->hidden);
    show_value("stream[1]", stream[1]);
}

static void show_loss(void) {
    show_value("top", top);
    show_value("logits", logits);

    float **p = new_matrix(CONTEXT, VOCAB), **losses = new_matrix(1, CONTEXT);
    for (int t = 0; t < CONTEXT; t++) {
        softmax(p[t], logits.value[t], VOCAB);
        losses[0][t] = -logf(p[t][TEXT[t + 1]]);
    }
    show("probabilities", p, CONTEXT, VOCAB);
    show("losses", losses, 1, CONTEXT);
    printf("loss          %7.3f\n", cross_entropy(logits, TEXT + 1));
}

static double loss_with(float *weight, float value) {
    float before = *weight;
    *weight = value;
    forward(TEXT, CONTEXT);
    *weight = before;
    return cross_entropy(logits, TEXT + 1);
}

int main(void) {
    create_model();
    choose_weights(layers);
    forward(TEXT, CONTEXT);
    show_block(layers);
    show_loss();

    Tensor w_down = layers[0].w_down;
    backward(TEXT, TEXT + 1);
    show_grad("d_logits", logits);
    show_grad("d_top", top);
    show_grad("d_stream[1]", stream[1]);
    show_grad("d_w_down", w_down);

    float *weight = &w_down.value[2][1];
    double below = loss_with(weight, 0.99f), above = loss_with(weight, 1.01f);
    printf("loss at 0.99  %7.4f\nloss at 1.01  %7.4f\nslope         %7.2f\n", below, above, (above - below) / 0.02);

    for (int i = 0; i < parameter_count; i++) adamw(parameters[i], 1, 0.1f, 1);
    printf("mean          %7.3f\nsquare        %7.4f\n", w_down.mean[2][1], w_down.square[2][1]);
    printf("new weight    %7.2f\nnew loss      %7.2f\n", *weight, loss_with(weight, *weight));
    return 0;
}
