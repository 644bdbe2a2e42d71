// Writes int4 with zero points, or NVFP4, from plain values. An area is a group.

#include "conversion/values.cuh"
#include "decoder.cuh"
#include "format.cuh"

static_assert(CODE_BITS == 4 && HAS_TABLE != HAS_ZEROS && !HAS_MINIMA && !HAS_OUTER, "");

CONSTANT int TOP = HAS_TABLE ? 6 : 15; // the largest code's value

struct Column {
    Record at;
    GLOBAL u8 *record;

    METHOD Column(GIVEN Conversion &job, u32 column)
        : at(record_for(job.extent[DEPTH])), record((GLOBAL u8 *)job.to.data + column * at.bytes) {}

    METHOD GLOBAL Code<GroupScale> *scales() const {
        return (GLOBAL Code<GroupScale> *)(record + at.scales);
    }
};

DEVICE f64 global_scale(GIVEN Conversion &job) {
    return HAS_TABLE ? *(GLOBAL const float *)job.to_scales.data : 1;
}

// The largest weight takes the largest code and the largest scale.
DEVICE float global_for(GIVEN Conversion &job, Range range) {
    const f64 wanted = largest_in(range) / (TOP * job.largest_scale);
    return wanted == 0 ? 1
                       : (float)held_to(wanted, tlm::bit_cast<float>(1U),
                                        tlm::bit_cast<float>(0x7f7fffffU));
}

// int4's is rounded up, so that no weight clips.
DEVICE Code<GroupScale> group_scale(GIVEN Conversion &job, Range range) {
    if constexpr (HAS_TABLE)
        return encode<GroupScale>(held_to(largest_in(range) / TOP / global_scale(job),
                                          job.least_scale, job.largest_scale));
    const f64 wanted = lesser(range.high / TOP - range.low / TOP, job.largest_scale);
    const Code<GroupScale> code = encode<GroupScale>(wanted);
    return code + (decode<GroupScale>(code) < wanted);
}

DEVICE void finish_area(GIVEN Conversion &job, Place first, Range range) {
    if (job.is_global) {
        *(GLOBAL float *)job.to_scales.data = global_for(job, range);
        return;
    }
    const Column column(job, first.at[COLUMN]);
    const u32 group = first.at[DEPTH] / GROUP;
    const Code<GroupScale> code = group_scale(job, range);
    const f64 scale = decode<GroupScale>(code);
    column.scales()[group] = range.is_finite ? code : encode<GroupScale>(not_a_number());
    if constexpr (HAS_ZEROS)
        column.record[column.at.zeros + group] =
            scale != 0 ? nearest_integer(-range.low / scale, 0, TOP) : 0;
    for (i64 at = column.at.zeros + column.at.groups * HAS_ZEROS; !group && at < column.at.bytes;
         at++)
        column.record[at] = 0;
}

DEVICE u32 code_at(GIVEN Conversion &job, Column column, Place place) {
    if (!place.is_inside(job.extent))
        return 0;
    const u32 group = place.at[DEPTH] / GROUP;
    const f64 scale = decode<GroupScale>(column.scales()[group]);
    if (!(scale > 0))
        return 0;
    const f64 value = value_at(job, place) / times(scale, global_scale(job));
    if constexpr (HAS_TABLE)
        return saturated_code<To>(value, TOP);
    const int zero = column.record[column.at.zeros + group];
    const int code = nearest_integer(value, -TOP, TOP) + zero;
    return code < 0 ? 0 : lesser(code, TOP);
}

// The runs of a record are its words of codes, each with four low nibbles and four high ones.
DEVICE void write_run(GIVEN Conversion &job, Place first) {
    const Column column(job, first.at[COLUMN]);
    const u32 word = first.at[DEPTH] / CONVERSION_RUN;
    const Place low = {{first.at[COLUMN], word / 4 * CODE_RUN + word % 4 * 4}};
    u32 codes = 0;
#pragma unroll
    for (int i = 0; i < CONVERSION_RUN; i++)
        codes |= code_at(job, column, low.moved(DEPTH, i / 2 + i % 2 * CODE_RUN / 2)) << 4 * i;
    ((GLOBAL u32 *)column.record)[word] = codes;
}
