// A record is a row of a table or an object in JSON. It gives one document: its text fields, or its conversation.
#pragma once
#include "../formats/json.h"
#include "chat_template.h"

// How to read files, and what has been read so far.
typedef struct {
    const char *field;    // NULL is "text", or else a conversation
    bool raw, lines;      // bytes exactly as they are; a document a line
    bool as_in_format_1;  // only JSON Lines have records
    const char *template; // the model's, for conversations
    bool plain;           // no file is read as records
    const char *turns;    // --turns: the fields that make a record a conversation; or NULL
    const char *left_out; // a path that is not read where a folder holds it; or NULL

    Bytes text;
    bool had_records; // whether any file was read as records
    long conversations;
    long records, holes, first_hole; // of the file at hand. A hole is a record with nothing to give; the first's line
    uint64_t fields_seen;            // a bit for each name in `field`
    Bytes fields;                    // those that its first record has, for a message
} Reading;

static void add_text(Reading *r, const char *text, long size) {
    for (long at = 0, end; at < size; at = end + 1) {
        const char *line_end = r->lines ? memchr(text + at, '\n', size - at) : NULL;
        end = line_end ? line_end - text : size;
        append_document(&r->text, text + at, end - at);
    }
}

// The first of names like "output|response" that the record has; in another letter case if need be.
static const Json *member(const Json *record, const char *names) {
    for (long n = 0; choice_at(names, n); n++) {
        const char *name = choice_at(names, n);
        const Json *found = json_get(record, name);
        for (long i = 0; !found && record && record->type == JSON_OBJECT && i < record->size; i++)
            if (record->items[i].key && !strcasecmp(record->items[i].key, name)) found = &record->items[i];
        if (found) return found;
    }
    return NULL;
}

// Adds a string, a number, or a list of text parts, after an empty line. False for anything else, such as null or NaN.
static bool join_text(Bytes *to, const Json *value) {
    if (!value) return false;
    bool parts = value->type == JSON_ARRAY && value->size && json_get(value->items, "type");
    if (!parts && value->type != JSON_STRING && !(value->type == JSON_NUMBER && isfinite(value->number))) return false;

    append_format(to, "%s", to->size && (value->size || !value->string) ? "\n\n" : "");
    if (value->string) append(to, value->string, value->size);
    else if (!parts) append_format(to, "%s", exact_number(value->number));
    for (long i = 0; parts && i < value->size; i++) append_format(to, "%s", json_string(&value->items[i], "text", ""));
    return true;
}

// `field` may name several, with commas.
static bool join_fields(Reading *r, Bytes *to, const Json *record) {
    const char *field = r->field ? r->field : "text";
    const Json *whole = record->type == JSON_STRING ? record : json_get(record, field);
    if (!whole) whole = member(record, field);
    if (whole) r->fields_seen = UINT64_MAX;
    if (whole || !r->field) return join_text(to, whole);

    bool any = false;
    char *names = format("%s", r->field);
    for (long n = 0; names && n < 64; n++) {
        const char *name = strsep(&names, ",");
        const Json *value = member(record, name + strspn(name, " "));
        r->fields_seen |= (uint64_t)(value != NULL) << n;
        any |= join_text(to, value);
    }
    return any;
}

// Whether it was added. `more` follows the content after an empty line.
static bool add_turn(const Reading *r, Bytes *chat, const char *role, const Json *content, const Json *more) {
    SCOPED Bytes text = {0};
    bool has_text = join_text(&text, content) && text.size;
    join_text(&text, more);
    const char *system = has_text && !chat->size && !same(role, "system") ? default_system(r->template) : NULL;
    if (system) append_turn(chat, "system", bytes_of(system));
    if (has_text) append_turn(chat, role, text);
    return has_text;
}

// Whether the assistant has a turn among them.
static bool add_messages(const Reading *r, Bytes *chat, const Json *list) {
    bool answered = false;
    for (long i = 0; list && list->type == JSON_ARRAY && i < list->size; i++) {
        const Json *speaker = member(&list->items[i], "role|from");
        char *role = format("%s", speaker && speaker->string ? speaker->string : "");
        for (char *c = role; *c; c++) *c = (char)(isalpha((unsigned char)*c) ? tolower(*c) : '_');
        if (is_one_of(role, "gpt|bot|model|chatgpt")) role = "assistant";
        if (same(role, "human")) role = "user";
        if (*role && add_turn(r, chat, role, member(&list->items[i], "content|value"), NULL))
            answered |= same(role, "assistant");
    }
    return answered;
}

static const char MESSAGES[] = "messages|conversations|conversation", QUESTIONS[] = "instruction|prompt|question";
static const char ANSWERS[] = "output|completion|answer|response";

static bool write_conversation(const Reading *r, Bytes *chat, const Json *record) {
    const Json *question = member(record, QUESTIONS), *answer = member(record, ANSWERS);
    add_turn(r, chat, "system", member(record, "system"), NULL);
    if (record->type == JSON_ARRAY || member(record, MESSAGES))
        return add_messages(r, chat, record->type == JSON_ARRAY ? record : member(record, MESSAGES));

    long before = chat->size;
    add_messages(r, chat, question);
    if (chat->size == before && !add_turn(r, chat, "user", question, member(record, "input|context"))) return false;
    return add_messages(r, chat, answer) || add_turn(r, chat, "assistant", answer, NULL);
}

static void take_record(Reading *r, const Json *record, long line) {
    TEMPORARY_STRINGS;
    SCOPED Bytes document = {0};
    if (join_fields(r, &document, record)) add_text(r, document.data, document.size);
    else if (!r->field && write_conversation(r, &document, record)) {
        append_document(&r->text, document.data, document.size);
        r->conversations++;
    } else if (!r->holes++) r->first_hole = line;

    for (long i = 0; !r->records && record->type == JSON_OBJECT && i < MIN(record->size, 12); i++)
        add_to_list(&r->fields, record->items[i].key ? record->items[i].key : "");
    r->records++;
}

// Whether it would give a document.
static bool is_record(const Reading *r, const Json *value) {
    Reading trial = {.field = r->field};
    take_record(&trial, value, 0);
    free(trial.text.data);
    free(trial.fields.data);
    return !trial.holes;
}

// The end of a file of records.
static void judge_records(const Reading *r, const char *name) {
    long names = r->field ? 1 + count_of(',', r->field, (long)strlen(r->field)) : 1, holes = r->holes;
    bool all_named = !r->field || names > 63 || (r->fields_seen + 1) % (1UL << names) == 0;
    const char *count = format("%ld of its %ld records", all_named ? holes : r->records, r->records);
    if (r->records && (2 * holes > r->records || !all_named))
        fail("%s line %ld has no text in \"%s\", like %s; choose a --field. It has: %s", name, MAX(r->first_hole, 1),
             r->field ? r->field : "text", count, r->fields.size ? r->fields.data : "none");
    if (holes) notice("%s: skipped %s, which have no text; the first is on line %ld", name, count, r->first_hole);
}
