/* tilemma bench: Tilemma's own speed, on random data, with the result checked. */
#include <stdio.h>
#include <stdlib.h>

#include "commands.h"
#include "job.h"
#include "timing.h"

enum { ROUNDS = 7, SAMPLE = 1 << 16, BLOCK = 4096 };

#define ROUND_SECONDS 0.05

/* Close to normal, by the sum of four uniform values. Scales stay positive. */
static void fill(array *values, array_role role) {
    unsigned short state[3] = {(unsigned short)role, 3, 5};
    int64_t bytes = array_bytes(values), bits = tlm_type_bits(values->type);
    double spread = values->type == TLM_I8 || values->type == TLM_U8 ? 60 : 1.7;
    values->data = allocate(bytes);
    for (int64_t at = 0; role != D && at < bytes; at += BLOCK * bits / 8) {
        float block[BLOCK];
        int64_t left = (bytes - at) * 8 / bits, count = left < BLOCK ? left : BLOCK;
        for (int64_t i = 0; i < count; i++) {
            uint32_t word = (uint32_t)jrand48(state);
            double sum =
                ((word & 255) + (word >> 8 & 255) + (word >> 16 & 255) + (word >> 24) + 2) / 256.0;
            block[i] = (float)(role == SCALE_A || role == SCALE_B ? sum : spread * (sum - 2));
        }
        must(tlm_convert(TLM_F32, block, values->type, (char *)values->data + at, count, true));
    }
}

static double time_runs(const job *self, const tlm_kernel *kernel, const tlm_arguments *arguments,
                        long count) {
    double start = seconds_now();
    for (long i = 0; i < count; i++)
        must(tlm_run(kernel, arguments));
    must(tlm_device_wait(self->context, self->device, NULL));
    return (seconds_now() - start) / (double)count;
}

static double measure(job *self, const char *device) {
    tlm_kernel *kernel;
    progress_begin("compiling");
    must(tlm_prepare(self->context, device, self->plan, &kernel));
    progress_begin("timing");
    tlm_arguments arguments = job_upload(self, device);
    if (self->on_device[D]) {
        arguments.workspace_size = tlm_kernel_workspace(kernel);
        must(tlm_device_allocate(self->context, device, arguments.workspace_size,
                                 &arguments.workspace));
    }
    time_runs(self, kernel, &arguments, 1);
    long count = 1 + (long)(ROUND_SECONDS / (time_runs(self, kernel, &arguments, 1) + 1e-7));
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        times[round] = time_runs(self, kernel, &arguments, count);
        progress_report(NULL, (round + 1.0) / ROUNDS);
    }
    job_download(self);
    must(tlm_device_release(self->context, device, arguments.workspace));
    tlm_kernel_destroy(kernel);
    progress_end();
    return median(times, ROUNDS);
}

/* Without a device named, the first GPU if it can run this product, and otherwise the CPU. */
static tlm_device_info choose_device(const job *self, const char *name) {
    tlm_device_info device = {.size = sizeof device};
    if (!name && tlm_device_at(self->context, 1, &device) == TLM_OK) {
        tlm_plan *plan;
        tlm_kernel *kernel = NULL;
        bool runs =
            tlm_plan_create(&self->op.problem, &self->policy, device.target, &plan) == TLM_OK &&
            tlm_prepare(self->context, device.name, plan, &kernel) == TLM_OK;
        tlm_kernel_destroy(kernel);
        tlm_plan_destroy(plan);
        if (runs)
            return device;
        fprintf(stderr, "tilemma: using the CPU, since %s\n", tlm_error_message());
    }
    must(tlm_device_query(self->context, name, &device));
    return device;
}

int run_bench(const invocation *given) {
    static job self;
    int64_t shape[3] = {512, 4096, 4096};
    tlm_type types[3];
    option_sizes(given, OPTION_SHAPE, "a shape MxNxK", 3, shape);
    option_types(given, types);
    if (!given->value[OPTION_TYPES])
        types[A] = types[B] = TLM_BF16;
    job_from_shape(&self, given, shape, types);
    job_check_c(&self, given);
    job_start(&self, given);
    tlm_device_info device = choose_device(&self, given->value[OPTION_DEVICE]);
    job_plan(&self, device.target);
    progress_begin("making data");
    for (array_role role = A; role < ARRAYS; role++)
        if (self.op.arrays[role].type && !self.op.arrays[role].data)
            fill(&self.op.arrays[role], role);
    double seconds = measure(&self, device.name);
    double gflops = 2e-9 * (double)shape[0] * (double)shape[1] * (double)shape[2] / seconds;
    json_t *object = json_output ? job_json(&self) : NULL;
    if (object) {
        json_object_set_new(object, "device", json_string(device.name));
        json_object_set_new(object, "seconds", json_number(seconds));
        json_object_set_new(object, "gflops", json_number(gflops));
    } else {
        printf("device       %s: %s, %d %s\n", device.name, device.description, device.processors,
               self.on_device[D]       ? "multiprocessors"
               : device.processors > 1 ? "threads"
                                       : "thread");
        job_print(&self);
        printf("speed        %.1f GFLOP/s, %.4g ms (the median of %d rounds, with warm caches)\n",
               gflops, 1e3 * seconds, ROUNDS);
    }
    bool passed = job_check(&self, SAMPLE, object);
    if (object)
        print_json(object);
    job_end(&self);
    return passed ? 0 : EXIT_REFUSED;
}
