// Data-parallel training over MPI, in the opt-in build `make MPI=1`. Otherwise there is one rank, and nothing to do.
#pragma once
#include "../../model.h"

static int this_rank = 0, rank_count = 1;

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
}

static void leave_cluster(void) {
    int joined;
    MPI_Initialized(&joined);
    if (joined) MPI_Barrier(MPI_COMM_WORLD); // no rank exits while rank 0 is saving
    if (joined) MPI_Finalize();
}

#define COMBINE_RANKS(numbers, count, type, how)                                                                       \
    (rank_count > 1 ? MPI_Allreduce(MPI_IN_PLACE, numbers, (int)(count), MPI_##type, MPI_##how, MPI_COMM_WORLD) : 0)
#else
static bool is_over(const char *variable, double least) {
    const char *value = getenv(variable);
    return value && parse_number(value) > least;
}

// A batch script has SLURM_NTASKS too, but only srun's tasks have a step.
static void join_cluster(void) {
    bool by_srun = is_over("SLURM_STEP_NUM_TASKS", 1) || is_over("SLURM_PROCID", 0);
    if (by_srun || is_over("OMPI_COMM_WORLD_SIZE", 1) || is_over("PMI_SIZE", 1))
        fail("this build has no MPI, so each rank would train alone; build it with: make MPI=1");
}
static void leave_cluster(void) {}
#define COMBINE_RANKS(numbers, count, type, how) ((void)(numbers), (void)(count))
#endif

static void sum_across_ranks(double *numbers, long count) { (void)COMBINE_RANKS(numbers, count, DOUBLE, SUM); }
static void most_across_ranks(double *numbers, long count) { (void)COMBINE_RANKS(numbers, count, DOUBLE, MAX); }

// A matrix may be a view with gaps, so its rows travel packed, about 4 MB at a time.
static void sum_matrix_across_ranks(Matrix m) {
    long at_once = divide_up(1 << 20, MAX(m.columns, 1));
    for (long first = 0; rank_count > 1 && first < m.rows; first += at_once) {
        TIMED("all-reduce", 0);
        Matrix some = rows(m, first, MIN(at_once, m.rows - first));
        Matrix packed = {scratch(SCRATCH_ONE, 1, some.rows * m.columns).data, some.rows, m.columns, m.columns, 1};
        copy(packed, some);
        (void)COMBINE_RANKS(packed.data, some.rows * m.columns, FLOAT, SUM);
        copy(some, packed);
    }
}

// A table's lookups are summed too: those of the tokens from `first` up to `last` are this rank's, and the rest zeros.
static void sum_gradients_across_ranks(Model *m, long first, long last) {
    for (long i = 0; rank_count > 1 && m->ngrams.count && i <= m->ngrams.count; i++) {
        Matrix by_token = i ? transposed(m->ngrams.lookups[i - 1].rows) : m->ngrams.lookups->gradients;
        clear(rows(by_token, 0, first));
        clear(rows(by_token, last, by_token.rows - last));
        sum_matrix_across_ranks(by_token);
    }
    for (const Tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++) sum_matrix_across_ranks(t->gradient);
}

static void require_ranks_agree(uint64_t sum, const char *complaint) {
    double ends[2] = {(double)(sum >> 11), -(double)(sum >> 11)}; // the most, and minus the least
    most_across_ranks(ends, 2);
    if (ends[0] == -ends[1]) return;
    if (!this_rank) notice("the ranks %s", complaint);
    leave_cluster();
    exit(1);
}

// Of `count` things, this rank takes those from share_start(count, this_rank) up to share_start(count, this_rank + 1).
static long share_start(long count, long of_rank) { return count * of_rank / rank_count; }
