/* From the sample to the candidates that fit it, best first. */
#include <stdatomic.h>

#include "diagnose/diagnose.h"

/* In falling order of likelihood. One that changes nothing from its `like` is dropped. */
static const struct {
    tlmi_reading reading;
    int like;
} readings[READINGS] = {{{READ_AS_STORED, TLM_TYPE_NONE}, -1}, {{READ_FLUSHED, TLM_TYPE_NONE}, 0},
                        {{READ_ROUNDED, TLM_F32}, -1},         {{READ_ROUNDED, TLM_TF32}, -1},
                        {{READ_TIES_AWAY, TLM_TF32}, 3},       {{READ_TRUNCATED, TLM_TF32}, 3},
                        {{READ_ROUNDED, TLM_BF16}, -1},        {{READ_TRUNCATED, TLM_BF16}, 6},
                        {{READ_ROUNDED, TLM_F16}, -1}};

/* Products that are replayed beyond the sample, and the longest K whose splits are searched. */
enum { CONFIRMED_PRODUCTS = 1 << 29, LONGEST_SPLIT_SEARCH = 1 << 15 };

typedef struct {
    const tlmi_case *evidence;
    tlmi_ranking *ranking;
    double misfit[READINGS]; /* mean bits beyond the floor; infinite if it does not apply */
    bool sums_are_wide;      /* in the best candidate */
} ranker;

/* Only f32 and f64 operands are narrowed. */
static bool applies(const tlmi_case *self, tlmi_reading reading) {
    const tlmi_view *view = self->plan->problem.view;
    int bits =
        (int)max64(tlmi_formats[view[VIEW_A].type].bits, tlmi_formats[view[VIEW_B].type].bits);
    if (reading.how == READ_FLUSHED)
        return self->plan->arithmetic.accumulator != TLM_I32;
    return !reading.type || bits > (reading.type == TLM_F32 ? 32 : 16);
}

static void expect_reading(void *job, int64_t index, int worker) {
    const ranker *self = job;
    const tlmi_case *evidence = self->evidence;
    if (applies(evidence, readings[index].reading))
        tlmi_expect_sample(evidence, evidence->plan, evidence->call, readings[index].reading,
                           &evidence->benches[worker], self->ranking->expected[index]);
}

static double misfit_of(const ranker *self, int index) {
    const tlmi_case *evidence = self->evidence;
    if (!applies(evidence, readings[index].reading))
        return INFINITY;
    const tlmi_expected *expected = self->ranking->expected[index];
    tlm_type store = self->ranking->plain.store;
    bool differs = readings[index].like < 0;
    double bits = 0;
    for (int at = 0; at < evidence->elements; at++) {
        const tlmi_expected *plain = &self->ranking->expected[0][at];
        const tlmi_expected *like = &self->ranking->expected[max64(readings[index].like, 0)][at];
        differs |= fabs(expected[at].value - like->value) > 0 ||
                   (expected[at].floor > 2 * like->floor && like->scale > 0);
        double excess = tlmi_excess(store, evidence->stored[at], &expected[at]);
        if (excess > expected[at].floor)
            bits += fmin(log2(1 + excess / plain->floor), 32);
    }
    return differs ? bits / evidence->elements : INFINITY;
}

/* D may be a narrower result that was widened, and may have been saturated. */
static void observe_store(const tlmi_case *self, tlmi_candidate *plain) {
    static const tlm_type narrower[] = {TLM_BF16, TLM_F16, TLM_F32};
    tlm_type type = plain->store;
    int beyond = 0, held[COUNT_OF(narrower)] = {0};
    for (int at = 0; at < self->elements; at++) {
        double stored = self->stored[at];
        beyond += stored != 0 &&
                  tlmi_excess(type, stored, &plain->expected[at]) > plain->expected[at].floor;
        for (int i = 0; i < COUNT_OF(narrower); i++)
            held[i] += isnan(stored) || tlmi_round(narrower[i], stored) == stored;
        if (fabs(stored) == tlmi_formats[type].largest && !tlmi_is_integer(type) &&
            !isfinite(tlmi_round(type, plain->expected[at].value)))
            plain->policy.saturate = TLM_ON;
    }
    for (int i = 0; i < COUNT_OF(narrower) && plain->store == type; i++)
        if (2 * beyond > self->elements && held[i] >= 0.99 * self->elements &&
            tlmi_holds(type, narrower[i]))
            plain->store = narrower[i];
}

