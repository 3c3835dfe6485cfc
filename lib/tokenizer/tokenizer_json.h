// Builds a tokenizer from the parsed contents of a tokenizer.json: its vocab, added tokens, merges and options.
#pragma once
#include "../base/files.h"
#include "../formats/json.h"
#include "vocabulary.h"

static void refuse_if(const Tokenizer *tokenizer, bool used, const char *kind, const char *name) {
    if (used)
        fail("%s: the %s %s is not supported; give a byte-level BPE, or use --vocab", tokenizer->path, kind, name);
}

// Refuses the tokenizer if any of these options is true, a number other than 0, or a string that is not empty.
static void refuse_options(const Tokenizer *tokenizer, const Json *object, const char **names) {
    for (; *names; names++)
        refuse_if(tokenizer, json_number(object, *names, 0) || *json_string(object, *names, ""), "option", *names);
}

static long id_of_name(const Tokenizer *tokenizer, const char *name, long size) {
    return lookup_string(&tokenizer->ids, tokenizer->names, name, size, &(uint64_t){0});
}

// Gives an id its name, and the bytes that the name spells.
static void name_token(Tokenizer *tokenizer, long id, const char *name, long size) {
    uint64_t key;
    if (lookup_string(&tokenizer->ids, tokenizer->names, name, size, &key) >= 0)
        fail("%s is damaged: it lists the token \"%s\" twice", tokenizer->path, name);
    lookup_set(&tokenizer->ids, key, id);
    append(&tokenizer->names[id], name, size);

    Bytes *piece = &tokenizer->pieces[id];
    append(piece, "", 0);
    for (long at = 0; at < size;) {
        uint32_t letter = 0;
        at += read_utf8(name + at, size - at, &letter);
        int byte = byte_of_letter(letter);
        if (byte < 0) { // not in the byte alphabet, so plain text
            piece->size = 0;
            append(piece, name, size);
            return;
        }
        append(piece, &(char){byte}, 1);
    }
}

static void load_vocab(Tokenizer *tokenizer, const Json *vocab) {
    if (!vocab || vocab->type != JSON_OBJECT || !vocab->size) fail("%s is not a tokenizer: no vocab", tokenizer->path);
    do new_token(tokenizer);
    while (tokenizer->size < vocab->size);

    EACH_ITEM (entry, vocab) {
        double id = entry->type == JSON_NUMBER ? entry->number : -1;
        if (id < 0 || id >= vocab->size || id != floor(id) || tokenizer->names[(long)id].data)
            fail("%s is not a tokenizer, or is damaged: \"%s\" needs an id of its own", tokenizer->path, entry->key);
        name_token(tokenizer, id, entry->key, entry->key_size);
    }
    const Bytes *letters = byte_tokenizer().names;
    for (int i = 0; i < 256; i++) tokenizer->byte_ids[i] = id_of_name(tokenizer, letters[i].data, letters[i].size);
}

// As in `tokenizers`, the id is the vocab's if the token is there, else the next free one.
static void load_added_token(Tokenizer *tokenizer, const char *content, long size, int flags) {
    long id = id_of_name(tokenizer, content, size);
    if (id < 0) {
        id = new_token(tokenizer);
        name_token(tokenizer, id, content, size);
    }
    refuse_if(tokenizer, tokenizer->pieces[id].size == 1 && size > 1, "added byte token", content);
    mark_added(tokenizer, id, content, size, flags);
}

static void load_added_entry(Tokenizer *tokenizer, const Json *token) {
    const Json *content = json_get(token, "content");
    if (!content || !content->string) fail("%s is damaged: an added token has no content", tokenizer->path);
    refuse_options(tokenizer, token, WORDS("lstrip", "rstrip", "single_word"));

    int flags = json_number(token, "special", 0) ? TOKEN_SPECIAL : 0;
    if (json_number(token, "normalized", 0)) flags |= TOKEN_NORMALIZED;
    if (content->size) load_added_token(tokenizer, content->string, content->size, flags);
}

// `pair` is two names with a space between.
static void load_merge(Tokenizer *tokenizer, const char *pair) {
    const char *space = strchr(pair, ' '), *second = space ? space + 1 : "";
    int first_size = strcspn(pair, " ");
    SCOPED Bytes joined = {0};
    append_format(&joined, "%.*s%s", first_size, pair, second);
    long left = id_of_name(tokenizer, pair, first_size), right = id_of_name(tokenizer, second, strlen(second));
    long result = id_of_name(tokenizer, joined.data, joined.size);

    const Bytes *pieces = tokenizer->pieces;
    if (!space || left < 0 || right < 0 || result < 0 || pieces[left].size + pieces[right].size != pieces[result].size)
        fail("%s is damaged: the merge \"%.80s\" does not fit the vocab", tokenizer->path, pair);
    add_merge(tokenizer, (Merge){left, right, result});
}

