/* What the system can deny the library: memory, threads and disk. The linker sends the library's
 * calls for them here. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "gpu/cache.h"
#include "test.h"

static atomic_int allowed = -1, denied, live;
static bool keeps_denying, denies_threads;

static bool is_denied(void) {
    bool deny = allowed == 0 || (keeps_denying && denied);
    if (allowed >= 0)
        allowed--;
    denied += deny;
    return deny;
}

static void *counted(void *memory) {
    live += memory != NULL;
    return memory;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t bytes);
void *__real_aligned_alloc(size_t alignment, size_t bytes);
int __real_posix_memalign(void **memory, size_t alignment, size_t bytes);
char *__real_strdup(const char *text);
void __real_free(void *memory);
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument);
ssize_t __real_write(int file, const void *bytes, size_t count);

void *__wrap_malloc(size_t bytes) {
    return is_denied() ? NULL : counted(__real_malloc(bytes));
}

void *__wrap_calloc(size_t count, size_t size) {
    return is_denied() ? NULL : counted(__real_calloc(count, size));
}

void *__wrap_realloc(void *memory, size_t bytes) {
    return !memory ? __wrap_malloc(bytes) : is_denied() ? NULL : __real_realloc(memory, bytes);
}

void *__wrap_aligned_alloc(size_t alignment, size_t bytes) {
    return is_denied() ? NULL : counted(__real_aligned_alloc(alignment, bytes));
}

int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes) {
    int error = is_denied() ? ENOMEM : __real_posix_memalign(memory, alignment, bytes);
    live += !error;
    return error;
}

char *__wrap_strdup(const char *text) {
    return is_denied() ? NULL : counted(__real_strdup(text));
}

void __wrap_free(void *memory) {
    live -= memory != NULL;
    __real_free(memory);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument) {
    return denies_threads && is_denied() ? EAGAIN
                                         : __real_pthread_create(thread, attributes, run, argument);
}

static bool disk_is_full;

ssize_t __wrap_write(int file, const void *bytes, size_t count) {
    return __real_write(file, bytes, disk_is_full ? count / 2 : count);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

enum { SIDE = 128, AREA = SIDE * SIDE };

static float ones[AREA], d[AREA];
static tlm_matrix square;
static const tlm_problem problem = {sizeof problem, SIDE, SIDE, SIDE, &square, &square, &square};
static const tlm_arguments arguments = {
    .size = sizeof arguments, .alpha = 1, .a = ones, .b = ones, .d = d};
static const tlm_source source = {sizeof source, SIDE, SIDE, &square, ones};

/* What a scenario has made so far. */
typedef struct {
    tlm_context *context;
    tlm_plan *plan;
    tlm_kernel *kernel;
    tlm_packed *packed;
    char *texts[3];
    tlm_explanation *explanation;
    tlm_diagnosis *diagnosis;
    tlm_element_place *places;
    tlm_tile_descriptor *descriptor;
    tlm_tile_statement *statement;
} made;

static void release(made *self) {
    void *results[] = {self->texts[0],  self->texts[1], self->texts[2],   self->explanation,
                       self->diagnosis, self->places,   self->descriptor, self->statement};
    for (int i = 0; i < COUNT_OF(results); i++)
        tlm_free(results[i]);
    tlm_packed_destroy(self->packed);
    tlm_kernel_destroy(self->kernel);
    tlm_plan_destroy(self->plan);
    tlm_context_destroy(self->context);
}

static tlm_status with_right_d(tlm_status status) {
    for (int i = 0; status == TLM_OK && i < AREA; i++)
        assert_true(d[i] == SIDE);
    memset(d, 0, sizeof d);
    return status;
}

static tlm_status make_context(made *self) {
    return tlm_context_create(&(tlm_context_options){sizeof(tlm_context_options), 4},
                              &self->context);
}

static tlm_status multiply(made *self) {
    TRY(make_context(self));
    TRY(with_right_d(tlm_matmul(self->context, NULL, &problem, NULL, &arguments)));
    TRY(tlm_plan_create(&problem, NULL, NULL, &self->plan));
    TRY(tlm_prepare(self->context, NULL, self->plan, &self->kernel));
    return with_right_d(tlm_run(self->kernel, &arguments));
}

static tlm_status pack_and_quantize(made *self) {
    static uint8_t elements[AREA], scales[AREA / 32];
    const tlm_scale scale = {sizeof scale, TLM_E8M0, 0, 32, 1, SIDE, 1};
    const tlm_matrix narrow = {sizeof narrow, TLM_E4M3, 0, SIDE, 1, NULL, &scale};
    const tlm_source quantized = {sizeof quantized, SIDE, SIDE, &narrow, elements, scales};
    TRY(make_context(self));
    TRY(tlm_quantize(self->context, "cpu", &source, &narrow, elements, scales));
    TRY(tlm_dequantize(self->context, "cpu", &quantized, &square, d));
    TRY(tlm_pack(self->context, "cpu", &quantized, &self->packed));
    tlm_problem with_packed = problem;
    tlm_arguments given = arguments;
    with_packed.b = tlm_packed_matrix(self->packed);
    given.b = NULL;
    given.packed_b = self->packed;
    return with_right_d(tlm_matmul(self->context, NULL, &with_packed, NULL, &given));
}

