// Every command, option and preset, and a model's Shape. One row gives an option's field, flag, default, range, help
// line and saved value. A file from before a row was added gets its default.
#pragma once
#include "base.h"
#include <stddef.h>

#define VERSION "0.2.0"

enum { TRAIN = 1, RESUME = 2, SAMPLE = 4, EVAL = 8, TOKENIZE = 16, EXPORT = 32, COMPARE = 64, BENCH = 128 };
enum { CHAT = 256, WRITING = SAMPLE | CHAT, WORKING = TRAIN | RESUME | WRITING | EVAL | TOKENIZE | BENCH };
enum { SAVED = 512, RECIPE = TRAIN | SAVED, STEP = RECIPE | BENCH }; // a run folder keeps the options marked SAVED
enum { MANY = 1 << 30 };

// clang-format off
static const struct Command {
    int id;
    const char *name, *arguments;
    long least, most; // arguments
    const char *help;
} commands[] = {
    {TRAIN,    "",         "TEXT...",       1, MANY, "train on files, folders, or - for standard input"},
    {RESUME,   "resume",   "RUN [TEXT...]", 1, MANY, "go on with a run; give the text if it moved or came from a pipe"},
    {SAMPLE,   "sample",   "MODEL",         1, 1,    "write text"},
    {CHAT,     "chat",     "MODEL",         1, 1,    "talk with a model that was trained on conversations"},
    {EVAL,     "eval",     "MODEL TEXT...", 2, MANY, "measure the loss over the whole of a text"},
    {TOKENIZE, "tokenize", "TEXT...",       1, MANY, "print a text's token ids"},
    {EXPORT,   "export",   "MODEL",         1, 1,    "write a model for transformers or llama.cpp"},
    {COMPARE,  "compare",  "RUN...",        1, MANY, "compare runs, or a folder's, with error bars over their seeds"},
    {BENCH,    "bench",    "",              0, 0,    "time real training steps on random tokens"},
};

// field, type, default, least, most, commands, value's name in the help (or its choices), help
// The first table is saved with a model. A row for no command has no flag: it is there for models from elsewhere.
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
    X(head_size, long, NULL, 1, 65536, 0, "N", "numbers in each head") \
    X(rotated, long, NULL, 0, 65536, 0, "N", "those of them that RoPE turns") \
    X(rotary_base, double, "10000", 1, 1e12, 0, "X", "RoPE's slowest frequency is about 1 / this") \
    X(norm_epsilon, double, "1e-5", 1e-30, 1, 0, "X", "added to a norm's variance") \
    X(exact_gelu, long, "0", 0, 1, 0, "N", "1 for GELU by erf, 0 by tanh")

