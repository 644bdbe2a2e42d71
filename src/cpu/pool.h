/* Threads that sleep when idle, and that a forked child starts anew. */
#ifndef TLMI_POOL_H
#define TLMI_POOL_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/workers.h"

enum { MOST_THREADS = 1024 };

typedef struct {
    pthread_mutex_t busy; /* held by the caller whose job the pool has */
    pthread_mutex_t lock;
    pthread_cond_t work, done;
    tlm_task *task;
    void *job;
    int32_t count;
    atomic_int unclaimed, unfinished, sleepers;
    atomic_bool stopping;
    int started;
    pthread_t threads[MOST_THREADS];
} tlmi_pool;

/* Also what a forked child does, where the parent's threads and their locks mean nothing. */
void tlmi_pool_init(tlmi_pool *pool);
void tlmi_pool_stop(tlmi_pool *pool);

/* Starts what `threads` workers need, the caller being one. Jobs finish even if that fails. */
void tlmi_pool_reserve(tlmi_pool *pool, int threads);

/* A parallel_for. While the pool serves another caller, this one does its own tasks. */
void tlmi_pool_run(void *owner, int32_t count, tlm_task *task, void *job);

#endif
