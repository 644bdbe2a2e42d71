/* A fixed_point product whose K is cut into shards. */
#include <inttypes.h>

#include "api/context.h"
#include "base/watch.h"
#include "cpu/fixed_shard.h"
#include "problem/features.h"
#include "problem/packed.h"

enum {
    SHARD_FEATURES = FEATURE_C | FEATURE_BIAS | FEATURE_ACTIVATION | FEATURE_SCALES |
                     FEATURE_BLOCK_SCALES | FEATURE_PACKED_B | FEATURE_ENCODED_B
};

typedef struct {
    tlm_problem problem;
    tlm_arguments arguments;
    tlm_shard shard;
    tlm_kernel kernel;
    tlmi_call call;
} request;

/* A shard may lie within one block of scales, so the whole K says where those are applied. */
static void place_scales(request *self) {
    tlm_plan *plan = &self->kernel.plan;
    for (int side = 0; side < 2; side++) {
        const tlm_scale *scale = (side ? self->problem.b : self->problem.a)->scale;
        const int64_t block = !scale ? 0 : side ? scale->block_rows : scale->block_columns;
        if (block && block < self->shard.whole_k)
            plan->arithmetic.scaling[side] = SCALING_OPERAND;
    }
    tlmi_choose_steps(&plan->problem, &plan->arithmetic);
}

static tlm_status make_plan(request *self, const tlm_policy *given) {
    tlmi_problem problem;
    tlm_policy policy;
    TRY(tlmi_problem_import(&self->problem, &problem));
    TRY(tlmi_policy_import(given, &policy));
    if (!policy.fixed_point)
        return FAIL(TLM_INVALID, "a shard's sums are exact only under fixed_point=on");
    if (self->problem.batch_rank || !tlmi_has_only(&problem, SHARD_FEATURES))
        return FAIL(TLM_REFUSED, "a shard is one product of two matrices, without batches");
    if (tlmi_is_integer(problem.view[VIEW_A].type) && tlmi_is_integer(problem.view[VIEW_B].type))
        return FAIL(TLM_REFUSED,
                    "two integer operands need no fixed point: add up the shards' products in i32");
    if (self->shard.whole_k < problem.k || self->shard.whole_k > FIXED_LONGEST_K)
        return FAIL(TLM_INVALID,
                    "whole_k is %" PRId64 ", but must lie between this shard's K of %" PRId64
                    " and 2^32",
                    self->shard.whole_k, problem.k);
    TRY(tlmi_plan_make(&problem, &policy, tlmi_host(), &self->kernel.plan));
    place_scales(self);
    return TLM_OK;
}

/* A shard with no values of its own still applies alpha and the scales to the others' sums. */
static tlm_status settle_empty_shard(request *self) {
    const tlm_arguments *given = &self->arguments;
    const tlmi_arithmetic *arithmetic = &self->kernel.plan.arithmetic;
    tlmi_call *call = &self->call;
    call->k = self->shard.whole_k;
    call->data[VIEW_A] = call->d; /* never read: it tells the epilogue that there was a product */
    call->alpha = tlmi_round(arithmetic->factor, given->alpha);
    call->data[VIEW_SCALE_A] = given->scale_a;
    call->data[VIEW_SCALE_B] = given->scale_b;
    for (int side = 0; side < 2; side++)
        if (arithmetic->scaling[side] == SCALING_EPILOGUE && !call->data[VIEW_SCALE_A + side])
            return FAIL(TLM_INVALID, "the pointer to %s is null",
                        tlmi_view_names[VIEW_SCALE_A + side]);
    return TLM_OK;
}

static tlm_status settle(request *self, tlmi_shard_stage stage) {
    tlm_plan plan = self->kernel.plan;
    tlm_arguments given = self->arguments;
    if (stage != SHARD_FINISH) {
        plan.problem.view[VIEW_D].type = plan.problem.view[VIEW_BIAS].type = TLM_TYPE_NONE;
        given.d = NULL;
        given.bias = NULL;
        given.beta = 0;
    }
    TRY(tlmi_call_settle(&plan, &given, CALL_RUNS, &self->call));
    if (given.packed_b && given.packed_b->on_gpu)
        return FAIL(TLM_REFUSED, "B was packed for %s, and a shard is in host memory",
                    given.packed_b->device);
    return stage == SHARD_FINISH && !plan.problem.k && self->shard.whole_k && given.alpha != 0 &&
                   !tlmi_is_empty(&plan.problem)
               ? settle_empty_shard(self)
               : TLM_OK;
}

/* Checks what the earlier stages left, and counts the planes. */
static tlm_status check_lines(const request *self, tlmi_shard_stage stage, int64_t *planes) {
    const tlm_shard *shard = &self->shard;
    const int64_t lines = self->problem.m + self->problem.n;
    bool has_special = false;
    REQUIRE(shard->exponents);
    if (stage >= SHARD_SQUARES)
        REQUIRE(shard->squares);
    if (stage >= SHARD_SUMS)
        REQUIRE(shard->sums);
    for (int64_t i = 0; stage >= SHARD_SQUARES && i < lines; i++) {
        if (shard->exponents[i] < FIXED_LEAST_EXPONENT || shard->exponents[i] > 1024 ||
            (uint64_t)shard->exponents[lines + i] > 1)
            return FAIL(TLM_INVALID,
                        "line %" PRId64 " has no valid exponent: take the shards' maximum", i);
        if (stage >= SHARD_SHIFTS && (uint64_t)shard->squares[i] > (uint64_t)shard->whole_k
                                                                       << 2 * FIXED_NORM_BITS)
            return FAIL(TLM_INVALID,
                        "line %" PRId64 " has squares that no %" PRId64 " values add up to", i,
                        shard->whole_k);
        has_special |= shard->exponents[lines + i];
    }
    *planes = tlmi_sum_planes(&self->kernel.plan) + has_special;
    if (stage >= SHARD_SUMS && shard->planes != *planes)
        return FAIL(TLM_INVALID,
                    "the sums have %" PRId64 " planes, and this product needs %" PRId64,
                    shard->planes, *planes);
    return TLM_OK;
}

