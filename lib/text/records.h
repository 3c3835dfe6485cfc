// Each record gives one document: its text fields, or its conversation. What a file's records do not give is reported.
#pragma once
#include "conversations.h"

// How to read files, and what has been read so far.
typedef struct {
    const char *field;    // --field; NULL is "text", or else a conversation
    bool raw, lines;      // bytes exactly as they are; a document a line
    const char *template; // the model's, for conversations
    bool plain;           // no file is read as records
    const char *turns;    // --turns: the fields that make a record a conversation; or NULL
    const char *left_out; // the --val text, which is not read; or NULL
    bool takes_all;       // as runs of format 3 did: test files in a folder, and `left_out` where it is named
    const char *expected; // the `checksums` of an earlier reading; or NULL
    bool inherited;       // `field` and `turns` are a saved run's, so a file that lacks them is read without them

    Bytes text;
    Bytes checksums;     // of each file's own bytes, in hex digits with a space after them
    const char *changed; // the first file that was not expected
    bool had_records;    // whether any file was read as records, or looked like them and lacked only the fields
    long conversations;
    long record_files, plain_tables; // the files of those two kinds
    bool had_documents;              // whether anything but conversations was read
} Reading;

// One file that is being read as records.
typedef struct {
    Reading *reading;
    const char *name;
    const Bytes *text;
    const char *wanted; // what --turns or --field says, or else "text"
    const char **names; // the same, split at its commas and followed by NULL
    bool *found;        // for each of those, whether any record has it
    long records, counts[RECORD_STATUSES];
    const char *firsts[RECORD_STATUSES]; // where the first record of each status starts
    Bytes fields, unused;                // the names of all that its records have, and of those that were left out
    Bytes odd_roles;                     // those that `chat` cannot take
    bool has_typed_chatml;
} RecordFile;

static long line_at(const RecordFile *file, const char *at) {
    return 1 + count_of('\n', file->text->data, at - file->text->data);
}

static RecordFile start_records(Reading *r, const char *name, const Bytes *text) {
    RecordFile file = {r, name, text, r->turns ? r->turns : r->field ? r->field : "text"};
    long most = strlen(file.wanted) + 2, count = 0;
    file.names = temporary(allocate(most, sizeof(char *)));
    file.found = temporary(allocate(most, sizeof(bool)));
    for (char *rest = format("%s", file.wanted); rest;) file.names[count++] = trimmed(strsep(&rest, ","));

    if (r->turns && (count < 2 || count > 3))
        fail_usage("--turns takes two or three names of fields: USER,ASSISTANT or SYSTEM,USER,ASSISTANT");
    if (r->turns && r->field && !r->inherited) fail_usage("give only one of --field and --turns");
    return file;
}

// Adds a document, or several: an end mark that is typed in the text ends one, and so may a line end. Blanks are
// dropped from the end of a line, and where they are all that stands beside a mark.
static void add_text(Reading *r, Bytes text) {
    r->had_documents = true;
    for (long start = 0, at = 0; text.size && at <= text.size; at++) {
        const char *c = text.data + at;
        bool is_mark = *c == '<' && !r->raw && starts_with(c, END_OF_TEXT);
        if (at < text.size && !is_mark && !(r->lines && *c == '\n')) continue;
        long end = at;
        while (end > start && !r->raw && isspace((unsigned char)text.data[end - 1])) end--;
        if (!r->lines && (end > start || at - start == text.size)) end = at;
        append_document(&r->text, (Bytes){text.data + start, end - start});
        start = at + (is_mark ? END_OF_TEXT_SIZE : 1);
    }
}

// A document's text is a string, a number or a list of parts. Other lists and objects may hold records of their own.
static RecordStatus append_text(Bytes *document, Json *value) {
    if (!value || (!value->string && !is_filled(value)) || value->type == JSON_BOOL) return NO_TEXT;
    if (value->items && !has_part(value, NULL)) return NESTED_TEXT;
    return append_value(document, value, value->items) ? READ_WHOLE : PART_NOT_TEXT;
}

// Joins the wanted fields. One with text is enough; any other that is filled is then reported as unused.
static RecordStatus write_text_fields(const RecordFile *file, Bytes *document, Json *record) {
    Json *whole = record->string ? record : field_named(record, file->wanted); // a name may have a comma in it
    if (whole) return append_text(document, whole);

    RecordStatus status = NO_TEXT;
    for (const char **name = file->names; *name; name++) {
        RecordStatus of_field = append_text(document, field_named(record, *name));
        if (of_field == PART_NOT_TEXT) return of_field;
        if (status != READ_WHOLE && of_field != NO_TEXT) status = of_field;
    }
    return status;
}

