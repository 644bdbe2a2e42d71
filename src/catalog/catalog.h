/* Targets and instructions, as data without pointers. */
#ifndef TLMI_CATALOG_H
#define TLMI_CATALOG_H

#include "base/text.h"
#include "format/format.h"
#include "tilemma/catalog.h"

/* ---- Targets ---- */

/* Targets of one architecture have the same instructions. Rows name sets of these. */
enum {
    GENERIC = 1 << 0,
    AVX2 = 1 << 1,
    AVX512 = 1 << 2,
    AVX512_BF16 = 1 << 3,
    AMX = 1 << 4,
    NEON = 1 << 5,
    ARM_FP16 = 1 << 6,
    ARM_BF16 = 1 << 7,
    SM70 = 1 << 8,
    SM75 = 1 << 9,
    SM80 = 1 << 10,
    SM86 = 1 << 11,
    SM89 = 1 << 12,
    SM90 = 1 << 13,
    SM100 = 1 << 14,
    SM120 = 1 << 15,
    GFX908 = 1 << 16,
    GFX90A = 1 << 17,
    GFX942 = 1 << 18,
    GFX950 = 1 << 19,
    GFX11 = 1 << 20,
    GFX117 = 1 << 21, /* numbered with gfx11, but its WMMA is laid out as gfx12's */
    GFX12 = 1 << 22,
    GFX125 = 1 << 23, /* programmed as RDNA is, with deeper shapes and only waves of 32 */
    METAL = 1 << 24,

    ANY_X86 = AVX2 | AVX512 | AVX512_BF16 | AMX,
    ANY_ARM = NEON | ARM_FP16 | ARM_BF16,
    ANY_CPU = GENERIC | ANY_X86 | ANY_ARM,
    ANY_NVIDIA = SM70 | SM75 | SM80 | SM86 | SM89 | SM90 | SM100 | SM120,
    ANY_CDNA = GFX908 | GFX90A | GFX942 | GFX950,
    ANY_RDNA = GFX11 | GFX117 | GFX12 | GFX125,
    ANY_GPU = ANY_NVIDIA | ANY_CDNA | ANY_RDNA | METAL,
};

/* An architecture and the later ones of its group. */
#define FROM(first, group) ((group) & ~((first) - 1))

typedef enum { HARDWARE, EMULATED, COMPILED, HOST_CHECKED } tlmi_verified;

typedef struct {
    char name[16];
    uint32_t architecture;
    tlm_family family;
    tlmi_verified verified;
    int multiprocessors;
    int cache_kib;   /* a CPU core's second level */
    int tensor_rate; /* nominal f16 multiply-adds a cycle, for a multiprocessor's mma.sync */
} tlmi_target;

/* Null past the last. CPUs come first, each group in rising order. */
const tlmi_target *tlmi_target_at(int index);

/* Knows every name but "host". */
tlm_status tlmi_target_parse(const char *text, tlmi_target *target);

bool tlmi_native_f16(const tlmi_target *target);
int tlmi_usual_wave(const tlmi_target *target);
void tlmi_target_describe(const tlmi_target *target, tlm_target_info *info);

/* ---- Instructions ---- */

/* Instructions of one form are written, laid out and issued alike. Matrix units come last. */
typedef enum {
    FORM_SCALAR,
    FORM_SOFTWARE,
    FORM_AVX2,
    FORM_AVX512,
    FORM_NEON,
    FORM_LANE_FMA,
    FORM_AMX,
    FORM_MMLA,
    FORM_MMA,
    FORM_WGMMA,
    FORM_MFMA,
    FORM_WMMA,
    FORM_SIMDGROUP
} tlmi_form;

enum {
    E8M0_SCALES = 1,
    E4M3_SCALES = 2, /* without their signs, and only between two e2m1 operands */
    SCALED = E8M0_SCALES | E4M3_SCALES,
    SCALES_BY_16 = 4, /* a scale covers 16 values of K, and not 32 */
    DOUBLE_RATE = 8,  /* AMD's deeper shapes, which a single-rate request passes over */
    ADAPTED = 1024,   /* a CPU kernel swaps, offsets or widens 8-bit integers to fit it */
};

enum { NAME_BYTES = 112 };

typedef struct {
    char name[NAME_BYTES]; /* wgmma's has "nN" for its flexible width */
    uint32_t architectures;
    tlmi_form form;
    int m, n, k, blocks; /* n is the widest, where it is flexible */
    uint32_t a_types, b_types;
    tlm_type accumulator;
    int rate; /* read it through tlmi_rate */
    int flags;
} tlmi_instruction;

extern const tlmi_instruction tlmi_instructions[];
extern const int tlmi_instruction_count;

static inline bool tlmi_is_matrix_unit(const tlmi_instruction *instruction) {
    return instruction->form >= FORM_AMX;
}

static inline tlm_type tlmi_first_type(uint32_t types) {
    return (tlm_type)__builtin_ctz(types);
}

/* The values of K that each of its scales covers, or 0 if it takes none. */
static inline int tlmi_scale_block(const tlmi_instruction *instruction) {
    return !(instruction->flags & SCALED) ? 0 : instruction->flags & SCALES_BY_16 ? 16 : 32;
}

/* Whether it applies such scales to these operands. A longer block repeats its scale. */
bool tlmi_takes_scales(const tlmi_instruction *instruction, const tlm_type operand[2],
                       tlm_type scale, int64_t block);

/* Nominal multiply-adds a cycle, for one core or multiprocessor. It ranks instructions. */
int tlmi_rate(const tlmi_instruction *instruction, const tlmi_target *target);

/* The mnemonic, with `n` in the place of a flexible width. */
void tlmi_mnemonic(const tlmi_instruction *instruction, int n, char name[NAME_BYTES]);

/* The type in `types` that holds every value of `stored`, preferring that type itself, or none. */
tlm_type tlmi_exact_operand(uint32_t types, tlm_type stored);

/* The same bits in the other fp8 dialect (OCP or FNUZ), or `type` itself. */
tlm_type tlmi_other_dialect(tlm_type type);

#endif
