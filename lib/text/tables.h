// Finds the records in a file of JSON Lines, JSON, CSV or TSV. They are parsed one at a time.
#pragma once
#include "records.h"

enum { RECORDS_TRIED = 20 }; // how much of a list decides whether it holds records

// ---- JSON

static void read_json_lines(RecordFile *file) {
    const Bytes *text = file->text;
    for (long at = 0, end, line = 1; at < text->size; at = end + 1, line++) {
        TEMPORARY_STRINGS;
        end = at + strcspn(text->data + at, "\n");
        if (starts_with(text->data + at, BYTE_ORDER_MARK)) at += 3; // left by joining files
        long first = at + strspn(text->data + at, " \t");
        if (first == end) continue;
        if (text->data[first] != '{')
            fail("%s line %ld is not one JSON object a line; name a list .json", file->name, line);

        Json record = parse_json(text->data + at, end - at, format("%s line %ld", file->name, line));
        take_record(file, &record);
        free_json(&record);
    }
}

// Whether any item of a list or an object is a record. A bare string counts as one only if `strings_count`.
static bool holds_records(const RecordFile *file, const Json *list, bool strings_count) {
    if (!list) return false;
    EACH_ITEM (item, list) {
        if ((item->items || (item->string && strings_count)) && is_record(file, item)) return true;
    }
    return false;
}

