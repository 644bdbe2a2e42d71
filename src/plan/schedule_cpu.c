/* Cache blocks, and the division of D among threads. */
#include <inttypes.h>
#include <math.h>

#include "plan/plan.h"

enum {
    BLOCK_WORDS = 256,      /* along K: a panel of them takes half of the first-level cache */
    STREAMED_WORDS = 128,   /* stored words, for a block that a few rows use up as it arrives */
    STREAMED_DEPTH = 4096,  /* for a block that is not copied at all */
    ACROSS_ROWS = 32,       /* up to this many, blocks follow memory along the columns */
    ACROSS_BYTES = 1024,    /* and are this wide */
    NARROWEST_SWEEP = 64,   /* columns: the widest tile */
    SWEEP_UNIT = 512,       /* bytes of a run, for one task */
    LONGEST_SWEEP = 16384,  /* columns, whose sums stay in the second-level cache */
    DEPTH_UNIT = 64,        /* whole words, instructions and groups of fp6, in every type */
    LONGEST_SEGMENT = 1024, /* that a block is stretched to hold */
    DEEPEST_LEFT = 16384,
    LEFT_SHARE = 512,     /* bytes of each KiB of the second-level cache */
    LINE_COLUMNS = 256,   /* enough for a pass of the epilogue to outweigh its start */
    SUMS_BYTES = 4 << 20, /* a task's unfinished sums */
    THREAD_CYCLES = 12000 /* less work than this is not worth another thread */
};

#define PACK_CYCLES 0.5 /* for a word */

/* Cuts `extent` into equal parts of at most about `limit`, each a multiple of `unit`. */
static int64_t even_part(int64_t extent, int64_t limit, int64_t unit) {
    extent = max64(extent, 1);
    return round_up(divide_up(extent, divide_up(extent, max64(limit / unit, 1) * unit)), unit);
}

static const tlmi_kernel_row *kernel_of(const tlm_plan *plan) {
    return &tlmi_kernels[plan->schedule.kernel];
}

static int64_t extent_of(const tlm_plan *plan, int axis) {
    return max64(plan->problem.extent[axis ^ plan->schedule.transposed], 1);
}

static int64_t whole_multiple(int64_t unit, int64_t segment) {
    int64_t multiple = unit;
    while (segment && multiple % segment && multiple <= LONGEST_SEGMENT)
        multiple += unit;
    return multiple;
}

/* The microkernel takes segments that are all alike, and that no block needs to cut. */
static int64_t choose_segment(const tlm_plan *plan) {
    int64_t segment = tlmi_common_segment(plan);
    bool suits = kernel_of(plan)->traits & JOINS && segment % 16 == 0;
    return suits && whole_multiple(DEPTH_UNIT, segment) <= LONGEST_SEGMENT ? segment : 0;
}

void tlmi_schedule_cpu(tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_kernel_row *kernel = kernel_of(plan);
    tlmi_cpu_schedule *blocks = &plan->schedule.cpu;
    plan->schedule.transposed = tlmi_cpu_transposes(problem);
    const tlmi_view *right = &problem->view[!plan->schedule.transposed];
    const int64_t rows = extent_of(plan, 0), size = tlmi_formats[right->type].bits;
    blocks->round = plan->arithmetic.chains || plan->arithmetic.accumulator == TLM_I32
                        ? tlmi_dot_round(plan)
                        : 0;
    if (blocks->round) {
        blocks->runs = RUNS_ALONG_K;
        blocks->segment = blocks->scale_depth = tlmi_common_segment(plan);
        blocks->depth = round_up(problem->k, blocks->round);
        blocks->columns = blocks->segment ? LINE_COLUMNS / 4 : LINE_COLUMNS;
        return;
    }
    const bool by_columns =
        !problem->packed && right->stride[OUTER] == 1 && right->stride[DEPTH] != 1 && size >= 8;
    if (by_columns && tlmi_reads_runs(plan) && extent_of(plan, 1) >= NARROWEST_SWEEP) {
        blocks->runs = RUNS_ALONG_N;
        blocks->depth = problem->k;
        blocks->columns = SWEEP_UNIT * 8 / size;
        return;
    }
    blocks->segment = choose_segment(plan);
    blocks->scale_depth =
        tlmi_has_scaling(&plan->arithmetic, SCALING_FOLDED)
            ? problem->view[VIEW_SCALE_A + !plan->schedule.transposed].block[DEPTH]
            : blocks->segment;
    const bool joins_by_lines = plan->arithmetic.total && !blocks->segment;
    blocks->decodes = kernel->traits & DECODES && !tlmi_is_word(right->type, kernel->word) &&
                      rows <= CPU_FEW_ROWS && !joins_by_lines;
    blocks->across = by_columns && rows <= ACROSS_ROWS &&
                     (double)problem->k * (double)extent_of(plan, 1) > 1 << 16;
    blocks->streams = problem->packed && rows <= CPU_FEW_ROWS && kernel->traits & DOTS &&
                      (blocks->decodes || tlmi_is_word(right->type, kernel->word)) &&
                      tlmi_width(right->type) != 6 && !joins_by_lines;
    int64_t unit = blocks->across ? max64(kernel->depth, 16) : DEPTH_UNIT;
    int64_t depth = blocks->across    ? (rows > CPU_FEW_ROWS ? 32 : 16)
                    : blocks->streams ? STREAMED_DEPTH
                    : blocks->decodes ? STREAMED_WORDS * 32 / size
                                      : (int64_t)BLOCK_WORDS * tlmi_word_depth(kernel->word);
    blocks->depth = even_part(problem->k, depth, whole_multiple(unit, blocks->scale_depth));
    int64_t width = blocks->decodes ? kernel->decoded_columns : kernel->columns;
    int64_t columns = blocks->across   ? ACROSS_BYTES * 8 / size
                      : joins_by_lines ? LINE_COLUMNS / 2
                      : by_columns     ? 4L * LINE_BYTES * 8 / max64(size, 16)
                                       : 1;
    if (!blocks->across && !blocks->decodes) /* a short K leaves room for more panels */
        columns = max64(columns, depth / max64(blocks->depth, depth / 4) * width);
    width = round_up(width, right->type == TLM_F64 ? 1 : PANEL_COLUMNS);
    blocks->columns = round_up(min64(columns, extent_of(plan, 1)), width);
}

