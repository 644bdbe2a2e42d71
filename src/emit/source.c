/* A short prelude of constants, types and the instruction's wrapper, then the kernel's files. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "emit/emit.h"
#include "emit/wrapper.h"

typedef struct {
    const char *preamble, *constant, *files[4];
} dialect;

static const dialect *dialect_of(const tlmi_variant *variant) {
    static const dialect cuda = {"", "constexpr", {"dialect_cuda.cuh"}},
                         hip = {"", "constexpr", {"dialect_hip.cuh"}},
                         metal = {"#include <metal_stdlib>\n"
                                  "#pragma clang diagnostic ignored \"-Wc++17-extensions\"\n",
                                  "constant constexpr",
                                  {"dialect_metal.cuh", "software_f64.cuh"}};
    return variant->family == TLM_FAMILY_NVIDIA  ? &cuda
           : variant->family == TLM_FAMILY_METAL ? &metal
                                                 : &hip;
}

static void print_format(tlm_type type, const dialect *in, tlmi_text *text) {
    static const char kinds[][12] = {"IEEE",     "FINITE", "FNUZ",    "NO_NAN",
                                     "EXPONENT", "SIGNED", "UNSIGNED"};
    const tlmi_format *format = &tlmi_formats[type];
    double largest = tlmi_is_integer(type) || type == TLM_F64 ? 0 : format->largest; /* not used */
    tlmi_print(text,
               "struct Format_%s { static %s Kind KIND = Kind::%s; "
               "static %s int BITS = %d, EXPONENT = %d, FRACTION = %d, BIAS = %d; ",
               format->name, in->constant, kinds[format->kind], in->constant, format->bits,
               format->exponent_bits, format->fraction_bits, format->bias);
    /* In whole numbers, since printf's decimal point follows the caller's locale. */
    tlmi_print(text, "static %s float LARGEST = %.0f.f%s; };\n", in->constant, ceil(largest),
               largest < ceil(largest) ? " - 0.5f" : "");
}

static void print_types(const tlmi_variant *variant, tlmi_text *text) {
    int left = variant->transposed;
    const struct {
        const char *name;
        tlm_type type;
    } roles[] = {{"StoredA", variant->stored[VIEW_A]},
                 {"StoredB", variant->stored[VIEW_B]},
                 {"StoredScaleA", variant->stored[VIEW_SCALE_A]},
                 {"StoredScaleB", variant->stored[VIEW_SCALE_B]},
                 {"StoredC", variant->stored[VIEW_C]},
                 {"StoredBias", variant->stored[VIEW_BIAS]},
                 {"StoredD", variant->stored[VIEW_D]},
                 {"LoadedA", variant->loaded[0]},
                 {"LoadedB", variant->loaded[1]},
                 {"LoadedLeft", variant->loaded[left]},
                 {"LoadedRight", variant->loaded[!left]},
                 {"HeldLeft", variant->portable.panel[LEFT].held},
                 {"HeldRight", variant->portable.panel[RIGHT].held},
                 {"Accumulator", variant->accumulator},
                 {"Total", variant->total},
                 {"Epilogue", variant->epilogue}};
    tlmi_print(text, "enum Kind { IEEE, FINITE, FNUZ, NO_NAN, EXPONENT, SIGNED, UNSIGNED };\n");
    uint32_t printed = 0;
    for (int i = 0; i < COUNT_OF(roles); i++) {
        if (!(printed & TYPE_BIT(roles[i].type)))
            print_format(roles[i].type, dialect_of(variant), text);
        printed |= TYPE_BIT(roles[i].type);
    }
    for (int i = 0; i < COUNT_OF(roles); i++)
        tlmi_print(text, "typedef Format_%s %s;\n", tlmi_name(roles[i].type), roles[i].name);
}

void tlmi_print_constants(const tlmi_variant *variant, const tlmi_constant *constants, int count,
                          tlmi_text *text) {
    for (int i = 0; i < count; i++)
        tlmi_print(text, "__attribute__((unused)) %s int %s = %" PRId64 ";\n",
                   dialect_of(variant)->constant, constants[i].name, constants[i].value);
}

