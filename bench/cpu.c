/* Tilemma beside oneDNN and OpenBLAS.
 *
 *     bench_cpu [--threads N] [--rounds N] [--device cpu:TARGET] CASE[+A,B,D...]...
 *
 * "2048x2048x2048:f32,f32,f32+f16,f16,f16" times both triples in the same rounds. Each is compared
 * with its own best peer, and with Tilemma and the best peer at the first triple. */
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cpu_peers.h"

enum { MOST_TRIPLES = 8, MOST_ROUNDS = 99, CONTENDERS = 3 };

static tlm_device_info device = {.size = sizeof device};
static int threads = 1, rounds = 11, wrong;

static tlm_plan *plan_for(const workload *work) {
    tlm_plan *plan;
    must(tlm_plan_create(&work->problem, &work->policy, device.target, &plan));
    return plan;
}

static void *tilemma_create(const workload *work, int count, const char **name) {
    tlm_plan *plan = plan_for(work);
    tlm_kernel *kernel;
    tlm_explanation *explanation;
    must(tlm_context_set_threads(NULL, count));
    must(tlm_prepare(NULL, device.name, plan, &kernel));
    must(tlm_explain(plan, &explanation));
    *name = explanation->kernel; /* the catalogue's, which outlives the explanation */
    tlm_free(explanation);
    tlm_plan_destroy(plan);
    return kernel;
}

static void tilemma_run(void *kernel, const workload *work, const tlm_arguments *arguments) {
    (void)work;
    must(tlm_run(kernel, arguments));
}

static void tilemma_destroy(void *kernel) {
    tlm_kernel_destroy(kernel);
}

static const contender tilemma = {"Tilemma", tilemma_create, tilemma_run, tilemma_destroy};
static const contender *const contenders[CONTENDERS] = {&tilemma, &onednn, &openblas};

typedef struct {
    workload work;
    char *weights; /* copies of B, each followed by its scales */
    size_t pitch, copies, next;
    void *state[CONTENDERS];
    const char *kernel[CONTENDERS];
    double times[CONTENDERS][MOST_ROUNDS];
} entry;

static size_t rotation_bytes(void) {
    long cache = sysconf(_SC_LEVEL3_CACHE_SIZE);
    return 3 * (size_t)(cache > 0 ? cache : 64 << 20);
}

static void enter(entry *self, const bench_case *of) {
    workload *work = &self->work;
    workload_create(work, of);
    self->pitch = (work->bytes[1] + work->bytes[3] + 4095) / 4096 * 4096;
    self->copies = operations(of) <= 2 * 64 * 64 * 64 ? 1 : rotation_bytes() / self->pitch + 1;
    self->weights = allocate(self->pitch * self->copies);
    for (size_t copy = 0; copy < self->copies; copy++) {
        char *end = mempcpy(self->weights + copy * self->pitch, work->data[1], work->bytes[1]);
        if (work->data[3])
            memcpy(end, work->data[3], work->bytes[3]);
    }
    for (int i = 0; i < CONTENDERS; i++)
        self->state[i] = contenders[i]->create(work, threads, &self->kernel[i]);
}

static void run_once(entry *self, int i) {
    tlm_arguments arguments = workload_arguments(&self->work);
    arguments.b = self->weights + self->next * self->pitch;
    self->next = self->next + 1 < self->copies ? self->next + 1 : 0;
    if (arguments.scale_b)
        arguments.scale_b = (const char *)arguments.b + self->work.bytes[1];
    contenders[i]->run(self->state[i], &self->work, &arguments);
}

/* A peer's threads spin for a while after a call, and would take a core from the next contender. */
static void await_quiet(void) {
    for (int tries = 0; threads > 1 && tries < 100; tries++) {
        clock_t before = clock();
        usleep(10000);
        if (clock() - before < CLOCKS_PER_SEC / 1000)
            break;
    }
}

/* A first call that is short only wakes the threads, and sizes the timed batch. */
static double sample(entry *self, int i) {
    await_quiet();
    double start = seconds_now();
    run_once(self, i);
    double first = seconds_now() - start;
    if (first > 0.1)
        return first;
    long calls = 0;
    start = seconds_now();
    for (long batch = 1; seconds_now() - start < 0.03; calls += batch, batch = calls / 4 + 1)
        for (long call = 0; call < batch; call++)
            run_once(self, i);
    return (seconds_now() - start) / (double)calls;
}