// --turns wins over a text field, which wins over the usual fields of a conversation unless it is empty.
static RecordStatus write_document(const RecordFile *file, Bytes *document, Json *record, bool *is_conversation) {
    const Reading *r = file->reading;
    RecordStatus as_text = r->turns ? NO_TEXT : write_text_fields(file, document, record);
    if (!r->turns && (document->size || r->field)) return as_text;

    RecordStatus status = write_conversation(document, record, r->turns ? file->names : NULL, r->template);
    *is_conversation = status != NO_TEXT;
    return *is_conversation ? status : as_text;
}

// Whether it has the fields of a record, even if it would be skipped for what they hold.
static bool is_record(const RecordFile *file, Json *value) {
    TEMPORARY_STRINGS;
    SCOPED Bytes document = {0};
    RecordStatus status = write_document(file, &document, value, &(bool){false});
    return status == READ_WHOLE || status > NO_REPLY;
}

// Lists the names that reach the fields of an object, at any depth.
static void list_fields(Bytes *list, const Json *object, const char *path) {
    EACH_ITEM (field, object) {
        if (!field->key) return;
        const char *name = format("%s%s", path, field->key);
        add_name(list, name);
        list_fields(list, field, format("%s.", name));
    }
}

static void note_fields(RecordFile *file, const Json *record) {
    if (file->records < 1000) list_fields(&file->fields, record, "");
    for (long i = 0; file->names[i]; i++)
        if (record->string || field_named(record, file->names[i]) || field_named(record, file->wanted))
            file->found[i] = true;
}

// The first name in --turns or --field that no record has; NULL if there is none.
static const char *missing_field(const RecordFile *file) {
    for (long i = 0; file->names[i]; i++)
        if (!file->found[i]) return file->names[i];
    return NULL;
}

static void take_record(RecordFile *file, Json *record) {
    TEMPORARY_STRINGS;
    SCOPED Bytes document = {0};
    bool is_conversation = false;
    RecordStatus status = write_document(file, &document, record, &is_conversation);
    note_fields(file, record);
    if (!file->counts[status]++) file->firsts[status] = record->source;
    file->records++;
    if (status != READ_WHOLE) return;

    list_unused(&file->unused, record);
    if (is_conversation) append_document(&file->reading->text, document);
    else add_text(file->reading, document);
    file->reading->conversations += is_conversation;

    for (char *turn = document.data; turn && (turn = strstr(turn, TURN_START));) {
        turn += strlen(TURN_START);
        const char *role = strsep(&turn, "\n");
        if (!is_conversation) file->has_typed_chatml = true;
        else if (!is_one_of(role, "system|user|assistant")) add_name(&file->odd_roles, role);
    }
}

// The end of any message about fields.
static char *advice_on_fields(const RecordFile *file) {
    return format(
        "choose with --field, or --turns USER,ASSISTANT for conversations (messages need neither). It has: %s",
        file->fields.size ? file->fields.data : "none");
}

// At the end of a file, says what was left out. Refuses the file if that is over half of its records.
static void report_records(const RecordFile *file) {
    const char *causes[RECORD_STATUSES] = {
        [NO_TEXT] = format("no text in \"%s\"", file->wanted),
        [NESTED_TEXT] = format("a list or an object in \"%s\", not text", file->wanted),
        [NO_REPLY] = "no message with the role \"assistant\" and a \"content\"",
        [EMPTY_QUESTION] = "an empty or null question (a user's turn)",
        [EMPTY_ANSWER] = "an empty or null answer (an assistant's turn)",
        [NO_ROLE] = "a message without a role",
        [TOOL_CALL] = "a tool call",
        [ZERO_WEIGHT] = "a reply with a weight of 0",
        [PART_NOT_TEXT] = "a part that is not text, such as an image, reasoning or a tool call",
        [ODD_HISTORY] = "a history that is neither messages nor [question, answer] pairs",
    };
    const long *counts = file->counts;
    for (int cause = NO_TEXT; cause < RECORD_STATUSES; cause++)
        if (counts[cause])
            notice("%s: skipped %ld of its %ld records, which have %s; the first is on line %ld", file->name,
                   counts[cause], file->records, causes[cause], line_at(file, file->firsts[cause]));
    if (2 * counts[READ_WHOLE] < file->records)
        fail("%s is refused, since that is over half of its records; %s", file->name,
             counts[NO_TEXT] || counts[NESTED_TEXT] ? advice_on_fields(file) : "mend or remove them");

    if (file->unused.size)
        notice("%s: fields that are not used: %s (--field or --turns chooses what is read)", file->name,
               file->unused.data);
    if (file->odd_roles.size)
        notice("%s has roles that are learned as they are, though chat has only system, user and assistant: %s",
               file->name, file->odd_roles.data);
    if (file->has_typed_chatml)
        notice("%s has ChatML typed into \"%s\", which is read as a document; to learn only the replies, give "
               "\"messages\" or --turns",
               file->name, file->wanted);
}
