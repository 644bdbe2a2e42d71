/* Cache blocks, and the division of D among threads. */
#include <math.h>

#include "plan/plan.h"

enum {
    LINE = 64,
    PANEL_BYTES = 2048, /* of one packed row; a strip of them stays in the first-level cache */
    WIDEST_VECTOR = 16, /* packing writes whole vectors, so buffers are padded to this many words */
    LONGEST_TASK = 2048,   /* rows */
    SUMS_BYTES = 16 << 20, /* a task's unfinished sums */
    THREAD_CYCLES = 12000  /* less work than this is not worth another thread */
};

#define PACK_CYCLES 1.0 /* for a word */

/* Cuts `extent` into equal parts of at most about `limit`, each a multiple of `unit`. */
static int64_t even_part(int64_t extent, int64_t limit, int64_t unit) {
    extent = max64(extent, 1);
    return round_up(divide_up(extent, divide_up(extent, max64(limit / unit, 1) * unit)), unit);
}

void tlmi_schedule_cpu(tlm_plan *plan) {
    tlmi_schedule *schedule = &plan->schedule;
    const tlmi_kernel_row *kernel = &tlmi_kernels[schedule->kernel];
    int64_t bytes = tlmi_word_bytes(kernel->word), depth = tlmi_word_depth(kernel->word);
    schedule->transposed = tlmi_prefers_transposed(&plan->problem);
    int64_t words =
        even_part(divide_up(plan->problem.k, depth), PANEL_BYTES / bytes, WIDEST_VECTOR);
    int64_t columns = min64(plan->target.cache_kib * (int64_t)512 / (words * bytes), 1024);
    schedule->cpu.depth = words * depth;
    schedule->cpu.columns =
        even_part(plan->problem.extent[!schedule->transposed], columns, kernel->columns);
}

static double task_cycles(const tlm_plan *plan, int64_t rows, int64_t columns) {
    double rate = fmax(tlmi_rate(tlmi_plan_instruction(plan), &plan->target), 0.02);
    double packing = PACK_CYCLES / tlmi_word_depth(tlmi_kernels[plan->schedule.kernel].word);
    double area = (double)rows * (double)columns;
    return (double)plan->problem.k * (area / rate + packing * (double)(rows + columns)) + area / 4;
}

static int64_t sum_bytes(const tlm_plan *plan) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    return tlmi_word_bytes(tlmi_kernels[plan->schedule.kernel].word) +
           (arithmetic->total ? tlmi_bytes(tlmi_carrier(arithmetic->total)) : 0);
}

/* Every task packs its own operands, so tasks should be large and square, and fill each round. */
static void choose_tasks(const tlm_plan *plan, tlmi_cpu_partition *partition) {
    const tlmi_kernel_row *kernel = &tlmi_kernels[plan->schedule.kernel];
    int64_t rows = max64(plan->problem.extent[plan->schedule.transposed], 1);
    int64_t columns = max64(plan->problem.extent[!plan->schedule.transposed], 1);
    int64_t threads = partition->threads, fewest = divide_up(rows, LONGEST_TASK);
    double best = INFINITY;
    partition->extent[0] = rows;
    partition->extent[1] = columns;
    for (int64_t down = fewest; down < fewest + threads; down++) {
        int64_t height = round_up(divide_up(rows, down), kernel->rows);
        int64_t narrowest = divide_up(columns * height * sum_bytes(plan), SUMS_BYTES);
        int64_t layers = divide_up(rows, height) * max64(plan->problem.batches, 1);
        int64_t filling = round_up(layers * narrowest, threads) / layers;
        for (int64_t across = filling; across <= filling + (threads > 1); across++) {
            int64_t width = round_up(divide_up(columns, across), kernel->columns);
            double cycles = (double)divide_up(layers * divide_up(columns, width), threads) *
                            task_cycles(plan, height, width);
            if (cycles < best) {
                best = cycles;
                partition->extent[0] = height;
                partition->extent[1] = width;
            }
        }
    }
    partition->tasks[0] = divide_up(rows, partition->extent[0]);
    partition->tasks[1] = divide_up(columns, partition->extent[1]);
    partition->threads = (int)min64(threads, partition->tasks[0] * partition->tasks[1] *
                                                 max64(plan->problem.batches, 1));
}

static size_t take(size_t *end, int64_t bytes) {
    size_t start = *end;
    *end += (size_t)round_up(bytes, LINE);
    return start;
}

static void lay_out_scratch(const tlm_plan *plan, tlmi_cpu_partition *partition) {
    const tlmi_kernel_row *kernel = &tlmi_kernels[plan->schedule.kernel];
    const tlmi_cpu_schedule *blocks = &plan->schedule.cpu;
    int64_t bytes = tlmi_word_bytes(kernel->word);
    int64_t row_bytes = blocks->depth / tlmi_word_depth(kernel->word) * bytes;
    int64_t columns = even_part(partition->extent[1], blocks->columns, kernel->columns);
    partition->columns = columns;
    /* The extra line keeps a strip's rows out of each other's cache sets. */
    partition->left_pitch = row_bytes + LINE;
    partition->sums_pitch = round_up(columns, WIDEST_VECTOR);
    int64_t sums = partition->sums_pitch * kernel->rows;
    if (plan->problem.k > blocks->depth)
        sums =
            partition->sums_pitch * partition->extent[0] * divide_up(partition->extent[1], columns);
    size_t end = 0;
    partition->left =
        take(&end, round_up(partition->extent[0], WIDEST_VECTOR) * partition->left_pitch);
    partition->right = take(&end, columns * row_bytes);
    partition->sums = take(&end, sums * bytes);
    partition->totals = take(&end, sums * (sum_bytes(plan) - bytes));
    partition->rows = take(&end, 3 * partition->sums_pitch * (int64_t)sizeof(double));
    partition->bytes = end;
}

tlmi_cpu_partition tlmi_partition_cpu(const tlm_plan *plan, int threads) {
    const tlmi_problem *problem = &plan->problem;
    double cycles =
        (double)problem->batches * task_cycles(plan, problem->extent[0], problem->extent[1]);
    tlmi_cpu_partition partition = {.threads = (int)fmax(1, fmin(threads, cycles / THREAD_CYCLES))};
    choose_tasks(plan, &partition);
    lay_out_scratch(plan, &partition);
    return partition;
}
