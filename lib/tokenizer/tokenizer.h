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

// One thread's state. A thread calls nothing that changes a global, such as format() or notice(): it notes what went
// wrong here, and that is reported when the threads have finished.
typedef struct {
    const Tokenizer *tokenizer;
    int id_bytes;
    bool has_chat_marks;
    long longest_word; // that there is memory to merge
    long start, end;   // its chunk of the text
    long dropped;      // the count of bytes that have no token
    long too_long;     // the size of a word that was longer than longest_word; else 0
    Bytes ids, symbols;
    Heap merge_queue;
    CachedWord *cache;
    char padding[128]; // keeps threads off each other's cache lines
} Encoder;

// The caller has reserved the room.
static inline void emit_id(Encoder *encoder, int id) {
    char *end = encoder->ids.data + encoder->ids.size;
    if (encoder->id_bytes == 2) *(uint16_t *)end = (uint16_t)id;
    else *(int32_t *)end = id;
    encoder->ids.size += encoder->id_bytes;
}

// The rank of the merge of symbol `at` with the next, or -1.
static long merge_rank(const Tokenizer *tokenizer, const Symbol *symbols, long at) {
    if (at < 0 || symbols[at].id < 0 || symbols[at].next < 0) return -1;
    return lookup_get(&tokenizer->merge_ranks, pair_key(symbols[at].id, symbols[symbols[at].next].id));
}

static void queue_merge(Encoder *encoder, const Symbol *symbols, long at) {
    long rank = merge_rank(encoder->tokenizer, symbols, at);
    if (rank >= 0) heap_push(&encoder->merge_queue, (Ranked){rank, at});
}

// Applies the earliest merge, leftmost first, until none applies: n log n for n bytes.
static void merge_word(Encoder *encoder, const char *word, long size) {
    if (size > encoder->longest_word) {
        encoder->too_long = size;
        return;
    }

    reserve(&encoder->symbols, size * (long)sizeof(Symbol));
    Symbol *symbols = (Symbol *)encoder->symbols.data;
    int count = 0;
    for (long i = 0; i < size; i++) {
        bool is_escape = encoder->has_chat_marks && i > 0 && i + 1 < size && !memcmp(word + i - 1, ESCAPED_MARK, 3);
        if (is_escape) continue;
        int id = encoder->tokenizer->byte_ids[(unsigned char)word[i]];
        if (id < 0) {
            encoder->dropped++;
            continue;
        }
        symbols[count] = (Symbol){id, count - 1, count + 1};
        count++;
    }
    if (!count) return;
    symbols[count - 1].next = -1;

    for (int at = 0; at < count; at++) queue_merge(encoder, symbols, at);
    while (encoder->merge_queue.count) {
        Ranked next = heap_pop(&encoder->merge_queue);
        if (merge_rank(encoder->tokenizer, symbols, next.value) != next.rank) continue; // a neighbour merged first
        join_with_next(symbols, (int)next.value, encoder->tokenizer->merges[next.rank].result);
        queue_merge(encoder, symbols, symbols[next.value].previous);
        queue_merge(encoder, symbols, next.value);
    }
    for (int at = 0; at >= 0; at = symbols[at].next) emit_id(encoder, symbols[at].id);
}

static void encode_word(Encoder *encoder, const char *word, long size) {
    CachedWord *cached = &encoder->cache[checksum(0, word, size) % CACHED_WORDS];
    char *ids = encoder->ids.data + encoder->ids.size;
    if (cached->size == size && !memcmp(cached->word, word, size)) {
        memcpy(ids, cached->ids, sizeof cached->ids); // a fixed size copies faster
        encoder->ids.size += cached->id_bytes;
        return;
    }

    long dropped = encoder->dropped;
    merge_word(encoder, word, size);
    long id_bytes = encoder->ids.data + encoder->ids.size - ids;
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
    for (long i = 0; i < tokenizer->added_count; i++) {
        int id = tokenizer->added[i];
        Bytes piece = tokenizer->pieces[id];
        bool fits = added_pass(tokenizer, id) == pass && piece.size <= size && !memcmp(text, piece.data, piece.size);
        if (fits && (found < 0 || piece.size > tokenizer->pieces[found].size)) found = id;
    }
    return found;
}

