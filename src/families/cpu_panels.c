/* The CPU's general family: register tiles over panels of the right operand, in cache blocks. */
#include "families/cpu_thin.h"

enum {
    BLOCK_WORDS = 256,     /* along K: a panel of them takes half of the first-level cache */
    STREAMED_WORDS = 128,  /* stored words, for a block that a few rows use up as it arrives */
    STREAMED_DEPTH = 4096, /* for a block that is not copied at all */
    SHALLOW_ROWS = 40,     /* up to this many, a block is half as deep, to stay beside its source */
    ACROSS_BYTES = 1024,   /* of a block that follows memory along the columns, and is copied */
    LONGEST_SEGMENT = 1024, /* that a block is stretched to hold */
};

/* It folds as it widens the right operand. That takes about as long as scaling the segments of
 * twenty rows, and so depends on M. The shift costs a subnormal sum its last bits. */
static bool folds(const tlm_plan *plan, int side) {
    enum { FEWEST_ROWS = 33, LONGEST_BLOCK = 32 };
    const tlmi_problem *problem = &plan->problem;
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const int64_t block = problem->view[VIEW_SCALE_A + side].block[DEPTH];
    return arithmetic->operand[side] == TLM_F32 && side != tlmi_cpu_transposes(problem) &&
           arithmetic->scaling[!side] < SCALING_SEGMENT &&
           tlmi_planned_extent(problem, !side) >= FEWEST_ROWS &&
           plan->policy.keep_subnormals != TLM_ON && block <= LONGEST_BLOCK && block % 16 == 0 &&
           arithmetic->epilogue == TLM_F32;
}

/* Integer sums are exact, so a small product may as well take a slower instruction that the direct
 * family has, and spare the loop nest's start. */
static bool suits_direct(const tlm_plan *plan) {
    enum { MOST_PRODUCTS = 1 << 15 };
    const tlmi_problem *problem = &plan->problem;
    return plan->arithmetic.accumulator == TLM_I32 && !plan->forced && !tlmi_is_empty(problem) &&
           (double)problem->extent[0] * (double)problem->extent[1] * (double)problem->k <=
               MOST_PRODUCTS &&
           tlmi_has_only(problem, tlmi_direct_family.features);
}

/* Most of a tile is wasted on a product that is thin enough. quantize_a compares the rates of
 * instructions, which an estimate for one shape should not sway. */
static bool wastes_tiles(const tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    const bool integer = plan->arithmetic.accumulator == TLM_I32;
    const bool is_thin = min64(min64(problem->extent[0], problem->extent[1]), problem->k) < 16;
    return is_thin && !plan->forced && !plan->policy.quantize_a && !tlmi_is_empty(problem) &&
           problem->k &&
           (integer ? suits_direct(plan) : tlmi_has_only(problem, tlmi_direct_family.features)) &&
           tlmi_prefers_vectors(plan,
                                &tlmi_kernels[integer ? KERNEL_AVX512_I16 : KERNEL_AVX512_BF16]);
}

/* The direct family reads long rows of bf16 as tiles, faster than a gemv takes them from memory. */
static bool streams_tiles(const tlm_plan *plan) {
    enum { FEWEST_WEIGHTS = 1 << 21, SHORTEST = 256 };
    const tlmi_problem *problem = &plan->problem;
    const int side = !tlmi_cpu_transposes(problem);
    return tlmi_has_tiles(plan) && problem->view[side].type == TLM_BF16 &&
           problem->view[side].stride[DEPTH] == 1 && problem->k >= SHORTEST &&
           (double)problem->k * (double)problem->extent[side] >= FEWEST_WEIGHTS &&
           tlmi_prefers_direct(plan);
}

/* Otherwise a matrix unit loses to vector instructions that read the weights where they lie. Past
 * two rows, floats take more of those than the copy does. */
static bool repays_copy(const tlm_plan *plan) {
    const bool integer = plan->arithmetic.accumulator == TLM_I32;
    const tlmi_kernel_row *kernel = tlmi_microkernel_of(plan);
    if (plan->policy.require_matrix_unit || streams_tiles(plan))
        return true;
    if (kernel->traits & TILES
            ? wastes_tiles(plan)
            : kernel->word == WORD_I8_QUAD && !(kernel->traits & THIN) && suits_direct(plan))
        return false;
    return !(kernel->traits & WHOLE_STRIPS) ||
           !tlmi_is_gemv(&plan->problem, integer ? CPU_FEW_ROWS : 2);
}

static int64_t whole_multiple(int64_t unit, int64_t segment) {
    int64_t multiple = unit;
    while (segment && multiple % segment && multiple <= LONGEST_SEGMENT)
        multiple += unit;
    return multiple;
}

/* The microkernel takes segments that are all alike, and that no block needs to cut. */
static int64_t choose_segment(const tlm_plan *plan) {
    int64_t segment = tlmi_common_segment(plan);
    bool suits = tlmi_microkernel_of(plan)->traits & ACCUMULATES && segment % 16 == 0;
    return suits && whole_multiple(DEPTH_UNIT, segment) <= LONGEST_SEGMENT ? segment : 0;
}

