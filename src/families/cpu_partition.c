/* The division of D among threads, and each one's scratch memory. */
#include <math.h>

#include "families/cpu.h"

enum {
    DEEPEST_LEFT = 16384,
    LEFT_SHARE = 512,     /* bytes of each KiB of the second-level cache */
    SUMS_BYTES = 4 << 20, /* a task's unfinished sums */
    ROOM_BYTES = 16384,
    THREAD_CYCLES = 12000 /* less work than this is not worth another thread */
};

#define PACK_CYCLES 0.5 /* for a word */

static double task_cycles(const tlm_plan *plan, int64_t rows, int64_t columns) {
    double rate = fmax(tlmi_rate(tlmi_plan_instruction(plan), &plan->target), 0.02);
    double packing = PACK_CYCLES / tlmi_word_depth(tlmi_microkernel_of(plan)->word);
    double area = (double)rows * (double)columns;
    return (double)plan->problem.k * (area / rate + packing * (double)(rows + columns)) + area / 4;
}

static int64_t row_bytes(const tlm_plan *plan, int64_t depth) {
    tlmi_word_kind word = tlmi_microkernel_of(plan)->word;
    return divide_up(depth, tlmi_word_depth(word)) * tlmi_word_bytes(word);
}

static int64_t left_bytes(const tlm_plan *plan) {
    return plan->target.cache_kib * (int64_t)LEFT_SHARE;
}

static int64_t total_bytes(const tlm_plan *plan) {
    return plan->schedule.cpu.scales_in_nest ? tlmi_bytes(tlmi_carrier(plan->arithmetic.total)) : 0;
}

/* Where whole register tiles would leave threads idle, a kernel that has narrower ones takes single
 * panels. */
static int64_t column_grain(const tlm_plan *plan, int64_t threads) {
    const tlmi_cpu_schedule *blocks = &plan->schedule.cpu;
    const tlmi_kernel_row *kernel = tlmi_microkernel_of(plan);
    if (!blocks->grain || threads == 1)
        return blocks->columns;
    const double tiles = (double)divide_up(tlmi_cpu_extent(plan, 0), kernel->rows) *
                         (double)divide_up(tlmi_cpu_extent(plan, 1), blocks->grain) *
                         (double)plan->problem.batches;
    const bool narrows = kernel->traits & (GEMV | TILES) && !blocks->runs && !blocks->decodes;
    return narrows && tiles < (double)threads ? PANEL_COLUMNS : blocks->grain;
}

/* Every task prepares its own operands, so tasks should be large and square, and fill each round.
 */
static void choose_tasks(const tlm_plan *plan, tlmi_cpu_partition *partition) {
    const tlmi_kernel_row *kernel = tlmi_microkernel_of(plan);
    const int64_t rows = tlmi_cpu_extent(plan, 0), columns = tlmi_cpu_extent(plan, 1);
    const int64_t threads = partition->threads, batches = max64(plan->problem.batches, 1);
    const int64_t tallest = min64(left_bytes(plan) / row_bytes(plan, plan->schedule.cpu.depth),
                                  kernel->traits & TILES ? UNIT_ROWS : 1024);
    const int64_t fewest = divide_up(rows, max64(tallest, kernel->rows));
    const int64_t sum_bytes = tlmi_word_bytes(kernel->word) + total_bytes(plan);
    const int64_t grain = column_grain(plan, threads);
    double best = INFINITY;
    partition->extent[0] = rows;
    partition->extent[1] = columns;
    const int64_t choices = tlmi_groups_rows(&plan->problem) ? 1 : threads;
    for (int64_t down = fewest; down < fewest + choices; down++) {
        int64_t height = round_up(divide_up(rows, down), kernel->rows);
        int64_t narrowest = divide_up(columns * height * sum_bytes, SUMS_BYTES);
        /* One group may have all the rows, so its columns alone must occupy the threads. */
        int64_t layers = tlmi_groups_rows(&plan->problem) ? 1 : divide_up(rows, height) * batches;
        int64_t filling = divide_up(round_up(layers * narrowest, threads), layers);
        for (int64_t across = max64(filling - 1, narrowest); across <= filling + (threads > 1);
             across++) {
            int64_t width = round_up(divide_up(columns, across), grain);
            double cycles = (double)divide_up(layers * divide_up(columns, width), threads) *
                            task_cycles(plan, min64(height, rows), min64(width, columns));
            if (cycles < best) {
                best = cycles;
                partition->extent[0] = min64(height, rows);
                partition->extent[1] = width;
            }
        }
    }
    partition->tasks[0] = divide_up(rows, partition->extent[0]);
    partition->tasks[1] = divide_up(columns, partition->extent[1]);
    const int64_t count = partition->tasks[0] * partition->tasks[1] * batches;
    partition->threads = (int)min64(threads, count);
    partition->largest_share = (double)(divide_up(count, threads) * partition->extent[0]) *
                               (double)min64(partition->extent[1], columns) /
                               ((double)rows * (double)columns * (double)batches);
}

size_t tlmi_take_scratch(tlmi_cpu_partition *partition, int64_t bytes) {
    const size_t start = partition->bytes;
    partition->bytes += (size_t)round_up(bytes, LINE_BYTES);
    return start;
}

void tlmi_take_rooms(tlmi_cpu_partition *partition, int64_t rows, int64_t columns) {
    const int64_t pitch = tlmi_padded(columns) * (int64_t)sizeof(double);
    partition->room_bytes = min64(rows * pitch, max64(ROOM_BYTES, pitch));
    partition->rooms = tlmi_take_scratch(partition, EPILOGUE_ROOMS * partition->room_bytes);
}

