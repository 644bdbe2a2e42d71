/* The one loop nest. A task widens as much of its rows as the second-level cache holds. The right
 * operand then passes through the first-level cache once, a block at a time, while the next block
 * is on its way from memory. Sums wait in scratch memory, at their full width. */
#include <string.h>

#include "cpu/cpu.h"
#include "cpu/task.h"

typedef struct {
    const tlm_plan *plan;
    const tlmi_cpu_partition *partition;
    const tlmi_call *call;
    char *workspace;
} product;

typedef struct {
    tlmi_task task;
    tlmi_word_kind word;
    tlmi_microkernel *multiply;
    tlm_type sum_type, total_type; /* as they are held; no totals unless lines are joined here */
    int64_t first[2], end[2];      /* the task's rows and columns */
    int64_t left_k, left_end;      /* the values of K that the left operand has ready */
    int64_t held_from;             /* the column at the start of the sums */
    bool plain, direct; /* D is the finished sums as they are; and the microkernel writes these */
    tlmi_block block;   /* at left_k, and the first of the sums */
} nest;

static char *sums_at(const nest *self, int64_t row, int64_t column) {
    const tlmi_cpu_partition *partition = self->task.partition;
    return self->task.scratch + partition->sums + row * partition->sums_pitch +
           (column - self->held_from) * tlmi_word_bytes(self->word);
}

static char *totals_at(const nest *self, int64_t row, int64_t column) {
    const tlmi_cpu_partition *partition = self->task.partition;
    return self->task.scratch + partition->totals + row * 2 * partition->sums_pitch +
           (column - self->held_from) * tlmi_bytes(self->total_type);
}

static int64_t words_in(const nest *self, int64_t depth) {
    return depth >> tlmi_word_depth(self->word) / 2;
}

/* For segments that the microkernel cannot join. They may begin and end anywhere in a block. */
static void multiply_segments(const nest *self, tlmi_piece piece, tlmi_block *block) {
    const tlm_plan *plan = self->task.plan;
    for (int64_t k = piece.k, end = piece.k + piece.depth; k < end; k += block->depth) {
        int64_t segment_end = tlmi_segment_end(plan, k);
        block->depth = min64(segment_end, end) - k;
        block->first = k == 0 || tlmi_segment_end(plan, k - 1) == k;
        block->skips_half = k & 1;
        self->multiply(block);
        for (int64_t i = 0; segment_end <= end && i < block->rows; i++)
            tlmi_join_line(&self->task, (tlmi_line){self->first[0] + i, piece.first, piece.count},
                           k, segment_end == tlmi_segment_end(plan, 0), self->sum_type,
                           sums_at(self, i, piece.first), totals_at(self, i, piece.first));
        int64_t words = words_in(self, k + block->depth) - words_in(self, k);
        block->left += words * tlmi_word_bytes(self->word);
        block->right += words * block->line_pitch;
    }
}

static void multiply_piece(const nest *self, tlmi_piece piece, tlmi_piece next) {
    tlmi_block block = self->block;
    const int64_t scale_depth = self->task.plan->schedule.cpu.scale_depth;
    const int64_t segments = scale_depth ? (piece.k - self->left_k) / scale_depth : 0;
    block.left += words_in(self, piece.k - self->left_k) * tlmi_word_bytes(self->word);
    if (block.left_scales)
        block.left_scales += segments * 4;
    if (block.right_scales)
        block.right_scales += segments * LINE_BYTES;
    block.sums = sums_at(self, 0, piece.first);
    block.columns = piece.count;
    block.depth = piece.depth;
    block.first = piece.k == 0;
    tlmi_prepare_right(&self->task, piece, next, &block);
    if (self->direct && piece.k + piece.depth == self->task.call->k)
        block.d = (char *)self->task.call->d + self->first[0] * block.d_pitch +
                  (self->task.base[VIEW_D] + piece.first) * tlmi_bytes(self->sum_type);
    if (self->total_type)
        multiply_segments(self, piece, &block);
    else
        self->multiply(&block);
}

static tlmi_piece piece_at(const nest *self, int64_t column, int64_t k) {
    return (tlmi_piece){column, min64(self->task.partition->columns, self->end[1] - column), k,
                        min64(self->task.plan->schedule.cpu.depth, self->task.call->k - k)};
}

/* After the last piece comes the first, which the next task is likely to share. */
static tlmi_piece piece_after(const nest *self, tlmi_piece piece) {
    if (piece.k + piece.depth < self->left_end)
        return piece_at(self, piece.first, piece.k + piece.depth);
    if (piece.first + piece.count < self->end[1])
        return piece_at(self, piece.first + piece.count, self->left_k);
    return piece_at(self, self->first[1], self->left_end < self->task.call->k ? self->left_end : 0);
}

static void multiply_columns(nest *self, int64_t column) {
    tlmi_piece piece = piece_at(self, column, self->left_k);
    tlmi_prepare_right_scales(&self->task,
                              (tlmi_piece){column, piece.count, piece.k, self->left_end - piece.k},
                              &self->block);
    for (int64_t k = piece.k; k < self->left_end;) {
        tlmi_piece next = piece_after(self, piece);
        multiply_piece(self, piece, next);
        k += piece.depth;
        piece = next;
    }
}

