// train export MODEL --hf FOLDER --gguf FILE
#pragma once
#include "../formats/gguf.h"
#include "import.h"

static char *stock_config(Shape s, Naming family, const char *token_ids) {
    Bytes json = {0};
    append_format(&json, "{\n  \"model_type\": \"%s\",\n  \"architectures\": [\"%s\"],\n",
                  (Names){"gpt2", "gpt_neox"}[family], (Names){"GPT2LMHeadModel", "GPTNeoXForCausalLM"}[family]);
    const char *key;
#define WRITE_KEY(name, type, least, most, ...)                                                                        \
    if ((key = (Names){__VA_ARGS__}[family])) append_format(&json, "  \"%s\": %s,\n", key, exact_number(s.name));
    SHAPE_FIELDS(WRITE_KEY)
    long head_size = s.width / s.heads, rotated = POS == ROTARY ? s.rotated : 0;
    double share = (double)rotated / (double)head_size;
    if ((long)(share * (double)head_size) < rotated) share += 0.5 / (double)head_size; // readers truncate
    if (family == AS_GPT2) append_format(&json, "  \"resid_pdrop\": 0.0, \"embd_pdrop\": 0.0, \"attn_pdrop\": 0.0,\n");
    else
        append_format(&json, "  \"use_parallel_residual\": %s,\n  \"rotary_pct\": %s,\n  \"rotary_emb_base\": %s,\n",
                      BLOCK == SEQUENTIAL ? "false" : "true", exact_number(share), exact_number(s.rotary_base));
    return append_format(&json, "  \"%s\": \"%s\",\n  \"tie_word_embeddings\": %s,\n  %s\n}\n", ACTIVATION_KEY[family],
                         s.exact_gelu ? "gelu" : "gelu_new", s.untied_head ? "false" : "true", token_ids);
}

static void export_huggingface(const LanguageModel *lm, const char *folder) {
    const Model *m = &lm->model;
    Shape s = m->shape;
    Naming family = stock_family();
    StockTensors list = stock_tensors(m, family);
    Bytes metadata = {0};
    add_metadata(&metadata, "origin", EXPORT_MARK);
    make_folders(folder);
    if (family == AS_NEOX) regroup_qkv(m, 3, s.heads);
    write_tensors(in_folder(folder, MODEL_FILE), list.items, list.count, &metadata);
    if (family == AS_NEOX) regroup_qkv(m, s.heads, 3);

    int end = lm->tokenizer.end_of_text;
    const char *end_name = end < 0 ? "null" : as_json(END_OF_TEXT), *end_id = end < 0 ? "null" : format("%d", end);
    const char *ids = format("\"bos_token_id\": %d, \"eos_token_id\": %s", lm->start_token, end_id);
    save_tokenizer(&lm->tokenizer, in_folder(folder, TOKENIZER_FILE));
    const char *settings =
        "\"tokenizer_class\": \"PreTrainedTokenizerFast\", \"clean_up_tokenization_spaces\": false,\n"
        " \"model_input_names\": [\"input_ids\", \"attention_mask\"]";
    char *config = format("{%s, \"bos_token\": %s, \"eos_token\": %s}\n", settings, end_name, end_name);
    write_text(in_folder(folder, "tokenizer_config.json"), config);
    write_text(in_folder(folder, "generation_config.json"), format("{%s, \"max_length\": %ld}\n", ids, s.context));
    write_text(in_folder(folder, CONFIG_FILE), stock_config(s, family, ids));
}

