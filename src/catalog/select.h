/* The selector. */
#ifndef TLMI_SELECT_H
#define TLMI_SELECT_H

#include "catalog/layout.h"

typedef struct {
    tlm_type operand[2], accumulator;
    int tile[2];
    bool single_rate, scaled;
    bool one_wave;  /* pass over wgmma */
    tlm_type scale; /* of a scaled key; none, and a block of 0, take any */
    int scale_block;
} tlmi_key;

typedef struct {
    tlmi_use use;
    int issues, cbsz, blgp;
    int conversions; /* of operands, to the instruction's types */
    int rate;        /* the instruction's, unless the filter corrects it */
} tlmi_choice;

/* Says whether a candidate will do, and sets its operands and what it costs. */
typedef bool tlmi_filter(const void *wanted, tlmi_choice *candidate);

/* Of the target's instructions that pass: the fastest, then the one with the fewest conversions,
 * then the fewest issues, then the deepest. The planner and tile statements both choose here. */
bool tlmi_select_where(const tlmi_target *target, tlmi_filter *filter, const void *wanted,
                       tlmi_choice *choice);

/* For a wave's tile. */
bool tlmi_select(const tlmi_target *target, tlmi_key key, tlmi_choice *choice);

/* The same, with a refusal that gives the reason and the nearest key that works. */
tlm_status tlmi_select_or_refuse(const tlmi_target *target, tlmi_key key, tlmi_choice *choice);

/* The format code that AMD's f8f6f4 instructions take; an MFMA has them in cbsz and blgp. */
int tlmi_f8f6f4_code(tlm_type type);

static inline bool tlmi_is_f8f6f4(const tlmi_instruction *instruction) {
    return instruction->form != FORM_MMA && instruction->a_types & TYPE_BIT(TLM_E2M1);
}

#endif
