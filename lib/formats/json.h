// A JSON parser (RFC 8259, and Python's NaN and Infinity) with bounded depth and memory, and the writing of strings.
#pragma once
#include "../base/utf8.h"
#include <setjmp.h>

typedef struct Json {
    enum { JSON_NULL, JSON_BOOL, JSON_NUMBER, JSON_STRING, JSON_ARRAY, JSON_OBJECT } type;
    bool used; // for the caller, to mark what it has taken
    char *key; // in an object, this item's name
    long key_size;
    char *string;
    long size;     // a string's bytes, or the count of items
    double number; // 0 or 1 for a bool
    struct Json *items;
    const char *source; // the value as it stands in the text that was parsed, for as long as that is kept
    long source_size;
} Json;

// Walks over the items of a list or an object. Any other value has none.
#define EACH_ITEM(item, value) for (Json *item = (value)->items; item && item < (value)->items + (value)->size; item++)

enum { JSON_MOST_DEPTH = 64, JSON_MOST_VALUES = 4000000 };

typedef struct {
    const char *start, *at, *end; // of the text, and how far it has been read
    const char *source;           // its name in messages
    long values;                  // how many have been read
    long most_items;              // if not 0, only so many items of each list are kept
    jmp_buf *give_up;             // if not NULL, an error jumps there and does not end the program
} JsonParser;

static void json_require(const JsonParser *parser, bool holds, const char *problem) {
    if (holds) return;
    if (parser->give_up) longjmp(*parser->give_up, 1);
    bool is_limit = starts_with(problem, "it has");
    if (parser->at == parser->end && !is_limit) problem = "it ends early";
    long offset = parser->at - parser->start, line = 1 + count_of('\n', parser->start, offset);
    const char *where = line > 1 ? format(", on line %ld", line) : "";
    fail("%s is not valid JSON: %s at byte %ld%s", parser->source, problem, offset, where);
}

// Steps over the next byte if it is one of `choices`.
static bool json_take(JsonParser *parser, const char *choices) {
    bool found = parser->at < parser->end && *parser->at && strchr(choices, *parser->at);
    if (found) parser->at++;
    return found;
}

// Steps over any number of such bytes. Returns whether there was one.
static bool json_take_run(JsonParser *parser, const char *choices) {
    const char *start = parser->at;
    while (json_take(parser, choices)) continue;
    return parser->at > start;
}

static void json_skip_space(JsonParser *parser) { json_take_run(parser, " \n\r\t"); }

// Steps over white space, and then over `word` if it is next.
static bool json_take_word(JsonParser *parser, const char *word) {
    json_skip_space(parser);
    long size = strlen(word);
    if (size > parser->end - parser->at || memcmp(parser->at, word, size)) return false;
    parser->at += size;
    return true;
}

// Reads what follows a backslash, and returns the code that it stands for.
static uint32_t parse_json_escape(JsonParser *parser) {
    const char *start = parser->at, *letters = "\"\\/bfnrt", *meanings = "\"\\/\b\f\n\r\t";
    if (json_take(parser, letters)) return meanings[strchr(letters, *start) - letters];
    json_require(parser, json_take(parser, "u"), "an unknown escape");
    for (int i = 0; i < 4; i++) json_require(parser, json_take(parser, "0123456789abcdefABCDEF"), "bad hex digits");
    return strtol((char[]){start[1], start[2], start[3], start[4], 0}, NULL, 16);
}

// Reads the rest of a string after its opening quote, and returns it with its escapes decoded.
static char *parse_quoted(JsonParser *parser, long *size) {
    Bytes string = {0};
    for (;;) {
        const char *start = parser->at;
        long length;
        uint32_t code = 0;
        for (;; parser->at += length) {
            length = read_utf8(parser->at, parser->end - parser->at, &code);
            if (length < 1 || code < ' ' || code == '"' || code == '\\') break;
        }
        append(&string, start, parser->at - start);
        *size = string.size;
        if (json_take(parser, "\"")) return string.data;

        json_require(parser, json_take(parser, "\\"), length > 0 ? "a control character in a string" : "not UTF-8");
        code = parse_json_escape(parser);
        JsonParser ahead = *parser; // looks for the second half of a surrogate pair
        uint32_t low = is_surrogate(code) && json_take(&ahead, "\\") ? parse_json_escape(&ahead) : 0;
        if (is_surrogate_pair(code, low)) {
            code = join_surrogates(code, low);
            *parser = ahead;
        }
        append_utf8(&string, is_surrogate(code) ? REPLACEMENT_CHARACTER : code);
    }
}

static double parse_json_number(JsonParser *parser) {
    if (json_take_word(parser, "NaN")) return NAN;
    if (json_take_word(parser, "Infinity")) return INFINITY;
    if (json_take_word(parser, "-Infinity")) return -INFINITY;

    const char *digits = "0123456789", *start = parser->at;
    json_take(parser, "-");
    json_require(parser, json_take(parser, "0") || json_take_run(parser, digits), "expected a value");
    if (json_take(parser, ".")) json_require(parser, json_take_run(parser, digits), "expected a digit");
    if (json_take(parser, "eE")) {
        json_take(parser, "+-");
        json_require(parser, json_take_run(parser, digits), "expected a digit");
    }

    TEMPORARY_STRINGS;
    double number = strtod(format("%.*s", (int)(parser->at - start), start), NULL);
    json_require(parser, isfinite(number), "a number that overflows");
    return number;
}

