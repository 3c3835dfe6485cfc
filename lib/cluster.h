// Data-parallel training over MPI, in the opt-in build `make MPI=1`. Otherwise there is one rank, and nothing to do.
#pragma once
#include "../model.h"

static long this_rank = 0, rank_count = 1;

static void join_cluster(void) {}
static void leave_cluster(void) {}
static void sum_across_ranks(double *numbers, long count) { (void)numbers, (void)count; }
static void most_across_ranks(double *numbers, long count) { (void)numbers, (void)count; }
static void sum_gradients_across_ranks(Model *m) { (void)m; }

// Of `count` things, this rank takes those from share_start(count, this_rank) up to share_start(count, this_rank + 1).
static long share_start(long count, long of_rank) { return count * of_rank / rank_count; }
