// Setting a part of a text aside, to measure a model on what it has not seen.
#pragma once
#include "../base/containers.h"
#include "../base/utf8.h"
#include "documents.h"

static void shrink_to(Bytes *text, long size) {
    text->data[size] = 0;
    *text = (Bytes){reallocate(text->data, size + 1, 1), size, size + 1};
}

// --split end: moves out every tenth document where there are twenty or more, else the last tenth of the bytes. Of a
// few conversations, it moves the last.
static Bytes split_end(Bytes *text, bool conversations) {
    Bytes held_out = {0};
    char *data = text->data;
    long size = text->size, documents = 0, kept = 0;
    for (long at = 0; at < size && documents < 20; documents++) at = document_end(data, size, at) + END_OF_TEXT_SIZE;
    bool by_documents = documents == 20 || conversations;
    if (!by_documents) {
        kept = character_start(data, size - size / 10);
        kept = MIN(kept, document_end(data, size, MAX(kept - END_OF_TEXT_SIZE + 1, 0))); // nor inside a marker
        append(&held_out, data + kept, size - kept);
    }

    for (long at = 0, end, number = 1; by_documents && at <= size; at = end + END_OF_TEXT_SIZE, number++) {
        end = document_end(data, size, at);
        long start = at ? at - END_OF_TEXT_SIZE : 0; // with the marker before it
        if (number % MIN(10, documents) == 0) append_document(&held_out, data + at, end - at);
        else {
            memmove(data + kept, data + start, end - start);
            kept += end - start;
        }
    }
    shrink_to(text, kept);
    return held_out;
}

// A walk over a text in units: a small document or a conversation whole, and a large one in pieces. Where a piece ends
// follows from its lines, not from its place, so two copies of a passage are cut alike.
typedef struct {
    const Bytes *text;
    long whole;      // the bytes that sizes are relative to
    long start, end; // of the unit
    long document, document_end;
    uint64_t hash;
} Unit;

static bool next_unit(Unit *u) {
    const char *data = u->text->data;
    long piece = MAX(512, MIN(4096, u->whole / 400));
    u->start = u->end;
    if (u->start >= u->document_end) {
        u->start = u->document = u->hash ? u->end + END_OF_TEXT_SIZE : 0;
        if (u->start >= u->text->size) return false;
        u->document_end = document_end(data, u->text->size, u->start);
    }

    bool small = u->document_end - u->document <= MAX(2 * piece, u->whole / 200);
    u->end = small || starts_with(data + u->document, TURN_START) ? u->document_end : u->start;
    for (bool cut = false; !cut && u->end < u->document_end;) {
        long room = MIN(u->document_end - u->end, piece);
        const char *line = data + u->end, *line_end = memchr(line, '\n', room);
        u->end = line_end ? line_end + 1 - data : MAX(u->end + 1, character_start(data, u->end + room));
        long size = data + u->end - line, taken = u->end - u->start;
        cut = taken > 4 * piece || (taken > piece / 4 && (long)(checksum(0, line, size) % piece) < size);
    }
    u->hash = checksum(1, data + u->start, u->end - u->start) | 1;
    return true;
}

// Pieces of one document join without a marker. `last` is the document that the text's end came from.
static void append_unit(Bytes *text, long *last, const Unit *u) {
    bool marked = text->size && *last != u->document && u->end > u->start;
    if (text->data != u->text->data) reserve(text, END_OF_TEXT_SIZE + u->end - u->start);
    if (marked) memcpy(text->data + text->size, END_OF_TEXT, END_OF_TEXT_SIZE);
    text->size += marked * END_OF_TEXT_SIZE;
    memmove(text->data + text->size, u->text->data + u->start, u->end - u->start);
    text->size += u->end - u->start;
    *last = u->document;
}

// --split spread: moves out a tenth of the text, or 2 MB of a large one, in units from all over it. Their copies are
// dropped. Only half of all units may be chosen, so that a text of many copies keeps some.
static Bytes split_spread(Bytes *text, bool conversations) {
    SCOPED Lookup chosen = {0};
    double share = fmin(0.1, 2e6 / (double)text->size), taken = 0;
    for (Unit u = {text, text->size}; next_unit(&u);) {
        bool is_copy = lookup_get(&chosen, u.hash) >= 0, is_due = taken < share * (double)u.start;
        if (is_copy || (is_due && u.hash & 2)) taken += (double)(u.end - u.start + END_OF_TEXT_SIZE);
        if (!is_copy && is_due && u.hash & 2) lookup_set(&chosen, u.hash, 0);
    }
    if (!chosen.count || taken > (double)text->size * 0.8) return split_end(text, conversations);

    Bytes held_out = {0}, kept = {text->data};
    long last_kept = -1, last_held = -1;
    for (Unit u = {text, text->size}; next_unit(&u);) {
        long seen = lookup_get(&chosen, u.hash);
        if (seen < 1) append_unit(seen ? &kept : &held_out, seen ? &last_kept : &last_held, &u);
        if (!seen) lookup_set(&chosen, u.hash, 1);
    }
    append(&held_out, "", 0);
    shrink_to(text, kept.size);
    return held_out;
}

// --text-share: keeps that share of the text, in units from all over it.
static void thin_text(Bytes *text, double share) {
    Bytes kept = {text->data};
    long last = -1;
    for (Unit u = {text, (long)(share * (double)text->size)}; next_unit(&u);)
        if ((double)kept.size <= share * (double)u.start) append_unit(&kept, &last, &u);
    shrink_to(text, kept.size);
}

// Says where --split end gives a loss that would mislead.
static void notice_poor_split(const Bytes *text, const Bytes *held_out) {
    if (!held_out->size) return;
    long whole = text->size + held_out->size;
    double share = 100.0 * held_out->size / whole, sampled = 0, repeated = 0;
    if (share < 4 || share > 25) notice("%.1f%% of the text is held out, not a tenth; try --split spread", share);

    SCOPED Lookup sizes = {0};
    for (Unit u = {held_out, whole}; sizes.count < 10000 && next_unit(&u);) {
        if (lookup_get(&sizes, u.hash) < 0) sampled += (double)(u.end - u.start);
        lookup_set(&sizes, u.hash, u.end - u.start);
    }
    for (Unit u = {text, whole}; next_unit(&u);)
        if (lookup_get(&sizes, u.hash) > 0) {
            repeated += u.end - u.start;
            lookup_set(&sizes, u.hash, 0);
        }
    if (repeated > 0.2 * sampled)
        notice("%.0f%% of the held-out text repeats the training text; try --split spread", 100 * repeated / sampled);
}
