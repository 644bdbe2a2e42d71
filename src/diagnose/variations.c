/* What other libraries do with the same instructions, and no plan of ours does. */
#include <inttypes.h>

#include "diagnose/diagnose.h"

enum { LONGEST_K = 1 << 15 /* whose splits are searched */ };

typedef struct {
    const tlmi_case *evidence;
    tlmi_candidates *list;
    bool sums_are_wide; /* in the best candidate */
} searcher;

/* Whether the candidate gives each of a few elements of the sample. */
static bool gives(const tlmi_case *self, const tlmi_candidate *candidate, const int *elements,
                  int count, tlmi_bench *bench) {
    for (int i = 0, item = 0; i < count; i++) {
        while (self->first[item + 1] <= elements[i])
            item++;
        tlmi_patch patch =
            tlmi_sample_patch(self, self->plan, self->call, candidate->reading, item);
        patch.first[0] += (elements[i] - self->first[item]) / patch.extent[1];
        patch.first[1] += (elements[i] - self->first[item]) % patch.extent[1];
        patch.extent[0] = patch.extent[1] = 1;
        tlmi_replay_candidate(candidate, patch, bench);
        if (!tlmi_stores(candidate, bench->replay.value[0][0], self->stored[elements[i]]))
            return false;
    }
    return true;
}

/* Whether K is cut only where a library may choose, and not by scales, planes or short sums. */
static bool has_free_cuts(const tlmi_arithmetic *arithmetic) {
    return !tlmi_has_scaling(arithmetic, SCALING_SEGMENT) && !arithmetic->in_planes &&
           !tlmi_scaled_products(arithmetic) && !tlmi_may_have_outliers(arithmetic, VIEW_A) &&
           !tlmi_may_have_outliers(arithmetic, VIEW_B) && !arithmetic->interleave &&
           !arithmetic->lane_sums &&
           !(tlmi_sums_short(&arithmetic->model) && arithmetic->promotion);
}

/* Libraries sum K in one chain, or under a small D cut a matrix unit's into equal parts. This tries
 * those on elements that the candidate gets wrong, and becomes the first that gives the whole
 * sample. */
static void search_splits(void *job, int64_t index, int worker) {
    enum { PROBES = 12, MOST_PARTS = 128 };
    const searcher *self = job;
    const tlmi_case *evidence = self->evidence;
    const int64_t k = evidence->call->k;
    tlmi_candidate *candidate = &self->list->at[index], cut = *candidate;
    tlmi_bench *bench = &evidence->benches[worker];
    const int64_t first_parts = cut.arithmetic.total ? 1 : 2;
    const int64_t most_parts = cut.arithmetic.model.products < 4 || k > LONGEST_K ? 1 : MOST_PARTS;
    if (first_parts > most_parts || !has_free_cuts(&cut.arithmetic) ||
        cut.arithmetic.accumulator == TLM_I32 ||
        (tlmi_sums_of(&cut) == SUMS_WIDE) != self->sums_are_wide)
        return;
    int probes[PROBES], count = 0;
    tlmi_replay_sample(evidence, candidate, bench, bench->values[0]);
    for (int at = 0; at < evidence->elements && count < PROBES; at++)
        if (!tlmi_stores(candidate, bench->values[0][at], evidence->stored[at]))
            probes[count++] = at;
    cut.foreign_split = true;
    cut.arithmetic.promotion = 0;
    cut.arithmetic.total = cut.arithmetic.accumulator;
    for (int64_t multiple = 32, tried = -1; multiple <= 64; multiple *= 2)
        for (int64_t parts = multiple == 32 ? first_parts : 2; parts <= most_parts; parts++) {
            int64_t split = parts > 1 ? round_up(divide_up(k, parts), multiple) : 0;
            bool is_new = split != tried && split < k;
            cut.arithmetic.part_length = tried = split;
            if (!is_new || !gives(evidence, &cut, probes, count, bench))
                continue;
            tlmi_fit(evidence, &cut, bench);
            if (cut.exact && isfinite(cut.cost)) {
                *candidate = cut;
                return;
            }
        }
}

static void fit_merged(void *job, int64_t index, int worker) {
    const searcher *self = job;
    tlmi_candidate *candidate = &self->list->at[index];
    if (!candidate->reading.merges_scales)
        return;
    tlmi_fit(self->evidence, candidate, &self->evidence->benches[worker]);
    if (!candidate->exact)
        candidate->cost = INFINITY;
}

/* cuBLASLt multiplies the sum by the product of its two scales. That changes a 16-bit D so seldom
 * that a candidate which gives the whole sample needs this twin too. */
static void add_merged_scales(tlmi_candidates *list) {
    for (int i = 0, count = list->count; i < count && list->count < MOST_CANDIDATES; i++) {
        const tlmi_scaling *scaling = list->at[i].arithmetic.scaling;
        if (scaling[0] == SCALING_EPILOGUE && scaling[1] == SCALING_EPILOGUE &&
            list->at[i].targets && !list->at[i].detour.held && !list->at[i].foreign_split &&
            isfinite(list->at[i].cost)) {
            list->at[list->count] = list->at[i];
            list->at[list->count++].reading.merges_scales = true;
        }
    }
}

void tlmi_try_variations(const tlmi_case *self, tlmi_candidates *list) {
    searcher job = {self, list, tlmi_sums_of(list->at) == SUMS_WIDE};
    if (!list->at[0].exact)
        tlmi_share(self->workers, list->count, search_splits, &job);
    add_merged_scales(list);
    tlmi_share(self->workers, list->count, fit_merged, &job);
}

void tlmi_print_variation(const tlmi_candidate *candidate, tlmi_text *text) {
    if (candidate->foreign_split && !candidate->arithmetic.part_length)
        tlmi_print(text, "K summed in one chain");
    else if (candidate->foreign_split)
        tlmi_print(text, "K split into parts of %" PRId64, candidate->arithmetic.part_length);
    if (candidate->reading.merges_scales)
        tlmi_print(text, "the two scales multiplied by each other first");
}
