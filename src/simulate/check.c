/* A plan's reference and bound, and the check of a result against them. */
#include <stdlib.h>

#include "simulate/reference.h"
#include "simulate/simulate.h"

typedef struct {
    _Alignas(64) tlmi_evaluation exact;
    tlm_check_report report;
    double worst_rank;
} scratch;

typedef struct {
    const tlm_plan *plan;
    const tlmi_call *call;
    tlmi_sum_error error;
    scratch *scratch;
    int64_t patches, sampled;
    double *reference, *bound; /* null when checking */
} evaluation;

/* Wrong elements outrank right ones, and then the larger share of the bound does. */
static void keep_worst(scratch *work, double rank, const tlm_check_report *candidate) {
    tlm_check_report *report = &work->report;
    report->checked += candidate->checked;
    report->wrong += candidate->wrong;
    report->largest_error = fmax(report->largest_error, candidate->largest_error);
    if (rank > work->worst_rank ||
        (rank == work->worst_rank && candidate->worst_index < report->worst_index)) {
        work->worst_rank = rank;
        report->worst_index = candidate->worst_index;
        report->worst_value = candidate->worst_value;
        report->worst_reference = candidate->worst_reference;
        report->worst_bound = candidate->worst_bound;
    }
}

static void judge(const tlm_plan *plan, tlmi_estimate estimate, double stored, int64_t index,
                  scratch *work) {
    double reference = tlmi_reference_of(plan, estimate), bound = tlmi_bound_of(plan, estimate);
    bool wrong = !tlmi_admits(plan, estimate, stored);
    double error = fabs(stored - reference);
    if (!isfinite(error))
        error = wrong ? INFINITY : 0;
    double share = error == 0 ? 0 : fmin(error / bound, 0x1p500);
    keep_worst(work, wrong ? 0x1p501 * (1 + share) : share,
               &(tlm_check_report){.checked = 1,
                                   .wrong = wrong,
                                   .largest_error = error,
                                   .worst_index = index,
                                   .worst_value = stored,
                                   .worst_reference = reference,
                                   .worst_bound = bound});
}

static void evaluate_patch(void *job, int64_t item, int worker) {
    const evaluation *self = job;
    const tlm_plan *plan = self->plan;
    scratch *work = &self->scratch[worker];
    tlmi_patch patch =
        tlmi_patch_at(plan, self->call, tlmi_sampled_patch(self->patches, self->sampled, item));
    tlmi_evaluate_patch(&patch, &self->error, &work->exact);
    for (int i = 0; i < patch.extent[0]; i++)
        for (int j = 0; j < patch.extent[1]; j++) {
            tlmi_estimate estimate =
                tlmi_estimate_of(plan, self->call, &self->error, &work->exact.element[i][j]);
            int64_t index = tlmi_patch_index(&patch, i, j);
            if (self->reference) {
                self->reference[index] = tlmi_reference_of(plan, estimate);
                self->bound[index] = tlmi_bound_of(plan, estimate);
            } else {
                judge(plan, estimate, tlmi_patch_value(&patch, VIEW_D, i, j), index, work);
            }
        }
}

static tlm_status evaluate(evaluation *job, const tlmi_workers *workers, int64_t at_least,
                           tlm_check_report *report) {
    const tlmi_problem *problem = &job->plan->problem;
    job->error = tlmi_sum_error_of(job->plan, job->call->k);
    job->sampled = job->patches = tlmi_patch_count(problem);
    int64_t elements = problem->extent[0] * problem->extent[1] * problem->batches;
    if (at_least && at_least < elements)
        job->sampled = min64(job->patches, divide_up(at_least, elements / job->patches));
    job->scratch = aligned_alloc(_Alignof(scratch), (size_t)workers->threads * sizeof(scratch));
    if (!job->scratch)
        return FAIL_NO_MEMORY();
    for (int worker = 0; worker < workers->threads; worker++) {
        job->scratch[worker].report = (tlm_check_report){.worst_index = -1};
        job->scratch[worker].worst_rank = -1;
    }
    tlmi_share(workers, job->sampled, evaluate_patch, job);
    for (int worker = 1; worker < workers->threads; worker++)
        keep_worst(job->scratch, job->scratch[worker].worst_rank, &job->scratch[worker].report);
    *report = job->scratch->report;
    free(job->scratch);
    return TLM_OK;
}

tlm_status tlmi_reference(const tlm_plan *plan, const tlmi_call *call, const tlmi_workers *workers,
                          double *reference, double *bound) {
    evaluation job = {.plan = plan, .call = call, .reference = reference, .bound = bound};
    tlm_check_report unused;
    return evaluate(&job, workers, 0, &unused);
}

tlm_status tlmi_check(const tlm_plan *plan, const tlmi_call *call, const tlmi_workers *workers,
                      int64_t at_least, tlm_check_report *report) {
    evaluation job = {.plan = plan, .call = call};
    return evaluate(&job, workers, at_least, report);
}
