/* The nests' tasks. In a grouped or a gated product, each task is given ordinary ones. */
#include "cpu/nest.h"
#include "plan/pieces.h"

typedef struct {
    const tlmi_cpu_job *job;
    tlmi_item *task;
} sharing;

static int64_t group_start(const tlmi_cpu_job *job, int64_t group) {
    return group ? tlmi_given_offset(&job->plan->problem, job->call, group - 1) : 0;
}

/* A group's rows are cut into strips of at most a task's height. Each group has a run of slots for
 * its strips. The runs start where this says, which needs no table, and may end with a spare slot.
 */
static int64_t first_slot(const tlmi_cpu_job *job, int64_t group) {
    return group_start(job, group) / job->prepared->partition.extent[0] + group;
}

/* False for a spare slot. */
static bool find_strip(const tlmi_cpu_job *job, int64_t slot, int64_t *group, tlmi_range *rows) {
    *group = 0;
    for (int64_t after = job->plan->problem.batches; after - *group > 1;) {
        const int64_t middle = (*group + after) / 2;
        *(first_slot(job, middle) <= slot ? group : &after) = middle;
    }
    const int64_t start = group_start(job, *group), end = group_start(job, *group + 1);
    if (start == end)
        return false;
    const int64_t tallest = job->prepared->partition.extent[0];
    const int64_t even = divide_up(end - start, divide_up(end - start, tallest));
    const int64_t height = min64(round_up(even, job->prepared->microkernel->rows), tallest);
    rows->first = start + (slot - first_slot(job, *group)) * height;
    rows->end = min64(rows->first + height, end);
    return rows->first < end;
}

static void run_ordinary(const sharing *self, const tlmi_product *product, int64_t index,
                         int worker) {
    tlmi_cpu_job job = *self->job;
    job.plan = &product->plan;
    job.call = &product->call;
    self->task(&job, index, worker);
}

/* The task's part of the second factor goes to its scratch memory, and then takes C's place. */
static void run_up(const sharing *self, tlmi_product *gated, int64_t index, int worker) {
    const int transposed = gated->plan.schedule.transposed;
    tlmi_nest nest;
    tlmi_product up = *gated;
    tlmi_begin_nest(&nest, self->job, index, worker);
    tlmi_take_up(&up);
    tlmi_view *held = &up.plan.problem.view[VIEW_D];
    held->stride[transposed] = tlmi_padded(nest.task.partition->extent[1]);
    held->stride[!transposed] = 1;
    const int64_t before = nest.first[0] * held->stride[transposed] + nest.first[1];
    up.call.d = nest.task.scratch + nest.task.partition->up - before * tlmi_bytes(held->type);
    run_ordinary(self, &up, index, worker);
    gated->plan.problem.view[VIEW_C] = *held;
    gated->call.data[VIEW_C] = up.call.d;
}

static void run_task(void *given, int64_t index, int worker) {
    const sharing *self = given;
    const tlmi_cpu_job *job = self->job;
    const tlmi_problem *problem = &job->plan->problem;
    const int64_t *tasks = job->prepared->partition.tasks;
    int64_t group = 0;
    tlmi_range range = {0};
    if (tlmi_groups_rows(problem)) {
        if (!find_strip(job, index / tasks[1], &group, &range))
            return;
        index = index % tasks[1] * tasks[0];
    } else if (problem->grouping) {
        group = index / (tasks[0] * tasks[1]);
        index %= tasks[0] * tasks[1];
        range = (tlmi_range){group_start(job, group), group_start(job, group + 1)};
    }
    tlmi_product own = {*job->plan, *job->call};
    if (problem->grouping)
        tlmi_take_group(&own, group, range);
    if (problem->gated)
        run_up(self, &own, index, worker);
    run_ordinary(self, &own, index, worker);
}

void tlmi_run_nests(const tlmi_cpu_job *job, tlmi_item *task) {
    const tlmi_problem *problem = &job->plan->problem;
    const int64_t *tasks = job->prepared->partition.tasks;
    const int64_t strips =
        tlmi_groups_rows(problem) ? first_slot(job, problem->batches) : tasks[0] * problem->batches;
    if (tlmi_groups_rows(problem))
        tlmi_clear_rows(problem, job->call->d, group_start(job, problem->batches));
    if (problem->grouping || problem->gated)
        tlmi_share_tasks(job, strips * tasks[1], run_task, &(sharing){job, task});
    else
        tlmi_run_tasks(job, strips * tasks[1], task);
}
