#include "families/hopper_tiles.h"

#include <math.h>

#include "families/hopper_cost.h"

enum { MOST_TILINGS = 192, SPLIT_ROWS = 64, SPLIT_COLUMNS = 128 };

typedef struct {
    int count;
    tlmi_tiling at[MOST_TILINGS];
} tiling_list;

/* The orientations that a kernel is compiled for. B may run along K, or across it. */
enum {
    TURNED_ALONG = 1,
    TURNED_ACROSS = 2,
    TURNED = TURNED_ALONG | TURNED_ACROSS,
    ONLY_TURNED = 4,
    FOR_SEGMENTS = 8 /* and only for those, whose kernels have one width each */
};

typedef struct {
    int16_t rows, widest, turns;
} kernel_shape;

/* Each is one to compile, so no list follows M or N. The widest come first. */
/* clang-format off */
static const kernel_shape kernels[][24] = {
    [LOOP_PLAIN] = {{128, 256, TURNED}, {128, 192, TURNED}, {128, 128, TURNED}, {128, 64},
                    {192, 192, TURNED}, {192, 128}, {192, 64, TURNED_ACROSS | ONLY_TURNED},
                    {64, 128, TURNED_ALONG}, {64, 64, TURNED}, {64, 32, TURNED}},
    [LOOP_PROMOTED] = {{128, 256}, {128, 240}, {128, 224}, {128, 192}, {128, 176}, {128, 160},
                       {128, 128}, {128, 112}, {128, 96}, {128, 80}, {128, 64}, {128, 48}, {128, 32},
                       {64, 128}, {64, 112}, {64, 96}, {64, 64}, {64, 48}, {64, 32}},
    [LOOP_WIDENING] = {{128, 256}, {128, 192}, {128, 160, FOR_SEGMENTS}, {128, 128},
                       {128, 96, FOR_SEGMENTS}, {128, 80, FOR_SEGMENTS}, {128, 64}, {128, 32},
                       {192, 128}, {64, 128}, {64, 64}, {64, 32}}};
/* clang-format on */

/* The policy asks for the instruction's own chain, which short parts would in effect promote. */
static bool is_unpromoted_fp8(const tlm_plan *plan) {
    return tlmi_sums_short(&plan->arithmetic.model) && !plan->arithmetic.promotion;
}

/* The long parts that a D with very few tiles needs, where no estimate chooses them. Otherwise 0.
 */
static int64_t many_parts(const tlm_plan *plan) {
    enum { FEW_ROWS = 64, WIDE = 2048, SHORTEST_PART = 2048 };
    const tlmi_problem *problem = &plan->problem;
    const int64_t m = problem->extent[0], n = problem->extent[1];
    if (!tlmi_may_split_to_fill(plan) || (min64(m, n) <= FEW_ROWS && max64(m, n) >= WIDE))
        return 0;
    const int64_t tiles = divide_up(m, SPLIT_ROWS) * divide_up(n, SPLIT_COLUMNS) * problem->batches;
    const int64_t parts = min64(plan->target.multiprocessors / tiles, problem->k / SHORTEST_PART);
    return parts >= (plan->arithmetic.in_planes || is_unpromoted_fp8(plan)
                         ? 4
                         : 2 * HOPPER_MOST_GATHERED)
               ? parts
               : 0;
}

static bool has_costly_epilogue(const tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    return (plan->arithmetic.epilogue == TLM_F64 && !plan->arithmetic.may_stay_integer) ||
           (problem->view[VIEW_C].type && problem->activation > TLM_RELU) ||
           tlmi_formats[problem->view[VIEW_D].type].kind == KIND_FNUZ;
}

