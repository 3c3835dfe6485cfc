// Data-parallel training over MPI, in the opt-in build `make MPI=1`. Otherwise there is one rank, and nothing to do.
#pragma once
#include "../../model.h"

static int this_rank, rank_count = 1;

// The leader does the talking, and is the only rank that opens the run's folder.
static bool is_leader(void) { return this_rank == 0; }

#ifdef WITH_MPI
#include <mpi.h>

// A rank that fails exits without leave_cluster(), and mpirun then ends the others.
static void join_cluster(void) {
    MPI_Comm machine, cores;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0});
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_split(machine, first_core(), 0, &cores);

    MPI_Comm_rank(MPI_COMM_WORLD, &this_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    MPI_Comm_size(machine, &ranks_on_machine);
    MPI_Comm_size(cores, &ranks_on_cores);
    is_muted = !is_leader();
}

static void leave_cluster(void) {
    int joined;
    MPI_Initialized(&joined);
    if (!joined) return;
    MPI_Barrier(MPI_COMM_WORLD); // no rank exits while the leader is saving
    MPI_Finalize();
}

#define COMBINE_RANKS(numbers, count, type, how)                                                                       \
    if (rank_count > 1) MPI_Allreduce(MPI_IN_PLACE, numbers, count, MPI_##type, MPI_##how, MPI_COMM_WORLD)
#else
static bool is_over(const char *variable, double least) {
    const char *value = getenv(variable);
    return value && parse_number(value) > least;
}

// A batch script has SLURM_NTASKS too, but only srun's tasks have a step.
static void join_cluster(void) {
    bool by_srun = is_over("SLURM_STEP_NUM_TASKS", 1) || is_over("SLURM_PROCID", 0);
    if (by_srun || is_over("OMPI_COMM_WORLD_SIZE", 1) || is_over("PMI_SIZE", 1))
        fail("this build has no MPI, so each rank would train alone; build it with: make MPI=1\n"
             "If the tasks are separate runs, start each with:\n"
             "  env -u SLURM_STEP_NUM_TASKS -u SLURM_PROCID -u OMPI_COMM_WORLD_SIZE -u PMI_SIZE %s ...",
             program);
}
static void leave_cluster(void) {}
#define COMBINE_RANKS(numbers, count, type, how) (void)(numbers)
#endif

static double sum_across_ranks(double x) {
    COMBINE_RANKS(&x, 1, DOUBLE, SUM);
    return x;
}

static double most_across_ranks(double x) {
    COMBINE_RANKS(&x, 1, DOUBLE, MAX);
    return x;
}

static double least_across_ranks(double x) { return -most_across_ranks(-x); }

// Which of `count` things this rank takes.
static Range share_of_this_rank(long count) {
    return (Range){count * this_rank / rank_count, count * (this_rank + 1) / rank_count};
}

// A matrix may be a view with gaps, so its rows travel packed, about 4 MB at a time.
static void sum_matrix_across_ranks(Matrix m) {
    if (rank_count == 1) return;
    long at_once = divide_up(1 << 20, MAX(m.columns, 1));
    for (long first = 0; first < m.rows; first += at_once) {
        TIMED("all-reduce", 0);
        Matrix some = rows(m, first, MIN(at_once, m.rows - first));
        Matrix packed = {scratch(SCRATCH_ONE, 1, some.rows * m.columns).data, some.rows, m.columns, m.columns, 1};
        copy(packed, some);
        COMBINE_RANKS(packed.data, some.rows * m.columns, FLOAT, SUM);
        copy(some, packed);
    }
}

// The tables' lookups are kept by token, and each rank knows those of its own tokens. It blanks the others, so that
// combining the ranks fills them in.
static void share_lookups(const Ngrams *ngrams, Range own) {
    Matrix gradients = ngrams->lookups->gradients;
    clear(rows(gradients, 0, own.first));
    clear(rows(gradients, own.end, gradients.rows - own.end));
    sum_matrix_across_ranks(gradients);

    for (const Lookups *table = ngrams->lookups; table < ngrams->lookups + ngrams->count; table++) {
        for (long token = 0; token < gradients.rows; token++)
            if (token < own.first || token >= own.end) table->rows[token] = -1;
        COMBINE_RANKS(table->rows, gradients.rows, INT, MAX);
    }
}

// This rank has the gradient of its `own` sequences, each of `length` tokens. Afterwards all have that of the step.
static void sum_gradients_across_ranks(Model *m, Range own, long length) {
    if (rank_count == 1) return;
    if (m->ngrams.count) share_lookups(&m->ngrams, (Range){own.first * length, own.end * length});
    for (const Tensor *t = m->tensors; t->name; t++) sum_matrix_across_ranks(t->gradient);
}

static void require_ranks_agree(uint64_t sum, const char *complaint) {
    double own = sum >> 11; // the 53 bits that a double can hold
    if (most_across_ranks(own) == least_across_ranks(own)) return;
    notice("the ranks %s", complaint);
    leave_cluster();
    exit(1);
}
