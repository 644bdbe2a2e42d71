/* Every call, given a null pointer or a value that its enum lacks; and unloading the library. */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "test.h"

#define assert_invalid(call)                                                                       \
    do {                                                                                           \
        assert_int_equal(call, TLM_INVALID);                                                       \
        assert_true(strlen(tlm_error_message()) > 8);                                              \
    } while (0)

enum { SIDE = 256, UNKNOWN = 77 };

static float a[SIDE * SIDE], d[SIDE * SIDE];
static tlm_matrix square;
static const tlm_problem problem = {sizeof problem, SIDE, SIDE, SIDE, &square, &square, &square};
static const tlm_arguments arguments = {
    .size = sizeof arguments, .alpha = 1, .a = a, .b = a, .d = d};

TEST(types_and_policies) {
    tlm_type type;
    tlm_activation activation;
    tlm_policy policy = {.size = sizeof policy};
    int64_t block;
    assert_null(tlm_type_name((tlm_type)UNKNOWN));
    assert_int_equal(tlm_type_bits((tlm_type)-1), 0);
    assert_int_equal(tlm_result_type((tlm_type)UNKNOWN, TLM_F32), TLM_TYPE_NONE);
    assert_invalid(tlm_type_parse(NULL, &type));
    assert_invalid(tlm_type_parse("f32", NULL));
    assert_invalid(tlm_activation_parse(NULL, &activation));
    assert_invalid(tlm_activation_parse("relu", NULL));
    assert_invalid(tlm_convert(TLM_F32, NULL, TLM_F16, d, 1, 0));
    assert_invalid(tlm_convert(TLM_F32, a, TLM_F16, NULL, 1, 0));
    assert_invalid(tlm_convert((tlm_type)UNKNOWN, a, TLM_F16, d, 1, 0));
    assert_invalid(tlm_convert(TLM_F32, a, TLM_F16, d, -1, 0));
    assert_invalid(tlm_policy_parse(NULL, &policy));
    assert_invalid(tlm_policy_parse("", NULL));
    assert_invalid(tlm_policy_text(&policy, NULL));
    assert_invalid(tlm_accumulator(NULL, "h100", TLM_F16, TLM_F16, TLM_F16, NULL));
    assert_invalid(tlm_accumulator(NULL, "h100", TLM_F16, (tlm_type)UNKNOWN, TLM_F16, &type));
    assert_invalid(tlm_scale_block(TLM_F32, 64, 2, NULL));
    assert_invalid(tlm_scale_block(TLM_F32, 64, 0, &block));
    assert_invalid(tlm_scale_block(TLM_F32, -64, 2, &block));
}

