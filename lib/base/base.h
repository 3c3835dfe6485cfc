// What every other file uses: errors, checked memory, growing strings and checksums.
#pragma once
#define _GNU_SOURCE // NOLINT: asks libc for POSIX and sched_getaffinity
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/ioctl.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define SWAP(a, b)                                                                                                     \
    do {                                                                                                               \
        __typeof__(a) swapped = a;                                                                                     \
        a = b;                                                                                                         \
        b = swapped;                                                                                                   \
    } while (0)
#define COUNT(array) ((long)(sizeof(array) / sizeof *(array)))
#define WORDS(...) ((const char *[]){__VA_ARGS__, NULL})
#define LIKE_PRINTF(position) __attribute__((format(printf, position, (position) + 1)))
_Static_assert(sizeof(long) == 8, "sizes are `long`, which must have 64 bits");

static long divide_up(long a, long b) { return (a + b - 1) / b; }
static long round_up(long a, long b) { return divide_up(a, b) * b; }
static bool is_within(double x, double least, double most) { return x >= least && x <= most; } // false for NaN
static int order_of(double a, double b) { return (a > b) - (a < b); }                          // -1, 0 or 1
// For qsort, on doubles or on structs that start with one.
static int in_rising_order(const void *a, const void *b) { return order_of(*(const double *)a, *(const double *)b); }
static bool same(const char *a, const char *b) { return a && b && strcmp(a, b) == 0; }
static bool starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

// 0.0437 to one digit is 0.04.
static double round_to_digits(double x, int digits) {
    double scale = pow(10, digits - 1 - floor(log10(x)));
    return round(x * scale) / scale;
}

static long count_of(char wanted, const char *text, long size) {
    long count = 0;
    for (long i = 0; i < size; i++) count += text[i] == wanted;
    return count;
}

// NaN unless all of the text is one number.
static double parse_number(const char *text) {
    char *end;
    double number = strtod(text, &end);
    return end == text || *end ? NAN : number;
}

static const char *program = "./train"; // as the user typed it

// 0 if it is not a terminal.
static long terminal_width(FILE *stream) {
    struct winsize size;
    if (ioctl(fileno(stream), TIOCGWINSZ, &size)) return 0;
    return size.ws_col ? size.ws_col : 80;
}

// Prints text from `column` on, broken between words so that it fits `width`; the broken lines get `indent`. A line
// that starts with a space is a command to copy, and stays whole.
static void print_wrapped(FILE *stream, const char *text, long width, long column, int indent) {
    bool is_command = false;
    while (*text) {
        if (column == 0) is_command = *text == ' ';
        if (*text == '\n') {
            fputc(*text++, stream);
            column = 0;
            continue;
        }

        long size = strcspn(text + 1, " \n") + 1; // of a word, with the space before it
        if (*text == ' ' && !is_command && column + size > width) {
            fprintf(stream, "\n%*s", indent, "");
            column = indent;
            text++;
            size--;
        }
        fwrite(text, 1, size, stream);
        column += size;
        text += size;
    }
    fputc('\n', stream);
}

static bool line_is_open; // a live progress line is on the terminal, and the next line takes its place
static void close_line(void) {
    if (line_is_open) fputs("\r\033[K", stderr);
    line_is_open = false;
}

static bool is_muted; // another process of the same run does the talking, so this one reports only its failures

// A line for a person, made to fit a terminal.
LIKE_PRINTF(2) static void say(FILE *stream, const char *pattern, ...) {
    if (is_muted) return;
    static char line[1 << 22]; // longer than any command; it is static so that a lack of memory can be reported
    va_list values;
    va_start(values, pattern);
    vsnprintf(line, sizeof line, pattern, values);
    va_end(values);

    // Names come from files, and must not steer the terminal. UTF-8 writes the C1 controls as C2 80 to C2 9F.
    for (unsigned char *c = (unsigned char *)line; *c; c++) {
        if (*c == 0xC2 && is_within(c[1], 0x80, 0x9F)) c[0] = c[1] = '?';
        if (iscntrl(*c) && *c != '\n') *c = '?';
    }
    close_line();
    if (terminal_width(stream)) print_wrapped(stream, line, terminal_width(stream), 0, 2);
    else fprintf(stream, "%s\n", line);
}

// A refusal names the file or option, the cause and the cure.
#define notice(...) say(stderr, "train: " __VA_ARGS__)
#define fail(...) (is_muted = false, notice(__VA_ARGS__), exit(1))
#define fail_usage(...) (is_muted = false, notice(__VA_ARGS__), exit(2))

static void *got_memory(void *memory, double bytes) {
    if (!memory) fail("out of memory: could not get %.1f MB", bytes / 1e6);
    return memory;
}

// calloc and realloc, for `count` items. They end the program rather than return NULL.
static void *allocate(long count, long size) { return got_memory(calloc(MAX(count, 1), size), 1.0 * count * size); }
static void *reallocate(void *memory, long count, long size) {
    double bytes = 1.0 * count * size; // as a double, it cannot overflow
    return got_memory(bytes < 0x1p62 ? realloc(memory, MAX(count * size, 1)) : NULL, bytes);
}

// Frees a pointer, or a struct's first member, at the end of its block.
static void free_first(void *variable) { free(*(void **)variable); }
#define SCOPED __attribute__((cleanup(free_first)))

