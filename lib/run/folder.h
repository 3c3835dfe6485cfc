// The folder that a run lives in. A run owns the folder that it locked, not its name: every write goes through the
// handle, so it follows a rename, and never touches another folder that has taken the name.
#pragma once
#include "../models/saved.h"
#include "log.h"
#include <libgen.h>
#include <sys/file.h>

static const char LOCK_FILE[] = ".lock";
static const char STARTING_FILE[] = ".starting"; // is there until the first save, so a start that died can be repeated

static const char COMMAND_FILE[] = "command.txt";

typedef struct {
    const char *path; // where it was last seen
    int handle;
    int best; // the model as we wrote it, kept open; 0 if there is none yet
} Folder;

static bool is_open(const Folder *folder) { return folder->path; }

static Place place_in(const Folder *folder, const char *name) {
    return (Place){folder->handle, name, in_folder(folder->path, name)};
}

static int locked_folder;
static void remove_lock_file(void) { unlinkat(locked_folder, LOCK_FILE, 0); }

// Whether another process holds the lock. If none does, this one now holds it.
static bool is_locked_by_other(int descriptor) { return flock(descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK; }

// Both the folder and a file in it are locked: NFS locks only files, and a file's lock is lost when it is deleted.
// The locks last until this process ends, however it ends.
static Folder lock_folder(const char *path) {
    int handle = open(path, O_RDONLY);
    // If a standard stream is closed, its number is free, and messages would end up in whatever file got that number.
    while (handle >= 0 && handle <= STDERR_FILENO) handle = dup(handle);
    int file = handle < 0 ? -1 : openat(handle, LOCK_FILE, O_RDWR | O_CREAT, 0666);
    if (file < 0) fail("cannot write to %s: %s", path, strerror(errno));
    if (is_locked_by_other(handle) || is_locked_by_other(file))
        fail("%s is in use by another process; wait for it, or choose another folder", path);

    locked_folder = handle;
    atexit(remove_lock_file);
    return (Folder){path, handle};
}

static void require_absent(const char *folder, const char **names) {
    for (; *names; names++)
        if (has_file(folder, *names)) fail("%s already holds a %s; move it, or choose another folder", folder, *names);
}

static void require_no_run(const char *folder) {
    if (has_file(folder, STATE_FILE))
        fail("%s already holds a run; choose another --out, or: %s resume %s", folder, program, quoted_path(folder));
    if (!has_file(folder, STARTING_FILE))
        require_absent(folder, WORDS(MODEL_FILE, TOKENIZER_FILE, LOG_FILE, CURVES_FILE, COMMAND_FILE));
}

// In runs/, named after the first text.
static const char *new_run_folder(const char *text) {
    char *name = format("%s", basename(format("%s", text)));
    name[MIN(strcspn(name, "./"), 100)] = 0;
    if (!*name || *name == '-' || starts_with(text, "/dev/")) name = "text";
    make_folders("runs");
    for (long number = 1;; number++) {
        const char *folder = format(number == 1 ? "runs/%s" : "runs/%s-%ld", name, number);
        if (!mkdir(folder, 0777)) return folder;
        if (errno != EEXIST) fail("cannot make the folder %s: %s; choose another with --out", folder, strerror(errno));
    }
}

// Whether `name`, in the folder `handle`, is the file that is open as `descriptor`.
static bool is_still(int handle, const char *name, int descriptor) {
    struct stat named = info_of(handle, name), held;
    return !fstat(descriptor, &held) && named.st_ino == held.st_ino && named.st_dev == held.st_dev;
}

// Where the folder is now. If it has been renamed, this steps into it to find out, so only a run that ends may ask.
static const char *present_path(const Folder *folder) {
    bool has_moved = !is_still(AT_FDCWD, folder->path, folder->handle) && !fchdir(folder->handle);
    const char *path = has_moved ? getcwd(NULL, 0) : NULL;
    return path ? path : folder->path;
}

static void require_own_model(const Folder *folder) {
    if (folder->best && !is_still(folder->handle, MODEL_FILE, folder->best))
        fail("%s was deleted or replaced during the run, which stops; resume goes on from its last save",
             in_folder(folder->path, MODEL_FILE));
}

// Keeps a file that would be replaced, as PREFIX-NAME.
static void set_aside(const Folder *folder, const char *name, const char *prefix) {
    const char *aside = format("%s-%s", prefix, name);
    for (long n = 2; exists_in(folder->handle, aside); n++) aside = format("%s-%ld-%s", prefix, n, name);
    check_output(&(Output){place_in(folder, aside)}, !renameat(folder->handle, name, folder->handle, aside));
    notice("%s is set aside as %s", in_folder(folder->path, name), aside);
}

// Adds the latest row to log.csv, or all of them to one that is new. With `sync` it adds none, and syncs it.
static void write_log(const Folder *folder, const Log *log, bool sync) {
    Place place = place_in(folder, LOG_FILE);
    SCOPED Bytes text = {0};
    if (!sync) append_row(&text, log->rows[log->count - 1]);
    if (!append_to_file(place, text, sync)) write_text(place, log_text(log).data);
}

// For a resume: log.csv gets just these rows. One that is neither their start nor goes on from them was edited.
static void restart_log(const Folder *folder, const Log *log) {
    SCOPED Bytes text = log_text(log), found = read_user_table(in_folder(folder->path, LOG_FILE));
    if (memcmp(found.data, text.data, MIN(found.size, text.size))) set_aside(folder, LOG_FILE, "edited");
    write_text(place_in(folder, LOG_FILE), text.data);
}
