/* The product in f64, with the sums that the error bound needs, and the check of a result. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "simulate/patch.h"
#include "simulate/simulate.h"

/* What one segment of a row of A, or a column of B, contributes to the loss of tiny operands. */
typedef struct {
    double magnitude, loss;
} line_summary;

typedef struct {
    double loaded[PATCH][CHUNK];
    double value[2][CHUNK][PATCH], size[2][CHUNK][PATCH];
    double sum[PATCH][PATCH], magnitude[PATCH][PATCH], scale[2][PATCH];
    line_summary line[2][PATCH];
    tlmi_element element[PATCH][PATCH];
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

static void load_chunk(const evaluation *self, const tlmi_patch *patch, int side, int64_t k,
                       int count, scratch *work) {
    const tlmi_sum_error *error = &self->error;
    tlmi_patch_operand(patch, side, k, count, work->loaded);
    for (int i = 0; i < PATCH; i++) {
        line_summary line = work->line[side][i];
        for (int at = 0; at < count; at++) {
            double value = i < patch->extent[side] ? work->loaded[i][at] : 0, size = fabs(value);
            if (size < error->tiny[side])
                line.loss = fmax(line.loss, fmin(size, error->tiny_error[side]));
            work->value[side][at][i] = value;
            work->size[side][at][i] =
                size < error->least[side] && size != 0 ? error->least[side] : size;
            line.magnitude += size;
        }
        work->line[side][i] = line;
    }
}

static void multiply(int rows, int count, double (*left)[PATCH], double (*right)[PATCH],
                     double (*sums)[PATCH]) {
    enum { RUN = 16 }; /* sums that stay in registers */
    for (int i = 0; i < rows; i++)
        for (int first = 0; first < PATCH; first += RUN) {
            double run[RUN];
            memcpy(run, &sums[i][first], sizeof run);
            for (int at = 0; at < count; at++)
#pragma GCC unroll 16
                for (int j = 0; j < RUN; j++)
                    run[j] += left[at][i] * right[at][first + j];
            memcpy(&sums[i][first], run, sizeof run);
        }
}

static void add_segment(const evaluation *self, const tlmi_patch *patch, int64_t start, int64_t end,
                        scratch *work) {
    memset(work->sum, 0, sizeof work->sum);
    memset(work->magnitude, 0, sizeof work->magnitude);
    memset(work->line, 0, sizeof work->line);
    for (int64_t k = start; k < end; k += CHUNK) {
        int count = (int)min64(CHUNK, end - k);
        for (int side = 0; side < 2; side++)
            load_chunk(self, patch, side, k, count, work);
        multiply(patch->extent[0], count, work->value[0], work->value[1], work->sum);
        multiply(patch->extent[0], count, work->size[0], work->size[1], work->magnitude);
    }
    for (int side = 0; side < 2; side++)
        tlmi_patch_scales(patch, side, SCALING_SEGMENT, start, work->scale[side]);
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++) {
            tlmi_element *element = &work->element[i][j];
            line_summary a = work->line[0][i], b = work->line[1][j];
            double scale = work->scale[0][i] * work->scale[1][j];
            element->sum += scale * work->sum[i][j];
            element->magnitude += fabs(scale) * work->magnitude[i][j];
            element->largest_scale = fmax(element->largest_scale, fabs(scale));
            element->largest_sum = fmax(element->largest_sum, work->magnitude[i][j]);
            if (a.loss != 0 || b.loss != 0)
                element->lost += a.loss * b.magnitude + b.loss * a.magnitude;
        }
}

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

/* A sample takes a patch from each equal stretch, at a scattered place, and always the last. */
static int64_t sampled_patch(const evaluation *self, int64_t item) {
    int64_t stretch = self->patches / self->sampled, spare = self->patches % self->sampled;
    if (item == self->sampled - 1)
        return self->patches - 1;
    return item * stretch + min64(item, spare) +
           (int64_t)(((uint64_t)item * 0x9e3779b97f4a7c15U >> 32) % (uint64_t)stretch);
}

static void evaluate_patch(void *job, int64_t item, int worker) {
    const evaluation *self = job;
    const tlm_plan *plan = self->plan;
    scratch *work = &self->scratch[worker];
    tlmi_patch patch = tlmi_patch_at(plan, self->call, sampled_patch(self, item));
    memset(work->element, 0, sizeof work->element);
    for (int64_t k = 0, end; k < self->call->k; k = end) {
        end = tlmi_segment_end(plan, k);
        add_segment(self, &patch, k, end, work);
    }
    for (int side = 0; side < 2; side++)
        tlmi_patch_scales(&patch, side, SCALING_EPILOGUE, 0, work->scale[side]);
    for (int i = 0; i < patch.extent[0]; i++)
        for (int j = 0; j < patch.extent[1]; j++) {
            tlmi_element *element = &work->element[i][j];
            element->scale_a = work->scale[0][i];
            element->scale_b = work->scale[1][j];
            element->c = tlmi_patch_value(&patch, VIEW_C, i, j);
            element->bias = tlmi_patch_value(&patch, VIEW_BIAS, i, j);
            tlmi_estimate estimate = tlmi_estimate_of(plan, self->call, &self->error, element);
            int64_t index = (patch.batch * plan->problem.extent[0] + patch.first[0] + i) *
                                plan->problem.extent[1] +
                            patch.first[1] + j;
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
    job->scratch = malloc((size_t)workers->threads * sizeof(scratch));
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
