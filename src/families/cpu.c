#include "families/cpu.h"

#include <inttypes.h>

/* Columns fill the lanes, and the right operand is fetched ahead, so a few columns serve better as
 * rows, where K is long enough to outweigh the scattering of D's stores. */
bool tlmi_cpu_transposes(const tlmi_problem *problem) {
    bool transposed = tlmi_prefers_transposed(problem);
    int64_t rows = problem->extent[transposed], columns = problem->extent[!transposed];
    bool streams = columns <= 4L * PANEL_COLUMNS && rows > 16 * columns &&
                   problem->k >= max64(256, 10 * columns);
    return !problem->packed && !tlmi_is_encoded(problem, VIEW_B) && !tlmi_groups_rows(problem) &&
           transposed != (streams || (columns <= CPU_FEW_ROWS && rows > 2 * columns));
}

bool tlmi_is_gemv(const tlmi_problem *problem, int64_t most_rows) {
    enum { FEWEST_WEIGHTS = 1 << 13 };
    const int transposed = tlmi_cpu_transposes(problem);
    return tlmi_planned_extent(problem, transposed) <= most_rows && !problem->packed &&
           (double)problem->k * (double)problem->extent[!transposed] >= FEWEST_WEIGHTS;
}

bool tlmi_runs_along_columns(const tlmi_problem *problem, int side) {
    const tlmi_view *view = &problem->view[side];
    return !problem->packed && view->stride[OUTER] == 1 && view->stride[DEPTH] != 1 &&
           tlmi_formats[view->type].bits >= 8;
}

tlmi_claim tlmi_cpu_claims(const tlmi_instruction *instruction, const tlmi_target *target) {
    (void)target;
    return tlmi_kernel_for(instruction) ? CLAIM_ISSUES : CLAIM_NONE;
}

const char *tlmi_microkernel_name(const tlm_plan *plan) {
    return tlmi_microkernel_of(plan)->name;
}

tlm_status tlmi_begin_cpu_schedule(tlm_plan *plan) {
    tlmi_schedule *schedule = &plan->schedule;
    schedule->transposed = tlmi_cpu_transposes(&plan->problem);
    if (!tlmi_has_scaling(&plan->arithmetic, SCALING_SEGMENT))
        schedule->cpu.promotion = plan->arithmetic.promotion;
    return tlmi_add_pass(&schedule->passes,
                         (tlmi_pass){.kind = PASS_PRODUCT,
                                     .when = WITH_PRODUCT | WITHOUT_PRODUCT,
                                     .reads = BUFFER_BIT(VIEW_A) | BUFFER_BIT(VIEW_B),
                                     .writes = BUFFER_BIT(VIEW_D)});
}

void tlmi_print_cpu_blocks(const tlm_plan *plan, tlmi_text *text) {
    const tlmi_cpu_schedule *blocks = &plan->schedule.cpu;
    const char *right = tlmi_view_names[!plan->schedule.transposed];
    if (plan->schedule.transposed)
        tlmi_print(text, "\n%s, so the transposed product is computed",
                   tlmi_prefers_transposed(&plan->problem) ? "D is column-major"
                                                           : "D has few columns");
    tlmi_print(text, "\n%s is read %s, in blocks of %" PRId64 " by %" PRId64 " values of K", right,
               plan->problem.packed                      ? "packed"
               : tlmi_is_encoded(&plan->problem, VIEW_B) ? "encoded"
                                                         : "plain",
               blocks->columns, blocks->depth);
}
