// Setting a part of a text aside, to measure a model on what it has not seen.
#pragma once
#include "../base/containers.h"
#include "../base/random.h"
#include "fingerprint.h"
#include "passages.h"

static void shrink_to(Bytes *text, long size) {
    text->data[size] = 0;
    *text = (Bytes){reallocate(text->data, size + 1, 1), size, size + 1};
}

// Moves the last tenth of the bytes out of `text`. The cut is inside no character and no <|endoftext|>.
static Bytes split_off_last_tenth(Bytes *text) {
    long cut = character_start(text->data, text->size - text->size / 10);
    cut = MIN(cut, document_end(text->data, text->size, MAX(cut - END_OF_TEXT_SIZE + 1, 0)));
    Bytes held_out = {0};
    append(&held_out, text->data + cut, text->size - cut);
    shrink_to(text, cut);
    return held_out;
}

// --split end: moves out every tenth document where there are twenty or more, else the last tenth of the bytes.
// Conversations are never cut: of fewer than ten, the last one is moved out.
static Bytes split_end(Bytes *text, bool conversations) {
    char *data = text->data;
    long size = text->size, documents = 0;
    for (long at = 0; at < size && documents < 20; documents++) at = document_end(data, size, at) + END_OF_TEXT_SIZE;
    if (documents < 20 && !conversations) return split_off_last_tenth(text);

    Bytes held_out = {0};
    long kept = 0;
    for (long at = 0, number = 1; at <= size; number++) {
        long end = document_end(data, size, at);
        if (number % MIN(10, documents) == 0) {
            append_document(&held_out, data + at, end - at);
        } else {
            long start = at ? at - END_OF_TEXT_SIZE : 0; // with the <|endoftext|> before it
            memmove(data + kept, data + start, end - start);
            kept += end - start;
        }
        at = end + END_OF_TEXT_SIZE;
    }
    shrink_to(text, kept);
    return held_out;
}

// --split spread: moves out a tenth of the text, or 2 MB of a large one, in passages from all over it. Other copies of
// those passages are dropped, so that what is held out is not also trained on. Nor is any passage chosen that the model
// has been trained on before, in the text of which `trained` is the fingerprint.
static Bytes split_spread(Bytes *text, bool conversations, Fingerprint *trained) {
    enum { TRAINED_ON = -1, CHOSEN, MOVED_OUT }; // what `fates` gives for a passage's hash; -1 is an absent key
    SCOPED Lookup fates = {0};
    double share = fmin(0.1, 2e6 / (double)text->size), taken = 0;
    for (Passage p = {text, text->size}; next_passage(&p);) {
        // One bit of the hash rules out half of all passages, so that a text of many copies keeps some for training.
        bool may_be_chosen = p.hash & 2, is_behind = taken < share * (double)p.start;
        bool is_fragment = p.end - p.start < MIN(SHORT_DOCUMENT, p.document_end - p.document); // too short to look up
        if (trained->limit && is_fragment) may_be_chosen = false;
        if (may_be_chosen && is_behind && is_new_to(trained, text->data + p.start, p.end - p.start))
            lookup_set(&fates, p.hash, CHOSEN);
        if (lookup_get(&fates, p.hash) == CHOSEN) taken += (double)(p.end - p.start + END_OF_TEXT_SIZE);
    }
    if (!fates.count || taken > (double)text->size * 0.8) return split_end(text, conversations);

    Bytes held_out = {0}, kept = {text->data};
    long last_kept = -1, last_held = -1;
    for (Passage p = {text, text->size}; next_passage(&p);) {
        long fate = lookup_get(&fates, p.hash);
        if (fate == TRAINED_ON) append_passage(&kept, &last_kept, &p);
        if (fate == CHOSEN) {
            append_passage(&held_out, &last_held, &p);
            lookup_set(&fates, p.hash, MOVED_OUT);
        }
    }
    append(&held_out, "", 0);
    shrink_to(text, kept.size);
    return held_out;
}

// --text-share: keeps that share of the text, in passages from all over it.
static void thin_text(Bytes *text, double share) {
    Bytes kept = {text->data};
    long last = -1;
    for (Passage p = {text, (long)(share * (double)text->size)}; next_passage(&p);)
        if ((double)kept.size <= share * (double)p.start) append_passage(&kept, &last, &p);
    shrink_to(text, kept.size);
}

// --shuffle: puts the documents in a random order, the same every time. In a sorted list a model would learn to
// predict each line from the one before, which a sample does not have.
static void shuffle_documents(Bytes *text) {
    SCOPED long *starts = NULL;
    long count = 0;
    for (long at = 0; at < text->size; at = document_end(text->data, text->size, at) + END_OF_TEXT_SIZE)
        PUSH(starts, count, at);

    Bytes shuffled = {0};
    append(&shuffled, "", 0);
    for (; count > 0; count--) {
        long *drawn = &starts[subkey(0, count) % count];
        append_document(&shuffled, text->data + *drawn, document_end(text->data, text->size, *drawn) - *drawn);
        *drawn = starts[count - 1];
    }
    free(text->data);
    *text = shuffled;
}

// Warns if the held-out loss would mislead: --split end took far from a tenth, or text that is also trained on.
static void notice_poor_split(const Bytes *text, const Bytes *held_out) {
    if (!held_out->size) return;
    long whole = text->size + held_out->size;
    double share = 100.0 * held_out->size / whole, sampled = 0, repeated = 0;
    if (share < 4 || share > 25) notice("%.1f%% of the text is held out, not a tenth; try --split spread", share);

    SCOPED Lookup sizes = {
        0}; // of the first held-out passages, by hash; 0 once a passage was found in the training text
    for (Passage p = {held_out, whole}; sizes.count < 10000 && next_passage(&p);) {
        if (lookup_get(&sizes, p.hash) < 0) sampled += (double)(p.end - p.start);
        lookup_set(&sizes, p.hash, p.end - p.start);
    }
    for (Passage p = {text, whole}; next_passage(&p);)
        if (lookup_get(&sizes, p.hash) > 0) {
            repeated += p.end - p.start;
            lookup_set(&sizes, p.hash, 0);
        }
    if (repeated > 0.2 * sampled)
        notice("%.0f%% of the held-out text repeats the training text; try --split spread", 100 * repeated / sampled);
}
