/* Times two builds of the library in turn, on the same data. A CPU uses one thread.
 *
 *     bench_builds OLD/libtilemma.so NEW/libtilemma.so DEVICE ROUNDS CASE...
 *
 * The ratio is the median over the rounds of the old time divided by the new. */
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common.h"

enum { MOST_ROUNDS = 1000 };
#define ROUND_SECONDS 0.01

/* A build's own function of that name. */
#define IN(self, function) ((__typeof__(function) *)dlsym((self)->library, #function))

typedef struct {
    void *library;
    tlm_context *context;
    tlm_plan *plan;
    tlm_kernel *kernel;
    tlm_packed *packed;
    tlm_arguments arguments;
    double seconds[MOST_ROUNDS];
} build;

static const char *device;

static void must_in(const build *self, tlm_status status) {
    if (status != TLM_OK) {
        fprintf(stderr, "%s\n", IN(self, tlm_error_message)());
        exit(2);
    }
}

static void open_build(build *self, const char *path) {
    self->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!self->library) {
        fprintf(stderr, "%s\n", dlerror());
        exit(2);
    }
    const tlm_context_options options = {sizeof options, 1};
    must_in(self, IN(self, tlm_context_create)(&options, &self->context));
}

static void prepare(build *self, const workload *work, void *const data[4]) {
    tlm_problem problem = work->problem;
    tlm_device_info info = {.size = sizeof info};
    self->arguments = (tlm_arguments){offsetof(tlm_arguments, allocate_workspace),
                                      .alpha = 1,
                                      .a = data[0],
                                      .b = data[1],
                                      .d = data[2],
                                      .scale_a = work->matrices[0].scale ? data[3] : NULL,
                                      .scale_b = data[3]};
    self->packed = NULL;
    if (work->of.packed) {
        tlm_matrix one = *problem.b;
        one.batch_strides = NULL;
        const tlm_source b = {sizeof b, problem.k, problem.n, &one, data[1], data[3]};
        must_in(self, IN(self, tlm_pack)(self->context, device, &b, &self->packed));
        problem.b = IN(self, tlm_packed_matrix)(self->packed);
        self->arguments.b = self->arguments.scale_b = NULL;
        self->arguments.packed_b = self->packed;
    }
    must(tlm_device_query(NULL, device, &info));
    must_in(self, IN(self, tlm_plan_create)(&problem, &work->policy, info.target, &self->plan));
    must_in(self, IN(self, tlm_prepare)(self->context, device, self->plan, &self->kernel));
    self->arguments.workspace_size = IN(self, tlm_kernel_workspace)(self->kernel);
    must(tlm_device_allocate(NULL, device, self->arguments.workspace_size,
                             &self->arguments.workspace));
}

static void release(const build *self) {
    must(tlm_device_release(NULL, device, self->arguments.workspace));
    IN(self, tlm_kernel_destroy)(self->kernel);
    IN(self, tlm_plan_destroy)(self->plan);
    IN(self, tlm_packed_destroy)(self->packed);
}

static double time_runs(const build *self, int runs) {
    __typeof__(tlm_run) *run = IN(self, tlm_run);
    const double start = seconds_now();
    for (int i = 0; i < runs; i++)
        must_in(self, run(self->kernel, &self->arguments));
    must(tlm_device_wait(NULL, device, NULL));
    return (seconds_now() - start) / runs;
}

/* Under the bound of this program's own plan for the device. */
static bool is_right(workload *work, const void *d) {
    tlm_device_info info = {.size = sizeof info};
    tlm_plan *plan;
    must(tlm_device_query(NULL, device, &info));
    must(tlm_plan_create(&work->problem, &work->policy, info.target, &plan));
    must(tlm_device_copy(NULL, device, NULL, work->data[2], d, work->bytes[2]));
    const bool right = workload_check(work, plan);
    tlm_plan_destroy(plan);
    return right;
}

static bool compare(build builds[2], const bench_case *of, int rounds) {
    workload work;
    void *data[4] = {0};
    double ratios[MOST_ROUNDS];
    workload_create(&work, of);
    for (int i = 0; i < 4 && work.data[i]; i++) {
        must(tlm_device_allocate(NULL, device, work.bytes[i], &data[i]));
        must(tlm_device_copy(NULL, device, NULL, data[i], work.data[i], work.bytes[i]));
    }
    for (int i = 1; i >= 0; i--)
        prepare(&builds[i], &work, data);
    time_runs(&builds[1], 1);
    const bool right = is_right(&work, data[2]);
    time_runs(&builds[0], 1);
    const int runs = (int)ceil(ROUND_SECONDS / time_runs(&builds[0], 2));
    for (int round = 0; round < rounds; round++) {
        for (int turn = 0; turn < 2; turn++) {
            build *next = &builds[(turn + round) % 2];
            next->seconds[round] = time_runs(next, runs);
        }
        ratios[round] = builds[0].seconds[round] / builds[1].seconds[round];
    }
    print_case(of);
    printf(" %11.2f %11.2f %6.3f%s\n", 1e6 * median(builds[0].seconds, rounds),
           1e6 * median(builds[1].seconds, rounds), median(ratios, rounds), right ? "" : " WRONG");
    fflush(stdout);
    for (int i = 0; i < 2; i++)
        release(&builds[i]);
    for (int i = 0; i < 4; i++)
        must(tlm_device_release(NULL, device, data[i]));
    workload_destroy(&work);
    return right;
}

int main(int argc, char **argv) {
    static build builds[2];
    const long rounds = argc > 5 ? strtol(argv[4], NULL, 10) : 0;
    if (rounds < 1 || rounds > MOST_ROUNDS) {
        fprintf(stderr, "usage: %s OLD/libtilemma.so NEW/libtilemma.so DEVICE ROUNDS CASE...\n",
                argv[0]);
        return 2;
    }
    device = argv[3];
    for (int i = 0; i < 2; i++)
        open_build(&builds[i], argv[1 + i]);
    printf("%-34s %11s %11s %6s\n", "case", "old, us", "new, us", "ratio");
    bool right = true;
    for (int i = 5; i < argc; i++) {
        const bench_case of = parse_case(argv[i]);
        right &= compare(builds, &of, (int)rounds);
    }
    return !right;
}
