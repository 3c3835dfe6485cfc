// ./train tokenize: text to ids, and ids to text.
#pragma once
#include "../models/language_model.h"
#include "../tokenizer/bpe_trainer.h"
#include "../tokenizer/tokenizer.h"
#include "../tokenizer/tokenizer_files.h"

// Each id is spelled once: printf for each token would take longer than encoding it.
static void print_ids(const Tokenizer *tokenizer, Tokens tokens) {
    char **spelled = allocate(tokenizer->size, sizeof *spelled);
    for (int id = 0; id < tokenizer->size; id++) spelled[id] = format("%d", id);
    for (long i = 0; i < tokens.count; i++) {
        for (const char *c = spelled[token_at(&tokens, i)]; *c; c++) putchar_unlocked(*c);
        putchar_unlocked(i + 1 < tokens.count ? ' ' : '\n');
    }
}

// --decode: reads ids with white space between them, and prints the bytes of each.
static void print_pieces(const Tokenizer *tokenizer, const char *path) {
    const char *blanks = " \t\n\v\f";
    SCOPED Bytes ids = read_text(&(Reading){.plain = true}, &path, 1);
    for (char *word = strtok(ids.data, blanks); word; word = strtok(NULL, blanks)) {
        long id = strtol(word, NULL, 10);
        if (word[strspn(word, "0123456789")] || id >= tokenizer->size)
            fail("%s: \"%.40s\" at byte %ld is not an id from 0 to %ld", same(path, "-") ? "standard input" : path,
                 word, word - ids.data, tokenizer->size - 1);
        fwrite(tokenizer->pieces[id].data, 1, tokenizer->pieces[id].size, stdout);
    }
}

static void tokenize_command(const Options *o) {
    bool trains = o->vocab || o->out;
    if (trains && (!o->vocab || !o->out || o->decode))
        fail_usage("to train a tokenizer, give both --vocab N and --out FILE, and no --decode");
    if (o->out && exists(o->out)) fail("%s exists; choose another --out", o->out);
    Tokenizer tokenizer = o->tokenizer ? load_tokenizer(o->tokenizer) : byte_tokenizer();
    if (o->decode) {
        add_chat_marks(&tokenizer); // as it gains them for a text with conversations
        for (long i = 0; i < o->argument_count; i++) print_pieces(&tokenizer, o->arguments[i]);
        return;
    }

    Reading reading = reading_for(o, &tokenizer);
    Bytes text = read_text(&reading, o->arguments, o->argument_count);
    if (reading.conversations) add_chat_marks(&tokenizer);
    if (trains) {
        tokenizer = train_tokenizer(text.data, text.size, o->vocab, reading.conversations);
        save_tokenizer(&tokenizer, at_path(o->out));
    } else {
        print_ids(&tokenizer, encode_and_free(&tokenizer, text));
    }
}
