/* The portable kernel beside cuBLASLt. On Hopper it runs on mma.sync, which plans otherwise leave
 * for wgmma.
 *
 *     bench_gpu_portable CASE... */
#include <math.h>
#include <stdio.h>

#include "gpu_timing.h"
#include "plan/plan.h"

enum { ROUNDS = 7 };

static bool time_plan(gpu_workload *work, const tlm_plan *plan, cudaGraphExec_t peer) {
    const tlmi_variant *variant = &plan->schedule.gpu.variant;
    cudaGraphExec_t graph = capture_tilemma(work, plan);
    double times[ROUNDS], ratios[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        times[round] = time_graph(work, graph);
        ratios[round] = peer ? time_graph(work, peer) / times[round] : NAN;
    }
    bool right = graph_is_right(work, graph, plan);
    double time = median(times, ROUNDS);
    print_case(&work->host.of);
    printf(" %3dx%3dx%-3d %7d %6d %9.2f %7.1f %6.3f%s\n", variant->tile[0], variant->tile[1],
           variant->tile_depth, variant->threads, variant->portable.stages, 1e6 * time,
           operations(&work->host.of) / time / 1e12, median(ratios, ROUNDS),
           right ? "" : "  OUTSIDE THE BOUND");
    fflush(stdout);
    cudaGraphExecDestroy(graph);
    return right;
}

int main(int argc, char **argv) {
    tlm_device_info device = {.size = sizeof device};
    int wrong = 0;
    must(tlm_device_query(NULL, "cuda", &device));
    printf("%s\n%-34s %-11s %7s %6s %9s %7s %6s\n", device.description, "case", "tile", "threads",
           "stages", "us", "TFLOP/s", "ratio");
    for (int i = 1; i < argc; i++) {
        bench_case of = parse_case(argv[i]);
        gpu_workload work;
        tlm_plan *plan;
        gpu_workload_create(&work, &of);
        must(tlm_plan_create(&work.host.problem, &work.host.policy, device.target, &plan));
        must(tlmi_plan_again(plan, "portable"));
        cudaGraphExec_t peer = capture_cublaslt(&work);
        wrong += !time_plan(&work, plan, peer);
        if (peer)
            cudaGraphExecDestroy(peer);
        tlm_plan_destroy(plan);
        gpu_workload_destroy(&work);
    }
    return wrong != 0;
}
