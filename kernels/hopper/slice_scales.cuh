// The factors of a product in which each slice of K has scales of its own, and all the columns of
// an instruction share one. Other products have no factors.

#include "format.cuh"
#include "grid.cuh"
#include "segments.cuh"

constexpr int FACTOR_LENGTH = FACTOR_BYTES ? TILE_DEPTH : 0;
constexpr bool LINES_HAVE_FACTORS = false, HAS_SECOND_FACTORS = false;

// A row's scale times the columns'.
typedef float RowFactor;

template <int ROWS, int COUNT, int STEP> struct FactorCodes {
    static constexpr int PIECES = TILE_COLUMNS / INSTRUCTION_COLUMNS;
    float of_rows[ROWS][COUNT], of_columns[PIECES][COUNT];

    template <class Row>
    METHOD void read(const Arguments &arguments, Work work, int first, int end, Row row) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const int k = min(first + i * STEP, end - 1);
#pragma unroll
            for (int j = 0; j < ROWS; j++)
                of_rows[j][i] = segment_scale<LEFT>(arguments, work, row(j), k);
#pragma unroll
            for (int j = 0; j < PIECES; j++)
                of_columns[j][i] = segment_scale<RIGHT>(
                    arguments, work, work.first[RIGHT] + j * INSTRUCTION_COLUMNS, k);
        }
    }

    // Past K the sums are zero, and a factor of -0 makes their product change no total.
    METHOD RowFactor factor(int row, int i, int piece, bool inside) const {
        return inside ? times(of_rows[row][i], of_columns[piece][i]) : -0.0F;
    }
};
