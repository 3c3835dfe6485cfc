// The program from its first step to its last: the command line, the threads, and the command that was asked for.
#pragma once
#include "../base/build.h"

// Besides the model, these and what they include are the code whose speed matters.
#include "../formats/safetensors.h"
#include "../models/sampling.h"
#include "../run/score.h"
#include "../tokenizer/bpe_trainer.h"
#include "../text/split.h"
#include "../tokenizer/tokenizer.h"

// All that follows, to the end of this file, takes almost none of a run's time. It is hardly optimised, so that `make`
// is quick. A header with a hot loop belongs in the list above.
#if defined(__clang__)
#pragma clang optimize off
#elif defined(__OPTIMIZE__)
#pragma GCC push_options
#pragma GCC optimize("Og")
#endif
#include "../run/progress.h"
#include "arguments.h"
#include "bench.h"
#include "chat.h"
#include "compare.h"
#include "eval.h"
#include "export.h"
#include "resume.h"
#include "tokenize.h"

static Options begin_program(int count, char **words) {
#ifdef FIRST_SWITCHES // where the switches vary, these are a new model's
    const char *wanted = named_switches = variable_or("TRAIN_SWITCHES", FIRST_SWITCHES);
    set_switches(wanted);
    if (!has_switches(wanted))
        fail_usage("TRAIN_SWITCHES must be like \"%s\", not \"%s\"", describe_switches(), wanted);
#endif
    Options o = parse_arguments(count, words);
    if (o.threads != 1) shorten_spinning(words);
    if (o.command & (TRAIN | RESUME | BENCH)) join_cluster();

    save_address_space();
    const char *asked = getenv("OMP_NUM_THREADS"); // OpenMP has read it already
    if (o.threads || !asked || !*asked) use_threads(o.threads ? o.threads : usable_cores());
    busy_cores = MIN(thread_count(), usable_cores());
    flush_denormals();
    signal(SIGXFSZ, SIG_IGN); // a write past `ulimit -f` then fails like any other
    return o;
}

static void print_version(void) {
    printf("train.c %s\nswitches: %s\n", VERSION, describe_switches());
    printf("vectors: %d bits%s\n", 8 * VECTOR_BYTES, NATIVE_BF16 ? ", with bf16" : "");
    printf("precision: %s\n", choice_at(find_option("precision")->value_name, fastest_precision()));
    printf("threads: %ld%s\n", thread_count(), HAS_THREADS ? "" : " (built without OpenMP)");
}

// Returns the exit status.
static int run_program(int count, char **words, const Trainer *trainer) {
    Options o = begin_program(count, words);
    if (o.command & (TRAIN | RESUME | EVAL | BENCH)) notice_slow_build();
    switch (o.command) {
    case TRAIN: trainer->train((Run[]){start_run(&o, trainer)}); break;
    case RESUME: resume_command(&o, trainer); break;
    case SAMPLE: sample_command(&o); break;
    case CHAT: chat_command(&o); break;
    case EVAL: eval_command(&o); break;
    case TOKENIZE: tokenize_command(&o); break;
    case EXPORT: export_command(&o); break;
    case COMPARE: compare_command(&o); break;
    case BENCH: bench_command(&o, trainer); break;
    default: print_version();
    }
    leave_cluster();

    // A run's result is its folder, so a closed pipe does not fail it; for the rest, output is the result.
    if ((fflush(stdout) || ferror(stdout)) && !(o.command & (TRAIN | RESUME))) fail("cannot write to standard output");
    return 0;
}

#if defined(__clang__)
#pragma clang optimize on
#elif defined(__OPTIMIZE__)
#pragma GCC pop_options
#endif
