// Reads files, folders and pipes into one text.
#pragma once
#include "../base/containers.h"
#include "../base/files.h"
#include "../base/meter.h"
#include "tables.h"

typedef struct {
    struct TextFile {
        const char *path;
        bool named; // by the user, not found in a folder
    } * files;
    long file_count, listed_bytes;
    long skipped; // binary and special files in folders
    const char *first_skipped;
    Lookup folders_seen;  // by device and inode
    Bytes not_words;      // the files that are mostly something else
    struct stat left_out; // all zeros if nothing is
    const Reading *reading;
} TextReader;

// It takes two bytes a token, and room to grow.
static void require_room_for_text(long size, const char *name) {
    TEMPORARY_STRINGS;
    require_memory(2.5 * size, name, "give less text");
}

static bool starts_as_binary(const char *path) {
    FILE *file = open_to_read(path);
    SCOPED Bytes start = {0};
    read_more(file, &start, path);
    fclose(file);
    return binary_kind(&start);
}

static void skip_file(TextReader *reader, const char *path) {
    if (!reader->skipped++) reader->first_skipped = path;
}

static int is_visible(const struct dirent *entry) { return entry->d_name[0] != '.'; }

static void list_files(TextReader *reader, const char *path, bool named);

// Of a folder that the user named, a notice names the subfolders that hold over an eighth of its bytes, since they may
// be node_modules or build.
static void list_folder(TextReader *reader, const char *path, bool named) {
    SCOPED struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_visible, alphasort);
    check_read(path, count >= 0);
    SCOPED long *sizes = allocate(count, sizeof(long));
    long total = 0;
    for (int i = 0; i < count; i++) {
        long before = reader->listed_bytes;
        list_files(reader, in_folder(path, entries[i]->d_name), false);
        total += sizes[i] = reader->listed_bytes - before;
    }

    SCOPED Bytes large = {0};
    for (int i = 0; i < count; i++) {
        if (named && 8 * sizes[i] > total && is_folder(in_folder(path, entries[i]->d_name)))
            append_format(&large, ", %s/ %ld%%", entries[i]->d_name, divide_up(100 * sizes[i], total));
        free(entries[i]);
    }
    if (large.size) notice("%s: %s bytes%s", path, describe_count(total, 3), large.data);
}

// Lists the file at `path`, or those under it. Sizes are added up first, so that too much is refused at once.
static void list_files(TextReader *reader, const char *path, bool named) {
    struct stat info = {0};
    check_read(path, same(path, "-") || !stat(path, &info) || !named); // in a folder, a broken link is only skipped
    bool is_val = info.st_mode && info.st_ino == reader->left_out.st_ino && info.st_dev == reader->left_out.st_dev;
    if (is_val && !(named && reader->reading->takes_all)) {
        notice("%s is the --val text, so it is not trained on", path);
    } else if (S_ISDIR(info.st_mode)) {
        uint64_t identity = scramble(info.st_dev) + info.st_ino;
        if (!named && lookup_get(&reader->folders_seen, identity) >= 0) return; // a link back, or a second way in
        lookup_set(&reader->folders_seen, identity, 0);
        if (has_file(path, "state.safetensors") || has_file(path, "model.safetensors")) return; // a run or a model
        list_folder(reader, path, named);
    } else if (named || (S_ISREG(info.st_mode) && (reader->reading->raw || !starts_as_binary(path)))) {
        PUSH(reader->files, reader->file_count, (struct TextFile){path, named});
        reader->listed_bytes += info.st_size;
        require_room_for_text(reader->listed_bytes, path);
    } else {
        skip_file(reader, path);
    }
}

// A key for what comes before the first of these words in a path, between characters that are not letters; else 0.
static uint64_t prefix_before(const char *path, const char *words) {
    TEMPORARY_STRINGS;
    char *letters = format("%s", path);
    for (char *c = letters; *c; c++) *c = isalpha((unsigned char)*c) ? tolower(*c) : ' ';
    for (char *rest = letters, *word; (word = strsep(&rest, " "));)
        if (is_one_of(word, words)) return checksum(1, path, word - letters);
    return 0;
}

