// Text to ids: cut out the added tokens, split the rest into words, and merge the bytes of each word.
#pragma once
#include "vocabulary.h"

typedef struct {
    long start, length; // its targets are one later
} Window;

typedef struct {
    void *ids; // uint16_t where the vocabulary allows, else int32_t; release with free()
    long count;
    int id_bytes;
    bool *counts; // in the loss. Only a text with conversations has these and the windows: see windows.h
    Window *windows;
    long window_count;
} Tokens;

static int token_at(const Tokens *tokens, long index) {
    return tokens->id_bytes == 2 ? ((const uint16_t *)tokens->ids)[index] : ((const int32_t *)tokens->ids)[index];
}

// A word seen before, in one cache line. Most words of a text are a few thousand common ones.
typedef struct {
    unsigned char size, id_bytes;
    char word[30], ids[32];
} KnownWord;
enum { KNOWN_WORDS = 1 << 16, ENCODED_AT_ONCE = 1 << 19 };

// One thread's state.
typedef struct {
    const Tokenizer *tokenizer;
    int id_bytes;
    bool has_marks;
    long start, end, dropped; // its stretch of the text; bytes without a token
    Bytes ids, symbols;
    Heap merges_due;
    KnownWord *known;
    char apart[128]; // keeps threads off each other's cache lines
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
    if (rank >= 0) heap_push(&encoder->merges_due, (Ranked){rank, at});
}

// Applies the earliest merge, leftmost first, until none applies: n log n for n bytes.
static void merge_word(Encoder *encoder, const char *word, long size) {
    if (size > 1 << 20 && (size > INT32_MAX || 48 * (double)size > memory_limit()))
        fail("the text has one word of %ld MB, too long to merge in memory; break it into lines", size / 1000000);

    reserve(&encoder->symbols, size * (long)sizeof(Symbol));
    Symbol *symbols = (Symbol *)encoder->symbols.data;
    int count = 0;
    for (long i = 0; i < size; i++) {
        if (encoder->has_marks && i && i + 1 < size && !memcmp(word + i - 1, DISARMED, 3)) continue;
        int id = encoder->tokenizer->byte_ids[(unsigned char)word[i]];
        symbols[count] = (Symbol){id, count - 1, count + 1};
        count += id >= 0;
        encoder->dropped += id < 0;
    }
    if (!count) return;
    symbols[count - 1].next = -1;

    for (int at = 0; at < count; at++) queue_merge(encoder, symbols, at);
    while (encoder->merges_due.count) {
        Ranked due = heap_pop(&encoder->merges_due);
        if (merge_rank(encoder->tokenizer, symbols, due.value) != due.rank) continue; // a neighbour merged first
        join_with_next(symbols, (int)due.value, encoder->tokenizer->merges[due.rank].result);
        queue_merge(encoder, symbols, symbols[due.value].previous);
        queue_merge(encoder, symbols, due.value);
    }
    for (int at = 0; at >= 0; at = symbols[at].next) emit_id(encoder, symbols[at].id);
}

static void encode_word(Encoder *encoder, const char *word, long size) {
    KnownWord *known = &encoder->known[checksum(0, word, size) % KNOWN_WORDS];
    char *ids = encoder->ids.data + encoder->ids.size;
    if (known->size == size && !memcmp(known->word, word, size)) {
        memcpy(ids, known->ids, sizeof known->ids); // a fixed size copies faster
        encoder->ids.size += known->id_bytes;
        return;
    }

    long dropped = encoder->dropped;
    merge_word(encoder, word, size);
    long id_bytes = encoder->ids.data + encoder->ids.size - ids;
    if (size > COUNT(known->word) || id_bytes > COUNT(known->ids) || encoder->dropped > dropped) return;
    known->size = size;
    known->id_bytes = id_bytes;
    memcpy(known->word, word, size);
    memcpy(known->ids, ids, id_bytes);
}

