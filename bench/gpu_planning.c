/* Times tlm_plan_create for an H100, which is what a call pays for a new shape. Needs no GPU.
 *
 *     bench_gpu_planning CASE... */
#include <stdio.h>

#include "common.h"

enum { ROUNDS = 15 };

/* Each round has another M, as a server's steps do. */
static double time_planning(bench_case of) {
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++, of.m++) {
        workload work;
        tlm_plan *plan;
        workload_describe(&work, &of);
        const double start = seconds_now();
        must(tlm_plan_create(&work.problem, &work.policy, "h100", &plan));
        tlm_plan_destroy(plan);
        times[round] = seconds_now() - start;
    }
    return median(times, ROUNDS);
}

int main(int argc, char **argv) {
    const int count = argc - 1;
    if (count < 1) {
        fprintf(stderr, "usage: bench_gpu_planning CASE...\n");
        return 2;
    }
    double *times = allocate((size_t)count * sizeof *times);
    for (int i = 0; i < count; i++)
        times[i] = time_planning(parse_case(argv[1 + i]));
    const double usual = median(times, count);
    printf("%d cases: median %.1f us, slowest %.1f us\n", count, 1e6 * usual,
           1e6 * times[count - 1]);
    free(times);
    return 0;
}
