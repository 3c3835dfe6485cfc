// Reads files, folders and pipes into one text.
#pragma once
#include "../base/containers.h"
#include "../base/files.h"
#include "../base/meter.h"
#include "tables.h"

typedef struct {
    struct TextFile {
        const char *path;
        long size;
        bool named; // by the user, not found in a folder
    } * files;
    long file_count, listed_bytes;
    long skipped; // binary and special files in folders
    const char *first_skipped;
    Lookup folders_seen;  // by device and inode
    double memory;        // the bytes that the process may use
    struct stat left_out; // all zeros if nothing is
    bool raw, takes_all;
} TextReader;

static void require_room_for_text(const TextReader *reader, long size, const char *name) {
    double needed = 2.5 * (double)size / 1e6, there = reader->memory / 1e6; // two bytes a token, and room to grow
    if (needed > there) fail("%s would need %.0f MB of memory, and there are %.0f; give less", name, needed, there);
}

static bool starts_as_binary(const char *path) {
    FILE *file = open_to_read(path);
    SCOPED Bytes start = {0};
    read_more(file, &start, path);
    fclose(file);
    return binary_kind(&start);
}

static void skip_file(TextReader *reader, const char *path) {
    if (!reader->skipped) reader->first_skipped = path;
    reader->skipped++;
}

static int is_visible(const struct dirent *entry) { return entry->d_name[0] != '.'; }

// Lists the file at `path`, or those under it. Sizes are added up first, so that too much is refused at once.
static void list_files(TextReader *reader, const char *path, bool named) {
    struct stat info = {0};
    bool found = same(path, "-") || !stat(path, &info);
    if (named) check_read(path, found); // in a folder, a broken link is only skipped
    bool is_val = info.st_mode && info.st_ino == reader->left_out.st_ino && info.st_dev == reader->left_out.st_dev;
    if (is_val && !(named && reader->takes_all)) {
        notice("%s is the --val text, so it is not trained on", path);
    } else if (S_ISDIR(info.st_mode)) {
        uint64_t identity = scramble(info.st_dev) + info.st_ino;
        if (!named && lookup_get(&reader->folders_seen, identity) >= 0) return; // a link back, or a second way in
        lookup_set(&reader->folders_seen, identity, 0);
        if (has_file(path, "state.safetensors") || has_file(path, "model.safetensors")) return; // a run or a model

        SCOPED struct dirent **entries = NULL;
        int count = scandir(path, &entries, is_visible, alphasort);
        check_read(path, count >= 0);
        for (int i = 0; i < count; i++) {
            list_files(reader, in_folder(path, entries[i]->d_name), false);
            free(entries[i]);
        }
    } else if (named || (S_ISREG(info.st_mode) && (reader->raw || !starts_as_binary(path)))) {
        PUSH(reader->files, reader->file_count, (struct TextFile){path, info.st_size, named});
        reader->listed_bytes += info.st_size;
        require_room_for_text(reader, reader->listed_bytes, path);
    } else {
        skip_file(reader, path);
    }
}

// Names the subfolders that hold over an eighth of a folder's `total` bytes, since they may be node_modules or build.
// The folder's files are those from number `first` on, and the files of one subfolder are next to each other.
static void describe_folder(const TextReader *reader, const char *path, long first, double total) {
    long prefix = (long)strlen(in_folder(path, "")), bytes = 0, count = reader->file_count - first;
    const struct TextFile *files = reader->files + first;
    Bytes list = {0};
    for (long i = 0; i < count; i++) {
        const char *name = files[i].path + prefix;
        int length = (int)strcspn(name, "/") + 1; // of the subfolder's name, with its slash
        bytes += files[i].size;
        bool subfolder_goes_on = i + 1 < count && !strncmp(name, files[i + 1].path + prefix, length);
        if (subfolder_goes_on) continue;
        if (strchr(name, '/') && 8 * bytes > total)
            append_format(&list, ", %.*s %.0f%%", length, name, 100 * bytes / total);
        bytes = 0;
    }
    if (list.size) notice("%s: %ld files, %s bytes%s", path, count, describe_count(total, 3), list.data);
}

