/* Tilemma: quantised weights, from the formats that checkpoints have. Include <tilemma/tilemma.h>.
 * docs/weights.md lists the formats, with their tensors and settings. */
#ifndef TILEMMA_WEIGHTS_H
#define TILEMMA_WEIGHTS_H

#include "pack.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One tensor of a checkpoint: dense, row-major, and in host memory at any alignment. */
typedef struct tlm_tensor {
    size_t size;
    const char *name; /* as in the checkpoint, with or without its layer's prefix */
    tlm_type type;
    int32_t rank;
    const int64_t *shape;
    const void *data;
} tlm_tensor;

/* Made by the library, in host memory. It is a problem's B, or a stack of `count` of them, and the
 * two arrays are the arguments' `b` and `scale_b`. They may be copied to any device. */
typedef struct tlm_weights {
    size_t size;
    int64_t k, n;
    int64_t count;            /* the length of a leading axis of experts, or 0 if there is none */
    const tlm_matrix *matrix; /* with one batch stride, if there is that axis */
    void *elements, *scales;  /* `scales` is null if the matrix has no scale */
    size_t element_bytes, scale_bytes;
} tlm_weights;

/* Reads one layer without loss. `format` is "gptq", "awq", "compressed-tensors", "modelopt",
 * "mxfp4", "fp8", "bitsandbytes" or "gguf". `settings` is the checkpoint's quantization_config, as
 * keys and values in turn, ended by a null. `tensors` ends with a null too. Dots join nested keys,
 * commas join a list's items, and switches are "true" or "false". A variant that is not known, a
 * tensor that is missing or left over, and a shape that disagrees with the settings are refused.
 * Release it with tlm_free. */
TLM_API tlm_status tlm_import_weights(tlm_context *context, const char *format,
                                      const char *const *settings, const tlm_tensor *const *tensors,
                                      tlm_weights **weights);

/* An encoding that tlm_quantize can write, for `values` of a type. `group` values along K share a
 * scale, and 0 is the format's usual number. The formats are:
 * - "int4", with a zero point for each group of 128;
 * - "nvfp4", with groups of 16. Its matrix also needs one f32 scale for all of it. */
TLM_API tlm_status tlm_encoding_named(const char *format, int32_t group, tlm_type values,
                                      tlm_encoding *encoding);

/* Gives B's encoding with the promises that its records allow. Use it after tlm_quantize, or for
 * records of your own, so that products can take a 16-bit instruction. It refuses a group's zero
 * point that is too large. */
TLM_API tlm_status tlm_find_promises(tlm_context *context, const char *device, const tlm_source *b,
                                     tlm_encoding *encoding);

typedef struct tlm_record_layout {
    size_t size;
    int64_t bytes; /* of all the records, and any index */
    int64_t record_bytes;
    int64_t high_bits, scales, minima, outer_scales, outer_minima, zeros; /* offsets in a record */
} tlm_record_layout;

/* Where the bytes of an encoded K x N matrix lie. */
TLM_API tlm_status tlm_encoded_layout(const tlm_encoding *encoding, int64_t k, int64_t n,
                                      tlm_record_layout *layout);

#ifdef __cplusplus
}
#endif
#endif
