/* Which detour, if any, the sample shows. */
#include "diagnose/diagnose.h"

enum {
    MOST_TRIED = 128,
    LONGEST_PLANES = 1 << 13, /* beyond this K, the sums' own roundings hide what planes lose */
    HANDICAP = 8              /* bits that a detour must save */
};

typedef struct {
    tlmi_detour detour;
    double bits; /* of D's distance from what is expected */
    int beyond;  /* elements past the floor */
} attempt;

typedef struct {
    const tlmi_case *evidence;
    const tlmi_candidate *plain;
    int count;
    attempt at[MOST_TRIED]; /* the first is the one to beat */
} search;

static void measure(void *job, int64_t index, int worker) {
    search *self = job;
    const tlmi_case *evidence = self->evidence;
    tlmi_bench *bench = &evidence->benches[worker];
    attempt *tried = &self->at[index];
    tlm_type store = self->plain->store;
    for (int item = 0; item < evidence->patches; item++) {
        tlmi_patch patch =
            tlmi_sample_patch(evidence, evidence->plan, evidence->call, self->plain->reading, item);
        tlmi_expect(&patch, &tried->detour, bench, bench->expected);
        for (int at = evidence->first[item]; at < evidence->first[item + 1]; at++) {
            const tlmi_expected *expected = &bench->expected[at - evidence->first[item]];
            double stored = evidence->stored[at], excess = tlmi_excess(store, stored, expected);
            tried->beyond += excess > expected->floor;
            tried->bits += (excess > 0) + tlmi_bits_for(excess, tlmi_quantum(store, stored)) +
                           (excess > expected->floor ? HANDICAP : 0);
        }
    }
}

static void propose(search *self, tlmi_detour detour) {
    if (self->count < MOST_TRIED)
        self->at[self->count++] = (attempt){.detour = detour};
}

/* Leaves the winner as the only attempt. A later one must do better than an earlier, and any must
 * save more than chance does: a fifth of the bits, or most of the elements that were wrong. */
static void settle(search *self) {
    self->at[0] = (attempt){.detour = self->at[0].detour};
    tlmi_share(self->evidence->workers, self->count, measure, self);
    attempt before = self->at[0], best = before;
    for (const attempt *tried = self->at + 1; tried < self->at + self->count; tried++)
        if (tried->bits + 1 < best.bits && tried->bits + HANDICAP < before.bits &&
            (tried->bits < 0.8 * before.bits || 2 * tried->beyond < before.beyond))
            best = *tried;
    self->at[0] = best;
    self->count = 1;
}

static void propose_with_epilogue(search *self, tlmi_detour detour) {
    detour.held = self->at[0].detour.held;
    detour.pauses = self->at[0].detour.pauses;
    detour.narrows_bias = self->at[0].detour.narrows_bias;
    propose(self, detour);
}

static void propose_operands(search *self) {
    static const tlmi_detour splits[] = {
        {TLM_BF16, .planes = 2},
        {TLM_BF16, .planes = 2, .truncated = 1},
        {TLM_BF16, .planes = 2, .truncated = 2},
        {TLM_BF16, .planes = 2, .truncated = 3},
        {TLM_BF16, .planes = 2, .all_products = true},
        {TLM_BF16, .planes = 2, .truncated = 1, .all_products = true},
        {TLM_BF16, .planes = 2, .truncated = 3, .all_products = true},
        {TLM_BF16, .planes = 3, .truncated = 7},
        {TLM_TF32, .planes = 2},
        {TLM_TF32, .planes = 2, .truncated = 1},
        {TLM_TF32, .planes = 2, .truncated = 2},
        {TLM_TF32, .planes = 2, .truncated = 3},
        {TLM_F16, .planes = 2}};
    const tlm_plan *plan = self->evidence->plan;
    const tlmi_view *view = plan->problem.view;
    if (self->plain->reading.how != READ_AS_STORED)
        return;
    for (int i = 0; i < 4 && (view[VIEW_SCALE_A].type || view[VIEW_SCALE_B].type); i++)
        propose_with_epilogue(self,
                              (tlmi_detour){i % 2 ? TLM_F16 : TLM_BF16, .narrows_scales = i / 2});
    if ((view[VIEW_A].type == TLM_F32 || view[VIEW_B].type == TLM_F32) &&
        !tlmi_has_scaling(&plan->arithmetic, SCALING_SEGMENT) &&
        self->evidence->call->k <= LONGEST_PLANES)
        for (int i = 0; i < COUNT_OF(splits); i++)
            propose_with_epilogue(self, splits[i]);
}

/* The points that follow one operation and precede another. */
static int possible_pauses(const tlmi_case *evidence, bool scales_are_spent) {
    const tlmi_call *call = evidence->call;
    const tlmi_scaling *scaling = evidence->plan->arithmetic.scaling;
    const bool operates[] = {
        scaling[0] == SCALING_EPILOGUE && !scales_are_spent,
        (scaling[1] == SCALING_EPILOGUE && !scales_are_spent) || call->alpha != 1,
        call->data[VIEW_C], call->data[VIEW_BIAS], evidence->plan->problem.activation};
    int pauses = 0;
    for (int step = 0, latest = AFTER_SUM; step < COUNT_OF(operates); step++)
        if (operates[step]) {
            pauses |= latest;
            latest = AFTER_SUM << (step + 1);
        }
    return pauses;
}

static void propose_epilogues(search *self) {
    const tlmi_case *evidence = self->evidence;
    const tlmi_view *view = evidence->plan->problem.view;
    tlmi_detour detour = self->at[0].detour;
    int possible = possible_pauses(evidence, detour.operands && !detour.planes);
    for (int i = 0; i < 2; i++) {
        detour.held = i ? TLM_F16 : TLM_BF16;
        bool has_wide_bias =
            evidence->call->data[VIEW_BIAS] && !tlmi_holds(detour.held, view[VIEW_BIAS].type);
        for (int narrows = 0; narrows <= has_wide_bias; narrows++)
            for (detour.pauses = !narrows; detour.pauses <= possible; detour.pauses++) {
                detour.narrows_bias = narrows;
                if (!(detour.pauses & ~possible))
                    propose(self, detour);
            }
    }
    if (evidence->plan->arithmetic.accumulator == TLM_F64 && view[VIEW_A].type != TLM_F64 &&
        view[VIEW_B].type != TLM_F64) {
        detour = self->at[0].detour;
        detour.held = TLM_F32;
        detour.pauses = AFTER_SUM;
        propose(self, detour);
    }
}

/* The epilogue's roundings can hide the operands', and the reverse, so it is searched twice. */
double tlmi_find_detour(const tlmi_case *evidence, tlmi_candidate *plain) {
    search self = {evidence, plain, 1};
    propose_epilogues(&self);
    settle(&self);
    propose_operands(&self);
    if (self.count > 1)
        settle(&self);
    if (self.at[0].detour.operands) {
        propose_epilogues(&self);
        settle(&self);
    }
    plain->detour = self.at[0].detour;
    return self.at[0].bits;
}