static void finish_columns(const nest *self, int64_t column, int64_t count) {
    for (int64_t i = 0; i < self->block.rows; i++) {
        tlmi_line line = {self->first[0] + i, column, count};
        char *sums = sums_at(self, i, column);
        if (!self->task.call->k)
            memset(sums, 0, (size_t)(round_up(count, PANEL_COLUMNS) * tlmi_word_bytes(self->word)));
        if (self->total_type && self->task.call->k)
            tlmi_finish_line(&self->task, line, self->total_type, totals_at(self, i, column));
        else
            tlmi_finish_line(&self->task, line, self->sum_type, sums);
    }
}

static void run_left_block(nest *self) {
    const tlmi_cpu_partition *partition = self->task.partition;
    const int64_t depth = self->left_end - self->left_k;
    const bool sums_wait = self->task.plan->problem.k > partition->left_depth;
    if (depth)
        tlmi_prepare_left(&self->task,
                          (tlmi_piece){self->first[0], self->block.rows, self->left_k, depth},
                          &self->block);
    for (int64_t start = self->first[1]; start < self->end[1]; start += partition->finished) {
        int64_t end = min64(start + partition->finished, self->end[1]);
        self->direct = self->plain && (end - start) * tlmi_word_bytes(self->word) % LINE_BYTES == 0;
        self->held_from = sums_wait ? self->first[1] : start;
        for (int64_t column = start; depth && column < end; column += partition->columns)
            multiply_columns(self, column);
        if (self->left_end == self->task.call->k && !self->direct)
            finish_columns(self, start, end - start);
    }
}

static tlm_type sum_type_of(const tlm_plan *plan, const tlmi_call *call, tlmi_word_kind word) {
    if (plan->arithmetic.accumulator == TLM_I32 && !(plan->schedule.cpu.segment && call->k))
        return TLM_I32;
    return word == WORD_F64 ? TLM_F64 : TLM_F32;
}

/* Whether the epilogue would only copy, and the microkernel can do that for it. */
static bool is_plain(const tlm_plan *plan, const tlmi_call *call) {
    const tlmi_view *view = plan->problem.view;
    return tlmi_kernels[plan->schedule.kernel].traits & DOTS && !plan->schedule.cpu.runs &&
           !plan->schedule.cpu.decodes && view[VIEW_D].type == plan->arithmetic.accumulator &&
           view[VIEW_D].stride[!plan->schedule.transposed] == 1 && call->k && call->alpha == 1 &&
           !call->data[VIEW_C] && !view[VIEW_BIAS].type && !view[VIEW_SCALE_A].type &&
           !view[VIEW_SCALE_B].type && !plan->problem.activation;
}

static void run_task(void *job, int64_t index, int worker) {
    const product *whole = job;
    const tlm_plan *plan = whole->plan;
    const tlmi_cpu_partition *partition = whole->partition;
    const tlmi_routines *routines = &tlmi_cpu_routines[plan->schedule.kernel];
    const tlmi_word_kind word = tlmi_kernels[plan->schedule.kernel].word;
    const tlm_type total = plan->schedule.cpu.segment ? TLM_TYPE_NONE : plan->arithmetic.total;
    nest self = {.task = {plan, partition, whole->call, routines->isa,
                          whole->workspace + (size_t)worker * partition->bytes},
                 .word = word,
                 .multiply = routines->multiply,
                 .sum_type = sum_type_of(plan, whole->call, word),
                 .total_type = total ? tlmi_carrier(total) : TLM_TYPE_NONE,
                 .block = {.sums_pitch = partition->sums_pitch,
                           .segment = plan->schedule.cpu.segment,
                           .rounding = plan->arithmetic.accumulator}};
    for (int axis = 0; axis < 2; axis++) {
        self.first[axis] = index % partition->tasks[axis] * partition->extent[axis];
        self.end[axis] = min64(self.first[axis] + partition->extent[axis],
                               plan->problem.extent[axis ^ plan->schedule.transposed]);
        index /= partition->tasks[axis];
    }
    self.plain = is_plain(plan, whole->call);
    self.block.d_pitch =
        plan->problem.view[VIEW_D].stride[plan->schedule.transposed] * tlmi_bytes(self.sum_type);
    self.block.rows = self.end[0] - self.first[0];
    for (tlmi_view_id id = 0; index && id < VIEW_COUNT; id++)
        self.task.base[id] = tlmi_batch_offset(&plan->problem, id, index);
    for (int i = 0; i < COUNT_OF(self.task.rows); i++)
        self.task.rows[i] =
            self.task.scratch + partition->rows +
            i * round_up(partition->finished, PANEL_COLUMNS) * (int64_t)sizeof(double);
    do {
        self.left_k = self.left_end;
        self.left_end = min64(self.left_k + partition->left_depth, whole->call->k);
        run_left_block(&self);
    } while (self.left_end < whole->call->k);
}

void tlmi_cpu_run(const tlm_plan *plan, const tlmi_cpu_partition *partition, const tlmi_call *call,
                  void *workspace, const tlmi_workers *workers) {
    product whole = {plan, partition, call, align_up(workspace, 64)};
    tlmi_workers team = *workers;
    team.threads = partition->threads;
    team.progress = NULL;
    tlmi_share(&team, partition->tasks[0] * partition->tasks[1] * plan->problem.batches, run_task,
               &whole);
}
