// Reads files, folders, JSON Lines and pipes into one text, and sets a part of it aside for evaluation.
#pragma once
#include "../base/files.h"
#include "../formats/json.h"
#include "../base/system.h"
#include "../base/containers.h"
#include "encodings.h"
#include <strings.h>

static const char END_OF_TEXT[] = "<|endoftext|>"; // stands between documents
enum { END_OF_TEXT_SIZE = sizeof END_OF_TEXT - 1 };

typedef struct {
    struct TextFile {
        const char *path;
        bool named; // by the user, not found in a folder
    } * files;
    long file_count, listed_bytes, skipped;
    Lookup folders_seen;
    double memory;
    const char *field;
    bool raw;
} TextReader;

// Where the document that holds `at` ends.
static long document_end(const char *text, long size, long at) {
    const char *mark = at < size ? memmem(text + at, size - at, END_OF_TEXT, END_OF_TEXT_SIZE) : NULL;
    return mark ? mark - text : size;
}

static void append_document(Bytes *text, const char *document, long size) {
    if (text->size && size) append(text, END_OF_TEXT, END_OF_TEXT_SIZE);
    append(text, document, size);
}

static void require_room_for_text(const TextReader *reader, long size, const char *name) {
    double needed = 2.5 * (double)size / 1e6, there = reader->memory / 1e6; // two bytes a token, and room to grow
    if (needed > there) fail("%s would need %.0f MB of memory, and there are %.0f; give less", name, needed, there);
}

static bool starts_as_binary(const char *path) {
    FILE *file = open_to_read(path);
    Bytes start = {0};
    read_more(file, &start, path);
    bool binary = binary_kind(&start);
    fclose(file);
    free(start.data);
    return binary;
}

static int is_visible(const struct dirent *entry) { return entry->d_name[0] != '.'; }
static int by_name(const struct dirent **a, const struct dirent **b) { return strcmp((*a)->d_name, (*b)->d_name); }

// Lists the file at `path`, or those under it. Sizes are added up first, so that too much is refused at once.
static void list_text_files(TextReader *reader, const char *path, bool named) {
    struct stat info = {0};
    check_read(path, same(path, "-") || !stat(path, &info) || !named);
    if (S_ISDIR(info.st_mode)) {
        uint64_t identity = scramble(info.st_dev) + info.st_ino;
        if (!named && lookup_get(&reader->folders_seen, identity) >= 0) return; // a link back, or a second way in
        lookup_set(&reader->folders_seen, identity, 0);
        if (exists(in_folder(path, "state.safetensors")) || exists(in_folder(path, "model.safetensors"))) return;

        struct dirent **entries;
        int count = scandir(path, &entries, is_visible, by_name);
        check_read(path, count >= 0);
        for (int i = 0; i < count; free(entries[i++]))
            list_text_files(reader, in_folder(path, entries[i]->d_name), false);
        free(entries);
    } else if (named || (S_ISREG(info.st_mode) && (reader->raw || !starts_as_binary(path)))) {
        reader->files = grow_array(reader->files, reader->file_count, sizeof *reader->files);
        reader->files[reader->file_count++] = (struct TextFile){path, named};
        reader->listed_bytes += info.st_size;
        require_room_for_text(reader, reader->listed_bytes, path);
    } else reader->skipped++;
}

// By its name, or else by a first line that is an object: any if --field differs, in a pipe or .json one with "text".
static bool is_json_lines(const Bytes *file, const char *name, bool named, bool piped, const char *field) {
    const char *ending = strrchr(name, '.') ? strrchr(name, '.') : "";
    if (!strcasecmp(ending, ".jsonl") || !strcasecmp(ending, ".ndjson")) return true;
    const char *start = file->data + strspn(file->data, " \t\n"), *end = start + strcspn(start, "\n");
    while (end > start && strchr(" \t", end[-1])) end--;
    if (!named || *start != '{' || end[-1] != '}' || start[1 + strspn(start + 1, " ")] != '"') return false;
    bool has_text = memmem(start, end - start, "\"text\"", 6);
    if (!same(field, "text") || (has_text && (piped || same(ending, ".json")))) return true;
    notice("%s starts like JSON Lines, but is read as plain text; give its --field, or name it .jsonl", name);
    return false;
}

