// Finds the records in a file of JSON Lines, JSON, CSV or TSV. They are parsed one at a time.
#pragma once
#include "../formats/encodings.h"
#include "records.h"

enum { RECORDS_TRIED = 20 }; // how much of a list or a table decides whether it holds records

// ---- JSON

static void read_json_lines(RecordFile *file, const Bytes *text) {
    for (long at = 0, end, line = 1; at < text->size; at = end + 1, line++) {
        TEMPORARY_STRINGS;
        end = at + (long)strcspn(text->data + at, "\n");
        if (starts_with(text->data + at, BYTE_ORDER_MARK)) at += 3; // left by joining files
        long first = at + (long)strspn(text->data + at, " \t");
        if (first == end) continue;
        if (text->data[first] != '{')
            fail("%s line %ld is not one JSON object a line; name a list .json", file->name, line);

        Json record = parse_json(text->data + at, end - at, format("%s line %ld", file->name, line));
        take_record(file, &record, line);
        free_json(&record);
    }
}

// Whether any item of a list or an object is a record. A bare string counts as one only if `strings_count`.
static bool holds_records(const RecordFile *file, const Json *list, bool strings_count) {
    if (!list || !list->items) return false;
    for (Json *item = list->items; item < list->items + list->size; item++)
        if ((item->items || (item->string && strings_count)) && is_record(file, item)) return true;
    return false;
}

// The list or object in `top` whose items are the records; NULL if there is none. Strings are records in a list that is
// the whole file, or that has the field's name, as pandas writes a column.
static Json *find_records(const RecordFile *file, Json *top) {
    Json *found = NULL, *column = field_named(top, file->wanted);
    if (holds_records(file, column, true)) return column;
    if (holds_records(file, top, top->type == JSON_ARRAY && !file->reading->field)) return top;
    if (top->type != JSON_OBJECT) return NULL;
    for (Json *list = top->items; list < top->items + top->size; list++) {
        if (list->type != JSON_ARRAY || !holds_records(file, list, false)) continue;
        if (found)
            fail("%s has records in both \"%s\" and \"%s\"; give one, as with jq", file->name, found->key, list->key);
        found = list;
    }
    return found;
}

// Whether it is a table stored by columns, like {"question": ["a", "b"], "answer": ["c", "d"]}, and not one record.
static bool is_columns(const Json *top) {
    if (top->type != JSON_OBJECT || top->size < 2) return false;
    for (const Json *column = top->items; column < top->items + top->size; column++)
        if (!column->items || column->size != top->items->size || column->items->items) return false;
    return true;
}

// For a file in which no records were found, notes the fields that a user could choose among: those of the largest list
// of objects, or else of the file's own object.
static void note_likely_fields(RecordFile *file, const Json *top) {
    const Json *list = top;
    if (top->type == JSON_OBJECT)
        for (const Json *item = top->items; item < top->items + top->size; item++) {
            bool is_largest = list == top || item->source_size > list->source_size;
            if (is_filled_list(item) && item->items->type == JSON_OBJECT && is_largest) list = item;
        }
    if (list->type == JSON_OBJECT) note_fields(file, list);
    else
        for (long i = 0; i < list->size; i++) note_fields(file, &list->items[i]);
    if (field_named(top, file->wanted)) file->found[0] = true;
}

// Takes the items of a list or an object as records; or if `list` is NULL, each value of the file.
static void take_json_records(RecordFile *file, JsonParser *parser, const Json *list) {
    const char *counted = parser->data; // `line` is the number of the line that this is on
    long line = 1;
    if (list) parser->at = list->source + 1 - parser->data;
    while (list ? next_json_item(parser, list->type, file->records) : !json_is_over(parser)) {
        Json record = {0};
        parser->values = 0; // the limit is for each record
        parse_json_item(parser, &record, list && list->type == JSON_OBJECT, 1);
        line += count_of('\n', counted, record.source - counted);
        counted = record.source;
        take_record(file, &record, line);
        free_json(&record);
    }
}

// Returns false if the file has no records. They are looked for in its outline, which has only the start of each list.
static bool read_json(RecordFile *file, const Bytes *text) {
    Json top = outline_json(text->data, text->size, RECORDS_TRIED);
    JsonParser parser = {text->data, file->name, text->size};
    bool top_is_record = !is_columns(&top) && is_record(file, &top);
    Json *list = top_is_record || !top.items ? NULL : find_records(file, &top);
    if (top_is_record || list) take_json_records(file, &parser, list);
    else if (top.items) note_likely_fields(file, &top);

    if (list == &top) {
        json_require(&parser, json_is_over(&parser), "more text after the value");
    } else if (list) {
        list->used = true;
        list_unused(&file->unused, &top);
        parser.at = top.source + top.source_size - text->data; // the size is 0 if the outline met an error
        if (!json_is_over(&parser))
            notice("%s is not one JSON value; nothing after \"%s\" is read", file->name, list->key);
    }
    free_json(&top);
    return file->records > 0;
}

// ---- CSV and TSV

