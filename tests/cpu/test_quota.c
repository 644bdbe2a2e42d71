/* A container's CPU quota, on copies of the files that Linux shows. */
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cpu/affinity.h"
#include "test.h"

#define GROUPS "proc/self/cgroup"
#define TOP "sys/fs/cgroup/"

static const struct {
    int cpus;
    const char *files[5][2];
} cases[] = {
    {INT_MAX, {{0}}},
    {INT_MAX, {{GROUPS, "0::/\n"}, {TOP "cpu.max", "max 100000\n"}}},
    {2, {{GROUPS, "0::/\n"}, {TOP "cpu.max", "200000 100000\n"}}},
    {3, {{GROUPS, "0::/\n"}, {TOP "cpu.max", "125000 50000\n"}}},
    {1, {{GROUPS, "0::/\n"}, {TOP "cpu.max", "10000 100000\n"}}},
    {4,
     {{GROUPS, "0::/pod:1/job\n"},
      {TOP "pod:1/cpu.max", "400000 100000\n"},
      {TOP "pod:1/job/cpu.max", "800000 100000\n"},
      {TOP "other/cpu.max", "100000 100000\n"}}},
    {5,
     {{GROUPS, "5:cpuset:/x\n4:cpu,cpuacct:/docker/1f\n0::/\n"},
      {TOP "cpu/cpu.cfs_quota_us", "500000\n"},
      {TOP "cpu/cpu.cfs_period_us", "100000\n"},
      {TOP "cpu/x/cpu.cfs_quota_us", "100000\n"},
      {TOP "cpu/x/cpu.cfs_period_us", "100000\n"}}},
    {INT_MAX,
     {{GROUPS, "1:cpu:/\n"},
      {TOP "cpu/cpu.cfs_quota_us", "-1\n"},
      {TOP "cpu/cpu.cfs_period_us", "100000\n"}}},
    {INT_MAX, {{GROUPS, "nonsense\n0::/\n"}, {TOP "cpu.max", "100000 0\n"}}},
};

static void put(const char *root, const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root) + 1; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(text, file) >= 0 && !fclose(file));
}

static int discard(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

TEST(the_tightest_quota_on_the_way_up_counts) {
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char root[] = "/tmp/tilemma-quota-XXXXXX";
        assert_non_null(mkdtemp(root));
        for (int file = 0; file < COUNT_OF(cases[i].files) && cases[i].files[file][0]; file++)
            put(root, cases[i].files[file][0], cases[i].files[file][1]);
        assert_int_equal(tlmi_cpu_quota(root), cases[i].cpus);
        assert_int_equal(nftw(root, discard, 8, FTW_DEPTH | FTW_PHYS), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_tightest_quota_on_the_way_up_counts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
