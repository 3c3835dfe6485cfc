// Walks through a text in passages, which are what --split spread and --text-share choose among. A small document or a
// conversation is one passage, and a large document is several. Where a passage ends depends on what its lines say, not
// on where they are (content-defined chunking), so two copies of the same text are cut at the same places.
#pragma once
#include "../base/utf8.h"
#include "../formats/documents.h"

// Start with {text, scale, least}, and call next_passage.
typedef struct {
    const Bytes *text;
    long scale, least;     // a passage has about a 400th of `scale` bytes, within `least` and 4,096
    long start, left;      // where it starts in the text, and how much of its document follows it
    Bytes bytes, document; // views of it, and of the document that holds it
} Passage;

// Takes line after line. Each has a chance to be the last that grows with its length, and its checksum casts the die.
static long passage_size(Bytes text, long usual_size) {
    long end = 0;
    while (end < text.size) {
        long room = MIN(text.size - end, usual_size); // a longer line is taken in parts
        const char *line = text.data + end, *line_end = memchr(line, '\n', room);
        long line_size = line_end ? line_end + 1 - line : MAX(1, character_start(line, room));
        end += line_size;

        bool is_last = (long)(checksum(0, line, line_size) % usual_size) < line_size;
        if (end > 4 * usual_size || (end > usual_size / 4 && is_last)) break;
    }
    return end;
}

// Returns false at the end of the text.
static bool next_passage(Passage *p) {
    p->start += p->bytes.size;
    if (!p->left) {
        if (p->document.data) p->start += END_OF_TEXT_SIZE;
        if (p->start >= p->text->size) return false;
        p->document = document_from(p->text, p->start);
        p->left = p->document.size;
    }

    long usual_size = MAX(p->least, MIN(4096, p->scale / 400));
    bool is_small = p->document.size <= MAX(2 * usual_size, p->scale / 200);
    p->bytes = (Bytes){p->text->data + p->start, p->left};
    if (!is_small && !is_chat(p->document)) p->bytes.size = passage_size(p->bytes, usual_size);
    p->left -= p->bytes.size;
    return true;
}

// A text that is made of passages.
typedef struct {
    Bytes text;
    const char *document; // where the latest one came from
} Excerpts;

// Passages of one document stay one document.
static void append_passage(Excerpts *to, const Passage *p) {
    if (to->document == p->document.data) append_bytes(&to->text, p->bytes);
    else append_document(&to->text, p->bytes);
    to->document = p->document.data;
}
