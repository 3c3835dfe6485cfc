// Loads and writes tokenizers in Hugging Face's formats: tokenizer.json, or vocab.json with merges.txt.
#pragma once
#include "vocabulary.h"

typedef struct {
    Tokenizer tokenizer;
    Lookup ids; // by name
    const char *path;
} TokenizerLoader;

static void refuse_feature_if(const TokenizerLoader *loader, bool used, const char *kind, const char *name) {
    if (used)
        fail("%s: the %s %s is not supported; give a byte-level BPE like GPT-2's, or train one with --vocab",
             loader->path, kind, name);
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
        if (byte_of_letter(letter) >= 0) append(piece, &(char){(char)byte_of_letter(letter)}, 1);
        else piece->size = 0, append(piece, name, at = size); // not in the byte alphabet, so plain text
    }
}

static void load_vocab(TokenizerLoader *loader, const Json *vocab) {
    Tokenizer *tokenizer = &loader->tokenizer;
    if (!vocab || vocab->type != JSON_OBJECT || !vocab->size) fail("%s is not a tokenizer: no vocab", loader->path);
    while (tokenizer->size < vocab->size) new_token(tokenizer);
    for (const Json *entry = vocab->items; entry < vocab->items + vocab->size; entry++) {
        double id = entry->type == JSON_NUMBER ? entry->number : -1;
        if (id < 0 || id >= (double)vocab->size || id != floor(id) || tokenizer->names[(long)id].data)
            fail("%s is not a tokenizer, or is damaged: \"%s\" needs an id of its own from 0 to %ld", loader->path,
                 entry->key, vocab->size - 1);
        name_token(loader, (long)id, entry->key, entry->key_size);
    }
    Bytes name = {0};
    for (int byte = 0; byte < 256; byte++, name.size = 0) {
        append_utf8(&name, letter_of_byte(byte));
        tokenizer->byte_ids[byte] = (int)id_of_name(loader, name.data, name.size);
    }
    free(name.data);
}

// As in `tokenizers`, the id is the vocab's if the token is there, else the next free one.
static void load_added_token(TokenizerLoader *loader, const char *content, long size, int flags) {
    long id = id_of_name(loader, content, size);
    if (id < 0) name_token(loader, id = new_token(&loader->tokenizer), content, size);
    refuse_feature_if(loader, loader->tokenizer.pieces[id].size == 1 && size > 1, "added token that spells a byte,",
                      content);
    mark_added(&loader->tokenizer, (int)id, content, size, flags);
}

