/* The portable kernel's time for f32 on Hopper's FMA, which chooses its tiles and parts of K. The
 * figures are cycles, fitted to bench_gpu_tilings's timings on an H200. */
#include <math.h>

#include "families/portable.h"

/* For a value of K: what each of many tiles on a multiprocessor takes, and what one tile waits. */
static const struct {
    int32_t extent[2];
    double busy, waiting;
} tiles[] = {{{128, 256}, 334, 80}, {{128, 128}, 185, 20}, {{64, 128}, 90, 110}, {{64, 64}, 45, 87},
             {{32, 64}, 35, 34},    {{32, 32}, 20, 38},    {{16, 64}, 21, 54}};

bool tlmi_has_fitted_fma(const tlm_plan *plan) {
    return plan->target.architecture == SM90 &&
           tlmi_plan_instruction(plan)->form == FORM_LANE_FMA &&
           plan->arithmetic.operand[0] == TLM_F32 && !plan->problem.grouping;
}

static double cycles_of(const tlm_plan *plan, int tile, int left, int64_t length) {
    const double extra_depth = 30, rest_share = 9, read_value = 0.0033;
    const double second_launch = 2300, summed_value = 0.0046, summed_part = 30;
    const tlmi_problem *problem = &plan->problem;
    const int32_t *extent = tiles[tile].extent;
    const int64_t rows = problem->extent[left], columns = problem->extent[!left];
    const double batches = (double)problem->batches, parts = (double)divide_up(problem->k, length);
    const double blocks =
        (double)(divide_up(rows, extent[0]) * divide_up(columns, extent[1])) * batches * parts;
    const double each = ceil(blocks / plan->target.multiprocessors) * tiles[tile].busy,
                 waiting = tiles[tile].waiting;
    /* What follows the last whole slab is loaded a value at a time. */
    const double rest = (double)(problem->k % (extent[0] > THIN_TILE ? 16 : 64));
    const double sums = ((double)length + extra_depth) * sqrt(each * each + waiting * waiting) +
                        rest * rest_share * waiting;
    return fmax(sums, (double)(rows + columns) * (double)problem->k * batches * read_value) +
           (parts > 1 ? second_launch + parts * (summed_part + (double)rows * (double)columns *
                                                                   batches * summed_value)
                      : 0);
}

double tlmi_fma_cycles(const tlm_plan *plan, tlmi_tiling tiling) {
    const int64_t length = plan->arithmetic.part_length;
    for (int i = 0; i < COUNT_OF(tiles); i++)
        if (tiles[i].extent[0] == tiling.extent[0] && tiles[i].extent[1] == tiling.extent[1])
            return cycles_of(plan, i, plan->schedule.transposed,
                             length ? length : max64(plan->problem.k, 1));
    return 1e30;
}

/* The counts of parts are 1, 2, 3, 4, 6, 8, 12 and so on. */
int64_t tlmi_fma_filling(const tlm_plan *plan) {
    enum { GRAIN = 64, MOST_PARTS = 512, MOST_SUMS = 16 << 20 };
    const tlmi_problem *problem = &plan->problem;
    const double elements =
        (double)problem->extent[0] * (double)problem->extent[1] * (double)problem->batches;
    const double most =
        fmin(MOST_SUMS / elements, (double)min64(divide_up(problem->k, GRAIN), MOST_PARTS));
    double least = INFINITY;
    int64_t best = 0;
    for (int parts = 1; parts == 1 || parts <= most;
         parts += parts & (parts - 1) ? parts / 3 : (parts + 1) / 2) {
        const int64_t length =
            parts > 1 ? round_up(divide_up(problem->k, parts), GRAIN) : max64(problem->k, 1);
        for (int tile = 0; tile < COUNT_OF(tiles); tile++) {
            const double cycles = cycles_of(plan, tile, 0, length);
            best = cycles < least ? length : best;
            least = fmin(cycles, least);
        }
    }
    return best < problem->k ? best : 0;
}
