/* A container's share of CPU time, from its cgroup of version 1 or 2. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cpu/affinity.h"

static FILE *open_in(const char *folder, const char *name) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, "re");
}

/* Reads up to two numbers. Where there is none, as in "max", it is 0. */
static void read_numbers(const char *folder, const char *name, int64_t numbers[2]) {
    char line[64] = "", *rest;
    FILE *file = open_in(folder, name);
    if (file && !fgets(line, sizeof line, file))
        line[0] = 0;
    if (file)
        fclose(file);
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static int64_t quota_of(const char *folder, bool is_unified) {
    int64_t time[3]; /* the quota, and then the period */
    read_numbers(folder, is_unified ? "cpu.max" : "cpu.cfs_quota_us", time);
    if (!is_unified)
        read_numbers(folder, "cpu.cfs_period_us", time + 1);
    return time[0] > 0 && time[1] > 0 ? (time[0] - 1) / time[1] + 1 : INT_MAX;
}

/* A container may be told the host's path and see only its own group, at the top. So folders that
 * are missing on the way up are ordinary. */
static int64_t least_quota(const char *root, const char *group, bool is_unified) {
    char folder[PATH_MAX];
    const int top =
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s", root, is_unified ? "" : "/cpu");
    snprintf(folder + top, sizeof folder - (size_t)top, "%s", group);
    int64_t least = quota_of(folder, is_unified);
    for (char *slash; (slash = strrchr(folder + top, '/'));) {
        *slash = 0;
        least = min64(least, quota_of(folder, is_unified));
    }
    return least;
}

static bool lists_cpu(const char *controllers) {
    while (controllers)
        if (tlmi_word_is(tlmi_next_word(&controllers, ","), "cpu"))
            return true;
    return false;
}

/* A line is "ID:CONTROLLERS:PATH", and version 2 lists no controllers. */
int tlmi_cpu_quota(const char *root) {
    FILE *groups = open_in(root, "proc/self/cgroup");
    int64_t least = INT_MAX;
    if (!groups)
        return INT_MAX;
    for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (group && (!*controllers || lists_cpu(controllers)))
            least = min64(least, least_quota(root, group, !*controllers));
    }
    fclose(groups);
    return (int)least;
}
