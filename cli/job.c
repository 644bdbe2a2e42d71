/* Planning, running and reporting a job. */
#include "job.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void job_start(job *self, const invocation *given) {
    must(tlm_context_create(
        &(tlm_context_options){.size = sizeof(tlm_context_options),
                               .threads = option_integer(given, OPTION_THREADS, 0),
                               .progress = progress_report},
        &self->context));
}

void job_plan(job *self, const char *target) {
    must(tlm_plan_create(&self->op.problem, &self->policy, target, &self->plan));
    must(tlm_explain(self->plan, &self->explanation));
}

tlm_arguments job_upload(job *self, const char *device) {
    operation copy = self->op;
    self->device = device;
    for (array_role role = A; strncmp(device, "cpu", 3) != 0 && role < ARRAYS; role++) {
        array *next = &copy.arrays[role];
        if (!next->type)
            continue;
        size_t bytes = (size_t)array_bytes(next);
        must(tlm_device_allocate(self->context, device, bytes, &self->on_device[role]));
        if (role != D)
            must(tlm_device_copy(self->context, device, NULL, self->on_device[role], next->data,
                                 bytes));
        next->data = self->on_device[role];
    }
    return operation_arguments(&copy, self->alpha, self->beta);
}

void job_download(job *self) {
    const array *d = &self->op.arrays[D];
    if (self->on_device[D])
        must(tlm_device_copy(self->context, self->device, NULL, d->data, self->on_device[D],
                             (size_t)array_bytes(d)));
}

void job_end(job *self) {
    for (array_role role = A; role < ARRAYS; role++) {
        free(self->op.arrays[role].data);
        if (self->on_device[role])
            tlm_device_release(self->context, self->device, self->on_device[role]);
    }
    tlm_free(self->explanation);
    tlm_plan_destroy(self->plan);
    tlm_context_destroy(self->context);
}

json_t *job_json(const job *self) {
    const tlm_problem *problem = &self->op.problem;
    char *policy;
    must(tlm_policy_text(&self->policy, &policy));
    json_t *object = json_pack(
        "{s:s, s:[III], s:[sss], s:s, s:s, s:s, s:s}", "target", self->explanation->target, "shape",
        (json_int_t)problem->m, (json_int_t)problem->n, (json_int_t)problem->k, "types",
        tlm_type_name(problem->a->type), tlm_type_name(problem->b->type),
        tlm_type_name(problem->d->type), "policy", policy, "instruction",
        self->explanation->instruction, "accumulator",
        tlm_type_name(self->explanation->accumulator), "kernel", self->explanation->kernel);
    tlm_free(policy);
    return object;
}

void job_print_product(const job *self) {
    const tlm_problem *problem = &self->op.problem;
    printf("product      ");
    for (int axis = 0; axis < problem->batch_rank; axis++)
        printf("%" PRId64 "%s", problem->batch_shape[axis],
               axis + 1 < problem->batch_rank ? " x " : " batches of ");
    printf("%" PRId64 "x%" PRId64 "x%" PRId64 ", %s x %s -> %s\n", problem->m, problem->n,
           problem->k, tlm_type_name(problem->a->type), tlm_type_name(problem->b->type),
           tlm_type_name(problem->d->type));
}

void job_print(const job *self) {
    job_print_product(self);
    printf("instruction  %s on %s\naccumulator  %s\n", self->explanation->instruction,
           self->explanation->target, tlm_type_name(self->explanation->accumulator));
}

bool job_check(const job *self, int64_t at_least, json_t *object) {
    tlm_arguments arguments = operation_arguments(&self->op, self->alpha, self->beta);
    tlm_check_report report = {.size = sizeof report};
    progress_begin("checking");
    must(tlm_check(self->context, self->plan, &arguments, at_least, &report));
    progress_end();
    int64_t n = self->op.problem.n;
    if (object)
        json_object_set_new(
            object, "check",
            json_pack("{s:b, s:I, s:I, s:o, s:{s:I, s:o, s:o, s:o}}", "passed", !report.wrong,
                      "checked", (json_int_t)report.checked, "wrong", (json_int_t)report.wrong,
                      "largest_error", json_number(report.largest_error), "worst", "index",
                      (json_int_t)report.worst_index, "value", json_number(report.worst_value),
                      "reference", json_number(report.worst_reference), "bound",
                      json_number(report.worst_bound)));
    else if (report.wrong)
        printf("check        FAILED: %" PRId64 " of %" PRId64
               " elements are outside the bound; row %" PRId64 ", column %" PRId64
               " is %.9g, and should be %.9g within %.3g\n",
               report.wrong, report.checked, report.worst_index / n, report.worst_index % n,
               report.worst_value, report.worst_reference, report.worst_bound);
    else
        printf("check        passed: %" PRId64
               " elements are within the bound; the largest error against f64 is %.3g\n",
               report.checked, report.largest_error);
    if (object && report.wrong)
        json_object_set_new(object, "reason", json_string("elements are outside the plan's bound"));
    return !report.wrong;
}
