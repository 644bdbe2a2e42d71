/* AMD's own run-time compiler builds the kernels. No GPU is needed. */
#include <stdlib.h>

#include "conversion_trials.h"
#include "gpu/compiler.h"
#include "gpu/gpu.h"
#include "test.h"

/* With the first release of ROCm that knows each, if that is after 6.3. */
static const struct {
    const char *name;
    int major, minor;
} targets[] = {{"gfx908"},  {"gfx942"},  {"gfx90a"},        {"gfx950", 7, 0},
               {"gfx1100"}, {"gfx1101"}, {"gfx1102"},       {"gfx1103"},
               {"gfx1150"}, {"gfx1151"}, {"gfx1152"},       {"gfx1153", 7, 0},
               {"gfx1200"}, {"gfx1201"}, {"gfx1170", 7, 3}, {"gfx1250", 7, 2}};
static const trial kinds[] = {
    {.a = TLM_BF16, .b = TLM_BF16, .d = TLM_BF16, .activation = TLM_GELU},
    {.a = TLM_E4M3FNUZ, .b = TLM_E5M2FNUZ, .d = TLM_F16, .b_layout = COLUMNS},
    {.a = TLM_E4M3,
     .b = TLM_E2M1X2,
     .d = TLM_F32,
     .b_layout = COLUMNS,
     .scale[1] = {TLM_E8M0, 1, 32}},
    {.a = TLM_I8, .b = TLM_I8, .d = TLM_I32},
    {.a = TLM_F16,
     .b = TLM_F32,
     .d = TLM_F16,
     .encoding = {sizeof(tlm_encoding), 5, 32, 8, .scale = TLM_U8, .minimum = TLM_I8,
                  .outer = TLM_F16, .rounds_to = HALF_TYPES}},
    {.a = TLM_F32, .b = TLM_F32, .d = TLM_F32, .policy = "tf32_matmuls=on"},
    {.a = TLM_F16, .b = TLM_F16, .d = TLM_F16, .policy = "fp16_arithmetic=narrow"},
    {.a = TLM_F64, .b = TLM_F64, .d = TLM_F64, .activation = TLM_SILU}};

static int version;

/* The code object's notes are MessagePack, where a number below 128 is its own byte. */
static bool has_spills(const tlmi_binary *binary) {
    static const char key[] = ".vgpr_spill_count";
    const char *end = binary->code + binary->size, *at = binary->code;
    int count = 0;
    for (; (at = memmem(at, (size_t)(end - at), key, strlen(key))); count++)
        if (*(at += strlen(key)))
            return true;
    return !count;
}

/* Each target gets one kind. */
static bool check(int index, char failure[FAILURE_BYTES]) {
    const char *target = targets[index].name;
    trial self = kinds[index % COUNT_OF(kinds)];
    self.m = self.n = self.k = 8192;
    tlm_plan *plan = NULL;
    tlmi_binary binary = {0};
    tlm_status status = trial_plan(&self, target, &plan);
    if (status == TLM_OK)
        status = tlmi_gpu_compile(&plan->schedule.gpu.variant, false, &binary);
    char needed[48];
    snprintf(needed, sizeof needed, "ROCm %d.%d or later", targets[index].major,
             targets[index].minor);
    bool too_new = version < (100 * targets[index].major + targets[index].minor) * 100000;
    bool right = too_new ? status == TLM_UNAVAILABLE && strstr(tlm_error_message(), needed)
                         : status == TLM_OK && !has_spills(&binary) &&
                               memmem(binary.code, binary.size, target, strlen(target));
    snprintf(failure, FAILURE_BYTES, "%s %s: %.900s", target, tlmi_name(self.a),
             status ? tlm_error_message() : "it spills, or is for another target");
    tlm_plan_destroy(plan);
    free(binary.code);
    free(binary.log);
    return right;
}

TEST(every_target_compiles_without_spills_or_is_refused) {
    assert_int_equal(count_failures(COUNT_OF(targets), check), 0);
}

static bool check_conversion(int index, char failure[FAILURE_BYTES]) {
    tlmi_variant variant;
    tlmi_binary binary;
    conversion_variant(index % 2 ? "gfx942" : "gfx1100", 3 * index, &variant);
    const tlm_status status = tlmi_gpu_compile(&variant, false, &binary);
    const bool right = status == TLM_OK && !has_spills(&binary);
    snprintf(failure, FAILURE_BYTES, "conversion %d: %.900s", 3 * index,
             status ? tlm_error_message() : "it spills");
    free(binary.code);
    free(binary.log);
    return right;
}

TEST(a_third_of_the_conversions_compile) {
    assert_int_equal(count_failures((conversion_kinds() + 2) / 3, check_conversion), 0);
}

int main(void) {
    if (tlmi_hip_version(&version) != TLM_OK || version < 60300000) {
        printf("skipped: needs ROCm 6.3 or later. %s\n", tlm_error_message());
        return SKIPPED;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_third_of_the_conversions_compile),
        cmocka_unit_test(every_target_compiles_without_spills_or_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
