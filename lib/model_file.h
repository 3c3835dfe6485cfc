// A model on disk: its tensors, with its shape, its switches and a format version in the metadata.
#pragma once
#include "arguments.h"
#include "formats/safetensors.h"
#include "score.h"
#include "text/tokenizer_files.h"

enum { FORMAT_VERSION = 1 };
static const char MODEL_FILE[] = "model.safetensors", STATE_FILE[] = "state.safetensors";
static const char TOKENIZER_FILE[] = "tokenizer.json", CONFIG_FILE[] = "config.json";

// A model with all that it takes to read and write text.
typedef struct {
    Model model;
    Tokenizer tokenizer;
    int start_token; // what an empty prompt stands for
} LanguageModel;

// What a model of this shape, with one pass of this size, would take.
static double bytes_needed(Shape shape, long sequences, long context, Purpose purpose) {
    matrix_memory.measuring = true, matrix_memory.bytes = 0;
    Model m = new_model(shape, purpose == TRAINING);
    if (purpose == TRAINING) matrix_memory.bytes *= 2; // AdamW's two averages
    Pass p = new_pass(&m, sequences, context, purpose);
    matrix_memory.measuring = false;
    free(m.layers), free(m.tensors), free(p.layers);
    return matrix_memory.bytes + (double)thread_count() * (1e6 + 1024 * (double)context);
}

static char *describe_bytes(double bytes) {
    return bytes < 1e9 ? format("%.0f MB", ceil(bytes / 1e6)) : format("%.1f GB", bytes / 1e9);
}

static void require_memory(double bytes, const char *what, const char *cure) {
    const char *needed = describe_bytes(bytes), *there = describe_bytes(memory_limit());
    if (bytes > memory_limit()) fail("%s needs about %s of memory, and there is %s; %s", what, needed, there, cure);
}

static Pass probe_pass; // kept, because a matrix is never freed

// The loss on a few fixed tokens. A build that gets another from the same weights computes another function.
static double probe_loss(const Model *m) {
    Pass p = probe_pass;
    if (!p.layers || memcmp(&p.shape, &m->shape, offsetof(Shape, exact_gelu)) != 0)
        p = probe_pass = new_pass(m, 1, MIN(16, m->shape.context), EVALUATING);
    p.shape = m->shape;
    for (long t = 0; t < p.length; t++) {
        p.tokens[t] = (int)(scramble(t + 1) % m->shape.vocab);
        p.targets[t] = (int)(scramble(t + 2) % m->shape.vocab);
    }
    IN_FP32;
    forward(m, &p);
    return cross_entropy(m, &p, 0) / (double)p.length;
}

// field, type, least, most, and its keys in GPT-2, GPT-NeoX and GGUF, or NULL if it takes more than a new name
#define SHAPE_FIELDS(X)                                                                                                \
    X(layers, long, 1, 1024, "n_layer", "num_hidden_layers", "block_count")                                            \
    X(heads, long, 1, 1024, "n_head", "num_attention_heads", "attention.head_count")                                   \
    X(width, long, 1, 65536, "n_embd", "hidden_size", "embedding_length")                                              \
    X(ffn, long, 1, 1 << 20, "n_inner", "intermediate_size", "feed_forward_length")                                    \
    X(context, long, 1, 1 << 24, "n_positions", "max_position_embeddings", "context_length")                           \
    X(vocab, long, 1, 1 << 22, "vocab_size", "vocab_size", "vocab_size")                                               \
    X(window, long, 0, 1 << 24, NULL)                                                                                  \
    X(rotated, long, 0, 65536, NULL)                                                                                   \
    X(rotary_base, double, 1, 1e12, NULL)                                                                              \
    X(norm_epsilon, double, 1e-30, 1, "layer_norm_epsilon", "layer_norm_eps", "attention.layer_norm_epsilon")          \
    X(exact_gelu, bool, 0, 1, NULL)                                                                                    \
    X(untied_head, bool, 0, 1, NULL)

static void add_number(Bytes *metadata, const char *key, double x) { add_metadata(metadata, key, exact_number(x)); }
static char *hexadecimal(uint64_t number) { return format("%016llx", (unsigned long long)number); }

static const char *saved_text(const TensorFile *file, const char *key) {
    const char *text = json_string(file->metadata, key, NULL);
    if (!text) fail_damaged(file, "its metadata has no %s", key);
    return text;
}

static double saved_number(const TensorFile *file, const char *key, double least, double most) {
    double number = parse_number(saved_text(file, key));
    if (!is_within(number, least, most)) fail_damaged(file, "its %s is out of range", key);
    return number;
}

static Shape saved_shape(const TensorFile *file) {
    Shape s = {0};
#define READ_FIELD(name, type, least, most, ...) s.name = (type)saved_number(file, #name, least, most);
    SHAPE_FIELDS(READ_FIELD)
    if (s.width % s.heads || s.rotated > s.width / s.heads) fail_damaged(file, "%s", "its heads do not fit its width");
    return s;
}

// Opens one of our own files, whatever its switches.
static TensorFile open_saved(const char *folder, const char *name) {
    if (!exists(folder)) fail("there is no folder %s", folder);
    if (!is_folder(folder)) fail("%s is a file; give the folder that holds the model", folder);
    if (!exists(in_folder(folder, name))) fail("%s is not a run folder: it has no %s", folder, name);
    TensorFile file = open_tensors(in_folder(folder, name));
    double version = saved_number(&file, "format_version", 1, INFINITY);
    if (version > FORMAT_VERSION)
        fail("%s has format version %g: it needs a newer train.c, or is damaged", file.path, version);
    return file;
}

static LanguageModel read_saved_model(const TensorFile *file, const char *folder, bool training) {
    const char *wanted = saved_text(file, "switches");
    if (!same(wanted, describe_switches())) verify_checksum(file), require_switches(wanted, folder);
    Shape shape = saved_shape(file);
    require_memory(bytes_needed(shape, 1, 1, training ? TRAINING : EVALUATING), folder, "use a larger machine");
    LanguageModel lm = {.model = new_model(shape, training)};
    for (Tensor *t = lm.model.tensors; t < lm.model.tensors + lm.model.tensor_count; t++)
        read_tensor(file, t->name, t->value);
    verify_checksum(file);

    lm.start_token = (int)saved_number(file, "start_token", 0, (double)shape.vocab - 1);
    lm.tokenizer = load_tokenizer(in_folder(folder, TOKENIZER_FILE));
    if (lm.tokenizer.size > shape.vocab ||
        !same(hexadecimal(tokenizer_checksum(&lm.tokenizer)), saved_text(file, "tokenizer_checksum")))
        fail("%s is damaged, or not the tokenizer that the model was trained with (it has %ld ids, the model %ld)",
             in_folder(folder, TOKENIZER_FILE), lm.tokenizer.size, shape.vocab);
    double then = saved_number(file, "probe_loss", -INFINITY, INFINITY), here = probe_loss(&lm.model);
    if (!(fabs(here - then) <= 1e-4 * fmax(1, then)))
        fail("this build computes something else than %s was trained to; use the model.h that trained it", folder);
    return lm;
}
