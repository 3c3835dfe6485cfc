// A text is documents with <|endoftext|> between them. A conversation is one document, in ChatML.
#pragma once
#include "../base/base.h"

static const char END_OF_TEXT[] = "<|endoftext|>", TURN_START[] = "<|im_start|>", TURN_END[] = "<|im_end|>";
enum { END_OF_TEXT_SIZE = sizeof END_OF_TEXT - 1 };

// One of these marks that is typed inside a turn must stay text, and not become the special token. So its "<|" is
// stored with a byte in the middle that UTF-8 never has. The tokenizer then sees no mark, and leaves that byte out.
static const char ESCAPED_MARK[] = "<\xFF|";

// Where the document that holds byte `at` ends: at the next <|endoftext|>, or at the end of the text.
static long document_end(const char *text, long size, long at) {
    const char *mark = at < size ? memmem(text + at, size - at, END_OF_TEXT, END_OF_TEXT_SIZE) : NULL;
    return mark ? mark - text : size;
}

// A view of the document that starts at byte `at`; it has no data past the end of the text.
static Bytes document_from(const Bytes *text, long at) {
    return at > text->size ? (Bytes){0} : (Bytes){text->data + at, document_end(text->data, text->size, at) - at};
}
#define EACH_DOCUMENT(d, text)                                                                                         \
    for (Bytes d = document_from(text, 0); d.data;                                                                     \
         d = document_from(text, d.data + d.size - (text)->data + END_OF_TEXT_SIZE))

static bool is_chat(Bytes document) { return starts_with(document.data, TURN_START); }

static void append_document(Bytes *text, Bytes document) {
    if (text->size && document.size) append(text, END_OF_TEXT, END_OF_TEXT_SIZE);
    append_bytes(text, document);
}

static void append_turn(Bytes *chat, const char *role, Bytes content) {
    append_format(chat, "%s%s\n", TURN_START, role);
    for (long i = 0; i < content.size; i++) {
        const char *c = content.data + i;
        bool is_mark =
            *c == '<' && (starts_with(c, TURN_START) || starts_with(c, TURN_END) || starts_with(c, END_OF_TEXT));
        if (is_mark) append(chat, ESCAPED_MARK, 2); // its bar comes next
        else append(chat, c, 1);
    }
    append_format(chat, "%s\n", TURN_END);
}
