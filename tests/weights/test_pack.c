/* Packed and quantised operands, through the C API. The kernels' tests run them at length. */
#include "test.h"

enum { K = 40, N = 3 };

typedef struct {
    float values[K * N], scales[N], a[K], d[N];
    tlm_scale scale;
    tlm_matrix plain, a_matrix, d_matrix;
    tlm_problem problem;
    tlm_arguments arguments;
} layer;

/* A is ones, and B's column j is all j + 1, with a scale of 2. */
static void begin(layer *self) {
    *self = (layer){.scales = {2, 2, 2},
                    .scale = {sizeof(tlm_scale), TLM_F32, 0, 0, 1, 0, 1},
                    .plain = row_major(TLM_F32, N),
                    .a_matrix = row_major(TLM_F32, K),
                    .d_matrix = row_major(TLM_F32, N)};
    for (int i = 0; i < K * N; i++) {
        self->values[i] = (float)(i % N + 1);
        self->a[i % K] = 1;
    }
    self->problem =
        (tlm_problem){sizeof(tlm_problem), 1, N, K, &self->a_matrix, &self->plain, &self->d_matrix};
    self->arguments =
        (tlm_arguments){sizeof(tlm_arguments), .alpha = 1, .a = self->a, .d = self->d};
}

static tlm_packed *packed_as(layer *self, tlm_type type, int64_t k, bool scaled) {
    tlm_matrix matrix = row_major(type, N);
    matrix.scale = scaled ? &self->scale : NULL;
    tlm_packed *packed;
    assert_ok(tlm_pack(NULL, NULL,
                       &(tlm_source){sizeof(tlm_source), k, N, &matrix, self->values,
                                     scaled ? self->scales : NULL},
                       &packed));
    return packed;
}

static tlm_status run(const layer *self) {
    return tlm_matmul(NULL, NULL, &self->problem, NULL, &self->arguments);
}

TEST(a_plan_takes_only_packed_weights_that_fit) {
    for (int scaled = 0; scaled < 2; scaled++) {
        layer self;
        begin(&self);
        tlm_packed *all[] = {
            packed_as(&self, TLM_F32, K, scaled), packed_as(&self, TLM_F32, K, scaled),
            packed_as(&self, TLM_F32, K - 1, scaled), packed_as(&self, TLM_BF16, K, scaled),
            packed_as(&self, TLM_F32, K, !scaled)};
        self.arguments.packed_b = all[0];
        assert_fails(run(&self), TLM_REFUSED, "is for a plain B");
        self.problem.b = tlm_packed_matrix(all[0]);
        for (int i = 2; i < COUNT_OF(all); i++) {
            self.arguments.packed_b = all[i];
            assert_fails(run(&self), TLM_REFUSED, i < 4 ? "does not fit" : "scales");
        }
        self.arguments.packed_b = NULL;
        self.arguments.b = self.values;
        assert_fails(run(&self), TLM_REFUSED, "no packed_b");
        self.arguments.packed_b = all[1];
        assert_fails(run(&self), TLM_INVALID, "holds its own");
        assert_true(self.d[2] == 0);
        self.arguments.b = NULL;
        assert_ok(run(&self));
        assert_true(self.d[2] == (scaled ? 6 * K : 3 * K));
        self.problem.a = self.problem.b;
        assert_fails(run(&self), TLM_INVALID, "only B can be packed");
        for (int i = 0; i < COUNT_OF(all); i++)
            tlm_packed_destroy(all[i]);
    }
}

TEST(checks_read_packed_weights) {
    layer self;
    begin(&self);
    tlm_packed *packed = packed_as(&self, TLM_F32, K, true);
    tlm_plan *plan;
    tlm_check_report report = {.size = sizeof report};
    self.problem.b = tlm_packed_matrix(packed);
    self.arguments.packed_b = packed;
    assert_ok(tlm_plan_create(&self.problem, NULL, "h100", &plan));
    assert_ok(tlm_simulate(NULL, plan, &self.arguments));
    assert_true(self.d[1] == 4 * K);
    self.d[0]++;
    assert_ok(tlm_check(NULL, plan, &self.arguments, 0, &report));
    assert_true(report.wrong == 1 && report.worst_index == 0);
    tlm_plan_destroy(plan);
    tlm_packed_destroy(packed);
}

TEST(mxfp4_by_the_specification) {
    const float x[8] = {7.5F, -5, 2.5F, 0.25F, 0.75F, -0.26F, 1e-30F, 3.5F};
    const float nearest[8] = {6, -4, 2, 0, 1, -0.5F, 0, 4};
    const tlm_scale scale = {sizeof scale, TLM_E8M0, 0, 1, 32, 1, 1};
    tlm_matrix wide = row_major(TLM_F32, 8), narrow = row_major(TLM_E2M1X2, 8);
    tlm_source source = {sizeof source, 1, 8, &wide, x};
    uint8_t codes[4] = {0}, exponent = 0;
    float back[8];
    assert_fails(tlm_quantize(NULL, NULL, &source, &narrow, codes, NULL), TLM_INVALID, "no scale");
    narrow.scale = &scale;
    assert_fails(tlm_quantize(NULL, NULL, &source, &narrow, codes, NULL), TLM_INVALID, "is null");
    assert_ok(tlm_quantize(NULL, NULL, &source, &narrow, codes, &exponent));
    assert_int_equal(exponent, 127);
    assert_memory_equal(codes, ((uint8_t[]){0xe7, 0x04, 0x92, 0x60}), 4);
    assert_ok(tlm_dequantize(
        NULL, NULL, &(tlm_source){sizeof source, 1, 8, &narrow, codes, &exponent}, &wide, back));
    assert_memory_equal(back, nearest, sizeof back);
    narrow.column_stride = 0;
    assert_fails(tlm_quantize(NULL, NULL, &source, &narrow, codes, &exponent), TLM_INVALID,
                 "overlap");
    narrow.column_stride = 1;
    narrow.type = TLM_U8;
    assert_fails(tlm_quantize(NULL, NULL, &source, &narrow, back, &exponent), TLM_INVALID,
                 "signed");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_plan_takes_only_packed_weights_that_fit),
                                       cmocka_unit_test(checks_read_packed_weights),
                                       cmocka_unit_test(mxfp4_by_the_specification)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
