/* The Hopper kernel's tiles, and the estimate that ranks them. */
#include <math.h>
#include <string.h>

#include "plan/hopper.h"

enum { PAIRINGS = 3, HELD_ROW_BYTES = 960, WIDTH_STEP = 16, MOST_TILES = 2 * 256 / WIDTH_STEP };
enum { MOST_KERNELS = 8 };

typedef struct {
    int count;
    int32_t extent[MOST_TILES][2];
} tile_list;

/* Fitted to bench_gpu_tilings on an H200. In cycles, for a line of 128 bytes: */
#define SHARED_WRITE 0.19
#define INTO_MULTIPROCESSOR 1.14
#define STRADDLING 2.5 /* more, if the pitch is not a multiple of a line */
#define FROM_CACHE 0.0109
#define FROM_MEMORY 0.0486
#define FROM_MEMORY_SHARED 0.0593 /* when several clusters ask for it */
/* For a slice, and for each column whose sum is awaited before it is promoted: */
#define PAIRED_SLICE 14.0
#define AWAITED 0.8
#define AWAITED_ALONE 1.27
#define WIDENED 400.0 /* for each consumer */
/* For a tile, a piece of a row that it stores, a byte of the last tile, and a launch: */
#define TILE 2400.0
#define UNHELD_TILE 1300.0 /* more, if its result cannot wait in registers and store buffers */
#define STORED_PIECE 0.67
#define LAST_BYTE 0.08
#define PAIRED_LAUNCH 1000.0

static double fourth(double x) {
    return x * x * x * x;
}

static double tensor_cycles(const tlmi_variant *variant, const int32_t tile[2], double lines) {
    double consumers = tile[0] / 64.0;
    if (variant->widens)
        return fmax(consumers, 1.3) * WIDENED / 2 + consumers * 2 * tile[1];
    double cycles =
        fmax(consumers * 2 * tile[1], consumers * (64 + tile[1]) + lines * SHARED_WRITE);
    if (variant->promotion && (tlmi_hopper_slices(variant, tile) > 1 || tile[1] > 128))
        cycles += tile[1] * (tile[0] > 64 ? AWAITED : AWAITED_ALONE);
    return cycles;
}

/* For the problem with `m` in the place of M. A slice of K takes as long as its slowest resource:
 * the tensor cores, the path into one multiprocessor, the second-level cache, or memory. */
static double cycles_of(const tlm_plan *plan, int64_t m, const int32_t tile[2], int pairing) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    const int left = plan->schedule.transposed;
    const int64_t extent[2] = {left ? problem->extent[1] : m, left ? m : problem->extent[1]};
    const int larger = extent[RIGHT] >= extent[LEFT], bytes = tlmi_bytes(gpu->variant.operand[0]);
    double products = (double)(tlmi_part_count(plan) * max64(problem->batch_extent[0], 1) *
                               max64(problem->batch_extent[1], 1));
    double count = products, own[2], fetched = 0, straddling = 0;
    bool shared = false;
    for (int axis = 0; axis < 2; axis++) {
        int along = pairing == 1 + !axis ? 2 : 1, sharers = pairing == 1 + axis ? 2 : 1;
        double clusters = ceil((double)extent[axis] / (tile[axis] * along));
        const tlmi_view *view = &gpu->loaded[axis ^ left];
        count *= clusters * along;
        own[axis] = (double)min64(extent[axis], tile[axis]);
        fetched += own[axis] / sharers;
        if (view->stride[!gpu->variant.loaded_along_k[axis ^ left]] * bytes % HOPPER_ROW_BYTES)
            straddling += own[axis] / sharers;
        shared |= axis != larger && clusters > 1;
    }
    /* A pair pays only by sharing the larger operand, or lines that straddle. */
    if (pairing &&
        (plan->target.multiprocessors < 2 || gpu->variant.widens || gpu->variant.splits ||
         (extent[pairing - 1] < extent[larger] && straddling == 0)))
        return INFINITY;
    double waves = fmax(ceil(count / plan->target.multiprocessors), 1), lines = own[0] + own[1];
    double unique = products * (double)(extent[0] + extent[1]) / waves;
    double slice = gpu->variant.widens
                       ? tensor_cycles(&gpu->variant, tile, lines)
                       : sqrt(sqrt(fourth(tensor_cycles(&gpu->variant, tile, lines)) +
                                   fourth(lines * INTO_MULTIPROCESSOR + straddling * STRADDLING) +
                                   fourth(fetched * count / waves * FROM_CACHE) +
                                   fourth(unique * (shared ? FROM_MEMORY_SHARED : FROM_MEMORY))));
    double slices =
        ceil((double)problem->k * bytes / (double)tlmi_part_count(plan) / HOPPER_ROW_BYTES);
    int row = tile[1] * tlmi_bytes(gpu->variant.stored[VIEW_D]),
        piece = (int)min64(row & -row, HOPPER_ROW_BYTES);
    double store = own[0] * row / piece * STORED_PIECE + (row > HELD_ROW_BYTES ? UNHELD_TILE : 0);
    return waves * (slices * (slice + (pairing ? PAIRED_SLICE : 0)) + TILE + store) +
           own[0] * row * LAST_BYTE + (pairing ? PAIRED_LAUNCH : 0);
}

