/* GPTQ and AWQ. Both have scales and zero points that are groups x outputs, with the zero points
 * packed along the outputs. */
#include <string.h>

#include "weights/layer.h"

enum { STORES_ONE_LESS, STORES_ZEROS };

static void read_scales(const tlmi_layer *layer, int64_t expert, int64_t column, uint8_t *to) {
    const int64_t bytes = tlmi_bytes(layer->scales.type);
    for (int64_t group = 0; group < layer->scales.count / layer->n; group++)
        memcpy(to + group * bytes,
               tlmi_element_at(&layer->scales, expert, group * layer->n + column), (size_t)bytes);
}

static tlm_status take_groups(tlmi_checkpoint *checkpoint, tlmi_layer *layer) {
    int64_t group;
    TRY(tlmi_setting_numbers(checkpoint, "group_size", 1, &group));
    if (!group)
        return FAIL(TLM_INVALID, "%s's group_size is 0", checkpoint->format);
    tlmi_set_block(layer, 1, group);
    const int64_t groups = divide_up(layer->k, layer->block[1]);
    TRY(tlmi_take_shaped(checkpoint, "scales", WIDE_FLOATS, groups, layer->n, &layer->scales));
    layer->encoding.scale = layer->scales.type;
    return tlmi_take_shaped(checkpoint, "qzeros", TYPE_BIT(TLM_I32), groups,
                            divide_up(layer->n * layer->encoding.code_bits, 32), &layer->zeros);
}

/* ---- GPTQ packs its codes along the inputs ---- */

static void read_gptq(const tlmi_layer *layer, int64_t expert, int64_t column,
                      const tlmi_column *to) {
    tlmi_unpack_bits(&layer->codes, expert, column, layer->n, layer->encoding.code_bits, layer->k,
                     to->codes);
    read_scales(layer, expert, column, to->scales);
}

/* The older variant subtracted its ones from whole words, so adding them back must carry. */
static int gptq_zero(const tlmi_layer *layer, int64_t expert, int64_t column, int64_t group) {
    const int bits = layer->encoding.code_bits;
    const uint32_t mask = (1U << bits) - 1;
    const uint32_t word = tlmi_word_at(&layer->zeros, expert,
                                       group * divide_up(layer->n * bits, 32) + column * bits / 32);
    const uint32_t ones = layer->variant == STORES_ONE_LESS ? UINT32_MAX / mask : 0;
    return (int)((word + ones) >> column * bits % 32 & mask);
}

tlm_status tlmi_import_gptq(tlmi_checkpoint *checkpoint, tlmi_layer *layer) {
    int is_wide, stated;
    TRY(tlmi_setting_among(checkpoint, "bits", "4|8", -1, &is_wide));
    TRY(tlmi_setting_among(checkpoint, "format", "gptq|gptq_v2", STORES_ONE_LESS, &stated));
    TRY(tlmi_setting_among(checkpoint, "checkpoint_format", "gptq|gptq_v2", stated,
                           &layer->variant));
    if (tlmi_setting(checkpoint, "format") && stated != layer->variant)
        return FAIL(TLM_INVALID, "gptq's settings format and checkpoint_format disagree");
    if (tlmi_setting_is(checkpoint, "is_marlin_format", "true"))
        return FAIL(TLM_REFUSED, "Tilemma does not read gptq with is_marlin_format=true");
    TRY(tlmi_take_codes(checkpoint, "qweight", TYPE_BIT(TLM_I32), 2, &layer->codes));
    layer->encoding.code_bits = is_wide ? 8 : 4;
    layer->k = layer->codes.shape[0] * 32 / layer->encoding.code_bits;
    layer->n = layer->codes.shape[1];
    layer->read = read_gptq;
    layer->zero_at = gptq_zero;
    TRY(take_groups(checkpoint, layer));
    const bool is_shuffled = tlmi_setting_is(checkpoint, "desc_act", "true") &&
                             !tlmi_setting_is(checkpoint, "static_groups", "true") &&
                             layer->block[1] < layer->k;
    return is_shuffled || tlmi_has_tensor(checkpoint, "g_idx")
               ? tlmi_take_index(checkpoint, "g_idx", layer)
               : TLM_OK;
}

/* ---- AWQ packs them along the outputs: the four even ones, and then the four odd ---- */

static int awq_nibble(const tlmi_layer *layer, const tlmi_tensor *words, int64_t expert,
                      int64_t row, int64_t column) {
    const uint32_t word = tlmi_word_at(words, expert, row * (layer->n / 8) + column / 8);
    return (int)(word >> (column % 8 / 2 * 4 + column % 2 * 16) & 15);
}

static void read_awq(const tlmi_layer *layer, int64_t expert, int64_t column,
                     const tlmi_column *to) {
    for (int64_t k = 0; k < layer->k; k++)
        to->codes[k] = (uint8_t)awq_nibble(layer, &layer->codes, expert, k, column);
    read_scales(layer, expert, column, to->scales);
}

static int awq_zero(const tlmi_layer *layer, int64_t expert, int64_t column, int64_t group) {
    return awq_nibble(layer, &layer->zeros, expert, group, column);
}

tlm_status tlmi_import_awq(tlmi_checkpoint *checkpoint, tlmi_layer *layer) {
    int unused;
    TRY(tlmi_setting_among(checkpoint, "bits", "4", -1, &unused));
    TRY(tlmi_setting_among(checkpoint, "version", "gemm", 0, &unused));
    TRY(tlmi_setting_among(checkpoint, "format", "gemm", 0, &unused));
    TRY(tlmi_setting_among(checkpoint, "zero_point", "true", 0, &unused));
    TRY(tlmi_take_codes(checkpoint, "qweight", TYPE_BIT(TLM_I32), 2, &layer->codes));
    layer->encoding.code_bits = 4;
    layer->k = layer->codes.shape[0];
    layer->n = layer->codes.shape[1] * 8;
    layer->read = read_awq;
    layer->zero_at = awq_zero;
    return take_groups(checkpoint, layer);
}
