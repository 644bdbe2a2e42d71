#include "gpu_timing.h"

#include <cublasLt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORKSPACE_BYTES = 1536 << 20, PEER_WORKSPACE_BYTES = 64 << 20, HEURISTICS = 8 };

#if CUBLAS_VERSION >= 130100
#define HAS_EMULATION
#endif

static void check(int result, const char *call) {
    if (result) {
        fprintf(stderr, "%s failed: %d (%s)\n", call, result,
                cudaGetErrorString(cudaGetLastError()));
        exit(2);
    }
}

#define CHECK(call) check((int)(call), #call)

void gpu_workload_create(gpu_workload *self, const bench_case *of) {
    int cache;
    *self = (gpu_workload){0};
    workload_create(&self->host, of);
    CHECK(cudaDeviceGetAttribute(&cache, cudaDevAttrL2CacheSize, 0));
    CHECK(cudaStreamCreate(&self->stream));
    self->copies = (int)fmin(ceil(3.0 * cache / (double)self->host.bytes[1]), MOST_COPIES);
    double guess = fmax(operations(of) / 6e14, (double)self->host.bytes[1] / 3e12) + 2e-6;
    self->launches = self->copies * (int)ceil(1e-3 / guess / self->copies);
    for (int i = 0; i < 4 && self->host.data[i]; i++) {
        int copies = i % 2 ? self->copies : 1;
        self->pitch[i] = (self->host.bytes[i] + 255) / 256 * 256;
        CHECK(cudaMalloc((void **)&self->data[i], self->pitch[i] * (size_t)copies));
        for (int copy = 0; i != 2 && copy < copies; copy++)
            CHECK(cudaMemcpy(self->data[i] + (size_t)copy * self->pitch[i],
                             copy ? self->data[i] : self->host.data[i], self->host.bytes[i],
                             cudaMemcpyDefault));
    }
    CHECK(cudaMalloc((void **)&self->workspace, WORKSPACE_BYTES));
    for (int copy = 0; of->packed && copy < self->copies; copy++)
        must(tlm_pack(NULL, "cuda",
                      &(tlm_source){sizeof(tlm_source), of->k, of->n, &self->host.matrices[1],
                                    self->data[1], self->data[3]},
                      &self->packed[copy]));
    self->problem = self->host.problem;
    if (of->packed)
        self->problem.b = tlm_packed_matrix(self->packed[0]);
}

void gpu_workload_destroy(gpu_workload *self) {
    for (int i = 0; i < 4; i++)
        CHECK(cudaFree(self->data[i]));
    for (int copy = 0; copy < self->copies; copy++)
        tlm_packed_destroy(self->packed[copy]);
    CHECK(cudaFree(self->workspace));
    CHECK(cudaStreamDestroy(self->stream));
    workload_destroy(&self->host);
}

static char *rotated(const gpu_workload *self, int array, int launch) {
    return self->data[array]
               ? self->data[array] + (size_t)(launch % self->copies) * self->pitch[array]
               : NULL;
}

static cudaGraphExec_t end_capture(const gpu_workload *self) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamEndCapture(self->stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph, 0));
    CHECK(cudaGraphDestroy(graph));
    time_graph(self, executable);
    return executable;
}

cudaGraphExec_t capture_tilemma(gpu_workload *self, const tlm_plan *plan) {
    tlm_kernel *kernel;
    must(tlm_prepare(NULL, "cuda", plan, &kernel));
    CHECK(cudaStreamBeginCapture(self->stream, cudaStreamCaptureModeThreadLocal));
    for (int launch = 0; launch < self->launches; launch++)
        must(tlm_run(
            kernel, &(tlm_arguments){.size = sizeof(tlm_arguments),
                                     .alpha = 1,
                                     .a = self->data[0],
                                     .b = self->packed[0] ? NULL : rotated(self, 1, launch),
                                     .packed_b = self->packed[launch % self->copies],
                                     .d = self->data[2],
                                     .scale_a = self->host.matrices[0].scale ? self->data[3] : NULL,
                                     .scale_b = self->packed[0] ? NULL : rotated(self, 3, launch),
                                     .stream = self->stream,
                                     .workspace = self->workspace,
                                     .workspace_size = WORKSPACE_BYTES}));
    tlm_kernel_destroy(kernel);
    return end_capture(self);
}

static cudaDataType peer_type(tlm_type type) {
    switch (type) {
    case TLM_F64: return CUDA_R_64F;
    case TLM_F32: return CUDA_R_32F;
    case TLM_F16: return CUDA_R_16F;
    case TLM_BF16: return CUDA_R_16BF;
    case TLM_E4M3: return CUDA_R_8F_E4M3;
    case TLM_E5M2: return CUDA_R_8F_E5M2;
    case TLM_I8: return CUDA_R_8I;
    case TLM_I32: return CUDA_R_32I;
    default: return CUDA_R_8U;
    }
}

