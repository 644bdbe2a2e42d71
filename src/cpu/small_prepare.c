/* Whether a product is small, and where its operands and sums then lie. */
#include "cpu/panels.h"
#include "cpu/small.h"

enum { LONGEST = 256, LARGEST = 1 << 19 /* multiply-adds */ };

static bool is_plain_and_small(const tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_view *view = problem->view;
    const tlm_type d = view[VIEW_D].type, sum = plan->arithmetic.accumulator;
    if (view[VIEW_SCALE_A].type || view[VIEW_SCALE_B].type || view[VIEW_BIAS].type ||
        problem->activation || plan->schedule.cpu.runs == RUNS_ALONG_K || tlmi_is_empty(problem) ||
        !problem->k)
        return false;
    bool stores = d == sum ? tlmi_formats[d].bits >= 32
                           : sum == TLM_F32 && plan->arithmetic.epilogue == TLM_F32;
    return stores && max64(max64(problem->extent[0], problem->extent[1]), problem->k) <= LONGEST &&
           problem->extent[0] * problem->extent[1] * problem->k <= LARGEST &&
           tlmi_is_contiguous(problem, VIEW_D, !plan->schedule.transposed) &&
           !(problem->packed && tlmi_is_fp6(view[VIEW_B].type));
}

static void find_overlaps(const tlmi_problem *problem, tlmi_small *self) {
    tlmi_byte_range d = tlmi_bytes_reached(problem, VIEW_D);
    for (int side = 0; side < 2; side++) {
        tlmi_byte_range own = tlmi_bytes_reached(problem, (tlmi_view_id)side);
        self->misaligned[side] = (uintptr_t)problem->view[side].alignment - 1;
        self->overlap_from[side] = (uintptr_t)(own.low - d.high);
        self->overlap_span[side] = (uintptr_t)(own.high - own.low + d.high - d.low);
    }
    self->misaligned[2] = (uintptr_t)problem->view[VIEW_D].alignment - 1;
}

static int64_t padded_depth(const tlm_plan *plan) {
    const int64_t unit = tlmi_kernels[plan->schedule.kernel].depth;
    return (plan->problem.k + unit - 1) & -unit;
}

/* Each of these chooses between the caller's memory and scratch, and returns the bytes of that. */

static int64_t place_left(const tlm_plan *plan, int64_t rows, tlmi_small *self) {
    const tlmi_kernel_row *kernel = &tlmi_kernels[plan->schedule.kernel];
    const tlmi_view_id id = (tlmi_view_id)plan->schedule.transposed;
    const tlmi_view *view = &plan->problem.view[id];
    self->block.left_signed = view->type == TLM_I8;
    self->block.offset =
        kernel->traits & (view->type == self->block.right_type ? UNLIKE_SIGNS : LIKE_SIGNS);
    self->widens = !tlmi_is_word(view->type, kernel->word) || self->block.offset ||
                   !tlmi_is_contiguous(&plan->problem, id, DEPTH) || rows != self->block.rows ||
                   padded_depth(plan) != plan->problem.k;
    const int64_t k = plan->problem.k, words = divide_up(k, tlmi_word_depth(kernel->word));
    const int64_t size = tlmi_word_bytes(kernel->word);
    if (!self->widens) {
        self->block.left_pitch = view->stride[OUTER] * tlmi_bytes(view->type);
        return 0;
    }
    const bool is_one_run = view->stride[OUTER] == k && view->stride[DEPTH] == 1 &&
                            padded_depth(plan) == k && k % tlmi_word_depth(kernel->word) == 0;
    if (is_one_run) {
        self->sources[LEFT].extent[0] = 1;
        self->sources[LEFT].extent[1] = self->block.rows * k;
    }
    self->block.left_pitch = (is_one_run ? words : round_up(words, 16)) * size;
    return round_up(rows * self->block.left_pitch, 16 * size);
}

static int64_t place_stored(const tlm_plan *plan, tlmi_small *self) {
    const tlmi_word_kind word = tlmi_kernels[plan->schedule.kernel].word;
    const tlmi_view *view = &plan->problem.view[!plan->schedule.transposed];
    tlmi_block *block = &self->block;
    bool as_lines = !plan->problem.packed && tlmi_word_depth(word) == 1 &&
                    tlmi_is_word(view->type, word) && view->stride[OUTER] == 1 &&
                    block->columns % PANEL_COLUMNS == 0;
    self->gathers = !plan->problem.packed && !as_lines;
    self->stored_lines = tlmi_stored_words(view->type, padded_depth(plan));
    block->line_pitch = as_lines ? view->stride[DEPTH] * tlmi_bytes(view->type) : LINE_BYTES;
    block->panel_pitch = self->stored_pitch = as_lines ? LINE_BYTES
                                              : self->gathers
                                                  ? round_up(self->stored_lines, 4) * LINE_BYTES
                                                  : tlmi_panel_pitch(view->type, plan->problem.k);
    int64_t columns = block->stored ? round_up(block->columns, 64) : block->columns;
    return self->gathers ? tlmi_panel_count(view->type, columns) * self->stored_pitch : 0;
}

