/* What the API accepts, refuses and promises about memory. */
#include <math.h>

#include "test.h"

typedef struct {
    tlm_matrix a, b, d;
    tlm_problem problem;
    tlm_arguments arguments;
    float memory[64];
} product;

/* 2x2x2, with A, B and D at 0, 16 and 32. */
static void begin(product *self) {
    *self = (product){
        .a = row_major(TLM_F32, 2), .b = row_major(TLM_F32, 2), .d = row_major(TLM_F32, 2)};
    self->problem = (tlm_problem){sizeof(tlm_problem), 2, 2, 2, &self->a, &self->b, &self->d};
    self->arguments = (tlm_arguments){.size = sizeof(tlm_arguments),
                                      .alpha = 1,
                                      .a = self->memory,
                                      .b = self->memory + 16,
                                      .d = self->memory + 32};
    for (int i = 0; i < COUNT_OF(self->memory); i++)
        self->memory[i] = (float)i;
}

static tlm_status run(const product *self) {
    return tlm_matmul(NULL, NULL, &self->problem, NULL, &self->arguments);
}

#define assert_rejected(change, words)                                                             \
    do {                                                                                           \
        product self;                                                                              \
        begin(&self);                                                                              \
        (change);                                                                                  \
        assert_fails(run(&self), TLM_INVALID, words);                                              \
        assert_true(self.memory[32] == 32);                                                        \
    } while (0)

TEST(bad_arguments_name_their_cause) {
    assert_rejected(self.problem.size = 0, "sizeof");
    assert_rejected(self.problem.b = NULL, "B is null");
    assert_rejected(self.problem.k = -1, "negative");
    assert_rejected(self.problem.m = INT64_MAX, "too large");
    assert_rejected(self.problem.batch_rank = 1, "batch_shape is null");
    assert_rejected(self.problem.activation = (tlm_activation)9, "activation");
    assert_rejected(self.a.type = (tlm_type)99, "unknown type 99");
    assert_rejected(self.a.type = TLM_TF32, "tf32_matmuls=on");
    assert_rejected(self.a.row_stride = INT64_MIN, "overflow");
    assert_rejected(self.d.row_stride = 1, "overlap itself");
    assert_rejected(self.arguments.a = NULL, "A is null");
    assert_rejected(self.arguments.b = (char *)self.memory + 1, "multiple of 4");
    assert_rejected(self.arguments.a = self.memory + 29, "D overlaps A");
    assert_rejected(self.arguments.beta = 1, "no C");
    assert_rejected(self.arguments.bias = self.memory, "does not describe");
    assert_rejected(self.arguments.workspace = self.memory, "workspace has 0 bytes");
}

TEST(a_newer_struct_works_until_it_uses_a_new_field) {
    product self;
    begin(&self);
    struct {
        tlm_arguments known;
        int64_t added;
    } newer = {self.arguments, 0};
    newer.known.size = sizeof newer;
    assert_ok(tlm_matmul(NULL, "cpu", &self.problem, NULL, &newer.known));
    assert_true(self.memory[35] == 2 * 17 + 3 * 19);
    newer.added = 1;
    assert_fails(tlm_matmul(NULL, "cpu", &self.problem, NULL, &newer.known), TLM_REFUSED, "newer");
}

TEST(the_arguments_of_release_0_1_still_serve) {
    product self;
    begin(&self);
    const size_t first = offsetof(tlm_arguments, allocate_workspace);
    memset((char *)&self.arguments + first, 0xff, sizeof self.arguments - first);
    self.arguments.size = first;
    assert_ok(run(&self));
    assert_true(self.memory[35] == 2 * 17 + 3 * 19);
    self.arguments.size = first - sizeof(void *);
    assert_fails(run(&self), TLM_INVALID, "sizeof");
}

TEST(overlap_is_judged_exactly) {
    uint64_t random = 0;
    int accepted = 0;
    for (int round = 0; round < 3000; round++) {
        static float memory[4096];
        product self;
        begin(&self);
        self.problem.m = 3;
        self.problem.n = self.problem.k = 4;
        int64_t stride[4], start = 2000 + (int64_t)(next_random(&random) % 60);
        for (int i = 0; i < 4; i++)
            stride[i] = (int64_t)(next_random(&random) % 25) - 12;
        self.a = (tlm_matrix){sizeof self.a, TLM_F32, 0, stride[0], stride[1]};
        self.d = (tlm_matrix){sizeof self.d, TLM_F32, 0, stride[2], stride[3]};
        self.arguments.a = memory + start;
        self.arguments.d = memory + 2030;
        bool overlaps = false;
        for (int i = 0; i < 12; i++)
            for (int j = 0; j < 12; j++) {
                int64_t of_d = 2030 + i / 4 * stride[2] + i % 4 * stride[3];
                overlaps |= of_d == start + j / 4 * stride[0] + j % 4 * stride[1];
                overlaps |= i != j && of_d == 2030 + j / 4 * stride[2] + j % 4 * stride[3];
            }
        assert_int_equal(run(&self), overlaps ? TLM_INVALID : TLM_OK);
        accepted += !overlaps;
    }
    assert_in_range(accepted, 500, 2500);
}