/* The columns whose sums leave enough registers for the rest. */
static int widest_tile(const tlmi_hopper_product *self, int rows) {
    const tlm_plan *plan = self->plan;
    const bool has_c = plan->problem.view[VIEW_C].type, widens = self->loop == LOOP_WIDENING;
    const bool is_crowded = /* by reading across K, or by outliers */
        widens &&
        (!self->along_k[self->left] || tlmi_may_have_outliers(&plan->arithmetic, self->left));
    if (rows > 128) {
        const bool is_simple = self->operand_bytes == 2 && self->d_bytes == 2 &&
                               !self->has_long_promotion && !self->splits && !self->gates &&
                               !tlmi_has_scaling(&plan->arithmetic, SCALING_SEGMENT) &&
                               !is_crowded && !(widens && has_c) &&
                               plan->problem.activation <= TLM_RELU && !has_costly_epilogue(plan);
        return !is_simple ? 0 : has_c ? 128 : 192;
    }
    const bool stages_scales =
        self->loop == LOOP_PROMOTED && self->factor_length && self->operand_bytes == 1;
    if (tlmi_hopper_widens_segments(self) && rows == 128 && self->parts == 1 && !has_c &&
        !has_costly_epilogue(plan))
        return 160;
    if (plan->arithmetic.in_planes || has_costly_epilogue(plan) ||
        (self->has_long_promotion && widens) || (has_c && is_crowded) ||
        (tlmi_has_scaling(&plan->arithmetic, SCALING_SEGMENT) && !stages_scales))
        return 128;
    if (self->parts > 1 && !self->splits)
        return tlmi_hopper_widest_gathered(self);
    return self->has_long_promotion || (self->loop != LOOP_PLAIN && has_c) ? HOPPER_WIDEST_PROMOTED
                                                                           : 256;
}

/* Columns that share a block's scale should share a tile. A right operand that runs across K loads
 * in boxes of 64 columns, which at other widths are partly wasted and straddle cache lines. */
static bool suits_right_operand(const tlmi_hopper_product *self, tlmi_tiling tiling) {
    const int right = !self->left ^ tiling.turned, columns = tiling.extent[1];
    const int64_t block = tlmi_hopper_columns_of_scale(self);
    if (block % 64 == 0 && block % (columns / tlmi_hopper_kernel_for(self, tiling).pieces))
        return false;
    return self->along_k[right] || columns % 64 == 0;
}

/* A K so long that it is cut needs kernels of its own, and is rare, so it gets few. */
static bool has_kernel(const tlmi_hopper_product *self, tlmi_tiling tiling) {
    enum { USUAL_K = 32768 };
    const int rows = tiling.extent[0], columns = tiling.extent[1], widest = widest_tile(self, rows);
    if (columns > widest || (self->gates && columns % 64) || !suits_right_operand(self, tiling))
        return false;
    if (self->plan->problem.k <= USUAL_K || !(self->splits || self->has_long_promotion))
        return true;
    return rows == 64 ? columns == SPLIT_COLUMNS
                      : columns == widest || (columns == 128 && !self->splits);
}

static void add_if_it_fits(const tlmi_hopper_product *self, tlmi_tiling tiling,
                           tlmi_hopper_kernel kernel, tiling_list *list) {
    if (tlmi_hopper_memory_for(self, tiling, kernel).stages >= HOPPER_FEWEST_STAGES)
        list->at[list->count++] = tiling;
}

/* Of a kernel's widths, the narrowest that needs no more waves than its widest, and likewise for
 * one wave more. The size of a group of rows is not known, so those take the widest. */
static void add_widths(const tlmi_hopper_product *self, tlmi_tiling tiling, tiling_list *list) {
    const tlmi_problem *problem = &self->plan->problem;
    const tlmi_hopper_kernel kernel = tlmi_hopper_kernel_for(self, tiling);
    const int left = self->left ^ tiling.turned, across = tlmi_cluster_extent(tiling, 1);
    if (kernel.narrowest == kernel.widest || (left && tlmi_groups_rows(problem))) {
        add_if_it_fits(self, tiling, kernel, list);
        return;
    }
    const int64_t columns = divide_up(max64(problem->extent[!left], 1), across);
    const int64_t down = tlmi_hopper_items(self, tiling, LEFT) * tlmi_hopper_products(self);
    const int resident =
        tlmi_hopper_resident(&self->plan->target, tlmi_hopper_cluster_size(self, tiling));
    const int64_t waves = divide_up(down * divide_up(columns, kernel.widest), resident);
    for (int more = 0, last = 0; more < 2; more++, last = tiling.extent[1]) {
        const int64_t width =
            round_up(divide_up(columns, (waves + more) * resident / down), kernel.step);
        tiling.extent[1] = (int32_t)max64(width, kernel.narrowest);
        if (tiling.extent[1] != last && (!more || width >= kernel.narrowest))
            add_if_it_fits(self, tiling, kernel, list);
    }
}

