// Finding the records in a file: JSON Lines, JSON, CSV and TSV. They are parsed one at a time.
#pragma once
#include "../formats/csv.h"
#include "encodings.h"
#include "records.h"

enum { RECORDS_TRIED = 20 }; // of a list, to tell whether it holds records

static void read_json_lines(Reading *r, const Bytes *file, const char *name) {
    for (long at = 0, end, line = 1; at < file->size; at = end + 1, line++) {
        TEMPORARY_STRINGS;
        end = at + (long)strcspn(file->data + at, "\n");
        if (starts_with(file->data + at, BYTE_ORDER_MARK)) at += 3; // left by joining files
        long first = at + (long)strspn(file->data + at, " \t");
        if (first == end) continue;
        if (file->data[first] != '{') fail("%s line %ld is not one JSON object a line; name a list .json", name, line);

        Json record = parse_json(file->data + at, end - at, format("%s line %ld", name, line));
        take_record(r, &record, line);
        free_json(&record);
    }
}

// Strings are records in a list that is the whole file, or has the field's name, as pandas writes a column.
static bool holds_records(const Reading *r, const Json *list, bool of_strings) {
    for (long i = 0; list->items && i < list->size; i++)
        if ((list->items[i].string ? of_strings : list->items[i].items != NULL) && is_record(r, &list->items[i]))
            return true;
    return false;
}

// The list or object in `top` whose items are the records; NULL if there is none.
static const Json *find_records(Reading *r, const Json *top, const char *name) {
    const Json *found = NULL, *column = member(top, r->field ? r->field : "text");
    if (column && holds_records(r, column, true)) return column;
    if (holds_records(r, top, top->type == JSON_ARRAY && !r->field)) return top;
    for (long i = 0; top->type == JSON_OBJECT && i < top->size; i++) {
        const Json *list = &top->items[i];
        if (list->type != JSON_ARRAY || !holds_records(r, list, false)) continue;
        if (found) fail("%s has records in both \"%s\" and \"%s\"; give one, as with jq", name, found->key, list->key);
        found = list;
    }
    return found;
}

// Leaves in r->fields the names that a user could choose among.
static void note_fields(Reading *r, const Json *value) {
    for (long i = 0; value->type == JSON_OBJECT && i < value->size; i++) {
        const Json *list = &value->items[i];
        if (list->type == JSON_ARRAY && list->size && list->items->type == JSON_OBJECT) value = list;
    }
    take_record(r, value->type == JSON_ARRAY && value->size ? value->items : value, 1);
}

// False if the file has no records. Its outline comes first, with only the start of each list.
static bool read_json(Reading *r, const Bytes *file, const char *name) {
    Json top = outline_json(file->data, file->size, RECORDS_TRIED);
    bool is_one = !top.string && is_record(r, &top);
    const Json *list = is_one ? NULL : find_records(r, &top, name);
    if (!is_one && !list && top.items) note_fields(r, &top);

    JsonParser parser = {file->data, name, file->size, list ? list->at + 1 : 0};
    long line = 1, counted = 0;
    while (list ? next_json_item(&parser, list->type, r->records) : is_one && !json_is_over(&parser)) {
        Json record = {0};
        parser.values = 0;
        parse_json_item(&parser, &record, list && list->type == JSON_OBJECT, 1);
        for (; counted < record.at; counted++) line += file->data[counted] == '\n';
        take_record(r, &record, line);
        free_json(&record);
    }
    if (list == &top) json_require(&parser, json_is_over(&parser), "more text after the value");

    free_json(&top);
    return r->records && (is_one || list);
}

