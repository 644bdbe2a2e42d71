// The gate, and its pass. For that, the two products wait in the workspace, in the places of A and
// B, with their scales and alpha applied. Those are null in a run without a product.

#include "epilogue.cuh"
#include "groups.cuh"

// D's value before its rounding, from the two factors with their biases.
DEVICE Real gated(Real first, Real second) {
    if constexpr (GATE_STEP != 0)
        first = activated(sizeof(Real) == 8, (tlmi_epilogue_step)GATE_STEP, first);
    if constexpr (UP_STEP != 0)
        second = activated(sizeof(Real) == 8, (tlmi_epilogue_step)UP_STEP, second);
    const Real value = times(first, second);
    if constexpr (GATE_SATURATES && !IS_INTEGER<GatedD> && GatedD::BITS < EpilogueFormat::BITS)
        return saturated(value, (Real)GatedD::LARGEST);
    return value;
}

template <class Bias>
DEVICE Real gate_factor(GIVEN Arguments &arguments, int id, int bias_id, Batch batch, int row,
                        int column) {
    GIVEN Array &sums = arguments.array[id];
    GIVEN Array &bias = arguments.array[bias_id];
    Real value = 0;
    if (sums.data)
        value = load<EpilogueFormat>(sums.data, offset_of(sums, batch, row, column));
    if constexpr (Bias::BITS != 0)
        value =
            fused((Real)1, (Real)load<Bias>(bias.data, offset_of(bias, batch, 0, column)), value);
    return value;
}

// Any grid will do. A block takes a run of one row's columns at a time.
KERNEL(tilemma_gate, 256, 1) {
    GIVEN Array &d = arguments.array[ARRAY_D];
    const u32 rows = arguments.extent[0], runs = divide_up(arguments.extent[1], 256);
    await_previous_kernel();
    for (u64 item = BLOCK_INDEX; item < (u64)batches_of_d(arguments) * rows * runs;
         item += BLOCK_COUNT) {
        const int column = (int)(item % runs) * 256 + THREAD_INDEX, row = item / runs % rows;
        if (column >= arguments.extent[1])
            continue;
        Batch batch = batch_at(arguments, item / runs / rows);
        if constexpr (GROUPS_ROWS)
            batch.index[0] = group_of_row(arguments, row);
        Real value = 0;
        if (batch.index[0] >= 0)
            value =
                gated(gate_factor<GateBias>(arguments, ARRAY_A, ARRAY_BIAS, batch, row, column),
                      gate_factor<UpBias>(arguments, ARRAY_B, ARRAY_UP_BIAS, batch, row, column));
        ((GLOBAL Code<GatedD> *)d.data)[offset_of(d, batch, row, column)] = encode<GatedD>(value);
    }
}
