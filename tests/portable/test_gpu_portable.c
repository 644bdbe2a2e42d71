/* The portable kernel on a real card, NVIDIA's or AMD's: bit for bit against simulate where the
 * instruction has a model, and always against the f64 reference. Hopper runs it on mma.sync.
 *
 *     test_gpu_portable [DEVICE [RANDOM_TRIALS [EVERY]]]
 *
 * With EVERY it runs one in that many of the chosen trials, and leaves out the reported faults.
 * Without DEVICE it takes the first GPU, or skips. */
#include <stdlib.h>

#include "encoded_trials.h"
#include "fixed_trials.h"
#include "grouped_trials.h"
#include "reported.h"
#include "test.h"
#include "trial.h"

static tlm_device_info device = {.size = sizeof device};
static int random_count = 60, every = 1, added;
static trial trials[512];

static trial kind(tlm_type a, tlm_type b, tlm_type d, const char *policy) {
    return (trial){.a = a,
                   .b = b,
                   .d = d,
                   .policy = policy,
                   .m = 261,
                   .n = 275,
                   .k = 403,
                   .device = device.name,
                   .family = "portable"};
}

/* With the index-th of the tilings that it can take; false past the last. */
static bool add(trial self, int index) {
    tlm_plan *plan;
    if (added == COUNT_OF(trials) || trial_plan(&self, device.target, &plan) != TLM_OK) {
        fprintf(stderr, "trial %d cannot be planned: %s\n", added, tlm_error_message());
        abort();
    }
    bool found = tlmi_tiling_at(plan, index, &self.tiling);
    self.kernel = tlmi_is_matrix_unit(tlmi_plan_instruction(plan)) ? "portable-unit" : "portable";
    self.whole_numbers = plan->arithmetic.model.step == STEP_UNKNOWN && self.values == ORDINARY;
    self.seed = (uint64_t)added;
    if (found)
        trials[added++] = self;
    tlm_plan_destroy(plan);
    return found;
}

static void add_types(void) {
    const trial kinds[] = {
        kind(TLM_BF16, TLM_BF16, TLM_BF16, ""),
        kind(TLM_F16, TLM_F16, TLM_F32, ""),
        kind(TLM_F16, TLM_F16, TLM_F16, "fp16_arithmetic=narrow"),
        kind(TLM_BF16, TLM_BF16, TLM_BF16, "bf16_arithmetic=narrow,saturate=on"),
        kind(TLM_F32, TLM_F32, TLM_F32, ""),
        kind(TLM_F32, TLM_F32, TLM_F32, "tf32_matmuls=on"),
        kind(TLM_F64, TLM_F64, TLM_F64, ""),
        kind(TLM_F16, TLM_BF16, TLM_E4M3, "keep_subnormals=on"),
        kind(TLM_E4M3, TLM_E5M2, TLM_F32, ""),
        kind(TLM_E4M3FNUZ, TLM_E5M2FNUZ, TLM_F16, ""),
        kind(TLM_E2M3, TLM_E3M2, TLM_F32, ""),
        kind(TLM_E2M1, TLM_E2M1X2, TLM_F32, ""),
        kind(TLM_BF16, TLM_E4M3, TLM_E5M2, ""),
        kind(TLM_I8, TLM_F16, TLM_F16, ""),
        kind(TLM_I8, TLM_I8, TLM_I32, ""),
        kind(TLM_U8, TLM_I8, TLM_I8, ""),
    };
    /* Trials that share a kernel are far apart, so that threads do not each compile it. */
    for (value_kind values = 0; values < VALUE_KINDS; values++)
        for (int i = 0; i < 4 * COUNT_OF(kinds); i++) {
            trial self = kinds[i / 4];
            self.a_layout = i & 1 ? COLUMNS : ROWS;
            self.b_layout = i & 2 ? COLUMNS : ROWS;
            self.d_layout = i % 3 ? ROWS : COLUMNS;
            self.values = values;
            self.m = self.n = values == ORDINARY ? 261 : 70;
            self.k = values == TINY ? 21 : 403;
            add(self, 0);
        }
}

static void add_tilings(void) {
    const trial kinds[] = {kind(TLM_BF16, TLM_BF16, TLM_F32, ""), kind(TLM_I8, TLM_I8, TLM_I32, ""),
                           kind(TLM_F32, TLM_F32, TLM_F32, "")};
    for (int i = 0; i < COUNT_OF(kinds); i++)
        for (int index = 1; add(kinds[i], index);)
            index++;
}

