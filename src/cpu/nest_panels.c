/* The panels family's inner loops. A block of the right operand passes through the first-level
 * cache while the next is on its way from memory. */
#include "cpu/nest.h"

typedef struct {
    tlmi_nest nest;
    tlmi_panel_kernel *multiply[2]; /* for panels of the kernel's words, and of stored ones */
    tlmi_panel_block block;         /* at left_k, and the first of the sums */
} panel_nest;

/* For segments that the microkernel cannot scale. They may begin and end anywhere in a block. */
static void multiply_segments(const panel_nest *self, tlmi_piece piece, tlmi_panel_block *block) {
    const tlmi_nest *nest = &self->nest;
    const tlm_plan *plan = nest->task.plan;
    for (int64_t k = piece.k, end = piece.k + piece.depth; k < end; k += block->depth) {
        const int64_t segment_end = tlmi_segment_end(plan, k);
        block->depth = min64(segment_end, end) - k;
        block->first = k == 0 || tlmi_segment_end(plan, k - 1) == k;
        block->skips_half = k & 1;
        self->multiply[0](block);
        if (segment_end <= end)
            tlmi_end_segment(nest, piece, k);
        const int64_t words = tlmi_words_in(nest, k + block->depth) - tlmi_words_in(nest, k);
        block->left += words * tlmi_word_bytes(nest->task.kernel->word);
        block->right += words * block->line_pitch;
    }
}

/* Blocks that follow memory across the columns are shorter than a segment. Its sums wait beside the
 * totals until its last block. */
static void continue_segment(const tlmi_nest *nest, tlmi_piece piece, tlmi_panel_block *block) {
    const int64_t done = (piece.k - nest->part_k) % block->promotion;
    char *pending = block->sums + (nest->task.partition->pending - nest->task.partition->sums);
    if (done + piece.depth < block->promotion && piece.k + piece.depth < nest->part_end) {
        block->sums = pending;
        block->promotion = 0;
        block->first = !done;
    } else {
        block->first = piece.k - done == nest->part_k;
        block->pending = done ? pending : NULL;
    }
}

static void multiply_piece(const panel_nest *self, tlmi_piece piece, tlmi_piece next) {
    const tlmi_nest *nest = &self->nest;
    const tlmi_task *task = &nest->task;
    const tlmi_cpu_schedule *blocks = &task->plan->schedule.cpu;
    const int64_t segments =
        blocks->scale_depth ? (piece.k - nest->left_k) / blocks->scale_depth : 0;
    tlmi_panel_block block = self->block;
    const bool decodes = blocks->decodes && tlmi_fills_words(block.right_type, piece.depth);
    block.left += tlmi_words_in(nest, piece.k - nest->left_k) * tlmi_word_bytes(task->kernel->word);
    if (block.scales.left)
        block.scales.left += segments * 4;
    if (block.scales.right)
        block.scales.right += segments * LINE_BYTES;
    block.sums = tlmi_sums_at(nest, piece.first);
    block.columns = piece.count;
    block.depth = piece.depth;
    block.first = piece.k == nest->part_k;
    if (block.promotion && blocks->across)
        continue_segment(nest, piece, &block);
    tlmi_prepare_right(task, piece, next, decodes, &block);
    if (nest->writes_d && piece.k + piece.depth == task->call->k)
        block.d =
            (char *)task->call->d + nest->first[0] * block.d_pitch +
            (task->base[VIEW_D] + piece.first) * tlmi_bytes(task->plan->problem.view[VIEW_D].type);
    if (blocks->scales_in_nest)
        multiply_segments(self, piece, &block);
    else
        self->multiply[decodes](&block);
}

static tlmi_piece piece_at(const tlmi_nest *nest, int64_t column, int64_t k) {
    const int64_t end = k < nest->part_end ? nest->part_end : nest->task.call->k;
    return (tlmi_piece){column, min64(nest->task.partition->columns, nest->end[1] - column), k,
                        min64(nest->task.plan->schedule.cpu.depth, end - k)};
}

