/* One worker's part of D, in the kernel's orientation. */
#ifndef TLMI_TASK_H
#define TLMI_TASK_H

#include "cpu/cpu.h"

typedef struct {
    const tlm_plan *plan;
    const tlmi_cpu_partition *partition;
    const tlmi_call *call;
    const tlmi_kernel_row *kernel;
    const tlmi_isa *isa;
    char *scratch;
    int64_t base[VIEW_COUNT]; /* the batch's offset in each view */
} tlmi_task;

static inline tlmi_task tlmi_begin_task(const tlmi_cpu_job *job, int worker) {
    const tlmi_cpu_kernel *prepared = job->prepared;
    return (tlmi_task){job->plan,     &prepared->partition,
                       job->call,     prepared->microkernel,
                       prepared->isa, job->scratch + (size_t)worker * prepared->partition.bytes};
}

static inline void tlmi_enter_batch(tlmi_task *task, int64_t batch) {
    for (tlmi_view_id id = 0; id < VIEW_COUNT; id++)
        task->base[id] = task->plan->problem.view[id].type
                             ? tlmi_batch_offset(&task->plan->problem, id, batch)
                             : 0;
}

/* A piece of an operand: rows of the left one or columns of the right, and values of K. */
typedef struct {
    int64_t first, count, k, depth;
} tlmi_piece;

static inline int side_of(const tlmi_task *task, int which) {
    return which ^ task->plan->schedule.transposed;
}

static inline tlmi_source source_of(const tlmi_task *task, int id, tlmi_piece piece) {
    const tlmi_view *view = &task->plan->problem.view[id];
    return (tlmi_source){.type = view->type,
                         .base = task->call->data[id],
                         .offset = task->base[id] + tlmi_offset(view, piece.first, piece.k),
                         .stride = {view->stride[OUTER], view->stride[DEPTH]},
                         .extent = {piece.count, piece.depth}};
}

/* ---- scales.c: each sets its side of the scales, if the microkernel applies any there ---- */

/* A row of scales for each row, or on the right for each column. */
void tlmi_prepare_scale_rows(const tlmi_task *task, int which, tlmi_piece piece,
                             tlmi_segment_scales *scales);
void tlmi_prepare_scale_panels(const tlmi_task *task, tlmi_piece piece, tlmi_segment_scales *given);

/* ---- operands.c ---- */

/* Widens the rows into the partition's `left`, and returns that. */
char *tlmi_prepare_left(const tlmi_task *task, tlmi_piece piece);

/* A piece of a packed B, where it lies. */
tlmi_panels tlmi_packed_panels(const tlmi_task *task, tlmi_piece piece);

/* thin_copy.c: the copier of the left or the right operand, for a prepared partition. */
tlmi_copier tlmi_copier_of(const tlm_plan *plan, const tlmi_cpu_kernel *prepared, int which);

/* Returns the kernel's words for a source in so many batches. A packed one's base is its panels. */
const char *tlmi_run_copier(const tlmi_copier *self, const tlmi_source *source, int64_t batches,
                            char *scratch);

/* Likewise for a piece of either operand, from the task's batch on, copied or not. */
const char *tlmi_thin_operand(const tlmi_task *task, const tlmi_copier *copier, int which,
                              tlmi_piece piece, int64_t batches);

/* Prefetches such a piece, from so many batches after the task's. Its strides are positive. */
void tlmi_fetch_thin_operand(const tlmi_task *task, int which, tlmi_piece piece,
                             int64_t first_batch, int64_t batches);

/* Makes the panels, unless they can be read where they lie, and aims the prefetch at `next`. The
 * block has its extents and scales already. With `decodes`, the panels keep their stored words. */
void tlmi_prepare_right(const tlmi_task *task, tlmi_piece piece, tlmi_piece next, bool decodes,
                        tlmi_panel_block *block);

/* weights.c: writes a piece of an encoded B as panels of f32, or of bf16 pairs for a kernel that
 * reads those. `to.lines` counts values. */
void tlmi_decode_panels(const tlmi_task *task, tlmi_piece piece, tlmi_panels to);

/* ---- epilogue.c ---- */

/* Sums, and the row and column of D at which they start. */
typedef struct {
    tlmi_values values;
    int64_t first[2];
} tlmi_sums;

/* total = fma(sum, scales, total) for the segment that contains k. The first starts from zero. */
void tlmi_add_segment(const tlmi_task *task, const tlmi_sums *sums, int64_t k, bool first,
                      const tlmi_values *totals);

/* Adds a part's sums to the total of the parts. The first starts from zero. */
void tlmi_add_part(const tlmi_task *task, const tlmi_values *sums, bool first,
                   const tlmi_values *total);

/* The epilogue, from sums to D. It may overwrite the sums. */
void tlmi_finish(const tlmi_task *task, const tlmi_sums *sums);

#endif
