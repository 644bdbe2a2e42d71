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

// Whether a product in f32 gives the same bits as one in f64: it is the one rounding, or exact.
CONSTANT bool F32_SUFFICES = From::BITS > 0 && From::BITS <= 8 && FromScale::BITS > 0 &&
                             FromScale::BITS <= 32 && !IS_INTEGER<To> &&
                             (To::BITS == 32 || (To::BITS == 16 && FromScale::KIND == EXPONENT));

template <class T, class Scale = FromScale>
DEVICE void write_wide_run(GIVEN Conversion &job, Place first, const T (&values)[CONVERSION_RUN]) {
    GIVEN Matrix &scales = job.from_scales;
    const i64 at = scale_at(scales, first),
              step = scales.block[job.along] == 1 ? scales.stride[job.along] : 0;
    WideRun run;
    if constexpr (F32_SUFFICES) {
        float scale = load<Scale>(scales.data, at);
#pragma unroll
        for (int i = 0; i < CONVERSION_RUN; i++) {
            if (i > 0 && step)
                scale = load<Scale>(scales.data, at + i * step);
            run.codes[i] = encode<To>(times((float)values[i], scale));
        }
    } else {
#pragma unroll
        for (int i = 0; i < CONVERSION_RUN; i++)
            run.codes[i] = encode<To>(times_scale(job, values[i], at + i * step));
    }
    *(GLOBAL WideRun *)run_at(job, first) = run;
}
