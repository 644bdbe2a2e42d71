/* Runs the direct and dots families. A task is a range of blocks. Where K has several parts, each
 * block takes one, and a second pass adds them up, so that a small D can occupy many threads. */
#include <string.h>

#include "cpu/task.h"

typedef struct {
    tlmi_task task;
    const tlmi_cpu_job *job;
    tlmi_thin_block block;
    int64_t first[2], batch, part;
    struct {
        const char *words;
        int64_t first, k, offset, batches;
    } held[2]; /* the last copy of each operand */
} thin_task;

/* The piece that will most likely follow this one. */
static void fetch_next(const thin_task *self, int which, tlmi_piece piece) {
    const tlm_plan *plan = self->task.plan;
    const tlmi_thin_schedule *thin = &plan->schedule.thin;
    const int64_t next = piece.first + piece.count,
                  extent = plan->problem.extent[side_of(&self->task, which)];
    int64_t batch = 0;
    if (piece.k + piece.depth < plan->problem.k) {
        piece.k += piece.depth;
    } else {
        batch = next < extent ? 0 : self->block.batches;
        piece = (tlmi_piece){next < extent ? next : 0, self->task.partition->blocks.extent[which],
                             0, thin->depth};
    }
    tlmi_fetch_thin_operand(&self->task, which, piece, batch, self->block.batches);
}

static const char *operand_at(thin_task *self, int which, int64_t k) {
    const tlmi_thin_block *block = &self->block;
    const int64_t offset = self->task.base[side_of(&self->task, which)];
    const tlmi_piece piece = {self->first[which], which == LEFT ? block->rows : block->columns, k,
                              block->depth};
    if (!self->held[which].words || self->held[which].first != piece.first ||
        self->held[which].k != k || self->held[which].offset != offset ||
        self->held[which].batches < block->batches) {
        self->held[which].words = tlmi_thin_operand(
            &self->task, &self->job->prepared->thin.copier[which], which, piece, block->batches);
        if (self->task.plan->schedule.thin.fetches[which])
            fetch_next(self, which, piece);
        self->held[which].first = piece.first;
        self->held[which].k = k;
        self->held[which].offset = offset;
        self->held[which].batches = block->batches;
    }
    return self->held[which].words;
}

/* Sums the block's part of K. True if a sum is NaN. */
static bool multiply(thin_task *self, char *to, tlmi_strides strides) {
    const tlm_plan *plan = self->task.plan;
    tlmi_thin_block *block = &self->block;
    const int64_t start = self->part * plan->arithmetic.part_length,
                  end = tlmi_part_end(plan, start);
    bool has_nan = false;
    block->to = strides;
    for (int64_t k = start; k < end; k += block->depth) {
        block->depth = min64(plan->schedule.thin.depth, end - k);
        block->resumes = k > start;
        const char *left = operand_at(self, LEFT, k);
        has_nan = self->job->prepared->thin.multiply(block, left, operand_at(self, RIGHT, k), to);
    }
    return has_nan;
}

static tlmi_values padded_sums(const tlm_plan *plan, const tlmi_thin_block *block, char *data,
                               int64_t columns) {
    const tlm_type type = plan->arithmetic.accumulator;
    return (tlmi_values){type, data, tlmi_padded(columns) * tlmi_bytes(type), block->rows,
                         block->columns};
}

/* The workspace has a padded D for each batch of each part. */
static tlmi_values part_sums(const thin_task *self, int64_t part, int64_t *batch_bytes) {
    const tlm_plan *plan = self->task.plan;
    const tlmi_buffer *buffer = tlmi_buffer_at(&plan->schedule.passes, plan->schedule.sums);
    tlmi_values sums =
        padded_sums(plan, &self->block, tlmi_buffer_address(buffer, self->job->workspace),
                    plan->problem.extent[side_of(&self->task, RIGHT)]);
    *batch_bytes = plan->problem.extent[side_of(&self->task, LEFT)] * sums.pitch;
    sums.data += (part * plan->problem.batches + self->batch) * *batch_bytes +
                 self->first[0] * sums.pitch + self->first[1] * tlmi_bytes(sums.type);
    return sums;
}

