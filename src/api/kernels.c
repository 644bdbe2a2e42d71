/* Prepare and run. */
#include <stdlib.h>
#include <string.h>

#include "api/context.h"
#include "base/watch.h"
#include "gpu/conversion.h"
#include "plan/quantized_a.h"
#include "problem/packed.h"

enum { BRIEF_CYCLES = 100000 };

static tlm_status load_quantizer(const tlm_kernel *kernel) {
    tlmi_scaled from, to;
    tlmi_variant variant;
    const tlmi_module *module;
    tlmi_a_to_quantize(&kernel->plan, &(tlmi_call){0}, 0, &from, &to);
    if (!tlmi_gpu_converts(&to))
        return FAIL(TLM_REFUSED, "on a GPU, quantize_a takes at most %d values of A at a time",
                    GPU_MOST_CONVERTED);
    tlmi_conversion_variant(&kernel->gpu->target, &from, &to, false, &variant);
    return tlmi_gpu_load(kernel->gpu, &variant, &module);
}

static tlm_status prepare_on_gpu(tlm_kernel *kernel) {
    const tlmi_gpu_schedule *schedule = &kernel->plan.schedule.gpu;
    kernel->workspace = tlmi_workspace_bytes(&kernel->plan.schedule.passes);
    if (tlmi_is_empty(&kernel->plan.problem))
        return TLM_OK;
    int before;
    TRY(tlmi_gpu_enter(kernel->gpu, &before));
    tlm_status status = tlmi_gpu_load(kernel->gpu, &schedule->variant, &kernel->module);
    if (status == TLM_OK && tlmi_quantizes_first(&kernel->plan))
        status = load_quantizer(kernel);
    tlmi_gpu_leave(kernel->gpu, before);
    return status;
}

tlm_status tlmi_prepare(tlm_context *context, const tlmi_device *device, tlm_kernel *kernel) {
    const tlmi_target *planned = &kernel->plan.target;
    if (device->gpu ? strcmp(planned->name, device->target.name) != 0 : !tlmi_host_runs(planned))
        return FAIL(TLM_REFUSED, "the plan is for %s, but the device is %s", planned->name,
                    device->target.name);
    kernel->context = context;
    kernel->gpu = device->gpu;
    kernel->module = NULL;
    kernel->ordinal = device->ordinal;
    kernel->is_brief = false;
    if (device->gpu)
        return prepare_on_gpu(kernel);
    const tlmi_cpu_partition *partition = &kernel->cpu.partition;
    tlmi_cpu_prepare(&kernel->plan, context->threads, &kernel->cpu);
    kernel->workspace = tlmi_cpu_workspace(&kernel->plan, partition);
    kernel->is_brief = partition->threads == 1 && partition->cycles > 0 &&
                       partition->cycles < BRIEF_CYCLES &&
                       (kernel->workspace <= STACK_BYTES || kernel->cpu.thin.is_one_block) &&
                       tlmi_make_screen(&kernel->plan, &kernel->screen);
    return TLM_OK;
}

/* What tlm_matmul gets as it goes, a prepared kernel must have beforehand. */
static tlm_status reserve_on_cpu(const tlm_kernel *kernel) {
    tlm_context *context = kernel->context;
    tlmi_arena *arena;
    TRY(tlmi_borrow_arena(context, kernel->workspace, true, &arena));
    tlmi_return_arena(context, arena);
    if (!context->options.parallel_for)
        tlmi_pool_reserve(&context->pool, kernel->cpu.partition.threads);
    return TLM_OK;
}