// A data set often comes as a folder of files whose names part only at a word: wiki.train.txt and wiki.test.txt.
static void leave_out_tests(TextReader *reader, const char *path, long first) {
    SCOPED Lookup trained = {0};
    struct TextFile *files = reader->files;
    for (long i = first; i < reader->file_count; i++) {
        uint64_t prefix = prefix_before(files[i].path + strlen(path), "train|training");
        if (prefix) lookup_set(&trained, prefix, 0);
    }

    SCOPED Bytes tests = {0};
    for (long i = first; i < reader->file_count; i++)
        if (lookup_get(&trained, prefix_before(files[i].path + strlen(path), "val|valid|validation|dev|eval|test")) < 0)
            files[first++] = files[i];
        else add_name(&tests, files[i].path);
    reader->file_count = first;
    if (tests.size)
        notice("validation and test files are left out; name each to read it, or give one as --val: %s", tests.data);
}

static void read_text_file(TextReader *reader, struct TextFile source, Reading *r) {
    FILE *file = same(source.path, "-") ? stdin : open_to_read(source.path);
    const char *name = file == stdin ? "standard input" : source.path;
    bool piped = file == stdin || !is_plain_file(name) || starts_with(name, "/dev/");
    SCOPED Bytes bytes = {0};
    while (read_more(file, &bytes, name)) {
        if (bytes.size == READ_AT_ONCE && !r->raw && binary_kind(&bytes)) break; // its start is enough
        require_room_for_text(r->text.size + bytes.size, name);
    }
    if (file != stdin) fclose(file);

    const char *kind = r->raw ? NULL : binary_kind(&bytes);
    if (kind) {
        if (source.named) fail("%s is %s", name, kind);
        skip_file(reader, source.path);
        return;
    }

    const char *sum = format("%08x ", (unsigned)checksum(0, bytes.data, bytes.size));
    if (r->expected) r->expected = strstr(r->expected, sum); // files come in their old order
    if (!r->expected && !r->changed) r->changed = name;
    append_format(&r->checksums, "%s", sum);

    if (!r->raw) clean_text(&bytes, name);
    long before = r->text.size;
    bool is_bare = r->raw || r->plain;
    if (is_bare || !read_records(r, &bytes, name, source.named, piped)) {
        if (reader->file_count > 1 || r->lines) add_text(r, bytes);
        else SWAP(r->text, bytes); // a single file stays as it is, and needs no copy
    }
    if (!is_bare && is_mostly_not_words(r->text.data + before, r->text.size - before))
        add_name(&reader->not_words, name);
}

static Bytes read_text(Reading *r, const char *const *paths, long count) {
    SCOPED TextReader reader = {.reading = r};
    if (r->left_out) reader.left_out = info_of(AT_FDCWD, r->left_out);
    for (long i = 0; i < count; i++) {
        long before = reader.file_count;
        list_files(&reader, paths[i], true);
        if (!is_folder(paths[i])) continue;
        if (reader.file_count == before)
            fail("%s holds no text files (hidden entries, binary files and run folders are skipped)", paths[i]);
        if (!r->takes_all) leave_out_tests(&reader, paths[i], before);
    }
    if (!reader.file_count) fail("%s is the --val text too, which leaves nothing to train on", paths[0]);

    Meter meter = start_meter("reading");
    r->text = (Bytes){0};
    append(&r->text, "", 0);
    for (long i = 0; i < reader.file_count; i++) {
        show_meter(&meter, (double)i / reader.file_count);
        read_text_file(&reader, reader.files[i], r);
    }

    // One file with the fields is enough, so that plain text can lie beside a table, or be its --val.
    if ((r->field || r->turns) && !r->record_files && !r->inherited)
        fail_usage("%s cannot be used, since %s", r->turns ? "--turns" : "--field",
                   r->raw ? "--raw reads no records" : "no file has records with such fields");
    if (r->lines && r->conversations && !r->had_documents && !r->inherited)
        fail_usage("--lines cannot be used, since a conversation is always one document");
    if (reader.skipped)
        notice("skipped %s, such as %s", count_with("binary or special file", reader.skipped), reader.first_skipped);
    if (reader.not_words.size)
        notice("mostly not words, but long runs such as base64, and read all the same: %s", reader.not_words.data);
    free(reader.not_words.data);
    free(reader.folders_seen.slots);
    return r->text;
}
