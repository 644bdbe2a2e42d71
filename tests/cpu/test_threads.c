/* The same bits from any number of threads, callers and processes, in any floating-point mode. */
#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test.h"

enum { SIDE = 200, AREA = SIDE * SIDE };

static float a[AREA], b[AREA], expected[AREA];
static tlm_matrix square;
static const tlm_problem problem = {sizeof problem, SIDE, SIDE, SIDE, &square, &square, &square};
static tlm_kernel *shared_kernel;

static bool is_right(tlm_context *context, const tlm_kernel *kernel) {
    uint32_t *d = calloc(AREA, sizeof *d);
    tlm_arguments arguments = {.size = sizeof arguments, .alpha = 0.3, .a = a, .b = b, .d = d};
    bool right = (kernel ? tlm_run(kernel, &arguments)
                         : tlm_matmul(context, "cpu", &problem, NULL, &arguments)) == TLM_OK &&
                 !memcmp(d, (const void *)expected, sizeof expected);
    free(d);
    return right;
}

static int set_up(void **state) {
    (void)state;
    uint64_t random = 0;
    for (int i = 0; i < AREA; i++) {
        a[i] = (float)(next_random(&random) % 9999) * (i < SIDE ? 1e-43F : 1e-3F);
        b[i] = (float)(next_random(&random) % 9999) * 1e-3F - 5;
    }
    square = row_major(TLM_F32, SIDE);
    tlm_plan *plan;
    assert_ok(tlm_context_set_threads(NULL, 3));
    assert_ok(tlm_plan_create(&problem, NULL, "host", &plan));
    assert_ok(tlm_simulate(
        NULL, plan,
        &(tlm_arguments){
            .size = sizeof(tlm_arguments), .alpha = 0.3, .a = a, .b = b, .d = expected}));
    assert_ok(tlm_prepare(NULL, "cpu", plan, &shared_kernel));
    tlm_plan_destroy(plan);
    return 0;
}

TEST(any_thread_count) {
    for (int threads = 1; threads < 20; threads += 3) {
        tlm_context *context;
        assert_ok(tlm_context_create(&(tlm_context_options){sizeof(tlm_context_options), threads},
                                     &context));
        assert_true(is_right(context, NULL));
        tlm_context_destroy(context);
    }
}

TEST(a_small_d_with_a_long_k_occupies_many_threads) {
    static const trial cases[] = {{.m = 1, .n = 384, .k = 9000, .b_layout = ROWS},
                                  {.m = 3, .n = 130, .k = 4096, .b_layout = ROWS},
                                  {.m = 2, .n = 3, .k = 250000, .b_layout = COLUMNS}};
    enum { THREADS = 16 };
    tlm_context *context;
    assert_ok(
        tlm_context_create(&(tlm_context_options){sizeof(tlm_context_options), THREADS}, &context));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        trial self = cases[i];
        self.device = "cpu";
        self.a = self.b = self.d = TLM_F32;
        tlm_plan *plan;
        assert_ok(trial_plan(&self, "x86-avx512", &plan));
        assert_true(tlmi_family_of(plan)->partition(plan, THREADS).largest_share < 1.5 / THREADS);
        tlm_plan_destroy(plan);
        char failure[FAILURE_BYTES];
        if (!trial_run(&self, context, failure))
            fail_msg("%s", failure);
    }
    tlm_context_destroy(context);
}

static void backwards(void *user, int32_t count, tlm_task *task, void *job) {
    *(int *)user += count;
    while (count--)
        task(job, count);
}

TEST(the_callers_own_threads) {
    int tasks = 0;
    tlm_context *context;
    assert_ok(tlm_context_create(&(tlm_context_options){.size = sizeof(tlm_context_options),
                                                        .threads = 4,
                                                        .parallel_for = backwards,
                                                        .user = &tasks},
                                 &context));
    assert_true(is_right(context, NULL));
    assert_int_equal(tasks, 4);
    tlm_context_destroy(context);
}

static bool share(int index, char failure[FAILURE_BYTES]) {
    snprintf(failure, FAILURE_BYTES, "wrong bits");
    return is_right(NULL, index % 2 ? shared_kernel : NULL);
}

TEST(many_callers_share_a_context_and_a_kernel) {
    assert_int_equal(count_failures(100, share), 0);
}

static atomic_bool stop;

static void *keep_multiplying(void *right) {
    while (!stop)
        *(bool *)right &= is_right(NULL, shared_kernel);
    return NULL;
}

TEST(fork_during_a_product) {
    pthread_t other;
    bool right = true;
    assert_int_equal(pthread_create(&other, NULL, keep_multiplying, &right), 0);
    for (int round = 0; round < 10; round++) {
        int status;
        pid_t child = fork();
        if (child == 0) {
            alarm(120);
            _exit(!is_right(NULL, NULL) || !is_right(NULL, shared_kernel));
        }
        assert_true(is_right(NULL, NULL));
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
    stop = true;
    pthread_join(other, NULL);
    assert_true(right);
}

TEST(the_callers_floating_point_mode) {
    fenv_t before;
    fegetenv(&before);
    fesetround(FE_UPWARD);
    feraiseexcept(FE_DIVBYZERO);
#if defined(__x86_64__)
    unsigned flushing = __builtin_ia32_stmxcsr() | 0x8040;
    __builtin_ia32_ldmxcsr(flushing);
#endif
    tlm_context *context;
    assert_ok(tlm_context_create(NULL, &context));
    assert_true(is_right(context, NULL) && is_right(NULL, shared_kernel));
    tlm_context_destroy(context);
    assert_int_equal(fegetround(), FE_UPWARD);
    assert_true(fetestexcept(FE_DIVBYZERO));
#if defined(__x86_64__)
    assert_int_equal(__builtin_ia32_stmxcsr() & ~0x3fU, flushing & ~0x3fU);
#endif
    fesetenv(&before);
}

/* An argument names a test to leave out. */
int main(int argc, char **argv) {
    if (argc > 1)
        cmocka_set_skip_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_thread_count),
        cmocka_unit_test(the_callers_own_threads),
        cmocka_unit_test(a_small_d_with_a_long_k_occupies_many_threads),
        cmocka_unit_test(many_callers_share_a_context_and_a_kernel),
        cmocka_unit_test(fork_during_a_product),
        cmocka_unit_test(the_callers_floating_point_mode)};
    return cmocka_run_group_tests(tests, set_up, NULL);
}
