// Setting a part of a text aside, to measure a model on what it has not seen.
#pragma once
#include "../base/random.h"
#include "overlap.h"
#include "passages.h"

enum { MOST_HELD_OUT = 250000 }; // bytes; a model that has trained for 20 seconds scores them in under one

static void replace_text(Bytes *text, Bytes other) {
    free(text->data);
    *text = other;
    append(text, "", 0);
}

// --split end: moves out every tenth document where there are twenty or more, else the last tenth of the bytes.
// Conversations are never cut: of fewer than ten, the last one is moved out.
static Bytes split_end(Bytes *text, bool conversations) {
    long documents = 0, number = 0;
    EACH_DOCUMENT (d, text) documents += d.data < text->data + text->size;

    Bytes held_out = {0}, kept = {0};
    if (documents < 20 && !conversations) { // the cut is inside no character and no <|endoftext|>
        long cut = character_start(text->data, text->size - text->size / 10);
        cut = MIN(cut, document_end(text->data, text->size, MAX(cut - END_OF_TEXT_SIZE + 1, 0)));
        append(&held_out, text->data + cut, text->size - cut);
        text->data[cut] = 0;
        text->size = cut;
        return held_out;
    }

    EACH_DOCUMENT (d, text) {
        long mark = number ? END_OF_TEXT_SIZE : 0;
        // NOLINTNEXTLINE: the analyser cannot tell that a text of conversations has a document
        if (++number % MIN(10, documents)) append(&kept, d.data - mark, mark + d.size);
        else append_document(&held_out, d);
    }
    replace_text(text, kept);
    return held_out;
}

// For compacting a text in place, where `to` shares its memory.
static void move_down(Bytes *to, const char *from, long size) {
    memmove(to->data + to->size, from, size);
    to->size += size;
}

// For the held-out part of so many bytes. In a large text, an eighth of the runs is enough to find a copy.
static Fingerprint finder_of_copies(long size) { return (Fingerprint){.limit = limit_for(fmax(1.0 / 8, 4e6 / size))}; }

// Takes out of `text` whatever `held` has too, and frees that.
static void remove_copies(Bytes *text, Fingerprint held) {
    Bytes kept = {text->data};
    EACH_DOCUMENT (d, text) {
        if (d.size && is_short(d) && knows(&held, whole_hash(d))) continue;
        if (kept.size) move_down(&kept, END_OF_TEXT, END_OF_TEXT_SIZE);
        long done = 0, last_new = RUN_BYTES;
        for (Runs r = runs_to_match(d); next_run(&r);) {
            if (r.hash > held.limit) continue;
            long owner = lookup_get(&held.hashes, r.hash);
            if (owner <= SHARED_TEXT) last_new = r.units;

            // Two records may go on alike for a word after their template, so a copy between them must last longer.
            if (owner <= SHARED_TEXT || (owner != OWN_TEXT && is_short(d) && r.units < last_new + RUN_BYTES)) continue;
            long start = MAX(done, r.at);
            for (long n = 0; n < RUN_BYTES && start > done; start--) n += !is_blank(d.data[start - 1]);
            move_down(&kept, d.data + done, MAX(0, character_start(d.data, start) - done));
            for (done = r.at; done < d.size && is_continuation_byte(d.data[done]);) done++;
        }
        move_down(&kept, d.data + done, d.size - done);
    }
    text->size = kept.size;
    text->data[text->size] = 0;
    free(held.hashes.slots);
}

// A passage has at most about 4 KB, so that many are held out, and in a tiny text at most a twentieth of it.
static Passage passages_of(const Bytes *text) {
    return (Passage){text, MIN(text->size, 400 * 4096), MAX(128, MIN(512, text->size / 20))};
}

// --split spread: moves out a tenth of the text, up to MOST_HELD_OUT, in distinct passages from all over it, and drops
// their copies. A passage is chosen only if the sample in `seen` would show it and does not. So a model that goes on
// from this one, on the same text, chooses the same again. If nothing can be held out, the text stays as it is.
static Bytes split_spread(Bytes *text, const Fingerprint *seen) {
    SCOPED Fingerprint chosen = {.limit = seen->limit};
    Fingerprint held = finder_of_copies(text->size);
    Excerpts held_out = {0}, kept = {0};
    append(&kept.text, "", 0);
    double share = fmin(0.1, (double)MOST_HELD_OUT / text->size), taken = 0;
    for (Passage p = passages_of(text); next_passage(&p);) {
        bool is_document = p.bytes.size == p.document.size && is_short(p.document);
        uint64_t whole = is_document ? whole_hash(p.bytes) : 0;
        Overlap overlap =
            is_document ? (Overlap){whole <= seen->limit, knows(&chosen, whole)} : overlap_of(&chosen, p.bytes);
        bool is_chosen = taken < share * p.start && p.bytes.size && overlap.sampled && !overlap.known;
        if (is_chosen) {
            Overlap before = overlap_of(seen, p.bytes);
            is_chosen = is_document ? !knows(seen, whole) && 4 * before.known <= before.sampled : !before.known;
        }
        if (is_chosen) {
            add_document(&chosen, p.bytes, OWN_TEXT);
            add_document(&held, p.bytes, is_document ? OWN_TEXT + 1 + p.start : OWN_TEXT);
        }
        if (is_chosen || overlap.known) taken += p.bytes.size + END_OF_TEXT_SIZE; // a copy is lost to training too
        append_passage(is_chosen ? &held_out : &kept, &p);
    }

    remove_copies(&kept.text, held);
    if (held_out.text.size > 1 && kept.text.size > text->size / 8) SWAP(*text, kept.text);
    else held_out.text.size = 0;
    free(kept.text.data);
    return held_out.text;
}

// --text-share: keeps that share of the text, in passages from all over it.
static void thin_text(Bytes *text, double share) {
    Excerpts kept = {0};
    for (Passage p = {text, share * text->size, 512}; next_passage(&p);)
        if (kept.text.size <= share * p.start) append_passage(&kept, &p);
    replace_text(text, kept.text);
}

// --shuffle: puts the documents in a random order, the same every time. In a sorted list a model would learn to
// predict each line from the one before, which a sample does not have.
static void shuffle_documents(Bytes *text) {
    SCOPED long *starts = NULL;
    long count = 0;
    EACH_DOCUMENT (d, text)
        if (d.data < text->data + text->size) PUSH(starts, count, d.data - text->data);

    Bytes shuffled = {0};
    for (; count > 0; count--) {
        long *drawn = &starts[subkey(0, count) % count];
        append_document(&shuffled, document_from(text, *drawn));
        *drawn = starts[count - 1];
    }
    replace_text(text, shuffled);
}
