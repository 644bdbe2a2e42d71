/* A bf16 layer with f32 results, in one call. */
#include <stdio.h>

#include <tilemma/tilemma.h>

int main(void) {
    const float x[2][3] = {{1, 2, 3}, {4, 5, 6}}, w[2][3] = {{1, 0, 1}, {0.5F, 0.5F, 0.5F}};
    uint16_t weights[2][3];
    float y[2][2];
    tlm_matrix a = {.size = sizeof a, .type = TLM_F32, .row_stride = 3, .column_stride = 1};
    tlm_matrix b = {
        .size = sizeof b, .type = TLM_BF16, .row_stride = 1, .column_stride = 3}; /* N x K */
    tlm_matrix d = {.size = sizeof d, .type = TLM_F32, .row_stride = 2, .column_stride = 1};
    tlm_problem problem = {
        .size = sizeof problem, .m = 2, .n = 2, .k = 3, .a = &a, .b = &b, .d = &d};
    tlm_arguments arguments = {.size = sizeof arguments, .alpha = 1, .a = x, .b = weights, .d = y};
    tlm_policy policy = {.size = sizeof policy, .keep_subnormals = TLM_ON};

    if (tlm_convert(TLM_F32, w, TLM_BF16, weights, 6, 0) != TLM_OK ||
        tlm_matmul(NULL, "cpu", &problem, &policy, &arguments) != TLM_OK) {
        fprintf(stderr, "%s\n", tlm_error_message());
        return 1;
    }
    printf("%g %g\n%g %g\n", y[0][0], y[0][1], y[1][0], y[1][1]);
    return 0;
}
