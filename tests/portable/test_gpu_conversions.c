/* Quantising, dequantising and packing on a GPU give the CPU's bytes. test_hip.py runs this on the
 * stand-in for HIP, lane by lane.
 *
 *     test_gpu_conversions [DEVICE [TRIALS_OF_EACH_KIND]] */
#include <stdlib.h>

#include "conversion_trials.h"
#include "test.h"

static tlm_device_info info = {.size = sizeof info};
static int each = 40;

static bool check(int index, char failure[FAILURE_BYTES]) {
    return conversion_is_right(info.name, index, failure);
}

TEST(conversions_equal_the_cpus) {
    assert_int_equal(count_failures(each * conversion_kinds(), check), 0);
}

int main(int argc, char **argv) {
    if (argc > 1 ? tlm_device_query(NULL, argv[1], &info) : tlm_device_at(NULL, 1, &info)) {
        printf("skipped: needs a GPU. %s\n", tlm_error_message());
        return SKIPPED;
    }
    if (argc > 2)
        each = (int)strtol(argv[2], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(conversions_equal_the_cpus)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
