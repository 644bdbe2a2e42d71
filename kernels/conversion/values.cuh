// Values and scales as the host has them (src/pack, src/weights/encode.c): in f64, which holds
// every element times its scale, and rounded once on the way out.

#include "conversion/conversion.h"
#include "format.cuh"
#include "record.h"

typedef StoredA From;
typedef StoredB To;
typedef StoredScaleA FromScale;
typedef StoredScaleB ToScale;

CONSTANT int COLUMN = 0, DEPTH = 1;

struct Place {
    u32 at[2];

    METHOD Place moved(int axis, u32 by) const {
        return {{at[0] + (axis ? 0 : by), at[1] + (axis ? by : 0)}};
    }
    METHOD bool is_inside(GIVEN u32 (&extent)[2]) const {
        return at[0] < extent[0] && at[1] < extent[1];
    }
};

// Registers cannot be indexed, so the axis picks by a comparison.
template <class T> DEVICE T on_axis(const T (&pair)[2], int axis) {
    return axis ? pair[1] : pair[0];
}

DEVICE Place place_of(int axis, u32 along, u32 across) {
    return {{axis ? across : along, axis ? along : across}};
}

DEVICE i64 element_at(GIVEN Matrix &matrix, Place place) {
    return place.at[0] * matrix.stride[0] + place.at[1] * matrix.stride[1];
}

DEVICE i64 scale_at(GIVEN Matrix &scales, Place place) {
    return element_at(scales, {{place.at[0] / scales.block[0], place.at[1] / scales.block[1]}});
}

DEVICE f64 times_scale(GIVEN Conversion &job, f64 value, i64 offset) {
    if constexpr (FromScale::BITS == 0)
        return value;
    else
        return times(value, (f64)load<FromScale>(job.from_scales.data, offset));
}

DEVICE f64 scaled(GIVEN Conversion &job, f64 value, Place place) {
    return times_scale(job, value, scale_at(job.from_scales, place));
}

DEVICE f64 value_at(GIVEN Conversion &job, Place place) {
    return scaled(job, load<From>(job.from.data, element_at(job.from, place)), place);
}

DEVICE f64 held_to(f64 value, f64 least, f64 most) {
    return value < least ? least : value > most ? most : value;
}

// For a finite value. Integers clamp by themselves, and reach one further below zero.
template <class F> DEVICE Code<F> saturated_code(f64 value, f64 limit) {
    return encode<F>(IS_INTEGER<F> ? value : held_to(value, -limit, limit));
}

DEVICE f64 not_a_number() {
    return tlm::bit_cast<float>(NAN_BITS);
}

DEVICE Range joined(Range one, Range other) {
    return {lesser(other.low, one.low), other.high > one.high ? other.high : one.high,
            one.is_finite & other.is_finite};
}

DEVICE Range range_of(f64 value) {
    const bool is_finite = value - value == 0;
    return {is_finite ? value : 0, is_finite ? value : 0, is_finite};
}

DEVICE f64 largest_in(Range range) {
    return -range.low > range.high ? -range.low : range.high;
}

DEVICE u8 mx_scale(GIVEN Conversion &job, f64 largest) {
    const i64 own = tlm::bit_cast<i64>(largest), limit = tlm::bit_cast<i64>(job.limit);
    const bool clips = (u64)own << 12 > (u64)limit << 12;
    const int exponent = (int)(own >> 52) - (int)(limit >> 52) + (job.rounds_up && clips);
    return exponent < -127 ? 0 : lesser(exponent, 127) + 127;
}

template <class F> DEVICE Code<F> scale_for(GIVEN Conversion &job, Range range) {
    const f64 largest = largest_in(range);
    if constexpr (F::KIND == EXPONENT)
        return range.is_finite ? mx_scale(job, largest) : 255;
    else
        return encode<F>(!range.is_finite ? not_a_number()
                         : largest == 0
                             ? 1
                             : held_to(largest / job.limit, job.least_scale, job.largest_scale));
}
