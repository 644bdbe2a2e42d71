/* Tile statements for other people's kernels. */
#ifndef TLMI_TILE_H
#define TLMI_TILE_H

#include "emit/wrapper.h"
#include "policy/policy.h"
#include "tilemma/tile.h"

/* ---- What is asked for (request.c) ---- */

/* Where a statement is to run, and under what policy. */
typedef struct {
    tlmi_target target;
    tlm_dialect dialect; /* never native */
    tlm_policy policy;
} tlmi_setting;

extern const char tlmi_dialect_names[][8];

tlm_status tlmi_setting_make(const tlmi_target *target, tlm_dialect dialect,
                             const tlm_policy *policy, tlmi_setting *setting);

/* rocWMMA and Metal do not say which lane holds an element. */
static inline bool tlmi_is_opaque(const tlmi_setting *setting) {
    return setting->dialect == TLM_DIALECT_ROCWMMA || setting->dialect == TLM_DIALECT_METAL;
}

/* What a checked operand's `swizzled` holds. */
enum { SWIZZLE_NONE, SWIZZLE_BANKS, SWIZZLE_LINE };

/* A caller's tile, checked, with every default filled in. */
typedef struct {
    tlmi_setting setting;
    tlm_tile tile;
    tlm_tile_operand operand[3]; /* by tlm_operand */
    tlm_tile_scale scale[2];     /* one without a type is absent */
    tlm_type accumulator;
} tlmi_request;

/* Takes the setting and the tile from the request, and fills the rest. */
tlm_status tlmi_request_settle(tlmi_request *request);

static inline bool tlmi_is_masked(const tlm_tile_operand *operand) {
    return operand->rows || operand->columns;
}

static inline bool tlmi_is_scaled(const tlmi_request *request) {
    return request->scale[0].type || request->scale[1].type;
}

/* Integer sums wrap only into an i32 D. The fallback serves every other D, and sums in 64 bits. */
static inline bool tlmi_sums_long(const tlmi_request *request) {
    return request->accumulator == TLM_I32 && request->operand[TLM_OPERAND_D].type != TLM_I32;
}

/* Whether A is another scope's sums. */
static inline bool tlmi_is_fed(const tlmi_request *request) {
    return request->operand[TLM_OPERAND_A].place == TLM_PLACE_FRAGMENTS;
}

/* The block's rows (axis 0) or columns. */
static inline int tlmi_block_extent(const tlm_tile *tile, tlm_operand matrix, int axis) {
    return axis ? (matrix == TLM_OPERAND_A ? tile->k : tile->n)
                : (matrix == TLM_OPERAND_B ? tile->k : tile->m);
}

/* ---- The instruction (arm.c) ---- */

typedef struct {
    tlm_tile_arm public;
    tlmi_use use;
    bool exchanged; /* the instruction takes B first */
    bool tall;      /* an MFMA's blocks lie one below another, and not side by side */
    int promotion;  /* sums join a true f32 total after this many values of K; 0 for never */
} tlmi_arm;

tlm_status tlmi_find_arm(const tlmi_setting *setting, tlmi_triple types, tlmi_arm *arm);

/* The one predicate, for every site. */
tlm_status tlmi_tile_accepts(const tlmi_request *request, tlmi_arm *arm);

/* ---- Its fragments as the tile sees them, in HIP and CUDA (unit.c) ---- */

tlmi_layout tlmi_arm_layout(const tlmi_arm *arm, tlm_operand matrix);

/* Equal for arms whose sums are held alike, and above 1000. */
int tlmi_sums_layout(const tlmi_arm *arm);

/* Whether the lanes that hold a row of sums are those that supply a row of A, and if so, whether
 * they hold the same columns too. */
typedef enum { FEEDS_NOT, FEEDS_REORDERED, FEEDS_IN_ORDER } tlmi_feeding;
tlmi_feeding tlmi_feeding_of(const tlmi_arm *arm);

/* A guarded namespace with the types A, B and D, and multiply_accumulate(d, a, b). */
void tlmi_arm_name(const tlmi_arm *arm, char name[IDENTIFIER_BYTES]);
void tlmi_print_arm(const tlmi_arm *arm, tlmi_text *text);