// The latest row, under the header's names. An empty cell is null.
static Json row_as_record(const Csv *header, const Csv *csv) {
    Json record = {JSON_OBJECT, .size = header->count, .items = temporary(allocate(header->count, sizeof(Json)))};
    char *key = header->row.data, *cell = csv->row.data;
    for (long i = 0; i < header->count; i++, key = next_cell(key)) {
        long size = i < csv->count ? (long)strlen(cell) : 0;
        char *name = trimmed(key);
        record.items[i] = (Json){size ? JSON_STRING : JSON_NULL, name, (long)strlen(name), size ? cell : NULL, size};
        if (i < csv->count) cell += size + 1;
    }
    return record;
}

static bool is_header(const Csv *csv, const void *reading) {
    TEMPORARY_STRINGS;
    return reading ? is_record(reading, (Json[]){row_as_record(csv, csv)}) : csv->count > 1;
}

static bool read_csv(Reading *r, const Bytes *file, const char *name) {
    Csv csv = find_header(file, is_header, r);
    bool found = csv.count;
    if (!found) csv = find_header(file, is_header, NULL);
    Csv header = csv;
    csv.row = (Bytes){0};

    while (header.count && (found || !r->records) && read_row(&csv)) {
        TEMPORARY_STRINGS;
        const char *extra = cell_at(&csv, header.count);
        if (found && extra && csv.row.data + csv.row.size - extra > csv.count - header.count)
            fail("%s line %ld has %ld cells, and the header %ld; put quotes around a cell that holds \"%c\"", name,
                 csv.line, csv.count, header.count, csv.separator);
        take_record(r, (Json[]){row_as_record(&header, &csv)}, csv.line);
    }
    if (found && csv.unclosed_line) fail("%s line %ld opens a quote that is never closed", name, csv.unclosed_line);
    free(header.row.data);
    free(csv.row.data);
    return found;
}

// Format 1's rule: by its name, or by a first line that is an object: any if --field differs, and in a pipe or a .json
// one with "text".
static bool is_json_lines(const Reading *r, const Bytes *file, const char *ending, bool named, bool piped) {
    if (!strcasecmp(ending, ".jsonl") || !strcasecmp(ending, ".ndjson")) return true;
    const char *start = file->data + strspn(file->data, " \t\n"), *end = start + strcspn(start, "\n");
    while (end > start && strchr(" \t", end[-1])) end--;
    if (!named || *start != '{' || end[-1] != '}' || start[1 + strspn(start + 1, " ")] != '"') return false;
    if (r->field && !same(r->field, "text")) return true;
    return memmem(start, end - start, "\"text\"", 6) && (piped || same(ending, ".json"));
}

// False if the file is to be read as plain text. For one that looks like a table, r->fields then lists its fields.
static bool read_records(Reading *r, const Bytes *file, const char *name, bool named, bool piped) {
    const char *dot = strrchr(name, '.'), *ending = dot ? dot : "", *start = file->data + strspn(file->data, " \t\n");
    bool asked = named && r->field, is_json = !strcasecmp(ending, ".json");
    bool is_csv = !strcasecmp(ending, ".csv") || !strcasecmp(ending, ".tsv");
    r->records = r->holes = r->fields.size = r->fields_seen = 0;

    bool found = is_json_lines(r, file, ending, named && r->as_in_format_1, piped);
    if (found) read_json_lines(r, file, name);
    else if (r->as_in_format_1) return false;
    else if (*start && strchr("[{", *start) && (is_json || piped || asked)) found = read_json(r, file, name);
    else if (is_csv || asked) found = read_csv(r, file, name);

    if (found) {
        judge_records(r, name);
        r->had_records = true;
        return true;
    }

    if (asked && (is_json || is_csv || (r->records && *start == '{')))
        fail("%s has no field \"%s\" for --field. It has: %s", name, r->field,
             r->fields.size ? r->fields.data : "none");
    if (!is_json && !is_csv) r->fields.size = 0;
    if (named && starts_with(start, "{\""))
        notice("%s starts like JSON Lines, but is read as plain text; give its --field, or name it .jsonl", name);
    else if (named && is_json && !r->fields.size) notice("%s has no JSON records, so it is read as plain text", name);
    return false;
}
