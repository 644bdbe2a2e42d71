/* A quick form of tlmi_call_settle, for products that take less time than it does. It passes only
 * arguments that are plainly right, with alpha 1 and beta 0. The rest go to tlmi_call_settle. */
#ifndef TLMI_SCREEN_H
#define TLMI_SCREEN_H

#include "plan/plan.h"
#include "problem/features.h"
#include "problem/packed.h"

typedef struct {
    uintptr_t misaligned[3];                    /* the low bits of the pointers to A, B and D */
    uintptr_t overlap_from[2], overlap_span[2]; /* the distances from A or B at which D meets it */
} tlmi_screen;

/* False if no arguments of this plan could pass. */
static inline bool tlmi_make_screen(const tlm_plan *plan, tlmi_screen *screen) {
    const tlmi_problem *problem = &plan->problem;
    if (!tlmi_has_only(problem, PLAIN_FEATURES) || tlmi_is_empty(problem) || !problem->k ||
        problem->grouping)
        return false;
    const tlmi_byte_range d = tlmi_bytes_reached(problem, VIEW_D);
    for (int side = 0; side < 2; side++) {
        const tlmi_byte_range own = tlmi_bytes_reached(problem, (tlmi_view_id)side);
        screen->misaligned[side] = (uintptr_t)problem->view[side].alignment - 1;
        screen->overlap_from[side] = (uintptr_t)(own.low - d.high);
        screen->overlap_span[side] = (uintptr_t)(own.high - own.low + d.high - d.low);
    }
    screen->misaligned[2] = (uintptr_t)problem->view[VIEW_D].alignment - 1;
    return true;
}

static inline bool tlmi_is_clear_of_d(const tlmi_screen *screen, int side, const void *operand,
                                      const void *d) {
    return operand && !((uintptr_t)operand & screen->misaligned[side]) &&
           (uintptr_t)d - (uintptr_t)operand - screen->overlap_from[side] >
               screen->overlap_span[side];
}

/* A packed B passes only if it is on the CPU. */
static inline bool tlmi_passes_screen(const tlm_plan *plan, const tlmi_screen *screen,
                                      const tlm_arguments *given) {
    if (!given || given->size != sizeof *given || given->alpha != 1 || given->beta != 0 ||
        given->bias || given->scale_a || given->scale_b || given->offsets || given->up ||
        given->scale_up || given->up_bias || given->packed_up)
        return false;
    const tlm_packed *packed = given->packed_b;
    const bool b_fits =
        packed ? !given->b && !packed->on_gpu && !packed->scales &&
                     tlmi_packed_fits(packed, &plan->problem)
               : !plan->problem.packed && tlmi_is_clear_of_d(screen, VIEW_B, given->b, given->d);
    return b_fits && tlmi_is_clear_of_d(screen, VIEW_A, given->a, given->d) && given->d &&
           !((uintptr_t)given->d & screen->misaligned[2]);
}

static inline const void *tlmi_screened_b(const tlm_arguments *given) {
    return given->packed_b ? given->packed_b->elements : given->b;
}

static inline tlmi_call tlmi_screened_call(const tlm_plan *plan, const tlm_arguments *given) {
    return (tlmi_call){
        .data = {[VIEW_A] = given->a, [VIEW_B] = tlmi_screened_b(given), [VIEW_D] = given->d},
        .d = given->d,
        .k = plan->problem.k,
        .alpha = 1,
        .stays_integer = plan->arithmetic.may_stay_integer};
}

#endif
