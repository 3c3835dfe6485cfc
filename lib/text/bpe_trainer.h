// Trains a byte-level BPE: again and again, the most frequent pair of neighbouring tokens becomes a new token.
// Each distinct word is held once, and each pair knows its places, so a merge costs only as much as it changes.
#pragma once
#include "vocabulary.h"

enum { LONGEST_PIECE = 512, MOST_SYMBOLS = 1 << 25 }; // these bound the file's size and the trainer's memory

typedef struct {
    long key, count, place_count;
    int *places; // the left symbols, in order; some have since been merged with others
} PairTally;

typedef struct {
    Symbol *symbols; // the distinct words, end to end
    long *weights;   // for each symbol, how often its word occurs
    PairTally *pairs;
    long symbol_count, pair_count;
    Lookup pair_indices;
} BpeTrainer;

// Adds (sign 1) or removes (sign -1) the pair that starts at symbol `at`, if there is one.
static void tally_pair(BpeTrainer *trainer, int at, int sign) {
    if (at < 0 || trainer->symbols[at].next < 0) return;
    uint64_t key = pair_key(trainer->symbols[at].id, trainer->symbols[trainer->symbols[at].next].id);
    long index = lookup_get(&trainer->pair_indices, key);
    if (index < 0) {
        index = PUSH(trainer->pairs, trainer->pair_count, (PairTally){.key = (long)key});
        lookup_set(&trainer->pair_indices, key, index);
    }

    PairTally *pair = &trainer->pairs[index];
    pair->count += sign * trainer->weights[at];
    if (sign > 0) PUSH(pair->places, pair->place_count, at);
}

// A word takes a slot, a view and a count, in arrays that double; each of its bytes a symbol, a weight and places.
static void require_room_to_learn(long text_size, long words, long symbols) {
    double bytes = (double)text_size + 130 * (double)words + 50 * (double)symbols;
    require_memory(bytes, "learning the vocabulary", "learn it from a part of the text, with `tokenize --vocab`");
}

// Where the next mark starts: <|endoftext|>, or with conversations any. `after` is where it ends.
static long next_mark(const char *text, long size, long at, bool conversations, long *after) {
    const char *mark = conversations ? memmem(text + at, size - at, "<|", 2) : NULL;
    long start = mark ? mark - text : document_end(text, size, at);
    const char *close = memchr(text + start, '>', MIN(size - start, END_OF_TEXT_SIZE));
    *after = close ? close + 1 - text : start + 2;
    return start;
}

static BpeTrainer count_words(const char *text, long size, bool conversations) {
    Meter meter = start_meter("counting words");
    SCOPED Lookup indices = {0};
    SCOPED Bytes *words = allocate(1, sizeof *words); // views into the text, whose capacities count them
    long distinct = 0, room = MOST_SYMBOLS, unseen = 0, seen = 0;
    for (long at = 0, after; at < size; at = after)
        for (long end = next_mark(text, size, at, conversations, &after), length; at < end; at += length) {
            length = word_length(text + at, end - at, false);
            if (++seen % (1 << 20) == 0) show_meter(&meter, (double)at / (double)size);
            if (length == 1) continue;

            uint64_t key;
            long index = lookup_string(&indices, words, text + at, length, &key), taken = MIN(length, room);
            if (index < 0) unseen += length - taken;
            if (index < 0 && taken) {
                index = PUSH(words, distinct, (Bytes){(char *)text + at, taken});
                lookup_set(&indices, key, index);
                room -= taken;
                if (distinct % (1 << 16) == 0) require_room_to_learn(size, distinct, MOST_SYMBOLS - room);
            }
            if (index >= 0) words[index].capacity++;
        }
    if (unseen) notice("the vocabulary is learned from the first %d MiB of distinct words", MOST_SYMBOLS >> 20);

    require_room_to_learn(size, distinct, MOST_SYMBOLS - room);
    BpeTrainer trainer = {.symbol_count = MOST_SYMBOLS - room};
    trainer.symbols = allocate(trainer.symbol_count, sizeof(Symbol));
    trainer.weights = allocate(trainer.symbol_count, sizeof(long));
    for (int word = 0, at = 0; word < distinct; word++)
        for (long i = 0, last = words[word].size - 1; i <= last; i++, at++) {
            trainer.symbols[at] = (Symbol){(unsigned char)words[word].data[i], i ? at - 1 : -1, i < last ? at + 1 : -1};
            trainer.weights[at] = words[word].capacity;
        }
    return trainer;
}

static void merge_everywhere(BpeTrainer *trainer, PairTally pair, Merge merge) {
    Symbol *symbols = trainer->symbols;
    for (long i = 0; i < pair.place_count; i++) {
        int at = pair.places[i], previous = symbols[at].previous, next = symbols[at].next;
        if (symbols[at].id != merge.left || next < 0 || symbols[next].id != merge.right) continue;
        tally_pair(trainer, previous, -1);
        tally_pair(trainer, at, -1);
        tally_pair(trainer, next, -1);
        join_with_next(symbols, at, merge.result);
        tally_pair(trainer, previous, 1);
        tally_pair(trainer, at, 1);
    }
}

// `vocab` counts all ids: the 256 bytes, <|endoftext|>, then one for each merge. Ties go to the pair with lower ids.
// For conversations, the last two are ChatML's marks.
static Tokenizer train_tokenizer(const char *text, long size, long vocab, bool conversations) {
    unpack_unicode();
    Tokenizer tokenizer = byte_tokenizer();
    BpeTrainer trainer = count_words(text, size, conversations);
    for (int at = 0; at < trainer.symbol_count; at++) tally_pair(&trainer, at, 1);

    Meter meter = start_meter("learning the vocabulary");
    SCOPED Heap best = {0}; // ranks are -count when queued; after that, a pair's count can only fall
    for (long queued = 0; tokenizer.size < vocab - 2 * conversations;) {
        for (; queued < trainer.pair_count; queued++)
            heap_push(&best, (Ranked){-trainer.pairs[queued].count, trainer.pairs[queued].key});
        if (!best.count) break;

        Ranked top = heap_pop(&best);
        PairTally pair = trainer.pairs[lookup_get(&trainer.pair_indices, top.value)];
        Merge merge = {(int)(pair.key >> 32), (int)(pair.key & INT32_MAX), (int)tokenizer.size};
        Bytes left = tokenizer.pieces[merge.left], right = tokenizer.pieces[merge.right];
        if (pair.count && pair.count != -top.rank) heap_push(&best, (Ranked){-pair.count, pair.key});
        if (!pair.count || pair.count != -top.rank || left.size + right.size > LONGEST_PIECE) continue;

        extend_token(&tokenizer, new_token(&tokenizer), left.data, left.size);
        extend_token(&tokenizer, merge.result, right.data, right.size);
        add_merge(&tokenizer, merge);
        merge_everywhere(&trainer, pair, merge);
        show_meter(&meter, log((double)tokenizer.size - 256) / log((double)vocab - 256)); // merges get ever rarer
    }

    if (conversations) add_chat_marks(&tokenizer);
    if (tokenizer.size < vocab) notice("the text supports only %ld ids, not the %ld asked for", tokenizer.size, vocab);
    for (long i = 0; i < trainer.pair_count; i++) free(trainer.pairs[i].places);
    free(trainer.symbols);
    free(trainer.weights);
    free(trainer.pairs);
    free(trainer.pair_indices.slots);
    close_line();
    return_freed_memory();
    return tokenizer;
}
