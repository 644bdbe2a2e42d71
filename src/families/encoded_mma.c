/* Hopper's family for encoded weights against a few rows. It reads the records where they lie. */
#include "emit/emit.h"
#include "emit/wrapper.h"
#include "families/hopper.h"

enum {
    MOST_ROWS = 16,
    ROUND = 4 * CODE_RUN,
    LONGEST_K = 262144, /* whose segments are no longer than the other families' chains */
    NARROW_TILE = 16,   /* records */
    WIDE_TILE = 32
};

/* The kernel pairs a step's values in its own way, so the instruction must add all 16 at once. */
static bool offers(const tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    const tlm_encoding *encoding = &problem->encoding;
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    return tlmi_is_encoded(problem, VIEW_B) && !tlmi_is_empty(problem) &&
           problem->extent[0] <= MOST_ROWS && problem->k > ROUND && problem->k <= LONGEST_K &&
           problem->k % CODE_RUN == 0 && encoding->code_bits <= 6 && !encoding->transposed &&
           tlmi_has_regular_groups(encoding, problem->k) &&
           arithmetic->operand[0] == problem->view[VIEW_A].type &&
           arithmetic->model.products == 16 && tlmi_has_aligned_lines(problem, VIEW_A);
}

static bool has_many_records(const tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    return divide_up(problem->extent[1], WIDE_TILE) * problem->batches >=
           plan->target.multiprocessors;
}

static int warps_of(const tlm_plan *plan) {
    return has_many_records(plan) ? 8 : 16;
}

/* A wide tile reads A half as often. Decoding in f32 leaves no registers for one. */
static int tile_of(const tlm_plan *plan) {
    return has_many_records(plan) &&
                   tlmi_multiplies_pairs(&plan->problem.encoding, plan->arithmetic.operand[VIEW_B])
               ? WIDE_TILE
               : NARROW_TILE;
}

static void order(tlm_plan *plan) {
    plan->arithmetic.interleave = CODE_RUN;
    plan->arithmetic.interleave_side = VIEW_B;
    plan->arithmetic.promotion = round_up(divide_up(plan->problem.k, warps_of(plan)), ROUND);
}

static bool has_aligned_records(const tlmi_problem *problem) {
    const Record at = record_of(tlmi_record_format(&problem->encoding), problem->k);
    return at.bytes % 16 == 0 && tlmi_has_aligned_batches(problem, VIEW_B);
}

static tlm_status schedule(tlm_plan *plan, const tlmi_tiling *forced) {
    (void)forced;
    tlmi_variant *variant = &plan->schedule.gpu.variant;
    TRY(tlmi_begin_gpu_schedule(plan, VIEW_B));
    tlmi_set_tiling(plan,
                    (tlmi_tiling){{tile_of(plan), (int32_t)round_up(plan->problem.extent[0], 8)}});
    variant->tile_depth = ROUND;
    variant->record_alignment = has_aligned_records(&plan->problem) ? 16 : 4;
    return tlmi_end_warp_segments(plan, warps_of(plan), 0);
}

static void print_source(const tlmi_variant *variant, tlmi_text *text) {
    const tlmi_instruction *row = &tlmi_instructions[variant->instruction];
    const tlmi_constant constants[] = {
        {"RECORD_ALIGNMENT", variant->record_alignment},
        {"MULTIPLIES_PAIRS", tlmi_multiplies_pairs(&variant->encoding, variant->operand[VIEW_B])}};
    tlmi_print_constants(variant, constants, COUNT_OF(constants), text);
    tlmi_print_unit(&(tlmi_use){row, SM90, 32, row->n, {variant->operand[0], variant->operand[1]}},
                    text);
    tlmi_print_file("encoded_mma/kernel.cu", text);
}

const tlmi_kernel_family tlmi_encoded_mma_family = {
    .name = "encoded-mma",
    .architectures = SM90,
    .features = GPU_FEATURES & ~(FEATURE_BLOCK_SCALES | FEATURE_PACKED_B),
    .operand_types = WIDE_FLOATS,
    .claims = tlmi_claims_16_bit_mma,
    .offers = offers,
    .rank = tlmi_rank_first,
    .order = order,
    .schedule = schedule,
    .explain = tlmi_print_tiles,
    .print_source = print_source,
};
