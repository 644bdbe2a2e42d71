/* Arithmetic models: how an instruction adds products to its accumulator. */
#ifndef TLMI_MODELS_H
#define TLMI_MODELS_H

#include "catalog/catalog.h"

typedef enum {
    STEP_UNKNOWN,
    STEP_INTEGER,      /* exact, wrapping at 32 bits */
    STEP_FMA,          /* one rounding to nearest even for each product */
    STEP_MULTIPLY_ADD, /* the product is rounded, and then the sum */
    STEP_ODD_FIRST,    /* two fused multiply-adds, the odd k first */
    STEP_ALIGNED       /* terms are cut toward zero below the largest exponent, and added exactly */
} tlmi_step;

typedef struct {
    tlmi_step step;
    int products; /* in one step */
    tlm_subnormals subnormals;
    /* For STEP_ALIGNED: the bits kept below the largest exponent, the least that this exponent can
     * be, and the fraction bits that an f32 result keeps. */
    int kept_bits, exponent_floor, result_bits;
} tlmi_model;

const tlmi_model *tlmi_model_of(const tlmi_instruction *instruction, const tlmi_target *target);

/* Whether an f32 sum keeps fewer bits than f32 has. */
static inline bool tlmi_sums_short(const tlmi_model *model) {
    return model->step == STEP_ALIGNED && model->result_bits < 23;
}

#endif
