/* Where K is cut. The error of one chain of sums grows with its length, and a chain of ones stops
 * at 2^24, so a long K is summed on two more levels: segments in a part, and then the parts. */
#include "plan/plan.h"

enum {
    /* A CPU's segment is so many instructions, and its part so many segments. */
    CPU_STEPS = 128,
    CPU_SEGMENTS = 64,
    CPU_UNIT_STEPS = 1024, /* the fewest instructions in a matrix unit's part */
    CPU_LARGE = 128,       /* rows and columns */
    SHORT_BLOCK = 1024,    /* of scales, whose segments need no other cut */
    LONGEST_COMMON = 8192,

    GPU_SEGMENT = 2048,
    GPU_PART = 131072,
    GPU_LARGE_PART = 524288, /* for a large D, whose parts pass through memory */

    INTEGER_SEGMENT = 32768, /* no sum of this many products of bytes overflows i32 */
    GRAIN = 4096             /* whole stages of every kernel */
};

/* The shortest block of the scales that multiply segments, or all of K. */
static int64_t shortest_block(const tlm_plan *plan) {
    int64_t length = plan->problem.k;
    for (int side = 0; side < 2; side++)
        if (plan->arithmetic.scaling[side] == SCALING_SEGMENT)
            length = min64(length, plan->problem.view[VIEW_SCALE_A + side].block[DEPTH]);
    return length;
}

static bool is_block_scaled(const tlm_plan *plan) {
    return tlmi_has_scaling(&plan->arithmetic, SCALING_SEGMENT);
}

int64_t tlmi_common_segment(const tlm_plan *plan) {
    int64_t length[2] = {0, 0};
    for (int side = 0; side < 2; side++)
        if (plan->arithmetic.scaling[side] == SCALING_SEGMENT)
            length[side] = plan->problem.view[VIEW_SCALE_A + side].block[DEPTH];
    int64_t longest = max64(length[0], length[1]);
    int64_t segment = length[0] && length[1] ? min64(length[0], length[1]) : longest;
    bool are_alike = segment && segment <= LONGEST_COMMON && longest % segment == 0;
    return plan->arithmetic.total == TLM_F32 && are_alike ? segment : 0;
}

static void promote(tlm_plan *plan, int64_t length) {
    if (length < shortest_block(plan))
        plan->arithmetic.promotion = length;
}

static void split(tlm_plan *plan, int64_t length) {
    if (length < plan->problem.k)
        plan->arithmetic.part_length = length;
}

/* The most products of 8-bit integers whose sum always fits in i32. */
static int64_t longest_integer_sum(const tlm_plan *plan) {
    int64_t largest = 1;
    for (int side = 0; side < 2; side++)
        largest *= plan->problem.view[side].type == TLM_U8 ? 255 : 128;
    return INT32_MAX / largest / GRAIN * GRAIN;
}

/* Keeps integer sums inside i32. False if K needs no other cut: its sum is exact, or the policy
 * asks for a narrow sum, which gets one chain. */
static bool cut_integers(tlm_plan *plan) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const bool is_integer = arithmetic->accumulator == TLM_I32;
    if (tlmi_sums_exactly(arithmetic)) {
        split(plan, longest_integer_sum(plan));
        return false;
    }
    if (is_integer)
        promote(plan, INTEGER_SEGMENT);
    return tlmi_formats[is_integer ? arithmetic->total : arithmetic->accumulator].bits >= 32;
}

/* A large product's segment is a whole cache block, at whose end the sums go to memory anyway. */
static int64_t cpu_steps(const tlm_plan *plan) {
    const int64_t *extent = plan->problem.extent;
    const bool is_large = min64(extent[0], extent[1]) >= CPU_LARGE;
    return CPU_STEPS * (is_large ? 2 : max64(plan->arithmetic.lane_sums, 1));
}

/* A matrix unit has only parts: its sums are slow to reach from outside, and it rounds less often.
 */
void tlmi_cut_for_cpu(tlm_plan *plan) {
    if (!cut_integers(plan))
        return;
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const tlmi_instruction *instruction = tlmi_plan_instruction(plan);
    const int64_t steps = cpu_steps(plan);
    if (arithmetic->accumulator != TLM_I32 && !tlmi_is_matrix_unit(instruction) &&
        (!is_block_scaled(plan) || (!arithmetic->lane_sums && shortest_block(plan) > SHORT_BLOCK)))
        promote(plan, steps * instruction->k);
    const int64_t least = tlmi_is_matrix_unit(instruction) ? CPU_UNIT_STEPS * instruction->k : 0;
    split(plan, round_up(max64(CPU_SEGMENTS * max64(steps, arithmetic->promotion), least),
                         CPU_SEGMENTS * max64(tlmi_common_segment(plan), 1)));
}

