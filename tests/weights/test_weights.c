/* Encoded weights through the public calls, and importers given tensors that disagree. */
#include <math.h>
#include <stdlib.h>

#include "test.h"

enum { K = 96, N = 5 };

static const tlm_matrix rows = {sizeof rows, TLM_F32, 0, N, 1};

TEST(an_imported_layer_is_a_problems_b) {
    uint8_t block[18] = {0, 0x38}; /* a scale of one half */
    float a[32], d = 0;
    for (int i = 0; i < 16; i++) {
        block[2 + i] = (uint8_t)(i | 9 << 4);
        a[i] = (float)i;
        a[16 + i] = 1;
    }
    const tlm_tensor tensor = {sizeof tensor, "weight", TLM_U8, 2, (int64_t[]){1, 18}, block};
    const tlm_matrix row = {sizeof row, TLM_F32, 0, 32, 1};
    tlm_weights *b;
    assert_ok(tlm_import_weights(NULL, "gguf", (const char *[]){"type", "q4_0", NULL},
                                 (const tlm_tensor *[]){&tensor, NULL}, &b));
    assert_true(b->k == 32 && b->n == 1 && !b->count && !b->scales);
    assert_ok(tlm_matmul(
        NULL, NULL, &(tlm_problem){sizeof(tlm_problem), 1, 1, 32, &row, b->matrix, &row}, NULL,
        &(tlm_arguments){sizeof(tlm_arguments), 1, .a = a, .b = b->elements, .d = &d}));
    assert_true(d == 148); /* the sum of i (i - 8) / 2, and sixteen halves */
    tlm_packed *packed;
    assert_fails(tlm_pack(NULL, NULL,
                          &(tlm_source){sizeof(tlm_source), 32, 1, b->matrix, b->elements},
                          &packed),
                 TLM_REFUSED, "laid out already");
    tlm_free(b);
}

TEST(int4_holds_sixteen_even_steps_and_promises_what_they_allow) {
    float x[K * N], back[K * N];
    tlm_encoding encoding = {.size = sizeof encoding};
    tlm_record_layout at = {.size = sizeof at};
    for (int i = 0; i < K * N; i++)
        x[i] = ldexpf((float)(i / N % 16 - 3), i % N * 5);
    assert_ok(tlm_encoding_named("int4", 32, TLM_F32, &encoding));
    assert_ok(tlm_encoded_layout(&encoding, K, N, &at));
    assert_true(at.scales == 48 && at.zeros == 60 && at.bytes == N * 64L);
    guarded records = guarded_create((size_t)at.bytes, false);
    const tlm_matrix encoded = {sizeof encoded, TLM_F32, .encoding = &encoding};
    const tlm_source b = {sizeof b, K, N, &encoded, records.bytes};
    assert_ok(tlm_quantize(NULL, NULL, &(tlm_source){sizeof b, K, N, &rows, x}, &encoded,
                           records.bytes, NULL));
    assert_ok(tlm_dequantize(NULL, NULL, &b, &rows, back));
    assert_memory_equal(back, x, sizeof x);
    assert_ok(tlm_find_promises(NULL, NULL, &b, &encoding));
    assert_true(encoding.exact_in == 1U << TLM_BF16 && encoding.rounds_to == 1U << TLM_BF16);
    encoding.transposed = 1;
    assert_ok(tlm_dequantize(NULL, NULL, &(tlm_source){sizeof b, N, K, &encoded, records.bytes},
                             &(tlm_matrix){sizeof rows, TLM_F32, 0, 1, N},
                             memset(back, 0, sizeof back)));
    assert_memory_equal(back, x, sizeof x);
    encoding.transposed = 0;
    records.bytes[at.record_bytes + at.zeros + 1] = 16;
    assert_fails(tlm_find_promises(NULL, NULL, &b, &encoding), TLM_INVALID, "zero point 16");
    guarded_destroy(&records);
}

