// `make gradcheck-minimal`: checks backward() in minimal.c, or in an edited copy, against finite differences.
// It finds the tensors in `parameters`, so whatever an edit makes with parameter() is checked too.
#ifdef SWITCHES_VARY // the linters take the switches as variables, to see every branch
static int BLOCK, POS;
#endif

// The file is compiled with doubles in place of floats, so that rounding cannot hide an error. libc's headers come
// first, to keep that from them.
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

// The functions that minimal.c uses, and those that an edit is likely to.
#define cosf cos
#define coshf cosh
#define erff erf
#define erfcf erfc
#define expf exp
#define exp2f exp2
#define expm1f expm1
#define fabsf fabs
#define fmaf fma
#define fmaxf fmax
#define fminf fmin
#define hypotf hypot
#define logf log
#define log1pf log1p
#define log2f log2
#define powf pow
#define sinf sin
#define sinhf sinh
#define sqrtf sqrt
#define tanf tan
#define atanf atan
#define tanhf tanh

#ifndef MINIMAL
#define MINIMAL "../../minimal.c"
#endif

#ifdef __clang__
#pragma clang diagnostic ignored "-Wkeyword-macro"
#endif
#define float double
#define main minimal_main
#include MINIMAL
#undef main
#undef float

enum { TOKENS = CONTEXT + CONTEXT / 8 }; // one sequence, and the start of a second
enum { TRIES = 3, MOST_SHOWN = 4 };
static const double STEP = 1e-5, TOLERANCE = 1e-5, ROUNDING = 1e-8;
static unsigned char some_tokens[TOKENS + 1];

// An edit may draw random numbers, as dropout does. It gets the same ones every time.
static double loss_now(void) {
    srand(1);
    forward(some_tokens, TOKENS);
    return cross_entropy(logits, some_tokens + 1);
}

// Adds `distance` times a random direction of length about 1, and returns the gradient's part along that direction.
static double move_along(Tensor w, unsigned direction, double distance) {
    double slope = 0, scale = 1 / sqrt((double)w.rows * w.columns);
    srand(direction);
    for (int i = 0; i < w.rows; i++)
        for (int j = 0; j < w.columns; j++) {
            double share = scale * noise();
            w.value[i][j] += distance * share;
            slope += w.grad[i][j] * share;
        }
    return slope;
}

typedef struct {
    double predicted, measured;
} Slopes;

static Slopes slopes_along(Tensor w, unsigned direction) {
    double predicted = move_along(w, direction, STEP);
    double above = loss_now();
    move_along(w, direction, -2 * STEP);
    double below = loss_now();
    move_along(w, direction, STEP);
    return (Slopes){predicted, (above - below) / (2 * STEP)};
}

static int slopes_agree(Slopes s) { return fabs(s.predicted - s.measured) <= TOLERANCE * fabs(s.measured) + ROUNDING; }

// Every layer uses the same names, so a tensor's layer is the number of its namesakes before it.
static void print_name(int index) {
    int before = 0, namesakes = 0;
    for (int i = 0; i < parameter_count; i++) {
        if (i == index || strcmp(parameters[i].name, parameters[index].name) != 0) continue;
        namesakes++;
        before += i < index;
    }
    if (namesakes) printf("%s of layer %d", parameters[index].name, before);
    else printf("%s", parameters[index].name);
}

int main(void) {
    // A new model has zeros, which would hide every gradient below them.
    create_model();
    for (const Tensor *w = parameters; w < parameters + parameter_count; w++)
        for (int i = 0; i < w->rows; i++)
            for (int j = 0; j < w->columns; j++) w->value[i][j] += noise() * (w->rows > 1 ? 1 / sqrt(w->columns) : 0.2);
    for (int t = 0; t <= TOKENS; t++) some_tokens[t] = (unsigned char)(uniform() * VOCAB);

    loss_now();
    backward(some_tokens, some_tokens + 1);

    // From the top of the model down, as backward goes. A step may cross a kink, such as ReLU's, by chance, so a tensor
    // is wrong only if it is so in several directions.
    int wrong = 0;
    for (int i = parameter_count - 1; i >= 0 && wrong < MOST_SHOWN; i--) {
        Slopes s = slopes_along(parameters[i], 2);
        for (int again = 1; again < TRIES && !slopes_agree(s); again++) s = slopes_along(parameters[i], 2 + again);
        if (slopes_agree(s)) continue;

        wrong++;
        printf("WRONG ");
        print_name(i);
        printf(": backward gives a slope of %.6g, but the loss has %.6g\n", s.predicted, s.measured);
    }

    if (!wrong) printf("The gradients of all %d tensors are right.\n", parameter_count);
    else puts("An error spreads down the model, so look where the first of these is used, and just above it.");
    return wrong != 0;
}