static cublasLtMatrixLayout_t peer_layout(const bench_case *of, tlm_type type, int64_t rows,
                                          int64_t columns) {
    cublasLtMatrixLayout_t layout;
    int32_t batches = (int32_t)of->batches;
    int64_t stride = rows * columns;
    CHECK(cublasLtMatrixLayoutCreate(&layout, peer_type(type), (uint64_t)rows, (uint64_t)columns,
                                     rows));
    CHECK(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches,
                                           sizeof batches));
    CHECK(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                           &stride, sizeof stride));
    return layout;
}

/* Equal numerics: the same accumulator, tf32 only by policy, and fp8 promoted unless it is narrow.
 */
static cublasLtMatmulDesc_t peer_operation(const workload *host, bool emulates) {
    tlm_type d = host->of.d, scale = d == TLM_F64 || d == TLM_I32 ? d : TLM_F32;
    cublasComputeType_t compute = d == TLM_F64   ? CUBLAS_COMPUTE_64F
                                  : d == TLM_I32 ? CUBLAS_COMPUTE_32I
                                  : host->policy.tf32_matmuls == TLM_ON
                                      ? CUBLAS_COMPUTE_32F_FAST_TF32
                                      : CUBLAS_COMPUTE_32F;
    cublasOperation_t turn = host->of.b_by_rows ? CUBLAS_OP_N : CUBLAS_OP_T;
    int8_t fast = (int8_t)(host->policy.fp8_arithmetic == TLM_NARROW);
    cublasLtMatmulDesc_t operation;
#ifdef HAS_EMULATION
    compute = emulates ? CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT : compute;
#else
    (void)emulates;
#endif
    CHECK(cublasLtMatmulDescCreate(&operation, compute, peer_type(scale)));
    CHECK(
        cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &turn, sizeof turn));
    CHECK(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_FAST_ACCUM, &fast,
                                         sizeof fast));
    return operation;
}

/* cuBLASLt is column-major, so it computes the transpose of D from B and A. */
static cudaGraphExec_t capture_peer(gpu_workload *self, cublasLtMatmulDesc_t operation,
                                    size_t workspace) {
    static cublasLtHandle_t handle;
    if (!handle)
        CHECK(cublasLtCreate(&handle));
    const bench_case *of = &self->host.of;
    cublasLtMatrixLayout_t b =
        peer_layout(of, of->b, of->b_by_rows ? of->n : of->k, of->b_by_rows ? of->k : of->n);
    cublasLtMatrixLayout_t a = peer_layout(of, of->a, of->k, of->m),
                           d = peer_layout(of, of->d, of->n, of->m);
    cublasLtMatmulPreference_t preference;
    uint32_t reductions =
        CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE; /* partial sums keep their width */
    CHECK(cublasLtMatmulPreferenceCreate(&preference));
    CHECK(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                               &workspace, sizeof workspace));
    CHECK(cublasLtMatmulPreferenceSetAttribute(
        preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reductions, sizeof reductions));
    cublasLtMatmulHeuristicResult_t found[HEURISTICS];
    int count = 0;
    cublasLtMatmulAlgoGetHeuristic(handle, operation, b, a, d, d, preference, HEURISTICS, found,
                                   &count);
    double one = 1, zero = 0, times[HEURISTICS][3], least = INFINITY;
    float one_float = 1;
    int32_t one_integer = 1;
    const void *alpha = of->d == TLM_F64   ? (void *)&one
                        : of->d == TLM_I32 ? (void *)&one_integer
                                           : &one_float;
    cudaGraphExec_t graphs[HEURISTICS], best = NULL;
    for (int i = 0; i < count; i++) {
        CHECK(cudaStreamBeginCapture(self->stream, cudaStreamCaptureModeRelaxed));
        for (int launch = 0; launch < self->launches; launch++)
            CHECK(cublasLtMatmul(handle, operation, alpha, rotated(self, 1, launch), b,
                                 self->data[0], a, &zero, self->data[2], d, self->data[2], d,
                                 &found[i].algo, self->workspace, workspace, self->stream));
        graphs[i] = end_capture(self);
    }
    for (int round = 0; round < 3; round++)
        for (int i = 0; i < count; i++)
            times[i][round] = time_graph(self, graphs[i]);
    for (int i = 0; i < count; i++)
        if (median(times[i], 3) < least) {
            least = times[i][1];
            best = graphs[i];
        }
    for (int i = 0; i < count; i++)
        if (graphs[i] != best)
            CHECK(cudaGraphExecDestroy(graphs[i]));
    cublasLtMatmulPreferenceDestroy(preference);
    cublasLtMatrixLayoutDestroy(a);
    cublasLtMatrixLayoutDestroy(b);
    cublasLtMatrixLayoutDestroy(d);
    cublasLtMatmulDescDestroy(operation);
    return best;
}

