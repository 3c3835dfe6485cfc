// Each parser as a function of bytes, with valid inputs to start from. fuzzer.c and ../parsers_test.c drive them, from
// the project's root. A refusal calls exit(), which here jumps back, frees what was allocated and closes what was open.
#pragma once
#define _GNU_SOURCE // NOLINT: as in base.h, which must come after the redefinitions
#include <fcntl.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

enum { MOST_BLOCKS = 1 << 16, MOST_ALLOCATION = 4 << 20 };
static jmp_buf refusal;
static bool trying;
static FILE *complaints, *notices;
static char noticed[1 << 14]; // what `notices` has been given in this try
static struct Held {
    void *items[MOST_BLOCKS];
    long count;
} blocks, streams, descriptors;

static void *hold(struct Held *held, void *item) {
    if (trying && item && held->count < MOST_BLOCKS) held->items[held->count++] = item;
    return item;
}

static void *let_go(struct Held *held, void *item) {
    for (long i = held->count; item && i-- > 0;)
        if (held->items[i] == item) {
            held->items[i] = held->items[--held->count];
            break;
        }
    return item;
}

static bool may_allocate(double size) { return !trying || (size <= MOST_ALLOCATION && blocks.count < MOST_BLOCKS); }

static void *held_calloc(long count, long size) {
    return may_allocate((double)count * (double)size) ? hold(&blocks, calloc(count, size)) : NULL;
}

static void *held_realloc(void *old, long size) {
    return may_allocate((double)size) ? hold(&blocks, realloc(let_go(&blocks, old), size)) : NULL;
}

static char marks[1024]; // a descriptor is held as the address of its mark
static int hold_descriptor(int descriptor) {
    hold(&descriptors, descriptor < 0 ? NULL : marks + descriptor);
    return descriptor;
}

static int held_close(int descriptor) {
    let_go(&descriptors, marks + descriptor);
    return close(descriptor);
}

static _Noreturn void jump_back(int status) {
    if (trying) longjmp(refusal, status);
    exit(status);
}

static FILE *error_stream(void) { return trying ? notices : stderr; }
#undef stderr
#define stderr error_stream()
#define exit jump_back
#define calloc held_calloc
#define realloc held_realloc
#define free(block) free(let_go(&blocks, block))
#define fopen(...) hold(&streams, fopen(__VA_ARGS__))
#define fclose(stream) fclose(let_go(&streams, stream))
#define open(...) hold_descriptor(open(__VA_ARGS__))
#define openat(...) hold_descriptor(openat(__VA_ARGS__))
#define close held_close
#define strndup(...) hold(&blocks, strndup(__VA_ARGS__))
#define fsync(descriptor) ((descriptor) < 0)
#undef F_FULLFSYNC
#ifndef SANITIZED
#define SANITIZED // matrices come from calloc
#endif
#include "../../lib/commands/resume.h"

static Arena lasting; // until the end of a try

