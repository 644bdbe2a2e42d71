/* The random trials bite: they fail a kernel with a classic fault. The linker puts such a kernel in
 * the place of the real one. The comparison of bits must notice, and so must the bound alone.
 */
#include "api/context.h"
#include "test.h"

typedef enum { NO_FAULT, DROPPED_TAIL, NARROW_ACCUMULATOR, TRUNCATING_STORE } fault;

enum { TRIALS = 24, LARGEST = 48, WIDE_ELEMENTS = 1 << 18 };

static fault planted;

static void truncate_into(const tlm_plan *plan, uint16_t *d, const uint32_t *wide) {
    const tlmi_problem *problem = &plan->problem;
    for (int64_t i = 0; i < problem->batches * problem->extent[0] * problem->extent[1]; i++) {
        int64_t row = i / problem->extent[1], batch = row / problem->extent[0];
        int64_t at =
            tlmi_batch_offset(problem, VIEW_D, batch) +
            tlmi_offset(&problem->view[VIEW_D], row % problem->extent[0], i % problem->extent[1]);
        d[at] = (uint16_t)(wide[at] >> 16);
    }
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name */
tlm_status __wrap_tlm_run(const tlm_kernel *kernel, const tlm_arguments *arguments) {
    static uint32_t wide[2 * WIDE_ELEMENTS];
    tlm_plan plan = kernel->plan;
    tlm_arguments changed = *arguments;
    plan.problem.k -= planted == DROPPED_TAIL;
    if (planted == NARROW_ACCUMULATOR) {
        plan.arithmetic.accumulator = TLM_BF16;
        plan.arithmetic.model = (tlmi_model){STEP_FMA, 1, TLM_SUBNORMALS_KEPT};
    }
    if (planted != TRUNCATING_STORE)
        return tlm_simulate(NULL, &plan, arguments);
    plan.problem.view[VIEW_D].type = TLM_F32;
    changed.d = wide + WIDE_ELEMENTS;
    TRY(tlm_simulate(NULL, &plan, &changed));
    truncate_into(&plan, arguments->d, changed.d);
    return TLM_OK;
}

static int count_caught(fault which, tlm_activation activation, bool by_bound_alone) {
    int caught = 0;
    planted = which;
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        char failure[FAILURE_BYTES];
        trial drawn = random_trial(seed, LARGEST);
        trial self = {.device = "cpu",
                      .a = TLM_BF16,
                      .b = TLM_BF16,
                      .d = TLM_BF16,
                      .m = drawn.m + 8,
                      .n = drawn.n + 8,
                      .k = drawn.k + 8,
                      .a_layout = drawn.a_layout,
                      .b_layout = drawn.b_layout,
                      .d_layout = drawn.d_layout,
                      .activation = activation,
                      .by_bound_alone = by_bound_alone,
                      .seed = seed};
        caught += !trial_run(&self, NULL, failure) &&
                  strstr(failure, by_bound_alone ? "outside the bound" : "differ from simulate");
    }
    return caught;
}

TEST(every_trial_catches_every_fault) {
    for (fault which = NO_FAULT; which <= TRUNCATING_STORE; which++) {
        assert_int_equal(count_caught(which, TLM_ACTIVATION_NONE, false), which ? TRIALS : 0);
        for (tlm_activation activation = TLM_GELU; activation <= TLM_RELU2; activation++) {
            assert_int_equal(count_caught(which, activation, false), which ? TRIALS : 0);
            assert_int_equal(count_caught(which, activation, true), which ? TRIALS : 0);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_trial_catches_every_fault)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
