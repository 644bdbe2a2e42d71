#include "trial.h"

#define PICK(state, array) ((array)[next_random(state) % (uint64_t)COUNT_OF(array)])

static bool one_in(uint64_t *state, unsigned count) {
    return next_random(state) % count == 0;
}

static int64_t draw_extent(uint64_t *state, int64_t largest) {
    static const int64_t edges[] = {1,  1,  2,  3,  7,  8,  15, 16,  17,  31,
                                    32, 33, 47, 48, 49, 64, 65, 127, 128, 129};
    if (one_in(state, 60))
        return 0;
    return one_in(state, 2) ? min64(PICK(state, edges), largest)
                            : 1 + (int64_t)(next_random(state) % (uint64_t)largest);
}

static tlm_type draw_type(uint64_t *state, int role) {
    tlm_type type;
    do
        type = (tlm_type)(next_random(state) % (one_in(state, 2) ? TLM_BF16 + 1 : TYPE_COUNT));
    while (!(tlmi_formats[type].roles & role));
    return type;
}

trial random_trial(uint64_t seed, int64_t largest) {
    static const char *const policies[] = {
        "",
        "",
        "",
        "saturate=on",
        "keep_subnormals=on",
        "narrow_compute_f32=off",
        "batch_invariant=on",
        "fp16_arithmetic=narrow,bf16_arithmetic=narrow,fp8_arithmetic=narrow",
        "tf32_matmuls=on,fp8_arithmetic=wide",
        "f32_split=on"};
    static const int64_t outer_blocks[] = {0, 1, 1, 16, 128},
                         depth_blocks[] = {0, 0, 0, 32, 128, 7};
    static const double alphas[] = {1, 1, -0.75, 0.1}, betas[] = {0, 0, 1, -0.3};
    static const tlm_type biases[] = {TLM_F32, TLM_F16, TLM_BF16};
    uint64_t state = seed;
    trial self = {.seed = seed};
    self.policy = PICK(&state, policies);
    self.a = draw_type(&state, ROLE_OPERAND);
    self.b = one_in(&state, 2) ? self.a : draw_type(&state, ROLE_OPERAND);
    self.d = one_in(&state, 2) ? tlm_result_type(self.a, self.b) : draw_type(&state, ROLE_RESULT);
    self.m = draw_extent(&state, largest);
    self.n = draw_extent(&state, largest);
    self.k = draw_extent(&state, one_in(&state, 6) ? 1400 : 2 * largest);
    self.a_layout = (layout)(next_random(&state) % LAYOUTS);
    self.b_layout = (layout)(next_random(&state) % LAYOUTS);
    self.d_layout = (layout)(next_random(&state) % LAYOUTS);
    self.values = (value_kind)(next_random(&state) % VALUE_KINDS);
    self.alpha = PICK(&state, alphas);
    self.beta = PICK(&state, betas);
    self.in_place = one_in(&state, 2);
    if (one_in(&state, 25)) {
        self.no_product = true;
        self.alpha = 0;
    }
    if (one_in(&state, 3))
        self.bias = PICK(&state, biases);
    if (one_in(&state, 3))
        self.activation = (tlm_activation)(1 + next_random(&state) % TLM_RELU2);
    for (int axis = 0; axis < 3; axis++)
        self.batch[axis] = one_in(&state, 5) ? 2 : 1;
    self.a_broadcast = one_in(&state, 3) ? next_random(&state) & 7 : 0;
    self.b_broadcast = one_in(&state, 2) ? next_random(&state) & 7 : 0;
    for (int side = 0; side < 2; side++)
        if (one_in(&state, 4)) {
            self.scale[side].type = draw_type(&state, ROLE_SCALE);
            self.scale[side].outer = PICK(&state, outer_blocks);
            self.scale[side].depth = PICK(&state, depth_blocks);
            if (self.scale[side].type == TLM_F64 && (self.d != TLM_F64 || self.scale[side].depth))
                self.scale[side].type = TLM_F32;
        }
    self.packed = one_in(&state, 4);
    return self;
}

/* Chance seldom pairs a policy with the types that it governs, and never draws a K that is split.
 * So every third trial takes these in turn, with each kind of values. */
trial random_gpu_trial(uint64_t seed) {
    static const struct {
        tlm_type type, d;
        const char *policy;
        bool is_long;
    } steered[] = {{TLM_BF16, TLM_F32, "", true},
                   {TLM_F16, TLM_F16, "keep_subnormals=on,require_matrix_unit=on", true},
                   {TLM_F32, TLM_F32, "tf32_matmuls=on", true},
                   {TLM_E5M2, TLM_BF16, "fp8_arithmetic=narrow", true},
                   {TLM_E4M3, TLM_F32, ""},
                   {TLM_E4M3, TLM_E4M3, "fp8_arithmetic=wide,saturate=on"},
                   {TLM_F16, TLM_F16, "fp16_arithmetic=narrow"},
                   {TLM_F32, TLM_F32, "f32_split=on"},
                   {TLM_I8, TLM_I32, ""}};
    uint64_t row = seed / 3 % COUNT_OF(steered);
    bool is_steered = seed % 3 == 1, is_long = is_steered && steered[row].is_long;
    trial self = random_trial(seed, is_long ? 60 : 300);
    self.device = "cuda";
    if (!is_steered)
        return self;
    self.a = self.b = steered[row].type;
    self.d = steered[row].d;
    self.policy = steered[row].policy;
    self.values = seed / 3 / COUNT_OF(steered) % VALUE_KINDS;
    for (int side = 0; side < 2; side++) {
        self.scale[side].depth = 0;
        if (self.scale[side].type == TLM_F64) /* it was drawn for another D */
            self.scale[side].type = TLM_F32;
    }
    self.m += !self.m;
    self.n += !self.n;
    self.k = is_long ? 8192 + 29 * self.k % 4096 : self.k + !self.k;
    return self;
}
