/* The order of the epilogue's steps, and their names. */
#include "numerics/arithmetic.h"

const tlmi_step_names tlmi_names_of_steps[EPILOGUE_STEP_KINDS] = {
    [EPILOGUE_UNFOLD] = {"unfold", ""},
    [EPILOGUE_SCALE_A] = {"scale_a", "* scale_a"},
    [EPILOGUE_SCALE_B] = {"scale_b", "* scale_b"},
    [EPILOGUE_ALPHA] = {"alpha", "* alpha"},
    [EPILOGUE_C] = {"c", "fma with beta * C"},
    [EPILOGUE_BIAS] = {"bias", "+ bias"},
    [EPILOGUE_GATE] = {"gate", "* the second factor"},
    [EPILOGUE_RELU] = {"relu", "relu"},
    [EPILOGUE_GELU] = {"gelu", "gelu"},
    [EPILOGUE_SILU] = {"silu", "silu"},
    [EPILOGUE_GELU_TANH] = {"gelu_tanh", "gelu_tanh"},
    [EPILOGUE_RELU2] = {"relu2", "relu2"},
    [EPILOGUE_SWIGLU_CLAMPED] = {"swiglu_clamped", "t sigmoid(1.702 t) of min(t, 7)"},
    [EPILOGUE_CLAMPED_UP] = {"clamped_up", "clamp to [-7, 7], + 1"}};

static void append_if(bool applies, int step, tlmi_steps *steps) {
    if (applies)
        steps->at[steps->count++] = (uint8_t)step;
}

void tlmi_choose_steps(const tlmi_problem *problem, tlmi_arithmetic *arithmetic) {
    const tlmi_scaling *scaling = arithmetic->scaling;
    tlmi_steps steps = {0};
    append_if(tlmi_unfolding(arithmetic) != 1, EPILOGUE_UNFOLD, &steps);
    append_if(scaling[0] == SCALING_EPILOGUE, EPILOGUE_SCALE_A, &steps);
    append_if(scaling[1] == SCALING_EPILOGUE, EPILOGUE_SCALE_B, &steps);
    append_if(true, EPILOGUE_ALPHA, &steps);
    append_if(problem->view[VIEW_C].type, EPILOGUE_C, &steps);
    append_if(problem->view[VIEW_BIAS].type, EPILOGUE_BIAS, &steps);
    append_if(problem->activation, tlmi_step_of(problem->activation), &steps);
    append_if(problem->gated, EPILOGUE_GATE, &steps);
    arithmetic->steps = steps;
}

tlm_status tlm_activation_parse(const char *text, tlm_activation *activation) {
    REQUIRE(text);
    REQUIRE(activation);
    tlmi_word word = tlmi_whole_word(text);
    for (int i = 0; i < ACTIVATION_COUNT; i++)
        if (tlmi_word_is(word,
                         i ? tlmi_names_of_steps[EPILOGUE_RELU + i - TLM_RELU].name : "none")) {
            *activation = (tlm_activation)i;
            return TLM_OK;
        }
    return FAIL(TLM_INVALID,
                "unknown activation '%.*s'; use none, relu, relu2, gelu, gelu_tanh, silu or "
                "swiglu_clamped",
                word.length, word.start);
}
