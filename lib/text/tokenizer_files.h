// Loads and writes tokenizers in Hugging Face's formats: tokenizer.json, or vocab.json with merges.txt.
#pragma once
#include "vocabulary.h"

typedef struct {
    Tokenizer tokenizer;
    Lookup ids; // by name
    const char *path;
} TokenizerLoader;

static void refuse_if(const TokenizerLoader *loader, bool used, const char *kind, const char *name) {
    if (used) fail("%s: the %s %s is not supported; give a byte-level BPE, or use --vocab", loader->path, kind, name);
}

static void refuse_options(const TokenizerLoader *loader, const Json *object, const char **names) {
    for (; *names; names++)
        refuse_if(loader, json_number(object, *names, 0) || *json_string(object, *names, ""), "option", *names);
}

static long id_of_name(const TokenizerLoader *loader, const char *name, long size) {
    return lookup_string(&loader->ids, loader->tokenizer.names, name, size, &(uint64_t){0});
}

static void name_token(TokenizerLoader *loader, long id, const char *name, long size) {
    uint64_t key;
    if (lookup_string(&loader->ids, loader->tokenizer.names, name, size, &key) >= 0)
        fail("%s is damaged: it lists the token \"%s\" twice", loader->path, name);
    lookup_set(&loader->ids, key, id);
    append(&loader->tokenizer.names[id], name, size);

    Bytes *piece = &loader->tokenizer.pieces[id];
    append(piece, "", 0);
    for (long at = 0; at < size;) {
        uint32_t letter = 0;
        at += read_utf8(name + at, size - at, &letter);
        if (byte_of_letter(letter) < 0) { // not in the byte alphabet, so plain text
            piece->size = 0;
            append(piece, name, size);
            return;
        }
        append(piece, &(char){(char)byte_of_letter(letter)}, 1);
    }
}

static void load_vocab(TokenizerLoader *loader, const Json *vocab) {
    Tokenizer *tokenizer = &loader->tokenizer;
    if (!vocab || vocab->type != JSON_OBJECT || !vocab->size) fail("%s is not a tokenizer: no vocab", loader->path);
    do new_token(tokenizer);
    while (tokenizer->size < vocab->size);
    for (const Json *entry = vocab->items; entry < vocab->items + vocab->size; entry++) {
        double id = entry->type == JSON_NUMBER ? entry->number : -1;
        if (id < 0 || id >= (double)vocab->size || id != floor(id) || tokenizer->names[(long)id].data)
            fail("%s is not a tokenizer, or is damaged: \"%s\" needs an id of its own", loader->path, entry->key);
        name_token(loader, (long)id, entry->key, entry->key_size);
    }
    const Bytes *letters = byte_tokenizer().names;
    for (int i = 0; i < 256; i++) tokenizer->byte_ids[i] = (int)id_of_name(loader, letters[i].data, letters[i].size);
}

// As in `tokenizers`, the id is the vocab's if the token is there, else the next free one.
static void load_added_token(TokenizerLoader *loader, const char *content, long size, int flags) {
    long id = id_of_name(loader, content, size);
    if (id < 0) {
        id = new_token(&loader->tokenizer);
        name_token(loader, id, content, size);
    }
    refuse_if(loader, loader->tokenizer.pieces[id].size == 1 && size > 1, "added byte token", content);
    mark_added(&loader->tokenizer, (int)id, content, size, flags);
}

static void load_added_entry(TokenizerLoader *loader, const Json *token) {
    const Json *content = json_get(token, "content");
    if (!content || !content->string) fail("%s is damaged: an added token has no content", loader->path);
    refuse_options(loader, token, WORDS("lstrip", "rstrip", "single_word"));

    int flags = json_number(token, "special", 0) ? TOKEN_SPECIAL : 0;
    if (json_number(token, "normalized", 0)) flags |= TOKEN_NORMALIZED;
    if (content->size) load_added_token(loader, content->string, content->size, flags);
}

