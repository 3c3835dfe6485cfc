// The folder that a run lives in, and its log.
#pragma once
#include "../models/saved.h"
#include "run.h"
#include <libgen.h>
#include <sys/file.h>

// The lock lasts until this process ends, however it ends.
static void lock_folder(const char *folder) {
    int descriptor = open(folder, O_RDONLY);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO) // fill closed streams, or the log would become one
        descriptor = dup(descriptor);
    if (descriptor < 0 || access(folder, W_OK)) fail("cannot write to %s: %s", folder, strerror(errno));
    if (flock(descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        fail("%s is in use by another process; wait for it, or choose another folder", folder);
}

// Marks a folder until its first save. A start that died before then left nothing of value, and may be made again.
static const char STARTING_FILE[] = ".starting";

static void require_no_run(const char *folder) {
    if (exists(in_folder(folder, STATE_FILE)))
        fail("%s already holds a run; choose another --out, or: %s resume %s", folder, program, quoted(folder));
    if (exists(in_folder(folder, STARTING_FILE))) return;
    for (const char **name = WORDS(MODEL_FILE, TOKENIZER_FILE, LOG_FILE, CURVES_FILE); *name; name++)
        if (exists(in_folder(folder, *name))) fail("%s already holds a %s; choose another --out", folder, *name);
}

// runs/NAME, or runs/NAME-2 and so on, after the first text.
static const char *new_run_folder(const char *text) {
    char *name = format("%s", basename(format("%s", text)));
    name[MIN(strcspn(name, "./"), 100)] = 0;
    if (!*name || *name == '-' || starts_with(text, "/dev/")) name = "text";
    make_folders("runs");
    for (long number = 1;; number++) {
        char *folder = number == 1 ? format("runs/%s", name) : format("runs/%s-%ld", name, number);
        if (!mkdir(folder, 0777)) return folder;
        if (errno != EEXIST) fail("cannot make the folder %s: %s; choose another with --out", folder, strerror(errno));
    }
}

// Writes the rows so far, which drops any that came after the last save, and leaves the file open for more.
static void open_log(Run *run) {
    Bytes text = {0};
    append_format(&text, "%s\n", LOG_HEADER);
    for (long i = 0; i < run->log.count; i++) append_row(&text, run->log.rows[i]);
    char *path = in_folder(run->options.out, LOG_FILE);
    write_text(path, text.data);
    free(text.data);
    run->log_file = (Output){path, .descriptor = open(path, O_WRONLY | O_APPEND)};
    check_output(&run->log_file, run->log_file.descriptor >= 0);
}

static void log_step(Run *run, LogRow entry) {
    entry.step = (double)run->step;
    entry.tokens = entry.step * (double)step_tokens(&run->options);
    entry.seconds = run->seconds;
    add_row(&run->log, entry);
    if (this_rank) return;
    Bytes text = {0};
    append_row(&text, entry);
    write_output(&run->log_file, text.data, text.size);
    free(text.data);
}