static void add_tile(tile_list *list, int32_t rows, int32_t columns) {
    list->extent[list->count][0] = rows;
    list->extent[list->count++][1] = columns;
}

/* The columns whose sums leave enough registers for the rest. */
static int32_t widest_tile(const tlm_plan *plan, int32_t rows) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    if (arithmetic->in_planes || tlmi_has_scaling(arithmetic, SCALING_SEGMENT) ||
        (arithmetic->epilogue == TLM_F64 && !arithmetic->may_stay_integer) ||
        (plan->problem.view[VIEW_C].type && plan->problem.activation > TLM_RELU) ||
        tlmi_formats[plan->problem.view[VIEW_D].type].kind == KIND_FNUZ ||
        (rows == 64 && arithmetic->promotion))
        return 128;
    return 256;
}

static tile_list possible_tiles(const tlm_plan *plan) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    /* Columns that share a block's scale should share a tile. */
    int right = !plan->schedule.transposed;
    int64_t block = plan->problem.view[VIEW_SCALE_A + right].block[OUTER];
    bool follows_blocks = arithmetic->scaling[right] == SCALING_SEGMENT && block % 64 == 0;
    tile_list list = {0};
    for (int32_t rows = 128; rows >= 64; rows /= 2)
        for (int32_t columns = widest_tile(plan, rows); columns > WIDTH_STEP; columns -= WIDTH_STEP)
            if (!follows_blocks || block % columns == 0)
                add_tile(&list, rows, columns);
    return list;
}

/* The values of M for which tiles are kept. Powers of two are the commonest, and count for more. */
static const int64_t usual_rows[] = {8192, 4096, 3072, 2048, 1536, 1280, 1024, 768, 640,
                                     512,  384,  256,  192,  128,  96,   64,   16};
enum { USUAL_ROWS = COUNT_OF(usual_rows), WEIGHT_OF_POWERS = 4 };

/* Adds to each tile's loss what the values of M would lose without it. */
static void weigh_tiles(double cycles[][MOST_TILES], int samples, uint32_t kept,
                        double loss[MOST_TILES]) {
    for (int i = 0; i < samples; i++) {
        int best = -1;
        double least = INFINITY, next = INFINITY;
        for (uint32_t rest = kept; rest; rest &= rest - 1) {
            double own = cycles[i][__builtin_ctz(rest)];
            next = own < least ? least : own < next ? own : next;
            if (own < least) {
                least = own;
                best = __builtin_ctz(rest);
            }
        }
        if (best >= 0)
            loss[best] +=
                (next / least - 1) * (usual_rows[i] & (usual_rows[i] - 1) ? 1 : WEIGHT_OF_POWERS);
    }
}

