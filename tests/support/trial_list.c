#include "trial_list.h"

#include <stdlib.h>
#include <string.h>

#include "encoded_trials.h"

static trial trials[1024];
static int added;

const trial *listed_trials(int *count) {
    *count = added;
    return added ? trials : NULL;
}

static trial sized(trial self) {
    if (!self.m) {
        self.m = self.d_layout == COLUMNS ? 264 : 261;
        self.n = self.d_layout == COLUMNS || self.bias ? 531 : 536;
        self.k = 403;
    }
    return self;
}

/* A cluster that shares tiles cannot also add up parts of K. */
void add_trial(trial self) {
    if (added == COUNT_OF(trials))
        abort();
    self = sized(self);
    self.device = "cuda";
    self.seed = self.seed ? self.seed : (uint64_t)added;
    if (self.tiling.multicast && self.k < 100000)
        self.part_length = self.k;
    trials[added++] = self;
}

static tlm_plan *unsplit_plan(trial *self) {
    tlm_plan *plan;
    *self = sized(*self);
    self->part_length = self->part_length ? self->part_length : self->k;
    if (trial_plan(self, "sm_90", &plan) != TLM_OK)
        abort();
    return plan;
}

void add_every_tiling(trial self) {
    tlm_plan *plan = unsplit_plan(&self);
    tlmi_variant last = {0};
    for (int index = 0, alike = 0; tlmi_tiling_at(plan, index, &self.tiling); index++) {
        tlm_plan own = *plan;
        if (tlmi_schedule_plan(&own, &self.tiling) != TLM_OK)
            abort();
        alike = memcmp(&last, &own.schedule.gpu.variant, sizeof last) ? 0 : alike + 1;
        memcpy(&last, &own.schedule.gpu.variant, sizeof last);
        if (!alike)
            add_trial(self);
        else if ((added + alike) % 3)
            trials[added - 1].tiling = self.tiling;
    }
    tlm_plan_destroy(plan);
}

void add_widest(trial self, int multicast) {
    tlm_plan *plan = unsplit_plan(&self);
    if (!tlmi_tiling_at(plan, 0, &self.tiling) || tlmi_schedule_plan(plan, &self.tiling) != TLM_OK)
        abort();
    const tlmi_variant *variant = &plan->schedule.gpu.variant;
    self.tiling.extent[1] = variant->tile[1];
    self.tiling.multicast = variant->widens ? MULTICAST_RIGHT * !!multicast : multicast;
    tlm_plan_destroy(plan);
    add_trial(self);
}

trial hopper_trial(tlm_type a, tlm_type b, tlm_type d, const char *policy) {
    return (trial){
        .a = a, .b = b, .d = d, .policy = policy, .kernel = "hopper", .b_layout = COLUMNS};
}

trial records_trial(int turn) {
    static const struct {
        int encoding;
        tlm_type wide;
    } kinds[] = {{1, TLM_BF16}, {0, TLM_F16},  {13, TLM_BF16}, {2, TLM_BF16},  {0, TLM_BF16},
                 {13, TLM_F16}, {6, TLM_BF16}, {14, TLM_BF16}, {12, TLM_BF16}, {1, TLM_F16}};
    const tlm_type wide = kinds[turn % COUNT_OF(kinds)].wide;
    trial self = hopper_trial(wide, TLM_F32, turn % 3 ? wide : TLM_F32, "");
    self.encoding = encoded_trial((uint64_t)kinds[turn % COUNT_OF(kinds)].encoding).encoding;
    self.encoding.transposed = false;
    self.encoding.rounds_to = HALF_TYPES;
    self.values = turn % 3 == 1 ? SPECIAL : turn % 3 == 2 && wide == TLM_BF16 ? SPREAD : ORDINARY;
    return self;
}