#define OTHER_OPTIONS(X) \
    X(preset, String, "minute", 0, 0, TRAIN | BENCH, "auto|minute|coffee|night|sprint|record", \
      "auto fits everything to the text, the machine and --minutes (default 1); the others are fixed recipes") \
    X(rotary_share, double, "1", 0, 1, STEP, "X", "of each head, that rotary positions turn") \
    X(like, String, NULL, 0, 0, TRAIN | BENCH, "gptj|palm|llama", "takes the shape options from that model") \
    X(batch, long, "12", 1, 1 << 20, STEP, "N", "sequences in a batch") \
    X(accumulate, long, "1", 1, 65536, STEP, "N", "batches in a step") \
    X(steps, long, "2000", 1, 1e9, RECIPE | RESUME | BENCH, "N", "steps in all") \
    X(minutes, double, NULL, 1e-4, 1e6, RECIPE | RESUME, "M", "minutes in all, in place of --steps") \
    X(optimizer, Choice, "adamw", 0, 0, STEP, "adamw|muon", "how gradients become updates") \
    X(muon_rounds, long, "5", 1, 20, STEP, "N", "of Newton-Schulz, in each step of Muon") \
    X(lr, double, NULL, 1e-12, 1e30, RECIPE, "X", "peak learning rate (default: to suit the width and optimizer)") \
    X(warmup, long, NULL, 0, 1e9, RECIPE, "N", "steps over which the rate rises (default: a tenth of the run)") \
    X(cooldown, double, "0.5", 0, 1, RECIPE, "X", "share of the run over which the rate falls to zero") \
    X(beta2, double, "0.95", 0, 0.99999, RECIPE, "X", "AdamW's memory of squared gradients") \
    X(weight_decay, double, "0.1", 0, 100, RECIPE, "X", "pull of the matrices towards zero") \
    X(clip, double, "1", 0, 1e9, RECIPE, "X", "largest gradient norm; 0 is no limit") \
    X(dropout, double, NULL, 0, 0.99, STEP, "X", "share of activations dropped (default 0; 0.1 past 10 passes)") \
    X(ngram_lr, double, NULL, 1e-12, 1e30, STEP, "X", "the tables' peak rate (default: lower as the text repeats)") \
    X(ngram_dropout, double, NULL, 0, 0.99, STEP, "X", "share of their rows dropped (default: more as it repeats)") \
    X(seed, long, "1", 0, 9e15, RECIPE | WRITING, "N", "the same seed gives the same result") \
    X(precision, Choice, "auto", 0, 0, STEP, "fp32|bf16|int16|int8|auto", \
      "of the products in matmuls; auto is the fastest on this CPU that loses nothing") \
    X(val, String, NULL, 0, 0, TRAIN | RESUME, "TEXT", "held-out text, in place of a tenth of the text") \
    X(tokenizer, String, NULL, 0, 0, TRAIN | TOKENIZE, "PATH", "a byte-level BPE to use (default: bytes)") \
    X(split, Choice, "end", 0, 0, RECIPE, "end|spread", "whether that tenth is the last, or comes from all over") \
    X(text_share, double, "1", 1e-9, 1, RECIPE, "X", "of the rest that is trained on, taken from all over") \
    X(field, String, NULL, 0, 0, RECIPE | EVAL | TOKENIZE, "NAME", \
      "the column or JSON field with the text; A,B joins two (default: text, or else a conversation)") \
    X(lines, bool, NULL, 0, 0, RECIPE | EVAL | TOKENIZE, "", "each line is a document") \
    X(raw, bool, NULL, 0, 0, RECIPE | EVAL | TOKENIZE | SAMPLE, "", "take bytes exactly as they are") \
    X(decode, bool, NULL, 0, 0, TOKENIZE, "", "turn ids back into text") \
    X(out, String, NULL, 0, 0, TRAIN | TOKENIZE, "PATH", "the run folder (default: new in runs/), or the tokenizer") \
    X(label, String, NULL, 0, 0, RECIPE, "NAME", "the run's name in tables and pictures") \
    X(init, String, NULL, 0, 0, RECIPE, "MODEL", "start from this model's weights") \
    X(eval_every, long, NULL, 1, 1e9, RECIPE, "N", "steps between evaluations (default: a tenth, from 10 to 500)") \
    X(sample_every, long, "0", 0, 1e9, RECIPE | RESUME, "N", "steps between samples; 0 is only at the end") \
    X(save_every, long, "0", 0, 1e9, RECIPE | RESUME, "N", "steps between saves, besides one in two minutes") \
    X(prompt, String, NULL, 0, 0, SAMPLE, "TEXT", "the text to go on from") \
    X(prompt_file, String, NULL, 0, 0, SAMPLE, "FILE", "the same from a file; - is standard input") \
    X(interactive, bool, NULL, 0, 0, SAMPLE, "", "go on from each line that is typed") \
    X(system, String, NULL, 0, 0, CHAT, "TEXT", "the system turn (default: the model's own, if it has one)") \
    X(count, long, "1", 1, 1e9, SAMPLE, "N", "samples") \
    X(tokens, long, "500", 0, 1e9, WRITING, "N", "the most tokens to write") \
    X(temperature, double, "0.8", 0, 1000, WRITING, "X", "0 always takes the likeliest token") \
    X(top_k, long, "0", 0, 9e15, WRITING, "N", "choose among the N likeliest tokens; 0 is all") \
    X(top_p, double, "1", 1e-12, 1, WRITING, "X", "choose among the likeliest tokens that add up to X") \
    X(min_p, double, "0", 0, 1, WRITING, "X", "choose among tokens at least X times as likely as the likeliest") \
    X(repeat_penalty, double, "1", 0.01, 100, WRITING, "X", "lowers the logits of the last 64 tokens by this factor") \
    X(stop, String, NULL, 0, 0, WRITING, "TEXT", "end just before this text") \
    X(draft, String, NULL, 0, 0, WRITING, "MODEL", "a smaller model that proposes tokens, for speed") \
    X(next, bool, NULL, 0, 0, SAMPLE, "", "list the ten likeliest next tokens, and write nothing") \
    X(per_token, String, NULL, 0, 0, EVAL, "FILE", "write each token and its loss, as CSV") \
    X(attention, String, NULL, 0, 0, SAMPLE, "FILE", "draw each head's attention over the prompt, as SVG") \
    X(hf, String, NULL, 0, 0, EXPORT, "FOLDER", "write a Hugging Face folder") \
    X(gguf, String, NULL, 0, 0, EXPORT, "FILE", "write a GGUF file") \
    X(best_over, String, NULL, 0, 0, COMPARE, "OPTION", "take each group at its own best value of this, such as lr") \
    X(scaling, bool, NULL, 0, 0, COMPARE, "", "fit a scaling law to runs of several sizes and lengths") \
    X(csv, bool, NULL, 0, 0, COMPARE, "", "print CSV") \
    X(svg, String, NULL, 0, 0, COMPARE, "FILE", "draw the curves") \
    X(profile, bool, NULL, 0, 0, BENCH, "", "show the time of each kind of operation") \
    X(json, bool, NULL, 0, 0, SAMPLE | EVAL | COMPARE | BENCH, "", "print JSON") \
    X(threads, long, NULL, 1, 1024, WORKING, "N", "threads (default: one for each core)")