/* No more parts are made than a part had segments, so no chain of sums grows longer. */
void tlmi_shorten_cpu_parts(tlm_plan *plan, int parts) {
    const int64_t length = round_up(divide_up(plan->problem.k, min64(parts, CPU_SEGMENTS)),
                                    plan->arithmetic.promotion);
    if (length < tlmi_part_end(plan, 0))
        split(plan, length);
}

/* Whether D occupies the whole GPU with the widest tiles. */
static bool is_large_on_gpu(const tlm_plan *plan) {
    enum { WIDEST_TILE = 120 * 256 /* a little less, since D need not fill every one */ };
    const tlmi_problem *problem = &plan->problem;
    return (double)problem->extent[0] * (double)problem->extent[1] *
               (double)tlmi_batches_of_d(problem) >=
           (double)plan->target.multiprocessors * WIDEST_TILE;
}

/* Segments serve only where D's type is fine enough to show the gain. Their totals cost a matrix
 * unit's kernel its widest tiles, so a large D goes without, as it does in cuBLAS. 0 means none. */
static int64_t gpu_segment(const tlm_plan *plan) {
    const tlm_type d = plan->problem.view[VIEW_D].type;
    const int64_t length = tlmi_formats[d].bits >= 32 ? GPU_SEGMENT : d == TLM_F16 ? GPU_LONG_K : 0;
    if (plan->arithmetic.accumulator != TLM_F32 || tlmi_sums_short(&plan->arithmetic.model) ||
        (!plan->policy.batch_invariant && plan->problem.k <= GPU_LONG_K))
        return 0;
    if (!is_large_on_gpu(plan))
        return length;
    return tlmi_is_matrix_unit(tlmi_plan_instruction(plan)) ? 0 : 2 * length;
}

/* Parts run side by side, so unless their lengths must be fixed they are made equal. */
static int64_t gpu_part(const tlm_plan *plan, int64_t filling) {
    const int64_t length = filling ? filling : plan->problem.k;
    const int64_t longest = is_large_on_gpu(plan) ? GPU_LARGE_PART : GPU_PART;
    if (plan->policy.batch_invariant)
        return longest;
    return length <= longest ? length
                             : round_up(divide_up(length, divide_up(length, longest)), GRAIN);
}

void tlmi_cut_for_gpu(tlm_plan *plan, int64_t filling, bool splits_segments) {
    if (!cut_integers(plan))
        return;
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const int64_t segment = gpu_segment(plan);
    if (arithmetic->in_planes || (!arithmetic->promotion && !is_block_scaled(plan)))
        split(plan, gpu_part(plan, filling));
    else if (splits_segments)
        split(plan, GPU_PART);
    if (arithmetic->promotion)
        return;
    if (is_block_scaled(plan))
        promote(plan, segment ? segment : GPU_PART);
    else if (segment && (!arithmetic->part_length || segment < arithmetic->part_length))
        promote(plan, segment);
}

void tlmi_force_parts(tlm_plan *plan, int64_t length) {
    tlmi_arithmetic *arithmetic = &plan->arithmetic;
    if (arithmetic->accumulator != TLM_F32)
        return;
    arithmetic->part_length = 0;
    split(plan, length);
    const bool is_cut = arithmetic->part_length || arithmetic->promotion || is_block_scaled(plan);
    arithmetic->total = is_cut ? TLM_F32 : TLM_TYPE_NONE;
}

int64_t tlmi_part_end(const tlm_plan *plan, int64_t k) {
    const int64_t length = plan->arithmetic.part_length;
    return length ? min64(plan->problem.k, round_up(k + 1, length)) : plan->problem.k;
}

int64_t tlmi_segment_end(const tlm_plan *plan, int64_t k) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const int64_t within = arithmetic->part_length ? k % arithmetic->part_length : k;
    int64_t end = tlmi_part_end(plan, k);
    if (arithmetic->promotion)
        end = min64(end, k - within + round_up(within + 1, arithmetic->promotion));
    for (int side = 0; side < 2; side++)
        if (arithmetic->scaling[side] == SCALING_SEGMENT)
            end = min64(end, round_up(k + 1, plan->problem.view[VIEW_SCALE_A + side].block[DEPTH]));
    return end;
}
