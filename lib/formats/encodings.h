// Turns a file's bytes into UTF-8 with LF line ends, or finds that they are not text.
#pragma once
#include "../base/utf8.h"

enum { SNIFFED_BYTES = 1 << 16 }; // how much of a file decides its kind
static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";

static uint32_t utf16_unit(const char *at, bool big_endian) {
    unsigned char first = at[0], second = at[1];
    return big_endian ? first << 8 | second : second << 8 | first;
}

// A file without a byte-order mark is taken for UTF-16 if, read in this byte order, over half of it is ASCII; or if it
// has many spaces and line ends, and would have few in the other order.
static bool is_utf16(const Bytes *file, bool big_endian) {
    long units = MIN(file->size, SNIFFED_BYTES) / 2, ascii = 0, blanks = 0, swapped_blanks = 0;
    if (units && utf16_unit(file->data, big_endian) == 0xFEFF) return true;
    for (long i = 0; i < units; i++) {
        uint32_t unit = utf16_unit(file->data + 2 * i, big_endian);
        if (unit < '\t' || unit == 0xFFFE) return false;
        if (unit < 0x80) ascii++;
        if (unit == ' ' || unit == '\n' || unit == '\r') blanks++;
        if (unit == ' ' << 8 || unit == '\n' << 8) swapped_blanks++;
    }
    return 2 * ascii > units || (blanks > 1 + units / 1000 && blanks > 4 * swapped_blanks);
}

// What `file` is and how to get text from it, or NULL if it is text. Its start is enough to tell most kinds.
static const char *binary_kind(const Bytes *file) {
    const char *kinds[][2] = {
        {"\x1F\x8B", "compressed with gzip; unpack it on the way in: zcat FILE | ./train -"},
        {"\xFD\x37zXZ", "compressed with xz; unpack it on the way in: xzcat FILE | ./train -"},
        {"\x28\xB5\x2F\xFD", "compressed with zstd; unpack it on the way in: zstdcat FILE | ./train -"},
        {"%PDF-", "a PDF; take its text out first, as with pdftotext"},
        {"PK\3\4", "a zip archive, or a document such as docx or epub; unpack it, or save it as plain text"},
        {"\xD0\xCF\x11\xE0", "an Office document; save it as plain text"},
        {"{\\rtf", "in RTF, which is full of formatting codes; save it as plain text"},
        {"version https://git-lfs.", "a Git LFS pointer, not the file itself; fetch that with git lfs pull"},
        {"PAR1\x15", "a Parquet table; export it as JSON Lines"},
    };

    for (long i = 0; i < COUNT(kinds); i++)
        if (starts_with(file->data, kinds[i][0])) return kinds[i][1];
    if (file->size >= 10 && starts_with(file->data, "BZh") && starts_with(file->data + 4, "1AY&SY"))
        return "compressed with bzip2; unpack it on the way in: bzcat FILE | ./train -";
    if (file->size >= 4 && (!memcmp(file->data, "\xFF\xFE\0\0", 4) || !memcmp(file->data, "\0\0\xFE\xFF", 4)))
        return "UTF-32; convert it: iconv -f UTF-32 -t UTF-8";
    if (!memchr(file->data, 0, file->size) || is_utf16(file, false) || is_utf16(file, true)) return NULL;
    return "binary (it has zero bytes); give plain text, or --raw to take the bytes as they are";
}

static void convert_utf16(Bytes *file, bool big_endian, const char *name) {
    SCOPED Bytes utf8 = {0};
    for (long at = 0; at < file->size; at += 2) {
        uint32_t code = at + 2 <= file->size ? utf16_unit(file->data + at, big_endian) : 0;
        uint32_t next = at + 4 <= file->size ? utf16_unit(file->data + at + 2, big_endian) : 0;
        if (is_surrogate_pair(code, next)) {
            code = join_surrogates(code, next);
            at += 2;
        }
        if (!code || is_surrogate(code))
            fail("%s starts as UTF-16 but is damaged at byte %ld; mend it with iconv -c, or give --raw", name, at);
        append_utf8(&utf8, code);
    }
    SWAP(*file, utf8);
}

// The offset of the first byte from `at` on that is not UTF-8, or the file's size.
static long next_stray_byte(const Bytes *file, long at) {
    for (long length; at < file->size; at += length) {
        uint64_t eight = UINT64_MAX;
        if (at + 8 <= file->size) memcpy(&eight, file->data + at, 8);
        bool all_ascii = !(eight & 0x8080808080808080);
        length = all_ascii ? 8 : read_utf8(file->data + at, file->size - at, &(uint32_t){0});
        if (length < 1) break;
    }
    return at;
}

// Reads the bytes that are not UTF-8 as Windows-1252.
static void convert_stray_bytes(Bytes *file, const char *name) {
    // The characters of bytes 80 to 9F. From A0 on, a byte's value is its code point.
    const uint_least16_t *windows_1252 = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
    long first = next_stray_byte(file, 0), count = 0;
    if (first == file->size) return;
    SCOPED Bytes utf8 = {0};
    for (long at = 0, stray; at < file->size; at = stray + 1) {
        stray = next_stray_byte(file, at);
        append(&utf8, file->data + at, stray - at);
        if (stray == file->size) break;
        if (10 * ++count > 3 * file->size)
            fail("%s: over 30%% of its bytes are not UTF-8; convert it (iconv -f ENCODING -t UTF-8), or give --raw",
                 name);
        unsigned char byte = file->data[stray];
        append_utf8(&utf8, byte < 0xA0 ? windows_1252[byte - 0x80] : byte);
    }

    // The notice shows the first word that was converted, so that a wrong guess can be seen.
    long start = first;
    while (start > MAX(0, first - 20) && (unsigned char)utf8.data[start - 1] > ' ') start--;
    const char *word = utf8.data + character_start(utf8.data, start);
    int size = character_start(word, MIN(40, strcspn(word, " \t\r\n")));
    notice("%s: read %s as Windows-1252, the first at offset %ld, in \"%.*s\". If that is wrong, use iconv", name,
           count_with("byte", count), first, size, word);
    SWAP(*file, utf8);
}

// Drops byte-order marks from the start, and turns CRLF and CR into LF, in place.
static void clean_line_ends(Bytes *file) {
    char *text = file->data;
    long from = 0, to = 0, size = file->size;
    while (starts_with(text + from, BYTE_ORDER_MARK)) from += 3;
    if (!from && !memchr(text, '\r', size)) return;
    for (; from < size; from++)
        if (text[from] != '\r') text[to++] = text[from];
        else if (text[from + 1] != '\n') text[to++] = '\n';
    text[to] = 0;
    file->size = to;
}

static void clean_text(Bytes *file, const char *name) {
    if (!file->size) return;
    bool big_endian = is_utf16(file, true);
    if (big_endian || is_utf16(file, false)) convert_utf16(file, big_endian, name);
    else convert_stray_bytes(file, name);
    clean_line_ends(file);
}

// Whether most of a text lies past the 20th character of a run of ASCII, as base64 does, even in lines of 64.
static bool is_mostly_not_words(const char *text, long size) {
    long excess = 0;
    for (long i = 0, run = 0; i < size; i++) {
        run = text[i] > ' ' && text[i] != '<' && isascii(text[i]) ? run + 1 : 0; // an end mark ends a run too
        excess += run > 20;
    }
    return 2 * excess > size;
}
