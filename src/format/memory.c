/* Elements in host memory, one at a time. */
#include <string.h>

#include "base/workers.h"
#include "format/format.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "codes are copied as their low bytes");

ALWAYS_INLINE uint64_t read_code(int bits, const void *base, int64_t offset) {
    const uint8_t *bytes = base;
    uint64_t code = 0;
    if (bits == 4)
        return bytes[offset >> 1] >> (offset & 1) * 4 & 15;
    memcpy(&code, bytes + offset * (bits / 8), (size_t)bits / 8);
    return code;
}

static double float_of(uint64_t code) {
    float value;
    memcpy(&value, &code, sizeof value);
    return value;
}

ALWAYS_INLINE double load(tlm_type type, const void *base, int64_t offset) {
    switch (type) {
    case TLM_F64: return tlmi_decode(type, read_code(64, base, offset));
    case TLM_F32: return float_of(read_code(32, base, offset));
    case TLM_BF16: return float_of(read_code(16, base, offset) << 16);
    case TLM_F16: return tlmi_decode(type, read_code(16, base, offset));
    case TLM_I32:
    case TLM_TF32: return tlmi_decode(type, read_code(32, base, offset));
    case TLM_E2M1X2: return tlmi_decode(type, read_code(4, base, offset));
    default: return tlmi_decode(type, read_code(8, base, offset));
    }
}

double tlmi_load(tlm_type type, const void *base, int64_t offset) {
    return load(type, base, offset);
}

void tlmi_load_many(tlm_type type, const void *base, int64_t offset, int64_t stride, int64_t count,
                    double *values) {
    for (int64_t i = 0; i < count; i++)
        values[i] = load(type, base, offset + i * stride);
}

void tlmi_store(tlm_type type, void *base, int64_t offset, double value, bool saturate) {
    uint64_t code = tlmi_encode(type, value, saturate);
    uint8_t *bytes = base;
    if (type == TLM_E2M1X2) {
        int shift = (int)(offset & 1) * 4;
        bytes[offset >> 1] = (uint8_t)((bytes[offset >> 1] & 0xf0 >> shift) | code << shift);
    } else {
        memcpy(bytes + offset * tlmi_bytes(type), &code, (size_t)tlmi_bytes(type));
    }
}

tlm_status tlm_convert(tlm_type from, const void *source, tlm_type to, void *destination,
                       int64_t count, int32_t saturate) {
    int stored = ROLE_OPERAND | ROLE_RESULT | ROLE_SCALE;
    TRY(tlmi_require_role(from, stored, "the source"));
    TRY(tlmi_require_role(to, stored, "the destination"));
    if (count < 0)
        return FAIL(TLM_INVALID, "count is negative");
    if (count == 0)
        return TLM_OK;
    REQUIRE(source);
    REQUIRE(destination);
    if (to == TLM_E2M1X2)
        memset(destination, 0, (size_t)divide_up(count, 2));
    uint64_t mode = tlmi_enter_float_mode();
    for (int64_t i = 0; i < count; i++)
        tlmi_store(to, destination, i, load(from, source, i), saturate);
    tlmi_leave_float_mode(mode);
    return TLM_OK;
}
