// Which tokens of a text count in the loss, and the windows that a model sees them in.
#pragma once
#include "tokenizer.h"

// In a conversation, only the assistant's turns count, each with its end mark. Other documents count whole.
static void mark_replies(Tokens *text, const Tokenizer *tokenizer) {
    Bytes header = bytes_of("assistant\n");
    int turn_start = id_of_added(tokenizer, TURN_START), turn_end = id_of_added(tokenizer, TURN_END);
    bool in_conversation = false;
    bool in_reply = false; // the turn's bytes have matched the header so far
    long turn_bytes = 0;   // how many it has had
    text->counts = allocate(text->count, sizeof(bool));
    for (long i = 0; i < text->count; i++) {
        int id = token_at(text, i);
        bool starts_document = i == 0 || token_at(text, i - 1) == tokenizer->end_of_text;
        if (starts_document) in_conversation = id == turn_start;

        Bytes piece = tokenizer->pieces[id];
        for (long j = 0; j < piece.size; j++, turn_bytes++)
            if (turn_bytes < header.size && piece.data[j] != header.data[turn_bytes]) in_reply = false;
        text->counts[i] = !in_conversation || (in_reply && turn_bytes > header.size);

        if (id == turn_end) in_reply = false;
        if (id == turn_start) {
            in_reply = true;
            turn_bytes = 0;
        }
    }
}

// Gives each document windows of its own, the first from its start, and leaves out those in which nothing counts.
// Returns how many conversations needed several. Call mark_replies first.
static long cut_conversations(Tokens *text, const Tokenizer *tokenizer, long context) {
    int turn_start = id_of_added(tokenizer, TURN_START);
    long cuts = 0;
    for (long start = 0, end = 0; start < text->count - 1; start = ++end) {
        while (end < text->count - 1 && token_at(text, end) != tokenizer->end_of_text) end++;
        long last = end; // the document's last token that counts
        while (last > start && !text->counts[last]) last--;
        if (last - start > context && token_at(text, start) == turn_start) cuts++;
        for (; start < last; start += context) {
            Window window = {start, MIN(context, last - start)};
            if (memchr(text->counts + start + 1, true, window.length)) PUSH(text->windows, text->window_count, window);
        }
    }
    return cuts;
}

// The least context that cuts no conversation: each then fits in one window, up to the end of its last reply. Other
// documents may be cut anywhere, and are not measured. Call mark_replies first.
static long context_for_conversations(const Tokens *text, const Tokenizer *tokenizer) {
    int turn_start = id_of_added(tokenizer, TURN_START);
    long longest = 0, start = 0;
    for (long i = 0; i < text->count; i++) {
        if (text->counts[i] && token_at(text, start) == turn_start) longest = MAX(longest, i - start);
        if (token_at(text, i) == tokenizer->end_of_text) start = i + 1;
    }
    return longest;
}

// `enough` is what context_for_conversations gives.
static void notice_cuts(long count, long context, long enough) {
    if (count)
        notice("%ld conversations are longer than the context of %ld and are cut in parts, which can part a reply "
               "from its question; --context %ld would do",
               count, context, enough);
}

// Where a training sequence starts, `fraction` of the way through the text.
static long sequence_start(const Tokens *text, double fraction, long length) {
    if (text->counts) return text->windows[(long)(fraction * text->window_count)].start;
    return fraction * (text->count - length);
}

// The token after this one; -1 if it does not count, or the text ends.
static int target_at(const Tokens *text, long i) {
    return i + 1 < text->count && (!text->counts || text->counts[i + 1]) ? token_at(text, i + 1) : -1;
}
