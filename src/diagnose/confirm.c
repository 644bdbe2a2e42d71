/* Whether the candidates that give the sample's bits give those of more of D. */
#include <stdatomic.h>

#include "diagnose/diagnose.h"

enum { CONFIRMED_PRODUCTS = 1 << 29 /* for all candidates together */ };

typedef struct {
    const tlmi_case *evidence;
    const tlmi_candidate *candidate;
    int64_t patches;
    atomic_int_fast64_t elements, differences;
} confirmation;

static void confirm_patch(void *job, int64_t item, int worker) {
    confirmation *self = job;
    const tlmi_case *evidence = self->evidence;
    tlmi_bench *bench = &evidence->benches[worker];
    tlmi_patch patch = tlmi_patch_at(
        evidence->plan, evidence->call,
        tlmi_sampled_patch(tlmi_patch_count(&evidence->plan->problem), self->patches, item));
    self->elements += patch.extent[0] * patch.extent[1];
    if (self->differences)
        return;
    tlmi_replay_candidate(self->candidate, patch, bench);
    for (int i = 0; i < patch.extent[0]; i++)
        for (int j = 0; j < patch.extent[1]; j++)
            if (!tlmi_stores(self->candidate, bench->replay.value[i][j],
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
    tlmi_sort(list);
    return covered;
}
