// Everything that differs by operating system: cores, memory, pages and the clock.
#pragma once
#include "base.h"
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif
#if defined(__linux__)
#include <sys/auxv.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

#ifdef _OPENMP
#include <omp.h>
enum { HAS_THREADS = true };
static long thread_count(void) { return omp_get_max_threads(); }
static bool inside_threads(void) { return omp_get_level() > 0; }
static void use_threads(long count) { omp_set_num_threads(count); }
#else
#pragma GCC diagnostic ignored "-Wunknown-pragmas"
enum { HAS_THREADS = false };
static long thread_count(void) { return 1; }
static bool inside_threads(void) { return false; }
static void use_threads(long count) { (void)count; }
#endif

// The number that `pattern` finds in the first line of a small system file that it fits; infinite if there is none.
static double system_number(const char *folder, const char *name, const char *pattern) {
    char line[4400];
    FILE *file = fopen(format("%s/%s", folder, name), "r");
    double number = -1;
    if (!file) return INFINITY;
    while (fgets(line, sizeof line, file))
        if (sscanf(line, pattern, &number) == 1) break;
    fclose(file);
    return number >= 0 ? number : INFINITY;
}

// gcc's OpenMP threads spin for milliseconds while they wait for each other, which on a busy machine makes a step
// 20 times slower. The only cure is a variable that is read before main, so the program starts itself again with it.
static void shorten_spinning(char **words) {
#if defined(_OPENMP) && defined(__linux__) && !defined(__clang__)
    if (getenv("GOMP_SPINCOUNT") || getenv("OMP_WAIT_POLICY") || omp_get_proc_bind()) return;
    bool in_debugger = is_within(system_number("/proc/self", "status", "TracerPid: %lf"), 1, 1e18);
    bool in_valgrind = getenv("LD_PRELOAD") && strstr(getenv("LD_PRELOAD"), "vgpreload");
    if (in_debugger || in_valgrind) return; // the new start would escape them
    if (!setenv("GOMP_SPINCOUNT", "1000", 1)) execv((const char *)getauxval(AT_EXECFN), words);
#endif
    (void)words;
}

static int ranks_on_machine = 1, ranks_on_cores = 1; // MPI ranks that share this one's memory, and its very cores

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static long busy_cores = 1; // how many of this process's threads can run at once

static volatile sig_atomic_t continues; // counts SIGCONT
static void on_continue(int number) { continues += number == SIGCONT; }

// Seconds since the first call, less pauses: Ctrl-Z, a laptop's lid, a frozen container. If there was a pause since the
// last call, the CPU time of a thread stands in for that stretch.
static double working_seconds(void) {
    static double total, last_wall, last_cpu;
    static int continues_seen;
    if (!last_wall) signal(SIGCONT, on_continue);

    int continues_before = continues; // so a pause between here and the clock marks both this call and the next
    double wall = now() - last_wall, cpu = (double)clock() / CLOCKS_PER_SEC - last_cpu;
    bool paused = continues != continues_seen || wall > 2 + 20 * cpu;
    continues_seen = continues_before;

    if (last_wall) total += paused ? fmin(wall, cpu / busy_cores) : wall;
    last_wall += wall;
    last_cpu += cpu;
    return total;
}

static double memory_limit_in(const char *group) {
    double version_2 = fmin(system_number(group, "memory.max", "%lf"), system_number(group, "memory.high", "%lf"));
    return fmin(version_2, system_number(group, "memory.limit_in_bytes", "%lf"));
}

static double core_limit_in(const char *group) { // fmin drops the NaN that missing files give
    return fmin(system_number(group, "cpu.max", "%lf") / system_number(group, "cpu.max", "%*s %lf"),
                system_number(group, "cpu.cfs_quota_us", "%lf") / system_number(group, "cpu.cfs_period_us", "%lf"));
}

// The tightest limit in the control groups (version 1 or 2) listed in `membership`, and in the groups above them.
static double group_limit(const char *membership, const char *root, double (*limit_in)(const char *)) {
    char line[2048];
    double limit = INFINITY;
    FILE *file = fopen(membership, "r");
    if (!file) return limit;
    while (fgets(line, sizeof line, file)) { // number:controllers:path
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");
        if (!path) continue;
        bool is_cpu = is_one_of(controllers, "cpu,cpuacct|cpuacct,cpu"); // it is mounted under either name
        for (const char **mount = is_cpu ? WORDS("cpu,cpuacct", "cpuacct,cpu") : WORDS(controllers); *mount; mount++) {
            char *group = format("%s/%s%s/", root, *mount, path);
            for (char *slash; (slash = strrchr(group + strlen(root), '/'));) { // the group, then each one above it
                *slash = 0;
                limit = fmin(limit, limit_in(group));
            }
        }
    }
    fclose(file);
    return limit;
}

