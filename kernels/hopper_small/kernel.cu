// A small product on wgmma, whose operands TMA cannot load. The block's threads bring all of K into
// shared memory at once, a value at a time. Then each warpgroup sums its own columns of the tile.

#include "epilogue.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "hopper/units.cuh"
#include "scheduler.cuh"

constexpr int SLICE_BYTES = (TILE_ROWS + TILE_COLUMNS) * ROW_BYTES, STEPS = TILE_DEPTH / UNIT_DEPTH;
static_assert(TILE_ROWS == 64 && INSTRUCTION_COLUMNS == 8 && THREADS == 16 * TILE_COLUMNS, "");

// A thread's share of one slice of an operand. Threads run along the operand's memory.
template <int SIDE> struct Staging {
    static constexpr bool ALONG_K = SIDE ? STORED_B_ALONG_K : STORED_A_ALONG_K;
    static constexpr int LINES = SIDE == LEFT ? TILE_ROWS : TILE_COLUMNS;
    static constexpr int FAST = ALONG_K ? TILE_DEPTH : LINES, COUNT = LINES * TILE_DEPTH / THREADS;
    u32 codes[COUNT];

    DEVICE int place(bool of_k, u32 thread, int i) {
        return of_k == ALONG_K ? thread % FAST : thread / FAST + i * (THREADS / FAST);
    }

    METHOD void read(const Arguments &arguments, Work work, int slice) {
        const Array &array = arguments.array[SIDE];
        const int line = work.first[SIDE] + place(false, threadIdx.x, 0),
                  k = slice * TILE_DEPTH + place(true, threadIdx.x, 0);
        const int rest[2] = {work.end[SIDE] - line, work.k_end - k};
        int ahead = rest[ALONG_K] > 0 ? rest[!ALONG_K] : 0;
        const u16 *at = (const u16 *)array.data + offset_of(array, work.batch, line, k);
#pragma unroll
        for (int i = 0; i < COUNT; i++, at += THREADS / FAST * array.stride[!ALONG_K]) {
            asm("" : "+l"(at), "+r"(ahead)); // or each would be worked out from the start
            codes[i] = i * (THREADS / FAST) < ahead ? __ldca(at) : 0;
        }
    }

    METHOD void write(u32 tile) const {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            in_shared<u16>(tile + swizzled<ROW_BYTES>(place(false, threadIdx.x, i) * ROW_BYTES +
                                                      place(true, threadIdx.x, i) * 2)) = codes[i];
    }
};

// Every load is issued before the first is awaited.
DEVICE void stage_operands(const Arguments &arguments, Work work, u32 base) {
    Staging<LEFT> left[SLICES];
    Staging<RIGHT> right[SLICES];
#pragma unroll
    for (int slice = 0; slice < SLICES && slice * TILE_DEPTH < work.k_end; slice++) {
        left[slice].read(arguments, work, slice);
        right[slice].read(arguments, work, slice);
    }
#pragma unroll
    for (int slice = 0; slice < SLICES && slice * TILE_DEPTH < work.k_end; slice++) {
        left[slice].write(base + slice * SLICE_BYTES);
        right[slice].write(base + slice * SLICE_BYTES + TILE_ROWS * ROW_BYTES);
    }
    publish_to_bulk();
    __syncthreads();
}

DEVICE void sum(Fragment &sums, u32 left, u32 right, int k) {
    int step = 0;
#pragma unroll 1
    do {
        const u32 slice = step / STEPS * SLICE_BYTES;
        begin_products();
        multiply_accumulate(sums, descriptor<true>(descriptor_place(left + slice), step % STEPS),
                            descriptor<true>(descriptor_place(right + slice), step % STEPS),
                            step > 0);
        commit_products();
    } while (++step * UNIT_DEPTH < k);
    await_products<0>();
    pin(sums);
}

KERNEL(tilemma_matmul, THREADS, 1) {
    extern __shared__ u8 memory[];
    const u32 base = ((u32)__cvta_generic_to_shared(memory) + 1023) & ~1023U;
    const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
    const Work work = single_tile(arguments, blockIdx.x);
    const Epilogue epilogue(arguments, work);
    const int own_columns = warp / 4 * INSTRUCTION_COLUMNS;
    const int row = work.first[LEFT] + warp % 4 * 16 + lane / 4,
              column = work.first[RIGHT] + own_columns + lane % 4 * 2;
    await_previous_kernel();

    const LineCodes<LEFT> rows[] = {epilogue.line_codes<LEFT>(row),
                                    epilogue.line_codes<LEFT>(row + 8)};
    const LineCodes<RIGHT> columns[] = {epilogue.line_codes<RIGHT>(column),
                                        epilogue.line_codes<RIGHT>(column + 1)};
    Code<StoredD> c[4];
#pragma unroll
    for (int i = 0; i < 4; i++)
        c[i] = epilogue.c_at(row + i / 2 * 8, column + i % 2);
    stage_operands(arguments, work, base);

    Fragment sums = {};
    sum(sums, base, base + (TILE_ROWS + own_columns) * ROW_BYTES, work.k_end);
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (work.contains(row + i / 2 * 8, column + i % 2))
            *epilogue.address(ARRAY_D, row + i / 2 * 8, column + i % 2) =
                epilogue.code(sums[i], rows[i / 2].line(), columns[i % 2].line(), c[i]);
}
