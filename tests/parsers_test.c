// Every parser on seeded mutations of valid input: it refuses, or gives what fuzz/targets.h requires, and never
// crashes.
#include "fuzz/targets.h"

#include "check.h"

enum { TRIES = 600 };

// Replaces a stretch with nothing, a byte, a copy of another stretch, or a word that parsers get wrong.
static Bytes mutate(Bytes input) {
    static const char *words[] = {"0",  "-1", "1e99", "4294967296", "0.5",     "null",    "nan",  "\"",
                                  "[]", "{}", ",",    "\n",         "\\u0000", "\\ud800", "\xff", "99999"};
    long start = any_between(0, input.size), cut = any_between(0, 2), from = any_between(0, input.size);
    if (any_bits() % 2) start += (long)strcspn(input.data + start, "0123456789");
    long end = any_bits() % 32 ? MIN(input.size, start + cut) : input.size;
    Bytes output = {0};
    append(&output, input.data, start);
    switch (any_bits() % 5) {
    case 0: break;
    case 1: append(&output, &(char){(char)any_bits()}, 1); break;
    case 2: append(&output, input.data + from, MIN(input.size - from, 20)); break;
    default: append_format(&output, "%s", words[any_bits() % COUNT(words)]);
    }
    append(&output, input.data + end, input.size - end);
    return output;
}

// The state's header with one value changed must be refused.
static void check_refused_metadata(const char *key, const char *value) {
    const struct Target *target = find_target("metadata");
    const char *header = target->seeds[0].data, *start = strstr(header, format("\"%s\":\"", key)) + strlen(key) + 4;
    char *changed = format("%.*s%s%s", (int)(start - header), header, value, strchr(start, '"'));
    CHECK(try_input(target, changed, (long)strlen(changed)), "a state whose %s is \"%s\" was resumed", key, value);
}

int main(void) {
    prepare_targets();
    for (const struct Target *target = targets; target < targets + COUNT(targets); target++) {
        long refused = 0;
        for (const Bytes *seed = target->seeds; seed < target->seeds + target->seed_count; seed++)
            CHECK(!try_input(target, seed->data, seed->size), "%s refuses a valid input", target->name);
        for (long i = 0; i < TRIES; i++) {
            Bytes input = mutate(target->seeds[i % target->seed_count]);
            if (i % 3 == 0) input = mutate(input);
            refused += try_input(target, input.data, input.size);
        }
        CHECK(refused > 0 && refused < TRIES, "%s refused %ld of %d mutations", target->name, refused, TRIES);
    }
    check_refused_metadata("--context", "9999");
    check_refused_metadata("--steps", "1");
    check_refused_metadata("step", "");
    return report("parsers_test");
}
