/* The gemv families' inner loops. Their kernels take a whole part of K in one call. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/watch.h"
#include "cpu/nest.h"

typedef struct {
    tlmi_nest nest;
    tlmi_kernel_key key;
    tlmi_gemv gemv; /* but for its columns */
    tlmi_segment_scales scales;
} gemv_nest;

ALWAYS_INLINE void interleave_step(int64_t parts, int64_t lanes, uint32_t *words) {
    uint32_t result[8 * PANEL_COLUMNS];
    for (int64_t lane = 0; lane < lanes; lane++)
        for (int64_t part = 0; part < parts; part++)
            result[part * lanes + lane] = words[lane * parts + part];
    memcpy(words, result, (size_t)(parts * lanes) * sizeof *words);
}

/* Along K, each lane gets the words that meet its stored word of the right operand. Vectors past
 * the last have -0, which changes no sum. */
static void interleave_rows(const gemv_nest *self, tlmi_piece piece, char *rows) {
    const tlm_plan *plan = self->nest.task.plan;
    const int64_t depth = tlmi_word_depth(self->key.word);
    const int64_t lanes = tlmi_plan_instruction(plan)->n, pitch = self->gemv.left_pitch;
    const bool in_order = tlmi_widens_in_order(self->key.right, self->key.word);
    const int64_t parts = in_order ? 1 : plan->schedule.cpu.step / depth / lanes;
    const int64_t used = divide_up(piece.depth, depth), all = plan->schedule.cpu.depth / depth;
    for (char *row = rows; row < rows + piece.count * pitch; row += pitch) {
        for (int64_t at = round_up(used, lanes); in_order && at < all; at++)
            ((float *)row)[at] = -0.0F;
        for (uint32_t *at = (uint32_t *)row; parts > 1 && at < (uint32_t *)row + all;
             at += parts * lanes)
            if (parts == 2)
                interleave_step(2, lanes, at);
            else if (parts == 4)
                interleave_step(4, lanes, at);
            else
                interleave_step(8, lanes, at);
    }
}

/* Multiplies the values by E4M3_LIFT, unless that would make one infinite. */
static bool lift(float *values, int64_t count) {
    int overflows = 0;
    for (int64_t i = 0; i < count; i++)
        overflows |= fabsf(values[i]) > FLT_MAX / E4M3_LIFT;
    for (int64_t i = 0; !overflows && i < count; i++)
        values[i] *= E4M3_LIFT;
    return !overflows;
}

static void take_left(tlmi_nest *nest, tlmi_piece piece) {
    gemv_nest *self = (gemv_nest *)nest;
    const tlmi_word_kind word = self->key.word;
    const int64_t pitch = self->gemv.left_pitch;
    const int64_t used = divide_up(piece.depth, tlmi_word_depth(word)) * tlmi_word_bytes(word);
    char *rows = tlmi_prepare_left(&nest->task, piece);
    for (int64_t i = 0; i < piece.count; i++)
        memset(rows + i * pitch + used, 0, (size_t)(pitch - used));
    if (nest->task.plan->schedule.cpu.runs == RUNS_ALONG_K)
        interleave_rows(self, piece, rows);
    const bool needs_lift = word == WORD_F32 && self->key.right == TLM_E4M3;
    const bool pads =
        piece.count > 2 || (needs_lift && !lift((float *)rows, piece.count * pitch / 4));
    const int64_t padded = pads ? CPU_FEW_ROWS : piece.count;
    self->gemv.left = rows;
    self->gemv.rows = piece.count == 3 ? 3 : padded; /* a kernel may take three as four */
    memset(rows + piece.count * pitch, 0, (size_t)((padded - piece.count) * pitch));
    if (self->key.offset)
        tlmi_offset_bytes(rows, piece.count * pitch);
    tlmi_prepare_scale_rows(&nest->task, LEFT, piece, &self->scales);
}