// Makes room for item number `count` in an array that has only ever grown by this call. The room doubles whenever the
// count reaches a power of two, so it need not be stored. PUSH adds the item too.
static void *grow_array(void *items, long count, long item_size) {
    bool is_full = !items || (count & (count - 1)) == 0;
    return is_full ? reallocate(items, MAX(2 * count, 1), item_size) : items;
}
#define PUSH(to, n, ...) (to = grow_array(to, n, sizeof(__typeof__(*(to)))), (to)[n] = (__VA_ARGS__), (n)++)

// A growing string of any bytes; {0} is the empty one. Once appended to, a zero byte follows its end.
typedef struct {
    char *data;
    long size, capacity;
} Bytes;

static Bytes bytes_of(const char *text) { return (Bytes){(char *)text, strlen(text)}; } // a view, not a copy

static void reserve(Bytes *bytes, long more) {
    if (bytes->data && bytes->size + more < bytes->capacity) return;
    bytes->capacity = MAX(bytes->size + more + 1, bytes->capacity + bytes->capacity / 4 + 64);
    bytes->data = reallocate(bytes->data, bytes->capacity, 1);
}

static void append(Bytes *bytes, const void *data, long size) {
    reserve(bytes, size);
    if (size) memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
    bytes->data[bytes->size] = 0;
}

static void append_bytes(Bytes *to, Bytes more) { append(to, more.data, more.size); }

static Bytes copy_bytes(Bytes original) {
    Bytes copy = {0};
    append_bytes(&copy, original);
    return copy;
}
static Bytes empty_text(void) { return copy_bytes((Bytes){0}); } // unlike {0}, it has its zero byte

// printf onto the end of `bytes`; returns the whole string.
LIKE_PRINTF(2) static char *append_format(Bytes *bytes, const char *pattern, ...) {
    va_list values;
    va_start(values, pattern);
    long size = vsnprintf(NULL, 0, pattern, values);
    va_end(values);
    reserve(bytes, size);
    va_start(values, pattern);
    bytes->size += vsnprintf(bytes->data + bytes->size, size + 1, pattern, values);
    va_end(values);
    return bytes->data;
}

// New strings are seldom freed one by one. Where they would add up, TEMPORARY_STRINGS frees all that are made from
// there to the end of the block. Each thread has its own.
static _Thread_local Bytes temporaries; // holds their addresses
static _Thread_local long temporary_blocks;

static void *temporary(void *string) {
    if (temporary_blocks) append(&temporaries, (void *[]){string}, sizeof string);
    return string;
}

static void free_temporaries(const long *first) {
    for (long at = *first; at < temporaries.size; at += sizeof(char *)) free_first(temporaries.data + at);
    temporaries.size = *first;
    temporary_blocks--;
}
#define TEMPORARY_STRINGS                                                                                              \
    __attribute__((cleanup(free_temporaries), unused)) long first_temporary = temporaries.size;                        \
    temporary_blocks++

#define format(...) ((char *)temporary(append_format(&(Bytes){0}, __VA_ARGS__)))        // printf into a new string
static char *lasting_copy(const char *text) { return copy_bytes(bytes_of(text)).data; } // is never temporary
static char *add_to_list(Bytes *to, const char *item) { return append_format(to, "%s%s", to->size ? ", " : "", item); }

// `choices` is like "adamw|muon". NULL past the last one.
static char *choice_at(const char *choices, long place) {
    char *rest = format("%s", choices);
    for (; place > 0; place--) strsep(&rest, "|");
    return strsep(&rest, "|");
}

// -1 if the word is none of them, or either is NULL.
static long place_among(const char *word, const char *choices) {
    TEMPORARY_STRINGS;
    char *rest = choices ? format("%s", choices) : NULL;
    for (long place = 0; rest; place++)
        if (same(word, strsep(&rest, "|"))) return place;
    return -1;
}

static bool is_one_of(const char *word, const char *choices) { return place_among(word, choices) >= 0; }

// The shortest text that reads back as the same number.
static char *exact_number(double number) {
    char *text = format("%.15g", number);
    return strtod(text, NULL) == number ? text : format("%.17g", number);
}

static char *hexadecimal(uint64_t number) { return format("%016llx", (unsigned long long)number); }

// 1234, 12.3k, 1.23M and so on.
static char *describe_count(double n, int digits) {
    int thousands = n >= 1e9 ? 3 : n >= 1e6 ? 2 : n >= 1e4 ? 1 : 0;
    double leading = n / pow(1000, thousands);
    if (leading >= 999) digits++; // or %g would round it to 1e+03
    return format("%.*g%s", digits, leading, WORDS("", "k", "M", "G")[thousands]);
}

// "1 step", "2 steps".
static char *count_with(const char *noun, double count) {
    return format("%.10g %s%s", count, noun, count == 1 ? "" : "s");
}

// Every input bit changes about half of the output bits; one to one (the finaliser of SplitMix64).
static uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

// Finds accidents, not attacks. Pass one call's result as the next one's `sum` to chain them. Run folders store
// these sums, so the function is part of their format.
static uint64_t checksum(uint64_t sum, const void *data, long size) {
    uint64_t word;
    long i = 0;
    for (; i + 8 <= size; i += 8) {
        memcpy(&word, (const char *)data + i, 8);
        sum = (sum ^ word) * 0x9e3779b97f4a7c15 + 1;
        sum ^= sum >> 32;
    }
    for (word = 0; i < size; i++) word = word << 8 | ((const unsigned char *)data)[i];
    return scramble((sum ^ word) + size * 0x9e3779b97f4a7c15);
}
