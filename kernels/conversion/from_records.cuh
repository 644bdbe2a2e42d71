// Writes plain elements from encoded weights. A run follows its record.

#include "conversion/values.cuh"
#include "conversion/wide_runs.cuh"
#include "decoder.cuh"
#include "format.cuh"

static_assert(CONVERSION_RUN == DECODED_RUN, "");

DEVICE void finish_area(GIVEN Conversion &, Place, Range) {}

DEVICE void write_run(GIVEN Conversion &job, Place first) {
    const u32 length = job.extent[job.along], start = on_axis(first.at, job.along);
    float values[DECODED_RUN];
    decode_run((GLOBAL const u8 *)job.from.data, job.extent[!job.along], length,
               on_axis(first.at, !job.along), start, values);
    if (is_wide_run(job, first)) {
        write_wide_run(job, first, values);
        return;
    }
#pragma unroll
    for (int i = 0; i < DECODED_RUN; i++) {
        const Place place = first.moved(job.along, i);
        if (start + i < length)
            ((GLOBAL Code<To> *)job.to.data)[element_at(job.to, place)] =
                encode<To>(scaled(job, values[i], place));
    }
}
