/* Every element of D, judged by one candidate. */
#include <stdlib.h>

#include "base/watch.h"
#include "diagnose/diagnose.h"

/* Products up to which a strict judge replays all of D. */
#define STRICT_PRODUCTS 0x1p29

typedef struct {
    const tlmi_case *evidence;
    const tlmi_candidate *judge;
    tlmi_tolerance tolerance;
    bool strict;
    tlmi_survey *parts; /* one for each worker */
} surveyor;

static void keep_worst(tlmi_survey *survey, double share, int64_t index, double value,
                       double reference) {
    if (share < survey->worst_share ||
        (share == survey->worst_share && index > survey->worst_index))
        return;
    survey->worst_share = share;
    survey->worst_index = index;
    survey->worst_value = value;
    survey->worst_reference = reference;
}

static void record(const surveyor *self, const tlmi_expected *expected, int64_t index,
                   double stored, bool wrong, tlmi_survey *survey) {
    const tlmi_candidate *judge = self->judge;
    int64_t columns = self->evidence->plan->problem.extent[1];
    double error = fabs(stored - expected->value);
    if (!isfinite(error))
        error = wrong ? INFINITY : 0;
    double room = tlmi_allowed(judge, expected) + tlmi_quantum(judge->store, expected->value) / 2;
    double share = error == 0 ? 0 : wrong ? fmax(error / room, 1 + 0x1p-20) : fmin(error / room, 1);
    float *cell = &survey->map[index / columns / survey->cell[0] * survey->cells[1] +
                               index % columns / survey->cell[1]];
    *cell = fmaxf(*cell, (float)share);
    survey->wrong[index] = wrong;
    survey->wrong_count += wrong;
    survey->largest_error = fmax(survey->largest_error, error);
    keep_worst(survey, share, index, stored, expected->value);
    survey->atol = fmax(survey->atol, expected->floor + self->tolerance.noise * expected->scale +
                                          (self->tolerance.flushes ? expected->lost : 0));
}

/* The judge's own replay has the last word on an element that is beyond its usual error. */
static bool is_wrong(const surveyor *self, const tlmi_expected *expected, double replay,
                     double stored) {
    const tlmi_candidate *judge = self->judge;
    double excess = tlmi_excess(judge->store, stored, expected);
    if (tlmi_stores(judge, replay, stored) || (!isfinite(replay) && !isfinite(stored)))
        return false;
    if (self->strict) /* one rounding that went the other way is no fault */
        return fmin(tlmi_distance(judge->store, stored, replay), excess) >
               expected->floor + judge->noise * expected->scale / 3;
    double own = isfinite(replay) ? 2 * fabs(replay - expected->value) : 0;
    return excess > fmax(tlmi_allowed(judge, expected), own + expected->floor);
}

static void survey_patch(void *job, int64_t index, int worker) {
    const surveyor *self = job;
    const tlmi_case *evidence = self->evidence;
    const tlmi_candidate *judge = self->judge;
    tlmi_bench *bench = &evidence->benches[worker];
    tlmi_patch patch = tlmi_patch_at(evidence->plan, evidence->call, index);
    patch.reading = judge->reading;
    tlmi_expect(&patch, &judge->detour, bench, bench->expected);
    bool replayed = false;
    for (int i = 0; i < patch.extent[0]; i++)
        for (int j = 0; j < patch.extent[1]; j++) {
            const tlmi_expected *expected = &bench->expected[i * patch.extent[1] + j];
            double stored = tlmi_patch_value(&patch, VIEW_D, i, j);
            bool wrong = self->strict || tlmi_excess(judge->store, stored, expected) >
                                             tlmi_allowed(judge, expected);
            if (wrong && !replayed)
                tlmi_replay_candidate(judge, patch, bench);
            replayed |= wrong;
            wrong = wrong && is_wrong(self, expected, bench->replay.value[i][j], stored);
            record(self, expected, tlmi_patch_index(&patch, i, j), stored, wrong,
                   &self->parts[worker]);
        }
}

static void merge(tlmi_survey *survey, const tlmi_survey *part) {
    survey->wrong_count += part->wrong_count;
    survey->largest_error = fmax(survey->largest_error, part->largest_error);
    survey->atol = fmax(survey->atol, part->atol);
    keep_worst(survey, part->worst_share, part->worst_index, part->worst_value,
               part->worst_reference);
    for (int cell = 0; cell < MAP_SIDE * MAP_SIDE; cell++)
        survey->map[cell] = fmaxf(survey->map[cell], part->map[cell]);
}

tlm_status tlmi_run_survey(const tlmi_case *self, const tlmi_candidate *judge,
                           tlmi_tolerance tolerance, tlmi_survey *survey) {
    const tlmi_problem *problem = &self->plan->problem;
    const int64_t extent[2] = {problem->batches * problem->extent[0], problem->extent[1]};
    double products = (double)(extent[0] * extent[1]) * (double)self->call->k;
    surveyor job = {self, judge, tolerance, judge->strict && products <= STRICT_PRODUCTS,
                    malloc((size_t)self->workers->threads * sizeof *survey)};
    if (!job.parts)
        return FAIL_NO_MEMORY();
    *survey = (tlmi_survey){.wrong = survey->wrong, .cell = {1, 1}, .worst_share = -1};
    for (int axis = 0; axis < 2; axis++)
        while ((survey->cells[axis] = divide_up(extent[axis], survey->cell[axis])) > MAP_SIDE)
            survey->cell[axis] *= 2;
    for (int worker = 0; worker < self->workers->threads; worker++)
        job.parts[worker] = *survey;
    tlmi_share(self->workers, tlmi_patch_count(problem), survey_patch, &job);
    for (int worker = 0; worker < self->workers->threads; worker++)
        merge(survey, &job.parts[worker]);
    free(job.parts);
    return tlmi_stopped() ? TLM_STOPPED : TLM_OK;
}
