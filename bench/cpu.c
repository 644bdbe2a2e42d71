/* Tilemma beside oneDNN, OpenBLAS, libxsmm and the machine's limits.
 *
 *     bench_cpu [--threads N] [--rounds N] [--device cpu:TARGET] [--alone]
 * CASE[+A,B,D[:POLICY]...]...
 *
 * "2048x2048x2048:f32,f32,f32+f16,f16,f16" times both triples in the same rounds. Each is compared
 * with its own best peer, and with Tilemma and the best peer at the first triple. A packed case has
 * the peers that can pack. --alone leaves out the peers. */
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cpu_peers.h"

enum { MOST_TRIPLES = 10, MOST_ROUNDS = 99, BATCH = 1024 };
enum { TILEMMA, ONEDNN, OPENBLAS, LIBXSMM, READ, PEAK, CONTENDERS };

static tlm_device_info device = {.size = sizeof device};
static int threads = 1, rounds = 11, alone, wrong;

static tlm_plan *plan_for(const workload *work, const tlm_matrix *b) {
    tlm_problem problem = work->problem;
    tlm_plan *plan;
    problem.b = b;
    must(tlm_plan_create(&problem, &work->policy, device.target, &plan));
    return plan;
}

static void *tilemma_pack(void *state, const workload *work) {
    (void)state;
    tlm_source b = {sizeof b,           work->of.k,    work->of.n,
                    &work->matrices[1], work->data[1], work->data[3]};
    tlm_packed *packed;
    must(tlm_pack(NULL, device.name, &b, &packed));
    return packed;
}

static void tilemma_release(void *packed) {
    tlm_packed_destroy(packed);
}

static void *tilemma_create(const workload *work, int count, const char **name) {
    tlm_packed *packed = work->of.packed ? tilemma_pack(NULL, work) : NULL;
    tlm_plan *plan = plan_for(work, packed ? tlm_packed_matrix(packed) : work->problem.b);
    tlm_kernel *kernel;
    tlm_explanation *explanation;
    must(tlm_context_set_threads(NULL, count));
    must(tlm_prepare(NULL, device.name, plan, &kernel));
    must(tlm_explain(plan, &explanation));
    *name = explanation->kernel; /* the catalogue's, which outlives the explanation */
    tlm_free(explanation);
    tlm_plan_destroy(plan);
    tlm_packed_destroy(packed);
    return kernel;
}

static void tilemma_run(void *kernel, const workload *work, void *const *weights, long count) {
    tlm_arguments arguments = workload_arguments(work);
    arguments.b = arguments.scale_b = NULL;
    for (long call = 0; call < count; call++) {
        if (work->of.packed) {
            arguments.packed_b = weights[call];
        } else {
            arguments.b = weights[call];
            arguments.scale_b = work->data[3] ? (char *)weights[call] + work->bytes[1] : NULL;
        }
        if (tlm_run(kernel, &arguments) != TLM_OK)
            must(TLM_INVALID);
    }
}

static void tilemma_destroy(void *kernel) {
    tlm_kernel_destroy(kernel);
}

static const contender tilemma = {"Tilemma",       tilemma_create, tilemma_pack,
                                  tilemma_release, tilemma_run,    tilemma_destroy};
static const contender *const contenders[CONTENDERS] = {&tilemma, &onednn,     &openblas,
                                                        &libxsmm, &read_limit, &peak_limit};

/* Copies of B, and the list of them over again, so that a batch may start at any. */
typedef struct {
    void **list;
    size_t next;
} rotation;

typedef struct {
    workload work;
    size_t copies;
    char *plain;
    rotation shared, packed[CONTENDERS];
    void *state[CONTENDERS];
    const char *kernel[CONTENDERS];
    double times[CONTENDERS][MOST_ROUNDS];
} entry;

static size_t rotation_bytes(void) {
    long cache = sysconf(_SC_LEVEL3_CACHE_SIZE);
    return 3 * (size_t)(cache > 0 ? cache : 64 << 20);
}

static rotation rotate(entry *self, int i) {
    const workload *work = &self->work;
    size_t pitch = (work->bytes[1] + work->bytes[3] + 4095) / 4096 * 4096;
    rotation made = {(void **)allocate((self->copies + BATCH) * sizeof(void *))};
    if (i == READ)
        self->plain = allocate(pitch * self->copies);
    for (size_t copy = 0; copy < self->copies + BATCH; copy++) {
        made.list[copy] = copy >= self->copies ? made.list[copy - self->copies]
                          : i == READ          ? self->plain + copy * pitch
                                               : contenders[i]->pack(self->state[i], work);
        if (i != READ || copy >= self->copies)
            continue;
        char *end = mempcpy(made.list[copy], work->data[1], work->bytes[1]);
        if (work->data[3])
            memcpy(end, work->data[3], work->bytes[3]);
    }
    return made;
}

static void enter(entry *self, const bench_case *of) {
    workload *work = &self->work;
    workload_create(work, of);
    self->copies = of->m * of->n * of->k <= 64L * 64 * 64
                       ? 1
                       : rotation_bytes() / (work->bytes[1] + work->bytes[3]) + 1;
    self->shared = rotate(self, READ);
    for (int i = 0; i < CONTENDERS; i++) {
        bool is_peer = i > TILEMMA && i < READ;
        if (is_peer && (alone || (of->packed && !contenders[i]->pack)))
            continue;
        self->state[i] = contenders[i]->create(work, threads, &self->kernel[i]);
        if (self->state[i] && of->packed && i < READ)
            self->packed[i] = rotate(self, i);
    }
}

