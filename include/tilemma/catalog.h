/* Tilemma: targets and their instructions. Nothing here needs a device, and every string that it
 * returns lives as long as the library. Include <tilemma/tilemma.h>. */
#ifndef TILEMMA_CATALOG_H
#define TILEMMA_CATALOG_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tlm_family {
    TLM_FAMILY_CPU = 1,
    TLM_FAMILY_NVIDIA = 2,
    TLM_FAMILY_CDNA = 3,
    TLM_FAMILY_RDNA = 4, /* every AMD target with WMMA, so gfx125x too */
    TLM_FAMILY_METAL = 5
} tlm_family;

typedef struct tlm_target_info {
    size_t size;
    const char *name;     /* canonical: "sm_90" for "h100" */
    const char *verified; /* "hardware", "emulated", "compiled" or "host-checked" */
    tlm_family family;
    int32_t wave;            /* the usual number of lanes; 0 on a CPU */
    int32_t multiprocessors; /* as CUDA or HIP counts them, so RDNA's WGPs; 0 on a CPU */
    int32_t native_f16;
} tlm_target_info;

/* The canonical name of target `index`, or null past the last. */
TLM_API const char *tlm_target_name(int32_t index);

/* The name of card `index` ("h100"), which serves wherever a target does, or null past the last. */
TLM_API const char *tlm_card_name(int32_t index);

/* Takes a target, a card or "host", with any features: "gfx90a:xnack-", "sm_90:sms=114".
 * Letter case, spaces and the vendor's words do not matter: "sm90", "NVIDIA GeForce RTX 4090". */
TLM_API tlm_status tlm_target_query(const char *target, tlm_target_info *info);

/* What every one of a set of targets has. A set of types has bit t for the tlm_type t. */
typedef struct tlm_capabilities {
    size_t size;
    int32_t wave; /* 0 if they differ */
    int32_t native_f16;
    uint64_t matrix_types;        /* a matrix unit multiplies two operands of this type */
    uint64_t narrow_accumulators; /* and can sum them in that same 16-bit type */
} tlm_capabilities;

TLM_API tlm_status tlm_common_capabilities(const char *const *targets, int32_t count,
                                           tlm_capabilities *capabilities);

/* ---- Instructions. A `wave` of 0 is the target's usual one; RDNA before gfx125x has 64. ---- */

typedef enum tlm_subnormals {
    TLM_SUBNORMALS_UNKNOWN = 0,
    TLM_SUBNORMALS_KEPT = 1,
    TLM_SUBNORMALS_FLUSHED = 2
} tlm_subnormals;

/* One issue computes `blocks` independent products D += A B, each m x n x k. */
typedef struct tlm_instruction_info {
    size_t size;
    const char *name;          /* LLVM's mnemonic, or PTX's; wgmma's has "nN" for its width */
    int32_t m, n, k, blocks;   /* wgmma's n is its widest */
    uint64_t a_types, b_types; /* sets of types */
    tlm_type accumulator;
    int32_t lanes;                                 /* that issue it together */
    int32_t a_registers, b_registers, d_registers; /* of 32 bits, a lane; 0 for shared memory */
    int32_t rate;   /* nominal multiply-adds a cycle, for a core or a multiprocessor */
    int32_t cycles; /* that an issue occupies an AMD SIMD; 0 elsewhere */
    tlm_subnormals subnormals;
    int32_t matrix_unit;
    int32_t scaled;       /* takes block scales */
    const char *model;    /* how its rounding is known: "hardware", "published" or "unknown" */
    uint64_t scale_types; /* a set; e4m3 is taken without its sign, and only with e2m1 x e2m1 */
    int64_t scale_block;  /* the values of K that a scale covers; 0 if it takes none */
} tlm_instruction_info;

/* A GPU's matrix instructions, or a CPU's multiply instructions. Past the last, TLM_UNAVAILABLE. */
TLM_API tlm_status tlm_instruction_at(const char *target, int32_t wave, int32_t index,
                                      tlm_instruction_info *info);

/* One use of an instruction. */
typedef struct tlm_instruction {
    size_t size;
    const char *target;
    const char *name; /* a wgmma's may state its width: "m64n128k16" */
    int32_t wave;
    tlm_type a, b; /* where the instruction takes several types; none means its first */
    int32_t reserved;
} tlm_instruction;

/* CUDA or HIP source that needs no header. It defines the namespace `*name_space`, with the
 * register types A, B and D and multiply_accumulate(d, a, b). A wgmma's has `Fragment` for D, and
 * takes two descriptors and whether to add to D. Release both results with tlm_free. */
TLM_API tlm_status tlm_instruction_source(const tlm_instruction *instruction, char **name_space,
                                          char **source);

typedef enum tlm_operand { TLM_OPERAND_A = 0, TLM_OPERAND_B = 1, TLM_OPERAND_D = 2 } tlm_operand;

/* Never grows. A is indexed (m, k), B (k, n) and D (m, n). */
typedef struct tlm_element_place {
    int32_t block, row, column;
    int32_t lane, word, bit; /* `word` is the lane's 32-bit register, and `bit` the lowest in it */
} tlm_element_place;

/* Where every element lives, sorted by block, row, column and lane; an element that several lanes
 * hold is listed for each. Release the array with tlm_free. */
TLM_API tlm_status tlm_instruction_layout(const tlm_instruction *instruction, tlm_operand matrix,
                                          tlm_element_place **places, int32_t *count);

/* ---- The selector ---- */

typedef struct tlm_selection_key {
    size_t size;
    const char *target;
    tlm_type a, b;
    tlm_type accumulator; /* none means f32, or i32 or f64 if the operands call for it */
    int32_t m, n;         /* the tile of D that one wave computes */
    int32_t single_rate;  /* pass over AMD's double-depth shapes, unless scaled */
    int32_t scaled;       /* take block scales */
    int32_t reserved;
    tlm_type scale_type; /* e8m0 or e4m3; none means any. This and the block imply `scaled`. */
    int32_t scale_block; /* 16 or 32 values of K; 0 means any */
} tlm_selection_key;

typedef struct tlm_selection {
    size_t size;
    char instruction[112];
    tlm_type accumulator;
    int32_t m, n, blocks, lanes; /* the instruction's */
    int32_t k_per_xdlops;        /* the K of one issue */
    int32_t k1_per_xdlops;       /* the values of K that one lane supplies */
    int32_t a_broadcast;         /* the tile's N is at least its M */
    int32_t issues;              /* that cover the tile */
    int32_t cbsz, blgp;          /* MFMA's modifiers; -1 elsewhere */
    int32_t input_blocks;        /* groups of lanes that supply different blocks, or parts of K */
    int32_t group_size;          /* adjacent rows of D in adjacent registers; on gfx11, alternate */
    int32_t groups_per_block;
} tlm_selection;

/* A refusal's message gives the reason and the nearest key that works. */
TLM_API tlm_status tlm_select(const tlm_selection_key *key, tlm_selection *selection);

#ifdef __cplusplus
}
#endif
#endif
