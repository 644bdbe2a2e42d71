/* Fits Hopper's cost model to timings, and says how well it then chooses. Needs no GPU.
 *
 *     bench_gpu_tilings CASE... > timings.csv
 *     bench_gpu_fit < timings.csv
 *
 * It starts from the terms for the first case. The cases are dealt into three folds, and each is
 * judged by a fit to the other two. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common.h"
#include "families/hopper_cost.h"

enum { MOST_CASES = 1024, MOST_TILINGS = 96, FOLDS = 3, NO_FOLD = -1 };

#define CYCLES_IN_A_MICROSECOND 1750.0

typedef struct {
    char name[128];
    tlm_plan *plan;
    int count;
    tlmi_tiling tiling[MOST_TILINGS];
    double time[MOST_TILINGS], best, peer;
} timed_case;

static timed_case cases[MOST_CASES];
static int case_count;

static timed_case *case_named(const char *name) {
    if (case_count && !strcmp(cases[case_count - 1].name, name))
        return &cases[case_count - 1];
    if (case_count == MOST_CASES)
        return NULL;
    timed_case *self = &cases[case_count++];
    const bench_case of = parse_case(name);
    workload work;
    workload_describe(&work, &of);
    snprintf(self->name, sizeof self->name, "%s", name);
    must(tlm_plan_create(&work.problem, &work.policy, "h100", &self->plan));
    self->best = INFINITY;
    return self;
}

/* A row is "case",rows,columns,multicast,chosen,us,cublaslt_us. */
static void read_timings(void) {
    for (char line[256], name[128]; fgets(line, sizeof line, stdin);) {
        if (sscanf(line, "\"%127[^\"]", name) != 1)
            continue;
        double field[6];
        char *rest = line + strlen(name) + 2;
        for (int i = 0; i < COUNT(field); i++)
            field[i] = *rest == ',' ? strtod(rest + 1, &rest) : 0;
        timed_case *self = case_named(name);
        if (!self || self->count == MOST_TILINGS || field[0] < 1 || field[1] < 1 || field[4] <= 0) {
            fprintf(stderr, "this row is incomplete, or one too many: %s", line);
            exit(2);
        }
        self->tiling[self->count] =
            (tlmi_tiling){{(int32_t)field[0], (int32_t)field[1]}, (int32_t)field[2]};
        self->time[self->count++] = field[4];
        self->best = fmin(self->best, field[4]);
        self->peer = field[5];
    }
}

/* Of the logarithms. Only the ranking matters, so an error that a case's tilings share counts for
 * little, and so does a slow tiling's. */
static double squared_error(const timed_case *self, const double cost[COST_TERMS]) {
    double weights = 0, sum = 0, squares = 0;
    for (int i = 0; i < self->count; i++) {
        const double speed = self->best / self->time[i], weight = speed * speed * speed;
        const double error = log(tlmi_hopper_cycles(self->plan, self->tiling[i], cost) /
                                 CYCLES_IN_A_MICROSECOND / self->time[i]);
        weights += weight;
        sum += weight * error;
        squares += weight * error * error;
    }
    return squares - 0.96 * sum * sum / weights;
}

static double error_without(int fold, const double cost[COST_TERMS]) {
    double sum = 0;
    for (int i = 0; i < case_count; i++)
        sum += i % FOLDS == fold ? 0 : squared_error(&cases[i], cost);
    return sum;
}

/* Scales one term at a time, by ever smaller factors. */
static void fit_without(int fold, double cost[COST_TERMS]) {
    memcpy(cost, tlmi_hopper_costs(cases[0].plan), COST_TERMS * sizeof *cost);
    double least = error_without(fold, cost);
    for (int halvings = 0; halvings < 7;) {
        const double before = least;
        for (int move = 0; move < 2 * COST_TERMS; move++) {
            const double kept = cost[move / 2];
            cost[move / 2] *= exp(ldexp(move % 2 ? -0.25 : 0.25, -halvings));
            const double error = error_without(fold, cost);
            cost[move / 2] = error < least ? cost[move / 2] : kept;
            least = fmin(least, error);
        }
        halvings += least > before * (1 - 1e-4);
    }
}

/* The time of the planner's choice among those of its tilings that were timed, or NaN. */
static double time_chosen(const timed_case *self, const double cost[COST_TERMS]) {
    double least = INFINITY, time = NAN;
    tlmi_tiling tiling;
    for (int index = 0; tlmi_tiling_at(self->plan, index, &tiling); index++)
        for (int i = 0; i < self->count; i++)
            if (!memcmp(&tiling, &self->tiling[i], sizeof tiling) &&
                tlmi_hopper_cycles(self->plan, tiling, cost) < least) {
                least = tlmi_hopper_cycles(self->plan, tiling, cost);
                time = self->time[i];
            }
    return time;
}

static bool timed_own_choice(const timed_case *self) {
    for (int i = 0; i < self->count; i++)
        if (!memcmp(&self->plan->schedule.gpu.tiling, &self->tiling[i], sizeof *self->tiling))
            return true;
    return false;
}

int main(void) {
    double costs[FOLDS][COST_TERMS], of_all[COST_TERMS];
    read_timings();
    if (case_count < FOLDS) {
        fprintf(stderr, "bench_gpu_fit needs the timings of at least %d cases\n", FOLDS);
        return 2;
    }
    for (int fold = 0; fold < FOLDS; fold++)
        fit_without(fold, costs[fold]);
    fit_without(NO_FOLD, of_all);
    printf("%-44s %8s %8s\n", "held out, speed as a multiple of", "the best", "cuBLAS");
    for (int i = 0; i < case_count; i++) {
        const double time = time_chosen(&cases[i], costs[i % FOLDS]);
        printf("%-44s %8.3f %8.3f%s\n", cases[i].name, cases[i].best / time, cases[i].peer / time,
               timed_own_choice(&cases[i]) ? "" : "  (this build's choice was not timed)");
    }
    printf("the terms, fitted to all cases:");
    for (int term = 0; term < COST_TERMS; term++)
        printf(" %.3g", of_all[term]);
    printf("\n");
    return 0;
}