// The list or object in `top` whose items are the records; NULL if there is none. Strings are records in a list that is
// the whole file, or that has the field's name, as pandas writes a column.
static Json *find_records(const RecordFile *file, Json *top) {
    Json *found = NULL, *column = field_named(top, file->wanted);
    if (holds_records(file, column, true)) return column;
    if (holds_records(file, top, top->type == JSON_ARRAY && !file->reading->field)) return top;
    if (top->type != JSON_OBJECT) return NULL;
    EACH_ITEM (list, top) {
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
    EACH_ITEM (column, top) {
        if (!column->items || column->size != top->items->size || column->items->items) return false;
    }
    return true;
}

// For a value in which no records were found, notes the fields that a user could choose among: those of the largest
// list of objects, or else of the value itself.
static void note_likely_fields(RecordFile *file, const Json *top) {
    const Json *list = top;
    EACH_ITEM (item, top) {
        bool is_largest = list == top || item->source_size > list->source_size;
        if (item->key && is_filled_list(item) && item->items->type == JSON_OBJECT && is_largest) list = item;
    }
    note_fields(file, list);
    if (!is_filled_list(list)) return;
    EACH_ITEM (item, list) note_fields(file, item);
}

static void take_next_record(RecordFile *file, JsonParser *parser, bool has_key) {
    Json record = {0};
    parser->values = 0; // the limit is for each record
    parse_json_item(parser, &record, has_key, 1);
    take_record(file, &record);
    free_json(&record);
}

// Each value of the file is a record, or holds records. They are looked for in its outline, which has only the start of
// each list. Returns false if there are none; the file then need not be JSON at all.
static bool read_json(RecordFile *file) {
    const char *text = file->text->data;
    JsonParser parser = {text, text, text + file->text->size, file->name};
    bool found = false;
    while (!json_is_over(&parser)) {
        TEMPORARY_STRINGS;
        Json top = outline_json(parser.at, parser.end, RECORDS_TRIED);
        bool is_one = top.items && (file->reading->field || !is_columns(&top)) && is_record(file, &top);
        Json *list = is_one ? NULL : find_records(file, &top);
        if (list) {
            parser.at = list->source + 1;
            for (long i = 0; next_json_item(&parser, list->type, i); i++)
                take_next_record(file, &parser, list->type == JSON_OBJECT);
            json_require(&parser, top.source_size, "an error after the records, which end");
            list->used = true;
            list_unused(&file->unused, &top);
        } else if (is_one || found) {
            take_next_record(file, &parser, false);
        } else {
            note_likely_fields(file, &top);
            take_record(file, &(Json){.source = top.source}); // it is skipped, in case a later value has records
        }
        found = found || is_one || list;
        parser.at = top.source_size ? top.source + top.source_size : parser.end;
        free_json(&top);
    }
    return found;
}

// ---- CSV and TSV

// The latest row, under the header's names. An empty cell is null. So are those that a short row lacks, but only a
// hundred of them, or short rows under a wide header would take quadratic time.
static Json row_as_record(const Csv *header, const Csv *csv) {
    Json record = {JSON_OBJECT, .size = MIN(header->count, csv->count + 100), .source = csv->start};
    record.items = temporary(allocate(record.size, sizeof(Json)));
    char *name = header->row.data, *cell = csv->row.data;
    for (long i = 0; i < record.size; i++, name = next_cell(name)) {
        Json *field = &record.items[i];
        if (i < csv->count) {
            if (*cell) *field = (Json){JSON_STRING, .string = cell, .size = strlen(cell)};
            cell = next_cell(cell);
        }
        field->key = trimmed(name);
        field->key_size = strlen(field->key);
    }
    return record;
}

// Whether a row under these names would be a record.
static bool names_wanted_fields(const Csv *csv, const void *file) {
    TEMPORARY_STRINGS;
    Json record = row_as_record(csv, csv);
    return is_record(file, &record);
}

// Returns false if no header has the wanted fields, or if the text is `only_tried`. The columns of a table are noted
// all the same, and a file that is named as one has some, however it looks.
static bool read_csv(RecordFile *file, bool is_csv, bool only_tried) {
    SCOPED Bytes start = {0};
    append(&start, file->text->data, MIN(file->text->size, SNIFFED_BYTES));
    Csv header = find_header(only_tried ? &start : file->text, names_wanted_fields, file), csv = header;
    temporary(header.row.data);
    Json names = row_as_record(&header, &header);
    if (header.is_taken || is_csv || header.count > 1) note_fields(file, &names);
    if (!header.is_taken || only_tried) return false;

    if (header.has_title)
        notice("%s: the header is on line %ld, and what is above it is not read", file->name,
               line_at(file, header.start));
    if (header.in_doubt)
        notice("%s line %ld has a quoted cell of several lines; if each is a row of its own, remove those quotes",
               file->name, line_at(file, header.in_doubt));

    csv.row = (Bytes){0};
    while (read_row(&csv)) {
        TEMPORARY_STRINGS;
        if (csv.width > header.count)
            fail("%s line %ld has %ld cells, and the header %ld; put quotes around a cell that holds \"%c\"",
                 file->name, line_at(file, csv.start), csv.count, header.count, csv.separator);
        Json record = row_as_record(&header, &csv);
        take_record(file, &record);
    }
    if (csv.unclosed) fail("%s line %ld opens a quote that is never closed", file->name, line_at(file, csv.unclosed));
    free(csv.row.data);
    return true;
}

// ---- Which kind a file is

// Returns false if the file is to be read as plain text. `named` is false for one that was found in a folder.
static bool read_records(Reading *r, const Bytes *text, const char *name, bool named, bool piped) {
    TEMPORARY_STRINGS;
    const char *dot = strrchr(name, '.'), *ending = dot ? dot : "", *start = text->data + strspn(text->data, " \t\n");
    bool is_json = !strcasecmp(ending, ".json"), is_csv = !strcasecmp(ending, ".csv") || !strcasecmp(ending, ".tsv");
    bool is_lines = !strcasecmp(ending, ".jsonl") || !strcasecmp(ending, ".ndjson");

    Reading before = *r;
    RecordFile file = start_records(r, name, text);
    bool chosen = r->field || r->turns, asked = named && chosen, found = is_lines;
    if (is_lines) read_json_lines(&file);
    else if ((*start == '[' || *start == '{') && (is_json || piped || asked)) found = read_json(&file);
    else if (is_csv || piped || asked) found = read_csv(&file, is_csv, !is_csv && !asked);

    const char *missing = missing_field(&file);
    bool has_fields = file.fields.size > 0, lacks_chosen = chosen && (!found || missing);
    if (lacks_chosen && r->inherited) { // it is read again, without those options
        r->text.data[r->text.size = before.text.size] = 0;
        r->conversations = before.conversations;
        r->field = r->turns = NULL;
        found = read_records(r, text, name, named, piped);
        r->field = before.field;
        r->turns = before.turns;
    } else if (lacks_chosen && (found ? has_fields : named && (is_json || is_csv))) {
        fail("%s has no field \"%s\" with text; %s", name, missing ? missing : file.wanted, advice_on_fields(&file));
    } else if (found) {
        report_records(&file);
        r->record_files++;
    } else if (has_fields) {
        if (named || !r->plain_tables++)
            notice("%s is read as plain text; to take a part of it, %s", name, advice_on_fields(&file));
    } else if (named && (chosen || is_json || starts_with(start, "{\""))) {
        notice(
            "%s counts as plain text, with no records that have \"%s\". Records are a table with commas, semicolons, "
            "tabs or bars, or valid JSON that has a --field or the ending .json or .jsonl",
            name, file.wanted);
    }
    r->had_records |= found || has_fields;
    free(file.fields.data);
    free(file.unused.data);
    free(file.odd_roles.data);
    return found;
}
