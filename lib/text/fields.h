// The fields of a record, which is a row of a table or a value in JSON.
//
// Nothing may be dropped in silence. So whatever takes a value marks it as used, and what is left unmarked is named in
// a notice. That holds for any layout, including those that nobody thought of.
#pragma once
#include "../formats/encodings.h"
#include "../formats/json.h"

// What came of reading a record. One that cannot be read whole is skipped whole.
typedef enum {
    READ_WHOLE,
    NO_TEXT, // the first three causes mean that it may be no record at all
    NESTED_TEXT,
    NO_REPLY,
    EMPTY_QUESTION,
    EMPTY_ANSWER,
    NO_ROLE,
    TOOL_CALL,
    ZERO_WEIGHT,
    PART_NOT_TEXT,
    ODD_HISTORY,
    RECORD_STATUSES
} RecordStatus;

// The field of this name, in another letter case if need be; NULL if there is none. Its value may be null. "a.b" is
// the field of that very name, or else b inside a.
static Json *field_named(const Json *record, const char *name) {
    Json *found = (Json *)json_get(record, name);
    EACH_ITEM (field, record) {
        if (found) break;
        if (!field->key || strncasecmp(field->key, name, field->key_size)) continue;
        const char *rest = name + strlen(field->key);
        found = !*rest ? field : *rest == '.' ? field_named(field, rest + 1) : NULL;
    }
    return found;
}

// Not absent, null, NaN, "", [] or {}.
static bool is_filled(const Json *value) {
    if (!value) return false;
    return value->size || value->type == JSON_BOOL || (value->type == JSON_NUMBER && isfinite(value->number));
}

// The first of these fields that is filled, or else any that the record has, or else NULL.
static Json *any_field(const Json *record, const char **names) {
    Json *found = NULL;
    for (; *names && !is_filled(found); names++)
        if (field_named(record, *names)) found = field_named(record, *names);
    return found;
}

static bool is_filled_list(const Json *value) { return value && value->type == JSON_ARRAY && value->size; }

// Whether it is a list with a part like {"type": "text", "text": "Hi"}, of one of these types or, if they are NULL, of
// any. A part that is only {"text": "Hi"} needs no type.
static bool has_part(const Json *value, const char *types) {
    if (!is_filled_list(value)) return false;
    EACH_ITEM (part, value) {
        const char *type = json_string(part, "type", NULL);
        if (type ? !types || is_one_of(type, types) : part->size == 1 && json_get(part, "text")) return true;
    }
    return false;
}

// Appends a value, after an empty line if `to` has text. A list of parts gives their texts, and anything else that is
// no string is taken as it stands in the file. Returns false if a part has no text.
static bool append_value(Bytes *to, Json *value, bool is_parts) {
    if (!is_filled(value)) return true;
    if (to->size) append(to, "\n\n", 2);
    if (is_parts) {
        EACH_ITEM (part, value) {
            Json *text = part->string ? part : field_named(part, "text"), *type = field_named(part, "type");
            if (!text || !text->string || (type && is_one_of(type->string, "reasoning|thinking"))) return false;
            append(to, text->string, text->size);
            text->used = true;
            if (type) type->used = true;
        }
    } else {
        if (value->string) append(to, value->string, value->size);
        else append(to, value->source, value->source_size);
        value->used = true;
    }
    clean_line_ends(to); // a JSON string hides its own from the cleaning of the file
    return true;
}

// Adds to a list of distinct names with commas between them, for as long as it fits in a message.
static void add_name(Bytes *list, const char *name) {
    enum { MOST_BYTES = 2000 };
    if (list->size > MOST_BYTES) return;
    if (!name || !*name) name = "(no name)";
    SCOPED Bytes escaped = {0};
    append_escaped(&escaped, name, strlen(name), "", "", "\\x%02x");
    if (list->size && strstr(format(", %s,", list->data), format(", %s,", escaped.data))) return;
    add_to_list(list, escaped.data);
    if (list->size > MOST_BYTES) add_to_list(list, "...");
}

static bool is_partly_used(const Json *value) {
    EACH_ITEM (item, value) {
        if (is_partly_used(item)) return true;
    }
    return value->used;
}

// Lists the filled fields in `value` of which nothing was used, at any depth.
static void list_unused(Bytes *unused, const Json *value) {
    if (value->used) return;
    EACH_ITEM (item, value) {
        if (is_partly_used(item)) list_unused(unused, item);
        else if (is_filled(item)) add_name(unused, item->key ? item->key : value->key);
    }
}
