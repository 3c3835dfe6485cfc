// Every parser on seeded mutations of valid input: it refuses, or gives what fuzz/targets.h requires, and never
// crashes.
#include "fuzz/targets.h"

#include "check.h"

enum { TRIES = 600 };

// Replaces a stretch with nothing, a byte, a copy of another stretch, or a word that parsers get wrong.
static Bytes mutate(Bytes input) {
    static const char *words[] = {"0",  "-1", "1e99", "4294967296", "0.5",     "null",    "nan",  "\"",
                                  "[]", "{}", ",",    "\n",         "\\u0000", "\\ud800", "\xff", "99999"};
    long start = any_between(0, input.size), cut = any_between(0, 2), from = any_between(0, input.size);
    if (any_bits() % 2) start += (long)strcspn(input.data + start, "0123456789");
    long end = any_bits() % 32 ? MIN(input.size, start + cut) : input.size;
    Bytes output = {0};
    append(&output, input.data, start);
    switch (any_bits() % 5) {
    case 0: break;
    case 1: append(&output, &(char){(char)any_bits()}, 1); break;
    case 2: append(&output, input.data + from, MIN(input.size - from, 20)); break;
    default: append_format(&output, "%s", words[any_bits() % COUNT(words)]);
    }
    append(&output, input.data + end, input.size - end);
    return output;
}

// The state's header with one value changed must be refused.
static void check_refused_metadata(const char *key, const char *value) {
    const struct Target *target = find_target("metadata");
    const char *header = target->seeds[0].data, *start = strstr(header, format("\"%s\":\"", key)) + strlen(key) + 4;
    char *changed = format("%.*s%s%s", (int)(start - header), header, value, strchr(start, '"'));
    CHECK(try_input(target, changed, (long)strlen(changed)), "a state whose %s is \"%s\" was resumed", key, value);
}

// ---- Generated records: each of their strings is in the text that is read, or its field or cause is in a notice

#define ANY_OF(...) (WORDS(__VA_ARGS__)[any_between(0, COUNT(WORDS(__VA_ARGS__)) - 2)])

static const char *any_field_name(void) {
    return ANY_OF("text", "instruction", "prompt", "question", "Question", "input", "context", "output", "completion",
                  "answer", "response", "system", "system_prompt", "history", "messages", "conversations", "choices",
                  "title");
}

// No two are alike, and none is part of another.
static char *new_string(void) {
    static long count;
    return format("\"w%ldw\"", count++);
}

static char *any_value(int depth);

static char *any_list(char *(*item)(int), int depth) {
    Bytes list = {0};
    append(&list, "", 0);
    for (long n = any_between(0, 3); n > 0; n--) add_to_list(&list, item(depth + 1));
    return format("[%s]", list.data);
}

static char *any_part(int depth) {
    (void)depth;
    if (any_bits() % 3 == 0) return new_string();
    const char *type = ANY_OF("text", "text", "link"), *name = ANY_OF("text", "text", "text", "url");
    const char *more = any_bits() % 4 ? "" : format(", \"href\": %s", new_string());
    return format("{\"type\": \"%s\", \"%s\": %s%s}", type, name, new_string(), more);
}

static char *any_message(int depth) {
    const char *role =
        ANY_OF("user", " user ", "human", "assistant", "assistant", "gpt", "system", "tool", "function_call");
    const char *extra = ANY_OF("name", "reasoning", "value", "weight", "tool_calls");
    const char *more = any_bits() % 4 ? "" : format(", \"%s\": %s", extra, any_value(depth));
    return format("{\"role\": \"%s\", \"content\": %s%s}", role, any_value(depth), more);
}

static char *any_pair(int depth) {
    const char *question = any_value(depth);
    return format("[%s, %s]", question, any_value(depth));
}

static char *any_value(int depth) {
    switch (any_between(0, depth < 2 ? 15 : 9)) {
    case 0: return format("%s", ANY_OF("null", "\"\"", "0", "2.50", "true", "{}"));
    case 10: return any_list(any_part, depth);
    case 11: return any_list(any_value, depth);
    case 12: return any_list(any_pair, depth);
    case 13: return format("{\"inner\": %s}", any_value(depth + 1));
    case 14:
    case 15: return any_list(any_message, depth);
    default: return new_string();
    }
}

static char *any_record(void) {
    Bytes fields = {0};
    for (long n = any_between(2, 6); n > 0; n--) {
        const char *name = any_field_name();
        bool of_messages = is_one_of(name, "messages|conversations");
        add_to_list(&fields, format("\"%s\": %s", name, of_messages ? any_list(any_message, 0) : any_value(0)));
    }
    return format("{%s}", fields.data);
}

