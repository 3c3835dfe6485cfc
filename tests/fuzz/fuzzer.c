// libFuzzer's way into targets.h. FUZZ_TARGET names the parser, and its valid inputs are added to FUZZ_CORPUS.
#include "targets.h"

static const struct Target *chosen;

int LLVMFuzzerInitialize(int *count, char ***words) {
    (void)count;
    (void)words;
    prepare_targets();
    chosen = find_target(getenv("FUZZ_TARGET"));
    for (long i = 0; getenv("FUZZ_CORPUS") && i < chosen->seed_count; i++)
        write_bytes(format("%s/seed-%ld", getenv("FUZZ_CORPUS"), i), chosen->seeds[i]);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_input(chosen, (const char *)data, (long)size);
    return 0;
}
