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

/* How a storage triple runs on the matrix unit. It is the same at every site. A block that this
 * fragment does not divide may still be served, by a smaller one. */
typedef struct tlm_tile_arm {
    size_t size;
    char instruction[112];
    const char *note; /* a limit of the dialect's own library, or empty; it is never released */
    tlm_type a, b, d, accumulator;
    int32_t m, n, k; /* of a fragment */
    int32_t lda_multiple, ldb_multiple, ldd_multiple;
    tlm_type operand_a, operand_b; /* what A and B become; exact, but for f32 to tf32 */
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

/* The same for code that must run on each of `count` targets: the triples that have an arm on all,
 * with one accumulator. Fragments and multiples suit all. A wave, instruction or operand type that
 * differs between them is 0 or empty. */
TLM_API tlm_status tlm_tile_describe_common(const char *const *targets, int32_t count,
                                            tlm_dialect dialect, const tlm_policy *policy,
                                            tlm_tile_descriptor **descriptor);

typedef enum tlm_place {
    TLM_PLACE_DEVICE = 0,
    TLM_PLACE_SHARED = 1,
    TLM_PLACE_PRIVATE = 2, /* each lane has its own copy */
    /* An open scope's sums: D inside its own scope, or A, whose `pointer` is then the prefix of
     * another scope, of m x k. Those sums are rounded to A's type. */
    TLM_PLACE_FRAGMENTS = 3
} tlm_place;

/* Scale q of A's row or B's column i is pointer[i * line_stride + q * block_stride]. The tile's K
 * starts where a block does. */
typedef struct tlm_tile_scale {
    size_t size;
    const char *pointer;      /* an expression; null is "scale_a" or "scale_b" */
    const char *line_stride;  /* an expression; null is the number of blocks in the tile's K */
    const char *block_stride; /* an expression; null is "1" */
    tlm_type type;
    tlm_place place;
    int32_t block; /* values of K */
    int32_t reserved;
} tlm_tile_scale;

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
    /* Null, or an expression for the leading dimension, which is then only known to be a multiple
     * of `leading_dimension`. */
    const char *leading_expression;
    /* Null, or expressions for how many of the block's rows and columns exist. Elements beyond them
     * are never read or written, and count as zero. */
    const char *rows, *columns;
    const tlm_tile_scale *scale; /* of A or B, or null */
    /* With `swizzled`: 16-byte piece p of line l is at p ^ (l % pieces), where a line has a power
     * of two of pieces. `pointer` then starts a line whose number is a multiple of that. */
    int32_t line_swizzle;
    int32_t reserved_2;
} tlm_tile_operand;

typedef enum tlm_site {
    TLM_SITE_STATEMENT = 0, /* loads D, multiplies and stores D */
    TLM_SITE_SCOPE = 1,     /* loads D in its `source`, and stores it in its `closing` */
    /* The rest go inside a scope that has the same prefix, m and n. */
    TLM_SITE_UPDATE = 2, /* multiplies */
    /* Replaces each sum by `expression`, which may use these, after the prefix: `row`, `column`,
     * `value`, and `own`, the row's index in a variable of the statement's `rows_type`. */
    TLM_SITE_MAP = 3,
    /* These take each row into the variable of that type which `expression` names. */
    TLM_SITE_ROW_SUM = 4,
    TLM_SITE_ROW_MAX = 5 /* skips NaN */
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
    const char *instruction; /* null is the fastest and deepest that fits; "scalar" is none */
    const char *expression;
    int32_t wave;           /* 0 is the target's usual number of lanes */
    int32_t rolled;         /* the steps along K are a loop */
    int32_t starts_at_zero; /* D is not loaded */
    int32_t skips_store;    /* a scope does not store D */
    /* On AMD, exchanges the instruction's operands, so that a lane holds adjacent columns of few
     * rows. Sums can then become an A in registers. Elsewhere they are so already. */
    int32_t by_rows;
    int32_t reserved_2;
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
    int32_t loads_a, loads_b, mma_count; /* that one wave runs */
    int32_t uses_ldmatrix;               /* for A or B */
    int32_t alignment;                   /* bytes, of each pointer with its offset */
    int32_t scratch_bytes;               /* for each wave */
    int32_t wave_barriers;               /* in the texts. They have no barrier across waves. */
    int32_t ldmatrix_a, ldmatrix_b;
    int32_t fragment_m, fragment_n, fragment_k; /* 0 in the fallback */
    /* A struct whose array `values` has `own_rows` numbers: one for each row in which the lane has
     * a part. It needs the prelude. Scopes can share a variable if they give the same type. */
    int32_t own_rows;
    const char *rows_type;
} tlm_tile_statement;

/* Release the result with tlm_free. Fails only if not even the fallback can serve. */
TLM_API tlm_status tlm_tile_render(const tlm_tile *tile, const tlm_policy *policy,
                                   tlm_tile_statement **statement);

#ifdef __cplusplus
}
#endif
#endif
