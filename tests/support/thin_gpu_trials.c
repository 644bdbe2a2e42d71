#include <string.h>

#include "encoded_trials.h"
#include "gpu_trials.h"

static int64_t below(uint64_t *state, int64_t limit) {
    return (int64_t)(next_random(state) % (uint64_t)limit);
}

/* Each encoding that it serves comes in turn, as one of encoded_trial's and a type for A. Values
 * are such that the weights may round to that type. */
static void aim_at_encoded_mma(trial *self, int turn, int multiprocessors, uint64_t *state) {
    static const struct {
        int encoding;
        tlm_type wide;
        int zero_point; /* for all groups, in place of its own */
    } kinds[] = {{1, TLM_BF16},  {0, TLM_F16},   {13, TLM_BF16}, {2, TLM_BF16},     {0, TLM_BF16},
                 {13, TLM_F16},  {3, TLM_F16},   {4, TLM_BF16},  {6, TLM_BF16},     {14, TLM_BF16},
                 {12, TLM_BF16}, {10, TLM_BF16}, {1, TLM_F16},   {1, TLM_BF16, 201}};
    self->family = self->kernel = "encoded-mma";
    self->encoding = encoded_trial((uint64_t)kinds[turn % COUNT_OF(kinds)].encoding).encoding;
    if (kinds[turn % COUNT_OF(kinds)].zero_point) {
        self->encoding.has_zeros = false;
        self->encoding.zero_point = kinds[turn % COUNT_OF(kinds)].zero_point;
    }
    self->encoding.transposed = false;
    self->encoding.rounds_to = HALF_TYPES;
    self->a = kinds[turn % COUNT_OF(kinds)].wide;
    self->b = TLM_F32;
    self->m = 1 + below(state, 16);
    self->n = 1 + below(state, 40) + (turn % 2 ? 32 * multiprocessors : 0);
    self->k = turn % 3 ? 32 * (5 + below(state, 70)) : 2048;
    self->b_layout = turn % 3 ? ODD_COLUMNS : COLUMNS;
    if (self->values == TINY || (self->a == TLM_F16 && self->values == SPREAD))
        self->values = ORDINARY;
}

static void aim_at_warp_dots(trial *self, int turn, int multiprocessors, uint64_t *state) {
    self->kernel = "warp-dots";
    self->a = self->b = TLM_F32;
    self->m = 1 + turn * 3 % 8;
    self->n = (turn % 3 ? 2L * multiprocessors : 1) + below(state, 20);
    self->k = 4 * (turn % 3 ? 33 + below(state, 800) : 1 + below(state, 50));
    self->b_layout = COLUMNS;
}

static void aim_at_tiny_batches(trial *self, int turn, int multiprocessors, uint64_t *state) {
    static const tlm_type types[] = {TLM_F32, TLM_BF16, TLM_F16};
    self->kernel = "tiny-batches";
    self->a = types[turn % 3];
    self->b = types[below(state, 4) ? turn % 3 : below(state, 3)];
    const int side = turn % 4 == 3 ? 32 : turn % 2 ? 16 : 8;
    self->m = side - below(state, 2) * below(state, 8);
    self->n = side - below(state, 2) * below(state, 8);
    self->k = 1 + below(state, 40);
    self->a_layout = below(state, LAYOUTS);
    self->batch[1] = 5L * multiprocessors + below(state, 30);
    self->a_broadcast &= 1; /* or the batches could merge into one product */
    self->b_broadcast &= 1;
}

trial thin_gpu_trial(int index, int multiprocessors) {
    uint64_t state = (uint64_t)index;
    trial self = random_trial(7000000 + state, 8);
    self.device = "cuda";
    self.policy = "";
    self.packed = self.dense = false;
    self.a_layout = ROWS;
    self.d = index % 5 ? TLM_F32 : TLM_BF16;
    self.bias = self.bias ? TLM_F32 : TLM_TYPE_NONE;
    self.batch[2] = self.batch[1] = 0;
    for (int side = 0; side < 2; side++)
        self.scale[side] = (trial_scale){self.scale[side].type ? TLM_F32 : TLM_TYPE_NONE, 1, 0};
    if (index % 2 == 0)
        aim_at_encoded_mma(&self, index / 2, multiprocessors, &state);
    else
        (index % 4 == 1 ? aim_at_warp_dots : aim_at_tiny_batches)(&self, index / 4, multiprocessors,
                                                                  &state);
    if (index % 4 != 3) /* batches that share B would merge into more rows */
        self.b_broadcast = 0;
    self.gated = index % 4 != 3 && index % 7 == 6;
    self.beta = self.gated ? 0 : self.beta;
    return self;
}
