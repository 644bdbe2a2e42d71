// The one epilogue.

typedef Value<Epilogue> Real;
typedef Value<Accumulator> Sum;

template <class T> DEVICE T activate(T x) {
    if constexpr (ACTIVATION == RELU)
        return x <= (T)0 ? (T)0 : x;
    else if constexpr (ACTIVATION == GELU)
        return (T)0.5f * x *
               complementary_error(x * fixed<T>(-815238614083298888, 60)); // -1 / sqrt 2
    else if constexpr (ACTIVATION == SILU)
        return x / ((T)1 + exponential(-x));
    else
        return x;
}

// An infinity stays one.
template <class T> DEVICE T saturated(T x, T largest) {
    typedef Bits<8 * sizeof(T)> Word;
    const Word sign = tlm::bit_cast<Word>(x) & ~(~(Word)0 >> 1);
    const T size = tlm::bit_cast<T>(tlm::bit_cast<Word>(x) & ~(Word)0 >> 1);
    return size > largest && size < (T)tlm::bit_cast<float>(0x7f800000U)
               ? tlm::bit_cast<T>(tlm::bit_cast<Word>(largest) | sign)
               : x;
}

CONSTANT bool HAS_SCALE[2] = {StoredScaleA::BITS && !SEGMENT_A && !FOLD_A,
                              StoredScaleB::BITS && !SEGMENT_B && !FOLD_B};
CONSTANT bool HAS_BIAS = StoredBias::BITS != 0, HAS_C = StoredC::BITS != 0;

// What all the elements of one row, or of one column, have in common.
struct Line {
    float scale;
    Value<StoredBias> bias;
};

// Rows and columns are the kernel's, and may lie past D's edge.
struct Finisher {
    GIVEN Arguments &arguments;
    Batch batch;
    Real alpha, beta;

    METHOD Finisher(GIVEN Arguments &arguments, Batch batch)
        : arguments(arguments), batch(batch), alpha((Real)(f64)arguments.alpha),
          beta((Real)(f64)arguments.beta) {}

    template <class F> METHOD Value<F> read(int id, int i, int j) const {
        return load<F>(arguments.array[id].data, offset_of(arguments.array[id], batch, i, j));
    }

    // SIDE is LEFT for a row, and RIGHT for a column. Without a product, scales are not read.
    template <int SIDE, bool HAS_PRODUCT = true> METHOD Line line(int index) const {
        Line line = {1, 0};
        index = lesser(index, arguments.extent[SIDE] - 1);
        if constexpr (HAS_PRODUCT && SIDE == 0 && HAS_SCALE[0])
            line.scale = read<StoredScaleA>(ARRAY_SCALE_A, index / SCALE_BLOCK_A, 0);
        if constexpr (HAS_PRODUCT && SIDE == 1 && HAS_SCALE[1])
            line.scale = read<StoredScaleB>(ARRAY_SCALE_B, index / SCALE_BLOCK_B, 0);
        if constexpr (SIDE == 1 && HAS_BIAS)
            line.bias = read<StoredBias>(ARRAY_BIAS, 0, index);
        return line;
    }

    METHOD bool reads_c() const {
        return HAS_C && arguments.array[ARRAY_C].data;
    }

    METHOD bool contains(int row, int column) const {
        return row < arguments.extent[LEFT] && column < arguments.extent[RIGHT];
    }

    METHOD GLOBAL Code<StoredD> *address(int id, int row, int column) const {
        GIVEN Array &array = arguments.array[id];
        return (GLOBAL Code<StoredD> *)array.data +
               offset_of(array, batch, TRANSPOSED ? column : row, TRANSPOSED ? row : column);
    }

    METHOD Code<StoredD> c_at(int row, int column) const {
        return reads_c() && contains(row, column) ? *address(ARRAY_C, row, column) : 0;
    }

    // D's value before its rounding, unless the sum stays an integer.
    METHOD Real operator()(Value<Total> sum, Line row, Line column, Code<StoredD> c) const {
        const Line of_a = TRANSPOSED ? column : row, of_b = TRANSPOSED ? row : column;
        Real value = sum;
        if constexpr (FOLD_SHIFT_A + FOLD_SHIFT_B != 0)
            value = times(value, (Real)(1 << (FOLD_SHIFT_A + FOLD_SHIFT_B)));
        if constexpr (HAS_SCALE[0])
            value = times(value, (Real)of_a.scale);
        if constexpr (HAS_SCALE[1])
            value = times(value, (Real)of_b.scale);
        value = times(value, alpha);
        if (reads_c())
            value = fused(beta, (Real)decode<StoredD>(c), value);
        if constexpr (HAS_BIAS)
            value = fused((Real)1, (Real)of_b.bias, value);
        value = activate(value);
        if constexpr (SATURATE && !IS_INTEGER<StoredD> && StoredD::BITS < Epilogue::BITS)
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
    METHOD void store(Value<Total> sum, int row, int column, Line of_row, Line of_column) const {
        Code<StoredD> c = c_at(row, column);
        *address(ARRAY_D, row, column) = code(sum, of_row, of_column, c);
    }
};

// Where the sum of one part of a split K waits.
DEVICE GLOBAL float *part_at(GIVEN Arguments &arguments, Batch batch, int part, int row,
                             int column) {
    i64 number =
        (batch.index[1] * arguments.batch_extent[0] + batch.index[0]) * arguments.part_count + part;
    return arguments.parts +
           (number * arguments.extent[LEFT] + row) * ((arguments.extent[RIGHT] + 1) & ~1) + column;
}

// Adds the parts of a split K in order, or runs in place of all else when alpha or K is 0. Any grid
// will do.
KERNEL(tilemma_finish, 256, 1) {
    typedef Choose<SPLITS, u32, u64>::Type Index; // only a small D is split
    await_previous_kernel();
    const Index columns = arguments.extent[RIGHT], rows = arguments.extent[LEFT];
    const Index count = columns * rows * arguments.batch_extent[0] * arguments.batch_extent[1];
    // Every block gets a share of a small D, since the first ones to start crowd onto a few idle
    // multiprocessors.
    for (Index at = ((Index)THREAD_INDEX / 32 * BLOCK_COUNT + BLOCK_INDEX) * 32 + THREAD_INDEX % 32;
         at < count; at += (Index)BLOCK_COUNT * 256) {
        const int row = at / columns % rows, column = at % columns;
        Finisher finish(arguments, batch_at(arguments, at / columns / rows));
        if (SPLITS && arguments.parts) {
            float total = 0;
#pragma unroll 16
            for (int part = 0; part < arguments.part_count; part++)
                total += *part_at(arguments, finish.batch, part, row, column);
            finish.store(total, row, column, finish.line<LEFT>(row), finish.line<RIGHT>(column));
        } else {
            finish.store(0, row, column, finish.line<LEFT, false>(row),
                         finish.line<RIGHT, false>(column));
        }
    }
}