// Finds the added tokens of `pass`. The text between them goes to the next pass, and after the last to encode_plain.
static void encode_chunk(Encoder *encoder, const char *text, long size, int pass) {
    for (long start = 0, end; start < size;) {
        int id = -1;
        for (end = start; end < size; end++) {
            unsigned char first = text[end], second = end + 1 < size ? text[end + 1] : first;
            if (!(encoder->tokenizer->openings[first << 8 | second] & 1 << pass)) continue;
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
    if (tokenizer->merge_count && !is_word_border(text, size, at)) return false;
    if (!tokenizer->merge_count && memchr(text + at - 1, ESCAPED_MARK[1], 2)) return false;
    for (long i = 0; i < tokenizer->added_count; i++) {
        Bytes piece = tokenizer->pieces[tokenizer->added[i]];
        for (long start = MAX(at - piece.size + 1, 0); start < at && start + piece.size <= size; start++)
            if (!memcmp(text + start, piece.data, piece.size)) return false;
    }
    return true;
}

static long next_safe_cut(const Tokenizer *tokenizer, const char *text, long size, long at) {
    while (at < size && !is_safe_cut(tokenizer, text, size, at)) at++;
    return MIN(at, size);
}

// Merging takes up to 48 bytes of memory for each byte of a word. A small text need not ask how much there is.
static long longest_word_to_merge(long text_size) {
    return text_size <= 1 << 20 ? text_size : (long)fmin(INT32_MAX, memory_limit() / 48);
}

// Each round gives every thread a chunk. The text shrinks as the ids grow, so both are never whole at once.
static Tokens encode_and_free(const Tokenizer *tokenizer, Bytes *whole) {
    SCOPED char *text = whole->data;
    long size = whole->size, dropped = 0;
    *whole = (Bytes){0};
    unpack_unicode();
    long not_nfc = tokenizer->wants_nfc ? first_possible_nfc_change(text, size) : -1;
    if (not_nfc >= 0)
        notice("the tokenizer expects NFC (uconv -x nfc), so from byte %ld other tools may give other ids", not_nfc);

    long threads = MIN(thread_count(), size / ENCODED_AT_ONCE + 1);
    int id_bytes = tokenizer->size <= 1 << 16 ? 2 : 4;
    long longest_word = longest_word_to_merge(size);
    SCOPED Encoder *encoders = allocate(threads, sizeof(Encoder));
    for (long t = 0; t < threads; t++)
        encoders[t] = (Encoder){tokenizer, id_bytes, id_of_added(tokenizer, TURN_START) >= 0, longest_word,
                                .cache = allocate_pages(CACHED_WORDS * sizeof(CachedWord))};

    Bytes ids = {0};
    Meter meter = start_meter("tokenizing");
    for (long done = 0, whole_size = size; done < size;) {
        show_meter(&meter, 1 - (double)(size - done) / (double)whole_size);
        for (long t = 0; t < threads; t++) {
            encoders[t].start = done;
            done = next_safe_cut(tokenizer, text, size, done + ENCODED_AT_ONCE);
            encoders[t].end = done;
        }
#pragma omp parallel for if (threads > 1)
        for (long t = 0; t < threads; t++) {
            Encoder *encoder = &encoders[t];
            encoder->ids.size = 0;
            reserve(&encoder->ids, (encoder->end - encoder->start) * id_bytes + (long)sizeof(CachedWord));
            encode_chunk(encoder, text + encoder->start, encoder->end - encoder->start, 0);
        }
        for (long t = 0; t < threads; t++) {
            if (encoders[t].too_long)
                fail("the text has one word of %ld MB, too long to merge in memory; break it into lines",
                     encoders[t].too_long / 1000000);
            append(&ids, encoders[t].ids.data, encoders[t].ids.size);
        }
        if (done >= size / 4) { // the encoded text is freed a quarter at a time, so that all the moves cost O(size)
            size -= done;
            memmove(text, text + done, size);
            text = reallocate(text, size, 1);
            done = 0;
        }
    }

    for (Encoder *encoder = encoders; encoder < encoders + threads; encoder++) {
        dropped += encoder->dropped;
        free(encoder->ids.data);
        free(encoder->symbols.data);
        free(encoder->merge_queue.items);
        free_pages(encoder->cache, CACHED_WORDS * sizeof(CachedWord));
    }
    close_line();
    if (dropped) notice("left out %ld byte%s that the tokenizer has no token for", dropped, dropped == 1 ? "" : "s");
    return (Tokens){reallocate(ids.data, ids.size, 1), ids.size / id_bytes, id_bytes};
}
