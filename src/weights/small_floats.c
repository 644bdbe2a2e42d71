/* Checkpoints of fp8 and fp4: DeepSeek's fp8, gpt-oss's mxfp4, and ModelOpt's. */
#include <inttypes.h>

#include "weights/layer.h"

enum { MX_BYTES = 16 };

/* Without a stated block, the scales' shape must leave no doubt. */
static tlm_status infer_block(tlmi_checkpoint *checkpoint, const char *name, tlmi_layer *layer) {
    tlmi_tensor scales;
    int64_t block[2];
    TRY(tlmi_take(checkpoint, name, ~0U, ANY_RANK, &scales));
    if (scales.rank != 2) {
        tlmi_set_block(layer, scales.count == 1 ? 0 : 1, 0);
        return TLM_OK;
    }
    if (tlm_infer_blocks(TLM_F32, (int64_t[]){layer->n, layer->k}, scales.shape, 1, true, block))
        return FAIL(TLM_INVALID,
                    "%s is %" PRId64 "x%" PRId64 ", which does not fit a weight of %" PRId64
                    "x%" PRId64 " in just one way; give the setting weight_block_size",
                    scales.name, scales.shape[0], scales.shape[1], layer->n, layer->k);
    tlmi_set_block(layer, block[0], block[1]);
    return TLM_OK;
}

tlm_status tlmi_import_fp8(tlmi_checkpoint *checkpoint, tlmi_layer *layer) {
    const char *name =
        tlmi_has_tensor(checkpoint, "weight_scale") ? "weight_scale" : "weight_scale_inv";
    int64_t block[2];
    int is_mx;
    TRY(tlmi_setting_among(checkpoint, "scale_fmt", "float|ue8m0", 0, &is_mx));
    TRY(tlmi_take_elements(checkpoint, "weight", TYPE_BIT(TLM_E5M2FNUZ + 1) - TYPE_BIT(TLM_E4M3),
                           layer));
    if (tlmi_setting(checkpoint, "weight_block_size")) {
        TRY(tlmi_setting_numbers(checkpoint, "weight_block_size", 2, block));
        tlmi_set_block(layer, block[0], block[1]);
    } else {
        TRY(infer_block(checkpoint, name, layer));
    }
    return tlmi_take_scales(checkpoint, name, WIDE_FLOATS | TYPE_BIT(TLM_E8M0),
                            is_mx ? TLM_E8M0 : TLM_TYPE_NONE, layer);
}

tlm_status tlmi_import_mxfp4(tlmi_checkpoint *checkpoint, tlmi_layer *layer) {
    TRY(tlmi_take_codes(checkpoint, "blocks", BYTE_TYPES, 3, &layer->codes));
    const int64_t *shape = layer->codes.shape;
    if (shape[2] != MX_BYTES)
        return FAIL(TLM_INVALID, "%s has blocks of %" PRId64 " bytes, but mxfp4's have %d",
                    layer->codes.name, shape[2], MX_BYTES);
    layer->plain = TLM_E2M1X2;
    layer->n = shape[0];
    layer->k = shape[1] * 2 * MX_BYTES;
    tlmi_set_block(layer, 1, 2L * MX_BYTES);
    return tlmi_take_scales(checkpoint, "scales", TYPE_BIT(TLM_E8M0), TLM_E8M0, layer);
}

/* hf_quant_config.json has the same settings, under "quantization". */
tlm_status tlmi_import_modelopt(tlmi_checkpoint *checkpoint, tlmi_layer *layer) {
    enum { FP8 = 2 };
    int kind;
    if (tlmi_setting(checkpoint, "quantization.quant_algo"))
        checkpoint->prefix = "quantization.";
    TRY(tlmi_setting_among(checkpoint, "quant_algo",
                           "NVFP4|W4A16_NVFP4|FP8|FP8_PER_CHANNEL_PER_TOKEN", -1, &kind));
    if (kind < FP8)
        return tlmi_take_nvfp4(checkpoint, "weight", "weight_scale_2", layer);
    TRY(tlmi_take_elements(checkpoint, "weight", TYPE_BIT(TLM_E4M3), layer));
    tlmi_set_block(layer, kind != FP8, 0);
    return tlmi_take_scales(checkpoint, "weight_scale", WIDE_FLOATS, TLM_TYPE_NONE, layer);
}
