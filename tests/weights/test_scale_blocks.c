/* The one rule by which a scale's block is inferred. */
#include "test.h"

enum { OF_B = 0, OF_A = 1, REFUSED = -1 };

static const struct {
    tlm_type type;
    int k_axis, in_state_dict;
    int64_t extents[2], counts[2], blocks[2];
} cases[] = {
    {TLM_F32, OF_B, 0, {192, 4}, {1, 1}, {0, 0}},
    {TLM_F32, OF_B, 0, {192, 4}, {1, 4}, {0, 1}},
    {TLM_F32, OF_B, 0, {256, 4}, {2, 1}, {128, 0}},
    {TLM_F32, OF_B, 0, {576, 300}, {5, 300}, {128, 1}}, /* a power of two alone */
    {TLM_F32, OF_B, 0, {384, 8}, {4, 8}, {96, 1}},      /* an even division alone */
    {TLM_F32, OF_B, 0, {192, 4}, {2, 1}, {REFUSED}},    /* 96 or 128 */
    {TLM_F32, OF_B, 0, {256, 192}, {2, 2}, {REFUSED}},
    {TLM_F32, OF_A, 0, {8, 576}, {8, 3}, {REFUSED}},
    {TLM_F32, OF_B, 0, {100, 4}, {3, 4}, {REFUSED}}, /* neither */
    {TLM_F32, OF_B, 0, {4, 4}, {8, 4}, {REFUSED}},
    {TLM_F32, OF_B, 0, {4, 4}, {0, 4}, {REFUSED}},
    {TLM_F32, OF_B, 0, {0, 4}, {0, 4}, {0, 1}},

    {TLM_F32, OF_B, 0, {8, 4}, {4, 1}, {REFUSED}}, /* vectors laid the wrong way */
    {TLM_F32, OF_B, 0, {4, 4}, {4, 1}, {REFUSED}},
    {TLM_F32, OF_B, 0, {4, 8}, {1, 4}, {REFUSED}},
    {TLM_F32, OF_A, 0, {4, 8}, {1, 4}, {REFUSED}},
    {TLM_F32, OF_A, 0, {4, 4}, {1, 4}, {REFUSED}},
    {TLM_F32, OF_B, 0, {4, 4}, {1, 4}, {0, 1}},
    {TLM_F32, OF_A, 0, {4, 4}, {4, 1}, {1, 0}},
    {TLM_F32, OF_B, 0, {8, 4}, {8, 1}, {1, 0}},

    {TLM_E8M0, OF_B, 0, {48, 4}, {2, 4}, {32, 1}},
    {TLM_E8M0, OF_A, 0, {4, 48}, {4, 2}, {1, 32}},
    {TLM_E8M0, OF_B, 0, {128, 4}, {4, 1}, {32, 0}},
    {TLM_E8M0, OF_B, 0, {32, 48}, {1, 2}, {REFUSED}}, /* 32 is for K alone */
    {TLM_E8M0, OF_B, 0, {8, 4}, {4, 1}, {REFUSED}},
    {TLM_E8M0, OF_B, 0, {256, 256}, {2, 2}, {128, 128}},

    {TLM_F32, OF_B, 1, {192, 192}, {2, 2}, {128, 128}},
    {TLM_F32, OF_B, 1, {512, 4}, {4, 1}, {128, 0}},
    {TLM_F32, OF_B, 1, {192, 200}, {2, 200}, {REFUSED}}, /* 128x128 fits one axis */
    {TLM_F32, OF_B, 1, {576, 64}, {3, 1}, {REFUSED}},
    {TLM_F32, OF_B, 1, {64, 64}, {1, 64}, {0, 1}},
};

TEST(a_block_is_inferred_only_where_the_readings_agree) {
    for (int i = 0; i < COUNT_OF(cases); i++) {
        int64_t blocks[2];
        tlm_status status = tlm_infer_blocks(cases[i].type, cases[i].extents, cases[i].counts,
                                             cases[i].k_axis, cases[i].in_state_dict, blocks);
        if (cases[i].blocks[0] == REFUSED
                ? status != TLM_INVALID
                : status != TLM_OK || memcmp(blocks, cases[i].blocks, sizeof blocks) != 0)
            fail_msg("case %d gave the status %d", i, status);
    }
}

TEST(one_axis_is_not_guessed_either) {
    int64_t block;
    assert_fails(tlm_scale_block(TLM_F32, 192, 2, &block), TLM_INVALID, "of 96 or of 128");
    assert_ok(tlm_scale_block(TLM_E8M0, 48, 2, &block));
    assert_int_equal(block, 32);
    assert_ok(tlm_scale_block(TLM_F32, INT64_MAX, 2, &block));
    assert_int_equal(block, (int64_t)1 << 62);
}

TEST(bad_arguments_are_refused) {
    int64_t two[2] = {2, 2}, negative[2] = {-2, 2}, blocks[2];
    assert_fails(tlm_infer_blocks(TLM_F32, NULL, two, 0, 0, blocks), TLM_INVALID, "null");
    assert_fails(tlm_infer_blocks(TLM_F32, two, NULL, 0, 0, blocks), TLM_INVALID, "null");
    assert_fails(tlm_infer_blocks(TLM_F32, two, two, 0, 0, NULL), TLM_INVALID, "null");
    assert_fails(tlm_infer_blocks(TLM_F32, two, two, 2, 0, blocks), TLM_INVALID, "k_axis");
    assert_fails(tlm_infer_blocks(TLM_F32, negative, two, 0, 0, blocks), TLM_INVALID, "-2");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_is_inferred_only_where_the_readings_agree),
        cmocka_unit_test(one_axis_is_not_guessed_either),
        cmocka_unit_test(bad_arguments_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
