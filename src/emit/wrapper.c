#include "emit/wrapper.h"

#include <stdio.h>
#include <string.h>

const char *tlmi_file_text(const char *name) {
    const tlmi_kernel_file *file = tlmi_kernel_files;
    while (strcmp(file->name, name) != 0)
        file++;
    return file->text;
}

void tlmi_print_file(const char *name, tlmi_text *text) {
    tlmi_print(text, "\n#line 1 \"kernels/%s\"\n%s", name, tlmi_file_text(name));
}

static const tlmi_instruction *find_wgmma(const tlmi_wgmma *wgmma) {
    const tlmi_instruction *row = tlmi_instructions;
    while (row->form != FORM_WGMMA || row->accumulator != wgmma->accumulator ||
           row->a_types != TYPE_BIT(wgmma->operand[0]) ||
           row->b_types != TYPE_BIT(wgmma->operand[1]))
        row++;
    return row;
}

void tlmi_print_wgmma(const tlmi_wgmma *wgmma, tlmi_text *text) {
    bool floats = wgmma->accumulator == TLM_F32, held = wgmma->left_in_registers;
    int registers = wgmma->columns * tlmi_formats[wgmma->accumulator].bits / 64;
    char mnemonic[NAME_BYTES];
    tlmi_mnemonic(find_wgmma(wgmma), wgmma->columns, mnemonic);
    tlmi_print(text,
               "typedef %s Fragment[%d];\n"
               "static __device__ __forceinline__ void multiply_accumulate(\n"
               "    Fragment &d, %s, unsigned long long b, int continues) {\n"
               "    asm volatile(\"{.reg .pred p; setp.ne.b32 p, %%%d, 0; %s {\"",
               floats ? "float" : "unsigned", registers,
               held ? "const unsigned (&a)[4]" : "unsigned long long a", registers + 1, mnemonic);
    for (int i = 0; i < registers; i++)
        tlmi_print(text, "%s%%%d%s%s", i % 16 ? "" : "\n        \"", i,
                   i + 1 < registers ? "," : "", i % 16 == 15 || i + 1 == registers ? "\"" : "");
    if (held)
        tlmi_print(text, "\n        \"}, {%%%d, %%%d, %%%d, %%%d}, %%%d, p", registers + 2,
                   registers + 3, registers + 4, registers + 5, registers);
    else
        tlmi_print(text, "\n        \"}, %%%d, %%%d, p", registers + 2, registers);
    if (wgmma->accumulator != TLM_I32)
        tlmi_print(text, ", 1, 1");
    for (int side = held; side < 2 && tlmi_formats[wgmma->operand[0]].bits == 16; side++)
        tlmi_print(text, ", %d", !wgmma->along_k[side]);
    tlmi_print(text, ";}\"\n        :");
    for (int i = 0; i < registers; i++)
        tlmi_print(text, "%s%s \"+%c\"(d[%d])", i ? "," : "", i && i % 6 == 0 ? "\n         " : "",
                   floats ? 'f' : 'r', i);
    tlmi_print(text, "\n        : \"l\"(b), \"r\"(continues), %s);\n}\n",
               held ? "\"r\"(a[0]), \"r\"(a[1]), \"r\"(a[2]), \"r\"(a[3])" : "\"l\"(a)");
}

/* Volta's four blocks are shown as the quarters of one 16x16 product. */
static void print_coordinate(const tlmi_layout *layout, tlmi_axis axis, bool quartered,
                             tlmi_text *text) {
    tlmi_print(
        text,
        "    static TLM_FUNCTION int %s(int lane, int slot) { return (void)lane, (void)slot, 0",
        axis == AXIS_ROW ? "row" : "column");
    for (const tlmi_digit *digit = layout->digits; digit < layout->digits + layout->count; digit++)
        if (digit->axis == axis)
            tlmi_print(text, " + (unsigned)%s / %d %% %d * %d", digit->of_lane ? "lane" : "slot",
                       digit->unit, digit->size, digit->step);
    if (quartered)
        tlmi_print(text, " + (unsigned)lane / %d %% 2 * 8", axis == AXIS_ROW ? 4 : 8);
    tlmi_print(text, "; }\n");
}

