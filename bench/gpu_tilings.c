/* Times every tiling of each case, for checking and fitting the cost model. Prints CSV.
 *
 *     bench_gpu_tilings CASE... */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "gpu_timing.h"
#include "plan/family.h"

enum { MOST_TILINGS = 512, ROUNDS = 3 };

static tlm_plan plans[MOST_TILINGS];

static void *compile(void *plan) {
    tlm_kernel *kernel;
    must(tlm_prepare(NULL, "cuda", plan, &kernel));
    tlm_kernel_destroy(kernel);
    return NULL;
}

static void compile_side_by_side(int count) {
    pthread_t threads[MOST_TILINGS];
    int started = 0;
    for (int i = 0; i < count; i++) {
        int first = 0;
        while (memcmp(&plans[first].schedule.gpu.variant, &plans[i].schedule.gpu.variant,
                      sizeof(tlmi_variant)) != 0)
            first++;
        if (first == i && !pthread_create(&threads[started], NULL, compile, &plans[i]))
            started++;
    }
    while (started--)
        pthread_join(threads[started], NULL);
}

static void sweep(const char *name, const char *target) {
    bench_case of = parse_case(name);
    gpu_workload work;
    tlm_plan *chosen;
    gpu_workload_create(&work, &of);
    must(tlm_plan_create(&work.host.problem, &work.host.policy, target, &chosen));
    int count = 0;
    for (tlmi_tiling tiling;
         count < MOST_TILINGS && tlmi_family_of(chosen)->tiling_at(chosen, count, true, &tiling);
         count++) {
        plans[count] = *chosen;
        must(tlmi_schedule_plan(&plans[count], &tiling));
    }
    compile_side_by_side(count);
    cudaGraphExec_t peer = capture_cublaslt(&work);
    for (int i = 0; i < count; i++) {
        const tlmi_tiling *tiling = &plans[i].schedule.gpu.tiling;
        cudaGraphExec_t graph = capture_tilemma(&work, &plans[i]);
        double own[ROUNDS], peers[ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            own[round] = time_graph(&work, graph);
            peers[round] = peer ? time_graph(&work, peer) : 0;
        }
        printf("\"%s\",%d,%d,%d,%d,%.2f,%.2f\n", name, tiling->extent[0], tiling->extent[1],
               tiling->multicast, !memcmp(tiling, &chosen->schedule.gpu.tiling, sizeof *tiling),
               1e6 * median(own, ROUNDS), 1e6 * median(peers, ROUNDS));
        cudaGraphExecDestroy(graph);
    }
    fflush(stdout);
    if (peer)
        cudaGraphExecDestroy(peer);
    tlm_plan_destroy(chosen);
    gpu_workload_destroy(&work);
}

int main(int argc, char **argv) {
    tlm_device_info device = {.size = sizeof device};
    must(tlm_device_query(NULL, "cuda", &device));
    printf("case,rows,columns,multicast,chosen,us,cublaslt_us\n");
    for (int i = 1; i < argc; i++)
        sweep(argv[i], device.target);
    return 0;
}