// Of a pair that is listed twice, the later rank counts.
static void drop_repeated_merges(Tokenizer *tokenizer) {
    long kept = 0;
    for (long rank = 0; rank < tokenizer->merge_count; rank++) {
        Merge merge = tokenizer->merges[rank];
        long pair = pair_key(merge.left, merge.right);
        if (lookup_get(&tokenizer->merge_ranks, pair) != rank) continue;
        lookup_set(&tokenizer->merge_ranks, pair, kept);
        tokenizer->merges[kept++] = merge;
    }
    tokenizer->merge_count = kept;
}

// The steps of a normalizer or pre-tokenizer: none, itself, or the items of a Sequence.
static Json steps_of(const Json *stage, const char *list_name) {
    Json list = json_list(stage, list_name);
    return list.type == JSON_ARRAY ? list : (Json){.items = (Json *)stage, .size = stage != NULL};
}

// Reads the stages that come before the BPE itself, and refuses by name what we do not implement.
static void load_pipeline(Tokenizer *tokenizer, const Json *root) {
    const Json *model = json_get(root, "model");
    const char *type = json_get(model, "unk_id") ? "Unigram" : "BPE"; // older files do not name it
    if (json_get(model, "max_input_chars_per_word")) type = "WordPiece";
    type = json_string(model, "type", type);
    refuse_if(tokenizer, !same(type, "BPE"), "model", type);
    refuse_options(
        tokenizer, model,
        WORDS("byte_fallback", "dropout", "ignore_merges", "continuing_subword_prefix", "end_of_word_suffix"));

    Json steps = steps_of(json_get(root, "normalizer"), "normalizers");
    EACH_ITEM (step, &steps) {
        type = json_string(step, "type", "without a type");
        refuse_if(tokenizer, !same(type, "NFC"), "normalizer", type);
    }
    tokenizer->wants_nfc = steps.size > 0;

    steps = steps_of(json_get(root, "pre_tokenizer"), "pretokenizers");
    refuse_if(tokenizer, !steps.size, "lack of a pre-tokenizer", "ByteLevel");
    for (long i = 0; i < steps.size; i++) { // the last must be ByteLevel, and any before it Digits
        const Json *step = &steps.items[i];
        type = json_string(step, "type", "without a type");
        bool digits = same(type, "Digits") && json_number(step, "individual_digits", 0);
        refuse_if(tokenizer, i < steps.size - 1 ? !digits : !same(type, "ByteLevel"), "pre-tokenizer step", type);
        refuse_options(tokenizer, step, WORDS("add_prefix_space"));
        refuse_if(tokenizer, !json_number(step, "use_regex", 1), "option", "use_regex: false");
    }
    tokenizer->single_digits = steps.size > 1;
}

// Of the ids that a post-processor can put around a text, we take one added token before it.
static void load_post_processor(Tokenizer *tokenizer, const Json *root) {
    Json steps = steps_of(json_get(root, "post_processor"), "processors");
    EACH_ITEM (step, &steps) {
        const char *type = json_string(step, "type", "ByteLevel");
        Json parts = json_list(step, "single");
        int first = id_of_added(tokenizer, json_string(json_get(parts.items, "SpecialToken"), "id", NULL));
        if (parts.size == 2 && first >= 0) tokenizer->roles[PREFIX_TOKEN] = lasting_copy(tokenizer->names[first].data);
        else if (!same(type, "ByteLevel") && parts.size != 1)
            notice("%s: its post-processor %s is ignored, so no ids are put around the text", tokenizer->path, type);
    }
}

static void load_tokenizer_json(Tokenizer *tokenizer, const Json *root) {
    const Json *model = json_get(root, "model");
    Json added = json_list(root, "added_tokens"), merges = json_list(model, "merges");
    load_pipeline(tokenizer, root);
    load_vocab(tokenizer, json_get(model, "vocab"));
    if (json_get(model, "unk_token")) // it does no harm if every byte has a token, since it is then never used
        for (int byte = 0; byte < 256; byte++)
            refuse_if(tokenizer, tokenizer->byte_ids[byte] < 0, "option", "unk_token");

    EACH_ITEM (entry, &added) load_added_entry(tokenizer, entry);
    load_post_processor(tokenizer, root);

    if (merges.type != JSON_ARRAY) fail("%s is damaged: it has no list of merges", tokenizer->path);
    for (long i = 0; i < merges.size; i++) { // "a b", or ["a", "b"]
        TEMPORARY_STRINGS;
        const Json *merge = &merges.items[i], *two = merge->size == 2 ? merge->items : NULL;
        if (two && two[0].string && two[1].string) load_merge(tokenizer, format("%s %s", two[0].string, two[1].string));
        else load_merge(tokenizer, merge->string ? merge->string : "");
    }
}
