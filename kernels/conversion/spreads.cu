// Finds the spread of each record's factors, a record for each thread. Any grid will do.

#include "conversion/conversion.h"
#include "conversion/spread.h"
#include "decoder.cuh"
#include "format.cuh"

// KERNEL takes whatever this name means.
#define Arguments Conversion

KERNEL(tilemma_convert, CONVERSION_THREADS, 1) {
    const Record at = record_for(arguments.extent[arguments.along]);
    for (u32 record = BLOCK_INDEX * CONVERSION_THREADS + THREAD_INDEX;
         record < arguments.extent[!arguments.along]; record += BLOCK_COUNT * CONVERSION_THREADS) {
        const Decoder decoder = {(GLOBAL const u8 *)arguments.from.data + record * at.bytes, at};
        RecordSpread spread = {};
#pragma unroll 4
        for (u32 group = 0; group < at.groups; group++) {
            const GroupFactors own = decoder.read_group(group).factors();
            spread = spread_with_group(spread, tlm::bit_cast<u32>(own.scale),
                                       tlm::bit_cast<u32>(own.minimum), (int)own.zero);
        }
        ((GLOBAL RecordSpread *)arguments.to.data)[record] = spread;
    }
}