static void print_constants(const tlmi_variant *variant, tlmi_text *text) {
    int left = variant->transposed;
    const tlmi_constant constants[] = {
        {"TRANSPOSED", variant->transposed},
        {"TILE_ROWS", variant->tile[0]},
        {"TILE_COLUMNS", variant->tile[1]},
        {"TILE_DEPTH", variant->tile_depth},
        {"INSTRUCTION_COLUMNS", variant->instruction_width},
        {"SLICES", variant->slices},
        {"THREADS", variant->threads},
        {"CONVERTS_A", variant->converted[0]},
        {"CONVERTS_B", variant->converted[1]},
        {"STORED_A_ALONG_K", variant->stored_along_k[0]},
        {"STORED_B_ALONG_K", variant->stored_along_k[1]},
        {"LOADED_A_ALONG_K", variant->loaded_along_k[0]},
        {"LOADED_B_ALONG_K", variant->loaded_along_k[1]},
        {"LEFT_ALONG_K", variant->loaded_along_k[left]},
        {"RIGHT_ALONG_K", variant->loaded_along_k[!left]},
        {"PROMOTION", variant->promotion},
        {"WIDENS", variant->widens},
        {"SPLITS", variant->splits},
        {"SEGMENT_A", variant->segment[0]},
        {"SEGMENT_B", variant->segment[1]},
        {"FOLD_A", variant->fold[0]},
        {"FOLD_B", variant->fold[1]},
        {"FOLD_SHIFT_A", variant->fold_shift[0]},
        {"FOLD_SHIFT_B", variant->fold_shift[1]},
        {"PLANES", variant->planes},
        {"PLANE_FLOOR", PLANE_FLOOR},
        {"UNIT_DEPTH", tlmi_instructions[variant->instruction].k},
        {"SCALE_BLOCK_A", variant->scale_block[0]},
        {"SCALE_BLOCK_B", variant->scale_block[1]},
        {"RELU", TLM_RELU},
        {"GELU", TLM_GELU},
        {"SILU", TLM_SILU},
        {"ACTIVATION", variant->activation},
        {"SATURATE", variant->saturate},
        {"MAY_STAY_INTEGER", variant->may_stay_integer},
        {"BULK_STORE", variant->bulk_store},
        {"CHUNK_BYTES", variant->chunk_bytes},
        {"HAS_PAIRED_CONVERSION", (variant->generation & FROM(SM80, ANY_NVIDIA)) != 0},
        {"HAS_DEPENDENT_LAUNCH", variant->starts_early},
    };
    tlmi_print_constants(variant, constants, COUNT_OF(constants), text);
}

void tlmi_compiler_target(const tlmi_variant *variant, char name[24]) {
    bool own = variant->kernel == KERNEL_HOPPER ||
               strstr(tlmi_instructions[variant->instruction].name, ".kind::");
    snprintf(name, 24, "%s%s", variant->architecture, own ? "a" : "");
}

void tlmi_emit_source(const tlmi_variant *variant, tlmi_text *text) {
    const dialect *in = dialect_of(variant);
    tlmi_print(text, "%s", in->preamble);
    print_types(variant, text);
    print_constants(variant, text);
    tlmi_print_file("codes.hpp", text);
    for (const char *const *file = in->files; *file; file++)
        tlmi_print_file(*file, text);
    tlmi_print_file("arguments.h", text);
    tlmi_print_file("format.cuh", text);
    if (variant->family != TLM_FAMILY_NVIDIA)
        tlmi_print_file("functions.cuh", text);
    tlmi_print_file("grid.cuh", text);
    tlmi_print_file("epilogue.cuh", text);
    if (variant->kernel == KERNEL_HOPPER || variant->kernel == KERNEL_FEW_ROWS)
        tlmi_emit_hopper(variant, text);
    else
        tlmi_emit_portable(variant, text);
}
