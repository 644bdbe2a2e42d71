/* When a CPU reads the right operand as it lies, which a few rows need if only memory is to limit
 * them. Along K, each lane of a vector then has a chain of sums of its own. */
#include "plan/plan.h"

enum { SHORTEST = 128, LONGEST_ROW = 4 << 20 /* bytes */, FEWEST_WEIGHTS = 1 << 13 };

/* Columns fill the lanes, and the right operand is fetched ahead, so a few columns serve better as
 * rows, where K is long enough to outweigh the scattering of D's stores. */
bool tlmi_cpu_transposes(const tlmi_problem *problem) {
    bool transposed = tlmi_prefers_transposed(problem);
    int64_t rows = problem->extent[transposed], columns = problem->extent[!transposed];
    bool streams = columns <= 4L * PANEL_COLUMNS && rows > 16 * columns &&
                   problem->k >= max64(256, 10 * columns);
    return !problem->packed &&
           transposed != (streams || (columns <= CPU_FEW_ROWS && rows > 2 * columns));
}

int64_t tlmi_common_segment(const tlm_plan *plan) {
    int64_t length[2] = {0, 0};
    for (int side = 0; side < 2; side++)
        if (plan->arithmetic.scaling[side] == SCALING_SEGMENT)
            length[side] = plan->problem.view[VIEW_SCALE_A + side].block[DEPTH];
    int64_t longest = max64(length[0], length[1]);
    int64_t segment = length[0] && length[1] ? min64(length[0], length[1]) : longest;
    return plan->arithmetic.total == TLM_F32 && segment && longest % segment == 0 ? segment : 0;
}

static bool has_runs_of_bytes(const tlmi_problem *problem, const tlmi_view *view) {
    int64_t strides = view->stride[OUTER];
    for (int axis = 0; axis < problem->batch_rank; axis++)
        strides |= view->batch_stride[axis];
    return view->stride[DEPTH] == 1 && (view->type != TLM_E2M1X2 || !(strides & 1));
}

/* Whether the right operand alone has MX scales, and each chain meets just one in a round. */
static bool scales_each_chain(const tlm_plan *plan, tlmi_word_kind word, int64_t round) {
    const int side = !tlmi_cpu_transposes(&plan->problem);
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const tlmi_view *scale = &plan->problem.view[VIEW_SCALE_A + side];
    return arithmetic->accumulator == TLM_F32 && arithmetic->scaling[side] == SCALING_SEGMENT &&
           arithmetic->scaling[!side] != SCALING_SEGMENT && scale->type == TLM_E8M0 &&
           scale->block[OUTER] == 1 && scale->block[DEPTH] == MX_BLOCK &&
           (tlmi_widens_in_order(plan->problem.view[side].type, word) ? round == MX_BLOCK
                                                                      : round >= MX_BLOCK) &&
           tlmi_formats[plan->problem.view[side].type].bits <= 8;
}

static const tlmi_kernel_row *kernel_of(const tlm_plan *plan) {
    return &tlmi_kernels[tlmi_kernel_for(tlmi_plan_instruction(plan), &plan->target)];
}

static bool has_few_rows_against_plain(const tlmi_problem *problem, int64_t most) {
    const int transposed = tlmi_cpu_transposes(problem);
    return problem->extent[transposed] <= most && !problem->packed &&
           (double)problem->k * (double)problem->extent[!transposed] >= FEWEST_WEIGHTS;
}

/* Past two rows, floats take more vector instructions than the copy does. */
bool tlmi_spares_matrix_unit(const tlm_plan *plan) {
    const bool integer = plan->arithmetic.accumulator == TLM_I32;
    return !plan->policy.require_matrix_unit && !plan->policy.batch_invariant &&
           has_few_rows_against_plain(&plan->problem, integer ? CPU_FEW_ROWS : 2);
}

bool tlmi_reads_runs(const tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_kernel_row *kernel = kernel_of(plan);
    const tlm_type right = problem->view[!tlmi_cpu_transposes(problem)].type;
    return kernel->traits & DOTS && has_few_rows_against_plain(problem, CPU_FEW_ROWS) &&
           problem->k <= LONGEST_ROW / tlmi_word_bytes(kernel->word) &&
           (kernel->traits & DECODES || tlmi_is_word(right, kernel->word));
}

int64_t tlmi_dot_round(const tlm_plan *plan) {
    if (!tlmi_reads_runs(plan))
        return 0;
    const tlmi_problem *problem = &plan->problem;
    const tlmi_instruction *instruction = tlmi_plan_instruction(plan);
    const tlmi_kernel_row *kernel = kernel_of(plan);
    const int transposed = tlmi_cpu_transposes(problem);
    const tlmi_view *right = &problem->view[!transposed];
    const int64_t round = (int64_t)instruction->n * tlmi_word_bytes(kernel->word) * 8 /
                          tlmi_formats[right->type].bits;
    const int64_t segment = tlmi_common_segment(plan);
    const bool repays_its_end =
        problem->k >= SHORTEST || (problem->extent[transposed] <= 2 && problem->k % round == 0);
    bool suits = has_runs_of_bytes(problem, right) && repays_its_end &&
                 (!plan->arithmetic.total || scales_each_chain(plan, kernel->word, round) ||
                  (segment && segment % round == 0 && segment % 16 == 0));
    return suits ? round : 0;
}

/* Integer sums are exact, so their order is only a matter of the schedule. */
void tlmi_choose_chains(tlm_plan *plan) {
    tlmi_arithmetic *arithmetic = &plan->arithmetic;
    int64_t round = plan->policy.batch_invariant || arithmetic->accumulator == TLM_I32
                        ? 0
                        : tlmi_dot_round(plan);
    arithmetic->chains = round ? tlmi_plan_instruction(plan)->n : 0;
    if (!round)
        return;
    const tlmi_word_kind word = kernel_of(plan)->word;
    const tlm_type right = plan->problem.view[!tlmi_cpu_transposes(&plan->problem)].type;
    arithmetic->chain_depth =
        tlmi_widens_in_order(right, word) ? 1 : (int)round / arithmetic->chains;
    arithmetic->chain_span = scales_each_chain(plan, word, round) ? (int)round : 0;
}
