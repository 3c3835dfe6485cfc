// A JSON parser (RFC 8259, and Python's NaN and Infinity) with bounded depth and memory, and the writing of strings.
#pragma once
#include "../base/utf8.h"

typedef struct Json {
    enum { JSON_NULL, JSON_BOOL, JSON_NUMBER, JSON_STRING, JSON_ARRAY, JSON_OBJECT } type;
    char *key; // in an object, this item's name
    long key_size;
    char *string;
    long size;     // a string's bytes, or the count of items
    double number; // 0 or 1 for a bool
    struct Json *items;
} Json;

enum { JSON_MOST_DEPTH = 64, JSON_MOST_VALUES = 4000000 };

typedef struct {
    const char *data, *source;
    long size, at, values;
} JsonParser;

static void json_require(const JsonParser *parser, bool holds, const char *problem) {
    if (parser->at >= parser->size) problem = "it ends early";
    if (!holds) fail("%s is not valid JSON: %s at byte %ld", parser->source, problem, parser->at);
}

// Steps over the next byte if it is one of `choices`.
static bool json_take(JsonParser *parser, const char *choices) {
    bool found = parser->at < parser->size && parser->data[parser->at] && strchr(choices, parser->data[parser->at]);
    parser->at += found;
    return found;
}

static bool json_take_run(JsonParser *parser, const char *choices) {
    long start = parser->at;
    while (json_take(parser, choices)) continue;
    return parser->at > start;
}

// Steps over white space, and then over `word` if it is next.
static bool json_take_word(JsonParser *parser, const char *word) {
    json_take_run(parser, " \n\r\t");
    long size = (long)strlen(word);
    if (size > parser->size - parser->at || memcmp(parser->data + parser->at, word, size) != 0) return false;
    parser->at += size;
    return true;
}

// What follows a backslash.
static uint32_t parse_json_escape(JsonParser *parser) {
    const char *start = parser->data + parser->at, *letters = "\"\\/bfnrt";
    if (json_take(parser, letters)) return "\"\\/\b\f\n\r\t"[strchr(letters, *start) - letters];
    json_require(parser, json_take(parser, "u"), "an unknown escape");
    for (int i = 0; i < 4; i++) json_require(parser, json_take(parser, "0123456789abcdefABCDEF"), "bad hex digits");
    return (uint32_t)strtol((char[]){start[1], start[2], start[3], start[4], 0}, NULL, 16);
}

// What follows an opening quote.
static char *parse_quoted(JsonParser *parser, long *size) {
    Bytes string = {0};
    for (;;) {
        long start = parser->at, length;
        uint32_t code = 0;
        for (;; parser->at += length) {
            length = read_utf8(parser->data + parser->at, parser->size - parser->at, &code);
            if (length < 1 || code < ' ' || code == '"' || code == '\\') break;
        }
        append(&string, parser->data + start, parser->at - start);
        *size = string.size;
        if (json_take(parser, "\"")) return string.data;

        json_require(parser, json_take(parser, "\\"), length > 0 ? "a control character in a string" : "not UTF-8");
        code = parse_json_escape(parser);
        JsonParser ahead = *parser;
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

    const char *digits = "0123456789";
    long start = parser->at;
    json_take(parser, "-");
    json_require(parser, json_take(parser, "0") || json_take_run(parser, digits), "expected a value");
    if (json_take(parser, ".")) json_require(parser, json_take_run(parser, digits), "expected a digit");
    if (json_take(parser, "eE")) {
        json_take(parser, "+-");
        json_require(parser, json_take_run(parser, digits), "expected a digit");
    }

    TEMPORARY_STRINGS;
    double number = strtod(format("%.*s", (int)(parser->at - start), parser->data + start), NULL); // with a zero byte
    json_require(parser, isfinite(number), "a number that overflows");
    return number;
}

static void parse_json_value(JsonParser *parser, Json *value, int depth) {
    if (++parser->values > JSON_MOST_VALUES) fail("%s has over %d JSON values", parser->source, JSON_MOST_VALUES);
    if (json_take_word(parser, "\"")) {
        value->type = JSON_STRING;
        value->string = parse_quoted(parser, &value->size);
    } else if (json_take_word(parser, "true")) {
        value->type = JSON_BOOL;
        value->number = 1;
    } else if (json_take_word(parser, "false")) value->type = JSON_BOOL;
    else if (json_take_word(parser, "[")) value->type = JSON_ARRAY;
    else if (json_take_word(parser, "{")) value->type = JSON_OBJECT;
    else if (!json_take_word(parser, "null")) {
        value->type = JSON_NUMBER;
        value->number = parse_json_number(parser);
    }
    if (value->type != JSON_ARRAY && value->type != JSON_OBJECT) return;

    if (depth == JSON_MOST_DEPTH) fail("%s has JSON nested deeper than %d", parser->source, JSON_MOST_DEPTH);
    const char *closing = value->type == JSON_ARRAY ? "]" : "}";
    while (!json_take_word(parser, closing)) {
        json_require(parser, !value->size || json_take_word(parser, ","), "expected a comma or a closing bracket");
        value->items = grow_array(value->items, value->size, sizeof(Json));
        Json *item = &value->items[value->size++];
        *item = (Json){0};
        if (value->type == JSON_OBJECT) {
            json_require(parser, json_take_word(parser, "\""), "expected a name in double quotes");
            item->key = parse_quoted(parser, &item->key_size);
            json_require(parser, json_take_word(parser, ":"), "expected a colon");
        }
        parse_json_value(parser, item, depth + 1);
    }
}

// Errors name `source`. A lone surrogate becomes U+FFFD.
static Json parse_json(const char *data, long size, const char *source) {
    JsonParser parser = {.data = size ? data : "", .source = source, .size = size};
    Json value = {0};
    parse_json_value(&parser, &value, 0);
    json_take_word(&parser, "");
    json_require(&parser, parser.at == size, "more text after the value");
    return value;
}

static void free_json(Json *value) {
    for (long i = 0; value->items && i < value->size; i++) free_json(&value->items[i]);
    free(value->key);
    free(value->string);
    free(value->items);
}

// NULL if the key is absent or null, or `object` is no object. Of equal keys the last counts, as in Python.
static const Json *json_get(const Json *object, const char *key) {
    for (long i = object && object->type == JSON_OBJECT ? object->size : 0; i-- > 0;) {
        const Json *item = &object->items[i];
        if (same(item->key, key) && item->key_size == (long)strlen(key)) return item->type == JSON_NULL ? NULL : item;
    }
    return NULL;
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

// Appends `before` as it is, and then the text quoted and escaped. Returns the whole string.
static char *append_json_string(Bytes *json, const char *before, const char *text, long size) {
    append_format(json, "%s\"", before);
    append_escaped(json, text, size, "\"\\", "\\%c", "\\u%04x");
    return append_format(json, "\"");
}
static char *as_json(const char *text) {
    return temporary(append_json_string(&(Bytes){0}, "", text, (long)strlen(text)));
}
