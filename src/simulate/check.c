/* A plan's reference and bound, and the check of a result against them. */
#include <stdlib.h>

#include "plan/pieces.h"
#include "plan/quantized_a.h"
#include "simulate/reference.h"
#include "simulate/simulate.h"

typedef tlmi_estimate estimates[PATCH][PATCH];

typedef struct {
    _Alignas(64) tlmi_evaluation exact;
    estimates own, up, unquantized;
    tlm_check_report report;
    double worst_rank;
} scratch;

/* It goes through a grouped product a group at a time. */
typedef struct {
    tlmi_product own;
    int64_t first_index; /* of the group's elements, among D's */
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

static tlmi_patch estimate_factor(const evaluation *self, const tlmi_product *product,
                                  int64_t number, scratch *work, estimates found) {
    const tlmi_patch patch = tlmi_patch_at(&product->plan, &product->call, number);
    tlmi_evaluate_patch(&patch, &self->error, &work->exact);
    for (int i = 0; i < patch.extent[0]; i++)
        for (int j = 0; j < patch.extent[1]; j++)
            found[i][j] =
                tlmi_estimate_of(patch.plan, patch.call, &self->error, &work->exact.element[i][j]);
    return patch;
}

static tlmi_patch estimate_patch(const evaluation *self, const tlmi_product *product,
                                 int64_t number, scratch *work, estimates found) {
    const tlmi_patch patch = estimate_factor(self, product, number, work, found);
    if (!product->plan.problem.gated)
        return patch;
    tlmi_product up = *product;
    tlmi_take_up(&up);
    estimate_factor(self, &up, number, work, work->up);
    for (int i = 0; i < patch.extent[0]; i++)
        for (int j = 0; j < patch.extent[1]; j++)
            found[i][j] = tlmi_gated_estimate(patch.plan, found[i][j], work->up[i][j]);
    return patch;
}

/* Only the values of this product's estimates mean anything. */
static void estimate_unquantized(const evaluation *self, int64_t number, scratch *work) {
    tlmi_product given = self->own;
    given.plan.problem = tlmi_given_problem(&given.plan);
    given.plan.arithmetic.scaling[VIEW_A] = SCALING_NONE;
    given.call.data[VIEW_A] = given.call.given_a;
    given.call.data[VIEW_SCALE_A] = NULL;
    estimate_patch(self, &given, number, work, work->unquantized);
}

/* What quantising A has changed is known, and is counted as error. */
static tlmi_estimate recentred(tlmi_estimate quantized, double value) {
    const double change = fabs(quantized.value - value);
    const double error = quantized.error + change + 0x1p-51 * (change + fabs(value));
    return isfinite(error) ? (tlmi_estimate){value, error, quantized.may_overflow} : quantized;
}

static void evaluate_patch(void *job, int64_t item, int worker) {
    const evaluation *self = job;
    const tlm_plan *plan = &self->own.plan;
    scratch *work = &self->scratch[worker];
    const int64_t number = tlmi_sampled_patch(self->patches, self->sampled, item);
    const tlmi_patch patch = estimate_patch(self, &self->own, number, work, work->own);
    if (self->own.call.given_a)
        estimate_unquantized(self, number, work);
    for (int i = 0; i < patch.extent[0]; i++)
        for (int j = 0; j < patch.extent[1]; j++) {
            const tlmi_estimate estimate =
                self->own.call.given_a ? recentred(work->own[i][j], work->unquantized[i][j].value)
                                       : work->own[i][j];
            const int64_t index = self->first_index + tlmi_patch_index(&patch, i, j);
            if (self->reference) {
                self->reference[index] = tlmi_reference_of(plan, estimate);
                self->bound[index] = tlmi_bound_of(plan, estimate);
            } else {
                judge(plan, estimate, tlmi_patch_value(&patch, VIEW_D, i, j), index, work);
            }
        }
}

static int64_t count_elements(const tlmi_problem *problem) {
    return problem->extent[0] * problem->extent[1] * tlmi_batches_of_d(problem);
}

static void evaluate_ungrouped(evaluation *job, const tlmi_workers *workers, int64_t at_least) {
    const tlm_plan *plan = &job->own.plan;
    const int64_t elements = count_elements(&plan->problem);
    job->error = tlmi_sum_error_of(plan, job->own.call.k);
    job->sampled = job->patches = tlmi_patch_count(&plan->problem);
    if (at_least > 0 && at_least < elements)
        job->sampled = min64(job->patches, divide_up(at_least, elements / job->patches));
    tlmi_share(workers, job->sampled, evaluate_patch, job);
}

/* The rows past the last group are exactly zero. */
static void evaluate_rest(const evaluation *job, const tlmi_product *whole, int64_t first_row) {
    const tlmi_problem *problem = &whole->plan.problem;
    const tlmi_view *d = &problem->view[VIEW_D];
    const int64_t columns = problem->extent[1];
    for (int64_t index = first_row * columns; index < count_elements(problem); index++)
        if (job->reference)
            job->reference[index] = job->bound[index] = 0;
        else
            judge(
                &whole->plan, (tlmi_estimate){0},
                tlmi_load(d->type, whole->call.d, tlmi_offset(d, index / columns, index % columns)),
                index, job->scratch);
}

/* Each group gives its share of a sample. */
static void evaluate_groups(evaluation *job, const tlmi_workers *workers, int64_t at_least) {
    const tlmi_product whole = job->own;
    const tlmi_problem *problem = &whole.plan.problem;
    const double share = fmin((double)at_least / (double)count_elements(problem), 1);
    tlmi_range range = {0};
    for (int64_t index = 0; index < problem->batches; index++) {
        range = tlmi_group_from(problem, &whole.call, index, range.end);
        job->own = whole;
        tlmi_take_group(&job->own, index, range);
        const int64_t elements = count_elements(&job->own.plan.problem);
        evaluate_ungrouped(job, workers, (int64_t)ceil(share * (double)elements));
        job->first_index += elements;
    }
    if (tlmi_groups_rows(problem))
        evaluate_rest(job, &whole, range.end);
}

static tlm_status evaluate(evaluation *job, const tlmi_workers *workers, int64_t at_least,
                           tlm_check_report *report) {
    const tlmi_problem *problem = &job->own.plan.problem;
    job->scratch = aligned_alloc(_Alignof(scratch), (size_t)workers->threads * sizeof(scratch));
    if (!job->scratch)
        return FAIL_NO_MEMORY();
    for (int worker = 0; worker < workers->threads; worker++) {
        job->scratch[worker].report = (tlm_check_report){.worst_index = -1};
        job->scratch[worker].worst_rank = -1;
    }
    if (problem->grouping && !tlmi_is_empty(problem))
        evaluate_groups(job, workers, at_least);
    else
        evaluate_ungrouped(job, workers, at_least);
    for (int worker = 1; worker < workers->threads; worker++)
        keep_worst(job->scratch, job->scratch[worker].worst_rank, &job->scratch[worker].report);
    *report = job->scratch->report;
    free(job->scratch);
    return TLM_OK;
}

tlm_status tlmi_reference(const tlm_plan *plan, const tlmi_call *call, const tlmi_workers *workers,
                          double *reference, double *bound) {
    evaluation job = {.own = {*plan, *call}, .reference = reference, .bound = bound};
    tlm_check_report unused;
    return evaluate(&job, workers, 0, &unused);
}

tlm_status tlmi_check(const tlm_plan *plan, const tlmi_call *call, const tlmi_workers *workers,
                      int64_t at_least, tlm_check_report *report) {
    evaluation job = {.own = {*plan, *call}};
    return evaluate(&job, workers, at_least, report);
}
