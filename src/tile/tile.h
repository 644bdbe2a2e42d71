/* Tile statements for other people's kernels. */
#ifndef TLMI_TILE_H
#define TLMI_TILE_H

#include "emit/wrapper.h"
#include "policy/policy.h"
#include "tilemma/tile.h"

/* Where a statement is to run, and under what policy. */
typedef struct {
    tlmi_target target;
    tlm_dialect dialect; /* never native */
    tlm_policy policy;
} tlmi_setting;

tlm_status tlmi_setting_make(const tlmi_target *target, tlm_dialect dialect,
                             const tlm_policy *policy, tlmi_setting *setting);

typedef struct {
    tlm_tile_arm public;
    tlmi_use use;
    int promotion; /* sums join a true f32 total after this many values of K; 0 for never */
} tlmi_arm;

tlm_type tlmi_tile_accumulator(const tlmi_setting *setting, tlmi_triple types);
tlm_status tlmi_find_arm(const tlmi_setting *setting, tlmi_triple types, tlmi_arm *arm);

/* A caller's tile, checked, with every default filled in. */
typedef struct {
    tlmi_setting setting;
    tlm_tile tile;
    tlm_tile_operand operand[3]; /* by tlm_operand */
    tlm_type accumulator;
} tlmi_request;

/* Takes the setting and the tile from the request, and fills the rest. */
tlm_status tlmi_request_settle(tlmi_request *request);

/* The one predicate, for every site. */
tlm_status tlmi_tile_accepts(const tlmi_request *request, tlmi_arm *arm);

tlm_status tlmi_tile_render(const tlmi_request *request, tlm_tile_statement **statement);

/* ---- Between the printers ---- */

typedef struct {
    const tlmi_request *request;
    const tlmi_arm *arm; /* null for the fallback */
    const char *prefix;
    tlmi_text *out;
    tlm_tile_statement facts;
} tlmi_printer;

/* Prints a line, in which each '@' of the format stands for the prefix. */
void tlmi_line(tlmi_printer *self, const char *format, ...) PRINTF_LIKE(2);

/* What a dialect prints. The fragments of A, B and D are "@a<i>", "@b<j>" and "@d[i][j]". */
typedef struct {
    void (*prelude)(tlmi_printer *self);
    void (*bind)(tlmi_printer *self, tlm_operand matrix); /* evaluates the caller's pointer, once */
    void (*declare_d)(tlmi_printer *self, int rows, int columns);
    void (*move_d)(tlmi_printer *self, int i, int j, bool stores);
    void (*load)(tlmi_printer *self, tlm_operand matrix, int index, int k);
    void (*multiply)(tlmi_printer *self, int i, int j);
} tlmi_dialect;

/* Builtins and mma.sync, whose layouts are known; and rocWMMA and Metal, whose fragments are
 * opaque. */
extern const tlmi_dialect tlmi_native_dialect, tlmi_opaque_dialect;

/* The scalar fallback's parts. */
void tlmi_scalar_open(tlmi_printer *self);
void tlmi_scalar_update(tlmi_printer *self);
void tlmi_scalar_close(tlmi_printer *self);

static inline char tlmi_letter(tlm_operand matrix) {
    return "abd"[matrix];
}

enum { SPELLING_BYTES = 48 };

/* "tlm::Float<0, 5, 10, 15>", for a float narrower than f32. */
const char *tlmi_spell_format(tlm_type type, char text[SPELLING_BYTES]);

/* The unsigned type that holds an element's code. */
const char *tlmi_spell_code(tlm_type type);

/* What qualifies a pointer into the place: empty, but on Metal. */
const char *tlmi_spell_place(const tlmi_printer *self, tlm_place place);

#endif