// `pair` is two names with a space between.
static void load_merge(TokenizerLoader *loader, const char *pair) {
    const char *space = strchr(pair, ' '), *second = space ? space + 1 : "";
    long first_size = (long)strcspn(pair, " ");
    SCOPED Bytes joined = {0};
    append_format(&joined, "%.*s%s", (int)first_size, pair, second);
    long left = id_of_name(loader, pair, first_size), right = id_of_name(loader, second, (long)strlen(second));
    long result = id_of_name(loader, joined.data, joined.size);

    const Bytes *pieces = loader->tokenizer.pieces;
    if (!space || left < 0 || right < 0 || result < 0 || pieces[left].size + pieces[right].size != pieces[result].size)
        fail("%s is damaged: the merge \"%.80s\" does not fit the vocab", loader->path, pair);
    add_merge(&loader->tokenizer, (Merge){(int)left, (int)right, (int)result});
}

// Of a pair that is listed twice, the later rank counts.
static void drop_repeated_merges(Tokenizer *tokenizer) {
    long kept = 0;
    for (long rank = 0; rank < tokenizer->merge_count; rank++) {
        Merge merge = tokenizer->merges[rank];
        if (lookup_get(&tokenizer->merge_ranks, pair_key(merge.left, merge.right)) != rank) continue;
        lookup_set(&tokenizer->merge_ranks, pair_key(merge.left, merge.right), kept);
        tokenizer->merges[kept++] = merge;
    }
    tokenizer->merge_count = kept;
}

// The steps of a normalizer or pre-tokenizer: none, itself, or the items of a Sequence.
static Json steps_of(const Json *stage, const char *list_name) {
    Json list = json_list(stage, list_name);
    return list.type == JSON_ARRAY ? list : (Json){.items = (Json *)stage, .size = stage != NULL};
}

// Takes what changes the ids from around the model, and refuses by name what we do not implement.
static void load_pipeline(TokenizerLoader *loader, const Json *root) {
    const Json *model = json_get(root, "model"), *after = json_get(root, "post_processor");
    const char *type = json_get(model, "unk_id") ? "Unigram" : "BPE"; // older files do not name it
    if (json_get(model, "max_input_chars_per_word")) type = "WordPiece";
    type = json_string(model, "type", type);
    refuse_if(loader, !same(type, "BPE"), "model", type);
    refuse_options(loader, model, WORDS("byte_fallback", "dropout", "ignore_merges"));
    refuse_options(loader, model, WORDS("continuing_subword_prefix", "end_of_word_suffix"));

    Json steps = steps_of(json_get(root, "normalizer"), "normalizers");
    for (long i = 0; i < steps.size; i++) {
        type = json_string(&steps.items[i], "type", "without a type");
        refuse_if(loader, !same(type, "NFC"), "normalizer", type);
    }
    loader->tokenizer.wants_nfc = steps.size > 0;

    steps = steps_of(json_get(root, "pre_tokenizer"), "pretokenizers");
    refuse_if(loader, !steps.size, "lack of a pre-tokenizer", "ByteLevel");
    for (const Json *step = steps.items, *last = step + steps.size - 1; step <= last; step++) {
        type = json_string(step, "type", "without a type");
        bool digits = same(type, "Digits") && json_number(step, "individual_digits", 0);
        refuse_if(loader, step < last ? !digits : !same(type, "ByteLevel"), "pre-tokenizer step", type);
        refuse_options(loader, step, WORDS("add_prefix_space"));
        refuse_if(loader, !json_number(step, "use_regex", 1), "option", "use_regex: false");
    }
    loader->tokenizer.single_digits = steps.size > 1;

    type = json_string(after, "type", "ByteLevel");
    if (!same(type, "ByteLevel") && !(json_get(after, "single") && json_get(after, "single")->size == 1))
        notice("%s: its post-processor %s is ignored, so no ids are put around the text", loader->path, type);
}

