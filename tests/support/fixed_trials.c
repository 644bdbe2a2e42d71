#include "fixed_trials.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "encoded_trials.h"
#include "grouped_trials.h"

/* These bits are a promise, on every target and from release to release. */
#define PINNED_HASH 0xa0801b3cb7882fe4U

#define FIXED "fixed_point=on"
#define WITH_BITS(bits) FIXED ",fixed_point_bits=" #bits

trial fixed_trial(uint64_t seed, int64_t largest) {
    static const char *const policies[] = {
        FIXED,
        FIXED,
        FIXED ",saturate=on",
        FIXED ",batch_invariant=on",
        FIXED ",narrow_compute_f32=off,fp16_arithmetic=narrow,tf32_matmuls=on,quantize_a=int8",
        WITH_BITS(27),
        WITH_BITS(29),
        WITH_BITS(30),
        WITH_BITS(31),
        WITH_BITS(32),
        WITH_BITS(41),
        WITH_BITS(43),
        WITH_BITS(62)};
    trial self = seed % 4 == 1   ? grouped_trial(seed / 4)
                 : seed % 8 == 7 ? encoded_trial(seed / 8)
                                 : random_trial(7000000 + seed, largest);
    self.policy = policies[seed % COUNT_OF(policies)];
    return self;
}

trial pinned_trial(int index, bool on_gpu) {
    static const trial pinned[PINNED_TRIALS] = {
        {.a = TLM_F32, .b = TLM_F32, .d = TLM_F32, .m = 19, .n = 21, .k = 70},
        {.a = TLM_BF16,
         .b = TLM_BF16,
         .d = TLM_BF16,
         .m = 33,
         .n = 18,
         .k = 300,
         .b_layout = COLUMNS,
         .bias = TLM_BF16,
         .activation = TLM_GELU,
         .tiling = {{17, 128}}},
        {.a = TLM_F64,
         .b = TLM_F64,
         .d = TLM_F64,
         .m = 9,
         .n = 17,
         .k = 50,
         .values = SPREAD,
         .d_layout = COLUMNS,
         .alpha = -0.75,
         .beta = 0.3},
        {.a = TLM_F32,
         .b = TLM_F32,
         .d = TLM_F32,
         .m = 18,
         .n = 20,
         .k = 90,
         .values = SPECIAL,
         .a_layout = SCATTERED,
         .batch = {3},
         .tiling = {{16, 128}}},
        {.a = TLM_F32,
         .b = TLM_BF16,
         .d = TLM_F32,
         .m = 12,
         .n = 10,
         .k = 40,
         .values = TINY,
         .a_layout = ODD_COLUMNS},
        {.a = TLM_F16,
         .b = TLM_E2M1X2,
         .d = TLM_F16,
         .m = 3,
         .n = 40,
         .k = 530,
         .b_layout = COLUMNS,
         .scale = {{0}, {TLM_E8M0, 1, 32}},
         .packed = true,
         .activation = TLM_SILU},
        {.a = TLM_E4M3,
         .b = TLM_E5M2,
         .d = TLM_F32,
         .m = 10,
         .n = 12,
         .k = 150,
         .scale = {{TLM_F32, 1, 7}, {TLM_F32, 1, 0}},
         .values = SPECIAL},
        {.a = TLM_F32,
         .b = TLM_I8,
         .d = TLM_I32,
         .m = 37,
         .n = 5,
         .k = 260,
         .batch = {2},
         .alpha = 1000},
        {.a = TLM_BF16,
         .b = TLM_F32,
         .d = TLM_F32,
         .m = 11,
         .n = 13,
         .k = 100,
         .encoding = {sizeof(tlm_encoding), 4, 32, 1, .has_zeros = 1, .scale = TLM_F16}},
        {.a = TLM_F32,
         .b = TLM_F32,
         .d = TLM_F64,
         .m = 9,
         .n = 9,
         .k = 33,
         .values = SPREAD,
         .policy = WITH_BITS(43)},
        {.a = TLM_F64,
         .b = TLM_F16,
         .d = TLM_F64,
         .m = 2,
         .n = 30,
         .k = 140,
         .values = TINY,
         .policy = WITH_BITS(62)},
        {.a = TLM_F32, .b = TLM_F32, .d = TLM_F32, .m = 8, .n = 50, .k = 120, .values = SPECIAL}};
    trial self = pinned[index];
    self.seed = (uint64_t)index;
    self.policy = self.policy ? self.policy : FIXED;
    if (!on_gpu)
        self.tiling = (tlmi_tiling){0};
    return self;
}

