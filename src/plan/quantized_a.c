#include "plan/quantized_a.h"

enum {
    SCALE_BLOCK = 128, /* along K, where B's scales have such blocks too */
    LINE = 128,        /* bytes, of which each row of codes is whole ones */
    FEWEST_ROWS = 17   /* on a GPU, fewer wait for the weights whatever their type */
};

/* None, unless the policy names the kind of type that B has. */
static tlm_type code_type(const tlm_plan *plan) {
    const tlm_type b = plan->problem.view[VIEW_B].type;
    if (plan->policy.quantize_a == TLM_TO_INT8)
        return tlmi_is_integer(b) ? TLM_I8 : TLM_TYPE_NONE;
    if (plan->policy.quantize_a != TLM_TO_FP8 || tlmi_is_integer(b) || tlmi_formats[b].bits > 8)
        return TLM_TYPE_NONE;
    return tlmi_formats[b].kind == KIND_FNUZ ? TLM_E4M3FNUZ : TLM_E4M3;
}

static bool may_quantize(const tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    const tlm_type a = problem->view[VIEW_A].type;
    const bool is_on_gpu = plan->target.family != TLM_FAMILY_CPU;
    return code_type(plan) && (a == TLM_F32 || a == TLM_F16 || a == TLM_BF16) &&
           !problem->view[VIEW_SCALE_A].type && problem->grouping != TLM_GROUPS_OF_K &&
           plan->arithmetic.epilogue == TLM_F32 && !plan->arithmetic.fixed_bits && problem->k &&
           !tlmi_is_empty(problem) &&
           (!is_on_gpu || plan->policy.batch_invariant || tlmi_mean_rows(problem) >= FEWEST_ROWS);
}

/* A dense array with A's rows and batches, and one element for each `block` values of K. */
static tlmi_view dense_view(const tlmi_problem *problem, tlm_type type, int64_t block,
                            int64_t unit) {
    const int64_t length = divide_up(problem->k, block), pitch = round_up(length, unit);
    tlmi_view view = {type,
                      WORKSPACE_ALIGNMENT,
                      {problem->extent[0] > 1 ? pitch : 0, length > 1},
                      {1, min64(block, problem->k)}};
    int64_t elements = pitch * problem->extent[0];
    for (int axis = 0; axis < problem->batch_rank; axis++)
        if (problem->view[VIEW_A].batch_stride[axis]) {
            view.batch_stride[axis] = elements;
            elements *= problem->batch_extent[axis];
        }
    return view;
}

void tlmi_try_quantized_a(tlm_plan *plan) {
    if (!may_quantize(plan))
        return;
    const tlmi_problem *given = &plan->problem;
    const int64_t of_b = given->view[VIEW_SCALE_B].block[DEPTH];
    const bool in_blocks = of_b && of_b < given->k && of_b % SCALE_BLOCK == 0;
    tlm_plan other = *plan;
    other.given_a = given->view[VIEW_A];
    other.problem.view[VIEW_A] = dense_view(given, code_type(plan), 1, LINE);
    other.problem.view[VIEW_SCALE_A] =
        dense_view(given, TLM_F32, in_blocks ? SCALE_BLOCK : given->k, 1);
    if (tlmi_choose_arithmetic(&other) != TLM_OK)
        return;
    const bool is_read_so = other.arithmetic.operand[VIEW_A] == code_type(plan) ||
                            other.arithmetic.accumulator == TLM_I32;
    if (is_read_so && tlmi_rate(tlmi_plan_instruction(&other), &plan->target) >
                          tlmi_rate(tlmi_plan_instruction(plan), &plan->target))
        *plan = other;
}

tlmi_problem tlmi_given_problem(const tlm_plan *plan) {
    tlmi_problem problem = plan->problem;
    if (tlmi_quantizes_first(plan)) {
        problem.view[VIEW_A] = plan->given_a;
        problem.view[VIEW_SCALE_A] = (tlmi_view){0};
    }
    return problem;
}

int64_t tlmi_quantized_a_bytes(const tlm_plan *plan, tlmi_view_id id) {
    return round_up(tlmi_bytes_reached(&plan->problem, id).high + 1, WORKSPACE_ALIGNMENT);
}

tlm_status tlmi_schedule_quantizing(tlm_plan *plan) {
    tlmi_schedule *schedule = &plan->schedule;
    tlmi_pass pass = {PASS_QUANTIZE, WITH_PRODUCT, BUFFER_BIT(VIEW_A)};
    for (int i = 0; i < 2; i++) {
        const tlmi_view_id id = i ? VIEW_SCALE_A : VIEW_A;
        TRY(tlmi_add_buffer(&schedule->passes, id, &plan->problem.view[id],
                            tlmi_quantized_a_bytes(plan, id), &schedule->quantized[i]));
        pass.writes |= BUFFER_BIT(schedule->quantized[i]);
    }
    return tlmi_add_pass(&schedule->passes, pass);
}

void tlmi_point_at_quantized_a(const tlm_plan *plan, void *workspace, tlmi_call *call) {
    const tlmi_schedule *schedule = &plan->schedule;
    for (int i = 0; i < 2; i++)
        call->data[i ? VIEW_SCALE_A : VIEW_A] = tlmi_buffer_address(
            tlmi_buffer_at(&schedule->passes, schedule->quantized[i]), workspace);
}

static void *in_batch(const tlmi_problem *problem, tlmi_view_id id, const void *data,
                      int64_t batch) {
    return data ? (char *)data +
                      tlmi_batch_offset(problem, id, batch) * tlmi_bytes(problem->view[id].type)
                : NULL;
}

bool tlmi_a_to_quantize(const tlm_plan *plan, const tlmi_call *call, int64_t batch,
                        tlmi_scaled *from, tlmi_scaled *to) {
    const tlmi_problem *problem = &plan->problem;
    for (int64_t axis = 0, rest = batch; rest; rest /= problem->batch_extent[axis++])
        if (rest % problem->batch_extent[axis] && !plan->given_a.batch_stride[axis])
            return false;
    const tlmi_problem given = tlmi_given_problem(plan);
    *from = (tlmi_scaled){{problem->extent[0], problem->k},
                          plan->given_a,
                          .elements = in_batch(&given, VIEW_A, call->given_a, batch)};
    *to = (tlmi_scaled){{problem->extent[0], problem->k},
                        problem->view[VIEW_A],
                        problem->view[VIEW_SCALE_A],
                        in_batch(problem, VIEW_A, call->data[VIEW_A], batch),
                        in_batch(problem, VIEW_SCALE_A, call->data[VIEW_SCALE_A], batch)};
    return true;
}
