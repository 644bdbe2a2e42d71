#include "encoded_trials.h"

#include <math.h>
#include <string.h>

#include "weights/records.h"

static int64_t below(uint64_t *state, int64_t limit) {
    return (int64_t)(next_random(state) % (uint64_t)limit);
}

static tlm_encoding encoding_at(uint64_t index) {
    static const tlm_encoding kinds[] = {
        {0, 4, 32, .zero_point = 8, .scale = TLM_F16},
        {0, 4, 128, .has_zeros = 1, .scale = TLM_BF16},
        {0, 4, 32, 8, .scale = TLM_U8, .minimum = TLM_I8, .outer = TLM_F16},
        {0, 5, 32, .scale = TLM_F16, .minimum = TLM_F16},
        {0, 6, 16, 16, .zero_point = 32, .scale = TLM_I8, .outer = TLM_F16},
        {0, 8, 32, .zero_point = 128, .scale = TLM_F16},
        {0, 4, 64, .has_table = 1, .scale = TLM_F32, .table = {-1, -0.7F, 0.3F, 0, 0.1F, 1e-3F}},
        {0, 4, 32, .has_table = 1, .scale = TLM_F16, .table = {-127, -104, 1, 13, 0, 113, 127}},
        {0, 4, 32, .has_zeros = 1, .has_index = 1, .scale = TLM_F16},
        {0, 8, 48, .has_zeros = 1, .scale = TLM_F32},
        {0, 6, 48, 3, .has_zeros = 1, .scale = TLM_BF16, .minimum = TLM_F32, .outer = TLM_BF16},
        {0, 5, 7, .zero_point = 16, .scale = TLM_F32},
        {0, 4, 1 << 20, .zero_point = 3, .scale = TLM_F32}};
    const uint64_t at = index % (COUNT_OF(kinds) + 2);
    tlm_encoding encoding = at < COUNT_OF(kinds)    ? kinds[at]
                            : at == COUNT_OF(kinds) ? tlmi_e2m1_encoding(16, TLM_E4M3)
                                                    : tlmi_e2m1_encoding(32, TLM_E8M0);
    encoding.size = sizeof encoding;
    encoding.outer_groups = (int32_t)max64(encoding.outer_groups, 1);
    return encoding;
}

trial encoded_trial(uint64_t seed) {
    static const tlm_type activations[] = {TLM_F32, TLM_BF16, TLM_F16, TLM_BF16};
    static const char *const policies[] = {"",
                                           "",
                                           "quantize_a=int8",
                                           "quantize_a=int8",
                                           "batch_invariant=on",
                                           "weight_arithmetic=wide",
                                           "quantize_a=int8,batch_invariant=on"};
    uint64_t state = seed;
    trial self = random_trial(4000000 + seed, 70);
    self.encoding = encoding_at(seed);
    self.encoding.transposed = below(&state, 8) == 0;
    self.b = TLM_F32;
    self.packed = false;
    self.scale[1].depth = 0;
    self.scale[1].type = self.scale[1].type ? TLM_F32 : TLM_TYPE_NONE;
    if (below(&state, 5) == 0) /* with any other type, policy and shape */
        return self;
    self.a = activations[below(&state, COUNT_OF(activations))];
    self.d = below(&state, 2) ? self.a : TLM_F32;
    self.bias = self.bias ? TLM_F32 : TLM_TYPE_NONE;
    self.scale[0] = (trial_scale){self.scale[0].type ? TLM_F32 : TLM_TYPE_NONE, 1, 0};
    self.policy = policies[below(&state, COUNT_OF(policies))];
    self.m = below(&state, 3) ? 1 + below(&state, 4) : 5 + below(&state, 16);
    self.n = 1 + below(&state, 150);
    self.k = below(&state, 4) ? 16 * (1 + below(&state, 70)) : 1 + below(&state, 1100);
    if (below(&state, 24) == 0) { /* past a part of K, and past what a task holds of A */
        self.k += 17000;
        self.n = min64(self.n, 20);
    }
    memset(self.batch, 0, (self.k > 600 ? 3 : 2) * sizeof *self.batch);
    return self;
}

static double draw_factor(tlm_type type, value_kind values, uint64_t *state) {
    static const double specials[] = {0.0, -0.0, INFINITY, NAN};
    const uint64_t bits = next_random(state);
    const int range = (int)min64(tlmi_formats[type].bias, 40);
    if (tlmi_is_integer(type))
        return tlmi_decode(type, bits & 255);
    if (values == SPECIAL && bits % 2048 < COUNT_OF(specials))
        return specials[bits % 2048];
    const int exponent = values == SPREAD ? (int)below(state, 2L * range) - range
                         : values == TINY ? (int)below(state, 4) - tlmi_formats[type].bias
                                          : (int)below(state, 3) - 6;
    return ldexp(1 + (double)(bits >> 40) * 0x1p-24, exponent) *
           (type != TLM_E8M0 && bits & 4096 ? -1 : 1);
}

static void draw_factors(tlm_type type, int64_t count, value_kind values, uint64_t *state,
                         char *to) {
    for (int64_t i = 0; type && i < count; i++)
        tlmi_store(type, to, i, draw_factor(type, values, state), false);
}

void draw_records(tlm_encoding *encoding, int64_t k, int64_t n, value_kind values, uint64_t *state,
                  char *data) {
    const tlmi_records records = tlmi_records_of(encoding, k, n, data);
    const Record *at = &records.at;
    const int64_t outer = divide_up(at->groups, encoding->outer_groups);
    for (char *record = data; record < data + records.count * at->bytes; record += at->bytes) {
        for (int64_t i = 0; i < at->scales; i++)
            record[i] = (char)next_random(state);
        draw_factors(encoding->scale, at->groups, values, state, record + at->scales);
        draw_factors(encoding->minimum, at->groups, values, state, record + at->minima);
        draw_factors(encoding->outer, outer, values, state, record + at->outer_scales);
        draw_factors(encoding->minimum ? encoding->outer : TLM_TYPE_NONE, outer, values, state,
                     record + at->outer_minima);
        for (int64_t i = 0; encoding->has_zeros && i < at->groups; i++)
            record[at->zeros + i] = (char)below(state, 1 << encoding->code_bits);
    }
    for (int64_t i = 0; encoding->has_index && i < records.length; i++)
        tlmi_store(TLM_I32, data + records.count * at->bytes, i, (double)below(state, at->groups),
                   false);
    tlmi_narrow_promises(&records, NULL, &(tlmi_workers){1}, &encoding->exact_in,
                         &encoding->rounds_to);
}
