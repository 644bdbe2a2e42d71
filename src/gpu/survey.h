/* What is found out about weights where they lie in a GPU's memory. */
#ifndef TLMI_GPU_SURVEY_H
#define TLMI_GPU_SURVEY_H

#include "conversion/spread.h"
#include "gpu/gpu.h"
#include "pack/quantize.h"
#include "problem/packed.h"

/* The kernels' variants, which need no device. */
void tlmi_spreads_variant(const tlmi_target *target, const tlm_encoding *encoding,
                          tlmi_variant *variant);
void tlmi_measures_variant(const tlmi_target *target, tlm_type type, tlmi_variant *variant);

/* One for each record of a matrix that is not empty, in host memory that the caller frees. This
 * waits for the stream. */
tlm_status tlmi_gpu_find_spreads(tlmi_gpu *gpu, void *stream, const tlmi_scaled *b,
                                 RecordSpread **spreads);

/* Queues the writing of what tlmi_packs_measures promises. */
tlm_status tlmi_gpu_measure_packed(tlmi_gpu *gpu, void *stream, const tlm_packed *packed);

#endif
