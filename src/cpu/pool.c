#include "cpu/pool.h"

#include <signal.h>
#include <time.h>

#include "base/watch.h"
#include "cpu/affinity.h"

/* Long enough to bridge the gap between a model's layers, since a wake-up costs about as much. */
enum { SPIN_NANOSECONDS = 100000 };

void tlmi_pool_init(tlmi_pool *pool) {
    pthread_mutex_init(&pool->busy, NULL);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work, NULL);
    pthread_cond_init(&pool->done, NULL);
    atomic_init(&pool->unclaimed, 0);
    atomic_init(&pool->unfinished, 0);
    atomic_init(&pool->sleepers, 0);
    atomic_init(&pool->stopping, false);
    pool->started = 0;
}

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * (int64_t)1000000000 + time.tv_nsec;
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* With the lock held. A watched caller keeps polling while the other threads finish. */
static void sleep_on(tlmi_pool *pool, pthread_cond_t *signal) {
    enum { NAP_NANOSECONDS = 20000000, SECOND = 1000000000 };
    if (!tlmi_current_watch()) {
        pthread_cond_wait(signal, &pool->lock);
        return;
    }
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += (end.tv_nsec + NAP_NANOSECONDS) / SECOND;
    end.tv_nsec = (end.tv_nsec + NAP_NANOSECONDS) % SECOND;
    pthread_cond_timedwait(signal, &pool->lock, &end);
    pthread_mutex_unlock(&pool->lock);
    tlmi_stopped();
    pthread_mutex_lock(&pool->lock);
}

static void await(tlmi_pool *pool, bool (*ready)(tlmi_pool *), pthread_cond_t *signal) {
    for (int64_t deadline = now() + SPIN_NANOSECONDS; now() < deadline; relax())
        if (ready(pool))
            return;
    pthread_mutex_lock(&pool->lock);
    pool->sleepers++;
    while (!ready(pool))
        sleep_on(pool, signal);
    pool->sleepers--;
    pthread_mutex_unlock(&pool->lock);
}

/* Once the lock has been free, a sleeper that missed the news is waiting. Signals are system calls,
 * so they are sent without it. */
static void wake(tlmi_pool *pool, pthread_cond_t *signal, int count) {
    if (count <= 0 || !pool->sleepers)
        return;
    pthread_mutex_lock(&pool->lock);
    pthread_mutex_unlock(&pool->lock);
    while (count--)
        pthread_cond_signal(signal);
}

/* Each thread that starts a task wakes two more, so all are up after log2(threads) wake-ups. */
static void wake_others(tlmi_pool *pool, int unclaimed) {
    wake(pool, &pool->work, unclaimed < 2 ? unclaimed : 2);
}

static bool has_work(tlmi_pool *pool) {
    return pool->unclaimed > 0 || pool->stopping;
}

static bool is_finished(tlmi_pool *pool) {
    return pool->unfinished == 0;
}

/* A claim keeps the job alive, so its fields are read only after one. */
static void do_tasks(tlmi_pool *pool) {
    while (pool->unclaimed > 0) {
        const int left = pool->unclaimed--;
        if (left <= 0)
            return;
        wake_others(pool, left - 1);
        pool->task(pool->job, pool->count - left);
        if (--pool->unfinished == 0)
            wake(pool, &pool->done, 1);
    }
}

static void *serve(void *owner) {
    tlmi_pool *pool = owner;
    while (!pool->stopping) {
        do_tasks(pool);
        await(pool, has_work, &pool->work);
    }
    return NULL;
}

/* The program's signals are not for these threads, but their own faults are. */
static void start_threads(tlmi_pool *pool, int threads) {
    if (pool->started >= threads - 1)
        return;
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    while (pool->started < threads - 1 &&
           pthread_create(&pool->threads[pool->started], NULL, serve, pool) == 0)
        pool->started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    tlmi_spread_workers(pool->threads, pool->started);
}

void tlmi_pool_reserve(tlmi_pool *pool, int threads) {
    pthread_mutex_lock(&pool->busy);
    start_threads(pool, threads);
    pthread_mutex_unlock(&pool->busy);
}

void tlmi_pool_run(void *owner, int32_t count, tlm_task *task, void *job) {
    tlmi_pool *pool = owner;
    if (pthread_mutex_trylock(&pool->busy)) {
        for (int32_t index = 0; index < count; index++)
            task(job, index);
        return;
    }
    start_threads(pool, count);
    pool->task = task;
    pool->job = job;
    pool->count = count;
    pool->unfinished = count;
    pool->unclaimed = count - 1;
    wake_others(pool, count - 1);
    task(job, 0);
    pool->unfinished--;
    do_tasks(pool);
    await(pool, is_finished, &pool->done);
    pthread_mutex_unlock(&pool->busy);
}

void tlmi_pool_stop(tlmi_pool *pool) {
    pool->stopping = true;
    wake(pool, &pool->work, pool->started);
    for (int i = 0; i < pool->started; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_mutex_destroy(&pool->busy);
    pthread_mutex_destroy(&pool->lock);
    pthread_cond_destroy(&pool->work);
    pthread_cond_destroy(&pool->done);
}
