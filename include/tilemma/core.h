/* Tilemma: statuses, element types and the numerics policy. Include <tilemma/tilemma.h>.
 *
 * Conventions of the whole API:
 * - A struct begins with `size`, which the caller sets to sizeof the struct, for results too.
 *   Later releases add fields at the end, and zero always keeps the earlier behaviour.
 *   `reserved` fields must be zero. A struct that is "made by the library" may be larger than
 *   yours, so a copy of one needs its `size` set again.
 * - Enums are 32 bits wide. Their values never change, but later releases add more, in results
 *   too. Flags are int32_t, 0 or 1.
 * - A null target is "host", and a null device is "cpu".
 * - A call that fails leaves null wherever it would have put a handle or memory to release.
 *   Every function that destroys or releases takes null.
 * - No pointer is kept after a call returns, unless its comment says so.
 * - Any thread may call any function at any time, except on an object being destroyed.
 * - The library never prints, aborts or exits. */
#ifndef TILEMMA_CORE_H
#define TILEMMA_CORE_H

#include <stddef.h>
#include <stdint.h>

#define TLM_VERSION "0.1.0"

#ifndef TLM_API
#define TLM_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tlm_status {
    TLM_OK = 0,
    TLM_INVALID = 1,     /* a bad argument */
    TLM_REFUSED = 2,     /* well formed, but the target or the policy does not allow it */
    TLM_UNAVAILABLE = 3, /* a device, or a library that it needs, is missing */
    TLM_NO_MEMORY = 4,
    TLM_DEVICE_ERROR = 5, /* the driver or the kernel compiler failed */
    TLM_STOPPED = 6       /* by the arguments' poll */
} tlm_status;

/* Why the calling thread's last failed call failed. Valid until that thread's next call. It may
 * quote part of the caller's text, and so is not always valid UTF-8. */
TLM_API const char *tlm_error_message(void);

/* The TLM_VERSION that the library was built with. */
TLM_API const char *tlm_version(void);

/* ---- Element types ---- */

typedef enum tlm_type {
    TLM_TYPE_NONE = 0,
    TLM_F64 = 1,
    TLM_F32 = 2,
    TLM_F16 = 3,
    TLM_BF16 = 4,
    TLM_E4M3 = 5, /* OCP; no infinity */
    TLM_E5M2 = 6,
    TLM_E4M3FNUZ = 7,
    TLM_E5M2FNUZ = 8,
    TLM_E2M3 = 9, /* this and the next two: an element a byte, in the low bits; A and B only */
    TLM_E3M2 = 10,
    TLM_E2M1 = 11,
    TLM_E2M1X2 = 12, /* e2m1, two a byte, low nibble first; counts and strides are in nibbles */
    TLM_I8 = 13,
    TLM_U8 = 14,
    TLM_I32 = 15,  /* D only */
    TLM_E8M0 = 16, /* scales only */
    TLM_TF32 = 17, /* this and the next three: operands of instructions, never of products */
    TLM_I4 = 18,
    TLM_U4 = 19,
    TLM_B1 = 20
} tlm_type;

/* "bf16" and so on, or null for a value that is no type. */
TLM_API const char *tlm_type_name(tlm_type type);

/* Bits that an element takes in memory, or 0 for a value that is no type. */
TLM_API int32_t tlm_type_bits(tlm_type type);

/* Accepts Tilemma's names and those of NumPy, ml_dtypes, PyTorch, safetensors and C ("bfloat16",
 * "torch.half", "F8_E4M3", "double"), in any letter case. "float" is f32. */
TLM_API tlm_status tlm_type_parse(const char *text, tlm_type *type);

/* Converts `count` adjacent elements in host memory with one rounding, to nearest even. Overflow
 * follows the format, or with `saturate` gives the largest finite value. Formats without a NaN
 * clamp, and take 0 for one. The two arrays must not overlap. */
TLM_API tlm_status tlm_convert(tlm_type from, const void *source, tlm_type to, void *destination,
                               int64_t count, int32_t saturate);

/* ---- The numerics policy (docs/policy.md). Null, or a zero field, is the default. ---- */

typedef enum tlm_switch { TLM_DEFAULT = 0, TLM_OFF = 1, TLM_ON = 2 } tlm_switch;
typedef enum tlm_width { TLM_AUTO = 0, TLM_WIDE = 1, TLM_NARROW = 2 } tlm_width;
typedef enum tlm_quantization {
    TLM_UNQUANTIZED = 0,
    TLM_TO_INT8 = 1,
    TLM_TO_FP8 = 2
} tlm_quantization;

typedef struct tlm_policy {
    size_t size;
    tlm_switch tf32_matmuls;
    tlm_switch narrow_compute_f32; /* the one switch that is on by default */
    tlm_width fp16_arithmetic;
    tlm_width bf16_arithmetic;
    tlm_width fp8_arithmetic;
    tlm_switch f32_split;
    tlm_switch batch_invariant;
    tlm_switch keep_subnormals; /* 0 is auto, which differs from both off and on */
    tlm_switch saturate;
    tlm_switch require_matrix_unit;
    tlm_width weight_arithmetic; /* auto or wide */
    tlm_quantization quantize_a;
    tlm_switch fixed_point;
    int32_t fixed_point_bits; /* the least width, up to 62; 0 leaves it to the types */
} tlm_policy;

/* Reads "bf16_arithmetic=narrow, tf32_matmuls=on". Empty text is the default policy. */
TLM_API tlm_status tlm_policy_parse(const char *text, tlm_policy *policy);

/* The canonical text: the fields that are not default, in the struct's order. Equal policies give
 * equal text. Release it with tlm_free. */
TLM_API tlm_status tlm_policy_text(const tlm_policy *policy, char **text);

/* The type in which `target` sums products of `a` and `b` for a result of type `d`. */
TLM_API tlm_status tlm_accumulator(const tlm_policy *policy, const char *target, tlm_type a,
                                   tlm_type b, tlm_type d, tlm_type *accumulator);

/* Releases a result whose comment names this function. */
TLM_API void tlm_free(void *result);

#ifdef __cplusplus
}
#endif
#endif