static void step_batch(tlmi_task *task, int64_t count) {
    for (int id = 0; id < VIEW_COUNT; id++)
        task->base[id] += count * task->plan->problem.view[id].batch_stride[0];
}

static void finish_batches(thin_task *self, tlmi_sums sums, int64_t batch_bytes) {
    for (int64_t i = 0; i < self->block.batches; i++, sums.values.data += batch_bytes) {
        tlmi_finish(&self->task, &sums);
        step_batch(&self->task, 1);
    }
    step_batch(&self->task, -self->block.batches);
}

/* Whether the block is one run of D, and the kernel can write its sums as one too. */
static bool is_one_run(const thin_task *self) {
    const tlmi_thin_block *block = &self->block;
    const tlmi_strides d = self->job->prepared->thin.block.to;
    const int64_t length = block->columns * d.step;
    return d.step == tlmi_bytes(self->task.plan->problem.view[VIEW_D].type) &&
           (block->rows == 1 || d.pitch == length) &&
           (block->batches == 1 || d.batch == block->rows * length) &&
           (self->task.plan->schedule.thin.dots || self->task.kernel->traits & MASKS);
}

static void run_block(thin_task *self) {
    const tlmi_cpu_job *job = self->job;
    const tlm_plan *plan = job->plan;
    tlmi_thin_block *block = &self->block;
    const tlmi_strides to = job->prepared->thin.block.to;
    const int64_t size = tlmi_bytes(plan->arithmetic.accumulator);
    const tlm_type type = plan->problem.view[VIEW_D].type;
    char *d = (char *)job->call->d + self->task.base[VIEW_D] * tlmi_bytes(type) +
              self->first[0] * to.pitch + self->first[1] * to.step;
    tlmi_values sums =
        padded_sums(plan, block, self->task.scratch + self->task.partition->sums, block->columns);
    int64_t batch_bytes = block->rows * sums.pitch;
    block->to_bf16 = job->prepared->thin.block.to_bf16;
    if (tlmi_only_stores(job) && job->prepared->thin.writes_d && !multiply(self, d, to))
        return; /* with a NaN it is done again, since the store makes that the canonical one */
    block->to_bf16 = false;
    if (tlmi_only_stores(job) && is_one_run(self)) {
        multiply(self, sums.data,
                 (tlmi_strides){block->columns * size, size, block->rows * block->columns * size});
        sums.rows = 1;
        sums.columns = block->batches * block->rows * block->columns;
        self->task.isa->store(&sums,
                              &(tlmi_destination){type, plan->arithmetic.saturate, d, {0, 1}});
        return;
    }
    const bool in_parts = job->call->k && plan->schedule.sums;
    if (in_parts)
        sums = part_sums(self, self->part, &batch_bytes);
    if (job->call->k)
        multiply(self, sums.data, (tlmi_strides){sums.pitch, size, batch_bytes});
    else
        memset(sums.data, 0, (size_t)(block->batches * batch_bytes));
    if (!in_parts)
        finish_batches(self, (tlmi_sums){sums, {self->first[0], self->first[1]}}, batch_bytes);
}

static void combine_block(thin_task *self) {
    const tlm_plan *plan = self->task.plan;
    const int64_t pitch = tlmi_padded(self->block.columns) * tlmi_bytes(plan->arithmetic.total);
    const tlmi_values total = {plan->arithmetic.total,
                               self->task.scratch + self->task.partition->sums, pitch,
                               self->block.rows, self->block.columns};
    for (int64_t batch = 0; batch < self->block.batches; batch++) {
        tlmi_values own = total;
        own.data += batch * total.rows * pitch;
        for (int64_t part = 0, parts = tlmi_part_count(plan), batch_bytes; part < parts; part++) {
            tlmi_values sums = part_sums(self, part, &batch_bytes);
            sums.data += batch * batch_bytes;
            tlmi_add_part(&self->task, &sums, !part, &own);
        }
    }
    finish_batches(self, (tlmi_sums){total, {self->first[0], self->first[1]}}, total.rows * pitch);
}

/* Takes the next digit of a block's number. Most are 0, which saves their division. */
static int64_t take_digit(int64_t *index, int64_t base) {
    const int64_t digit = *index < base ? *index : *index % base;
    *index = *index < base ? 0 : *index / base;
    return digit;
}