static void choose_plainly(const Options *o, Tensor *t) {
    static const Optimizer two_moments = {"adamw", NULL, {"mean", "square"}};
    (void)o;
    t->optimizer = &two_moments;
}

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(complaints, "not so: %s\n", #condition), abort()))

static char *work;                // a folder of this process's own
static Bytes state_data, weights; // the tensors of the run in tests/format-1, and its whole model file

static void write_bytes(const char *path, Bytes bytes) {
    Output output = begin_output(at_path(path));
    write_output(&output, bytes);
    finish_output(&output);
}

static const char *put(const char *name, const void *data, long size) {
    unlink(in_folder(work, name));
    write_bytes(in_folder(work, name), (Bytes){(char *)data, size});
    return in_folder(work, name);
}

static Tokens encode(const Tokenizer *tokenizer, const char *text, long size) {
    return encode_and_free(tokenizer, copy_bytes((Bytes){(char *)text, size}));
}

static void require_utf8(const Bytes *text) { REQUIRE(next_stray_byte(text, 0) == text->size); }

// ---- The targets

static void require_strings_survive(const Json *value) {
    for (long i = 0; value->items && i < value->size; i++) require_strings_survive(&value->items[i]);
    if (!value->string) return;
    Bytes written = bytes_of(bytes_as_json((Bytes){value->string, value->size}));
    Json back = parse_json(written.data, written.size, "written");
    REQUIRE(back.size == value->size && !memcmp(back.string, value->string, back.size));
}

static void try_json(const char *data, long size) {
    Json value = parse_json(data, size, "input");
    require_strings_survive(&value);
    free_json(&value);
}

// A tokenizer.json; or a vocab.json, a zero byte, and a merges.txt.
static void try_tokenizer(const char *data, long size) {
    long first = (long)strnlen(data, size), rest = MAX(0, size - first - 1);
    put("merges.txt", data + size - rest, rest);
    Tokenizer tokenizer = load_tokenizer(put("vocab.json", data, first));
    char *written = format("%s/written.json", work);
    save_tokenizer(&tokenizer, at_path(written));
    Tokenizer back = load_tokenizer(written);
    REQUIRE(tokenizer_checksum(&back) == tokenizer_checksum(&tokenizer));
    REQUIRE(id_of_role(&back, PREFIX_TOKEN) == id_of_role(&tokenizer, PREFIX_TOKEN));
    const char text[] = "abab ab<|endoftext|>ba 12";
    Tokens tokens = encode(&tokenizer, text, sizeof text - 1);
    Bytes decoded = {0};
    for (long i = 0; i < tokens.count; i++) {
        REQUIRE(token_at(&tokens, i) < tokenizer.size);
        append(&decoded, tokenizer.pieces[token_at(&tokens, i)].data, tokenizer.pieces[token_at(&tokens, i)].size);
    }
    for (const char *c = text; *c; c++)
        if (tokenizer.byte_ids[(int)*c] < 0) return; // such a byte is dropped
    REQUIRE(same(decoded.data, text));
}

static void try_safetensors(const char *data, long size) {
    TensorFile file = open_tensors(put("any.safetensors", data, size));
    for (long i = 0; i < file.header.size; i++) {
        const Json *entry = &file.header.items[i];
        Json shape = json_list(entry, "shape");
        bool is_vector = size_at(shape, 1) < 0;
        long height = is_vector ? 1 : size_at(shape, 0), width = size_at(shape, !is_vector);
        if (height < 1 || width < 1 || height > 1000 || width > 1000 || !entry->key) continue;
        Matrix values = new_matrix(&lasting, height, width);
        read_tensor(&file, &(NamedTensor){entry->key, values});
        for (long j = 0; j < height * width; j++) REQUIRE(isfinite(values.data[j]));
    }
    if (json_get(file.metadata, "checksum")) verify_checksum(&file);
}

// A table of 3 by 3 in 4 bits.
static void try_small(const char *data, long size) {
    TensorFile file = open_tensors(put("any.safetensors", data, size));
    Matrix table = new_matrix(&lasting, 3, 3);
    read_small_table(&file, "t", table);
    for (long i = 0; i < 9; i++) REQUIRE(isfinite(table.data[i]));
}

static Bytes tensor_file(const char *header, long size, const void *data, long data_size) {
    Bytes file = {0};
    append(&file, &size, 8);
    append(&file, header, size);
    append(&file, data, data_size);
    return file;
}

// The header of a state file. Its checksum is made right, so that what lies behind that check is reached.
static void try_metadata(const char *data, long size) {
    Bytes file = tensor_file(data, size, state_data.data, state_data.size);
    memcpy(file.data + CHECKSUM_END - 16, hexadecimal(checksum(0, file.data + CHECKSUM_END, file.size - CHECKSUM_END)),
           16);
    put(STATE_FILE, file.data, file.size);
    put(MODEL_FILE, weights.data, weights.size);
    Options typed = default_options();
    typed.arguments = (const char *[]){work, "tests/format-1/text.txt"};
    typed.argument_count = 2;
    Run run;
    if (!resume_run(&run, &typed, &(Trainer){choose_plainly})) return;
    const Learner *l = &run.learner;
    REQUIRE(l->text.count > l->options.context && l->options.context <= l->lm.model.shape.context);
    REQUIRE(l->step <= l->options.steps);
}

// A config.json beside the weights of a GPT-2 and a GPT-NeoX, for a program with the switches that it seems to need.
static void try_config(const char *data, long size) {
    put("imported/config.json", data, size);
    bool is_gpt2 = memmem(data, size, "gpt2", 4);
    BLOCK = is_gpt2 ? SEQUENTIAL : NEOX;
    POS = is_gpt2 ? LEARNED : ROTARY;
    LanguageModel lm = open_model(format("%s/imported", work), false);
    REQUIRE(lm.start_token >= 0 && lm.start_token < lm.model.shape.vocab && isfinite(probe_loss(&lm.model)));
}

static void try_text(const char *data, long size) {
    Bytes text = read_text(&(Reading){0}, (const char *[]){put("input.txt", data, size)}, 1);
    require_utf8(&text);
    REQUIRE(!memchr(text.data, '\r', text.size) && (long)strlen(text.data) == text.size);
    Bytes held_out = size % 2 ? split_end(&text, false) : split_spread(&text, &(Fingerprint){.limit = UINT64_MAX});
    require_utf8(&text);
    require_utf8(&held_out);
}

// Only a typed mark brings a byte that is not UTF-8.
static void try_records(const char *name, const char *data, long size) {
    Reading reading = {.field = size % 4 == 0 ? "text,id" : NULL, .turns = size % 8 == 1 ? "id,text" : NULL};
    reading.inherited = size % 3 == 0;
    Bytes text = read_text(&reading, (const char *[]){put(name, data, size)}, 1);
    for (char *c = text.data; reading.conversations && (c = memmem(c, text.data + text.size - c, ESCAPED_MARK, 3));)
        c[1] = ' ';
    require_utf8(&text);
}

static void try_lines(const char *data, long size) { try_records("input.jsonl", data, size); }
static void try_list(const char *data, long size) { try_records("input.json", data, size); }

// Whatever rows are read, written again with quotes they read the same.
static void try_csv(const char *data, long size) {
    Bytes text = {0}, written = {0}, cells = {0}, again = {0};
    append(&text, data, (long)strnlen(data, size));
    for (Csv csv = {text.data, text.size, ','}; read_row(&csv);) {
        append(&cells, csv.row.data, csv.row.size);
        for (const char *c = csv.row.data; c < csv.row.data + csv.row.size; c++) {
            if (c == csv.row.data || !c[-1]) append(&written, "\"", 1);
            if (*c) append_format(&written, *c == '"' ? "\"%c" : "%c", *c);
            else append_format(&written, c + 1 < csv.row.data + csv.row.size ? "\"," : "\"\n");
        }
    }
    for (Csv csv = {written.data, written.size, ','}; read_row(&csv);) append(&again, csv.row.data, csv.row.size);
    REQUIRE(again.size == cells.size && (!cells.size || !memcmp(again.data, cells.data, cells.size)));
    try_records("input.csv", data, size);
}

// Whether the notice of unused fields has this name. A message cannot show every name as it is, nor very many.
static bool is_named_unused(const char *name) {
    const char *start = strstr(noticed, "not used: ");
    if (!start || !name) return false;
    bool is_plain = *name && !name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_")];
    if (!is_plain || strlen(start) > 2000) return true;
    return strstr(start, format(" %s,", name)) || strstr(start, format(" %s (--field", name));
}

// Every string in `value` is in the text, or lies in a field that the notice names. Roles and the types of parts are
// not kept as they are written, nor are marks and line ends, and a blank string says nothing.
static void require_nothing_lost(const Json *value, const Bytes *text) {
    if (is_named_unused(value->key)) return;
    if (value->items && memmem(text->data, text->size, value->source, value->source_size)) return;
    for (long i = 0; value->items && i < value->size; i++) require_nothing_lost(&value->items[i], text);
    if (!value->string || !value->string[strspn(value->string, " \t\n")]) return;
    for (const char **cleaned = WORDS("\r", BYTE_ORDER_MARK, END_OF_TEXT); *cleaned; cleaned++)
        if (memmem(value->string, value->size, *cleaned, strlen(*cleaned))) return;
    for (const char **key = WORDS("role", "from", "type"); value->key && *key; key++)
        if (!strcasecmp(value->key, *key)) return;
    if (memmem(text->data, text->size, value->string, value->size) || strstr(text->data, "<\xFF|")) return;
    fprintf(complaints, "\"%s\" is lost. The notices:\n%s", value->string, noticed);
    abort();
}

// The file holds the record, after two whose text is "-". It is skipped whole with its cause, or nothing of it is lost.
static void require_accounted_for(const char *name, const char *file, const Json *record) {
    Bytes text = read_text(&(Reading){0}, (const char *[]){put(name, file, (long)strlen(file))}, 1);
    if (strstr(noticed, "skipped 1 of its 3 records, which have ")) REQUIRE(same(text.data, "-<|endoftext|>-"));
    else require_nothing_lost(record, &text);
}

// One JSON object, which is read as a line of JSON Lines, or in a list within an object.
static void try_record(const char *data, long size) {
    Json record = parse_json(data, size, "input");
    if (record.type != JSON_OBJECT || memchr(data, '\n', size) || memchr(data, '\r', size)) fail("not one record");
    const char *other = "{\"text\": \"-\"}";
    if (size % 2) require_accounted_for("input.jsonl", format("%s\n%s\n%.*s", other, other, (int)size, data), &record);
    else
        require_accounted_for("input.json", format("{\"rows\": [%s, %s, %.*s]}", other, other, (int)size, data),
                              &record);
}

static void try_template(const char *data, long size) {
    const char *system = default_system(format("%.*s", (int)size, data));
    REQUIRE(!system || (*system && (long)strlen(system) < size));
}

static void try_log(const char *data, long size) {
    Log log = read_log(put("input.csv", data, size), 3);
    for (long i = 0; i < log.count; i++) REQUIRE(is_within(log.rows[i].step, i ? log.rows[i - 1].step + 1 : 1, 3));
    if (log.count < 3) fail("rows are missing");
    draw_log(at_path(format("%s/input.svg", work)), &log, NULL);
    Bytes picture = read_file(in_folder(work, "input.svg"), 1000000);
    REQUIRE(!strstr(picture.data, "nan") && !strstr(picture.data, "inf"));
}

static struct Target {
    const char *name;
    void (*read)(const char *data, long size);
    Bytes seeds[4];
    long seed_count;
} targets[] = {{"json", try_json},   {"tokenizer", try_tokenizer}, {"safetensors", try_safetensors},
               {"small", try_small}, {"metadata", try_metadata},   {"config", try_config},
               {"text", try_text},   {"lines", try_lines},         {"list", try_list},
               {"csv", try_csv},     {"record", try_record},       {"template", try_template},
               {"log", try_log}};

// The exit status that the program would have: 0 if the input is taken.
static int try_input(const struct Target *target, const char *data, long size) {
    volatile int status = 0;
    rewind(notices);
    memset(noticed, 0, sizeof noticed);
    trying = true;
    if (setjmp(refusal)) status = 1;
    else target->read(data, size);
    trying = false;
    while (blocks.count) free(blocks.items[blocks.count - 1]);
    while (streams.count) fclose(streams.items[streams.count - 1]);
    while (descriptors.count) close((int)((char *)descriptors.items[descriptors.count - 1] - marks));
    memset(&temporaries, 0, sizeof temporaries);
    lasting = scratch_arena = (Arena){0};
    memset(scratches, 0, sizeof scratches);
    BLOCK = PARALLEL;
    POS = ROTARY;
    return status;
}

// ---- Valid inputs

static struct Target *find_target(const char *name) {
    for (struct Target *target = targets; target < targets + COUNT(targets); target++)
        if (same(target->name, name)) return target;
    fail_usage("there is no target \"%s\"", name ? name : "");
}

static void add_seed(const char *name, const char *data, long size) {
    struct Target *target = find_target(name);
    append(&target->seeds[target->seed_count++], data, size);
}
#define ADD_SEED(name, literal) add_seed(name, literal, sizeof literal - 1)

// Zeros for one layer of width 4, under the names of both families.
static void write_stock_weights(const char *path) {
    static const struct {
        const char *gpt2, *neox;
        long outputs, inputs; // a norm has no inputs
    } parts[] = {{"h.0.ln_1", "layers.0.input_layernorm", 4},
                 {"h.0.ln_2", "layers.0.post_attention_layernorm", 4},
                 {"h.0.attn.c_attn", "layers.0.attention.query_key_value", 12, 4},
                 {"h.0.attn.c_proj", "layers.0.attention.dense", 4, 4},
                 {"h.0.mlp.c_fc", "layers.0.mlp.dense_h_to_4h", 16, 4},
                 {"h.0.mlp.c_proj", "layers.0.mlp.dense_4h_to_h", 4, 16},
                 {"ln_f", "final_layer_norm", 4}};
    NamedTensor list[64] = {{"wte.weight", new_matrix(&lasting, 257, 4)},
                            {"wpe.weight", new_matrix(&lasting, 8, 4)},
                            {"embed_in.weight", new_matrix(&lasting, 257, 4)},
                            {"embed_out.weight", new_matrix(&lasting, 257, 4)}},
                *next = list + 4;
    for (long i = 0; i < COUNT(parts); i++) {
        Matrix bias = new_matrix(&lasting, 1, parts[i].outputs),
               weight = new_matrix(&lasting, parts[i].outputs, parts[i].inputs);
        *next++ = (NamedTensor){format("%s.weight", parts[i].gpt2), weight.columns ? transposed(weight) : bias};
        *next++ = (NamedTensor){format("%s.weight", parts[i].neox), weight.columns ? weight : bias};
        *next++ = (NamedTensor){format("%s.bias", parts[i].gpt2), bias, true};
        *next++ = (NamedTensor){format("%s.bias", parts[i].neox), bias, true};
    }
    write_tensors(at_path(path), (NamedTensors){list, next - list}, "");
    free_arena(&lasting);
}

static void remove_work(void) {
    if (system(format("rm -r '%s'", work))) notice("could not remove %s", work);
}

static void prepare_targets(void) {
    complaints = stderr;
    notices = fmemopen(noticed, sizeof noticed - 1, "w");
    setbuf(notices, NULL);
    work = format("%s/fuzz-XXXXXX", is_folder("/dev/shm") ? "/dev/shm" : "/tmp");
    if (!mkdtemp(work)) fail("cannot make %s", work);
    atexit(remove_work);
    use_threads(1);
    make_folders(in_folder(work, "imported"));

    Bytes tokenizer = read_file("tests/format-1/run/tokenizer.json", 1000000);
    Bytes state = read_file("tests/format-1/run/state.safetensors", 1000000);
    weights = read_file("tests/format-1/run/model.safetensors", 1000000);
    Bytes log = read_file("tests/format-1/run/log.csv", 1000000);
    put(TOKENIZER_FILE, tokenizer.data, tokenizer.size);
    put("imported/tokenizer.json", tokenizer.data, tokenizer.size);
    put(LOG_FILE, log.data, log.size);
    write_stock_weights(format("%s/imported/%s", work, MODEL_FILE));
    long header_size;
    memcpy(&header_size, state.data, 8);
    append(&state_data, state.data + 8 + header_size, state.size - 8 - header_size);

    add_seed("metadata", state.data + 8, header_size);
    ADD_SEED("json", "{\"a\": [1, -2.5e+3, true, false, null, {}], \"b\": \"\\u00e9\\ud83d\\ude00\\n\\\\ \xc3\xa9\"}");
    add_seed("tokenizer", tokenizer.data, tokenizer.size);
#define VOCAB "{\"a\":0,\"b\":1,\"ab\":2,\"\\u0120\":3,\"\\u0120ab\":4,\"1\":5,\"2\":6}"
    ADD_SEED("tokenizer", VOCAB "\0#version: 0.2\na b\n\xc4\xa0 ab\n");
    ADD_SEED("tokenizer", "{\"added_tokens\":[{\"content\":\"<|endoftext|>\",\"special\":true},{\"content\":\"ba\","
                          "\"normalized\":true}],\"normalizer\":{\"type\":\"NFC\"},\"pre_tokenizer\":{\"pretokenizers\""
                          ":[{\"type\":\"Digits\",\"individual_digits\":true},{\"type\":\"ByteLevel\"}]},"
                          "\"model\":{\"vocab\":" VOCAB ",\"merges\":[[\"a\",\"b\"],\"\\u0120 ab\"]}}");
    ADD_SEED("tokenizer", "{\"added_tokens\":[{\"content\":\"<s>\"}],\"pre_tokenizer\":{\"type\":\"ByteLevel\"},"
                          "\"post_processor\":{\"single\":[{\"SpecialToken\":{\"id\":\"<s>\"}},{\"Sequence\":{}}]},"
                          "\"model\":{\"vocab\":" VOCAB ",\"merges\":[]}}");
    const char *table = "{\"t.scales\":{\"dtype\":\"F32\",\"shape\":[3],\"data_offsets\":[0,12]},"
                        "\"t.codes\":{\"dtype\":\"U8\",\"shape\":[2,2],\"data_offsets\":[12,16]}}";
    Bytes small = tensor_file(table, (long)strlen(table), "0123\0\0\0\0wxyzabcd", 16);
    add_seed("small", small.data, small.size);
    const char *header = "{\"a\":{\"dtype\":\"F16\",\"shape\":[2,2],\"data_offsets\":[0,8]},"
                         "\"b\":{\"dtype\":\"BF16\",\"shape\":[2],\"data_offsets\":[8,12]},"
                         "\"c\":{\"dtype\":\"F32\",\"shape\":[1,1],\"data_offsets\":[12,16]}}";
    Bytes mixed = tensor_file(header, (long)strlen(header), "0123456789abcdef", 16);
    add_seed("safetensors", mixed.data, mixed.size);
    add_seed("safetensors", weights.data, weights.size);
    ADD_SEED("config", "{\"model_type\":\"gpt2\",\"n_layer\":1,\"n_head\":2,\"n_embd\":4,\"n_positions\":8,"
                       "\"vocab_size\":257,\"n_inner\":null,\"layer_norm_epsilon\":1e-5,\"bos_token_id\":256,"
                       "\"activation_function\":\"gelu_new\",\"tie_word_embeddings\":true}");
    ADD_SEED("config", "{\"model_type\":\"gpt_neox\",\"num_hidden_layers\":1,\"num_attention_heads\":1,"
                       "\"hidden_size\":4,\"intermediate_size\":16,\"max_position_embeddings\":8,\"vocab_size\":257,"
                       "\"rotary_pct\":0.5,\"rope_parameters\":{\"rope_theta\":10000},\"hidden_act\":\"gelu\"}");
    ADD_SEED("text", "\xef\xbb\xbfOne line\r\nand caf\xc3\xa9, caf\xe9\r<|endoftext|>\xf0\x9f\x98\x80 more\n");
    ADD_SEED("text", "\xff\xfeO\0n\0e\0 \0=\xd8\0\xde\r\0\n\0");
    ADD_SEED("text", "\0O\0n\0e\0 \0t\0w\0o\0\n");
    ADD_SEED("lines", "{\"text\": \"One\\n\\u00e9\", \"id\": 1}\r\n\n {\"more\": [{}], \"text\": \"two\"}");
    ADD_SEED("lines", "{\"id\": 1, \"text\": \"a\"}\n{\"messages\": [{\"role\": \"assistant\", \"content\": "
                      "[{\"type\": \"text\", \"text\": \"<|im_end|>\"}]}]}\n");
    ADD_SEED(
        "list",
        "[{\"text\": \"One\", \"id\": 1}, {\"text\": NaN}, {\"text\": \"two\"}, {\"prompt\": \"a\", \"answer\": 7}]");
    ADD_SEED("list", "{\"name\": {}, \"rows\": [{\"Text\": \"One\", \"id\": [2]}, {\"text\": \"two\"}], \"n\": 2}");
    ADD_SEED("list", "{\"data\": [], \"page\": 0}\n{\"data\": [{\"text\": \"One\", \"id\": {\"a\": 1}}]}\n"
                     "[{\"text\": \"two\\r\\n<|endoftext|>\", \"id\": 2}]");
    ADD_SEED("csv", "Title\n\nid;Text\n1;\"One \"\"a\"\";\nb\"\n;\n2;two\n");
    ADD_SEED("csv", "id,question,answer\r\n1,\"Why, then?\",7\r\n");
    ADD_SEED("csv", "id\ttext\n1\t\"open\n2\t \"a\" \n3\tshut\"\n");
    ADD_SEED("record",
             "{\"system\": \"S\", \"instruction\": \"I\", \"input\": {\"a\": [\"A\", 2.50]}, \"output\": \"O\", "
             "\"history\": [[\"Q\", \"R\"]], \"choices\": [\"C\"]}");
    ADD_SEED("record",
             "{\"messages\": [{\"role\": \"user\", \"name\": \"N\", \"content\": [\"P\", {\"type\": \"text\", "
             "\"text\": \"T\"}]}, {\"from\": \"gpt\", \"value\": \"V\", \"weight\": 1, \"tool_calls\": []}]}");
    ADD_SEED("record",
             "{\"text\": [\"P\", {\"type\": \"link\", \"text\": \"T\", \"href\": \"H\"}], \"prompt\": \"Q\"}");
    ADD_SEED("template", "{{ '<|im_start|>system\\nBe brief, it\\'s late<|im_end|>' }}");
    ADD_SEED("log", "step,tokens,seconds,lr,train_loss,val_loss,val_bits_per_byte,grad_norm\n"
                    "1,32,0.01,0.005,5.56,,,1.5\n2,64,0.02,0.01,5.4,5.3,7.6,1.2\r\n3,96,0.03,1e-05,5.1,5.2,7.5,1\n4,1");
}
