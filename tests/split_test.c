// Held-out text is unseen: seeded properties of --split spread, over texts with copies, wraps, repeats and chains of
// --init. Whether a text is in another is decided here by memmem, not by the program's detector.
#include "../lib/text/split.h"
#include "check.h"

enum { PROSE, LINES, RECORDS, CHATS, KINDS };

static Bytes copy_of_text(Bytes text) {
    Bytes copy = {0};
    append(&copy, text.data, text.size);
    return copy;
}

static void append_words(Bytes *to, long count) {
    for (long i = 0; i < count; i++) {
        for (long letters = any_between(2, 9); letters; letters--)
            append_utf8(to, any_between(0, 9) ? any_between('a', 'z') : 0x436);
        if (i + 1 < count) append(to, " ", 1);
    }
}

// A paragraph, or a document of the kind. Records all start alike.
static Bytes new_item(int kind) {
    Bytes words = {0}, item = {0};
    if (kind == RECORDS)
        append_format(&words,
                      "Below is a review that a customer wrote of a thing that they bought from our shop last year:\n");
    append_words(&words, kind == LINES ? 2 : any_between(12, 60));
    if (kind != CHATS) return words;
    append_turn(&item, "user",
                bytes_of("Say something that is long enough to be a run in itself, if you would be so kind."));
    append_turn(&item, "assistant", words);
    return item;
}

// The same but for white space: lines break at other spaces, or in the middle of words.
static Bytes rewrapped(Bytes text) {
    Bytes other = {0};
    long width = any_between(30, 90), column = 0;
    bool in_words = any_between(0, 1);
    for (long i = 0; i < text.size; i++) {
        bool breaks = ++column > width && (in_words ? !is_continuation_byte(text.data[i]) : text.data[i] == ' ');
        if (breaks) append(&other, "\n  ", 3);
        if (breaks) column = 0;
        append(&other, text.data[i] == '\n' ? " " : text.data + i, 1);
    }
    return other;
}

// About a third of the items come again, and prose may end with a copy of all of it.
static void append_text_of(Bytes *text, int kind, long size) {
    Bytes *items = NULL, own = {0};
    long count = 0;
    while (own.size < size) {
        Bytes item = count && !any_between(0, 2) ? items[any_between(0, count - 1)] : new_item(kind);
        PUSH(items, count, item);
        if (kind == PROSE) append_format(&own, "%s\n\n", any_between(0, 3) ? item.data : rewrapped(item).data);
        else append_document(&own, (Bytes){format("%s ", item.data), item.size + any_between(0, 1)});
    }
    append_document(text, own);
    Bytes copy = kind == PROSE && any_between(0, 1) ? rewrapped(own) : (Bytes){0};
    append_document(text, copy);
}

static Bytes without_blanks(Bytes text) {
    Bytes kept = {0};
    append_format(&kept, "%s", END_OF_TEXT);
    for (long i = 0; i < text.size; i++)
        if (!isspace((unsigned char)text.data[i])) append(&kept, text.data + i, 1);
    append_format(&kept, "%s", END_OF_TEXT);
    return kept;
}

// How many held-out documents are documents of `trained`; for prose, how many stretches of `length` bytes are in it.
static long leaks(int kind, Bytes held_out, Bytes trained, long length) {
    SCOPED Bytes whole = without_blanks(trained);
    long count = 0;
    EACH_DOCUMENT (d, &held_out) {
        SCOPED Bytes own = without_blanks(d);
        if (kind != PROSE) count += d.size && memmem(whole.data, whole.size, own.data, own.size);
        for (long at = 0; kind == PROSE && at + length <= own.size; at += 29)
            count += memmem(whole.data, whole.size, own.data + at, length) != NULL;
    }
    return count;
}

typedef struct {
    Bytes trained, held_out;
    const char *seen;
} Parted;

static Parted parted(Bytes text, const char *seen) {
    Parted run = {copy_of_text(text)};
    SCOPED Fingerprint f = fingerprint_for(seen, text.size);
    run.held_out = split_spread(&run.trained, &f);
    append(&run.held_out, "", 0);
    add_documents(&f, &run.trained);
    run.seen = saved_fingerprint(&f);
    return run;
}

