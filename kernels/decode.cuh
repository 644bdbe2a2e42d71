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

// Any grid will do. The copy's pitch has room for its last run.
KERNEL(tilemma_decode, DECODE_THREADS, 1) {
    GIVEN Array &from = arguments.array[ARRAY_B];
    GIVEN Array &to = arguments.loaded[1];
    const u32 length = LOADED_B_ALONG_K ? arguments.k : arguments.extent[1],
              records = LOADED_B_ALONG_K ? arguments.extent[1] : arguments.k;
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
        if (first >= length ||
            (GROUPS_ROWS && to.batch_stride[0] && is_plainly_empty(arguments, matrix)))
            continue;
        const u32 outer = quotient(matrix, inner);
        const Batch batch = {{(int)(matrix - outer * inner), (int)outer}};
        GLOBAL const u8 *start = (GLOBAL const u8 *)from.data + 4 * offset_of(from, batch, 0, 0);
        // Past the end a thread decodes its first run again, so that no branch parts its loads.
        DecodedRun<LoadedB> runs[THREAD_RUNS];
#pragma unroll
        for (int i = 0; i < THREAD_RUNS; i++) {
            const u32 place = first + i * TEAM * DECODED_RUN;
            float values[DECODED_RUN];
            decode_run(start, records, length, record, place < length ? place : first, values);
#pragma unroll
            for (int j = 0; j < (FOLD_SHIFT_B ? DECODED_RUN : 0); j++)
                values[j] = times(values[j], 1.0F / (1 << FOLD_SHIFT_B));
            runs[i] = encoded_run<LoadedB>(values);
        }
        GLOBAL DecodedRun<LoadedB> *target =
            (GLOBAL DecodedRun<LoadedB> *)((GLOBAL Code<LoadedB> *)to.data +
                                           (LOADED_B_ALONG_K
                                                ? offset_of(to, batch, record, first)
                                                : offset_of(to, batch, first, record)));
#pragma unroll
        for (int i = 0; i < THREAD_RUNS; i++)
            if (first + i * TEAM * DECODED_RUN < length)
                target[i * TEAM] = runs[i];
    }
}
