// The values of --optimizer. Every tensor starts with AdamW, which is in train.c. Another optimizer is then offered
// each one, and takes those that suit it. docs/forks/schedule-free.patch adds one.
#pragma once
#include "muon.h"

enum { ADAMW, MUON };
static char optimizer_names[256] = "adamw|muon";
static void (*offers[16])(Tensor *) = {NULL, offer_to_muon};

// An optimizer's file calls this from a constructor, so that to include the file is enough.
static inline void add_optimizer(const char *name, void (*offer)(Tensor *)) {
    sprintf(strchr(optimizer_names, 0), "|%s", name);
    offers[place_among(name, optimizer_names)] = offer;
}

static void drop_gradient(const Tensor *t, const Update *u) {
    (void)u;
#pragma omp for nowait
    for (long i = 0; i < t->gradient.rows; i++) clear(rows(t->gradient, i, 1));
}

// For a tensor that is not to learn.
static const Optimizer FROZEN = {"frozen", drop_gradient};
