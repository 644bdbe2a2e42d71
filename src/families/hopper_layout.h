/* The wgmma kernel's needs: which kernel a tiling takes, and its shared memory. */
#ifndef TLMI_HOPPER_LAYOUT_H
#define TLMI_HOPPER_LAYOUT_H

#include "families/hopper.h"

enum {
    HOPPER_WIDEST_PROMOTED = 192, /* a total and a partial sum must both fit in registers */
    HOPPER_MOST_GATHERED = 8,     /* parts of K, in one cluster */
    HOPPER_FEWEST_STAGES = 3
};

typedef enum {
    LOOP_PLAIN,    /* one chain of sums, or long ones */
    LOOP_PROMOTED, /* short sums, added to totals: fp8, block scales and f32_split */
    LOOP_WIDENING
} tlmi_hopper_loop;

/* All that the choice of a tiling depends on. Arrays go by side. */
typedef struct {
    const tlm_plan *plan;
    tlmi_hopper_loop loop;
    int left; /* the left operand's side, unless the tiling is turned */
    bool may_turn, splits /* through the workspace */, has_long_promotion;
    bool gates;                    /* half of a tile's columns are of B, and half of `up` */
    bool along_k[2], straddles[2]; /* as it is loaded: the pitch is no multiple of a cache line */
    int operand_bytes, d_bytes, weight_bits;
    /* Of the scales that go through shared memory: the values that each covers, or 0; the axis
     * along which it does so; and its size. */
    int factor_length, factor_axis, factor_bytes;
    int64_t parts, part_length;
} tlmi_hopper_product;

/* Without `sees_memory`, it is blind to alignments, pitches and D's strides. */
tlmi_hopper_product tlmi_hopper_describe(const tlm_plan *plan, bool sees_memory);

/* The right operand's lines that share a scale which changes along K, or 0 if it has none. */
static inline int64_t tlmi_hopper_columns_of_scale(const tlmi_hopper_product *self) {
    const tlmi_view *scale = &self->plan->problem.view[VIEW_SCALE_A + !self->left];
    if (self->plan->arithmetic.scaling[!self->left] != SCALING_SEGMENT)
        return 0;
    return scale->stride[OUTER] ? scale->block[OUTER] : 0;
}

static inline bool tlmi_hopper_widens_segments(const tlmi_hopper_product *self) {
    return self->loop == LOOP_WIDENING &&
           self->plan->arithmetic.scaling[self->left] == SCALING_SEGMENT;
}

/* Whether the blocks of a cluster can add up parts of K; and whether D is small enough for that to
 * pay. */
bool tlmi_hopper_can_gather(const tlm_plan *plan);
bool tlmi_hopper_should_gather(const tlm_plan *plan);

/* The parts' totals of a wider tile take the place of its stages, which costs a barrier. */
enum { HOPPER_WIDEST_GATHERED_APART = 192 };

/* Wider kernels have no registers left for adding parts. */
static inline int tlmi_hopper_widest_gathered(const tlmi_hopper_product *self) {
    return self->has_long_promotion ? 128
           : self->loop == LOOP_WIDENING && !self->plan->problem.view[VIEW_C].type
               ? 256
               : HOPPER_WIDEST_GATHERED_APART;
}

/* A kernel has the widths from `narrowest` to `widest`, in steps. */
typedef struct {
    int narrowest, widest, step, slices;
    int pieces; /* instructions across a tile */
} tlmi_hopper_kernel;

tlmi_hopper_kernel tlmi_hopper_kernel_for(const tlmi_hopper_product *self, tlmi_tiling tiling);

typedef struct {
    int lines[2]; /* that a slice loads of the left and the right operand */
    int factor_bytes, stage_bytes, other_bytes, stages;
} tlmi_hopper_memory;

tlmi_hopper_memory tlmi_hopper_memory_for(const tlmi_hopper_product *self, tlmi_tiling tiling,
                                          tlmi_hopper_kernel kernel);

static inline int tlmi_hopper_cluster_size(const tlmi_hopper_product *self, tlmi_tiling tiling) {
    return tlmi_cluster_extent(tiling, 0) * tlmi_cluster_extent(tiling, 1) *
           (self->splits ? 1 : (int)self->parts);
}

/* The clusters' worth of tiles along the rows (LEFT) or columns of one product. For groups of rows,
 * it is a guess. */
int64_t tlmi_hopper_items(const tlmi_hopper_product *self, tlmi_tiling tiling, int axis);

/* The products in a launch. Parts that pass through the workspace count as such. */
static inline int64_t tlmi_hopper_products(const tlmi_hopper_product *self) {
    const tlmi_problem *problem = &self->plan->problem;
    const int64_t batches = max64(problem->batch_extent[0], 1) * max64(problem->batch_extent[1], 1);
    return (problem->grouping ? 1 : batches) * (self->splits ? self->parts : 1);
}

/* The clusters of this size that run at once. */
int tlmi_hopper_resident(const tlmi_target *target, int size);

#endif
