// Builds a tokenizer from the parsed contents of a tokenizer.json: its vocab, added tokens, merges and options.
#pragma once
#include "../base/files.h"
#include "../formats/json.h"
#include "vocabulary.h"

typedef struct {
    Tokenizer tokenizer;
    Lookup ids; // by name
    const char *path;
} TokenizerLoader;

static void refuse_if(const TokenizerLoader *loader, bool used, const char *kind, const char *name) {
    if (used) fail("%s: the %s %s is not supported; give a byte-level BPE, or use --vocab", loader->path, kind, name);
}

// Refuses the tokenizer if any of these options is true, a number other than 0, or a string that is not empty.
static void refuse_options(const TokenizerLoader *loader, const Json *object, const char **names) {
    for (; *names; names++)
        refuse_if(loader, json_number(object, *names, 0) || *json_string(object, *names, ""), "option", *names);
}

static long id_of_name(const TokenizerLoader *loader, const char *name, long size) {
    return lookup_string(&loader->ids, loader->tokenizer.names, name, size, &(uint64_t){0});
}

// Gives an id its name, and the bytes that the name spells.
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
    if (list.type == JSON_ARRAY) return list;
    return (Json){.items = (Json *)stage, .size = stage ? 1 : 0};
}

// Reads the stages that come before the BPE itself, and refuses by name what we do not implement.
static void load_pipeline(TokenizerLoader *loader, const Json *root) {
    const Json *model = json_get(root, "model");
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
    for (long i = 0; i < steps.size; i++) { // the last must be ByteLevel, and any before it Digits
        const Json *step = &steps.items[i];
        type = json_string(step, "type", "without a type");
        bool digits = same(type, "Digits") && json_number(step, "individual_digits", 0);
        refuse_if(loader, i < steps.size - 1 ? !digits : !same(type, "ByteLevel"), "pre-tokenizer step", type);
        refuse_options(loader, step, WORDS("add_prefix_space"));
        refuse_if(loader, !json_number(step, "use_regex", 1), "option", "use_regex: false");
    }
    loader->tokenizer.single_digits = steps.size > 1;
}

// Of the ids that a post-processor can put around a text, we take one added token before it.
static void load_post_processor(TokenizerLoader *loader, const Json *root) {
    Tokenizer *tokenizer = &loader->tokenizer;
    Json steps = steps_of(json_get(root, "post_processor"), "processors");
    for (const Json *step = steps.items; step && step < steps.items + steps.size; step++) {
        const char *type = json_string(step, "type", "ByteLevel");
        Json parts = json_list(step, "single");
        int first = id_of_added(tokenizer, json_string(json_get(parts.items, "SpecialToken"), "id", NULL));
        if (parts.size == 2 && first >= 0) tokenizer->roles[PREFIX_TOKEN] = lasting_copy(tokenizer->names[first].data);
        else if (!same(type, "ByteLevel") && parts.size != 1)
            notice("%s: its post-processor %s is ignored, so no ids are put around the text", loader->path, type);
    }
}

static void load_tokenizer_json(TokenizerLoader *loader, const Json *root) {
    const Json *model = json_get(root, "model");
    Json added = json_list(root, "added_tokens"), merges = json_list(model, "merges");
    load_pipeline(loader, root);
    load_vocab(loader, json_get(model, "vocab"));
    if (json_get(model, "unk_token")) // it does no harm if every byte has a token, since it is then never used
        for (int byte = 0; byte < 256; byte++)
            refuse_if(loader, loader->tokenizer.byte_ids[byte] < 0, "option", "unk_token");

    for (long i = 0; i < added.size; i++) load_added_entry(loader, &added.items[i]);
    load_post_processor(loader, root);

    if (merges.type != JSON_ARRAY) fail("%s is damaged: it has no list of merges", loader->path);
    for (long i = 0; i < merges.size; i++) { // "a b", or ["a", "b"]
        TEMPORARY_STRINGS;
        const Json *merge = &merges.items[i], *two = merge->size == 2 ? merge->items : NULL;
        if (two && two[0].string && two[1].string) load_merge(loader, format("%s %s", two[0].string, two[1].string));
        else load_merge(loader, merge->string ? merge->string : "");
    }
}
