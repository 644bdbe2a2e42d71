/* A kernel family: all that the planner, the emitter and the runtimes know of one kind of kernel.
 *
 * Planning has two stages. First each family offers the instructions that it can issue, and the
 * family with the best offer states the arithmetic. Under batch_invariant, that stage sees a
 * problem without a shape. Then a family schedules the arithmetic for the real shape. */
#ifndef TLMI_FAMILY_H
#define TLMI_FAMILY_H

#include "catalog/select.h"
#include "plan/plan.h"
#include "problem/features.h"

typedef enum {
    CLAIM_NONE,
    CLAIM_ISSUES,
    CLAIM_NO_USE /* it is of this family's kind, but would gain nothing, so explain omits it */
} tlmi_claim;

/* What cuTensorMapEncodeTiled takes, from the contiguous axis outward. */
typedef struct {
    tlmi_view_id id; /* A or B as the product loads it, or D */
    tlm_type type;
    uint64_t extent[4], stride_bytes[3];
    uint32_t box[4];
    int swizzle_bytes, promotion_bytes; /* a load brings that many into the second-level cache */
} tlmi_tensor_map;

enum { MAP_OF_D = 2, MAP_OF_UP };

struct tlmi_cpu_job;
struct tlmi_cpu_kernel;

/* A member that is marked optional may be null. */
typedef struct tlmi_kernel_family {
    const char *name;
    uint32_t architectures;
    uint32_t features, operand_types; /* it never meets a problem that has any other */

    /* ---- The arithmetic. Unused in a family that only follows another. ---- */

    tlmi_claim (*claims)(const tlmi_instruction *instruction, const tlmi_target *target);
    bool sums_planes; /* it serves f32_split, and scaled planes */
    bool quantizes_a; /* it serves quantize_a, and nothing else */
    /* Only in a family that serves fixed_point, which makes no offers: records the instruction
     * that it will use. It sees the real shape, since no choice of its own changes a bit. */
    tlm_status (*sums_fixed)(tlm_plan *plan);
    /* Optional. Whether it multiplies a side's e8m0 block scales into the operand, if that is
     * exact.
     */
    bool (*folds)(const tlm_plan *plan, int side);
    /* Optional. Whether it stands by an arithmetic that is complete but for the order of k. If not,
     * explain prints `objection`, unless that is null. */
    bool (*offers)(const tlm_plan *plan);
    const char *objection;
    /* Optional. Corrects the rate and the issues by which its offer is ranked. */
    void (*rank)(const tlm_plan *plan, tlmi_choice *offer);
    /* Optional. States the order of k, if that is not one chain. */
    void (*order)(tlm_plan *plan);

    /* ---- The schedule ---- */

    /* Optional. A family whose bits this one gives too, and when it should run in that one's place.
     */
    const struct tlmi_kernel_family *follows;
    bool (*takes_over)(const tlm_plan *plan);
    /* Optional, on a GPU. Whether it computes both of a gate's products in one pass. If not, it is
     * asked to schedule one of them. */
    bool (*fuses_gate)(const tlm_plan *plan);
    /* Fills a zeroed schedule, with its buffers and passes. `forced` is a tiling, or null. */
    tlm_status (*schedule)(tlm_plan *plan, const tlmi_tiling *forced);
    /* Optional. The tilings that it picks from, by index; false past the last. */
    bool (*tiling_at)(const tlm_plan *plan, int index, tlmi_tiling *tiling);
    /* Optional. The kernel's name, if that is not the family's. */
    const char *(*kernel_name)(const tlm_plan *plan);
    /* Describes the product's pass. Each sentence begins with a newline. */
    void (*explain)(const tlm_plan *plan, tlmi_text *text);

    /* ---- On a CPU ---- */

    /* Optional. Divides the work among threads. By default there is one, with no scratch memory. */
    tlmi_cpu_partition (*partition)(const tlm_plan *plan, int threads);
    /* Optional. Settles what else its runs would have to work out each time. */
    void (*prepare)(const tlm_plan *plan, struct tlmi_cpu_kernel *prepared);
    void (*run)(const struct tlmi_cpu_job *job, const tlmi_pass *pass);

    /* ---- On a GPU ---- */

    /* Prints its constants and files, after those that all kernels share. */
    void (*print_source)(const tlmi_variant *variant, tlmi_text *text);
    bool needs_own_architecture; /* sm_90a, rather than sm_90 */
    /* Needed if a pass has maps: LEFT, RIGHT, MAP_OF_D and MAP_OF_UP. */
    tlmi_tensor_map (*tensor_map)(const tlm_plan *plan, int which);
} tlmi_kernel_family;

enum { MOST_FAMILIES = 24 };

/* In order of preference. Null follows the last. */
extern const tlmi_kernel_family *const tlmi_families[MOST_FAMILIES + 1];

static inline const tlmi_kernel_family *tlmi_family_of(const tlm_plan *plan) {
    return tlmi_families[plan->schedule.family];
}

static inline const char *tlmi_kernel_name(const tlm_plan *plan) {
    const tlmi_kernel_family *family = tlmi_family_of(plan);
    return family->kernel_name ? family->kernel_name(plan) : family->name;
}

/* The tilings that the plan's family picks from, by index; false past the last. */
static inline bool tlmi_tiling_at(const tlm_plan *plan, int index, tlmi_tiling *tiling) {
    const tlmi_kernel_family *family = tlmi_family_of(plan);
    return family->tiling_at && family->tiling_at(plan, index, tiling);
}

/* For a family that memory limits, and that offers only where it beats every other. */
static inline void tlmi_rank_first(const tlm_plan *plan, tlmi_choice *offer) {
    (void)plan;
    offer->rate = INT16_MAX;
}

/* ---- choice.c ---- */

/* The first stage. Given the accumulator and the scales' stages, it adds the best offer's
 * instruction, operands, model and folds to the arithmetic, and records the family. */
tlm_status tlmi_choose_offer(tlm_plan *plan);

/* The second stage: records the family that will run the arithmetic. */
tlm_status tlmi_choose_runner(tlm_plan *plan);

/* Prints a line for each refusal of an instruction that is faster than `rate`. The plan is as
 * tlmi_choose_offer takes it. */
void tlmi_print_faster(const tlm_plan *plan, int rate, tlmi_text *text);

#endif
