// The KV cache, the choice of a token, speculative decoding, and what reaches the terminal.
#include "../lib/models/stream.h"
#include "variants.h"

static Model model_with(long width, long context, long vocab) {
    return random_model(
        shape_of(format("layers=2 heads=2 ffn=24 width=%ld context=%ld vocab=%ld", width, context, vocab)), false);
}

static void cache_equals_full_forward(const char *variant) {
    enum { CONTEXT = 100 };
    Model m = random_model(use_variant(variant, "context=100 width=40"), false);
    Pass p = random_batch(&m, 1, CONTEXT, false);
    Matrix full = all_logits(&m, &p);
    Generator single = new_generator(&m, 9, CONTEXT), several = new_generator(&m, 9, CONTEXT);
    next_logits(&single, p.tokens, 9, 1);
    next_logits(&several, p.tokens, 9, 1);
    double error = 0, rounding = 0;
    for (long count = 9, more; count < CONTEXT; count += more) {
        more = any_between(1, MIN(MOST_PROPOSALS + 1, CONTEXT - count));
        Matrix together = next_logits(&several, p.tokens, count + more, more);
        error = worse(error, largest_difference(together, rows(full, count, more)));
        for (long i = 0; i < more; i++)
            rounding = worse(
                rounding, largest_difference(next_logits(&single, p.tokens, count + i + 1, 1), rows(together, i, 1)));
    }
    CHECK(error < 2e-5, "%s: the cache is out by %g", variant, error);
    CHECK(rounding == 0, "%s: checking several tokens rounds otherwise than one", variant);
    free_arena(&single.arena);
    free_arena(&several.arena);
}

// Per token and layer: a key and a value, and nothing else.
static void the_cache_holds_only_keys_and_values(const char *sizes, double numbers) {
    double bytes = bytes_needed(shape_of(sizes), 1, 1, 2000) - bytes_needed(shape_of(sizes), 1, 1, 1000);
    bytes -= scratch_bytes(2000) - scratch_bytes(1000);
    CHECK(is_within(bytes / 1000 / sizeof(real), numbers, numbers + LINE_REALS), "with %s a token takes %g bytes",
          sizes, bytes / 1000);
}

