// Trains a byte-level BPE: again and again, the most frequent pair of neighbouring tokens becomes a new token.
// Each distinct word is held once, and each pair knows its places, so a merge costs only as much as it changes.
#pragma once
#include "vocabulary.h"

enum { LONGEST_PIECE = 512, MOST_SYMBOLS = 1 << 25 }; // these bound the file's size and the trainer's memory

typedef struct {
    long key;   // pair_key(left, right)
    long count; // how often the pair occurs in the text
    long place_count;
    int *places; // the indices of its left symbols; some may since have been merged into other tokens
} PairTally;

typedef struct {
    Symbol *symbols; // the distinct words, end to end
    long *weights;   // for each symbol, how often its word occurs
    PairTally *pairs;
    long pair_count;
    Lookup pair_indices;
} BpeTrainer;

// Adds (sign 1) or removes (sign -1) the pair that starts at symbol `at`, if there is one.
static void tally_pair(BpeTrainer *trainer, int at, int sign) {
    long key = pair_at(trainer->symbols, at);
    if (key < 0) return;
    long index = lookup_get(&trainer->pair_indices, key);
    if (index < 0) {
        index = PUSH(trainer->pairs, trainer->pair_count, (PairTally){key});
        lookup_set(&trainer->pair_indices, key, index);
    }

    PairTally *pair = &trainer->pairs[index];
    pair->count += sign * trainer->weights[at];
    if (sign > 0) PUSH(pair->places, pair->place_count, at);
}

// Special tokens are no part of any word. Returns where the next one starts, and puts its end in `after`. In
// conversations, whatever starts with "<|" is taken for one; in other text, only <|endoftext|> is.
static long next_mark(const char *text, long size, long at, bool conversations, long *after) {
    const char *mark = conversations ? memmem(text + at, size - at, "<|", 2) : NULL;
    long start = mark ? mark - text : document_end(text, size, at);
    const char *close = memchr(text + start, '>', MIN(size - start, END_OF_TEXT_SIZE));
    *after = close ? close + 1 - text : start + 2;
    return start;
}

// The distinct words of a text, up to MOST_SYMBOLS bytes of them.
typedef struct {
    Bytes *words; // views into the text
    long *counts; // how often each occurs
    long size;
    long bytes; // of all the words
    Lookup indices;
} WordCounts;

static void count_word(WordCounts *counted, const char *word, long length) {
    uint64_t key;
    long index = lookup_string(&counted->indices, counted->words, word, length, &key);
    if (index < 0) {
        long kept = MIN(length, MOST_SYMBOLS - counted->bytes);
        if (!kept) return;

        index = PUSH(counted->words, counted->size, (Bytes){(char *)word, kept});
        counted->counts = grow_array(counted->counts, index, sizeof(long));
        counted->counts[index] = 0;
        counted->bytes += kept;
        lookup_set(&counted->indices, key, index);
    }
    counted->counts[index]++;
}

// Each distinct word takes about 130 bytes in WordCounts, and each of its bytes about 50 in BpeTrainer.
static void require_room_to_learn(long text_size, const WordCounts *counted) {
    require_memory(text_size + 130 * counted->size + 50 * counted->bytes, "learning the vocabulary",
                   "learn it from a part of the text, with `tokenize --vocab`");
}

static WordCounts count_words(const char *text, long size, bool conversations) {
    Meter meter = start_meter("counting words");
    WordCounts counted = {allocate(1, sizeof(Bytes)), allocate(1, sizeof(long))};
    for (long at = 0, next_check = 0, after_mark; at < size; at = after_mark)
        for (long end = next_mark(text, size, at, conversations, &after_mark); at < end;) {
            long length = word_length(text + at, end - at, false);
            if (length > 1) count_word(&counted, text + at, length); // one byte holds no pair
            at += length;
            if (at < next_check) continue;

            next_check = at + (1 << 20);
            show_meter(&meter, (double)at / size);
            require_room_to_learn(size, &counted);
        }

    require_room_to_learn(size, &counted);
    if (counted.bytes == MOST_SYMBOLS)
        notice("the vocabulary is learned from the first %d MiB of distinct words", MOST_SYMBOLS >> 20);
    free(counted.indices.slots);
    return counted;
}

