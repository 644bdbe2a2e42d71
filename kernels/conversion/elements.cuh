// Writes plain elements, and any scales, from plain ones.

#include "conversion/values.cuh"
#include "conversion/wide_runs.cuh"
#include "format.cuh"

template <class F = ToScale>
DEVICE void finish_area(GIVEN Conversion &job, Place first, Range range) {
    if constexpr (F::BITS != 0)
        ((GLOBAL Code<F> *)job.to_scales.data)[scale_at(job.to_scales, first)] =
            scale_for<F>(job, range);
}

template <class F = ToScale> DEVICE Code<To> code_at(GIVEN Conversion &job, Place place) {
    if constexpr (COPIES_CODES) {
        return load_code<From>(job.from.data, element_at(job.from, place)) &
               (To::BITS == 4 ? 15 : ~(Code<To>)0);
    } else if constexpr (F::BITS == 0) {
        return encode<To>(value_at(job, place));
    } else {
        const f64 scale = load<F>(job.to_scales.data, scale_at(job.to_scales, place));
        return scale != scale ? 0 : saturated_code<To>(value_at(job, place) / scale, job.limit);
    }
}

// Adjacent codes of up to 8 bits are read at once, if they are aligned.
DEVICE void read_run(GIVEN Conversion &job, i64 at, OWN Value<From> *values) {
    constexpr int WIDTH = From::BITS == 4 ? 4 : 8, BYTES = CONVERSION_RUN * WIDTH / 8;
    GLOBAL const u8 *first = (GLOBAL const u8 *)job.from.data + (at >> (WIDTH == 4));
    if (From::BITS <= 8 && job.from.stride[job.along] == 1 && (u64)first % BYTES == 0 &&
        at * WIDTH % 8 == 0) {
        const auto codes = *(GLOBAL const Bits<8 * BYTES> *)first;
#pragma unroll
        for (int i = 0; i < CONVERSION_RUN; i++)
            values[i] = decode<From>(codes >> i * WIDTH & ((1 << WIDTH) - 1));
    } else {
#pragma unroll
        for (int i = 0; i < CONVERSION_RUN; i++)
            values[i] = load<From>(job.from.data, at + i * job.from.stride[job.along]);
    }
}

// Two codes of 4 bits share a byte, and a run starts with a whole one. A last half stays as it is.
DEVICE void write_run(GIVEN Conversion &job, Place first) {
    constexpr int SHARERS = To::BITS == 4 ? 2 : 1;
    if constexpr (!COPIES_CODES && ToScale::BITS == 0)
        if (is_wide_run(job, first)) {
            const i64 at = element_at(job.from, first);
            Value<From> values[CONVERSION_RUN];
            read_run(job, at, values);
            write_wide_run(job, first, values);
            return;
        }
#pragma unroll
    for (int i = 0; i < CONVERSION_RUN; i += SHARERS) {
        const Place place = first.moved(job.along, i), next = place.moved(job.along, 1);
        if (!place.is_inside(job.padded))
            return;
        GLOBAL Code<To> *to =
            (GLOBAL Code<To> *)job.to.data + (element_at(job.to, place) >> (SHARERS - 1));
        Code<To> code = place.is_inside(job.extent) ? code_at(job, place) : 0;
        if constexpr (SHARERS == 2)
            code |= next.is_inside(job.extent)   ? code_at(job, next) << 4
                    : next.is_inside(job.padded) ? 0
                                                 : *to & 0xf0;
        *to = code;
    }
}
