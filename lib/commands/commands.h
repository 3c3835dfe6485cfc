// What every command needs first and last, and the commands other than training.
#pragma once
#include "../progress.h"
#include "bench.h"
#include "compare.h"
#include "eval.h"
#include "export.h"
#include "resume.h"
#include "tokenize.h"

static Options begin_program(int count, char **words) {
    Options o = parse_arguments(count, words);
    if (o.threads != 1) shorten_spinning(words);
    if (o.command & (TRAIN | RESUME | BENCH)) join_cluster();
    const char *asked = getenv("OMP_NUM_THREADS"); // OpenMP has read it already
    if (o.threads || !asked || !*asked) use_threads(o.threads ? o.threads : usable_cores());
    flush_denormals();
    signal(SIGXFSZ, SIG_IGN); // a write past `ulimit -f` then fails like any other
    return o;
}

static void run_command(const Options *o) {
    switch (o->command) {
    case SAMPLE: sample_command(o); break;
    case EVAL: eval_command(o); break;
    case TOKENIZE: tokenize_command(o); break;
    case EXPORT: export_command(o); break;
    case COMPARE: compare_command(o); break;
    case BENCH: bench_command(o); break;
    default:
        printf("train.c %s\nswitches: %s\nvectors: %d bits%s\nthreads: %ld%s\n", VERSION, describe_switches(),
               8 * VECTOR_BYTES, NATIVE_BF16 ? ", with bf16" : "", thread_count(),
               HAS_THREADS ? "" : " (built without OpenMP)");
    }
}

// The exit status. A run's result is its folder, so a closed pipe does not fail it; for the rest, output is the result.
static int end_program(const Options *o) {
    leave_cluster();
    if ((fflush(stdout) || ferror(stdout)) && !(o->command & (TRAIN | RESUME))) fail("cannot write to standard output");
    return 0;
}
