/* What the direct and dots families share: an estimate of their time, which picks between them and
 * says how each operand is read. */
#ifndef TLMI_FAMILIES_CPU_THIN_H
#define TLMI_FAMILIES_CPU_THIN_H

#include "families/cpu.h"

enum { RIGHT_BYTES = 192 << 10 }; /* of a block's right operand, which many rows meet */

static inline bool tlmi_has_tiles(const tlm_plan *plan) {
    return tlmi_microkernel_of(plan)->traits & TILES;
}

/* The kernel's words in all of K. */
static inline int64_t tlmi_words_of(const tlm_plan *plan) {
    return divide_up(plan->problem.k, tlmi_word_depth(tlmi_microkernel_of(plan)->word));
}

/* The columns of the right operand that a matrix unit's direct kernel holds at once. Sums that must
 * be turned on their way to D need short rows. */
static inline int64_t tlmi_held_columns(const tlm_plan *plan, int transposed) {
    enum { HELD_WORDS = 288 << 10, WIDEST = 1024, WIDEST_TURNED = 128 };
    return min64(HELD_WORDS / tlmi_words_of(plan) & -(2 * PANEL_COLUMNS),
                 plan->problem.view[VIEW_D].stride[!transposed] == 1 ? WIDEST : WIDEST_TURNED);
}

typedef struct {
    bool dots;
    int transposed;
    tlmi_copy copy[2];
    bool streams_left;
    double cycles; /* infinite if the kernel cannot serve */
} tlmi_thin_way;

/* The cheapest way for the dot kernel, or else the direct one. */
tlmi_thin_way tlmi_cheapest_way(const tlm_plan *plan, bool dots);

/* The same estimate, for the panels or gemv family that would otherwise run the plan. */
double tlmi_nest_cycles(const tlm_plan *plan);

/* Whether that kernel, which has as many lanes, would be faster than the plan's matrix unit. */
bool tlmi_prefers_vectors(const tlm_plan *plan, const tlmi_kernel_row *vectors);

/* Whether the direct family would take over the plan from the panels. */
bool tlmi_prefers_direct(const tlm_plan *plan);

#endif
