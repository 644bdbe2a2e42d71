/* Elements in host memory. */
#include <string.h>

#include "base/workers.h"
#include "format/format.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "codes are copied as their low bytes");

enum { RUN = 128 };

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

ALWAYS_INLINE void write_code(int bits, void *base, int64_t offset, uint64_t code) {
    uint8_t *bytes = base;
    const int shift = (int)(offset & 1) * 4;
    if (bits == 4)
        bytes[offset >> 1] = (uint8_t)((bytes[offset >> 1] & 0xf0 >> shift) | code << shift);
    else
        memcpy(bytes + offset * (bits / 8), &code, (size_t)bits / 8);
}

/* Between codes and elements in memory. */
ALWAYS_INLINE void move_sized(int bits, bool writes, void *base, int64_t offset, int64_t stride,
                              int64_t count, uint64_t *codes) {
    for (int64_t i = 0; i < count; i++)
        if (writes)
            write_code(bits, base, offset + i * stride, codes[i]);
        else
            codes[i] = read_code(bits, base, offset + i * stride);
}

ALWAYS_INLINE void move(tlm_type type, bool writes, void *base, int64_t offset, int64_t stride,
                        int64_t count, uint64_t *codes) {
    switch (tlmi_formats[type].bits) {
    case 64: move_sized(64, writes, base, offset, stride, count, codes); break;
    case 32: move_sized(32, writes, base, offset, stride, count, codes); break;
    case 16: move_sized(16, writes, base, offset, stride, count, codes); break;
    case 8: move_sized(8, writes, base, offset, stride, count, codes); break;
    default: move_sized(4, writes, base, offset, stride, count, codes);
    }
}

double tlmi_load(tlm_type type, const void *base, int64_t offset) {
    uint64_t code;
    move(type, false, (void *)base, offset, 0, 1, &code);
    return type == TLM_F32 ? float_of(code) : tlmi_decode(type, code);
}

void tlmi_load_many(tlm_type type, const void *base, int64_t offset, int64_t stride, int64_t count,
                    double *values) {
    uint64_t codes[RUN];
    for (; count > 0; count -= RUN, offset += RUN * stride, values += RUN) {
        const int64_t length = min64(count, RUN);
        move(type, false, (void *)base, offset, stride, length, codes);
        if (type != TLM_F32 && type != TLM_BF16)
            tlmi_decode_many(type, codes, length, values);
        else
            for (int64_t i = 0; i < length; i++)
                values[i] = float_of(type == TLM_BF16 ? codes[i] << 16 : codes[i]);
    }
}

void tlmi_store(tlm_type type, void *base, int64_t offset, double value, bool saturate) {
    move(type, true, base, offset, 0, 1, &(uint64_t){tlmi_encode(type, value, saturate)});
}

void tlmi_store_many(tlm_type type, void *base, int64_t offset, int64_t stride, int64_t count,
                     const double *values, bool saturate) {
    uint64_t codes[RUN];
    for (; count > 0; count -= RUN, offset += RUN * stride, values += RUN) {
        tlmi_encode_many(type, values, min64(count, RUN), saturate, codes);
        move(type, true, base, offset, stride, min64(count, RUN), codes);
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
    for (int64_t at = 0; at < count; at += RUN) {
        double values[RUN];
        tlmi_load_many(from, source, at, 1, min64(count - at, RUN), values);
        tlmi_store_many(to, destination, at, 1, min64(count - at, RUN), values, saturate);
    }
    tlmi_leave_float_mode(mode);
    return TLM_OK;
}
