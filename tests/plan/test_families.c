/* Kernel families. This program links its own table, which adds two to the library's. */
#include "cpu/cpu.h"
#include "families/table.h"
#include "test.h"

/* ---- A small family: it copies B to the workspace as f32, and then takes dot products ---- */

static int passes_run[PASS_KINDS];
static tlmi_problem seen;

static tlmi_claim claims(const tlmi_instruction *instruction, const tlmi_target *target) {
    (void)target;
    return instruction->form == FORM_SCALAR && instruction->accumulator == TLM_F32 ? CLAIM_ISSUES
                                                                                   : CLAIM_NONE;
}

static bool offers(const tlm_plan *plan) {
    seen = plan->problem;
    return plan->problem.view[VIEW_D].type == TLM_F32;
}

static tlm_status schedule(tlm_plan *plan, const tlmi_tiling *forced) {
    (void)forced;
    tlmi_passes *passes = &plan->schedule.passes;
    const tlmi_view rows = {.type = TLM_F32, .stride = {plan->problem.k, 1}};
    TRY(tlmi_add_buffer(passes, VIEW_B, &rows, 4 * plan->problem.extent[1] * plan->problem.k,
                        &plan->schedule.operand[1]));
    const uint32_t copy = BUFFER_BIT(plan->schedule.operand[1]);
    TRY(tlmi_add_pass(passes, (tlmi_pass){PASS_CONVERT, WITH_PRODUCT, BUFFER_BIT(VIEW_B), copy}));
    return tlmi_add_pass(passes, (tlmi_pass){PASS_PRODUCT, WITH_PRODUCT | WITHOUT_PRODUCT,
                                             BUFFER_BIT(VIEW_A) | copy, BUFFER_BIT(VIEW_D)});
}

static void explain(const tlm_plan *plan, tlmi_text *text) {
    (void)plan;
    tlmi_print(text, "\none element at a time");
}

static float load(const tlmi_cpu_job *job, tlmi_view_id id, int64_t outer, int64_t k) {
    const tlmi_view *view = &job->plan->problem.view[id];
    return (float)tlmi_load(view->type, job->call->data[id], tlmi_offset(view, outer, k));
}

static void run(const tlmi_cpu_job *job, const tlmi_pass *pass) {
    const tlmi_problem *problem = &job->plan->problem;
    const tlmi_schedule *own = &job->plan->schedule;
    const int64_t depth = job->call->k;
    float *copy =
        (float *)tlmi_buffer_address(tlmi_buffer_at(&own->passes, own->operand[1]), job->workspace);
    passes_run[pass->kind]++;
    for (int64_t j = 0; j < problem->extent[1]; j++) {
        for (int64_t k = 0; pass->kind == PASS_CONVERT && k < depth; k++)
            copy[j * depth + k] = load(job, VIEW_B, j, k);
        for (int64_t i = 0; pass->kind == PASS_PRODUCT && i < problem->extent[0]; i++) {
            float sum = 0;
            for (int64_t k = 0; k < depth; k++)
                sum += load(job, VIEW_A, i, k) * copy[j * depth + k];
            ((float *)job->call->d)[tlmi_offset(&problem->view[VIEW_D], i, j)] =
                (float)job->call->alpha * sum;
        }
    }
}

static const tlmi_kernel_family naive = {
    .name = "naive",
    .architectures = GENERIC,
    .operand_types = TYPE_BIT(TLM_F32) | TYPE_BIT(TLM_BF16),
    .claims = claims,
    .offers = offers,
    .schedule = schedule,
    .explain = explain,
    .run = run,
};

/* A copy of one of the library's families, which a test has made declare less. */
static tlmi_kernel_family lesser = {.name = "lesser"};

const tlmi_kernel_family *const tlmi_families[MOST_FAMILIES + 1] = {&lesser, &naive,
                                                                    BUILT_IN_FAMILIES};

