/* The activations over their whole range: accurate against libm, and the same on the CPU's every
 * instruction set as in simulate. */
#include <math.h>

#include "cpu/cpu.h"
#include "cpu/isa.h"
#include "simulate/replay.h"
#include "test.h"

enum { COUNT = 1 << 16 };

static const tlm_type carriers[] = {TLM_F32, TLM_F64};

/* The special values, and then in turn: any code, around 1, to the end of gelu's tail, and of
 * silu's. */
static double argument(tlm_type type, int index) {
    static const double special[] = {0, -0.0, INFINITY, -INFINITY, NAN, 0x1p-149, -0x1p-149};
    if (index < COUNT_OF(special))
        return special[index];
    const double spans[] = {3, type == TLM_F32 ? 16 : 40, type == TLM_F32 ? 120 : 800};
    uint64_t state = (uint64_t)index;
    const uint64_t code = next_random(&state);
    if (index % 4 == 3)
        return tlmi_load(type, &code, 0);
    return tlmi_round(type, spans[index % 4] * ((double)(code >> 11) * 0x1p-52 - 1));
}

static long double by_libm(tlmi_epilogue_step step, long double x) {
    if (step == EPILOGUE_GELU)
        return x / 2 * erfcl(-x / sqrtl(2));
    if (step == EPILOGUE_SILU)
        return x / (1 + expl(-x));
    return x / (1 + expl(-sqrtl(8 / acosl(-1)) * (x + 0.044715L * x * x * x)));
}

/* The bound allows for an error in proportion to x. These hold in the negative tail too, down to
 * the last subnormal, but that gelu_tanh's exponent is itself rounded. */
TEST(results_are_within_four_ulps) {
    for (int i = 0; i < COUNT_OF(carriers); i++)
        for (tlmi_epilogue_step step = EPILOGUE_GELU; step <= EPILOGUE_GELU_TANH; step++)
            for (int at = 0; at < COUNT; at++) {
                const tlm_type type = carriers[i];
                const double x = argument(type, at), found = tlmi_replay_activation(step, type, x);
                if (!isfinite(x))
                    continue;
                const long double right = by_libm(step, x);
                const double size = fmax(fabs((double)right), tlmi_smallest_normal(type));
                const long double ulp = ldexpl(tlmi_unit_roundoff(type), ilogb(size) + 1);
                const double spread =
                    step == EPILOGUE_GELU_TANH && x < 0 ? fabs(log(size) - log(-x)) : 0;
                if (!(fabsl(found - right) <= (4 + 3 * spread) * ulp))
                    fail_msg("%s(%a) is %a in %s, and not %La", tlmi_names_of_steps[step].name, x,
                             found, tlmi_name(type), right);
            }
}

TEST(results_are_within_the_bound) {
    for (int i = 0; i < COUNT_OF(carriers); i++)
        for (tlmi_epilogue_step step = EPILOGUE_RELU; step < EPILOGUE_STEP_KINDS; step++)
            for (int at = 0; at < COUNT; at++) {
                const tlm_type type = carriers[i];
                const tlm_activation activation = tlmi_activation_of(step);
                const double x = argument(type, at), found = tlmi_replay_activation(step, type, x);
                const double right = tlmi_exact_activation(activation, x);
                if (isnan(right))
                    assert_true(isnan(found));
                else if (x == -INFINITY || isinf(tlmi_round(type, right)))
                    assert_true(found == (x > 0 ? INFINITY : step == EPILOGUE_CLAMPED_UP ? -6 : 0));
                else
                    assert_true(fabs(found - right) <=
                                tlmi_activation_error(activation, x, 0, tlmi_unit_roundoff(type)) +
                                    tlmi_smallest(type));
            }
}

static void compare_with_simulate(const tlmi_isa *isa, tlmi_epilogue_step step, tlm_type type) {
    static double values[COUNT];
    for (int at = 0; at < COUNT; at++)
        tlmi_store(type, values, at, argument(type, at), false);
    isa->activate(step, &(tlmi_values){type, (char *)values, 0, 1, COUNT});
    for (int at = 0; at < COUNT; at++) {
        const double right = tlmi_replay_activation(step, type, argument(type, at));
        assert_int_equal(tlmi_encode(type, tlmi_load(type, values, at), false),
                         tlmi_encode(type, right, false));
    }
}

TEST(instruction_sets_give_simulates_bits) {
    for (int i = 0; i < COUNT_OF(carriers); i++)
        for (tlmi_epilogue_step step = EPILOGUE_RELU; step < EPILOGUE_STEP_KINDS; step++) {
            compare_with_simulate(&tlmi_generic, step, carriers[i]);
            compare_with_simulate(tlmi_host_isa(), step, carriers[i]);
        }
}

/* The sum is just above a tie of f32, but rounds to the tie in f64. */
TEST(the_generic_fma_rounds_once) {
    const float x[4] = {1 + 0x1p-12F}, z = 0x1p-100F;
    float result[4];
    tlmi_generic.fuse(&(tlmi_values){TLM_F32, (char *)result, 0, 1, 1}, (tlmi_input){x},
                      (tlmi_input){x}, (tlmi_input){&z, 0, true});
    assert_true(result[0] == 1 + 0x1p-11F + 0x1p-23F);
}

TEST(names_give_their_activations) {
    static const char *const names[] = {[TLM_ACTIVATION_NONE] = "None",
                                        [TLM_RELU] = "relu",
                                        [TLM_GELU] = "gelu",
                                        [TLM_SILU] = "silu",
                                        [TLM_GELU_TANH] = "GELU_tanh",
                                        [TLM_RELU2] = "relu2",
                                        [TLM_SWIGLU_CLAMPED] = "swiglu_clamped"};
    assert_int_equal(COUNT_OF(names), ACTIVATION_COUNT);
    for (int i = 0; i < COUNT_OF(names); i++) {
        tlm_activation found;
        assert_ok(tlm_activation_parse(names[i], &found));
        assert_int_equal(found, i);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(results_are_within_four_ulps),
                                       cmocka_unit_test(results_are_within_the_bound),
                                       cmocka_unit_test(instruction_sets_give_simulates_bits),
                                       cmocka_unit_test(the_generic_fma_rounds_once),
                                       cmocka_unit_test(names_give_their_activations)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