tlm_status tlm_prepare(tlm_context *context, const char *device, const tlm_plan *plan,
                       tlm_kernel **kernel) {
    REQUIRE(kernel);
    *kernel = NULL;
    REQUIRE(plan);
    tlmi_device found;
    context = tlmi_context(context);
    TRY(tlmi_find_device(context, device, &found));
    tlm_kernel *made = malloc(sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    memcpy(&made->plan, plan, sizeof *plan);
    uint64_t mode = tlmi_enter_float_mode();
    tlm_status status = tlmi_prepare(context, &found, made);
    tlmi_leave_float_mode(mode);
    if (status == TLM_OK && !found.gpu)
        status = reserve_on_cpu(made);
    if (status == TLM_OK)
        *kernel = made;
    else
        free(made);
    return status;
}

void tlm_kernel_destroy(tlm_kernel *kernel) {
    free(kernel);
}

size_t tlm_kernel_workspace(const tlm_kernel *kernel) {
    return kernel ? kernel->workspace : 0;
}

__attribute__((noinline)) static void run_on_stack(const tlm_kernel *kernel, const tlmi_call *call,
                                                   const tlmi_workers *workers) {
    char workspace[STACK_BYTES];
    tlmi_cpu_run(&kernel->plan, &kernel->cpu, call, workspace, workers);
}

static tlm_status run_on_cpu(const tlm_kernel *kernel, const tlmi_call *call, bool may_allocate) {
    tlmi_workers workers = tlmi_workers_of(kernel->context);
    tlmi_arena *arena = NULL;
    if (!call->workspace && kernel->workspace <= STACK_BYTES) {
        run_on_stack(kernel, call, &workers);
        return TLM_OK;
    }
    if (!call->workspace)
        TRY(tlmi_borrow_arena(kernel->context, kernel->workspace, may_allocate, &arena));
    tlmi_cpu_run(&kernel->plan, &kernel->cpu, call, arena ? arena->memory : call->workspace,
                 &workers);
    if (arena)
        tlmi_return_arena(kernel->context, arena);
    return TLM_OK;
}

static tlm_status run_on_gpu(const tlm_kernel *kernel, tlmi_call *call, bool may_allocate) {
    tlmi_gpu *gpu = kernel->gpu;
    bool borrows = kernel->workspace && call->k && !call->workspace;
    int before;
    if (borrows && !may_allocate)
        return FAIL(TLM_INVALID, "this kernel needs a workspace of %zu bytes", kernel->workspace);
    TRY(tlmi_gpu_enter(gpu, &before));
    tlm_status status =
        borrows ? tlmi_gpu_borrow(gpu, call->stream, kernel->workspace, &call->workspace) : TLM_OK;
    if (status == TLM_OK) {
        status = tlmi_gpu_run(gpu, kernel->module, &kernel->plan, call);
        if (borrows)
            tlmi_gpu_give_back(gpu, call->stream, call->workspace);
    }
    tlmi_gpu_leave(gpu, before);
    return status;
}

static tlm_status check_device(const tlm_kernel *kernel, const tlm_packed *packed) {
    bool is_there = kernel->gpu ? packed->on_gpu && packed->family == kernel->plan.target.family &&
                                      packed->ordinal == kernel->ordinal
                                : !packed->on_gpu;
    return is_there ? TLM_OK
                    : FAIL(TLM_REFUSED, "B was packed for %s, and this kernel runs elsewhere",
                           packed->device);
}

static tlm_status ask_for_workspace(const tlm_kernel *kernel, const tlm_arguments *arguments,
                                    tlmi_call *call) {
    tlm_arguments given;
    TRY(tlmi_import("the arguments", &given, sizeof given, arguments));
    if (given.allocate_workspace &&
        !(call->workspace = given.allocate_workspace(given.user, kernel->workspace)))
        return FAIL(TLM_NO_MEMORY, "the caller's allocator has no workspace of %zu bytes",
                    kernel->workspace);
    return TLM_OK;
}

static tlm_status run_any(const tlm_kernel *kernel, const tlm_arguments *arguments,
                          bool may_allocate) {
    tlmi_call call;
    TRY(tlmi_call_settle(&kernel->plan, arguments, CALL_RUNS, &call));
    if (tlmi_is_empty(&kernel->plan.problem))
        return TLM_OK;
    if (kernel->plan.problem.packed && call.k)
        TRY(check_device(kernel, arguments->packed_b));
    if (kernel->plan.problem.packed && call.up)
        TRY(check_device(kernel, arguments->packed_up));
    if (call.workspace && call.workspace_size < kernel->workspace)
        return FAIL(TLM_INVALID, "the workspace has %zu bytes, and this kernel needs %zu",
                    call.workspace_size, kernel->workspace);
    if (kernel->gpu && may_allocate && kernel->workspace && call.k && !call.workspace)
        TRY(ask_for_workspace(kernel, arguments, &call));
    return kernel->gpu ? run_on_gpu(kernel, &call, may_allocate)
                       : run_on_cpu(kernel, &call, may_allocate);
}

static tlm_status run_watched(const tlm_kernel *kernel, const tlm_arguments *given,
                              bool may_allocate) {
    tlmi_watch watch;
    tlmi_watch_begin(&watch, given);
    return tlmi_watch_end(&watch, run_any(kernel, given, may_allocate));
}

__attribute__((noinline)) static tlm_status
run_screened(const tlm_kernel *kernel, const tlm_arguments *arguments, bool may_allocate) {
    tlmi_call call = tlmi_screened_call(&kernel->plan, arguments);
    call.workspace = arguments->workspace;
    if (call.workspace || kernel->workspace > STACK_BYTES)
        return run_on_cpu(kernel, &call, may_allocate);
    run_on_stack(kernel, &call, NULL);
    return TLM_OK;
}

ALWAYS_INLINE bool is_screened(const tlm_kernel *kernel, const tlm_arguments *arguments) {
    return kernel->is_brief && tlmi_passes_screen(&kernel->plan, &kernel->screen, arguments) &&
           (!arguments->workspace || arguments->workspace_size >= kernel->workspace);
}

ALWAYS_INLINE tlm_status run_briefly(const tlm_kernel *kernel, const tlm_arguments *arguments,
                                     bool may_allocate) {
    if (tlmi_run_one_block(&kernel->plan, &kernel->cpu, arguments->a, tlmi_screened_b(arguments),
                           arguments->d))
        return TLM_OK;
    return run_screened(kernel, arguments, may_allocate);
}

/* Arguments of another size may still pass the screen, once they are imported. */
__attribute__((noinline)) static tlm_status
run_imported(const tlm_kernel *kernel, const tlm_arguments *arguments, bool may_allocate) {
    if (kernel->gpu)
        return run_any(kernel, arguments, may_allocate);
    tlm_arguments given;
    if (!arguments || arguments->size != sizeof given) {
        TRY(tlmi_import("the arguments", &given, sizeof given, arguments));
        arguments = &given;
        if (is_screened(kernel, arguments))
            return run_briefly(kernel, arguments, may_allocate);
    }
    return (kernel->is_brief ? run_any : run_watched)(kernel, arguments, may_allocate);
}

ALWAYS_INLINE tlm_status run(const tlm_kernel *kernel, const tlm_arguments *arguments,
                             bool may_allocate) {
    return is_screened(kernel, arguments) ? run_briefly(kernel, arguments, may_allocate)
                                          : run_imported(kernel, arguments, may_allocate);
}

tlm_status tlmi_run(const tlm_kernel *kernel, const tlm_arguments *arguments, bool may_allocate) {
    return run(kernel, arguments, may_allocate);
}

tlm_status tlm_run(const tlm_kernel *kernel, const tlm_arguments *arguments) {
    REQUIRE(kernel);
    uint64_t mode = tlmi_enter_float_mode();
    tlm_status status = run(kernel, arguments, false);
    tlmi_leave_float_mode(mode);
    return status;
}
