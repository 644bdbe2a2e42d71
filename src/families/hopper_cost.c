#include "families/hopper_cost.h"

#include <math.h>

/* For the plain main loop on 16-bit operands, fitted to bf16 on an H100. */
static const double plain_costs[COST_TERMS] = {
    /* For a line of 128 bytes: */
    [COST_SHARED_WRITE] = 0.213,
    [COST_INTO_MULTIPROCESSOR] = 0.985,
    [COST_STRADDLING] = 1.77, /* more, if the pitch is not a multiple of a line */
    [COST_FROM_CACHE] = 0.0173,
    [COST_MULTICAST_COPY] = 0.0155, /* in its place, if the other block of a pair fetches it */
    [COST_FROM_MEMORY] = 0.0736,
    [COST_FROM_MEMORY_SHARED] = 0.0848, /* when several clusters ask for it */
    /* For a slice: */
    [COST_LATENCY] = 1580,       /* of a load, which the slices in flight divide */
    [COST_ONE_CONSUMER] = 0.066, /* the share by which one consumer is slower than its wgmma */
    [COST_PAIRED_SLICE] = 0.27,
    [COST_SHARING_SMALLER] = 22.8, /* more, if a pair shares the smaller operand */
    /* For a tile, a piece of a row that it stores, a byte of the last tile, and a launch: */
    [COST_TILE] = 523,
    [COST_STORED_PIECE] = 0.688,
    [COST_LAST_BYTE] = 0.0443,
    [COST_PAIRED_LAUNCH] = 169,
    [COST_LAUNCH] = 3410};

/* For all else, fitted on an H200 with fewer terms. No pair shares the smaller operand. */
static const double other_costs[COST_TERMS] = {
    [COST_SHARED_WRITE] = 0.19,  [COST_INTO_MULTIPROCESSOR] = 1.14,
    [COST_STRADDLING] = 2.5,     [COST_FROM_CACHE] = 0.0109,
    [COST_FROM_MEMORY] = 0.0486, [COST_FROM_MEMORY_SHARED] = 0.0593,
    [COST_PAIRED_SLICE] = 14,    [COST_SHARING_SMALLER] = 1e6,
    [COST_TILE] = 2400,          [COST_STORED_PIECE] = 0.67,
    [COST_LAST_BYTE] = 0.08,     [COST_PAIRED_LAUNCH] = 1000};

/* Also from the H200. For each column whose sum is awaited before it is promoted: */
#define AWAITED 0.8
#define AWAITED_ALONE 1.27
#define WIDENED 400.0      /* for each consumer */
#define UNHELD_TILE 1300.0 /* if its result cannot wait in registers and store buffers */

enum { HELD_ROW_BYTES = 960 };

const double *tlmi_hopper_costs(const tlm_plan *plan) {
    const tlmi_variant *variant = &plan->schedule.gpu.variant;
    const bool is_plain = tlmi_bytes(variant->operand[0]) == 2 && !variant->promotion &&
                          !variant->widens && !tlmi_has_scaling(&plan->arithmetic, SCALING_SEGMENT);
    return is_plain ? plain_costs : other_costs;
}

/* What a tiling has the blocks load, for one slice of K. */
typedef struct {
    double tiles, waves;
    double own[2]; /* a block's lines of each operand */
    double multicast,
        straddling; /* of those, the ones that it is sent, and that it fetches askew */
    double unique;  /* a wave's lines, without repeats */
    bool rereads_larger, shares_smaller;
} traffic;

static traffic traffic_of(const tlm_plan *plan, tlmi_tiling tiling) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_variant *variant = &plan->schedule.gpu.variant;
    const int left = plan->schedule.transposed;
    const int64_t extent[2] = {problem->extent[left], problem->extent[!left]};
    const int larger = extent[RIGHT] >= extent[LEFT];
    const double products = (double)(tlmi_part_count(plan) * max64(problem->batch_extent[0], 1) *
                                     max64(problem->batch_extent[1], 1));
    traffic found = {.tiles = products};
    for (int axis = 0; axis < 2; axis++) {
        const int64_t along = tlmi_cluster_extent(tiling, axis);
        const int64_t clusters = divide_up(extent[axis], tiling.extent[axis] * along);
        const int64_t pitch =
            tlmi_loaded_view(plan, axis ^ left)->stride[!variant->loaded_along_k[axis ^ left]];
        found.tiles *= (double)(clusters * along);
        found.own[axis] = (double)min64(extent[axis], tiling.extent[axis]);
        const double sent = tiling.multicast == 1 + axis ? found.own[axis] / 2 : 0;
        found.multicast += sent;
        if (pitch * tlmi_bytes(variant->operand[0]) % HOPPER_ROW_BYTES)
            found.straddling += found.own[axis] - sent;
        found.rereads_larger |= axis != larger && clusters > 1;
    }
    found.waves = fmax(ceil(found.tiles / plan->target.multiprocessors), 1);
    found.unique = products * (double)(extent[0] + extent[1]) / found.waves;
    found.shares_smaller =
        tiling.multicast == 1 + !larger && extent[LEFT] != extent[RIGHT] && found.straddling == 0;
    return found;
}

