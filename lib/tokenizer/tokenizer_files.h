// Finds and loads a tokenizer's files, in Hugging Face's formats: tokenizer.json, or vocab.json with merges.txt.
#pragma once
#include "../formats/encodings.h"
#include "tokenizer_json.h"
#include "tokenizer_writer.h"

static Bytes read_tokenizer_file(const char *path) {
    Bytes file = read_file(path, 100000000);
    if (binary_kind(&file)) fail("%s is a binary file (SentencePiece is not supported); give a tokenizer.json", path);
    clean_text(&file, path);
    return file;
}

static void load_vocab_and_merges(Tokenizer *tokenizer, const Json *vocab, const char *folder) {
    load_vocab(tokenizer, vocab);
    // These files mark no token as added, so <|endoftext|> is marked here. If the vocab lacks it, it gets a new id,
    // except beside a model, which would have no embedding for that id.
    if (!has_file(folder, "config.json") || id_of_name(tokenizer, END_OF_TEXT, END_OF_TEXT_SIZE) >= 0)
        load_added_token(tokenizer, END_OF_TEXT, END_OF_TEXT_SIZE, TOKEN_SPECIAL);

    tokenizer->path = in_folder(folder, "merges.txt");
    SCOPED Bytes file = read_tokenizer_file(tokenizer->path);
    for (char *line = strtok(file.data, "\n"); line; line = strtok(NULL, "\n"))
        if (line > file.data || !starts_with(line, "#version")) load_merge(tokenizer, line);
}

// Null if the folder has no such file.
static Json json_in(const char *folder, const char *name) {
    if (!has_file(folder, name)) return (Json){0};
    SCOPED Bytes file = read_tokenizer_file(in_folder(folder, name));
    return parse_json(file.data, file.size, in_folder(folder, name));
}

static int by_number(const void *a, const void *b) { return order_of(((Json *)a)->number, ((Json *)b)->number); }

// Reads what `transformers` takes from the files beside a tokenizer: added tokens, their roles, and the chat template.
static void load_side_files(Tokenizer *tokenizer, const char *folder) {
    Json config = json_in(folder, "tokenizer_config.json"), added = json_in(folder, "added_tokens.json");
    const Json *listed = json_get(&config, "added_tokens_decoder");
    tokenizer->path = in_folder(folder, "tokenizer_config.json");
    refuse_options(tokenizer, &config, WORDS("add_prefix_space", "add_eos_token"));
    if (!tokenizer->roles[PREFIX_TOKEN]) refuse_options(tokenizer, &config, WORDS("add_bos_token"));
    if (listed && listed->type == JSON_OBJECT)
        EACH_ITEM (entry, listed) load_added_entry(tokenizer, entry);

    Json older = json_in(folder, "special_tokens_map.json");
    for (int role = 0; role < PREFIX_TOKEN; role++) { // each is a string, or an object with that as its content
        const Json *token = json_get(json_get(&config, ROLE_KEYS[role]) ? &config : &older, ROLE_KEYS[role]);
        tokenizer->roles[role] = json_string(token, "content", token ? token->string : NULL);
    }

    const char *jinja = in_folder(folder, "chat_template.jinja");
    Json several = json_list(&config, "chat_template");
    const Json *chosen = several.items; // the one named "default", or else the first
    EACH_ITEM (each, &several)
        if (same(json_string(each, "name", NULL), "default")) chosen = each;
    const char *in_config = json_string(&config, "chat_template", json_string(chosen, "template", NULL));
    tokenizer->template = exists(jinja) ? read_tokenizer_file(jinja).data : in_config;

    if (added.type != JSON_OBJECT || !added.size) return;
    qsort(added.items, added.size, sizeof(Json), by_number);
    EACH_ITEM (token, &added) {
        long id = id_of_name(tokenizer, token->key, token->key_size);
        if (!token->key_size || token->number != (id < 0 ? tokenizer->size : id))
            fail("%s: the id of \"%s\" does not fit the vocab", in_folder(folder, "added_tokens.json"), token->key);
        if (id < 0 || !tokenizer->flags[id]) load_added_token(tokenizer, token->key, token->key_size, TOKEN_NORMALIZED);
    }
}

// `path` is a tokenizer.json, a vocab.json or the merges.txt beside it, or a folder that holds either.
static Tokenizer load_tokenizer(const char *path) {
    bool folder_given = is_folder(path);
    const char *folder = folder_given ? path : folder_of(path), *slash = strrchr(path, '/');
    if (folder_given) {
        path = in_folder(folder, has_file(folder, "tokenizer.json") ? "tokenizer.json" : "vocab.json");
        if (!exists(path)) fail("%s holds neither a tokenizer.json nor a vocab.json with merges.txt", folder);
    } else if (same(slash ? slash + 1 : path, "merges.txt")) path = in_folder(folder, "vocab.json");

    Tokenizer tokenizer = {.end_of_text = -1, .path = path};
    SCOPED Bytes file = read_tokenizer_file(path);
    Json root = parse_json(file.data, file.size, path);
    const Json *model = json_get(&root, "model"); // in a vocab.json, "model" is a token
    bool is_tokenizer_json = model && model->type == JSON_OBJECT;
    if (is_tokenizer_json) load_tokenizer_json(&tokenizer, &root);
    else load_vocab_and_merges(&tokenizer, &root, folder);
    if (!is_tokenizer_json || folder_given) load_side_files(&tokenizer, folder);

    drop_repeated_merges(&tokenizer);
    free_json(&root);
    free(tokenizer.ids.slots);
    return tokenizer;
}
