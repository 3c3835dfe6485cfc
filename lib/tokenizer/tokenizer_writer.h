// Writes a tokenizer as a tokenizer.json that Hugging Face's `tokenizers` can load.
#pragma once
#include "../base/files.h"
#include "../formats/json.h"
#include "vocabulary.h"

static char *merge_name(const Tokenizer *t, long rank) {
    return format("%s %s", t->names[t->merges[rank].left].data, t->names[t->merges[rank].right].data);
}

static void save_tokenizer(const Tokenizer *t, Place place) {
    TEMPORARY_STRINGS;
    SCOPED Bytes json = {0};
    append_format(&json, "{\"version\": \"1.0\",\n\"added_tokens\": [");
    for (long i = 0; i < t->added_count; i++) {
        int id = t->added[i];
        append_format(&json,
                      "%s\n{\"id\": %d, \"content\": %s, \"single_word\": false, \"lstrip\": false, \"rstrip\": false, "
                      "\"normalized\": %s, \"special\": %s}",
                      i ? "," : "", id, bytes_as_json(t->names[id]), t->flags[id] & TOKEN_NORMALIZED ? "true" : "false",
                      t->flags[id] & TOKEN_SPECIAL ? "true" : "false");
    }

    char *byte_level =
        "{\"type\": \"ByteLevel\", \"add_prefix_space\": false, \"trim_offsets\": false, \"use_regex\": true}";
    char *digits_first =
        "{\"type\": \"Sequence\", \"pretokenizers\": [{\"type\": \"Digits\", \"individual_digits\": true}, ";
    append_format(&json, "],\n\"normalizer\": %s,\n\"pre_tokenizer\": %s,\n",
                  t->wants_nfc ? "{\"type\": \"NFC\"}" : "null",
                  t->single_digits ? format("%s%s]}", digits_first, byte_level) : byte_level);
    int prefix = id_of_role(t, PREFIX_TOKEN);
    if (prefix >= 0) {
        const char *name = as_json(t->roles[PREFIX_TOKEN]);
        const char *first = format("{\"SpecialToken\": {\"id\": %s, \"type_id\": 0}}, "
                                   "{\"Sequence\": {\"id\": \"A\", \"type_id\": 0}}",
                                   name);
        append_format(&json,
                      "\"post_processor\": {\"type\": \"TemplateProcessing\", \"single\": [%s],\n"
                      " \"pair\": [%s, {\"Sequence\": {\"id\": \"B\", \"type_id\": 1}}],\n"
                      " \"special_tokens\": {%s: {\"id\": %s, \"ids\": [%d], \"tokens\": [%s]}}},\n",
                      first, first, name, name, prefix, name);
    }
    append_format(&json, "\"decoder\": %s,\n\"model\": {\"type\": \"BPE\", \"vocab\": {", byte_level);
    for (long i = 0; i < t->size; i++) append_format(&json, "%s\n%s: %ld", i ? "," : "", bytes_as_json(t->names[i]), i);

    append_format(&json, "},\n\"merges\": [");
    for (long i = 0; i < t->merge_count; i++) append_format(&json, "%s\n%s", i ? "," : "", as_json(merge_name(t, i)));
    write_text(place, append_format(&json, "]}}\n"));
}
