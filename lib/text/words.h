// GPT-2's split of text into words, which no token crosses. As a regular expression:
//     's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
#pragma once
#include "unicode.h"
#include "../base/utf8.h"

enum { CLASS_OTHER, CLASS_LETTER, CLASS_NUMBER, CLASS_SPACE, CLASS_BITS = 3, MAY_CHANGE_IN_NFC = 4 };
static unsigned char character_kinds[0x110000];

// Call before anything below, and outside threads.
static void unpack_unicode(void) {
    if (character_kinds['a']) return;
    long code = 0, run = 0;
    for (const char *c = UNICODE_RUNS; *c; c++) {
        int digit = *c - '#' - (*c > '?') - (*c > '\\');
        run = run * (digit < 64 ? 64 : 26) + digit % 64;
        if (digit < 64) {
            memset(character_kinds + code, (int)(run % 8), run / 8);
            code += run / 8;
            run = 0;
        }
    }
}

// The class of the character at `text`, and its `length`. A byte that is not UTF-8 is one character of class "other".
static inline int class_at(const char *text, long size, long *length) {
    uint32_t code = (unsigned char)*text;
    *length = code < 0x80 ? 1 : read_utf8(text, size, &code);
    if (*length > 0) return character_kinds[code] & CLASS_BITS;
    *length = 1;
    return CLASS_OTHER;
}

// The bytes in the first word. With `single_digits`, each number character is a word, and ends the text before it.
static long word_length(const char *text, long size, bool single_digits) {
    if (text[0] == '\'' && size > 1) {
        if (text[1] == 's' || text[1] == 't' || text[1] == 'm' || text[1] == 'd') return 2;
        if (size > 2 && (!memcmp(text, "'re", 3) || !memcmp(text, "'ve", 3) || !memcmp(text, "'ll", 3))) return 3;
    }

    long end = text[0] == ' ' && size > 1, last = 0, length;
    int word_class = class_at(text + end, size - end, &length), next_class = word_class;
    if (single_digits && word_class == CLASS_NUMBER) return end ? 1 : length;
    while (next_class == word_class) {
        last = end;
        end += length;
        if (end == size) return end;
        next_class = class_at(text + end, size - end, &length);
    }
    bool leaves_last_space = word_class == CLASS_SPACE && last && !(single_digits && next_class == CLASS_NUMBER);
    return leaves_last_space ? last : end;
}

// Whether the two sides of `at`, each split alone, are sure to give the words of the whole text. 0 < at < size.
static bool is_word_border(const char *text, long size, long at) {
    if ((text[at] & 0xC0) == 0x80 || text[at - 1] == '\'') return false;
    long start = character_start(text, at - 1), length;
    int before = class_at(text + start, size - start, &length);
    return start + length == at && before != CLASS_SPACE && before != class_at(text + at, size - at, &length);
}

// The offset of the first character that NFC may change, or -1.
static long first_doubt_of_nfc(const char *text, long size) {
    uint32_t code;
    for (long at = 0, length; at < size; at += MAX(length, 1)) {
        length = read_utf8(text + at, size - at, &code);
        if (length > 1 && character_kinds[code] & MAY_CHANGE_IN_NFC) return at;
    }
    return -1;
}