/* Blocks are numbered by rows, columns, batches and parts, from the fastest. */
static void enter_block(thin_task *self, int64_t index) {
    const tlmi_problem *problem = &self->task.plan->problem;
    const tlmi_thin_blocks *blocks = &self->task.partition->blocks;
    const int64_t inner = problem->batch_rank ? problem->batch_extent[0] : 1;
    for (int axis = 0; axis < 2; axis++)
        self->first[axis] = take_digit(&index, blocks->count[axis]) * blocks->extent[axis];
    const int64_t within = take_digit(&index, blocks->count[2]) * blocks->extent[2];
    const int64_t batch =
        within + (index ? take_digit(&index, problem->batches / inner) * inner : 0);
    if (batch != self->batch)
        tlmi_enter_batch(&self->task, batch);
    self->batch = batch;
    self->part = index;
    self->block.rows =
        min64(blocks->extent[0], problem->extent[side_of(&self->task, LEFT)] - self->first[0]);
    self->block.columns =
        min64(blocks->extent[1], problem->extent[side_of(&self->task, RIGHT)] - self->first[1]);
    self->block.batches = min64(blocks->extent[2], inner - within);
}

static int64_t blocks_of(const tlmi_cpu_job *job, bool of_parts) {
    return of_parts ? job->prepared->partition.blocks.in_parts
                    : job->prepared->partition.blocks.in_d;
}

static int64_t tasks_of(const tlmi_cpu_job *job, bool of_parts) {
    return min64(job->prepared->partition.blocks.tasks, blocks_of(job, of_parts));
}

ALWAYS_INLINE void take_blocks(const tlmi_cpu_job *job, int64_t index, int worker, bool of_parts,
                               void (*take)(thin_task *)) {
    const int64_t blocks = blocks_of(job, of_parts), tasks = tasks_of(job, of_parts);
    const int64_t each = tasks > 1 ? blocks / tasks : blocks, longer = blocks - each * tasks;
    const int64_t first = index * each + min64(index, longer);
    thin_task self;
    self.task = tlmi_begin_task(job, worker);
    self.job = job;
    self.block = job->prepared->thin.block;
    if (job->plan->schedule.thin.has_room)
        self.block.room = self.task.scratch + self.task.partition->strip;
    self.batch = 0;
    self.held[LEFT].words = self.held[RIGHT].words = NULL;
    for (int64_t at = first; at < first + each + (index < longer); at++) {
        enter_block(&self, at);
        take(&self);
    }
}

static void run_task(void *job, int64_t index, int worker) {
    take_blocks(job, index, worker, ((const tlmi_cpu_job *)job)->call->k, run_block);
}

static void combine_task(void *job, int64_t index, int worker) {
    take_blocks(job, index, worker, false, combine_block);
}

void tlmi_run_thin(const tlmi_cpu_job *job, const tlmi_pass *pass) {
    if (pass->kind == PASS_COMBINE)
        tlmi_run_tasks(job, tasks_of(job, false), combine_task);
    else
        tlmi_run_tasks(job, tasks_of(job, job->call->k), run_task);
}

static const char *whole_operand(const tlmi_cpu_kernel *prepared, int which, const char *data,
                                 char *scratch) {
    const tlmi_copier *copier = &prepared->thin.copier[which];
    if (!copier->how)
        return data;
    tlmi_source source = copier->whole;
    source.base = data;
    return tlmi_run_copier(copier, &source, prepared->thin.block.batches, scratch);
}

bool tlmi_run_with_copies(const tlm_plan *plan, const tlmi_cpu_kernel *prepared, const char *left,
                          const char *right, char *d) {
    _Alignas(LINE_BYTES) char scratch[STACK_BYTES];
    left = whole_operand(prepared, LEFT, left, scratch);
    right = whole_operand(prepared, RIGHT, right, scratch);
    if (prepared->thin.writes_d)
        return !prepared->thin.multiply(&prepared->thin.block, left, right, d);
    const tlmi_view *view = &plan->problem.view[VIEW_D];
    const int transposed = plan->schedule.transposed;
    tlmi_thin_block block = prepared->thin.block;
    const tlmi_values sums =
        padded_sums(plan, &block, scratch + prepared->partition.sums, block.columns);
    block.to = (tlmi_strides){sums.pitch, tlmi_bytes(sums.type)};
    block.to_bf16 = false;
    prepared->thin.multiply(&block, left, right, sums.data);
    prepared->isa->store(
        &sums, &(tlmi_destination){view->type,
                                   plan->arithmetic.saturate,
                                   d,
                                   {view->stride[transposed], view->stride[!transposed]}});
    return true;
}