// llama.cpp wants a distinct token for each of the model's `vocab` rows.
static void add_gguf_tokenizer(GgufKeys *keys, const Tokenizer *t, long vocab) {
    enum { NORMAL = 1, CONTROL = 3, USER_DEFINED, UNUSED };
    gguf_string(keys, "tokenizer.ggml.model", "gpt2");
    gguf_string(keys, "tokenizer.ggml.pre", t->single_digits ? "smollm" : "gpt-2");
    Bytes *list = gguf_array(keys, "tokenizer.ggml.tokens", GGUF_STRING, vocab);
    for (long id = 0; id < t->size; id++)
        append_u64(list, t->names[id].size), append(list, t->names[id].data, t->names[id].size);
    for (long id = t->size; id < vocab; id++) append_sized(list, format("[PAD%ld]", id));
    list = gguf_array(keys, "tokenizer.ggml.token_type", GGUF_I32, vocab);
    for (long id = 0; id < t->size; id++)
        append_u32(list, t->flags[id] & TOKEN_SPECIAL ? CONTROL : t->flags[id] ? USER_DEFINED : NORMAL);
    for (long id = t->size; id < vocab; id++) append_u32(list, UNUSED);
    list = gguf_array(keys, "tokenizer.ggml.merges", GGUF_STRING, t->merge_count);
    for (long i = 0; i < t->merge_count; i++)
        append_sized(list, format("%s %s", t->names[t->merges[i].left].data, t->names[t->merges[i].right].data));
    gguf_number(keys, "tokenizer.ggml.bos_token_id", GGUF_U32, t->end_of_text);
    gguf_number(keys, "tokenizer.ggml.eos_token_id", GGUF_U32, t->end_of_text);
    gguf_number(keys, "tokenizer.ggml.add_bos_token", GGUF_BOOL, false);
}

static void export_gguf(const LanguageModel *lm, const char *path) {
    StockTensors list = stock_tensors(&lm->model, AS_GGUF);
    Shape s = lm->model.shape;
    s.context = stock_context(s, AS_GGUF);
    const char *architecture = (Names){"gpt2", "gptneox"}[stock_family()], *key;
    GgufKeys keys = {0};
    gguf_string(&keys, "general.architecture", architecture);
    gguf_string(&keys, "general.description", EXPORT_MARK);
#define ADD_KEY(name, type, least, most, ...)                                                                          \
    if ((key = (Names){__VA_ARGS__}[AS_GGUF]))                                                                         \
        gguf_number(&keys, format("%s.%s", architecture, key), same(#type, "long") ? GGUF_U32 : GGUF_F32, s.name);
    SHAPE_FIELDS(ADD_KEY)
    if (stock_family() == AS_NEOX) {
        gguf_number(&keys, "gptneox.use_parallel_residual", GGUF_BOOL, BLOCK != SEQUENTIAL);
        gguf_number(&keys, "gptneox.rope.dimension_count", GGUF_U32, POS == ROTARY ? (double)s.rotated : 0);
        gguf_number(&keys, "gptneox.rope.freq_base", GGUF_F32, s.rotary_base);
    }
    add_gguf_tokenizer(&keys, &lm->tokenizer, s.vocab);
    write_gguf(path, &keys, list.items, list.count);
}

// Only an earlier export is ever replaced.
static void require_free_gguf(const char *path) {
    if (is_folder(path) || (holds_something(path) && !opens_with(path, "GGUF", EXPORT_MARK)))
        fail("--gguf %s exists, and is not an earlier export", path);
}

static void export_command(const Options *o) {
    const char *source = o->arguments[0];
    if (!o->hf && !o->gguf) fail_usage("export needs --hf FOLDER, --gguf FILE or both");
    if (o->gguf && (same(o->hf, o->gguf) || o->gguf[strlen(o->gguf) - 1] == '/'))
        fail_usage("--gguf needs the name of a file, and %s names a folder", o->gguf);
    if (o->hf && lies_under(source, o->hf)) fail("--hf %s is or holds the model itself", o->hf);
    if (o->hf) require_writable(o->hf);
    if (o->hf && holds_something(o->hf) && !opens_with(in_folder(o->hf, MODEL_FILE), "", EXPORT_MARK))
        fail("--hf %s is not empty, and not an earlier export; choose another folder", o->hf);
    if (o->gguf) require_writable(folder_of(o->gguf)), require_free_gguf(o->gguf);
    LanguageModel lm = open_model(source, false);
    Shape s = lm.model.shape;
    require_stock_model("export", source);
    if (s.window && s.window < s.context)
        fail("cannot export %s: neither GPT-2 nor GPT-NeoX has a sliding window (--window %ld)", source, s.window);
    if (o->gguf && lm.tokenizer.end_of_text < 0)
        fail("cannot export %s as GGUF: llama.cpp stops at %s, which its tokenizer lacks", source, END_OF_TEXT);
    if (o->hf) export_huggingface(&lm, o->hf), printf("wrote %s, for transformers\n", o->hf);
    if (!o->gguf) return;
    require_free_gguf(o->gguf); // --hf may have taken the name
    make_folders(folder_of(o->gguf));
    export_gguf(&lm, o->gguf);
    printf("wrote %s, for llama.cpp\n", o->gguf);
}
