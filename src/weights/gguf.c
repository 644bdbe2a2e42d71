/* GGUF's types. A row is a series of blocks, each with its own scales and codes. */
#include <inttypes.h>
#include <string.h>

#include "weights/layer.h"

#define TYPES "Q4_0|Q4_1|Q5_0|Q5_1|Q8_0|IQ4_NL|MXFP4|Q4_K|Q5_K|Q6_K"
enum { Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, IQ4_NL, MXFP4, Q4_K, Q5_K, Q6_K };

static const struct {
    int values, bytes;
    tlm_encoding encoding;
} types[] = {
    [Q4_0] = {32, 18, {0, 4, 32, .zero_point = 8, .scale = TLM_F16}},
    [Q4_1] = {32, 20, {0, 4, 32, .scale = TLM_F16, .minimum = TLM_F16}},
    [Q5_0] = {32, 22, {0, 5, 32, .zero_point = 16, .scale = TLM_F16}},
    [Q5_1] = {32, 24, {0, 5, 32, .scale = TLM_F16, .minimum = TLM_F16}},
    [Q8_0] = {32, 34, {0, 8, 32, .zero_point = 128, .scale = TLM_F16}},
    [IQ4_NL] = {32,
                18,
                {0, 4, 32, .has_table = 1, .scale = TLM_F16,
                 .table = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89,
                           113}}},
    [MXFP4] = {32, 17},
    [Q4_K] = {256, 144, {0, 4, 32, 8, .scale = TLM_U8, .minimum = TLM_I8, .outer = TLM_F16}},
    [Q5_K] = {256, 176, {0, 5, 32, 8, .scale = TLM_U8, .minimum = TLM_I8, .outer = TLM_F16}},
    [Q6_K] = {256, 210, {0, 6, 16, 16, .zero_point = 32, .scale = TLM_I8, .outer = TLM_F16}},
};

/* A block of 32 has a scale, perhaps a minimum, perhaps a word of fifth bits, and its codes. */
static void read_small(const tlm_encoding *encoding, const uint8_t *from, int64_t block,
                       const tlmi_column *to) {
    const size_t scale = (size_t)tlmi_bytes(encoding->scale), minimum = encoding->minimum ? 2 : 0;
    uint8_t *codes = to->codes + 32 * block;
    uint32_t fifth = 0;
    memcpy(to->scales + (size_t)block * scale, from, scale);
    memcpy(to->minima + (size_t)block * minimum, from + scale, minimum);
    from += scale + minimum;
    if (encoding->code_bits == 8) {
        for (int i = 0; i < 32; i++)
            codes[i] = from[i] ^ 0x80;
        return;
    }
    if (encoding->code_bits == 5) {
        memcpy(&fifth, from, sizeof fifth);
        from += sizeof fifth;
    }
    for (int i = 0; i < 16; i++) {
        codes[i] = from[i] & 15;
        codes[i + 16] = from[i] >> 4;
    }
    for (int i = 0; fifth && i < 32; i++)
        codes[i] |= (fifth >> i & 1) << 4;
}

/* Two outer scales, twelve bytes of 6-bit scales and minima, any fifth bits, and the nibbles. GGUF
 * subtracts its minima. */
static void read_with_minima(bool has_fifth, const uint8_t *from, int64_t block,
                             const tlmi_column *to) {
    const uint8_t *six = from + 4, *fifth = six + 12, *nibbles = fifth + (has_fifth ? 32 : 0);
    memcpy(to->outer_scales + 2 * block, from, 2);
    memcpy(to->outer_minima + 2 * block, from + 2, 2);
    for (int64_t j = 0; j < 8; j++) {
        const int scale = j < 4 ? six[j] & 63 : (six[j + 4] & 15) | six[j - 4] >> 6 << 4;
        const int minimum = j < 4 ? six[j + 4] & 63 : six[j + 4] >> 4 | six[j] >> 6 << 4;
        to->scales[8 * block + j] = (uint8_t)scale;
        to->minima[8 * block + j] = (uint8_t)-minimum;
        uint8_t *codes = to->codes + 256 * block + 32 * j;
        for (int i = 0; i < 32; i++)
            codes[i] = (uint8_t)((nibbles[j / 2 * 32 + i] >> j % 2 * 4 & 15) |
                                 (has_fifth ? (fifth[i] >> j & 1) << 4 : 0));
    }
}

/* The nibbles, the top two bits, sixteen scales, and the outer scale. */
static void read_six_bits(const uint8_t *from, int64_t block, const tlmi_column *to) {
    for (int64_t run = 0; run < 8; run++) {
        const int64_t half = run / 4, quarter = run % 4;
        const uint8_t *low = from + 64 * half + 32 * (quarter % 2), *top = from + 128 + 32 * half;
        uint8_t *codes = to->codes + 256 * block + 32 * run;
        for (int i = 0; i < 32; i++)
            codes[i] =
                (uint8_t)((low[i] >> quarter / 2 * 4 & 15) | (top[i] >> 2 * quarter & 3) << 4);
    }
    memcpy(to->scales + 16 * block, from + 192, 16);
    memcpy(to->outer_scales + 2 * block, from + 208, 2);
}

static void read_row(const tlmi_layer *layer, int64_t expert, int64_t column,
                     const tlmi_column *to) {
    const int type = layer->variant;
    const uint8_t *from = tlmi_element_at(&layer->codes, expert, column * layer->codes.shape[1]);
    for (int64_t block = 0; block < layer->k / types[type].values; block++) {
        if (type == Q6_K)
            read_six_bits(from, block, to);
        else if (type >= Q4_K)
            read_with_minima(type == Q5_K, from, block, to);
        else
            read_small(&layer->encoding, from, block, to);
        from += types[type].bytes;
    }
}

tlm_status tlmi_import_gguf(tlmi_checkpoint *checkpoint, tlmi_layer *layer) {
    TRY(tlmi_setting_among(checkpoint, "type", TYPES, -1, &layer->variant));
    TRY(tlmi_take_codes(checkpoint, "weight", TYPE_BIT(TLM_U8), 2, &layer->codes));
    const int type = layer->variant;
    const int64_t bytes = layer->codes.shape[1];
    if (bytes % types[type].bytes)
        return FAIL(TLM_INVALID, "%s has rows of %" PRId64 " bytes, but a block of %s has %d",
                    layer->codes.name, bytes, tlmi_setting(checkpoint, "type"), types[type].bytes);
    layer->n = layer->codes.shape[0];
    layer->k = bytes / types[type].bytes * types[type].values;
    layer->encoding = type == MXFP4 ? tlmi_e2m1_encoding(32, TLM_E8M0) : types[type].encoding;
    layer->read = read_row;
    return TLM_OK;
}