static double tensor_cycles(const tlmi_variant *variant, const int32_t tile[2], double lines,
                            const double cost[COST_TERMS]) {
    const double consumers = tile[0] / 64.0;
    double cycles =
        fmax(consumers * 2 * tile[1], consumers * (64 + tile[1]) + lines * cost[COST_SHARED_WRITE]);
    if (variant->promotion && (tlmi_hopper_slices(variant, tile) > 1 || tile[1] > 128))
        cycles += tile[1] * (tile[0] > 64 ? AWAITED : AWAITED_ALONE);
    return tile[0] > 64 ? cycles : cycles * (1 + cost[COST_ONE_CONSUMER]);
}

/* A slice takes about as long as its slowest resource: the tensor cores, the path into one
 * multiprocessor, the second-level cache, memory, or the wait for a load. */
static double slice_cycles(const tlm_plan *plan, const int32_t tile[2], const traffic *loads,
                           const double cost[COST_TERMS]) {
    const tlmi_variant *variant = &plan->schedule.gpu.variant;
    if (variant->widens)
        return fmax(tile[0] / 64.0, 1.3) * WIDENED / 2 + tile[0] / 32.0 * tile[1];
    const double lines = loads->own[LEFT] + loads->own[RIGHT];
    const int slices = tlmi_hopper_slices(variant, tile);
    const int left_lines =
        variant->loaded_along_k[variant->transposed] ? (int)loads->own[LEFT] : tile[0];
    const int stages = tlmi_hopper_stages(tile[0], (int[]){left_lines, tile[1]}, slices);
    const double limits[] = {
        tensor_cycles(variant, tile, lines, cost),
        lines * cost[COST_INTO_MULTIPROCESSOR] + loads->straddling * cost[COST_STRADDLING],
        loads->tiles / loads->waves *
            ((lines - loads->multicast) * cost[COST_FROM_CACHE] +
             loads->multicast * cost[COST_MULTICAST_COPY]),
        loads->unique * cost[loads->rereads_larger ? COST_FROM_MEMORY_SHARED : COST_FROM_MEMORY],
        cost[COST_LATENCY] / (slices * (stages - 1))};
    double sum = 0;
    for (int i = 0; i < COUNT_OF(limits); i++)
        sum += limits[i] * limits[i] * limits[i] * limits[i];
    return sqrt(sqrt(sum)) + (loads->multicast > 0 ? cost[COST_PAIRED_SLICE] : 0) +
           (loads->shares_smaller ? cost[COST_SHARING_SMALLER] : 0);
}

double tlmi_hopper_cycles(const tlm_plan *plan, tlmi_tiling tiling, const double cost[COST_TERMS]) {
    const tlmi_variant *variant = &plan->schedule.gpu.variant;
    const traffic loads = traffic_of(plan, tiling);
    const int64_t depth = divide_up(plan->problem.k, tlmi_part_count(plan));
    const int64_t slices =
        round_up(divide_up(depth * tlmi_bytes(variant->operand[0]), HOPPER_ROW_BYTES),
                 tlmi_hopper_slices(variant, tiling.extent));
    const int row = tiling.extent[1] * tlmi_bytes(variant->stored[VIEW_D]);
    const double stored = loads.own[LEFT] * row;
    const double tile =
        (double)slices * slice_cycles(plan, tiling.extent, &loads, cost) + cost[COST_TILE] +
        stored / (double)min64(row & -row, HOPPER_ROW_BYTES) * cost[COST_STORED_PIECE] +
        (row > HELD_ROW_BYTES ? UNHELD_TILE : 0);
    return cost[COST_LAUNCH] + (tiling.multicast ? cost[COST_PAIRED_LAUNCH] : 0) +
           loads.waves * tile + stored * cost[COST_LAST_BYTE];
}