TEST(devices_plans_and_kernels) {
    tlm_plan *plan;
    tlm_kernel *kernel;
    tlm_explanation *explanation;
    tlm_diagnosis *diagnosis;
    char *text;
    tlm_check_report report = {.size = sizeof report};
    assert_invalid(tlm_context_create(NULL, NULL));
    assert_invalid(tlm_context_set_threads(NULL, -1));
    assert_invalid(tlm_device_query(NULL, "cpu", NULL));
    assert_invalid(tlm_device_at(NULL, 0, NULL));
    assert_invalid(tlm_device_allocate(NULL, "cpu", 8, NULL));
    assert_invalid(tlm_device_copy(NULL, "cpu", NULL, NULL, a, 8));
    assert_invalid(tlm_device_copy(NULL, "cpu", NULL, d, NULL, 8));
    assert_invalid(tlm_matmul(NULL, NULL, NULL, NULL, &arguments));
    assert_invalid(tlm_matmul(NULL, NULL, &problem, NULL, NULL));
    assert_invalid(tlm_plan_create(NULL, NULL, NULL, &plan));
    assert_invalid(tlm_plan_create(&problem, NULL, NULL, NULL));
    assert_invalid(tlm_explain(NULL, &explanation));
    assert_invalid(tlm_emit(NULL, &text));
    assert_invalid(tlm_emit_launch(NULL, &text));
    assert_invalid(tlm_simulate(NULL, NULL, &arguments));
    assert_invalid(tlm_check(NULL, NULL, &arguments, 0, &report));
    assert_invalid(tlm_prepare(NULL, NULL, NULL, &kernel));
    assert_invalid(tlm_run(NULL, &arguments));
    assert_invalid(tlm_diagnose(NULL, NULL, NULL, NULL, &arguments, &diagnosis));
    assert_invalid(tlm_diagnose(NULL, &problem, NULL, NULL, NULL, &diagnosis));
    assert_invalid(tlm_diagnose(NULL, &problem, NULL, NULL, &arguments, NULL));
    assert_ok(tlm_plan_create(&problem, NULL, NULL, &plan));
    assert_invalid(tlm_explain(plan, NULL));
    assert_invalid(tlm_emit(plan, NULL));
    assert_invalid(tlm_emit_launch(plan, NULL));
    assert_invalid(tlm_emit_named(NULL, "first", &text, NULL));
    assert_invalid(tlm_emit_named(plan, "first", NULL, NULL));
    assert_invalid(tlm_emit_named(plan, "1st", NULL, &text));
    assert_invalid(tlm_simulate(NULL, plan, NULL));
    assert_invalid(tlm_reference(NULL, plan, &arguments, NULL, NULL));
    assert_invalid(tlm_check(NULL, plan, &arguments, 0, NULL));
    assert_invalid(tlm_check(NULL, plan, &arguments, -1, &report));
    assert_invalid(tlm_prepare(NULL, NULL, plan, NULL));
    assert_ok(tlm_prepare(NULL, NULL, plan, &kernel));
    assert_invalid(tlm_run(kernel, NULL));
    tlm_kernel_destroy(kernel);
    tlm_plan_destroy(plan);
    assert_int_equal(tlm_kernel_workspace(NULL), 0);
    tlm_kernel_destroy(NULL);
    tlm_plan_destroy(NULL);
    tlm_context_destroy(NULL);
}

TEST(packing) {
    tlm_packed *packed;
    tlm_source source = {sizeof source, SIDE, SIDE, &square, a};
    assert_invalid(tlm_pack(NULL, "cpu", NULL, &packed));
    assert_invalid(tlm_pack(NULL, "cpu", &source, NULL));
    assert_invalid(tlm_unpack(NULL, d, NULL));
    assert_invalid(tlm_quantize(NULL, "cpu", NULL, &square, d, d));
    assert_invalid(tlm_quantize(NULL, "cpu", &source, NULL, d, d));
    assert_invalid(tlm_dequantize(NULL, "cpu", &source, NULL, d));
    assert_invalid(tlm_dequantize(NULL, "cpu", &source, &square, NULL));
    source.rows = INT64_MAX;
    assert_invalid(tlm_pack(NULL, "cpu", &source, &packed));
    source.rows = SIDE;
    source.elements = NULL;
    assert_invalid(tlm_pack(NULL, "cpu", &source, &packed));
    source.matrix = NULL;
    assert_invalid(tlm_pack(NULL, "cpu", &source, &packed));
    assert_null(tlm_packed_matrix(NULL));
    assert_int_equal(tlm_packed_bytes(NULL), 0);
    tlm_packed_destroy(NULL);
}

