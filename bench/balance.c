/* How evenly plans divide their work among many threads. Nothing runs, so any machine will do.
 *
 *     bench_balance TARGET CASE...
 *
 * The balance is the multiply-adds of an even share, divided by those of the busiest thread. The
 * share is among the threads that the product is large enough to repay. */
#include <math.h>
#include <stdio.h>

#include "common.h"
#include "families/cpu.h"

static tlm_plan *plan_for(const bench_case *of, const char *target) {
    const int64_t strides[] = {of->m * of->k, of->k * of->n, of->m * of->n};
    const tlm_matrix a = {sizeof a,
                          of->a,
                          0,
                          of->a_by_columns ? 1 : of->k,
                          of->a_by_columns ? of->m : 1,
                          .batch_strides = &strides[0]};
    const tlm_matrix b = {sizeof b,
                          of->b,
                          0,
                          of->b_by_rows ? of->n : 1,
                          of->b_by_rows ? 1 : of->k,
                          .batch_strides = &strides[1]};
    const tlm_matrix d = {sizeof d, of->d, 0, of->n, 1, .batch_strides = &strides[2]};
    const tlm_problem problem = {
        sizeof problem, of->m, of->n, of->k, &a, &b, &d, .batch_shape = &of->batches,
        .batch_rank = 1};
    tlm_plan *plan;
    must(tlm_plan_create(&problem, NULL, target, &plan));
    return plan;
}

static double balance_of(const tlm_plan *plan, int threads) {
    const tlmi_cpu_partition partition = tlmi_family_of(plan)->partition(plan, threads);
    return 1 / (partition.largest_share * tlmi_useful_threads(partition.cycles, threads));
}

int main(int argc, char **argv) {
    static const int counts[] = {16, 64, 192};
    if (argc < 3) {
        fprintf(stderr, "usage: bench_balance TARGET CASE...\n");
        return 2;
    }
    for (int i = 0; i < COUNT_OF(counts); i++) {
        double logarithms = 0, worst = INFINITY;
        bench_case worst_case = {0};
        for (int at = 2; at < argc; at++) {
            const bench_case of = parse_case(argv[at]);
            tlm_plan *plan = plan_for(&of, argv[1]);
            const double balance = balance_of(plan, counts[i]);
            tlm_plan_destroy(plan);
            logarithms += log(balance);
            worst_case = balance < worst ? of : worst_case;
            worst = fmin(worst, balance);
        }
        printf("%3d threads: geometric mean %.2f, worst %.2f at ", counts[i],
               exp(logarithms / (argc - 2)), worst);
        print_case(&worst_case);
        printf("\n");
    }
    return 0;
}
