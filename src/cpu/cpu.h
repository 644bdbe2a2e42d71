/* Runs plans on this machine's CPU. */
#ifndef TLMI_CPU_H
#define TLMI_CPU_H

#include "base/workers.h"
#include "cpu/isa.h"
#include "pack/quantize.h"
#include "plan/family.h"

/* The best target that this CPU runs, with its own cache size. */
const tlmi_target *tlmi_host(void);
bool tlmi_host_runs(const tlmi_target *target);
void tlmi_host_name(char *name, size_t size);

/* How one operand of a thin kernel is copied into scratch memory. */
typedef struct {
    tlmi_copy how;
    bool in_panels; /* rather than in runs along K */
    const tlmi_isa *isa;
    const tlmi_kernel_row *kernel;
    tlmi_source whole;    /* all of one batch, without its address */
    int64_t batch_stride; /* of that */
    int64_t packed_pitch; /* of its panels, if it is packed; or 0 */
    tlmi_strides strides; /* of the copy */
    size_t words, stored; /* where the copy goes, and its elements before they widen */
    int64_t offset_bytes; /* of the copy, whose top bits are flipped; see tlmi_offsets_left */
} tlmi_copier;

enum { STACK_BYTES = 60 << 10 /* a run that needs no more workspace keeps it on the stack */ };

/* A plan, made ready for a number of threads. */
typedef struct tlmi_cpu_kernel {
    tlmi_cpu_partition partition;
    const tlmi_kernel_row *microkernel;
    const tlmi_isa *isa;
    bool is_plain; /* with alpha 1 and beta 0, the epilogue only stores */
    struct {
        tlmi_thin_kernel *multiply;
        tlmi_thin_block block; /* a whole one, with D's strides */
        tlmi_copier copier[2];
        bool writes_d;     /* a plain run needs no sums in scratch memory */
        bool is_one_block; /* a plain run is one call of the kernel, with copies on the stack */
        bool is_one_call;  /* and it needs nothing else */
    } thin;
} tlmi_cpu_kernel;

/* One run, as each of its passes sees it. */
typedef struct tlmi_cpu_job {
    const tlm_plan *plan;
    const tlmi_cpu_kernel *prepared;
    const tlmi_call *call;
    void *workspace;             /* for tlmi_buffer_address */
    char *scratch;               /* the partition's bytes for each thread in turn */
    const tlmi_workers *workers; /* may be null if the partition has one thread */
} tlmi_cpu_job;

void tlmi_cpu_prepare(const tlm_plan *plan, int threads, tlmi_cpu_kernel *prepared);

/* The plan's buffers, the threads' scratch memory, and the sums of any slices of K. */
static inline size_t tlmi_cpu_workspace(const tlm_plan *plan, const tlmi_cpu_partition *partition) {
    return tlmi_workspace_bytes(&plan->schedule.passes) +
           partition->bytes * (size_t)partition->threads + partition->slices.bytes + LINE_BYTES;
}

/* The first pass of a plan that has it. Returns the run as the later passes see it. */
tlmi_call tlmi_cpu_quantize_a(const tlmi_cpu_job *job);

ALWAYS_INLINE void tlmi_cpu_run(const tlm_plan *plan, const tlmi_cpu_kernel *prepared,
                                const tlmi_call *call, void *workspace,
                                const tlmi_workers *workers) {
    const tlmi_passes *passes = &plan->schedule.passes;
    char *scratch = align_up((char *)workspace + tlmi_workspace_bytes(passes), LINE_BYTES);
    tlmi_cpu_job job = {plan, prepared, call, workspace, scratch, workers};
    tlmi_call quantized;
    for (const tlmi_pass *pass = passes->at; pass < passes->at + passes->count; pass++) {
        if (!tlmi_pass_runs(pass, call->k != 0))
            continue;
        if (pass->kind == PASS_QUANTIZE) {
            quantized = tlmi_cpu_quantize_a(&job);
            job.call = &quantized;
        } else {
            tlmi_family_of(plan)->run(&job, pass);
        }
    }
}

bool tlmi_run_with_copies(const tlm_plan *plan, const tlmi_cpu_kernel *prepared, const char *left,
                          const char *right, char *d);

/* Does a run with alpha 1 and beta 0, if its family has made that one call of a kernel. Otherwise,
 * or if D has a NaN, it returns false, and the run is still to do. */
ALWAYS_INLINE bool tlmi_run_one_block(const tlm_plan *plan, const tlmi_cpu_kernel *prepared,
                                      const void *a, const void *b, void *d) {
    const int transposed = plan->schedule.transposed;
    const char *left = transposed ? b : a, *right = transposed ? a : b;
    if (prepared->thin.is_one_call)
        return !prepared->thin.multiply(&prepared->thin.block, left, right, d);
    return prepared->thin.is_one_block && tlmi_run_with_copies(plan, prepared, left, right, d);
}

/* Whether this run's D is just its sums, rounded. */
static inline bool tlmi_only_stores(const tlmi_cpu_job *job) {
    return job->prepared->is_plain && job->call->k && job->call->alpha == 1 &&
           !job->call->data[VIEW_C];
}

/* Whether the kernel's sums are f32 from pairs of bf16, and D is those rounded to bf16. The
 * instruction for that flushes subnormals, of which such sums have none. */
static inline bool tlmi_narrows_to_bf16(const tlm_plan *plan, const tlmi_kernel_row *kernel) {
    return kernel->word == WORD_BF16_PAIR && plan->problem.view[VIEW_D].type == TLM_BF16 &&
           !plan->arithmetic.promotion && !plan->arithmetic.saturate;
}

/* As tlmi_requantize, from encoded weights to plain values. */
void tlmi_dequantize_encoded(const tlmi_scaled *from, const tlmi_scaled *to,
                             const tlmi_workers *workers);

/* As tlmi_requantize, with the same bits. It serves f32, f16 and bf16 values, for blocks whose runs
 * in `to` are whole vectors or whole rows. Otherwise it does nothing, and returns false. */
bool tlmi_quantize_in_vectors(const tlmi_isa *isa, const tlmi_scaled *from, const tlmi_scaled *to,
                              const tlmi_workers *workers);

/* Shares the tasks among the partition's threads. */
void tlmi_share_tasks(const tlmi_cpu_job *job, int64_t count, tlmi_item *task, void *given);

/* Likewise, for tasks that are given the job. */
static inline void tlmi_run_tasks(const tlmi_cpu_job *job, int64_t count, tlmi_item *task) {
    tlmi_share_tasks(job, count, task, (void *)job);
}

/* The families' passes. */
void tlmi_run_panels(const tlmi_cpu_job *job, const tlmi_pass *pass);
void tlmi_run_gemv(const tlmi_cpu_job *job, const tlmi_pass *pass);
void tlmi_run_encoded(const tlmi_cpu_job *job, const tlmi_pass *pass);
void tlmi_prepare_thin(const tlm_plan *plan, tlmi_cpu_kernel *prepared);
void tlmi_run_thin(const tlmi_cpu_job *job, const tlmi_pass *pass);

#endif