static void fit_candidate(void *job, int64_t index, int worker) {
    const ranker *self = job;
    tlmi_fit(self->evidence, &self->ranking->list.at[index], &self->evidence->benches[worker]);
}

/* Whether the candidate gives each of a few elements of the sample. */
static bool gives(const tlmi_case *self, const tlmi_candidate *candidate, const int *elements,
                  int count, tlmi_bench *bench) {
    tlm_plan plan = tlmi_plan_of(self, candidate);
    for (int i = 0, item = 0; i < count; i++) {
        while (self->first[item + 1] <= elements[i])
            item++;
        tlmi_patch patch = tlmi_sample_patch(self, &plan, self->call, candidate->reading, item);
        patch.first[0] += (elements[i] - self->first[item]) / patch.extent[1];
        patch.first[1] += (elements[i] - self->first[item]) % patch.extent[1];
        patch.extent[0] = patch.extent[1] = 1;
        tlmi_replay_patch(&patch, &bench->replay);
        if (!tlmi_stores(candidate, bench->replay.value[0][0], self->stored[elements[i]]))
            return false;
    }
    return true;
}

/* Libraries cut K into equal parts under a small D. This tries such cuts of a matrix unit's sums,
 * on elements that it gets wrong, and becomes the first that gives the whole sample. */
static void search_splits(void *job, int64_t index, int worker) {
    enum { PROBES = 12, MOST_PARTS = 128 };
    const ranker *self = job;
    const tlmi_case *evidence = self->evidence;
    tlmi_candidate *candidate = &self->ranking->list.at[index], cut = *candidate;
    tlmi_bench *bench = &evidence->benches[worker];
    if (cut.arithmetic.model.products < 4 || (cut.arithmetic.total && !cut.arithmetic.split) ||
        (tlmi_sums_of(&cut) == SUMS_WIDE) != self->sums_are_wide)
        return;
    int probes[PROBES], count = 0;
    tlmi_replay_sample(evidence, candidate, bench, bench->values[0]);
    for (int at = 0; at < evidence->elements && count < PROBES; at++)
        if (!tlmi_stores(candidate, bench->values[0][at], evidence->stored[at]))
            probes[count++] = at;
    cut.foreign_split = true;
    cut.arithmetic.total = cut.arithmetic.accumulator;
    for (int64_t multiple = 32; multiple <= 64; multiple *= 2)
        for (int64_t parts = 2; parts <= MOST_PARTS; parts++) {
            int64_t split = round_up(divide_up(evidence->call->k, parts), multiple);
            bool is_new = split != cut.arithmetic.split && split < evidence->call->k;
            cut.arithmetic.split = split;
            if (!is_new || !gives(evidence, &cut, probes, count, bench))
                continue;
            tlmi_fit(evidence, &cut, bench);
            if (cut.exact && isfinite(cut.cost)) {
                *candidate = cut;
                return;
            }
        }
}

/* Bits that a candidate must save to pass a simpler one. */
static double handicap(const tlmi_candidate *candidate) {
    return 4.0 * (tlmi_sums_of(candidate) != SUMS_WIDE) + (double)tlmi_sums_of(candidate) +
           8.0 * (candidate->reading.how != READ_AS_STORED) + 2.0 * candidate->foreign_split;
}

static bool is_better(const tlmi_candidate *one, const tlmi_candidate *other) {
    return one->cost + handicap(one) + !one->exact < other->cost + handicap(other) + !other->exact;
}

/* Equals keep their order. */
static void sort(tlmi_candidates *list) {
    for (int i = 1; i < list->count; i++) {
        tlmi_candidate moved = list->at[i];
        int place = i;
        for (; place > 0 && is_better(&moved, &list->at[place - 1]); place--)
            list->at[place] = list->at[place - 1];
        list->at[place] = moved;
    }
}

/* Rules out the candidates before the first that leaves at most `most` elements unexplained, and
 * costs at most `margin` more than the best. */
