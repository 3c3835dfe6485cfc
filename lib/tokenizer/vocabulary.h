// What a byte-level BPE tokenizer is: the bytes of each id, and the merges that build longer tokens from shorter ones.
#pragma once
#include "../base/containers.h"
#include "../base/meter.h"
#include "../formats/documents.h"
#include "words.h"

// An added token, such as <|endoftext|>, is matched in the text before that is split into words. As in Hugging Face's
// `tokenizers`, there are two passes: pass 0 finds those without TOKEN_NORMALIZED, and pass 1 those with it.
enum { TOKEN_ADDED = 1, TOKEN_SPECIAL = 2, TOKEN_NORMALIZED = 4 };

typedef struct {
    int left, right, result;
} Merge;

// The roles that a tokenizer's files give to tokens, by their keys in tokenizer_config.json and in our own metadata.
// The prefix is the token that tokenizer.json's post-processor puts before every text.
enum { BOS_TOKEN, EOS_TOKEN, PAD_TOKEN, UNK_TOKEN, PREFIX_TOKEN, TOKEN_ROLES };
static const char *const ROLE_KEYS[] = {"bos_token", "eos_token", "pad_token", "unk_token", "prefix_token"};

typedef struct {
    long size, merge_count, added_count;
    Bytes *pieces;        // [size] the bytes that each id stands for
    Bytes *names;         // [size] its spelling in files: in the byte alphabet, or plain text for an added token
    unsigned char *flags; // [size] TOKEN_ADDED and so on
    Merge *merges;        // [merge_count] the earliest applies first
    Lookup merge_ranks;   // pair_key(left, right) -> index in `merges`
    int *added;           // [added_count] ids
    unsigned char (
        *openings)[256];  // [first byte][second byte]: bit p is set if an added token of pass p may start with these
    int byte_ids[256];    // -1 for a byte without a token
    int end_of_text;      // -1 if there is none
    const char *template; // its chat_template; NULL if it has none
    bool single_digits;   // the Digits step: each number character is a word of its own
    bool wants_nfc;       // it expects text in Unicode's NFC; we check for that, but convert nothing

    const char *roles[TOKEN_ROLES]; // the text of the token that has each; NULL where none has

    // Only while it is loaded from files:
    Lookup ids;       // by name
    const char *path; // the file that a refusal names
} Tokenizer;

// Tokenizer files spell bytes in GPT-2's byte alphabet. A byte that is a visible Latin-1 character stands for itself.
// The other 68 (0 to 32, 127 to 160, and 173) become U+0100 onward, in order.
static uint32_t letter_of_byte(uint8_t byte) {
    if (byte <= 32) return 256 + byte;
    if (byte >= 127 && byte <= 160) return 289 + byte - 127;
    return byte == 173 ? 323 : byte;
}

// -1 for a character outside that alphabet.
static int byte_of_letter(uint32_t letter) {
    for (int byte = letter < 256 ? letter : 0; byte < 256; byte++)
        if (letter_of_byte(byte) == letter) return byte;
    return -1;
}

// A new id, with an empty piece and name.
static int new_token(Tokenizer *tokenizer) {
    long id = tokenizer->size++;
    if (!id) tokenizer->openings = allocate(256, 256);
    tokenizer->pieces = grow_array(tokenizer->pieces, id, sizeof(Bytes));
    tokenizer->names = grow_array(tokenizer->names, id, sizeof(Bytes));
    tokenizer->flags = grow_array(tokenizer->flags, id, 1);
    tokenizer->pieces[id] = tokenizer->names[id] = (Bytes){0};
    tokenizer->flags[id] = 0;
    return id;
}

static void extend_token(Tokenizer *tokenizer, int id, const char *bytes, long size) {
    append(&tokenizer->pieces[id], bytes, size);
    for (long i = 0; i < size; i++) append_utf8(&tokenizer->names[id], letter_of_byte(bytes[i]));
}

static int added_pass(const Tokenizer *tokenizer, int id) { return tokenizer->flags[id] & TOKEN_NORMALIZED ? 1 : 0; }

