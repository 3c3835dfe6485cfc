// Writes a model as its family has it, in a Hugging Face folder or a GGUF file; or as we have it, made small.
#pragma once
#include "../formats/gguf.h"
#include "saved.h"
#include "compatibility.h"

static const char *activation_name(Shape s) {
    for (const struct Activation *a = activations;; a++) {
        Shape named = shape_of(a->settings);
        if (named.activation == s.activation && (s.activation != GELU || named.exact_gelu == s.exact_gelu))
            return choice_at(a->names, 0);
    }
}

static char *family_config(Shape s, const Family *family, const char *ids) {
    Bytes json = {0};
    append_format(&json, "{\n  \"model_type\": \"%s\",\n  \"architectures\": [\"%s\"],\n", family->type,
                  family->architecture);
    EACH_SETTING (key, family->keys) append_format(&json, "  \"%s\": %s,\n", key.value, shape_text(s, key.name));
    if (family->more_config) append_format(&json, "%s", family->more_config);

    if (family->parallel_key)
        append_format(&json, "  \"%s\": %s,\n", family->parallel_key, BLOCK == SEQUENTIAL ? "false" : "true");
    if (family->rotary_share_key) {
        long rotated = POS == ROTARY ? s.rotated : 0;
        double share = (double)rotated / s.head_size;
        if ((long)(share * s.head_size) < rotated) share += 0.5 / s.head_size; // readers truncate
        append_format(&json, "  \"%s\": %s,\n", family->rotary_share_key, exact_number(share));
    }

    append_format(&json, "  \"%s\": \"%s\",\n", family->activation_key, activation_name(s));
    // The dtype is the one to compute in, whatever the weights are stored as.
    return append_format(&json, "  \"torch_dtype\": \"float32\",\n  \"tie_word_embeddings\": %s,\n  %s\n}\n",
                         s.head == UNTIED ? "false" : "true", ids);
}

static const char *id_as_json(int id) { return id < 0 ? "null" : format("%d", id); }

// Every id that a sample stops at, as JSON: null, a number or a list.
static const char *end_ids(const LanguageModel *lm) {
    Bytes list = {0};
    int end_of_text = lm->tokenizer.end_of_text;
    for (long i = 0; i < lm->end_count; i++) add_to_list(&list, id_as_json(lm->end_tokens[i]));
    if (end_of_text >= 0 && !lists_end_token(lm, end_of_text)) add_to_list(&list, id_as_json(end_of_text));
    return list.size && strchr(list.data, ',') ? format("[%s]", list.data) : id_as_json(main_end_token(lm));
}

static const char *token_ids(const LanguageModel *lm, int start) {
    return format("\"bos_token_id\": %s, \"eos_token_id\": %s, \"pad_token_id\": %s", id_as_json(start), end_ids(lm),
                  id_as_json(id_of_role(&lm->tokenizer, PAD_TOKEN)));
}

// The roles are as they came, unless tuning has given the model another end token. That is also the start token of a
// tokenizer that names none.
static Tokenizer with_roles(const LanguageModel *lm) {
    Tokenizer t = lm->tokenizer;
    if (main_end_token(lm) >= 0 && !lists_end_token(lm, id_of_role(&t, EOS_TOKEN)))
        t.roles[EOS_TOKEN] = t.names[main_end_token(lm)].data;
    if (!t.roles[BOS_TOKEN]) t.roles[BOS_TOKEN] = t.roles[PREFIX_TOKEN] ? t.roles[PREFIX_TOKEN] : t.roles[EOS_TOKEN];
    return t;
}

static char *tokenizer_config(Tokenizer t) {
    Bytes json = {0};
    append_format(&json, "{\"clean_up_tokenization_spaces\": false, \"tokenizer_class\": \"PreTrainedTokenizerFast\",\n"
                         " \"model_input_names\": [\"input_ids\", \"attention_mask\"]");
    if (t.template) append_format(&json, ",\n \"chat_template\": %s", as_json(t.template));
    for (int role = 0; role < PREFIX_TOKEN; role++)
        if (t.roles[role]) append_format(&json, ",\n \"%s\": %s", ROLE_KEYS[role], as_json(t.roles[role]));
    return append_format(&json, "}\n");
}

static void export_huggingface(const LanguageModel *lm, const Family *family, const char *folder, bool half) {
    NamedTensors list = family_tensors(&lm->model, lm->model.shape, family, &family->layout);
    if (half)
        for (long i = 0; i < list.count; i++) store_as_half(&list.items[i]);
    renames_wait = true;
    make_folders(folder);
    write_tensors(at_path(in_folder(folder, MODEL_FILE)), list, format(",\"origin\":\"%s\"", EXPORT_MARK));

    Tokenizer t = with_roles(lm);
    write_text(at_path(in_folder(folder, "tokenizer_config.json")), tokenizer_config(t));
    save_tokenizer(&lm->tokenizer, at_path(in_folder(folder, TOKENIZER_FILE)));

    // Generation starts from what an empty prompt stands for: a line's end, if the model never saw the start token. A
    // pipeline writes up to 256 tokens after the prompt. A max_length replaces that, so only a short context gets one.
    long context = lm->model.shape.context;
    write_text(
        at_path(in_folder(folder, "generation_config.json")),
        format(context < 512 ? "{%s, \"max_length\": %ld}\n" : "{%s}\n", token_ids(lm, lm->start_token), context));
    write_text(at_path(in_folder(folder, CONFIG_FILE)),
               family_config(lm->model.shape, family, token_ids(lm, id_of_role(&t, BOS_TOKEN))));
    rename_outputs();
}

