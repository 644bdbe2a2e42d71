// f32_split. Three stages hold one segment's planes of both operands, the last plane first.

#include "convert.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/store.cuh"
#include "hopper/totals.cuh"
#include "hopper/units.cuh"

// The place, among the products, of the last one that reads a plane.
DEVICE constexpr int last_use(int plane) {
    int last = PLANE_PRODUCTS - 1;
    while (PLANE_ORDER[last][0] != plane && PLANE_ORDER[last][1] != plane)
        last--;
    return last;
}

template <int PRODUCT = 0>
DEVICE void multiply_planes(const Consumer &consumer, const Pipeline (&planes)[PLANES],
                            Fragment &sums) {
    constexpr int OF_LEFT = PLANE_ORDER[PRODUCT][LEFT], OF_RIGHT = PLANE_ORDER[PRODUCT][RIGHT];
#pragma unroll
    for (int step = 0; step < STEPS; step++)
        multiply_accumulate(sums, consumer.left(planes[OF_LEFT], 0, step),
                            consumer.right(planes[OF_RIGHT], 0, step), PRODUCT + step > 0);
    commit_products();
    if constexpr (PRODUCT + 1 < PLANE_PRODUCTS)
        multiply_planes<PRODUCT + 1>(consumer, planes, sums);
}

template <int PLANE> constexpr int PRODUCTS_AFTER = PLANE_PRODUCTS - 1 - last_use(PLANE);

DEVICE void sum_planes(Consumer &consumer, int k, Fragment &totals) {
    static_assert(PLANES == 3 && SLICES == 1 && PRODUCTS_AFTER<0> == 0, "");
    for (; k > 0; k -= PROMOTION) {
        Pipeline planes[PLANES];
        Fragment sums;
#pragma unroll
        for (int plane = PLANES - 1; plane >= 0; plane--, consumer.pipeline.advance()) {
            planes[plane] = consumer.pipeline;
            barrier_wait(consumer.pipeline.full(), consumer.pipeline.phase);
        }
        begin_products();
        multiply_planes(consumer, planes, sums);
        await_products<PRODUCTS_AFTER<2>>();
        consumer.release(planes[2].empty());
        await_products<PRODUCTS_AFTER<1>>();
        consumer.release(planes[1].empty());
        await_products<0>();
        consumer.release(planes[0].empty());
        pin(sums);
#pragma unroll
        for (int i = 0; i < TILE_COLUMNS / 2; i++)
            totals[i] = __fadd_rn(totals[i], sums[i]);
    }
}

// One element's part, from the operands themselves, by the whole warp: each lane has a chain.
DEVICE float redo(const Arguments &arguments, Work work, int row, int column) {
    static_assert(REDO_CHAINS == 32, "");
    const Array &left = arguments.array[LEFT], &right = arguments.array[RIGHT];
    const float *of_left = (const float *)left.data + offset_of(left, work.batch, row, 0);
    const float *of_right = (const float *)right.data + offset_of(right, work.batch, column, 0);
    double sum = 0;
#pragma unroll 8
    for (int k = work.k_first + threadIdx.x % 32; k < work.k_end; k += 32)
        sum =
            fused((double)of_left[k * left.stride[1]], (double)of_right[k * right.stride[1]], sum);
#pragma unroll
    for (int half = 16; half; half /= 2)
        sum = __dadd_rn(sum, __shfl_xor_sync(~0U, sum, half));
    return __double2float_rn(sum);
}

DEVICE bool needs_redoing(float total) {
    return !isfinite(total) || is_below_planes(total);
}

DEVICE void redo_where_needed(const Arguments &arguments, Work work, int row, int column,
                              Fragment &totals) {
    static_assert(TILE_COLUMNS <= 128, "a bit for each total");
    u64 wanted = 0;
#pragma unroll
    for (int i = 0; i < TILE_COLUMNS / 2; i++)
        wanted |= (u64)needs_redoing(totals[i]) << i;
    for (u32 lanes; (lanes = __ballot_sync(~0U, wanted != 0));) {
        const int lane = __ffs(lanes) - 1, which = __shfl_sync(~0U, __ffsll(wanted) - 1, lane);
        const int y = row + lane / 4 + which / 2 % 2 * 8,
                  x = column + lane % 4 * 2 + which % 2 + which / 4 * 8;
        const bool inside = work.contains(y, x);
        const float total = inside ? redo(arguments, work, y, x) : 0;
        const bool own = threadIdx.x % 32 == lane;
#pragma unroll
        for (int i = 0; i < TILE_COLUMNS / 2; i++)
            totals[i] = own && i == which ? total : totals[i];
        wanted &= wanted - own;
    }
}

DEVICE void compute_tile(const Arguments &arguments, Consumer &consumer, Storer &storer,
                         Work work) {
    Fragment totals = {};
    sum_planes(consumer, work.k_end - work.k_first, totals);
    consumer.scheduler.look_ahead();
    redo_where_needed(arguments, work, work.first[LEFT] + consumer.warp * STORE_ROWS,
                      work.first[RIGHT], totals);
    storer.begin(work);
    finish_tile<Total>(consumer, storer, work, totals);
}