static tlm_status schedule(tlm_plan *plan, const tlmi_tiling *forced) {
    (void)forced;
    const tlmi_problem *problem = &plan->problem;
    const tlmi_kernel_row *kernel = tlmi_microkernel_of(plan);
    tlmi_cpu_schedule *blocks = &plan->schedule.cpu;
    TRY(tlmi_begin_cpu_schedule(plan));
    const tlmi_view *right = &problem->view[!plan->schedule.transposed];
    const int64_t rows = tlmi_cpu_extent(plan, 0), size = tlmi_formats[right->type].bits;
    const bool block_scaled = tlmi_has_scaling(&plan->arithmetic, SCALING_SEGMENT);
    const int64_t part = tlmi_part_end(plan, 0);
    const bool by_columns = tlmi_runs_along_columns(problem, !plan->schedule.transposed);
    blocks->segment = choose_segment(plan);
    blocks->scale_depth =
        tlmi_has_scaling(&plan->arithmetic, SCALING_FOLDED)
            ? problem->view[VIEW_SCALE_A + !plan->schedule.transposed].block[DEPTH]
            : blocks->segment;
    const bool scales_in_nest = blocks->scales_in_nest = block_scaled && !blocks->segment;
    blocks->decodes = kernel->traits & DECODES && !tlmi_is_word(right->type, kernel->word) &&
                      rows <= CPU_FEW_ROWS && !scales_in_nest && !tlmi_is_encoded(problem, VIEW_B);
    const bool reads_lines = kernel->traits & GEMV && tlmi_word_depth(kernel->word) == 1 &&
                             tlmi_is_word(right->type, kernel->word) && !blocks->scale_depth &&
                             !tlmi_is_encoded(problem, VIEW_B);
    blocks->across = by_columns && rows <= (reads_lines ? SHALLOW_ROWS : CPU_FEW_ROWS) &&
                     (double)problem->k * (double)tlmi_cpu_extent(plan, 1) > FEWEST_ACROSS;
    blocks->in_place = blocks->across && reads_lines;
    const int halving =
        rows > CPU_FEW_ROWS && rows <= (by_columns ? SHALLOW_ROWS : SHALLOW_ROWS / 2);
    blocks->streams = problem->packed && rows <= CPU_FEW_ROWS && kernel->traits & GEMV &&
                      (blocks->decodes || tlmi_is_word(right->type, kernel->word)) &&
                      tlmi_width(right->type) != 6 && !scales_in_nest;
    int64_t unit = blocks->across ? max64(kernel->depth, 16) : max64(DEPTH_UNIT, blocks->promotion);
    int64_t depth = blocks->across    ? (blocks->in_place ? 64 : 16)
                    : blocks->streams ? STREAMED_DEPTH
                    : blocks->decodes
                        ? STREAMED_WORDS * 32 / size
                        : (int64_t)(BLOCK_WORDS >> halving) * tlmi_word_depth(kernel->word);
    blocks->depth = tlmi_even_part(part, depth, whole_multiple(unit, blocks->scale_depth));
    int64_t width = blocks->decodes ? kernel->decoded_columns : kernel->columns;
    int64_t columns = blocks->across   ? (ACROSS_BYTES >> blocks->in_place) * 8L / size
                      : scales_in_nest ? LINE_COLUMNS / 2
                      : by_columns     ? (4L << halving) * LINE_BYTES * 8 / max64(size, 16)
                                       : 1;
    if (!blocks->across && !blocks->decodes) /* a short K leaves room for more panels */
        columns = max64(columns, depth / max64(blocks->depth, depth / 4) * width);
    width = round_up(width, right->type == TLM_F64 ? 1 : PANEL_COLUMNS);
    blocks->grain = blocks->decodes ? width : round_up(width, PANEL_COLUMNS);
    blocks->columns = round_up(min64(columns, tlmi_cpu_extent(plan, 1)), width);
    return TLM_OK;
}

static void explain(const tlm_plan *plan, tlmi_text *text) {
    const tlmi_kernel_row *kernel = tlmi_microkernel_of(plan);
    tlmi_print_cpu_blocks(plan, text);
    if (plan->schedule.cpu.decodes)
        tlmi_print(text, "\n%s widens in registers", tlmi_view_names[!plan->schedule.transposed]);
    else
        tlmi_print(text, "\nregister tiles of %dx%d", kernel->rows, kernel->columns);
}

const tlmi_kernel_family tlmi_panels_family = {
    .name = "panels",
    .architectures = ANY_CPU,
    .features = NEST_FEATURES | FEATURE_K_GROUPS | FEATURE_PACKED_B | FEATURE_ENCODED_B,
    .operand_types = DENSE_TYPES,
    .claims = tlmi_cpu_claims,
    .folds = folds,
    .offers = repays_copy,
    .objection = "needs the weights copied into panels, which so small a product does not repay",
    .order = tlmi_cut_for_cpu,
    .schedule = schedule,
    .kernel_name = tlmi_microkernel_name,
    .explain = explain,
    .partition = tlmi_partition_cpu,
    .run = tlmi_run_panels,
};