static void add_features(void) {
    for (layout how = 0; how < LAYOUTS; how++) {
        trial self = kind(TLM_F16, TLM_F16, TLM_F16, "");
        self.a_layout = self.b_layout = self.d_layout = how;
        self.m = self.n = 131;
        self.alpha = 0.3;
        self.beta = how % 2 ? 0 : -1.5;
        self.in_place = how > 2;
        self.bias = TLM_F16;
        self.activation = TLM_RELU + how;
        self.batch[how % 3] = self.batch[2] = 2;
        self.b_broadcast = how;
        add(self, 0);
        self.no_product = true;
        self.alpha = 0;
        add(self, 0);
    }
}

/* Unrounded, with arguments around 1, through the tails, and at the special values. */
static void add_activations(void) {
    for (int i = 0; i < 4; i++)
        for (tlm_activation activation = TLM_GELU; activation <= TLM_RELU2; activation++)
            for (int wide = 0; wide < 2; wide++) {
                trial self = kind(TLM_F32, TLM_F32, wide ? TLM_F64 : TLM_F32, "");
                self.k = 16;
                self.activation = activation;
                self.alpha = (const double[]){0.3, 4, 60, 1}[i];
                self.values = i == 3 ? SPECIAL : ORDINARY;
                add(self, 0);
            }
}

static void add_block_scales(void) {
    const struct {
        trial base;
        trial_scale of_a, of_b;
    } kinds[] = {
        {kind(TLM_E4M3, TLM_E4M3, TLM_BF16, ""), {TLM_F32, 1, 128}, {TLM_F32, 128, 128}},
        {kind(TLM_E4M3, TLM_E2M1X2, TLM_F32, ""), {TLM_E8M0, 1, 32}, {TLM_E8M0, 1, 32}},
        {kind(TLM_E2M3, TLM_E5M2, TLM_F32, ""), {TLM_F32, 1, 0}, {TLM_E8M0, 1, 64}},
        {kind(TLM_BF16, TLM_E2M1X2, TLM_BF16, ""), {0}, {TLM_E8M0, 1, 32}},
        {kind(TLM_E2M1X2, TLM_E2M1X2, TLM_F32, ""), {TLM_E8M0, 1, 32}, {TLM_E8M0, 1, 32}},
        {kind(TLM_E2M1X2, TLM_E2M1X2, TLM_F32, ""), {TLM_E4M3, 1, 16}, {TLM_E4M3, 1, 16}},
        {kind(TLM_BF16, TLM_BF16, TLM_F32, ""), {TLM_F16, 1, 24}, {0}},
        {kind(TLM_F16, TLM_F16, TLM_F16, "fp16_arithmetic=narrow"), {TLM_F32, 1, 48}, {0}},
        {kind(TLM_F16, TLM_F16, TLM_F16, "fp16_arithmetic=narrow"), {TLM_F32, 3, 7}, {0}},
        {kind(TLM_I8, TLM_I8, TLM_I32, ""), {0}, {TLM_F32, 1, 32}},
        {kind(TLM_F64, TLM_E2M1, TLM_F64, ""), {TLM_BF16, 2, 5}, {TLM_E8M0, 1, 32}},
    };
    for (int i = 0; i < 2 * COUNT_OF(kinds) * VALUE_KINDS; i++) {
        int which = i / 2 % COUNT_OF(kinds);
        trial self = kinds[which].base;
        self.m = self.n = 140;
        self.scale[0] = kinds[which].of_a;
        self.scale[1] = kinds[which].of_b;
        self.b_layout = self.d_layout = i % 2 ? ROWS : COLUMNS;
        self.values = i / (2 * COUNT_OF(kinds));
        add(self, 0);
    }
}

/* The planner's own tiles, and its split of K. */
static void add_few_rows(void) {
    static const tlm_type types[] = {TLM_BF16, TLM_F32, TLM_I8, TLM_E4M3};
    for (int i = 0; i < 2 * COUNT_OF(types); i++) {
        trial self = kind(types[i / 2], types[i / 2], TLM_F32, "");
        self.m = i % 2 ? 200 : 1 + i;
        self.n = i % 2 ? 2 * i : 200;
        self.k = 4099;
        self.b_layout = i % 4 < 2 ? COLUMNS : ROWS;
        add(self, 0);
        trials[added - 1].tiling = (tlmi_tiling){0};
    }
}

