/* The schedule: all that fixes the speed, and nothing that changes a bit.
 *
 * Kernels want D contiguous along their columns. If it is contiguous the other way they compute the
 * transposed product, so they speak of a left and a right operand rather than A and B. */
#ifndef TLMI_SCHEDULE_H
#define TLMI_SCHEDULE_H

#include "numerics/epilogue.h"
#include "plan/passes.h"
#include "plan/schedule_cpu.h"

enum { GPU_BATCH_RANK = 2 }; /* batch axes that one launch covers */

enum { MULTICAST_LEFT = 1, MULTICAST_RIGHT = 2 };

typedef struct {
    int32_t extent[2]; /* rows and columns of a block's tile */
    int32_t multicast; /* the operands whose tiles two blocks of a cluster share */
    int32_t turned;    /* the product is transposed, relative to what D's strides ask for */
} tlmi_tiling;

/* How the portable kernel loads an operand: a value at a time at any strides, or along a contiguous
 * axis; up to 16 bytes at a time; or that many straight into shared memory. */
typedef enum { ROUTE_STRIDED, ROUTE_ADJACENT, ROUTE_WIDE, ROUTE_ASYNC } tlmi_route;

/* An operand in the portable kernel's shared memory. kernels/portable/panel.cuh has the terms. */
typedef struct {
    tlm_type held;
    tlmi_route route;
    int32_t bits, along_k, loads_squares;
    int32_t pitch, grain;          /* in bytes */
    int32_t piece, stack, abreast; /* a patch's values and lines, and the patches side by side */
    int32_t scale_depth, scale_grain;
} tlmi_shared_panel;

typedef struct {
    int32_t wave, waves[2],
        issue[2]; /* lanes; waves down and across; one issue's rows and columns */
    int32_t stages, bank_bytes, band_padding;
    tlmi_shared_panel panel[2];
} tlmi_portable;

/* The gate's pass. All is zero without one. */
typedef struct {
    tlm_type d, bias, up_bias;
    tlm_activation activation;
    int32_t saturate;
    int32_t is_fused; /* into the product, so that the pass serves only runs without one */
} tlmi_gate_variant;

/* fixed_point's own kernels. With residues, the rest of the variant describes the int8 product. */
typedef struct {
    int32_t bits, family;   /* W, which is 0 in any other variant */
    int32_t few_rows;       /* that the kernel has room for, or 0 with residues */
    int32_t has_measured_b; /* which was done when it was packed */
    int32_t transposed;
    tlm_type stored[VIEW_COUNT], accumulator, epilogue;
    tlmi_steps steps;
    int32_t saturate, scale_block[2], scale_depth[2];
    int32_t along_k[2], aligned[2]; /* how A and B are stored */
} tlmi_fixed_variant;

/* The parts of a problem that pass through fixed_point's workspace in turn. */
typedef struct {
    int64_t count; /* for one launch's batches; 0 without residues */
    int32_t lines[2], depth, batches, moduli;
} tlmi_fixed_panels;

/* Kernels that are no product's. They convert what is stored as A into what is stored as B. */
typedef enum {
    CONVERTS_VALUES = 1,
    CONVERTS_CODES,
    CONVERTS_FROM_RECORDS,
    CONVERTS_TO_RECORDS,
    CONVERTS_LINES,      /* values as well, where they are whole lines of wide floats */
    CONVERTS_TO_SPREADS, /* of each record's factors */
    CONVERTS_TO_MEASURES /* of a packed B, for fixed_point */
} tlmi_conversion;

