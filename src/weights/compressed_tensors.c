/* compressed-tensors, the format of llm-compressor and vLLM. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "weights/layer.h"

#define FORMATS                                                                                    \
    "pack-quantized|int-quantized|naive-quantized|float-quantized|mxfp8-quantized|"                \
    "mxfp4-pack-quantized|nvfp4-pack-quantized"
enum { PACKED, INTEGERS, NAIVE, FLOATS, MXFP8, MXFP4, NVFP4 };
enum { PREFIX_BYTES = 128 };

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

/* Rotations and sparsity change what the codes mean. */
static tlm_status refuse_other_compression(const tlmi_checkpoint *checkpoint) {
    int unused;
    for (const char *const *key = checkpoint->settings; *key; key += 2)
        if (starts_with(*key, "transform_config."))
            return FAIL(TLM_REFUSED,
                        "Tilemma does not read compressed-tensors with a transform_config");
    return tlmi_setting_among(checkpoint, "sparsity_config.format", "dense", 0, &unused);
}

/* The prefix of the keys of the one group that has weights, such as "config_groups.group_0.". */
static tlm_status find_group(const tlmi_checkpoint *checkpoint, char prefix[PREFIX_BYTES]) {
    static const char start[] = "config_groups.";
    *prefix = 0;
    for (const char *const *key = checkpoint->settings; *key; key += 2) {
        const char *end = starts_with(*key, start) ? strstr(*key, ".weights.") : NULL;
        if (!end || (*prefix && starts_with(*key, prefix)))
            continue;
        if (*prefix || end - *key > PREFIX_BYTES / 2)
            return FAIL(TLM_INVALID, "config_groups has several groups, or one with a very long "
                                     "name; give just this layer's");
        snprintf(prefix, PREFIX_BYTES, "%.*s", (int)(end + 1 - *key), *key);
    }
    return *prefix ? TLM_OK
                   : FAIL(TLM_INVALID, "compressed-tensors needs the setting config_groups, with a "
                                       "group that has weights");
}

static tlm_status read_block(const tlmi_checkpoint *checkpoint, tlmi_layer *layer) {
    enum { TENSOR, CHANNEL, BLOCK };
    int strategy;
    int64_t block[2] = {1, 0};
    TRY(tlmi_setting_among(checkpoint, "strategy", "tensor|channel|block|group|tensor_group", -1,
                           &strategy));
    if (strategy == TENSOR)
        block[0] = 0;
    else if (strategy == BLOCK)
        TRY(tlmi_setting_numbers(checkpoint, "block_structure", 2, block));
    else if (strategy != CHANNEL)
        TRY(tlmi_setting_numbers(checkpoint, "group_size", 1, &block[1]));
    tlmi_set_block(layer, block[0], block[1]);
    return TLM_OK;
}

/* ---- Integers. Packed ones are stored with half their range added. ---- */

static void read_integers(const tlmi_layer *layer, int64_t expert, int64_t column,
                          const tlmi_column *to) {
    const int64_t first = column * layer->codes.shape[1];
    if (layer->codes.type == TLM_I32) {
        tlmi_unpack_bits(&layer->codes, expert, first, 1, layer->encoding.code_bits, layer->k,
                         to->codes);
    } else {
        const uint8_t *bytes = tlmi_element_at(&layer->codes, expert, first);
        for (int64_t k = 0; k < layer->k; k++)
            to->codes[k] = bytes[k] ^ 0x80;
    }
    tlmi_copy_scales(layer, expert, column, to->scales);
}

static int zero_at(const tlmi_layer *layer, int64_t expert, int64_t column, int64_t group) {
    const int bits = layer->encoding.code_bits;
    const int64_t groups = divide_up(layer->k, layer->block[1]), row = column / layer->block[0];
    if (layer->zeros.type == TLM_I8)
        return (uint8_t)(*tlmi_element_at(&layer->zeros, expert, row * groups + group) +
                         (1 << (bits - 1)));
    uint8_t run[32]; /* so many codes start at a word */
    tlmi_unpack_bits(&layer->zeros, expert, row / 32 * bits * groups + group, groups, bits,
                     row % 32 + 1, run);
    return run[row % 32];
}

static tlm_status take_zeros(tlmi_checkpoint *checkpoint, tlmi_layer *layer) {
    static const char name[] = "weight_zero_point";
    const int bits = layer->encoding.code_bits;
    const int64_t rows = divide_up(layer->n, layer->block[0]);
    TRY(tlmi_take(checkpoint, name, TYPE_BIT(TLM_I32) | TYPE_BIT(TLM_I8), ANY_RANK, &layer->zeros));
    TRY(tlmi_take_shaped(checkpoint, name, ~0U,
                         layer->zeros.type == TLM_I8 ? rows : divide_up(rows * bits, 32),
                         divide_up(layer->k, layer->block[1]), &layer->zeros));
    const int64_t count = max64(checkpoint->experts, 1) * layer->zeros.count;
    for (int64_t i = 0; layer->zeros.type == TLM_I8 && i < count; i++)
        if ((int8_t)layer->zeros.data[i] >> (bits - 1) != (int8_t)layer->zeros.data[i] >> 7)
            return FAIL(TLM_INVALID, "%s has a value that does not fit in %d bits", name, bits);
    layer->zero_at = zero_at;
    return TLM_OK;
}

