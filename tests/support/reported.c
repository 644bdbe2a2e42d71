#include "reported.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "plan/plan.h"
#include "trial.h"

enum { SIDE = 128 };

/* Values along K. The last that is not zero repeats. */
typedef double pattern[3];

/* Every row of A is `row`, and every column of B is `column`. */
typedef struct {
    const char *kind, *policy;
    tlm_type a, b, d;
    int64_t m, n, k;
    pattern row, column;
    double expected;
    uint32_t first_code; /* of each row, if it is not zero */
    double beta, c;
    tlm_activation activation;
} uniform_case;

/* clang-format off */
#define TYPES(a, b, d) TLM_##a, TLM_##b, TLM_##d
#define CODE(type, code, value) {"fp8 dialect", "", TYPES(type, type, F32), 1, 1, 1, {0}, {1}, value, code}
static const uniform_case uniform_cases[] = {
    {"precision lowered", "", TYPES(F32, F32, F32), 1, 1, 1, {1024.5}, {1}, 1024.5},
    {"bf16 sum", "", TYPES(BF16, BF16, BF16), 1, 1, 1024, {1}, {1}, 1024},
    {"f16 sum", "", TYPES(F16, F16, F32), 1, 1, 512, {128}, {128}, 8388608},
    {"f16 subnormals", "", TYPES(F16, F16, F32), 16, 16, 16, {0x1p-20}, {1024}, 0x1p-6},
    {"bf16 subnormals", "keep_subnormals=on", TYPES(BF16, BF16, F32), 16, 16, 16, {0x1p-133}, {0x1p100}, 0x1p-29},
    {"fp8 sum", "fp8_arithmetic=wide", TYPES(E4M3, E4M3, F32), 1, 1, 4096, {256, 1}, {256, 1}, 69631},
    {"pair sums", "", TYPES(U8, I8, I32), 1, 1, 2, {255}, {127}, 64770},
    {"signed pair sums", "", TYPES(I8, I8, I32), 1, 1, 2, {-128}, {-128}, 32768},
    {"NaN in tf32", "tf32_matmuls=on", TYPES(F32, F32, F32), 1, 1, 8, {1}, {1}, NAN, 0x7f800001},
    {"Inf in planes", "f32_split=on", TYPES(F32, F32, F32), 1, 1, 64, {INFINITY}, {1}, INFINITY},
    CODE(E4M3, 0x80, 0), CODE(E4M3, 0x7f, NAN), CODE(E4M3, 0x38, 1),
    CODE(E4M3FNUZ, 0x80, NAN), CODE(E4M3FNUZ, 0x7f, 240), CODE(E4M3FNUZ, 0x38, 0.5),
    {"bf16 store", "", TYPES(BF16, BF16, BF16), 1, 1, 3, {1, 0x1p-8, 0x1p-9}, {1}, 1.0078125},
    {"gelu of -inf", "", TYPES(F32, F32, F32), 1, 1, 1, {-INFINITY}, {1}, 0, .activation = TLM_GELU},
    {"silu of -inf", "", TYPES(F32, F32, F32), 1, 1, 1, {-INFINITY}, {1}, 0, .activation = TLM_SILU},
    {"wrapped sum", "", TYPES(U8, U8, F64), 2, 2, 40000, {255}, {255}, 2601000000},
    {"C at beta = 0", "", TYPES(F32, F32, F32), 17, 19, 3, {1}, {1}, 3, .c = NAN},
    {"C at K = 0", "", TYPES(F32, F32, F32), 3, 3, 0, {0}, {0}, 5, .beta = 1, .c = 5},
};
/* clang-format on */

/* Its lines are contiguous: its rows, or else its columns. */
typedef struct {
    tlm_matrix matrix;
    int64_t lines, length, pitch;
    size_t bytes;
    guarded memory;
    char *data;
} array;

static array make_array(tlm_type type, int64_t rows, int64_t columns, bool by_rows, int64_t pitch,
                        int shift) {
    array self = {.lines = by_rows ? rows : columns, .length = by_rows ? columns : rows};
    self.pitch = pitch ? pitch : self.length;
    self.matrix = (tlm_matrix){sizeof(tlm_matrix), type, shift ? 0 : 16, by_rows ? self.pitch : 1,
                               by_rows ? 1 : self.pitch};
    self.bytes =
        (size_t)((shift + max64(self.lines - 1, 0) * self.pitch + self.length) * tlmi_bytes(type));
    self.memory = guarded_create(self.bytes, true);
    self.data = self.memory.bytes + shift * tlmi_bytes(type);
    return self;
}

static int64_t offset_in(const array *self, int64_t row, int64_t column) {
    return row * self->matrix.row_stride + column * self->matrix.column_stride;
}

