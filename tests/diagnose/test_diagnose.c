/* tlm_diagnose and tlm_simulate_dot as C calls. The Python tests try the verdicts at length. */
#include <fenv.h>
#include <stdlib.h>

#include "test.h"

enum { M = 37, N = 45, K = 70 };

static float a[M * K], b[K * N], d[M * N];
static const tlm_arguments arguments = {
    .size = sizeof arguments, .alpha = 1, .a = a, .b = b, .d = d};
static tlm_matrix left, right, result;
static tlm_problem problem;

static void compute(const char *policy_text, int64_t k) {
    uint64_t seed = 1;
    for (int i = 0; i < M * K + K * N; i++)
        *(i < M * K ? &a[i] : &b[i - M * K]) = (float)(int64_t)next_random(&seed) * 0x1p-63F;
    left = row_major(TLM_F32, K);
    right = result = row_major(TLM_F32, N);
    problem = (tlm_problem){sizeof problem, M, N, k, &left, &right, &result};
    tlm_policy policy = {.size = sizeof policy};
    tlm_plan *plan;
    assert_ok(tlm_policy_parse(policy_text, &policy));
    assert_ok(tlm_plan_create(&problem, &policy, "h100", &plan));
    assert_ok(tlm_simulate(NULL, plan, &arguments));
    tlm_plan_destroy(plan);
    problem.k = K;
}

static tlm_diagnosis *diagnose_with(int threads) {
    tlm_context *context;
    tlm_diagnosis *found;
    assert_ok(
        tlm_context_create(&(tlm_context_options){sizeof(tlm_context_options), threads}, &context));
    assert_ok(tlm_diagnose(context, &problem, NULL, NULL, &arguments, &found));
    tlm_context_destroy(context);
    return found;
}

TEST(a_cause_names_its_card_in_any_rounding_mode) {
    compute("tf32_matmuls=on", K);
    fesetround(FE_UPWARD);
    tlm_diagnosis *found = diagnose_with(2);
    assert_int_equal(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    assert_true(found->consistent && found->causes[0]->exact && !found->hints[0]);
    assert_string_equal(found->causes[0]->policy, "tf32_matmuls=on");
    assert_string_equal(found->causes[0]->targets[0], "sm_90");
    assert_int_equal(found->replayed, M * N);
    tlm_free(found);
}

TEST(a_fault_is_the_same_on_any_number_of_threads) {
    compute("", K - 6);
    tlm_diagnosis *one = diagnose_with(1), *many = diagnose_with(5);
    assert_true(!one->consistent && !one->causes[0] && one->wrong > M * N * 9 / 10);
    assert_non_null(strstr(one->hints[0], "the last 6 of 70"));
    assert_true(one->wrong == many->wrong && one->worst_index == many->worst_index &&
                one->atol == many->atol);
    assert_memory_equal(one->wrong_indices, many->wrong_indices, one->listed * sizeof(int64_t));
    assert_memory_equal(one->map, many->map, sizeof(float) * M * N);
    tlm_free(one);
    tlm_free(many);
}

TEST(bad_arguments_are_named) {
    tlm_diagnosis *found;
    tlm_arguments without_d = arguments;
    without_d.d = NULL;
    compute("", K);
    assert_fails(tlm_diagnose(NULL, &problem, NULL, NULL, &arguments, NULL), TLM_INVALID, "null");
    assert_fails(tlm_diagnose(NULL, NULL, NULL, NULL, &arguments, &found), TLM_INVALID, "problem");
    assert_fails(tlm_diagnose(NULL, &problem, NULL, NULL, &without_d, &found), TLM_INVALID, "to D");
    assert_null(found);
    tlm_instruction instruction = {.size = sizeof instruction, .target = "sm_80", .a = TLM_F32};
    assert_fails(tlm_simulate_dot(&instruction, TLM_F32, 1, 1, a, b, d, d), TLM_INVALID, "b has");
    instruction.b = TLM_F32;
    assert_fails(tlm_simulate_dot(&instruction, TLM_F32, 1, 1, a, NULL, d, d), TLM_INVALID, "null");
    assert_fails(tlm_simulate_dot(&instruction, TLM_F32, INT64_MAX, 2, a, b, d, d), TLM_INVALID,
                 "overflows");
}

TEST(dots_may_be_summed_in_place) {
    float x[] = {1, 2, 3, 4, 5, 6}, sums[] = {100, 200};
    tlm_instruction instruction = {sizeof instruction, "a100", NULL, 0, TLM_F32, TLM_F32};
    assert_ok(tlm_simulate_dot(&instruction, TLM_F32, 2, 3, x, x, sums, sums));
    assert_true(sums[0] == 114 && sums[1] == 277);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cause_names_its_card_in_any_rounding_mode),
        cmocka_unit_test(a_fault_is_the_same_on_any_number_of_threads),
        cmocka_unit_test(bad_arguments_are_named), cmocka_unit_test(dots_may_be_summed_in_place)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
