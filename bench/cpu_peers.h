/* The CPU peers, behind one interface. */
#ifndef BENCH_CPU_PEERS_H
#define BENCH_CPU_PEERS_H

#include "common.h"

typedef struct {
    const char *name;
    /* Null if the peer has no tuned kernel for the case. Names the kernel that it chose. */
    void *(*create)(const workload *work, int threads, const char **kernel);
    void (*run)(void *state, const workload *work, const tlm_arguments *arguments);
    void (*destroy)(void *state);
} contender;

extern const contender onednn, openblas;

#endif
