/* Tilemma beside cuBLASLt.
 *
 *     bench_gpu CASE... [-- CASE...]
 *
 * Each group of cases ends with its geometric mean. A ratio above 1 means that Tilemma is faster.
 * Where B is narrower than A, cuBLASLt multiplies a B of A's type. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "gpu_timing.h"

enum { ROUNDS = 15 };

static tlm_device_info device = {.size = sizeof device};
static int wrong;

static tlm_plan *plan_for(const gpu_workload *work) {
    tlm_plan *plan;
    must(tlm_plan_create(&work->host.problem, &work->host.policy, device.target, &plan));
    return plan;
}

static double compare(const bench_case *of) {
    gpu_workload own, widened, *work[2] = {&own, &own};
    gpu_workload_create(&own, of);
    if (tlm_type_bits(of->b) < tlm_type_bits(of->a)) {
        bench_case wide = *of;
        wide.b = of->a;
        gpu_workload_create(work[1] = &widened, &wide);
    }
    tlm_plan *plans[2] = {plan_for(work[0]), plan_for(work[1])};
    cudaGraphExec_t graphs[2] = {capture_tilemma(work[0], plans[0]), capture_cublaslt(work[1])};
    int count = graphs[1] ? 2 : 1;
    double times[2][ROUNDS], ratios[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int turn = 0; turn < count; turn++) {
            int i = (turn + round) % count;
            times[i][round] = time_graph(work[i], graphs[i]);
        }
        ratios[round] = count == 2 ? times[1][round] / times[0][round] : NAN;
    }
    double ours = median(times[0], ROUNDS), ratio = count == 2 ? median(ratios, ROUNDS) : NAN;
    double bytes =
        (double)(own.host.bytes[0] + own.host.bytes[1] + own.host.bytes[2] + own.host.bytes[3]);
    print_case(of);
    printf(" %9.2f %7.1f %5.2f %9.2f %6.3f", 1e6 * ours, operations(of) / ours / 1e12,
           bytes / ours / 1e12, count == 2 ? 1e6 * median(times[1], ROUNDS) : NAN, ratio);
    for (int i = 0; i < count; i++) {
        if (!graph_is_right(work[i], graphs[i], plans[i])) {
            printf("  %s IS OUTSIDE THE BOUND", i ? "cuBLASLt" : "Tilemma");
            wrong++;
        }
        cudaGraphExecDestroy(graphs[i]);
    }
    printf("\n");
    fflush(stdout);
    tlm_plan_destroy(plans[0]);
    tlm_plan_destroy(plans[1]);
    gpu_workload_destroy(&own);
    if (work[1] != &own)
        gpu_workload_destroy(&widened);
    return ratio;
}

int main(int argc, char **argv) {
    must(tlm_device_query(NULL, "cuda", &device));
    printf("%s, %s; a large copy moves %.2f TB/s\n%-34s %9s %7s %5s %9s %6s\n", device.description,
           device.target, measure_bandwidth() / 1e12, "case", "us", "TFLOP/s", "TB/s", "cuBLASLt",
           "ratio");
    for (int i = 1; i < argc; i++) {
        double logarithms = 0, least = INFINITY;
        int count = 0;
        for (; i < argc && strcmp(argv[i], "--") != 0; i++) {
            bench_case next = parse_case(argv[i]);
            double ratio = compare(&next);
            if (!isnan(ratio)) {
                logarithms += log(ratio);
                least = fmin(least, ratio);
                count++;
            }
        }
        if (count > 1)
            printf("geometric mean %.3f, least %.3f\n", exp(logarithms / count), least);
    }
    return wrong != 0;
}