static tlm_status import_a_layer(made *self) {
    const tlm_tensor rows = {sizeof rows, "weight", TLM_U8, 2, (int64_t[]){SIDE, 36}, ones};
    tlm_weights *weights;
    TRY(make_context(self));
    TRY(tlm_import_weights(self->context, "gguf", (const char *[]){"type", "Q4_0", NULL},
                           (const tlm_tensor *[]){&rows, NULL}, &weights));
    tlm_free(weights);
    return TLM_OK;
}

static tlm_status simulate_and_judge(made *self) {
    static double reference[AREA], bound[AREA];
    tlm_problem small = problem;
    tlm_check_report report = {.size = sizeof report};
    small.m = small.n = 8;
    TRY(make_context(self));
    TRY(tlm_plan_create(&small, NULL, "h100", &self->plan));
    TRY(tlm_simulate(self->context, self->plan, &arguments));
    TRY(tlm_reference(self->context, self->plan, &arguments, reference, bound));
    d[3] = SIDE - 1;
    TRY(tlm_check(self->context, self->plan, &arguments, 0, &report));
    assert_int_equal(report.wrong, 1);
    TRY(tlm_diagnose(self->context, &small, NULL, NULL, &arguments, &self->diagnosis));
    assert_int_equal(self->diagnosis->wrong, 1);
    return TLM_OK;
}

static tlm_status explain_and_emit(made *self) {
    const tlm_policy policy = {.size = sizeof policy, .f32_split = TLM_ON};
    TRY(tlm_policy_text(&policy, &self->texts[0]));
    TRY(tlm_plan_create(&problem, &policy, "h100", &self->plan));
    TRY(tlm_explain(self->plan, &self->explanation));
    TRY(tlm_emit_named(self->plan, "first", &self->texts[1], &self->texts[2]));
    assert_non_null(strstr(self->texts[1], "setmaxnreg"));
    return TLM_OK;
}

static tlm_status print_tiles(made *self) {
    const tlm_instruction use = {sizeof use, "gfx942", "v_mfma_f32_16x16x16_f16"};
    const tlm_tile_operand half = {.size = sizeof half, .type = TLM_F16, .leading_dimension = 32};
    const tlm_tile tile = {sizeof tile, "gfx942", &half, &half, &half, .m = 32, .n = 32, .k = 32};
    int32_t count;
    TRY(tlm_instruction_source(&use, &self->texts[0], &self->texts[1]));
    TRY(tlm_instruction_layout(&use, TLM_OPERAND_D, &self->places, &count));
    TRY(tlm_tile_describe("gfx942", TLM_DIALECT_NATIVE, NULL, &self->descriptor));
    TRY(tlm_tile_render(&tile, NULL, &self->statement));
    assert_true(self->statement->accepted);
    return TLM_OK;
}

/* Denies the first request, then the second, and so on until none is left to deny. */
static void deny_in_turn(tlm_status (*scenario)(made *)) {
    int turn = 0, failures = 0;
    do {
        made self = {0};
        int before = live;
        denied = 0;
        allowed = turn++;
        tlm_status status = scenario(&self);
        allowed = -1;
        if (status != TLM_OK)
            assert_fails(status, TLM_NO_MEMORY, "memory");
        failures += status != TLM_OK;
        release(&self);
        assert_int_equal(live, before);
    } while (denied);
    assert_in_range(failures, 3, turn - 1);
}

TEST(every_allocation_fails_in_turn) {
    tlm_status (*const scenarios[])(made *) = {multiply,         pack_and_quantize,
                                               import_a_layer,   simulate_and_judge,
                                               explain_and_emit, print_tiles};
    for (int i = 0; i < 2 * COUNT_OF(scenarios); i++) {
        keeps_denying = i % 2;
        deny_in_turn(scenarios[i / 2]);
    }
    keeps_denying = false;
}

TEST(the_threads_that_could_be_made_do_the_work) {
    denies_threads = true;
    deny_in_turn(multiply);
    denies_threads = false;
}

TEST(a_full_disk_leaves_nothing_in_the_cache) {
    char folder[] = "/tmp/tilemma-cache-XXXXXX", code[] = "a kernel's code";
    tlmi_binary found;
    assert_non_null(mkdtemp(folder));
    setenv("TILEMMA_CACHE", folder, 1);
    disk_is_full = true;
    tlmi_cache_keep("a key", &(tlmi_binary){.code = code, .size = sizeof code});
    disk_is_full = false;
    assert_false(tlmi_cache_find("a key", &found));
    assert_int_equal(rmdir(folder), 0);
}

int main(void) {
    square = row_major(TLM_F32, SIDE);
    for (int i = 0; i < AREA; i++)
        ones[i] = 1;
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_allocation_fails_in_turn),
                                       cmocka_unit_test(the_threads_that_could_be_made_do_the_work),
                                       cmocka_unit_test(a_full_disk_leaves_nothing_in_the_cache)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
