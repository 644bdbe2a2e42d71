// Successive codes along K, such as scales, from each of a lane's rows. A load costs as much for
// one byte of a row as for 16, so codes are read in the widest units that their alignment allows.

#include "format.cuh"

template <class F, int ROWS, int COUNT> struct CodeLines {
    static constexpr int SIZE = F::BITS / 8, BYTES = COUNT * SIZE, WORDS = (BYTES + 3) / 4;
    static constexpr int WIDEST = BYTES < 16 ? BYTES : 16,
                         MIDDLE = SIZE == 1 && BYTES > 2 ? 2 : SIZE;
    static constexpr int PART_BYTES = BYTES < 4 ? BYTES : 4;
    u32 words[ROWS][WORDS];

    struct alignas(WIDEST) Wide {
        Bits<8 * PART_BYTES> parts[(WIDEST + 3) / 4];
    };

    // row(i) + offset(byte) is the address of that byte of line i.
    template <class Row, class Offset> METHOD void read_wide(Row row, Offset offset) {
#pragma unroll
        for (int i = 0; i < ROWS; i++)
#pragma unroll
            for (int at = 0; at < BYTES; at += WIDEST) {
                const Wide wide = *(const Wide *)(row(i) + offset(at));
#pragma unroll
                for (int j = 0; j * 4 < WIDEST; j++)
                    words[i][at / 4 + j] = wide.parts[j];
            }
    }

    // A word of each line at a time, since all the small units would not fit in registers. Those
    // cannot be indexed, so each word enters at the end.
    template <int UNIT, class Row, class Offset> METHOD void read_units(Row row, Offset offset) {
#pragma unroll 1
        for (int at = 0; at < BYTES; at += 4)
#pragma unroll
            for (int i = 0; i < ROWS; i++) {
                u32 word = 0;
#pragma unroll
                for (int byte = 0; byte < 4 && byte < BYTES; byte += UNIT)
                    word |= u32{*(const Bits<8 * UNIT> *)(row(i) + offset(at + byte))} << 8 * byte;
#pragma unroll
                for (int j = 0; j < WORDS; j++)
                    words[i][j] = j + 1 < WORDS ? words[i][(j + 1) % WORDS] : word;
            }
    }

    // Each code covers DEPTH values, and one is wanted for every STEP values from k on. Those from
    // `end` on are of no use. row(i) is the address of row i's first code. `pitch` and `stride` are
    // in bytes.
    template <int DEPTH, int STEP, class Row>
    METHOD void read(Row row, i64 pitch, i64 stride, u32 k, u32 end) {
        const u32 first = k / DEPTH * SIZE,
                  bytes = min((end - 1) / DEPTH * SIZE + SIZE - first, BYTES);
        const u32 low_bits =
            DEPTH == STEP && stride == SIZE ? (u32)(u64)row(0) | (u32)pitch | first | bytes : 1;
        if (WIDEST > SIZE && low_bits % WIDEST == 0)
            read_wide(row, [&](u32 at) { return first + min(at, bytes - WIDEST); });
        else if (MIDDLE > SIZE && low_bits % MIDDLE == 0)
            read_units<MIDDLE>(row, [&](u32 at) { return first + min(at, bytes - MIDDLE); });
        else
            read_units<SIZE>(
                row, [&](u32 at) { return min(k + at / SIZE * STEP, end - 1) / DEPTH * stride; });
    }

    METHOD Code<F> code(int row, int i) const {
        return words[row][i * SIZE / 4] >> i * SIZE % 4 * 8;
    }
};
