#include "grouped_trials.h"

#include <string.h>

#include "encoded_trials.h"

static void add_gate(trial *self, uint64_t *state) {
    static const tlm_type biases[] = {TLM_TYPE_NONE, TLM_F32, TLM_BF16};
    self->gated = true;
    self->beta = 0;
    self->up_bias = biases[next_random(state) % COUNT_OF(biases)];
    self->activation = (tlm_activation)(next_random(state) % ACTIVATION_COUNT);
}

/* Takes away what a problem with groups may not have. */
static void add_groups(trial *self, tlm_grouping grouping, uint64_t *state) {
    self->grouping = grouping;
    self->packed = false;
    self->b_broadcast = 0;
    memset(self->batch, 0, sizeof self->batch);
    self->batch[0] = 1 + (int64_t)(next_random(state) % (grouping == TLM_GROUPS_OF_K ? 4 : 9));
    self->scale[0].outer = min64(self->scale[0].outer, 1);
    if (self->a == TLM_E2M1X2 && (grouping == TLM_GROUPS_OF_K || self->a_layout != ROWS))
        self->a = TLM_E2M1;
    if (grouping == TLM_GROUPS_OF_ROWS)
        return;
    self->b = self->b == TLM_E2M1X2 ? TLM_E2M1 : self->b;
    self->scale[0].depth = self->scale[1].depth = 0;
}

trial grouped_trial(uint64_t seed) {
    enum { ROWS_ALONE, K_ALONE, GATE_ALONE, ROWS_AND_GATE, KINDS };
    uint64_t state = seed;
    const uint64_t kind = seed % KINDS;
    trial self = kind != K_ALONE && next_random(&state) % 3 == 0 ? encoded_trial(seed / KINDS)
                                                                 : random_trial(5000000 + seed, 90);
    if (kind >= GATE_ALONE)
        add_gate(&self, &state);
    if (kind != GATE_ALONE)
        add_groups(&self, kind == K_ALONE ? TLM_GROUPS_OF_K : TLM_GROUPS_OF_ROWS, &state);
    if (next_random(&state) % 24 == 0) { /* past a CPU's parts of K */
        self.k += 20000;
        self.m = min64(self.m, 9);
        self.n = min64(self.n, 18);
    }
    return self;
}

trial experts_trial(uint64_t seed, tlm_type b, layout b_layout, int64_t rows) {
    enum { EXPERTS = 6 };
    uint64_t state = seed;
    trial self = {.a = b == TLM_F32 ? TLM_F32 : TLM_BF16,
                  .b = b,
                  .d = TLM_BF16,
                  .bias = TLM_BF16,
                  .m = EXPERTS * rows,
                  .n = 90,
                  .k = 256,
                  .b_layout = b_layout,
                  .batch = {EXPERTS},
                  .grouping = TLM_GROUPS_OF_ROWS,
                  .seed = seed};
    if (seed & 1)
        add_gate(&self, &state);
    return self;
}

trial quantized_a_trial(uint64_t seed, bool fp8) {
    static const tlm_type floats[] = {TLM_BF16, TLM_F32, TLM_F16};
    static const char *const policies[2][2] = {
        {"quantize_a=int8", "quantize_a=int8,batch_invariant=on"},
        {"quantize_a=fp8", "quantize_a=fp8,batch_invariant=on"}};
    trial self = seed % 2 ? grouped_trial(seed / 2) : random_trial(6000000 + seed, 90);
    self.a = floats[seed % COUNT_OF(floats)];
    self.b = fp8 ? TLM_E4M3 : TLM_I8;
    self.d = seed & 4 ? self.a : TLM_F32;
    self.encoding = (tlm_encoding){0};
    self.policy = policies[fp8][seed >> 3 & 1];
    self.m += seed % 5 ? 17 * max64(self.batch[0], 1) : 0;
    self.scale[0].type = TLM_TYPE_NONE;
    const bool in_blocks = seed & 16 && self.grouping != TLM_GROUPS_OF_K;
    self.scale[1] = (trial_scale){TLM_F32, in_blocks ? 128 : 1, in_blocks ? 128 : 0};
    return self;
}
