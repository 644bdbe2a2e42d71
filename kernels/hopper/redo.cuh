// Totals that planes do not serve are summed again, in f64, from the operands themselves.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/buffer.cuh"
#include "hopper/units.cuh"
#include "segments.cuh"

// decode.cuh comes only with encoded weights, so the call to it depends on a parameter.
template <class Own> DEVICE float value_of_b(const Own &arguments, Batch batch, int column, int k) {
    const Array &b = arguments.array[ARRAY_B];
    if constexpr (B_IS_ENCODED)
        return decode_weight(arguments, batch, column, k);
    else
        return load<StoredB>(b.data, offset_of(b, batch, column, k));
}

// One element's part, by the whole warp: each lane has a chain. One NaN settles the result.
template <class Own> DEVICE float redo(const Own &arguments, Work work, int row, int column) {
    static_assert(REDO_CHAINS == 32, "");
    constexpr int ROUND = (B_IS_ENCODED ? 1 : 4) * REDO_CHAINS;
    const Array &a = arguments.array[ARRAY_A];
    const i64 in_a = offset_of(a, work.batch, TRANSPOSED ? column : row, 0);
    const int of_b = TRANSPOSED ? row : column;
    f64 sum = 0;
#pragma unroll 1
    for (int first = work.k_first; first < work.k_end && !__any_sync(~0U, isnan(sum));
         first += ROUND)
#pragma unroll
        for (int i = 0; i < ROUND; i += REDO_CHAINS) {
            const int own = first + i + lane_here(), k = min(own, work.k_end - 1);
            const f64 scaled =
                times((f64)load<StoredA>(a.data, in_a + k * a.stride[1]),
                      (f64)segment_scale<1, SCALE_INTO_A + FOLD_B>(arguments, work, of_b, k));
            const f64 next = fused(scaled, (f64)value_of_b(arguments, work.batch, of_b, k), sum);
            sum = own == k ? next : sum;
        }
#pragma unroll
    for (int half = 16; half; half /= 2)
        sum = __dadd_rn(sum, __shfl_xor_sync(~0U, sum, half));
    return __double2float_rn(sum);
}

// The totals past the tile's edge are never stored, and may hold anything.
template <class Own, class Totals, class Needs>
DEVICE void redo_where(const Own &arguments, Work work, int warp, Totals &totals, Needs needs) {
    constexpr int COUNT = TILE_COLUMNS / 2;
    const auto row = [&](int lane, int i) {
        return work.first[LEFT] + warp * STORE_ROWS + lane / 4 + i / 2 % 2 * 8;
    };
    const auto column = [&](int lane, int i) {
        return work.first[RIGHT] + lane % 4 * 2 + i % 2 + i / 4 * 8;
    };
    for (int done = 0;;) {
        const int own_lane = lane_here();
        int next = COUNT;
#pragma unroll
        for (int i = COUNT - 1; i >= 0; i--)
            if (i >= done && needs(totals[i]) &&
                work.contains(row(own_lane, i), column(own_lane, i)))
                next = i;
        const u32 lanes = __ballot_sync(~0U, next < COUNT);
        if (!lanes)
            return;
        const int lane = __ffs(lanes) - 1, which = __shfl_sync(~0U, next, lane);
        const float total = redo(arguments, work, row(lane, which), column(lane, which));
        const int own = own_lane == lane ? which : -1;
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            totals[i] = i == own ? total : totals[i];
        done = max(done, own + 1);
    }
}

// Takes the totals of scaled planes, if there are any, back to their true size.
template <class Totals>
DEVICE void settle_scaled_planes(const Arguments &arguments, Work work, int warp, Totals &totals) {
    if constexpr (PLANE_SHIFT != 0) {
        float check = 0;
#pragma unroll
        for (auto &total : totals) {
            total = times(total, 1.0F / (1ULL << PLANE_SHIFT));
            check += total; // which cannot overflow
        }
        if (__any_sync(~0U, !isfinite(check)))
            redo_where(arguments, work, warp, totals, [](float total) { return !isfinite(total); });
    }
}
