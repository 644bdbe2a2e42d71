/* The CPU contenders, behind one interface. */
#ifndef BENCH_CPU_PEERS_H
#define BENCH_CPU_PEERS_H

#include "common.h"

typedef struct {
    const char *name;
    /* Null if it has no tuned kernel for the case. Names the kernel that it chose. */
    void *(*create)(const workload *work, int threads, const char **kernel);
    /* For a packed case: a new copy of B in its own layout, for `release`. */
    void *(*pack)(void *state, const workload *work);
    void (*release)(void *weights);
    /* A run for each of `count` weights. Plain ones are B, followed by any scales. */
    void (*run)(void *state, const workload *work, void *const *weights, long count);
    void (*destroy)(void *state);
} contender;

extern const contender onednn, openblas, libxsmm;

/* The machine's limits, as contenders that compute nothing: one only reads B's bytes, and the other
 * issues as many f32 multiply-adds as the product has, from registers. */
extern const contender read_limit, peak_limit;

#endif