static void a_full_cache_keeps_its_latest_half(void) {
    Model m = model_with(16, 8, 13);
    int text[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    Generator g = new_generator(&m, 8, 100), fresh = new_generator(&m, 8, 100);
    next_logits(&g, text, 8, 1);
    CHECK(largest_difference(next_logits(&g, text, 9, 1), next_logits(&fresh, text + 5, 4, 1)) == 0,
          "after a full cache");
}

static void check_probabilities(double temperature, long top_k, double top_p, const real *want) {
    real x[] = {logf(0.1f), logf(0.4f), logf(0.2f), logf(0.3f)};
    to_probabilities(x, 4, NULL, 0, &(Options){.temperature = temperature, .top_k = top_k, .top_p = top_p});
    for (int i = 0; i < 4; i++)
        CHECK(fabs(x[i] - want[i]) < 1e-6, "temperature %g, top-k %ld, top-p %g: probability %d is %g", temperature,
              top_k, top_p, i, x[i]);
}

// min-p is of the probabilities before the temperature; a repeat is penalised once, towards less.
static void check_min_p_and_penalty(void) {
    real x[] = {logf(0.1f), logf(0.4f), logf(0.2f), logf(0.3f)}, y[] = {2, -2, 1, 0};
    to_probabilities(x, 4, NULL, 0, &(Options){.temperature = 0.5, .top_p = 1, .min_p = 0.45});
    CHECK(x[0] == 0 && fabs(x[2] - 4 / 29.) < 1e-6, "min-p leaves %g and %g", x[0], x[2]);
    int text[70] = {2, 2, [68] = 1};
    penalise_repeats(y, text, 70, 2);
    CHECK(y[0] == 1 && y[1] == -4 && y[2] == 1, "the penalty leaves %g, %g and %g", y[0], y[1], y[2]);
}

static Writer writer_for(const Model *m, const Model *draft) {
    Writer w = {.main = new_generator(m, 1, 1000),
                .ids = m->shape.vocab,
                .draft_probabilities = new_matrix(&lasting, MOST_PROPOSALS, m->shape.vocab)};
    if (draft) w.draft = new_generator(draft, 1, 1000);
    return w;
}

static void write_up_to(Writer *w, int *text, long total, const Options *o) {
    w->main.base = w->main.end = w->draft.base = w->draft.end = 0;
    for (long count = 1; count < total;) count += write_tokens(w, text, count, total - count, o);
}

static void a_draft_leaves_greedy_text_alone(long draft_context) {
    Model m = model_with(16, 24, 4), draft = model_with(8, draft_context, 4);
    Writer alone = writer_for(&m, NULL), helped = writer_for(&m, &draft), twinned = writer_for(&m, &m);
    int plain[200] = {1}, drafted[200] = {1};
    write_up_to(&alone, plain, 200, &(Options){0});
    write_up_to(&helped, drafted, 200, &(Options){0});
    CHECK(!memcmp(plain, drafted, sizeof plain) && helped.proposed, "a draft of context %ld changed the text",
          draft_context);
    write_up_to(&twinned, drafted, 20, &(Options){0});
    CHECK(twinned.accepted == twinned.proposed && twinned.accepted, "a model refused its own proposals");
}

// Pearson's statistic of 4 sampled tokens from 3 ids, against their exact probabilities under `judge`. With 80 degrees
// of freedom, it passes 135 about once in 10,000 tries.
static double misfit(Writer *w, const Model *judge) {
    enum { OUTCOMES = 81, TRIES = 8000 };
    Options o = {.temperature = 1.5, .top_p = 1};
    double seen[OUTCOMES] = {0}, statistic = 0;
    for (o.seed = 0; o.seed < TRIES; o.seed++) {
        int text[5] = {0};
        write_up_to(w, text, 5, &o);
        seen[text[1] + 3 * text[2] + 9 * text[3] + 27 * text[4]]++;
    }
    Generator g = new_generator(judge, 4, 5);
    for (int n = 0; n < OUTCOMES; n++) {
        int text[5] = {0, n % 3, n / 3 % 3, n / 9 % 3, n / 27};
        Matrix probabilities = next_logits(&g, text, 4, 4);
        double expected = TRIES;
        for (long t = 0; t < 4; t++) {
            to_probabilities(row(probabilities, t), 3, text, t + 1, &o);
            expected *= row(probabilities, t)[text[t + 1]];
        }
        statistic += pow(seen[n] - expected, 2) / expected;
    }
    return statistic;
}

static void a_draft_leaves_the_distribution_alone(void) {
    Model m = model_with(8, 8, 3), draft = model_with(4, 8, 3);
    Writer alone = writer_for(&m, NULL), helped = writer_for(&m, &draft);
    CHECK(misfit(&alone, &m) < 135, "sampling does not follow the model");
    CHECK(misfit(&helped, &m) < 135, "a draft changes the distribution");
    CHECK(helped.accepted > 1000 && helped.proposed - helped.accepted > 1000,
          "the draft was not both kept and refused");
    CHECK(misfit(&helped, &draft) > 135, "the test cannot tell the model from the draft");
}

// Feeds the text a byte at a time, as the byte tokenizer would.
static void check_shown(const char *text, const char *want) {
    char shown[64] = "";
    FILE *file = fmemopen(shown, sizeof shown, "w");
    for (long size = 1, done = 0; text[size - 1]; size++) done += print_text(file, text + done, size - done, false);
    fclose(file);
    CHECK(same(shown, want), "shown as \"%s\", not \"%s\"", shown, want);
}

// The text that follows a prompt of `ids`, from a model that always wants id 258 most, then 259, then 'x'.
static char *continued(const char *settings, int *ids, long count) {
    LanguageModel lm = {new_model(&lasting, shape_of("layers=1 width=4 heads=1 vocab=260"), false), byte_tokenizer()};
    for (const char **piece = WORDS("th", "\n\t", " the"); *piece; piece++)
        extend_token(&lm.tokenizer, new_token(&lm.tokenizer), *piece, (long)strlen(*piece));
    add_merge(&lm.tokenizer, (Merge){'t', 'h', 257});
    *lm.model.final_norm.bias.value.data = 1;
    for (int i = 0; i < 3; i++) *row(lm.model.tokens.value, (int[]){'x', 259, 258}[i]) = (real)i + 1;

    Options o = default_options();
    suggest(&o, format("%s temperature=0 prompt=given tokens=2", settings));
    if (o.stop) PUSH(o.stops, o.stop_count, o.stop);
    char *shown = allocate(64, 1);
    FILE *file = fmemopen(shown, 64, "w");
    stream_sample(file, &(Writer){.main = new_generator(&lm.model, count, 8), .heals = !o.raw && o.tokens}, &lm, ids,
                  count, &o);
    fclose(file);
    return shown;
}

static void a_prompt_means_what_was_typed(void) {
    CHECK(same(continued("", (int[8]){'a', ' '}, 2), "the\n\t\n"), "a trailing space is not taken back");
    CHECK(same(continued("", (int[8]){' '}, 1), "the\n\t\n"), "a lone space is not taken back");
    CHECK(same(continued("", (int[8]){'a', 'b'}, 2), "\n\t\n\t\n"), "a whole token costs a new one");
    CHECK(same(continued("raw=yes", (int[8]){'a', ' '}, 2), "\n\t\n\t"), "--raw heals the prompt");
    CHECK(same(continued("tokens=0", (int[8]){'a', ' '}, 2), "\n"), "no tokens add to the prompt");
    CHECK(same(continued("stop=e\\n\\t", (int[8]){'a', ' '}, 2), "th\n"), "--stop with escapes");
    CHECK(same(continued("stop=h", (int[8]){'a', ' '}, 2), "t\n"), "--stop within the healed token");
    Options o = {.stops = WORDS("\\n"), .stop_count = 1};
    Bytes typed = {0};
    append_format(&typed, "a\\nb");
    CHECK(print_until_stop(NULL, &typed, &(long){0}, &o), "a typed \\n");

    Bytes text = {0};
    long printed = 0;
    o = (Options){.stops = WORDS("a\\nb", "xyz", "y"), .stop_count = 3};
    append_format(&text, "aa\n");
    CHECK(!print_until_stop(NULL, &text, &printed, &o) && printed == 1, "the start of a stop is printed");
    append_format(&text, "a\nbcy");
    CHECK(print_until_stop(NULL, &text, &printed, &o) && text.size == 3, "the first stop, after a false start");
    text = bytes_of("xy");
    CHECK(print_until_stop(NULL, &text, &(long){0}, &o) && text.size == 1, "a stop within the start of another");
}

int main(void) {
    use_threads(1);
    EACH_VARIANT (variant, NULL) cache_equals_full_forward(*variant);
    set_switches("MIXER=mamba");
    the_cache_holds_only_keys_and_values("layers=1 width=128", 0);
    set_switches("");
    the_cache_holds_only_keys_and_values("layers=1 width=128", 256);
    the_cache_holds_only_keys_and_values("layers=1 width=128 kv_heads=1", 64);
    a_full_cache_keeps_its_latest_half();

    check_probabilities(1, 0, 1, (real[]){0.1f, 0.4f, 0.2f, 0.3f});
    check_probabilities(1, 99, 1, (real[]){0.1f, 0.4f, 0.2f, 0.3f});
    check_probabilities(0, 0, 1, (real[]){0, 1, 0, 0});
    check_probabilities(1e-30, 0, 1, (real[]){0, 1, 0, 0});
    check_probabilities(0.5, 0, 1, (real[]){1 / 30.f, 16 / 30.f, 4 / 30.f, 9 / 30.f});
    check_probabilities(1, 2, 1, (real[]){0, 4 / 7.f, 0, 3 / 7.f});
    check_probabilities(1, 0, 0.75, (real[]){0, 4 / 9.f, 2 / 9.f, 3 / 9.f});
    check_probabilities(1, 3, 0.75, (real[]){0, 4 / 7.f, 0, 3 / 7.f});
    check_probabilities(1, 0, 1e-9, (real[]){0, 1, 0, 0});

    for (MIXER = 0; switch_value_name(switch_named("MIXER"), MIXER); MIXER++)
        for (long context = 1; context < 100; context *= 3) a_draft_leaves_greedy_text_alone(context);
    MIXER = ATTENTION;
    a_draft_leaves_the_distribution_alone();
    a_prompt_means_what_was_typed();
    check_min_p_and_penalty();

    check_shown("caf\xc3\xa9 \xf0\x9f\x99\x82\n\t", "caf\xc3\xa9 \xf0\x9f\x99\x82\n\t");
    check_shown("\033[2J\r\xc2\x9b", "\xef\xbf\xbd[2J\xef\xbf\xbd\xef\xbf\xbd");
    check_shown("\xc3( \xf0\x9f", "\xef\xbf\xbd( "); // half a character is never shown
    return report("generation_test");
}
