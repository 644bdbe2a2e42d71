/* A packed B, as plans know it. */
#ifndef TLMI_PACKED_H
#define TLMI_PACKED_H

#include "catalog/catalog.h"
#include "problem/problem.h"
#include "tilemma/catalog.h"

/* Rows start at multiples of 16 bytes in every type, as a GPU wants them. */
enum { PACKED_UNIT = 32 };

/* Its views describe rows along K. A GPU holds just those, and the CPU holds the elements in
 * panels (cpu/panels.h). */
struct tlm_packed {
    int64_t k, n;
    tlmi_view view, scale_view;
    void *elements, *scales;
    size_t bytes[2]; /* of those two */
    tlm_context *context;
    bool on_gpu;
    tlm_family family;
    int ordinal;
    char device[32];
    tlm_matrix matrix;
    tlm_scale scale;
};

/* Whether its elements are laid out as the problem's B. */
static inline bool tlmi_packed_fits(const tlm_packed *packed, const tlmi_problem *problem) {
    const tlmi_view *b = &problem->view[VIEW_B];
    return problem->packed && packed->k == problem->k && packed->n == problem->extent[1] &&
           packed->view.type == b->type && packed->view.stride[OUTER] == b->stride[OUTER] &&
           packed->view.stride[DEPTH] == b->stride[DEPTH];
}

/* On Hopper, what fixed_point measures of each row of wide floats follows the last row. */
static inline bool tlmi_packs_measures(uint32_t architecture, tlm_type type, bool has_scales,
                                       int64_t k, int64_t n) {
    return architecture == SM90 && (type == TLM_F32 || type == TLM_F16 || type == TLM_BF16) &&
           !has_scales && k && n && (double)n * (double)round_up(k, PACKED_UNIT) <= INT32_MAX;
}

/* Refuses unless the handle, and no other B, is just what the problem describes. */
tlm_status tlmi_check_packed(const tlmi_problem *problem, const tlm_arguments *arguments);

#endif