/* `axis` is the one from each run to the next. */
static tlmi_gemv gemv_at(const gemv_nest *self, tlmi_piece piece, int axis) {
    const tlmi_nest *nest = &self->nest;
    const tlmi_source source = source_of(&nest->task, side_of(&nest->task, RIGHT), piece);
    const int64_t size = tlmi_formats[source.type].bits;
    tlmi_gemv gemv = self->gemv;
    gemv.left += tlmi_words_in(nest, piece.k - nest->left_k) * tlmi_word_bytes(self->key.word);
    gemv.right = (const char *)source.base + source.offset * size / 8;
    gemv.run_pitch = source.stride[axis] * size / 8;
    gemv.sums = tlmi_sums_at(nest, piece.first);
    gemv.columns = piece.count;
    gemv.depth = piece.depth;
    return gemv;
}

static void multiply_along_k(tlmi_nest *nest, tlmi_piece columns) {
    gemv_nest *self = (gemv_nest *)nest;
    tlmi_prepare_scale_rows(&nest->task, RIGHT, columns, &self->scales);
    nest->task.isa->gemv_k_kernel(self->key)(&(tlmi_gemv_k_block){
        gemv_at(self, columns, OUTER), self->scales, nest->task.plan->schedule.cpu.far});
}

static void multiply_along_n(tlmi_nest *nest, tlmi_piece columns) {
    const gemv_nest *self = (gemv_nest *)nest;
    const tlm_plan *plan = nest->task.plan;
    const tlmi_cpu_partition *partition = nest->task.partition;
    tlmi_gemv_n_kernel *multiply = nest->task.isa->gemv_n_kernel(self->key);
    for (tlmi_piece piece = columns; piece.k < nest->left_end; piece.k += piece.depth) {
        if (plan->schedule.cpu.scales_in_nest)
            piece.depth = tlmi_segment_end(plan, piece.k) - piece.k;
        const tlmi_gemv gemv = gemv_at(self, piece, DEPTH);
        multiply(&(tlmi_gemv_n_block){gemv, gemv.sums + (partition->pending - partition->sums)});
        if (plan->schedule.cpu.scales_in_nest)
            tlmi_end_segment(nest, piece, piece.k);
    }
}

static void begin_gemv(gemv_nest *self) {
    const tlmi_task *task = &self->nest.task;
    const tlmi_cpu_schedule *blocks = &task->plan->schedule.cpu;
    self->key = tlmi_key_of(task);
    self->key.scaled = task->plan->arithmetic.lane_span;
    self->gemv = (tlmi_gemv){.left_pitch = task->partition->left_pitch,
                             .sums_pitch = task->partition->sums_pitch,
                             .promotion = blocks->promotion,
                             .right_type = self->key.right};
    self->scales = (tlmi_segment_scales){.segment = blocks->segment};
}

static void run_task(void *given, int64_t index, int worker) {
    const tlmi_cpu_job *job = given;
    gemv_nest self;
    tlmi_nest *nest = &self.nest;
    tlmi_begin_nest(nest, job, index, worker);
    nest->take_left = take_left;
    nest->multiply =
        job->plan->schedule.cpu.runs == RUNS_ALONG_K ? multiply_along_k : multiply_along_n;
    begin_gemv(&self);
    tlmi_run_nest(nest);
}

/* ---- In slices of K: one round of tasks sums them, and the nest then adds them up ---- */

/* Each slice of each batch has a padded D. These are the sums of the one that starts a piece. */
static tlmi_values slice_sums(const tlmi_cpu_job *job, const tlmi_nest *nest, int64_t batch,
                              tlmi_piece piece) {
    const tlmi_cpu_partition *partition = &job->prepared->partition;
    const int64_t *extent = job->plan->problem.extent, rows = extent[side_of(&nest->task, LEFT)];
    const int64_t size = tlmi_bytes(nest->sum_type);
    const int64_t pitch = tlmi_padded(extent[side_of(&nest->task, RIGHT)]) * size;
    const int64_t slice = batch * partition->slices.count[0] + piece.k / partition->slices.depth;
    char *all = job->scratch + partition->bytes * (size_t)partition->threads;
    return (tlmi_values){nest->sum_type, all + slice * rows * pitch + piece.first * size, pitch,
                         rows, piece.count};
}

