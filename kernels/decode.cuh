// The pass that writes encoded weights to the workspace for the main loop. A team of threads takes
// a share of a record, and each thread several runs of eight values.

#include "decoder.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "groups.cuh"
#include "record.h"

CONSTANT int DECODE_THREADS = 256, TEAM = 32, THREAD_RUNS = 4;

template <class F> struct alignas(16) DecodedRun {
    u32 words[DECODED_RUN * F::BITS / 32];
};

DEVICE u32 record_length(GIVEN Arguments &arguments) {
    return LOADED_B_ALONG_K ? arguments.k : arguments.extent[1];
}

DEVICE u32 record_count(GIVEN Arguments &arguments) {
    return LOADED_B_ALONG_K ? arguments.extent[1] : arguments.k;
}

DEVICE void decode_run(GIVEN Arguments &arguments, Batch batch, u32 record, u32 first,
                       OWN float *values) {
    GIVEN Array &b = arguments.array[ARRAY_B];
    decode_run((GLOBAL const u8 *)b.data + 4 * offset_of(b, batch, 0, 0), record_count(arguments),
               record_length(arguments), record, first, values);
}

template <class F> DEVICE DecodedRun<F> encoded_run(OWN const float *values) {
    DecodedRun<F> run;
#pragma unroll
    for (int i = 0; i < DECODED_RUN * F::BITS / 32; i++) {
        if constexpr (F::BITS == 16)
            run.words[i] = encode_pair<F>(values[2 * i], values[2 * i + 1]);
        else
            run.words[i] = tlm::bit_cast<u32>(values[i]);
    }
    return run;
}

// Gives the next plane of the values, and leaves in each what that lacks.
DEVICE DecodedRun<LoadedB> take_plane(OWN float *values) {
    const DecodedRun<LoadedB> run = encoded_run<LoadedB>(values);
#pragma unroll
    for (int i = 0; i < (PLANES_OF_B > 1 ? DECODED_RUN : 0); i++)
        values[i] -= decode<LoadedB>(run.words[i / 2] >> i % 2 * 16 & 0xffff);
    return run;
}

DEVICE float decode_weight(GIVEN Arguments &arguments, Batch batch, u32 column, u32 k) {
    const u32 place = LOADED_B_ALONG_K ? k : column;
    float values[DECODED_RUN];
    decode_run(arguments, batch, LOADED_B_ALONG_K ? column : k, place - place % DECODED_RUN,
               values);
    float found = values[0];
#pragma unroll
    for (int i = 1; i < DECODED_RUN; i++)
        found = place % DECODED_RUN == i ? values[i] : found;
    return found;
}

// Any grid will do. The copy's pitch has room for its last run. Planes are filled up with zeros.
KERNEL(tilemma_decode, DECODE_THREADS, 1) {
    GIVEN Array &to = arguments.loaded[1];
    const u32 length = record_length(arguments), records = record_count(arguments);
    const u32 filled = PLANES_OF_B > 1 ? divide_up(length, PLANE_PIECE) * PLANE_PIECE : length;
    const u32 shares = divide_up(length, TEAM * THREAD_RUNS * DECODED_RUN);
    const u32 inner = to.batch_stride[0] ? arguments.batch_extent[0] : 1;
    const u64 lines = (u64)records * inner * (to.batch_stride[1] ? arguments.batch_extent[1] : 1);
    await_previous_kernel();
    for (u64 item = (BLOCK_INDEX * DECODE_THREADS + THREAD_INDEX) / TEAM; item < lines * shares;
         item += BLOCK_COUNT * DECODE_THREADS / TEAM) {
        const u64 line = item / shares;
        const u32 matrix = line < records ? 0 : line / records,
                  record = line - (u64)matrix * records;
        const u32 first =
            ((u32)(item - line * shares) * TEAM * THREAD_RUNS + THREAD_INDEX % TEAM) * DECODED_RUN;
        if (first >= filled ||
            (GROUPS_ROWS && to.batch_stride[0] && is_plainly_empty(arguments, matrix)))
            continue;
        const u32 outer = quotient(matrix, inner);
        const Batch batch = {{(int)(matrix - outer * inner), (int)outer}};
        // Past the end a thread decodes the record's start, so that no branch parts its loads.
        DecodedRun<LoadedB> runs[THREAD_RUNS][PLANES_OF_B];
#pragma unroll
        for (int i = 0; i < THREAD_RUNS; i++) {
            constexpr float UNIT = (float)(1ULL << PLANE_SHIFT_B) / (1 << FOLD_SHIFT_B);
            const u32 place = first + i * TEAM * DECODED_RUN;
            float values[DECODED_RUN];
            decode_run(arguments, batch, record, place < length ? place : 0, values);
#pragma unroll
            for (int j = 0; j < (UNIT != 1 ? DECODED_RUN : 0); j++)
                values[j] = PLANES_OF_B > 1 && place + j >= length ? 0 : times(values[j], UNIT);
#pragma unroll
            for (int plane = PLANES_OF_B - 1; plane >= 0; plane--)
                runs[i][plane] = take_plane(values);
        }
        const int start = place_in_planes(first, PLANES_OF_B);
        GLOBAL DecodedRun<LoadedB> *target =
            (GLOBAL DecodedRun<LoadedB> *)((GLOBAL Code<LoadedB> *)to.data +
                                           (LOADED_B_ALONG_K
                                                ? offset_of(to, batch, record, start)
                                                : offset_of(to, batch, start, record)));
#pragma unroll
        for (int i = 0; i < THREAD_RUNS; i++)
#pragma unroll
            for (int plane = 0; plane < PLANES_OF_B; plane++)
                if (first + i * TEAM * DECODED_RUN < filled)
                    target[i * TEAM * PLANES_OF_B + plane * PLANE_PIECE / DECODED_RUN] =
                        runs[i][plane];
    }
}
