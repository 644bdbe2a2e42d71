/* A short prelude of constants, types and the instruction's wrapper, then the kernel's files. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "emit/emit.h"
#include "emit/wrapper.h"
#include "numerics/fixed.h"
#include "plan/launch.h"
#include "problem/packed.h"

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
                 {"GroupScale", variant->encoding.scale},
                 {"GroupMinimum", variant->encoding.minimum},
                 {"OuterScale", variant->encoding.outer},
                 {"GatedD", variant->gate.d},
                 {"GateBias", variant->gate.bias},
                 {"UpBias", variant->gate.up_bias},
                 {"Accumulator", variant->accumulator},
                 {"Total", variant->total},
                 {"EpilogueFormat", variant->epilogue}};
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
        {"LONG_PROMOTION", variant->long_promotion},
        {"WIDENS", variant->widens},
        {"SPLITS", variant->splits},
        {"SEGMENT_A", variant->segment[0]},
        {"SEGMENT_B", variant->segment[1]},
        {"FOLD_A", variant->fold[0]},
        {"FOLD_B", variant->fold[1]},
        {"FOLD_SHIFT_A", variant->fold_shift[0]},
        {"FOLD_SHIFT_B", variant->fold_shift[1]},
        {"PLANES_OF_A", variant->planes[VIEW_A]},
        {"PLANES_OF_B", variant->planes[VIEW_B]},
        {"PLANE_SHIFT_A", variant->plane_shift[VIEW_A]},
        {"PLANE_SHIFT_B", variant->plane_shift[VIEW_B]},
        {"SCALE_INTO_A", variant->scale_into_a},
        {"PLANE_FLOOR", PLANE_FLOOR},
        {"UNIT_DEPTH", tlmi_instructions[variant->instruction].k},
        {"SCALE_BLOCK_A", variant->scale_block[0]},
        {"SCALE_BLOCK_B", variant->scale_block[1]},
        {"GROUPING", variant->grouping},
        {"SATURATE", variant->saturate},
        {"MAY_STAY_INTEGER", variant->may_stay_integer},
        {"STORES_RESIDUES", variant->fixed.bits ? 0 : variant->moduli},
        {"HAS_PAIRED_CONVERSION", (variant->generation & FROM(SM80, ANY_NVIDIA)) != 0},
        {"HAS_DEPENDENT_LAUNCH", variant->starts_early},
    };
    tlmi_print_constants(variant, constants, COUNT_OF(constants), text);
}

/* The list that epilogue.cuh unrolls. */
static void print_steps(const tlmi_steps *steps, tlmi_text *text) {
    tlmi_print(text, "#define EPILOGUE_STEPS");
    for (int i = 0; i < steps->count; i++) {
        tlmi_print(text, "%s EPILOGUE_", i ? "," : "");
        for (const char *at = tlmi_names_of_steps[steps->at[i]].name; *at; at++)
            tlmi_print(text, "%c", *at >= 'a' ? *at - 'a' + 'A' : *at); /* in any locale */
    }
    tlmi_print(text, "\n");
}

static void print_decoder(const tlmi_variant *variant, tlmi_text *text) {
    const tlm_encoding *encoding = &variant->encoding;
    const tlmi_constant constants[] = {
        {"CODE_BITS", encoding->code_bits},       {"GROUP", encoding->group},
        {"OUTER_GROUPS", encoding->outer_groups}, {"ZERO_POINT", encoding->zero_point},
        {"HAS_ZEROS", encoding->has_zeros},       {"HAS_TABLE", encoding->has_table},
        {"HAS_INDEX", encoding->has_index},       {"HAS_MINIMA", encoding->minimum != 0},
        {"HAS_OUTER", encoding->outer != 0}};
    uint32_t table[COUNT_OF(encoding->table)];
    memcpy(table, encoding->table, sizeof table);
    tlmi_print(text, "\n#line 1 \"the decoder's prelude\"\n");
    tlmi_print_constants(variant, constants, COUNT_OF(constants), text);
    tlmi_print(text, "#define CODE_TABLE");
    for (int i = 0; i < COUNT_OF(table); i++)
        tlmi_print(text, "%s 0x%xU", i ? "," : "", table[i]);
    tlmi_print(text, "\n");
    tlmi_print_file(tlmi_has_decode_pass(variant) ? "decode.cuh" : "decoder.cuh", text);
}

static void print_gate(const tlmi_variant *variant, tlmi_text *text) {
    const tlm_activation first = variant->gate.activation, second = tlmi_up_activation(first);
    const tlmi_constant constants[] = {{"GATE_STEP", first ? tlmi_step_of(first) : 0},
                                       {"UP_STEP", second ? tlmi_step_of(second) : 0},
                                       {"GATE_SATURATES", variant->gate.saturate}};
    tlmi_print(text, "\n#line 1 \"the gate's prelude\"\n");
    tlmi_print_constants(variant, constants, COUNT_OF(constants), text);
    tlmi_print_file("gate.cuh", text);
}

void tlmi_compiler_target(const tlmi_variant *variant, char name[24]) {
    bool own =
        !variant->conversion && (tlmi_families[variant->kernel_family]->needs_own_architecture ||
                                 strstr(tlmi_instructions[variant->instruction].name, ".kind::"));
    snprintf(name, 24, "%s%s", variant->architecture, own ? "a" : "");
}