cudaGraphExec_t capture_cublaslt(gpu_workload *self) {
    return capture_peer(self, peer_operation(&self->host, false), PEER_WORKSPACE_BYTES);
}

/* By default it emulates only where it expects a gain. `used` receives -1 from a native product. */
cudaGraphExec_t capture_emulation(gpu_workload *self) {
#ifdef HAS_EMULATION
    static int32_t *used;
    const int32_t eager = CUDA_EMULATION_STRATEGY_EAGER,
                  fixed = CUDA_EMULATION_MANTISSA_CONTROL_FIXED;
    int32_t bits = 55;
    cublasLtMatmulDesc_t operation = peer_operation(&self->host, true);
    cublasLtEmulationDesc_t emulation;
    if (!used)
        CHECK(cudaMalloc((void **)&used, sizeof *used));
    CHECK(cudaMemset(used, 0xff, sizeof *used));
    CHECK(cublasLtEmulationDescCreate(&emulation));
    CHECK(cublasLtEmulationDescSetAttribute(emulation, CUBLASLT_EMULATION_DESC_STRATEGY, &eager,
                                            sizeof eager));
    CHECK(cublasLtEmulationDescSetAttribute(
        emulation, CUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_CONTROL, &fixed, sizeof fixed));
    CHECK(cublasLtEmulationDescSetAttribute(
        emulation, CUBLASLT_EMULATION_DESC_FIXEDPOINT_MAX_MANTISSA_BIT_COUNT, &bits, sizeof bits));
    CHECK(cublasLtEmulationDescSetAttribute(
        emulation, CUBLASLT_EMULATION_DESC_FIXEDPOINT_MANTISSA_BIT_COUNT_POINTER, (void *)&used,
        sizeof used));
    CHECK(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_EMULATION_DESCRIPTOR,
                                         (void *)&emulation, sizeof(cublasLtEmulationDesc_t)));
    cudaGraphExec_t graph = capture_peer(self, operation, WORKSPACE_BYTES);
    CHECK(cublasLtEmulationDescDestroy(emulation));
    CHECK(cudaMemcpy(&bits, used, sizeof bits, cudaMemcpyDefault));
    if (bits > 0)
        return graph;
    if (graph)
        CHECK(cudaGraphExecDestroy(graph));
#else
    (void)self;
#endif
    return NULL;
}

static cudaEvent_t mark(cudaStream_t stream) {
    cudaEvent_t event;
    CHECK(cudaEventCreate(&event));
    CHECK(cudaEventRecord(event, stream));
    return event;
}

static double seconds_since(cudaEvent_t start, cudaStream_t stream) {
    cudaEvent_t end = mark(stream);
    float milliseconds;
    CHECK(cudaEventSynchronize(end));
    CHECK(cudaEventElapsedTime(&milliseconds, start, end));
    CHECK(cudaEventDestroy(start));
    CHECK(cudaEventDestroy(end));
    return 1e-3 * milliseconds;
}

/* An untimed replay comes first, so that the timed one is queued before it starts. */
double time_graph(const gpu_workload *self, cudaGraphExec_t graph) {
    CHECK(cudaGraphLaunch(graph, self->stream));
    cudaEvent_t start = mark(self->stream);
    CHECK(cudaGraphLaunch(graph, self->stream));
    return seconds_since(start, self->stream) / self->launches;
}

bool graph_is_right(gpu_workload *self, cudaGraphExec_t graph, const tlm_plan *plan) {
    CHECK(cudaMemsetAsync(self->data[2], 0xff, self->host.bytes[2], self->stream));
    CHECK(cudaGraphLaunch(graph, self->stream));
    CHECK(cudaMemcpy(self->host.data[2], self->data[2], self->host.bytes[2], cudaMemcpyDefault));
    return workload_check(&self->host, plan);
}

double measure_bandwidth(void) {
    const size_t bytes = (size_t)1 << 30;
    char *memory;
    double times[5];
    CHECK(cudaMalloc((void **)&memory, 2 * bytes));
    for (int i = 0; i < COUNT(times); i++) {
        cudaEvent_t start = mark(NULL);
        CHECK(cudaMemcpyAsync(memory, memory + bytes, bytes, cudaMemcpyDefault, NULL));
        times[i] = seconds_since(start, NULL);
    }
    CHECK(cudaFree(memory));
    return 2.0 * (double)bytes / median(times, COUNT(times));
}
