/* Times the tilings and splits of K of each case, for checking and fitting the cost models. Prints
 * CSV, in which the planner's own choice comes first.
 *
 *     bench_gpu_tilings CASE... */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "families/hopper_cost.h"
#include "families/hopper_tiles.h"
#include "gpu_timing.h"

enum { MOST_LISTED = 512, MOST_TIMED = 56, ROUNDS = 3 };

typedef struct {
    tlm_plan plan;
    double estimate;
} candidate;

static candidate candidates[MOST_LISTED];
static int count;

static bool is_hopper(const tlm_plan *plan) {
    return !strcmp(tlmi_kernel_name(plan), "hopper");
}

static double estimate_of(const tlm_plan *plan) {
    if (!is_hopper(plan))
        return count;
    const tlmi_hopper_product self = tlmi_hopper_describe(plan, true);
    double costs[COST_TERMS];
    tlmi_hopper_costs(&self, costs);
    return tlmi_hopper_cycles(&self, plan->schedule.gpu.tiling, costs);
}

static void add_tilings(const tlm_plan *plan) {
    tlmi_tiling tiling;
    for (int i = 0; count < MOST_LISTED && tlmi_tiling_at(plan, i, &tiling); i++) {
        candidate *own = &candidates[count];
        own->plan = *plan;
        must(tlmi_schedule_plan(&own->plan, &tiling));
        own->estimate = estimate_of(&own->plan);
        count++;
    }
}

/* The length of each of so many parts; or 0, if the planner would never make them. */
static int64_t part_length(const tlm_plan *plan, int parts) {
    enum { PORTABLE_GRAIN = 64, LARGEST_SUMS = 16 << 20 };
    const tlmi_problem *problem = &plan->problem;
    int64_t grain = PORTABLE_GRAIN;
    bool may_split =
        !strcmp(tlmi_kernel_name(plan), "portable") &&
        problem->extent[0] * problem->extent[1] * problem->batches * parts <= LARGEST_SUMS;
    if (is_hopper(plan)) {
        const tlmi_hopper_product self = tlmi_hopper_describe(plan, true);
        grain = tlmi_hopper_grain(&self);
        may_split = parts <= HOPPER_MOST_GATHERED && tlmi_hopper_should_gather(plan);
    }
    const int64_t length = round_up(divide_up(problem->k, parts), grain);
    return (parts == 1 || may_split) && divide_up(problem->k, length) == parts ? length : 0;
}

static int by_estimate(const void *first, const void *second) {
    const double x = ((const candidate *)first)->estimate,
                 y = ((const candidate *)second)->estimate;
    return (x > y) - (x < y);
}

static void list_candidates(const tlm_plan *chosen) {
    static const int counts[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32};
    candidates[0].plan = *chosen;
    count = 1;
    for (int i = 0; i < COUNT(counts); i++) {
        tlm_plan plan = *chosen;
        const int64_t length = part_length(chosen, counts[i]);
        if (!length || strcmp(tlmi_kernel_name(chosen), "few-rows") == 0)
            continue;
        tlmi_force_parts(&plan, length);
        add_tilings(&plan);
    }
    qsort(candidates + 1, (size_t)count - 1, sizeof *candidates, by_estimate);
    if (is_hopper(chosen) && count > MOST_TIMED)
        count = MOST_TIMED;
}

static void *compile(void *plan) {
    tlm_kernel *kernel;
    must(tlm_prepare(NULL, "cuda", plan, &kernel));
    tlm_kernel_destroy(kernel);
    return NULL;
}

static void compile_side_by_side(void) {
    pthread_t threads[MOST_LISTED];
    int started = 0;
    for (int i = 0; i < count; i++) {
        int first = 0;
        while (memcmp(&candidates[first].plan.schedule.gpu.variant,
                      &candidates[i].plan.schedule.gpu.variant, sizeof(tlmi_variant)) != 0)
            first++;
        if (first == i && !pthread_create(&threads[started], NULL, compile, &candidates[i].plan))
            started++;
    }
    while (started--)
        pthread_join(threads[started], NULL);
}

static double microseconds(const gpu_workload *work, cudaGraphExec_t graph) {
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        times[round] = graph ? time_graph(work, graph) : 0;
    if (graph)
        cudaGraphExecDestroy(graph);
    return 1e6 * median(times, ROUNDS);
}

static void sweep(const char *name, const char *target) {
    const bench_case of = parse_case(name);
    gpu_workload work;
    tlm_plan *chosen;
    gpu_workload_create(&work, &of);
    must(tlm_plan_create(&work.host.problem, &work.host.policy, target, &chosen));
    list_candidates(chosen);
    compile_side_by_side();
    const double peer = of.a == of.b && !of.int4 ? microseconds(&work, capture_cublaslt(&work)) : 0;
    for (int i = 0; i < count; i++) {
        const tlm_plan *plan = &candidates[i].plan;
        const tlmi_tiling *tiling = &plan->schedule.gpu.tiling;
        const double own = microseconds(&work, capture_tilemma(&work, plan));
        printf("\"%s\",%d,%d,%d,%d,%d,%.2f,%.2f\n", name, tiling->extent[0], tiling->extent[1],
               tiling->multicast, tiling->turned, (int)plan->arithmetic.part_length, own, peer);
    }
    fflush(stdout);
    tlm_plan_destroy(chosen);
    gpu_workload_destroy(&work);
}

int main(int argc, char **argv) {
    tlm_device_info device = {.size = sizeof device};
    must(tlm_device_query(NULL, "cuda", &device));
    printf("case,rows,columns,multicast,turned,part_length,us,cublaslt_us\n");
    for (int i = 1; i < argc; i++)
        sweep(argv[i], device.target);
    return 0;
}
