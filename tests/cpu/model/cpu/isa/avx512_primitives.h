/* Stands in for src/cpu/isa/avx512_primitives.h, so that any x86 CPU runs the AVX-512 and AMX
 * kernels over a software model of their intrinsics. It is built without inlining, to compile
 * quickly. */
#ifndef MODEL_AVX512_H
#define MODEL_AVX512_H

#include "base/base.h"

#undef ALWAYS_INLINE
#define ALWAYS_INLINE __attribute__((unused)) static
#include "cpu/isa/portable.h"
#include "instructions.h"

ALWAYS_INLINE floats multiply_add(tlmi_word_kind word, bool right_signed, floats left, floats right,
                                  floats sum) {
    if (word == WORD_F32 || word == WORD_F64)
        return fused(word, left, right, sum);
    bits x = (bits)left, y = (bits)right, z = (bits)sum;
    for (int lane = 0; lane < LANES; lane++)
        z[lane] = word == WORD_BF16_PAIR  ? model_vdpbf16ps(z[lane], x[lane], y[lane])
                  : word == WORD_F16_PAIR ? model_vfmadd231ph(z[lane], x[lane], y[lane])
                  : word == WORD_I16_PAIR ? model_vpmaddwd(x[lane], y[lane])
                  : right_signed          ? model_vpdpbusd(z[lane], x[lane], y[lane])
                                          : model_vpdpbusd(z[lane], y[lane], x[lane]);
    return (floats)z;
}

ALWAYS_INLINE floats narrow_normal_bf16(floats low, floats high) {
    floats codes;
    for (int lane = 0; lane < 2 * LANES; lane++) {
        const float value = (lane < LANES ? low : high)[lane % LANES];
        tlmi_store(TLM_BF16, &codes, lane,
                   fpclassify(value) == FP_SUBNORMAL ? copysignf(0, value) : value, false);
    }
    return codes;
}

#define TILE_CONFIGURE(configuration) model_ldtilecfg(&(configuration))
#define TILE_READ_CONFIGURATION(configuration) model_sttilecfg(&(configuration))
#define TILE_ZERO(tile) model_tilezero(tile)
#define TILE_LOAD(tile, from, pitch) model_tileloadd(tile, from, (int64_t)(pitch))
#define TILE_STREAM TILE_LOAD
#define TILE_STORE(tile, to, pitch) model_tilestored(tile, to, (int64_t)(pitch))
#define TILE_MULTIPLY(name, sums, left, right) model_tile_product(#name, sums, left, right)

#endif
