// The one epilogue.

#include "grid.cuh"
#include "groups.cuh"
#include "real.cuh"

#include "activations.h"
#include "moduli.h"

typedef Value<Accumulator> Sum;

template <int STEP, int... STEPS> CONSTANT bool IS_AMONG = ((STEP == STEPS) || ...);
template <int STEP> CONSTANT bool HAS_STEP = IS_AMONG<STEP, EPILOGUE_STEPS>;

// An infinity stays one.
template <class T> DEVICE T saturated(T x, T largest) {
    typedef Bits<8 * sizeof(T)> Word;
    const Word sign = tlm::bit_cast<Word>(x) & ~(~(Word)0 >> 1);
    const T size = tlm::bit_cast<T>(tlm::bit_cast<Word>(x) & ~(Word)0 >> 1);
    return size > largest && size < (T)tlm::bit_cast<float>(0x7f800000U)
               ? tlm::bit_cast<T>(tlm::bit_cast<Word>(largest) | sign)
               : x;
}

CONSTANT bool HAS_SCALE[2] = {HAS_STEP<EPILOGUE_SCALE_A>, HAS_STEP<EPILOGUE_SCALE_B>};
CONSTANT bool HAS_BIAS = HAS_STEP<EPILOGUE_BIAS>, HAS_C = HAS_STEP<EPILOGUE_C>;

// What all the elements of one row, or of one column, have in common.
struct Line {
    Choose<StoredScaleA::BITS == 64 || StoredScaleB::BITS == 64, Real, float>::Type scale;
    Value<StoredBias> bias;
};

// The same as it is stored. Reading it does not yet wait for it. SIDE is 0 for a row of A, and 1
// for a column of B.
template <int SIDE> struct LineCodes {
    typedef typename Choose<SIDE == 0, StoredScaleA, StoredScaleB>::Type StoredScale;
    Code<StoredScale> scale;
    Code<StoredBias> bias;

    METHOD Line line(bool has_product = true) const {
        Line found = {1, 0};
        if constexpr (HAS_SCALE[SIDE])
            found.scale = has_product ? decode<StoredScale>(scale) : 1;
        if constexpr (SIDE == 1 && HAS_BIAS)
            found.bias = decode<StoredBias>(bias);
        return found;
    }
};

// Rows and columns are the kernel's, and may lie past D's edge.
struct Epilogue {
    GIVEN Arguments &arguments;
    Work work;
    Real alpha, beta;

    METHOD Epilogue(GIVEN Arguments &arguments, Work work)
        : arguments(arguments), work(work), alpha((Real)(f64)arguments.alpha),
          beta((Real)(f64)arguments.beta) {}

    // SIDE is LEFT for a row, and RIGHT for a column. Without a product, scales are not read.
    template <int SIDE, bool HAS_PRODUCT = true>
    METHOD LineCodes<SIDE> line_codes(int index, bool of_up = false) const {
        GIVEN Array &scales = arguments.array[ARRAY_SCALE_A + SIDE];
        GIVEN Array &bias = arguments.array[of_up ? ARRAY_UP_BIAS : ARRAY_BIAS];
        LineCodes<SIDE> codes = {};
        index = lesser(index, work.end[SIDE] - 1);
        if constexpr (HAS_PRODUCT && HAS_SCALE[SIDE])
            codes.scale = load_code<typename LineCodes<SIDE>::StoredScale>(
                of_up ? arguments.scale_up : scales.data,
                offset_of(scales, work.batch, index / (SIDE ? SCALE_BLOCK_B : SCALE_BLOCK_A), 0));
        if constexpr (SIDE == 1 && HAS_BIAS)
            codes.bias = load_code<StoredBias>(bias.data, offset_of(bias, work.batch, 0, index));
        return codes;
    }

    template <int SIDE, bool HAS_PRODUCT = true> METHOD Line line(int index) const {
        return line_codes<SIDE, HAS_PRODUCT>(index).line(HAS_PRODUCT);
    }

    METHOD bool reads_c() const {
        return HAS_C && arguments.array[ARRAY_C].data;
    }

    METHOD GLOBAL Code<StoredD> *address(int id, int row, int column) const {
        GIVEN Array &array = arguments.array[id];
        return (GLOBAL Code<StoredD> *)array.data +
               offset_of(array, work.batch, TRANSPOSED ? column : row, TRANSPOSED ? row : column);
    }

    METHOD Code<StoredD> c_at(int row, int column) const {
        return reads_c() && work.contains(row, column) ? *address(ARRAY_C, row, column) : 0;
    }

    template <tlmi_epilogue_step STEP, tlmi_epilogue_step... LATER>
    METHOD Real after(Real value, Line of_a, Line of_b, Code<StoredD> c) const {
        if constexpr (STEP == EPILOGUE_UNFOLD) {
            value = times(value, (Real)(1 << (FOLD_SHIFT_A + FOLD_SHIFT_B)));
        } else if constexpr (STEP == EPILOGUE_SCALE_A || STEP == EPILOGUE_SCALE_B) {
            value = times(value, (Real)(STEP == EPILOGUE_SCALE_A ? of_a.scale : of_b.scale));
        } else if constexpr (STEP == EPILOGUE_ALPHA) {
            value = times(value, alpha);
        } else if constexpr (STEP == EPILOGUE_C) {
            if (reads_c())
                value = fused(beta, (Real)decode<StoredD>(c), value);
        } else if constexpr (STEP == EPILOGUE_BIAS) {
            value = fused((Real)1, (Real)of_b.bias, value);
        } else {
            value = activated(sizeof(Real) == 8, STEP, value);
        }
        if constexpr (sizeof...(LATER) != 0)
            value = after<LATER...>(value, of_a, of_b, c);
        return value;
    }

