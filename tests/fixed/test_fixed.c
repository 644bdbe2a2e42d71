/* fixed_point on the CPU, where test_cpu_kernels leaves off: large and long problems. */
#include "fixed_trials.h"
#include "test.h"

static bool check_large(int index, char failure[FAILURE_BYTES]) {
    static const int64_t shapes[][3] = {
        {2100, 40, 70}, {600, 150, 300}, {70, 1100, 130}, {5, 7, 5000}};
    trial self = fixed_trial((uint64_t)index * 5, 70);
    self.m = shapes[index % 4][0];
    self.n = shapes[index % 4][1];
    self.k = shapes[index % 4][2];
    memset(self.batch, 0, sizeof self.batch);
    return trial_run(&self, NULL, failure);
}

TEST(tasks_blocks_and_spans_of_limbs_change_no_bit) {
    assert_int_equal(count_failures(12, check_large), 0);
}

TEST(the_host_gives_the_pinned_hash) {
    assert_int_equal(count_fixed_faults("cpu", 200), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_blocks_and_spans_of_limbs_change_no_bit),
        cmocka_unit_test(the_host_gives_the_pinned_hash)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
