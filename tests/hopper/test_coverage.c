/* The seeded problems that a card runs against simulate reach every kind of arithmetic, each with
 * wide exponent ranges and with special values. This only plans them, so it needs no card. */
#include "test.h"
#include "trial.h"

enum { TRIALS = 200 /* what test_gpu_kernels runs by default */ };

static const char *const features[] = {"split K", "promoted fp8", "fast fp8", "an f16 sum", "tf32",
                                       "planes",  "block scales", "integers", "f64",        "FMA"};

static unsigned features_of(const tlmi_arithmetic *arithmetic) {
    bool sums_short = tlmi_sums_short(&arithmetic->model);
    const bool has[COUNT_OF(features)] = {arithmetic->part_length != 0,
                                          sums_short && arithmetic->promotion,
                                          sums_short && !arithmetic->promotion,
                                          arithmetic->accumulator == TLM_F16,
                                          arithmetic->operand[0] == TLM_TF32,
                                          arithmetic->in_planes,
                                          tlmi_has_scaling(arithmetic, SCALING_SEGMENT),
                                          arithmetic->accumulator == TLM_I32,
                                          arithmetic->accumulator == TLM_F64,
                                          arithmetic->operand[0] == TLM_F32};
    unsigned set = 0;
    for (int i = 0; i < COUNT_OF(has); i++)
        set |= (unsigned)has[i] << i;
    return set;
}

TEST(random_trials_reach_every_arithmetic) {
    unsigned reached[VALUE_KINDS] = {0};
    uint32_t types = 0;
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        trial self = random_gpu_trial(seed);
        tlm_plan *plan;
        assert_ok(trial_plan(&self, "sm_90", &plan));
        if (self.m && self.n && self.k && !self.no_product) {
            reached[self.values] |= features_of(&plan->arithmetic);
            types |= TYPE_BIT(self.a) | TYPE_BIT(self.b);
        }
        tlm_plan_destroy(plan);
    }
    for (int i = 0; i < COUNT_OF(features); i++)
        if (!(((reached[SPREAD] | reached[TINY]) & reached[SPECIAL]) >> i & 1))
            fail_msg("too few trials have %s", features[i]);
    for (int type = 0; type < TYPE_COUNT; type++)
        assert_int_equal(types >> type & 1, (tlmi_formats[type].roles & ROLE_OPERAND) != 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_trials_reach_every_arithmetic)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
