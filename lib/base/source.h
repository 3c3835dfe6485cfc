// Lets the program see its own source, so that it can tell whether a part of it has been edited.
#pragma once
#include "base.h"

// Puts the text of the file that says this into the program, as `embedded_source`. C23 has #embed for it.
#define EMBED_THIS_FILE                                                                                                \
    __asm__(".data\n.globl train_c_source\ntrain_c_source:\n.incbin \"" __FILE__ "\"\n.byte 0\n.previous")
extern const char embedded_source[] __asm__("train_c_source");

// A checksum of the code from the heading "// ---- TITLE" up to the next heading, without its comments and white space.
// It is 0 if there is no such heading.
static uint64_t section_checksum(const char *title) {
    TEMPORARY_STRINGS;
    const char *c = strstr(embedded_source, format("\n// ---- %s", title));
    if (!c) return 0;

    uint64_t sum = 0;
    for (c++; *c && !starts_with(c, "\n// ---- "); c++) {
        if (starts_with(c, "//")) c += strcspn(c, "\n") - 1;
        else if (!isspace((unsigned char)*c)) sum = checksum(sum, c, 1);
    }
    return sum;
}