/* A symmetric checkpoint may keep zero points, which must then be zero. */
static tlm_status skip_zeros(tlmi_checkpoint *checkpoint) {
    tlmi_tensor zeros;
    if (!tlmi_has_tensor(checkpoint, "weight_zero_point"))
        return TLM_OK;
    TRY(tlmi_take(checkpoint, "weight_zero_point", ~0U, ANY_RANK, &zeros));
    for (int64_t i = 0; i < max64(checkpoint->experts, 1) * zeros.count; i++)
        if (tlmi_load(zeros.type, zeros.data, i) != 0)
            return FAIL(TLM_INVALID, "the weights are symmetric, but %s is not zero", zeros.name);
    return TLM_OK;
}

static tlm_status take_packed(tlmi_checkpoint *checkpoint, tlmi_layer *layer) {
    static const int widths[] = {4, 5, 6, 8};
    int width;
    tlmi_tensor shape;
    TRY(tlmi_setting_among(checkpoint, "num_bits", "4|5|6|8", -1, &width));
    TRY(tlmi_take_codes(checkpoint, "weight_packed", TYPE_BIT(TLM_I32), 2, &layer->codes));
    const int bits = layer->encoding.code_bits = widths[width];
    const int64_t words = layer->codes.shape[1];
    layer->n = layer->codes.shape[0];
    const int64_t experts = checkpoint->experts;
    checkpoint->experts = 0; /* a stack may have one shape for all */
    TRY(tlmi_take(checkpoint, "weight_shape", TYPE_BIT(TLM_I32), ANY_RANK, &shape));
    checkpoint->experts = experts;
    layer->k = (int32_t)tlmi_word_at(&shape, 0, shape.count - 1);
    if (shape.count < 2 || tlmi_word_at(&shape, 0, shape.count - 2) != layer->n || layer->k < 1 ||
        divide_up(layer->k * bits, 32) != words)
        return FAIL(TLM_INVALID,
                    "%s disagrees with %s, which has %" PRId64 " rows of %" PRId64
                    " words for codes of %d bits",
                    shape.name, layer->codes.name, layer->n, words, bits);
    layer->plain = bits == 8 ? TLM_I8 : TLM_TYPE_NONE;
    layer->is_offset = true;
    return TLM_OK;
}

static tlm_status take_codes(tlmi_checkpoint *checkpoint, int format, bool is_float,
                             tlmi_layer *layer) {
    int unused;
    if (format == PACKED)
        return take_packed(checkpoint, layer);
    if (is_float)
        TRY(tlmi_setting_among(checkpoint, "num_bits", format >= MXFP4 ? "4" : "8", -1, &unused));
    layer->encoding.code_bits = 8;
    if (format == NVFP4) {
        layer->global_divides = true;
        return tlmi_take_nvfp4(checkpoint, "weight_packed", "weight_global_scale", layer);
    }
    return format == MXFP4 ? tlmi_take_elements(checkpoint, "weight_packed", BYTE_TYPES, layer)
                           : tlmi_take_elements(checkpoint, "weight",
                                                TYPE_BIT(is_float ? TLM_E4M3 : TLM_I8), layer);
}

static tlm_status import_group(tlmi_checkpoint *checkpoint, int format, tlmi_layer *layer) {
    int is_float, is_asymmetric;
    TRY(tlmi_setting_among(checkpoint, "type", "int|float", format >= FLOATS, &is_float));
    if (format != NAIVE && is_float != (format >= FLOATS))
        return FAIL(TLM_INVALID, "the weights' type, %s, disagrees with the format",
                    tlmi_setting(checkpoint, "type"));
    TRY(tlmi_setting_among(checkpoint, "symmetric", is_float ? "true" : "true|false", 0,
                           &is_asymmetric));
    TRY(take_codes(checkpoint, format, is_float, layer));
    if (format == NVFP4)
        return skip_zeros(checkpoint);
    TRY(read_block(checkpoint, layer));
    const bool is_mx = format >= MXFP8;
    TRY(tlmi_take_scales(checkpoint, "weight_scale", is_mx ? TYPE_BIT(TLM_E8M0) : WIDE_FLOATS,
                         is_mx ? TLM_E8M0 : TLM_TYPE_NONE, layer));
    TRY(is_asymmetric ? take_zeros(checkpoint, layer) : skip_zeros(checkpoint));
    if (!is_float && (tlmi_has_tensor(checkpoint, "weight_g_idx") ||
                      tlmi_setting_is(checkpoint, "actorder", "group") ||
                      tlmi_setting_is(checkpoint, "actorder", "dynamic") ||
                      tlmi_setting_is(checkpoint, "actorder", "true")))
        TRY(tlmi_take_index(checkpoint, "weight_g_idx", layer));
    if (is_asymmetric || layer->index.data)
        layer->plain = TLM_TYPE_NONE;
    layer->encoding.zero_point = 1 << (layer->encoding.code_bits - 1);
    layer->read = read_integers;
    return TLM_OK;
}

tlm_status tlmi_import_compressed_tensors(tlmi_checkpoint *checkpoint, tlmi_layer *layer) {
    char group[PREFIX_BYTES], weights[PREFIX_BYTES + 8];
    int format;
    TRY(refuse_other_compression(checkpoint));
    TRY(find_group(checkpoint, group));
    snprintf(weights, sizeof weights, "%sweights.", group);
    checkpoint->prefix = group;
    if (!tlmi_setting(checkpoint, "format"))
        checkpoint->prefix = NULL;
    tlm_status status = tlmi_setting_among(checkpoint, "format", FORMATS, -1, &format);
    checkpoint->prefix = weights;
    if (status == TLM_OK)
        status = import_group(checkpoint, format, layer);
    checkpoint->prefix = NULL;
    return status;
}
