/* The CPU's family for fixed_point. */
#include <math.h>

#include "cpu/fixed.h"
#include "families/cpu.h"

enum {
    BLOCK_DEPTH = 256,
    BLOCK_COLUMNS = 32,
    MEASURED_COLUMNS = 128,
    TALLEST_TASK = 2048,
    WIDEST_TASK = 1024,
    MOST_SCRATCH = 1000 << 20 /* bytes, for all threads */
};

#define PREPARING_CYCLES 1.5 /* to measure and round a value */

static tlm_status choose_instruction(tlm_plan *plan) {
    const tlmi_instruction *best = NULL;
    if (plan->policy.require_matrix_unit)
        return FAIL(TLM_REFUSED,
                    "%s sums fixed_point on its f64 vector instructions, and require_matrix_unit "
                    "is on",
                    plan->target.name);
    for (int i = 0; i < tlmi_instruction_count; i++) {
        const tlmi_instruction *row = &tlmi_instructions[i];
        if (row->architectures & plan->target.architecture && row->accumulator == TLM_F64 &&
            tlmi_kernel_for(row) &&
            (!best || tlmi_rate(row, &plan->target) > tlmi_rate(best, &plan->target))) {
            best = row;
            plan->arithmetic.instruction = i;
        }
    }
    return TLM_OK;
}

static tlm_status schedule(tlm_plan *plan, const tlmi_tiling *forced) {
    (void)forced;
    TRY(tlmi_begin_cpu_schedule(plan));
    plan->schedule.cpu.depth = tlmi_even_part(plan->problem.k, BLOCK_DEPTH, DEPTH_UNIT);
    plan->schedule.cpu.columns =
        min64(round_up(tlmi_microkernel_of(plan)->columns, PANEL_COLUMNS), BLOCK_COLUMNS);
    return TLM_OK;
}

static double task_cycles(const tlm_plan *plan, int64_t rows, int64_t columns) {
    const double rate = fmax(tlmi_rate(tlmi_plan_instruction(plan), &plan->target), 1);
    const double limbs = tlmi_limbs(plan->arithmetic.fixed_bits),
                 area = (double)rows * (double)columns;
    return (double)plan->problem.k *
               (area * limbs * limbs / rate + PREPARING_CYCLES * (double)(rows + columns)) +
           area;
}

/* Every task measures its own lines, so tasks should be large and square, and fill each round.
 * Under a few rows they are narrow, and find their columns in a cache when they come to multiply.
 */
static void choose_tasks(const tlm_plan *plan, tlmi_cpu_partition *partition) {
    const int64_t rows = tlmi_cpu_extent(plan, LEFT), columns = tlmi_cpu_extent(plan, RIGHT);
    const int64_t threads = partition->threads, batches = max64(plan->problem.batches, 1);
    const bool has_strips = tlmi_groups_rows(&plan->problem); /* one group may have all the rows */
    const int64_t widest = min64(WIDEST_TASK / (2 * tlmi_limbs(plan->arithmetic.fixed_bits) - 1),
                                 max64(16 * rows, MEASURED_COLUMNS));
    const int64_t fewest = divide_up(rows, TALLEST_TASK);
    double best = INFINITY;
    partition->extent[LEFT] = partition->extent[RIGHT] = BLOCK_COLUMNS;
    for (int64_t down = fewest; down < fewest + (has_strips ? 1 : threads); down++) {
        const int64_t height = divide_up(rows, down),
                      layers = has_strips ? 1 : divide_up(rows, height) * batches;
        const int64_t across = round_up(layers * divide_up(columns, widest), threads) / layers;
        const int64_t width = round_up(divide_up(columns, across), BLOCK_COLUMNS);
        const double cycles = (double)divide_up(layers * divide_up(columns, width), threads) *
                              task_cycles(plan, height, width);
        if (cycles < best) {
            best = cycles;
            partition->extent[LEFT] = height;
            partition->extent[RIGHT] = width;
        }
    }
    partition->tasks[LEFT] = divide_up(rows, partition->extent[LEFT]);
    partition->tasks[RIGHT] = divide_up(columns, partition->extent[RIGHT]);
    partition->threads =
        (int)min64(threads, partition->tasks[LEFT] * partition->tasks[RIGHT] * batches);
}

