/* The course of a diagnosis. */
#include "diagnose/diagnose.h"

#include <stdlib.h>

/* The best candidate, unless it says little more about D than the plain one does. */
static const tlmi_candidate *choose_judge(const tlmi_inquiry *self) {
    const tlmi_candidate *best = &self->ranking.list.at[0], *plain = &self->ranking.plain;
    int elements = self->evidence.elements;
    return 2 * best->admitted < elements && plain->cost - best->cost < elements ? plain : best;
}

/* Noise of an unknown order can hide a fault, which then explains D far better. */
static tlm_status look_behind_noise(tlmi_inquiry *self) {
    if (tlmi_sums_of(&self->judge) <= SUMS_IN_PLANES || self->judge.strict || self->judge.exact)
        return TLM_OK;
    TRY(tlmi_print_faults(&self->evidence, &self->ranking.plain, &self->judge, &self->hints));
    if (self->hints.length)
        self->judge = self->ranking.plain;
    return TLM_OK;
}

static tlm_status judge_all(tlmi_inquiry *self, tlmi_tolerance tolerance) {
    self->judge = *choose_judge(self);
    TRY(look_behind_noise(self));
    /* The tolerance and the largest error are against the product of the operands as stored. */
    bool as_stored =
        self->judge.reading.how == READ_AS_STORED && !tlmi_is_detour(&self->judge.detour);
    tlmi_candidate lenient = self->ranking.plain;
    lenient.noise = INFINITY;
    TRY(tlmi_run_survey(&self->evidence, as_stored ? &self->judge : &lenient, tolerance,
                        &self->survey));
    self->atol = self->survey.atol;
    self->largest_error = self->survey.largest_error;
    return as_stored ? TLM_OK
                     : tlmi_run_survey(&self->evidence, &self->judge, tolerance, &self->survey);
}

/* The first sample may have missed what sets the wrong elements apart, such as subnormals. */
static tlm_status look_again(tlmi_inquiry *self) {
    tlmi_case *evidence = &self->evidence;
    tlmi_take_sample(evidence, self->survey.wrong);
    tlmi_rank(evidence, &self->ranking);
    const tlmi_candidate *best = &self->ranking.list.at[0];
    if (best->admitted == evidence->elements) {
        tlmi_candidate first = self->judge;
        int64_t wrong = self->survey.wrong_count;
        TRY(tlmi_run_survey(evidence, best, (tlmi_tolerance){0}, &self->survey));
        if (self->survey.wrong_count <= wrong)
            self->judge = *best;
        else
            TRY(tlmi_run_survey(evidence, &first, (tlmi_tolerance){0}, &self->survey));
    }
    return TLM_OK;
}

static tlm_status inquire(tlmi_inquiry *self, const tlm_policy *policy, const tlmi_target *target,
                          int64_t elements) {
    tlmi_case *evidence = &self->evidence;
    tlmi_expected *expected = self->ranking.expected[0];
    tlmi_tolerance tolerance = {0};
    tlmi_take_sample(evidence, NULL);
    tlmi_expect_sample(evidence, evidence->plan, evidence->call, (tlmi_reading){0},
                       &(tlmi_detour){0}, evidence->benches, expected);
    TRY(tlmi_find_tolerance(evidence, policy, target, expected, &self->ranking.list, &tolerance));
    tlmi_rank(evidence, &self->ranking);
    TRY(judge_all(self, tolerance));
    if (self->survey.wrong_count && !self->hints.length && evidence->elements < elements)
        TRY(look_again(self));
    self->replayed =
        self->survey.wrong_count ? evidence->elements : tlmi_confirm(evidence, &self->ranking.list);
    if (!self->survey.wrong_count || self->hints.length)
        return TLM_OK;
    tlmi_expect_sample(evidence, evidence->plan, evidence->call, self->judge.reading,
                       &self->judge.detour, evidence->benches, expected);
    self->judge.expected = expected;
    return tlmi_print_faults(evidence, &self->judge, NULL, &self->hints);
}

tlm_status tlmi_diagnose(const tlmi_problem *problem, int64_t rows, const tlm_policy *policy,
                         const tlmi_target *target, const tlm_arguments *arguments,
                         const tlmi_workers *workers, tlm_diagnosis **diagnosis) {
    tlm_plan plan = {.problem = *problem, .policy = {.batch_invariant = TLM_ON}};
    tlmi_call call;
    TRY(tlmi_target_parse("generic", &plan.target));
    TRY(tlmi_choose_arithmetic(&plan));
    TRY(tlmi_call_settle(&plan, arguments, CALL_READS_D, &call));
    int64_t elements = problem->batches * problem->extent[0] * problem->extent[1];
    tlmi_inquiry *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->evidence.plan = &plan;
    self->evidence.call = &call;
    self->evidence.workers = workers;
    self->evidence.benches =
        aligned_alloc(_Alignof(tlmi_bench), (size_t)workers->threads * sizeof(tlmi_bench));
    self->survey.wrong = malloc((size_t)elements + 1);
    self->survey.worst_index = -1;
    self->judge = tlmi_plain_candidate(&self->evidence);
    tlm_status status = !self->evidence.benches || !self->survey.wrong ? FAIL_NO_MEMORY()
                        : elements ? inquire(self, policy, target, elements)
                                   : TLM_OK;
    if (status == TLM_OK)
        status = tlmi_write_verdict(self, rows, diagnosis);
    free(self->hints.bytes);
    free(self->survey.wrong);
    free(self->evidence.benches);
    free(self);
    return status;
}
