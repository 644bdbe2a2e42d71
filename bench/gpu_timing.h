/* Graphs of repeated products, for Tilemma and for cuBLASLt, over weights that rotate through three
 * times the second-level cache. */
#ifndef BENCH_GPU_TIMING_H
#define BENCH_GPU_TIMING_H

#include <cuda_runtime_api.h>

#include "common.h"

enum { MOST_COPIES = 1024 };

typedef struct {
    workload host;
    tlm_problem problem; /* to plan: the host's, with B packed if the case says so */
    tlm_packed *packed[MOST_COPIES];
    char *data[4], *workspace;
    size_t pitch[4]; /* from one copy of B, or of its scales, to the next */
    int copies, launches;
    cudaStream_t stream;
} gpu_workload;

void gpu_workload_create(gpu_workload *self, const bench_case *of);
void gpu_workload_destroy(gpu_workload *self);

cudaGraphExec_t capture_tilemma(gpu_workload *self, const tlm_plan *plan);

/* The fastest of cuBLASLt's leading heuristics, or null if it has none. */
cudaGraphExec_t capture_cublaslt(gpu_workload *self);

/* The same for its emulation of f64, with 55 bits. Null too if it would multiply natively. */
cudaGraphExec_t capture_emulation(gpu_workload *self);

/* Seconds for one product, from one replay. */
double time_graph(const gpu_workload *self, cudaGraphExec_t graph);

/* Poisons D, replays the graph, and checks a sample under the plan's bound. */
bool graph_is_right(gpu_workload *self, cudaGraphExec_t graph, const tlm_plan *plan);

/* Bytes a second, read and written, in a large copy. */
double measure_bandwidth(void);

#endif
