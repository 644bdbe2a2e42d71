/* A job's arrays: from files, or from a shape and types. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "files.h"
#include "job.h"

static bool is_scale(array_role role) {
    return role == SCALE_A || role == SCALE_B;
}

static const char *option_for(const invocation *given, array_role role) {
    return given->value[OPTION_SCALE_A + (role - SCALE_A)];
}

/* Of an operand, or of its scales. */
static bool is_transposed(const invocation *given, array_role role) {
    return role < C && given->value[OPTION_TRANS_A + role % 2];
}

/* The frontend's message, in the command's words. */
static _Noreturn void reject(const job *self) {
    const char *message = self->op.message;
    fail(EXIT_BAD_INPUT, "%s%s", message,
         strstr(message, "if it were transposed") ? " (see --trans-b)"
         : strstr(message, "block_a")             ? " (see --block-a)"
         : strstr(message, "block_b")             ? " (see --block-b)"
         : strstr(message, "without beta")        ? " (see --beta)"
                                                  : "");
}

static void begin(job *self, const invocation *given) {
    tlm_type factors[3];
    memset(self, 0, sizeof *self);
    self->policy = option_policy(given);
    self->alpha = option_real(given, OPTION_ALPHA, 1);
    self->beta = option_real(given, OPTION_BETA, 0);
    option_factor_types(given, factors);
    self->named[SCALE_A] = factors[A];
    self->named[SCALE_B] = factors[B];
    self->named[BIAS] = factors[2];
    if (factors[A] && !option_for(given, SCALE_A) && !option_for(given, SCALE_B))
        fail(EXIT_BAD_INPUT, "--scale-type needs --scale-a or --scale-b");
    if (factors[2] && !option_for(given, BIAS))
        fail(EXIT_BAD_INPUT, "--bias-type needs --bias");
}

/* NumPy saves no other type of two bytes untyped than bf16, and C has D's type. */
static expectation expect(const job *self, const invocation *given, array_role role) {
    expectation expected = {.option = is_scale(role) ? "--scale-type"
                                      : role == BIAS ? "--bias-type"
                                                     : "--types",
                            .named = self->named[role],
                            .ends_with_k = role <= B && is_transposed(given, role) == (role == B)};
    const tlm_type d = self->op.arrays[D].type;
    if (role <= B)
        return expected;
    expected.untyped[1] = is_scale(role) ? TLM_E8M0 : TLM_TYPE_NONE;
    expected.untyped[2] = TLM_BF16;
    expected.in_integers[2] = self->in_integers;
    if (role == C && self->named[D] && tlm_type_bits(d) == 16)
        expected.in_integers[2] = d;
    if (role == C && tlm_type_bits(d) == 8)
        expected.untyped[1] = expected.in_integers[1] = d;
    return expected;
}

/* Untyped bytes may be e8m0 or an fp8 type. Only OCP MX's layout says which. */
static void check_scale_type(const job *self, array_role role, const char *specification,
                             contents holds) {
    const array *scales = &self->op.arrays[role];
    const tlm_problem *problem = &self->op.problem;
    if (scales->type == TLM_U8 && !self->named[role])
        fail(EXIT_BAD_INPUT,
             "%s holds u8; if these are the codes of MX scales, say so with --scale-type e8m0",
             specification);
    if (holds != HOLDS_UNTYPED || scales->type != TLM_E8M0 || self->named[role])
        return;
    const bool of_b = role == SCALE_B;
    if (scales->rank < 2 || problem->k < 32 ||
        scales->shape[scales->rank - 1 - of_b] != operation_block_count(problem->k, 32) ||
        scales->shape[scales->rank - 2 + of_b] != (of_b ? problem->n : problem->m))
        fail(EXIT_BAD_INPUT,
             "%s holds bytes without a type, and not one for each 32 values of K, as MX scales "
             "are; if they are e8m0, say so with --scale-type e8m0",
             specification);
}

static void read_role(job *self, const invocation *given, array_role role,
                      const char *specification) {
    array *result = &self->op.arrays[role];
    double number;
    if (is_scale(role) && parse_real(specification, &number) && access(specification, F_OK)) {
        *result = (array){.type = TLM_F64, .data = allocate(sizeof number)};
        memcpy(result->data, &number, sizeof number);
        return;
    }
    const expectation expected = expect(self, given, role);
    const contents holds = read_array(specification, &expected, result);
    if (is_transposed(given, role))
        array_transpose(result);
    if (is_scale(role))
        check_scale_type(self, role, specification, holds);
    if (role <= B && holds == HOLDS_INTEGERS && tlm_type_bits(result->type) == 16)
        self->in_integers =
            !self->in_integers || self->in_integers == result->type ? result->type : TLM_TYPE_NONE;
}

static void shape_result(job *self) {
    if (!operation_shape(&self->op))
        reject(self);
    self->op.arrays[D] = self->op.result;
}

