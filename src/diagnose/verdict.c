/* What an inquiry found, as the caller's one allocation. */
#include <stdlib.h>

#include "diagnose/diagnose.h"

enum { MOST_CAUSES = 12, MOST_HINTS = 16, MOST_LISTED = 1 << 20 };

/* Bits for each element by which a cause that is not exact may trail the best. */
#define PLAUSIBLE 0.25

/* The wrong indices follow, and then the text. */
typedef struct {
    tlm_diagnosis diagnosis;
    tlm_cause causes[MOST_CAUSES];
    const tlm_cause *cause_list[MOST_CAUSES + 1];
    const char *targets[MOST_CAUSES][64 + 1], *hints[MOST_HINTS + 1];
    float map[MAP_SIDE * MAP_SIDE];
    int64_t indices[];
} verdict;

/* Its strings are offsets into the text, where each ends with a zero. */
typedef struct {
    size_t name, policy, variation;
    uint64_t targets;
} draft_cause;

typedef struct {
    tlmi_text text;
    size_t nearest, where, hints;
    draft_cause causes[MOST_CAUSES];
    int count;
} draft;

static size_t begin_string(tlmi_text *text) {
    tlmi_append(text, "", 1);
    return text->length;
}

static size_t add_name(const tlmi_inquiry *inquiry, const tlmi_candidate *candidate,
                       tlmi_text *text) {
    size_t start = begin_string(text);
    tlmi_print_name(candidate, text);
    if (candidate->store != inquiry->evidence.plan->problem.view[VIEW_D].type &&
        tlmi_sums_of(candidate) != SUMS_NARROW)
        tlmi_print(text, "; result rounded to %s", tlmi_name(candidate->store));
    return start;
}

/* Candidates of one name are one cause, but for exact ones under different policies. */
static tlm_status add_cause(const tlmi_inquiry *inquiry, const tlmi_candidate *candidate,
                            draft *self) {
    tlm_policy policy = tlmi_nearest_policy(candidate);
    char *policy_text;
    TRY(tlm_policy_text(&policy, &policy_text));
    draft_cause cause = {.targets = candidate->exact ? candidate->targets : 0};
    cause.name = add_name(inquiry, candidate, &self->text);
    cause.policy = begin_string(&self->text);
    tlmi_print(&self->text, "%s", policy_text);
    free(policy_text);
    cause.variation = begin_string(&self->text);
    if (cause.targets)
        tlmi_print_variation(candidate, &self->text);
    if (self->text.failed)
        return FAIL_NO_MEMORY();
    const char *bytes = self->text.bytes;
    for (draft_cause *other = self->causes; other < self->causes + self->count; other++) {
        if (strcmp(bytes + other->name, bytes + cause.name) != 0)
            continue;
        if (!other->targets && cause.targets)
            *other = cause;
        if (!(cause.targets & ~other->targets))
            return TLM_OK;
        if (!strcmp(bytes + other->policy, bytes + cause.policy) &&
            !strcmp(bytes + other->variation, bytes + cause.variation)) {
            other->targets |= cause.targets;
            return TLM_OK;
        }
    }
    if (self->count < MOST_CAUSES)
        self->causes[self->count++] = cause;
    return TLM_OK;
}

/* Beside the best, a cause must fit nearly as well, and must not merely repeat it. */
static bool is_worth_telling(const tlmi_candidate *candidate, const tlmi_candidate *best,
                             int elements) {
    bool matches = candidate->exact && candidate->targets;
    if (candidate->admitted < elements || candidate->cost > best->cost + PLAUSIBLE * elements)
        return false;
    return matches || (!(best->exact && best->targets) && (candidate->exact || !best->exact) &&
                       candidate->reading.how != READ_FLUSHED);
}

static tlm_status write_draft(const tlmi_inquiry *inquiry, int64_t rows, draft *self) {
    const tlmi_problem *problem = &inquiry->evidence.plan->problem;
    const tlmi_candidates *list = &inquiry->ranking.list;
    uint64_t told = 0;
    for (int i = 0; !inquiry->survey.wrong_count && i < list->count; i++) {
        const tlmi_candidate *candidate = &list->at[i];
        uint64_t targets = candidate->exact ? candidate->targets : 0;
        if (i && (!is_worth_telling(candidate, list->at, inquiry->evidence.elements) ||
                  (targets && !(targets & ~told) && candidate->expected != list->at[0].expected)))
            continue;
        TRY(add_cause(inquiry, candidate, self));
        told |= targets;
    }
    self->nearest =
        self->count ? self->causes[0].name : add_name(inquiry, &inquiry->judge, &self->text);
    self->where = begin_string(&self->text);
    if (inquiry->survey.wrong_count)
        TRY(tlmi_print_where(
            inquiry->survey.wrong,
            (int64_t[]){problem->batches * problem->extent[0] / rows, rows, problem->extent[1]},
            &self->text));
    self->hints = begin_string(&self->text);
    tlmi_print(&self->text, "%s", inquiry->hints.length ? inquiry->hints.bytes : "");
    return self->text.failed || inquiry->hints.failed ? FAIL_NO_MEMORY() : TLM_OK;
}