void tlmi_print_fixed_constants(const tlmi_variant *variant, tlmi_text *text) {
    const tlmi_fixed_variant *fixed = &variant->fixed;
    const tlmi_constant constants[] = {
        {"FIXED_BITS", fixed->bits},      {"FIXED_THREADS", FIXED_THREADS},
        {"NORM_BITS", FIXED_NORM_BITS},   {"INT_BITS", FIXED_INT_BITS},
        {"I64_BITS", FIXED_I64_BITS},     {"SHARE_BITS", SHARE_BITS},
        {"ALIGNED_A", fixed->aligned[0]}, {"ALIGNED_B", fixed->aligned[1]},
        {"FEW_ROWS", fixed->few_rows},    {"MODULI", variant->moduli},
        {"PACKED_UNIT", PACKED_UNIT}};
    tlmi_print(text, "\n#line 1 \"fixed_point's prelude\"\n");
    tlmi_print_constants(variant, constants, COUNT_OF(constants), text);
}

static void print_conversion(const tlmi_variant *variant, tlmi_text *text) {
    static const char *const files[] = {[CONVERTS_VALUES] = "conversion/elements.cuh",
                                        [CONVERTS_CODES] = "conversion/elements.cuh",
                                        [CONVERTS_FROM_RECORDS] = "conversion/from_records.cuh",
                                        [CONVERTS_TO_RECORDS] = "conversion/to_records.cuh",
                                        [CONVERTS_LINES] = "conversion/lines.cu",
                                        [CONVERTS_TO_SPREADS] = "conversion/spreads.cu",
                                        [CONVERTS_TO_MEASURES] = "fixed/packed_measures.cu"};
    const tlmi_conversion kind = variant->conversion;
    const tlmi_constant constants[] = {
        {"COPIES_CODES", kind == CONVERTS_CODES},
        {"CHOOSES_SCALES", kind == CONVERTS_TO_RECORDS || variant->stored[VIEW_SCALE_B]}};
    tlmi_print_constants(variant, constants, COUNT_OF(constants), text);
    if (variant->encoding.code_bits)
        print_decoder(variant, text);
    if (kind == CONVERTS_TO_MEASURES)
        tlmi_print_fixed_constants(variant, text);
    tlmi_print_file(files[kind], text);
    if (kind < CONVERTS_LINES)
        tlmi_print_file("conversion/kernel.cu", text);
}

static void print_body(const tlmi_variant *variant, tlmi_text *text) {
    print_types(variant, text);
    print_constants(variant, text);
    print_steps(&variant->steps, text);
    tlmi_print_file("codes.hpp", text);
    for (const char *const *file = dialect_of(variant)->files; *file; file++)
        tlmi_print_file(*file, text);
    tlmi_print_file("arguments.h", text);
    tlmi_print_file("format.cuh", text);
    if (variant->conversion) {
        print_conversion(variant, text);
        return;
    }
    tlmi_print_file("grid.cuh", text);
    tlmi_print_file("epilogue.cuh", text);
    if (variant->encoding.code_bits)
        print_decoder(variant, text);
    if (variant->gate.d)
        print_gate(variant, text);
    tlmi_families[variant->kernel_family]->print_source(variant, text);
}

typedef void wrapping(const char *source, const char *name, tlmi_text *text);

/* A body is printed apart, since it includes each file only once. */
static void print_apart(void (*print)(const tlmi_variant *, tlmi_text *),
                        const tlmi_variant *variant, wrapping *wrap, const char *name,
                        tlmi_text *text) {
    tlmi_text body = {0};
    print(variant, &body);
    if (body.failed)
        text->failed = true;
    else if (name)
        wrap(body.bytes, name, text);
    else
        tlmi_print(text, "%s", body.bytes);
    free(body.bytes);
}

/* The int8 product has other types and constants, and so a namespace of its own. */
static void print_fixed(const tlmi_variant *variant, tlmi_text *text) {
    const tlmi_fixed_variant *fixed = &variant->fixed;
    tlmi_variant own = *variant;
    if (variant->moduli) {
        own.fixed.bits = own.encoding.code_bits = 0;
        own.gate.d = TLM_TYPE_NONE;
        print_apart(print_body, &own, tlmi_print_nested, ENTRY_PREFIX "_int8", text);
        own = *variant;
    }
    own.kernel_family = fixed->family;
    own.transposed = fixed->transposed;
    own.accumulator = own.total = fixed->accumulator;
    own.epilogue = fixed->epilogue;
    own.steps = fixed->steps;
    own.saturate = fixed->saturate;
    memcpy(own.stored, fixed->stored, sizeof own.stored);
    memcpy(own.loaded, fixed->stored, sizeof own.loaded);
    memcpy(own.scale_block, fixed->scale_block, sizeof own.scale_block);
    memcpy(own.fold, fixed->scale_depth, sizeof own.fold);
    memcpy(own.stored_along_k, fixed->along_k, sizeof own.stored_along_k);
    print_apart(print_body, &own, NULL, NULL, text);
}

void tlmi_emit_source(const tlmi_variant *variant, const char *name, tlmi_text *text) {
    tlmi_print(text, "%s", dialect_of(variant)->preamble);
    print_apart(variant->fixed.bits ? print_fixed : print_body, variant, tlmi_print_named, name,
                text);
}
