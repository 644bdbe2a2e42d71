/* Every GPU kernel on a real card, against simulate.
 *
 *     test_gpu_kernels [RANDOM_TRIALS] */
#include <stdlib.h>

#include "fixed_trials.h"
#include "gpu_trials.h"
#include "test.h"

static int random_count = 200;

static bool check_chosen(int index, char failure[FAILURE_BYTES]) {
    int count;
    return trial_run(&gpu_trials(&count)[index], NULL, failure);
}

static bool check_random(int index, char failure[FAILURE_BYTES]) {
    trial self = random_gpu_trial((uint64_t)index);
    return trial_run(&self, NULL, failure);
}

static bool check_thin(int index, char failure[FAILURE_BYTES]) {
    trial self = thin_gpu_trial(index, 132);
    return trial_run(&self, NULL, failure);
}

TEST(thin_trials_equal_simulate) {
    assert_int_equal(count_failures(random_count, check_thin), 0);
}

TEST(chosen_trials_equal_simulate) {
    int count;
    gpu_trials(&count);
    assert_int_equal(count_failures(count, check_chosen), 0);
}

TEST(random_trials_equal_simulate) {
    assert_int_equal(count_failures(random_count, check_random), 0);
}

static bool check_large_fixed(int index, char failure[FAILURE_BYTES]) {
    trial self = index < LARGE_FIXED_TRIALS ? large_fixed_trial(index)
                                            : packed_fixed_trial(index - LARGE_FIXED_TRIALS);
    self.device = "cuda";
    return trial_run(&self, NULL, failure);
}

TEST(large_fixed_point_trials_equal_simulate) {
    assert_int_equal(count_failures(LARGE_FIXED_TRIALS + PACKED_FIXED_TRIALS, check_large_fixed),
                     0);
}

int main(int argc, char **argv) {
    tlm_device_info info = {.size = sizeof info};
    if (tlm_device_query(NULL, "cuda", &info) != TLM_OK || strncmp(info.target, "sm_90", 5) != 0) {
        printf("skipped: needs a Hopper GPU. %s\n", tlm_error_message());
        return SKIPPED;
    }
    if (argc > 1)
        random_count = (int)strtol(argv[1], NULL, 10);
    printf("%s\n", info.description);
    const struct CMUnitTest tests[] = {cmocka_unit_test(chosen_trials_equal_simulate),
                                       cmocka_unit_test(thin_trials_equal_simulate),
                                       cmocka_unit_test(random_trials_equal_simulate),
                                       cmocka_unit_test(large_fixed_point_trials_equal_simulate)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
