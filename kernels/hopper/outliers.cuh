// A batch near some block whose scale does not fold into f16. Each warp multiplies it with
// mma.sync, which rounds as wgmma does, and whose few sums fit in the spare registers.

#include "format.cuh"
#include "hopper/along.cuh"
#include "hopper/factors.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/units.cuh"

static_assert(FOLD == 32 && RIGHT_ALONG_K, "");

// The warps of a warpgroup agree on this, as they must to issue wgmma.
DEVICE bool may_have_outliers(const Consumer &consumer, OwnPlace own, int batch) {
    return has_second(factor_at(consumer.pipeline, own.row, batch * BATCH_STEPS * 16));
}

DEVICE FourSums with_step(FourSums sums, const u32 *left, const u32 *right) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                 " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums.at[0]), "+f"(sums.at[1]), "+f"(sums.at[2]), "+f"(sums.at[3])
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]),
                   "r"(right[1]));
    return sums;
}

DEVICE void add_block(const Consumer &consumer, OwnPlace own, u32 block, Fragment &sums) {
    const u32 lane = lane_here();
    const u32 line = consumer.right_address(block / 2) +
                     swizzled<ROW_BYTES>(lane % 8 * ROW_BYTES + (block % 2 * 4 + lane / 8) * 16);
    u32 wide[8], apart[2];
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const RowFactor factor =
            pack_at(consumer.pipeline, consumer.warp * STORE_ROWS + lane / 4 + half * 8,
                    block / PACKED)
                .factors[block % PACKED];
        const WeightRun run = run_at(consumer.pipeline, own, half, block);
        apart[half] = factor.words[0] & 0x7fff0000;
#pragma unroll
        for (int i = 0; i < 4; i++)
            wide[2 * i + half] = run.pair(i, factor, 0);
    }
    // The shuffle keeps the branches, without which every load would come first, and spill.
    const int columns = __shfl_sync(~0U, consumer.pipeline.right_bytes / ROW_BYTES, 0);
#pragma unroll
    for (int i = 0; i < TILE_COLUMNS / 8; i++) {
        if (i * 8 >= columns)
            break;
        u32 right[4];
        load_squares<false>(right, line + i * 8 * ROW_BYTES);
        float *sum = &sums[4 * i];
        const FourSums found =
            with_outliers({sum[0], sum[1], sum[2], sum[3]}, apart, [&](FourSums four) {
                return with_step(with_step(four, wide, right), wide + 4, right + 2);
            });
#pragma unroll
        for (int j = 0; j < 4; j++)
            sum[j] = found.at[j];
    }
}

DEVICE void add_batch_slowly(const Consumer &consumer, OwnPlace own, int batch, Fragment &sums,
                             bool continues) {
#pragma unroll
    for (float &sum : sums)
        sum = continues ? sum : 0;
#pragma unroll 1
    for (int block = 0; block < BATCH_STEPS / 2; block++)
        add_block(consumer, own, batch * BATCH_STEPS / 2 + block, sums);
    pin(sums);
}
