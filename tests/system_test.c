// The limits of control groups, read from folders made for the purpose, and the default thread count.
#include "../lib/base/files.h"
#include "../lib/base/system.h"
#include "check.h"

static char root[] = "/tmp/system_test.XXXXXX";

static void put(const char *folder, const char *name, const char *text) {
    folder = format("%s/%s", root, folder);
    make_folders(folder);
    write_file(at_path(in_folder(folder, name)), text, (long)strlen(text));
}

static double limit_for(const char *membership, double (*limit_in)(const char *)) {
    put(".", "membership", membership);
    return group_limit(in_folder(root, "membership"), root, limit_in);
}

// What sysctl says on one Mac, as names and values in turn.
static const char **recorded;

static int recorded_sysctl(const char *name, void *value, size_t *size, void *new_value, size_t new_size) {
    const char **entry = recorded;
    while (*entry && !same(*entry, name)) entry += 2;
    if (!*entry || new_value || new_size) return -1;
    bool is_number = isdigit((unsigned char)*entry[1]);
    int number = (int)strtol(entry[1], NULL, 10);
    size_t needed = is_number ? sizeof number : strlen(entry[1]) + 1;
    if (*size < needed) return -1;
    memcpy(value, is_number ? (const void *)&number : entry[1], needed);
    *size = needed;
    return 0;
}

// The values are those that owners of these machines have published.
static void test_macs(void) {
    recorded = WORDS("hw.physicalcpu", "12", "hw.perflevel0.name", "Performance", "hw.perflevel0.physicalcpu", "8",
                     "hw.perflevel1.name", "Efficiency", "hw.perflevel1.physicalcpu", "4");
    CHECK(fast_apple_cores(recorded_sysctl) == 8, "an M4 Pro's Efficiency cores are left out");
    recorded = WORDS("hw.physicalcpu", "18", "hw.perflevel0.name", "Super", "hw.perflevel0.physicalcpu", "6",
                     "hw.perflevel1.name", "Performance", "hw.perflevel1.physicalcpu", "12");
    CHECK(fast_apple_cores(recorded_sysctl) == 18, "both of an M5 Max's levels are fast");
    recorded = WORDS("hw.physicalcpu", "8", "hw.logicalcpu", "16");
    CHECK(fast_apple_cores(recorded_sysctl) == 8,
          "an Intel Mac may have no levels, and its hyper-threads do not count");
}

int main(void) {
    test_macs();
    if (!mkdtemp(root)) fail("cannot make %s", root);
    put("jobs", "cpu.max", "250000 100000\n");
    put("jobs/mine", "cpu.max", "max 100000\n");
    put("jobs", "memory.max", "max\n");
    put("jobs/mine", "memory.max", "5000000\n");
    CHECK(limit_for("0::/jobs/mine\n", core_limit_in) == 2.5, "version 2: the quota of the group above");
    CHECK(limit_for("0::/jobs/mine\n", memory_limit_in) == 5e6, "version 2: the group's own memory");
    CHECK(isinf(limit_for("0::/jobs\n", memory_limit_in)), "version 2: max is no limit");

    put("cpu,cpuacct/a", "cpu.cfs_quota_us", "300000\n");
    put("cpu,cpuacct/a", "cpu.cfs_period_us", "100000\n");
    put("cpu,cpuacct", "cpu.cfs_quota_us", "-1\n");
    put("cpu,cpuacct", "cpu.cfs_period_us", "100000\n");
    put("memory", "memory.limit_in_bytes", "7000000\n");
    CHECK(limit_for("4:memory:/b\n2:cpu,cpuacct:/a\n", core_limit_in) == 3, "version 1: the quota");
    CHECK(limit_for("4:memory:/b\n2:cpu,cpuacct:/a\n", memory_limit_in) == 7e6, "version 1: a container's memory");
    CHECK(isinf(limit_for("2:cpu,cpuacct:/\n", core_limit_in)), "version 1: -1 is no limit");
    CHECK(limit_for("2:cpuacct,cpu:/a\n", core_limit_in) == 3, "version 1: the controllers in the other order");
    put("jobs", "memory.high", "4000000\n");
    CHECK(limit_for("0::/jobs/mine\n", memory_limit_in) == 4e6, "version 2: memory.high");
    CHECK(system(format("rm -r %s", root)) == 0, "cannot remove %s", root);

#ifdef __linux__
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(first_core(), &one);
    CHECK(!sched_setaffinity(0, sizeof one, &one) && usable_cores() == 1, "affinity is ignored");
#endif
    return report("system_test");
}