/* Upward, to two digits, so that it can be copied into a test as it is printed. */
static double rounded_up(double x) {
    if (!(x > 1e-300) || !isfinite(x))
        return x;
    double digit = floor(log10(x)) - 1;
    return digit < 0 ? ceil(x * pow(10, -digit)) / pow(10, -digit)
                     : ceil(x / pow(10, digit)) * pow(10, digit);
}

/* Two results can round apart, so each term is a whole spacing of D's type. */
static void set_tolerance(const tlmi_inquiry *inquiry, tlm_diagnosis *diagnosis) {
    tlm_type type = inquiry->evidence.plan->problem.view[VIEW_D].type;
    if (inquiry->evidence.call->stays_integer)
        return;
    double spacing = tlmi_quantum(type, 1);
    diagnosis->rtol = tlmi_is_integer(type) ? 0 : rounded_up(spacing);
    diagnosis->atol = rounded_up(inquiry->atol * (1 + diagnosis->rtol) + tlmi_quantum(type, 0));
}

static void fill_lists(const draft *self, char *text, verdict *made) {
    for (int i = 0; i < self->count; i++) {
        const draft_cause *cause = &self->causes[i];
        made->causes[i] = (tlm_cause){.size = sizeof(tlm_cause),
                                      .name = text + cause->name,
                                      .policy = text + cause->policy,
                                      .targets = made->targets[i],
                                      .variation = text + cause->variation,
                                      .exact = cause->targets != 0};
        made->cause_list[i] = &made->causes[i];
        for (int index = 0, count = 0; index < 64; index++)
            if (cause->targets >> index & 1)
                made->targets[i][count++] = tlm_target_name(index);
    }
    char *line = text + self->hints;
    for (int count = 0; count < MOST_HINTS && (line = strchr(line, '\n')); count++) {
        *line = 0;
        made->hints[count] = ++line;
    }
}

static tlm_status assemble(const tlmi_inquiry *inquiry, const draft *self, tlm_diagnosis **result) {
    const tlmi_problem *problem = &inquiry->evidence.plan->problem;
    const tlmi_survey *survey = &inquiry->survey;
    int64_t listed = min64(survey->wrong_count, MOST_LISTED);
    verdict *made =
        calloc(1, sizeof *made + (size_t)listed * sizeof(int64_t) + self->text.length + 1);
    if (!made)
        return FAIL_NO_MEMORY();
    char *text = memcpy(made->indices + listed, self->text.bytes, self->text.length);
    fill_lists(self, text, made);
    memcpy(made->map, survey->map, sizeof made->map);
    for (int64_t index = 0, count = 0; count < listed; index++)
        if (survey->wrong[index])
            made->indices[count++] = index;
    made->diagnosis =
        (tlm_diagnosis){.size = sizeof(tlm_diagnosis),
                        .consistent = !survey->wrong_count,
                        .causes = made->cause_list,
                        .nearest = text + self->nearest,
                        .elements = problem->batches * problem->extent[0] * problem->extent[1],
                        .replayed = inquiry->replayed,
                        .largest_error = inquiry->largest_error,
                        .wrong = survey->wrong_count,
                        .listed = listed,
                        .wrong_indices = made->indices,
                        .where = text + self->where,
                        .hints = made->hints,
                        .worst_index = survey->worst_index,
                        .worst_value = survey->worst_value,
                        .worst_reference = survey->worst_reference,
                        .map = made->map,
                        .map_rows = survey->cells[0],
                        .map_columns = survey->cells[1],
                        .cell_rows = survey->cell[0],
                        .cell_columns = survey->cell[1]};
    set_tolerance(inquiry, &made->diagnosis);
    *result = &made->diagnosis;
    return TLM_OK;
}

tlm_status tlmi_write_verdict(const tlmi_inquiry *inquiry, int64_t rows,
                              tlm_diagnosis **diagnosis) {
    draft self = {0};
    tlm_status status = write_draft(inquiry, rows, &self);
    if (status == TLM_OK)
        status = assemble(inquiry, &self, diagnosis);
    free(self.text.bytes);
    return status;
}