/* Prints the type, and returns its number of words. */
static int print_fragment(const tlmi_use *use, tlm_operand matrix, tlmi_text *text) {
    tlmi_layout layout = tlmi_layout_of(use, matrix);
    bool wide = layout.bits == 64,
         quads = use->instruction->form == FORM_MMA && use->instruction->blocks > 1;
    int words = tlmi_registers(&layout) / (wide ? 2 : 1);
    if (matrix != TLM_OPERAND_D && tlmi_is_f8f6f4(use->instruction))
        words = 8; /* the builtin takes the widest format's */
    tlmi_digit run = {.axis = matrix == TLM_OPERAND_A ? AXIS_COLUMN : AXIS_ROW, .size = 1};
    for (int i = 0; i < layout.count; i++)
        if (!layout.digits[i].of_lane && layout.digits[i].unit == 1 && layout.digits[i].step == 1 &&
            layout.digits[i].axis <= AXIS_COLUMN)
            run = layout.digits[i];
    tlmi_print(text,
               "struct %c {\n    typedef unsigned%s Word;\n    Word r[%d];\n"
               "    enum { SLOTS = %d, BITS = %d, SLOT_BITS = %d, FIRST_BIT = %d, RUN = %d, "
               "RUN_AXIS = %d };\n",
               "ABD"[matrix], wide ? " long long" : "", words, layout.slots, layout.bits,
               layout.slot_bits, layout.first_bit, run.size, run.axis);
    print_coordinate(&layout, AXIS_ROW, quads && matrix != TLM_OPERAND_B, text);
    print_coordinate(&layout, AXIS_COLUMN, quads && matrix != TLM_OPERAND_A, text);
    tlmi_print(text, "};\n");
    return words;
}

static void print_mma(const tlmi_use *use, const int words[3], tlmi_text *text) {
    const int order[] = {TLM_OPERAND_D, TLM_OPERAND_A, TLM_OPERAND_B, TLM_OPERAND_D};
    const int first[] = {words[2], words[2] + words[0], 0}, end = words[0] + words[1] + words[2];
    bool scaled = use->instruction->flags & SCALED;
    tlmi_print(text, "    asm volatile(\"%s \"\n        \"", use->instruction->name);
    for (int i = 0; i < COUNT_OF(order); i++)
        for (int word = 0; word < words[order[i]]; word++)
            tlmi_print(text, "%s%%%d%s",
                       word ? ", "
                       : i  ? ", {"
                            : "{",
                       first[order[i]] + word, word + 1 == words[order[i]] ? "}" : "");
    if (scaled)
        tlmi_print(text, ", {%%%d}, {0, 0}, {%%%d}, {0, 0}", end, end + 1);
    tlmi_print(text, ";\"");
    for (int i = 0; i < 3; i++)
        for (int word = 0; word < words[order[i]]; word++)
            tlmi_print(text, "%s\"%s%c\"(%c.r[%d])",
                       word || i == 2 ? ", " : "\n        : ", i ? "" : "+",
                       use->operand[0] == TLM_F64 ? 'l' : 'r', "abd"[order[i]], word);
    tlmi_print(text, "%s);\n", scaled ? ", \"r\"(scale_a), \"r\"(scale_b)" : "");
}

/* The type in which a builtin takes a fragment. */
static void print_vector(const tlmi_use *use, tlm_operand matrix, int words, tlmi_text *text) {
    const tlmi_instruction *instruction = use->instruction;
    tlm_type type = matrix == TLM_OPERAND_D ? instruction->accumulator : use->operand[matrix];
    const char *element = "int";
    int count = words;
    if (tlmi_formats[type].bits == 16) {
        element = type == TLM_F16                    ? "_Float16"
                  : instruction->flags & DOUBLE_RATE ? "__bf16"
                                                     : "short";
        count = 2 * words;
    } else if (tlmi_formats[type].bits >= 32 && type != TLM_I32) {
        element = type == TLM_F64 ? "double" : "float";
    } else if (instruction->form == FORM_MFMA && words == 2) {
        element = "long";
        count = 1;
    }
    tlmi_print(text, "    typedef %s %cVector", element, "ABD"[matrix]);
    if (count > 1)
        tlmi_print(text, " __attribute__((ext_vector_type(%d)))", count);
    tlmi_print(text, ";\n");
}

