/* The policy's text, and the accumulator table. */
#include "test.h"

static tlm_policy parsed(const char *text) {
    tlm_policy policy = {.size = sizeof policy};
    assert_ok(tlm_policy_parse(text, &policy));
    return policy;
}

static void assert_canonical(const char *text, const char *expected) {
    tlm_policy policy = parsed(text);
    char *found;
    assert_ok(tlm_policy_text(&policy, &found));
    assert_string_equal(found, expected);
    tlm_free(found);
}

TEST(text_has_one_canonical_form) {
    assert_canonical("", "");
    assert_canonical(" , ", "");
    assert_canonical("tf32_matmuls=off,narrow_compute_f32=1,fp8_arithmetic=auto", "");
    assert_canonical(" BF16_Arithmetic = NARROW ,\ttf32_matmuls=True,\r\n",
                     "tf32_matmuls=on,bf16_arithmetic=narrow");
    assert_canonical("fp16_arithmetic=on,fp8_arithmetic=off",
                     "fp16_arithmetic=narrow,fp8_arithmetic=wide");
    assert_canonical("saturate=1,narrow_compute_f32=false,saturate=on",
                     "narrow_compute_f32=off,saturate=on");
    assert_canonical("keep_subnormals=Auto", "");
    assert_canonical("keep_subnormals=0", "keep_subnormals=off");
    assert_canonical("keep_subnormals=true", "keep_subnormals=on");
}

TEST(bad_text_names_its_cause) {
    tlm_policy policy = {.size = sizeof policy};
    assert_fails(tlm_policy_parse("speed=on", &policy), TLM_INVALID,
                 "unknown policy field 'speed'");
    assert_fails(tlm_policy_parse("=on", &policy), TLM_INVALID, "unknown policy field ''");
    assert_fails(tlm_policy_parse("saturate", &policy), TLM_INVALID, "needs a value");
    assert_fails(tlm_policy_parse("saturate=", &policy), TLM_INVALID, "on or off");
    assert_fails(tlm_policy_parse("saturate=wide", &policy), TLM_INVALID, "not 'wide'");
    assert_fails(tlm_policy_parse("saturate=on,saturate=off", &policy), TLM_INVALID,
                 "two different");
    assert_fails(tlm_policy_parse("keep_subnormals=wide", &policy), TLM_INVALID, "auto, on or off");
    assert_fails(tlm_policy_parse("saturate=auto", &policy), TLM_INVALID, "takes on or off");
    char *text;
    policy.f32_split = (tlm_switch)3;
    assert_fails(tlm_policy_text(&policy, &text), TLM_INVALID, "f32_split");
}

static tlm_type accumulator(const char *target, const char *text, tlm_type a, tlm_type b,
                            tlm_type d) {
    tlm_policy policy = parsed(text);
    tlm_type found;
    assert_ok(tlm_accumulator(&policy, target, a, b, d, &found));
    return found;
}

/* Letters for wide, auto and narrow, with narrow_compute_f32 on and then off: 's' is the storage
 * type. */
TEST(the_table_for_one_16_bit_type) {
    static const char *const rows[][3] = {
        {"gfx1100", "--s--s", "--s--s"},  {"gfx1201", "--s--s", "--s--s"},
        {"metal", "--s--s", "--s--s"},    {"sm_70", "--s--s", "------"},
        {"sm_90", "--s--s", "------"},    {"gfx90a:xnack-", "------", "------"},
        {"mi300x", "------", "------"},   {"arm-fp16", "--s-ss", "----ss"},
        {"x86-amx", "--s-ss", "----ss"},  {"x86-avx512-bf16", "----ss", "----ss"},
        {"arm-neon", "----ss", "----ss"}, {"generic", "----ss", "----ss"}};
    static const char *const widths[] = {"wide", "auto", "narrow"};
    for (int row = 0; row < COUNT_OF(rows); row++)
        for (int i = 0; i < 12; i++) {
            tlm_type type = i < 6 ? TLM_F16 : TLM_BF16;
            char text[80];
            snprintf(text, sizeof text, "%s_arithmetic=%s,narrow_compute_f32=%d",
                     i < 6 ? "fp16" : "bf16", widths[i % 3], i % 6 < 3);
            if (accumulator(rows[row][0], text, type, type, type) !=
                (rows[row][1 + i / 6][i % 6] == 's' ? type : TLM_F32))
                fail_msg("%s with %s", rows[row][0], text);
        }
}

TEST(mixed_types) {
    assert_int_equal(accumulator("gfx1100", "fp16_arithmetic=narrow", TLM_F16, TLM_F16, TLM_F32),
                     TLM_F32);
    assert_int_equal(accumulator("gfx1100", "fp16_arithmetic=narrow", TLM_BF16, TLM_BF16, TLM_BF16),
                     TLM_F32);
    assert_int_equal(accumulator("sm_90", "", TLM_F16, TLM_F16, TLM_F64), TLM_F64);
    assert_int_equal(accumulator("sm_90", "", TLM_I8, TLM_F16, TLM_I32), TLM_F32);
    assert_int_equal(accumulator("host", "", TLM_U8, TLM_I8, TLM_F32), TLM_I32);
    assert_int_equal(accumulator("host", "narrow_compute_f32=off", TLM_F32, TLM_F64, TLM_E4M3),
                     TLM_E4M3);
    assert_int_equal(accumulator("host", "narrow_compute_f32=off,fp8_arithmetic=wide", TLM_F32,
                                 TLM_F32, TLM_E4M3),
                     TLM_F32);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_has_one_canonical_form), cmocka_unit_test(bad_text_names_its_cause),
        cmocka_unit_test(the_table_for_one_16_bit_type), cmocka_unit_test(mixed_types)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
