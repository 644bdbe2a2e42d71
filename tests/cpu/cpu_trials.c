#include "cpu_trials.h"

#include <string.h>

char cpu_device[48];
const char *target;
tlm_context *contexts[2];
const char *const families[WAYS] = {"panels", "panels", "gemv-k", "gemv-n", "direct", "dots"};
atomic_bool ran[KERNEL_COUNT][WAYS];
const tlm_type weights[WEIGHTS] = {TLM_F64,  TLM_F32,      TLM_F16,      TLM_BF16, TLM_E4M3,
                                   TLM_E5M2, TLM_E4M3FNUZ, TLM_E5M2FNUZ, TLM_E2M3, TLM_E3M2,
                                   TLM_E2M1, TLM_E2M1X2,   TLM_I8,       TLM_U8};

static int way_of(const tlm_plan *plan) {
    int way = 0;
    while (way < WAYS && strcmp(families[way], tlmi_family_of(plan)->name) != 0)
        way++;
    return way == BY_PANELS && plan->schedule.cpu.decodes ? BY_DECODING : way;
}

bool run(trial self, char failure[FAILURE_BYTES]) {
    self.device = cpu_device;
    tlm_plan *plan = NULL;
    if (self.family && trial_plan(&self, target, &plan) != TLM_OK)
        self.family = NULL;
    tlm_plan_destroy(plan);
    if (trial_plan(&self, target, &plan) == TLM_OK && self.m && self.n && self.k &&
        !self.no_product && !self.packed && way_of(plan) < WAYS)
        ran[tlmi_microkernel_of(plan) - tlmi_kernels][way_of(plan)] = true;
    tlm_plan_destroy(plan);
    return trial_run(&self, contexts[self.seed >> 2 & 1], failure);
}

int64_t thinning;
static bool (*thinned_check)(int index, char failure[FAILURE_BYTES]);

static bool check_some(int index, char failure[FAILURE_BYTES]) {
    uint64_t state = (uint64_t)index;
    return next_random(&state) % (uint64_t)thinning || thinned_check(index, failure);
}

int thinned(int count, bool (*check)(int index, char failure[FAILURE_BYTES])) {
    thinned_check = check;
    return count_failures(count, check_some);
}
