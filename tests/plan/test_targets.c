/* The ways to spell a target, and the number of multiprocessors that each stands for. */
#include "test.h"

static tlm_target_info found(const char *text) {
    tlm_target_info info = {.size = sizeof info};
    assert_ok(tlm_target_query(text, &info));
    return info;
}

TEST(ordinary_spellings_name_the_card) {
    static const struct {
        const char *text, *target;
        int multiprocessors;
    } rows[] = {{"sm90", "sm_90", 132},
                {" SM 90a ", "sm_90", 132},
                {"sm120f:sms=84", "sm_120", 84},
                {"GFX90A:xnack-", "gfx90a", 104},
                {"AVX2", "x86-avx2", 0},
                {"x86_avx512_bf16", "x86-avx512-bf16", 0},
                {"RTX 4090", "sm_89", 128},
                {"4090", "sm_89", 128},
                {"a10g", "sm_86", 80},
                {"NVIDIA A10", "sm_86", 72},
                {"Tesla V100-SXM2-16GB", "sm_70", 80},
                {"NVIDIA A100-PCIE-40GB", "sm_80", 108},
                {"NVIDIA H100 80GB HBM3", "sm_90", 132},
                {"NVIDIA H100 PCIe", "sm_90", 114},
                {"H100 80 GB PCIe", "sm_90", 114},
                {"NVIDIA GH200 144G HBM3e", "sm_90", 132},
                {"NVIDIA H20", "sm_90", 78},
                {"NVIDIA GeForce RTX 4070 Ti SUPER", "sm_89", 66},
                {"NVIDIA RTX A6000", "sm_86", 84},
                {"NVIDIA RTX 6000 Ada Generation", "sm_89", 142},
                {"NVIDIA RTX PRO 6000 Blackwell Server Edition", "sm_120", 188},
                {"AMD Instinct MI300X OAM", "gfx942", 304},
                {"Aqua Vanjaram [Instinct MI300X]", "gfx942", 304},
                {"Radeon RX 7900 XTX", "gfx1100", 48},
                {"Radeon RX 7900 XT", "gfx1100", 42},
                {"AMD Radeon PRO W7900 Dual Slot", "gfx1100", 48},
                {"AMD Radeon RX 9070 XT", "gfx1201", 32},
                {"AMD Radeon AI PRO R9700", "gfx1201", 32},
                {"gfx1100", "gfx1100", 48}};
    for (int i = 0; i < COUNT_OF(rows); i++) {
        tlm_target_info info = found(rows[i].text);
        if (strcmp(info.name, rows[i].target) != 0 ||
            info.multiprocessors != rows[i].multiprocessors)
            fail_msg("%s is %s:sms=%d", rows[i].text, info.name, info.multiprocessors);
    }
    assert_string_equal(found("CPU").name, found("host").name);
}

TEST(every_listed_name_is_known) {
    for (int i = 0; tlm_target_name(i); i++)
        assert_string_equal(found(tlm_target_name(i)).name, tlm_target_name(i));
    for (int i = 0; tlm_card_name(i); i++)
        assert_true(found(tlm_card_name(i)).multiprocessors > 0);
}

TEST(a_count_is_never_guessed) {
    static const char *const unknown[] = {"NVIDIA GeForce RTX 4090 Laptop GPU",
                                          "NVIDIA A100-SXM4-40GB MIG 1g.5gb",
                                          "RTX 3080",
                                          "RTX 6000",
                                          "AMD Instinct MI250X/MI250",
                                          "Navi 31 [Radeon RX 7900 XT/7900 XTX]",
                                          "AMD Radeon Graphics",
                                          "gfx90",
                                          "sm_90b",
                                          "h100\xc3\xa9",
                                          "h100 00000000000000000000000000000000",
                                          ""};
    tlm_target_info info = {.size = sizeof info};
    for (int i = 0; i < COUNT_OF(unknown); i++) {
        assert_int_not_equal(tlm_target_query(unknown[i], &info), TLM_OK);
        assert_non_null(strstr(tlm_error_message(), "sm_86:sms=68"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(ordinary_spellings_name_the_card),
                                       cmocka_unit_test(every_listed_name_is_known),
                                       cmocka_unit_test(a_count_is_never_guessed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
