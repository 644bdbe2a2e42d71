/* Arithmetic models: how an instruction adds products to its accumulator. */
#ifndef TLMI_MODELS_H
#define TLMI_MODELS_H

#include "catalog/catalog.h"

/* An instruction is a chain of steps in rising k. Each takes a few products and the sum so far. */
typedef enum {
    STEP_UNKNOWN,
    STEP_INTEGER,      /* exact, wrapping at 32 bits */
    STEP_FMA,          /* one rounding to nearest even for each product */
    STEP_MULTIPLY_ADD, /* the product is rounded, and then the sum */
    STEP_ODD_FIRST,    /* two fused multiply-adds, the odd k first */
    STEP_TWO_CHAINS,   /* even and odd k are fused into two sums from zero, which are then added */
    STEP_ODD_PAIRS,    /* products, a pair's sum and the running sum all round to odd */
    STEP_EXACT,        /* one rounding to nearest even for the whole step */
    STEP_TREE,         /* products are added in pairs, each operation rounding to nearest even */
    /* The rest cut each term below the largest exponent, and add what is left exactly. */
    STEP_ALIGNED,  /* NVIDIA's: toward zero, the result too */
    STEP_GROUPED,  /* likewise, but a term is a group's exact sum, at the exponent of its scales */
    STEP_UNPACKED, /* two f16 steps of that kind from zero, on alternate pairs; then an addition */
    STEP_CDNA3,    /* products toward zero, and the sum so far downward */
    STEP_RDNA3,    /* in ones' complement, against the sign of the sum so far */
    STEP_RDNA4,    /* downward, in two groups */
    STEP_COUNT
} tlmi_step;

enum { GROUP_PRODUCTS = 16 /* of STEP_GROUPED; no instruction has a scale for fewer */ };

typedef struct {
    tlmi_step step;
    int products; /* in one step */
    tlm_subnormals subnormals;
    /* For the steps that cut: the bits kept below the largest exponent, the least that this
     * exponent can be (NVIDIA's only), and the fraction bits that an f32 result keeps. */
    int kept_bits, exponent_floor, result_bits;
} tlmi_model;

const tlmi_model *tlmi_model_of(const tlmi_instruction *instruction, const tlmi_target *target);

typedef enum {
    EVIDENCE_UNKNOWN,
    EVIDENCE_PUBLISHED, /* a paper's, a vendor's or a standard's description */
    EVIDENCE_HARDWARE   /* equal in every bit to results from that architecture */
} tlmi_evidence;

tlmi_evidence tlmi_evidence_of(const tlmi_instruction *instruction, const tlmi_target *target);

/* "unknown", "published" or "hardware". */
const char *tlmi_evidence_name(tlmi_evidence evidence);

static inline bool tlmi_cuts_terms(const tlmi_model *model) {
    return model->step >= STEP_ALIGNED;
}

/* Whether it cuts every term toward zero, and an f32 result too. */
static inline bool tlmi_cuts_toward_zero(const tlmi_model *model) {
    return model->step == STEP_ALIGNED || model->step == STEP_GROUPED;
}

/* Whether subnormal operands or sums of this type become zero, or may. OCP's formats of 8 bits and
 * fewer cannot do without theirs, such as fp4's 0.5, so an instruction that reads one keeps them.
 */
static inline bool tlmi_flushes(const tlmi_model *model, tlm_type type) {
    return model->subnormals != TLM_SUBNORMALS_KEPT && tlmi_formats[type].bits > 8 &&
           !(model->step == STEP_RDNA3 && type == TLM_F16);
}

/* Whether operands of this type are known to become zero at 2^-126 or more. */
static inline bool tlmi_flushes_large(const tlmi_model *model, tlm_type operand) {
    return model->subnormals == TLM_SUBNORMALS_FLUSHED && tlmi_flushes(model, operand) &&
           tlmi_smallest_normal(operand) > 0x1p-126;
}

/* Whether an f32 sum keeps fewer bits than f32 has. */
static inline bool tlmi_sums_short(const tlmi_model *model) {
    return model->step == STEP_ALIGNED && model->result_bits < 23;
}

#endif
