// A model in our own files: its tensors, with its shape, its switches and a format version in the metadata.
#pragma once
#include "all_options.h"
#include "../formats/safetensors.h"
#include "../tokenizer/tokenizer_files.h"
#include "language_model.h"
#include "small.h"
#include "upgrade.h"

static const char MODEL_FILE[] = "model.safetensors", STATE_FILE[] = "state.safetensors";
static const char TOKENIZER_FILE[] = "tokenizer.json", CONFIG_FILE[] = "config.json";

static void add_number(Bytes *metadata, const char *key, double x) { add_metadata(metadata, key, exact_number(x)); }
static char *end_token_key(long number) { return format("end_token_%ld", number); }

static const char *saved_text(const TensorFile *file, const char *key) {
    const char *text = json_string(file->metadata, key, NULL);
    if (!text) fail_damaged(file, "its metadata has no %s", key);
    return text;
}

// It outlasts the file. NULL if there is no such key.
static const char *copy_of_saved(const TensorFile *file, const char *key) {
    const char *text = json_string(file->metadata, key, NULL);
    return text ? lasting_copy(text) : NULL;
}

static double saved_number(const TensorFile *file, const char *key, double least, double most) {
    double number = parse_number(saved_text(file, key));
    if (!is_within(number, least, most)) fail_damaged(file, "its %s is out of range", key);
    return number;
}

// Sets the option if the file has it under `key`. One that it lacks keeps its default.
static void read_saved_option(const TensorFile *file, const char *key, void *values, const Option *option) {
    const char *text = json_string(file->metadata, key, NULL);
    if (!text) return;
    if (fault_in_value(option, text)) fail_damaged(file, "its %s %s", key, fault_in_value(option, text));
    set_option(values, option, lasting_copy(text));
}

static bool heads_are_sound(Shape s) { return s.head_size && s.heads % s.kv_heads == 0 && s.rotated <= s.head_size; }

static Shape saved_shape(const TensorFile *file) {
    Options o = default_options();
    EACH_OPTION (option)
        if (is_in_shape(option)) read_saved_option(file, option->field, &o, option);

    Shape s = complete_shape(&o);
    if (!heads_are_sound(s)) fail_damaged(file, "its heads do not fit its width");
    return s;
}

// All that read_saved_model() needs besides the tensors.
static void describe_model(Bytes *metadata, const LanguageModel *lm, bool for_resuming) {
    Shape s = lm->model.shape;
    add_number(metadata, "format_version", FORMAT_VERSION);
    add_metadata(metadata, "switches", list_switches(for_resuming));
    EACH_OPTION (option)
        if (is_in_shape(option)) add_metadata(metadata, option->field, shape_text(s, option->field));

    add_number(metadata, "probe_loss", probe_loss(&lm->model));
    add_number(metadata, "start_token", lm->start_token);
    for (long i = 0; i < lm->end_count; i++) add_number(metadata, end_token_key(i), lm->end_tokens[i]);
    if (lm->tokenizer.template) add_metadata(metadata, "chat_template", lm->tokenizer.template);
    for (int role = 0; role < TOKEN_ROLES; role++)
        if (lm->tokenizer.roles[role]) add_metadata(metadata, ROLE_KEYS[role], lm->tokenizer.roles[role]);
    add_metadata(metadata, "tokenizer_checksum", hexadecimal(tokenizer_checksum(&lm->tokenizer)));
}

// Opens one of our own files, whatever its switches.
static TensorFile open_saved(const char *folder, const char *name) {
    if (!exists(folder)) fail("there is no folder %s", folder);
    if (!is_folder(folder)) fail("%s is a file; give the folder that holds the model", folder);
    if (!has_file(folder, name)) fail("%s is not a run folder: it has no %s", folder, name);

    TensorFile file = open_tensors(in_folder(folder, name));
    double version = saved_number(&file, "format_version", 1, INFINITY);
    if (version > FORMAT_VERSION)
        fail("%s has format version %g: it needs a newer train.c, or is damaged", file.path, version);
    if (version < FORMAT_VERSION) upgrade_metadata((Json *)file.metadata);
    return file;
}

static void read_weights(const TensorFile *file, const Model *m) {
    for (const Tensor *t = m->tensors; t->name; t++)
        if (json_get(&file->header, format("%s.codes", t->name))) read_small_table(file, t->name, t->value);
        else read_tensor(file, &(NamedTensor){t->name, t->value});
}

static LanguageModel read_saved_model(const TensorFile *file, const char *folder, bool training) {
    const char *wanted = saved_text(file, "switches");
    if (!has_switches(wanted)) verify_checksum(file); // so that damage is not taken for other switches
    require_switches(wanted, folder);
    Shape shape = saved_shape(file);
    LanguageModel lm = {.model = model_to_fill(shape, training, folder)};
    read_weights(file, &lm.model);
    verify_checksum(file);

    lm.start_token = saved_number(file, "start_token", 0, shape.vocab - 1);
    lm.tokenizer = load_tokenizer(in_folder(folder, TOKENIZER_FILE));
    if (!same(hexadecimal(tokenizer_checksum(&lm.tokenizer)), saved_text(file, "tokenizer_checksum")) ||
        lm.tokenizer.size > shape.vocab)
        fail("%s is damaged, or not the tokenizer that the model was trained with (it has %ld ids, the model %ld)",
             in_folder(folder, TOKENIZER_FILE), lm.tokenizer.size, shape.vocab);

    lm.tokenizer.template = copy_of_saved(file, "chat_template");
    for (int role = 0; role < TOKEN_ROLES; role++) lm.tokenizer.roles[role] = copy_of_saved(file, ROLE_KEYS[role]);
    for (; lm.end_count < MOST_END_TOKENS && json_get(file->metadata, end_token_key(lm.end_count)); lm.end_count++)
        lm.end_tokens[lm.end_count] = saved_number(file, end_token_key(lm.end_count), 0, lm.tokenizer.size - 1);

    double then = saved_number(file, "probe_loss", -INFINITY, INFINITY), here = probe_loss(&lm.model);
    if (!(fabs(here - then) <= 1e-4 * fmax(1, then)))
        fail("this build computes something else than %s was trained to; use the model.h that trained it", folder);
    return lm;
}
