// Walks through a text in passages, which are what --split spread and --text-share choose among. A small document or a
// conversation is one passage, and a large document is several. Where a passage ends depends on what its lines say, not
// on where they are (content-defined chunking), so two copies of the same text are cut at the same places.
#pragma once
#include "../base/utf8.h"
#include "../formats/documents.h"

// Start with {text, scale}, and call next_passage.
typedef struct {
    const Bytes *text;
    long scale; // a passage is about a 400th of this many bytes, within limits
    long start, end;
    long document, document_end; // where the document that holds it starts and ends
    uint64_t hash;               // of its bytes; 0 only before the first passage
} Passage;

// Takes line after line. Each has a chance to be the last that grows with its length, and its checksum casts the die.
static long end_of_passage(const Passage *p, long usual_size) {
    const char *data = p->text->data;
    long end = p->start;
    while (end < p->document_end) {
        long room = MIN(p->document_end - end, usual_size); // a longer line is taken in parts
        const char *line = data + end, *line_end = memchr(line, '\n', room);
        end = line_end ? line_end + 1 - data : MAX(end + 1, character_start(data, end + room));

        long line_size = data + end - line, size = end - p->start;
        bool is_last = (long)(checksum(0, line, line_size) % usual_size) < line_size;
        if (size > 4 * usual_size || (size > usual_size / 4 && is_last)) break;
    }
    return end;
}

// Returns false at the end of the text.
static bool next_passage(Passage *p) {
    const char *data = p->text->data;
    p->start = p->end;
    if (p->start >= p->document_end) {
        if (p->hash) p->start += END_OF_TEXT_SIZE;
        if (p->start >= p->text->size) return false;
        p->document = p->start;
        p->document_end = document_end(data, p->text->size, p->start);
    }

    long usual_size = MAX(512, MIN(4096, p->scale / 400));
    bool is_small = p->document_end - p->document <= MAX(2 * usual_size, p->scale / 200);
    bool is_conversation = starts_with(data + p->document, TURN_START);
    p->end = is_small || is_conversation ? p->document_end : end_of_passage(p, usual_size);
    p->hash = checksum(1, data + p->start, p->end - p->start) | 1;
    return true;
}

// Appends the passage, after an <|endoftext|> unless it comes from `last_document`, as the one before it did. `to` may
// share its memory with the text that is being walked, which is then compacted in place.
static void append_passage(Bytes *to, long *last_document, const Passage *p) {
    long size = p->end - p->start;
    if (to->data != p->text->data) reserve(to, END_OF_TEXT_SIZE + size);
    if (to->size && size && *last_document != p->document) {
        memcpy(to->data + to->size, END_OF_TEXT, END_OF_TEXT_SIZE);
        to->size += END_OF_TEXT_SIZE;
    }
    memmove(to->data + to->size, p->text->data + p->start, size);
    to->size += size;
    *last_document = p->document;
}
