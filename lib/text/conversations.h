// Writes a record as a conversation in ChatML. The record has a list of messages, or a field for each turn.
#pragma once
#include "../formats/csv.h"
#include "chat_template.h"
#include "fields.h"

typedef struct {
    Json *record;
    const char **system;  // the fields of the system prompt
    const char *template; // the model's, which may have a default system prompt
    Bytes *chat;
    bool has_reply;
    RecordStatus status;
} Conversation;

// The first cause is the one that is reported.
static void skip_for(Conversation *c, RecordStatus cause) {
    if (c->status == READ_WHOLE) c->status = cause;
}

// A list is parts of the text. But where it `may_be_data`, that takes a part of a kind that chat services write.
static void append_field(Conversation *c, Bytes *text, Json *value, bool may_be_data) {
    bool is_parts = may_be_data ? has_part(value, "text|input_text|output_text|message|reasoning|thinking|image|image_"
                                                  "url|input_image|function_call|tool_use")
                                : is_filled_list(value);
    if (!append_value(text, value, is_parts)) skip_for(c, PART_NOT_TEXT);
}

// A conversation that does not open with a system message gets the record's system field, or else the model's default.
static void add_system_prompt(Conversation *c) {
    SCOPED Bytes text = {0};
    for (const char **name = c->system; *name; name++) append_field(c, &text, field_named(c->record, *name), false);
    const char *usual = text.size ? NULL : default_system(c->template);
    if (text.size || usual) append_turn(c->chat, "system", usual ? bytes_of(usual) : text);
}

static void add_turn(Conversation *c, const char *role, Bytes text) {
    bool is_system = same(role, "system"), is_reply = same(role, "assistant");
    if (!text.size || (long)strspn(text.data, " \t\n") == text.size) {
        if (!is_system) skip_for(c, is_reply ? EMPTY_ANSWER : EMPTY_QUESTION);
        return;
    }
    if (!c->chat->size && !is_system) add_system_prompt(c);
    append_turn(c->chat, role, text);
    if (is_reply) c->has_reply = true;
}

static Json *speaker_of(const Json *message) { return any_field(message, WORDS("role", "from")); }

// A speaker's name as a role in ChatML: one word in lower case, which cannot hold a mark. Empty if there is no name.
static const char *role_of(Json *speaker) {
    if (!speaker || !speaker->string) return "";
    speaker->used = true;
    char *role = trimmed(speaker->string);
    for (char *c = role; *c; c++) *c = strchr(" \t\n\r<", *c) ? '_' : tolower((unsigned char)*c);
    if (is_one_of(role, "gpt|bot|model|chatgpt")) return "assistant";
    if (same(role, "developer")) return "system";
    return same(role, "human") ? "user" : role;
}

static void add_message(Conversation *c, Json *message) {
    const char *role = role_of(speaker_of(message));
    if (!*role) skip_for(c, NO_ROLE);
    if (is_filled(any_field(message, WORDS("tool_calls", "function_call"))) ||
        is_one_of(role, "tool_call|function_call")) {
        skip_for(c, TOOL_CALL);
        c->has_reply = true;
    }

    // A weight of 0 asks that a reply be context only. A text has no way to say that.
    Json *weight = field_named(message, "weight");
    double number = json_number(message, "weight", NAN);
    if (weight) weight->used = number == 0 || number == 1;
    if (number == 0 && same(role, "assistant")) skip_for(c, ZERO_WEIGHT);

    SCOPED Bytes text = {0};
    Json *content = any_field(message, WORDS("content", "value"));
    append_field(c, &text, content, false);
    if (content && same(role, "assistant")) c->has_reply = true; // even an empty one shows that these are messages
    add_turn(c, role, text);
}

// Earlier turns: a list of messages, or of [question, answer] pairs.
static void add_history(Conversation *c, const Json *history) {
    EACH_ITEM (item, history) {
        if (speaker_of(item)) {
            add_message(c, item);
        } else if (item->type == JSON_ARRAY && item->size == 2) {
            EACH_ITEM (turn, item) {
                SCOPED Bytes text = {0};
                append_field(c, &text, turn, true);
                add_turn(c, turn == item->items ? "user" : "assistant", text);
            }
        } else {
            skip_for(c, ODD_HISTORY);
        }
    }
}

// Joins the fields into one turn. A field that holds messages gives those instead.
static void add_fields(Conversation *c, const char *role, const char **names) {
    SCOPED Bytes text = {0};
    long before = c->chat->size;
    for (; *names; names++) {
        Json *value = field_named(c->record, *names);
        if (is_filled_list(value) && speaker_of(value->items)) {
            EACH_ITEM (message, value) add_message(c, message);
        } else {
            append_field(c, &text, value, true);
        }
    }
    if (text.size || c->chat->size == before) add_turn(c, role, text);
}

// `turns` is NULL, or the two or three names that --turns gives. Where a record has several of the usual fields for one
// turn, all are joined, in the order that they have here.
static RecordStatus write_conversation(Bytes *chat, Json *record, const char **turns, const char *template) {
    const char **system = turns ? WORDS(turns[2] ? *turns++ : NULL) : WORDS("system", "system_prompt");
    const char **user = turns ? WORDS(turns[0]) : WORDS("instruction", "prompt", "question", "input", "context");
    const char **assistant = turns ? WORDS(turns[1]) : WORDS("output", "completion", "answer", "response");
    Conversation c = {record, system, template, chat};

    const Json *messages =
        record->type == JSON_ARRAY ? record : any_field(record, WORDS("messages", "conversations", "conversation"));
    if (!turns && is_filled_list(messages)) {
        EACH_ITEM (message, messages) add_message(&c, message);
        return c.has_reply ? c.status : NO_REPLY;
    }

    const Json *question = any_field(record, turns ? user : WORDS("instruction", "prompt", "question", "input"));
    const Json *history = field_named(record, "history");
    if (!question || !any_field(record, assistant)) return NO_TEXT;
    if (!is_filled(question)) return EMPTY_QUESTION;
    if (!turns && is_filled_list(history)) add_history(&c, history);
    add_fields(&c, "user", user);
    add_fields(&c, "assistant", assistant);
    if (!c.has_reply) skip_for(&c, NO_REPLY);
    return c.status;
}
