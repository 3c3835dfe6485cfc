// The folder that a run lives in. A run owns the folder that it locked, not its name: every write goes through the
// handle, so it follows a rename, and never touches another folder that has taken the name.
#pragma once
#include "../models/saved.h"
#include "log.h"
#include <libgen.h>
#include <sys/file.h>

static const char LOCK_FILE[] = ".lock";
static const char STARTING_FILE[] = ".starting"; // is there until the first save, so a start that died can be repeated

typedef struct {
    const char *path; // where it was last seen
    int handle;
    int best, log; // the model and the log as we wrote them, kept open; 0 if there is none yet
    long log_size;
    bool lost; // a write found that its file, or the folder, had been deleted
} Folder;

static bool is_open(const Folder *folder) { return folder->path; }

static Place place_in(Folder *folder, const char *name) {
    return (Place){folder->handle, name, in_folder(folder->path, name), &folder->lost};
}

static int locked_folder;
static void remove_lock_file(void) { unlinkat(locked_folder, LOCK_FILE, 0); }

// Whether another process holds the lock. If none does, this one now holds it.
static bool is_locked_by_other(int descriptor) { return flock(descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK; }

// Both the folder and a file in it are locked: NFS locks only files, and a file's lock is lost when it is deleted.
// The locks last until this process ends, however it ends.
static void lock_folder(Folder *folder, const char *path) {
    const char *cure = "wait for it, or choose another folder";
    int handle = open(path, O_RDONLY);
    // If a standard stream is closed, its number is free, and messages would end up in whatever file got that number.
    while (handle >= 0 && handle <= STDERR_FILENO) handle = dup(handle);
    if (handle >= 0 && is_locked_by_other(handle)) fail("%s is in use by another process; %s", path, cure);

    int file = handle < 0 ? -1 : openat(handle, LOCK_FILE, O_RDWR | O_CREAT, 0666);
    if (file < 0) fail("cannot write to %s: %s", path, strerror(errno));
    if (is_locked_by_other(file)) fail("%s is in use by another process; %s", path, cure);

    if (!locked_folder) atexit(remove_lock_file);
    folder->handle = locked_folder = handle;
    folder->path = lasting_copy(path);
}

static void require_no_run(const char *folder) {
    if (has_file(folder, STATE_FILE))
        fail("%s already holds a run; choose another --out, or: %s resume %s", folder, program, quoted(folder));
    if (has_file(folder, STARTING_FILE)) return;
    for (const char **name = WORDS(MODEL_FILE, TOKENIZER_FILE, LOG_FILE, CURVES_FILE); *name; name++)
        if (has_file(folder, *name)) fail("%s already holds a %s; choose another --out", folder, *name);
}

// Makes NAME, or else NAME-2 and so on. NULL if it cannot.
static const char *new_numbered_folder(const char *name) {
    for (long number = 1;; number++) {
        char *folder = number == 1 ? format("%s", name) : format("%s-%ld", name, number);
        if (!mkdir(folder, 0777)) return folder;
        if (errno != EEXIST) return NULL;
    }
}

// In runs/, named after the first text.
static const char *new_run_folder(const char *text) {
    char *name = format("%s", basename(format("%s", text)));
    name[MIN(strcspn(name, "./"), 100)] = 0;
    if (!*name || *name == '-' || starts_with(text, "/dev/")) name = "text";
    make_folders("runs");
    const char *folder = new_numbered_folder(format("runs/%s", name));
    if (!folder) fail("cannot make the folder runs/%s: %s; choose another with --out", name, strerror(errno));
    return folder;
}

// Whether `name`, in the folder `handle`, is the file that is open as `descriptor`.
static bool is_still(int handle, const char *name, int descriptor) {
    struct stat named = info_of(handle, name), held;
    return !fstat(descriptor, &held) && named.st_ino == held.st_ino && named.st_dev == held.st_dev;
}

// Where the folder is now, found by stepping into it and back. NULL if it has been deleted.
static char *present_path(const Folder *folder) {
    int here = open(".", O_RDONLY);
    char path[4096];
    bool found = here >= 0 && !fchdir(folder->handle) && getcwd(path, sizeof path);
    if (here >= 0 && (fchdir(here) || close(here))) fail("cannot return to the working folder: %s", strerror(errno));
    return found && is_still(AT_FDCWD, path, folder->handle) ? lasting_copy(path) : NULL;
}

// Follows a rename. In place of a deleted folder it takes a new one: beside the old, or here, or at home.
static void follow_folder(Folder *folder) {
    if (is_still(AT_FDCWD, folder->path, folder->handle)) return;
    const char *old = folder->path, *path = present_path(folder);
    if (path) {
        notice("%s has been moved, so this run goes on in %s", old, path);
        folder->path = path;
        return;
    }

    const char *name = format("%s-rescued", basename(format("%s", old)));
    const char *homes[] = {dirname(format("%s", old)), ".", getenv("HOME"), "/tmp"};
    for (long i = 0; i < COUNT(homes) && !path; i++)
        if (homes[i]) path = new_numbered_folder(same(homes[i], ".") ? name : in_folder(homes[i], name));
    if (!path) fail("%s has been deleted, and no new folder can be made: %s", old, strerror(errno));
    notice("%s has been deleted, so this run goes on in %s", old, path);
    lock_folder(folder, path);
}

// Keeps what the user left under one of our names, as edited-NAME or edited-2-NAME and so on.
static void set_aside(Folder *folder, const char *name) {
    const char *aside = format("edited-%s", name);
    for (long n = 2; exists_in(folder->handle, aside); n++) aside = format("edited-%ld-%s", n, name);
    bool moved = exists_in(folder->handle, name) && !renameat(folder->handle, name, folder->handle, aside);
    check_output(&(Output){place_in(folder, name)}, moved || errno == ENOENT);
    if (moved) notice("%s was changed, so it is kept as %s and written anew", in_folder(folder->path, name), aside);
}

// Opens a file that we have just written, in place of `*held`.
static void hold_file(Folder *folder, int *held, const char *name, int mode) {
    int descriptor = folder->lost ? -1 : openat(folder->handle, name, mode);
    check_output(&(Output){place_in(folder, name)}, descriptor >= 0 || folder->lost);
    if (descriptor < 0) return;
    if (*held) close(*held);
    *held = descriptor;
}

// Whether replacing the log loses nothing of the user's: it is the start of `text`, or goes on from it.
static bool log_is_ours(const Folder *folder, const Bytes *text) {
    int descriptor = openat(folder->handle, LOG_FILE, O_RDONLY | O_NONBLOCK);
    SCOPED char *start = allocate(text->size, 1);
    long size = descriptor < 0 ? -1 : pread(descriptor, start, text->size, 0);
    if (descriptor >= 0) close(descriptor);
    return size >= 0 && !memcmp(start, text->data, size);
}

// Makes log.csv hold these rows, unless it does, and leaves it open for more.
static void restore_log(Folder *folder, const Log *log) {
    bool in_place = folder->log && is_still(folder->handle, LOG_FILE, folder->log);
    if (in_place && lseek(folder->log, 0, SEEK_END) == folder->log_size) return;

    SCOPED Bytes text = log_text(log);
    if (!log_is_ours(folder, &text)) set_aside(folder, LOG_FILE);
    else if (folder->log) notice("%s was replaced, so it is written anew", in_folder(folder->path, LOG_FILE));
    write_file(place_in(folder, LOG_FILE), text.data, text.size);
    hold_file(folder, &folder->log, LOG_FILE, O_WRONLY | O_APPEND);
    folder->log_size = text.size;
}

// Writes the best model again if it was deleted or replaced. We hold the old file open, so it can still be read.
static void restore_best(Folder *folder) {
    if (!folder->best || is_still(folder->handle, MODEL_FILE, folder->best)) return;
    set_aside(folder, MODEL_FILE);
    Output output = begin_output(place_in(folder, MODEL_FILE));
    char piece[READ_AT_ONCE];
    for (long at = 0, size; (size = pread(folder->best, piece, sizeof piece, at)); at += size) {
        check_read(output.place.shown, size > 0);
        write_output(&output, piece, size);
    }
    finish_output(&output);
    hold_file(folder, &folder->best, MODEL_FILE, O_RDONLY);
}

// Whatever has happened to the folder, makes it hold all of a run but its state and its picture.
static void restore_folder(Folder *folder, const Tokenizer *tokenizer, const Log *log) {
    folder->lost = false;
    follow_folder(folder);
    if (!exists_in(folder->handle, TOKENIZER_FILE)) save_tokenizer(tokenizer, place_in(folder, TOKENIZER_FILE));
    restore_best(folder);
    restore_log(folder, log);

    if (!S_ISREG(info_of(folder->handle, CURVES_FILE).st_mode)) set_aside(folder, CURVES_FILE);
}

// Whether a deletion has undone some of the save that was just made.
static bool save_was_lost(const Folder *folder, const char *name) {
    int in = folder->handle;
    return folder->lost || !exists_in(in, name) || !exists_in(in, MODEL_FILE) || !exists_in(in, TOKENIZER_FILE);
}
