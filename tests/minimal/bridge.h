// What tests/minimal_test.c may ask of minimal.c. The two programs share many names, so they are compiled apart.
#pragma once
#include <stdbool.h>

// No size equals another, and none is a multiple of the 8 rows that matmul() takes together.
enum { TEST_LAYERS = 2, TEST_HEADS = 3, TEST_WIDTH = 18, TEST_CONTEXT = 7, TEST_BATCH = 5, TEST_VOCAB = 29 };

typedef struct {
    const char *name;
    int rows, columns;
    float **value, **grad;
} MinimalTensor;

int minimal_create(bool sequential, bool sinusoidal); // returns the number of tensors
MinimalTensor minimal_tensor(int index);
double minimal_gradient(const unsigned char *tokens, const unsigned char *targets); // returns the loss
void minimal_update(int step, int steps);
double minimal_mean_loss(const unsigned char *text, int size);
