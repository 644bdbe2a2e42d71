/* From the sample to the candidates that fit it, best first. */
#include "diagnose/diagnose.h"

enum { AS_TF32 = 3, AS_BF16 = 6, AS_F16 = 8 };

/* In falling order of likelihood. One that changes nothing from its `like` is dropped. */
static const struct {
    tlmi_reading reading;
    int like;
} readings[READINGS] = {{{READ_AS_STORED, TLM_TYPE_NONE}, -1},
                        {{READ_FLUSHED, TLM_TYPE_NONE}, 0},
                        {{READ_ROUNDED, TLM_F32}, -1},
                        [AS_TF32] = {{READ_ROUNDED, TLM_TF32}, -1},
                        {{READ_TIES_AWAY, TLM_TF32}, AS_TF32},
                        {{READ_TRUNCATED, TLM_TF32}, AS_TF32},
                        [AS_BF16] = {{READ_ROUNDED, TLM_BF16}, -1},
                        {{READ_TRUNCATED, TLM_BF16}, AS_BF16},
                        [AS_F16] = {{READ_ROUNDED, TLM_F16}, -1}};

typedef struct {
    const tlmi_case *evidence;
    tlmi_ranking *ranking;
    int fitted;              /* candidates */
    double misfit[READINGS]; /* mean bits beyond the floor; infinite if it does not apply */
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
                           &(tlmi_detour){0}, &evidence->benches[worker],
                           self->ranking->expected[index]);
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
    tlmi_fit(self->evidence, &self->ranking->list.at[self->fitted + index],
             &self->evidence->benches[worker]);
}

static void fit_new_candidates(ranker *self) {
    int count = self->ranking->list.count;
    tlmi_share(self->evidence->workers, count - self->fitted, fit_candidate, self);
    self->fitted = count;
}

/* Adds the best detour from any reading that fits about as well as the best, whose misfit is
 * `least`. A narrowed operand is likeliest beside a result of its own type. */
static void add_detour(ranker *self, tlmi_candidate plain, double least) {
    const tlmi_case *evidence = self->evidence;
    tlmi_candidate best = plain;
    double fewest = INFINITY;
    for (int index = 0; index < READINGS; index++) {
        plain.reading = readings[index].reading;
        if (index && self->misfit[index] > least + 16 / sqrt(evidence->elements))
            continue;
        double bits = tlmi_find_detour(evidence, &plain);
        if (index)
            bits = 1.1 * bits + (plain.reading.type == plain.detour.held ? 8 : 16);
        if (bits < fewest) {
            fewest = bits;
            best = plain;
        }
    }
    if (!tlmi_is_detour(&best.detour))
        return;
    tlmi_expect_sample(evidence, evidence->plan, evidence->call, best.reading, &best.detour,
                       evidence->benches, self->ranking->on_detour);
    best.expected = self->ranking->on_detour;
    tlmi_add_candidates(evidence, &best, &self->ranking->list);
    fit_new_candidates(self);
}

static bool has_exact(const tlmi_candidates *list) {
    for (int i = 0; i < list->count; i++)
        if (list->at[i].exact && isfinite(list->at[i].cost))
            return true;
    return false;
}

/* Bits that a candidate must save to pass a simpler one. */
static double handicap(const tlmi_candidate *candidate) {
    return 4.0 * (tlmi_sums_of(candidate) != SUMS_WIDE) + (double)tlmi_sums_of(candidate) +
           8.0 * (candidate->reading.how != READ_AS_STORED) +
           8.0 * tlmi_is_detour(&candidate->detour) +
           2.0 * (candidate->foreign_split || candidate->reading.merges_scales);
}

static bool is_better(const tlmi_candidate *one, const tlmi_candidate *other) {
    return one->cost + handicap(one) + !one->exact < other->cost + handicap(other) + !other->exact;
}

void tlmi_sort(tlmi_candidates *list) {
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
    tlmi_sort(list);
}

/* tf32 and f16 round most values alike, and the amount of noise in the sums cannot tell them apart.
 * So unless its bits match, the other goes after the `likelier`. */
static void break_tie(tlmi_candidates *list, tlm_type likelier) {
    tlm_type other = likelier == TLM_F16 ? TLM_TF32 : TLM_F16;
    double least = INFINITY;
    for (const tlmi_candidate *at = list->at; at < list->at + list->count; at++)
        if (at->reading.type == likelier && tlmi_sums_of(at) == SUMS_WIDE)
            least = fmin(least, at->cost);
    for (tlmi_candidate *at = list->at; at < list->at + list->count; at++)
        if (at->reading.type == other && tlmi_sums_of(at) == SUMS_WIDE && !at->exact &&
            isfinite(least))
            at->cost = fmax(at->cost, least + 1);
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
    fit_new_candidates(&job);
    if (!has_exact(list) && !tlmi_is_integer(ranking->plain.store))
        add_detour(&job, ranking->plain, least);
    ranking->plain = list->at[0];
    if (fabs(job.misfit[AS_TF32] - job.misfit[AS_F16]) < 0.01)
        break_tie(list, ranking->plain.store == TLM_F16 ? TLM_F16 : TLM_TF32);
    tlmi_sort(list);
    /* Many misfits call for another arithmetic, and a few only if that fits about as well. */
    int few = (int)max64(min64(4, self->elements / 16), self->elements / 400);
    prefer_complete(list, self->elements, few, INFINITY);
    prefer_complete(list, self->elements, 0, 24 + 0.15 * self->elements);
    if (list->at[0].admitted < self->elements)
        return;
    tlmi_try_variations(self, list);
    tlmi_sort(list);
}
