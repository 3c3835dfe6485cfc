// CSV as in RFC 4180, a row at a time, with any separator. Line ends must be LF.
#pragma once
#include "../base/utf8.h"

typedef struct {
    const char *text; // a zero byte follows it
    long size;
    char separator;
    long at, lines;     // how far it has been read
    long line;          // where the latest row starts, from 1
    long unclosed_line; // where a quote opens and is never rightly closed, which ends the reading; else 0
    Bytes row;          // the latest row's cells, each followed by a zero byte
    long count;
} Csv;

// Where the quoted cell that opens at `at` closes; the text's size if it never does.
static long closing_quote(const Csv *csv, long at) {
    for (at++; at < csv->size && (csv->text[at] != '"' || csv->text[at + 1] == '"'); at++) at += csv->text[at] == '"';
    return at;
}

// A cell like "Yes," he said. is not quoted, and keeps its quotes.
static void read_cell(Csv *csv) {
    const char ends[] = {'\n', csv->separator, 0}, *text = csv->text;
    long close = text[csv->at] == '"' ? closing_quote(csv, csv->at) : csv->at;
    bool is_quoted = close > csv->at && close < csv->size && strchr(ends, text[close + 1]);
    if (is_quoted) {
        for (long at = csv->at + 1; at < close; at += text[at] == '"' ? 2 : 1) append(&csv->row, text + at, 1);
        csv->lines += count_of('\n', text + csv->at, close - csv->at);
        csv->at = close + 1;
        return;
    }

    if (close > csv->at && (close == csv->size || memchr(text + csv->at, '\n', close - csv->at)))
        csv->unclosed_line = csv->lines + 1;
    long size = (long)strcspn(text + csv->at, ends);
    append(&csv->row, text + csv->at, size);
    csv->at += size;
}

// Skips rows whose cells are all empty. False at the end.
static bool read_row(Csv *csv) {
    do {
        csv->row.size = csv->count = 0;
        csv->line = csv->lines + 1;
        if (csv->at >= csv->size) return false;
        do {
            read_cell(csv);
            append(&csv->row, "", 1);
            csv->count++;
        } while (csv->at < csv->size && csv->text[csv->at++] != '\n');
        csv->lines++;
    } while (csv->row.size == csv->count);
    return !csv->unclosed_line;
}

static char *next_cell(const char *cell) { return (char *)cell + strlen(cell) + 1; }

// NULL if the row is shorter.
static char *cell_at(const Csv *csv, long column) {
    char *cell = column >= 0 && column < csv->count ? csv->row.data : NULL;
    while (cell && column--) cell = next_cell(cell);
    return cell;
}

static char *trimmed(const char *cell) {
    long start = (long)strspn(cell, " "), end = (long)strlen(cell);
    while (end > start && cell[end - 1] == ' ') end--;
    return format("%.*s", (int)(end - start), cell + start);
}

// The column of the latest row that has this name, in any letter case and between any spaces; -1 if none has.
static long column_named(const Csv *csv, const char *name) {
    for (long column = 0; column < csv->count; column++)
        if (!strcasecmp(trimmed(cell_at(csv, column)), name)) return column;
    return -1;
}

// Reads up to the header, which a title may lie above. Of the first rows that `takes` accepts, with any of the usual
// separators, it is the one with the most columns. The result has no columns if there is none.
static Csv find_header(const Bytes *text, bool (*takes)(const Csv *, const void *), const void *wanted) {
    Csv best = {0};
    for (const char *separator = ",;\t|"; *separator; separator++) {
        Csv csv = {text->data, text->size, *separator};
        bool found = false;
        for (long rows = 0; rows < 20 && !found && read_row(&csv); rows++) found = takes(&csv, wanted);
        bool better = found && csv.count > best.count;
        free(better ? best.row.data : csv.row.data);
        if (better) best = csv;
    }
    if (best.count == 1) best.separator = 0; // nothing tells which it is, and none is needed
    return best;
}

// Text stays text: it is quoted, and what a spreadsheet would take for a formula gets an apostrophe before it.
static void append_cell(Bytes *csv, Bytes text) {
    append_format(csv, "\"%s", text.size > 1 && *text.data && strchr("=+-@", *text.data) ? "'" : "");
    append_escaped(csv, text.data, text.size, "\"", "\"%c", "%c");
    append_format(csv, "\"");
}