static double median_ratio(const double *theirs, const double *ours) {
    double ratios[MOST_ROUNDS];
    for (int round = 0; round < rounds; round++)
        ratios[round] = theirs[round] / ours[round];
    return median(ratios, rounds);
}

static double against_best_peer(const entry *peers, const double *ours) {
    double least = NAN;
    for (int i = 1; i < CONTENDERS; i++)
        if (peers->state[i])
            least = fmin(least, median_ratio(peers->times[i], ours));
    return least;
}

static void report(entry *self, const entry *first) {
    tlm_plan *plan = plan_for(&self->work);
    print_case(&self->work.of);
    printf(" %6.3f %6.3f %6.3f", against_best_peer(self, self->times[0]),
           against_best_peer(first, self->times[0]), median_ratio(first->times[0], self->times[0]));
    for (int i = 0; i < CONTENDERS; i++) {
        if (!self->state[i])
            continue;
        double times[MOST_ROUNDS],
            time = median(memcpy(times, self->times[i], sizeof times), rounds);
        if (i == 0)
            printf(" %6.1f", (double)(self->work.bytes[1] + self->work.bytes[3]) / time / 1e9);
        memset(self->work.data[2], 0xff, self->work.bytes[2]);
        run_once(self, i);
        bool right = workload_check(&self->work, plan);
        wrong += !right && i == 0;
        printf("  %s %.1f (%s)%s", contenders[i]->name, operations(&self->work.of) / time / 1e9,
               self->kernel[i], right ? "" : " OUTSIDE THE BOUND");
    }
    printf("\n");
    fflush(stdout);
    tlm_plan_destroy(plan);
}

static void compare(char *text) {
    entry *entries =
        memset(allocate(MOST_TRIPLES * sizeof *entries), 0, MOST_TRIPLES * sizeof *entries);
    int count = 0, shape = (int)strcspn(text, ":+");
    for (char *part = strtok(text, "+"); part && count < MOST_TRIPLES; part = strtok(NULL, "+")) {
        char whole[256];
        snprintf(whole, sizeof whole, "%.*s:%s", shape, text, part);
        bench_case of = parse_case(count ? whole : part);
        enter(&entries[count++], &of);
    }
    for (int round = -1; round < rounds; round++)
        for (int turn = 0; turn < count * CONTENDERS; turn++) {
            entry *next = &entries[turn / CONTENDERS];
            int i = (turn + round + 1) % CONTENDERS;
            if (next->state[i])
                next->times[i][round < 0 ? 0 : round] = sample(next, i);
        }
    for (int i = 0; i < count; i++)
        report(&entries[i], entries);
    for (entry *next = entries; next < entries + count; next++) {
        for (int i = 0; i < CONTENDERS; i++)
            if (next->state[i])
                contenders[i]->destroy(next->state[i]);
        free(next->weights);
        workload_destroy(&next->work);
    }
    free(entries);
}

int main(int argc, char **argv) {
    static const struct option options[] = {{"threads", required_argument, NULL, 't'},
                                            {"rounds", required_argument, NULL, 'r'},
                                            {"device", required_argument, NULL, 'd'},
                                            {0}};
    const char *name = "cpu";
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == '?')
            return 2;
        if (option == 'd')
            name = optarg;
        else
            *(option == 't' ? &threads : &rounds) = (int)strtol(optarg, NULL, 10);
    }
    if (threads < 1 || rounds < 1 || rounds > MOST_ROUNDS) {
        fprintf(stderr, "--threads is at least 1, and --rounds is 1 to %d\n", MOST_ROUNDS);
        return 2;
    }
    must(tlm_device_query(NULL, name, &device));
    printf("%s (%s), threads: %d\n", device.description, device.target, threads);
    printf(
        "Speed as a multiple of: the best peer, the best peer at the first triple, Tilemma at the\n"
        "first triple. Then GB/s of weights, and each contender's GFLOP/s.\n");
    for (int i = optind; i < argc; i++)
        compare(argv[i]);
    return wrong != 0;
}