// llama.cpp wants a distinct token for each of the model's `vocab` rows.
static void add_gguf_tokenizer(GgufKeys *keys, const LanguageModel *lm) {
    const Tokenizer *t = &lm->tokenizer;
    long vocab = lm->model.shape.vocab;
    enum { NORMAL = 1, CONTROL = 3, USER_DEFINED, UNUSED };
    gguf_string(keys, "tokenizer.ggml.model", "gpt2");
    gguf_string(keys, "tokenizer.ggml.pre", t->single_digits ? "smollm" : "gpt-2");
    Bytes *list = gguf_array(keys, "tokenizer.ggml.tokens", GGUF_STRING, vocab);
    for (long id = 0; id < vocab; id++)
        append_sized(list, id < t->size ? t->names[id] : bytes_of(format("[PAD%ld]", id)));

    list = gguf_array(keys, "tokenizer.ggml.token_type", GGUF_I32, vocab);
    for (long id = 0; id < vocab; id++)
        if (id >= t->size) append_u32(list, UNUSED);
        else if (t->flags[id] & TOKEN_SPECIAL) append_u32(list, CONTROL);
        else append_u32(list, t->flags[id] ? USER_DEFINED : NORMAL);

    list = gguf_array(keys, "tokenizer.ggml.merges", GGUF_STRING, t->merge_count);
    for (long i = 0; i < t->merge_count; i++) append_sized(list, bytes_of(merge_name(t, i)));

    int prefix = id_of_role(t, PREFIX_TOKEN);
    gguf_number(keys, "tokenizer.ggml.bos_token_id", GGUF_U32, prefix < 0 ? lm->start_token : prefix);
    gguf_number(keys, "tokenizer.ggml.eos_token_id", GGUF_U32, main_end_token(lm));
    gguf_number(keys, "tokenizer.ggml.add_bos_token", GGUF_BOOL, prefix >= 0);
    if (t->template) gguf_string(keys, "tokenizer.chat_template", t->template);
}

// llama.cpp rounds its context up to a multiple of 256, and aborts past the end of a table of positions.
static void export_gguf(const LanguageModel *lm, const Family *family, const char *path, bool half) {
    Shape s = lm->model.shape;
    if (family->layout.positions) s.context = round_up(s.context, 256);
    if (same(family->gguf_head, "untied")) s.head = UNTIED; // a tied one is then written twice
    if (POS != ROTARY) s.rotated = 0;
    GgufKeys keys = {0};
    gguf_string(&keys, "general.architecture", family->gguf);
    gguf_string(&keys, "general.description", EXPORT_MARK);
    gguf_number(&keys, "general.file_type", GGUF_U32, half ? F16 : F32);
    EACH_SETTING (key, format("%s norm_epsilon=attention.layer_norm_%sepsilon", GGUF_KEYS, s.norm ? "rms_" : "")) {
        int type = find_option(key.name)->type == TYPE_long ? GGUF_U32 : GGUF_F32;
        gguf_number(&keys, format("%s.%s", family->gguf, key.value), type, parse_number(shape_text(s, key.name)));
    }

    if (family->parallel_key)
        gguf_number(&keys, format("%s.%s", family->gguf, family->parallel_key), GGUF_BOOL, BLOCK != SEQUENTIAL);
    if (family->logit_scale) gguf_number(&keys, format("%s.logit_scale", family->gguf), GGUF_F32, 1);
    add_gguf_tokenizer(&keys, lm);

    NamedTensors list = family_tensors(&lm->model, s, family, &GGUF_LAYOUT);
    for (long i = 0; i < list.count; i++)
        if (half && !list.items[i].is_vector) store_as_half(&list.items[i]); // llama.cpp aborts on a vector in F16
    make_folders(folder_of(path));
    write_gguf(path, &keys, list);
}

// Our own files, with the tables in 4 bits; those of `lm` are left rounded. `past` is metadata to pass on.
static void export_small(const LanguageModel *lm, const char *origin, const char *past, const char *folder) {
    const Model *m = &lm->model;
    NamedTensors list = {0};
    for (const Tensor *t = m->tensors; t->name; t++)
        if (t->role == TABLE) {
            SmallTable small = round_table(m->arena, t->name, t->value);
            add_named(&list, small.scales);
            add_named(&list, small.codes);
        } else add_named(&list, (NamedTensor){t->name, t->value, is_vector(t)});

    Bytes metadata = {0};
    add_metadata(&metadata, "origin", origin);
    describe_model(&metadata, lm, false);
    renames_wait = true;
    make_folders(folder);
    write_tensors(at_path(in_folder(folder, MODEL_FILE)), list, append_format(&metadata, "%s", past));
    save_tokenizer(&lm->tokenizer, at_path(in_folder(folder, TOKENIZER_FILE)));
    rename_outputs();
}
