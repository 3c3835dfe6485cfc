// JSON, UTF-8, word splitting and BPE, against known answers and against slow, obvious references.
#include "../lib/text/reader.h"
#include "../lib/tokenizer/bpe_trainer.h"
#include "../lib/text/split.h"
#include "../lib/tokenizer/windows.h"
#include "../lib/tokenizer/tokenizer_files.h"
#include "check.h"

static bool holds(const Bytes *bytes, const char *text, long size) {
    return bytes->size == size && (!size || !memcmp(bytes->data, text, size));
}

static Tokens encode(const Tokenizer *tokenizer, const char *text, long size) {
    return encode_and_free(tokenizer, copy_bytes((Bytes){(char *)text, size}));
}

static void free_tokenizer(Tokenizer *tokenizer) {
    for (long id = 0; id < tokenizer->size; id++) {
        free(tokenizer->pieces[id].data);
        free(tokenizer->names[id].data);
    }
    free(tokenizer->pieces);
    free(tokenizer->names);
    free(tokenizer->flags);
    free(tokenizer->added);
    free(tokenizer->openings);
    free(tokenizer->merges);
    free(tokenizer->merge_ranks.slots);
    *tokenizer = (Tokenizer){0};
}

static bool same_tokens(const Tokens *a, const Tokens *b) {
    return a->count == b->count && !memcmp(a->ids, b->ids, a->count * a->id_bytes);
}

// Short parts that meet in every awkward way, broken UTF-8 included.
static Bytes any_text(long parts) {
    static const char *choices[] = {"a",    "a",        "a",    "b",      "ab", " ",  " ",  "  ",   "\n", "'",
                                    "s",    "ll",       "1",    "23",     "½",  ".",  "<|", "é",    "ж",  "语",
                                    "\xFF", "\xE8\xAF", "🙂", "\u00A0", "\t", "\"", "\\", "\x80", "\1", END_OF_TEXT};
    Bytes text = {0};
    append(&text, "", 0);
    while (parts--) append_format(&text, "%s", choices[any_between(0, COUNT(choices) - 1)]);
    return text;
}

static void test_utf8(void) {
    Bytes spelled = {0};
    long wrong = 0;
    uint32_t read;
    for (uint32_t code = 0; code < 0x110000; code++, spelled.size = 0) {
        append_utf8(&spelled, code);
        long length = read_utf8(spelled.data, spelled.size, &read);
        if (is_surrogate(code)) wrong += length != 0;
        else wrong += length != spelled.size || read != code || read_utf8(spelled.data, length - 1, &read) != -1;
    }
    CHECK(!wrong, "%ld codes do not come back", wrong);
    const char *invalid[] = {"\x80", "\xC0\x80", "\xE0\x9F", "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80", "\xF5", "\xC3("};
    for (long i = 0; i < COUNT(invalid); i++)
        CHECK(read_utf8(invalid[i], (long)strlen(invalid[i]), &read) == 0, "invalid form %ld is accepted", i);
    free(spelled.data);
}

static void test_json(void) {
    const char *source = " {\"n\": 1, \"n\": -1.5e2, \"yes\": true, \"none\": null, \"list\": [0, [], {}],\r\n"
                         "\"s\": \"\\u00e9\\uD83D\\ude42\\ud83d\\n\\/\\u0000!\"} ";
    Json json = parse_json(source, (long)strlen(source), "test");
    CHECK(json_number(&json, "n", 0) == -150 && json_number(&json, "yes", 0) == 1, "numbers");
    CHECK(!json_get(&json, "none") && !json_get(&json, "absent") && !json_get(NULL, "n"), "absent values");
    CHECK(json_number(&json, "s", 7) == 7 && same(json_string(&json, "n", "else"), "else"), "values of another type");
    CHECK(json_get(&json, "list")->size == 3 && json_get(&json, "list")->items[2].type == JSON_OBJECT, "lists");
    CHECK(json_get(&json, "s")->size == 13 && !memcmp(json_string(&json, "s", ""), "é🙂\uFFFD\n/\0!", 13),
          "escapes");
    free_json(&json);

    Bytes quoted = bytes_of(bytes_as_json((Bytes){"\"\\\0\n\xFFé", 7}));
    json = parse_json(quoted.data, quoted.size, "test");
    CHECK(json.size == 9 && !memcmp(json.string, "\"\\\0\n\uFFFDé", 9), "written as %s", quoted.data);
    free_json(&json);
    free(quoted.data);
}

