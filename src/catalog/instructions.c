/* Every dense multiply instruction. Among equals, the planner takes the earlier row. */
#include <stdio.h>
#include <string.h>

#include "catalog/catalog.h"

/* Types as mnemonics spell them. */
#define TYPE_f64 TLM_F64
#define TYPE_f32 TLM_F32
#define TYPE_tf32 TLM_TF32
#define TYPE_f16 TLM_F16
#define TYPE_bf16 TLM_BF16
#define TYPE_e4m3 TLM_E4M3
#define TYPE_e5m2 TLM_E5M2
#define TYPE_e4m3fnuz TLM_E4M3FNUZ
#define TYPE_e5m2fnuz TLM_E5M2FNUZ
#define TYPE_e3m2 TLM_E3M2
#define TYPE_e2m3 TLM_E2M3
#define TYPE_e2m1 TLM_E2M1
#define TYPE_s32 TLM_I32
#define TYPE_s8 TLM_I8
#define TYPE_u8 TLM_U8
#define TYPE_s4 TLM_I4
#define TYPE_u4 TLM_U4
#define TYPE_b1 TLM_B1
#define T(type) TYPE_BIT(TYPE_##type)
#define ANY_INT8 (T(s8) | T(u8))
#define ANY_INT4 (T(s4) | T(u4))
#define F8F6F4 (T(e4m3) | T(e5m2) | T(e3m2) | T(e2m3) | T(e2m1))

/* A row for each pairing of A's and B's type. */
#define PAIRS(ROW, x, y, ...)                                                                      \
    ROW(x, x, __VA_ARGS__), ROW(x, y, __VA_ARGS__), ROW(y, x, __VA_ARGS__), ROW(y, y, __VA_ARGS__)
#define WITH_NARROW(ROW, a, ...)                                                                   \
    ROW(a, e4m3, __VA_ARGS__), ROW(a, e5m2, __VA_ARGS__), ROW(a, e3m2, __VA_ARGS__),               \
        ROW(a, e2m3, __VA_ARGS__), ROW(a, e2m1, __VA_ARGS__)
#define NARROW_PAIRS(ROW, ...)                                                                     \
    WITH_NARROW(ROW, e4m3, __VA_ARGS__), WITH_NARROW(ROW, e5m2, __VA_ARGS__),                      \
        WITH_NARROW(ROW, e3m2, __VA_ARGS__), WITH_NARROW(ROW, e2m3, __VA_ARGS__),                  \
        WITH_NARROW(ROW, e2m1, __VA_ARGS__)

