/* The error bound bites: results with a planted fault fail the check. */
#include <math.h>

#include "test.h"

enum { SIDE = 24, K = 256 };

typedef struct {
    const char *target, *policy;
    tlm_type type, d;
} planned;

static double a[SIDE * K], b[K * SIDE], d[SIDE * SIDE];

static tlm_plan *plan_of(planned self, int64_t k, tlm_type result) {
    tlm_matrix left = row_major(self.type, K), right = row_major(self.type, SIDE),
               out = row_major(result, SIDE);
    tlm_policy policy = {.size = sizeof policy};
    tlm_plan *plan;
    assert_ok(tlm_policy_parse(self.policy, &policy));
    assert_ok(
        tlm_plan_create(&(tlm_problem){sizeof(tlm_problem), SIDE, SIDE, k, &left, &right, &out},
                        &policy, self.target, &plan));
    return plan;
}

static const tlm_arguments arguments = {
    .size = sizeof arguments, .alpha = 1, .a = a, .b = b, .d = d};

/* Magnitudes from 1/2 to 1, so that no dropped term is small. */
static void compute(planned self, int64_t k, tlm_type result) {
    uint64_t state = 1;
    for (int i = 0; i < 2 * SIDE * K; i++) {
        uint64_t bits = next_random(&state);
        tlmi_store(self.type, i % 2 ? a : b, i / 2,
                   (bits & 1 ? 1 : -1) * (0.5 + (double)(bits >> 12) * 0x1p-53), false);
    }
    tlm_plan *plan = plan_of(self, k, result);
    assert_ok(tlm_simulate(NULL, plan, &arguments));
    tlm_plan_destroy(plan);
}

static tlm_check_report check(planned self) {
    tlm_plan *plan = plan_of(self, K, self.d);
    tlm_check_report report = {.size = sizeof report};
    assert_ok(tlm_check(NULL, plan, &arguments, 0, &report));
    tlm_plan_destroy(plan);
    return report;
}

static const planned plans[] = {{"generic", "", TLM_F64, TLM_F64},
                                {"x86-avx2", "", TLM_F32, TLM_F32},
                                {"x86-avx512-bf16", "", TLM_BF16, TLM_BF16},
                                {"arm-neon", "", TLM_F16, TLM_F16},
                                {"sm_90", "", TLM_BF16, TLM_BF16},
                                {"sm_90", "", TLM_F16, TLM_F32},
                                {"sm_90", "tf32_matmuls=on", TLM_F32, TLM_F32}};

TEST(a_dropped_term_fails_everywhere) {
    for (int i = 0; i < COUNT_OF(plans); i++) {
        compute(plans[i], K, plans[i].d);
        assert_int_equal(check(plans[i]).wrong, 0);
        compute(plans[i], K - 1, plans[i].d);
        assert_int_equal(check(plans[i]).wrong, SIDE * SIDE);
    }
}

/* Half of these values are subnormal in e2m1 and e2m3. */
TEST(a_dropped_term_fails_without_a_model) {
    const tlm_type types[] = {TLM_E2M1, TLM_E2M3, TLM_E4M3, TLM_BF16};
    for (int i = 0; i < 2 * COUNT_OF(types); i++) {
        planned subject = {i % 2 ? "gfx950" : "metal", "", types[i / 2], TLM_F32};
        for (int dropped = 0; dropped < 2; dropped++) {
            compute((planned){"generic", "", subject.type}, K - dropped, TLM_F32);
            assert_int_equal(check(subject).wrong, dropped * SIDE * SIDE);
        }
    }
}

TEST(a_narrow_accumulator_fails) {
    for (int i = 2; i < 5; i++) {
        compute((planned){"generic", "narrow_compute_f32=off", plans[i].type}, K, plans[i].d);
        assert_true(check(plans[i]).wrong > SIDE * SIDE / 2);
    }
}

TEST(a_truncating_store_fails) {
    compute(plans[4], K, TLM_F32);
    for (int i = 0; i < SIDE * SIDE; i++)
        memmove((char *)d + (ptrdiff_t)2 * i, (char *)d + (ptrdiff_t)4 * i + 2, 2);
    assert_true(check(plans[4]).wrong > SIDE * SIDE / 4);
}

TEST(one_bad_element_is_found) {
    const double planted[] = {NAN, INFINITY, 1000};
    for (int i = 0; i < COUNT_OF(planted); i++) {
        compute(plans[1], K, TLM_F32);
        tlmi_store(TLM_F32, d, 77, planted[i], false);
        assert_int_equal(check(plans[1]).wrong, 1);
        assert_int_equal(check(plans[1]).worst_index, 77);
    }
}

TEST(the_reference_and_bound_hold_the_result) {
    static double reference[SIDE * SIDE], bound[SIDE * SIDE];
    for (int i = 0; i < COUNT_OF(plans); i++) {
        compute(plans[i], K, plans[i].d);
        tlm_plan *plan = plan_of(plans[i], K, plans[i].d);
        assert_ok(tlm_reference(NULL, plan, &arguments, reference, bound));
        tlm_plan_destroy(plan);
        for (int at = 0; at < SIDE * SIDE; at++) {
            assert_true(fabs(tlmi_load(plans[i].d, d, at) - reference[at]) <= bound[at]);
            assert_true(bound[at] < 0.25);
        }
    }
}

TEST(a_narrow_fma_rounds_once) {
    assert_true(tlmi_fma(TLM_BF16, 1 + 0x1p-8, 1, 0x1p-100) == 1 + 0x1p-7);
    assert_true(tlmi_fma(TLM_BF16, 1 + 0x3p-8, 1, -0x1p-100) == 1 + 0x1p-7);
    assert_true(tlmi_fma(TLM_F32, 1 + 0x1p-12, 1 + 0x1p-12, 0x1p-100) == 1 + 0x1p-11 + 0x1p-23);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_dropped_term_fails_everywhere),
                                       cmocka_unit_test(a_dropped_term_fails_without_a_model),
                                       cmocka_unit_test(a_narrow_accumulator_fails),
                                       cmocka_unit_test(a_truncating_store_fails),
                                       cmocka_unit_test(one_bad_element_is_found),
                                       cmocka_unit_test(the_reference_and_bound_hold_the_result),
                                       cmocka_unit_test(a_narrow_fma_rounds_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
