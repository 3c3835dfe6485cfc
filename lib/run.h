// A training run, and the folder that it lives in.
#pragma once
#include "log.h"
#include "model_file.h"
#include "signals.h"
#include <libgen.h>
#include <sys/file.h>

// What the optimizer remembers of one tensor: running means of its gradient, and of its gradient squared.
typedef struct {
    Matrix mean, square;
} Moments;

typedef struct {
    Options options;
    LanguageModel lm;
    Moments *moments;   // one for each tensor
    NamedTensor *saved; // the weights, and then the moments, as the state lists them
    Pass pass;
    Tokens text, held_out;
    const char *sources, *text_checksum; // the paths as JSON, and what they held
    const char *init_checksum;           // of the weights that --init gave
    bool text_piped, val_piped;

    long step;       // steps done
    double seconds;  // and the time they took, evaluation and saves included
    long first_step; // where the schedule starts: 0, or where the run was extended
    double first_second;
    long subset_windows; // held-out windows that each evaluation on the way scores
    long best_step;
    double best_loss; // on that subset; infinite before the first evaluation
    Score final;      // of the best weights, on more of the held-out text; zero until the run ends

    Log log;
    Output log_file;
    double clock_start, next_save; // on the clock of now()
} Run;

static long step_sequences(const Options *o) { return o->batch * o->accumulate; }
static long step_tokens(const Options *o) { return step_sequences(o) * o->context; }

// Evaluation is a third of a step's work for each token. These shares of the trained tokens keep it to a tenth in all.
static const double SUBSET_SHARE = 0.08, FINAL_SHARE = 0.22;

static long final_windows(const Run *run) {
    return MAX(run->subset_windows, (long)(FINAL_SHARE * (double)run->step * (double)step_sequences(&run->options)));
}

static void allocate_training(Run *run) {
    const Model *m = &run->lm.model;
    run->moments = allocate(m->tensor_count, sizeof(Moments));
    run->saved = allocate(3 * m->tensor_count, sizeof(NamedTensor));
    for (long i = 0, next = m->tensor_count; i < m->tensor_count; i++) {
        Tensor t = m->tensors[i];
        long height = t.value.rows, width = t.value.columns;
        run->moments[i] = (Moments){new_matrix(height, width), new_matrix(height, width)};
        run->saved[i] = (NamedTensor){t.name, t.value, t.role == GAIN || t.role == BIAS};
        run->saved[next++] = (NamedTensor){format("mean.%s", t.name), run->moments[i].mean};
        run->saved[next++] = (NamedTensor){format("square.%s", t.name), run->moments[i].square};
    }
    run->pass = new_pass(m, divide_up(run->options.batch, rank_count), run->options.context, TRAINING);
    multiply_in_bf16 = same(run->options.precision, "bf16");
}

// Sets run->seconds, and returns the signal that asks for a stop, or 0. All ranks get the same of both.
static int check_clock_and_signals(Run *run) {
    double seen[2] = {now() - run->clock_start, stop_signal};
    most_across_ranks(seen, 2);
    run->seconds = seen[0];
    return (int)seen[1];
}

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
    add_row(&run->log, entry);
    if (this_rank) return;
    Bytes text = {0};
    append_row(&text, entry);
    write_output(&run->log_file, text.data, text.size);
    free(text.data);
}

static void fail_diverged(const Run *run) {
    fail("the loss or gradient is not finite at step %ld. %s keeps the last good save; try a lower --lr than %g",
         run->step, run->options.out, run->options.lr);
}

// Writes the weights, and the moments too if this is the state. `metadata` is added to, and used up.
static void save_weights(const Run *run, const char *name, Bytes metadata) {
    const Model *m = &run->lm.model;
    double probe = probe_loss(m);
    if (!isfinite(probe)) fail_diverged(run);
    add_number(&metadata, "format_version", FORMAT_VERSION);
    add_metadata(&metadata, "switches", describe_switches());
#define WRITE_FIELD(name, ...) add_number(&metadata, #name, (double)m->shape.name);
    SHAPE_FIELDS(WRITE_FIELD)
    add_number(&metadata, "probe_loss", probe);
    add_number(&metadata, "start_token", run->lm.start_token);
    add_metadata(&metadata, "tokenizer_checksum", hexadecimal(tokenizer_checksum(&run->lm.tokenizer)));
    long count = same(name, STATE_FILE) ? 3 * m->tensor_count : m->tensor_count;
    write_tensors(in_folder(run->options.out, name), run->saved, count, &metadata);
    free(metadata.data);
}

