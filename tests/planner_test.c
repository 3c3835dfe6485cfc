// What --preset auto plans, for the texts, lengths and machines of tests/plans.txt. Nothing is trained.
#include "training.h"

static const char PLAN_COLUMNS[] =
    "layers|heads|width|ffn|context|window|vocab|ngrams|ngram_rows|match|batch|steps|"
    "optimizer|lr|warmup|cooldown|weight_decay|dropout|ngram_lr|ngram_dropout|eval_every|"
    "text_share|shuffle|negatives|pointer";

static double fact(const char *list, const char *name) {
    EACH_SETTING (s, list)
        if (same(s.name, name)) return parse_number(s.value);
    return 0;
}

// A small model of auto's, or a large pretrained one.
static void start_from(Options *o, Facts *f) {
    f->pretrained = same(o->init, "large");
    f->shape =
        shape_of(f->pretrained ? "layers=1 heads=1 width=1024 context=512"
                               : "layers=2 heads=2 width=64 ffn=128 context=256 window=64 ngrams=5 ngram_rows=1024 "
                                 "match=4 conv=4 norm=rms activation=relu2 bias=none head=untied");
    FREEING Arena arena = {.counting = true};
    LanguageModel lm = {new_model(&arena, f->shape, false), byte_tokenizer()};
    f->weights = dense_parameters(&lm.model);
    f->vocab = 257;
    *o = with_shape_of(*o, &lm);
    if (f->pretrained) suggest(o, "optimizer=adamw");
    if (f->conversations) o->split = SPLIT_NONE;
    if (f->conversations) choose_for_answers(o, f->pretrained);
}

static Options plan_of(const char *typed, const char *facts) {
    Options o = default_options();
    suggest(&o, format("%s preset=auto", typed));
    Facts f = {fact(facts, "bytes"),
               fact(facts, "document_bytes"),
               fact(facts, "word_bytes"),
               fact(facts, "conversations"),
               .longest_context = fact(facts, "longest_context"),
               .passes_before = fact(facts, "passes_before"),
               .seconds = 0.92 * 60 * o.minutes,
               .speed = fact(facts, "speed"),
               .cores = fact(facts, "cores"),
               .memory = fact(facts, "memory"),
               .trainer = &TRAINER};
    if (o.init) start_from(&o, &f);
    if (f.pretrained) f.speed = USUAL_SPEED * f.cores;

    o = plan_encoding(with_preset(o), &f);
    f.tokens = fact(facts, "tokens");
    f.vocab = fact(facts, "vocab");
    f.has_bpe = f.vocab > 259;
    f.longest_conversation = fact(facts, "longest_conversation");
    return plan(o, &f);
}

// Whatever length a resume asks for, the rates are numbers that can be saved.
static void check_extension(double seconds) {
    Options o = plan_of("minutes=1", "bytes=1e6 document_bytes=1e6 word_bytes=4 longest_context=999 speed=1e10 cores=2 "
                                     "memory=1e10 tokens=3e5 vocab=512");
    Facts f = {.document_bytes = 1e6, .tokens = 300000, .has_bpe = true, .first_step = 500, .seconds = seconds};
    choose_schedule(&o, &f, 0.1);
    EACH_OPTION (option)
        if (option_text(&o, option))
            CHECK(!fault_in_value(option, option_text(&o, option)), "%g s more give %s %s", seconds, flag_of(option),
                  option_text(&o, option));
}

int main(void) {
    set_switches("");
    Bytes table = read_file("tests/plans.txt", MANY);
    for (char *rest = table.data, *line; (line = strsep(&rest, "\n")) && *line;) {
        if (*line == '#') continue;
        const char *typed = strsep(&line, "|"), *facts = strsep(&line, "|");
        Options o = plan_of(typed, facts);
        Bytes got = {0};
        for (long i = 0; choice_at(PLAN_COLUMNS, i); i++)
            append_format(&got, " %s", text_of(&o, choice_at(PLAN_COLUMNS, i)));
        CHECK(same(got.data, line), "%s|%s plans\n%s, not\n%s", typed, facts, got.data, line);
    }
    for (int power = -3; power < 7; power++) check_extension(pow(10, power));
    return report("planner_test");
}
