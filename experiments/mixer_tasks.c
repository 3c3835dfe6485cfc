// Trains a small model on a task that tells mixers apart, and prints the percentage that it then gets right.
#include "driver.h"

enum { KEYS = 64, VALUES = 16, LETTERS = 8, FILLER = LETTERS, MARK = LETTERS + 1, COPIED = 6 };

// `pairs` of a key and its value, and then keys alone, whose values are wanted.
static void recall(Pass *p, long pairs, uint64_t key) {
    for (long s = 0; s < p->sequences; s++) {
        int *tokens = p->tokens + s * p->length, *targets = p->targets + s * p->length, keys[KEYS] = {0};
        uint64_t own = subkey(key, s);
        for (int i = 0; i < KEYS; i++) { // a shuffle
            long other = (long)(subkey(own, i) % (i + 1));
            keys[i] = keys[other];
            keys[other] = i;
        }
        for (long i = 0; i < pairs; i++) {
            tokens[2 * i] = VALUES + keys[i];
            tokens[2 * i + 1] = (int)(subkey(own, KEYS + i) % VALUES);
            targets[2 * i] = targets[2 * i + 1] = -1;
        }
        for (long t = 2 * pairs; t < p->length; t++) {
            long asked = (long)(subkey(own, KEYS + t) % pairs);
            tokens[t] = tokens[2 * asked];
            targets[t] = tokens[2 * asked + 1];
        }
    }
}

// A few letters at random places among `places` of filler. Each mark after them asks for the next letter.
static void selective_copy(Pass *p, long places, uint64_t key) {
    for (long s = 0; s < p->sequences; s++) {
        int *tokens = p->tokens + s * p->length, *targets = p->targets + s * p->length;
        for (long t = 0, placed = 0; t < places; t++) {
            uint64_t own = subkey(subkey(key, s), t);
            tokens[t] = (long)(own % (places - t)) < COPIED - placed ? (int)(scramble(own) % LETTERS) : FILLER;
            targets[t] = -1;
            if (tokens[t] != FILLER) targets[places + placed++] = tokens[t];
        }
        for (long t = places; t < p->length; t++) tokens[t] = MARK;
    }
}

// Whether the bits so far have an odd number of ones.
static void parity(Pass *p, long size, uint64_t key) {
    (void)size;
    for (long t = 0; t < token_count(p); t++) {
        p->tokens[t] = (int)(subkey(key, t) % 2);
        p->targets[t] = p->tokens[t] ^ (t % p->length ? p->targets[t - 1] : 0);
    }
}

static long parameters_with(Options o, long ffn) {
    FREEING Arena arena = {.counting = true};
    o.ffn = ffn;
    return new_model(&arena, shape_from_options(&o), false).parameters;
}

int main(int count, char **words) {
    begin_driver(count == 5 && is_one_of(words[2], "recall|copy|parity"), "mixer_tasks SWITCHES TASK SIZE OPTIONS");
    long kind = place_among(words[2], "recall|copy|parity"), size = strtol(words[3], NULL, 10);
    if (size < COPIED || size > KEYS) fail_usage("SIZE must be from %d to %d", COPIED, KEYS);
    Task *task = (Task *[]){recall, selective_copy, parity}[kind];
    long context = (long[]){3 * size, size + COPIED, size}[kind];

    // The convolution lets a value see its key, whatever the mixer.
    Learner run = {.options = default_options(), .trainer = &TRAINER};
    Options *o = &run.options;
    suggest(o, format("%s context=%ld conv=%d vocab=%d", words[4], context, task == recall ? 2 : 0, KEYS + VALUES));
    suggest(o, "layers=2 heads=2 width=32 ffn=128 batch=16 optimizer=muon lr=0.02");

    // The FFN gives way until the model has no more parameters than with attention.
    long allowed = parameters_with(*o, o->ffn);
    set_switches(words[1]);
    while (parameters_with(*o, o->ffn) > allowed) o->ffn--;

    learn_task(&run, task, size);
    bool longer = task == parity; // it is asked only past the length that it was trained on
    printf("%.3f\n", percent_right(&run, task, size, longer ? size : 0, longer ? 4 * size : context));
    return 0;
}