// Makes a table whose first column is "text", and whose last row has strings and empty cells under any names.
static void try_any_row(const char *data, long size) {
    (void)data;
    (void)size;
    Bytes header = {0}, row = {0}, fields = {0};
    for (long column = 0, last = any_between(1, 5); column <= last; column++) {
        const char *name = column ? any_field_name() : "text";
        if (column && same(name, "text")) name = "TEXT"; // of two equal names, the last column would be read
        const char *cell = column == last || any_bits() % (column ? 5 : 2) ? new_string() : "\"\"";
        add_to_list(&header, name);
        add_to_list(&row, cell);
        add_to_list(&fields, format("\"%s\": %s", name, cell));
    }
    const char *json = format("{%s}", fields.data);
    Json record = parse_json(json, (long)strlen(json), "the row");
    require_accounted_for("input.csv", format("%s\n-\n-\n%s\n", header.data, row.data), &record);
}

static void check_generated_records(void) {
    enum { RECORDS = 3000 };
    long refused = 0, skipped = 0, with_unused = 0, rows_read = 0;
    for (long i = 0; i < RECORDS; i++) {
        const char *record = any_record();
        refused += try_input(find_target("record"), record, (long)strlen(record));
        if (strstr(noticed, "skipped")) skipped++;
        if (strstr(noticed, "not used")) with_unused++;
        if (i % 3) continue;
        refused += try_input(&(struct Target){"row", try_any_row}, "", 0);
        if (!strstr(noticed, "skipped")) rows_read++;
    }
    CHECK(!refused, "%ld generated records were refused", refused);
    CHECK(skipped > RECORDS / 10 && with_unused > RECORDS / 10 && skipped + with_unused < RECORDS * 0.95,
          "the records are too much alike: %ld were skipped, and %ld had unused fields", skipped, with_unused);
    CHECK(rows_read > RECORDS / 10, "only %ld generated rows were read", rows_read);
}

// ---- Tables and options: two properties

// The latest reading, in memory that outlasts its try.
static Reading next_reading;
static const char *next_name;
static char text_read[1 << 16];

static void try_next_reading(const char *data, long size) {
    Bytes text = read_text(&next_reading, (const char *[]){put(next_name, data, size)}, 1);
    snprintf(text_read, sizeof text_read, "%s", text.data);
}

// The text that a file gives; NULL if it is refused.
static const char *read_as(Reading reading, const char *name, const char *file) {
    next_reading = reading;
    next_name = name;
    bool is_refused = try_input(&(struct Target){"reading", try_next_reading}, file, (long)strlen(file));
    return is_refused ? NULL : format("%s", text_read);
}

// Its pieces are those that could pass for a part of the table, or for a header.
static char *any_cell(void) {
    Bytes cell = {0};
    append(&cell, "", 0);
    for (long n = any_bits() % 8 ? any_between(1, 6) : 0; n > 0; n--)
        append_format(&cell, "%s",
                      ANY_OF(",", ";", "\t", "|", "\"", "\n", "\r\n", " ", "text", "Body", "id", "é", "[", "|text|",
                             "\nid;text;Body\n", "\n1\t", "input,output"));
    return cell.data;
}

// As RFC 4180 and Python's csv module have it.
static void write_cell(Bytes *file, const char *cell, char separator, bool always_quotes) {
    bool quotes = always_quotes || strpbrk(cell, (char[]){'"', '\r', '\n', separator, 0});
    append(file, "\"", quotes);
    for (; *cell; cell++) append_format(file, *cell == '"' ? "\"%c" : "%c", *cell);
    append(file, "\"", quotes);
}

// Each column of any table comes back cell for cell, with LF line ends and without its empty cells. And no cell is
// taken for the name of a column that the table lacks.
static void check_any_table(void) {
    const char *names[] = {"id", "Body", "first name", "text", "tags"}, *line_end = ANY_OF("\n", "\r\n");
    long columns = any_between(1, 5), rows = any_bits() % 8 ? any_between(1, 4) : 30, filled[5] = {0}, records = 0;
    char separator = ",;\t|"[any_bits() % 4];
    bool always_quotes = any_bits() % 4 == 0;
    Bytes file = {0}, wanted[5] = {0};
    for (long row = -1; row < rows; row++) {
        bool is_blank = true;
        for (long i = 0; i < columns; i++) {
            Bytes cell = bytes_of(row < 0 ? format("%s", names[i]) : any_cell());
            write_cell(&file, cell.data, separator, always_quotes);
            append_format(&file, "%s", i + 1 < columns ? (char[]){separator, 0} : line_end);
            clean_line_ends(&cell);
            append_document(&wanted[i], row < 0 ? (Bytes){0} : cell);
            if (row < 0 || !cell.size) continue;
            filled[i]++;
            is_blank = false;
        }
        records += !is_blank;
    }

    const char *name = ANY_OF("table.csv", "table.tsv", "table.txt");
    for (long i = 0; i < columns; i++) {
        const char *text = read_as((Reading){.field = names[i]}, name, file.data);
        bool is_right = 2 * filled[i] < records ? !text && strstr(noticed, "over half") : same(text, wanted[i].data);
        CHECK(is_right, "the column \"%s\" gave\n%s\n%sfrom\n%s", names[i], text ? text : "", noticed, file.data);
    }
    if (columns == 2 || columns == 3)
        CHECK(!read_as((Reading){.field = "text"}, name, file.data), "a cell is taken for a name in\n%s", file.data);
}

