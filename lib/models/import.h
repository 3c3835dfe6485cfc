// Opens a MODEL: a run folder, or a Hugging Face folder of one of the families.
#pragma once
#include "saved.h"
#include "compatibility.h"

static double config_number(const Json *config, const char *key, double unset, double least, double most, bool whole) {
    double number = json_get(config, key) ? json_number(config, key, NAN) : unset;
    if (!is_within(number, least, most) || (whole && number != floor(number)))
        fail("%s: %s must be a %snumber from %.10g to %.10g", CONFIG_FILE, key, whole ? "whole " : "", least, most);
    return number;
}

static const Family *config_family(const char *path, const Json *config) {
    const char *type = json_string(config, "model_type", "(none)");
    Bytes known = {0};
    for (const Family *family = families; family->name; family++) {
        if (same(type, family->type)) return family;
        add_to_list(&known, family->type);
    }
    fail("%s: the model_type %s is not one of %s", path, type, known.data);
}

static void refuse_unknown_features(const char *path, const Json *config, const Family *family) {
    EACH_SETTING (key, format("%s attention_bias=%d", REQUIRED_KEYS, shape_of(family->has).bias == ALL_BIASES)) {
        bool wanted = same(key.value, "1");
        if (json_get(config, key.name) && json_number(config, key.name, !wanted) != wanted)
            fail("%s: %s%s is not supported", path, key.name, wanted ? " false" : "");
    }

    for (const char **key = WORDS("rope_parameters", "rope_scaling"); *key; key++) {
        const Json *rope = json_get(config, *key);
        const char *unnamed = rope && same(*key, "rope_scaling") ? "(none)" : "default";
        const char *type = json_string(rope, "rope_type", json_string(rope, "type", unnamed));
        if (!same(type, "default")) fail("%s: %s with the rope_type %s is not supported", path, *key, type);
    }
}

// A key may be missing if the family has a default for it, or if it follows from the others.
static void read_config_keys(Options *o, const Json *config, const Family *family) {
    EACH_SETTING (key, family->keys) {
        const Option *option = find_option(key.name);
        bool optional = !option->initial || strstr(family->defaults, format("%s=", key.name));
        EACH_SETTING (alias, USUAL_KEYS) // every family takes these too, and they win
            if (same(alias.name, key.name) && json_get(config, alias.value)) key.value = alias.value;
        if (optional && !json_get(config, key.value)) continue;
        double number = config_number(config, key.value, NAN, option->least, option->most, option->type == TYPE_long);
        set_option(o, option, exact_number(number));
    }
    if (json_get(config, "tie_word_embeddings"))
        suggest(o, config_number(config, "tie_word_embeddings", 0, 0, 1, true) ? "head=tied" : "head=untied");
}

static const char *activation_settings(const char *path, const char *name, const Family *family) {
    bool is_gated = family->layout.gate;
    for (const struct Activation *a = activations; a < activations + COUNT(activations); a++)
        if (is_one_of(name, a->names) && (shape_of(a->settings).activation == SWIGLU) == is_gated) return a->settings;
    fail("%s: the activation %s is not supported in a %s", path, name, family->name);
}

// transformers 5 has newer keys, which win.
static void read_rope(Shape *s, const char *path, const Json *config, const Family *family) {
    const Json *rope = json_get(config, json_get(config, "rope_scaling") ? "rope_scaling" : "rope_parameters");
    double share = config_number(config, "partial_rotary_factor", 1, 0, 1, false);
    if (family->rotary_share_key)
        share = config_number(config, family->rotary_share_key, family->rotary_share, 0, 1, false);
    share = config_number(rope, "partial_rotary_factor", share, 0, 1, false);
    if (share < 1 && !family->rotary_share_key) fail("%s: partial_rotary_factor is supported only in a GPT-NeoX", path);

    s->rotated = s->head_size * share;
    s->rotary_base = config_number(rope, "rope_theta", s->rotary_base, 1, 1e12, false);
}

static Shape config_shape(const char *path, const Json *config, const Family *family) {
    Options o = default_options();
    const char *activation = json_string(config, family->activation_key, NULL);
    read_config_keys(&o, config, family);
    if (activation) suggest(&o, activation_settings(path, activation, family));
    suggest(&o, family->has);
    suggest(&o, family->defaults);
    if (!o.head_size && o.width % o.heads) fail("%s: width %ld does not divide into %ld heads", path, o.width, o.heads);

    Shape s = complete_shape(&o);
    if (strstr(family->keys, "rotary_base")) read_rope(&s, path, config, family);
    if (!s.ffn || !heads_are_sound(s) || s.rotated < family->least_rotated)
        fail("%s: its sizes do not fit together: %ld heads of %ld, %ld of keys, %ld rotated, an FFN of %ld", path,
             s.heads, s.head_size, s.kv_heads, s.rotated, s.ffn);
    if (s.rotated % 2 && !family->layout.positions)
        fail("%s: rotating an odd part of each head (%ld) is not supported", path, s.rotated);
    return s;
}

static const char *config_switches(const Json *config, const Family *family, Shape s) {
    if (!family->parallel_key) return format("%s MIXER=attention", family->builds->switches);
    bool parallel = config_number(config, family->parallel_key, 1, 0, 1, true);
    return format("BLOCK=%s POS=%s MIXER=attention", parallel ? "neox" : "sequential", s.rotated ? "rotary" : "none");
}

// Where RoPE does not turn it, a key's bias adds the same to all of a query's scores, so softmax ignores it. Pythia's
// has drifted to 60, and the rounding of such scores would move its logits by 0.01.
static void drop_idle_key_bias(const Model *m) {
    Shape s = m->shape;
    for (const Layer *w = m->layers; w < m->layers + s.layers; w++)
        for (long key = s.width; key < 2 * s.width; key += s.head_size)
            clear(columns(w->qkv.bias.value, key + s.rotated, s.head_size - s.rotated));
}

