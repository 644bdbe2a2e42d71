/* What one run reads, given its alpha and beta. Every consumer starts from this. */
#include <inttypes.h>
#include <string.h>

#include "plan/pieces.h"
#include "plan/quantized_a.h"
#include "problem/packed.h"

static bool is_d_itself(const tlm_plan *plan, const tlmi_call *call) {
    const tlmi_view *c = &plan->problem.view[VIEW_C], *d = &plan->problem.view[VIEW_D];
    return call->data[VIEW_C] == call->d && !memcmp(c->stride, d->stride, sizeof c->stride) &&
           !memcmp(c->batch_stride, d->batch_stride, sizeof c->batch_stride);
}

static tlm_status check_pointer(const tlm_plan *plan, const tlmi_call *call, tlmi_view_id id,
                                const char *name, tlmi_call_use use) {
    const tlmi_view *view = &plan->problem.view[id];
    int alignment = use == CALL_RUNS ? view->alignment : tlmi_bytes(view->type);
    if (!call->data[id])
        return FAIL(TLM_INVALID, "the pointer to %s is null", name);
    if ((uintptr_t)call->data[id] & (uintptr_t)(alignment - 1))
        return FAIL(TLM_INVALID, "the pointer to %s is not a multiple of %d bytes", name,
                    alignment);
    if (id == VIEW_D || (id == VIEW_B && plan->problem.packed) || use == CALL_WITHOUT_D ||
        (id == VIEW_C && use != CALL_READS_D && is_d_itself(plan, call)))
        return TLM_OK;
    if (tlmi_may_overlap(&plan->problem, id, call->data[id], VIEW_D, call->d))
        return FAIL(TLM_INVALID, "D overlaps %s%s", name,
                    id != VIEW_C          ? ""
                    : use == CALL_READS_D ? ", whose values from before the run are needed"
                                          : " without being the same array");
    return TLM_OK;
}

static double rounded_factor(const tlm_plan *plan, double value) {
    return value == 0 || value == 1 ? value : tlmi_round(plan->arithmetic.factor, value);
}

tlm_status tlmi_check_packed(const tlmi_problem *problem, const tlm_arguments *arguments) {
    const tlm_packed *packed = arguments->packed_b;
    if (!packed || !problem->packed)
        return FAIL(TLM_REFUSED, "the plan is for a %s B, but the arguments have %s packed_b",
                    packed ? "plain" : "packed", packed ? "a" : "no");
    if (arguments->b || (packed->scales && arguments->scale_b))
        return FAIL(TLM_INVALID, "the arguments have %s, and a packed B that holds its own",
                    arguments->b ? "b" : "scale_b");
    if (!tlmi_packed_fits(packed, problem))
        return FAIL(TLM_REFUSED,
                    "the packed B is %" PRId64 "x%" PRId64
                    " %s, and does not fit a plan for %" PRId64 "x%" PRId64 " %s",
                    packed->k, packed->n, tlmi_name(packed->view.type), problem->k,
                    problem->extent[1], tlmi_name(problem->view[VIEW_B].type));
    if (packed->scales
            ? memcmp(&packed->scale_view, &problem->view[VIEW_SCALE_B], sizeof(tlmi_view)) != 0
            : problem->view[VIEW_SCALE_B].type && !arguments->scale_b)
        return FAIL(TLM_REFUSED, "the packed B does not have the scales that the plan is for");
    return TLM_OK;
}

static tlm_status take_packed(const tlm_plan *plan, const tlm_arguments *given, tlmi_call_use use,
                              tlmi_call *call) {
    TRY(tlmi_check_packed(&plan->problem, given));
    if (use != CALL_RUNS)
        return FAIL(TLM_REFUSED, "this call cannot read a packed B; see tlm_unpack");
    call->data[VIEW_B] = given->packed_b->elements;
    if (given->packed_b->scales)
        call->data[VIEW_SCALE_B] = given->packed_b->scales;
    return TLM_OK;
}

/* `up` and its scales are held to what B and its scales are. */
static tlm_status take_up(const tlm_plan *plan, const tlm_arguments *given, tlmi_call_use use,
                          tlmi_call *call) {
    if (!plan->problem.gated && (given->up || given->scale_up || given->packed_up))
        return FAIL(TLM_INVALID, "the arguments have up, but the problem does not describe it");
    if (!plan->problem.gated || !call->k)
        return TLM_OK;
    tlmi_call own = *call;
    const tlm_arguments as_b = {
        .b = given->up, .scale_b = given->scale_up, .packed_b = given->packed_up};
    own.data[VIEW_B] = given->up;
    own.data[VIEW_SCALE_B] = given->scale_up;
    if (plan->problem.packed || given->packed_up)
        TRY(take_packed(plan, &as_b, use, &own));
    TRY(check_pointer(plan, &own, VIEW_B, "up", use));
    if (plan->problem.view[VIEW_SCALE_B].type)
        TRY(check_pointer(plan, &own, VIEW_SCALE_B, "scale_up", use));
    else if (given->scale_up)
        return FAIL(TLM_INVALID,
                    "the arguments have scale_up, but the problem does not describe it");
    call->up = own.data[VIEW_B];
    call->scale_up = own.data[VIEW_SCALE_B];
    return TLM_OK;
}