static void write_shifts(const request *self) {
    const tlm_shard *shard = &self->shard;
    for (int64_t i = 0; shard->shifts && i < self->problem.m + self->problem.n; i++)
        shard->shifts[i] =
            shard->squares[i]
                ? tlmi_fixed_shift(self->kernel.plan.arithmetic.fixed_bits,
                                   (int)shard->exponents[i], (uint64_t)shard->squares[i])
                : 0;
}

/* An empty D has lines that meet nothing. They count as zeros. */
static void clear_lines(const request *self, tlmi_shard_stage stage) {
    const int64_t lines = self->problem.m + self->problem.n;
    for (int64_t i = 0; stage <= SHARD_SQUARES && i < lines; i++)
        if (stage == SHARD_SQUARES) {
            self->shard.squares[i] = 0;
        } else {
            self->shard.exponents[i] = FIXED_LEAST_EXPONENT;
            self->shard.exponents[lines + i] = 0;
        }
}

static tlm_status run(tlm_context *context, request *self, tlmi_shard_stage stage) {
    tlm_kernel *kernel = &self->kernel;
    const tlmi_workers workers = tlmi_workers_of(context);
    tlmi_arena *arena;
    tlmi_watch watch;
    TRY(tlmi_prepare(context, &(tlmi_device){.target = kernel->plan.target}, kernel));
    TRY(tlmi_borrow_arena(context, kernel->workspace, true, &arena));
    tlmi_watch_begin(&watch, &self->arguments);
    const tlmi_cpu_job job = {
        &kernel->plan, &kernel->cpu, &self->call, NULL, align_up(arena->memory, LINE_BYTES),
        &workers};
    const bool fits = tlmi_run_shard(&job, stage, &self->shard);
    tlmi_return_arena(context, arena);
    return tlmi_watch_end(&watch, fits ? TLM_OK
                                       : FAIL(TLM_INVALID,
                                              "a line of this shard exceeds its exponent or its "
                                              "squares: reduce those over all the shards"));
}

static tlm_status take_stage(tlm_context *context, const tlm_problem *problem,
                             const tlm_policy *policy, const tlm_arguments *arguments,
                             tlm_shard *shard, tlmi_shard_stage stage) {
    request self;
    int64_t planes;
    TRY(tlmi_import("the problem", &self.problem, sizeof self.problem, problem));
    TRY(tlmi_import("the arguments", &self.arguments, sizeof self.arguments, arguments));
    TRY(tlmi_import("the shard", &self.shard, sizeof self.shard, shard));
    TRY(make_plan(&self, policy));
    TRY(check_lines(&self, stage, &planes));
    TRY(settle(&self, stage));
    if (stage == SHARD_SHIFTS) {
        write_shifts(&self);
        shard->planes = planes;
    } else if (tlmi_is_empty(&self.kernel.plan.problem)) {
        clear_lines(&self, stage);
    } else {
        TRY(run(tlmi_context(context), &self, stage));
    }
    return TLM_OK;
}

static tlm_status in_default_mode(tlm_context *context, const tlm_problem *problem,
                                  const tlm_policy *policy, const tlm_arguments *arguments,
                                  tlm_shard *shard, tlmi_shard_stage stage) {
    const uint64_t mode = tlmi_enter_float_mode();
    const tlm_status status = take_stage(context, problem, policy, arguments, shard, stage);
    tlmi_leave_float_mode(mode);
    return status;
}

tlm_status tlm_shard_exponents(tlm_context *context, const tlm_problem *problem,
                               const tlm_policy *policy, const tlm_arguments *arguments,
                               tlm_shard *shard) {
    return in_default_mode(context, problem, policy, arguments, shard, SHARD_EXPONENTS);
}

tlm_status tlm_shard_squares(tlm_context *context, const tlm_problem *problem,
                             const tlm_policy *policy, const tlm_arguments *arguments,
                             tlm_shard *shard) {
    return in_default_mode(context, problem, policy, arguments, shard, SHARD_SQUARES);
}

tlm_status tlm_shard_shifts(tlm_context *context, const tlm_problem *problem,
                            const tlm_policy *policy, const tlm_arguments *arguments,
                            tlm_shard *shard) {
    return in_default_mode(context, problem, policy, arguments, shard, SHARD_SHIFTS);
}

tlm_status tlm_shard_sums(tlm_context *context, const tlm_problem *problem,
                          const tlm_policy *policy, const tlm_arguments *arguments,
                          tlm_shard *shard) {
    return in_default_mode(context, problem, policy, arguments, shard, SHARD_SUMS);
}

tlm_status tlm_shard_finish(tlm_context *context, const tlm_problem *problem,
                            const tlm_policy *policy, const tlm_arguments *arguments,
                            tlm_shard *shard) {
    return in_default_mode(context, problem, policy, arguments, shard, SHARD_FINISH);
}
