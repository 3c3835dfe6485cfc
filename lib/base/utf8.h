// UTF-8, one character at a time.
#pragma once
#include "base.h"

enum { REPLACEMENT_CHARACTER = 0xFFFD };

// The length of the character at `text`, with its number in `code`; 0 if invalid; -1 if `size` cuts a valid one short.
static long read_utf8(const char *text, long size, uint32_t *code) {
    if (size < 1) return -1;
    unsigned first = (unsigned char)text[0];
    *code = first;
    if (first < 0x80) return 1;
    if (first < 0xC2 || first > 0xF4) return 0;

    // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
    unsigned least = 0x80 + 0x20 * (first == 0xE0) + 0x10 * (first == 0xF0);
    unsigned most = 0xBF - 0x20 * (first == 0xED) - 0x30 * (first == 0xF4);

    long length = 2 + (first >= 0xE0) + (first >= 0xF0);
    *code &= 0x7F >> length;
    for (long i = 1; i < length; i++, least = 0x80, most = 0xBF) {
        if (i == size) return -1;
        unsigned byte = (unsigned char)text[i];
        if (byte < least || byte > most) return 0;
        *code = *code << 6 | (byte & 0x3F);
    }
    return length;
}

static void append_utf8(Bytes *bytes, uint32_t code) {
    long length = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    unsigned char spelled[4];
    for (long i = length - 1; i > 0; i--, code >>= 6) spelled[i] = 0x80 | (code & 0x3F);
    spelled[0] = length == 1 ? code : (0xFF00 >> length & 0xFF) | code;
    append(bytes, spelled, length);
}

// What may steer a terminal, or is forbidden in XML.
static bool is_control(uint32_t code) { return code < ' ' || (code >= 0x7F && code < 0xA0) || (code | 1) == 0xFFFF; }

// Appends valid UTF-8, and returns the whole string. Stray bytes become U+FFFD; the `special` ASCII characters and the
// control characters are written through printf patterns, which get the code.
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

// The start of the character that holds byte `at`.
static long character_start(const char *text, long at) {
    for (int steps = 0; steps < 3 && at > 0 && (text[at] & 0xC0) == 0x80; steps++) at--;
    return at;
}

// UTF-16, and so JSON, writes a code past U+FFFF as a high surrogate and a low one.
static bool is_surrogate(uint32_t unit) { return unit >> 11 == 0x1B; }
static bool is_surrogate_pair(uint32_t high, uint32_t low) { return high >> 10 == 0x36 && low >> 10 == 0x37; }
static uint32_t join_surrogates(uint32_t high, uint32_t low) { return 0x10000 + (high % 1024 << 10 | low % 1024); }