/* In vain, if the second block of a pair would only repeat the first's work. */
static bool may_multicast(const tlmi_hopper_product *self, tlmi_tiling tiling) {
    const tlmi_problem *problem = &self->plan->problem;
    const int64_t extent[2] = {tlmi_mean_rows(problem), problem->extent[1] << self->gates};
    for (int axis = 0; axis < 2; axis++)
        if (tlmi_cluster_extent(tiling, axis) > 1 &&
            extent[axis ^ self->left ^ tiling.turned] <= tiling.extent[axis])
            return false;
    return (self->parts == 1 || self->splits) && self->plan->target.multiprocessors >= 4 &&
           (self->loop != LOOP_WIDENING || tiling.multicast == MULTICAST_RIGHT);
}

/* The widest tile of the kernel with this number, counting each orientation. False past the last.
 * If the product cannot use that kernel, the tile has no rows. */
static bool kernel_at(const tlmi_hopper_product *self, int index, tlmi_tiling *tiling) {
    const kernel_shape *shape = &kernels[self->loop][index / 2];
    const int turn = self->along_k[VIEW_B] ? TURNED_ALONG : TURNED_ACROSS;
    *tiling = (tlmi_tiling){{shape->rows, shape->widest}, .turned = index % 2};
    const bool exists =
        tiling->turned ? self->may_turn && shape->turns & turn : !(shape->turns & ONLY_TURNED);
    const bool is_wanted = !(shape->turns & FOR_SEGMENTS) || tlmi_hopper_widens_segments(self);
    if (!shape->rows || !exists || !is_wanted || !has_kernel(self, *tiling))
        tiling->extent[0] = 0;
    return shape->rows != 0;
}

static void add_multicasts(const tlmi_hopper_product *self, tlmi_tiling tiling, tiling_list *list) {
    while (++tiling.multicast <= (MULTICAST_LEFT | MULTICAST_RIGHT))
        if (may_multicast(self, tiling))
            add_widths(self, tiling, list);
}

static bool has_many_parts(const tlmi_hopper_product *self) {
    return self->splits && !self->plan->policy.batch_invariant && many_parts(self->plan);
}

bool tlmi_hopper_tiling_at(const tlm_plan *plan, int index, tlmi_tiling *tiling) {
    const tlmi_hopper_product self = tlmi_hopper_describe(plan, true);
    tiling_list list = {has_many_parts(&self), {{{SPLIT_ROWS, SPLIT_COLUMNS}}}};
    for (int i = 0; !has_many_parts(&self) && kernel_at(&self, i, tiling); i++)
        if (tiling->extent[0]) {
            add_widths(&self, *tiling, &list);
            add_multicasts(&self, *tiling, &list);
        }
    if (index < 0 || index >= list.count)
        return false;
    *tiling = list.at[index];
    return true;
}

typedef struct {
    double costs[COST_TERMS], least;
    tlmi_tiling best;
} search;

/* Gives the least of these tilings' cycles, and empties the list. */
static double try_tilings(const tlmi_hopper_product *self, tiling_list *list, search *found) {
    double least = INFINITY;
    for (int i = 0; i < list->count; i++) {
        const double cycles = tlmi_hopper_cycles(self, list->at[i], found->costs);
        found->best = cycles < found->least ? list->at[i] : found->best;
        found->least = fmin(cycles, found->least);
        least = fmin(cycles, least);
    }
    list->count = 0;
    return least;
}

/* Whether a smaller kernel would hold the whole of an axis; or clusters that add parts of K would
 * outnumber those that can run at once, twice over. */
static bool is_wasteful(const tlmi_hopper_product *self, tlmi_tiling widest) {
    enum { STEP = 64 /* between the kernels' sizes */ };
    const int64_t *extent = self->plan->problem.extent;
    const int left = self->left ^ widest.turned;
    const int64_t rows = extent[left], columns = extent[!left] << self->gates;
    const bool is_tall = rows <= widest.extent[0] - STEP,
               is_wide = columns <= widest.extent[1] - STEP;
    return is_tall || is_wide ||
           (self->parts > 1 && !self->splits &&
            (double)max64(rows, widest.extent[0]) * (double)max64(columns, widest.extent[1]) *
                    (double)self->parts >
                2.0 * self->plan->target.multiprocessors * widest.extent[0] * widest.extent[1]);
}

