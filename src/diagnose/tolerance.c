/* What a policy's plans may be off by on these inputs, from their replays on the sample. */
#include "diagnose/diagnose.h"

/* Times the largest error in the sample, for the elements outside it and for other orders of k. */
#define MARGIN 3.0

typedef struct {
    const tlmi_case *evidence;
    tlmi_candidates *list;
} measurer;

static bool flushes(const tlmi_candidate *candidate) {
    return tlmi_flushes(&candidate->arithmetic.model, candidate->arithmetic.operand[0]);
}

static void measure(void *job, int64_t index, int worker) {
    const measurer *self = job;
    tlmi_candidate *candidate = &self->list->at[index];
    tlmi_bench *bench = &self->evidence->benches[worker];
    tlmi_replay_sample(self->evidence, candidate, bench, bench->values[0]);
    candidate->noise = 0;
    for (int at = 0; at < self->evidence->elements; at++) {
        const tlmi_expected *expected = &candidate->expected[at];
        double error = fabs(bench->values[0][at] - expected->value);
        if (flushes(candidate))
            error -= expected->lost + 3 * 0x1p-126 * (double)self->evidence->call->k;
        if (isfinite(error / expected->scale))
            candidate->noise = fmax(candidate->noise, error / expected->scale);
    }
}

tlm_status tlmi_find_tolerance(const tlmi_case *self, const tlm_policy *policy,
                               const tlmi_target *target, const tlmi_expected *expected,
                               tlmi_candidates *list, tlmi_tolerance *tolerance) {
    tlmi_candidate plain = tlmi_plain_candidate(self);
    plain.expected = expected;
    list->count = 0;
    tlm_status status = target ? tlmi_add_plan(self, &plain, policy, target, 0, list) : TLM_OK;
    for (int index = 0; !target && tlmi_target_at(index); index++)
        status = tlmi_add_plan(self, &plain, policy, tlmi_target_at(index), 0, list);
    if (!list->count)
        return status;
    tlmi_share(self->workers, list->count, measure, &(measurer){self, list});
    *tolerance = (tlmi_tolerance){0};
    for (int i = 0; i < list->count; i++) {
        tolerance->noise = fmax(tolerance->noise, MARGIN * list->at[i].noise);
        tolerance->flushes |= flushes(&list->at[i]);
    }
    return TLM_OK;
}
