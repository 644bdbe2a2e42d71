// The portable kernel's sums, on a matrix unit whose wrapper is the namespace `unit`. The block's
// eight warps make a grid of 2 x 4.

constexpr int DOWN = TILE_ROWS / 2 / UNIT_ROWS, ACROSS = TILE_COLUMNS / 4 / INSTRUCTION_COLUMNS;
static_assert(THREADS == 256 && sizeof(Sum) == 8, "");

// A panel runs the way its operand does. The padding puts a fragment's lines in different banks.
template <bool ALONG_K> struct Panel {
    Sum values[TILE_ROWS * (TILE_DEPTH + 4)];

    __device__ __forceinline__ Sum &at(int k, int outer) {
        return values[ALONG_K ? outer * (TILE_DEPTH + 4) + k : k * (TILE_ROWS + 4) + outer];
    }
};

struct Sums {
    static constexpr int DEPTH = UNIT_DEPTH, SLOTS = unit::D::SLOTS, COUNT = DOWN * ACROSS * SLOTS;
    unit::D fragments[DOWN][ACROSS];

    DEVICE int first_row(int i) {
        return (threadIdx.x / 128 * DOWN + i) * UNIT_ROWS;
    }
    DEVICE int first_column(int j) {
        return (threadIdx.x / 32 % 4 * ACROSS + j) * INSTRUCTION_COLUMNS;
    }
    DEVICE int row(int i) {
        return first_row(i / SLOTS / ACROSS) + unit::D::row(threadIdx.x % 32, i % SLOTS);
    }
    DEVICE int column(int i) {
        return first_column(i / SLOTS % ACROSS) + unit::D::column(threadIdx.x % 32, i % SLOTS);
    }
    __device__ __forceinline__ Sum at(int i) const {
        return tlm::bit_cast<Sum>(fragments[i / SLOTS / ACROSS][i / SLOTS % ACROSS].r[i % SLOTS]);
    }

    __device__ __forceinline__ void multiply(Panel<LEFT_ALONG_K> &left, Panel<RIGHT_ALONG_K> &right,
                                             int k) {
        const int lane = threadIdx.x % 32;
        unit::B b[ACROSS];
#pragma unroll
        for (int j = 0; j < ACROSS; j++)
#pragma unroll
            for (int slot = 0; slot < unit::B::SLOTS; slot++)
                b[j].r[slot] = tlm::bit_cast<unit::B::Word>(right.at(
                    k + unit::B::row(lane, slot), first_column(j) + unit::B::column(lane, slot)));
#pragma unroll
        for (int i = 0; i < DOWN; i++) {
            unit::A a;
#pragma unroll
            for (int slot = 0; slot < unit::A::SLOTS; slot++)
                a.r[slot] = tlm::bit_cast<unit::A::Word>(left.at(
                    k + unit::A::column(lane, slot), first_row(i) + unit::A::row(lane, slot)));
#pragma unroll
            for (int j = 0; j < ACROSS; j++)
                unit::multiply_accumulate(fragments[i][j], a, b[j]);
        }
    }
};