// The latest row, under the header's names. An empty cell is null.
static Json row_as_record(const Csv *header, const Csv *csv) {
    Json record = {JSON_OBJECT, .size = header->count, .items = temporary(allocate(header->count, sizeof(Json)))};
    char *name = header->row.data, *cell = csv->row.data;
    for (long i = 0; i < header->count; i++, name = next_cell(name)) {
        Json *field = &record.items[i];
        field->key = trimmed(name);
        field->key_size = (long)strlen(field->key);
        if (i >= csv->count) continue;
        if (*cell) {
            field->type = JSON_STRING;
            field->string = cell;
            field->size = (long)strlen(cell);
        }
        cell = next_cell(cell);
    }
    return record;
}

// Whether a row under these names would be a record.
static bool names_wanted_fields(const Csv *csv, const void *file) {
    TEMPORARY_STRINGS;
    Json record = row_as_record(csv, csv);
    return is_record(file, &record);
}

// Returns false if no header has the wanted fields.
static bool read_csv(RecordFile *file, const Bytes *text) {
    Csv header = find_header(text, names_wanted_fields, file), csv = header;
    if (!header.count) return false;
    if (header.has_title)
        notice("%s: the header is on line %ld, and what is above it is not read", file->name, header.line);

    csv.row = (Bytes){0};
    while (read_row(&csv)) {
        TEMPORARY_STRINGS;
        for (const char *extra = cell_at(&csv, header.count); extra && extra < csv.row.data + csv.row.size; extra++)
            if (*extra)
                fail("%s line %ld has %ld cells, and the header %ld; put quotes around a cell that holds \"%c\"",
                     file->name, csv.line, csv.count, header.count, csv.separator);
        Json record = row_as_record(&header, &csv);
        take_record(file, &record, csv.line);
    }
    if (csv.unclosed_line) fail("%s line %ld opens a quote that is never closed", file->name, csv.unclosed_line);
    free(header.row.data);
    free(csv.row.data);
    return true;
}

// Whether the row has several filled cells, and the rows that follow it have as many cells as it has.
static bool starts_table(const Csv *header, const void *unused) {
    (void)unused;
    Csv csv = *header;
    csv.row = (Bytes){0};
    long rows = 0, alike = 0;
    for (; rows < RECORDS_TRIED && read_row(&csv); rows++)
        if (csv.count == header->count) alike++;
    free(csv.row.data);
    return header->filled > 1 && rows > 0 && alike >= 0.9 * rows;
}

static bool is_any_row(const Csv *csv, const void *unused) {
    (void)unused;
    return csv->count > 0;
}

// Notes the columns of a text that starts like a table. One that is named as a table has some, however it looks.
static void note_likely_columns(RecordFile *file, const Bytes *text, bool is_csv) {
    SCOPED Bytes start = {0};
    append(&start, text->data, MIN(text->size, SNIFFED_BYTES));
    Csv header = find_header(&start, starts_table, NULL);
    if (!header.count && is_csv) header = find_header(&start, is_any_row, NULL);
    Json record = row_as_record(&header, &header);
    note_fields(file, &record);
    free(header.row.data);
}

// ---- Which kind a file is

// Refuses a file in which the fields that the user asked for gave no records.
static void refuse_fields(const RecordFile *file) {
    const char *missing = missing_field(file), *advice = advice_on_fields(file);
    if (missing) fail("%s has no field \"%s\"; %s", file->name, missing, advice);
    fail("%s has a list, an object or null in \"%s\", not text (messages need no --field); %s", file->name,
         file->wanted, advice);
}

// Returns false if the file is to be read as plain text. `named` is false for one that was found in a folder.
static bool read_records(Reading *r, const Bytes *text, const char *name, bool named, bool piped) {
    TEMPORARY_STRINGS;
    const char *dot = strrchr(name, '.'), *ending = dot ? dot : "", *start = text->data + strspn(text->data, " \t\n");
    bool is_json = !strcasecmp(ending, ".json"), is_csv = !strcasecmp(ending, ".csv") || !strcasecmp(ending, ".tsv");
    bool is_lines = !strcasecmp(ending, ".jsonl") || !strcasecmp(ending, ".ndjson");

    RecordFile file = start_records(r, name);
    bool asked = named && (r->field || r->turns), found = is_lines;
    if (is_lines) {
        read_json_lines(&file, text);
    } else if ((*start == '[' || *start == '{') && (is_json || piped || asked)) {
        found = read_json(&file, text);
    } else {
        if (is_csv || asked) found = read_csv(&file, text);
        if (!found && (is_csv || piped || asked)) note_likely_columns(&file, text, is_csv);
    }

    bool has_fields = file.fields.text.size > 0;
    if (found) {
        report_records(&file);
    } else if (asked && (is_json || is_csv || (has_fields && *start == '{'))) {
        refuse_fields(&file);
    } else if (named && starts_with(start, "{\"") && !has_fields) {
        notice("%s starts like JSON Lines, but is read as plain text; give its --field, or name it .jsonl", name);
    } else if (has_fields) {
        if (named || !r->plain_tables)
            notice("%s is read as plain text; to take a part of it, %s", name, advice_on_fields(&file));
        r->plain_tables++;
    } else if (named && is_json) {
        notice("%s has no JSON records, so it is read as plain text", name);
    }
    if (found || has_fields) r->had_records = true;
    free_names(&file.fields);
    free_names(&file.unused);
    return found;
}
