/* Prints a kernel with a tile statement inside it: out = relu(x w + bias), where x is M x 256, w is
 * stored 32 x 256, and each block is one wave that computes 32 rows.
 *
 *     fused_kernel gfx942 > kernel.hip        fused_kernel sm_80 > kernel.cu */
#include <stdio.h>
#include <stdlib.h>

#include <tilemma/tilemma.h>

static tlm_tile_statement *render(const char *target, tlm_site site) {
    tlm_tile_operand a = {
        .size = sizeof a, .type = TLM_F16, .pointer = "x", .offset = "k", .leading_dimension = 256};
    tlm_tile_operand b = {.size = sizeof b,
                          .type = TLM_F16,
                          .pointer = "w",
                          .offset = "k",
                          .leading_dimension = 256,
                          .transposed = 1};
    tlm_tile_operand d = {.size = sizeof d,
                          .type = TLM_F32,
                          .pointer = "sums",
                          .place = TLM_PLACE_SHARED,
                          .leading_dimension = 32};
    tlm_tile tile = {.size = sizeof tile,
                     .target = target,
                     .a = &a,
                     .b = &b,
                     .d = &d,
                     .site = site,
                     .m = 32,
                     .n = 32,
                     .k = 64};
    tlm_tile_statement *statement;
    if (tlm_tile_render(&tile, NULL, &statement) != TLM_OK) {
        fprintf(stderr, "%s\n", tlm_error_message());
        exit(1);
    }
    if (!statement->accepted)
        fprintf(stderr, "scalar fallback: %s\n", statement->reason);
    return statement;
}

int main(int argc, char **argv) {
    tlm_target_info target = {.size = sizeof target};
    if (argc != 2 || tlm_target_query(argv[1], &target) != TLM_OK ||
        target.family == TLM_FAMILY_METAL) {
        fprintf(stderr, "usage: fused_kernel TARGET, where that is an NVIDIA or AMD GPU\n");
        return 2;
    }
    int cuda = target.family == TLM_FAMILY_NVIDIA;
    const char *barrier = cuda ? "__syncthreads();"
                               : "__builtin_amdgcn_fence(__ATOMIC_ACQ_REL, \"workgroup\"); "
                                 "__builtin_amdgcn_s_barrier();";
    tlm_tile_statement *scope = render(argv[1], TLM_SITE_SCOPE),
                       *update = render(argv[1], TLM_SITE_UPDATE);

    printf("%s\nextern \"C\" %s void dense_relu(const short *x, const short *w, const float *bias, "
           "float *out) {\n",
           scope->prelude, cuda ? "__global__" : "__attribute__((global))");
    printf("alignas(%d) %s float sums[32 * 32];\n", scope->alignment,
           cuda ? "__shared__" : "__attribute__((shared))");
    printf("const int lane = %s;\nconst long block = %s;\nx += block * 32 * 256;\n",
           cuda ? "threadIdx.x" : "__builtin_amdgcn_workitem_id_x()",
           cuda ? "blockIdx.x" : "__builtin_amdgcn_workgroup_id_x()");
    printf("for (int i = lane; i < 32 * 32; i += %d)\n    sums[i] = bias[i %% 32];\n%s\n",
           scope->wave, barrier);
    printf("%sfor (int k = 0; k < 256; k += 64)\n%s%s%s\n", scope->source, update->source,
           scope->closing, barrier);
    printf("for (int i = lane; i < 32 * 32; i += %d)\n    out[block * 32 * 32 + i] = sums[i] < 0 ? "
           "0 : sums[i];\n}\n",
           scope->wave);

    tlm_free(scope);
    tlm_free(update);
    return 0;
}
