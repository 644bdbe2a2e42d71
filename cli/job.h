/* The operation that a command line states, from files or from a shape. */
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include "options.h"

typedef struct {
    operation op;
    tlm_policy policy;
    double alpha, beta;
    tlm_type named[ARRAYS]; /* by the options, or none */
    tlm_type in_integers;   /* the 16-bit type whose codes A's or B's integers were said to be */
    tlm_context *context;
    tlm_plan *plan;
    tlm_explanation *explanation;
    const char *device;
    void *on_device[ARRAYS];
} job;

/* Reads the matrices. D comes from `result`, or is allocated if that is null. */
void job_from_files(job *self, const invocation *given, const char *result);

/* Dense, aligned matrices without data. */
void job_from_shape(job *self, const invocation *given, const int64_t shape[3],
                    const tlm_type types[3]);

/* Fails on a C without --beta. job_from_files does; a plan alone may have C for any beta. */
void job_check_c(job *self, const invocation *given);

/* Makes the context that job_plan and the calls after it use. */
void job_start(job *self, const invocation *given);
void job_plan(job *self, const char *target);

/* The arguments for a run on `device`. A GPU gets copies, and job_download brings D back. */
tlm_arguments job_upload(job *self, const char *device);
void job_download(job *self);

void job_end(job *self);

/* The keys that every report of a plan has: target, shape, types, policy and instruction. */
json_t *job_json(const job *self);

/* A line with the shape and types; job_print adds the plan's instruction and accumulator. */
void job_print_product(const job *self);
void job_print(const job *self);

/* Checks D, or a sample of it. Adds `check` to the JSON, or prints a line if that is null. */
bool job_check(const job *self, int64_t at_least, json_t *object);

#endif
