// Reading files, and writing them so that a crash leaves the old file or the new one, never half of either.
#pragma once
#include "base.h"
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// Zeros if there is no such file.
static struct stat info_of(int folder, const char *name) {
    struct stat info;
    return fstatat(folder, name, &info, 0) ? (struct stat){0} : info;
}

static bool exists_in(int folder, const char *name) { return info_of(folder, name).st_mode; }
static bool exists(const char *path) { return exists_in(AT_FDCWD, path); }
static bool is_folder(const char *path) { return S_ISDIR(info_of(AT_FDCWD, path).st_mode); }
static bool is_plain_file(const char *path) { return S_ISREG(info_of(AT_FDCWD, path).st_mode); }

// FOLDER/NAME, as a new string.
static char *in_folder(const char *folder, const char *name) {
    return format("%s%s%s", folder, *folder && folder[strlen(folder) - 1] == '/' ? "" : "/", name);
}

static bool has_file(const char *folder, const char *name) { return exists(in_folder(folder, name)); }

// All of `path` up to its last slash, or else "./".
static char *folder_of(const char *path) {
    return strrchr(path, '/') ? format("%.*s", (int)(strrchr(path, '/') - path) + 1, path) : format("./");
}

// A path as a shell would need it.
static const char *quoted(const char *path) {
    if (!path[strcspn(path, " \t\n'\"\\$`&|;<>()*?[]{}#~!")]) return path;
    SCOPED Bytes text = {0};
    for (const char *c = path; *c; c++) append_format(&text, *c == '\'' ? "'\\'%c" : "%c", *c);
    return format("'%s'", text.data);
}

// Whether `path` is `outer` or lies under it. Both must exist.
static bool lies_under(const char *path, const char *outer) {
    const char *whole = realpath(path, NULL), *start = realpath(outer, NULL);
    return whole && start && starts_with(in_folder(whole, ""), in_folder(start, ""));
}

// Whether there is anything to lose at `path`: a file with bytes, or a folder with entries besides . and ..
static bool holds_something(const char *path) {
    return is_folder(path) ? scandir(path, &(struct dirent **){0}, 0, 0) != 2 : info_of(AT_FDCWD, path).st_size;
}

// Whether the file starts with `signature`, and has `mark` near its start.
static bool opens_with(const char *path, const char *signature, const char *mark) {
    char start[256] = {0};
    int descriptor = open(path, O_RDONLY | O_NONBLOCK);
    bool was_read = descriptor >= 0 && read(descriptor, start, sizeof start) >= 0 && !close(descriptor);
    return was_read && starts_with(start, signature) && memmem(start, sizeof start, mark, strlen(mark));
}

// Only an earlier file of the same kind is ever replaced.
static void require_replaceable(const char *path, const char *signature, const char *mark, const char *kind) {
    if (is_folder(path) || (holds_something(path) && !opens_with(path, signature, mark)))
        fail("%s exists, and is %s; choose another name", path, kind);
}

#define check_read(path, worked) ((worked) ? (void)0 : fail("cannot read %s: %s", path, strerror(errno)))

static FILE *open_to_read(const char *path) {
    FILE *file = fopen(path, "rb");
    check_read(path, file);
    return file;
}

// Appends up to READ_AT_ONCE bytes; false at the end of the file.
enum { READ_AT_ONCE = 1 << 16 };
static bool read_more(FILE *file, Bytes *bytes, const char *name) {
    reserve(bytes, READ_AT_ONCE);
    bytes->size += (long)fread(bytes->data + bytes->size, 1, READ_AT_ONCE, file);
    bytes->data[bytes->size] = 0;
    check_read(name, !ferror(file));
    return !feof(file);
}

static Bytes read_file(const char *path, long most_bytes) {
    FILE *file = open_to_read(path);
    Bytes bytes = {0};
    while (read_more(file, &bytes, path) && bytes.size <= most_bytes) continue;
    if (bytes.size > most_bytes) fail("%s is over %ld MB, the limit for such a file", path, most_bytes / 1000000);
    fclose(file);
    return bytes;
}

// Makes `path` and the folders above it.
static void make_folders(const char *path) {
    char *start = format("%s/", path);
    for (char *slash = start; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        int cause = mkdir(start, 0777) ? errno : 0;
        if (cause && !is_folder(start))
            fail("cannot make the folder %s: %s", start, cause == EEXIST ? "a file has that name" : strerror(cause));
    }
}

// Where a file goes: a name in an open folder.
typedef struct {
    int folder;
    const char *name, *shown;
    bool *lost; // if there is one, it is set when the file or its folder is deleted on the way, which is then no error
} Place;

static Place at_path(const char *path) { return (Place){AT_FDCWD, path, path}; }

// A file on its way to its place: written aside, synced, then renamed.
typedef struct {
    Place place;
    const char *aside;
    int descriptor;
} Output;

static void check_output(const Output *output, bool worked) {
    int cause = errno;
    bool deleted = !worked && output->place.lost && (cause == ENOENT || cause == ESTALE);
    if (deleted) *output->place.lost = true;
    if (worked || deleted) return;

    if (output->aside) unlinkat(output->place.folder, output->aside, 0);
    const char *comfort = cause == ENOSPC ? " (the disk is full; what was saved before is intact)" : "";
    fail("cannot write %s: %s%s", output->place.shown, strerror(cause), comfort);
}

static Output begin_output(Place place) {
    mode_t kind = info_of(place.folder, place.name).st_mode; // the rename would replace a device, not write to it
    if (starts_with(place.name, "/dev/std") || (kind && !S_ISREG(kind)))
        fail("cannot write %s: it is not a plain file", place.shown);

    Output output = {place, format("%s.partial", place.name)};
    output.descriptor = openat(place.folder, output.aside, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    check_output(&output, output.descriptor >= 0);
    return output;
}

static void write_output(const Output *output, const void *data, long size) {
    for (long done = 0, written = 0; done < size && written >= 0 && output->descriptor >= 0; done += written) {
        written = write(output->descriptor, (const char *)data + done, MIN(size - done, 1L << 30));
        check_output(output, written >= 0);
    }
}

static void finish_output(Output *output) {
    Place place = output->place;
    if (output->descriptor < 0) return;
    check_output(output, !fsync(output->descriptor) && !close(output->descriptor));
    check_output(output, !renameat(place.folder, output->aside, place.folder, place.name));

    int folder = openat(place.folder, folder_of(place.name), O_RDONLY); // the new name lasts only once this is synced
    if (folder >= 0) check_output(output, (!fsync(folder) || errno == EINVAL) && !close(folder));
}

static void write_file(Place place, const void *data, long size) {
    Output output = begin_output(place);
    write_output(&output, data, size);
    finish_output(&output);
}

static void write_text(Place place, const char *text) { write_file(place, text, (long)strlen(text)); }

// Refuses early a folder that could not be made or written later.
static void require_writable(const char *path) {
    char *nearest = format("%s%s", *path == '/' ? "" : "./", path); // the nearest part of it that exists
    for (char *slash; !exists(nearest) && (slash = strrchr(nearest, '/'));) slash[slash == nearest] = 0;
    if (!is_folder(nearest)) fail("cannot write to %s: %s is a file", path, nearest);
    if (access(nearest, W_OK)) fail("cannot write to %s: %s", path, strerror(errno));
}