    // For fixed_point's int8 product. The sum is within 2^30, and the quotient at most one short.
    METHOD Real residue(int sum) const {
        const u32 modulus =
            modulus_at((u32)work.batch.index[0] % (STORES_RESIDUES + !STORES_RESIDUES));
        const u32 raised = sum + (modulus << 23);
        const u32 rest = raised - (u32)((u64)raised * (~0U / modulus) >> 32) * modulus;
        return tlm::bit_cast<float>(0x4b000000 | lesser(rest, rest - modulus)) - 0x1p23F;
    }

    // D's value before its rounding, unless the sum stays an integer.
    template <class T> METHOD Real operator()(T sum, Line row, Line column, Code<StoredD> c) const {
        if constexpr (STORES_RESIDUES != 0)
            return residue((int)sum + (int)c);
        Real value =
            after<EPILOGUE_STEPS>(sum, TRANSPOSED ? column : row, TRANSPOSED ? row : column, c);
        if constexpr (SATURATE && !IS_INTEGER<StoredD> && StoredD::BITS < EpilogueFormat::BITS)
            value = saturated(value, (Real)StoredD::LARGEST);
        return value;
    }

    METHOD bool stays_integer() const {
        return MAY_STAY_INTEGER && arguments.stays_integer;
    }

    template <class T>
    METHOD Code<StoredD> code(T sum, Line row, Line column, Code<StoredD> c) const {
        if constexpr (MAY_STAY_INTEGER)
            if (stays_integer())
                return (u32)sum + c;
        return encode<StoredD>((*this)(sum, row, column, c));
    }

    // All of it, for an element inside D.
    template <class T>
    METHOD void store(T sum, int row, int column, Line of_row, Line of_column) const {
        Code<StoredD> c = c_at(row, column);
        *address(ARRAY_D, row, column) = code(sum, of_row, of_column, c);
    }
};

// Where the total of one part of a split K waits.
DEVICE GLOBAL Value<Total> *part_at(GIVEN Arguments &arguments, Batch batch, int part, int row,
                                    int column) {
    const int matrix =
        GROUPS_ROWS ? 0 : batch.index[1] * arguments.batch_extent[0] + batch.index[0];
    const i64 number = (i64)matrix * arguments.part_count + part;
    return (GLOBAL Value<Total> *)arguments.parts +
           (number * arguments.extent[LEFT] + row) * ((arguments.extent[RIGHT] + 1) & ~1) + column;
}

template <class Index>
DEVICE void finish_elements(GIVEN Arguments &arguments, Index first, Index step, Index count) {
    const Index columns = arguments.extent[RIGHT], rows = arguments.extent[LEFT];
    for (Index at = first; at < count; at += step) {
        const int row = at / columns % rows, column = at % columns;
        Epilogue epilogue(arguments, whole_of(arguments, batch_at(arguments, at / columns / rows)));
        if constexpr (GROUPS_ROWS)
            epilogue.work.batch.index[0] = group_of_row(arguments, TRANSPOSED ? column : row);
        if (GROUPS_ROWS && epilogue.work.batch.index[0] < 0) {
            *epilogue.address(ARRAY_D, row, column) = 0;
        } else if (SPLITS && arguments.parts) {
            typename Choose<IS_INTEGER<Total>, i64, Value<Total>>::Type total = 0;
#pragma unroll 16
            for (int part = 0; part < arguments.part_count; part++)
                total = total + *part_at(arguments, epilogue.work.batch, part, row, column);
            epilogue.store(total, row, column, epilogue.line<LEFT>(row),
                           epilogue.line<RIGHT>(column));
        } else {
            epilogue.store(0, row, column, epilogue.line<LEFT, false>(row),
                           epilogue.line<RIGHT, false>(column));
        }
    }
}

// Adds the parts of a split K in order, or runs in place of all else when alpha or K is 0. Any grid
// will do.
KERNEL(tilemma_finish, 256, 1) {
    await_previous_kernel();
    const u64 count =
        (u64)arguments.extent[LEFT] * arguments.extent[RIGHT] * batches_of_d(arguments);
    // Every block gets a share of a small D, since the first ones to start crowd onto a few idle
    // multiprocessors.
    const u64 first = ((u64)THREAD_INDEX / 32 * BLOCK_COUNT + BLOCK_INDEX) * 32 + THREAD_INDEX % 32;
    const u64 step = (u64)BLOCK_COUNT * 256;
    if (SPLITS && (count + step) >> 32 == 0) // a long division takes as long as a small D's sums
        finish_elements<u32>(arguments, first, step, count);
    else
        finish_elements<u64>(arguments, first, step, count);
}