void tlmi_print_cpu_schedule(const tlm_plan *plan, tlmi_text *text) {
    const tlmi_cpu_schedule *blocks = &plan->schedule.cpu;
    const char *right = tlmi_view_names[!plan->schedule.transposed];
    if (plan->schedule.transposed)
        tlmi_print(text, "\n%s, so the transposed product is computed",
                   tlmi_prefers_transposed(&plan->problem) ? "D is column-major"
                                                           : "D has few columns");
    tlmi_print(text, "\n%s is read %s, in blocks of %" PRId64 " by %" PRId64 " values of K", right,
               plan->problem.packed ? "packed" : "plain", blocks->columns, blocks->depth);
    if (blocks->runs == RUNS_ALONG_K)
        tlmi_print(text, "\nthe few rows take dot products along %s, in registers", right);
    else if (blocks->runs == RUNS_ALONG_N)
        tlmi_print(text, "\nthe few rows sweep along %s where it lies", right);
    else if (blocks->decodes)
        tlmi_print(text, "\n%s widens in registers", right);
    else
        tlmi_print(text, "\nregister tiles of %dx%d", kernel_of(plan)->rows,
                   kernel_of(plan)->columns);
}

static double task_cycles(const tlm_plan *plan, int64_t rows, int64_t columns) {
    double rate = fmax(tlmi_rate(tlmi_plan_instruction(plan), &plan->target), 0.02);
    double packing = PACK_CYCLES / tlmi_word_depth(kernel_of(plan)->word);
    double area = (double)rows * (double)columns;
    return (double)plan->problem.k * (area / rate + packing * (double)(rows + columns)) + area / 4;
}

static int64_t row_bytes(const tlm_plan *plan, int64_t depth) {
    tlmi_word_kind word = kernel_of(plan)->word;
    return divide_up(depth, tlmi_word_depth(word)) * tlmi_word_bytes(word);
}

static int64_t left_bytes(const tlm_plan *plan) {
    return plan->target.cache_kib * (int64_t)LEFT_SHARE;
}

static int64_t total_bytes(const tlm_plan *plan) {
    tlm_type total = plan->arithmetic.total;
    return total && !plan->schedule.cpu.segment ? tlmi_bytes(tlmi_carrier(total)) : 0;
}

/* Every task prepares its own operands, so tasks should be large and square, and fill each round.
 */