/* After a tile comes the one to its right, or in a narrow D the one below. Hardware follows those
 * well enough until they come from memory. */
static int64_t results_ahead(const tlm_plan *plan, int64_t row_bytes, int64_t pitch) {
    enum { WIDEST_TILE = 3 * LINE_BYTES, STRIPS_AHEAD = 2048, FEWEST_ROWS = 16 };
    const double caches = (double)plan->problem.batches *
                          (double)plan->problem.extent[plan->schedule.transposed] *
                          (double)row_bytes / (plan->target.cache_kib * 1024.0);
    if (row_bytes >= WIDEST_TILE)
        return caches > 1 ? WIDEST_TILE : 0;
    return caches > FAR_CACHES && pitch > 0 ? max64(STRIPS_AHEAD / pitch, FEWEST_ROWS) * pitch : 0;
}

void tlmi_prepare_thin(const tlm_plan *plan, tlmi_cpu_kernel *prepared) {
    const tlmi_thin_schedule *thin = &plan->schedule.thin;
    const tlmi_thin_blocks *blocks = &prepared->partition.blocks;
    const tlmi_kernel_row *kernel = prepared->microkernel;
    const tlmi_view *d = &plan->problem.view[VIEW_D];
    const int transposed = plan->schedule.transposed;
    const int64_t size = tlmi_bytes(d->type), columns = plan->problem.extent[!transposed];
    const bool to_bf16 = !thin->dots && tlmi_narrows_to_bf16(plan, kernel);
    const tlmi_strides to = {d->stride[transposed] * size,
                             columns > 1 ? d->stride[!transposed] * size : size,
                             d->batch_stride[0] * size};
    const bool fits_vectors = to.step == size && (kernel->traits & MASKS ||
                                                  columns % tlmi_plan_instruction(plan)->n == 0);
    for (int which = LEFT; which <= RIGHT; which++)
        prepared->thin.copier[which] = tlmi_copier_of(plan, prepared, which);
    const tlmi_kernel_key key = {kernel->word, plan->problem.view[!transposed].type,
                                 prepared->thin.copier[LEFT].offset_bytes != 0};
    prepared->thin.multiply = tlmi_thin_kernel_for(kernel, key, thin->dots);
    prepared->thin.block = (tlmi_thin_block){
        {thin->operand[LEFT], thin->operand[RIGHT]},
        to,
        blocks->extent[0],
        blocks->extent[1],
        plan->problem.k,
        blocks->extent[2],
        plan->arithmetic.promotion,
        .ahead = results_ahead(plan, columns * size, to.pitch),
        .left_ahead = thin->streams_left ? thin->operand[LEFT].pitch *
                                               (thin->dots ? 2 * CPU_FEW_ROWS : blocks->extent[0])
                                         : 0,
        .to_bf16 = to_bf16,
        .left_type = plan->problem.view[transposed].type,
        .right_type = plan->problem.view[!transposed].type};
    prepared->thin.writes_d =
        (d->type == plan->arithmetic.accumulator || to_bf16) && (thin->dots || fits_vectors);
    const bool is_whole = prepared->is_plain && blocks->in_parts == 1;
    prepared->thin.is_one_call =
        is_whole && prepared->thin.writes_d && !thin->copy[LEFT] && !thin->copy[RIGHT];
    prepared->thin.is_one_block = prepared->thin.is_one_call ||
                                  (is_whole && thin->depth == plan->problem.k && !thin->has_room &&
                                   prepared->partition.rooms <= STACK_BYTES &&
                                   (prepared->thin.writes_d || plan->problem.batches == 1));
}
