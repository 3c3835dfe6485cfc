// A text is documents with <|endoftext|> between them. A conversation is one document, in ChatML.
#pragma once
#include "../base/base.h"

static const char END_OF_TEXT[] = "<|endoftext|>", TURN_START[] = "<|im_start|>", TURN_END[] = "<|im_end|>";
enum { END_OF_TEXT_SIZE = sizeof END_OF_TEXT - 1 };

// A mark that someone typed in a turn gets a byte in it that no UTF-8 has. The tokenizer takes that out again.
static const char DISARMED[] = "<\xFF|";

// Where the document that holds `at` ends.
static long document_end(const char *text, long size, long at) {
    const char *mark = at < size ? memmem(text + at, size - at, END_OF_TEXT, END_OF_TEXT_SIZE) : NULL;
    return mark ? mark - text : size;
}

static void append_document(Bytes *text, const char *document, long size) {
    if (text->size && size) append(text, END_OF_TEXT, END_OF_TEXT_SIZE);
    append(text, document, size);
}

static void append_turn(Bytes *chat, const char *role, Bytes content) {
    append_format(chat, "%s%s\n", TURN_START, role);
    for (const char *c = content.data; c < content.data + content.size; c++)
        if (*c == '<' && (starts_with(c, TURN_START) || starts_with(c, TURN_END) || starts_with(c, END_OF_TEXT)))
            append(chat, DISARMED, 2);
        else append(chat, c, 1);
    append_format(chat, "%s\n", TURN_END);
}

// ---- A model's chat template, which is Jinja. We run none, and only make sure that it is ChatML.

static const char CHATML_TEMPLATE[] =
    "{% for message in messages %}{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}";

// What the template's own system turn says; NULL if it has none.
static const char *default_system(const char *template) {
    for (const char **other = WORDS("bos_token", "<think>", "<|im_sep|>"); template && *other; other++)
        if (strstr(template, *other) || !strstr(template, TURN_START) || !strstr(template, TURN_END))
            fail("the model's chat_template is not plain ChatML, the only one that is supported");

    for (const char *at = template; at && (at = strstr(at, "<|im_start|>system")) && strstr(at, TURN_END); at++) {
        Bytes text = {0};
        bool literal = true; // and not one that a message fills in
        for (const char *c = at + strlen("<|im_start|>system"); c < strstr(at, TURN_END); c++) {
            literal &= (at == template || *c != at[-1]) && *c != '{'; // at[-1] is the quote that it opens with
            bool escaped = *c == '\\';
            c += escaped;
            append(&text, escaped && *c == 'n' ? "\n" : c, 1);
        }
        if (literal && text.size > 1) return text.data + 1;
    }
    return NULL;
}