/* The scales must be there. */
static void type_result(job *self, tlm_type named) {
    self->op.arrays[D].type = named ? named : operation_result_type(&self->op, self->alpha);
}

/* "row", "column", "tensor" or "RxC", for the operand as it is multiplied. */
static void state_block(job *self, array_role side, const char *text) {
    int64_t *block = self->op.blocks[side];
    block[0] = !strcasecmp(text, "row");
    block[1] = !strcasecmp(text, "column");
    if (!block[0] && !block[1] && strcasecmp(text, "tensor") != 0 && !parse_sizes(text, 2, block))
        fail(EXIT_BAD_INPUT, "a scale's block is tensor, row, column or ROWSxCOLUMNS, not '%s'",
             text);
    self->op.stated_blocks[side] = true;
}

static void describe(job *self, const invocation *given) {
    for (array_role side = A; side <= B; side++)
        if (given->value[OPTION_BLOCK_A + side])
            state_block(self, side, given->value[OPTION_BLOCK_A + side]);
    for (array_role role = SCALE_A; role <= BIAS; role++) {
        void *wide = self->op.arrays[role].data;
        if (!wide || !operation_wants_f32(&self->op, role))
            continue;
        if (!operation_round_to_f32(&self->op, role,
                                    allocate(array_bytes(&self->op.arrays[role]) / 2)))
            reject(self);
        free(wide);
    }
    if (!operation_describe(&self->op))
        reject(self);
    if (given->value[OPTION_ACTIVATION])
        must(tlm_activation_parse(given->value[OPTION_ACTIVATION], &self->op.problem.activation));
}

void job_check_c(job *self, const invocation *given) {
    if (!operation_check_c(&self->op, given->value[OPTION_BETA]))
        reject(self);
}

static void read_options(job *self, const invocation *given, array_role first, array_role last) {
    for (array_role role = first; role <= last; role++)
        if (option_for(given, role))
            read_role(self, given, role, option_for(given, role));
}

void job_from_files(job *self, const invocation *given, const char *result) {
    tlm_type types[3];
    begin(self, given);
    option_types(given, types);
    if (self->beta != 0 && !given->value[OPTION_C])
        fail(EXIT_BAD_INPUT, "--beta needs --c FILE");
    progress_begin("reading");
    self->named[D] = types[2];
    for (array_role side = A; side <= B; side++) {
        self->named[side] = types[side];
        read_role(self, given, side, given->files[side]);
    }
    shape_result(self);
    read_options(self, given, SCALE_A, SCALE_B);
    type_result(self, types[2]);
    if (result)
        read_role(self, given, D, result);
    read_options(self, given, C, BIAS);
    job_check_c(self, given);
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

/* `block` is what followed the type, or null. */
static void make_scales(job *self, const invocation *given, array_role side, tlm_type type,
                        const char *block) {
    const tlm_problem *problem = &self->op.problem;
    const char *stated = given->value[OPTION_BLOCK_A + side];
    if (block && stated)
        fail(EXIT_BAD_INPUT, "%s has two blocks, '%s' and '%s'; give one",
             array_names[SCALE_A + side], block, stated);
    const char *usual = type != TLM_E8M0 ? "tensor" : side == A ? "1x32" : "32x1";
    state_block(self, side, block ? block : stated ? stated : usual);
    const int64_t *sizes = self->op.blocks[side];
    make_matrix(&self->op.arrays[SCALE_A + side], type,
                operation_block_count(side == A ? problem->m : problem->k, sizes[0]),
                operation_block_count(side == A ? problem->k : problem->n, sizes[1]), side == B);
}

/* The option is empty, or a type with a block for scales, or else what read_role takes. */
static void describe_role(job *self, const invocation *given, array_role role) {
    const char *text = option_for(given, role), *colon = text ? strchr(text, ':') : NULL;
    if (!text)
        return;
    char name[32];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(text, ":"), text);
    tlm_type type = role == C           ? self->op.arrays[D].type
                    : self->named[role] ? self->named[role]
                                        : TLM_F32;
    if (*text && tlm_type_parse(name, &type) != TLM_OK)
        read_role(self, given, role, text);
    else if (self->named[role] && type != self->named[role])
        fail(EXIT_BAD_INPUT, "%s has two types, %s and %s; give one", array_names[role], name,
             tlm_type_name(self->named[role]));
    else if (is_scale(role))
        make_scales(self, given, role - SCALE_A, type, colon ? colon + 1 : NULL);
    else if (colon)
        fail(EXIT_BAD_INPUT, "only scales have blocks, so %s cannot be '%s'", array_names[role],
             text);
    else
        make_matrix(&self->op.arrays[role], type, role == C ? self->op.problem.m : 1,
                    self->op.problem.n, false);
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
    shape_result(self);
    describe_role(self, given, SCALE_A);
    describe_role(self, given, SCALE_B);
    type_result(self, types[2]);
    if (self->beta != 0)
        arrays[C] = arrays[D];
    describe_role(self, given, C);
    describe_role(self, given, BIAS);
    describe(self, given);
}
