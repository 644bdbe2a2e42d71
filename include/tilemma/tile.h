/* Tilemma: D += A B on one block, by one wave, as source for the caller's own kernel
 * (docs/tiles.md). Include <tilemma/tilemma.h>. */
#ifndef TILEMMA_TILE_H
#define TILEMMA_TILE_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tlm_dialect {
    TLM_DIALECT_NATIVE = 0, /* the target's own: HIP, CUDA or Metal */
    TLM_DIALECT_HIP = 1,    /* compiler builtins, without a header */
    TLM_DIALECT_ROCWMMA = 2,
    TLM_DIALECT_CUDA = 3,
    TLM_DIALECT_METAL = 4
} tlm_dialect;

/* How a storage triple runs on the matrix unit. It is the same at every site. */
typedef struct tlm_tile_arm {
    size_t size;
    char instruction[112];
    const char *note; /* a limit of the dialect's own library, or empty; it is never released */
    tlm_type a, b, d, accumulator;
    int32_t m, n, k; /* of a fragment, which must divide the block's */
    int32_t lda_multiple, ldb_multiple, ldd_multiple;
} tlm_tile_arm;

/* TLM_REFUSED, with the reason, if the triple has none. */
TLM_API tlm_status tlm_tile_arm_query(const char *target, tlm_dialect dialect,
                                      const tlm_policy *policy, tlm_type a, tlm_type b, tlm_type d,
                                      tlm_tile_arm *arm);

/* Made by the library. */
typedef struct tlm_tile_descriptor {
    size_t size;
    int32_t wave;
    int32_t m, n, k;                 /* the least block that suits every arm */
    const tlm_tile_arm *const *arms; /* every triple that has one; ends with a null */
} tlm_tile_descriptor;

/* Release the result with tlm_free. */
TLM_API tlm_status tlm_tile_describe(const char *target, tlm_dialect dialect,
                                     const tlm_policy *policy, tlm_tile_descriptor **descriptor);

typedef enum tlm_place {
    TLM_PLACE_DEVICE = 0,
    TLM_PLACE_SHARED = 1,
    TLM_PLACE_PRIVATE = 2,  /* each lane has its own copy */
    TLM_PLACE_FRAGMENTS = 3 /* D of an update: resident in the fragments of an accepted scope */
} tlm_place;

typedef struct tlm_tile_operand {
    size_t size;
    const char *pointer; /* an expression for the block's first element; null is "a", "b" or "d" */
    const char *offset;  /* an expression for elements to skip along each line; null is "0" */
    tlm_type type;
    tlm_place place;
    int32_t leading_dimension;
    int32_t transposed; /* column-major */
    int32_t swizzled;   /* then `pointer` starts a line whose number is a multiple of 8 */
    int32_t reserved;
} tlm_tile_operand;

typedef enum tlm_site {
    TLM_SITE_STATEMENT = 0, /* loads D, multiplies and stores D */
    TLM_SITE_SCOPE = 1,     /* loads D in its `source`, and stores it in its `closing` */
    TLM_SITE_UPDATE = 2     /* multiplies, inside a scope that has the same prefix, m and n */
} tlm_site;

typedef struct tlm_tile {
    size_t size;
    const char *target;
    const tlm_tile_operand *a, *b, *d;
    const char *prefix;  /* starts every identifier that is declared; null is "tile_" */
    const char *lane;    /* an expression for the lane's number in its wave; null is "lane" */
    const char *scratch; /* one for this wave's own shared floats; null is "scratch" */
    tlm_dialect dialect;
    tlm_site site;
    int32_t m, n, k;
    int32_t reserved;
} tlm_tile;

/* TLM_OK if the matrix unit serves the tile, and TLM_REFUSED, with the reason, if it does not. */
TLM_API tlm_status tlm_tile_accepts(const tlm_tile *tile, const tlm_policy *policy);

/* Made by the library. Texts that do not apply are empty. */
typedef struct tlm_tile_statement {
    size_t size;
    const char *reason;  /* why it was not accepted; the texts are then the scalar fallback's */
    const char *prelude; /* for file scope; several may be joined, since each part has a guard */
    const char *source, *closing;
    const char *instruction, *note;
    int32_t accepted;
    tlm_type accumulator;
    int32_t wave;
    int32_t loads_a, loads_b, mma_count;
    int32_t uses_ldmatrix;
    int32_t alignment;     /* bytes, of each pointer with its offset */
    int32_t scratch_bytes; /* for each wave */
    int32_t wave_barriers; /* in the texts. They have no barrier across waves. */
} tlm_tile_statement;

/* Release the result with tlm_free. Fails only if not even the fallback can serve. */
TLM_API tlm_status tlm_tile_render(const tlm_tile *tile, const tlm_policy *policy,
                                   tlm_tile_statement **statement);

#ifdef __cplusplus
}
#endif
#endif
