// Every exportable variant comes back from its export as the same function, and a fork of model.h is refused.
#include "../lib/kernels/vector.h"
static real edit = 1; // stands for a change to the mathematics of model.h
#define square_root(x) (edit * square_root(x))
#include "../lib/commands/export.h"
#include "variants.h"
#include <sys/wait.h>

static char folder[] = "/tmp/export_test.XXXXXX";

// Whether the statements end the program with status 1 and a message that has `words` in it.
#define CHECK_REFUSED(words, ...)                                                                                      \
    do {                                                                                                               \
        fflush(stdout);                                                                                                \
        if (!fork()) {                                                                                                 \
            if (!freopen(in_folder(folder, "errors"), "w", stderr)) _exit(2);                                          \
            __VA_ARGS__;                                                                                               \
            _exit(0);                                                                                                  \
        }                                                                                                              \
        int status = 0;                                                                                                \
        wait(&status);                                                                                                 \
        const char *said = read_file(in_folder(folder, "errors"), 1 << 20).data;                                       \
        CHECK(WEXITSTATUS(status) == 1 && strstr(said, words), "wanted \"%s\", got \"%s\"", words, said);              \
    } while (0)

static LanguageModel example(bool odd) {
    const char *more = odd ? "rotated=30 rotary_base=500 norm_epsilon=0.01 exact_gelu=1 head=untied" : "";
    Shape s = shape_of(format("layers=2 heads=2 width=88 ffn=30 context=20 %s", more));
    return (LanguageModel){probe_model(s), byte_tokenizer(), '\n'};
}

static void test_round_trip(int block_before, int positions, bool odd) {
    BLOCK = block_before;
    POS = positions;
    const char *variant = describe_switches();
    LanguageModel lm = example(odd);
    if (BLOCK != SEQUENTIAL && (POS == LEARNED || POS == SINUSOIDAL)) {
        CHECK_REFUSED("needs BLOCK=sequential", family_for(lm.model.shape, "it"));
        return;
    }
    double before = probe_loss(&lm.model);
    export_huggingface(&lm, family_for(lm.model.shape, "it"), folder);
    CHECK(probe_loss(&lm.model) == before, "%s: the export changed the model", variant);
    if (BLOCK == PARALLEL) BLOCK = NEOX;
    if (POS == SINUSOIDAL) POS = LEARNED;
    LanguageModel back = open_model(folder, odd);
    double after = probe_loss(&back.model);
    CHECK(fabs(after - before) < 1e-5, "%s: the loss was %.7f, and is %.7f", variant, before, after);
    CHECK(back.start_token == '\n' && tokenizer_checksum(&back.tokenizer) == tokenizer_checksum(&lm.tokenizer),
          "%s: the tokenizer changed", variant);
}

static void test_family(const char *variant, const Family *family) {
    LanguageModel lm = {probe_model(use_variant(variant, "context=20 width=48 vocab=257")), byte_tokenizer()};
    lm.end_tokens[lm.end_count++] = 10;
    lm.end_tokens[lm.end_count++] = 256;
    double before = probe_loss(&lm.model);
    CHECK(family_for(lm.model.shape, "it") == family, "%s is no %s", variant, family->name);
    export_huggingface(&lm, family, folder);

    set_switches("MIXER=gru"); // where they vary, a model brings its own
    LanguageModel back = open_model(folder, false);
    CHECK(fabs(probe_loss(&back.model) - before) < 1e-5, "%s comes back as another function", variant);
    CHECK(back.end_count == 2 && is_end_token(&back, 10), "%s loses its end tokens", variant);
}

// A round trip cannot tell one order of rows from another.
static void test_orders(void) {
    Model m = probe_model(shape_of("layers=1 heads=2 width=12 rotated=4"));
    const long pairs[] = {0, 2, 1, 3, 4, 5, 6, 8, 7, 9, 10, 11}, *by_head = qkv_by_head(&m);
    CHECK(!memcmp(adjacent_pairs(&m), pairs, sizeof pairs), "adjacent pairs");
    for (long i = 0; i < 6; i++)
        CHECK(by_head[6 * i + 1] == ((long[]){1, 13, 25, 7, 19, 31})[i], "part %ld by head", i);
}

static void test_forks(void) {
    LanguageModel lm = example(false);
    export_huggingface(&lm, family_for(lm.model.shape, "it"), folder);
    CHECK_REFUSED("no longer computes", edit = 1.001f, require_unedited_mathematics(&GPT_NEOX, "export", "it"));
    CHECK_REFUSED("no longer computes", edit = 1.001f, open_model(folder, false));
    CHECK_REFUSED("MIXER=gru", MIXER = GRU, family_for(lm.model.shape, "it"));
    Switch added = {"NORM", "LAYER, RMS", &(int){1}};
    CHECK_REFUSED("has NORM=rms", switches[switch_count++] = added, family_for(lm.model.shape, "it"));
    CHECK_REFUSED("POS=alibi", switch_named("POS")->values = "A, B, C, D, ALIBI", POS = 4,
                  family_for(lm.model.shape, "it"));
}

static void test_bad_folders(void) {
    LanguageModel lm = example(false);
    export_huggingface(&lm, family_for(lm.model.shape, "it"), folder);
    Shape s = lm.model.shape;
#define CHECK_CONFIG(words, ...)                                                                                       \
    CHECK_REFUSED(words, __VA_ARGS__,                                                                                  \
                  write_text(at_path(in_folder(folder, CONFIG_FILE)), family_config(s, &GPT_NEOX, "\"a\": 0")),         \
                  open_model(folder, false))
    CHECK_CONFIG("tokenizer has 257 ids", s.vocab = 256);
    CHECK_CONFIG("layers.2.input_layernorm.weight is missing", s.layers = 3);
    CHECK_CONFIG("embed_out.weight is missing", s.head = UNTIED);
    CHECK_CONFIG("does not have the shape", s.ffn = 31);
    CHECK_CONFIG("of memory", s.layers = 1024, s.width = 65536, s.ffn = 1 << 20, s.rotated = s.head_size = 32768);
    Bytes weights = read_file(in_folder(folder, MODEL_FILE), 1 << 30);
    weights.data[weights.size - 4] ^= 1;
    CHECK_CONFIG("checksum", write_file(at_path(in_folder(folder, MODEL_FILE)), weights.data, weights.size));
}

int main(void) {
    use_threads(1); // OpenMP's threads do not survive a fork
    if (!mkdtemp(folder)) fail("cannot make %s", folder);
    const int blocks[] = {PARALLEL, SEQUENTIAL, NEOX}, positions[] = {ROTARY, SINUSOIDAL, LEARNED, NONE};
    for (int i = 0; i < 24; i++) test_round_trip(blocks[i % 3], positions[i / 3 % 4], i >= 12);
    test_family("bias=ffn head=untied rotary_share=0.5", &GPT_J);
    test_family("activation=swiglu bias=none kv_heads=1", &COHERE);
    test_family("BLOCK=sequential norm=rms activation=swiglu bias=none kv_heads=2 head_size=6 head=untied", &LLAMA);
    test_family("activation=relu2 bias=none", &GPT_NEOX);
    test_orders();
    set_switches("BLOCK=neox");
    test_forks();
    test_bad_folders();
    CHECK(!system(format("rm -r %s", folder)), "cannot remove %s", folder);
    return report("export_test");
}