static void append_json_lines(Bytes *text, const Bytes *file, const char *name, const char *field) {
    Bytes place = {0};
    for (long at = 0, end, line = 1; at < file->size; at = end + 1, line++) {
        end = at + (long)strcspn(file->data + at, "\n");
        if (starts_with(file->data + at, BYTE_ORDER_MARK)) at += 3; // left by joining files
        long first = at + (long)strspn(file->data + at, " \t");
        if (first == end) continue;
        if (file->data[first] != '{') fail("%s line %ld is not one JSON object a line; try jq -c '.[]'", name, line);
        place.size = 0;
        Json record = parse_json(file->data + at, end - at, append_format(&place, "%s line %ld", name, line));
        const Json *value = json_get(&record, field);
        if (!value || value->type != JSON_STRING) {
            append_format(&place, " has no string in \"%s\"; mend the line, or choose a --field. It has:", field);
            for (long i = 0; i < record.size; i++) append_format(&place, "%s %s", i ? "," : "", record.items[i].key);
            fail("%s%s", place.data, record.size ? "" : " none");
        }
        append_document(text, value->string, value->size);
        free_json(&record);
    }
    free(place.data);
}

static void read_text_file(TextReader *reader, struct TextFile source, Bytes *text) {
    FILE *file = same(source.path, "-") ? stdin : open_to_read(source.path);
    const char *name = file == stdin ? "standard input" : source.path;
    struct stat info;
    bool piped = file == stdin || fstat(fileno(file), &info) || !S_ISREG(info.st_mode) || starts_with(name, "/dev/");
    Bytes bytes = {0};
    if (read_more(file, &bytes, name) && (reader->raw || !binary_kind(&bytes)))
        while (read_more(file, &bytes, name)) require_room_for_text(reader, text->size + bytes.size, name);
    if (file != stdin) fclose(file);

    const char *kind = reader->raw ? NULL : binary_kind(&bytes);
    if (kind && source.named) fail("%s is %s", name, kind);
    if (kind) {
        reader->skipped++;
        bytes.size = 0;
    }
    if (!reader->raw) clean_text(&bytes, name);
    if (!reader->raw && is_json_lines(&bytes, name, source.named, piped, reader->field))
        append_json_lines(text, &bytes, name, reader->field);
    else if (text->size) append_document(text, bytes.data, bytes.size);
    else {
        free(text->data);
        *text = bytes;
        bytes.data = NULL;
    } // the first file needs no copy
    free(bytes.data);
}

// `field` holds the text in JSON Lines; NULL means "text". With `raw`, every byte is taken as it is.
static Bytes read_text(const char **paths, long count, const char *field, bool raw) {
    TextReader reader = {.memory = memory_limit(), .field = field ? field : "text", .raw = raw};
    for (long i = 0; i < count; i++) {
        long before = reader.file_count;
        list_text_files(&reader, paths[i], true);
        if (reader.file_count == before)
            fail("%s holds no text files (hidden entries, binary files and run folders are skipped)", paths[i]);
    }

    Bytes text = {0};
    append(&text, "", 0);
    for (long i = 0; i < reader.file_count; i++) read_text_file(&reader, reader.files[i], &text);
    if (reader.skipped) notice("skipped %ld binary or special file%s", reader.skipped, reader.skipped == 1 ? "" : "s");
    free(reader.files);
    free(reader.folders_seen.slots);
    return text;
}

// Moves out every tenth document where there are twenty or more, else the last tenth of the bytes.
static Bytes split_held_out(Bytes *text) {
    Bytes held_out = {0};
    char *data = text->data;
    long size = text->size, documents = 0, kept = 0;
    for (long at = 0; at < size && documents < 20; documents++) at = document_end(data, size, at) + END_OF_TEXT_SIZE;
    if (documents < 20) {
        kept = character_start(data, size - size / 10);
        kept = MIN(kept, document_end(data, size, MAX(kept - END_OF_TEXT_SIZE + 1, 0))); // nor inside a marker
        append(&held_out, data + kept, size - kept);
    }
    for (long at = 0, end, number = 1; documents == 20 && at <= size; at = end + END_OF_TEXT_SIZE, number++) {
        end = document_end(data, size, at);
        long start = at ? at - END_OF_TEXT_SIZE : 0; // with the marker before it
        if (number % 10 == 0) append_document(&held_out, data + at, end - at);
        else {
            memmove(data + kept, data + start, end - start);
            kept += end - start;
        }
    }
    data[kept] = 0;
    *text = (Bytes){reallocate(data, kept + 1, 1), kept, kept + 1};
    return held_out;
}
