/* The instruction and the files of Hopper's own kernels. */
#include "emit/emit.h"
#include "emit/wrapper.h"
#include "families/hopper.h"

static void print_planes(tlmi_text *text) {
    tlmi_print_file("hopper/pipeline.cuh", text);
    tlmi_print(text, "constexpr int REDO_CHAINS = %d, PLANE_PRODUCTS = %d, PLANE_ORDER[][2] = {",
               REDO_CHAINS, PLANE_PRODUCTS);
    for (int i = 0; i < PLANE_PRODUCTS; i++)
        tlmi_print(text, "%s{%d, %d}", i ? ", " : "", tlmi_plane_order[i][0],
                   tlmi_plane_order[i][1]);
    tlmi_print(text, "};\n");
    tlmi_print_file("hopper/planes.cuh", text);
}

/* What both families put before the instruction's wrapper. */
static void print_shared(const tlmi_variant *variant, tlmi_text *text) {
    tlmi_print_file("segments.cuh", text);
    if (variant->converted[0] || variant->converted[1])
        tlmi_print_file("convert.cuh", text);
    tlmi_print_file("hopper/units.cuh", text);
    if (variant->widens)
        tlmi_print_file("hopper/weights.cuh", text);
}

/* The kernel calls compute_tile, which each of the three main loops defines. */
void tlmi_print_hopper(const tlmi_variant *variant, tlmi_text *text) {
    int left = variant->transposed;
    print_shared(variant, text);
    tlmi_print_wgmma(
        &(tlmi_wgmma){.operand = {variant->operand[left], variant->operand[!left]},
                      .along_k = {variant->loaded_along_k[left], variant->loaded_along_k[!left]},
                      .accumulator = variant->accumulator,
                      .columns = variant->instruction_width,
                      .left_in_registers = variant->widens},
        text);
    if (variant->planes > 1)
        print_planes(text);
    else
        tlmi_print_file(variant->widens ? "hopper/widen.cuh" : "hopper/sums.cuh", text);
    tlmi_print_file("hopper/kernel.cu", text);
}

void tlmi_print_few_rows(const tlmi_variant *variant, tlmi_text *text) {
    const tlmi_instruction *row = &tlmi_instructions[variant->instruction];
    print_shared(variant, text);
    tlmi_print_unit(&(tlmi_use){row, SM90, 32, row->n, {variant->operand[0], variant->operand[1]}},
                    text);
    tlmi_print_file("few_rows/kernel.cu", text);
}
