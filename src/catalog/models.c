/* How each instruction sums, and how that is known. The figures for NVIDIA and for CDNA 1 and 2 are
 * those of MMA-Sim (arXiv 2511.10909) and of Khattak and Mikaitis (arXiv 2512.07004). Those for
 * CDNA 3 and RDNA are those of AMD's rocjitsu, and those for CPUs are the vendors' pseudocode.
 * That CDNA 4 keeps subnormals is from section 7.4 of its ISA guide, as rocjitsu reports it. */
#include "catalog/models.h"

#include <string.h>

#define FORM(name) (1U << FORM_##name)
#define T(type) TYPE_BIT(TLM_##type)
#define ANY (~0U)
#define IEEE (T(F32) | T(F64))
#define HALVES (T(F16) | T(BF16))
#define FP8 (T(E4M3) | T(E5M2))
#define FNUZ (T(E4M3FNUZ) | T(E5M2FNUZ))
#define SMALL (FP8 | T(E3M2) | T(E2M3) | T(E2M1))
#define INTEGERS (T(I8) | T(U8) | T(I4) | T(U4) | T(B1))
#define TENSOR (FORM(MMA) | FORM(WGMMA))
#define AMPERE (SM80 | SM86 | SM89)
#define HOPPER_ON FROM(SM90, ANY_NVIDIA)
#define AT_HAND (GENERIC | ANY_X86 | SM90)

/* clang-format off */
#define SIMPLE(step, products, subnormals) {STEP_##step, products, TLM_SUBNORMALS_##subnormals, 0, 0, 0}
#define AMD(step, products, subnormals) {STEP_##step, products, TLM_SUBNORMALS_##subnormals, 24, 0, 23}
#define ALIGNED(products, kept, floor, result) \
    {STEP_ALIGNED, products, TLM_SUBNORMALS_KEPT, kept, floor, result}
#define GROUPED(products, kept, floor) {STEP_GROUPED, products, TLM_SUBNORMALS_KEPT, kept, floor, 23}
#define UNPACKED(products) {STEP_UNPACKED, products, TLM_SUBNORMALS_KEPT, 25, -133, 23}

typedef struct {
    uint32_t forms, architectures, operands;
    char in_name[12];
    tlmi_model model;
    uint32_t checked; /* the architectures whose own results it has matched */
} model_row;

