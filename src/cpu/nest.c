#include "cpu/nest.h"

#include <string.h>

#include "base/watch.h"

static tlmi_sums held_at(const tlmi_nest *self, tlm_type type, size_t offset, int64_t pitch,
                         int64_t column, int64_t count) {
    char *data = self->task.scratch + offset + (column - self->held_from) * tlmi_bytes(type);
    return (tlmi_sums){{type, data, pitch, self->end[0] - self->first[0], count},
                       {self->first[0], column}};
}

static tlmi_sums sums_at(const tlmi_nest *self, int64_t column, int64_t count) {
    const tlmi_cpu_partition *partition = self->task.partition;
    return held_at(self, self->sum_type, partition->sums, partition->sums_pitch, column, count);
}

static tlmi_sums totals_at(const tlmi_nest *self, int64_t column, int64_t count) {
    const tlmi_cpu_partition *partition = self->task.partition;
    return held_at(self, tlmi_carrier(self->task.plan->arithmetic.total), partition->totals,
                   2 * partition->sums_pitch, column, count);
}

void tlmi_end_segment(const tlmi_nest *self, tlmi_piece columns, int64_t k) {
    const tlm_plan *plan = self->task.plan;
    const tlmi_sums sums = sums_at(self, columns.first, columns.count);
    const tlmi_sums totals = totals_at(self, columns.first, columns.count);
    tlmi_add_segment(&self->task, &sums, k, k < tlmi_segment_end(plan, self->part_k),
                     &totals.values);
}

/* At the end of each part of K. */
static void finish_columns(const tlmi_nest *self, int64_t column, int64_t count) {
    const tlm_plan *plan = self->task.plan;
    const tlmi_cpu_partition *partition = self->task.partition;
    const int64_t k = self->task.call->k;
    const tlmi_sums sums = k && plan->schedule.cpu.scales_in_nest ? totals_at(self, column, count)
                                                                  : sums_at(self, column, count);
    for (int64_t i = 0; !k && i < sums.values.rows; i++)
        memset(sums.values.data + i * sums.values.pitch, 0,
               (size_t)(tlmi_padded(count) * tlmi_bytes(self->sum_type)));
    if (!k || !plan->arithmetic.part_length) {
        tlmi_finish(&self->task, &sums);
        return;
    }
    const tlmi_sums total = held_at(self, plan->arithmetic.total, partition->parts,
                                    partition->parts_pitch, column, count);
    tlmi_add_part(&self->task, &sums.values, !self->part_k, &total.values);
    if (self->part_end == k)
        tlmi_finish(&self->task, &total);
}

static void run_left_block(tlmi_nest *self) {
    const tlmi_cpu_partition *partition = self->task.partition;
    const tlmi_word_kind word = self->task.kernel->word;
    const int64_t depth = self->left_end - self->left_k;
    const bool sums_wait = self->task.plan->problem.k > partition->left_depth;
    if (depth && self->take_left)
        self->take_left(
            self, (tlmi_piece){self->first[0], self->end[0] - self->first[0], self->left_k, depth});
    for (int64_t start = self->first[1]; start < self->end[1]; start += partition->finished) {
        if (start > self->first[1] && tlmi_stopped())
            return;
        const int64_t end = min64(start + partition->finished, self->end[1]);
        self->writes_d =
            self->can_write_d && (end - start) * tlmi_word_bytes(word) % LINE_BYTES == 0;
        self->held_from = sums_wait ? self->first[1] : start;
        for (int64_t column = start; depth && column < end; column += partition->columns) {
            if (word == WORD_F64 && tlmi_stopped()) /* the software kernel is that slow */
                return;
            self->multiply(self,
                           (tlmi_piece){column, min64(partition->columns, self->end[1] - column),
                                        self->left_k, depth});
        }
        if (self->left_end == self->part_end && !self->writes_d)
            finish_columns(self, start, end - start);
    }
}

void tlmi_begin_nest(tlmi_nest *self, const tlmi_cpu_job *job, int64_t index, int worker) {
    const tlm_plan *plan = job->plan;
    const tlmi_cpu_partition *partition = &job->prepared->partition;
    const bool sums_integers =
        plan->arithmetic.accumulator == TLM_I32 && !(plan->schedule.cpu.segment && job->call->k);
    *self = (tlmi_nest){.task = tlmi_begin_task(job, worker),
                        .sum_type = sums_integers                                  ? TLM_I32
                                    : job->prepared->microkernel->word == WORD_F64 ? TLM_F64
                                                                                   : TLM_F32};
    for (int axis = 0; axis < 2; axis++) {
        self->first[axis] = index % partition->tasks[axis] * partition->extent[axis];
        self->end[axis] = min64(self->first[axis] + partition->extent[axis],
                                plan->problem.extent[axis ^ plan->schedule.transposed]);
        index /= partition->tasks[axis];
    }
    if (index)
        tlmi_enter_batch(&self->task, index);
}

void tlmi_run_nest(tlmi_nest *self) {
    const int64_t k = self->task.call->k;
    do {
        self->left_k = self->left_end;
        if (self->left_k == self->part_end) {
            self->part_k = self->left_k;
            self->part_end = min64(tlmi_part_end(self->task.plan, self->part_k), k);
        }
        self->left_end = min64(self->left_k + self->task.partition->left_depth, self->part_end);
        run_left_block(self);
    } while (self->left_end < k && !tlmi_stopped());
}
