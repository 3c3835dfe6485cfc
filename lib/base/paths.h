// Building paths, and asking what is at one.
#pragma once
#include "utf8.h"
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// `folder` is an open folder, or AT_FDCWD. The result is all zeros if there is no such file.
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
    bool has_slash = *folder && folder[strlen(folder) - 1] == '/';
    return format("%s%s%s", folder, has_slash ? "" : "/", name);
}

static bool has_file(const char *folder, const char *name) { return exists(in_folder(folder, name)); }

// All of `path` up to its last slash, or else "./".
static char *folder_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? format("%.*s", (int)(slash - path) + 1, path) : format("./");
}

// A word as it must be typed in a shell: in single quotes if need be. A quote is written outside of them, and so is a
// byte that is no printable character, which printf then makes, since it must not reach the terminal itself.
static const char *quoted(const char *word) {
    SCOPED Bytes text = empty_text();
    for (const char *c = word; *c; c++) {
        uint32_t code;
        const char *start = word + character_start(word, c - word);
        bool is_printable = read_utf8(start, strnlen(start, 4), &code) > c - start && !is_control(code);
        if (is_printable || *c == '\n') append_format(&text, *c == '\'' ? "'\\'%c" : "%c", *c);
        else append_format(&text, "'\"$(printf '\\%03o')\"'", (unsigned char)*c);
    }
    return *word && !strpbrk(text.data, " \n'\"\\$`&|;<>()*?[]{}#~!") ? word : format("'%s'", text.data);
}

// The same for a path, which must not be taken for an option.
static const char *quoted_path(const char *path) { return quoted(*path == '-' ? in_folder(".", path) : path); }

// Whether `path` is `outer` or lies under it. Both must exist.
static bool lies_under(const char *path, const char *outer) {
    const char *whole = realpath(path, NULL), *start = realpath(outer, NULL);
    return whole && start && starts_with(in_folder(whole, ""), in_folder(start, ""));
}

static const char UNFINISHED[] =
    ".partial"; // ends the name of a file that we are writing, or were when we were stopped

static int is_finished(const struct dirent *entry) { return !same(strrchr(entry->d_name, '.'), UNFINISHED); }

// Whether there is anything to lose at `path`: a file with bytes, or a folder with entries besides . and ..
static bool holds_something(const char *path) {
    struct dirent **entries;
    if (is_folder(path)) return scandir(path, &entries, is_finished, NULL) != 2;
    return info_of(AT_FDCWD, path).st_size > 0;
}
