// A model's Shape: its sizes, and the flavour of each operation. All of it is saved with the model.
#pragma once
#include "../lib/base/options.h"

// A row gives a field of Shape and its option: name, type, default, least, most, the commands that take it, the value's
// name in the help (or its choices), and the help. A row for no command has no flag; models from elsewhere need those.
// A file from before a row was added gets its default.
// clang-format off
#define SHAPE_OPTIONS(X) \
    X(layers, long, "4", 1, 1024, STEP, "N", "blocks") \
    X(heads, long, "4", 1, 1024, STEP, "N", "attention heads; they must divide the width") \
    X(width, long, "128", 1, 65536, STEP, "N", "numbers in each token's vector") \
    X(ffn, long, NULL, 0, 1 << 20, STEP, "N", "the FFN's hidden size, or 0 (default 4 x width; 8/3 with swiglu)") \
    X(context, long, "64", 1, 1 << 24, STEP | EVAL, "N", "tokens in a sequence") \
    X(window, long, "0", 0, 1 << 24, STEP | EVAL, "N", "tokens that attention sees; 0 is all") \
    X(vocab, long, NULL, 1, 1 << 22, STEP | TOKENIZE, "N", "learns a BPE of N ids from the text; 257 is plain bytes") \
    X(kv_heads, long, NULL, 1, 1024, STEP, "N", "heads of keys and values; 1 is multi-query (default: all)") \
    X(norm, Choice, "layer", 0, 0, STEP, "layer|rms", "LayerNorm, or RMSNorm, which leaves the mean in") \
    X(activation, Choice, "gelu", 0, 0, STEP, "gelu|relu2|swiglu", "the FFN's; relu2 is the squared ReLU") \
    X(bias, Choice, "all", 0, 0, STEP, "all|ffn|none", "biases in all but the head, in all but attention, or nowhere") \
    X(head, Choice, "tied", 0, 0, STEP, "tied|untied", "whether the logits come from the embedding's own table") \
    X(conv, long, "0", 0, 64, STEP, "N", "taps of a causal convolution after each block's norms") \
    X(ngrams, long, "1", 1, 8, STEP, "N", "adds hashed embeddings of the last 2 to N tokens") \
    X(ngram_rows, long, NULL, 0, 1 << 24, STEP, "N", "rows in each of their tables (default: sized to the text)") \
    X(match, long, "0", 0, 16, STEP, "N", "adds an embedding of what followed the last 1 to N tokens before") \
    X(pointer, long, "0", 0, 1, STEP, "N", "1 lets the model copy the token that --match finds") \
    X(head_size, long, NULL, 1, 65536, 0, "N", "numbers in each head") \
    X(rotated, long, NULL, 0, 65536, 0, "N", "those of them that RoPE turns") \
    X(rotary_base, double, "10000", 1, 1e12, 0, "X", "RoPE's slowest frequency is about 1 / this") \
    X(norm_epsilon, double, "1e-5", 1e-30, 1, 0, "X", "added to a norm's variance") \
    X(exact_gelu, long, "0", 0, 1, 0, "N", "1 for GELU by erf, 0 by tanh") \
    X(sinusoid_amplitude, double, "0.1", 0, 1e6, 0, "X", "of sinusoidal positions; see new_amplitude() in model.h")
// clang-format on

// The values of the choices above, in their order.
enum { LAYER_NORM, RMS_NORM };
enum { GELU, RELU2, SWIGLU };
enum { ALL_BIASES, FFN_BIASES, NO_BIASES };
enum { TIED, UNTIED };

typedef struct {
    SHAPE_OPTIONS(OPTION_FIELD)
} Shape;
