/* What all of the CPU's families do to prepare a plan, and to share out its tasks. */
#include "cpu/cpu.h"
#include "plan/quantized_a.h"

void tlmi_cpu_prepare(const tlm_plan *plan, int threads, tlmi_cpu_kernel *prepared) {
    const tlmi_kernel_family *family = tlmi_family_of(plan);
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    prepared->partition =
        family->partition ? family->partition(plan, threads) : (tlmi_cpu_partition){.threads = 1};
    prepared->microkernel = tlmi_microkernel_of(plan);
    prepared->isa = tlmi_isa_of(prepared->microkernel);
    prepared->is_plain =
        tlmi_has_only(&plan->problem, PLAIN_FEATURES) && !arithmetic->part_length &&
        (arithmetic->may_stay_integer || arithmetic->epilogue == arithmetic->accumulator);
    prepared->thin.is_one_call = prepared->thin.is_one_block = false;
    if (family->prepare)
        family->prepare(plan, prepared);
}

void tlmi_share_tasks(const tlmi_cpu_job *job, int64_t count, tlmi_item *task, void *given) {
    if (!job->workers) {
        for (int64_t index = 0; index < count; index++)
            task(given, index, 0);
        return;
    }
    tlmi_workers team = *job->workers;
    team.threads = job->prepared->partition.threads;
    team.progress = NULL;
    tlmi_share(&team, count, task, given);
}

tlmi_call tlmi_cpu_quantize_a(const tlmi_cpu_job *job) {
    tlmi_call call = *job->call;
    tlmi_workers team = *job->workers;
    tlmi_scaled from, to;
    team.threads = job->prepared->partition.threads;
    team.progress = NULL;
    tlmi_point_at_quantized_a(job->plan, job->workspace, &call);
    for (int64_t batch = 0; batch < job->plan->problem.batches; batch++)
        if (tlmi_a_to_quantize(job->plan, &call, batch, &from, &to) &&
            !tlmi_quantize_in_vectors(job->prepared->isa, &from, &to, &team))
            tlmi_requantize(&from, &to, &team);
    return call;
}