static const trial plain = {.device = "cpu:generic",
                            .kernel = "naive",
                            .a = TLM_F32,
                            .b = TLM_BF16,
                            .d = TLM_F32,
                            .m = 9,
                            .n = 13,
                            .k = 700,
                            .alpha = 0.5};

static void assert_runs(trial self) {
    char failure[FAILURE_BYTES];
    if (!trial_run(&self, NULL, failure))
        fail_msg("%s", failure);
}

TEST(a_family_from_the_table_alone_is_chosen_and_equals_simulate) {
    trial self = plain;
    for (layout how = 0; how < LAYOUTS; how++) {
        self.a_layout = self.b_layout = self.d_layout = how;
        assert_runs(self);
    }
    self.no_product = true;
    self.alpha = 0;
    assert_runs(self);
    assert_int_equal(passes_run[PASS_CONVERT], LAYOUTS);
    assert_int_equal(passes_run[PASS_PRODUCT], LAYOUTS + 1);
}

TEST(its_passes_are_explained) {
    tlm_plan *plan;
    tlm_explanation *explanation;
    assert_ok(trial_plan(&plain, "generic", &plan));
    assert_ok(tlm_explain(plan, &explanation));
    assert_string_equal(explanation->kernel, "naive");
    assert_string_equal(explanation->schedule[0], "one element at a time");
    assert_non_null(strstr(explanation->schedule[1], "B is first copied to the workspace as f32"));
    assert_string_equal(explanation->schedule[2], "36656 bytes of workspace");
    tlm_free(explanation);
    tlm_plan_destroy(plan);
}

TEST(what_it_does_not_declare_goes_to_the_next_family) {
    trial self = plain;
    self.kernel = "scalar-f32";
    self.bias = TLM_F32;
    assert_runs(self);
    self.bias = TLM_TYPE_NONE;
    self.b = TLM_F16;
    assert_runs(self);
}

static tlmi_problem seen_for(trial self, const char *policy) {
    tlm_plan *plan;
    self.policy = policy;
    memset(&seen, 0, sizeof seen);
    assert_ok(trial_plan(&self, "generic", &plan));
    tlm_plan_destroy(plan);
    assert_int_equal(seen.k, self.k);
    return seen;
}

TEST(under_batch_invariant_a_family_sees_no_shape) {
    trial other = plain;
    other.m = 1;
    other.n = 500;
    other.a_layout = other.b_layout = other.d_layout = ODD_COLUMNS;
    assert_int_equal(seen_for(other, "").extent[1], other.n);
    const tlmi_problem one = seen_for(plain, "batch_invariant=on"),
                       two = seen_for(other, "batch_invariant=on");
    assert_memory_equal(&one, &two, sizeof one);
}

/* Changing to another family could change the bits. */
TEST(under_batch_invariant_undeclared_batches_are_refused) {
    trial self = plain;
    tlm_plan *plan;
    self.policy = "batch_invariant=on";
    self.batch[0] = 2;
    assert_fails(trial_plan(&self, "generic", &plan), TLM_REFUSED,
                 "the naive kernels do not serve batches");
}

/* ---- The library's families ---- */

/* The features without which a family offers nothing. */
static uint32_t needed_by(const tlmi_kernel_family *family) {
    if (family->schedule == tlmi_tiny_batches_family.schedule)
        return FEATURE_BATCHES;
    return family->run == tlmi_encoded_rows_family.run ||
                   family->schedule == tlmi_encoded_mma_family.schedule
               ? FEATURE_ENCODED_B
               : 0;
}

static tlm_type type_of_a(const tlmi_kernel_family *family) {
    return family->schedule == tlmi_warp_dots_family.schedule ? TLM_F32 : TLM_BF16;
}

static tlm_type type_of_b(const tlmi_kernel_family *family) {
    if (family->operand_types & TYPE_BIT(TLM_E4M3))
        return TLM_E4M3;
    return family->operand_types & TYPE_BIT(TLM_F32) ? TLM_F32 : TLM_BF16;
}

