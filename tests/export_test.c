// Every exportable variant comes back from its export as the same function, and a fork of model.h is refused.
#include "../lib/kernels/vector.h"
static real edit = 1; // stands for a change to the mathematics of model.h
#define square_root(x) (edit * square_root(x))
#include "../lib/commands/export.h"
#include "variants.h"
#include <sys/wait.h>

static const Family *const GPT_NEOX = &families[1], *const GPT_J = &families[2];
static const Family *const LLAMA = &families[3], *const COHERE = &families[4];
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

static void try_export(const LanguageModel *lm) { export_to_other_programs(lm, "it", &(Options){.hf = folder}); }

static void test_round_trip(int block_before, int positions, bool odd) {
    BLOCK = block_before;
    POS = positions;
    const char *variant = describe_switches();
    LanguageModel lm = example(odd);
    if (BLOCK != SEQUENTIAL && (POS == LEARNED || POS == SINUSOIDAL)) {
        CHECK_REFUSED("needs BLOCK=sequential", try_export(&lm));
        return;
    }
    double before = probe_loss(&lm.model);
    export_huggingface(&lm, family_for(lm.model.shape), folder, false);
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
    CHECK(family_for(lm.model.shape) == family, "%s is no %s", variant, family->name);
    export_huggingface(&lm, family, folder, false);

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
    export_huggingface(&lm, family_for(lm.model.shape), folder, false);
    CHECK_REFUSED("no longer computes", edit = 1.001f, require_unedited_mathematics(GPT_NEOX, "export", "it"));
    CHECK_REFUSED("no longer computes", edit = 1.001f, open_model(folder, false));
    CHECK_REFUSED("MIXER=gru", MIXER = GRU, try_export(&lm));
    Switch added = {"NORM", "LAYER, RMS", &(int){1}};
    CHECK_REFUSED("has NORM=rms", switches[switch_count++] = added, try_export(&lm));
    CHECK_REFUSED("POS=alibi", switch_named("POS")->values = "A, B, C, D, ALIBI", POS = 4, try_export(&lm));
}