static void sum_slice(const tlmi_cpu_job *job, const tlmi_cpu_partition *own, int64_t index,
                      int worker) {
    const tlmi_slices *slices = &own->slices;
    gemv_nest self;
    tlmi_nest *nest = &self.nest;
    tlmi_begin_nest(nest, job, 0, worker);
    nest->task.partition = own;
    nest->held_from = index % slices->count[1] * slices->columns;
    nest->left_k = index / slices->count[1] % slices->count[0] * slices->depth;
    const int64_t batch = index / slices->count[1] / slices->count[0];
    const int64_t columns = job->plan->problem.extent[side_of(&nest->task, RIGHT)];
    const tlmi_piece piece = {nest->held_from, min64(slices->columns, columns - nest->held_from),
                              nest->left_k, min64(slices->depth, job->call->k - nest->left_k)};
    const tlmi_values to = slice_sums(job, nest, batch, piece);
    tlmi_enter_batch(&nest->task, batch);
    begin_gemv(&self);
    self.gemv.promotion = 0;
    take_left(nest, (tlmi_piece){0, to.rows, piece.k, piece.depth});
    const tlmi_gemv gemv = gemv_at(&self, piece, DEPTH);
    nest->task.isa->gemv_n_kernel(self.key)(&(tlmi_gemv_n_block){gemv});
    for (int64_t i = 0; i < to.rows; i++)
        memcpy(to.data + i * to.pitch, gemv.sums + i * gemv.sums_pitch,
               (size_t)(tlmi_padded(to.columns) * tlmi_bytes(to.type)));
}

/* Each thread takes adjacent slices, so that it reads one stream of memory. */
static void sum_slices(void *given, int64_t index, int worker) {
    const tlmi_cpu_job *job = given;
    tlmi_cpu_partition own = job->prepared->partition;
    own.left_pitch = own.slices.left_pitch;
    own.sums_pitch = own.slices.sums_pitch;
    own.sums = own.slices.sums;
    const int64_t all = job->plan->problem.batches * own.slices.count[0] * own.slices.count[1];
    const int64_t end = all * (index + 1) / own.threads;
    for (int64_t at = all * index / own.threads; at < end && !tlmi_stopped(); at++)
        sum_slice(job, &own, at, worker);
}

typedef struct {
    tlmi_nest nest;
    const tlmi_cpu_job *job;
    int64_t batch;
} adding_nest;

static void add_integers(const tlmi_values *from, bool first, const tlmi_values *to) {
    for (int64_t i = 0; i < to->rows; i++) {
        const uint32_t *slice = (const uint32_t *)(from->data + i * from->pitch);
        uint32_t *sums = (uint32_t *)(to->data + i * to->pitch);
        for (int64_t j = 0; j < tlmi_padded(to->columns); j++)
            sums[j] = first ? slice[j] : sums[j] + slice[j];
    }
}

static void add_slices(tlmi_nest *nest, tlmi_piece piece) {
    const adding_nest *self = (adding_nest *)nest;
    const tlmi_cpu_partition *partition = nest->task.partition;
    const tlmi_values sums = {nest->sum_type, tlmi_sums_at(nest, piece.first),
                              partition->sums_pitch, nest->end[0] - nest->first[0], piece.count};
    for (; piece.k < nest->left_end; piece.k += partition->slices.depth) {
        tlmi_values slice = slice_sums(self->job, nest, self->batch, piece);
        slice.data += nest->first[0] * slice.pitch;
        if (sums.type == TLM_I32)
            add_integers(&slice, piece.k == nest->left_k, &sums);
        else
            tlmi_add_part(&nest->task, &slice, piece.k == nest->left_k, &sums);
    }
}

static void finish_slices(void *given, int64_t index, int worker) {
    const tlmi_cpu_job *job = given;
    const int64_t *tasks = job->prepared->partition.tasks;
    adding_nest self = {.job = job, .batch = index / (tasks[0] * tasks[1])};
    tlmi_begin_nest(&self.nest, job, index, worker);
    self.nest.multiply = add_slices;
    tlmi_run_nest(&self.nest);
}

void tlmi_run_gemv(const tlmi_cpu_job *job, const tlmi_pass *pass) {
    (void)pass;
    const tlmi_cpu_partition *partition = &job->prepared->partition;
    const bool slices = partition->slices.depth && job->call->k;
    if (slices)
        tlmi_run_tasks(job, partition->threads, sum_slices);
    tlmi_run_nests(job, slices ? finish_slices : run_task);
}