TEST(the_catalogue_and_tiles) {
    tlm_instruction use = {sizeof use, "gfx942", "v_mfma_f32_16x16x16_f16", 0, TLM_F16, TLM_F16};
    tlm_selection_key key = {sizeof key, "gfx942", TLM_F16, (tlm_type)UNKNOWN, .m = 16, .n = 16};
    tlm_selection selection = {.size = sizeof selection};
    tlm_capabilities capabilities = {.size = sizeof capabilities};
    tlm_tile_arm arm = {.size = sizeof arm};
    tlm_tile tile = {.size = sizeof tile, .target = "gfx942", .m = 16, .n = 16, .k = 16};
    tlm_element_place *places;
    tlm_tile_descriptor *descriptor;
    tlm_tile_statement *statement;
    char *text;
    int32_t count;
    assert_null(tlm_target_name(-1));
    assert_null(tlm_card_name(-1));
    assert_invalid(tlm_target_query("h100", NULL));
    assert_invalid(tlm_common_capabilities(NULL, 1, &capabilities));
    assert_invalid(tlm_instruction_at("h100", 0, 0, NULL));
    assert_invalid(tlm_instruction_source(NULL, &text, &text));
    assert_invalid(tlm_instruction_source(&use, NULL, &text));
    assert_invalid(tlm_instruction_layout(&use, (tlm_operand)UNKNOWN, &places, &count));
    assert_invalid(tlm_instruction_layout(&use, TLM_OPERAND_A, &places, NULL));
    assert_invalid(tlm_simulate_dot(NULL, TLM_F32, 1, 16, a, a, a, d));
    assert_invalid(tlm_simulate_dot(&use, (tlm_type)UNKNOWN, 1, 16, a, a, a, d));
    assert_invalid(tlm_simulate_dot(&use, TLM_F32, 1, 16, NULL, a, a, d));
    assert_invalid(tlm_simulate_dot(&use, TLM_F32, INT64_MAX, INT64_MAX, a, a, a, d));
    assert_invalid(tlm_select(NULL, &selection));
    assert_invalid(tlm_select(&key, &selection));
    assert_invalid(
        tlm_tile_arm_query("gfx942", (tlm_dialect)UNKNOWN, NULL, TLM_F16, TLM_F16, TLM_F32, &arm));
    assert_invalid(
        tlm_tile_arm_query("gfx942", TLM_DIALECT_HIP, NULL, TLM_F16, TLM_F16, TLM_F32, NULL));
    assert_invalid(tlm_tile_describe("gfx942", (tlm_dialect)UNKNOWN, NULL, &descriptor));
    assert_invalid(tlm_tile_describe("gfx942", TLM_DIALECT_HIP, NULL, NULL));
    assert_invalid(tlm_tile_accepts(NULL, NULL));
    assert_invalid(tlm_tile_render(&tile, NULL, &statement));
}

TEST(a_failure_leaves_nothing_to_release) {
    char stale[1], *text = stale, *name = stale;
    tlm_element_place *places = (tlm_element_place *)d;
    int32_t count = 1;
    assert_invalid(tlm_policy_text(&(tlm_policy){0}, &text));
    assert_null(text);
    text = stale;
    assert_invalid(tlm_instruction_source(NULL, NULL, &text));
    assert_invalid(tlm_instruction_source(NULL, &name, NULL));
    assert_invalid(tlm_instruction_layout(NULL, TLM_OPERAND_A, &places, &count));
    assert_true(!text && !name && !places && !count);
}

/* The threads are still spinning in the library's code when it is closed. */
TEST(dlclose_does_no_harm) {
    for (int round = 0; round < 3; round++) {
        void *library = dlopen(SHARED_LIBRARY, RTLD_NOW | RTLD_LOCAL);
        assert_non_null(library);
        __typeof__(tlm_context_set_threads) *set_threads =
            dlsym(library, "tlm_context_set_threads");
        __typeof__(tlm_matmul) *matmul = dlsym(library, "tlm_matmul");
        a[0] = (float)round;
        assert_int_equal(set_threads(NULL, 3), TLM_OK);
        assert_int_equal(matmul(NULL, NULL, &problem, NULL, &arguments), TLM_OK);
        assert_int_equal(dlclose(library), 0);
        assert_true(d[0] == (float)(round * round));
        usleep(1000);
    }
}

int main(void) {
    square = row_major(TLM_F32, SIDE);
    const struct CMUnitTest tests[] = {cmocka_unit_test(types_and_policies),
                                       cmocka_unit_test(devices_plans_and_kernels),
                                       cmocka_unit_test(packing),
                                       cmocka_unit_test(the_catalogue_and_tiles),
                                       cmocka_unit_test(a_failure_leaves_nothing_to_release),
                                       cmocka_unit_test(dlclose_does_no_harm)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
