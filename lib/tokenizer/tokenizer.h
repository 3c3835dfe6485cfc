// Text to ids: cut out the added tokens, split the rest into words, and merge the bytes of each word.
#pragma once
#include "vocabulary.h"

typedef struct {
    long start, length; // of a sequence's inputs; its targets lie one token later
} Window;

typedef struct {
    void *ids; // uint16_t where the vocabulary allows, else int32_t; release with free()
    long count;
    int id_bytes;

    // Only a text with conversations has the rest: see windows.h.
    bool *counts; // [count] the loss mask: whether each token counts in the loss
    Window *windows;
    long window_count;
    long passes; // 0, unless it is that many passes over a text, each shuffled already: see lib/run/lessons.h
} Tokens;

static int token_at(const Tokens *tokens, long index) {
    return tokens->id_bytes == 2 ? ((const uint16_t *)tokens->ids)[index] : ((const int32_t *)tokens->ids)[index];
}

// A word that was encoded before, with its ids, in 64 bytes. Most words of a text are a few thousand common ones.
typedef struct {
    unsigned char size, id_bytes;
    char word[30], ids[32];
} CachedWord;
enum { CACHED_WORDS = 1 << 16, ENCODED_AT_ONCE = 1 << 19 };

// One thread's state.
typedef struct {
    const Tokenizer *tokenizer;
    int id_bytes;
    bool has_chat_marks;
    Bytes chunk;  // a view of its part of the text
    long dropped; // the count of bytes that have no token
    Bytes ids, symbols;
    Heap merge_queue;
    CachedWord *cache;
    char padding[128]; // keeps threads off each other's cache lines
} Encoder;

// The caller has reserved the room.
static inline void emit_id(Encoder *encoder, int id) {
    char *end = encoder->ids.data + encoder->ids.size;
    if (encoder->id_bytes == 2) *(uint16_t *)end = id;
    else *(int32_t *)end = id;
    encoder->ids.size += encoder->id_bytes;
}

static void queue_merge(Encoder *encoder, const Symbol *symbols, long at) {
    long rank = lookup_get(&encoder->tokenizer->merge_ranks, pair_at(symbols, at));
    if (rank >= 0) heap_push(&encoder->merge_queue, (Ranked){rank, at});
}

// Applies the earliest merge, leftmost first, until none applies: n log n for n bytes.
static void merge_word(Encoder *encoder, const char *word, long size) {
    if (size > 1 << 20) { // merging takes up to 48 bytes of memory for each byte of a word
#pragma omp critical
        if (size > fmin(INT32_MAX, memory_limit() / 48))
            fail("the text has one word of %ld MB, too long to merge in memory; break it into lines", size / 1000000);
    }

    reserve(&encoder->symbols, size * sizeof(Symbol));
    Symbol *symbols = (Symbol *)encoder->symbols.data;
    int count = 0;
    for (long i = 0; i < size; i++) {
        bool is_escape = encoder->has_chat_marks && i > 0 && i + 1 < size && !memcmp(word + i - 1, ESCAPED_MARK, 3);
        int id = encoder->tokenizer->byte_ids[(unsigned char)word[i]];
        if (is_escape) continue;
        if (id < 0) encoder->dropped++;
        else {
            symbols[count] = (Symbol){id, count - 1, count + 1};
            count++;
        }
    }
    if (!count) return;
    symbols[count - 1].next = -1;

    for (int at = 0; at < count; at++) queue_merge(encoder, symbols, at);
    while (encoder->merge_queue.count) {
        Ranked next = heap_pop(&encoder->merge_queue);
        Merge merge = encoder->tokenizer->merges[next.rank];
        if (pair_at(symbols, next.value) != pair_key(merge.left, merge.right)) continue; // a neighbour merged first
        join_with_next(symbols, next.value, merge.result);
        queue_merge(encoder, symbols, symbols[next.value].previous);
        queue_merge(encoder, symbols, next.value);
    }
    for (int at = 0; at >= 0; at = symbols[at].next) emit_id(encoder, symbols[at].id);
}

static void encode_word(Encoder *encoder, const char *word, long size) {
    CachedWord *cached = &encoder->cache[checksum(0, word, size) % CACHED_WORDS];
    long start = encoder->ids.size, dropped = encoder->dropped;
    char *ids = encoder->ids.data + start;
    if (cached->size == size && !memcmp(cached->word, word, size)) {
        memcpy(ids, cached->ids, sizeof cached->ids); // a fixed size copies faster
        encoder->ids.size += cached->id_bytes;
        return;
    }

    merge_word(encoder, word, size);
    long id_bytes = encoder->ids.size - start;
    if (size > COUNT(cached->word) || id_bytes > COUNT(cached->ids)) return;
    if (encoder->dropped > dropped) return; // from the cache, its dropped bytes would not be counted again
    cached->size = size;
    cached->id_bytes = id_bytes;
    memcpy(cached->word, word, size);
    memcpy(cached->ids, ids, id_bytes);
}