/* Long promotion with the largest tile and the planner's own, and parts of K. */
static void add_long_sums(void) {
    static const tlm_type types[] = {TLM_BF16, TLM_F32, TLM_U8, TLM_F64};
    for (int i = 0; i < 2 * COUNT_OF(types); i++) {
        trial self =
            kind(types[i / 2], types[i / 2], i < 6 ? TLM_F32 : TLM_F64, "batch_invariant=on");
        self.m = i % 2 ? 5 : 130;
        self.n = i % 2 ? 20 : 70;
        self.k = i % 2 ? 135000 : 4096 + 50 * i;
        add(self, 0);
        if (i % 2)
            trials[added - 1].tiling = (tlmi_tiling){0};
    }
}

static bool check_chosen(int index, char failure[FAILURE_BYTES]) {
    return trial_run(&trials[added - 1 - index * every], NULL, failure);
}

static bool check_random(int index, char failure[FAILURE_BYTES]) {
    trial self = random_gpu_trial((uint64_t)index + 1000);
    self.device = device.name;
    self.family = "portable";
    return trial_run(&self, NULL, failure);
}

static bool check_encoded(int index, char failure[FAILURE_BYTES]) {
    trial self = encoded_trial((uint64_t)index);
    self.device = device.name;
    self.family = index % 3 ? NULL : "portable";
    return trial_run(&self, NULL, failure);
}

TEST(encoded_weights_are_right) {
    assert_int_equal(count_failures(random_count / 2, check_encoded), 0);
}

/* Three in four have the planner's own family, and one in three has offsets to clamp. */
static bool check_grouped(int index, char failure[FAILURE_BYTES]) {
    trial self = grouped_trial((uint64_t)index);
    self.device = device.name;
    self.family = index % 16 < 4 ? "portable" : NULL;
    self.wild_offsets = index % 3 == 0;
    return trial_run(&self, NULL, failure);
}

TEST(groups_and_gates_are_right) {
    assert_int_equal(count_failures(2 * random_count, check_grouped), 0);
}

TEST(fixed_point_gives_the_pinned_hash) {
    if (every > 1 && strncmp(device.target, "gfx942", 6) != 0) /* one thinned run has them all */
        skip();
    assert_int_equal(count_fixed_faults(device.name, random_count / 2), 0);
}

static bool check_quantized_a(int index, char failure[FAILURE_BYTES]) {
    trial self = quantized_a_trial((uint64_t)index + 1, index % 4 < 2);
    self.device = device.name;
    return trial_run(&self, NULL, failure);
}

TEST(a_quantised_first_is_right) {
    assert_int_equal(count_failures(random_count, check_quantized_a), 0);
}

TEST(chosen_trials_are_right) {
    add_types();
    add_tilings();
    add_features();
    add_activations();
    add_block_scales();
    add_few_rows();
    add_long_sums();
    printf("%d trials\n", (added + every - 1) / every);
    assert_int_equal(count_failures((added + every - 1) / every, check_chosen), 0);
}

TEST(random_trials_are_right) {
    assert_int_equal(count_failures(random_count, check_random), 0);
}

TEST(reported_faults_are_absent) {
    if (every > 1)
        skip();
    assert_int_equal(count_reported_faults(device.name), 0);
}

int main(int argc, char **argv) {
    if ((argc > 1 ? tlm_device_query(NULL, argv[1], &device) : tlm_device_at(NULL, 1, &device)) !=
        TLM_OK) {
        printf("%s: %s\n", argc > 1 ? "failed" : "skipped: needs a GPU", tlm_error_message());
        return argc > 1 ? 1 : SKIPPED;
    }
    if (argc > 2)
        random_count = (int)strtol(argv[2], NULL, 10);
    if (argc > 3)
        every = (int)max64(strtol(argv[3], NULL, 10), 1);
    printf("%s: %s\n", device.description, device.target);
    const struct CMUnitTest tests[] = {cmocka_unit_test(chosen_trials_are_right),
                                       cmocka_unit_test(random_trials_are_right),
                                       cmocka_unit_test(encoded_weights_are_right),
                                       cmocka_unit_test(a_quantised_first_is_right),
                                       cmocka_unit_test(groups_and_gates_are_right),
                                       cmocka_unit_test(fixed_point_gives_the_pinned_hash),
                                       cmocka_unit_test(reported_faults_are_absent)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
