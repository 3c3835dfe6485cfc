// A model on disk: its tensors, with its shape, its switches and a format version in the metadata.
#pragma once
#include "arguments.h"
#include "formats/safetensors.h"
#include "score.h"
#include "text/tokenizer_files.h"

enum { FORMAT_VERSION = 1 };
static const char MODEL_FILE[] = "model.safetensors", STATE_FILE[] = "state.safetensors",
                  TOKENIZER_FILE[] = "tokenizer.json";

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
    if (bytes > memory_limit())
        fail("%s needs about %s of memory, and there is %s; %s", what, describe_bytes(bytes),
             describe_bytes(memory_limit()), cure);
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
    bool was_bf16 = multiply_in_bf16;
    multiply_in_bf16 = false;
    forward(m, &p);
    double loss = cross_entropy(m, &p, 0) / (double)p.length;
    multiply_in_bf16 = was_bf16;
    return loss;
}

// field, type, least, most
#define SHAPE_FIELDS(X)                                                                                                \
    X(layers, long, 1, 1024)                                                                                           \
    X(heads, long, 1, 1024)                                                                                            \
    X(width, long, 1, 65536)                                                                                           \
    X(ffn, long, 1, 1 << 20)                                                                                           \
    X(context, long, 1, 1 << 24)                                                                                       \
    X(vocab, long, 1, 1 << 22)                                                                                         \
    X(window, long, 0, 1 << 24)                                                                                        \
    X(rotated, long, 0, 65536)                                                                                         \
    X(rotary_base, double, 1, 1e12)                                                                                    \
    X(norm_epsilon, double, 1e-30, 1)                                                                                  \
    X(exact_gelu, bool, 0, 1)                                                                                          \
    X(untied_head, bool, 0, 1)

static void add_number(Bytes *metadata, const char *key, double number) {
    add_metadata(metadata, key, exact_number(number));
}
static char *hexadecimal(uint64_t number) { return format("%016llx", (unsigned long long)number); }

static const char *saved_text(const TensorFile *file, const char *key) {
    const char *text = json_string(file->metadata, key, NULL);
    if (!text) fail_damaged(file, "its metadata has no %s", key);
    return text;
}

static double saved_number(const TensorFile *file, const char *key, double least, double most) {
    char *end;
    double number = strtod(saved_text(file, key), &end);
    if (*end || end == saved_text(file, key) || !(number >= least && number <= most))
        fail_damaged(file, "its %s is out of range", key);
    return number;
}

static Shape saved_shape(const TensorFile *file) {
    Shape s = {0};
#define READ_FIELD(name, type, least, most) s.name = (type)saved_number(file, #name, least, most);
    SHAPE_FIELDS(READ_FIELD)
    if (s.width % s.heads || s.rotated > s.width / s.heads) fail_damaged(file, "%s", "its heads do not fit its width");
    return s;
}

// Writes the weights and `extras`, with what describes the model added to `metadata`, which is used up.
static void save_model(const char *path, const LanguageModel *lm, double probe, Bytes metadata,
                       const NamedTensor *extras, long extra_count) {
    const Model *m = &lm->model;
    add_number(&metadata, "format_version", FORMAT_VERSION);
    add_metadata(&metadata, "switches", describe_switches());
#define WRITE_FIELD(name, ...) add_number(&metadata, #name, (double)m->shape.name);
    SHAPE_FIELDS(WRITE_FIELD)
    add_number(&metadata, "probe_loss", probe);
    add_number(&metadata, "start_token", lm->start_token);
    add_metadata(&metadata, "tokenizer_checksum", hexadecimal(tokenizer_checksum(&lm->tokenizer)));
    NamedTensor *list = allocate(m->tensor_count + extra_count, sizeof *list), *next = list;
    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++)
        *next++ = (NamedTensor){t->name, t->value, t->role == GAIN || t->role == BIAS};
    for (long i = 0; i < extra_count; i++) *next++ = extras[i];
    write_tensors(path, list, next - list, &metadata);
    free(list), free(metadata.data);
}

// Opens one of our own files, whatever its switches.
static TensorFile open_saved(const char *folder, const char *name) {
    if (!is_folder(folder))
        fail(exists(folder) ? "%s is a file; give the folder that holds the model" : "there is no folder %s", folder);
    if (!exists(in_folder(folder, name))) fail("%s is not a run folder: it has no %s", folder, name);
    TensorFile file = open_tensors(in_folder(folder, name));
    double version = saved_number(&file, "format_version", 1, INFINITY);
    if (version > FORMAT_VERSION)
        fail("%s has format version %g, and this program reads up to %d: it needs a newer train.c, or is damaged",
             file.path, version, FORMAT_VERSION);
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
        fail("%s was saved by a build that computes something else (loss on a fixed probe: %.5f then, %.5f now); "
             "use the model.h that trained it",
             folder, then, here);
    return lm;
}