static void test_bad_folders(void) {
    LanguageModel lm = example(false);
    export_huggingface(&lm, family_for(lm.model.shape), folder, false);
    Shape s = lm.model.shape;
#define CHECK_CONFIG(words, ...)                                                                                       \
    CHECK_REFUSED(words, __VA_ARGS__,                                                                                  \
                  write_text(at_path(in_folder(folder, CONFIG_FILE)), family_config(s, GPT_NEOX, "\"a\": 0")),         \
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

// Every F16 comes back as itself. What lies between two goes to the nearer, and the very middle to the even one.
static void test_rounding_to_half(void) {
    long wrong = 0;
    for (int bits = 0; bits < 0x7c00; bits++) {
        float x = from_half(bits), middle = (x + from_half(bits + 1)) / 2;
        wrong += to_half(x) != bits || to_half(-x) != (bits | 0x8000);
        if (isinf(middle)) continue;
        wrong += to_half(nextafterf(middle, 0)) != bits || to_half(nextafterf(middle, INFINITY)) != bits + 1;
        wrong += to_half(middle) != bits + bits % 2;
    }
    CHECK(!wrong, "%ld numbers are rounded wrongly", wrong);
    CHECK(to_half(1) == 0x3c00 && to_half(65519.996f) == 0x7bff && to_half(1e-30f) == 0, "known F16 numbers");
}

static void test_half_export(void) {
    LanguageModel lm = example(false);
    const Family *family = family_for(lm.model.shape);
    real *weight = lm.model.tokens.value.data;
    *weight = -65519;
    export_huggingface(&lm, family, folder, true);
    LanguageModel back = open_model(folder, false);
    CHECK(*back.model.tokens.value.data == -65504, "the largest F16");
    double error = largest_difference(back.model.layers->up.weight.value, lm.model.layers->up.weight.value);
    CHECK(error > 0 && error <= 0x1p-12, "weights under 1 are off by %g", error);

    *weight = -65520;
    char *unwritten = in_folder(folder, "unwritten");
    CHECK_REFUSED("embed_in.weight has a weight too large", export_huggingface(&lm, family, unwritten, true));
    CHECK_REFUSED("too large for F16", export_gguf(&lm, family, in_folder(unwritten, "model.gguf"), true));
    CHECK(!exists(unwritten), "a refusal wrote something");
}

static void write_small_table(const char *path, SmallTable small) {
    write_tensors(at_path(path), (NamedTensors){(NamedTensor[]){small.scales, small.codes}, 2}, "");
}

static Matrix read_back(const char *path, Matrix like) {
    CLOSING TensorFile file = open_tensors(path);
    Matrix table = new_matrix(&lasting, like.rows, like.columns);
    read_small_table(&file, "t", table);
    return table;
}

// Tables of any size, with rows of any scale, and none to all of them untouched.
static void test_small_table(void) {
    const char *path = in_folder(folder, "table");
    long height = any_between(1, 9), width = any_between(1, 9), untouched = any_between(0, 4), kept = 0;
    Matrix table = new_matrix(&lasting, height, width), before = new_matrix(&lasting, height, width);
    for (long i = 0; i < height; i++) {
        if (any_between(1, 4) <= untouched) continue;
        double size = pow(10, 20 * any_signed());
        for (long j = 0; j < width; j++) *at(table, i, j) = (real)(size * any_signed());
        kept++;
    }
    copy(before, table);
    SmallTable small = round_table(&lasting, "t", table);
    CHECK(stored_size(&small.codes) == kept * ((width + 1) / 2), "%ld rows of %ld take other bytes", kept, width);
    for (long i = 0; i < height * width; i++) { // half a step; but the codes end at 7, so a whole one beyond that
        double step = small.scales.values.data[i / width], limit = before.data[i] / step > 7 ? 1 : 0.5001;
        CHECK(fabs(table.data[i] - before.data[i]) <= limit * fabs(step), "%g became %g", before.data[i],
              table.data[i]);
    }

    write_small_table(path, small);
    Matrix back = read_back(path, table);
    CHECK(!largest_difference(back, table), "a table of %ld by %ld comes back as another", height, width);
    round_table(&lasting, "t", back);
    CHECK(!largest_difference(back, table), "a second rounding changes it");
}

static void test_damaged_tables(void) {
    const char *path = in_folder(folder, "table");
    Matrix table = {(real[]){-8, 7, 0.4f, 0, 0, 0, 1, -1, 0.5f}, 3, 3, 3, 1};
    SmallTable small = round_table(&lasting, "t", table);
    write_small_table(path, small);
    Bytes file = read_file(path, 1 << 20);
    CHECK(!memcmp(file.data + file.size - 4, "\xf0\x08\xf0\x04", 4), "the codes are not as the docs give them");

#define CHECK_TABLE(words, ...)                                                                                        \
    CHECK_REFUSED(words, __VA_ARGS__, write_small_table(path, small), read_back(path, table))
    real *scales = small.scales.values.data;
    CHECK_TABLE("t.codes does not have the shape [3, 2]", scales[1] = 1);
    CHECK_TABLE("t.codes does not have the shape [1, 2]", scales[0] = 0);
    CHECK_TABLE("not finite", scales[0] = NAN);
    CHECK_TABLE("not finite", scales[0] = 1e38f);
    CHECK_TABLE("t.scales is missing", small.scales.name = "other");
    CHECK_TABLE("t.scales does not have the shape", small.scales.values.rows = 2);
    CHECK_TABLE("t.codes is F32, not U8", small.codes.type = F32);
    CHECK_TABLE("t.scales is U8", scales[2] = 1, small.scales.type = U8);
}

// Whichever byte of a small model is changed, or wherever it is cut, it is refused.
static void test_damaged_small_model(void) {
    LanguageModel lm = {probe_model(shape_of("layers=1 heads=1 width=6 ngrams=3 ngram_rows=500")), byte_tokenizer()};
    const char *small = in_folder(folder, "small"), *path = in_folder(small, MODEL_FILE);
    double before = probe_loss(&lm.model);
    export_small(&lm, SMALL_MARK, "", small);
    LanguageModel back = open_model(small, false);
    double after = probe_loss(&back.model);
    CHECK(after == probe_loss(&lm.model) && after != before, "the loss was %.7f, and is %.7f", before, after);

    Bytes file = read_file(path, 1 << 20);
    for (int i = 0; i < 60; i++) {
        long place = any_between(0, i % 2 ? 2000 : file.size - 1), bit = 1 << any_between(0, 7);
        if (i % 3)
            CHECK_REFUSED("damaged", file.data[place] ^= bit, write_file(at_path(path), file.data, file.size),
                          open_model(small, false));
        else CHECK_REFUSED("damaged", write_file(at_path(path), file.data, place), open_model(small, false));
    }
}

static bool exported_with(const char *name, const char *words) {
    return strstr(read_file(in_folder(folder, name), 1 << 20).data, words);
}

// What the files beside the weights say is the same after an import, a save in our format, and an export.
static void test_special_tokens(void) {
    LanguageModel lm = {.tokenizer = byte_tokenizer(), .end_tokens = {258}, .end_count = 1};
    add_chat_marks(&lm.tokenizer);
    lm.tokenizer.roles[PREFIX_TOKEN] = TURN_START;
    lm.model = probe_model(shape_of("layers=1 heads=1 width=8 vocab=259 context=512"));
    export_huggingface(&lm, GPT_NEOX, folder, false);
    write_text(
        at_path(in_folder(folder, "tokenizer_config.json")),
        "{\"bos_token\": {\"content\": \"<|im_start|>\"}, \"pad_token\": \"<|im_end|>\", \"add_bos_token\": true,"
        " \"chat_template\": [{\"name\": \"tool_use\", \"template\": \"first\"},"
        " {\"name\": \"default\", \"template\": \"second\"}]}");
    lm = open_model(folder, false);
    CHECK(lm.start_token == 257, "the post-processor's token is not the start");
    export_small(&lm, SMALL_MARK, "", in_folder(folder, "small"));
    lm = open_model(in_folder(folder, "small"), false);
    export_huggingface(&lm, GPT_NEOX, folder, false);

    for (const char **words = WORDS("\"bos_token\": \"<|im_start|>\"", "\"eos_token\": \"<|im_end|>\"",
                                    "\"pad_token\": \"<|im_end|>\"", "\"chat_template\": \"second\"");
         *words; words++)
        CHECK(exported_with("tokenizer_config.json", *words), "the export lacks %s", *words);
    CHECK(exported_with(TOKENIZER_FILE, "\"ids\": [257]"), "the export lacks the post-processor");
    CHECK(exported_with("generation_config.json", "\"eos_token_id\": [258, 256], \"pad_token_id\": 258}"),
          "generation_config.json lacks an id, or has a max_length");
    lm.model.shape.context = 511;
    export_huggingface(&lm, GPT_NEOX, folder, false);
    CHECK(exported_with("generation_config.json", "\"max_length\": 511"), "a short context is no limit");
}

// A run that was saved without a prefix gets none from its tokenizer.json.
static void test_run_keeps_its_tokens(void) {
    LanguageModel lm = example(false);
    const char *small = in_folder(folder, "small");
    export_small(&lm, SMALL_MARK, "", small);
    lm.tokenizer.roles[PREFIX_TOKEN] = END_OF_TEXT;
    save_tokenizer(&lm.tokenizer, at_path(in_folder(small, TOKENIZER_FILE)));
    CHECK(same(load_tokenizer(small).roles[PREFIX_TOKEN], END_OF_TEXT), "the tokenizer has no prefix");
    CHECK(!open_model(small, false).tokenizer.roles[PREFIX_TOKEN], "the model has gained a prefix");
}

static void test_system_turn_in_a_variable(void) {
    const char *template = "{% set s = 'Be brief' %}{{ '<|im_start|>system\\n' + s + '<|im_end|>' }}";
    CHECK_REFUSED("sets variables", default_system(template), exit(1));
    CHECK_REFUSED("train: quiet", default_system(CHATML_TEMPLATE), fail("%s", ftell(stderr) ? "loud" : "quiet"));
}

int main(void) {
    use_threads(1); // OpenMP's threads do not survive a fork
    if (!mkdtemp(folder)) fail("cannot make %s", folder);
    const int blocks[] = {PARALLEL, SEQUENTIAL, NEOX}, positions[] = {ROTARY, SINUSOIDAL, LEARNED, NONE};
    for (int i = 0; i < 24; i++) test_round_trip(blocks[i % 3], positions[i / 3 % 4], i >= 12);
    test_family("bias=ffn head=untied rotary_share=0.5", GPT_J);
    test_family("activation=swiglu bias=none kv_heads=1", COHERE);
    test_family("BLOCK=sequential norm=rms activation=swiglu bias=none kv_heads=2 head_size=6 head=untied", LLAMA);
    test_family("activation=relu2 bias=none", GPT_NEOX);
    test_orders();
    set_switches("BLOCK=neox");
    test_rounding_to_half();
    test_half_export();
    for (int i = 0; i < 40; i++) test_small_table();
    test_damaged_tables();
    test_damaged_small_model();
    test_special_tokens();
    test_run_keeps_its_tokens();
    test_system_turn_in_a_variable();
    test_forks();
    test_bad_folders();
    CHECK(!system(format("rm -r %s", folder)), "cannot remove %s", folder);
    return report("export_test");
}
