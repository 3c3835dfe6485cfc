// GPT-2's split of text into words, which no token crosses. As a regular expression:
//     's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
#pragma once
#include "unicode.h"
#include "../base/utf8.h"

// For each code point, a class in the low two bits, and one flag.
enum { CLASS_OTHER, CLASS_LETTER, CLASS_NUMBER, CLASS_SPACE, CLASS_BITS = 3, MAY_CHANGE_IN_NFC = 4 };
static unsigned char character_kinds[0x110000];

// Fills character_kinds from the table in unicode.h, which describes its encoding. Call this before anything below, and
// not from threads.
static void unpack_unicode(void) {
    if (character_kinds['a']) return;
    long code = 0, run = 0;
    for (const char *c = UNICODE_RUNS; *c; c++) {
        int digit = *c - '#' - (*c > '?') - (*c > '\\'); // ? and backslash are no digits
        if (digit >= 64) {                               // more digits follow
            run = run * 26 + digit - 64;
            continue;
        }
        run = run * 64 + digit;
        memset(character_kinds + code, run % 8, run / 8);
        code += run / 8;
        run = 0;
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

// The length in bytes of the first word. With `single_digits`, each digit is a word of its own, and what comes before a
// digit is split as if the text ended there.
static long word_length(const char *text, long size, bool single_digits) {
    if (text[0] == '\'' && size > 1) {
        if (text[1] && strchr("stmd", text[1])) return 2;
        if (size > 2 && memmem("'re've'll", 9, text, 3)) return 3;
    }

    long end = text[0] == ' ' && size > 1; // a word may start with one space
    long last = 0, length;                 // where its last character starts, and the length of the next
    int word_class = class_at(text + end, size - end, &length), next_class = word_class;
    if (single_digits && word_class == CLASS_NUMBER) return end ? 1 : length; // the space alone, or the digit
    while (next_class == word_class) {
        last = end;
        end += length;
        if (end == size) return end;
        next_class = class_at(text + end, size - end, &length);
    }
    // A run of white space leaves its last character to the word that follows.
    bool leaves_last_space = word_class == CLASS_SPACE && last && !(single_digits && next_class == CLASS_NUMBER);
    return leaves_last_space ? last : end;
}

// Whether the two sides of `at`, each split alone, are sure to give the words of the whole text. 0 < at < size.
static bool is_word_border(const char *text, long size, long at) {
    if (is_continuation_byte(text[at]) || text[at - 1] == '\'') return false;
    long start = character_start(text, at - 1), length;
    int before = class_at(text + start, size - start, &length);
    return start + length == at && before != CLASS_SPACE && before != class_at(text + at, size - at, &length);
}

// The offset of the first character that Unicode normalization (NFC) may change, or -1.
static long first_possible_nfc_change(const char *text, long size) {
    uint32_t code;
    for (long at = 0, length; at < size; at += MAX(length, 1)) {
        length = read_utf8(text + at, size - at, &code);
        if (length > 1 && character_kinds[code] & MAY_CHANGE_IN_NFC) return at;
    }
    return -1;
}
