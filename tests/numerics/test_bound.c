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

/* One element of A and one of B, repeated along K. An activation comes with a bias of -inf.
 * Whether the check takes `stored` for D. */
static bool takes(const tlm_type types[3], int64_t k, const double values[2],
                  tlm_activation activation, double right, double stored) {
    const tlm_matrix left = {sizeof left, types[0]}, other = {sizeof other, types[1]},
                     out = row_major(types[2], 1);
    tlm_check_report report = {.size = sizeof report};
    tlm_plan *plan;
    tlm_arguments given = arguments;
    given.bias = activation ? &(const float){-INFINITY} : NULL;
    double reference, bound;
    tlmi_store(types[0], a, 0, values[0], false);
    tlmi_store(types[1], b, 0, values[1], false);
    tlmi_store(types[2], d, 0, stored, false);
    assert_ok(
        tlm_plan_create(&(tlm_problem){sizeof(tlm_problem), 1, 1, k, &left, &other, &out,
                                       .bias = activation ? &out : NULL, .activation = activation},
                        NULL, "generic", &plan));
    assert_ok(tlm_reference(NULL, plan, &given, &reference, &bound));
    assert_true(reference == right);
    assert_ok(tlm_check(NULL, plan, &given, 0, &report));
    tlm_plan_destroy(plan);
    return !report.wrong;
}

TEST(a_wrapped_sum_fails_but_in_i32) {
    const tlm_type wide[] = {TLM_U8, TLM_U8, TLM_F64}, plain[] = {TLM_U8, TLM_U8, TLM_I32};
    const double values[] = {255, 255};
    assert_true(takes(wide, 40000, values, 0, 2601000000, 2601000000));
    assert_false(takes(wide, 40000, values, 0, 2601000000, -1693967296));
    assert_true(takes(plain, 40000, values, 0, -1693967296, -1693967296));
}

TEST(a_chain_that_stopped_growing_fails) {
    const tlm_type types[] = {TLM_F32, TLM_F32, TLM_F32};
    assert_false(takes(types, 17000000, (const double[]){1, 1}, 0, 17000000, 0x1p24));
}

TEST(an_activation_of_minus_infinity_is_zero) {
    const tlm_type types[] = {TLM_F32, TLM_F32, TLM_F32};
    const double values[] = {1, 1};
    for (tlm_activation activation = TLM_RELU; activation <= TLM_RELU2; activation++) {
        assert_true(takes(types, 1, values, activation, 0, 0));
        assert_false(takes(types, 1, values, activation, 0, NAN));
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
                                       cmocka_unit_test(a_wrapped_sum_fails_but_in_i32),
                                       cmocka_unit_test(a_chain_that_stopped_growing_fails),
                                       cmocka_unit_test(an_activation_of_minus_infinity_is_zero),
                                       cmocka_unit_test(a_narrow_fma_rounds_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
