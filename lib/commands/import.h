// Opens a MODEL: a run folder, or a Hugging Face folder of the GPT-2 or GPT-NeoX family.
#pragma once
#include "../stock.h"

static double config_number(const Json *config, const char *key, double unset, double least, double most, bool whole) {
    double number = json_get(config, key) ? json_number(config, key, NAN) : unset;
    if (!is_within(number, least, most) || (whole && number != floor(number)))
        fail("%s: %s must be a %snumber from %.10g to %.10g", CONFIG_FILE, key, whole ? "whole " : "", least, most);
    return number;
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

static Shape config_shape(const char *path, const Json *config, Naming family) {
    Shape s = {.norm_epsilon = 1e-5, .rotary_base = 10000};
    const char *key;
#define READ_KEY(name, type, least, most, ...)                                                                         \
    if (!s.ffn) s.ffn = 4 * s.width; /* the default, once the width is read */                                         \
    if ((key = (Names){__VA_ARGS__}[family]))                                                                          \
        s.name = (type)config_number(config, key, (double)s.name, least, most, same(#type, "long"));
    SHAPE_FIELDS(READ_KEY)
    if (!s.heads || s.width % s.heads) fail("%s: width %ld does not divide into %ld heads", path, s.width, s.heads);
    s.untied_head = !config_number(config, "tie_word_embeddings", family == AS_GPT2, 0, 1, true);

    const char *activation = json_string(config, ACTIVATION_KEY[family], family == AS_GPT2 ? "gelu_new" : "gelu");
    s.exact_gelu = same(activation, "gelu");
    if (!is_one_of(activation, "gelu|gelu_new|gelu_fast|gelu_pytorch_tanh"))
        fail("%s: the activation %s is not supported, only GELU", path, activation);
    if (family == AS_GPT2) return s;

    const Json *rope = json_get(config, "rope_parameters"); // the newer keys, which win
    double share = config_number(config, "rotary_pct", 0.25, 0, 1, false);
    double base = config_number(config, "rotary_emb_base", 10000, 1, 1e12, false);
    long head_size = s.width / s.heads;
    s.rotated = (long)((double)head_size * config_number(rope, "partial_rotary_factor", share, 0, 1, false));
    s.rotary_base = config_number(rope, "rope_theta", base, 1, 1e12, false);
    if (s.rotated % 2) fail("%s: rotating an odd part of each head (%ld) is not supported", path, s.rotated);
    return s;
}

// Where rotary does not turn it, a key's bias adds the same to all of a query's scores, so softmax ignores it. Pythia's
// has drifted to 60, and the rounding of such scores would move its logits by 0.01.
static void drop_idle_key_bias(const Model *m) {
    Shape s = m->shape;
    for (long l = 0, size = s.width / s.heads; l < s.layers; l++)
        for (long head = 0; head < s.heads; head++)
            clear(columns(m->layers[l].qkv.bias.value, s.width + head * size + s.rotated, size - s.rotated));
}

// Older files leave out "transformer." or "gpt_neox.", and a GPT-NeoX's head may have GPT-2's name.
static void read_stock_tensors(const Model *m, const char *path, Naming family) {
    TensorFile file = open_tensors(path);
    StockTensors list = stock_tensors(m, family);
    for (const NamedTensor *t = list.items; t < list.items + list.count; t++) {
        const char *other = same(t->name, "embed_out.weight") ? "lm_head.weight" : strchr(t->name, '.') + 1;
        bool renamed = !json_get(&file.header, t->name) && json_get(&file.header, other);
        read_tensor(&file, renamed ? other : t->name, t->values);
    }
    if (same(json_string(file.metadata, "origin", NULL), EXPORT_MARK)) verify_checksum(&file);
    close_tensors(&file);
    if (family == AS_NEOX) regroup_qkv(m, m->shape.heads, 3), drop_idle_key_bias(m);
}

static LanguageModel import_model(const char *folder, bool training) {
    const char *path = in_folder(folder, CONFIG_FILE);
    Bytes text = read_file(path, 10000000);
    Json config = parse_json(text.data, text.size, path);
    const char *type = json_string(&config, "model_type", "(none)");
    if (!is_one_of(type, "gpt2|gpt_neox")) fail("%s: the model_type %s is not gpt2 or gpt_neox", path, type);
    Naming family = same(type, "gpt2") ? AS_GPT2 : AS_NEOX;
    refuse_unknown_features(path, &config);
    Shape shape = config_shape(path, &config, family);
    if (!exists(in_folder(folder, MODEL_FILE)))
        fail("%s has no %s; pytorch_model.bin and sharded weights are not supported", folder, MODEL_FILE);
    bool neox = family == AS_NEOX && config_number(&config, "use_parallel_residual", 1, 0, 1, true);
    const char *positions = family == AS_GPT2 ? "learned" : shape.rotated ? "rotary" : "none";
    require_switches(format("BLOCK=%s POS=%s MIXER=attention", neox ? "neox" : "sequential", positions), folder);
    require_stock_model("import", folder);

    LanguageModel lm = {.tokenizer = load_tokenizer(folder)};
    if (lm.tokenizer.size > shape.vocab)
        fail("%s: the tokenizer has %ld ids, and the model only %ld", folder, lm.tokenizer.size, shape.vocab);
    double start = json_number(&config, "bos_token_id", json_number(&config, "eos_token_id", -1));
    lm.start_token = start >= 0 && start < (double)lm.tokenizer.size ? (int)start : MAX(lm.tokenizer.end_of_text, 0);
    require_memory(bytes_needed(shape, 1, 1, training ? TRAINING : EVALUATING), folder, "use a larger machine");
    lm.model = new_model(shape, training);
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
