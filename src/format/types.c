/* The table of element types, and what follows from it. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "format/format.h"

enum { MATRIX = ROLE_OPERAND | ROLE_RESULT, ANY = MATRIX | ROLE_SCALE | ROLE_BIAS };

/* name, long name, kind, bits, exponent bits, fraction bits, bias, roles, largest */
const tlmi_format tlmi_formats[TYPE_COUNT] = {
    [TLM_TYPE_NONE] = {"none", "", KIND_IEEE, 0, 0, 0, 0, 0, 0},
    [TLM_F64] = {"f64", "float64", KIND_IEEE, 64, 11, 52, 1023, ANY, 0x1.fffffffffffffp1023},
    [TLM_F32] = {"f32", "float32", KIND_IEEE, 32, 8, 23, 127, ANY, 0x1.fffffep127},
    [TLM_F16] = {"f16", "float16", KIND_IEEE, 16, 5, 10, 15, ANY, 65504},
    [TLM_BF16] = {"bf16", "bfloat16", KIND_IEEE, 16, 8, 7, 127, ANY, 0x1.fep127},
    [TLM_E4M3] = {"e4m3", "float8_e4m3fn", KIND_FINITE, 8, 4, 3, 7, MATRIX | ROLE_SCALE, 448},
    [TLM_E5M2] = {"e5m2", "float8_e5m2", KIND_IEEE, 8, 5, 2, 15, MATRIX, 57344},
    [TLM_E4M3FNUZ] = {"e4m3fnuz", "float8_e4m3fnuz", KIND_FNUZ, 8, 4, 3, 8, MATRIX, 240},
    [TLM_E5M2FNUZ] = {"e5m2fnuz", "float8_e5m2fnuz", KIND_FNUZ, 8, 5, 2, 16, MATRIX, 57344},
    [TLM_E2M3] = {"e2m3", "float6_e2m3fn", KIND_NO_NAN, 8, 2, 3, 1, ROLE_OPERAND, 7.5},
    [TLM_E3M2] = {"e3m2", "float6_e3m2fn", KIND_NO_NAN, 8, 3, 2, 3, ROLE_OPERAND, 28},
    [TLM_E2M1] = {"e2m1", "float4_e2m1fn", KIND_NO_NAN, 8, 2, 1, 1, ROLE_OPERAND, 6},
    [TLM_E2M1X2] = {"e2m1x2", "float4_e2m1fn_x2", KIND_NO_NAN, 4, 2, 1, 1, ROLE_OPERAND, 6},
    [TLM_I8] = {"i8", "int8", KIND_SIGNED, 8, 0, 7, 0, MATRIX, 127},
    [TLM_U8] = {"u8", "uint8", KIND_UNSIGNED, 8, 0, 8, 0, MATRIX, 255},
    [TLM_I32] = {"i32", "int32", KIND_SIGNED, 32, 0, 31, 0, ROLE_RESULT, 2147483647},
    [TLM_E8M0] = {"e8m0", "float8_e8m0fnu", KIND_EXPONENT, 8, 8, 0, 127, ROLE_SCALE, 0x1p127},
    [TLM_TF32] = {"tf32", "xf32", KIND_IEEE, 32, 8, 10, 127, 0, 0x1.ffcp127},
    [TLM_I4] = {"i4", "int4", KIND_SIGNED, 4, 0, 3, 0, 0, 7},
    [TLM_U4] = {"u4", "uint4", KIND_UNSIGNED, 4, 0, 4, 0, 0, 15},
    [TLM_B1] = {"b1", "bit", KIND_UNSIGNED, 1, 0, 1, 0, 0, 1},
};

const char *tlm_type_name(tlm_type type) {
    return tlmi_is_type(type) ? tlmi_name(type) : NULL;
}

int32_t tlm_type_bits(tlm_type type) {
    return tlmi_is_type(type) ? tlmi_formats[type].bits : 0;
}

static void list_types(tlmi_text *text, int roles) {
    for (int type = 1; type < TYPE_COUNT; type++)
        if (tlmi_formats[type].roles & roles)
            tlmi_print(text, " %s", tlmi_formats[type].name);
}

/* Drops a prefix that only says whose name follows, or how wide the type is. */
static bool drop_prefix(tlmi_word *word, const char *prefix) {
    const int length = (int)strlen(prefix);
    if (word->length <= length || !tlmi_word_is((tlmi_word){length, word->start}, prefix))
        return false;
    *word = (tlmi_word){word->length - length, word->start + length};
    return true;
}