int tlmi_useful_threads(double cycles, int threads) {
    return cycles >= (double)threads * THREAD_CYCLES
               ? threads
               : (int)max64((int64_t)(cycles / THREAD_CYCLES), 1);
}

static void choose_pitches(const tlm_plan *plan, tlmi_cpu_partition *partition) {
    const tlmi_cpu_schedule *blocks = &plan->schedule.cpu;
    const tlm_type type = plan->problem.view[!plan->schedule.transposed].type;
    const int64_t fitting =
        left_bytes(plan) / partition->extent[0] / row_bytes(plan, blocks->depth);
    partition->left_depth =
        blocks->across || blocks->runs
            ? blocks->depth
            : tlmi_even_part(tlmi_part_end(plan, 0), min64(fitting * blocks->depth, DEEPEST_LEFT),
                             blocks->depth);
    partition->columns = blocks->runs == RUNS_ALONG_N
                             ? tlmi_even_part(partition->extent[1], WIDEST_GEMV, blocks->columns)
                             : blocks->columns;
    partition->finished = min64(partition->extent[1], round_up(LINE_COLUMNS, partition->columns));
    int64_t held =
        plan->problem.k > partition->left_depth ? partition->extent[1] : partition->finished;
    int64_t segments = blocks->scale_depth
                           ? round_up(divide_up(partition->left_depth, blocks->scale_depth), 16)
                           : 0;
    partition->left_pitch =
        tlmi_odd_lines(row_bytes(plan, round_up(partition->left_depth, DEPTH_UNIT)));
    const int64_t depth = blocks->runs ? 0 : blocks->depth; /* of panels */
    partition->stored_pitch =
        tlmi_odd_lines(round_up(tlmi_stored_words(type, depth), 4) * LINE_BYTES);
    partition->right_pitch =
        tlmi_odd_lines(depth / tlmi_word_depth(tlmi_microkernel_of(plan)->word) * LINE_BYTES);
    partition->sums_pitch = tlmi_odd_lines(round_up(held, PANEL_COLUMNS) *
                                           tlmi_word_bytes(tlmi_microkernel_of(plan)->word));
    if (plan->arithmetic.part_length)
        partition->parts_pitch = round_up(held, PANEL_COLUMNS) * tlmi_bytes(plan->arithmetic.total);
    partition->scales_pitch[LEFT] = segments * 4;
    partition->scales_pitch[RIGHT] = segments * LINE_BYTES;
}

static void lay_out_scratch(const tlm_plan *plan, tlmi_cpu_partition *partition) {
    const tlmi_kernel_row *kernel = tlmi_microkernel_of(plan);
    const tlmi_cpu_schedule *blocks = &plan->schedule.cpu;
    const int64_t rows =
        round_up(partition->extent[0], kernel->traits & WHOLE_STRIPS ? kernel->rows : CPU_FEW_ROWS);
    const int64_t panels =
        tlmi_panel_count(kernel->word == WORD_F64 ? TLM_F64 : TLM_F32, blocks->columns);
    const tlm_type type = plan->problem.view[!plan->schedule.transposed].type;
    partition->left = tlmi_take_scratch(partition, rows * partition->left_pitch);
    partition->stored = tlmi_take_scratch(partition, tlmi_panel_count(type, blocks->columns) *
                                                         partition->stored_pitch);
    partition->right = tlmi_take_scratch(
        partition, tlmi_is_word(type, kernel->word) ? 0 : panels * partition->right_pitch);
    partition->scales[LEFT] = tlmi_take_scratch(partition, rows * partition->scales_pitch[LEFT]);
    partition->scales[RIGHT] =
        tlmi_take_scratch(partition, panels * partition->scales_pitch[RIGHT]);
    partition->stored_scales =
        tlmi_take_scratch(partition, (blocks->runs ? 0 : panels) * partition->scales_pitch[RIGHT]);
    partition->sums = tlmi_take_scratch(partition, rows * partition->sums_pitch);
    const bool interrupts = blocks->promotion && (blocks->across || blocks->runs == RUNS_ALONG_N);
    partition->pending =
        tlmi_take_scratch(partition, interrupts ? rows * partition->sums_pitch : 0);
    partition->parts = tlmi_take_scratch(partition, rows * partition->parts_pitch);
    partition->totals =
        tlmi_take_scratch(partition, rows * partition->sums_pitch * (total_bytes(plan) ? 2 : 0));
    if (plan->problem.gated)
        partition->up =
            tlmi_take_scratch(partition, rows * tlmi_padded(partition->extent[1]) *
                                             tlmi_bytes(tlmi_carrier(plan->arithmetic.epilogue)));
    tlmi_take_rooms(partition, rows, partition->finished);
}

tlmi_cpu_partition tlmi_partition_cpu(const tlm_plan *plan, int threads) {
    const tlmi_problem *problem = &plan->problem;
    const int64_t products = tlmi_groups_rows(problem) ? min64(problem->batches, problem->extent[0])
                             : problem->grouping       ? 1
                                                       : problem->batches;
    const double cycles = (double)(products << problem->gated) *
                          task_cycles(plan, tlmi_mean_rows(problem), problem->extent[1]);
    tlmi_cpu_partition partition = {.threads = tlmi_useful_threads(cycles, threads),
                                    .cycles = cycles};
    choose_tasks(plan, &partition);
    choose_pitches(plan, &partition);
    lay_out_scratch(plan, &partition);
    return partition;
}