TEST(a_bad_encoding_is_refused) {
    static const struct {
        tlm_encoding encoding;
        const char *message;
    } cases[] = {
        {{0, 7, 32, .scale = TLM_F16}, "4, 5, 6 or 8 bits"},
        {{0, 4, 0, .scale = TLM_F16}, "must be positive"},
        {{0, 4, 32, .scale = TLM_F64}, "scale cannot have the type f64"},
        {{0, 4, 32, .scale = (tlm_type)77}, "scale cannot have the type"},
        {{0, 5, 32, .has_table = 1, .scale = TLM_F16}, "can have a table"},
        {{0, 4, 32, .has_table = 1, .scale = TLM_F16, .table = {NAN}}, "not finite"},
        {{0, 4, 32, .zero_point = 256, .scale = TLM_F16}, "0 to 255"},
    };
    tlm_record_layout at = {.size = sizeof at};
    tlm_weights *weights;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        tlm_encoding encoding = cases[i].encoding;
        encoding.size = sizeof encoding;
        assert_fails(tlm_encoded_layout(&encoding, K, N, &at), TLM_INVALID, cases[i].message);
    }
    assert_fails(tlm_encoded_layout(NULL, K, N, &at), TLM_INVALID, "null");
    assert_fails(tlm_encoding_named("int4", 0, TLM_F32, NULL), TLM_INVALID, "null");
    assert_fails(tlm_find_promises(NULL, NULL, NULL, NULL), TLM_INVALID, "null");
    assert_fails(tlm_import_weights(NULL, "gguf", NULL, NULL, &weights), TLM_INVALID, "null");
    assert_fails(tlm_import_weights(NULL, "gguf", (const char *[]){"type", NULL},
                                    (const tlm_tensor *[]){NULL}, &weights),
                 TLM_INVALID, "has no value");
}

/* ---- Every importer, with one thing at a time made wrong ---- */

typedef struct {
    const char *format, *settings[16];
    struct {
        const char *name;
        tlm_type type;
        int rank;
        int64_t shape[4];
        int32_t words[2]; /* repeated throughout */
    } tensors[6];
} layer;

#define WEIGHTS "config_groups.a.weights."

static const layer layers[] = {
    {"gptq",
     {"bits", "4", "group_size", "32"},
     {{"qweight", TLM_I32, 2, {8, 16}},
      {"qzeros", TLM_I32, 2, {2, 2}, {1, 2}},
      {"scales", TLM_F16, 2, {2, 16}},
      {"g_idx", TLM_I32, 1, {64}, {1, 0}}}},
    {"awq",
     {"bits", "4", "group_size", "32"},
     {{"qweight", TLM_I32, 2, {64, 2}},
      {"qzeros", TLM_I32, 2, {2, 2}, {1, 2}},
      {"scales", TLM_F16, 2, {2, 16}}}},
    {"compressed-tensors",
     {"format", "pack-quantized", WEIGHTS "num_bits", "5", WEIGHTS "strategy", "group",
      WEIGHTS "group_size", "32", WEIGHTS "symmetric", "false"},
     {{"weight_packed", TLM_I32, 2, {9, 10}},
      {"weight_scale", TLM_F32, 2, {9, 2}},
      {"weight_zero_point", TLM_I32, 2, {2, 2}, {1, 2}},
      {"weight_shape", TLM_I32, 1, {2}, {9, 63}}}},
    {"compressed-tensors",
     {"format", "pack-quantized", WEIGHTS "num_bits", "8", WEIGHTS "strategy", "channel"},
     {{"weight_packed", TLM_I32, 2, {9, 16}},
      {"weight_scale", TLM_F32, 2, {9, 1}},
      {"weight_shape", TLM_I32, 1, {2}, {9, 63}}}},
    {"modelopt",
     {"quant_algo", "NVFP4", "group_size", "16"},
     {{"weight", TLM_U8, 2, {9, 20}},
      {"weight_scale", TLM_E4M3, 2, {9, 3}},
      {"weight_scale_2", TLM_F32, 0}}},
    {"mxfp4", {0}, {{"blocks", TLM_U8, 4, {2, 9, 3, 16}}, {"scales", TLM_U8, 3, {2, 9, 3}}}},
    {"fp8",
     {"weight_block_size", "4,16"},
     {{"weight", TLM_E4M3, 2, {9, 40}}, {"weight_scale_inv", TLM_F32, 2, {3, 3}}}},
    {"bitsandbytes",
     {"quant_type", "nf4", "shape", "9,33", "blocksize", "64", "nested_blocksize", "2",
      "nested_offset", "0.5"},
     {{"weight", TLM_U8, 2, {149, 1}},
      {"absmax", TLM_U8, 1, {5}, {-1}},
      {"quant_map", TLM_F32, 1, {16}},
      {"nested_absmax", TLM_F32, 1, {3}},
      {"nested_quant_map", TLM_F32, 1, {256}}}},
    {"gguf", {"type", "Q5_K"}, {{"weight", TLM_U8, 2, {3, 352}}}},
};