static void choose_tasks(const tlm_plan *plan, tlmi_cpu_partition *partition) {
    const tlmi_kernel_row *kernel = kernel_of(plan);
    const int64_t rows = extent_of(plan, 0), columns = extent_of(plan, 1);
    const int64_t threads = partition->threads, batches = max64(plan->problem.batches, 1);
    const int64_t tallest =
        min64(left_bytes(plan) / row_bytes(plan, plan->schedule.cpu.depth), 1024);
    const int64_t fewest = divide_up(rows, max64(tallest, kernel->rows));
    const int64_t sum_bytes = tlmi_word_bytes(kernel->word) + total_bytes(plan);
    double best = INFINITY;
    partition->extent[0] = rows;
    partition->extent[1] = columns;
    for (int64_t down = fewest; down < fewest + threads; down++) {
        int64_t height = round_up(divide_up(rows, down), kernel->rows);
        int64_t narrowest = divide_up(columns * height * sum_bytes, SUMS_BYTES);
        int64_t layers = divide_up(rows, height) * batches;
        int64_t filling = divide_up(round_up(layers * narrowest, threads), layers);
        for (int64_t across = max64(filling - 1, narrowest); across <= filling + (threads > 1);
             across++) {
            int64_t width = round_up(divide_up(columns, across), plan->schedule.cpu.columns);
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
    partition->threads = (int)min64(threads, partition->tasks[0] * partition->tasks[1] * batches);
}

static size_t take(size_t *end, int64_t bytes) {
    size_t start = *end;
    *end += (size_t)round_up(bytes, LINE_BYTES);
    return start;
}

/* An odd number of lines keeps rows out of each other's cache sets. */
static int64_t odd_lines(int64_t bytes) {
    return (divide_up(bytes, LINE_BYTES) | 1) * LINE_BYTES;
}

static void choose_pitches(const tlm_plan *plan, tlmi_cpu_partition *partition) {
    const tlmi_cpu_schedule *blocks = &plan->schedule.cpu;
    const tlm_type type = plan->problem.view[!plan->schedule.transposed].type;
    const int64_t fitting =
        left_bytes(plan) / partition->extent[0] / row_bytes(plan, blocks->depth);
    partition->left_depth =
        blocks->across || blocks->runs
            ? blocks->depth
            : even_part(plan->problem.k, min64(fitting * blocks->depth, DEEPEST_LEFT),
                        blocks->depth);
    partition->columns = blocks->runs == RUNS_ALONG_N
                             ? even_part(partition->extent[1], LONGEST_SWEEP, blocks->columns)
                             : blocks->columns;
    partition->finished = min64(partition->extent[1], round_up(LINE_COLUMNS, partition->columns));
    int64_t held =
        plan->problem.k > partition->left_depth ? partition->extent[1] : partition->finished;
    int64_t segments = blocks->scale_depth
                           ? round_up(divide_up(partition->left_depth, blocks->scale_depth), 16)
                           : 0;
    partition->left_pitch = odd_lines(row_bytes(plan, round_up(partition->left_depth, DEPTH_UNIT)));
    const int64_t depth = blocks->runs ? 0 : blocks->depth; /* of panels */
    partition->stored_pitch = odd_lines(round_up(tlmi_stored_words(type, depth), 4) * LINE_BYTES);
    partition->right_pitch = odd_lines(depth / tlmi_word_depth(kernel_of(plan)->word) * LINE_BYTES);
    partition->sums_pitch =
        odd_lines(round_up(held, PANEL_COLUMNS) * tlmi_word_bytes(kernel_of(plan)->word));
    partition->scales_pitch[LEFT] = segments * 4;
    partition->scales_pitch[RIGHT] = segments * LINE_BYTES;
}

static void lay_out_scratch(const tlm_plan *plan, tlmi_cpu_partition *partition) {
    const tlmi_kernel_row *kernel = kernel_of(plan);
    const tlmi_cpu_schedule *blocks = &plan->schedule.cpu;
    const int64_t rows =
        round_up(partition->extent[0], kernel->traits & WHOLE_STRIPS ? kernel->rows : CPU_FEW_ROWS);
    const int64_t panels =
        tlmi_panel_count(kernel->word == WORD_F64 ? TLM_F64 : TLM_F32, blocks->columns);
    const tlm_type type = plan->problem.view[!plan->schedule.transposed].type;
    size_t end = 0;
    partition->left = take(&end, rows * partition->left_pitch);
    partition->stored =
        take(&end, tlmi_panel_count(type, blocks->columns) * partition->stored_pitch);
    partition->right =
        take(&end, tlmi_is_word(type, kernel->word) ? 0 : panels * partition->right_pitch);
    partition->scales[LEFT] = take(&end, rows * partition->scales_pitch[LEFT]);
    partition->scales[RIGHT] = take(&end, panels * partition->scales_pitch[RIGHT]);
    partition->stored_scales =
        take(&end, (blocks->runs ? 0 : panels) * partition->scales_pitch[RIGHT]);
    partition->sums = take(&end, rows * partition->sums_pitch);
    partition->totals = take(&end, rows * partition->sums_pitch * (total_bytes(plan) ? 2 : 0));
    partition->rows = take(&end, 3 * round_up(partition->finished, PANEL_COLUMNS) * 8);
    partition->bytes = end;
}

tlmi_cpu_partition tlmi_partition_cpu(const tlm_plan *plan, int threads) {
    const tlmi_problem *problem = &plan->problem;
    double cycles =
        (double)problem->batches * task_cycles(plan, problem->extent[0], problem->extent[1]);
    tlmi_cpu_partition partition = {.threads = (int)fmax(1, fmin(threads, cycles / THREAD_CYCLES))};
    choose_tasks(plan, &partition);
    choose_pitches(plan, &partition);
    lay_out_scratch(plan, &partition);
    return partition;
}