/* After the last piece comes the first, which the next task is likely to share. */
static tlmi_piece piece_after(const tlmi_nest *nest, tlmi_piece piece) {
    if (piece.k + piece.depth < nest->left_end)
        return piece_at(nest, piece.first, piece.k + piece.depth);
    if (piece.first + piece.count < nest->end[1])
        return piece_at(nest, piece.first + piece.count, nest->left_k);
    return piece_at(nest, nest->first[1], nest->left_end < nest->task.call->k ? nest->left_end : 0);
}

static void multiply_columns(tlmi_nest *nest, tlmi_piece columns) {
    panel_nest *self = (panel_nest *)nest;
    tlmi_piece piece = piece_at(nest, columns.first, columns.k);
    tlmi_prepare_scale_panels(&nest->task, columns, &self->block.scales);
    for (int64_t k = piece.k; k < nest->left_end;) {
        const tlmi_piece next = piece_after(nest, piece);
        multiply_piece(self, piece, next);
        k += piece.depth;
        piece = next;
    }
}

static void take_left(tlmi_nest *nest, tlmi_piece rows) {
    tlmi_panel_block *block = &((panel_nest *)nest)->block;
    char *words = tlmi_prepare_left(&nest->task, rows);
    if (tlmi_key_of(&nest->task).offset)
        tlmi_offset_bytes(words, rows.count * block->left_pitch);
    block->left = words;
    tlmi_prepare_scale_rows(&nest->task, LEFT, rows, &block->scales);
}

static void run_task(void *given, int64_t index, int worker) {
    const tlmi_cpu_job *job = given;
    const tlm_plan *plan = job->plan;
    const tlmi_cpu_schedule *blocks = &plan->schedule.cpu;
    const tlmi_view *d = &plan->problem.view[VIEW_D];
    const int transposed = plan->schedule.transposed;
    panel_nest self;
    tlmi_nest *nest = &self.nest;
    tlmi_begin_nest(nest, job, index, worker);
    nest->take_left = take_left;
    nest->multiply = multiply_columns;
    const int traits = nest->task.kernel->traits;
    const bool to_bf16 = traits & TILES
                             ? tlmi_narrows_to_bf16(plan, nest->task.kernel)
                             : d->type == TLM_BF16 && plan->arithmetic.accumulator == TLM_F32 &&
                                   !plan->arithmetic.saturate;
    nest->can_write_d = tlmi_only_stores(job) && traits & (GEMV | TILES) && !blocks->decodes &&
                        (d->type == plan->arithmetic.accumulator || to_bf16) &&
                        d->stride[!transposed] == 1;
    tlmi_kernel_key key = tlmi_key_of(&nest->task);
    key.scaled = blocks->segment;
    self.multiply[0] = tlmi_panel_kernel_for(nest->task.kernel, key);
    key.decodes = blocks->decodes;
    self.multiply[1] = tlmi_panel_kernel_for(nest->task.kernel, key);
    self.block =
        (tlmi_panel_block){.left_pitch = nest->task.partition->left_pitch,
                           .sums_pitch = nest->task.partition->sums_pitch,
                           .d_pitch = d->stride[transposed] * tlmi_bytes(d->type),
                           .rows = nest->end[0] - nest->first[0],
                           .left_type = plan->problem.view[transposed].type,
                           .right_type = key.right,
                           .rounding = plan->arithmetic.accumulator,
                           .to_bf16 = to_bf16,
                           .sums_are_far = plan->problem.k > nest->task.partition->left_depth,
                           .scales.segment = blocks->segment,
                           .promotion = blocks->promotion};
    tlmi_run_nest(nest);
}

void tlmi_run_panels(const tlmi_cpu_job *job, const tlmi_pass *pass) {
    (void)pass;
    tlmi_run_nests(job, run_task);
}
