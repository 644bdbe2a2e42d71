/* Plain products that fit the first-level cache. All that the loop nest would work out on each run
 * is settled once, and operands that are the kernel's words already are not copied. */
#ifndef TLMI_SMALL_H
#define TLMI_SMALL_H

#include "base/workers.h"
#include "cpu/isa.h"
#include "plan/plan.h"

/* A run that needs no more scratch memory than this keeps it on the stack. */
enum { STACK_BYTES = 60 << 10 };

/* How sums in scratch memory go to D. */
typedef struct {
    tlm_type sum, type;
    bool saturate;
    int64_t runs, length, pitch;
} tlmi_small_store;

typedef struct {
    tlmi_microkernel *multiply; /* null unless the plan is such a product */
    tlmi_small_kernel *lean;    /* takes its place, if not null */
    const tlmi_isa *isa;
    tlmi_word_kind word;
    tlmi_block block;       /* but for its pointers */
    tlmi_source sources[2]; /* likewise; left and right */
    tlmi_small_store store;
    int64_t bytes[3]; /* of an element of those two, and of D */
    bool widens, gathers, expands, stores;
    bool in_place; /* none of those, and one batch */
    int64_t stored_pitch, stored_lines;
    int64_t stored, right, sums; /* offsets in scratch memory */
    /* For A and B: their pointers' low bits, and the distances from them at which D overlaps. */
    uintptr_t misaligned[3], overlap_from[2], overlap_span[2];
} tlmi_small;

void tlmi_small_prepare(const tlm_plan *plan, tlmi_small *small);

/* Runs the product if alpha is 1, beta is 0 and the arguments are plainly right. Otherwise it does
 * nothing and returns false, and the general path runs them or finds the fault. The
 * arguments have their full size. Without workers, the batches run on this thread. */
bool tlmi_small_run(const tlm_plan *plan, const tlmi_small *small, const tlm_arguments *arguments,
                    const tlmi_workers *workers);

#endif
