#include "job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "files.h"

static const char *option_for(const invocation *given, array_role role) {
    return given->value[OPTION_SCALE_A + (role - SCALE_A)];
}

static void read_role(job *self, array_role role, const char *specification, tlm_type named) {
    tlm_type d = self->op.arrays[D].type, unnamed[3] = {0};
    if (role == SCALE_A || role == SCALE_B)
        unnamed[1] = TLM_E8M0;
    if (role == SCALE_A || role == SCALE_B || role == BIAS)
        unnamed[2] = TLM_BF16;
    if ((role == C && tlm_type_bits(d) <= 16) || (role == D && d == TLM_BF16))
        unnamed[tlm_type_bits(d) / 8] = d;
    read_array(specification, named, unnamed, &self->op.arrays[role]);
}

static void begin(job *self, const invocation *given) {
    memset(self, 0, sizeof *self);
    self->policy = option_policy(given);
    self->alpha = option_real(given, OPTION_ALPHA, 1);
    self->beta = option_real(given, OPTION_BETA, 0);
}

static void transpose(job *self, const invocation *given, array_role role) {
    if (given->value[OPTION_TRANS_A + role % 2])
        array_transpose(&self->op.arrays[role]);
}

static void shape_result(job *self, tlm_type type) {
    array *arrays = self->op.arrays;
    if (!operation_shape(&self->op))
        fail(EXIT_BAD_INPUT, "%s%s", self->op.message,
             strstr(self->op.message, "transposed") ? " (see --trans-b)" : "");
    arrays[D] = self->op.result;
    arrays[D].type = type ? type : tlm_result_type(arrays[A].type, arrays[B].type);
}

static void describe(job *self, const invocation *given) {
    if (!operation_describe(&self->op))
        fail(EXIT_BAD_INPUT, "%s", self->op.message);
    if (given->value[OPTION_ACTIVATION])
        must(tlm_activation_parse(given->value[OPTION_ACTIVATION], &self->op.problem.activation));
}

void job_from_files(job *self, const invocation *given, const char *result) {
    tlm_type types[3];
    begin(self, given);
    option_types(given, types);
    if (self->beta != 0 && !given->value[OPTION_C])
        fail(EXIT_BAD_INPUT, "--beta needs --c FILE");
    if (given->value[OPTION_C] && !given->value[OPTION_BETA])
        fprintf(stderr, "tilemma: C is not used, since --beta is 0 by default\n");
    progress_begin("reading");
    for (array_role side = A; side <= B; side++) {
        read_role(self, side, given->files[side], types[side]);
        transpose(self, given, side);
    }
    shape_result(self, types[2]);
    if (result)
        read_role(self, D, result, types[2]);
    for (array_role role = SCALE_A; role <= BIAS; role++)
        if (option_for(given, role))
            read_role(self, role, option_for(given, role), TLM_TYPE_NONE);
    transpose(self, given, SCALE_A);
    transpose(self, given, SCALE_B);
    describe(self, given);
    if (!result)
        self->op.arrays[D].data = allocate(array_bytes(&self->op.arrays[D]));
}

static void make_matrix(array *result, tlm_type type, int64_t rows, int64_t columns,
                        bool transposed) {
    *result = (array){.type = type, .rank = 2, .shape = {rows, columns}};
    if (transposed)
        array_transpose(result);
    array_make_dense(result);
    if (transposed)
        array_transpose(result);
}

/* "row", "column", "tensor" or "RxC", for the operand as it is multiplied. */
static void state_blocks(job *self, array_role side, const char *text, tlm_type type) {
    const tlm_problem *problem = &self->op.problem;
    int64_t *block = self->op.blocks[side];
    if (!text)
        text = type != TLM_E8M0 ? "tensor" : side == A ? "1x32" : "32x1";
    block[0] = !strcasecmp(text, "row");
    block[1] = !strcasecmp(text, "column");
    if (!block[0] && !block[1] && strcasecmp(text, "tensor") != 0 && !parse_sizes(text, 2, block))
        fail(EXIT_BAD_INPUT, "a scale's block is tensor, row, column or ROWSxCOLUMNS, not '%s'",
             text);
    const int64_t extent[2] = {side == A ? problem->m : problem->k,
                               side == A ? problem->k : problem->n};
    int64_t count[2];
    for (int axis = 0; axis < 2; axis++)
        count[axis] =
            block[axis] ? extent[axis] / block[axis] + (extent[axis] % block[axis] != 0) : 1;
    make_matrix(&self->op.arrays[SCALE_A + side], type, count[0], count[1], side == B);
    self->op.stated_blocks[side] = true;
}

/* The option is a type, with a block for scales, or else a file. */
static void describe_role(job *self, const invocation *given, array_role role) {
    const char *text = option_for(given, role), *colon = strchr(text, ':');
    char name[32];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(text, ":"), text);
    tlm_type type = role == C ? self->op.arrays[D].type : TLM_F32;
    if (*text && tlm_type_parse(name, &type) != TLM_OK) {
        read_role(self, role, text, TLM_TYPE_NONE);
        if (role < C)
            transpose(self, given, role);
    } else if (role < C) {
        state_blocks(self, role - SCALE_A, colon ? colon + 1 : NULL, type);
    } else if (colon) {
        fail(EXIT_BAD_INPUT, "only scales have blocks, so %s cannot be '%s'", array_names[role],
             text);
    } else {
        make_matrix(&self->op.arrays[role], type, role == C ? self->op.problem.m : 1,
                    self->op.problem.n, false);
    }
}

void job_from_shape(job *self, const invocation *given, const int64_t shape[3],
                    const tlm_type types[3]) {
    array *arrays = self->op.arrays;
    begin(self, given);
    for (array_role side = A; side <= B; side++) {
        bool packed = types[side] == TLM_E2M1X2, transposed = given->value[OPTION_TRANS_A + side];
        if (packed && shape[2] % 2)
            fail(EXIT_BAD_INPUT, "e2m1x2 needs an even K");
        int64_t k = packed ? shape[2] / 2 : shape[2];
        make_matrix(&arrays[side], types[side], side == A ? shape[0] : k, side == A ? k : shape[1],
                    packed ? side == B : transposed);
    }
    shape_result(self, types[2]);
    if (self->beta != 0)
        arrays[C] = arrays[D];
    for (array_role role = SCALE_A; role <= BIAS; role++)
        if (option_for(given, role))
            describe_role(self, given, role);
    describe(self, given);
}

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