trial large_fixed_trial(int index) {
    static const trial large[LARGE_FIXED_TRIALS] = {
        {.a = TLM_F32,
         .b = TLM_F32,
         .d = TLM_F32,
         .m = 1500,
         .n = 1300,
         .k = 400,
         .b_layout = COLUMNS},
        {.a = TLM_BF16,
         .b = TLM_BF16,
         .d = TLM_BF16,
         .m = 100,
         .n = 700,
         .k = 4200,
         .bias = TLM_BF16,
         .values = SPREAD},
        {.a = TLM_F64,
         .b = TLM_F64,
         .d = TLM_F64,
         .m = 900,
         .n = 800,
         .k = 700,
         .tiling = {{400, 256}}},
        {.a = TLM_F32, .b = TLM_F32, .d = TLM_F32, .m = 20, .n = 30, .k = 140000},
        {.a = TLM_BF16,
         .b = TLM_BF16,
         .d = TLM_BF16,
         .m = 8,
         .n = 3000,
         .k = 4096,
         .b_layout = COLUMNS},
        {.a = TLM_F32,
         .b = TLM_F32,
         .d = TLM_F32,
         .m = 1,
         .n = 40,
         .k = 140000,
         .b_layout = COLUMNS}};
    trial self = large[index];
    self.policy = FIXED;
    self.kernel = self.m > 8 ? "fixed-int8" : "fixed-rows";
    return self;
}

trial packed_fixed_trial(int index) {
    static const tlm_type types[] = {TLM_BF16, TLM_F32, TLM_F16};
    const tlm_type type = types[index % COUNT_OF(types)];
    const bool has_extras = index >= 20;
    return (trial){.policy = FIXED,
                   .kernel = "fixed-packed",
                   .a = type,
                   .b = type,
                   .d = TLM_F32,
                   .m = 1 + index % (has_extras ? 4 : 8),
                   .n = 9 + 13 * index,
                   .k = index ? 5 + 211 * index : 140000,
                   .b_layout = index % LAYOUTS,
                   .batch = {has_extras ? 2 : 0},
                   .gated = index == 21,
                   .bias = has_extras ? TLM_F32 : TLM_TYPE_NONE,
                   .packed = true,
                   .values = index % VALUE_KINDS,
                   .seed = (uint64_t)index};
}

static trial where; /* the device, and any launcher */
static uint64_t first_random, hashes[PINNED_TRIALS];

static bool is_gpu(void) {
    return strncmp(where.device, "cpu", 3) != 0;
}

static bool run_there(trial self, char failure[FAILURE_BYTES]) {
    self.device = where.device;
    self.launch = where.launch;
    return trial_run(&self, NULL, failure);
}

static bool check_pinned(int index, char failure[FAILURE_BYTES]) {
    trial self = pinned_trial(index, is_gpu());
    self.hash = &hashes[index];
    return run_there(self, failure);
}

static bool check_random(int index, char failure[FAILURE_BYTES]) {
    trial self = fixed_trial(first_random + (uint64_t)index, where.launch ? 24
                                                             : index % 16 ? 70
                                                                          : 300);
    if (is_gpu() && index % 3 == 0 && !(tlmi_is_integer(self.a) && tlmi_is_integer(self.b)))
        self.tiling = (tlmi_tiling){{where.launch ? 16 : 48, 128}};
    if (is_gpu() && self.grouping) { /* only groups of rows are served there, and narrow integers */
        self.grouping =
            self.grouping == TLM_GROUPS_OF_ROWS && self.a != TLM_F64 && self.b != TLM_F64
                ? self.grouping
                : TLM_UNGROUPED;
        self.policy = index & 16 ? FIXED : WITH_BITS(29);
        self.wild_offsets = index % 3 == 0;
    }
    if (where.launch && (self.gated || self.grouping)) /* it has no way to pass these */
        return true;
    if (where.launch) { /* which is slow, and covers two batch axes */
        self.batch[0] = 0;
        self.k = min64(self.k, 300);
    }
    return run_there(self, failure);
}

/* A launcher has one machine, and so takes one trial at a time. */
static int count_in_turn(int count, bool (*check)(int index, char failure[FAILURE_BYTES])) {
    char failure[FAILURE_BYTES];
    int failures = 0;
    for (int index = 0; index < count; index++)
        if (!check(index, failure) && ++failures)
            fprintf(stderr, "case %d: %s\n", index, failure);
    return failures;
}

int count_fixed_faults_of(const char *device, trial_launcher *launch, int first_seed, int seeds) {
    uint64_t hash = 0;
    where = (trial){.device = device, .launch = launch};
    first_random = (uint64_t)first_seed;
    const int faults = (launch ? count_in_turn : count_failures)(PINNED_TRIALS, check_pinned);
    for (int i = 0; i < PINNED_TRIALS; i++) {
        hash ^= hashes[i];
        hash = next_random(&hash);
    }
    if (hash != PINNED_HASH)
        fprintf(stderr, "%s: the pinned problems have the hash 0x%" PRIx64 "\n", device, hash);
    return faults + (hash != PINNED_HASH) +
           (launch ? count_in_turn : count_failures)(seeds, check_random);
}
