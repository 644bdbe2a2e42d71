/* Which tilings and tensor maps Hopper's plans get. This only plans, so it needs no card. */
#include <math.h>

#include "plan/launch.h"
#include "test.h"
#include "trial.h"

enum { MOST_KERNELS = 24, SHAPES = 4000 };

/* Log-uniform, and a multiple of `step`. */
static int64_t draw(uint64_t *seed, int64_t step, int64_t most) {
    const double share = (double)(next_random(seed) >> 11) * 0x1p-53;
    const int64_t steps = most / step;
    return step * (int64_t)exp(share * log((double)steps + 1));
}

static tlm_plan plan_of(trial self) {
    tlm_plan *made;
    assert_ok(trial_plan(&self, "sm_90", &made));
    const tlm_plan plan = *made;
    tlm_plan_destroy(made);
    return plan;
}

/* Of the wgmma family. Every pitch is aligned, and so M is where it is one. */
static int kernels_in_a_sweep(trial self) {
    static tlmi_variant seen[SHAPES];
    int count = 0;
    uint64_t seed = 1;
    for (int i = 0; i < SHAPES; i++) {
        self.m = draw(&seed, self.a_layout == COLUMNS ? 16 : 1, 65536);
        self.n = draw(&seed, 16, 262144);
        self.k = draw(&seed, 32, 2000000);
        const tlm_plan plan = plan_of(self);
        if (strcmp(tlmi_kernel_name(&plan), "hopper") != 0)
            continue;
        memcpy(&seen[count], &plan.schedule.gpu.variant, sizeof *seen);
        int first = 0;
        while (memcmp(&seen[first], &seen[count], sizeof *seen) != 0)
            first++;
        count += first == count;
    }
    return count;
}

TEST(all_shapes_of_a_type_and_layout_share_few_kernels) {
    const trial kinds[] = {
        {.a = TLM_BF16, .b = TLM_BF16, .d = TLM_BF16},
        {.a = TLM_BF16, .b = TLM_BF16, .d = TLM_BF16, .policy = "batch_invariant=on"},
        {.a = TLM_F16, .b = TLM_F16, .d = TLM_F16},
        {.a = TLM_BF16, .b = TLM_BF16, .d = TLM_F32},
        {.a = TLM_F32, .b = TLM_F32, .d = TLM_F32, .policy = "tf32_matmuls=on"},
        {.a = TLM_I8, .b = TLM_I8, .d = TLM_I32},
        {.a = TLM_E4M3, .b = TLM_E4M3, .d = TLM_BF16},
        {.a = TLM_BF16, .b = TLM_E4M3, .d = TLM_BF16}};
    static const layout layouts[][2] = {{ROWS, COLUMNS}, {ROWS, ROWS}, {COLUMNS, ROWS}};
    for (int i = 0; i < COUNT_OF(kinds) * COUNT_OF(layouts); i++) {
        trial self = kinds[i / COUNT_OF(layouts)];
        self.a_layout = layouts[i % COUNT_OF(layouts)][0];
        self.b_layout = layouts[i % COUNT_OF(layouts)][1];
        assert_in_range(kernels_in_a_sweep(self), 4, MOST_KERNELS);
    }
}

TEST(a_right_operand_across_k_gets_whole_boxes) {
    uint64_t seed = 2;
    int others = 0;
    for (int i = 0; i < 500; i++) {
        trial self = {.a = TLM_BF16, .b = TLM_BF16, .d = TLM_BF16, .b_layout = ROWS};
        self.m = draw(&seed, 1, 16384);
        self.n = draw(&seed, 8, 32768);
        self.k = draw(&seed, 8, 16384);
        const tlmi_tiling tiling = plan_of(self).schedule.gpu.tiling;
        assert_true(tiling.turned || tiling.extent[1] % 64 == 0);
        self.b_layout = COLUMNS;
        others += plan_of(self).schedule.gpu.tiling.extent[1] % 64 != 0;
    }
    assert_true(others > 0);
}

TEST(rows_that_straddle_cache_lines_are_promoted_less) {
    enum { PROMOTE_128 = 2, PROMOTE_256 = 3 }; /* of CUtensorMapL2promotion */
    /* The pitches are 4320 and 1152 values. */
    const tlm_plan plan = plan_of((trial){.a = TLM_BF16,
                                          .b = TLM_BF16,
                                          .d = TLM_BF16,
                                          .m = 500,
                                          .n = 1150,
                                          .k = 4290,
                                          .b_layout = ROWS});
    for (int which = LEFT; which <= RIGHT; which++) {
        const tlmi_tensor_map map = tlmi_family_of(&plan)->tensor_map(&plan, which);
        assert_int_equal(tlmi_codes_of_map(&map).l2_promotion,
                         map.id == VIEW_A ? PROMOTE_128 : PROMOTE_256);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_shapes_of_a_type_and_layout_share_few_kernels),
        cmocka_unit_test(a_right_operand_across_k_gets_whole_boxes),
        cmocka_unit_test(rows_that_straddle_cache_lines_are_promoted_less)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