// `ulimit -v`, in bytes; infinite if there is none.
static double address_space_limit(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur == RLIM_INFINITY ? INFINITY : limit.rlim_cur;
}

// glibc reserves 64 MB of addresses for each thread that calls malloc, unless it is told to let them share.
static void save_address_space(void) {
#ifdef __GLIBC__
    if (!isinf(address_space_limit())) mallopt(M_ARENA_MAX, 1);
#endif
}

// Bytes that this process may use: the machine's, its control group's or its ulimit's, whichever is least.
static double memory_limit(void) {
    static double of_group; // it takes many files to find, so it is found once
    if (!of_group) of_group = group_limit("/proc/self/cgroup", "/sys/fs/cgroup", memory_limit_in);
    double of_machine = (double)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    double limit = fmin(of_machine, of_group) / ranks_on_machine;
    return fmin(limit, fmax(0, address_space_limit() - 9e6 * thread_count())); // each thread has a stack
}

static char *describe_bytes(double bytes) {
    return bytes < 1e9 ? format("%.0f MB", ceil(bytes / 1e6)) : format("%.1f GB", bytes / 1e9);
}

static void require_memory(double bytes, const char *what, const char *cure) {
    const char *needed = describe_bytes(bytes), *there = describe_bytes(memory_limit());
    if (bytes > memory_limit()) fail("%s needs about %s of memory, and there is %s; %s", what, needed, there, cure);
}

// The lowest-numbered core that this process may use.
static inline int first_core(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed)) return 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed)) return cpu;
#endif
    return 0;
}

// A Mac's cores, less those that Apple names Efficiency: the others would wait for them. `ask` is sysctlbyname.
static inline long fast_apple_cores(int (*ask)(const char *, void *, size_t *, void *, size_t)) {
    int cores = 1, slow = 0;
    size_t size = sizeof(int);
    char name[64];
    ask("hw.physicalcpu", &cores, &size, NULL, 0);
    for (int level = 0; !ask(format("hw.perflevel%d.name", level), name, &(size_t){sizeof name}, NULL, 0); level++)
        if (same(name, "Efficiency")) ask(format("hw.perflevel%d.physicalcpu", level), &slow, &size, NULL, 0);
    return cores - slow;
}

// Physical cores that this process may use. Two hyper-threads share one multiplier, so they count once.
static long usable_cores(void) {
    double cores = sysconf(_SC_NPROCESSORS_ONLN);
#if defined(__linux__)
    cpu_set_t allowed = {0}, first_siblings = {0};
    sched_getaffinity(0, sizeof allowed, &allowed);
#ifdef _OPENMP
    // OMP_PROC_BIND pins this thread to the first of OpenMP's places.
    for (int place = 0, cpus[CPU_SETSIZE]; omp_get_proc_bind() && place < omp_get_num_places(); place++) {
        omp_get_place_proc_ids(place, cpus);
        for (int i = 0; i < omp_get_place_num_procs(place); i++) CPU_SET(cpus[i], &allowed);
    }
#endif
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        const char *folder = format("/sys/devices/system/cpu/cpu%d/topology", cpu);
        CPU_SET((int)fmin(cpu, system_number(folder, "thread_siblings_list", "%lf")), &first_siblings);
        cores = CPU_COUNT(&first_siblings);
    }
#elif defined(__APPLE__)
    cores = fast_apple_cores(sysctlbyname);
#endif
    double quota = group_limit("/proc/self/cgroup", "/sys/fs/cgroup", core_limit_in) / ranks_on_machine;
    return fmax(1, fmin(cores / ranks_on_cores, quota));
}

static double peak_megabytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
    usage.ru_maxrss /= 1024; // bytes there, KiB elsewhere
#endif
    return usage.ru_maxrss / 1024.0;
}

// Zeroed memory that takes no room until it is touched, in huge pages where the system has them: a matmul that walks
// down a column otherwise misses the TLB on every row.
static void *allocate_pages(long size) {
    void *memory = mmap(NULL, MAX(size, 1), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memory = got_memory(memory == MAP_FAILED ? NULL : memory, size);
#ifdef MADV_HUGEPAGE
    madvise(memory, size, MADV_HUGEPAGE);
#endif
    return memory;
}

// glibc does not give freed small blocks back to the system unless it is asked to.
static void return_freed_memory(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static void free_pages(void *memory, long size) {
    if (memory) munmap(memory, MAX(size, 1));
}