/* clang-format off */
#define ROW(name, on, form, m, n, k, a, b, d, rate) \
    {name, on, FORM_##form, m, n, k, 1, a, b, TYPE_##d, rate, 0}
#define ADAPT(name, on, form, m, n, k, a, b, rate) \
    {name, on, FORM_##form, m, n, k, 1, a, b, TLM_I32, rate, ADAPTED}
#define SOFTWARE(d) ROW("fma rounded to " #d, ANY_CPU, SOFTWARE, 1, 1, 1, T(f64), T(f64), d, 0)

#define WGMMA_AS(a, b, d, k, rate, suffix) \
    ROW("wgmma.mma_async.sync.aligned.m64nNk" #k "." #d "." #a "." #b suffix, \
        SM90, WGMMA, 64, 256, k, T(a), T(b), d, rate)
#define WGMMA(a, b, d, k, rate) WGMMA_AS(a, b, d, k, rate, "")

/* These rates are an A100's, and tlmi_rate scales them. f64's are the target's own. */
#define MMA_AS(a, b, d, m, k, blocks, on, rate, flags, kind, suffix) \
    {"mma.sync.aligned.m" #m "n8k" #k ".row.col" kind "." #d "." #a "." #b "." #d suffix, \
     on, FORM_MMA, m, 8, k, blocks, T(a), T(b), TYPE_##d, rate, flags}
#define MMA(a, b, d, m, k, on, rate) MMA_AS(a, b, d, m, k, 1, on, rate, 0, "", "")
#define MMA_BITS(operation, m, k, on) \
    MMA_AS(b1, b1, s32, m, k, 1, on, 16384, 0, "", "." #operation ".popc")
#define MMA_NARROW(a, b, d) MMA_AS(a, b, d, 16, 32, 1, SM120, 2048, 0, ".kind::f8f6f4", "")
/* GeForce cards halve the rate of sums in f32, but not in the scaled forms. */
#define MMA_SCALED(a, b, k, flags, kind, scale) \
    MMA_AS(a, b, f32, 16, k, 1, SM120, 128 * (k), flags, kind, scale)
#define SINCE(first) FROM(first, ANY_NVIDIA)

/* `cycles` is how long one issue occupies a SIMD. CDNA has four to a compute unit, RDNA two. */
#define MFMA_AS(name, on, m, k, blocks, a, b, d, cycles, flags) \
    {"v_mfma_" name, on, FORM_MFMA, m, m, k, blocks, a, b, TYPE_##d, \
     4 * (m) * (m) * (k) * (blocks) / (cycles), flags}
#define MFMA(name, on, m, k, blocks, type, d, cycles) \
    MFMA_AS(name, on, m, k, blocks, T(type), T(type), d, cycles, 0)
#define MFMA_DEEP(name, m, k, types, d, cycles, flags) \
    MFMA_AS(name, GFX950, m, k, 1, types, types, d, cycles, DOUBLE_RATE | (flags))
#define MFMA_FP8(a, b, m, k, cycles) \
    MFMA_AS("f32_" #m "x" #m "x" #k "_" #a "_" #b, GFX942, m, k, 1, FNUZ_##a, FNUZ_##b, f32, cycles, 0), \
    MFMA_AS("f32_" #m "x" #m "x" #k "_" #a "_" #b, GFX950, m, k, 1, OCP_##a, OCP_##b, f32, cycles, 0)
#define WMMA_AS(name, on, k, a, b, d, cycles, flags) \
    {"v_wmma_" name, on, FORM_WMMA, 16, 16, k, 1, a, b, TYPE_##d, 2 * 16 * 16 * (k) / (cycles), flags}
#define WMMA(name, on, k, a, b, d, cycles) WMMA_AS(name, on, k, a, b, d, cycles, 0)
#define WMMA_FP8(a, b, on, k, d, cycles, flags) \
    WMMA_AS(#d "_16x16x" #k "_" #a "_" #b, on, k, OCP_##a, OCP_##b, d, cycles, flags)
#define WMMA_F8F6F4(prefix, flags) \
    WMMA_AS(prefix "f32_16x16x128_f8f6f4", GFX125, 128, F8F6F4, F8F6F4, f32, 8, DOUBLE_RATE | (flags))
#define WMMA_COMMON(on, float_cycles, int8_cycles, int4_cycles) \
    WMMA("f32_16x16x16_f16", on, 16, T(f16), T(f16), f32, float_cycles), \
    WMMA("f32_16x16x16_bf16", on, 16, T(bf16), T(bf16), f32, float_cycles), \
    WMMA("f16_16x16x16_f16", on, 16, T(f16), T(f16), f16, float_cycles), \
    WMMA("bf16_16x16x16_bf16", on, 16, T(bf16), T(bf16), bf16, float_cycles), \
    WMMA("i32_16x16x16_iu8", on, 16, ANY_INT8, ANY_INT8, s32, int8_cycles), \
    WMMA("i32_16x16x16_iu4", on, 16, ANY_INT4, ANY_INT4, s32, int4_cycles)
#define FNUZ_fp8 T(e4m3fnuz)
#define FNUZ_bf8 T(e5m2fnuz)
#define OCP_fp8 T(e4m3)
#define OCP_bf8 T(e5m2)
#define CDNA12 (GFX908 | GFX90A)
#define CDNA34 (GFX942 | GFX950)

#define SIMDGROUP(type, d) \
    ROW("simdgroup_multiply_accumulate." #d "." #type, METAL, SIMDGROUP, 8, 8, 8, T(type), T(type), d, 128)

const tlmi_instruction tlmi_instructions[] = {
    ROW("tdpbf16ps",   AMX, AMX, 16, 16, 32, T(bf16), T(bf16), f32, 512),
    ROW("tdpbssd",     AMX, AMX, 16, 16, 64, T(s8), T(s8), s32, 1024),
    ROW("tdpbsud",     AMX, AMX, 16, 16, 64, T(s8), T(u8), s32, 1024),
    ROW("tdpbusd",     AMX, AMX, 16, 16, 64, T(u8), T(s8), s32, 1024),
    ROW("tdpbuud",     AMX, AMX, 16, 16, 64, T(u8), T(u8), s32, 1024),
    ROW("vfmadd231ph", AMX, AVX512, 1, 32, 1, T(f16), T(f16), f16, 64),
    ROW("vdpbf16ps",   FROM(AVX512_BF16, ANY_X86), AVX512, 1, 16, 2, T(bf16), T(bf16), f32, 64),
    ROW("vpdpbusd",    FROM(AVX512_BF16, ANY_X86), AVX512, 1, 16, 4, T(u8), T(s8), s32, 128),
    ADAPT("vpdpbusd",  FROM(AVX512_BF16, ANY_X86), AVX512, 1, 16, 4, ANY_INT8, ANY_INT8, 128),
    ROW("vfmadd231ps", FROM(AVX512, ANY_X86), AVX512, 1, 16, 1, T(f32), T(f32), f32, 32),
    ROW("vfmadd231pd", FROM(AVX512, ANY_X86), AVX512, 1, 8, 1, T(f64), T(f64), f64, 16),
    ROW("vpmaddwd",    FROM(AVX512, ANY_X86), AVX512, 1, 16, 2, ANY_INT8, ANY_INT8, s32, 32),
    ROW("vfmadd231ps", AVX2, AVX2, 1, 8, 1, T(f32), T(f32), f32, 16),
    ROW("vfmadd231pd", AVX2, AVX2, 1, 4, 1, T(f64), T(f64), f64, 8),
    ROW("vpmaddwd",    AVX2, AVX2, 1, 8, 2, ANY_INT8, ANY_INT8, s32, 24),

    ROW("bfmmla",   ARM_BF16, MMLA, 2, 2, 4, T(bf16), T(bf16), f32, 32),
    ROW("smmla",    ARM_BF16, MMLA, 2, 2, 8, T(s8), T(s8), s32, 64),
    ROW("ummla",    ARM_BF16, MMLA, 2, 2, 8, T(u8), T(u8), s32, 64),
    ROW("usmmla",   ARM_BF16, MMLA, 2, 2, 8, T(u8), T(s8), s32, 64),
    ADAPT("usmmla", ARM_BF16, MMLA, 2, 2, 8, T(s8), T(u8), 64),
    ROW("bfdot",    ARM_BF16, NEON, 1, 4, 2, T(bf16), T(bf16), f32, 16),
    ROW("sdot",     FROM(ARM_FP16, ANY_ARM), NEON, 1, 4, 4, T(s8), T(s8), s32, 32),
    ROW("udot",     FROM(ARM_FP16, ANY_ARM), NEON, 1, 4, 4, T(u8), T(u8), s32, 32),
    ADAPT("sdot",   FROM(ARM_FP16, ANY_ARM), NEON, 1, 4, 4, T(u8), T(s8), 32),
    ADAPT("udot",   FROM(ARM_FP16, ANY_ARM), NEON, 1, 4, 4, T(s8), T(u8), 32),
    ROW("usdot",    ARM_BF16, NEON, 1, 4, 4, T(u8), T(s8), s32, 32),
    ROW("fmla.8h",  FROM(ARM_FP16, ANY_ARM), NEON, 1, 8, 1, T(f16), T(f16), f16, 16),
    ROW("fmla.4s",  ANY_ARM, NEON, 1, 4, 1, T(f32), T(f32), f32, 8),
    ROW("fmla.2d",  ANY_ARM, NEON, 1, 2, 1, T(f64), T(f64), f64, 4),
    ADAPT("mla.4s", ANY_ARM, NEON, 1, 4, 1, ANY_INT8, ANY_INT8, 4),

    ROW("f32 multiply and add", GENERIC, SCALAR, 1, 1, 1, T(f32), T(f32), f32, 1),
    ROW("f64 multiply and add", GENERIC, SCALAR, 1, 1, 1, T(f64), T(f64), f64, 1),
    ROW("i32 multiply and add", GENERIC | ANY_X86, SCALAR, 1, 1, 1, ANY_INT8, ANY_INT8, s32, 1),
    SOFTWARE(f16), SOFTWARE(bf16),
    SOFTWARE(e4m3), SOFTWARE(e5m2), SOFTWARE(e4m3fnuz), SOFTWARE(e5m2fnuz),

    WGMMA(f16, f16, f32, 16, 2048),
    WGMMA(f16, f16, f16, 16, 2048),
    WGMMA(bf16, bf16, f32, 16, 2048),
    WGMMA(tf32, tf32, f32, 8, 1024),
    PAIRS(WGMMA, e4m3, e5m2, f32, 32, 4096),
    PAIRS(WGMMA, e4m3, e5m2, f16, 32, 4096),
    PAIRS(WGMMA, s8, u8, s32, 32, 4096),
    WGMMA_AS(b1, b1, s32, 256, 32768, ".and.popc"),

    MMA(f16, f16, f32, 16, 16, SINCE(SM80), 1024),
    MMA(f16, f16, f16, 16, 16, SINCE(SM80), 1024),
    MMA(f16, f16, f32, 16, 8, SINCE(SM75), 1024),
    MMA(f16, f16, f16, 16, 8, SINCE(SM75), 1024),
    MMA_AS(f16, f16, f32, 8, 4, 4, SM70 | SM75, 1024, 0, "", ""),
    MMA_AS(f16, f16, f16, 8, 4, 4, SM70 | SM75, 1024, 0, "", ""),
    MMA(bf16, bf16, f32, 16, 16, SINCE(SM80), 1024),
    MMA(bf16, bf16, f32, 16, 8, SINCE(SM80), 1024),
    MMA(tf32, tf32, f32, 16, 8, SINCE(SM80), 512),
    MMA(tf32, tf32, f32, 16, 4, SINCE(SM80), 512),
    MMA(f64, f64, f64, 16, 16, SM90, 128),
    MMA(f64, f64, f64, 16, 8, SM90, 128),
    MMA(f64, f64, f64, 16, 4, SM90, 128),
    MMA(f64, f64, f64, 16, 16, SM100, 64),
    MMA(f64, f64, f64, 16, 8, SM100, 64),
    MMA(f64, f64, f64, 16, 4, SM100, 64),
    MMA(f64, f64, f64, 16, 16, SM120, 2),
    MMA(f64, f64, f64, 16, 8, SM120, 2),
    MMA(f64, f64, f64, 16, 4, SM120, 2),
    MMA(f64, f64, f64, 8, 4, SM80 | SM90 | SM100, 64),
    MMA(f64, f64, f64, 8, 4, SM86 | SM89 | SM120, 2),
    PAIRS(MMA, e4m3, e5m2, f32, 16, 32, SM89 | SM120, 2048),
    PAIRS(MMA, e4m3, e5m2, f16, 16, 32, SM89 | SM120, 2048),
    PAIRS(MMA, e4m3, e5m2, f32, 16, 16, SM89 | SM120, 2048),
    PAIRS(MMA, e4m3, e5m2, f16, 16, 16, SM89 | SM120, 2048),
    /* The assembler builds these from f16 instructions. */
    PAIRS(MMA, e4m3, e5m2, f32, 16, 32, SM90 | SM100, 1000),
    PAIRS(MMA, e4m3, e5m2, f16, 16, 32, SM90 | SM100, 1000),
    PAIRS(MMA, e4m3, e5m2, f32, 16, 16, SM90 | SM100, 1000),
    PAIRS(MMA, e4m3, e5m2, f16, 16, 16, SM90 | SM100, 1000),
    PAIRS(MMA, s8, u8, s32, 16, 32, SINCE(SM80), 2048),
    PAIRS(MMA, s8, u8, s32, 16, 16, SINCE(SM80), 2048),
    PAIRS(MMA, s8, u8, s32, 8, 16, SINCE(SM75), 2048),
    PAIRS(MMA, s4, u4, s32, 16, 64, SINCE(SM80), 4096),
    PAIRS(MMA, s4, u4, s32, 16, 32, SINCE(SM80), 4096),
    PAIRS(MMA, s4, u4, s32, 8, 32, SINCE(SM75), 4096),
    MMA_BITS(and, 16, 256, SINCE(SM80)),
    MMA_BITS(and, 16, 128, SINCE(SM80)),
    MMA_BITS(and, 8, 128, SINCE(SM80)),
    MMA_BITS(xor, 16, 256, SINCE(SM80)),
    MMA_BITS(xor, 16, 128, SINCE(SM80)),
    MMA_BITS(xor, 8, 128, SINCE(SM75)),
    NARROW_PAIRS(MMA_NARROW, f32),
    NARROW_PAIRS(MMA_NARROW, f16),
    MMA_SCALED(e2m1, e2m1, 64, E8M0_SCALES, ".kind::mxf4.block_scale.scale_vec::2X", ".ue8m0"),
    MMA_SCALED(e2m1, e2m1, 64, E8M0_SCALES, ".kind::mxf4nvf4.block_scale.scale_vec::2X", ".ue8m0"),
    MMA_SCALED(e2m1, e2m1, 64, E4M3_SCALES | SCALES_BY_16,
               ".kind::mxf4nvf4.block_scale.scale_vec::4X", ".ue4m3"),
    NARROW_PAIRS(MMA_SCALED, 32, E8M0_SCALES, ".kind::mxf8f6f4.block_scale.scale_vec::1X", ".ue8m0"),

    /*   mnemonic                 targets  m, n  k blocks A, B   D  cycles */
    MFMA("f32_32x32x1f32",        CDNA12,  32,  1,  2, f32,  f32, 64),
    MFMA("f32_16x16x1f32",        CDNA12,  16,  1,  4, f32,  f32, 32),
    MFMA("f32_4x4x1f32",          CDNA12,   4,  1, 16, f32,  f32,  8),
    MFMA("f32_32x32x2f32",        CDNA12,  32,  2,  1, f32,  f32, 64),
    MFMA("f32_16x16x4f32",        CDNA12,  16,  4,  1, f32,  f32, 32),
    MFMA("f32_32x32x4f16",        CDNA12,  32,  4,  2, f16,  f32, 64),
    MFMA("f32_16x16x4f16",        CDNA12,  16,  4,  4, f16,  f32, 32),
    MFMA("f32_4x4x4f16",          CDNA12,   4,  4, 16, f16,  f32,  8),
    MFMA("f32_32x32x8f16",        CDNA12,  32,  8,  1, f16,  f32, 64),
    MFMA("f32_16x16x16f16",       CDNA12,  16, 16,  1, f16,  f32, 32),
    MFMA("i32_32x32x4i8",         CDNA12,  32,  4,  2, s8,   s32, 64),
    MFMA("i32_16x16x4i8",         CDNA12,  16,  4,  4, s8,   s32, 32),
    MFMA("i32_4x4x4i8",           CDNA12,   4,  4, 16, s8,   s32,  8),
    MFMA("i32_32x32x8i8",         CDNA12,  32,  8,  1, s8,   s32, 64),
    MFMA("i32_16x16x16i8",        CDNA12,  16, 16,  1, s8,   s32, 32),
    MFMA("f32_32x32x4bf16_1k",    GFX90A,  32,  4,  2, bf16, f32, 64),
    MFMA("f32_16x16x4bf16_1k",    GFX90A,  16,  4,  4, bf16, f32, 32),
    MFMA("f32_4x4x4bf16_1k",      GFX90A,   4,  4, 16, bf16, f32,  8),
    MFMA("f32_32x32x8bf16_1k",    GFX90A,  32,  8,  1, bf16, f32, 64),
    MFMA("f32_16x16x16bf16_1k",   GFX90A,  16, 16,  1, bf16, f32, 32),
    MFMA("f32_32x32x2bf16",       CDNA12,  32,  2,  2, bf16, f32, 64),
    MFMA("f32_16x16x2bf16",       CDNA12,  16,  2,  4, bf16, f32, 32),
    MFMA("f32_4x4x2bf16",         CDNA12,   4,  2, 16, bf16, f32,  8),
    MFMA("f32_32x32x4bf16",       CDNA12,  32,  4,  1, bf16, f32, 64),
    MFMA("f32_16x16x8bf16",       CDNA12,  16,  8,  1, bf16, f32, 32),
    MFMA("f64_16x16x4f64",        GFX90A,  16,  4,  1, f64,  f64, 32),
    MFMA("f64_4x4x4f64",          GFX90A,   4,  4,  4, f64,  f64, 16),
    MFMA("f32_16x16x8_xf32",      GFX942,  16,  8,  1, tf32, f32, 16),
    MFMA("f32_32x32x4_xf32",      GFX942,  32,  4,  1, tf32, f32, 32),
    MFMA("f32_32x32x1_2b_f32",    CDNA34,  32,  1,  2, f32,  f32, 64),
    MFMA("f32_16x16x1_4b_f32",    CDNA34,  16,  1,  4, f32,  f32, 32),
    MFMA("f32_4x4x1_16b_f32",     CDNA34,   4,  1, 16, f32,  f32,  8),
    MFMA("f32_32x32x2_f32",       CDNA34,  32,  2,  1, f32,  f32, 64),
    MFMA("f32_16x16x4_f32",       CDNA34,  16,  4,  1, f32,  f32, 32),
    MFMA("f32_32x32x4_2b_f16",    CDNA34,  32,  4,  2, f16,  f32, 64),
    MFMA("f32_16x16x4_4b_f16",    CDNA34,  16,  4,  4, f16,  f32, 32),
    MFMA("f32_4x4x4_16b_f16",     CDNA34,   4,  4, 16, f16,  f32,  8),
    MFMA("f32_32x32x8_f16",       CDNA34,  32,  8,  1, f16,  f32, 32),
    MFMA("f32_16x16x16_f16",      CDNA34,  16, 16,  1, f16,  f32, 16),
    MFMA("f32_32x32x4_2b_bf16",   CDNA34,  32,  4,  2, bf16, f32, 64),
    MFMA("f32_16x16x4_4b_bf16",   CDNA34,  16,  4,  4, bf16, f32, 32),
    MFMA("f32_4x4x4_16b_bf16",    CDNA34,   4,  4, 16, bf16, f32,  8),
    MFMA("f32_32x32x8_bf16",      CDNA34,  32,  8,  1, bf16, f32, 32),
    MFMA("f32_16x16x16_bf16",     CDNA34,  16, 16,  1, bf16, f32, 16),
    MFMA("i32_32x32x4_2b_i8",     CDNA34,  32,  4,  2, s8,   s32, 64),
    MFMA("i32_16x16x4_4b_i8",     CDNA34,  16,  4,  4, s8,   s32, 32),
    MFMA("i32_4x4x4_16b_i8",      CDNA34,   4,  4, 16, s8,   s32,  8),
    MFMA("i32_32x32x16_i8",       CDNA34,  32, 16,  1, s8,   s32, 32),
    MFMA("i32_16x16x32_i8",       CDNA34,  16, 32,  1, s8,   s32, 16),
    MFMA("f64_16x16x4_f64",       GFX942,  16,  4,  1, f64,  f64, 32),
    MFMA("f64_4x4x4_4b_f64",      GFX942,   4,  4,  4, f64,  f64, 16),
    MFMA("f64_16x16x4_f64",       GFX950,  16,  4,  1, f64,  f64, 64),
    MFMA("f64_4x4x4_4b_f64",      GFX950,   4,  4,  4, f64,  f64, 32),
    PAIRS(MFMA_FP8, fp8, bf8, 16, 32, 16),
    PAIRS(MFMA_FP8, fp8, bf8, 32, 16, 32),
    MFMA_DEEP("f32_16x16x32_f16",           16,  32, T(f16),  f32, 16, 0),
    MFMA_DEEP("f32_32x32x16_f16",           32,  16, T(f16),  f32, 32, 0),
    MFMA_DEEP("f32_16x16x32_bf16",          16,  32, T(bf16), f32, 16, 0),
    MFMA_DEEP("f32_32x32x16_bf16",          32,  16, T(bf16), f32, 32, 0),
    MFMA_DEEP("i32_16x16x64_i8",            16,  64, T(s8),   s32, 16, 0),
    MFMA_DEEP("i32_32x32x32_i8",            32,  32, T(s8),   s32, 32, 0),
    MFMA_DEEP("f32_16x16x128_f8f6f4",       16, 128, F8F6F4,  f32, 32, 0),
    MFMA_DEEP("f32_32x32x64_f8f6f4",        32,  64, F8F6F4,  f32, 64, 0),
    MFMA_DEEP("scale_f32_16x16x128_f8f6f4", 16, 128, F8F6F4,  f32, 32, E8M0_SCALES),
    MFMA_DEEP("scale_f32_32x32x64_f8f6f4",  32,  64, F8F6F4,  f32, 64, E8M0_SCALES),

    WMMA_COMMON(GFX11, 32, 32, 16),
    WMMA("i32_16x16x32_iu4", GFX12, 32, ANY_INT4, ANY_INT4, s32, 8),
    WMMA_COMMON(GFX117 | GFX12, 16, 8, 8), /* gfx117x's cycles are taken to be gfx12's */
    PAIRS(WMMA_FP8, fp8, bf8, GFX12, 16, f32, 8, 0),

    /* These cycles are from LLVM's scheduling model. f8f6f4's are twice as many if it has fp8. */
    WMMA("f32_16x16x4_f32",    GFX125,  4, T(f32),   T(f32),   f32,  16),
    WMMA("f32_16x16x32_f16",   GFX125, 32, T(f16),   T(f16),   f32,   8),
    WMMA("f32_16x16x32_bf16",  GFX125, 32, T(bf16),  T(bf16),  f32,   8),
    WMMA("f16_16x16x32_f16",   GFX125, 32, T(f16),   T(f16),   f16,   8),
    WMMA("bf16_16x16x32_bf16", GFX125, 32, T(bf16),  T(bf16),  bf16,  8),
    WMMA("i32_16x16x64_iu8",   GFX125, 64, ANY_INT8, ANY_INT8, s32,  16),
    PAIRS(WMMA_FP8, fp8, bf8, GFX125,  64, f32, 8, 0),
    PAIRS(WMMA_FP8, fp8, bf8, GFX125,  64, f16, 8, 0),
    PAIRS(WMMA_FP8, fp8, bf8, GFX125, 128, f32, 8, DOUBLE_RATE),
    PAIRS(WMMA_FP8, fp8, bf8, GFX125, 128, f16, 8, DOUBLE_RATE),
    WMMA_F8F6F4("", 0),
    WMMA_F8F6F4("scale_", SCALED),
    WMMA_F8F6F4("scale16_", SCALED | SCALES_BY_16),

    SIMDGROUP(f16, f32), SIMDGROUP(f16, f16),
    SIMDGROUP(bf16, f32), SIMDGROUP(bf16, bf16),
    SIMDGROUP(f32, f32),

    ROW("fma.rn.f32", ANY_NVIDIA, LANE_FMA, 1, 1, 1, T(f32), T(f32), f32, 64),
    ROW("fma.rn.f64", ANY_NVIDIA, LANE_FMA, 1, 1, 1, T(f64), T(f64), f64, 1),
    ROW("mad.lo.s32", ANY_NVIDIA, LANE_FMA, 1, 1, 1, ANY_INT8, ANY_INT8, s32, 64),
    ROW("v_fma_f32", ANY_CDNA | ANY_RDNA, LANE_FMA, 1, 1, 1, T(f32), T(f32), f32, 64),
    ROW("v_fma_f64", ANY_CDNA | ANY_RDNA, LANE_FMA, 1, 1, 1, T(f64), T(f64), f64, 2),
    ROW("v_mad_i32_i24", ANY_CDNA | ANY_RDNA, LANE_FMA, 1, 1, 1, ANY_INT8, ANY_INT8, s32, 64),
    ROW("fma", METAL, LANE_FMA, 1, 1, 1, T(f32), T(f32), f32, 64),
    ROW("f64 fma in software", METAL, LANE_FMA, 1, 1, 1, T(f64), T(f64), f64, 1),
    ROW("i32 multiply and add", METAL, LANE_FMA, 1, 1, 1, ANY_INT8, ANY_INT8, s32, 32),
    ROW("fma rounded to f16", ANY_GPU, LANE_FMA, 1, 1, 1, T(f32), T(f32), f16, 4),
    ROW("fma rounded to bf16", ANY_GPU, LANE_FMA, 1, 1, 1, T(f32), T(f32), bf16, 4),
};
/* clang-format on */

const int tlmi_instruction_count = COUNT_OF(tlmi_instructions);

int tlmi_rate(const tlmi_instruction *instruction, const tlmi_target *target) {
    if (instruction->form == FORM_MMA && instruction->accumulator != TLM_F64)
        return instruction->rate * target->tensor_rate / 1024;
    return instruction->rate;
}

bool tlmi_takes_scales(const tlmi_instruction *instruction, const tlm_type operand[2],
                       tlm_type scale, int64_t block) {
    const bool is_fp4 = operand[0] == TLM_E2M1 && operand[1] == TLM_E2M1;
    const int needed = scale == TLM_E8M0             ? E8M0_SCALES
                       : scale == TLM_E4M3 && is_fp4 ? E4M3_SCALES
                                                     : 0;
    const int own = tlmi_scale_block(instruction);
    return own && instruction->flags & needed && block % own == 0;
}

void tlmi_mnemonic(const tlmi_instruction *instruction, int n, char name[NAME_BYTES]) {
    const char *pattern = instruction->name, *width = strchr(pattern, 'N');
    if (width && n)
        snprintf(name, NAME_BYTES, "%.*s%d%s", (int)(width - pattern), pattern, n, width + 1);
    else
        memcpy(name, pattern, NAME_BYTES);
}

tlm_type tlmi_exact_operand(uint32_t types, tlm_type stored) {
    if (types & TYPE_BIT(stored))
        return stored;
    for (; types; types &= types - 1)
        if (tlmi_holds(tlmi_first_type(types), stored))
            return tlmi_first_type(types);
    return TLM_TYPE_NONE;
}

tlm_type tlmi_other_dialect(tlm_type type) {
    switch (type) {
    case TLM_E4M3: return TLM_E4M3FNUZ;
    case TLM_E5M2: return TLM_E5M2FNUZ;
    case TLM_E4M3FNUZ: return TLM_E4M3;
    case TLM_E5M2FNUZ: return TLM_E5M2;
    default: return type;
    }
}