TEST(zero_factors_read_nothing) {
    product self;
    begin(&self);
    self.problem.c = &self.d;
    assert_ok(run(&self)); /* C is null */
    self.arguments = (tlm_arguments){
        .size = sizeof(tlm_arguments), .beta = 2, .c = self.memory, .d = self.memory};
    assert_ok(run(&self));
    assert_true(self.memory[3] == 6);
    self.problem.k = 0;
    self.arguments.alpha = INFINITY;
    assert_ok(run(&self));
    assert_true(self.memory[3] == 12);
    self.problem.n = 0;
    self.arguments.d = NULL;
    assert_ok(run(&self));
}

static void assert_small_workspace(const char *target, tlm_type type, const int64_t shape[3],
                                   int64_t block) {
    tlm_matrix a = row_major(type, shape[2]), b = row_major(type, shape[1]);
    tlm_matrix d = row_major(tlm_result_type(type, type), shape[1]);
    tlm_scale scale = {sizeof scale, TLM_F32, 0, block, 1, shape[1], 1};
    b.scale = block ? &scale : NULL;
    tlm_plan *plan;
    assert_ok(tlm_plan_create(
        &(tlm_problem){sizeof(tlm_problem), shape[0], shape[1], shape[2], &a, &b, &d}, NULL, target,
        &plan));
    for (int threads = 1; threads <= 64; threads *= 4)
        assert_in_range(tlmi_family_of(plan)->partition(plan, threads).bytes, 1,
                        30 << 20); /* a huge page to spare */
    tlm_plan_destroy(plan);
}

TEST(a_thread_needs_under_32_mib_at_any_size) {
    static const int64_t sizes[] = {1, 7, 600, 1025, 2048, 50257, 1 << 24};
    static const tlm_type types[] = {TLM_F64, TLM_F32, TLM_BF16, TLM_I8};
    const int count = COUNT_OF(sizes);
    for (int target = 0; tlmi_target_at(target)->family == TLM_FAMILY_CPU; target++)
        for (int i = 0; i < count * count * count * COUNT_OF(types) * 2; i++) {
            int64_t shape[3] = {sizes[i / 8 % count], sizes[i / 8 / count % count],
                                sizes[i / 8 / count / count]};
            assert_small_workspace(tlm_target_name(target), types[i % 4], shape, i & 4 ? 32 : 0);
        }
}

/* Such a product is one call of a kernel, until a NaN has it done again in a workspace. */
TEST(a_small_product_makes_its_nans_canonical) {
    enum { SIDE = 64, COUNT = SIDE * SIDE };
    static float a[COUNT], b[COUNT], d[COUNT];
    const tlm_matrix matrix = row_major(TLM_F32, SIDE);
    const tlm_problem problem = {sizeof problem, SIDE, SIDE, SIDE, &matrix, &matrix, &matrix};
    for (int i = 0; i < COUNT; i++)
        a[i] = b[i] = 1;
    a[COUNT - 1] = -NAN;
    assert_ok(
        tlm_matmul(NULL, "cpu", &problem, NULL,
                   &(tlm_arguments){sizeof(tlm_arguments), .alpha = 1, .a = a, .b = b, .d = d}));
    for (int i = 0; i < COUNT; i++) {
        uint32_t code;
        memcpy(&code, &d[i], sizeof code);
        assert_true(i < COUNT - SIDE ? d[i] == SIDE : code == INT32_MAX);
    }
}

TEST(a_plan_runs_only_on_its_target) {
    product self;
    begin(&self);
    tlm_plan *plan;
    tlm_kernel *kernel;
    assert_ok(tlm_plan_create(&self.problem, NULL, "h100", &plan));
    assert_fails(tlm_prepare(NULL, "cpu", plan, &kernel), TLM_REFUSED, "the plan is for sm_90");
    tlm_plan_destroy(plan);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_arguments_name_their_cause),
        cmocka_unit_test(a_newer_struct_works_until_it_uses_a_new_field),
        cmocka_unit_test(the_arguments_of_release_0_1_still_serve),
        cmocka_unit_test(overlap_is_judged_exactly),
        cmocka_unit_test(zero_factors_read_nothing),
        cmocka_unit_test(a_thread_needs_under_32_mib_at_any_size),
        cmocka_unit_test(a_small_product_makes_its_nans_canonical),
        cmocka_unit_test(a_plan_runs_only_on_its_target)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
