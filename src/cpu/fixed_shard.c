#include "cpu/fixed_shard.h"

#include <math.h>

#include "base/watch.h"
#include "cpu/fixed.h"

enum { PLANE_BITS = 42 };

#define MET_POSITIVE ((int64_t)1)
#define MET_NEGATIVE ((int64_t)1 << 32)

typedef struct {
    tlmi_cpu_job job; /* first, since tasks are given its address */
    tlmi_shard_stage stage;
    const tlm_shard *shard;
    atomic_bool misfits;
} shard_job;

static int64_t line_count(const tlmi_fixed_block *block) {
    return block->task.plan->problem.extent[0] + block->task.plan->problem.extent[1];
}

/* Among the caller's lines. */
static int64_t first_line(const tlmi_fixed_block *block, int which) {
    return block->first[which] +
           (side_of(&block->task, which) ? block->task.plan->problem.extent[0] : 0);
}

static void take_exponents(shard_job *self, const tlmi_fixed_block *block, int which) {
    const int64_t *exponents = self->shard->exponents + first_line(block, which);
    for (int64_t i = 0; i < block->count[which]; i++) {
        tlmi_fixed_line *line = &block->lines[which][i];
        const bool has_special = exponents[line_count(block) + i];
        if (self->stage != SHARD_FINISH &&
            (line->exponent > exponents[i] || line->has_special > has_special))
            self->misfits = true;
        *line = (tlmi_fixed_line){.exponent = (int)exponents[i], .has_special = has_special};
    }
}

/* Each stage measures again what the earlier ones did, since arrays that were not reduced would
 * give wrong sums without a sign. */
static void measure(shard_job *self, const tlmi_fixed_block *block, int which) {
    const int64_t first = first_line(block, which);
    const tlm_shard *shard = self->shard;
    if (self->stage != SHARD_FINISH)
        tlmi_fixed_measure(block, which, FIND_EXPONENTS);
    if (self->stage != SHARD_EXPONENTS)
        take_exponents(self, block, which);
    if (self->misfits)
        return;
    if (self->stage == SHARD_SQUARES || self->stage == SHARD_SUMS)
        tlmi_fixed_measure(block, which, FIND_SQUARES);
    for (int64_t i = 0; i < block->count[which]; i++) {
        tlmi_fixed_line *line = &block->lines[which][i];
        if (self->stage == SHARD_EXPONENTS) {
            shard->exponents[first + i] = line->exponent;
            shard->exponents[line_count(block) + first + i] = line->has_special;
        } else if (self->stage == SHARD_SQUARES) {
            shard->squares[first + i] = (int64_t)line->squares;
        } else if (line->squares > (uint64_t)shard->squares[first + i]) {
            self->misfits = true;
        } else {
            line->squares = (uint64_t)shard->squares[first + i];
        }
    }
}

static void write_sum(const tlmi_fixed_sums *sums, int64_t at, int planes, bool has_specials,
                      int64_t *to, int64_t pitch) {
    tlmi_i128 sum = sums->wide ? sums->wide[at] : (int64_t)sums->narrow[at];
    const double special = sums->specials ? sums->specials[at] : 0;
    for (int plane = 0; plane < planes; plane++, sum >>= PLANE_BITS)
        to[plane * pitch] =
            (int64_t)(plane + 1 < planes ? sum & (((int64_t)1 << PLANE_BITS) - 1) : sum);
    if (has_specials)
        to[planes * pitch] =
            (special < INFINITY ? 0 : MET_POSITIVE) + (special > -INFINITY ? 0 : MET_NEGATIVE);
}

static void read_sum(const tlmi_fixed_sums *sums, int64_t at, int planes, const int64_t *from,
                     int64_t pitch) {
    tlmi_u128 sum = 0;
    for (int plane = planes - 1; plane >= 0; plane--)
        sum = (sum << PLANE_BITS) + (tlmi_u128)from[plane * pitch];
    if (sums->wide)
        sums->wide[at] = (tlmi_i128)sum;
    else
        sums->narrow[at] = (double)(int64_t)sum;
    if (sums->specials)
        sums->specials[at] = (from[planes * pitch] % MET_NEGATIVE ? INFINITY : 0) -
                             (from[planes * pitch] / MET_NEGATIVE ? INFINITY : 0);
}

static void move_sums(const shard_job *self, const tlmi_fixed_block *block) {
    const tlm_plan *plan = block->task.plan;
    const tlmi_fixed_sums sums = tlmi_fixed_sums_of(block);
    const int64_t n = plan->problem.extent[1], pitch = plan->problem.extent[0] * n;
    const int64_t down = plan->schedule.transposed ? 1 : n,
                  across = plan->schedule.transposed ? n : 1;
    const int planes = tlmi_sum_planes(plan);
    for (int64_t i = 0; i < block->count[LEFT]; i++)
        for (int64_t j = 0; j < block->count[RIGHT]; j++) {
            int64_t *place = self->shard->sums + (block->first[LEFT] + i) * down +
                             (block->first[RIGHT] + j) * across;
            if (self->stage == SHARD_SUMS)
                write_sum(&sums, i * sums.pitch + j, planes, self->shard->planes > planes, place,
                          pitch);
            else
                read_sum(&sums, i * sums.pitch + j, planes, place, pitch);
        }
}

static void run_task(void *job, int64_t index, int worker) {
    shard_job *self = job;
    const tlmi_fixed_block whole = tlmi_fixed_task(job, index, worker);
    for (int which = LEFT; which <= RIGHT; which++)
        if (self->stage >= SHARD_SUMS || !whole.first[!which])
            measure(self, &whole, which);
    if (self->stage < SHARD_SUMS || self->misfits)
        return;
    tlmi_fixed_settle(&whole);
    for (int64_t row = 0; row < whole.count[LEFT];) {
        const tlmi_fixed_block block = tlmi_fixed_rows(&whole, row);
        if (self->stage == SHARD_SUMS)
            tlmi_fixed_multiply(&block);
        if (tlmi_stopped())
            return;
        move_sums(self, &block);
        if (self->stage == SHARD_FINISH)
            tlmi_fixed_finish(&block);
        row += block.count[LEFT];
    }
}

bool tlmi_run_shard(const tlmi_cpu_job *job, tlmi_shard_stage stage, const tlm_shard *shard) {
    const int64_t *tasks = job->prepared->partition.tasks;
    shard_job self = {*job, stage, shard, false};
    tlmi_run_tasks(&self.job, tasks[LEFT] * tasks[RIGHT], run_task);
    return !self.misfits;
}
