/* What a step of the epilogue does to its value t. The host's C and the device's C++ both read
 * this. */
#ifndef TILEMMA_EPILOGUE_STEPS_H
#define TILEMMA_EPILOGUE_STEPS_H

typedef enum {
    EPILOGUE_UNFOLD,  /* t * the power of two that folded operands were divided by */
    EPILOGUE_SCALE_A, /* t * scale_a, in a run that reads A and B */
    EPILOGUE_SCALE_B,
    EPILOGUE_ALPHA, /* t * alpha */
    EPILOGUE_C,     /* fma(beta, C, t), in a run whose beta is not 0 */
    EPILOGUE_BIAS,  /* t + bias */
    EPILOGUE_GATE,  /* t * the gate's second factor, after the activation */
    /* The activations come last, in the order of tlm_activation. activations.h defines them. */
    EPILOGUE_RELU,
    EPILOGUE_GELU,
    EPILOGUE_SILU,
    EPILOGUE_GELU_TANH,
    EPILOGUE_RELU2,
    EPILOGUE_SWIGLU_CLAMPED,
    EPILOGUE_CLAMPED_UP, /* what swiglu_clamped does to the second factor */
    EPILOGUE_STEP_KINDS
} tlmi_epilogue_step;

#endif
