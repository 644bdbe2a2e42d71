/* From the shape of a scale array to its blocks, where the shape leaves no doubt. */
#include <inttypes.h>

#include "format/format.h"
#include "tilemma/matmul.h"

enum { MX_VALUES = 32, STATE_DICT_SIDE = 128 };

static bool covers(int64_t block, int64_t extent, int64_t count) {
    return block > 0 && extent / block + (extent % block != 0) == count;
}

/* `convention` is a block that wins if it fits, or 0. */
static tlm_status infer_axis(int64_t extent, int64_t count, int64_t convention, int64_t *block) {
    *block = 0;
    if (extent >= 0 && (count == 1 || (count == 0 && extent == 0)))
        return TLM_OK;
    int64_t even = 0, power = 0;
    if (count > 1 && count <= extent) {
        even = extent % count ? 0 : extent / count;
        for (power = 1; power <= (extent - 1) / count;)
            power *= 2;
        power = covers(power, extent, count) ? power : 0;
    }
    if (!even && !power)
        return FAIL(TLM_INVALID,
                    "%" PRId64 " scales divide %" PRId64
                    " values neither evenly nor into blocks of a power of two",
                    count, extent);
    if (even && power && even != power && power != convention)
        return FAIL(TLM_INVALID,
                    "%" PRId64 " scales over %" PRId64 " values may mean blocks of %" PRId64
                    " or of %" PRId64,
                    count, extent, even, power);
    *block = power ? power : even;
    return TLM_OK;
}

tlm_status tlm_scale_block(tlm_type type, int64_t extent, int64_t count, int64_t *block) {
    REQUIRE(block);
    TRY(tlmi_require_role(type, ROLE_SCALE, "a scale"));
    return infer_axis(extent, count, type == TLM_E8M0 ? MX_VALUES : 0, block);
}

/* A vector along `axis` with as many scales as the other axis has values. Where the operand is
 * square, one for each row of A or column of B is taken to lie the right way. */
static bool may_lie_across(const int64_t extents[2], const int64_t counts[2], int axis,
                           int k_axis) {
    return counts[axis] > 1 && counts[!axis] == 1 && counts[axis] == extents[!axis] &&
           (axis == k_axis || counts[axis] != extents[axis]);
}

tlm_status tlm_infer_blocks(tlm_type type, const int64_t extents[2], const int64_t counts[2],
                            int32_t k_axis, int32_t in_state_dict, int64_t blocks[2]) {
    REQUIRE(extents);
    REQUIRE(counts);
    REQUIRE(blocks);
    if (k_axis != 0 && k_axis != 1)
        return FAIL(TLM_INVALID, "k_axis is %d; it is 1 for A and 0 for B", k_axis);
    const bool squares = in_state_dict && covers(STATE_DICT_SIDE, extents[0], counts[0]) &&
                         covers(STATE_DICT_SIDE, extents[1], counts[1]);
    const bool is_mx = type == TLM_E8M0 && covers(MX_VALUES, extents[k_axis], counts[k_axis]);
    for (int axis = 0; axis < 2; axis++) {
        const int64_t convention = squares                   ? STATE_DICT_SIDE
                                   : is_mx && axis == k_axis ? MX_VALUES
                                                             : 0;
        if (!convention && may_lie_across(extents, counts, axis, k_axis))
            return FAIL(TLM_INVALID,
                        "it may be a scale for each %s, laid the wrong way; if so, transpose it",
                        axis ? "row" : "column");
        TRY(infer_axis(extents[axis], counts[axis], convention, &blocks[axis]));
    }
    return TLM_OK;
}
