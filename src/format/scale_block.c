/* From the shape of a scale array to its block size. */
#include <inttypes.h>

#include "format/format.h"
#include "tilemma/matmul.h"

static bool covers(int64_t block, int64_t extent, int64_t count) {
    return block > 0 && extent / block + (extent % block != 0) == count;
}

tlm_status tlm_scale_block(tlm_type type, int64_t extent, int64_t count, int64_t *block) {
    REQUIRE(block);
    TRY(tlmi_require_role(type, ROLE_SCALE, "a scale"));
    *block = 0;
    if (count == 1 || (count == 0 && extent == 0))
        return TLM_OK;
    if (count > 1 && count <= extent) {
        int64_t power = 1;
        while (power <= (extent - 1) / count)
            power *= 2;
        const int64_t candidates[] = {type == TLM_E8M0 ? 32 : 128,
                                      extent % count ? 0 : extent / count, power};
        for (int i = 0; i < COUNT_OF(candidates); i++)
            if (covers(candidates[i], extent, count)) {
                *block = candidates[i];
                return TLM_OK;
            }
    }
    return FAIL(TLM_INVALID, "%" PRId64 " scales do not divide %" PRId64 " values into blocks",
                count, extent);
}