// Three records with the same fields in one of many layouts, only some of which can be read as records.
static char *any_file(const char *const *names) {
    const char *a = names[0], *b = names[1], *separator = ANY_OF(",", ";", "\t", " ", ":");
    const char *layout = ANY_OF("table", "table", "lines", "list", "pages", "strings", "prose");
    Bytes file = {0};
    append_format(&file, "%s", same(layout, "table") ? format("%s%s%s\n", a, separator, b) : "");
    for (int i = 0; i < 3; i++) {
        const char *x = new_string(), *y = new_string(), *before = i ? "," : "[", *after = i < 2 ? "" : "]";
        const char *record = format("{\"%s\": %s, \"%s\": %s}", a, x, b, y);
        if (same(layout, "table")) append_format(&file, "%s%s%s\n", x, separator, y);
        if (same(layout, "lines")) append_format(&file, "%s\n", record);
        if (same(layout, "list")) append_format(&file, "%s%s%s\n", before, record, after);
        if (same(layout, "pages")) append_format(&file, "{\"data\": [%s]}\n", record);
        if (same(layout, "strings")) append_format(&file, "%s%s%s\n", before, x, after);
        if (same(layout, "prose")) append_format(&file, "It says %s%s", x, ANY_OF(".\n", ", and\r\n"));
    }
    return file.data;
}

// An option that is typed changes what is read, or names what would be read anyway, or is refused. One that is
// inherited applies where the typed one would, and elsewhere is as if it were not there.
static void check_any_option(void) {
    const char *const *pairs[] = {WORDS("id", "text"), WORDS("question", "answer"), WORDS("ask", "say")};
    const char *file = any_file(pairs[any_bits() % 3]), *name = ANY_OF("a.csv", "a.json", "a.jsonl", "a.txt");
    Reading typed = {.raw = any_bits() % 8 == 0, .lines = any_bits() % 4 == 0};
    if (any_bits() % 2) typed.field = ANY_OF("text", "id", "say", "answer", "ask,say", "id,say", "other");
    if (any_bits() % 3 == 0) typed.turns = ANY_OF("question,answer", "ask,say", "id,text", "id,ask,say");
    const char *text = read_as(typed, name, file);
    bool had_conversations = next_reading.conversations, had_records = next_reading.record_files;

    Reading without[] = {typed, typed, typed, typed};
    without[0].field = without[1].turns = NULL;
    without[2].lines = without[3].raw = false;
    bool is_idle[] = {
        !typed.field || (same(typed.field, "text") && had_records && !had_conversations),
        !typed.turns || (same(typed.turns, "question,answer") && had_conversations),
        !typed.lines || (had_records && !had_conversations), // none of these texts has a line end
        !typed.raw || !strchr(file, '\r'),
    };
    for (long i = 0; text && i < COUNT(without); i++)
        CHECK(is_idle[i] || !same(text, read_as(without[i], name, file)), "%s is ignored for %s:\n%s",
              WORDS("--field", "--turns", "--lines", "--raw")[i], name, file);

    if (typed.lines || (typed.field && typed.turns)) return;
    if (!text) text = read_as((Reading){.raw = typed.raw}, name, file);
    typed.inherited = true;
    const char *inherited = read_as(typed, name, file);
    CHECK(text ? same(text, inherited) : !inherited, "inherited options misread %s:\n%s%s", name, noticed, file);
}

int main(void) {
    prepare_targets();
    for (const struct Target *target = targets; target < targets + COUNT(targets); target++) {
        long refused = 0;
        for (const Bytes *seed = target->seeds; seed < target->seeds + target->seed_count; seed++)
            CHECK(!try_input(target, seed->data, seed->size), "%s refuses a valid input", target->name);
        for (long i = 0; i < TRIES; i++) {
            Bytes input = mutate(target->seeds[i % target->seed_count]);
            if (i % 3 == 0) input = mutate(input);
            refused += try_input(target, input.data, input.size);
        }
        CHECK(refused > 0 && refused < TRIES, "%s refused %ld of %d mutations", target->name, refused, TRIES);
    }
    check_generated_records();
    for (int i = 0; i < 1000; i++) check_any_table();
    for (int i = 0; i < 2000; i++) check_any_option();
    check_refused_metadata("--context", "9999");
    check_refused_metadata("--steps", "1");
    check_refused_metadata("step", "");
    return report("parsers_test");
}
