/* Every CPU kernel that this machine can run, against simulate. It needs nothing but libc, so that
 * it also runs cross-compiled under an emulator.
 *
 *     test_cpu_kernels [RANDOM_TRIALS [EXPECTED_HOST_TARGET]] */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu.h"
#include "trial.h"

static char device[48];
static const char *target;
static tlm_context *contexts[2];
static atomic_bool ran[KERNEL_COUNT];

static bool run(trial self, char failure[FAILURE_BYTES]) {
    self.device = device;
    tlm_plan *plan;
    if (trial_plan(&self, target, &plan) == TLM_OK && self.m && self.n && self.k &&
        !self.no_product)
        ran[plan->schedule.kernel] = true;
    tlm_plan_destroy(plan);
    return trial_run(&self, contexts[self.seed >> 2 & 1], failure);
}

static bool check_random(int index, char failure[FAILURE_BYTES]) {
    return run(random_trial((uint64_t)index, 70), failure);
}

enum { PAIRINGS = TYPE_COUNT * TYPE_COUNT };

/* Every A with every B, in both orientations, with D taking each type in turn. */
static bool check_pairing(int index, char failure[FAILURE_BYTES]) {
    trial self = {.a = index % TYPE_COUNT,
                  .b = index / TYPE_COUNT % TYPE_COUNT,
                  .d = index % 19,
                  .m = 19,
                  .n = 53,
                  .k = 37,
                  .a_layout = index / PAIRINGS,
                  .b_layout = index / PAIRINGS,
                  .values = index % VALUE_KINDS,
                  .seed = (uint64_t)index};
    if (!(tlmi_formats[self.a].roles & tlmi_formats[self.b].roles & ROLE_OPERAND))
        return true;
    if (!(tlmi_formats[self.d].roles & ROLE_RESULT))
        self.d = tlm_result_type(self.a, self.b);
    return run(self, failure);
}

/* Shapes that span several cache blocks and tasks, and the few-row shapes. */
static bool check_large(int index, char failure[FAILURE_BYTES]) {
    static const tlm_type types[] = {TLM_F32, TLM_BF16, TLM_F16, TLM_F64, TLM_I8, TLM_E4M3};
    static const int64_t shapes[][3] = {
        {13, 1100, 1101}, {2100, 19, 530}, {1, 203, 2077}, {3, 67, 4100}};
    tlm_type type = types[index % COUNT_OF(types)];
    const int64_t *shape = shapes[index / COUNT_OF(types) % COUNT_OF(shapes)];
    return run((trial){.a = type,
                       .b = type,
                       .d = tlm_result_type(type, type),
                       .m = shape[0],
                       .n = shape[1],
                       .k = shape[2],
                       .b_layout = index / 24,
                       .beta = index & 1,
                       .in_place = true,
                       .seed = (uint64_t)index},
               failure);
}

/* The kernels that only an odd block of scales, or a narrow sum, selects. */
static bool check_rare(int index, char failure[FAILURE_BYTES]) {
    trial self = {.a = TLM_I8,
                  .b = TLM_U8,
                  .d = TLM_F32,
                  .m = 9,
                  .n = 35,
                  .k = 40,
                  .scale = {{TLM_F32, 1, 7}}};
    if (index) {
        self.a = self.d = TLM_BF16;
        self.policy = "narrow_compute_f32=off";
    }
    return run(self, failure);
}

static int count_kernels_not_run(const tlmi_target *on) {
    int missing = 0;
    for (int i = 0; i < tlmi_instruction_count; i++) {
        tlmi_kernel_id kernel = tlmi_kernel_for(&tlmi_instructions[i], on);
        if (tlmi_instructions[i].architectures & on->architecture && kernel != KERNEL_COUNT &&
            !ran[kernel]) {
            fprintf(stderr, "%s never ran\n", tlmi_kernels[kernel].name);
            missing++;
        }
    }
    return missing;
}

int main(int argc, char **argv) {
    int random = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1500, total = 0, failed = 0;
    if (argc > 2 && strcmp(argv[2], tlmi_host()->name) != 0) {
        fprintf(stderr, "the host is %s, not %s\n", tlmi_host()->name, argv[2]);
        return 1;
    }
    for (int i = 0; i < 2; i++)
        if (tlm_context_create(&(tlm_context_options){sizeof(tlm_context_options), 1 + 4 * i},
                               &contexts[i]))
            return 1;
    for (int index = 0; tlmi_target_at(index)->family == TLM_FAMILY_CPU; index++) {
        const tlmi_target *on = tlmi_target_at(index);
        target = on->name;
        /* With an expected target, that one alone: its lesser ones have emulated CPUs of their own.
         */
        if (argc > 2 ? strcmp(argv[2], target) != 0 : !tlmi_host_runs(on)) {
            if (argc <= 2)
                printf("%s: skipped, this CPU cannot run it\n", target);
            continue;
        }
        snprintf(device, sizeof device, "cpu:%s", target);
        int failures = count_failures(2 * PAIRINGS, check_pairing) +
                       count_failures(random, check_random) + count_failures(48, check_large) +
                       count_failures(2, check_rare);
        failures += count_kernels_not_run(on);
        printf("%s: %d failures\n", target, failures);
        total++;
        failed += failures != 0;
    }
    for (int i = 0; i < 2; i++)
        tlm_context_destroy(contexts[i]);
    printf("%d passed, %d failed\n", total - failed, failed);
    return failed || !total;
}
