// ./train tokenize: text to ids, and ids to text.
#pragma once
#include "../text/tokenizer.h"

// Writes `pending` to standard output once it holds `least` bytes.
static void flush_pending(Bytes *pending, long least) {
    if (pending->size < least) return;
    if (!write_all(STDOUT_FILENO, pending->data, pending->size))
        fail("cannot write to standard output: %s", strerror(errno));
    pending->size = 0;
}

static void print_ids(const Tokenizer *tokenizer, const Tokens *tokens, Bytes *pending) {
    struct {
        char digits[15], size;
    } *spelled = allocate(tokenizer->size, sizeof *spelled); // printf for each token would take longer than encoding
    for (int id = 0; id < tokenizer->size; id++)
        spelled[id].size = (char)snprintf(spelled[id].digits, sizeof spelled->digits, "%d ", id);
    for (long i = 0; i < tokens->count; i++) {
        flush_pending(pending, 1 << 16);
        reserve(pending, sizeof *spelled);
        memcpy(pending->data + pending->size, &spelled[token_at(tokens, i)], sizeof *spelled);
        pending->size += spelled[token_at(tokens, i)].size;
    }
    if (tokens->count) pending->data[pending->size - 1] = '\n';
    free(spelled);
}

static void print_pieces(const Tokenizer *tokenizer, const char *path, Bytes *pending) {
    const char *blanks = " \t\n\v\f";
    Text ids = read_text(&path, 1, NULL, false);
    for (char *word = ids.bytes.data, *end; *(word += strspn(word, blanks)); word = end) {
        long id = strtol(word, &end, 10);
        if (*word < '0' || *word > '9' || !strchr(blanks, *end) || id >= tokenizer->size)
            fail(
                "%s: \"%.*s\" at byte %ld is not an id; --decode takes numbers from 0 to %ld, with white space between",
                same(path, "-") ? "standard input" : path, (int)MIN(strcspn(word, blanks), 40), word,
                (long)(word - ids.bytes.data), tokenizer->size - 1);
        append(pending, tokenizer->pieces[id].data, tokenizer->pieces[id].size);
        flush_pending(pending, 1 << 16);
    }
    free_text(&ids);
}

static void tokenize_text(const char **paths, long count, const Tokenizer *tokenizer, const char *field, bool raw,
                          bool decode) {
    Bytes pending = {0};
    if (decode) {
        for (long i = 0; i < count; i++) print_pieces(tokenizer, paths[i], &pending);
    } else {
        Text text = read_text(paths, count, field, raw);
        Tokens tokens = encode_and_free(tokenizer, &text);
        print_ids(tokenizer, &tokens, &pending);
        free(tokens.ids);
    }
    flush_pending(&pending, 0);
    free(pending.data);
}
