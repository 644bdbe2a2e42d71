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
    const searcher *self = job;
    const tlmi_case *evidence = self->evidence;
    tlmi_candidate *candidate = &self->list->at[index], cut = *candidate;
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

static void fit_joined(void *job, int64_t index, int worker) {
    const searcher *self = job;
    tlmi_candidate *candidate = &self->list->at[index];
    if (!candidate->reading.joins_scales)
        return;
    tlmi_fit(self->evidence, candidate, &self->evidence->benches[worker]);
    if (!candidate->exact)
        candidate->cost = INFINITY;
}

/* cuBLASLt multiplies the sum by the product of its two scales. That changes a 16-bit D so seldom
 * that a candidate which gives the whole sample needs this twin too. */
static void add_joined_scales(tlmi_candidates *list) {
    for (int i = 0, count = list->count; i < count && list->count < MOST_CANDIDATES; i++) {
        const tlmi_scaling *scaling = list->at[i].arithmetic.scaling;
        if (scaling[0] == SCALING_EPILOGUE && scaling[1] == SCALING_EPILOGUE &&
            list->at[i].targets && !list->at[i].foreign_split && isfinite(list->at[i].cost)) {
            list->at[list->count] = list->at[i];
            list->at[list->count++].reading.joins_scales = true;
        }
    }
}

void tlmi_try_variations(const tlmi_case *self, tlmi_candidates *list) {
    searcher job = {self, list, tlmi_sums_of(list->at) == SUMS_WIDE};
    if (!list->at[0].exact && self->call->k <= LONGEST_K)
        tlmi_share(self->workers, list->count, search_splits, &job);
    add_joined_scales(list);
    tlmi_share(self->workers, list->count, fit_joined, &job);
}

void tlmi_print_variation(const tlmi_candidate *candidate, tlmi_text *text) {
    if (candidate->foreign_split)
        tlmi_print(text, "K split into parts of %" PRId64, candidate->arithmetic.split);
    if (candidate->reading.joins_scales)
        tlmi_print(text, "the two scales multiplied by each other first");
}