static void put(array *self, int64_t row, int64_t column, double value) {
    tlmi_store(self->matrix.type, self->data, offset_in(self, row, column), value, false);
}

/* Line by line, since most of an array with a huge pitch is never touched. */
static tlm_status upload(const char *device, const array *self, void **memory, char **data) {
    int64_t bytes = tlmi_bytes(self->matrix.type);
    TRY(tlm_device_allocate(NULL, device, self->bytes, memory));
    *data = (char *)*memory + (self->data - self->memory.bytes);
    for (int64_t at = 0; at < self->lines * self->pitch * bytes; at += self->pitch * bytes)
        TRY(tlm_device_copy(NULL, device, NULL, *data + at, self->data + at,
                            (size_t)(self->length * bytes)));
    return TLM_OK;
}

typedef struct {
    const char *device, *policy;
    int64_t m, n, k;
    array arrays[3]; /* A, B, and D, which is also C */
    double beta;
    tlm_activation activation;
} product;

static tlm_status run_plan(const product *self, const tlm_plan *plan, void *memory[3]) {
    bool on_host = plan->target.family == TLM_FAMILY_CPU;
    char *data[3];
    for (int i = 0; i < 3; i++) {
        data[i] = self->arrays[i].data;
        if (!on_host)
            TRY(upload(self->device, &self->arrays[i], &memory[i], &data[i]));
    }
    tlm_kernel *kernel;
    TRY(tlm_prepare(NULL, self->device, plan, &kernel));
    tlm_arguments arguments = {sizeof arguments, 1, self->beta, data[0], data[1], data[2], data[2]};
    arguments.workspace_size = tlm_kernel_workspace(kernel);
    tlm_status status =
        tlm_device_allocate(NULL, self->device, arguments.workspace_size, &arguments.workspace);
    if (status == TLM_OK)
        status = tlm_run(kernel, &arguments);
    if (status == TLM_OK)
        status = tlm_device_copy(NULL, self->device, NULL, self->arrays[2].data, data[2],
                                 self->arrays[2].bytes);
    tlm_device_release(NULL, self->device, arguments.workspace);
    tlm_kernel_destroy(kernel);
    return status;
}

static tlm_status multiply(const product *self) {
    const tlm_matrix *d = &self->arrays[2].matrix;
    const tlm_problem problem = {sizeof problem,
                                 self->m,
                                 self->n,
                                 self->k,
                                 &self->arrays[0].matrix,
                                 &self->arrays[1].matrix,
                                 d,
                                 d,
                                 .activation = self->activation};
    tlm_device_info info = {.size = sizeof info};
    tlm_policy policy = {.size = sizeof policy};
    tlm_plan *plan;
    void *memory[3] = {0};
    TRY(tlm_device_query(NULL, self->device, &info));
    TRY(tlm_policy_parse(self->policy, &policy));
    TRY(tlm_plan_create(&problem, &policy, info.target, &plan));
    tlm_status status =
        tlmi_plan_again(plan, plan->target.family == TLM_FAMILY_CPU ? NULL : "portable");
    if (status == TLM_OK)
        status = run_plan(self, plan, memory);
    for (int i = 0; i < 3; i++)
        tlm_device_release(NULL, self->device, memory[i]);
    tlm_plan_destroy(plan);
    return status;
}

static void destroy(product *self) {
    for (int i = 0; i < 3; i++)
        guarded_destroy(&self->arrays[i].memory);
}

/* Multiplies, compares D with `expected` repeated both ways, and frees the arrays. */
static int count_fault(const char *kind, product *self, const double *expected, int64_t rows,
                       int64_t columns) {
    const array *d = &self->arrays[2];
    tlm_status status = multiply(self);
    for (int64_t i = 0; i < self->m && status == TLM_OK; i++)
        for (int64_t j = 0; j < self->n && status == TLM_OK; j++) {
            double found = tlmi_load(d->matrix.type, d->data, offset_in(d, i, j));
            double right = expected[i % rows * columns + j % columns];
            if (isnan(right) ? !isnan(found) : found != right)
                status = FAIL(TLM_INVALID, "%a, not %a", found, right);
        }
    if (status != TLM_OK)
        fprintf(stderr, "%s, %s, %" PRId64 "x%" PRId64 ": %s\n", self->device, kind, self->m,
                self->n, tlm_error_message());
    destroy(self);
    return status != TLM_OK;
}

static double value_at(const pattern values, int64_t k) {
    int64_t at = min64(k, 2);
    while (at > 0 && values[at] == 0)
        at--;
    return values[at];
}

