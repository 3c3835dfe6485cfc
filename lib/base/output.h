// Writing files so that a crash leaves the old file or the new one, never half of either.
#pragma once
#include "paths.h"
#include <libgen.h>

// Whether the file starts with `signature`, and has `mark` near its start.
static bool opens_with(const char *path, const char *signature, const char *mark) {
    char start[256] = {0};
    int descriptor = open(path, O_RDONLY | O_NONBLOCK);
    bool was_read = descriptor >= 0 && read(descriptor, start, sizeof start) >= 0 && !close(descriptor);
    return was_read && starts_with(start, signature) && memmem(start, sizeof start, mark, strlen(mark));
}

// Refuses to overwrite anything but an earlier file of the same kind, which `signature` and `mark` identify.
static void require_replaceable(const char *path, const char *signature, const char *mark, const char *kind) {
    if (is_folder(path) || (holds_something(path) && !opens_with(path, signature, mark)))
        fail("%s exists, and is %s; choose another name", path, kind);
}

// Makes `path` and the folders above it.
static void make_folders(const char *path) {
    char *start = format("%s/", path);
    for (char *slash = strchr(start + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0; // for now, `start` ends here
        int cause = mkdir(start, 0777) ? errno : 0;
        if (cause && !is_folder(start))
            fail("cannot make the folder %s: %s", start, cause == EEXIST ? "a file has that name" : strerror(cause));
        *slash = '/';
    }
}

// Where a file goes: a name in an open folder.
typedef struct {
    int folder;
    const char *name;
    const char *shown; // the path for messages
} Place;

static Place at_path(const char *path) { return (Place){AT_FDCWD, path, path}; }

// A file that is being written. It has the temporary name `aside` until it is whole and synced, and is then renamed.
typedef struct {
    Place place;
    const char *aside;
    int descriptor;
} Output;

// Files that belong together are all written aside before any is renamed: set `renames_wait`, and call
// rename_outputs().
static bool renames_wait;
static Output *waiting;
static long waiting_count;

static void check_output(const Output *output, bool worked) {
    if (worked) return;
    int cause = errno;
    if (output->aside) unlinkat(output->place.folder, output->aside, 0);
    for (long i = 0; i < waiting_count; i++) unlinkat(waiting[i].place.folder, waiting[i].aside, 0);
    const char *reason = cause == ENOENT ? "its folder is not there" : strerror(cause);
    const char *comfort = cause == ENOSPC ? " (the disk is full; what was saved before is intact)" : "";
    fail("cannot write %s: %s%s", output->place.shown, reason, comfort);
}

static Output begin_output(Place place) {
    mode_t kind = info_of(place.folder, place.name).st_mode; // the rename would replace a device, not write to it
    if (starts_with(place.name, "/dev/std") || (kind && !S_ISREG(kind)))
        fail("cannot write %s: it is not a plain file", place.shown);

    Output output = {place, format("%s%s", place.name, UNFINISHED)};
    output.descriptor = openat(place.folder, output.aside, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    check_output(&output, output.descriptor >= 0);
    return output;
}

static void write_output(const Output *output, Bytes bytes) {
    for (long done = 0, written; done < bytes.size; done += written) {
        written = write(output->descriptor, bytes.data + done, MIN(bytes.size - done, 1L << 30));
        check_output(output, written >= 0);
    }
}

// A Mac's fsync leaves the data in the drive's own cache. Not all of its file systems can do better.
static bool is_synced(int descriptor) {
#ifdef F_FULLFSYNC
    if (!fcntl(descriptor, F_FULLFSYNC)) return true;
#endif
    return !fsync(descriptor);
}

static void rename_output(const Output *output) {
    Place place = output->place;
    check_output(output, !renameat(place.folder, output->aside, place.folder, place.name));
    int folder = openat(place.folder, folder_of(place.name), O_RDONLY); // the new name lasts only once this is synced
    if (folder >= 0) check_output(output, (is_synced(folder) || errno == EINVAL) && !close(folder));
}

static void rename_outputs(void) {
    for (long i = 0; i < waiting_count; i++) rename_output(&waiting[i]);
    waiting_count = renames_wait = 0;
}

static void finish_output(const Output *output) {
    check_output(output, is_synced(output->descriptor) && !close(output->descriptor));
    if (renames_wait) PUSH(waiting, waiting_count, (Output){output->place, lasting_copy(output->aside)});
    else rename_output(output);
}

static void write_text(Place place, const char *text) {
    Output output = begin_output(place);
    write_output(&output, bytes_of(text));
    finish_output(&output);
}

// For a table that grows. A crash may leave half of its last row. Returns false if the file held nothing before.
static bool append_to_file(Place place, Bytes text, bool sync) {
    Output file = {place, NULL, openat(place.folder, place.name, O_WRONLY | O_APPEND | O_CREAT, 0666)};
    check_output(&file, file.descriptor >= 0);
    write_output(&file, text);
    long size = lseek(file.descriptor, 0, SEEK_END);
    check_output(&file, (!sync || is_synced(file.descriptor)) && !close(file.descriptor));
    return size > text.size;
}

// Refuses early a folder that could not be made or written later.
static void require_writable(const char *path) {
    const char *nearest = in_folder(path, "."); // the nearest part of it that exists
    while (!exists(nearest) && !is_one_of(nearest, ".|/")) nearest = dirname(format("%s", nearest));
    if (!is_folder(nearest)) fail("cannot write to %s: %s is a file", path, nearest);
    if (access(nearest, W_OK)) fail("cannot write to %s: %s", path, strerror(errno));
}
