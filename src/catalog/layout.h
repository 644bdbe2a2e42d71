/* One use of an instruction, and where its elements live. */
#ifndef TLMI_LAYOUT_H
#define TLMI_LAYOUT_H

#include "catalog/catalog.h"

typedef struct {
    const tlmi_instruction *instruction;
    uint32_t architecture;
    int wave; /* the target's; wgmma spans four */
    int n;    /* the instruction's, or wgmma's chosen width */
    tlm_type operand[2];
    tlm_type scale; /* none means e8m0, if the instruction takes that */
} tlmi_use;

static inline bool tlmi_has_e4m3_scales(const tlmi_use *use) {
    return use->scale == TLM_E4M3 || (use->instruction->flags & SCALED) == E4M3_SCALES;
}

/* Checks a wave size, and puts the usual one for 0. */
tlm_status tlmi_settle_wave(const tlmi_target *target, int *wave);

/* With its first types, and its widest n. */
tlmi_use tlmi_use_of(const tlmi_instruction *instruction, const tlmi_target *target, int wave);

/* Plain scalar arithmetic has rows for the planner's sake, which users are not shown. */
static inline bool tlmi_is_public(const tlmi_instruction *instruction) {
    return instruction->form > FORM_SOFTWARE && instruction->form != FORM_LANE_FMA &&
           !(instruction->flags & ADAPTED);
}

/* Whether tlm_instruction_at lists it. */
bool tlmi_is_listed(const tlmi_instruction *instruction, const tlmi_target *target);

tlm_status tlmi_find_use(const tlmi_target *target, const tlm_instruction *given, tlmi_use *use);
int tlmi_lanes(const tlmi_use *use);
bool tlmi_is_wgmma_width(const tlmi_instruction *instruction, int n);

/* A layout is a formula in mixed radix. Each digit of the lane's number, or of the slot's within
 * the lane, is a digit of one coordinate: coordinate += number / unit % size * step. */
typedef enum { AXIS_ROW, AXIS_COLUMN, AXIS_BLOCK, AXIS_COPY, AXES } tlmi_axis;

typedef struct {
    tlmi_axis axis;
    bool of_lane;
    int unit, size, step;
} tlmi_digit;

typedef struct {
    int count;
    tlmi_digit digits[10];
    int extent[AXES];
    int lanes, slots;               /* in use; no slots means shared memory */
    int bits, slot_bits, first_bit; /* an element takes `bits` from `first_bit` of its slot */
} tlmi_layout;

tlmi_layout tlmi_layout_of(const tlmi_use *use, tlm_operand matrix);
int tlmi_coordinate(const tlmi_layout *layout, tlmi_axis axis, int lane, int slot);

/* The product of the sizes of an axis's lane digits, or of its slot digits. */
int tlmi_spread(const tlmi_layout *layout, tlmi_axis axis, bool of_lane);

static inline int tlmi_registers(const tlmi_layout *layout) {
    return (layout->slots * layout->slot_bits + 31) / 32;
}

#endif