static void free_json(Json *value) {
    EACH_ITEM (item, value) free_json(item);
    free(value->key);
    free(value->string);
    free(value->items);
}

static bool json_is_over(JsonParser *parser) {
    json_skip_space(parser);
    return parser->at == parser->end;
}

// Steps to the next item of a list or an object, of which `count` have been read; false at its end.
static bool next_json_item(JsonParser *parser, int type, long count) {
    if (json_take_word(parser, type == JSON_ARRAY ? "]" : "}")) return false;
    json_require(parser, !count || json_take_word(parser, ","), "expected a comma or a closing bracket");
    return true;
}

static void parse_json_item(JsonParser *parser, Json *value, bool has_key, int depth);

// Reads the rest of a list or an object, after its opening bracket.
static void parse_json_items(JsonParser *parser, Json *value, bool is_object, int depth) {
    value->type = is_object ? JSON_OBJECT : JSON_ARRAY;
    json_require(parser, depth < JSON_MOST_DEPTH, "it has values nested deeper than 64");
    long most = parser->most_items * (is_object ? 50 : 1); // an object may be one record with many fields
    for (long count = 0; next_json_item(parser, value->type, count); count++) {
        Json item = {0};
        if (!most || count < most) {
            PUSH(value->items, value->size, item);
            parse_json_item(parser, &value->items[count], is_object, depth + 1);
        } else { // the item is checked, but takes no memory and does not count against the limit
            long values = parser->values;
            parse_json_item(parser, &item, is_object, depth + 1);
            parser->values = values;
            free_json(&item);
        }
    }
}

// Reads one value, after its key if it lies in an object.
static void parse_json_item(JsonParser *parser, Json *value, bool has_key, int depth) {
    if (has_key) {
        json_require(parser, json_take_word(parser, "\""), "expected a name in double quotes");
        value->key = parse_quoted(parser, &value->key_size);
        json_require(parser, json_take_word(parser, ":"), "expected a colon");
    }
    json_require(parser, ++parser->values <= JSON_MOST_VALUES, "it has over 4000000 JSON values");
    json_skip_space(parser);
    value->source = parser->at;

    if (json_take(parser, "\"")) {
        value->type = JSON_STRING;
        value->string = parse_quoted(parser, &value->size);
    } else if (json_take(parser, "[{")) {
        parse_json_items(parser, value, *value->source == '{', depth);
    } else if (json_take_word(parser, "true") || json_take_word(parser, "false")) {
        value->type = JSON_BOOL;
        value->number = *value->source == 't';
    } else if (!json_take_word(parser, "null")) {
        value->type = JSON_NUMBER;
        value->number = parse_json_number(parser);
    }
    value->source_size = parser->at - value->source;
}

// Errors name `source`. A lone surrogate becomes U+FFFD.
static Json parse_json(const char *data, long size, const char *source) {
    if (!size) data = "";
    JsonParser parser = {data, data, data + size, source};
    Json value = {0};
    parse_json_item(&parser, &value, false, 0);
    json_require(&parser, json_is_over(&parser), "more text after the value");
    return value;
}

// Shows the layout of a large text cheaply: parses its next value, but keeps only `most_items` of each list. An error
// is not reported; the result then holds what came before it, and its `source_size` is 0.
static Json outline_json(const char *at, const char *end, long most_items) {
    static Json value; // static, because longjmp may undo the changes to a local variable
    jmp_buf give_up;
    value = (Json){0};
    if (!setjmp(give_up))
        parse_json_item(&(JsonParser){at, at, end, .most_items = most_items, &give_up}, &value, false, 0);
    return value;
}

// NULL if the key is absent or null, or `object` is no object. Of equal keys the last counts, as in Python.
static const Json *json_get(const Json *object, const char *key) {
    if (!object) return NULL;
    const Json *found = NULL;
    EACH_ITEM (item, object) {
        if (same(item->key, key) && item->key_size == (long)strlen(key)) found = item->type == JSON_NULL ? NULL : item;
    }
    return found;
}

static const char *json_string(const Json *object, const char *key, const char *otherwise) {
    const Json *value = json_get(object, key);
    return value && value->type == JSON_STRING ? value->string : otherwise;
}

static double json_number(const Json *object, const char *key, double otherwise) {
    const Json *value = json_get(object, key);
    return value && (value->type == JSON_NUMBER || value->type == JSON_BOOL) ? value->number : otherwise;
}

// The items of a list; none if it is absent, or no list.
static Json json_list(const Json *object, const char *key) {
    const Json *value = json_get(object, key);
    return value && value->type == JSON_ARRAY ? *value : (Json){0};
}

// The text quoted and escaped.
static char *bytes_as_json(Bytes text) {
    SCOPED Bytes escaped = {0};
    return format("\"%s\"", append_escaped(&escaped, text.data, text.size, "\"\\", "\\%c", "\\u%04x"));
}
static char *as_json(const char *text) { return bytes_as_json(bytes_of(text)); }
