/* Any CPU: the compiler's own vectors, and no fused multiply-add in the main loop. */
#define VECTOR_BYTES 16
#define OTHER_WORDS (1 << WORD_I32)
#include "cpu/isa/portable.h"

ALWAYS_INLINE floats multiply_add(tlmi_word_kind word, bool right_signed, floats left, floats right,
                                  floats sum) {
    (void)right_signed;
    if (word == WORD_F32)
        return sum + left * right;
    if (word == WORD_F64)
        return (floats)((doubles)sum + (doubles)left * (doubles)right);
    return (floats)((bits)sum + (bits)left * (bits)right);
}

#include "cpu/vector/fixed.h"
#include "cpu/vector/microkernel.h"
#include "cpu/vector/record_panels.h"
#include "cpu/vector/routines.h"

static void multiply_f32(tlmi_panel_block *block) {
    multiply_rest((tile_shape){WORD_F32, 2, 4}, NULL, block, 0);
}

static void multiply_scaled_f32(tlmi_panel_block *block) {
    multiply_rest((tile_shape){WORD_F32, 2, 4, .scaled = true}, NULL, block, 0);
}

static void multiply_f64(tlmi_panel_block *block) {
    multiply_rest((tile_shape){WORD_F64, 2, 4}, NULL, block, 0);
}

static void multiply_i32(tlmi_panel_block *block) {
    multiply_rest((tile_shape){WORD_I32, 2, 4}, NULL, block, 0);
}

static void multiply_scaled_i32(tlmi_panel_block *block) {
    multiply_rest((tile_shape){WORD_I32, 2, 4, .scaled = true}, NULL, block, 0);
}

static tlmi_panel_kernel *panel_kernel(tlmi_kernel_key key) {
    static tlmi_panel_kernel *const kernels[][2] = {
        [WORD_F32] = {multiply_f32, multiply_scaled_f32},
        [WORD_F64] = {multiply_f64},
        [WORD_I32] = {multiply_i32, multiply_scaled_i32}};
    return kernels[key.word][key.scaled];
}

static const tlmi_weight_routines weight_routines = {decode_records, decode_pairs, round_to_pairs};
static const tlmi_fixed_routines fixed_routines = {FIXED_ROUTINES};

const tlmi_isa tlmi_generic = {ROUTINES, panel_kernel, .weights = &weight_routines,
                               .fixed = &fixed_routines};

/* A narrow sum, held in f64 and rounded after every fused multiply-add. */
void tlmi_software(tlmi_panel_block *block) {
    enum { PANEL = PANEL_COLUMNS / 2 };
    for (int64_t i = 0; i < block->rows; i++) {
        const double *left = (const double *)(block->left + i * block->left_pitch);
        double *sums = (double *)(block->sums + i * block->sums_pitch);
        for (int64_t first = 0; first < block->columns; first += PANEL, sums += PANEL) {
            const char *line = block->right + first / PANEL * block->panel_pitch;
            int64_t count = min64(PANEL, block->columns - first);
            if (block->first)
                memset(sums, 0, PANEL * sizeof *sums);
            for (int64_t k = 0; k < block->depth; k++, line += block->line_pitch)
                for (int64_t j = 0; j < count; j++)
                    sums[j] =
                        tlmi_fma(block->rounding, left[k], ((const double *)line)[j], sums[j]);
        }
    }
}
