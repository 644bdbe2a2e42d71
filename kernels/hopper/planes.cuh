// f32_split. Three stages hold one segment's planes of both operands, the last plane first.

#include "convert.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/redo.cuh"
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
DEVICE void multiply_planes(const Consumer &consumer, const Pipeline (&planes)[PLANES_OF_B],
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
    static_assert(PLANES_OF_B == 3 && SLICES == 1 && PRODUCTS_AFTER<0> == 0, "");
    for (; k > 0; k -= PROMOTION) {
        Pipeline planes[PLANES_OF_B];
        Fragment sums;
#pragma unroll
        for (int plane = PLANES_OF_B - 1; plane >= 0; plane--, consumer.pipeline.advance()) {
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

DEVICE void compute_tile(const Arguments &arguments, Consumer &consumer, Storer &storer,
                         Work work) {
    Fragment totals = {};
    sum_planes(consumer, work.k_end - work.k_first, totals);
    consumer.scheduler.look_ahead();
    redo_where(arguments, work, consumer.warp, totals,
               [](float total) { return !isfinite(total) || is_below_planes(total); });
    storer.begin(work);
    finish_tile<Total>(consumer, storer, work, totals);
}
