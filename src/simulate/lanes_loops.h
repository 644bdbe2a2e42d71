/* Defines ROUTINES, for the vectors of lanes_types.h. */
#include "simulate/lanes_steps.h"

static FOR_THIS_CPU void prepare_side(const tlmi_unit *unit, int side, int count,
                                      tlmi_chunk *chunk) {
    double normal = tlmi_smallest_normal(unit->operand[side]);
    bool flushes = tlmi_flushes(&unit->model, unit->operand[side]);
    bool is_grouped = unit->model.step == STEP_GROUPED;
    for (int k = 0; (flushes || tlmi_cuts_terms(&unit->model)) && k < count; k++)
        for (int i = 0; i < PATCH; i += LANES) {
            doubles *value = (doubles *)&chunk->value[side][k][i];
            if (flushes)
                *value = choose(magnitude(*value) < normal, times_sign(all(0), *value), *value);
            const doubles scale = chunk->is_scaled
                                      ? *(doubles *)&chunk->scale_power[side][k / GROUP_PRODUCTS][i]
                                      : all(1);
            *(doubles *)&chunk->power[side][k][i] =
                only(*value != 0, is_grouped ? scale : larger(power_of(*value), scale * normal));
        }
}

PRIMITIVE void sweep(doubles (*step)(const constants *, terms, doubles), const constants *self,
                     const tlmi_chunk *chunk, const int extent[2], int count, tlmi_square sums) {
    for (int k = 0, rows = extent[0], columns = extent[1]; k < count; k += self->products)
        for (int i = 0; i < rows; i++)
            for (int j = 0; j < columns; j += LANES) {
                terms at = {&chunk->value[0][k][i], &chunk->value[1][k][j], &chunk->power[0][k][i],
                            &chunk->power[1][k][j]};
                *(doubles *)&sums[i][j] = step(self, at, *(doubles *)&sums[i][j]);
            }
}

/* A narrower sum is rounded from the f64 product, which must then be exact. */
static bool has_exact_products(const tlmi_chunk *chunk, int count) {
    bool exact = true;
    for (int side = 0; side < 2; side++)
        for (int k = 0; k < count; k++)
            for (int i = 0; i < PATCH; i++) {
                double value = chunk->value[side][k][i];
                exact &= !(value < (float)value) & !(value > (float)value);
            }
    return exact;
}

static FOR_THIS_CPU void add(const tlmi_unit *unit, tlmi_chunk *chunk, const int extent[2],
                             int count, tlmi_square sums) {
    const tlmi_model *model = &unit->model;
    const tlmi_format *format = &tlmi_formats[unit->accumulator];
    int fraction_bits = tlmi_sums_short(model) && unit->accumulator == TLM_F32
                            ? model->result_bits
                            : format->fraction_bits;
    const constants self = {.products = model->products,
                            .groups = tlmi_is_fp8(unit->operand[0]) ? 2 : 1,
                            .accumulator = unit->accumulator,
                            .grain = tlmi_two_to(-model->kept_bits),
                            .floor = tlmi_two_to(model->exponent_floor),
                            .normal = tlmi_smallest_normal(unit->accumulator),
                            .last_place = tlmi_two_to(-fraction_bits),
                            .largest = format->largest};
    prepare_side(unit, 0, count, chunk);
    prepare_side(unit, 1, count, chunk);
#define SWEEP(step) sweep(step, &self, chunk, extent, count, sums)
    switch (model->step) {
    case STEP_INTEGER: SWEEP(integer_step); return;
    case STEP_MULTIPLY_ADD: SWEEP(multiply_add_step); return;
    case STEP_ODD_FIRST: SWEEP(odd_first_step); return;
    case STEP_TWO_CHAINS: SWEEP(two_chains_step); return;
    case STEP_ODD_PAIRS: SWEEP(odd_pairs_step); return;
    case STEP_EXACT: SWEEP(exact_step); return;
    case STEP_TREE: SWEEP(tree_step); return;
    case STEP_ALIGNED: SWEEP(aligned_step); return;
    case STEP_GROUPED: SWEEP(grouped_step); return;
    case STEP_CDNA3: SWEEP(cdna3_step); return;
    case STEP_RDNA3: SWEEP(rdna3_step); return;
    case STEP_RDNA4: SWEEP(rdna4_step); return;
    default: break;
    }
    if (model->step == STEP_FMA && unit->accumulator == TLM_F64)
        SWEEP(f64_fma_step);
    else if (model->step == STEP_FMA && format->kind != KIND_FNUZ &&
             (unit->operand[0] != TLM_F64 || has_exact_products(chunk, count)))
        SWEEP(fma_step);
    else /* NaN: the sums in fp8, and the instructions that no plan chooses, take the plain steps */
        memset(sums, 0xff, sizeof(tlmi_square));
}

enum { BLOCK_ROWS = 4, BLOCK = 2 * BLOCK_ROWS /* vectors that stay in registers */ };

PRIMITIVE doubles *in_block(tlmi_square square, int i, int j, int at) {
    return (doubles *)&square[i + at / 2][j + at % 2 * LANES];
}

PRIMITIVE void multiply_block(tlmi_panel sides[2], int i, int j, int k, int end, tlmi_square sums,
                              tlmi_square peaks) {
    doubles block[BLOCK];
#pragma GCC unroll 8
    for (int at = 0; at < BLOCK; at++) {
        block[at] = *in_block(sums, i, j, at);
    }
    for (; k < end; k++) {
#pragma GCC unroll 8
        for (int at = 0; at < BLOCK; at++)
            block[at] += product_of(&sides[0][k][i + at / 2], &sides[1][k][j + at % 2 * LANES], 0);
    }
#pragma GCC unroll 8
    for (int at = 0; at < BLOCK; at++) {
        *in_block(sums, i, j, at) = block[at];
        if (peaks)
            *in_block(peaks, i, j, at) = larger(magnitude(block[at]), *in_block(peaks, i, j, at));
    }
}

static FOR_THIS_CPU void multiply(tlmi_panel sides[2], const int extent[2], int count,
                                  tlmi_square sums, tlmi_square peaks) {
    enum { STRETCH = 16 };
    for (int k = 0; k < count; k += STRETCH)
        for (int i = 0; i < extent[0]; i += BLOCK_ROWS)
            for (int j = 0; j < extent[1]; j += 2 * LANES)
                multiply_block(sides, i, j, k, (int)min64(k + STRETCH, count), sums, peaks);
}

const tlmi_lanes_routines ROUTINES = {add, multiply};
