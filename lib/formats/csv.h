// CSV as in RFC 4180, a row at a time, with any separator. Line ends must be LF.
#pragma once
#include "../base/utf8.h"

typedef struct {
    const char *text; // a zero byte follows it
    long size;
    char separator;
    bool row_a_line;    // no cell holds a line end or the separator, whatever its quotes suggest
    bool skips_spaces;  // the header has a space after its separator, so such spaces are no part of a cell
    long at, lines;     // how far it has been read
    long line;          // where the latest row starts, from 1
    long unclosed_line; // where a quote opens and is never rightly closed, which ends the reading; else 0
    Bytes row;          // the latest row's cells, each followed by a zero byte
    long count;         // of those cells
    long filled;        // how many of them are not empty. The first always counts: pandas gives its index no name
    bool has_title;     // find_header passed over a row
} Csv;

// Where the quoted cell that opens at `at` closes; the text's size if it never does. Two quotes stand for one.
static long closing_quote(const Csv *csv, long at) {
    for (at++; at < csv->size; at++) {
        if (csv->text[at] != '"') continue;
        if (csv->text[at + 1] != '"') break;
        at++;
    }
    return at;
}

// A cell is quoted if it has nothing but spaces outside its quotes. One like "Yes," he said. is not, and keeps them.
static void read_cell(Csv *csv) {
    const char ends[] = {'\n', csv->separator, 0}, *text = csv->text;
    long plain_end = csv->at + (long)strcspn(text + csv->at, ends);
    long open = csv->at + (long)strspn(text + csv->at, " ");
    if (text[open] == '"') {
        long close = closing_quote(csv, open), line_ends = count_of('\n', text + open, close - open);
        bool closes = close < (csv->row_a_line ? plain_end : csv->size);
        long end = closes ? close + 1 + (long)strspn(text + close + 1, " ") : close;
        if (closes && strchr(ends, text[end])) {
            for (long at = open + 1; at < close; at += text[at] == '"' ? 2 : 1) append(&csv->row, text + at, 1);
            csv->lines += line_ends;
            csv->at = end;
            return;
        }
        if (!csv->row_a_line && open == csv->at && (!closes || line_ends)) csv->unclosed_line = csv->lines + 1;
    }
    if (csv->skips_spaces) csv->at = open;
    append(&csv->row, text + csv->at, plain_end - csv->at);
    csv->at = plain_end;
}

// Reads the next row that has something in it. Returns false at the end.
static bool read_row(Csv *csv) {
    do {
        csv->row.size = csv->count = csv->filled = 0;
        csv->line = csv->lines + 1;
        if (csv->at >= csv->size) return false;
        do {
            long before = csv->row.size;
            read_cell(csv);
            if (csv->row.size > before || !csv->count) csv->filled++;
            append(&csv->row, "", 1);
            csv->count++;
        } while (csv->at < csv->size && csv->text[csv->at++] != '\n');
        csv->lines++;
    } while (csv->row.size == csv->count); // it holds only the zero bytes
    return !csv->unclosed_line;
}

static char *next_cell(const char *cell) { return (char *)cell + strlen(cell) + 1; }

// NULL if the row is shorter.
static char *cell_at(const Csv *csv, long column) {
    if (column < 0 || column >= csv->count) return NULL;
    char *cell = csv->row.data;
    while (column--) cell = next_cell(cell);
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

// Whether each line that is still to be read is empty, or has as many separators as the latest row.
static bool has_even_lines(const Csv *csv) {
    for (long at = csv->at, size; at < csv->size; at += size + 1) {
        size = (long)strcspn(csv->text + at, "\n");
        if (size && count_of(csv->separator, csv->text + at, size) != csv->count - 1) return false;
    }
    return true;
}

// Reads up to the header: the first row that `takes` accepts and that has more filled cells than any row above it,
// which is then a title. Each usual separator is tried, and the one that gives the most columns wins. The result has no
// columns if there is no header in the first 20 rows.
static Csv find_header(const Bytes *text, bool (*takes)(const Csv *, const void *), const void *wanted) {
    Csv best = {0};
    for (const char *separator = ",;\t|"; *separator; separator++) {
        Csv csv = {text->data, text->size, *separator};
        bool found = false;
        for (long rows = 0, most_filled = 0; rows < 20 && !found && read_row(&csv); rows++) {
            found = csv.filled > most_filled && takes(&csv, wanted);
            most_filled = MAX(most_filled, csv.filled);
            csv.has_title = rows > 0;
        }
        if (found && csv.count > best.count) SWAP(best, csv);
        free(csv.row.data);
    }
    if (best.count == 1) best.separator = 0; // nothing tells which it is, and none is needed
    best.skips_spaces = best.count > 1 && *cell_at(&best, 1) == ' ';
    best.row_a_line = best.separator == '\t' && has_even_lines(&best); // many programs write TSV without quoting
    return best;
}

// Text stays text: it is quoted, and what a spreadsheet would take for a formula gets an apostrophe before it.
static void append_cell(Bytes *csv, Bytes text) {
    bool like_formula = text.size > 1 && *text.data && strchr("=+-@", *text.data);
    append_format(csv, "\"%s", like_formula ? "'" : "");
    for (long at = 0, end; at < text.size; at = end + 1) { // line ends and tabs stay; other controls are spelled out
        for (end = at; end < text.size && text.data[end] != '\n' && text.data[end] != '\t';) end++;
        append_escaped(csv, text.data + at, end - at, "\"", "\"%c", "\\x%02x");
        append(csv, text.data + end, end < text.size);
    }
    append_format(csv, "\"");
}