static void mark_added(Tokenizer *tokenizer, int id, const char *content, long size, int flags) {
    if (!tokenizer->flags[id]) PUSH(tokenizer->added, tokenizer->added_count, id);
    tokenizer->flags[id] = TOKEN_ADDED | flags;
    tokenizer->pieces[id].size = tokenizer->names[id].size = 0;
    append(&tokenizer->pieces[id], content, size);
    append(&tokenizer->names[id], content, size);

    // A token of one byte may be followed by any second byte.
    for (int second = 0; second < 256; second++)
        if (size == 1 || second == (unsigned char)content[1])
            tokenizer->openings[(unsigned char)content[0]][second] |= 1 << added_pass(tokenizer, id);
    if (size == END_OF_TEXT_SIZE && same(content, END_OF_TEXT)) tokenizer->end_of_text = id;
}

// -1 if it has no such added token.
static int id_of_added(const Tokenizer *tokenizer, const char *content) {
    for (long i = 0; i < tokenizer->added_count; i++)
        if (same(tokenizer->pieces[tokenizer->added[i]].data, content)) return tokenizer->added[i];
    return -1;
}

// -1 if no added token has the role.
static int id_of_role(const Tokenizer *tokenizer, int role) { return id_of_added(tokenizer, tokenizer->roles[role]); }

// What conversations need: ChatML's marks, and <|endoftext|> between them.
static void add_chat_marks(Tokenizer *tokenizer) {
    for (const char **mark = WORDS(END_OF_TEXT, TURN_START, TURN_END); *mark; mark++)
        if (id_of_added(tokenizer, *mark) < 0)
            mark_added(tokenizer, new_token(tokenizer), *mark, strlen(*mark), TOKEN_SPECIAL);
}

static void add_merge(Tokenizer *tokenizer, Merge merge) {
    lookup_set(&tokenizer->merge_ranks, pair_key(merge.left, merge.right), tokenizer->merge_count);
    PUSH(tokenizer->merges, tokenizer->merge_count, merge);
}

// Ids 0 to 255 are the bytes, and 256 is <|endoftext|>.
static Tokenizer byte_tokenizer(void) {
    Tokenizer tokenizer = {0};
    for (int byte = 0; byte < 256; byte++) {
        tokenizer.byte_ids[byte] = new_token(&tokenizer);
        extend_token(&tokenizer, byte, &(char){byte}, 1);
    }
    mark_added(&tokenizer, new_token(&tokenizer), END_OF_TEXT, END_OF_TEXT_SIZE, TOKEN_SPECIAL);
    return tokenizer;
}

// Chains checksum() over the Digits flag (a byte); each id's piece and whether it is added (a byte); and the merges
// (three 32-bit ids each). Run folders store the result, so this is part of their format.
static uint64_t tokenizer_checksum(const Tokenizer *tokenizer) {
    uint64_t sum = checksum(0, &(unsigned char){tokenizer->single_digits}, 1);
    for (long id = 0; id < tokenizer->size; id++) {
        sum = checksum(sum, tokenizer->pieces[id].data, tokenizer->pieces[id].size);
        sum = checksum(sum, &(unsigned char){tokenizer->flags[id] & TOKEN_ADDED}, 1);
    }
    return checksum(sum, tokenizer->merges, tokenizer->merge_count * sizeof(Merge));
}

// A token in a linked list of one word's tokens. Links are -1 at the word's ends; the id is -1 once merged away.
typedef struct {
    int id, previous, next;
} Symbol;

// The pair_key() of symbol `at` and the next; -1 if there is no such pair.
static inline long pair_at(const Symbol *symbols, long at) {
    if (at < 0 || symbols[at].id < 0 || symbols[at].next < 0) return -1;
    return pair_key(symbols[at].id, symbols[symbols[at].next].id);
}

// Applies a merge: symbol `at` becomes `new_id`, and the one after it leaves the list.
static void join_with_next(Symbol *symbols, int at, int new_id) {
    Symbol *next = &symbols[symbols[at].next];
    symbols[at].id = new_id;
    symbols[at].next = next->next;
    if (next->next >= 0) symbols[next->next].previous = at;
    next->id = -1;
}
