// The second half of `make gradcheck`. For each variant and each optimizer: a run that is saved and resumed ends with
// the very weights of an unbroken one, and a command that opens its model computes what it did. Arguments such as
// -DBLOCK=NEOX keep to the variants that have them.
#include "training.h"
#include <sys/wait.h>

static char work[] = "/tmp/saving_test.XXXXXX";
static const char *text_path;

static void take_steps(Run *run, long count) {
    for (long i = 0; i < count; i++) log_step(run, train_step(&run->learner, progress(run)));
}

// As when its process ends.
static void unlock(const Run *run) {
    unlinkat(run->folder.handle, LOCK_FILE, 0);
    close(run->folder.handle);
}

static Options options_for(const char *variant, const char *optimizer, const char *folder) {
    set_switches(variant);
    Options o = default_options();
    EACH_SETTING (s, variant) {
        bool needs_attention = is_one_of(s.name, "window|kv_heads");
        if (find_option(s.name) && (MIXER == ATTENTION || !needs_attention)) suggest_setting(&o, s);
    }
    suggest(&o, format("optimizer=%s layers=4 heads=4 width=16 context=8 batch=2 steps=4 dropout=0.1", optimizer));
    suggest(&o, format("ngram_rows=13 precision=fp32 preset=minute out=%s", folder));
    o.arguments = &text_path;
    o.argument_count = 1;
    return o;
}

static void check_saving(const char *variant, const char *optimizer, const char *folder) {
    Options o = options_for(variant, optimizer, folder);
    Run unbroken = start_run(&o, &TRAINER);
    take_steps(&unbroken, 2);
    save_best(&unbroken, 1);
    save_checkpoint(&unbroken);
    unlock(&unbroken);
    LanguageModel opened = open_model(folder, false);
    CHECK(probe_loss(&opened.model) == probe_loss(&unbroken.learner.lm.model),
          "the saved model computes something else");

    Run resumed;
    resume_run(&resumed, &(Options){.arguments = WORDS(folder), .argument_count = 1}, &TRAINER);
    for (long i = 0; i < 2; i++) train_step(&unbroken.learner, progress(&unbroken));
    take_steps(&resumed, 2);
    unlock(&resumed);
    for (long i = 0; i < resumed.learner.lm.model.tensor_count && !checks_failed; i++) {
        const Tensor *t = &resumed.learner.lm.model.tensors[i];
        CHECK(largest_difference(t->value, unbroken.learner.lm.model.tensors[i].value) == 0,
              "after a resume with %s, %s differs from an unbroken run's: something that changes is not saved",
              optimizer, t->name);
    }
    for (Model **m = (Model *[]){&unbroken.learner.lm.model, &resumed.learner.lm.model, &opened.model, NULL}; *m; m++)
        free_model(*m);
}

// ---- Whole runs, each sitting in a process of its own, so that what a `static` holds is lost between them

// Starts the run, or resumes it. It takes one step, or else all that are left.
static void sit(const Options *o, long threads, bool one_step) {
    Run run;
    use_threads(threads);
    is_muted = true;
    if (exists(o->out)) resume_run(&run, &(Options){.arguments = WORDS(o->out), .argument_count = 1}, &TRAINER);
    else run = start_run(o, &TRAINER);
    if (one_step) stop_signal = SIGTERM;
    train(&run);

    const char *name = text_of(o, "optimizer");
    const Model *m = &run.learner.lm.model;
    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count && !checks_failed; t++)
        CHECK(t->lookups || rms(t->gradient) == 0, "%s does not clear the gradient of %s", name, t->name);

    LanguageModel saved = open_model(o->out, false);
    Pass pass = pass_for_scoring(&saved.model, o->context);
    double loss = score_text(&saved, pass, &run.held_out, o->context, run.held_out.count, NULL).loss;
    CHECK(fabs(loss - run.state.final_loss) < 1e-6,
          "with %s, the run reports a loss of %.7f, and its saved model has %.7f", name, run.state.final_loss, loss);
}

static void sit_apart(const Options *o, long threads, bool one_step) {
    if (checks_failed) return;
    fflush(stdout);
    pid_t child = fork();
    if (!child) {
        sit(o, threads, one_step);
        fflush(stdout);
        _exit(checks_failed > 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == (one_step ? 128 + SIGTERM : 0), "a run with %s failed",
          text_of(o, "optimizer"));
}

// The first tensor whose last weights differ between two runs; NULL if none does.
static const char *first_to_differ(const Options *one, const Options *other) {
    if (checks_failed) return NULL;
    CLOSING TensorFile a = open_saved(one->out, STATE_FILE);
    CLOSING TensorFile b = open_saved(other->out, STATE_FILE);
    Model m = read_saved_model(&a, one->out, false).model, n = read_saved_model(&b, other->out, false).model;
    for (long i = 0; i < m.tensor_count; i++)
        if (largest_difference(m.tensors[i].value, n.tensors[i].value) != 0) return m.tensors[i].name;
    return NULL;
}

static void check_optimizer(const char *variant, const char *name) {
    Options unbroken = options_for(variant, name, format("%s/%s", work, name)), broken = unbroken, shared = unbroken;
    broken.out = format("%s-broken", unbroken.out);
    shared.out = format("%s-shared", unbroken.out);
    sit_apart(&unbroken, 1, false);
    for (long sitting = 1; sitting <= 3; sitting++) sit_apart(&broken, 1, sitting < 3);
    const char *tensor = first_to_differ(&unbroken, &broken);
    CHECK(!tensor,
          "after a resume with %s in a new process, %s differs from an unbroken run's.\nSomething that changes is not "
          "saved: an optimizer must keep all that it remembers in its tensors' state.",
          name, tensor);

    if (!HAS_THREADS) return;
    sit_apart(&shared, 3, false);
    tensor = first_to_differ(&unbroken, &shared);
    CHECK(!tensor, "with %s, 3 threads give another %s than one does.\nEvery thread calls an optimizer's update.", name,
          tensor);
}

static void check_all_saving(const char *fixed) {
    use_threads(1);
    if (!mkdtemp(work)) fail("cannot make %s", work);
    Bytes text = {0};
    while (text.size < 2000) append_format(&text, "%ld\n", any_between(0, 999));
    text_path = in_folder(work, "text.txt");
    write_text(at_path(text_path), text.data);

    const char **variants = list_variants(fixed);
    // These come first, while this process has taken no step and started no thread.
    for (long i = 0; choice_at(optimizer_names, i); i++) check_optimizer(*variants, choice_at(optimizer_names, i));
    for (long i = 0; variants[i] && !checks_failed; i++) {
        check_saving(variants[i], i % 2 ? "muon" : "adamw", format("%s/%ld", work, i));
        if (checks_failed) printf("That was with %s.\n", briefly(variants[i], *list_variants(NULL)));
    }
    CHECK(!system(format("rm -r %s", work)), "cannot remove %s", work);
}

int main(int count, char **words) {
    check_all_saving(switches_in(count, words));
    return report("saving_test");
}
