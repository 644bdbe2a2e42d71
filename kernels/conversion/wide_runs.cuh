// The quick way to dequantise a run: its scales are found at once, and it is stored in one piece.

#include "conversion/values.cuh"
#include "format.cuh"

struct alignas(16) WideRun {
    Code<To> codes[CONVERSION_RUN];
};

DEVICE GLOBAL Code<To> *run_at(GIVEN Conversion &job, Place first) {
    return (GLOBAL Code<To> *)job.to.data + element_at(job.to, first);
}

// Whether the run is whole and aligned, and has one scale or a scale for each value.
DEVICE bool is_wide_run(GIVEN Conversion &job, Place first) {
    const u32 block = job.from_scales.block[job.along];
    return first.moved(job.along, CONVERSION_RUN - 1).is_inside(job.extent) &&
           job.to.stride[job.along] == 1 && (u64)run_at(job, first) % alignof(WideRun) == 0 &&
           (block == 1 || block % CONVERSION_RUN == 0 || block >= job.extent[job.along]);
}

template <class T>
DEVICE void write_wide_run(GIVEN Conversion &job, Place first, const T (&values)[CONVERSION_RUN]) {
    GIVEN Matrix &scales = job.from_scales;
    const i64 at = scale_at(scales, first),
              step = scales.block[job.along] == 1 ? scales.stride[job.along] : 0;
    WideRun run;
#pragma unroll
    for (int i = 0; i < CONVERSION_RUN; i++)
        run.codes[i] = encode<To>(times_scale(job, values[i], at + i * step));
    *(GLOBAL WideRun *)run_at(job, first) = run;
}