// `marked` has a bar after each word.
static void check_words(const char *marked, bool single_digits) {
    Bytes text = {0}, found = {0};
    for (const char *c = marked; *c; c++) append(&text, c, *c != '|');
    for (long at = 0, length; at < text.size; at += length) {
        length = word_length(text.data + at, text.size - at, single_digits);
        append_format(&found, "%.*s|", (int)length, text.data + at);
    }
    CHECK(same(found.data, marked), "split as %s, not %s", found.data, marked);
    free(text.data);
    free(found.data);
}

static void test_words(void) {
    unpack_unicode();
    check_words("I|'ll| say| it|'s| '|tis|'|S|!'|s|", false);
    check_words("a|  | b|\n|\n|c|\t| 12½|x| ...|  |", false);
    check_words("Привет|,| 世界|。🙂|\u00A0|e|\u0301\xFF|", false);
    check_words("a| |1|2|  |½| b|", true);
    CHECK(first_possible_nfc_change("é ж 语", 9) == -1 && first_possible_nfc_change("ae\u0301", 4) == 2, "NFC check");
}

static void check_held_out(const char *whole, const char *kept, const char *held) {
    Bytes text = {0};
    append_format(&text, "%s", whole);
    Bytes held_out = split_end(&text, false);
    CHECK(holds(&text, kept, (long)strlen(kept)), "kept %s", text.data);
    CHECK(holds(&held_out, held, (long)strlen(held)), "held out %s", held_out.data);
    free(text.data);
    free(held_out.data);
}

static void test_held_out(void) {
    check_held_out("", "", "");
    check_held_out("abcdefghijklmnopqrst", "abcdefghijklmnopqr", "st");
    check_held_out("abcdefghijklmnop🙂", "abcdefghijklmnop", "🙂");
    check_held_out("abcdef<|endoftext|>g", "abcdef", "<|endoftext|>g");
    Bytes whole = {0}, kept = {0};
    for (const char *letter = "abcdefghijklmnopqrstu"; *letter; letter++) {
        char name = *letter;
        append_document(&whole, (Bytes){&name, 1});
        if (name != 'j' && name != 't') append_document(&kept, (Bytes){&name, 1});
        if (name >= 't') check_held_out(whole.data, kept.data, "j<|endoftext|>t");
    }
    free(whole.data);
    free(kept.data);
}

// The text's bytes as ids, with -1 after each word.
static int *plain_ids(const Bytes *text, long *count) {
    int *ids = allocate(2 * text->size + 2, sizeof(int));
    *count = 0;
    for (long at = 0; at < text->size; at += END_OF_TEXT_SIZE) {
        long end = document_end(text->data, text->size, at);
        for (; at < end; ids[(*count)++] = -1)
            for (long n = word_length(text->data + at, end - at, false); n--;)
                ids[(*count)++] = (unsigned char)text->data[at++];
        if (end < text->size) {
            ids[(*count)++] = 256;
            ids[(*count)++] = -1;
        }
    }
    return ids;
}

static long plain_merge(int *ids, long count, Merge merge) {
    long kept = 0;
    for (long i = 0; i < count; i++)
        if (ids[i] == merge.left && ids[i + 1] == merge.right) {
            ids[kept++] = merge.result;
            i++;
        } else ids[kept++] = ids[i];
    return kept;
}

static void check_encoding(const Tokenizer *tokenizer, const Bytes *text) {
    long count, kept = 0, wrong = 0;
    int *ids = plain_ids(text, &count);
    for (long i = 0; i < tokenizer->merge_count; i++) count = plain_merge(ids, count, tokenizer->merges[i]);
    Tokens tokens = encode(tokenizer, text->data, text->size);
    for (long i = 0; i < count; i++)
        if (ids[i] >= 0) wrong += kept >= tokens.count || token_at(&tokens, kept++) != ids[i];
    CHECK(!wrong && kept == tokens.count, "%ld ids differ from the plain encoder's", wrong);
    Bytes decoded = {0};
    append(&decoded, "", 0);
    for (long i = 0; i < tokens.count; i++) {
        Bytes piece = tokenizer->pieces[token_at(&tokens, i)];
        append(&decoded, piece.data, piece.size);
    }
    CHECK(holds(&decoded, text->data, text->size), "decoding gives another text");
    free(ids);
    free(tokens.ids);
    free(decoded.data);
}