/* Plans two rows against weights that the family of that name can take, with one more feature or
 * none. */
static tlm_status plan_with(const tlmi_kernel_family *family, uint32_t feature) {
    const uint32_t features = feature | needed_by(family);
    const bool is_encoded = features & FEATURE_ENCODED_B,
               is_tiny = needed_by(family) == FEATURE_BATCHES;
    const bool is_small = family->schedule == tlmi_hopper_small_family.schedule;
    const int side = !is_encoded;
    trial self = {.a = type_of_a(family),
                  .b = is_encoded ? TLM_F32 : type_of_b(family),
                  .encoding = {sizeof(tlm_encoding), is_encoded ? 4 : 0, 32, 1, .scale = TLM_F16,
                               .rounds_to = HALF_TYPES},
                  .d = TLM_F32,
                  .m = 2,
                  .n = is_tiny ? 8 : 512,
                  .k = is_tiny || is_small ? 256 : 1024,
                  .a_layout = is_small ? ODD_ROWS : ROWS,
                  .b_layout = family->schedule == tlmi_gemv_n_family.schedule ? ROWS : COLUMNS,
                  .beta = feature == FEATURE_C,
                  .bias = feature == FEATURE_BIAS ? TLM_F32 : TLM_TYPE_NONE,
                  .activation = feature == FEATURE_ACTIVATION ? TLM_RELU : 0,
                  .grouping = feature == FEATURE_ROW_GROUPS ? TLM_GROUPS_OF_ROWS
                              : feature == FEATURE_K_GROUPS ? TLM_GROUPS_OF_K
                                                            : 0,
                  .gated = feature == FEATURE_GATE,
                  .batch[0] = is_tiny                      ? 5000
                              : feature == FEATURE_BATCHES ? 2
                                                           : 1};
    if (feature & (FEATURE_SCALES | FEATURE_BLOCK_SCALES))
        self.scale[side] = (trial_scale){TLM_F32, 1, feature == FEATURE_BLOCK_SCALES ? 128 : 0};
    tlm_plan *plan;
    assert_ok(trial_plan(&self, family->architectures & SM90 ? "sm_90" : "x86-avx2", &plan));
    assert_ok(tlm_policy_parse(family->quantizes_a  ? "quantize_a=int8"
                               : family->sums_fixed ? "fixed_point=on"
                                                    : "",
                               &plan->policy));
    plan->problem.packed = feature == FEATURE_PACKED_B;
    assert_int_equal(tlmi_features(&plan->problem), features);
    const tlm_status status = tlmi_plan_again(plan, family->name);
    if (status == TLM_OK)
        assert_ptr_equal(tlmi_family_of(plan), family);
    tlm_plan_destroy(plan);
    return status;
}

TEST(every_family_serves_just_what_it_declares) {
    static const tlmi_kernel_family *const families[] = {BUILT_IN_FAMILIES};
    for (int i = 0; i < COUNT_OF(families); i++) {
        lesser = *families[i];
        lesser.name = "lesser";
        for (uint32_t feature = 1; feature < 1U << FEATURE_COUNT; feature <<= 1) {
            if (feature == FEATURE_K_GROUPS && needed_by(&lesser) == FEATURE_ENCODED_B)
                continue; /* no problem has both */
            assert_int_equal(plan_with(families[i], feature),
                             families[i]->features & feature ? TLM_OK : TLM_REFUSED);
            lesser.features = families[i]->features & ~feature;
            if (feature != needed_by(&lesser))
                assert_ok(plan_with(&lesser, 0));
            assert_fails(plan_with(&lesser, feature), TLM_REFUSED, "lesser kernels do not serve");
        }
        lesser.operand_types &= ~TYPE_BIT(type_of_a(&lesser));
        assert_fails(plan_with(&lesser, 0), TLM_REFUSED,
                     type_of_a(&lesser) == TLM_F32 ? "lesser kernels do not serve f32"
                                                   : "lesser kernels do not serve bf16");
    }
    lesser = (tlmi_kernel_family){.name = "lesser"};
}

