/* A caller's poll stops long work. Most products here would take days, so a test that ends has
 * stopped. Strides of 0 keep the operands small. */
#include <pthread.h>
#include <stdlib.h>

#include "api/context.h"
#include "base/watch.h"
#include "test.h"
#include "tilemma/diagnose.h"

typedef struct {
    tlm_matrix a, b, d;
    int64_t batches, batch_stride;
    tlm_problem problem;
    tlm_arguments arguments;
    tlm_context *context;
    pthread_t caller;
    int polls, patience;
    double done;
} product;

static const float one = 1;

static float small_product(void) {
    const float two = 2;
    float d = 0;
    tlm_matrix matrix = row_major(TLM_F32, 1);
    assert_ok(tlm_matmul(
        NULL, "cpu", &(tlm_problem){sizeof(tlm_problem), 1, 1, 1, &matrix, &matrix, &matrix}, NULL,
        &(tlm_arguments){sizeof(tlm_arguments), 1, 0, &two, &two, NULL, &d}));
    return d;
}

static int32_t poll(void *user, double done) {
    product *self = user;
    assert_true(pthread_equal(self->caller, pthread_self()));
    assert_true(done >= 0 && done < 1 && small_product() == 4);
    self->done = done;
    return ++self->polls >= self->patience;
}

static void begin(product *self, int threads, int64_t side, int64_t k) {
    *self = (product){.a = {sizeof self->a, TLM_F32},
                      .b = {sizeof self->b, TLM_F32},
                      .d = row_major(TLM_F32, side),
                      .caller = pthread_self(),
                      .patience = 2};
    self->problem = (tlm_problem){sizeof(tlm_problem), side, side, k, &self->a, &self->b, &self->d};
    self->arguments = (tlm_arguments){.size = sizeof(tlm_arguments),
                                      .alpha = 1,
                                      .a = &one,
                                      .b = &one,
                                      .d = calloc((size_t)(side * side), sizeof(double[3])),
                                      .user = self,
                                      .poll = poll};
    assert_ok(tlm_context_create(&(tlm_context_options){sizeof(tlm_context_options), threads},
                                 &self->context));
}

/* The context must serve the next call as if nothing had happened. */
static void end(product *self, tlm_status status) {
    assert_fails(status, TLM_STOPPED, "stopped");
    assert_int_equal(self->polls, self->patience);
    self->problem.k = 3;
    self->patience = INT32_MAX;
    assert_ok(tlm_matmul(self->context, "cpu", &self->problem, NULL, &self->arguments));
    for (int64_t i = 0; i < self->problem.m * self->problem.n; i++)
        assert_true(((float *)self->arguments.d)[i] == 3);
    tlm_context_destroy(self->context);
    free(self->arguments.d);
}

typedef tlm_status call(product *self, const tlm_plan *plan);

static tlm_status multiply(product *self, const tlm_plan *plan) {
    (void)plan;
    return tlm_matmul(self->context, "cpu", &self->problem, NULL, &self->arguments);
}

static tlm_status run(product *self, const tlm_plan *plan) {
    tlm_kernel *kernel;
    assert_ok(tlm_prepare(self->context, "cpu", plan, &kernel));
    tlm_status status = tlm_run(kernel, &self->arguments);
    tlm_kernel_destroy(kernel);
    return status;
}

static tlm_status simulate(product *self, const tlm_plan *plan) {
    return tlm_simulate(self->context, plan, &self->arguments);
}

static tlm_status reference(product *self, const tlm_plan *plan) {
    double *values = self->arguments.d;
    return tlm_reference(self->context, plan, &self->arguments, values,
                         values + self->problem.m * self->problem.n);
}

static tlm_status check(product *self, const tlm_plan *plan) {
    return tlm_check(self->context, plan, &self->arguments, 0,
                     &(tlm_check_report){.size = sizeof(tlm_check_report)});
}

static tlm_status diagnose(product *self, const tlm_plan *plan) {
    (void)plan;
    tlm_diagnosis *found;
    tlm_status status =
        tlm_diagnose(self->context, &self->problem, NULL, NULL, &self->arguments, &found);
    assert_null(found);
    return status;
}

/* Returns the share that was done at the last poll. */
static double stop(call *work, int threads, int64_t side, int64_t k) {
    product self;
    tlm_plan *plan;
    begin(&self, threads, side, k);
    assert_ok(tlm_plan_create(&self.problem, NULL, "host", &plan));
    end(&self, work(&self, plan));
    tlm_plan_destroy(plan);
    return self.done;
}

TEST(one_endless_task_stops) {
    call *const calls[] = {multiply, run, simulate, reference, check, diagnose};
    for (int i = 0; i < COUNT_OF(calls); i++) {
        stop(calls[i], 1, 2, (int64_t)1 << 40);
        stop(calls[i], 3, 300, (int64_t)1 << 36);
    }
}

TEST(many_short_tasks_stop_and_show_progress) {
    call *const calls[] = {simulate, reference, check};
    for (int i = 0; i < COUNT_OF(calls); i++)
        assert_true(stop(calls[i], 2, 2048, 2048) > 0);
    stop(diagnose, 2, 2048, 2048);
}

/* The caller's item ends as soon as the worker has begun the other, which never ends. */
static void outlast_the_caller(void *begun, int64_t index, int worker) {
    (void)index;
    if (worker)
        *(atomic_bool *)begun = true;
    while (worker ? !tlmi_stopped() : !*(atomic_bool *)begun)
        sched_yield();
}

TEST(the_caller_polls_while_it_waits_for_a_worker) {
    product self;
    tlmi_watch watch;
    atomic_bool begun = false;
    begin(&self, 2, 1, 1);
    const tlmi_workers workers = tlmi_workers_of(self.context);
    tlmi_watch_begin(&watch, &self.arguments);
    tlmi_share(&workers, 2, outlast_the_caller, &begun);
    end(&self, tlmi_watch_end(&watch, TLM_OK));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_endless_task_stops),
        cmocka_unit_test(the_caller_polls_while_it_waits_for_a_worker),
        cmocka_unit_test(many_short_tasks_stop_and_show_progress)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