/* Each tensor ends at a guard page, so an importer that trusts a wrong shape faults. */
static tlm_status import(const layer *self) {
    tlm_tensor tensors[COUNT_OF(self->tensors)];
    const tlm_tensor *list[COUNT_OF(self->tensors) + 1] = {0};
    guarded memory[COUNT_OF(self->tensors)] = {0};
    for (int i = 0; i < COUNT_OF(tensors) && self->tensors[i].name; i++) {
        int64_t bytes = tlmi_bytes(self->tensors[i].type);
        for (int axis = 0; axis < self->tensors[i].rank; axis++)
            bytes *= self->tensors[i].shape[axis];
        memory[i] = guarded_create((size_t)bytes, false);
        for (int64_t at = 0; at < bytes; at++)
            memory[i].bytes[at] = ((const char *)self->tensors[i].words)[at % 8];
        tensors[i] =
            (tlm_tensor){sizeof *tensors,       self->tensors[i].name,  self->tensors[i].type,
                         self->tensors[i].rank, self->tensors[i].shape, memory[i].bytes};
        list[i] = &tensors[i];
    }
    tlm_weights *weights;
    const tlm_status status =
        tlm_import_weights(NULL, self->format, self->settings, list, &weights);
    assert_true(status == TLM_OK ? weights != NULL : !weights && strlen(tlm_error_message()) > 16);
    tlm_free(weights);
    for (int i = 0; i < COUNT_OF(memory); i++)
        guarded_destroy(&memory[i]);
    return status;
}

static void damage(layer *self, uint64_t *state) {
    static const char *const values[] = {"0",         "-1", "1",   "8",      "16",
                                         "999999999", "",   "1,1", "tensor", "block"};
    int count = 0;
    while (count < COUNT_OF(self->tensors) && self->tensors[count].name)
        count++;
    const uint64_t bits = next_random(state), at = (bits >> 8) % (uint64_t)max64(count, 1);
    const uint64_t axis = bits >> 16 & 3, setting = (bits >> 20) % 5 * 2 + 1;
    int64_t *extent = &self->tensors[at].shape[axis];
    switch (bits % 6) {
    case 0: *extent = max64(*extent + (bits >> 32 & 1 ? 1 : -1), 0); break;
    case 1: *extent = bits >> 32 & 1 ? 1 : 2 * *extent; break;
    case 2: self->tensors[at].type = (tlm_type)(1 + (bits >> 32) % TLM_B1); break;
    case 3: self->tensors[at].rank = (int)((bits >> 32) % 5); break;
    case 4: self->tensors[at].words[axis & 1] = (int32_t)(bits >> 32) >> (bits >> 24 & 31); break;
    default:
        if (self->settings[setting])
            self->settings[setting] = values[(bits >> 32) % COUNT_OF(values)];
    }
}

TEST(no_importer_reads_past_a_tensor) {
    uint64_t seed = 0;
    for (int i = 0; i < COUNT_OF(layers); i++) {
        int refused = 0;
        assert_ok(import(&layers[i]));
        for (int turn = 0; turn < 1500; turn++) {
            layer changed = layers[i];
            for (int times = 0; times <= turn % 3; times++)
                damage(&changed, &seed);
            refused += import(&changed) != TLM_OK;
        }
        assert_in_range(refused, 300, 1450);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_imported_layer_is_a_problems_b),
        cmocka_unit_test(int4_holds_sixteen_even_steps_and_promises_what_they_allow),
        cmocka_unit_test(a_bad_encoding_is_refused),
        cmocka_unit_test(no_importer_reads_past_a_tensor)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