static void check_chain(int kind, long size) {
    Bytes text = {0}, more = {0};
    append_text_of(&text, kind, size);
    Parted first = parted(text, NULL), again = parted(text, first.seen);
    const char *what = format("%s of %ld bytes", choice_at("prose|a list|records|conversations", kind), text.size);
    CHECK(is_within(first.held_out.size, text.size / 100.0, text.size / 3.0), "%ld bytes of %s are held out",
          first.held_out.size, what);
    CHECK(first.trained.size > text.size / 2, "only %ld bytes of %s are left", first.trained.size, what);
    CHECK(!leaks(kind, first.held_out, first.trained, 72), "held-out text is trained on, in %s", what);
    CHECK(same(first.held_out.data, again.held_out.data), "--init on the same %s holds out something else", what);
    if (kind == RECORDS) {
        long cut = 0;
        EACH_DOCUMENT (d, &first.trained)
            cut += !starts_with(d.data, "Below is a review that a customer wrote of a thing");
        CHECK(!cut || size < 8000, "%ld records of %s lose what they all start with", cut, what);
    }

    // Two more runs, each from the one before, with new text before or after the old.
    Parted runs[3] = {first};
    for (int n = 1; n < 3; n++) {
        Bytes old = kind == PROSE && n == 2 ? rewrapped(first.trained) : text;
        if (n == 2) append_document(&more, old);
        append_text_of(&more, kind, size);
        if (n == 1) append_document(&more, old);
        runs[n] = parted(more, runs[n - 1].seen);
        CHECK(runs[n].held_out.size, "run %d on %s holds nothing out", n, what);
        for (int earlier = 0; earlier <= n; earlier++)
            CHECK(!leaks(kind, runs[n].held_out, runs[earlier].trained, earlier < n ? 192 : 72),
                  "run %d holds out what run %d was trained on, in %s", n, earlier, what);
    }
}

static void held_out_lines_are_distinct_and_from_all_over(long count, long distinct) {
    Bytes text = {0};
    for (long i = 0; i < count; i++) append_document(&text, bytes_of(format("[%05ld]", i % distinct)));
    Parted run = parted(text, NULL);
    long held = 0, early = 0, documents = 0;
    for (long i = 0; i < distinct; i++) {
        bool is_held = strstr(run.held_out.data, format("[%05ld]", i));
        CHECK(is_held != (strstr(run.trained.data, format("[%05ld]", i)) != NULL), "line %ld is in both, or lost", i);
        held += is_held;
        early += is_held && 2 * i < distinct;
    }
    EACH_DOCUMENT (d, &run.held_out) documents++;
    CHECK(documents == held && is_within(held, 0.07 * distinct, 0.14 * distinct), "%ld of %ld lines are held out", held,
          distinct);
    CHECK(is_within(early, 0.3 * held, 0.7 * held), "%ld of %ld come from the first half", early, held);
}

static void where_nothing_is_unseen_nothing_is_held_out(void) {
    Bytes echo = {0}, text = {0};
    while (echo.size < 20000) append_format(&echo, "All work and no play.\n");
    Parted run = parted(echo, NULL);
    CHECK(!run.held_out.size && same(run.trained.data, echo.data), "a text that only repeats itself");

    append_text_of(&text, PROSE, 20000);
    Fingerprint all = fingerprint_for(NULL, text.size);
    add_documents(&all, &text);
    CHECK(!parted(rewrapped(text), saved_fingerprint(&all)).held_out.size, "a text that the model has seen whole");
}

// Its copies are found from a sample of its runs.
static void a_large_text_holds_out_a_fixed_amount(void) {
    Bytes text = {0};
    while (text.size < 2300000) append_format(&text, "%016lx %016lx\n", (long)any_bits(), (long)any_bits());
    long half = text.size;
    Bytes copy = copy_of_text(text);
    for (long i = 0; i < half; i++) copy.data[i] = copy.data[i] == '\n' ? ' ' : copy.data[i];
    append(&text, copy.data, half);
    Parted run = parted(text, NULL);
    CHECK(is_within(run.held_out.size, MOST_HELD_OUT / 4.0, 1.1 * MOST_HELD_OUT), "%ld bytes are held out",
          run.held_out.size);
    CHECK(same(parted(text, run.seen).held_out.data, run.held_out.data), "--init holds out something else");
    run.held_out.size = 3000;
    CHECK(!leaks(PROSE, run.held_out, run.trained, 100), "its copy is trained on");
}

static void shuffling_keeps_every_document(void) {
    Bytes text = {0};
    for (int i = 0; i < 100; i++) append_document(&text, bytes_of(format("[%d]", i)));
    const char *before = lasting_copy(text.data);
    shuffle_documents(&text);
    CHECK(text.size == (long)strlen(before) && !same(text.data, before), "the order is as it was, or the size is not");
    for (int i = 0; i < 100; i++) CHECK(strstr(text.data, format("[%d]", i)), "document %d is lost", i);
}

int main(void) {
    for (int kind = 0; kind < KINDS; kind++)
        for (long size = 4000; size < 60000; size = size * 3 / 2) check_chain(kind, size);
    for (long count = 480; count <= 520; count += 40) held_out_lines_are_distinct_and_from_all_over(count, 150);
    held_out_lines_are_distinct_and_from_all_over(2000, 2000);
    where_nothing_is_unseen_nothing_is_held_out();
    a_large_text_holds_out_a_fixed_amount();
    shuffling_keeps_every_document();
    for (int size = 0; size < 70; size++)
        CHECK(read_fingerprint(format("%.*s", size, parted(new_item(RECORDS), NULL).seen), 16).hashes.count <=
                  size / 16,
              "a fingerprint that is cut short");
    return report("split_test");
}
