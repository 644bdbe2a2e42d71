/* keep_subnormals, in plans and in tile arms. */
#include "test.h"

enum { SIDE = 16 };

static bool lists(const char *const *lines, const char *words) {
    while (*lines && !strstr(*lines, words))
        lines++;
    return *lines;
}

/* Every value of A is `a`, and of B `b`. Gives D's first element. */
static float product(const char *target, tlm_switch keep, tlm_type type, double a, double b,
                     tlm_explanation **explanation) {
    double values[2][SIDE * SIDE];
    uint16_t codes[2][SIDE * SIDE];
    float d[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) {
        values[0][i] = a;
        values[1][i] = b;
    }
    for (int side = 0; side < 2; side++)
        assert_ok(tlm_convert(TLM_F64, values[side], type, codes[side], SIDE * SIDE, 0));
    tlm_matrix operand = row_major(type, SIDE), result = row_major(TLM_F32, SIDE);
    tlm_problem problem = {sizeof problem, SIDE, SIDE, SIDE, &operand, &operand, &result};
    tlm_policy policy = {.size = sizeof policy, .keep_subnormals = keep};
    tlm_arguments arguments = {
        .size = sizeof arguments, .alpha = 1, .a = codes[0], .b = codes[1], .d = d};
    tlm_plan *plan;
    assert_ok(tlm_plan_create(&problem, &policy, target, &plan));
    assert_ok(tlm_simulate(NULL, plan, &arguments));
    if (explanation)
        assert_ok(tlm_explain(plan, explanation));
    tlm_plan_destroy(plan);
    return d[0];
}

TEST(no_target_flushes_an_operand_that_is_normal_in_f32) {
    for (int i = 0; tlm_target_name(i); i++) {
        const char *target = tlm_target_name(i);
        if (!strcmp(target, "metal") || !strcmp(target, "gfx950") || strstr(target, "gfx117") ||
            strstr(target, "gfx125")) /* they have no model */
            continue;
        if (product(target, TLM_DEFAULT, TLM_F16, 0x1p-20, 1024, NULL) != 0.015625F ||
            product(target, TLM_DEFAULT, TLM_E5M2, 0x1p-16, 1024, NULL) != 0.25F)
            fail_msg("%s", target);
    }
}

TEST(each_value_skips_its_instructions_and_the_explanation_says_so) {
    static const struct {
        tlm_switch keep;
        tlm_type type;
        double a, d;
        const char *instruction, *refusal;
    } rows[] = {{TLM_DEFAULT, TLM_F16, 0x1p-20, 0x1p-6, "x4f32", "needs keep_subnormals=off"},
                {TLM_OFF, TLM_F16, 0x1p-20, 0, "x16f16", NULL},
                {TLM_DEFAULT, TLM_BF16, 0x1p-130, 0, "bf16_1k", NULL},
                {TLM_ON, TLM_BF16, 0x1p-130, 0x1p-116, "x4f32", "keep_subnormals is on"}};
    for (int i = 0; i < COUNT_OF(rows); i++) {
        tlm_explanation *told;
        assert_true(product("gfx90a", rows[i].keep, rows[i].type, rows[i].a, 1024, &told) ==
                    rows[i].d);
        assert_non_null(strstr(told->instruction, rows[i].instruction));
        assert_true(rows[i].refusal ? lists(told->refusals, rows[i].refusal)
                                    : lists(told->roundings, "flushes subnormal operands"));
        tlm_free(told);
    }
}

static bool has_16_bit_arm(const char *target, tlm_dialect dialect, tlm_switch keep,
                           tlm_type type) {
    tlm_policy policy = {.size = sizeof policy, .keep_subnormals = keep};
    tlm_tile_arm arm = {.size = sizeof arm};
    return tlm_tile_arm_query(target, dialect, &policy, type, type, TLM_F32, &arm) == TLM_OK &&
           strstr(arm.instruction, "f16");
}

TEST(tile_arms_skip_the_same) {
    for (tlm_dialect dialect = TLM_DIALECT_HIP; dialect <= TLM_DIALECT_ROCWMMA; dialect++)
        for (tlm_switch keep = TLM_DEFAULT; keep <= TLM_ON; keep++) {
            assert_int_equal(has_16_bit_arm("gfx90a", dialect, keep, TLM_F16), keep == TLM_OFF);
            assert_int_equal(has_16_bit_arm("gfx90a", dialect, keep, TLM_BF16), keep != TLM_ON);
            assert_int_equal(has_16_bit_arm("gfx1100", dialect, keep, TLM_F16), keep != TLM_ON);
            assert_true(has_16_bit_arm("gfx942", dialect, keep, TLM_F16));
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_target_flushes_an_operand_that_is_normal_in_f32),
        cmocka_unit_test(each_value_skips_its_instructions_and_the_explanation_says_so),
        cmocka_unit_test(tile_arms_skip_the_same)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
