#include "gpu/survey.h"

#include <stdlib.h>

#include "conversion/conversion.h"
#include "gpu/conversion.h"
#include "numerics/fixed.h"

void tlmi_spreads_variant(const tlmi_target *target, const tlm_encoding *encoding,
                          tlmi_variant *variant) {
    tlmi_begin_conversion_variant(target, CONVERTS_TO_SPREADS, encoding, variant);
}

void tlmi_measures_variant(const tlmi_target *target, tlm_type type, tlmi_variant *variant) {
    tlmi_begin_conversion_variant(target, CONVERTS_TO_MEASURES, &(tlm_encoding){0}, variant);
    variant->stored[VIEW_A] = variant->stored[VIEW_B] = type;
    variant->stored_along_k[VIEW_B] = variant->fixed.aligned[VIEW_B] = true;
}

static tlm_status launch(tlmi_gpu *gpu, void *stream, const tlmi_variant *variant,
                         tlmi_launch shape, void *arguments) {
    enum { BLOCKS_EACH = 8 };
    const tlmi_module *module;
    TRY(tlmi_gpu_load(gpu, variant, &module));
    shape.blocks = min64(shape.blocks, (int64_t)BLOCKS_EACH * gpu->target.multiprocessors);
    return gpu->runtime->launch(module, NULL, &(tlmi_pass){PASS_CONVERT, .launch = shape},
                                arguments, stream);
}

static tlm_status fetch_spreads(tlmi_gpu *gpu, void *stream, const tlmi_scaled *b,
                                RecordSpread *spreads) {
    Conversion job = {.from.data = b->elements,
                      .extent = {(unsigned)b->extent[OUTER], (unsigned)b->extent[DEPTH]},
                      .along = b->encoding.transposed ? OUTER : DEPTH};
    const int64_t records = b->extent[!job.along];
    tlmi_variant variant;
    tlmi_spreads_variant(&gpu->target, &b->encoding, &variant);
    TRY(tlmi_gpu_borrow(gpu, stream, (size_t)records * sizeof *spreads, &job.to.data));
    tlm_status status = launch(
        gpu, stream, &variant,
        (tlmi_launch){divide_up(records, CONVERSION_THREADS), CONVERSION_THREADS, 0, 1}, &job);
    if (status == TLM_OK)
        status =
            tlmi_gpu_copy(gpu, stream, spreads, job.to.data, (size_t)records * sizeof *spreads);
    tlmi_gpu_give_back(gpu, stream, job.to.data);
    return status;
}

tlm_status tlmi_gpu_find_spreads(tlmi_gpu *gpu, void *stream, const tlmi_scaled *b,
                                 RecordSpread **spreads) {
    int before;
    if (max64(b->extent[OUTER], b->extent[DEPTH]) > GPU_MOST_CONVERTED)
        return FAIL(TLM_REFUSED, "on a GPU, a matrix has at most %d rows and columns",
                    GPU_MOST_CONVERTED);
    TRY(tlmi_gpu_enter(gpu, &before));
    *spreads = malloc((size_t)b->extent[b->encoding.transposed ? DEPTH : OUTER] * sizeof **spreads);
    const tlm_status status = *spreads ? fetch_spreads(gpu, stream, b, *spreads) : FAIL_NO_MEMORY();
    tlmi_gpu_leave(gpu, before);
    if (status != TLM_OK)
        free(*spreads);
    return status;
}

tlm_status tlmi_gpu_measure_packed(tlmi_gpu *gpu, void *stream, const tlm_packed *packed) {
    Arguments arguments = {.array[ARRAY_B] = {packed->elements, {packed->matrix.column_stride, 1}},
                           .extent = {0, (int)packed->n},
                           .k = (int)packed->k};
    tlmi_variant variant;
    int before;
    tlmi_measures_variant(&gpu->target, packed->view.type, &variant);
    TRY(tlmi_gpu_enter(gpu, &before));
    const tlm_status status =
        launch(gpu, stream, &variant,
               (tlmi_launch){packed->n, FIXED_THREADS, 2 * FIXED_THREADS * (int)sizeof(int64_t), 1},
               &arguments);
    tlmi_gpu_leave(gpu, before);
    return status;
}