// Text without added tokens. DISARMED always lies within one word, so merge_word takes its extra byte out.
static void encode_plain(Encoder *encoder, const char *text, long size) {
    const Tokenizer *tokenizer = encoder->tokenizer;
    bool by_words = tokenizer->merge_count || (encoder->has_marks && memmem(text, size, DISARMED, 3));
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

// Cuts out the added tokens of `pass`, and hands what lies between them on.
static void encode_stretch(Encoder *encoder, const char *text, long size, int pass) {
    for (long start = 0, end; start < size;) {
        int id = -1;
        for (end = start; end < size; end++) {
            int opening = (unsigned char)text[end] << 8 | (unsigned char)text[end + (end + 1 < size)];
            if (!(encoder->tokenizer->openings[opening] & 1 << pass)) continue;
            id = added_token_at(encoder->tokenizer, text + end, size - end, pass);
            if (id >= 0) break;
        }

        if (pass == 0) encode_stretch(encoder, text + start, end - start, 1);
        else encode_plain(encoder, text + start, end - start);
        if (id < 0) return;
        emit_id(encoder, id);
        start = end + encoder->tokenizer->pieces[id].size;
    }
}

// The first place from `at` on where cutting the text changes no id: between words, and inside no added token.
static long next_safe_cut(const Tokenizer *tokenizer, const char *text, long size, long at) {
    for (; at < size; at++) {
        bool safe = tokenizer->merge_count ? is_word_border(text, size, at) : !memchr(text + at - 1, DISARMED[1], 2);
        for (long i = 0; safe && i < tokenizer->added_count; i++) {
            Bytes piece = tokenizer->pieces[tokenizer->added[i]];
            for (long start = MAX(at - piece.size + 1, 0); start < at && start + piece.size <= size; start++)
                safe = safe && memcmp(text + start, piece.data, piece.size) != 0;
        }
        if (safe) return at;
    }
    return size;
}

// Each round gives every thread a stretch. The text shrinks as the ids grow, so both are never whole at once.
static Tokens encode_and_free(const Tokenizer *tokenizer, Bytes *whole) {
    SCOPED char *text = whole->data;
    long size = whole->size, dropped = 0;
    *whole = (Bytes){0};
    unpack_unicode();
    long doubt = tokenizer->wants_nfc ? first_doubt_of_nfc(text, size) : -1;
    if (doubt >= 0)
        notice("the tokenizer expects NFC (uconv -x nfc), so from byte %ld other tools may give other ids", doubt);

    long threads = MIN(thread_count(), size / ENCODED_AT_ONCE + 1);
    int id_bytes = tokenizer->size <= 1 << 16 ? 2 : 4;
    SCOPED Encoder *encoders = allocate(threads, sizeof(Encoder));
    for (long t = 0; t < threads; t++)
        encoders[t] = (Encoder){tokenizer, id_bytes, id_of_added(tokenizer, TURN_START) >= 0,
                                .known = allocate_pages(KNOWN_WORDS * sizeof(KnownWord))};

    Bytes ids = {0};
    Meter meter = start_meter("tokenizing");
    for (long done = 0, whole_size = size; done < size;) {
        show_meter(&meter, 1 - (double)(size - done) / (double)whole_size);
        for (long t = 0; t < threads; t++) {
            encoders[t].start = done;
            encoders[t].end = done = next_safe_cut(tokenizer, text, size, done + ENCODED_AT_ONCE);
        }
#pragma omp parallel for if (threads > 1)
        for (long t = 0; t < threads; t++) {
            Encoder *encoder = &encoders[t];
            encoder->ids.size = 0;
            reserve(&encoder->ids, (encoder->end - encoder->start) * id_bytes + (long)sizeof(KnownWord));
            encode_stretch(encoder, text + encoder->start, encoder->end - encoder->start, 0);
        }
        for (long t = 0; t < threads; t++) append(&ids, encoders[t].ids.data, encoders[t].ids.size);
        if (done >= size / 4) { // drops a quarter at a time, so that all the moves cost O(size)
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
        free(encoder->merges_due.items);
        free_pages(encoder->known, KNOWN_WORDS * sizeof(KnownWord));
    }
    close_line();
    if (dropped) notice("left out %ld byte%s that the tokenizer has no token for", dropped, dropped == 1 ? "" : "s");
    return (Tokens){reallocate(ids.data, ids.size, 1), ids.size / id_bytes, id_bytes};
}
