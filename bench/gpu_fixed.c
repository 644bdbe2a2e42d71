/* fixed_point beside the default policy and cuBLASLt, in TFLOP/s of the product asked for.
 *
 *     bench_gpu_fixed CASE...
 *
 * A case gives no policy. For f64, cuBLASLt's own emulation runs too, with 55 bits. The last two
 * columns are fixed_point's speed over the default's and over cuBLASLt's. */
#include <math.h>
#include <stdio.h>

#include "gpu_timing.h"

enum { ROUNDS = 9 };
enum { FIXED, DEFAULT, PEER, EMULATION, CONTENDERS };

static tlm_device_info device = {.size = sizeof device};

/* Returns how many results are outside their bounds. */
static int compare(const bench_case *of) {
    static const char *const names[CONTENDERS] = {"fixed_point", "the default", "cuBLASLt",
                                                  "the emulation"};
    gpu_workload work;
    tlm_plan *plans[2], *checked[2];
    gpu_workload_create(&work, of);
    for (int i = FIXED; i <= DEFAULT; i++) {
        tlm_policy policy = work.host.policy;
        policy.fixed_point = i == FIXED ? TLM_ON : TLM_OFF;
        must(tlm_plan_create(&work.problem, &policy, device.target, &plans[i]));
        must(tlm_plan_create(&work.host.problem, &policy, device.target, &checked[i]));
    }
    cudaGraphExec_t graphs[CONTENDERS] = {capture_tilemma(&work, plans[FIXED]),
                                          capture_tilemma(&work, plans[DEFAULT])};
    graphs[PEER] = capture_cublaslt(&work);
    graphs[EMULATION] = of->d == TLM_F64 ? capture_emulation(&work) : NULL;
    double times[CONTENDERS][ROUNDS], rates[CONTENDERS];
    for (int round = 0; round < ROUNDS; round++)
        for (int turn = 0; turn < CONTENDERS; turn++) {
            const int i = (turn + round) % CONTENDERS;
            times[i][round] = graphs[i] ? time_graph(&work, graphs[i]) : NAN;
        }
    print_case(of);
    for (int i = 0; i < CONTENDERS; i++) {
        rates[i] = graphs[i] ? operations(of) / median(times[i], ROUNDS) / 1e12 : NAN;
        printf(" %9.2f", rates[i]);
    }
    printf(" %6.2f %6.2f", rates[FIXED] / rates[DEFAULT], rates[FIXED] / rates[PEER]);
    int wrong = 0;
    for (int i = 0; i < CONTENDERS; i++) {
        if (!graphs[i])
            continue;
        if (!graph_is_right(&work, graphs[i], checked[i != FIXED])) {
            printf("  %s IS OUTSIDE THE BOUND", names[i]);
            wrong++;
        }
        cudaGraphExecDestroy(graphs[i]);
    }
    printf("\n");
    fflush(stdout);
    for (int i = FIXED; i <= DEFAULT; i++) {
        tlm_plan_destroy(plans[i]);
        tlm_plan_destroy(checked[i]);
    }
    gpu_workload_destroy(&work);
    return wrong;
}

int main(int argc, char **argv) {
    int wrong = 0;
    must(tlm_device_query(NULL, "cuda", &device));
    printf("%s, %s\n%-34s %9s %9s %9s %9s\n", device.description, device.target, "case", "fixed",
           "default", "cuBLASLt", "emulation");
    for (int i = 1; i < argc; i++) {
        const bench_case next = parse_case(argv[i]);
        wrong += compare(&next);
    }
    return wrong != 0;
}