/* The first row that matches an instruction's form, target, A type and name applies. */
static const model_row models[] = {
    {ANY,          ANY,        INTEGERS, "",            SIMPLE(INTEGER, 1, KEPT),        AT_HAND},
    {ANY,          METAL,      T(F64),   "",            SIMPLE(FMA, 1, KEPT)},
    {ANY,          METAL,      ANY,      "",            SIMPLE(UNKNOWN, 1, UNKNOWN)},
    {FORM(MFMA),   GFX950,     ANY,      "",            SIMPLE(UNKNOWN, 1, KEPT)},
    {FORM(WMMA),   GFX117 | GFX125, ANY, "",            SIMPLE(UNKNOWN, 1, UNKNOWN)},
    {FORM(SCALAR), ANY,        ANY,      "",            SIMPLE(MULTIPLY_ADD, 1, KEPT),   AT_HAND},
    {ANY,          ANY,        IEEE,     "",            SIMPLE(FMA, 1, KEPT),            AT_HAND},

    {ANY,          ANY_CPU,    T(F16),   "",            SIMPLE(FMA, 1, KEPT)},
    {FORM(AVX512), ANY,        T(BF16),  "",            SIMPLE(ODD_FIRST, 2, FLUSHED),   ANY_X86},
    {FORM(AMX),    ANY,        T(BF16),  "",            SIMPLE(TWO_CHAINS, 32, FLUSHED), AMX},
    {FORM(MMLA),   ANY,        T(BF16),  "",            SIMPLE(ODD_PAIRS, 4, FLUSHED)},
    {FORM(NEON),   ANY,        T(BF16),  "",            SIMPLE(ODD_PAIRS, 2, FLUSHED)},

    {TENSOR,       SM70,       T(F16),   "",            ALIGNED(4, 23, -131, 23),        SM70},
    {TENSOR,       SM75,       T(F16),   "k4.",         ALIGNED(4, 24, -132, 23)},
    {TENSOR,       SM75 | AMPERE, HALVES, "",           ALIGNED(8, 24, -132, 23),        AMPERE},
    {TENSOR,       AMPERE,     T(TF32),  "",            ALIGNED(4, 24, -132, 23),        AMPERE},
    {TENSOR,       SM89,       FP8,      "",            ALIGNED(16, 13, -132, 13),       SM89},
    {TENSOR,       HOPPER_ON,  HALVES,   "k8.",         ALIGNED(8, 25, -133, 23),        SM90},
    {TENSOR,       HOPPER_ON,  HALVES,   "",            ALIGNED(16, 25, -133, 23),       SM90 | SM100},
    {TENSOR,       HOPPER_ON,  T(TF32),  "k4.",         ALIGNED(4, 25, -133, 23),        SM90 | SM100},
    {TENSOR,       HOPPER_ON,  T(TF32),  "",            ALIGNED(8, 25, -133, 23),        SM90},
    {FORM(WGMMA),  SM90,       FP8,      ".f16.",       ALIGNED(32, 13, -133, 13)},
    {FORM(WGMMA),  SM90,       FP8,      "",            ALIGNED(32, 13, -133, 13),       SM90},
    {FORM(MMA),    SM90 | SM100, FP8,    "k16.",        UNPACKED(16),                    SM90},
    {FORM(MMA),    SM90 | SM100, FP8,    "",            UNPACKED(32),                    SM90 | SM100},
    {TENSOR,       SM120,      SMALL,    "k64.",        GROUPED(64, 35, -139)},
    {TENSOR,       SM120,      FP8,      "k16.",        ALIGNED(16, 25, -133, 23)},
    {TENSOR,       SM120,      SMALL,    "",            ALIGNED(32, 25, -133, 23)},

    {FORM(MFMA),   GFX908,     T(F16),   "",            SIMPLE(EXACT, 4, KEPT)},
    {FORM(MFMA),   GFX908,     T(BF16),  "",            SIMPLE(EXACT, 2, KEPT)},
    {FORM(MFMA),   GFX90A,     T(F16),   "",            SIMPLE(TREE, 4, FLUSHED)},
    {FORM(MFMA),   GFX90A,     T(BF16),  "_1k",         SIMPLE(TREE, 4, FLUSHED)},
    {FORM(MFMA),   GFX90A,     T(BF16),  "",            SIMPLE(TREE, 2, FLUSHED)},
    {FORM(MFMA),   GFX942,     HALVES,   "x4_",         AMD(CDNA3, 4, KEPT),             GFX942},
    {FORM(MFMA),   GFX942,     HALVES,   "",            AMD(CDNA3, 8, KEPT),             GFX942},
    {FORM(MFMA),   GFX942,     T(TF32),  "",            AMD(CDNA3, 4, KEPT),             GFX942},
    {FORM(MFMA),   GFX942,     FNUZ,     "",            AMD(CDNA3, 16, KEPT),            GFX942},
    {FORM(WMMA),   GFX11,      HALVES,   "",            AMD(RDNA3, 2, FLUSHED),          GFX11},
    {FORM(WMMA),   GFX12,      HALVES,   "",            AMD(RDNA4, 4, KEPT),             GFX12},
    {FORM(WMMA),   GFX12,      FP8,      "",            AMD(RDNA4, 8, KEPT)},

    {ANY,          ANY,        ANY,      "",            SIMPLE(UNKNOWN, 1, KEPT)},
};
/* clang-format on */

static const model_row *row_of(const tlmi_instruction *instruction, const tlmi_target *target) {
    const model_row *row = models;
    while (!(row->forms >> instruction->form & 1) || !(row->architectures & target->architecture) ||
           !(row->operands & instruction->a_types) || !strstr(instruction->name, row->in_name))
        row++;
    return row;
}

const tlmi_model *tlmi_model_of(const tlmi_instruction *instruction, const tlmi_target *target) {
    return &row_of(instruction, target)->model;
}

tlmi_evidence tlmi_evidence_of(const tlmi_instruction *instruction, const tlmi_target *target) {
    const model_row *row = row_of(instruction, target);
    if (row->model.step == STEP_UNKNOWN)
        return EVIDENCE_UNKNOWN;
    return row->checked & target->architecture ? EVIDENCE_HARDWARE : EVIDENCE_PUBLISHED;
}

const char *tlmi_evidence_name(tlmi_evidence evidence) {
    static const char names[][12] = {"unknown", "published", "hardware"};
    return names[evidence];
}
