/* bitsandbytes' NF4. Its codes and blocks run through the flattened matrix. */
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "weights/layer.h"

static float float_at(const tlmi_tensor *tensor, int64_t index) {
    return (float)tlmi_load(tensor->type, tensor->data, index);
}

/* Nested scales are codes themselves, and are decoded here as bitsandbytes decodes them. */
static float scale_of(const tlmi_layer *layer, int64_t block) {
    if (layer->scales.type != TLM_U8)
        return float_at(&layer->scales, block);
    return float_at(&layer->nested_table, layer->scales.data[block]) *
               float_at(&layer->nested_scales, block / layer->nested_block) +
           layer->nested_offset;
}

static void read_nf4(const tlmi_layer *layer, int64_t expert, int64_t column,
                     const tlmi_column *to) {
    (void)expert;
    const int64_t first = column * layer->k, group = layer->encoding.group;
    for (int64_t k = 0; k < layer->k; k++)
        to->codes[k] = layer->codes.data[(first + k) / 2] >> (~(first + k) & 1) * 4 & 15;
    for (int64_t k = 0; k < layer->k; k += group) {
        const float scale = scale_of(layer, (first + k) / layer->block[1]);
        memcpy(to->scales + k / group * 4, &scale, sizeof scale);
    }
}

/* The host program's locale may write a comma for the point. */
static tlm_status read_offset(const tlmi_checkpoint *checkpoint, float *offset) {
    const char *text = tlmi_setting(checkpoint, "nested_offset");
    if (!text)
        return FAIL(TLM_INVALID, "bitsandbytes needs the setting nested_offset");
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!plain)
        return FAIL_NO_MEMORY();
    char *end;
    *offset = (float)strtod_l(text, &end, plain);
    freelocale(plain);
    return end > text && !*end ? TLM_OK
                               : FAIL(TLM_INVALID, "nested_offset is '%s', not a number", text);
}

static tlm_status take_nested(tlmi_checkpoint *checkpoint, tlmi_layer *layer) {
    TRY(read_offset(checkpoint, &layer->nested_offset));
    TRY(tlmi_setting_numbers(checkpoint, "nested_blocksize", 1, &layer->nested_block));
    if (layer->nested_block < 1)
        return FAIL(TLM_INVALID, "bitsandbytes' nested_blocksize must be positive");
    TRY(tlmi_take_shaped(checkpoint, "nested_quant_map", TYPE_BIT(TLM_F32), 1, 256,
                         &layer->nested_table));
    return tlmi_take_shaped(checkpoint, "nested_absmax", TYPE_BIT(TLM_F32), 1,
                            divide_up(layer->scales.count, layer->nested_block),
                            &layer->nested_scales);
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

tlm_status tlmi_import_nf4(tlmi_checkpoint *checkpoint, tlmi_layer *layer) {
    int unused;
    int64_t shape[2];
    tlmi_tensor table;
    if (tlmi_setting_is(checkpoint, "load_in_8bit", "true"))
        return FAIL(TLM_REFUSED, "Tilemma does not read bitsandbytes with load_in_8bit=true");
    TRY(tlmi_setting_among(checkpoint, "bnb_4bit_quant_type", "nf4", 0, &unused));
    TRY(tlmi_setting_among(checkpoint, "quant_type", "nf4", -1, &unused));
    TRY(tlmi_setting_numbers(checkpoint, "shape", 2, shape));
    TRY(tlmi_setting_numbers(checkpoint, "blocksize", 1, &layer->block[1]));
    if (shape[0] < 1 || shape[1] < 1 || layer->block[1] < 1)
        return FAIL(TLM_INVALID, "bitsandbytes' shape and blocksize must be positive");
    layer->n = shape[0];
    layer->k = shape[1];
    /* The bytes may be stored as any type. */
    TRY(tlmi_take(checkpoint, "weight", ~0U, ANY_RANK, &layer->codes));
    TRY(tlmi_take_shaped(checkpoint, "weight", ~0U,
                         divide_up(layer->n * layer->k, 2L * tlmi_bytes(layer->codes.type)), 1,
                         &layer->codes));
    TRY(tlmi_take_shaped(checkpoint, "quant_map", TYPE_BIT(TLM_F32), 1, 16, &table));
    TRY(tlmi_take_shaped(checkpoint, "absmax", TYPE_BIT(TLM_F32) | TYPE_BIT(TLM_U8), 1,
                         divide_up(layer->n * layer->k, layer->block[1]), &layer->scales));
    layer->encoding = (tlm_encoding){.code_bits = 4,
                                     .group = (int32_t)common_divisor(layer->k, layer->block[1]),
                                     .has_table = 1,
                                     .scale = TLM_F32};
    for (int code = 0; code < 16; code++)
        if (!isfinite(layer->encoding.table[code] = float_at(&table, code)))
            return FAIL(TLM_INVALID, "%s has a value that is not finite", table.name);
    layer->read = read_nf4;
    return layer->scales.type == TLM_U8 ? take_nested(checkpoint, layer) : TLM_OK;
}
