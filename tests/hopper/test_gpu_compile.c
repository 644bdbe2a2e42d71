/* Compiles every kernel that the GPU trials run. The assembler reports spills, serialised wgmma and
 * ignored register limits only as remarks, and each of those fails here. No GPU is needed. */
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conversion_trials.h"
#include "encoded_trials.h"
#include "fixed_trials.h"
#include "gpu/compiler.h"
#include "gpu/survey.h"
#include "gpu_trials.h"
#include "grouped_trials.h"
#include "test.h"
#include "trial_list.h"

static tlmi_variant variants[1024];
static int distinct;

static void add_variant(const trial *self, const char *target) {
    tlm_plan *plan;
    assert_ok(trial_plan(self, target, &plan));
    if (self->kernel)
        assert_string_equal(tlmi_kernel_name(plan), self->kernel);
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
        tlmi_gpu_compile(variant, false, &binary) ? tlm_error_message() : find_fault(binary.log);
    snprintf(failure, FAILURE_BYTES, "%s %s,%s,%s %dx%d: %.300s",
             tlmi_families[variant->kernel_family]->name, tlmi_name(variant->stored[VIEW_A]),
             tlmi_name(variant->stored[VIEW_B]), tlmi_name(variant->stored[VIEW_D]),
             variant->tile[0], variant->tile[1], fault ? fault : "");
    free(binary.code);
    free(binary.log);
    return !fault;
}

TEST(kernels_compile_without_spills_or_serialisation) {
    int count;
    distinct = 0;
    const trial *trials = gpu_trials(&count);
    for (int i = 0; i < count; i++)
        add_variant(&trials[i], "sm_90");
    printf("%d trials use %d kernels\n", count, distinct);
    assert_int_equal(count_failures(distinct, check_variant), 0);
}

TEST(the_decoder_compiles_beside_each_family) {
    distinct = 0;
    for (uint64_t i = 0; i < 8; i++) {
        trial self = {.a = i % 4 ? TLM_BF16 : TLM_F32,
                      .b = TLM_F32,
                      .d = TLM_BF16,
                      .m = 300,
                      .n = 512,
                      .k = 1024,
                      .encoding = encoded_trial(2 * i).encoding};
        self.encoding.rounds_to = HALF_TYPES;
        self.encoding.transposed = i % 3 == 0;
        self.kernel = i % 4 ? "hopper" : NULL;
        add_variant(&self, "sm_90");
    }
    assert_int_equal(count_failures(distinct, check_variant), 0);
}

/* Groups of K take the portable kernel. A gate and a quantised A keep each family's own. */
TEST(groups_gates_and_a_quantised_a_compile) {
    static const char *const kernels[] = {"hopper", "portable-unit", "hopper", "few-rows",
                                          "hopper"};
    distinct = 0;
    for (int i = 0; i < COUNT_OF(kernels); i++) {
        trial self = experts_trial(i != 1, i < 3 ? TLM_BF16 : TLM_E4M3, COLUMNS, i == 3 ? 1 : 100);
        self.grouping = i < 2 ? (tlm_grouping)(TLM_GROUPS_OF_ROWS + i) : TLM_UNGROUPED;
        self.batch[0] *= i < 2;
        self.n = self.k = 2048;
        self.policy = i == 4 ? "quantize_a=fp8" : "";
        self.kernel = kernels[i];
        add_variant(&self, "sm_90");
    }
    assert_int_equal(count_failures(distinct, check_variant), 0);
}

TEST(fixed_point_compiles_around_the_int8_product) {
    distinct = 0;
    for (int i = 0; i < LARGE_FIXED_TRIALS; i += 2) {
        const trial self = large_fixed_trial(i);
        add_variant(&self, "sm_90");
    }
    assert_int_equal(count_failures(distinct, check_variant), 0);
}

TEST(a_packed_b_is_measured_and_multiplied_without_spills) {
    static const tlm_type types[] = {TLM_BF16, TLM_F32};
    distinct = 0;
    for (int i = 0; i < COUNT_OF(types); i++) {
        const tlm_matrix a = row_major(types[i], 64), d = row_major(TLM_F32, 40);
        const tlm_matrix b = {sizeof b, types[i], 16, 1, 64, .packed = 1};
        const tlm_problem problem = {sizeof problem, .m = 3,  .n = 40, .k = 64,
                                     .a = &a,        .b = &b, .d = &d};
        tlm_plan *plan;
        assert_ok(tlm_plan_create(
            &problem, &(tlm_policy){sizeof(tlm_policy), .fixed_point = TLM_ON}, "sm_90", &plan));
        assert_string_equal(tlmi_kernel_name(plan), "fixed-packed");
        memcpy(&variants[distinct++], &plan->schedule.gpu.variant, sizeof *variants);
        tlmi_measures_variant(&plan->target, types[i], &variants[distinct++]);
        tlm_plan_destroy(plan);
    }
    assert_int_equal(count_failures(distinct, check_variant), 0);
}

