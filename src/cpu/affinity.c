/* Linux has a mask for each thread and none for a process. The main thread's stands for it, as in
 * taskset, unless OpenMP may have narrowed that to one place. */
#include "cpu/affinity.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

enum { MOST_CPUS = 8192 };

typedef struct {
    cpu_set_t sets[MOST_CPUS / CPU_SETSIZE];
} cpus;

static int count_of(const cpus *mask) {
    return CPU_COUNT_S(sizeof *mask, mask->sets);
}

static void add(cpus *mask, const cpus *more) {
    CPU_OR_S(sizeof *mask, mask->sets, mask->sets, more->sets);
}

static void add_thread(cpus *mask, pid_t thread) {
    cpus own;
    if (!sched_getaffinity(thread, sizeof own, own.sets))
        add(mask, &own);
}

/* What the process had when it loaded the library, before it could pin a thread that calls it. */
static cpus at_load;
static pid_t loader;

__attribute__((constructor)) static void remember_mask(void) {
    add_thread(&at_load, loader = getpid());
}

/* ---- OpenMP's pinning ---- */

static bool openmp_pins(void) {
    const char *binding = getenv("OMP_PROC_BIND");
    if (binding && !tlmi_word_is(tlmi_whole_word(binding), "false"))
        return true;
    return getenv("KMP_AFFINITY") ||
           (!binding && (getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY")));
}

static int find_libgomp(struct dl_phdr_info *library, size_t size, void *path) {
    (void)size;
    return strstr(library->dlpi_name, "/libgomp") &&
           snprintf(path, PATH_MAX, "%s", library->dlpi_name) > 0;
}

/* GCC's runtime pins the main thread as it loads, having made its places from that thread's mask.
 */
static void add_places(cpus *mask) {
    char path[PATH_MAX];
    void *library =
        dl_iterate_phdr(find_libgomp, path) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library)
        return;
    int (*count_places)(void) = (int (*)(void))dlsym(library, "omp_get_num_places");
    int (*size_of)(int) = (int (*)(int))dlsym(library, "omp_get_place_num_procs");
    void (*list)(int, int *) = (void (*)(int, int *))dlsym(library, "omp_get_place_proc_ids");
    for (int place = 0; count_places && size_of && list && place < count_places(); place++) {
        const int count = size_of(place);
        int *members = calloc((size_t)count + 1, sizeof *members);
        if (members)
            list(place, members);
        for (int i = 0; members && i < count; i++)
            CPU_SET_S((size_t)members[i], sizeof *mask, mask->sets);
        free(members);
    }
    dlclose(library);
}

/* LLVM's and Intel's pin it as they start their own threads, which take the other places. */
static void add_all_threads(cpus *mask) {
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return;
    for (struct dirent *entry; (entry = readdir(threads));) {
        const int thread = tlmi_word_number(tlmi_whole_word(entry->d_name));
        if (thread > 0)
            add_thread(mask, thread);
    }
    closedir(threads);
}

static cpus process_cpus(void) {
    cpus mask = {0};
    add_thread(&mask, getpid());
    add_thread(&mask, 0);
    if (openmp_pins()) {
        add(&mask, &at_load);
        add_places(&mask);
        add_all_threads(&mask);
    }
    return mask;
}

void tlmi_spread_workers(const pthread_t *workers, int count) {
    cpus mask = process_cpus();
    /* More threads than CPUs means that the main thread pinned itself alone. A forked child that
     * narrows its mask means that for all of itself. */
    if (count >= count_of(&mask) && getpid() == loader)
        add(&mask, &at_load);
    for (int i = 0; i < count; i++)
        pthread_setaffinity_np(workers[i], sizeof mask, mask.sets);
}

/* OpenMP's is a list, with a count for each level of nesting. What is no count is passed over. */
static int count_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? tlmi_word_number(tlmi_next_word(&text, ",")) : 0;
}

int tlmi_default_threads(void) {
    int count = count_in("TILEMMA_NUM_THREADS");
    if (count > 0 || (count = count_in("OMP_NUM_THREADS")) > 0)
        return count;
    const cpus mask = process_cpus();
    return (int)max64(min64(count_of(&mask), tlmi_cpu_quota("")), 1);
}
