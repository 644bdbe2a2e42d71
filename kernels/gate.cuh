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

CONSTANT int GATE_THREADS = 256, GATE_COLUMNS = 4; // for each thread

// Any grid will do. A block takes a run of one row's columns at a time.
KERNEL(tilemma_gate, GATE_THREADS, 1) {
    GIVEN Array &d = arguments.array[ARRAY_D];
    const u32 rows = arguments.extent[0], columns = arguments.extent[1];
    const u32 runs = divide_up(columns, GATE_THREADS * GATE_COLUMNS);
    await_previous_kernel();
    for (u64 item = BLOCK_INDEX; item < (u64)batches_of_d(arguments) * rows * runs;
         item += BLOCK_COUNT) {
        const u64 line = item / runs;
        const u32 matrix = line < rows ? 0 : line / rows, row = line - (u64)matrix * rows;
        const u32 first = (u32)(item - line * runs) * GATE_THREADS * GATE_COLUMNS + THREAD_INDEX;
        if (first >= columns)
            continue;
        Batch batch = batch_at(arguments, matrix);
        if constexpr (GROUPS_ROWS)
            batch.index[0] = group_of_row(arguments, row);
        // All is read before anything is stored, so that the loads are under way together.
        Real factors[GATE_COLUMNS][2] = {};
#pragma unroll
        for (int i = 0; i < GATE_COLUMNS && batch.index[0] >= 0; i++) {
            const int column = lesser(first + i * GATE_THREADS, columns - 1);
            factors[i][0] =
                gate_factor<GateBias>(arguments, ARRAY_A, ARRAY_BIAS, batch, row, column);
            factors[i][1] =
                gate_factor<UpBias>(arguments, ARRAY_B, ARRAY_UP_BIAS, batch, row, column);
        }
#pragma unroll
        for (int i = 0; i < GATE_COLUMNS && first + i * GATE_THREADS < columns; i++)
            ((GLOBAL Code<GatedD> *)d.data)[offset_of(d, batch, row, first + i * GATE_THREADS)] =
                encode<GatedD>(batch.index[0] < 0 ? (Real)0 : gated(factors[i][0], factors[i][1]));
    }
}