/* The builtins keep the names that the instructions had on gfx90a. */
static void print_builtin_name(const tlmi_use *use, tlmi_text *text) {
    const tlmi_instruction *instruction = use->instruction;
    const char *stem = instruction->name + strlen("v_"), *type = strrchr(stem, '_') + 1;
    tlm_type a = use->operand[0];
    bool renamed = use->architecture & (GFX942 | GFX950) && !(instruction->flags & DOUBLE_RATE) &&
                   a != TLM_TF32 && (tlmi_formats[a].bits >= 16 || instruction->blocks > 1);
    tlmi_print(text, "__builtin_amdgcn_");
    if (instruction->form == FORM_WMMA)
        tlmi_print(text, "%s_w%d%s", stem, use->wave, use->architecture == GFX12 ? "_gfx12" : "");
    else if (tlmi_is_f8f6f4(instruction))
        tlmi_print(text, "mfma_scale_f32_%dx%dx%d_f8f6f4", instruction->m, instruction->n,
                   instruction->k);
    else if (renamed)
        tlmi_print(text, "%.9s%dx%dx%d%s%s", stem, instruction->m, instruction->n, instruction->k,
                   type, a == TLM_BF16 ? "_1k" : "");
    else
        tlmi_print(text, "%s", stem);
}

static void print_builtin(const tlmi_use *use, const int words[3], tlmi_text *text) {
    const tlmi_instruction *instruction = use->instruction;
    bool signs = instruction->form == FORM_WMMA && instruction->accumulator == TLM_I32;
    for (tlm_operand matrix = TLM_OPERAND_A; matrix <= TLM_OPERAND_D; matrix++)
        print_vector(use, matrix, words[matrix], text);
    tlmi_print(text, "    d = __builtin_bit_cast(D, ");
    print_builtin_name(use, text);
    tlmi_print(text, "(\n        ");
    for (int side = 0; side < 2; side++) {
        if (signs)
            tlmi_print(text, "%d, ", tlmi_formats[use->operand[side]].kind == KIND_SIGNED);
        tlmi_print(text, "__builtin_bit_cast(%cVector, %c), ", 'A' + side, 'a' + side);
    }
    tlmi_print(text, "__builtin_bit_cast(DVector, d)");
    if (tlmi_is_f8f6f4(instruction)) /* constant scales of 0 select the unscaled instruction */
        tlmi_print(text, ", %d, %d, %s", tlmi_f8f6f4_code(use->operand[0]),
                   tlmi_f8f6f4_code(use->operand[1]),
                   instruction->flags & SCALED ? "0, scale_a, 0, scale_b" : "0, 0, 0, 0");
    else if (instruction->form == FORM_MFMA)
        tlmi_print(text, ", CBSZ, ABID, BLGP");
    else if (signs || (use->architecture == GFX11 && instruction->accumulator != TLM_F32))
        tlmi_print(text, ", 0"); /* no clamping, or the low halves */
    tlmi_print(text, "));\n");
}

