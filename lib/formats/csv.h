// CSV as in RFC 4180, a row at a time, with any separator. Line ends must be LF.
#pragma once
#include "../base/utf8.h"
#include <limits.h>

typedef struct {
    const char *text; // a zero byte follows it
    long size;
    char separator;       // 0 if there is only one column
    bool row_a_line;      // no cell holds a line end or the separator, whatever its quotes suggest
    bool skips_spaces;    // the header has a space after its separator, so such spaces are no part of a cell
    long at;              // how far it has been read
    const char *start;    // of the latest row
    const char *unclosed; // a quote that opens and is never rightly closed, which ends the reading; or NULL
    bool breaks_rules;    // a quote has been met that RFC 4180 does not allow
    Bytes row;            // the latest row's cells, each followed by a zero byte
    long count;           // of those cells
    long filled;          // how many of them are not empty. The first always counts: pandas gives its index no name
    long width;           // the count without the empty cells at the end

    // What find_header saw.
    bool is_taken, has_title;
    const char *in_doubt; // a row of several lines, each of which would do as a row of its own; or NULL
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
    long plain_end = csv->at + strcspn(text + csv->at, ends);
    long open = csv->at + strspn(text + csv->at, " ");
    if (text[open] == '"') {
        long close = closing_quote(csv, open);
        bool closes = close < (csv->row_a_line ? plain_end : csv->size);
        long end = closes ? close + 1 + (long)strspn(text + close + 1, " ") : close;
        if (closes && strchr(ends, text[end])) {
            for (long at = open + 1; at < close; at += text[at] == '"' ? 2 : 1) append(&csv->row, text + at, 1);
            csv->at = end;
            return;
        }
        if (!csv->row_a_line && open == csv->at && (!closes || memchr(text + open, '\n', close - open)))
            csv->unclosed = text + open;
    }
    if (memchr(text + csv->at, '"', plain_end - csv->at)) csv->breaks_rules = true;
    if (csv->skips_spaces) csv->at = open;
    append(&csv->row, text + csv->at, plain_end - csv->at);
    csv->at = plain_end;
}

// Reads the next row that has something in it. Returns false at the end.
static bool read_row(Csv *csv) {
    do {
        csv->row.size = csv->count = csv->filled = 0;
        if (csv->at >= csv->size) return false;
        csv->start = csv->text + csv->at;
        do {
            long before = csv->row.size;
            read_cell(csv);
            if (!csv->count++ || csv->row.size > before) {
                csv->filled++;
                csv->width = csv->count;
            }
            append(&csv->row, "", 1);
        } while (csv->at < csv->size && csv->text[csv->at++] != '\n');
    } while (csv->row.size == csv->count); // it holds only the zero bytes
    return !csv->unclosed;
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
    cell += strspn(cell, " ");
    int size = strlen(cell);
    while (size && cell[size - 1] == ' ') size--;
    return format("%.*s", size, cell);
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
        size = strcspn(csv->text + at, "\n");
        if (size && count_of(csv->separator, csv->text + at, size) != csv->count - 1) return false;
    }
    return true;
}

// Many programs write TSV with no quoting, so that its quotes are text. That shows where each line has all the tabs of
// a row, and the file is not as RFC 4180 would have it.
static void choose_tsv_quoting(Csv *header) {
    if (header->separator != '\t' || !has_even_lines(header)) return;
    Csv csv = *header;
    csv.row = (Bytes){0};
    while (read_row(&csv) && csv.count == header->count)
        if (memchr(csv.row.data, '\n', csv.row.size)) header->in_doubt = csv.start;
    header->row_a_line = csv.breaks_rules || csv.count; // at the end of the text, the count is 0
    if (header->row_a_line) header->in_doubt = NULL;
    free(csv.row.data);
}

// Reads up to the header: the first row that `takes` accepts and that has more filled cells than any row above it,
// which is then a title. If there is none in the first 20 rows, it is the fullest of them.
//
// The separator is the one with which a table starts earliest, so what the cells hold cannot mislead. Where two start
// at once, a header that is taken wins, and then the one with more columns.
static Csv find_header(const Bytes *text, bool (*takes)(const Csv *, const void *), const void *wanted) {
    Csv best = {0};
    long best_rank = LONG_MAX;
    for (int i = 0; i < 5; i++) {
        Csv csv = {text->data, text->size, "\0,;\t|"[i]}, header = csv;
        long rows = 0, alike = 0, width = 0; // the last `alike` rows have `width` cells each
        for (; rows < 20 && !header.is_taken && read_row(&csv); rows++) {
            alike = csv.count == width ? alike + 1 : 1;
            width = csv.count;
            if (csv.filled <= header.filled) continue;
            free(header.row.data);
            header = csv;
            header.is_taken = takes(&csv, wanted);
            header.has_title = rows > 0;
            csv.row = (Bytes){0};
        }

        bool is_table = header.is_taken || (width > 1 && alike > MAX(1, rows / 2));
        long rank = is_table ? 2 * (rows - alike) + !header.is_taken : LONG_MAX;
        if (!i || rank < best_rank || (is_table && rank == best_rank && header.count > best.count)) {
            SWAP(best, header);
            best_rank = rank;
        }
        free(header.row.data);
        free(csv.row.data);
    }
    best.skips_spaces = best.count > 1 && *cell_at(&best, 1) == ' ';
    choose_tsv_quoting(&best);
    return best;
}

// Text stays text: it is quoted, and what a spreadsheet would take for a formula gets an apostrophe before it.
static char *as_cell(Bytes text) {
    Bytes cell = {0};
    bool like_formula = text.size > 1 && *text.data && strchr("=+-@", *text.data);
    append_format(&cell, "\"%s", like_formula ? "'" : "");
    for (long at = 0, end; at < text.size; at = end + 1) { // line ends and tabs stay; other controls are spelled out
        for (end = at; end < text.size && text.data[end] != '\n' && text.data[end] != '\t';) end++;
        append_escaped(&cell, text.data + at, end - at, "\"", "\"%c", "\\x%02x");
        append(&cell, text.data + end, end < text.size);
    }
    return temporary(append_format(&cell, "\""));
}