/* Multicast gains little, so it is tried only with the kernels that come close without it. */
static search search_tilings(const tlmi_hopper_product *self, bool tries_all) {
    const double close = 1.1;
    search found = {.least = INFINITY, .best = {{SPLIT_ROWS, SPLIT_COLUMNS}}};
    struct {
        tlmi_tiling widest;
        double cycles;
    } tried[2 * COUNT_OF(kernels[0])];
    tiling_list list;
    int count = list.count = 0;
    tlmi_hopper_costs(self, found.costs);
    for (int i = 0; kernel_at(self, i, &tried[count].widest); i++)
        if (tried[count].widest.extent[0] &&
            (tries_all || !is_wasteful(self, tried[count].widest))) {
            add_widths(self, tried[count].widest, &list);
            tried[count++].cycles = try_tilings(self, &list, &found);
        }
    for (int i = 0; i < count; i++)
        if (tried[i].cycles <= close * found.least) {
            add_multicasts(self, tried[i].widest, &list);
            try_tilings(self, &list, &found);
        }
    return found;
}

static search search_until_one_fits(const tlmi_hopper_product *self) {
    const search found = search_tilings(self, false);
    return isinf(found.least) ? search_tilings(self, true) : found;
}

tlmi_tiling tlmi_hopper_cheapest(const tlmi_hopper_product *self) {
    if (has_many_parts(self))
        return (tlmi_tiling){{SPLIT_ROWS, SPLIT_COLUMNS}};
    return search_until_one_fits(self).best;
}

/* Whole blocks of scales, and whole stages of narrow weights. */
int64_t tlmi_hopper_grain(const tlmi_hopper_product *self) {
    return self->loop == LOOP_PLAIN && tlmi_bytes(self->plan->problem.view[VIEW_A].type) > 1 &&
                   tlmi_bytes(self->plan->problem.view[VIEW_B].type) > 1 &&
                   !self->plan->problem.encoding.code_bits
               ? HOPPER_ROW_BYTES
               : 2 * HOPPER_ROW_BYTES;
}

static bool may_gather_to_fill(const tlm_plan *plan) {
    enum { LONGEST_SEGMENT = 256, LONGEST_WHOLE_K = 1024 };
    const int64_t segment = tlmi_has_scaling(&plan->arithmetic, SCALING_SEGMENT)
                                ? tlmi_common_segment(plan)
                                : LONGEST_SEGMENT;
    return plan->problem.k > LONGEST_WHOLE_K && !is_unpromoted_fp8(plan) &&
           tlmi_may_split_to_fill(plan) && tlmi_hopper_should_gather(plan) && segment &&
           LONGEST_SEGMENT % segment == 0;
}

int64_t tlmi_hopper_filling(const tlm_plan *plan) {
    enum { SHORTEST_PART = 512 };
    static const int counts[] = {2, 3, 4, 6, 8};
    const int64_t k = plan->problem.k, many = many_parts(plan);
    const bool is_one_chain =
        !plan->arithmetic.promotion && !tlmi_has_scaling(&plan->arithmetic, SCALING_SEGMENT);
    if (many && (is_one_chain || plan->arithmetic.in_planes))
        return round_up(divide_up(k, many), 2 * HOPPER_ROW_BYTES);
    if (!may_gather_to_fill(plan))
        return 0;
    tlmi_hopper_product self = tlmi_hopper_describe(plan, false);
    double least = search_until_one_fits(&self).least;
    int64_t best = 0;
    for (int i = 0; i < COUNT_OF(counts); i++) {
        self.parts = counts[i];
        self.part_length = round_up(divide_up(k, self.parts), tlmi_hopper_grain(&self));
        if (self.part_length * (self.parts - 1) >= k || self.part_length < SHORTEST_PART)
            continue;
        const double cycles = search_tilings(&self, false).least;
        if (cycles < least) {
            least = cycles;
            best = self.part_length;
        }
    }
    return best;
}