/* Everything that a kernel's source depends on, so equal bytes mean equal source. */
typedef struct {
    char architecture[16];
    tlm_family family;
    tlmi_conversion conversion; /* 0 for a product */
    uint32_t generation;        /* the target's bit in sets of architectures */
    int32_t kernel_family, instruction, transposed;
    int32_t tile[2], tile_depth, slices, instruction_width, threads;
    tlm_type stored[VIEW_COUNT], operand[2], loaded[2];
    int32_t converted[2], stored_along_k[2], loaded_along_k[2];
    /* A promotion is long if it spans many stages and has no scales. Only one of these is set.
     */
    int32_t promotion, long_promotion;
    int32_t narrowest, width_step; /* of the instruction, if a launch chooses its width */
    int32_t splits, gathers_parts; /* parts of K meet in the workspace, or may in a cluster */
    int32_t bulk_store, chunk_bytes, transposed_store;
    int32_t wide_c; /* C is laid out like D, and read 16 bytes at a time */
    int32_t consumer_registers;
    int32_t widens; /* the left operand is loaded narrow, and widened in registers */
    int32_t weight_bits, factor_bytes; /* of those weights' codes, and a stage's scales */
    int32_t record_alignment;          /* of encoded weights that are loaded so */
    int32_t starts_early; /* may be launched before the stream's previous kernel has ended */
    tlm_type accumulator, total, epilogue;
    tlmi_steps steps;
    int32_t saturate, may_stay_integer;
    int32_t planes[2], plane_shift[2];
    int32_t scale_into_a;               /* the block along K of a scale_b that goes into A, or 0 */
    int32_t fold[2], fold_shift[2];     /* a folded scale's block along K, or 0 */
    int32_t scale_block[2], segment[2]; /* a scale's block: across K, and along it if it changes */
    int32_t shared_bytes;               /* the most that any launch asks for */
    tlm_grouping grouping;
    tlmi_gate_variant gate;
    tlmi_portable portable;
    tlm_encoding encoding; /* zeros, unless B is encoded */
    int32_t moduli;        /* if not 0, batch i's sums are stored modulo modulus i % moduli */
    tlmi_fixed_variant fixed;
} tlmi_variant;

/* Whether an encoded B goes to the workspace, and is not the left operand that widens. */
static inline bool tlmi_has_decode_pass(const tlmi_variant *variant) {
    return variant->encoding.code_bits && !variant->conversion &&
           !(variant->widens && variant->transposed);
}

typedef struct {
    tlmi_variant variant;
    tlmi_tiling tiling;
    int32_t lines[2], items[2], stages, early_stages; /* as the kernel's Arguments has them */
    int32_t sharers;      /* the blocks that share one batch, where each takes a run of rows */
    int32_t warp_segment; /* the promotion, where each warp sums one segment */
    int32_t band; /* tiles are taken in bands of this many rows, to share the second-level cache */
    tlmi_fixed_panels panels;
} tlmi_gpu_schedule;

typedef struct {
    int family;            /* its index in tlmi_families */
    int instruction_width; /* where that is flexible, or 0 */
    int8_t operand[2];     /* the buffers from which the product reads A and B */
    int8_t sums;           /* the buffer that takes the parts of K, or 0 */
    int8_t quantized[2];   /* those that take A's codes and scales, if A is quantised first */
    int8_t factors[2];     /* on a GPU, those that take a gate's two products */
    tlmi_passes passes;
    int transposed; /* the left operand is side `transposed`, and D's axis `transposed` is the rows
                     */
    union {
        tlmi_cpu_schedule cpu;
        tlmi_thin_schedule thin;
        tlmi_gpu_schedule gpu;
    };
} tlmi_schedule;

/* Whether D's strides ask for the transposed product. */
bool tlmi_prefers_transposed(const tlmi_problem *problem);

/* The tiles that a cluster covers along an axis. */
static inline int tlmi_cluster_extent(tlmi_tiling tiling, int axis) {
    return tiling.multicast & (axis ? MULTICAST_LEFT : MULTICAST_RIGHT) ? 2 : 1;
}

/* The parts that K is split into, or 1. */
int64_t tlmi_part_count(const tlm_plan *plan);

/* The tiles of one launch, for every part, with those that only fill out a cluster. */
int64_t tlmi_tile_count(const tlm_plan *plan, tlmi_tiling tiling);

#endif
