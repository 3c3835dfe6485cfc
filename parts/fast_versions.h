// Two sections of model.h have a fast version elsewhere. It is used only while the section's code is exactly what it
// was written to match, so an edit there always takes effect.
#pragma once
#include "../lib/base/source.h"
#include "tiled_attention.h"

// If you make the same edit in a section and in its fast version, put the new checksum here. A run's notice gives it.
static const uint64_t ATTENTION_CHECKSUM = 0x7c44d994b710b896; // for tiled_attention.h
static const uint64_t MATMUL_CHECKSUM = 0xfa7e1c104201af33;    // for lib/kernels/matmul.h

static void choose_fast_versions(void (*plain)(Product)) {
    tiles_are_allowed = section_checksum("Attention") == ATTENTION_CHECKSUM;
    replacement_matmul = section_checksum("The matmul") == MATMUL_CHECKSUM ? NULL : plain;
}

static void notice_edits(void) {
    if (!tiles_are_allowed)
        notice("attend() was edited, or something else in its section of model.h (whose checksum is now %#llx), so it "
               "runs in place of the fast version in parts/tiled_attention.h",
               (unsigned long long)section_checksum("Attention"));
    if (replacement_matmul)
        notice("plain_matmul() was edited, or something else in its section of model.h (whose checksum is now %#llx), "
               "so it runs in place of the fast version in lib/kernels/: many times slower, and in fp32",
               (unsigned long long)section_checksum("The matmul"));
}
