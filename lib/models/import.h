// Opens a MODEL: a run folder, or a Hugging Face folder of one of the families.
#pragma once
#include "saved.h"
#include "stock.h"

static double config_number(const Json *config, const char *key, double unset, double least, double most, bool whole) {
    double number = json_get(config, key) ? json_number(config, key, NAN) : unset;
    if (!is_within(number, least, most) || (whole && number != floor(number)))
        fail("%s: %s must be a %snumber from %.10g to %.10g", CONFIG_FILE, key, whole ? "whole " : "", least, most);
    return number;
}

static const Family *config_family(const char *path, const Json *config) {
    const char *type = json_string(config, "model_type", "(none)");
    Bytes known = {0};
    for (const Family *const *family = families; *family; family++) {
        if (same(type, (*family)->type)) return *family;
        append_format(&known, "%s%s", known.size ? ", " : "", (*family)->type);
    }
    fail("%s: the model_type %s is not one of %s", path, type, known.data);
}

static void refuse_unknown_features(const char *path, const Json *config) {
    const char *off[] = {"scale_attn_by_inverse_layer_idx", "add_cross_attention", "rope_scaling",
                         "quantization_config", NULL};
    for (const char **key = off; *key; key++)
        if (json_get(config, *key) && json_number(config, *key, 1)) fail("%s: %s is not supported", path, *key);
    for (const char **key = WORDS("scale_attn_weights", "attention_bias"); *key; key++)
        if (!json_number(config, *key, 1)) fail("%s: %s false is not supported", path, *key);

    const char *rope = json_string(json_get(config, "rope_parameters"), "rope_type", "default");
    if (!same(rope, "default")) fail("%s: the rope_type %s is not supported", path, rope);
}

// A key may be missing if the family has a default for it, or if it follows from the others.
static void read_config_keys(Options *o, const Json *config, const Family *family) {
    EACH_SETTING (key, family->keys) {
        const Option *option = find_option(key.name);
        bool optional = !option->initial || strstr(family->defaults, format("%s=", key.name));
        if (optional && !json_get(config, key.value)) continue;
        double number = config_number(config, key.value, NAN, option->least, option->most, option->type == TYPE_long);
        set_option(o, option, exact_number(number));
    }
    if (json_get(config, "tie_word_embeddings"))
        suggest(o, config_number(config, "tie_word_embeddings", 0, 0, 1, true) ? "head=tied" : "head=untied");
}

static void read_activation(Options *o, const char *path, const char *name) {
    for (long i = 0; i < COUNT(activations); i++)
        if (is_one_of(name, activations[i].names)) {
            suggest(o, activations[i].settings);
            return;
        }
    fail("%s: the activation %s is not supported, only GELU", path, name);
}

static Shape config_shape(const char *path, const Json *config, const Family *family) {
    Options o = default_options();
    const char *activation = json_string(config, family->activation_key, NULL);
    read_config_keys(&o, config, family);
    if (activation) read_activation(&o, path, activation);
    suggest(&o, family->defaults);
    if (o.width % o.heads) fail("%s: width %ld does not divide into %ld heads", path, o.width, o.heads);

    Shape s = complete_shape(&o);
    if (family->layout.positions) return s;
    const Json *rope = json_get(config, "rope_parameters"); // the newer keys, which win
    double share = config_number(config, "rotary_pct", 0.25, 0, 1, false);
    s.rotated = (long)((double)s.head_size * config_number(rope, "partial_rotary_factor", share, 0, 1, false));
    s.rotary_base = config_number(rope, "rope_theta", s.rotary_base, 1, 1e12, false);
    if (s.rotated % 2) fail("%s: rotating an odd part of each head (%ld) is not supported", path, s.rotated);
    return s;
}

static const char *config_switches(const Json *config, const Family *family, Shape s) {
    if (family != &GPT_NEOX) return format("%s MIXER=attention", family->builds->switches);
    bool parallel = config_number(config, "use_parallel_residual", 1, 0, 1, true);
    return format("BLOCK=%s POS=%s MIXER=attention", parallel ? "neox" : "sequential", s.rotated ? "rotary" : "none");
}

// Where RoPE does not turn it, a key's bias adds the same to all of a query's scores, so softmax ignores it. Pythia's
// has drifted to 60, and the rounding of such scores would move its logits by 0.01.
static void drop_idle_key_bias(const Model *m) {
    Shape s = m->shape;
    for (long l = 0; l < s.layers; l++)
        for (long head = 0; head < s.heads; head++)
            clear(columns(m->layers[l].qkv.bias.value, s.width + head * s.head_size + s.rotated,
                          s.head_size - s.rotated));
}

// Older files leave out "transformer." or "gpt_neox.", and a GPT-NeoX's head may have GPT-2's name.
static void read_stock_tensors(const Model *m, const char *path, const Family *family) {
    TensorFile file = open_tensors(path);
    TensorList list = stock_tensors(m, family, false);
    for (NamedTensor *t = list.items; t < list.items + list.count; t++) {
        const char *other = same(t->name, "embed_out.weight") ? "lm_head.weight" : strchr(t->name, '.') + 1;
        if (!json_get(&file.header, t->name) && json_get(&file.header, other)) t->name = other;
        read_tensor(&file, t);
    }

    if (same(json_string(file.metadata, "origin", NULL), EXPORT_MARK)) verify_checksum(&file);
    close_tensors(&file);
    if (family == &GPT_NEOX) drop_idle_key_bias(m);
}

static LanguageModel import_model(const char *folder, bool training) {
    const char *path = in_folder(folder, CONFIG_FILE);
    Bytes text = read_file(path, 10000000);
    Json config = parse_json(text.data, text.size, path);
    const Family *family = config_family(path, &config);
    refuse_unknown_features(path, &config);
    Shape shape = config_shape(path, &config, family);

    if (!exists(in_folder(folder, MODEL_FILE)))
        fail("%s has no %s; pytorch_model.bin and sharded weights are not supported", folder, MODEL_FILE);
    require_switches(config_switches(&config, family, shape), folder);
    require_stock_mathematics(family, "import", folder);

    LanguageModel lm = {.tokenizer = load_tokenizer(folder)};
    if (lm.tokenizer.size > shape.vocab)
        fail("%s: the tokenizer has %ld ids, and the model only %ld", folder, lm.tokenizer.size, shape.vocab);
    double start = json_number(&config, "bos_token_id", json_number(&config, "eos_token_id", -1));
    lm.start_token = start >= 0 && start < (double)lm.tokenizer.size ? (int)start : MAX(lm.tokenizer.end_of_text, 0);

    lm.model = model_to_fill(shape, training, folder);
    read_stock_tensors(&lm.model, in_folder(folder, MODEL_FILE), family);
    return lm;
}

static LanguageModel open_model(const char *folder, bool training) {
    if (exists(in_folder(folder, CONFIG_FILE)) && !exists(in_folder(folder, STATE_FILE)))
        return import_model(folder, training);

    TensorFile file = open_saved(folder, MODEL_FILE);
    LanguageModel lm = read_saved_model(&file, folder, training);
    close_tensors(&file);
    return lm;
}