static void load_tokenizer_json(TokenizerLoader *loader, const Json *root) {
    const Json *model = json_get(root, "model");
    Json added = json_list(root, "added_tokens"), merges = json_list(model, "merges");
    load_pipeline(loader, root);
    load_vocab(loader, json_get(model, "vocab"));
    for (int byte = 0; byte < 256 && json_get(model, "unk_token"); byte++)
        refuse_if(loader, loader->tokenizer.byte_ids[byte] < 0, "option", "unk_token");

    for (long i = 0; i < added.size; i++) load_added_entry(loader, &added.items[i]);

    if (merges.type != JSON_ARRAY) fail("%s is damaged: it has no list of merges", loader->path);
    for (long i = 0; i < merges.size; i++) { // "a b", or ["a", "b"]
        TEMPORARY_STRINGS;
        const Json *merge = &merges.items[i], *two = merge->size == 2 ? merge->items : NULL;
        if (two && two[0].string && two[1].string) load_merge(loader, format("%s %s", two[0].string, two[1].string));
        else load_merge(loader, merge->string ? merge->string : "");
    }
}

static Bytes read_tokenizer_file(const char *path) {
    Bytes file = read_file(path, 100000000);
    if (binary_kind(&file)) fail("%s is a binary file (SentencePiece is not supported); give a tokenizer.json", path);
    clean_text(&file, path);
    return file;
}

static void load_vocab_and_merges(TokenizerLoader *loader, const Json *vocab, const char *folder) {
    load_vocab(loader, vocab);
    // These files mark no token as added, and a model has no row for a new id.
    if (!has_file(folder, "config.json") || id_of_name(loader, END_OF_TEXT, END_OF_TEXT_SIZE) >= 0)
        load_added_token(loader, END_OF_TEXT, END_OF_TEXT_SIZE, TOKEN_SPECIAL);

    loader->path = in_folder(folder, "merges.txt");
    SCOPED Bytes file = read_tokenizer_file(loader->path);
    for (char *line = strtok(file.data, "\n"); line; line = strtok(NULL, "\n"))
        if (line > file.data || !starts_with(line, "#version")) load_merge(loader, line);
}

// Null if the folder has no such file.
static Json json_in(const char *folder, const char *name) {
    if (!has_file(folder, name)) return (Json){0};
    SCOPED Bytes file = read_tokenizer_file(in_folder(folder, name));
    return parse_json(file.data, file.size, in_folder(folder, name));
}

static int by_number(const void *a, const void *b) { return order_of(((Json *)a)->number, ((Json *)b)->number); }

// What transformers takes from the files beside a tokenizer's own.
static void load_side_files(TokenizerLoader *loader, const char *folder) {
    Json config = json_in(folder, "tokenizer_config.json"), added = json_in(folder, "added_tokens.json");
    const Json *listed = json_get(&config, "added_tokens_decoder");
    loader->path = in_folder(folder, "tokenizer_config.json");
    refuse_options(loader, &config, WORDS("add_prefix_space", "add_bos_token", "add_eos_token"));
    for (long i = 0; listed && listed->type == JSON_OBJECT && i < listed->size; i++)
        load_added_entry(loader, &listed->items[i]);

    const char *jinja = in_folder(folder, "chat_template.jinja");
    Json several = json_list(&config, "chat_template");
    loader->tokenizer.template = json_string(&config, "chat_template", json_string(several.items, "template", NULL));
    if (exists(jinja)) loader->tokenizer.template = read_tokenizer_file(jinja).data;

    if (added.type != JSON_OBJECT || !added.size) return;
    qsort(added.items, added.size, sizeof(Json), by_number);
    for (const Json *token = added.items; token < added.items + added.size; token++) {
        long id = id_of_name(loader, token->key, token->key_size);
        if (!token->key_size || token->number != (double)(id < 0 ? loader->tokenizer.size : id))
            fail("%s: the id of \"%s\" does not fit the vocab", in_folder(folder, "added_tokens.json"), token->key);
        if (id < 0 || !loader->tokenizer.flags[id])
            load_added_token(loader, token->key, token->key_size, TOKEN_NORMALIZED);
    }
}

