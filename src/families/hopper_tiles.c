/* The Hopper kernel's tiles. Each is a kernel to compile, so no list follows M or N. */
#include <math.h>

#include "families/hopper_cost.h"

enum { PAIRINGS = 3, WIDTH_STEP = 16, MOST_TILES = 2 * 256 / WIDTH_STEP, USUAL_K = 32768 };

typedef struct {
    int count;
    int32_t extent[MOST_TILES][2];
} tile_list;

/* The widths for 128 rows and for 64, which the estimate would miss most on models' layers.
 * Operands of 8 bits have fewer kinds of kernel for a long K, and so room for more. */
static const int32_t usual_widths[2][2][16] = {
    {{256, 240, 224, 192, 176, 160, 128, 96, 80, 64}, {128, 96, 64, 48, 32}},
    {{256, 240, 224, 192, 176, 160, 128, 112, 96, 80, 64, 48, 32}, {128, 112, 96, 64, 48, 32}}};

/* K is split because D has too few tiles, and the parts were counted for the usual one. */
static bool has_one_tile(const tlm_plan *plan) {
    return plan->arithmetic.part_length && !plan->policy.batch_invariant &&
           tlmi_hopper_filling(plan);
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
    return plan->schedule.gpu.variant.long_promotion ? HOPPER_WIDEST_PROMOTED : 256;
}

/* Columns that share a block's scale should share a tile. A right operand that runs across K loads
 * in boxes of 64 columns, which at other widths are partly wasted and straddle cache lines. */
static bool suits_right_operand(const tlm_plan *plan, int32_t columns) {
    const int right = !plan->schedule.transposed;
    const int64_t block = plan->problem.view[VIEW_SCALE_A + right].block[OUTER];
    if (plan->arithmetic.scaling[right] == SCALING_SEGMENT && block % 64 == 0 && block % columns)
        return false;
    return plan->schedule.gpu.variant.loaded_along_k[right] || columns % 64 == 0;
}

/* A K so long that it is cut needs kernels of its own, and is rare, so it gets few tiles. */
static bool is_kept(const tlm_plan *plan, int32_t rows, int32_t columns) {
    const tlmi_variant *variant = &plan->schedule.gpu.variant;
    if (plan->problem.k > USUAL_K && (variant->splits || variant->long_promotion))
        return rows == 64
                   ? columns == 64
                   : columns == widest_tile(plan, rows) || (columns == 128 && !variant->splits);
    const bool has_bytes = tlmi_bytes(variant->operand[0]) == 1;
    for (const int32_t *width = usual_widths[has_bytes][rows == 64]; *width; width++)
        if (*width == columns)
            return true;
    return false;
}

/* The widest comes first. */
static tile_list list_tiles(const tlm_plan *plan, bool every) {
    tile_list list = {0};
    if (has_one_tile(plan)) {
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
    for (int32_t rows = 128; rows >= 64; rows /= 2)
        for (int32_t columns = widest_tile(plan, rows); columns > WIDTH_STEP; columns -= WIDTH_STEP)
            if (suits_right_operand(plan, columns) && (every || is_kept(plan, rows, columns)))
                add_tile(&list, rows, columns);
    return list;
}

static int pairings_of(const tlm_plan *plan) {
    return plan->target.multiprocessors < 2 || plan->schedule.gpu.variant.widens ||
                   has_one_tile(plan)
               ? 1
               : PAIRINGS;
}

static tlmi_tiling tiling_in(const tile_list *list, int pairings, int index) {
    const int32_t *extent = list->extent[index / pairings];
    return (tlmi_tiling){{extent[0], extent[1]}, index % pairings};
}

bool tlmi_hopper_tiling_at(const tlm_plan *plan, int index, bool every, tlmi_tiling *tiling) {
    const tile_list list = list_tiles(plan, every);
    const int pairings = pairings_of(plan);
    if (index >= pairings * list.count)
        return false;
    *tiling = tiling_in(&list, pairings, index);
    return true;
}

/* The second block of a pair would only repeat the first's work. */
static bool pairs_in_vain(const tlm_plan *plan, tlmi_tiling tiling) {
    const int along = tiling.multicast == 1 + LEFT ? RIGHT : LEFT;
    return tiling.multicast &&
           plan->problem.extent[along ^ plan->schedule.transposed] <= tiling.extent[along];
}

tlmi_tiling tlmi_hopper_cheapest(const tlm_plan *plan) {
    const tile_list list = list_tiles(plan, false);
    const int pairings = pairings_of(plan);
    const double *costs = tlmi_hopper_costs(plan);
    tlmi_tiling best = {0};
    double least = INFINITY;
    for (int index = 0; index < pairings * list.count; index++) {
        const tlmi_tiling tiling = tiling_in(&list, pairings, index);
        const double cycles =
            pairs_in_vain(plan, tiling) ? INFINITY : tlmi_hopper_cycles(plan, tiling, costs);
        if (cycles < least) {
            least = cycles;
            best = tiling;
        }
    }
    return best;
}