static int check_uniform(const char *device, const uniform_case *of, bool repeated) {
    const int64_t k = of->k, side = k > 4096 ? SIDE / 8 : SIDE; /* emulators run this too */
    const int64_t m = repeated ? side : of->m, n = repeated ? side : of->n;
    product self = {device, of->policy, m, n, k, .beta = of->beta, .activation = of->activation};
    array *a = self.arrays, *b = a + 1, *d = a + 2;
    *a = make_array(of->a, m, k, true, 0, 0);
    *b = make_array(of->b, k, n, false, 0, 0);
    *d = make_array(of->d, m, n, true, 0, 0);
    for (int64_t at = 0; at < m * k; at++)
        put(a, at / k, at % k, value_at(of->row, at % k));
    for (int64_t i = 0; of->first_code && i < m; i++)
        memcpy(a->data + i * k * tlmi_bytes(of->a), &of->first_code, (size_t)tlmi_bytes(of->a));
    for (int64_t at = 0; at < n * k; at++)
        put(b, at % k, at / k, value_at(of->column, at % k));
    for (int64_t at = 0; at < m * n; at++)
        put(d, at / n, at % n, of->c);
    return count_fault(of->kind, &self, &of->expected, 1, 1);
}

static int check_far_rows(const char *device, bool repeated) {
    enum { K = 16 };
    const int64_t m = repeated ? SIDE : 3, n = repeated ? SIDE : 1;
    product self = {device, "", m, n, K};
    double expected[SIDE];
    self.arrays[0] = make_array(TLM_F16, m, K, true, repeated ? 1 << 25 : 1 << 30, 0);
    self.arrays[1] = make_array(TLM_F16, K, n, true, 0, 0);
    self.arrays[2] = make_array(TLM_F16, m, n, true, 0, 0);
    for (int i = 0; i < m; i++) {
        expected[i] = K * (i + 1);
        for (int k = 0; k < K; k++)
            put(&self.arrays[0], i, k, i + 1);
    }
    for (int at = 0; at < K * n; at++)
        put(&self.arrays[1], at % K, at / K, 1);
    return count_fault("offsets past 32 bits", &self, expected, m, 1);
}

static int check_odd_strides(const char *device, bool repeated, int shift) {
    static const double expected[] = {10, 28, 46, 64, 13, 40, 67, 94};
    const int64_t m = repeated ? SIDE : 2, n = repeated ? SIDE : 4;
    product self = {device, "", m, n, 3};
    self.arrays[0] = make_array(TLM_F16, m, 3, false, 0, shift);
    self.arrays[1] = make_array(TLM_F16, 3, n, false, 0, shift);
    self.arrays[2] = make_array(TLM_F16, m, n, false, 0, 0);
    for (int k = 0; k < 3; k++) {
        for (int i = 0; i < m; i++)
            put(&self.arrays[0], i, k, 2 * k + i % 2);
        for (int j = 0; j < n; j++)
            put(&self.arrays[1], k, j, k + j % 4 * 3);
    }
    return count_fault("odd strides", &self, expected, 2, 4);
}

/* Every row of A is the same. N is small, since emulators run this too. */
static product among_rows(const char *device, int64_t m) {
    enum { K = 2048 };
    product self = {device, "batch_invariant=on", m, 8, K};
    uint64_t state = 0;
    self.arrays[0] = make_array(TLM_BF16, m, K, true, 0, 0);
    self.arrays[1] = make_array(TLM_BF16, K, self.n, false, 0, 0);
    self.arrays[2] = make_array(TLM_F32, m, self.n, true, 0, 0);
    for (int at = 0; at < K * (self.n + 1); at++) {
        double value = (double)(next_random(&state) >> 11) * 0x1p-52 - 1;
        if (at < K)
            put(&self.arrays[0], 0, at, value);
        else
            put(&self.arrays[1], at % K, at / K - 1, value);
    }
    for (size_t i = 1, bytes = self.arrays[0].bytes / (size_t)m; i < (size_t)m; i++)
        memcpy(self.arrays[0].data + i * bytes, self.arrays[0].data, bytes);
    return self;
}

static int check_batches(const char *device) {
    static const int64_t rows[] = {2, 17, 33, 128, 257};
    product self = among_rows(device, 1);
    double alone[SIDE];
    int faults = multiply(&self) != TLM_OK;
    tlmi_load_many(TLM_F32, self.arrays[2].data, 0, 1, self.n, alone);
    destroy(&self);
    for (int i = 0; i < COUNT_OF(rows); i++) {
        self = among_rows(device, rows[i]);
        faults += count_fault("bits depend on M", &self, alone, 1, self.n);
    }
    return faults;
}

int count_reported_faults(const char *device) {
    int faults = check_batches(device);
    for (int repeated = 0; repeated < 2; repeated++) {
        for (int i = 0; i < COUNT_OF(uniform_cases); i++)
            faults += check_uniform(device, &uniform_cases[i], repeated);
        faults += check_far_rows(device, repeated) + check_odd_strides(device, repeated, 0) +
                  check_odd_strides(device, repeated, 1);
    }
    return faults;
}