/* cpu/fixed.h says what each part holds. */
static void lay_out_scratch(const tlm_plan *plan, tlmi_cpu_partition *self) {
    const tlm_type type = plan->problem.view[!plan->schedule.transposed].type;
    const int64_t depth = plan->schedule.cpu.depth, limbs = tlmi_limbs(plan->arithmetic.fixed_bits);
    const int64_t rows = tlmi_fixed_height(plan, self->extent[LEFT]), width = self->extent[RIGHT];
    self->columns = min64(MEASURED_COLUMNS, width);
    self->left_pitch = tlmi_odd_lines(depth * 8);
    self->stored_pitch = tlmi_odd_lines(round_up(tlmi_stored_words(type, depth), 4) * LINE_BYTES);
    self->right_pitch = tlmi_odd_lines(depth * LINE_BYTES);
    self->sums_pitch = tlmi_odd_lines(width * 8);
    const int64_t panels = tlmi_panel_count(TLM_F64, self->columns), sums = rows * self->sums_pitch;
    self->left = tlmi_take_scratch(
        self, max64(limbs * rows * self->left_pitch,
                    min64(max64(self->extent[LEFT], tlmi_cpu_extent(plan, RIGHT)), MEASURED_ROWS) *
                        (MEASURED_DEPTH * 8 + LINE_BYTES)));
    self->stored =
        tlmi_take_scratch(self, tlmi_panel_count(type, self->columns) * self->stored_pitch);
    self->right = tlmi_take_scratch(self, panels * self->right_pitch);
    self->parts = tlmi_take_scratch(self, max64(panels, limbs * BLOCK_COLUMNS / FIXED_LANES) *
                                              self->right_pitch);
    for (int which = LEFT; which <= RIGHT; which++)
        self->scales[which] =
            tlmi_take_scratch(self, self->extent[which] * (int64_t)sizeof(tlmi_fixed_line));
    self->stored_scales = tlmi_take_scratch(self, width * 8);
    self->sums = tlmi_take_scratch(self, (2 * limbs - 1) * sums);
    self->totals = tlmi_take_scratch(self, limbs > 1 ? 2 * sums : 0);
    self->pending = tlmi_take_scratch(self, sums);
    self->up = tlmi_take_scratch(self, plan->problem.gated
                                           ? self->extent[LEFT] * width *
                                                 tlmi_bytes(tlmi_carrier(plan->arithmetic.epilogue))
                                           : 0);
    tlmi_take_rooms(self, rows, width);
}

static tlmi_cpu_partition partition(const tlm_plan *plan, int threads) {
    const tlmi_problem *problem = &plan->problem;
    const double cycles = (double)(tlmi_batches_of_d(problem) << problem->gated) *
                          task_cycles(plan, problem->extent[0], problem->extent[1]);
    tlmi_cpu_partition self = {.threads = tlmi_useful_threads(cycles, threads), .cycles = cycles};
    choose_tasks(plan, &self);
    lay_out_scratch(plan, &self);
    self.threads = (int)min64(self.threads, MOST_SCRATCH / (int64_t)self.bytes);
    return self;
}

static void explain(const tlm_plan *plan, tlmi_text *text) {
    const int limbs = tlmi_limbs(plan->arithmetic.fixed_bits);
    tlmi_print_cpu_blocks(plan, text);
    if (limbs == 1)
        tlmi_print(text, "\nthe integers are multiplied in f64, which holds all their sums");
    else
        tlmi_print(text, "\neach integer is cut into %d limbs, for %d exact products in f64", limbs,
                   limbs * limbs);
}

const tlmi_kernel_family tlmi_fixed_cpu_family = {
    .name = "fixed-cpu",
    .architectures = ANY_CPU,
    .features = NEST_FEATURES | FEATURE_K_GROUPS | FEATURE_PACKED_B | FEATURE_ENCODED_B,
    .operand_types = DENSE_TYPES,
    .sums_fixed = choose_instruction,
    .schedule = schedule,
    .explain = explain,
    .partition = partition,
    .run = tlmi_run_fixed,
};
