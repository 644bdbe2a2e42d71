/* One worker's part of D, in the kernel's orientation. */
#ifndef TLMI_TASK_H
#define TLMI_TASK_H

#include "cpu/isa.h"
#include "plan/plan.h"

typedef struct {
    const tlm_plan *plan;
    const tlmi_cpu_partition *partition;
    const tlmi_call *call;
    const tlmi_isa *isa;
    char *scratch;
    int64_t base[VIEW_COUNT]; /* the batch's offset in each view */
    char *rows[3];            /* scratch, each as long as a line of f64 */
} tlmi_task;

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

/* ---- scales.c and operands.c: each of these sets its own fields of the block ---- */

void tlmi_prepare_left_scales(const tlmi_task *task, tlmi_piece piece, tlmi_block *block);
void tlmi_prepare_right_scales(const tlmi_task *task, tlmi_piece piece, tlmi_block *block);

/* Widens the rows, and their scales. */
void tlmi_prepare_left(const tlmi_task *task, tlmi_piece piece, tlmi_block *block);

/* Makes the panels, unless they can be read where they lie, and aims the prefetch at `next`. The
 * block has its extents and scales already. */
void tlmi_prepare_right(const tlmi_task *task, tlmi_piece piece, tlmi_piece next,
                        tlmi_block *block);

/* ---- epilogue.c ---- */

/* A stretch of one of the kernel's rows. */
typedef struct {
    int64_t row, column, count;
} tlmi_line;

/* total = fma(sum, scales, total) for the segment that contains k. The first starts from zero. */
void tlmi_join_line(const tlmi_task *task, tlmi_line line, int64_t k, bool first, tlm_type type,
                    void *sums, void *totals);

/* The epilogue, from sums of `type` to D. It may overwrite the sums. */
void tlmi_finish_line(const tlmi_task *task, tlmi_line line, tlm_type type, void *sums);

#endif
