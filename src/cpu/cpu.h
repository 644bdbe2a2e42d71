/* Runs plans on this machine's CPU. */
#ifndef TLMI_CPU_H
#define TLMI_CPU_H

#include "base/workers.h"
#include "plan/plan.h"

/* The best target that this CPU runs, with its own cache size. */
const tlmi_target *tlmi_host(void);
bool tlmi_host_runs(const tlmi_target *target);
void tlmi_host_name(char *name, size_t size);

/* The CPUs in the calling thread's affinity mask. */
int tlmi_host_threads(void);

static inline size_t tlmi_cpu_workspace(const tlmi_cpu_partition *partition) {
    return partition->bytes * (size_t)partition->threads + 64;
}

void tlmi_cpu_run(const tlm_plan *plan, const tlmi_cpu_partition *partition, const tlmi_call *call,
                  void *workspace, const tlmi_workers *workers);

#endif