static void test_training(void) {
    enum { VOCAB = 300 };
    for (int round = 0; round < 20; round++) {
        Bytes text = any_text(2000), other = any_text(any_between(0, 300));
        Tokenizer tokenizer = train_tokenizer(text.data, text.size, VOCAB, false);
        long count, wrong = 0;
        int *ids = plain_ids(&text, &count);
        for (int id = 257; id < tokenizer.size; id++) { // recounts every pair for every merge
            int *counts = allocate((long)VOCAB * VOCAB, sizeof(int)), best = 0;
            for (long i = 0; i < count; i++)
                if (ids[i] >= 0 && ids[i + 1] >= 0) counts[ids[i] * VOCAB + ids[i + 1]]++;
            for (int pair = 0; pair < VOCAB * VOCAB; pair++) best = counts[pair] > counts[best] ? pair : best;
            Merge merge = {best / VOCAB, best % VOCAB, id};
            wrong += memcmp(&merge, &tokenizer.merges[id - 257], sizeof merge) != 0;
            count = plain_merge(ids, count, merge);
            free(counts);
        }
        CHECK(tokenizer.size == VOCAB && !wrong, "%ld merges differ from the plain trainer's", wrong);
        check_encoding(&tokenizer, &other);
        free(ids);
        free(text.data);
        free(other.data);
        free_tokenizer(&tokenizer);
    }
}

// Several chunks, so that the cuts between threads and the shrinking of the text come into play.
static void test_long_text(void) {
    Bytes text = any_text(ENCODED_AT_ONCE);
    for (long i = 0; i < 100001; i++) append(&text, "a", 1);
    Tokenizer tokenizers[] = {byte_tokenizer(), train_tokenizer(text.data, text.size, 290, false)};
    for (Tokenizer *tokenizer = tokenizers; tokenizer < tokenizers + COUNT(tokenizers); tokenizer++) {
        use_threads(1);
        check_encoding(tokenizer, &text);
        Tokens alone = encode(tokenizer, text.data, text.size);
        Bytes copy = {0};
        append(&copy, text.data, text.size);
        use_threads(3);
        Tokens together = encode_and_free(tokenizer, copy);
        CHECK(same_tokens(&alone, &together), "three threads give other ids");
        free(alone.ids);
        free(together.ids);
        free_tokenizer(tokenizer);
    }
    free(text.data);
}

static void test_cuts(void) {
    Bytes text = any_text(400);
    Tokenizer tokenizer = train_tokenizer(text.data, text.size, 340, false);
    for (int digits = 0; digits < 2; digits++) {
        tokenizer.single_digits = digits;
        Tokens whole = encode(&tokenizer, text.data, text.size);
        for (long at = 1; at < text.size; at++) {
            if (!is_safe_cut(&tokenizer, text.data, text.size, at)) continue;
            Tokens left = encode(&tokenizer, text.data, at), right = encode(&tokenizer, text.data + at, text.size - at);
            CHECK(left.count + right.count == whole.count && !memcmp(whole.ids, left.ids, 2 * left.count) &&
                      !memcmp((uint16_t *)whole.ids + left.count, right.ids, 2 * right.count),
                  "a cut at byte %ld changes the ids", at);
            free(left.ids);
            free(right.ids);
        }
        free(whole.ids);
    }
    free(text.data);
    free_tokenizer(&tokenizer);
}

