/* The instruction and the files of Hopper's own kernels. */
#include "emit/emit.h"
#include "emit/wrapper.h"
#include "families/hopper.h"
#include "families/hopper_layout.h"

static void print_planes(tlmi_text *text) {
    tlmi_print_file("hopper/pipeline.cuh", text);
    tlmi_print(text, "constexpr int PLANE_PRODUCTS = %d, PLANE_ORDER[][2] = {", PLANE_PRODUCTS);
    for (int i = 0; i < PLANE_PRODUCTS; i++)
        tlmi_print(text, "%s{%d, %d}", i ? ", " : "", tlmi_plane_order[i][0],
                   tlmi_plane_order[i][1]);
    tlmi_print(text, "};\n");
    tlmi_print_file("hopper/planes.cuh", text);
}

static void print_widening(const tlmi_variant *variant, tlmi_text *text) {
    const int left = variant->transposed;
    tlmi_print_file(variant->loaded_along_k[left] ? "hopper/along.cuh" : "hopper/across.cuh", text);
    if (variant->fold[left] && variant->operand[left] == TLM_F16)
        tlmi_print_file("hopper/outliers.cuh", text);
    tlmi_print_file("hopper/widen.cuh", text);
}

/* What the families put before the instruction's wrapper. */
static void print_shared(const tlmi_variant *variant, tlmi_text *text) {
    const bool decodes = variant->widens && variant->transposed && variant->encoding.code_bits;
    const tlmi_constant constants[] = {
        {"NARROWEST", variant->narrowest},
        {"WIDTH_STEP", variant->width_step},
        {"WEIGHT_BITS", variant->weight_bits},
        {"LEAST_F16_FOLD", LEAST_F16_FOLD},
        {"MOST_F16_FOLD", MOST_F16_FOLD},
        {"MULTIPLIES_PAIRS",
         decodes && tlmi_multiplies_pairs(&variant->encoding, variant->operand[VIEW_B])}};
    tlmi_print_constants(variant, constants, COUNT_OF(constants), text);
    tlmi_print_file("segments.cuh", text);
    if (variant->converted[0] || variant->converted[1])
        tlmi_print_file("convert.cuh", text);
    tlmi_print_file("hopper/units.cuh", text);
    if (variant->widens)
        tlmi_print_file(decodes ? "hopper/records.cuh" : "hopper/weights.cuh", text);
}

/* The kernel calls compute_tile, which each of the three main loops defines. */
void tlmi_print_hopper(const tlmi_variant *variant, tlmi_text *text) {
    const int left = variant->transposed;
    const tlmi_constant constants[] = {{"BARRIER_BYTES", HOPPER_BARRIER_BYTES},
                                       {"REDO_CHAINS", REDO_CHAINS},
                                       {"B_IS_ENCODED", variant->encoding.code_bits != 0},
                                       {"FACTOR_BYTES", variant->factor_bytes},
                                       {"CONSUMER_REGISTERS", variant->consumer_registers},
                                       {"GATHERS_PARTS", variant->gathers_parts},
                                       {"WIDEST_GATHERED_APART", HOPPER_WIDEST_GATHERED_APART},
                                       {"TRANSPOSED_STORE", variant->transposed_store},
                                       {"BULK_STORE", variant->bulk_store},
                                       {"WIDE_C", variant->wide_c},
                                       {"FUSES_GATE", variant->gate.is_fused},
                                       {"CHUNK_BYTES", variant->chunk_bytes}};
    print_shared(variant, text);
    tlmi_print_constants(variant, constants, COUNT_OF(constants), text);
    if (!variant->widens)
        tlmi_print_file("hopper/slice_scales.cuh", text);
    tlmi_print_wgmma(
        &(tlmi_wgmma){.operand = {variant->operand[left], variant->operand[!left]},
                      .along_k = {variant->loaded_along_k[left], variant->loaded_along_k[!left]},
                      .accumulator = variant->accumulator,
                      .columns = variant->instruction_width,
                      .left_in_registers = variant->widens,
                      .narrowest = variant->narrowest,
                      .step = variant->width_step},
        text);
    if (variant->widens)
        print_widening(variant, text);
    else if (variant->planes[VIEW_B] > 1 && !variant->plane_shift[VIEW_B])
        print_planes(text);
    else
        tlmi_print_file("hopper/sums.cuh", text);
    tlmi_print_file("hopper/kernel.cu", text);
}

void tlmi_print_hopper_small(const tlmi_variant *variant, tlmi_text *text) {
    print_shared(variant, text);
    tlmi_print_wgmma(&(tlmi_wgmma){.operand = {variant->operand[0], variant->operand[1]},
                                   .along_k = {true, true},
                                   .accumulator = variant->accumulator,
                                   .columns = variant->instruction_width},
                     text);
    tlmi_print_file("hopper_small/kernel.cu", text);
}

void tlmi_print_few_rows(const tlmi_variant *variant, tlmi_text *text) {
    const tlmi_instruction *row = &tlmi_instructions[variant->instruction];
    print_shared(variant, text);
    tlmi_print_unit(&(tlmi_use){row, SM90, 32, row->n, {variant->operand[0], variant->operand[1]}},
                    text);
    tlmi_print_file(variant->encoding.code_bits ? "few_rows/records.cuh" : "few_rows/arrays.cuh",
                    text);
    tlmi_print_file("few_rows/kernel.cu", text);
}
