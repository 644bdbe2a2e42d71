/* The tensors that several formats have in common. */
#include <inttypes.h>
#include <string.h>

#include "weights/layer.h"

void tlmi_set_block(tlmi_layer *layer, int64_t outputs, int64_t inputs) {
    layer->block[0] = outputs > 0 ? min64(outputs, layer->n) : layer->n;
    layer->block[1] = inputs > 0 ? inputs : layer->k;
    layer->encoding.group = (int32_t)min64(layer->block[1], INT32_MAX);
}

tlm_status tlmi_take_scales(tlmi_checkpoint *checkpoint, const char *name, uint32_t types,
                            tlm_type of_bytes, tlmi_layer *layer) {
    TRY(tlmi_take_shaped(checkpoint, name, types | (of_bytes ? TYPE_BIT(TLM_U8) : 0),
                         divide_up(layer->n, layer->block[0]), divide_up(layer->k, layer->block[1]),
                         &layer->scales));
    if (layer->scales.type == TLM_U8)
        layer->scales.type = of_bytes;
    layer->encoding.scale = layer->scales.type;
    return TLM_OK;
}

void tlmi_copy_scales(const tlmi_layer *layer, int64_t expert, int64_t column, uint8_t *to) {
    const int64_t groups = divide_up(layer->k, layer->block[1]);
    memcpy(to, tlmi_element_at(&layer->scales, expert, column / layer->block[0] * groups),
           (size_t)(groups * tlmi_bytes(layer->scales.type)));
}

tlm_status tlmi_take_index(tlmi_checkpoint *checkpoint, const char *name, tlmi_layer *layer) {
    const int64_t groups = divide_up(layer->k, layer->block[1]);
    bool is_in_order = true;
    TRY(tlmi_take_shaped(checkpoint, name, TYPE_BIT(TLM_I32), 1, layer->k, &layer->index));
    for (int64_t i = 0; i < max64(checkpoint->experts, 1) * layer->k; i++) {
        const int32_t group = (int32_t)tlmi_word_at(&layer->index, 0, i);
        if (group < 0 || group >= groups)
            return FAIL(TLM_INVALID, "%s names the group %d, but there are %" PRId64,
                        layer->index.name, group, groups);
        is_in_order &= group == i % layer->k / layer->block[1];
    }
    if (is_in_order)
        layer->index.data = NULL;
    return TLM_OK;
}

tlm_status tlmi_take_elements(tlmi_checkpoint *checkpoint, const char *name, uint32_t types,
                              tlmi_layer *layer) {
    TRY(tlmi_take_codes(checkpoint, name, types, 2, &layer->codes));
    const bool is_nibbles = TYPE_BIT(layer->codes.type) & BYTE_TYPES;
    layer->plain = is_nibbles ? TLM_E2M1X2 : layer->codes.type;
    layer->n = layer->codes.shape[0];
    layer->k = layer->codes.shape[1] * (is_nibbles ? 2 : 1);
    return TLM_OK;
}

static void read_nvfp4(const tlmi_layer *layer, int64_t expert, int64_t column,
                       const tlmi_column *to) {
    const uint8_t *bytes = tlmi_element_at(&layer->codes, expert, column * layer->k / 2);
    for (int64_t i = 0; i < layer->k / 2; i++) {
        to->codes[2 * i] = bytes[i] & 15;
        to->codes[2 * i + 1] = bytes[i] >> 4;
    }
    tlmi_copy_scales(layer, expert, column, to->scales);
}

tlm_status tlmi_take_nvfp4(tlmi_checkpoint *checkpoint, const char *codes, const char *global,
                           tlmi_layer *layer) {
    int64_t group = NVFP4_GROUP;
    if (tlmi_setting(checkpoint, "group_size"))
        TRY(tlmi_setting_numbers(checkpoint, "group_size", 1, &group));
    TRY(tlmi_take_elements(checkpoint, codes, BYTE_TYPES, layer));
    layer->plain = TLM_TYPE_NONE;
    layer->encoding = tlmi_e2m1_encoding(NVFP4_GROUP, TLM_E4M3);
    layer->read = read_nvfp4;
    tlmi_set_block(layer, 1, group);
    TRY(tlmi_take_scales(checkpoint, "weight_scale", TYPE_BIT(TLM_E4M3), TLM_E4M3, layer));
    return tlmi_take_shaped(checkpoint, global, WIDE_FLOATS, 1, 1, &layer->global);
}

void tlmi_unpack_bits(const tlmi_tensor *words, int64_t expert, int64_t first, int64_t stride,
                      int bits, int64_t count, uint8_t *codes) {
    uint64_t waiting = 0;
    for (int64_t i = 0, held = 0; i < count; i++, held -= bits, waiting >>= bits) {
        if (held < bits) {
            waiting |= (uint64_t)tlmi_word_at(words, expert, first) << held;
            first += stride;
            held += 32;
        }
        codes[i] = (uint8_t)(waiting & ((1U << bits) - 1));
    }
}
