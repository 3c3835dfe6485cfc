// The whole program, with its n-th write, sync, rename or allocation failing, or the process killed there, for every n.
// Each time the error must be clear, and going on must end on the bytes of an unbroken run.
#define _GNU_SOURCE // NOLINT: as in base.h, which must come after the redefinitions
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

enum { WRITE, SYNC, RENAME, ALLOCATION, KILL, KINDS };
static const char *KIND_NAMES[] = {"write", "sync", "rename", "allocation", "kill"};
static struct {
    int kind;
    long calls_left; // the fault comes when this reaches zero
    bool state_saved, renamed_unsynced;
} * planned; // shared with the child
static bool unsynced;

static bool strikes(int kind, int cause) {
    bool kills = planned->kind == KILL && kind != ALLOCATION;
    if ((planned->kind != kind && !kills) || --planned->calls_left) return false;
    if (kills) raise(SIGKILL);
    errno = cause;
    return true;
}

// Takes only a part of a long write, as the system may.
static long faulty_write(int descriptor, const void *data, long size) {
    unsynced = true;
    return strikes(WRITE, ENOSPC) ? -1 : write(descriptor, data, size < 8192 ? size : 8192);
}

static int faulty_sync(void) { return strikes(SYNC, EIO) ? -1 : (unsynced = false); }

static int faulty_rename(int from_folder, const char *from, int to_folder, const char *to) {
    planned->renamed_unsynced |= unsynced; // a power loss could then leave the name without the bytes
    if (strikes(RENAME, EIO)) return -1;
    planned->state_saved |= strstr(to, "state.safetensors") != NULL;
    return renameat(from_folder, from, to_folder, to);
}

#define calloc(...) (strikes(ALLOCATION, ENOMEM) ? NULL : calloc(__VA_ARGS__))
#define realloc(...) (strikes(ALLOCATION, ENOMEM) ? NULL : realloc(__VA_ARGS__))
#define mmap(...) (strikes(ALLOCATION, ENOMEM) ? MAP_FAILED : mmap(__VA_ARGS__))
#undef MADV_HUGEPAGE           // clearing them would take most of the time
#include "../lib/base/build.h" // its signal handler keeps the real write
#define write faulty_write
#define fsync(descriptor) ((void)(descriptor), faulty_sync())
#define renameat faulty_rename
#define main train_main
#include "../train.c"
#undef main
#undef mmap
#include "check.h"

static const char START[] = "train text --out run --layers 1 --heads 1 --width 4 --ffn 4 --context 4 --batch 1 "
                            "--steps 2 --eval-every 1 --save-every 1",
                  RESUME_IT[] = "train resume run";

// Returns the exit status, or 128 + the signal. What was printed is in the file `said`.
static int run_with_fault(const char *command, int kind, long calls) {
    planned->kind = kind;
    planned->calls_left = calls;
    fflush(stdout);
    if (!fork()) {
        char line[256], *words[32] = {0};
        int count = 0;
        snprintf(line, sizeof line, "%s", command);
        for (char *word = strtok(line, " "); word; word = strtok(NULL, " ")) words[count++] = word;
        unlink("said");
        if (!freopen("/dev/null", "w", stdout) || !freopen("said", "w", stderr)) _exit(99);
        setenv("GOMP_SPINCOUNT", "1000", 1); // or the program would start itself again
        exit(train_main(count, words));
    }
    int status;
    wait(&status);
    planned->kind = KINDS;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static uint64_t run_checksum(void) {
    uint64_t total = 0;
    const char *names[] = {MODEL_FILE, STATE_FILE, TOKENIZER_FILE};
    for (long i = 0; i < COUNT(names); i++) {
        Bytes file = read_file(in_folder("run", names[i]), 1000000);
        total = checksum(total, file.data, file.size);
        free(file.data);
    }
    Log log = read_log("run/log.csv", 2);
    total = checksum(total, &log.rows[1].train_loss, sizeof(double));
    free(log.rows);
    return total;
}

static void remove_run(void) {
    DIR *folder = opendir("run");
    for (struct dirent *entry; folder && (entry = readdir(folder));) unlink(in_folder("run", entry->d_name));
    if (folder) closedir(folder);
    rmdir("run");
    planned->state_saved = false;
}

// Changes with the folder's files, the log's clock aside.
static uint64_t folder_checksum(void) {
    uint64_t total = 0;
    DIR *folder = opendir("run");
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        if (entry->d_type == DT_DIR) continue;
        Bytes file = read_file(in_folder("run", entry->d_name), 1000000);
        uint64_t name = key_for(file.size, entry->d_name);
        total += starts_with(entry->d_name, LOG_FILE) ? name : checksum(name, file.data, file.size);
        free(file.data);
    }
    if (folder) closedir(folder);
    return total;
}