/* A GPU's offsets may be in its own memory, so their values are left to its kernels. */
static tlm_status check_offsets(const tlm_plan *plan, const tlmi_call *call, tlmi_call_use use) {
    const tlmi_problem *problem = &plan->problem;
    const uintptr_t start = (uintptr_t)call->offsets;
    if (!problem->grouping)
        return start
                   ? FAIL(TLM_INVALID, "the arguments have offsets, but the problem has no groups")
                   : TLM_OK;
    if (!start || start % (uintptr_t)problem->offset_bytes)
        return FAIL(TLM_INVALID, "the pointer to the offsets is null or misaligned");
    tlmi_problem with_offsets = *problem;
    with_offsets.view[VIEW_BIAS] =
        (tlmi_view){.type = problem->offset_bytes == 8 ? TLM_F64 : TLM_I32, .batch_stride = {1}};
    if (use != CALL_WITHOUT_D &&
        tlmi_may_overlap(&with_offsets, VIEW_BIAS, call->offsets, VIEW_D, call->d))
        return FAIL(TLM_INVALID, "D overlaps the offsets");
    return plan->target.family == TLM_FAMILY_CPU ? tlmi_check_offsets(problem, call) : TLM_OK;
}

static tlm_status settle(const tlm_plan *plan, const tlm_arguments *arguments, tlmi_call_use use,
                         tlmi_call *call) {
    const tlmi_problem *problem = &plan->problem;
    tlm_arguments given;
    TRY(tlmi_import("the arguments", &given, sizeof given, arguments));
    bool product = problem->k && given.alpha != 0;
    *call = (tlmi_call){.data = {given.a, given.b, given.scale_a, given.scale_b, given.c,
                                 given.bias, given.d, given.up_bias},
                        .offsets = given.offsets,
                        .d = given.d,
                        .k = product ? problem->k : 0,
                        .alpha = product ? rounded_factor(plan, given.alpha) : 1,
                        .beta = rounded_factor(plan, given.beta),
                        .stream = given.stream,
                        .workspace = given.workspace,
                        .workspace_size = given.workspace_size};
    call->stays_integer = plan->arithmetic.may_stay_integer && call->alpha == 1 &&
                          (call->beta == 0 || call->beta == 1);
    if (tlmi_is_empty(problem))
        return TLM_OK;
    if (call->beta != 0 && !problem->view[VIEW_C].type)
        return FAIL(TLM_INVALID, "beta is %g, but the problem has no C", given.beta);
    if (product && (problem->packed || given.packed_b))
        TRY(take_packed(plan, &given, use, call));
    for (int id = VIEW_COUNT - 1; id >= 0; id--) {
        bool used = id < VIEW_C    ? product
                    : id == VIEW_C ? call->beta != 0
                                   : id != VIEW_D || use != CALL_WITHOUT_D;
        if (!used)
            call->data[id] = NULL;
        else if (problem->view[id].type)
            TRY(check_pointer(plan, call, (tlmi_view_id)id, tlmi_view_names[id], use));
        else if (call->data[id])
            return FAIL(TLM_INVALID, "the arguments have %s, but the problem does not describe it",
                        tlmi_view_names[id]);
    }
    TRY(take_up(plan, &given, use, call));
    return check_offsets(plan, call, use);
}

/* The arguments are those of the caller's own problem. */
__attribute__((noinline)) static tlm_status settle_unquantized(const tlm_plan *plan,
                                                               const tlm_arguments *arguments,
                                                               tlmi_call_use use, tlmi_call *call) {
    tlm_plan given = *plan;
    given.problem = tlmi_given_problem(plan);
    TRY(settle(&given, arguments, use, call));
    call->given_a = call->data[VIEW_A];
    return TLM_OK;
}

tlm_status tlmi_call_settle(const tlm_plan *plan, const tlm_arguments *arguments, tlmi_call_use use,
                            tlmi_call *call) {
    return (tlmi_quantizes_first(plan) ? settle_unquantized : settle)(plan, arguments, use, call);
}
