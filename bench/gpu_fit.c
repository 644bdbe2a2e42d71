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
    tlmi_hopper_product product;
    tlmi_tiling tiling;
    double time;
} timing;

typedef struct {
    char name[128];
    tlm_plan *plan;
    int count;
    timing timings[MOST_TILINGS];
    double best, peer;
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

static tlmi_hopper_product in_parts(tlm_plan *plan, int64_t length) {
    tlmi_force_parts(plan, length ? length : plan->problem.k);
    return tlmi_hopper_describe(plan, true);
}

static bool fits_in_memory(const timing *self) {
    const tlmi_hopper_kernel kernel = tlmi_hopper_kernel_for(&self->product, self->tiling);
    return tlmi_hopper_memory_for(&self->product, self->tiling, kernel).stages >=
           HOPPER_FEWEST_STAGES;
}

static void read_timings(void) {
    enum { ROWS, COLUMNS, MULTICAST, TURNED, PART_LENGTH, TIME, PEER, FIELDS };
    for (char line[256], name[128]; fgets(line, sizeof line, stdin);) {
        if (sscanf(line, "\"%127[^\"]", name) != 1)
            continue;
        double field[FIELDS];
        char *rest = line + strlen(name) + 2;
        for (int i = 0; i < FIELDS; i++)
            field[i] = *rest == ',' ? strtod(rest + 1, &rest) : 0;
        timed_case *self = case_named(name);
        if (!self || self->count == MOST_TILINGS || field[ROWS] < 1 || field[COLUMNS] < 1 ||
            field[TIME] <= 0) {
            fprintf(stderr, "this row is incomplete, or one too many: %s", line);
            exit(2);
        }
        self->timings[self->count++] = (timing){in_parts(self->plan, (int64_t)field[PART_LENGTH]),
                                                {{(int32_t)field[ROWS], (int32_t)field[COLUMNS]},
                                                 (int32_t)field[MULTICAST],
                                                 field[TURNED] != 0},
                                                field[TIME]};
        if (!fits_in_memory(&self->timings[self->count - 1])) {
            fprintf(stderr, "left out, since this build has no room for its stages: %s", line);
            self->count--;
            continue;
        }
        self->best = fmin(self->best, field[TIME]);
        self->peer = field[PEER];
    }
}

static double cycles_of(const timing *self, const double cost[COST_TERMS]) {
    return tlmi_hopper_cycles(&self->product, self->tiling, cost);
}

/* Of the logarithms. Only the ranking matters, so an error that a case's tilings share counts for
 * little, and so does a slow tiling's. */
static double squared_error(const timed_case *self, const double cost[COST_TERMS]) {
    double weights = 0, sum = 0, squares = 0;
    for (int i = 0; i < self->count; i++) {
        const double speed = self->best / self->timings[i].time, weight = speed * speed * speed;
        const double error = log(cycles_of(&self->timings[i], cost) / CYCLES_IN_A_MICROSECOND /
                                 self->timings[i].time);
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
    tlmi_hopper_costs(&cases[0].timings[0].product, cost);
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

static const timing *choice_of(const timed_case *self, const double cost[COST_TERMS]) {
    const timing *chosen = self->timings;
    for (const timing *other = chosen; other < self->timings + self->count; other++)
        if (cycles_of(other, cost) < cycles_of(chosen, cost))
            chosen = other;
    return chosen;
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
        const timing *own = choice_of(&cases[i], costs[i % FOLDS]);
        printf("%-44s %8.3f %8.3f  %dx%d%s, multicast %d, %d parts\n", cases[i].name,
               cases[i].best / own->time, cases[i].peer / own->time, own->tiling.extent[0],
               own->tiling.extent[1], own->tiling.turned ? " turned" : "", own->tiling.multicast,
               (int)own->product.parts);
    }
    printf("the terms, fitted to all cases:");
    for (int term = 0; term < COST_TERMS; term++)
        printf(" %.3g", of_all[term]);
    printf("\n");
    return 0;
}