TEST(conversions_compile) {
    for (distinct = 0; distinct < conversion_kinds(); distinct++)
        conversion_variant(distinct % 4 ? "sm_90" : "sm_75", distinct, &variants[distinct]);
    tlmi_target target;
    tlm_encoding encoding;
    const tlm_encoding given = encoded_trial(10).encoding;
    assert_ok(tlmi_target_parse("sm_90", &target));
    assert_ok(tlmi_encoding_import(&given, &encoding));
    tlmi_spreads_variant(&target, &encoding, &variants[distinct++]);
    assert_int_equal(count_failures(distinct, check_variant), 0);
}

/* nvcc can hang on source that NVRTC compiles. */
TEST(nvcc_compiles_a_gradient_through_records) {
    enum { NOT_FOUND = 127 };
    trial self = records_trial(0);
    self.encoding.transposed = true;
    self.m = self.n = self.k = 1024;
    tlm_plan *plan;
    char *source, *json;
    assert_ok(trial_plan(&self, "sm_90", &plan));
    assert_true(plan->schedule.gpu.variant.widens);
    assert_ok(tlm_emit_named(plan, NULL, &source, &json));
    FILE *file = tmpfile();
    if (!file || fputs(source, file) < 0 || fseek(file, 0, SEEK_SET))
        abort();
    const pid_t child = fork();
    if (!child) {
        dup2(fileno(file), STDIN_FILENO);
        execlp("timeout", "timeout", "300", "nvcc", "-x", "cu", "-std=c++17", "-arch=sm_90a",
               "-ptx", "-o", "/dev/null", "-", NULL);
        _exit(NOT_FOUND);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    fclose(file);
    free(source);
    free(json);
    tlm_plan_destroy(plan);
    if (WEXITSTATUS(status) == NOT_FOUND)
        skip();
    assert_int_equal(status, 0);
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

/* Whether the variant came from the cache. Either way it must be the right binary. */
static bool is_recalled(const tlmi_variant *variant, const tlmi_binary *expected) {
    tlmi_binary found;
    assert_ok(tlmi_gpu_compile(variant, true, &found));
    assert_int_equal(found.size, expected->size);
    assert_memory_equal(found.code, expected->code, found.size);
    bool recalled = !found.log;
    free(found.code);
    free(found.log);
    return recalled;
}

TEST(a_bad_cache_only_costs_a_compile) {
    char folder[] = "/tmp/tilemma-cache-XXXXXX", pattern[64];
    tlmi_binary expected;
    glob_t found;
    struct stat status;
    distinct = 0;
    add_variant(&(trial){.a = TLM_F16, .b = TLM_F16, .d = TLM_F16, .m = 8, .n = 8, .k = 8},
                "sm_90");
    assert_ok(tlmi_gpu_compile(variants, false, &expected));
    setenv("TILEMMA_CACHE", "/dev/null/unwritable", 1);
    assert_false(is_recalled(variants, &expected));
    assert_non_null(mkdtemp(folder));
    setenv("TILEMMA_CACHE", folder, 1);
    assert_false(is_recalled(variants, &expected));
    snprintf(pattern, sizeof pattern, "%s/*", folder);
    assert_true(!glob(pattern, 0, NULL, &found) && found.gl_pathc == 1);
    const char *path = found.gl_pathv[0];
    for (int damage = 0; damage < 4; damage++) {
        assert_true(is_recalled(variants, &expected));
        int file = open(path, O_WRONLY);
        if (file < 0 || fstat(file, &status))
            abort();
        assert_int_equal(status.st_mode & 0777, 0600);
        if (damage < 2) /* another compiler's version, or a changed byte of the binary */
            assert_int_equal(pwrite(file, "\xa5", 1, damage ? status.st_size - 500 : 9), 1);
        else
            assert_int_equal(damage == 2 ? ftruncate(file, status.st_size / 2) : fchmod(file, 0666),
                             0);
        close(file);
        assert_false(is_recalled(variants, &expected));
    }
    assert_true(!unlink(path) && !rmdir(folder));
    globfree(&found);
    free(expected.code);
    free(expected.log);
}

int main(void) {
    tlmi_binary binary;
    if (tlmi_nvrtc_compile("", "sm_90", &binary) == TLM_UNAVAILABLE) {
        printf("skipped: %s\n", tlm_error_message());
        return SKIPPED;
    }
    free(binary.code);
    free(binary.log);
    tlmi_text text = {0};
    char *compiler;
    if (tlmi_nvrtc_identify("sm_90", &text) || tlmi_text_finish(&text, &compiler))
        return 1;
    printf("%s", compiler);
    free(compiler);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fixed_point_compiles_around_the_int8_product),
        cmocka_unit_test(groups_gates_and_a_quantised_a_compile),
        cmocka_unit_test(nvcc_compiles_a_gradient_through_records),
        cmocka_unit_test(a_spill_is_noticed),
        cmocka_unit_test(conversions_compile),
        cmocka_unit_test(a_packed_b_is_measured_and_multiplied_without_spills),
        cmocka_unit_test(the_decoder_compiles_beside_each_family),
        cmocka_unit_test(a_bad_cache_only_costs_a_compile),
        cmocka_unit_test(kernels_compile_without_spills_or_serialisation)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
