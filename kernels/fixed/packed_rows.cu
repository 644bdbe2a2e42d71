// fixed_point for at most eight rows against a packed B, whose columns were measured when it was
// packed. B is read once and rounded in registers, and the f64 matrix unit sums the integers, which
// is exact in any order. A block has 16 columns, and its warps take turns along K.

#include "fixed/rounded_rows.cuh"
#include "fixed/sum.cuh"

constexpr int WARPS = FIXED_THREADS / 32, COLUMNS = 16, ROUND = 4 * RUN * WARPS;
constexpr int AT_ONCE = 64 / StoredB::BITS; // rounds whose loads are under way together
static_assert(!TRANSPOSED && UNIT_DEPTH == 4, "");

// A lane has one of the rows and two of the columns.
struct Lane {
    const IntegerRun *row;
    const StoredRun<StoredB> *columns[2];
    double factors[2];
    unit::D sums[2] = {}; // which take the steps in turn

    METHOD Lane(const Arguments &arguments, Batch batch, int first_line, int first_column) {
        const Array &b = arguments.array[ARRAY_B];
        const int line = threadIdx.x % 32 / 4;
        row = integers_at(arguments, first_line + min(line, arguments.extent[0] - 1), 0);
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const int column = min(first_column + line + 8 * i, arguments.extent[1] - 1);
            const int shift = packed_measures(arguments)[column].shift + FIXED_BITS;
            columns[i] = (const StoredRun<StoredB> *)b.data + offset_of(b, batch, column, 0) / RUN;
            factors[i] = __hiloint2double((1023 + shift) << 20, 0);
        }
    }

    // A value that is not finite spoils only its own column's sums, which are then not used.
    METHOD u64 integer(const StoredRun<StoredB> &run, int column, int i) const {
        constexpr double ROUNDER = 0x1.8p52;
        const double value = (float)decode<StoredB>(code_in<StoredB>(run, i));
        return tlm::bit_cast<u64>(__dadd_rn(__fma_rn(value, factors[column], ROUNDER), -ROUNDER));
    }

    METHOD void add_rounds(int first, int end) {
        IntegerRun left[AT_ONCE] = {};
        StoredRun<StoredB> right[AT_ONCE][2] = {};
#pragma unroll
        for (int round = 0; round < AT_ONCE; round++) {
            const u32 k =
                first + round * ROUND + threadIdx.x / 32 * 4 * RUN + threadIdx.x % 4 * RUN;
            if (k < end) {
                right[round][0] = columns[0][k / RUN];
                right[round][1] = columns[1][k / RUN];
                left[round] = row[k / RUN];
            }
        }
#pragma unroll
        for (int round = 0; round < AT_ONCE; round++)
#pragma unroll
            for (int i = 0; i < RUN; i++)
                unit::multiply_accumulate(
                    sums[i % 2], {{integer(right[round][0], 0, i), integer(right[round][1], 1, i)}},
                    {{tlm::bit_cast<u64>((double)left[round].at[i])}});
    }
};

KERNEL(tilemma_matmul, FIXED_THREADS, 2) {
    DECLARE_SHARED_MEMORY;
    double (*sums)[8][COLUMNS] = (double (*)[8][COLUMNS])memory;
    const u32 across = divide_up(arguments.extent[1], COLUMNS),
              number = quotient(blockIdx.x, across);
    const int first_line = number * arguments.extent[0],
              first_column = (blockIdx.x - number * across) * COLUMNS;
    const Batch batch = batch_at(arguments, number);
    Lane own(arguments, batch, first_line, first_column);
    await_previous_kernel();
#pragma unroll 1
    for (int first = 0; first < arguments.k; first += AT_ONCE * ROUND)
        own.add_rounds(first, arguments.k);
#pragma unroll
    for (int slot = 0; slot < unit::D::SLOTS; slot++)
        sums[threadIdx.x / 32][unit::D::column(threadIdx.x % 32, slot)]
            [unit::D::row(threadIdx.x % 32, slot)] = tlm::bit_cast<double>(own.sums[0].r[slot]) +
                                                     tlm::bit_cast<double>(own.sums[1].r[slot]);
    __syncthreads();
    const int row = threadIdx.x / COLUMNS, column = first_column + threadIdx.x % COLUMNS;
    if (row >= arguments.extent[0] || column >= arguments.extent[1])
        return;
    double sum = 0;
#pragma unroll
    for (int warp = 0; warp < WARPS; warp++)
        sum += sums[warp][row][threadIdx.x % COLUMNS];
    Measure of_column = packed_measures(arguments)[column];
    of_column.shift += FIXED_BITS;
    store_sum(Epilogue(arguments, whole_of(arguments, batch)), widened(__double2ll_rn(sum)), row,
              column, ((const Measure *)arguments.parts)[first_line + row], of_column);
}
