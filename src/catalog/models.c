/* How each instruction sums. NVIDIA's figures are those of MMA-Sim (arXiv 2511.10909) and of
 * Khattak and Mikaitis (arXiv 2512.07004). */
#include "catalog/models.h"

#define FORM(name) (1U << FORM_##name)
#define T(type) TYPE_BIT(TLM_##type)
#define ANY_FORM (~0U)
#define ANYWHERE (~0U)
#define ANY_TYPE (~0U)
#define HALVES (T(F16) | T(BF16))
#define FP8 (T(E4M3) | T(E5M2))
#define INTEGERS (T(I8) | T(U8) | T(I4) | T(U4) | T(B1))
#define TENSOR (FORM(MMA) | FORM(WGMMA))

/* clang-format off */
#define SIMPLE(step, products, subnormals) {STEP_##step, products, TLM_SUBNORMALS_##subnormals, 0, 0, 0}
#define ALIGNED(products, kept, floor, result) \
    {STEP_ALIGNED, products, TLM_SUBNORMALS_KEPT, kept, floor, result}

/* The first row that matches an instruction's form, target and A type applies. */
static const struct {
    uint32_t forms, architectures, operands;
    tlmi_model model;
} models[] = {
    {ANY_FORM,        ANYWHERE,                INTEGERS,        SIMPLE(INTEGER, 1, KEPT)},
    {FORM(SCALAR),    ANYWHERE,                ANY_TYPE,        SIMPLE(MULTIPLY_ADD, 1, KEPT)},
    {FORM(SIMDGROUP), ANYWHERE,                ANY_TYPE,        SIMPLE(UNKNOWN, 1, UNKNOWN)},
    {ANY_FORM,        ANYWHERE,                T(F32) | T(F64), SIMPLE(FMA, 1, KEPT)},
    {ANY_FORM,        ANY_CPU,                 T(F16),          SIMPLE(FMA, 1, KEPT)},
    {FORM(AVX512),    ANYWHERE,                T(BF16),         SIMPLE(ODD_FIRST, 2, FLUSHED)},
    {ANY_FORM,        ANY_CPU,                 T(BF16),         SIMPLE(UNKNOWN, 1, FLUSHED)},
    {TENSOR,          SM70,                    T(F16),          ALIGNED(4, 23, -131, 23)},
    {TENSOR,          SM80 | SM86 | SM89,      HALVES,          ALIGNED(8, 24, -132, 23)},
    {TENSOR,          SM80 | SM86 | SM89,      T(TF32),         ALIGNED(4, 24, -132, 23)},
    {TENSOR,          SM89,                    FP8,             ALIGNED(16, 13, -132, 13)},
    {TENSOR,          FROM(SM90, ANY_NVIDIA),  HALVES,          ALIGNED(16, 25, -133, 23)},
    {TENSOR,          FROM(SM90, ANY_NVIDIA),  T(TF32),         ALIGNED(8, 25, -133, 23)},
    {FORM(WGMMA),     SM90,                    FP8,             ALIGNED(32, 13, -133, 13)},
    {TENSOR,          SM120,                   FP8,             ALIGNED(32, 25, -133, 23)},
    {FORM(MFMA),      GFX90A,                  HALVES,          SIMPLE(UNKNOWN, 1, FLUSHED)},
    {FORM(WMMA),      GFX11,                   HALVES,          SIMPLE(UNKNOWN, 1, FLUSHED)},
    {ANY_FORM,        GFX950,                  ANY_TYPE,        SIMPLE(UNKNOWN, 1, UNKNOWN)},
    {ANY_FORM,        ANYWHERE,                ANY_TYPE,        SIMPLE(UNKNOWN, 1, KEPT)},
};
/* clang-format on */

const tlmi_model *tlmi_model_of(const tlmi_instruction *instruction, const tlmi_target *target) {
    int i = 0;
    while (!(models[i].forms >> instruction->form & 1) ||
           !(models[i].architectures & target->architecture) ||
           !(models[i].operands & instruction->a_types))
        i++;
    return &models[i].model;
}