/* A lane's two elements are the first of thread_elements(). */
static void print_simdgroup(const tlmi_use *use, tlmi_text *text) {
    static const char names[TYPE_COUNT][8] = {
        [TLM_F32] = "float", [TLM_F16] = "half", [TLM_BF16] = "bfloat"};
    const tlm_type types[] = {use->operand[0], use->operand[1], use->instruction->accumulator};
    for (int i = 0; i < 3; i++) {
        bool narrow = types[i] != TLM_F32;
        tlmi_print(text, "    metal::simdgroup_matrix<%s, 8, 8> whole_%c;\n", names[types[i]],
                   "abd"[i]);
        for (int slot = 0; slot < 2; slot++)
            tlmi_print(text,
                       "    whole_%c.thread_elements()[%d] = as_type<%s>(%s(%c.r[%d] >> %d));\n",
                       "abd"[i], slot, names[types[i]], narrow ? "(unsigned short)" : "", "abd"[i],
                       narrow ? 0 : slot, narrow ? 16 * slot : 0);
    }
    tlmi_print(
        text,
        "    metal::simdgroup_multiply_accumulate(whole_d, whole_a, whole_b, whole_d);\n"
        "    const %s first = whole_d.thread_elements()[0], second = "
        "whole_d.thread_elements()[1];\n"
        "    d = {{%s}};\n",
        names[types[2]],
        types[2] == TLM_F32
            ? "as_type<unsigned>(first), as_type<unsigned>(second)"
            : "as_type<unsigned short>(first) | (unsigned)as_type<unsigned short>(second) << 16");
}

void tlmi_wrapper_name(const tlmi_use *use, char name[IDENTIFIER_BYTES]) {
    const tlmi_instruction *instruction = use->instruction;
    char mnemonic[NAME_BYTES];
    tlmi_mnemonic(instruction, use->n, mnemonic);
    if (use->architecture & (ANY_NVIDIA | METAL))
        snprintf(name, IDENTIFIER_BYTES, "tlm_%s", mnemonic);
    else
        snprintf(name, IDENTIFIER_BYTES, "tlm_%s_%s_%s_w%d%s", mnemonic, tlmi_name(use->operand[0]),
                 tlmi_name(use->operand[1]), use->wave, use->architecture == GFX12 ? "_gfx12" : "");
    char *to = name;
    for (const char *from = name; *from; from++)
        if (*from != ':' || from[1] != ':')
            *to++ = (char)(*from == '.' || *from == ':' ? '_' : *from);
    *to = 0;
}

void tlmi_print_wrapper(const tlmi_use *use, tlmi_text *text) {
    const tlmi_instruction *instruction = use->instruction;
    char name[IDENTIFIER_BYTES];
    tlmi_wrapper_name(use, name);
    tlmi_print(text, "#ifndef TLM_HAS_%s\n#define TLM_HAS_%s\nnamespace %s {\n", name, name, name);
    if (instruction->form == FORM_WGMMA) {
        tlmi_print_wgmma(
            &(tlmi_wgmma){
                {use->operand[0], use->operand[1]}, instruction->accumulator, {true, true}, use->n},
            text);
    } else {
        int words[3];
        for (tlm_operand matrix = TLM_OPERAND_A; matrix <= TLM_OPERAND_D; matrix++)
            words[matrix] = print_fragment(use, matrix, text);
        if (instruction->form == FORM_MFMA && !tlmi_is_f8f6f4(instruction))
            tlmi_print(text, "template <int CBSZ = 0, int ABID = 0, int BLGP = 0>\n");
        const char *own = instruction->form == FORM_SIMDGROUP ? "thread " : "";
        tlmi_print(
            text, "TLM_FUNCTION void multiply_accumulate(%sD &d, %sconst A &a, %sconst B &b%s) {\n",
            own, own, own,
            instruction->flags & SCALED ? ", unsigned scale_a, unsigned scale_b" : "");
        if (instruction->form == FORM_SIMDGROUP)
            print_simdgroup(use, text);
        else
            (instruction->form == FORM_MMA ? print_mma : print_builtin)(use, words, text);
        tlmi_print(text, "}\n");
    }
    tlmi_print(text, "}\n#endif\n");
}

void tlmi_print_unit(const tlmi_use *use, tlmi_text *text) {
    char name[IDENTIFIER_BYTES];
    tlmi_wrapper_name(use, name);
    tlmi_print_wrapper(use, text);
    tlmi_print(text, "namespace unit = %s;\n", name);
}
