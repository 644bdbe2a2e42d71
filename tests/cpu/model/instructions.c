#include "instructions.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu.h"

/* The linker puts this in the place of tlmi_host_runs. */
// NOLINTNEXTLINE(bugprone-reserved-identifier)
bool __wrap_tlmi_host_runs(const tlmi_target *target) {
    return target->architecture & (GENERIC | FROM(AVX512, ANY_X86)) ||
           target->architecture == tlmi_host()->architecture;
}

static float flushed(float x) {
    return fabsf(x) < 0x1p-126F ? copysignf(0, x) : x;
}

static float float_of(uint32_t code) {
    float value;
    memcpy(&value, &code, sizeof value);
    return flushed(value);
}

static uint32_t code_of(float value) {
    uint32_t code;
    memcpy(&code, &value, sizeof code);
    return code;
}

/* A result is tiny if it is so when rounded with no lower limit on the exponent. */
static float flushing_fma(float x, float y, float z) {
    float result = fmaf(x, y, z);
    bool rounded_up =
        fabsf(result) == 0x1p-126F && (float)fabs(4 * ((double)x * y + z)) < 0x1p-124F;
    return rounded_up ? copysignf(0, result) : flushed(result);
}

static float add_bf16(float sum, uint32_t x, uint32_t y, bool odd) {
    return flushing_fma(float_of(odd ? x & 0xffff0000 : x << 16),
                        float_of(odd ? y & 0xffff0000 : y << 16), sum);
}

uint32_t model_vdpbf16ps(uint32_t sum, uint32_t x, uint32_t y) {
    return code_of(add_bf16(add_bf16(float_of(sum), x, y, true), x, y, false));
}

uint32_t model_vfmadd231ph(uint32_t sum, uint32_t x, uint32_t y) {
    uint32_t result = 0;
    for (int shift = 0; shift < 32; shift += 16) {
        double value =
            tlmi_fma(TLM_F16, tlmi_decode(TLM_F16, x >> shift), tlmi_decode(TLM_F16, y >> shift),
                     tlmi_decode(TLM_F16, sum >> shift));
        result |= (uint32_t)tlmi_encode(TLM_F16, value, false) << shift;
    }
    return result;
}

uint32_t model_vpmaddwd(uint32_t x, uint32_t y) {
    return (uint32_t)((int16_t)x * (int16_t)y) +
           (uint32_t)((int16_t)(x >> 16) * (int16_t)(y >> 16));
}

static uint32_t add_bytes(uint32_t sum, uint32_t x, bool x_signed, uint32_t y, bool y_signed) {
    for (int i = 0; i < 4; i++, x >>= 8, y >>= 8)
        sum += (uint32_t)(((int)(x & 255) - (x_signed && x & 128 ? 256 : 0)) *
                          ((int)(y & 255) - (y_signed && y & 128 ? 256 : 0)));
    return sum;
}

uint32_t model_vpdpbusd(uint32_t sum, uint32_t x, uint32_t y) {
    return add_bytes(sum, x, false, y, true);
}

typedef struct {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} tile_configuration;

static _Thread_local tile_configuration shape;
static _Thread_local uint32_t tiles[8][16][16];

static void require(bool condition) {
    if (!condition)
        abort();
}

void model_ldtilecfg(const void *configuration) {
    memcpy(&shape, configuration, sizeof shape);
    require(shape.palette == 1 && !shape.start_row);
    for (int tile = 0; tile < 16; tile++)
        require(shape.rows[tile] <= (tile < 8 ? 16 : 0) &&
                shape.row_bytes[tile] <= (tile < 8 ? 64 : 0));
    memset(tiles, 0, sizeof tiles);
}

void model_sttilecfg(void *configuration) {
    memcpy(configuration, &shape, sizeof shape);
}

void model_tilezero(int tile) {
    require(shape.rows[tile]);
    memset(tiles[tile], 0, sizeof tiles[tile]);
}

void model_tileloadd(int tile, const void *from, int64_t pitch) {
    model_tilezero(tile);
    for (int64_t i = 0; i < shape.rows[tile]; i++)
        memcpy(tiles[tile][i], (const char *)from + i * pitch, shape.row_bytes[tile]);
}

void model_tilestored(int tile, void *to, int64_t pitch) {
    require(shape.rows[tile]);
    for (int64_t i = 0; i < shape.rows[tile]; i++)
        memcpy((char *)to + i * pitch, tiles[tile][i], shape.row_bytes[tile]);
}

/* tdpbf16ps sums the even and the odd products apart, from zero, and then adds both to the tile. */
void model_tile_product(const char *mnemonic, int sums, int left, int right) {
    const bool floats = strcmp(mnemonic, "tdpbf16ps") == 0;
    require(sums != left && sums != right && left != right && shape.rows[sums] &&
            shape.rows[sums] == shape.rows[left] &&
            shape.row_bytes[sums] == shape.row_bytes[right] &&
            shape.row_bytes[left] == 4 * shape.rows[right]);
    for (int i = 0; i < shape.rows[sums]; i++)
        for (int j = 0; j < shape.row_bytes[sums] / 4; j++) {
            uint32_t *sum = &tiles[sums][i][j];
            float even = 0, odd = 0;
            for (int k = 0; k < shape.rows[right]; k++) {
                uint32_t x = tiles[left][i][k], y = tiles[right][k][j];
                if (!floats) {
                    *sum = add_bytes(*sum, x, mnemonic[4] == 's', y, mnemonic[5] == 's');
                    continue;
                }
                even = add_bf16(even, x, y, false);
                odd = add_bf16(odd, x, y, true);
            }
            if (floats)
                *sum = code_of(flushing_fma(flushing_fma(even, 1, odd), 1, float_of(*sum)));
        }
}