// `pair` is two names with a space between.
static void load_merge(TokenizerLoader *loader, const char *pair, long size) {
    const char *space = memchr(pair, ' ', size);
    long left_size = space ? space - pair : 0, right_size = space ? size - left_size - 1 : 0;
    Bytes joined = {0};
    append(&joined, pair, left_size), append(&joined, pair + size - right_size, right_size);
    long left = id_of_name(loader, pair, left_size), right = id_of_name(loader, joined.data + left_size, right_size);
    long result = id_of_name(loader, joined.data, joined.size);
    const Bytes *pieces = loader->tokenizer.pieces;
    if (!space || left < 0 || right < 0 || result < 0 || pieces[left].size + pieces[right].size != pieces[result].size)
        fail("%s is damaged: the merge \"%.*s\" does not fit the vocab", loader->path, (int)MIN(size, 80), pair);
    add_merge(&loader->tokenizer, (Merge){(int)left, (int)right, (int)result});
    free(joined.data);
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
static const Json *steps_of(const Json *stage, const char *list_name, long *count) {
    const Json *list = json_get(stage, list_name);
    bool is_sequence = list && list->type == JSON_ARRAY;
    *count = is_sequence ? list->size : stage != NULL;
    return is_sequence ? list->items : stage;
}

// Takes what changes the ids from around the model, and refuses by name what we do not implement.
static void load_pipeline(TokenizerLoader *loader, const Json *root) {
    const Json *model = json_get(root, "model"), *after = json_get(root, "post_processor");
    const char *type = json_string(model, "type",
                                   json_get(model, "max_input_chars_per_word") ? "WordPiece"
                                   : json_get(model, "unk_id")                 ? "Unigram"
                                                                               : "BPE");
    refuse_feature_if(loader, !same(type, "BPE"), "model", type);
    const char *options[] = {"byte_fallback", "dropout", "ignore_merges", "continuing_subword_prefix",
                             "end_of_word_suffix"};
    for (long i = 0; i < COUNT(options); i++)
        refuse_feature_if(loader, json_number(model, options[i], 0) != 0 || *json_string(model, options[i], ""),
                          "option", options[i]);
    long count;
    const Json *steps = steps_of(json_get(root, "normalizer"), "normalizers", &count);
    for (long i = 0; i < count; i++) {
        type = json_string(&steps[i], "type", "without a type");
        refuse_feature_if(loader, !same(type, "NFC"), "normalizer", type);
        loader->tokenizer.wants_nfc = true;
    }
    steps = steps_of(json_get(root, "pre_tokenizer"), "pretokenizers", &count);
    refuse_feature_if(loader, !count, "lack of a pre-tokenizer", "ByteLevel");
    for (long i = 0; i < count; i++) {
        type = json_string(&steps[i], "type", "without a type");
        bool digits = same(type, "Digits") && json_number(&steps[i], "individual_digits", 0) != 0;
        refuse_feature_if(loader, i < count - 1 ? !digits : !same(type, "ByteLevel"), "pre-tokenizer step", type);
        refuse_feature_if(loader, json_number(&steps[i], "add_prefix_space", 0) != 0, "option", "add_prefix_space");
        refuse_feature_if(loader, json_number(&steps[i], "use_regex", 1) == 0, "option", "use_regex: false");
        loader->tokenizer.single_digits |= digits;
    }
    type = json_string(after, "type", "ByteLevel");
    if (!same(type, "ByteLevel") && !(json_get(after, "single") && json_get(after, "single")->size == 1))
        notice("%s: its post-processor %s is ignored, so no ids are put around the text", loader->path, type);
}

static void load_tokenizer_json(TokenizerLoader *loader, const Json *root) {
    const Json *model = json_get(root, "model"), *merges = json_get(model, "merges");
    load_pipeline(loader, root);
    load_vocab(loader, json_get(model, "vocab"));
    for (int byte = 0; byte < 256; byte++)
        refuse_feature_if(loader, loader->tokenizer.byte_ids[byte] < 0 && json_get(model, "unk_token"), "option",
                          "unk_token");
    const Json *added = json_get(root, "added_tokens");
    for (long i = 0; added && added->type == JSON_ARRAY && i < added->size; i++) {
        const Json *token = &added->items[i], *content = json_get(token, "content");
        if (!content || !content->string) fail("%s is damaged: an added token has no content", loader->path);
        const char *options[] = {"lstrip", "rstrip", "single_word"};
        for (long j = 0; j < COUNT(options); j++)
            refuse_feature_if(loader, json_number(token, options[j], 0) != 0, "added-token option", options[j]);
        int flags = (json_number(token, "special", 0) != 0 ? TOKEN_SPECIAL : 0) |
                    (json_number(token, "normalized", 0) != 0 ? TOKEN_NORMALIZED : 0);
        if (content->size) load_added_token(loader, content->string, content->size, flags);
    }
    if (!merges || merges->type != JSON_ARRAY) fail("%s is damaged: it has no list of merges", loader->path);
    for (long i = 0; i < merges->size; i++) { // "a b", or ["a", "b"]
        const Json *merge = &merges->items[i], *two = merge->size == 2 ? merge->items : NULL;
        char *pair = two && two[0].string && two[1].string ? format("%s %s", two[0].string, two[1].string)
                                                           : format("%s", merge->string ? merge->string : "");
        load_merge(loader, pair, (long)strlen(pair));
        free(pair);
    }
}

static Bytes read_tokenizer_file(const char *path) {
    Bytes file = read_file(path, 100000000);
    if (binary_kind(&file)) fail("%s is a binary file (SentencePiece is not supported); give a tokenizer.json", path);
    clean_text(&file, path);
    return file;
}

static void load_vocab_and_merges(TokenizerLoader *loader, const Json *vocab, const char *merges_path) {
    load_vocab(loader, vocab);
    load_added_token(loader, END_OF_TEXT, END_OF_TEXT_SIZE, TOKEN_SPECIAL); // these files mark no token as special
    loader->path = merges_path;
    Bytes file = read_tokenizer_file(merges_path);
    for (long at = 0, size; at < file.size; at += size + 1) {
        size = (long)strcspn(file.data + at, "\n");
        if (size && (at || !starts_with(file.data, "#version"))) load_merge(loader, file.data + at, size);
    }
    free(file.data);
}

// `path` is a tokenizer.json, a vocab.json or the merges.txt beside it, or a folder that holds either.
static Tokenizer load_tokenizer(const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char *folder = is_folder(path) ? format("%s", path)
                   : slash         ? format("%.*s", (int)(name - path), path)
                                   : format(".");
    if (is_folder(path)) {
        path = in_folder(folder, exists(in_folder(folder, "tokenizer.json")) ? "tokenizer.json" : "vocab.json");
        if (!exists(path)) fail("%s holds neither a tokenizer.json nor a vocab.json with merges.txt", folder);
    } else if (same(name, "merges.txt")) path = in_folder(folder, "vocab.json");

    TokenizerLoader loader = {.tokenizer.end_of_text = -1, .path = path};
    Bytes file = read_tokenizer_file(path);
    Json root = parse_json(file.data, file.size, path);
    const Json *model = json_get(&root, "model"); // in a vocab.json, "model" is a token
    if (model && model->type == JSON_OBJECT) load_tokenizer_json(&loader, &root);
    else load_vocab_and_merges(&loader, &root, in_folder(folder, "merges.txt"));
    drop_repeated_merges(&loader.tokenizer);
    free_json(&root), free(file.data), free(folder), free(loader.ids.slots);
    return loader.tokenizer;
}

// The text of a tokenizer.json.
static Bytes tokenizer_json(const Tokenizer *tokenizer) {
    const char *byte_level =
        "{\"type\": \"ByteLevel\", \"add_prefix_space\": false, \"trim_offsets\": false, \"use_regex\": true}";
    const char *digits =
        "{\"type\": \"Sequence\", \"pretokenizers\": [{\"type\": \"Digits\", \"individual_digits\": true}, ";
    const Bytes *names = tokenizer->names;
    Bytes json = {0}, pair = {0};
    append_format(&json, "{\"version\": \"1.0\",\n\"added_tokens\": [");
    for (long i = 0; i < tokenizer->added_count; i++) {
        int id = tokenizer->added[i], flags = tokenizer->flags[id];
        append_format(&json, "%s\n{\"id\": %d, \"content\": ", i ? "," : "", id);
        append_json_string(&json, names[id].data, names[id].size);
        append_format(&json, ", \"single_word\": false, \"lstrip\": false, \"rstrip\": false, ");
        append_format(&json, "\"normalized\": %s, \"special\": %s}", flags & TOKEN_NORMALIZED ? "true" : "false",
                      flags & TOKEN_SPECIAL ? "true" : "false");
    }
    append_format(&json, "],\n\"normalizer\": %s,\n", tokenizer->wants_nfc ? "{\"type\": \"NFC\"}" : "null");
    append_format(&json, "\"pre_tokenizer\": %s%s%s,\n", tokenizer->single_digits ? digits : "", byte_level,
                  tokenizer->single_digits ? "]}" : "");
    append_format(&json, "\"decoder\": %s,\n\"model\": {\"type\": \"BPE\", \"vocab\": {", byte_level);
    for (long id = 0; id < tokenizer->size; id++) {
        append_format(&json, "%s\n", id ? "," : "");
        append_json_string(&json, names[id].data, names[id].size);
        append_format(&json, ": %ld", id);
    }
    append_format(&json, "},\n\"merges\": [");
    for (long i = 0; i < tokenizer->merge_count; i++, pair.size = 0) {
        append_format(&json, "%s\n", i ? "," : "");
        append_format(&pair, "%s %s", names[tokenizer->merges[i].left].data, names[tokenizer->merges[i].right].data);
        append_json_string(&json, pair.data, pair.size);
    }
    append_format(&json, "]}}\n");
    free(pair.data);
    return json;
}