// Breaks a new run, or with `kill_first`, the resume of one that was killed at that call.
static void break_each_call(int kind, long kill_first, uint64_t unbroken) {
    const char *wanted = kind == WRITE ? "the disk is full" : "cannot write run/";
    if (kind == ALLOCATION) wanted = "out of memory";
    uint64_t before = 1, tried = 0; // most faults leave the same files as the one before, which need no second try
    long stride = kind == ALLOCATION && getenv("QUICK") ? 17 : 1; // there are tens of thousands
    for (long n = 1;; n += stride) {
        if (folder_checksum() != before) {
            remove_run();
            if (kill_first) run_with_fault(START, KILL, kill_first);
            before = folder_checksum();
        }
        int status = run_with_fault(kill_first ? RESUME_IT : START, kind, n);
        if (planned->calls_left > 0) {
            CHECK(n > 1 && !status, "%s: status %d after %ld faults", KIND_NAMES[kind], status, n - 1);
            printf("%s: %ld faults in a %s\n", KIND_NAMES[kind], (n - 1) / stride, kill_first ? "resume" : "new run");
            return;
        }
        Bytes said = read_file("said", 1000000);
        CHECK(kind == KILL ? status == 128 + SIGKILL : status == 1 && strstr(said.data, wanted),
              "%s %ld: status %d, and it said: %s", KIND_NAMES[kind], n, status, said.data);
        free(said.data);
        if (folder_checksum() == tried) continue;
        tried = folder_checksum();
        status = run_with_fault(planned->state_saved ? RESUME_IT : START, KINDS, 0);
        CHECK(!status && run_checksum() == unbroken, "%s %ld: going on gave status %d, or other bytes: %s",
              KIND_NAMES[kind], n, status, read_file("said", 1000000).data);
    }
}

int main(void) {
    planned = mmap(NULL, sizeof *planned, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    planned->kind = KINDS;
    Bytes text = read_file("tests/format-1/text.txt", 1000000);
    char *work = format("%s/faults-XXXXXX", is_folder("/dev/shm") ? "/dev/shm" : "/tmp");
    if (!mkdtemp(work) || chdir(work)) fail("cannot make %s", work);
    write_file(at_path("text"), text.data, text.size);
    CHECK(!run_with_fault(START, KINDS, 0), "the unbroken run failed");
    uint64_t unbroken = run_checksum();
    long first_step_saved = 0;
    do {
        remove_run();
        run_with_fault(START, KILL, ++first_step_saved);
    } while (!planned->state_saved || read_run((TensorFile[]){open_saved("run", STATE_FILE)}, "run").state.step < 1);
    for (int kind = 0; kind < KINDS; kind++) {
        break_each_call(kind, 0, unbroken);
        break_each_call(kind, first_step_saved, unbroken);
    }
    CHECK(!planned->renamed_unsynced, "a file was renamed before it was synced");
    remove_run();
    unlink("text");
    unlink("said");
    rmdir(work);
    return report("faults.c");
}
