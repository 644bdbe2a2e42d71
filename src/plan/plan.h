/* The plan: plain data, and the only place where numerics are decided. */
#ifndef TLMI_PLAN_H
#define TLMI_PLAN_H

#include "numerics/arithmetic.h"
#include "plan/schedule.h"
#include "policy/policy.h"

struct tlm_plan {
    tlmi_problem problem;
    tlmi_view given_a; /* if A is quantised first (quantized_a.h). Otherwise it has no type. */
    tlm_policy policy;
    tlmi_target target;
    int forced; /* 1 + the index of the only kernel family that may run it, or 0 for any */
    tlmi_arithmetic arithmetic;
    tlmi_schedule schedule;
};

tlm_status tlmi_plan_make(const tlmi_problem *problem, const tlm_policy *policy,
                          const tlmi_target *target, tlm_plan *plan);

/* For tests and tuning: makes the plan again, for the kernel family of that name, or null for any.
 */
tlm_status tlmi_plan_again(tlm_plan *plan, const char *family);

/* Has the plan's family make the schedule, with its own choice of tiling or else `forced`. */
tlm_status tlmi_schedule_plan(tlm_plan *plan, const tlmi_tiling *forced);

/* A or B as the product's pass reads it. */
static inline const tlmi_view *tlmi_loaded_view(const tlm_plan *plan, int side) {
    const tlmi_buffer *copy = tlmi_buffer_at(&plan->schedule.passes, plan->schedule.operand[side]);
    return copy ? &copy->view : &plan->problem.view[side];
}

static inline const tlmi_instruction *tlmi_plan_instruction(const tlm_plan *plan) {
    return &tlmi_instructions[plan->arithmetic.instruction];
}

/* Null on a GPU. */
static inline const tlmi_kernel_row *tlmi_microkernel_of(const tlm_plan *plan) {
    return tlmi_kernel_for(tlmi_plan_instruction(plan));
}

/* Whether a side's values reach the instruction unrounded. */
static inline bool tlmi_widens_exactly(const tlm_plan *plan, int side) {
    const tlm_type operand = plan->arithmetic.operand[side];
    return tlmi_holds(operand, plan->problem.view[side].type) ||
           plan->arithmetic.scaled_planes[side] ||
           (tlmi_is_encoded(&plan->problem, side) &&
            plan->problem.encoding.exact_in & TYPE_BIT(operand));
}

static inline tlmi_triple tlmi_plan_types(const tlm_plan *plan) {
    const tlmi_view *view = plan->problem.view;
    return (tlmi_triple){view[VIEW_A].type, view[VIEW_B].type, view[VIEW_D].type};
}

/* Fills the arithmetic from the problem, policy and target. */
tlm_status tlmi_choose_arithmetic(tlm_plan *plan);

/* The type in which segments and parts are added. */
tlm_type tlmi_total_type(const tlm_plan *plan);

/* For two arithmetics of one problem and target, whether the precision fields chose alike. */
bool tlmi_same_arithmetic(const tlmi_arithmetic *one, const tlmi_arithmetic *other);

/* Prints a line for each instruction that is faster than the plan's and was passed over. */
void tlmi_print_refusals(const tlm_plan *plan, tlmi_text *text);

/* Prints a line for each conversion and rounding, in their order. */
void tlmi_print_roundings(const tlm_plan *plan, tlmi_text *text);

tlm_status tlmi_explain(const tlm_plan *plan, tlm_explanation **explanation);

/* Up to this K, one chain of sums errs no more than cuBLAS's usually do. */
enum { GPU_LONG_K = 32768 };

/* These two set `promotion` and `part_length`, for a family's `order`. `filling` is the length of
 * the parts that would occupy a GPU which D alone leaves idle, or 0. With `splits_segments`, the
 * kernel can split a K whose segments it accumulates. */
void tlmi_cut_for_cpu(tlm_plan *plan);
void tlmi_cut_for_gpu(tlm_plan *plan, int64_t filling, bool splits_segments);

/* Cuts a CPU's K, which has segments, into about so many parts, unless it has more already. */
void tlmi_shorten_cpu_parts(tlm_plan *plan, int parts);

/* For tests and tuning: cuts a K that is summed in f32 into parts of this length instead. The plan
 * must then be scheduled again. */
void tlmi_force_parts(tlm_plan *plan, int64_t length);

/* Whether K may be split just to occupy a GPU. */
static inline bool tlmi_may_split_to_fill(const tlm_plan *plan) {
    return plan->arithmetic.accumulator == TLM_F32 && !tlmi_is_empty(&plan->problem) &&
           !plan->problem.grouping;
}

/* The length of the scales' segments, if they are short, all alike and added in f32. Otherwise 0.
 */
int64_t tlmi_common_segment(const tlm_plan *plan);

/* Where the part, or the segment, that contains `k` ends. */
int64_t tlmi_part_end(const tlm_plan *plan, int64_t k);
int64_t tlmi_segment_end(const tlm_plan *plan, int64_t k);

/* ---- One run's arguments, settled ---- */

typedef struct {
    const void *data[VIEW_COUNT]; /* null for all that this run must not read */
    const void *up, *scale_up, *offsets;
    const void *given_a; /* that is to be quantised; whoever does so sets A and scale_a */
    void *d;
    int64_t k;          /* 0 when A and B are not read */
    double alpha, beta; /* rounded; alpha is 1 when k is 0 */
    bool stays_integer;
    void *stream, *workspace;
    size_t workspace_size;
} tlmi_call;

typedef enum { CALL_RUNS, CALL_SIMULATES, CALL_READS_D, CALL_WITHOUT_D } tlmi_call_use;

/* Checks the pointers that the run needs, and that nothing it reads overlaps D. */
tlm_status tlmi_call_settle(const tlm_plan *plan, const tlm_arguments *arguments, tlmi_call_use use,
                            tlmi_call *call);

#endif
