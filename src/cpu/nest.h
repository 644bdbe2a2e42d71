/* The loop nest of the panels and gemv families. A task widens as much of its rows as the
 * second-level cache holds. The right operand then passes by once, a block of columns at a time.
 * Sums wait in scratch memory, at their full width. */
#ifndef TLMI_NEST_H
#define TLMI_NEST_H

#include "cpu/task.h"

typedef struct tlmi_nest tlmi_nest;

/* A family's own struct begins with this one. */
struct tlmi_nest {
    tlmi_task task;
    /* Both work on the values of K from left_k to left_end. The first may be null. */
    void (*take_left)(tlmi_nest *self, tlmi_piece rows);
    void (*multiply)(tlmi_nest *self, tlmi_piece columns);
    bool can_write_d; /* the family sets this, if its kernel could store finished sums in D */
    bool writes_d;    /* whether it must, for the present columns */
    tlm_type sum_type;
    int64_t first[2], end[2]; /* the task's rows and columns */
    int64_t part_k, part_end; /* the part of K that is being summed */
    int64_t left_k, left_end;
    int64_t held_from; /* the column at the start of the sums */
};

/* Fills in all but the family's functions, and can_write_d. */
void tlmi_begin_nest(tlmi_nest *self, const tlmi_cpu_job *job, int64_t index, int worker);
void tlmi_run_nest(tlmi_nest *self);

/* Shares out the job's tasks. Each is given an ordinary job, without groups or a gate's `up`. */
void tlmi_run_nests(const tlmi_cpu_job *job, tlmi_item *task);

static inline char *tlmi_sums_at(const tlmi_nest *self, int64_t column) {
    return self->task.scratch + self->task.partition->sums +
           (column - self->held_from) * tlmi_word_bytes(self->task.kernel->word);
}

/* The kernel's whole words in so many values of K. */
static inline int64_t tlmi_words_in(const tlmi_nest *self, int64_t depth) {
    return depth >> tlmi_word_depth(self->task.kernel->word) / 2;
}

static inline tlmi_kernel_key tlmi_key_of(const tlmi_task *task) {
    const tlmi_view *view = task->plan->problem.view;
    const tlm_type left = view[side_of(task, LEFT)].type, right = view[side_of(task, RIGHT)].type;
    return (tlmi_kernel_key){task->kernel->word, right,
                             tlmi_offsets_left(task->kernel, left, right)};
}

/* Under scales_in_nest, takes the sums of these columns for a segment that contains k. */
void tlmi_end_segment(const tlmi_nest *self, tlmi_piece columns, int64_t k);

#endif