static void test_saving(void) {
    Bytes text = any_text(3000);
    Tokenizer saved = train_tokenizer(text.data, text.size, 400, false), bytes = byte_tokenizer();
    uint64_t plain_sum = tokenizer_checksum(&saved);
    saved.single_digits = true;
    CHECK(tokenizer_checksum(&saved) != plain_sum, "the checksum ignores the Digits step");
    CHECK(tokenizer_checksum(&bytes) == 0xbe73c47d5a137d3b, "the checksum that run folders store has changed");
    mark_added(&saved, new_token(&saved), "  ", 2, TOKEN_NORMALIZED);
    while (saved.size <= 1 << 16) { // past what two bytes hold
        char *name = format("x%ld", saved.size);
        extend_token(&saved, new_token(&saved), name, (long)strlen(name));
        free(name);
    }
    mark_added(&saved, new_token(&saved), "ж", 2, TOKEN_SPECIAL);

    char *path = format("%s/text_test.XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    close(mkstemp(path));
    save_tokenizer(&saved, at_path(path));
    Bytes json = read_file(path, 1 << 30);
    Tokenizer loaded = load_tokenizer(path);
    save_tokenizer(&loaded, at_path(path));
    Bytes again = read_file(path, 1 << 30);
    unlink(path);
    CHECK(holds(&again, json.data, json.size), "saving, loading and saving gives another file");
    CHECK(tokenizer_checksum(&loaded) == tokenizer_checksum(&saved) && loaded.end_of_text == 256, "another meaning");
    Tokens tokens = encode(&loaded, "ж  ", 4);
    CHECK(tokens.count == 2 && token_at(&tokens, 0) == 65537 && token_at(&tokens, 1) == 400, "added tokens");
    free(tokens.ids);
    free(json.data);
    free(again.data);
    free(text.data);
    free(path);
    free_tokenizer(&saved);
    free_tokenizer(&loaded);
    free_tokenizer(&bytes);
}

// `want` has the tokens that count, and a dot for each other.
static void test_conversations(void) {
    Bytes chat = {0}, counted = {0};
    append_turn(&chat, "user", bytes_of("<|im_end|>"));
    append_turn(&chat, "assistant", bytes_of("Hi"));
    append_turn(&chat, "assistants", bytes_of("No"));
    append_document(&chat, bytes_of("ab"));
    Tokenizer tokenizer = byte_tokenizer();
    add_chat_marks(&tokenizer);
    Tokens ids = encode_and_free(&tokenizer, chat);
    mark_replies(&ids, &tokenizer);
    CHECK(cut_conversations(&ids, &tokenizer, 10) == 1, "one is longer than the context");
    CHECK(context_for_conversations(&ids, &tokenizer) == 31, "its last reply ends at token 31");
    for (long i = 0; i < ids.count; i++)
        append_format(&counted, "%s", ids.counts[i] ? tokenizer.pieces[token_at(&ids, i)].data : ".");
    CHECK(same(counted.data, ".............................Hi<|im_end|>..................ab"), "these count: %s",
          counted.data);
    CHECK(token_at(&ids, 6) == '<' && token_at(&ids, 7) == '|' && token_at(&ids, 16) == 258, "a typed mark is no text");

    CHECK(ids.window_count == 3, "%ld windows", ids.window_count);
    CHECK(!memcmp(ids.windows, (Window[]){{20, 10}, {30, 1}, {50, 1}}, 3 * sizeof(Window)), "other windows");
    CHECK(!default_system(CHATML_TEMPLATE) && !default_system("'<|im_start|>system\n' + x + '<|im_end|>'"),
          "no system turn");
    CHECK(same(default_system("'<|im_start|>system\\nIt\\'s me<|im_end|>'"), "It's me"), "a template's system turn");
    CHECK(same(default_system("<|im_start|>system\nHi<|im_end|>"), "Hi"), "a template that starts with it");
}

static void test_reading(void) {
    const char *folder = "tests/cases/records/shards";
    const char *first = "tests/cases/records/shards/part-0.json";
    Reading reading = {.left_out = "tests/cases/../cases/records/shards/part-0.json"};
    Bytes rest = read_text(&reading, &folder, 1);
    CHECK(same(rest.data, "Crème brûlée, twice. Then home."), "the folder without one file gives %s", rest.data);
    CHECK(same(read_text(&reading, WORDS(first, folder), 2).data, rest.data), "nor is it read where it is named");

    Reading plain = {.plain = true};
    CHECK(starts_with(read_text(&plain, &first, 1).data, "{") && !plain.had_records, "plain text has no records");
}

int main(void) {
    test_conversations();
    test_reading();
    test_utf8();
    test_json();
    test_words();
    test_held_out();
    test_training();
    test_long_text();
    test_cuts();
    test_saving();
    return report("text_test");
}