// Makes the present weights the run's model.
static void save_best(Run *run, double loss) {
    run->best_loss = loss, run->best_step = run->step;
    if (this_rank) return;
    Bytes metadata = {0};
    add_number(&metadata, "step", (double)run->step), add_number(&metadata, "subset_loss", loss);
    save_weights(run, MODEL_FILE, metadata);
}

// Saves all that a resume needs. The state goes last: whatever it names is on disk before it.
static void save_run(Run *run) {
    const Options *o = &run->options;
    if (isinf(run->best_loss)) save_best(run, INFINITY); // until one is judged, the latest weights are the best
    if (this_rank) return;
    double start = now();
    check_output(&run->log_file, !fsync(run->log_file.descriptor));
    draw_log(in_folder(o->out, CURVES_FILE), &run->log, o->label);
    Bytes metadata = {0};
    EACH_OPTION (option)
        if (option->commands & SAVED && option_text(o, option))
            add_metadata(&metadata, flag_of(option), option_text(o, option));
    add_metadata(&metadata, "sources", run->sources), add_metadata(&metadata, "text_checksum", run->text_checksum);
    add_metadata(&metadata, "model_version", model_version);
    if (o->init) add_metadata(&metadata, "init_checksum", run->init_checksum);
    add_number(&metadata, "parameters", (double)run->lm.model.parameters);
    add_number(&metadata, "step", (double)run->step), add_number(&metadata, "first_step", (double)run->first_step);
    add_number(&metadata, "subset_windows", (double)run->subset_windows);
    add_number(&metadata, "final_loss", run->final.loss);
    add_number(&metadata, "final_tokens", (double)run->final.tokens);
    add_number(&metadata, "final_bits_per_byte", run->final.bits_per_byte);
    save_weights(run, STATE_FILE, metadata);
    unlink(in_folder(o->out, STARTING_FILE));
    run->next_save = now() + fmin(120, fmax(10, 100 * (now() - start))); // often, but at little cost
}

static void create_run_folder(Run *run) {
    Options *o = &run->options;
    catch_signals();
    if (!this_rank) {
        if (!o->out) o->out = new_run_folder(o->arguments[0]);
        make_folders(o->out), lock_folder(o->out), require_no_run(o->out);
        write_file(in_folder(o->out, STARTING_FILE), "", 0);
        save_tokenizer(&run->lm.tokenizer, in_folder(o->out, TOKENIZER_FILE));
        open_log(run);
    }
    o->out = path_from_first_rank(o->out);
    save_run(run);
}

// All of a saved run but its tensors and its text; this much can be read whatever the switches.
static Run read_run_facts(const TensorFile *state, const char *folder) {
    Run run = {.options = default_options()};
    EACH_OPTION (option) {
        const char *text = json_string(state->metadata, flag_of(option), NULL);
        if (text && option->commands & SAVED) set_option(&run.options, option, format("%s", text));
    }
    run.options.out = folder;
    run.sources = format("%s", saved_text(state, "sources"));
    run.text_checksum = format("%s", saved_text(state, "text_checksum"));
    if (run.options.init) run.init_checksum = format("%s", saved_text(state, "init_checksum"));
    run.step = (long)saved_number(state, "step", 0, run.options.minutes ? 1e12 : (double)run.options.steps);
    run.first_step = (long)saved_number(state, "first_step", 0, (double)run.step);
    run.subset_windows = (long)saved_number(state, "subset_windows", 1, 1e15);
    run.final.loss = saved_number(state, "final_loss", 0, INFINITY);
    run.final.bits_per_byte = saved_number(state, "final_bits_per_byte", 0, INFINITY);
    run.final.tokens = (long)saved_number(state, "final_tokens", 0, 1e18);
    run.log = read_log(in_folder(folder, LOG_FILE), run.step);
    run.seconds = run.step ? run.log.rows[run.step - 1].seconds : 0;
    run.first_second = run.first_step ? run.log.rows[run.first_step - 1].seconds : 0;
    return run;
}
