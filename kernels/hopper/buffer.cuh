// A chunk of a warp's 16 rows in shared memory, on its way between registers and D or C. Its lines
// run as D's memory does: along the rows of the tile or, if TRANSPOSED_STORE, down its columns.

#include "epilogue.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "hopper/units.cuh"

constexpr int STORE_ROWS = 16, STORE_BUFFER_BYTES = STORE_ROWS * ROW_BYTES;
constexpr int D_BYTES = StoredD::BITS / 8;
constexpr int D_COLUMNS = TILE_COLUMNS >> FUSES_GATE; // a gate's second factor has the rest
constexpr int CHUNK_COLUMNS = CHUNK_BYTES / D_BYTES, CHUNKS = D_COLUMNS / CHUNK_COLUMNS;
// A thread holds two adjacent columns of two rows in 8.
constexpr int CHUNK_PAIRS = CHUNK_COLUMNS / 4;
static_assert(CHUNK_COLUMNS % 8 == 0 && D_COLUMNS % CHUNK_COLUMNS == 0, "");

constexpr int LINE_VALUES = TRANSPOSED_STORE ? STORE_ROWS : CHUNK_COLUMNS,
              LINE_BYTES = LINE_VALUES * D_BYTES;
constexpr int FAST_AXIS = TRANSPOSED_STORE ? LEFT : RIGHT; // of D

struct alignas(2 * D_BYTES) WidePair {
    Code<StoredD> first, second;
};
typedef Choose<D_BYTES <= 2, u32, WidePair>::Type Pair;

// A chunk's place in D or C.
struct Region {
    Code<StoredD> *corner;
    const i64 *stride;
    int lines, values; // that are inside the work

    METHOD Region(const Arguments &arguments, Work work, int id, int row, int column)
        : corner(Epilogue(arguments, work).address(id, row, column)),
          stride(arguments.array[id].stride),
          lines(work.end[!FAST_AXIS] - (TRANSPOSED_STORE ? column : row)),
          values(work.end[FAST_AXIS] - (TRANSPOSED_STORE ? row : column)) {}

    // Calls visit(i, line, byte, piece) for this lane's pieces of 16 bytes that are inside.
    template <class Visit> METHOD void each_piece(Visit visit) const {
        constexpr int ABREAST = LINE_BYTES / 16;
        const u32 lane = lane_here();
        const int first = lane / ABREAST, value = lane % ABREAST * 16 / D_BYTES;
        Code<StoredD> *at = corner + first * stride[!FAST_AXIS] + value;
#pragma unroll
        for (int i = 0; i * 32 < CHUNK_BYTES; i++, at += 32 / ABREAST * stride[!FAST_AXIS]) {
            const int line = first + i * 32 / ABREAST;
            if (line < min(lines, CHUNK_BYTES / ABREAST) && value < values)
                visit(i, line, value * D_BYTES, *(uint4 *)at);
        }
    }
};

struct Buffer {
    u32 address;

    METHOD u32 place(int line, int byte) const {
        return address + swizzled<LINE_BYTES>(line * LINE_BYTES + byte);
    }

    // Of the first or second value of this thread's pair i.
    METHOD u32 place_of_value(int i, int second) const {
        const int row = threadIdx.x % 32 / 4 + i % 2 * 8,
                  column = i / 2 * 8 + threadIdx.x % 4 * 2 + second;
        return TRANSPOSED_STORE ? place(column, row * D_BYTES) : place(row, column * D_BYTES);
    }

    // What this lane gives stmatrix and ldmatrix, for the four pairs from i on.
    METHOD u32 place_of_squares(int i) const {
        const int lane = threadIdx.x % 32;
        return TRANSPOSED_STORE ? place(i * 4 + lane / 16 * 8 + lane % 8, lane / 8 % 2 * 16)
                                : place(lane % 16, i * 8 + lane / 16 * 16);
    }

    METHOD void write_squares(int i, const u32 *pairs) const {
        if constexpr (TRANSPOSED_STORE)
            asm volatile(
                "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                    place_of_squares(i)),
                "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
                : "memory");
        else
            asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                             place_of_squares(i)),
                         "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
                         : "memory");
    }

    METHOD void read_squares(int i, u32 *pairs) const {
        if constexpr (TRANSPOSED_STORE)
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                         : "r"(place_of_squares(i))
                         : "memory");
        else
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                         : "r"(place_of_squares(i))
                         : "memory");
    }

    template <class P> METHOD void write(const P (&pairs)[CHUNK_PAIRS]) const {
#pragma unroll
        for (int i = 0; i < CHUNK_PAIRS; i += D_BYTES == 2 ? 4 : 1) {
            if constexpr (D_BYTES == 2) {
                write_squares(i, pairs + i);
            } else if constexpr (TRANSPOSED_STORE && D_BYTES == 1) {
                in_shared<u8>(place_of_value(i, 0)) = pairs[i];
                in_shared<u8>(place_of_value(i, 1)) = pairs[i] >> 8;
            } else if constexpr (TRANSPOSED_STORE) {
                in_shared<Code<StoredD>>(place_of_value(i, 0)) = pairs[i].first;
                in_shared<Code<StoredD>>(place_of_value(i, 1)) = pairs[i].second;
            } else if constexpr (D_BYTES == 4) {
                asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(place_of_value(i, 0)),
                             "r"(pairs[i].first), "r"(pairs[i].second)
                             : "memory");
            } else {
                in_shared<typename Choose<D_BYTES == 1, u16, P>::Type>(place_of_value(i, 0)) =
                    pairs[i];
            }
        }
    }

    // For a chunk that TMA cannot store: part of it is outside the work, or D's pitch or alignment
    // does not suit.
    METHOD void copy_to(Region region) const {
        if constexpr (BULK_STORE) {
            region.each_piece([&](int, int line, int byte, uint4 &piece) {
                piece = in_shared<uint4>(place(line, byte));
            });
        } else {
#pragma unroll 8
            for (int at = threadIdx.x % 32; at < STORE_ROWS * CHUNK_COLUMNS; at += 32) {
                const int line = at / LINE_VALUES, value = at % LINE_VALUES;
                if (line < region.lines && value < region.values)
                    region.corner[line * region.stride[!FAST_AXIS] +
                                  value * region.stride[FAST_AXIS]] =
                        in_shared<Code<StoredD>>(place(line, value * D_BYTES));
            }
        }
    }

    // Turns each lane's pieces of a chunk of 16-bit values, as each_piece has them, into its pairs.
    METHOD void rearrange(u32 *words) const {
        constexpr int ABREAST = LINE_BYTES / 16;
#pragma unroll
        for (int i = 0; i < CHUNK_PAIRS; i += 4)
            in_shared<uint4>(place((threadIdx.x % 32 + i * 8) / ABREAST,
                                   threadIdx.x % ABREAST * 16)) = {words[i], words[i + 1],
                                                                   words[i + 2], words[i + 3]};
        __syncwarp();
#pragma unroll
        for (int i = 0; i < CHUNK_PAIRS; i += 4)
            read_squares(i, words + i);
    }
};