// Encodes text that has no added tokens. Without merges it can go byte by byte, unless it has an ESCAPED_MARK. That
// always lies within one word, and merge_word takes its extra byte out.
static void encode_plain(Encoder *encoder, const char *text, long size) {
    const Tokenizer *tokenizer = encoder->tokenizer;
    bool by_words = tokenizer->merge_count || (encoder->has_chat_marks && memmem(text, size, ESCAPED_MARK, 3));
    for (long at = 0, length; at < size; at += length) {
        int id = tokenizer->byte_ids[(unsigned char)text[at]];
        length = by_words ? word_length(text + at, size - at, tokenizer->single_digits) : 1;
        if (length > 1) encode_word(encoder, text + at, length);
        else if (id >= 0) emit_id(encoder, id);
        else encoder->dropped++;
    }
}

// The longest added token of `pass` at the start of `text`, or -1.
static int added_token_at(const Tokenizer *tokenizer, const char *text, long size, int pass) {
    int found = -1;
    for (long i = 0, longest = 0; i < tokenizer->added_count; i++) {
        int id = tokenizer->added[i];
        Bytes piece = tokenizer->pieces[id];
        bool fits = piece.size > longest && piece.size <= size && !memcmp(text, piece.data, piece.size);
        if (!fits || added_pass(tokenizer, id) != pass) continue;
        found = id;
        longest = piece.size;
    }
    return found;
}

// Finds the added tokens of `pass`. The text between them goes to the next pass, and after the last to encode_plain.
static void encode_chunk(Encoder *encoder, const char *text, long size, int pass) {
    for (long start = 0, end; start < size;) {
        int id = -1;
        for (end = start; end < size; end++) {
            unsigned char first = text[end], second = end + 1 < size ? text[end + 1] : first;
            if (!(encoder->tokenizer->openings[first][second] & 1 << pass)) continue;
            id = added_token_at(encoder->tokenizer, text + end, size - end, pass);
            if (id >= 0) break;
        }

        if (pass == 0) encode_chunk(encoder, text + start, end - start, 1);
        else encode_plain(encoder, text + start, end - start);
        if (id < 0) return;
        emit_id(encoder, id);
        start = end + encoder->tokenizer->pieces[id].size;
    }
}

// Whether cutting the text before byte `at` changes no id: the cut is between words, and inside no added token.
static bool is_safe_cut(const Tokenizer *tokenizer, const char *text, long size, long at) {
    bool between_words =
        tokenizer->merge_count ? is_word_border(text, size, at) : !memchr(text + at - 1, ESCAPED_MARK[1], 2);
    if (!between_words) return false;
    for (long i = 0; i < tokenizer->added_count; i++) {
        Bytes piece = tokenizer->pieces[tokenizer->added[i]];
        for (long start = MAX(at - piece.size + 1, 0); start < at && start + piece.size <= size; start++)
            if (!memcmp(text + start, piece.data, piece.size)) return false;
    }
    return true;
}

// Each round gives every thread a chunk. The text shrinks as the ids grow, so both are never whole at once.
static Tokens encode_and_free(const Tokenizer *tokenizer, Bytes whole) {
    SCOPED char *text = whole.data;
    long size = whole.size, dropped = 0;
    unpack_unicode();
    long not_nfc = tokenizer->wants_nfc ? first_possible_nfc_change(text, size) : -1;
    if (not_nfc >= 0)
        notice("the tokenizer expects NFC (uconv -x nfc), so from byte %ld other tools may give other ids", not_nfc);

    long threads = MIN(thread_count(), size / ENCODED_AT_ONCE + 1);
    int id_bytes = tokenizer->size <= 1 << 16 ? 2 : 4;
    SCOPED Encoder *encoders = allocate(threads, sizeof(Encoder));
    Encoder *end = encoders + threads;
    for (Encoder *encoder = encoders; encoder < end; encoder++)
        *encoder = (Encoder){tokenizer, id_bytes, id_of_added(tokenizer, TURN_START) >= 0,
                             .cache = allocate_pages(CACHED_WORDS * sizeof(CachedWord))};

    Bytes ids = {0};
    Meter meter = start_meter("tokenizing");
    for (long done = 0; done < size;) {
        show_meter(&meter, 1 - (double)(size - done) / whole.size);
        for (Encoder *encoder = encoders; encoder < end; encoder++) {
            long start = done;
            done = MIN(size, start + ENCODED_AT_ONCE);
            while (done < size && !is_safe_cut(tokenizer, text, size, done)) done++;
            encoder->chunk = (Bytes){text + start, done - start};
            encoder->ids.size = 0;
            reserve(&encoder->ids, (done - start) * id_bytes + sizeof(CachedWord));
        }
#pragma omp parallel for if (threads > 1)
        for (Encoder *encoder = encoders; encoder < end; encoder++)
            encode_chunk(encoder, encoder->chunk.data, encoder->chunk.size, 0);
        for (Encoder *encoder = encoders; encoder < end; encoder++) append_bytes(&ids, encoder->ids);

        if (done >= size / 4) { // the encoded text is freed a quarter at a time, so that all the moves cost O(size)
            size -= done;
            memmove(text, text + done, size);
            text = reallocate(text, size, 1);
            done = 0;
        }
    }

    for (Encoder *encoder = encoders; encoder < end; encoder++) {
        dropped += encoder->dropped;
        free(encoder->ids.data);
        free(encoder->symbols.data);
        free(encoder->merge_queue.items);
        free_pages(encoder->cache, CACHED_WORDS * sizeof(CachedWord));
    }
    close_line();
    if (dropped) notice("left out %s that the tokenizer has no token for", count_with("byte", dropped));
    return (Tokens){reallocate(ids.data, ids.size, 1), ids.size / id_bytes, id_bytes};
}
