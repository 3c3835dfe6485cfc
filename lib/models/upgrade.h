// All that is needed only for the files of formats 1 to 3: their metadata, their fingerprints and their split.
#pragma once
#include "../formats/json.h"
#include "../text/split.h"

enum { FORMAT_VERSION = 4 };

static void set_key(Json *metadata, const char *key, const char *value) {
    Json item = {JSON_STRING, .key = lasting_copy(key), strlen(key), lasting_copy(value)};
    PUSH(metadata->items, metadata->size, item); // of equal keys, the last counts
}

static void set_missing_key(Json *metadata, const char *key, const char *value) {
    if (!json_get(metadata, key)) set_key(metadata, key, value);
}

// Makes the metadata of an older model or state say what today's would.
static void upgrade_metadata(Json *m) {
    double parameters = parse_number(json_string(m, "parameters", "0"));
    bool has_tables = parse_number(json_string(m, "ngrams", "1")) > 1;
    set_missing_key(m, "head", same(json_string(m, "untied_head", ""), "1") ? "untied" : "tied");
    set_missing_key(m, "reading", "1");
    set_missing_key(m, "--split", "end");
    set_missing_key(m, "--negatives", "0");
    set_missing_key(m, "--kv-heads", json_string(m, "heads", ""));
    set_missing_key(m, "flops_per_token", exact_number(6 * parameters));
    set_key(m, "best_step", "-1");
    set_key(m, "run_id", json_string(m, "tokenizer_checksum", ""));
    set_key(m, "scored", format("%s %s", json_string(m, "text_checksum", ""), json_string(m, "final_tokens", "")));
    if (json_get(m, "--init") && parameters > 1e7 && !has_tables) set_key(m, "pretrained", "1");
    if (json_get(m, "fitted")) set_key(m, "--preset", "auto");
    if (json_get(m, "--minutes") && !same(json_string(m, "ends_by_steps", ""), "1")) set_key(m, "--steps", "1e9");
}

// Format 3's fingerprint, `trained`, samples runs of 24 bytes, white space and all. A passage of under 64 is one
// sample.
static Overlap older_overlap(const Fingerprint *trained, Bytes passage) {
    Overlap overlap = {0};
    bool is_whole = passage.size < 64;
    for (long at = 0; is_whole ? !at : at + 24 <= passage.size; at++) {
        uint64_t words[3] = {0};
        if (!is_whole) memcpy(words, passage.data + at, 24);
        uint32_t hash = is_whole ? (uint32_t)checksum(0, passage.data, passage.size) / 16
                                 : scramble(words[0] + 0x9e3779b97f4a7c15 * words[1] + 0xbf58476d1ce4e5b9 * words[2]);
        overlap.sampled += hash <= trained->limit;
        overlap.known += knows(trained, hash);
    }
    return overlap;
}

// Adds to `seen` the passages of a text that such a fingerprint has; with `if_unsure`, all that it may have.
static void add_older_passages(Fingerprint *seen, const char *saved, const Bytes *text, bool if_unsure) {
    SCOPED Fingerprint trained = read_fingerprint(saved, 8);
    for (Passage p = passages_of(text); trained.limit && next_passage(&p);) {
        Overlap overlap = older_overlap(&trained, p.bytes);
        if (if_unsure ? 8 * overlap.known >= overlap.sampled : 2 * overlap.known > overlap.sampled)
            add_document(seen, p.bytes, OWN_TEXT);
    }
}

// --split spread as it was, so that a half-done run keeps its held-out text.
static Bytes older_split(Bytes *text, bool conversations, const char *trained_before, long reading) {
    SCOPED Fingerprint trained = read_fingerprint(trained_before, 8);
    if (text->size < 10000 && reading == 3 && !trained.limit) return split_end(text, conversations);

    enum { TRAINED_ON = -1, CHOSEN, MOVED_OUT }; // what `fates` gives for a passage's hash; -1 is an absent key
    SCOPED Lookup fates = {0};
    double share = fmin(0.1, 2e6 / text->size), taken = 0;
    for (Passage p = {text, text->size, 512}; next_passage(&p);) {
        uint64_t hash = checksum(1, p.bytes.data, p.bytes.size) | 1;
        bool is_chosen = hash & 2 && taken < share * p.start;
        if (is_chosen && trained.limit) {
            Overlap overlap = older_overlap(&trained, p.bytes);
            is_chosen = p.bytes.size >= MIN(64, p.document.size) && 2 * overlap.known < overlap.sampled;
        }
        if (is_chosen) lookup_set(&fates, hash, CHOSEN);
        if (lookup_get(&fates, hash) == CHOSEN) taken += p.bytes.size + END_OF_TEXT_SIZE;
    }
    if (!fates.count || taken > text->size * 0.8) return split_end(text, conversations);

    Excerpts held_out = {0}, kept = {0};
    for (Passage p = {text, text->size, 512}; next_passage(&p);) {
        uint64_t hash = checksum(1, p.bytes.data, p.bytes.size) | 1;
        long fate = lookup_get(&fates, hash);
        if (fate != MOVED_OUT) append_passage(fate == CHOSEN ? &held_out : &kept, &p);
        if (fate == CHOSEN) lookup_set(&fates, hash, MOVED_OUT);
    }
    replace_text(text, kept.text);
    return held_out.text;
}