static void prefer_complete(tlmi_candidates *list, int elements, int most, double margin) {
    int first = 0;
    while (first < list->count && elements - list->at[first].admitted > most)
        first++;
    if (first == list->count || !(list->at[first].cost - list->at[0].cost < margin))
        return;
    for (int earlier = 0; earlier < first; earlier++)
        list->at[earlier].cost = INFINITY;
    sort(list);
}

void tlmi_rank(const tlmi_case *self, tlmi_ranking *ranking) {
    ranker job = {.evidence = self, .ranking = ranking};
    tlmi_candidates *list = &ranking->list;
    tlmi_share(self->workers, READINGS, expect_reading, &job);
    ranking->plain = tlmi_plain_candidate(self);
    ranking->plain.expected = ranking->expected[0];
    observe_store(self, &ranking->plain);
    double least = INFINITY;
    for (int index = 0; index < READINGS; index++)
        least = fmin(least, job.misfit[index] = misfit_of(&job, index));
    list->count = 0;
    for (int index = 0; index < READINGS; index++) {
        tlmi_candidate plain = ranking->plain;
        plain.reading = readings[index].reading;
        plain.expected = ranking->expected[index];
        if (index == 0 || job.misfit[index] <= least + 0.5)
            tlmi_add_candidates(self, &plain, list);
    }
    tlmi_share(self->workers, list->count, fit_candidate, &job);
    ranking->plain = list->at[0];
    sort(list);
    /* Many misfits call for another arithmetic, and a few only if that fits about as well. */
    int few = (int)max64(min64(4, self->elements / 16), self->elements / 400);
    prefer_complete(list, self->elements, few, INFINITY);
    prefer_complete(list, self->elements, 0, 24 + 0.15 * self->elements);
    if (list->at[0].exact || list->at[0].admitted < self->elements ||
        self->call->k > LONGEST_SPLIT_SEARCH)
        return;
    job.sums_are_wide = tlmi_sums_of(list->at) == SUMS_WIDE;
    tlmi_share(self->workers, list->count, search_splits, &job);
    sort(list);
}

typedef struct {
    const tlmi_case *evidence;
    const tlmi_candidate *candidate;
    int64_t patches;
    atomic_int_fast64_t elements, differences;
} confirmation;

static void confirm_patch(void *job, int64_t item, int worker) {
    confirmation *self = job;
    const tlmi_case *evidence = self->evidence;
    tlmi_replay *replay = &evidence->benches[worker].replay;
    tlm_plan plan = tlmi_plan_of(evidence, self->candidate);
    tlmi_patch patch =
        tlmi_patch_at(&plan, evidence->call,
                      tlmi_sampled_patch(tlmi_patch_count(&plan.problem), self->patches, item));
    patch.reading = self->candidate->reading;
    self->elements += patch.extent[0] * patch.extent[1];
    if (self->differences)
        return;
    tlmi_replay_patch(&patch, replay);
    for (int i = 0; i < patch.extent[0]; i++)
        for (int j = 0; j < patch.extent[1]; j++)
            if (!tlmi_stores(self->candidate, replay->value[i][j],
                             tlmi_patch_value(&patch, VIEW_D, i, j)))
                self->differences++;
}

int64_t tlmi_confirm(const tlmi_case *self, tlmi_candidates *list) {
    const tlmi_problem *problem = &self->plan->problem;
    int64_t exact = 0, covered = self->elements;
    for (int i = 0; i < list->count; i++)
        exact += list->at[i].exact && isfinite(list->at[i].cost);
    int64_t area = min64(problem->extent[0], PATCH) * min64(problem->extent[1], PATCH);
    int64_t patches =
        min64(tlmi_patch_count(problem), CONFIRMED_PRODUCTS / max64(exact, 1) /
                                             max64(self->call->k, 16) / max64(area, 8 * PATCH));
    if (covered == problem->batches * problem->extent[0] * problem->extent[1] ||
        patches * area <= covered)
        return covered;
    for (int i = 0; i < list->count; i++) {
        confirmation job = {self, &list->at[i], patches};
        if (!list->at[i].exact || !isfinite(list->at[i].cost))
            continue;
        tlmi_share(self->workers, patches, confirm_patch, &job);
        list->at[i].exact = !job.differences;
        list->at[i].cost += job.differences ? 16 : 0;
        covered = job.elements;
    }
    sort(list);
    return covered;
}
