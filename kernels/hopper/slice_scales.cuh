// The factors of a product in which each slice of K has scales of its own, and all the columns of
// an instruction share one. Other products have no factors.

#include "format.cuh"
#include "grid.cuh"
#include "segments.cuh"

constexpr int FACTOR_DEPTH = FACTOR_BYTES ? TILE_DEPTH : 0;

// A row's scale times the columns'.
typedef float RowFactor;

struct FactorCodes {
    static constexpr int READS = 2;
    float of_row, of_columns;

    METHOD void read(const Arguments &arguments, Work work, int row, int k) {
        of_row = segment_scale<LEFT>(arguments, work, row, k);
        of_columns = segment_scale<RIGHT>(arguments, work, work.first[RIGHT], k);
    }

    // Past K the sums are zero, and a factor of -0 makes their product change no total.
    METHOD RowFactor factor(bool inside) const {
        return inside ? times(of_row, of_columns) : -0.0F;
    }
};