// Older files leave out "transformer." or "gpt_neox.", a GPT-NeoX's head may have GPT-2's name, and of two tied tables
// only the head may be there.
static const char *stored_name(const TensorFile *file, const char *name, const char *alias) {
    for (const char **other = WORDS(name, strchr(name, '.') + 1, alias); *other; other++)
        if (json_get(&file->header, *other)) return *other;
    return name;
}

// Reads the tensors of a family's file into a model of ours.
static Model read_family_model(const TensorFile *file, const Family *family, Shape shape, bool training) {
    const char *head = stored_name(file, format("%s.weight", family->layout.head), "lm_head.weight");
    Model m = model_to_fill(shape, training, file->path);
    NamedTensors list = family_tensors(&m, shape, family, &family->layout);

    // Our export's checksum holds only while its tensors lie as we wrote them; other programs sort them.
    bool ours = same(json_string(file->metadata, "origin", NULL), EXPORT_MARK) && file->header.size == list.count + 1;
    for (NamedTensor *t = list.items; t < list.items + list.count; t++) {
        ours = ours && same(file->header.items[t - list.items + 1].key, t->name);
        t->name = stored_name(file, t->name, t->values.data == m.head.weight.value.data ? head : NULL);
        read_tensor(file, t);
    }
    if (ours) verify_checksum(file);
    if (family->rotary_share_key) drop_idle_key_bias(&m);
    if (shape.head == UNTIED || !json_get(&file->header, head) || same(list.items->name, head)) return m;

    // The config says tied, but both tables are there. If they differ, transformers keeps both.
    SCOPED real *numbers = allocate(shape.vocab * shape.width, sizeof(real));
    read_tensor(file, &(NamedTensor){head, {numbers, shape.vocab, shape.width, shape.width, 1}});
    if (!memcmp(numbers, m.tokens.value.data, shape.vocab * shape.width * sizeof(real))) return m;
    shape.head = UNTIED;
    free_model(&m);
    return read_family_model(file, family, shape, training);
}

static bool is_token(const LanguageModel *lm, double id) { return is_within(id, 0, lm->tokenizer.size - 1); }

static void add_end_token(LanguageModel *lm, double id) {
    if (is_token(lm, id) && lm->end_count < MOST_END_TOKENS) lm->end_tokens[lm->end_count++] = id;
}

// Where a sample starts and ends. Each file is asked only if those before it do not say.
static void read_special_tokens(LanguageModel *lm, const char *folder, const Json *config) {
    Json generation = json_in(folder, "generation_config.json");
    const Json *ends = json_get(json_get(&generation, "eos_token_id") ? &generation : config, "eos_token_id");
    if (ends && ends->type == JSON_NUMBER) add_end_token(lm, ends->number);
    if (ends && ends->type == JSON_ARRAY)
        EACH_ITEM (id, ends) add_end_token(lm, id->number);

    const Tokenizer *t = &lm->tokenizer;
    for (long id = 0; id < t->size && !lm->end_count; id++)
        if (same(t->names[id].data, t->roles[EOS_TOKEN])) add_end_token(lm, id);

    double start = t->roles[PREFIX_TOKEN]
                       ? id_of_role(t, PREFIX_TOKEN)
                       : json_number(&generation, "bos_token_id", json_number(config, "bos_token_id", -1));
    lm->start_token = is_token(lm, start) ? start : MAX(main_end_token(lm), 0);
    if (lm->end_count == 1 && lm->end_tokens[0] == t->end_of_text) lm->end_count = 0;
}

static LanguageModel import_model(const char *folder, bool training) {
    const char *path = in_folder(folder, CONFIG_FILE);
    Json config = json_in(folder, CONFIG_FILE);
    const Family *family = config_family(path, &config);
    refuse_unknown_features(path, &config, family);
    Shape shape = config_shape(path, &config, family);
    double logit_scale = 1; // it is folded into the final norm's gain
    if (family->logit_scale) logit_scale = config_number(&config, "logit_scale", family->logit_scale, 1e-9, 1e9, false);

    if (!has_file(folder, MODEL_FILE))
        fail("%s has no %s; pytorch_model.bin and sharded weights are not supported", folder, MODEL_FILE);
    require_switches(config_switches(&config, family, shape), folder);
    require_unedited_mathematics(family, "import", folder);

    LanguageModel lm = {.tokenizer = load_tokenizer(folder)};
    if (lm.tokenizer.size > shape.vocab)
        fail("%s: the tokenizer has %ld ids, and the model only %ld", folder, lm.tokenizer.size, shape.vocab);
    read_special_tokens(&lm, folder, &config);

    CLOSING TensorFile file = open_tensors(in_folder(folder, MODEL_FILE));
    lm.model = read_family_model(&file, family, shape, training);
    real *gain = lm.model.final_norm.gain.value.data;
    set_scaled(gain, logit_scale, gain, shape.width);
    return lm;
}

static LanguageModel open_model(const char *folder, bool training) {
    if (has_file(folder, "adapter_config.json") && !has_file(folder, MODEL_FILE))
        fail("%s holds a LoRA adapter, not a model; merge it into its base first, as with peft's merge_and_unload",
             folder);
    if (has_file(folder, CONFIG_FILE) && !has_file(folder, STATE_FILE)) return import_model(folder, training);

    CLOSING TensorFile file = open_saved(folder, MODEL_FILE);
    return read_saved_model(&file, folder, training);
}
