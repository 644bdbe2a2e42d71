/* The schedule: all that fixes the speed, and nothing that changes a bit.
 *
 * Kernels want D contiguous along their columns. If it is contiguous the other way they compute the
 * transposed product, so they speak of a left and a right operand rather than A and B. */
#ifndef TLMI_SCHEDULE_H
#define TLMI_SCHEDULE_H

#include "catalog/kernels.h"
#include "plan/schedule_cpu.h"

enum { LEFT = 0, RIGHT = 1 };

enum { GPU_BATCH_RANK = 2 }; /* batch axes that one launch covers */
enum { WORKSPACE_ALIGNMENT = 256 };

typedef struct {
    int32_t extent[2]; /* rows and columns of a block's tile */
    int32_t pairing;   /* 0, or 1 + the side whose tile two blocks of a cluster share */
} tlmi_tiling;

/* How the portable kernel loads an operand: a value at a time at any strides, or along a contiguous
 * axis; up to 16 bytes at a time; or that many straight into shared memory. */
typedef enum { ROUTE_STRIDED, ROUTE_ADJACENT, ROUTE_WIDE, ROUTE_ASYNC } tlmi_route;

/* An operand in the portable kernel's shared memory. kernels/portable_panel.cuh has the terms. */
typedef struct {
    tlm_type held;
    tlmi_route route;
    int32_t bits, along_k, loads_squares;
    int32_t pitch, grain;        /* in bytes */
    int32_t piece, stack, group; /* a patch's values and lines, and the patches side by side */
    int32_t scale_depth, scale_grain;
} tlmi_shared_panel;

typedef struct {
    int32_t wave, waves[2],
        issue[2]; /* lanes; waves down and across; one issue's rows and columns */
    int32_t stages, bank_bytes, band_padding;
    tlmi_shared_panel panel[2];
} tlmi_portable;

/* Everything that a kernel's source depends on, so equal bytes mean equal source. */
typedef struct {
    char architecture[16];
    tlm_family family;
    uint32_t generation; /* the target's bit in sets of architectures */
    int32_t kernel, instruction, transposed;
    int32_t tile[2], tile_depth, slices, instruction_width, threads;
    tlm_type stored[VIEW_COUNT], operand[2], loaded[2];
    int32_t converted[2], stored_along_k[2], loaded_along_k[2];
    int32_t promotion, splits, bulk_store, chunk_bytes;
    int32_t widens;       /* the left operand is loaded narrow, and widened in registers */
    int32_t starts_early; /* may be launched before the stream's previous kernel has ended */
    tlm_type accumulator, total, epilogue;
    int32_t activation, saturate, may_stay_integer;
    int32_t planes;
    int32_t fold[2], fold_shift[2];     /* a folded scale's block along K, or 0 */
    int32_t scale_block[2], segment[2]; /* a scale's block: across K, and along it if it changes */
    int32_t shared_bytes;               /* the most that any launch asks for */
    tlmi_portable portable;
} tlmi_variant;

typedef struct {
    tlmi_variant variant;
    tlmi_tiling tiling;
    tlmi_view loaded[2]; /* A and B as the main loop sees them, perhaps in the workspace */
    size_t workspace_offset[2], parts_offset, workspace_bytes;
    int32_t lines[2], stages, shared_bytes; /* as the kernel's Arguments has them */
    int64_t blocks;                         /* of the main kernel's grid */
    int32_t group; /* tiles are taken in bands of this many rows, to share the second-level cache */
} tlmi_gpu_schedule;

typedef struct {
    tlmi_kernel_id kernel;
    int transposed; /* the left operand is side `transposed`, and D's axis `transposed` is the rows
                     */
    union {
        tlmi_cpu_schedule cpu;
        tlmi_gpu_schedule gpu;
    };
} tlmi_schedule;

/* Whether D's strides ask for the transposed product. */
bool tlmi_prefers_transposed(const tlmi_problem *problem);

/* The tilings that the plan's kernel can take, by index; false past the last. */
bool tlmi_tiling_at(const tlm_plan *plan, int index, tlmi_tiling *tiling);

/* The tiles that a cluster covers along an axis. */
static inline int tlmi_cluster_extent(tlmi_tiling tiling, int axis) {
    return tiling.pairing == 1 + !axis ? 2 : 1;
}

/* The parts that K is split into, or 1. */
int64_t tlmi_part_count(const tlm_plan *plan);

/* The tiles of one launch, for every part, with those that only fill out a cluster. */
int64_t tlmi_tile_count(const tlm_plan *plan, tlmi_tiling tiling);

/* Takes the cheapest tiling, or `forced` (for tests and tuning). */
tlm_status tlmi_schedule_gpu(tlm_plan *plan, const tlmi_tiling *forced);

#endif
