/* Quantising, dequantising and packing in a GPU's memory, with the host's bits. */
#ifndef TLMI_GPU_CONVERSION_H
#define TLMI_GPU_CONVERSION_H

#include "gpu/gpu.h"
#include "pack/quantize.h"

enum { GPU_MOST_CONVERTED = INT32_MAX }; /* values in a result, with its padding */

/* False for the rare results that only the host writes: unscaled ones of 8 bits or fewer, e2m1x2
 * whose lines share bytes, and those with more values than that. */
bool tlmi_gpu_converts(const tlmi_scaled *to);

/* What the variants of all kernels that are no product's start from. */
void tlmi_begin_conversion_variant(const tlmi_target *target, tlmi_conversion kind,
                                   const tlm_encoding *encoding, tlmi_variant *variant);

/* The kernel's variant, which needs no device. With `copies`, it moves codes and ignores scales. */
void tlmi_conversion_variant(const tlmi_target *target, const tlmi_scaled *from,
                             const tlmi_scaled *to, bool copies, tlmi_variant *variant);

/* Both queue their work on the stream. This one gives `to` the values of `from`, which is not
 * empty, and chooses any scales. */
tlm_status tlmi_gpu_convert(tlmi_gpu *gpu, void *stream, const tlmi_scaled *from,
                            const tlmi_scaled *to);

/* Likewise, where each row has scales of its own. Once its variant is loaded, it only launches. */
tlm_status tlmi_gpu_quantize_rows(tlmi_gpu *gpu, void *stream, const tlmi_scaled *from,
                                  const tlmi_scaled *to);

/* Copies the elements' codes into `to`, and fills what its extents have more with zeros. */
tlm_status tlmi_gpu_copy_codes(tlmi_gpu *gpu, void *stream, const tlmi_scaled *from,
                               const tlmi_scaled *to);

#endif
