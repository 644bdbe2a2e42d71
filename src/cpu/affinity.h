/* How many threads to run, and where. */
#ifndef TLMI_AFFINITY_H
#define TLMI_AFFINITY_H

#include <pthread.h>

/* TILEMMA_NUM_THREADS, else OMP_NUM_THREADS, else the process's CPUs held to its cgroup's quota. */
int tlmi_default_threads(void);

/* The tightest CPU quota of the process's cgroup and its ancestors, in CPUs and rounded up, or
 * INT_MAX. `root` holds proc/ and sys/, and is empty but in tests. */
int tlmi_cpu_quota(const char *root);

/* Lets new workers use the process's CPUs, whatever their creator is pinned to. */
void tlmi_spread_workers(const pthread_t *workers, int count);

#endif