/* Drops the tile that would be missed least, until `most` are left. */
static tile_list keep_best(const tlm_plan *plan, const tile_list *possible, int most,
                           int64_t beyond_rows) {
    double cycles[USUAL_ROWS][MOST_TILES];
    int samples = 0;
    for (; samples < USUAL_ROWS && usual_rows[samples] > beyond_rows; samples++)
        for (int tile = 0; tile < possible->count; tile++) {
            cycles[samples][tile] = INFINITY;
            for (int pairing = 0; pairing < PAIRINGS; pairing++)
                cycles[samples][tile] =
                    fmin(cycles[samples][tile],
                         cycles_of(plan, usual_rows[samples], possible->extent[tile], pairing));
        }
    uint32_t kept = (1U << possible->count) - 1;
    while (__builtin_popcount(kept) > most) {
        double loss[MOST_TILES] = {0};
        int dropped = __builtin_ctz(kept);
        weigh_tiles(cycles, samples, kept, loss);
        for (int tile = dropped; tile < possible->count; tile++)
            if (kept >> tile & 1 && loss[tile] <= loss[dropped])
                dropped = tile;
        kept &= ~(1U << dropped);
    }
    tile_list list = {0};
    for (; kept; kept &= kept - 1)
        add_tile(&list, possible->extent[__builtin_ctz(kept)][0],
                 possible->extent[__builtin_ctz(kept)][1]);
    return list;
}

static tlmi_tiling cheapest_of(const tlm_plan *plan, const tile_list *list, int64_t m) {
    tlmi_tiling best = {0};
    double least = INFINITY;
    for (int tile = 0; tile < list->count; tile++)
        for (int pairing = 0; pairing < PAIRINGS; pairing++) {
            double cycles = cycles_of(plan, m, list->extent[tile], pairing);
            if (cycles < least) {
                least = cycles;
                best = (tlmi_tiling){{list->extent[tile][0], list->extent[tile][1]}, pairing};
            }
        }
    return best;
}

static bool has_tile(const tile_list *list, const int32_t extent[2]) {
    for (int tile = 0; tile < list->count; tile++)
        if (!memcmp(list->extent[tile], extent, sizeof list->extent[tile]))
            return true;
    return false;
}

/* One kernel is for a split K. If no M splits it, that one is the best tile for a square D. */
static tile_list keep_for_any_rows(const tlm_plan *plan, const tile_list *possible) {
    tile_list list = keep_best(plan, possible, MOST_KERNELS - 1, 0);
    if (tlmi_hopper_may_split(plan))
        return list;
    tlmi_tiling square = cheapest_of(plan, possible, max64(plan->problem.extent[1], 1));
    if (has_tile(&list, square.extent))
        return keep_best(plan, possible, MOST_KERNELS, 0);
    add_tile(&list, square.extent[0], square.extent[1]);
    return list;
}

/* No list depends on M, so that a sweep of M compiles at most MOST_KERNELS. Narrow weights spend
 * one on a split K, one on the few-rows kernel, and three on widening. */
static tile_list list_tiles(const tlm_plan *plan, bool any) {
    tile_list list = {0};
    if (plan->arithmetic.split) {
        add_tile(&list, HOPPER_SPLIT_ROWS, HOPPER_SPLIT_COLUMNS);
        return list;
    }
    if (plan->schedule.gpu.variant.widens) {
        if (!tlmi_has_scaling(&plan->arithmetic, SCALING_SEGMENT))
            add_tile(&list, 128, 64);
        add_tile(&list, 128, 32);
        add_tile(&list, 64, 32);
        return list;
    }
    list = possible_tiles(plan);
    if (any)
        return list;
    return tlmi_hopper_widens(plan, 1, 1)
               ? keep_best(plan, &list, MOST_KERNELS - 5,
                           min64(HOPPER_WIDENED_ROWS, plan->problem.extent[1]))
               : keep_for_any_rows(plan, &list);
}

bool tlmi_hopper_tiling_at(const tlm_plan *plan, int index, bool any, tlmi_tiling *tiling) {
    tile_list list = list_tiles(plan, any);
    int pairings = plan->schedule.gpu.variant.widens || plan->arithmetic.split ? 1 : PAIRINGS;
    if (index >= pairings * list.count)
        return false;
    memcpy(tiling->extent, list.extent[index / pairings], sizeof tiling->extent);
    tiling->pairing = index % pairings;
    return true;
}

tlmi_tiling tlmi_hopper_cheapest(const tlm_plan *plan) {
    tile_list list = list_tiles(plan, false);
    return cheapest_of(plan, &list, plan->problem.extent[0]);
}
