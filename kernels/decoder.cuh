// The GPUs' one decoder of encoded weights.

#include "format.cuh"
#include "record.h"

CONSTANT int DECODED_RUN = 8;
LOOKUP u32 TABLE_ENTRIES[16] = {CODE_TABLE};

DEVICE Record record_for(u32 length) {
    return record_of({CODE_BITS, GROUP, OUTER_GROUPS, GroupScale::BITS / 8, GroupMinimum::BITS / 8,
                      OuterScale::BITS / 8, HAS_ZEROS},
                     length);
}

struct GroupFactors {
    float zero, scale, minimum;
};

// A group's factors as they are stored. Reading them does not yet wait for them.
struct GroupCodes {
    u32 zero, scale, minimum, outer_scale, outer_minimum;

    METHOD GroupFactors factors() const {
        GroupFactors found = {(float)(HAS_ZEROS ? zero : ZERO_POINT),
                              (float)decode<GroupScale>(scale), -0.0F};
        if constexpr (HAS_MINIMA)
            found.minimum = (float)decode<GroupMinimum>(minimum);
        if constexpr (HAS_OUTER)
            found.scale = times((float)decode<OuterScale>(outer_scale), found.scale);
        if constexpr (HAS_OUTER && HAS_MINIMA)
            found.minimum = times((float)decode<OuterScale>(outer_minimum), found.minimum);
        return found;
    }
};

struct Decoder {
    GLOBAL const u8 *record;
    Record at;

    METHOD GroupCodes read_group(u32 group) const {
        GroupCodes found = {0, load_code<GroupScale>(record + at.scales, group)};
        if constexpr (HAS_ZEROS)
            found.zero = record[at.zeros + group];
        if constexpr (HAS_MINIMA)
            found.minimum = load_code<GroupMinimum>(record + at.minima, group);
        if constexpr (HAS_OUTER)
            found.outer_scale =
                load_code<OuterScale>(record + at.outer_scales, group / OUTER_GROUPS);
        if constexpr (HAS_OUTER && HAS_MINIMA)
            found.outer_minimum =
                load_code<OuterScale>(record + at.outer_minima, group / OUTER_GROUPS);
        return found;
    }

    METHOD void read_codes(u32 first, OWN u32 *codes) const {
        const u32 run = first / CODE_RUN, place = first % CODE_RUN;
        GLOBAL const u32 *low =
            (GLOBAL const u32 *)(record + (CODE_BITS == 8 ? first : run * 16 + place % 16));
        GLOBAL const u32 *high =
            (GLOBAL const u32 *)(record + at.high_bits) + run * (CODE_BITS - 4);
#pragma unroll
        for (int word = 0; word < DECODED_RUN / 4; word++) { // four codes at once, one in each byte
            u32 bytes = CODE_BITS == 8 ? low[word] : low[word] >> place / 16 * 4 & 0x0f0f0f0f;
            if constexpr (CODE_BITS == 5 || CODE_BITS == 6) {
                const u32 bit = high_bits_at(CODE_BITS, place + 4 * word);
                bytes |= high[bit / 32] >> bit % 32 << 4 & ((1 << CODE_BITS) - 16) * 0x01010101U;
            }
#pragma unroll
            for (int i = 0; i < 4; i++)
                codes[4 * word + i] = bytes >> 8 * i & 255;
        }
    }

    // Without a table, a code goes into the last places of 2^23: GPUs are slow to convert integers.
    DEVICE float entry(u32 code) {
        return tlm::bit_cast<float>(HAS_TABLE ? TABLE_ENTRIES[code % 16] : 0x4b000000 | code);
    }

    DEVICE float value(float entry, GroupFactors of_group) {
        const float zero = HAS_TABLE ? of_group.zero : of_group.zero + (1 << 23);
        return fused(of_group.scale, entry - zero, of_group.minimum);
    }
};

// From `first` on, in one of a matrix's records. What lies past the end is of no use.
DEVICE void decode_run(GLOBAL const u8 *matrix, u32 records, u32 length, u32 record, u32 first,
                       OWN float *values) {
    const Record at = record_for(length);
    GLOBAL const u32 *index = (GLOBAL const u32 *)(matrix + records * at.bytes);
    const Decoder decoder = {matrix + record * at.bytes, at};
    u32 codes[DECODED_RUN];
    GroupFactors factors;
    decoder.read_codes(first, codes);
#pragma unroll
    for (int i = 0; i < DECODED_RUN; i++) {
        const u32 place = lesser(first + i, length - 1);
        if (i == 0 || HAS_INDEX || GROUP % DECODED_RUN)
            factors = decoder
                          .read_group(HAS_INDEX ? lesser(index[place], (u32)at.groups - 1)
                                                : place / GROUP)
                          .factors();
        values[i] = Decoder::value(Decoder::entry(codes[i]), factors);
    }
}
