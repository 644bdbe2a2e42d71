// The pass that writes encoded weights to the workspace for the main loop. A thread takes eight
// adjacent values of a record.

#include "decoder.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "groups.cuh"
#include "record.h"

CONSTANT int DECODE_THREADS = 256;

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
    const u32 runs = divide_up(length, DECODED_RUN), shares = divide_up(runs, DECODE_THREADS);
    const u32 inner = to.batch_stride[0] ? arguments.batch_extent[0] : 1;
    const u64 lines = (u64)records * inner * (to.batch_stride[1] ? arguments.batch_extent[1] : 1);
    await_previous_kernel();
    for (u64 item = BLOCK_INDEX; item < lines * shares; item += BLOCK_COUNT) {
        const u32 first = ((u32)(item % shares) * DECODE_THREADS + THREAD_INDEX) * DECODED_RUN;
        const u32 record = item / shares % records, matrix = item / shares / records;
        if (first >= length ||
            (GROUPS_ROWS && to.batch_stride[0] && is_plainly_empty(arguments, matrix)))
            continue;
        const Batch batch = {{(int)(matrix % inner), (int)(matrix / inner)}};
        GLOBAL const u8 *start = (GLOBAL const u8 *)from.data + 4 * offset_of(from, batch, 0, 0);
        float values[DECODED_RUN];
        decode_run(start, records, length, record, first, values);
        *(GLOBAL DecodedRun<LoadedB> *)((GLOBAL Code<LoadedB> *)to.data +
                                        (LOADED_B_ALONG_K ? offset_of(to, batch, record, first)
                                                          : offset_of(to, batch, first, record))) =
            encoded_run<LoadedB>(values);
    }
}
