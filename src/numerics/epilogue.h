/* The epilogue as a list of steps, each of which rounds once. The store follows them. */
#ifndef TLMI_EPILOGUE_H
#define TLMI_EPILOGUE_H

#include "epilogue_steps.h"
#include "tilemma/matmul.h"

/* The one after the public activations is for a gate's second factor. */
enum { ACTIVATION_COUNT = TLM_RELU + EPILOGUE_CLAMPED_UP - EPILOGUE_RELU };
#define ACTIVATION_CLAMPED_UP ((tlm_activation)ACTIVATION_COUNT)

static inline tlm_activation tlmi_up_activation(tlm_activation of_gate) {
    return of_gate == TLM_SWIGLU_CLAMPED ? ACTIVATION_CLAMPED_UP : TLM_ACTIVATION_NONE;
}

/* It has no padding and its unused steps are zero, so equal lists have equal bytes. */
typedef struct {
    uint8_t count;
    uint8_t at[EPILOGUE_RELU + 1]; /* each a tlmi_epilogue_step; at most one is an activation */
} tlmi_steps;

typedef struct {
    char name[16];  /* its enumerator's end, in lower case */
    char words[32]; /* in an explanation; none if it is told elsewhere */
} tlmi_step_names;

extern const tlmi_step_names tlmi_names_of_steps[EPILOGUE_STEP_KINDS];

static inline tlm_activation tlmi_activation_of(tlmi_epilogue_step step) {
    return (tlm_activation)(TLM_RELU + step - EPILOGUE_RELU);
}

/* For any activation but none. */
static inline tlmi_epilogue_step tlmi_step_of(tlm_activation activation) {
    return (tlmi_epilogue_step)(EPILOGUE_RELU + activation - TLM_RELU);
}

/* The function itself, by libm in f64. No result is computed with it: it judges them. */
double tlmi_exact_activation(tlm_activation activation, double x);

/* How far a computed activation can be from that of x, if its argument is within `error` of x and
 * its operations have this unit roundoff. Underflow is left out. */
double tlmi_activation_error(tlm_activation activation, double x, double error, double roundoff);

#endif