// `path` is a tokenizer.json, a vocab.json or the merges.txt beside it, or a folder that holds either.
static Tokenizer load_tokenizer(const char *path) {
    const char *folder = is_folder(path) ? format("%s", path) : folder_of(path), *slash = strrchr(path, '/');
    bool alone = !is_folder(path);
    if (!alone) {
        path = in_folder(folder, has_file(folder, "tokenizer.json") ? "tokenizer.json" : "vocab.json");
        if (!exists(path)) fail("%s holds neither a tokenizer.json nor a vocab.json with merges.txt", folder);
    } else if (same(slash ? slash + 1 : path, "merges.txt")) path = in_folder(folder, "vocab.json");

    TokenizerLoader loader = {.tokenizer.end_of_text = -1, .path = path};
    SCOPED Bytes file = read_tokenizer_file(path);
    Json root = parse_json(file.data, file.size, path);
    const Json *model = json_get(&root, "model"); // in a vocab.json, "model" is a token
    bool whole = model && model->type == JSON_OBJECT;
    if (whole) load_tokenizer_json(&loader, &root);
    else load_vocab_and_merges(&loader, &root, folder);
    if (!whole || !alone) load_side_files(&loader, folder);

    drop_repeated_merges(&loader.tokenizer);
    free_json(&root);
    free(loader.ids.slots);
    return loader.tokenizer;
}

static char *merge_name(const Tokenizer *t, long rank) {
    return format("%s %s", t->names[t->merges[rank].left].data, t->names[t->merges[rank].right].data);
}

static void save_tokenizer(const Tokenizer *t, Place place) {
    TEMPORARY_STRINGS;
    SCOPED Bytes json = {0};
    append_format(&json, "{\"version\": \"1.0\",\n\"added_tokens\": [");
    for (long i = 0; i < t->added_count; i++) {
        int id = t->added[i];
        append_format(&json, "%s\n{\"id\": %d, \"content\": %s", i ? "," : "", id, bytes_as_json(t->names[id]));
        append_format(&json, ", \"single_word\": false, \"lstrip\": false, \"rstrip\": false, ");
        append_format(&json, "\"normalized\": %s, ", t->flags[id] & TOKEN_NORMALIZED ? "true" : "false");
        append_format(&json, "\"special\": %s}", t->flags[id] & TOKEN_SPECIAL ? "true" : "false");
    }

    char *bytes =
        "{\"type\": \"ByteLevel\", \"add_prefix_space\": false, \"trim_offsets\": false, \"use_regex\": true}";
    char *both = "{\"type\": \"Sequence\", \"pretokenizers\": [{\"type\": \"Digits\", \"individual_digits\": true}, ";
    append_format(&json, "],\n\"normalizer\": %s,\n", t->wants_nfc ? "{\"type\": \"NFC\"}" : "null");
    append_format(&json, "\"pre_tokenizer\": %s,\n", t->single_digits ? format("%s%s]}", both, bytes) : bytes);
    append_format(&json, "\"decoder\": %s,\n\"model\": {\"type\": \"BPE\", \"vocab\": {", bytes);
    for (long i = 0; i < t->size; i++) append_format(&json, "%s\n%s: %ld", i ? "," : "", bytes_as_json(t->names[i]), i);

    append_format(&json, "},\n\"merges\": [");
    for (long i = 0; i < t->merge_count; i++) append_format(&json, "%s\n%s", i ? "," : "", as_json(merge_name(t, i)));
    write_text(place, append_format(&json, "]}}\n"));
}