static int64_t place_right(const tlm_plan *plan, tlmi_small *self) {
    const tlmi_word_kind word = tlmi_kernels[plan->schedule.kernel].word;
    tlmi_block *block = &self->block;
    self->expands = !block->stored && !tlmi_is_word(block->right_type, word);
    if (!self->expands)
        return 0;
    block->panel_pitch = round_up(padded_depth(plan), 8) / tlmi_word_depth(word) * LINE_BYTES;
    return round_up(block->columns, PANEL_COLUMNS) * tlmi_word_bytes(word) / LINE_BYTES *
           block->panel_pitch;
}

static int64_t place_sums(const tlm_plan *plan, int64_t rows, tlmi_small *self) {
    const tlmi_kernel_row *kernel = &tlmi_kernels[plan->schedule.kernel];
    const tlmi_view *d = &plan->problem.view[VIEW_D];
    tlmi_block *block = &self->block;
    int64_t columns = round_up(block->columns, block->stored ? kernel->decoded_columns
                                               : self->lean  ? tlmi_plan_instruction(plan)->n
                                                             : PANEL_COLUMNS);
    self->stores = d->type != plan->arithmetic.accumulator || columns != block->columns ||
                   kernel->traits & WHOLE_STRIPS;
    block->sums_pitch = tlmi_word_bytes(kernel->word) *
                        (self->stores ? columns : d->stride[plan->schedule.transposed]);
    block->d_pitch = block->sums_pitch;
    const int64_t stride = d->stride[plan->schedule.transposed];
    const bool is_one_run =
        stride == block->columns && columns == stride &&
        tlmi_word_bytes(kernel->word) == tlmi_bytes(plan->arithmetic.accumulator);
    self->store = (tlmi_small_store){.sum = plan->arithmetic.accumulator,
                                     .type = d->type,
                                     .saturate = plan->arithmetic.saturate,
                                     .runs = is_one_run ? 1 : block->rows,
                                     .length = (is_one_run ? block->rows : 1) * block->columns,
                                     .pitch = stride * tlmi_bytes(d->type)};
    return self->stores ? rows * block->sums_pitch : 0;
}

void tlmi_small_prepare(const tlm_plan *plan, tlmi_small *small) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_kernel_row *kernel = &tlmi_kernels[plan->schedule.kernel];
    const int transposed = plan->schedule.transposed;
    const tlm_type right = problem->view[!transposed].type;
    *small = (tlmi_small){.block = {.rows = problem->extent[transposed],
                                    .columns = problem->extent[!transposed],
                                    .depth = problem->k,
                                    .right_type = right,
                                    .first = true}};
    if (!is_plain_and_small(plan))
        return;
    small->isa = tlmi_cpu_routines[plan->schedule.kernel].isa;
    small->word = kernel->word;
    for (int which = 0; which < 2; which++) {
        const tlmi_view *view = &problem->view[which ^ transposed];
        small->sources[which] =
            (tlmi_source){.type = view->type,
                          .stride = {view->stride[OUTER], view->stride[DEPTH]},
                          .extent = {problem->extent[which ^ transposed], problem->k}};
        small->bytes[which] = tlmi_bytes(view->type);
    }
    small->bytes[2] = tlmi_bytes(problem->view[VIEW_D].type);
    small->block.stored = plan->schedule.cpu.decodes && tlmi_fills_words(right, problem->k);
    small->lean = small->block.stored ? NULL : tlmi_cpu_routines[plan->schedule.kernel].small;
    int64_t rows = round_up(small->block.rows, kernel->traits & WHOLE_STRIPS ? kernel->rows : 1);
    small->stored = place_left(plan, rows, small);
    small->right = small->stored + place_stored(plan, small);
    small->sums = small->right + place_right(plan, small);
    int64_t bytes = small->sums + place_sums(plan, rows, small);
    small->in_place = !bytes && problem->batches == 1;
    find_overlaps(problem, small);
    const bool sweep_is_faster = plan->schedule.cpu.runs && small->gathers;
    if (bytes <= STACK_BYTES && !sweep_is_faster)
        small->multiply = tlmi_cpu_routines[plan->schedule.kernel].multiply;
}