/* ---- The sites (render.c) ---- */

tlm_status tlmi_tile_render(const tlmi_request *request, tlm_tile_statement **statement);

typedef struct {
    const tlmi_request *request;
    const tlmi_arm *arm; /* null for the fallback */
    tlmi_text *out;
    tlm_tile_statement *facts;
    int layout; /* a number that is equal for sites that hold their sums alike */
} tlmi_printer;

/* What a kind of statement prints. A scope's sums are "@d", or the fallback's "@scalars". */
typedef struct {
    void (*prelude)(tlmi_printer *self);
    void (*bind)(tlmi_printer *self, tlm_operand matrix); /* evaluates the caller's pointer, once */
    void (*declare)(tlmi_printer *self);           /* the sums, at zero if they start there */
    void (*move)(tlmi_printer *self, bool stores); /* between the sums and D */
    void (*update)(tlmi_printer *self);
    void (*map)(tlmi_printer *self);
    void (*reduce)(tlmi_printer *self); /* by "@join", into the rows that the expression names */
} tlmi_sites;

/* Builtins and mma.sync; rocWMMA and Metal; and the fallback. */
extern const tlmi_sites tlmi_native_sites, tlmi_opaque_sites, tlmi_scalar_sites;

/* ---- The steps along K (steps.c) ---- */

/* The fragments of A and B are "@a<i>" and "@b<j>", and `k` is an expression. */
typedef struct {
    void (*load)(tlmi_printer *self, tlm_operand matrix, int index, int step, const char *k);
    void (*multiply)(tlmi_printer *self, int i, int j);
    void (*after)(tlmi_printer *self, int step, const char *k); /* may be null */
} tlmi_step_parts;

/* A rolled loop's one step has the number -1. */
void tlmi_print_steps(tlmi_printer *self, const tlmi_step_parts *parts, bool rolled);

/* ---- Words that they share (spell.c) ---- */

/* Prints a line, in which each '@' of the format stands for the prefix. */
void tlmi_line(tlmi_printer *self, const char *format, ...) PRINTF_LIKE(2);

static inline char tlmi_letter(tlm_operand matrix) {
    return "abd"[matrix];
}

/* How many fragments of D lie along an axis. */
static inline int tlmi_fragments(const tlmi_printer *self, int axis) {
    const tlm_tile *tile = &self->request->tile;
    return axis ? tile->n / self->arm->public.n : tile->m / self->arm->public.m;
}

enum { SPELLING_BYTES = 128 };

/* The struct of tile_values.hpp that decodes and encodes a type. */
const char *tlmi_spell_codec(tlm_type type, bool saturates, char text[SPELLING_BYTES]);

/* The functor from one type's codes to another's. */
const char *tlmi_spell_conversion(tlm_type from, tlm_type to, bool saturates,
                                  char text[SPELLING_BYTES]);

/* The unsigned type that holds an element's code, and the type in which a sum is computed. */
const char *tlmi_spell_code(tlm_type type);
const char *tlmi_spell_value(const tlmi_request *request);

/* What qualifies a pointer into the place: empty, but on Metal. */
const char *tlmi_spell_place(const tlmi_printer *self, tlm_place place);

/* Declares "@<x>_pitch", "@<x>_rows" and "@<x>_columns". */
void tlmi_bind_extents(tlmi_printer *self, tlm_operand matrix);

/* Declares "@a_scales" and "@b_scales", after their operands' extents. */
void tlmi_bind_scales(tlmi_printer *self);

/* Prints the condition that a segment of K ends at "@end". */
void tlmi_print_segment_end(tlmi_printer *self, int promotion);

/* With "@row" and "@column" declared: opens a block that runs for elements of D that exist, and in
 * it declares "@own", for the lane's row `index`. '@' in that stands for the prefix. */
void tlmi_open_element(tlmi_printer *self, const char *index);

void tlmi_wave_barrier(tlmi_printer *self);
void tlmi_need_scratch(tlmi_printer *self, int bytes);

#endif
