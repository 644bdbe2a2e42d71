/* Compiles every kernel that the GPU trials run. The assembler reports spills, serialised wgmma and
 * ignored register limits only as remarks, and each of those fails here. No GPU is needed. */
#include <stdlib.h>

#include "gpu/gpu.h"
#include "gpu_trials.h"
#include "test.h"

static tlmi_variant variants[1024];
static int distinct;

static void add_variant(const trial *self, const char *target) {
    tlm_plan *plan;
    assert_ok(trial_plan(self, target, &plan));
    memcpy(&variants[distinct], &plan->schedule.gpu.variant, sizeof *variants);
    tlm_plan_destroy(plan);
    int first = 0;
    while (memcmp(&variants[first], &variants[distinct], sizeof *variants) != 0)
        first++;
    distinct += first == distinct;
}

static const char *find_fault(const char *log) {
    static const char *const faults[] = {"warning", "C75", "Potential Performance Loss",
                                         "setmaxnreg"};
    for (int i = 0; i < COUNT_OF(faults); i++)
        if (strstr(log, faults[i]))
            return strstr(log, faults[i]);
    const char *report = strstr(log, "spill stores");
    if (!report)
        return "the assembler gave no resource report";
    for (; report; report = strstr(report + 1, "spill stores"))
        if (strncmp(report - 9, " 0 bytes ", 9) != 0)
            return report - 12;
    return NULL;
}

static bool check_variant(int index, char failure[FAILURE_BYTES]) {
    const tlmi_variant *variant = &variants[index];
    tlmi_binary binary;
    const char *fault =
        tlmi_gpu_compile(variant, &binary) ? tlm_error_message() : find_fault(binary.log);
    snprintf(failure, FAILURE_BYTES, "%s %s,%s,%s %dx%d: %.300s",
             tlmi_kernels[variant->kernel].name, tlmi_name(variant->stored[VIEW_A]),
             tlmi_name(variant->stored[VIEW_B]), tlmi_name(variant->stored[VIEW_D]),
             variant->tile[0], variant->tile[1], fault ? fault : "");
    free(binary.code);
    free(binary.log);
    return !fault;
}

TEST(kernels_compile_without_spills_or_serialisation) {
    int count;
    const trial *trials = gpu_trials(&count);
    for (int i = 0; i < count; i++)
        add_variant(&trials[i], "sm_90");
    printf("%d trials use %d kernels\n", count, distinct);
    assert_int_equal(count_failures(distinct, check_variant), 0);
}

TEST(a_spill_is_noticed) {
    tlmi_binary binary;
    assert_ok(tlmi_nvrtc_compile(
        "extern \"C\" __global__ void __launch_bounds__(1024, 2) f(volatile float *p) {\n"
        "float x[96];\n#pragma unroll\nfor (int i = 0; i < 96; i++) x[i] = p[i];\n"
        "#pragma unroll\nfor (int i = 0; i < 96; i++) p[i] = x[95 - i];}",
        "sm_90", &binary));
    assert_non_null(strstr(find_fault(binary.log), "spill stores"));
    free(binary.code);
    free(binary.log);
}

int main(void) {
    tlmi_binary binary;
    if (tlmi_nvrtc_compile("", "sm_90", &binary) == TLM_UNAVAILABLE) {
        printf("skipped: %s\n", tlm_error_message());
        return SKIPPED;
    }
    free(binary.code);
    free(binary.log);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spill_is_noticed),
        cmocka_unit_test(kernels_compile_without_spills_or_serialisation)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
