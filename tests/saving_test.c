// The second half of `make gradcheck`. For each variant: a run that is saved, resumed and saved again ends with the
// very weights of an unbroken one, and a command that opens its model computes what it did. Arguments such as
// -DBLOCK=NEOX keep to the variants that have them.
#include "training.h"

static char work[] = "/tmp/saving_test.XXXXXX";

static void take_steps(Run *run, long count) {
    for (long i = 0; i < count; i++) log_step(run, train_step(&run->learner, progress(run)));
}

// As when its process ends.
static void unlock(const Run *run) {
    unlinkat(run->folder.handle, LOCK_FILE, 0);
    close(run->folder.handle);
}

static void check_saving(const char *variant, const char *optimizer, const char *folder) {
    set_switches(variant);
    Options o = default_options();
    EACH_SETTING (s, variant) {
        bool needs_attention = is_one_of(s.name, "window|kv_heads");
        if (find_option(s.name) && (MIXER == ATTENTION || !needs_attention)) suggest_setting(&o, s);
    }
    suggest(&o, format("optimizer=%s layers=4 heads=4 width=16 context=8 batch=2 steps=4 dropout=0.1", optimizer));
    suggest(&o, format("ngram_rows=13 precision=fp32 preset=minute out=%s", folder));
    o.arguments = WORDS(in_folder(work, "text.txt"));
    o.argument_count = 1;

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

static void check_all_saving(const char *fixed) {
    use_threads(1);
    if (!mkdtemp(work)) fail("cannot make %s", work);
    Bytes text = {0};
    while (text.size < 2000) append_format(&text, "%ld\n", any_between(0, 999));
    write_text(at_path(in_folder(work, "text.txt")), text.data);

    const char **variants = list_variants(fixed);
    check_saving(*variants, "muon", in_folder(work, "first"));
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