static tlm_type find_type(tlmi_word word) {
    static const struct {
        char name[12];
        tlm_type type;
    } aliases[] = {
        {"fp64", TLM_F64},     {"double", TLM_F64},  {"fp32", TLM_F32},    {"float", TLM_F32},
        {"single", TLM_F32},   {"fp16", TLM_F16},    {"half", TLM_F16},    {"bfloat", TLM_BF16},
        {"e4m3fn", TLM_E4M3},  {"e2m3fn", TLM_E2M3}, {"e3m2fn", TLM_E3M2}, {"e2m1fn", TLM_E2M1},
        {"e8m0fnu", TLM_E8M0}, {"ue8m0", TLM_E8M0},  {"s8", TLM_I8},       {"s32", TLM_I32},
        {"int8_t", TLM_I8},    {"uint8_t", TLM_U8},  {"int32_t", TLM_I32}};
    for (int i = 1; i < TYPE_COUNT; i++)
        if (tlmi_word_is(word, tlmi_formats[i].name) ||
            tlmi_word_is(word, tlmi_formats[i].long_name))
            return (tlm_type)i;
    for (int i = 0; i < COUNT_OF(aliases); i++)
        if (tlmi_word_is(word, aliases[i].name))
            return aliases[i].type;
    return TLM_TYPE_NONE;
}

/* As "fp8_e4m3", "F6_E2M3" or "fp8e5m2". The width must be the type's. "float8_e4m3" is not among
 * them, since in ml_dtypes that is another format. */
static tlm_type find_sized_type(tlmi_word word) {
    if (!drop_prefix(&word, "fp") && !drop_prefix(&word, "f"))
        return TLM_TYPE_NONE;
    const int width = *word.start - '0';
    word = (tlmi_word){word.length - 1, word.start + 1};
    drop_prefix(&word, "_");
    const tlm_type type = find_type(word);
    return type && !tlmi_is_integer(type) && tlmi_width(type) == width ? type : TLM_TYPE_NONE;
}

tlm_status tlm_type_parse(const char *text, tlm_type *type) {
    static const char modules[][12] = {"torch.", "numpy.",     "np.", "jax.numpy.",
                                       "jnp.",   "ml_dtypes.", "tl."};
    REQUIRE(text);
    REQUIRE(type);
    const tlmi_word word = tlmi_whole_word(text);
    tlmi_word name = word;
    for (int i = 0; i < COUNT_OF(modules) && !drop_prefix(&name, modules[i]);)
        i++;
    if (!(*type = find_type(name)))
        *type = find_sized_type(name);
    if (*type)
        return TLM_OK;
    tlmi_text message = {0};
    tlmi_print(&message, "unknown type '%.*s'; the types are", word.length, word.start);
    list_types(&message, ANY);
    return tlmi_text_fail(&message, TLM_INVALID);
}

tlm_status tlmi_require_role(tlm_type type, int role, const char *what) {
    if (!tlmi_is_type(type))
        return FAIL(TLM_INVALID, "%s has the unknown type %d", what, (int)type);
    if (tlmi_formats[type].roles & role)
        return TLM_OK;
    tlmi_text message = {0};
    tlmi_print(&message, "%s cannot be %s; it may be", what, tlmi_name(type));
    list_types(&message, role);
    if (type == TLM_TF32)
        tlmi_print(&message, " (for tf32, use f32 with the policy tf32_matmuls=on)");
    return tlmi_text_fail(&message, TLM_INVALID);
}

int tlmi_width(tlm_type type) {
    const tlmi_format *format = &tlmi_formats[type];
    return format->kind == KIND_NO_NAN ? 1 + format->exponent_bits + format->fraction_bits
                                       : format->bits;
}

double tlmi_smallest_normal(tlm_type type) {
    return ldexp(1, 1 - tlmi_formats[type].bias);
}

double tlmi_smallest(tlm_type type) {
    return ldexp(1, 1 - tlmi_formats[type].bias - tlmi_formats[type].fraction_bits);
}

double tlmi_unit_roundoff(tlm_type type) {
    return ldexp(1, -1 - tlmi_formats[type].fraction_bits);
}

bool tlmi_holds(tlm_type wide, tlm_type narrow) {
    const tlmi_format *w = &tlmi_formats[wide], *n = &tlmi_formats[narrow];
    if (wide == narrow)
        return true;
    if (tlmi_is_integer(wide))
        return false;
    if (tlmi_is_integer(narrow))
        return w->fraction_bits + 1 >= n->fraction_bits && w->largest > n->largest;
    bool special_values = w->kind == KIND_IEEE || n->kind == KIND_NO_NAN || n->kind == w->kind ||
                          (w->kind == KIND_FINITE && n->kind == KIND_FNUZ);
    return special_values && w->fraction_bits >= n->fraction_bits && w->largest >= n->largest &&
           w->bias + w->fraction_bits >= n->bias + n->fraction_bits;
}