// A key for what comes before the first of these words in a path, between characters that are not letters; else 0.
static uint64_t prefix_before(const char *path, const char *words) {
    TEMPORARY_STRINGS;
    char *letters = format("%s", path);
    for (char *c = letters; *c; c++) *c = isalpha((unsigned char)*c) ? (char)tolower(*c) : ' ';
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

    NameList tests = {0};
    for (long i = first; i < reader->file_count; i++)
        if (lookup_get(&trained, prefix_before(files[i].path + strlen(path), "val|valid|validation|dev|eval|test")) < 0)
            files[first++] = files[i];
        else add_name(&tests, files[i].path);
    reader->file_count = first;
    if (tests.text.size)
        notice("validation and test files are left out; name each to read it, or give one as --val: %s",
               tests.text.data);
    free_names(&tests);
}

static void read_text_file(TextReader *reader, struct TextFile source, Reading *r) {
    FILE *file = same(source.path, "-") ? stdin : open_to_read(source.path);
    const char *name = file == stdin ? "standard input" : source.path;
    bool piped = file == stdin || !is_plain_file(name) || starts_with(name, "/dev/");
    SCOPED Bytes bytes = {0};
    bool has_more = read_more(file, &bytes, name);
    if (has_more && (r->raw || !binary_kind(&bytes))) // of a binary file, the start is enough
        while (read_more(file, &bytes, name)) require_room_for_text(reader, r->text.size + bytes.size, name);
    if (file != stdin) fclose(file);

    const char *kind = r->raw ? NULL : binary_kind(&bytes);
    if (kind && source.named) fail("%s is %s", name, kind);
    if (kind) {
        skip_file(reader, source.path);
        return;
    }

    const char *sum = format("%08x ", (unsigned)checksum(0, bytes.data, bytes.size));
    if (r->expected) r->expected = strstr(r->expected, sum); // files come in their old order
    if (!r->expected && !r->changed) r->changed = name;
    append_format(&r->checksums, "%s", sum);
    if (!r->raw) {
        clean_text(&bytes, name);
        if (!r->plain && read_records(r, &bytes, name, source.named, piped)) return;
    }

    if (r->text.size || r->lines) add_text(r, bytes.data, bytes.size);
    else SWAP(r->text, bytes); // the first file needs no copy
}

static Bytes read_text(Reading *r, const char *const *paths, long count) {
    SCOPED TextReader reader = {.memory = memory_limit(), .raw = r->raw, r->takes_all};
    if (r->left_out) reader.left_out = info_of(AT_FDCWD, r->left_out);
    for (long i = 0; i < count; i++) {
        long before = reader.file_count, bytes = reader.listed_bytes;
        list_files(&reader, paths[i], true);
        if (!is_folder(paths[i])) continue;
        if (reader.file_count == before)
            fail("%s holds no text files (hidden entries, binary files and run folders are skipped)", paths[i]);
        describe_folder(&reader, paths[i], before, reader.listed_bytes - bytes);
        if (!r->takes_all) leave_out_tests(&reader, paths[i], before);
    }
    if (!reader.file_count) fail("%s is the --val text too, which leaves nothing to train on", paths[0]);

    Meter meter = start_meter("reading");
    r->text = (Bytes){0};
    append(&r->text, "", 0);
    for (long i = 0; i < reader.file_count; i++) {
        show_meter(&meter, (double)i / (double)reader.file_count);
        read_text_file(&reader, reader.files[i], r);
        require_room_for_text(&reader, r->text.size, reader.files[i].path);
    }

    if (r->turns && !r->conversations) notice("--turns has no effect, since no file was read as records");
    const char *such = reader.skipped == 1 ? "," : "s, such as";
    if (reader.skipped) notice("skipped %ld binary or special file%s %s", reader.skipped, such, reader.first_skipped);
    free(reader.folders_seen.slots);
    return r->text;
}