// Makes each word a linked list of its bytes, and counts the pairs. Frees `counted`.
static BpeTrainer start_trainer(WordCounts counted) {
    BpeTrainer trainer = {allocate(counted.bytes, sizeof(Symbol)), allocate(counted.bytes, sizeof(long))};
    int at = 0;
    for (long w = 0; w < counted.size; w++) {
        Bytes word = counted.words[w];
        for (long i = 0; i < word.size; i++, at++) {
            trainer.symbols[at] = (Symbol){(unsigned char)word.data[i], i ? at - 1 : -1, at + 1};
            trainer.weights[at] = counted.counts[w];
        }
        trainer.symbols[at - 1].next = -1;
    }
    free(counted.words);
    free(counted.counts);
    for (at = 0; at < counted.bytes; at++) tally_pair(&trainer, at, 1);
    return trainer;
}

// At each place of the pair, the three pairs that touch its symbols give way to the two that touch the merged one.
static void merge_everywhere(BpeTrainer *trainer, PairTally pair, int new_id) {
    Symbol *symbols = trainer->symbols;
    for (long i = 0; i < pair.place_count; i++) {
        int soon = pair.places[MIN(i + 16, pair.place_count - 1)]; // places lie far apart
        __builtin_prefetch(symbols + soon);
        __builtin_prefetch(trainer->weights + soon);

        int at = pair.places[i], previous = symbols[at].previous, next = symbols[at].next;
        if (pair_at(symbols, at) != pair.key) continue;
        tally_pair(trainer, previous, -1);
        tally_pair(trainer, at, -1);
        tally_pair(trainer, next, -1);
        join_with_next(symbols, at, new_id);
        tally_pair(trainer, previous, 1);
        tally_pair(trainer, at, 1);
    }
}

// `vocab` counts all ids: the 256 bytes, <|endoftext|>, then one for each merge. Ties go to the pair with lower ids.
// For conversations, the last two are ChatML's marks.
static Tokenizer train_tokenizer(const char *text, long size, long vocab, bool conversations) {
    unpack_unicode();
    Tokenizer tokenizer = byte_tokenizer();
    BpeTrainer trainer = start_trainer(count_words(text, size, conversations));

    Meter meter = start_meter("learning the vocabulary");
    // The heap gives the most frequent pair first: a pair's rank is minus the count that it had when it was queued. Its
    // count can only fall after that, so a pair that comes out with a stale rank is simply queued again.
    SCOPED Heap best = {0};
    long queued = 0, size_before_marks = conversations ? vocab - 2 : vocab;
    while (tokenizer.size < size_before_marks) {
        for (; queued < trainer.pair_count; queued++)
            heap_push(&best, (Ranked){-trainer.pairs[queued].count, trainer.pairs[queued].key});
        if (!best.count) break;

        Ranked top = heap_pop(&best);
        PairTally pair = trainer.pairs[lookup_get(&trainer.pair_indices, top.value)];
        if (!pair.count) continue;
        if (pair.count != -top.rank) {
            heap_push(&best, (Ranked){-pair.count, pair.key});
            continue;
        }

        Merge merge = {pair.key >> 32, pair.key & INT32_MAX, tokenizer.size};
        Bytes left = tokenizer.pieces[merge.left], right = tokenizer.pieces[merge.right];
        if (left.size + right.size > LONGEST_PIECE) continue;
        extend_token(&tokenizer, new_token(&tokenizer), left.data, left.size);
        extend_token(&tokenizer, merge.result, right.data, right.size);
        add_merge(&tokenizer, merge);
        merge_everywhere(&trainer, pair, merge.result);
        show_meter(&meter, log(tokenizer.size - 256) / log(vocab - 256)); // merges get ever rarer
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