TEST(a_forced_family_that_cannot_serve_is_refused) {
    tlm_plan *plan;
    assert_ok(trial_plan(&plain, "sm_90", &plan));
    assert_fails(tlmi_plan_again(plan, "few-rows"), TLM_REFUSED, "in the few-rows family");
    assert_fails(tlmi_plan_again(plan, "panels"), TLM_REFUSED, "in the panels family");
    assert_fails(tlmi_plan_again(plan, "none"), TLM_INVALID, "no kernel family 'none'");
    tlm_plan_destroy(plan);
}

static void assert_prefetches(tlm_type type, int64_t m, int64_t k, bool packed) {
    const trial layer = {
        .a = type, .b = type, .d = type, .m = m, .n = 4096, .k = k, .b_layout = COLUMNS};
    tlm_plan *plan;
    assert_ok(trial_plan(&layer, "x86-avx512-bf16", &plan));
    plan->problem.packed = packed;
    assert_ok(tlmi_plan_again(plan, NULL));
    if (packed)
        assert_true(tlmi_family_of(plan) == &tlmi_panels_family && plan->schedule.cpu.streams);
    else if (tlmi_family_of(plan) != &tlmi_panels_family)
        assert_true(plan->schedule.transposed && plan->schedule.thin.streams_left);
    tlm_plan_destroy(plan);
}

TEST(a_few_rows_meet_large_weights_in_a_kernel_that_prefetches) {
    for (int64_t m = 1; m <= 24; m++)
        for (int64_t k = 256; k <= 4096; k *= 4)
            for (int i = 0; i < 2; i++)
                assert_prefetches(i ? TLM_BF16 : TLM_F32, m, k, m <= CPU_FEW_ROWS);
}

TEST(buffers_are_aligned_apart_and_written_before_they_are_read) {
    tlmi_passes passes = {0};
    const tlmi_view view = {.type = TLM_U8};
    int8_t id;
    for (int i = 0; i < MOST_BUFFERS; i++) {
        assert_ok(tlmi_add_buffer(&passes, VIEW_A, &view, WORKSPACE_ALIGNMENT + 1, &id));
        assert_int_equal(tlmi_buffer_at(&passes, id)->offset, 2 * i * WORKSPACE_ALIGNMENT);
    }
    assert_fails(tlmi_add_buffer(&passes, VIEW_A, &view, 1, &id), TLM_REFUSED, "at most");
    const tlmi_pass reader = {.reads = BUFFER_BIT(VIEW_COUNT)};
    assert_fails(tlmi_add_pass(&passes, reader), TLM_REFUSED, "no earlier pass writes");
    assert_ok(tlmi_add_pass(&passes, (tlmi_pass){.writes = reader.reads}));
    while (passes.count < MOST_PASSES)
        assert_ok(tlmi_add_pass(&passes, reader));
    assert_fails(tlmi_add_pass(&passes, reader), TLM_REFUSED, "at most");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_family_from_the_table_alone_is_chosen_and_equals_simulate),
        cmocka_unit_test(its_passes_are_explained),
        cmocka_unit_test(what_it_does_not_declare_goes_to_the_next_family),
        cmocka_unit_test(under_batch_invariant_a_family_sees_no_shape),
        cmocka_unit_test(under_batch_invariant_undeclared_batches_are_refused),
        cmocka_unit_test(every_family_serves_just_what_it_declares),
        cmocka_unit_test(a_forced_family_that_cannot_serve_is_refused),
        cmocka_unit_test(a_few_rows_meet_large_weights_in_a_kernel_that_prefetches),
        cmocka_unit_test(buffers_are_aligned_apart_and_written_before_they_are_read)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