static void leave(entry *self) {
    for (int i = 0; i < CONTENDERS; i++) {
        for (size_t copy = 0; self->packed[i].list && copy < self->copies; copy++)
            contenders[i]->release(self->packed[i].list[copy]);
        free((void *)self->packed[i].list);
        if (self->state[i])
            contenders[i]->destroy(self->state[i]);
    }
    free((void *)self->shared.list);
    free(self->plain);
    workload_destroy(&self->work);
}

static void run(entry *self, int i, long count) {
    rotation *weights = self->packed[i].list ? &self->packed[i] : &self->shared;
    contenders[i]->run(self->state[i], &self->work, weights->list + weights->next, count);
    weights->next = (weights->next + (size_t)count) % self->copies;
}

/* A peer's threads spin for a while after a call, and would take a core from the next contender. */
static void await_quiet(void) {
    for (int tries = 0; threads > 1 && tries < 400; tries++) {
        clock_t before = clock();
        usleep(5000);
        if (clock() - before < CLOCKS_PER_SEC / 2000)
            break;
    }
}

/* One thread's own time leaves out the moments when another program had its core. */
static double clock_now(void) {
    struct timespec time;
    clock_gettime(threads == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* A first call that is short only wakes the threads, and sizes the timed batches. */
static double sample(entry *self, int i) {
    const double length = 0.015;
    await_quiet();
    double start = clock_now();
    run(self, i, 1);
    double first = clock_now() - start;
    if (first > length)
        return first;
    long calls = 0, batch = (long)fmin(length / first + 1, BATCH);
    for (start = clock_now(); clock_now() - start < length / 2; calls += batch)
        run(self, i, batch);
    return (clock_now() - start) / (double)calls;
}

static double median_ratio(const entry *theirs, int i, const double *ours) {
    double ratios[MOST_ROUNDS];
    for (int round = 0; round < rounds; round++)
        ratios[round] = theirs->times[i][round] / ours[round];
    return theirs->state[i] ? median(ratios, rounds) : NAN;
}

static double against_best_peer(const entry *peers, const double *ours) {
    double least = NAN;
    for (int i = TILEMMA + 1; i < READ; i++)
        least = fmin(least, median_ratio(peers, i, ours));
    return least;
}

/* The ratios to the best peer, over all cases, for each place in a list of triples. */
static struct {
    double logarithms, worst;
    int count;
    bench_case worst_case;
} summaries[MOST_TRIPLES];

static void add_to_summary(int place, const bench_case *of, double ratio) {
    if (isnan(ratio))
        return;
    summaries[place].logarithms += log(ratio);
    if (!summaries[place].count++ || ratio < summaries[place].worst) {
        summaries[place].worst = ratio;
        summaries[place].worst_case = *of;
    }
}

static void print_summaries(void) {
    for (int i = 0; i < MOST_TRIPLES; i++) {
        if (summaries[i].count < 2)
            continue;
        printf("%d cases against the best peer: geometric mean %.2f, worst %.2f at ",
               summaries[i].count, exp(summaries[i].logarithms / summaries[i].count),
               summaries[i].worst);
        print_case(&summaries[i].worst_case);
        printf("\n");
    }
}

static void report(entry *self, const entry *first) {
    workload *work = &self->work;
    const double *ours = self->times[TILEMMA];
    tlm_plan *plan = plan_for(work, work->problem.b);
    add_to_summary((int)(self - first), &work->of, against_best_peer(self, ours));
    print_case(&work->of);
    printf(" %6.3f %6.3f %6.3f %6.3f", against_best_peer(self, ours),
           against_best_peer(first, ours), median_ratio(first, TILEMMA, ours),
           fmax(median_ratio(self, READ, ours), median_ratio(self, PEAK, ours)));
    for (int i = 0; i < CONTENDERS; i++) {
        if (!self->state[i])
            continue;
        double times[MOST_ROUNDS];
        double time = median(memcpy(times, self->times[i], sizeof times), rounds);
        double amount =
            i == READ ? (double)(work->bytes[1] + work->bytes[3]) : operations(&work->of);
        printf("  %s %.1f", contenders[i]->name, amount / time / 1e9);
        if (i >= READ)
            continue;
        memset(work->data[2], 0xff, work->bytes[2]);
        run(self, i, 1);
        bool right = workload_check(work, plan);
        wrong += !right && i == TILEMMA;
        printf(" (%s)%s", self->kernel[i], right ? "" : " OUTSIDE THE BOUND");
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
    for (int round = 0; round < rounds; round++)
        for (int turn = 0; turn < count * CONTENDERS; turn++) {
            entry *next = &entries[turn / CONTENDERS];
            int i = (turn + round) % CONTENDERS;
            if (next->state[i] && !round)
                run(next, i, 1);
            if (next->state[i])
                next->times[i][round] = sample(next, i);
        }
    for (int i = 0; i < count; i++)
        report(&entries[i], entries);
    for (int i = 0; i < count; i++)
        leave(&entries[i]);
    free(entries);
}

int main(int argc, char **argv) {
    static const struct option options[] = {{"threads", required_argument, NULL, 't'},
                                            {"rounds", required_argument, NULL, 'r'},
                                            {"device", required_argument, NULL, 'd'},
                                            {"alone", no_argument, &alone, 1},
                                            {0}};
    const char *name = "cpu";
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == '?')
            return 2;
        if (option == 'd')
            name = optarg;
        else if (option)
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
        "first triple, the machine's limit. Then GFLOP/s, but GB/s for reading.\n");
    for (int i = optind; i < argc; i++)
        compare(argv[i]);
    print_summaries();
    return wrong != 0;
}