// What each preset changes from the defaults above. An option on the command line wins over both.
static const struct Preset {
    const char *name, *options;
} presets[] = {
    {"minute", ""},
    {"auto",   "optimizer=muon muon_rounds=3 cooldown=0.8 norm=rms activation=relu2 bias=none head=untied "
               "split=spread"}, // lib/run/auto.h chooses the rest
    {"coffee", "layers=4 width=192 heads=6 context=128 batch=16 steps=2600 vocab=2048 optimizer=muon cooldown=0.8"},
    {"night",  "layers=6 width=384 heads=6 context=256 batch=16 steps=5000 vocab=4096 optimizer=muon cooldown=0.8"},
    {"sprint", "layers=1 width=64 heads=2 context=16 batch=64 steps=200 vocab=1024 optimizer=muon lr=0.03 warmup=10 "
               "cooldown=0.8 weight_decay=0.02 eval_every=100"},
    {"record", "layers=3 context=128 batch=16 steps=1500 vocab=1024 optimizer=muon lr=0.015 warmup=30 cooldown=0.8 "
               "weight_decay=0.2 dropout=0.15"},
};

// --like. An option on the command line wins here too.
static const struct Likeness {
    const char *name, *block, *options;
} likenesses[] = {
    {"gptj",  "parallel",   "norm=layer activation=gelu bias=ffn head=untied rotary_share=0.25"},
    {"palm",  "parallel",   "norm=layer activation=swiglu bias=none head=tied kv_heads=1"},
    {"llama", "sequential", "norm=rms activation=swiglu bias=none head=untied"},
};
// clang-format on

typedef const char *String;
typedef long Choice; // a place among a row's choices:
enum { LAYER_NORM, RMS_NORM };
enum { GELU, RELU2, SWIGLU };
enum { ALL_BIASES, FFN_BIASES, NO_BIASES };
enum { TIED, UNTIED };
enum { ADAMW, MUON };
enum { SPLIT_END, SPLIT_SPREAD };

#define FIELD(name, type, ...) type name;
typedef struct {
    SHAPE_OPTIONS(FIELD)
} Shape;

typedef struct {
    union { // o.layers is o.shape.layers
        Shape shape;
        struct {
            SHAPE_OPTIONS(FIELD)
        };
    };
    OTHER_OPTIONS(FIELD)
#define WAS_GIVEN(name, ...) bool name;
    struct {
        SHAPE_OPTIONS(WAS_GIVEN) OTHER_OPTIONS(WAS_GIVEN)
    } given; // by the user, the preset or a saved run, rather than by default

    int command;
    const char **arguments; // what is neither the command nor an option
    long argument_count;
} Options;

// RoPE turns whole pairs, and at least one.
static long rotated_for(long head_size, double share) {
    if (share == 1) return head_size;
    long pairs = (long)((double)head_size * share / 2 + 1e-9);
    return share ? MIN(head_size, 2 * MAX(1, pairs)) : 0;
}

// Fills in the sizes that were left out, which follow from the others.
static Shape complete_shape(const Options *o) {
    Shape s = o->shape;
    if (!s.vocab) s.vocab = 257;
    if (!s.ffn && !o->given.ffn) // three matrices of 8/3 weigh as much as two of 4
        s.ffn = s.activation == SWIGLU ? 32 * MAX(1, lround((double)s.width * 8 / 3 / 32)) : 4 * s.width;
    if (s.ngrams == 1) s.ngram_rows = 0;
    if (s.ngrams > 1 && !s.ngram_rows) s.ngram_rows = 1 << 16;
    if (!s.kv_heads) s.kv_heads = s.heads;
    if (!s.head_size) s.head_size = s.width / s.heads;
    if (!s.rotated && !o->given.rotated) s.rotated = rotated_for(s.head_size, o->rotary_share);
    return s;
}
