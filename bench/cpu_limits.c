/* Compiled for this CPU's widest vectors. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cpu_peers.h"

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif

enum { MOST_THREADS = 256, STREAMS = 4, CHAINS = 12 };

typedef float floats __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef uint32_t bits __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

typedef struct {
    const workload *work;
    void *const *weights;
    long count;
    int index, threads;
    volatile float kept;
} share;

/* Several streams at once draw more from memory than one does. */
static void *read_share(void *job) {
    share *self = job;
    size_t length = (self->work->bytes[1] + self->work->bytes[3]) / sizeof(bits) / STREAMS /
                    (size_t)self->threads;
    bits all = {0};
    for (long call = 0; call < self->count; call++) {
        const bits *from =
            (const bits *)self->weights[call] + (size_t)self->index * STREAMS * length;
        for (size_t i = 0; i < length; i++)
            for (size_t stream = 0; stream < STREAMS; stream++)
                all ^= from[stream * length + i];
    }
    self->kept = (float)all[0];
    return NULL;
}

static void *multiply_share(void *job) {
    share *self = job;
    const int lanes = VECTOR_BYTES / 4;
    floats sums[CHAINS], factor = self->kept - (floats){0};
    for (int i = 0; i < CHAINS; i++)
        sums[i] = (float)i - (floats){0};
    for (long left = (long)(operations(&self->work->of) * (double)self->count / 2 / lanes / CHAINS /
                            self->threads);
         left > 0; left--)
#pragma GCC unroll 16
        for (int i = 0; i < CHAINS; i++)
            sums[i] = sums[i] * factor + factor;
    for (int i = 0; i < CHAINS; i++)
        self->kept += sums[i][0];
    return NULL;
}

static void run_shares(void *(*function)(void *), share whole) {
    share shares[MOST_THREADS];
    pthread_t threads[MOST_THREADS];
    for (int i = whole.threads - 1; i >= 0; i--) {
        shares[i] = whole;
        shares[i].index = i;
        if (!i)
            function(&shares[i]);
        else if (pthread_create(&threads[i], NULL, function, &shares[i]))
            abort();
    }
    for (int i = 1; i < whole.threads; i++)
        pthread_join(threads[i], NULL);
}

static void *create(int threads, bool applies) {
    return applies && threads <= MOST_THREADS
               ? memcpy(allocate(sizeof threads), &threads, sizeof threads)
               : NULL;
}

static void *create_reader(const workload *work, int threads, const char **kernel) {
    *kernel = "";
    return create(threads, work->of.m <= 16 && work->of.n * work->of.k >= 1 << 20);
}

static void *create_multiplier(const workload *work, int threads, const char **kernel) {
    *kernel = "";
    return create(threads, work->of.m >= 16 && work->of.b == TLM_F32);
}

static void read_all(void *state, const workload *work, void *const *weights, long count) {
    run_shares(read_share, (share){work, weights, count, 0, *(int *)state});
}

static void multiply_all(void *state, const workload *work, void *const *weights, long count) {
    run_shares(multiply_share, (share){work, weights, count, 0, *(int *)state, 0.5F});
}

const contender read_limit = {"read", create_reader, NULL, NULL, read_all, free};
const contender peak_limit = {"peak", create_multiplier, NULL, NULL, multiply_all, free};
