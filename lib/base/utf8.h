// UTF-8, one character at a time.
#pragma once
#include "base.h"

enum { REPLACEMENT_CHARACTER = 0xFFFD };

enum { UTF8_INVALID = 0, UTF8_CUT_SHORT = -1 };

// Returns the length in bytes of the character at `text`, and puts its code point in `code`. The result is
// UTF8_CUT_SHORT if the `size` bytes are only the start of a valid character, and UTF8_INVALID if they are not.
static long read_utf8(const char *text, long size, uint32_t *code) {
    if (size < 1) return UTF8_CUT_SHORT;
    unsigned first = (unsigned char)text[0];
    *code = first;
    if (first < 0x80) return 1;
    if (first < 0xC2 || first > 0xF4) return UTF8_INVALID;

    // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
    unsigned least = 0x80, most = 0xBF;
    if (first == 0xE0) least = 0xA0;
    if (first == 0xF0) least = 0x90;
    if (first == 0xED) most = 0x9F;
    if (first == 0xF4) most = 0x8F;

    long length = first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
    *code &= 0x7F >> length;
    for (long i = 1; i < length; i++) {
        if (i == size) return UTF8_CUT_SHORT;
        unsigned byte = (unsigned char)text[i];
        if (byte < least || byte > most) return UTF8_INVALID;
        *code = *code << 6 | (byte & 0x3F);
        least = 0x80;
        most = 0xBF;
    }
    return length;
}

// The first byte starts with as many 1 bits as there are bytes. Each later byte is 10 and then six bits of the code.
static void append_utf8(Bytes *bytes, uint32_t code) {
    long length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    unsigned char encoded[4];
    for (long i = length - 1; i > 0; i--) {
        encoded[i] = 0x80 | (code & 0x3F);
        code >>= 6;
    }
    encoded[0] = length == 1 ? code : (0xFF00 >> length & 0xFF) | code;
    append(bytes, encoded, length);
}

// Whether the character could act as a command to a terminal, or is forbidden in XML.
static bool is_control(uint32_t code) {
    return code < ' ' || (code >= 0x7F && code < 0xA0) || code == 0xFFFE || code == 0xFFFF;
}

// Appends `text` as valid UTF-8, and returns the whole string. A byte that is not UTF-8 becomes U+FFFD. The ASCII
// characters in `special`, and the control characters, are each written by a printf pattern that is given their code.
static char *append_escaped(Bytes *to, const char *text, long size, const char *special, const char *special_pattern,
                            const char *control_pattern) {
    append(to, "", 0);
    for (long at = 0, length; at < size; at += MAX(length, 1)) {
        uint32_t code;
        length = read_utf8(text + at, size - at, &code);
        if (length < 1) append_utf8(to, REPLACEMENT_CHARACTER);
        else if (is_control(code)) append_format(to, control_pattern, code);
        else if (strchr(special, text[at])) append_format(to, special_pattern, code);
        else append(to, text + at, length);
    }
    return to->data;
}

static bool is_continuation_byte(char byte) { return (byte & 0xC0) == 0x80; }

// The start of the character that holds byte `at`.
static long character_start(const char *text, long at) {
    for (int steps = 0; steps < 3 && at > 0 && is_continuation_byte(text[at]); steps++) at--;
    return at;
}

// UTF-16, and so JSON, writes a code past U+FFFF as two 16-bit units with ten of its bits in each: a high surrogate
// (D800 to DBFF) and then a low one (DC00 to DFFF).
static bool is_surrogate(uint32_t unit) { return unit >= 0xD800 && unit <= 0xDFFF; }
static bool is_surrogate_pair(uint32_t high, uint32_t low) {
    return (high & ~0x3FF) == 0xD800 && (low & ~0x3FF) == 0xDC00;
}
static uint32_t join_surrogates(uint32_t high, uint32_t low) {
    return 0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF));
}
