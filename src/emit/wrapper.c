#include "emit/wrapper.h"

#include <stdio.h>
#include <string.h>

const char *tlmi_file_text(const char *name) {
    const tlmi_kernel_file *file = tlmi_kernel_files;
    while (strcmp(file->name, name) != 0)
        file++;
    return file->text;
}

/* The next line of `source` that includes another of the files, or null. */
static const char *find_include(const char *source) {
    const char *found = strstr(source, "\n#include \"");
    return found ? found + 1 : NULL;
}

/* A file's #line directive shows that it has been printed. Its #include lines are left blank. */
void tlmi_print_file(const char *name, tlmi_text *text) {
    const char *source = tlmi_file_text(name);
    char directive[80], included[48];
    snprintf(directive, sizeof directive, "\n#line 1 \"kernels/%s\"\n", name);
    if (text->failed || (text->bytes && strstr(text->bytes, directive)))
        return;
    for (const char *line = find_include(source); line; line = find_include(line))
        if (sscanf(line, "#include \"%47[^\"]", included) == 1)
            tlmi_print_file(included, text);
    tlmi_print(text, "%s", directive);
    for (const char *line; (line = find_include(source)); source = line + strcspn(line, "\n"))
        tlmi_print(text, "%.*s", (int)(line - source), source);
    tlmi_print(text, "%s", source);
}

static const tlmi_instruction *find_wgmma(const tlmi_wgmma *wgmma) {
    const tlmi_instruction *row = tlmi_instructions;
    while (row->form != FORM_WGMMA || row->accumulator != wgmma->accumulator ||
           row->a_types != TYPE_BIT(wgmma->operand[0]) ||
           row->b_types != TYPE_BIT(wgmma->operand[1]))
        row++;
    return row;
}

static void print_wgmma_statement(const tlmi_wgmma *wgmma, int columns, tlmi_text *text) {
    bool floats = wgmma->accumulator == TLM_F32, held = wgmma->left_in_registers;
    int registers = columns * tlmi_formats[wgmma->accumulator].bits / 64;
    char mnemonic[NAME_BYTES];
    tlmi_mnemonic(find_wgmma(wgmma), columns, mnemonic);
    tlmi_print(text, "    asm volatile(\"{.reg .pred p; setp.ne.b32 p, %%%d, 0; %s {\"",
               registers + 1, mnemonic);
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
    tlmi_print(text, "\n        : \"l\"(b), \"r\"(continues), %s);\n",
               held ? "\"r\"(a[0]), \"r\"(a[1]), \"r\"(a[2]), \"r\"(a[3])" : "\"l\"(a)");
}

void tlmi_print_wgmma(const tlmi_wgmma *wgmma, tlmi_text *text) {
    tlmi_print(text, "typedef %s Fragment[%d];\n",
               wgmma->accumulator == TLM_F32 ? "float" : "unsigned",
               wgmma->columns * tlmi_formats[wgmma->accumulator].bits / 64);
    if (wgmma->step)
        tlmi_print(text, "template <int COLUMNS = %d>\n", wgmma->columns);
    tlmi_print(text,
               "static __device__ __forceinline__ void multiply_accumulate(\n"
               "    Fragment &d, %s, unsigned long long b, int continues) {\n",
               wgmma->left_in_registers ? "const unsigned (&a)[4]" : "unsigned long long a");
    for (int columns = wgmma->narrowest; columns && columns < wgmma->columns;
         columns += wgmma->step) {
        tlmi_print(text, "    if constexpr (COLUMNS == %d)\n", columns);
        print_wgmma_statement(wgmma, columns, text);
        tlmi_print(text, "    else\n");
    }
    print_wgmma_statement(wgmma, wgmma->columns, text);
    tlmi_print(text, "}\n");
}

static void print_coordinate(const tlmi_layout *layout, tlmi_axis axis, tlmi_text *text) {
    static const char names[][8] = {"row", "column", "block"};
    tlmi_print(
        text,
        "    static TLM_FUNCTION int %s(int lane, int slot) { return (void)lane, (void)slot, 0",
        names[axis]);
    for (const tlmi_digit *digit = layout->digits; digit < layout->digits + layout->count; digit++)
        if (digit->axis == axis)
            tlmi_print(text, " + (unsigned)%s / %d %% %d * %d", digit->of_lane ? "lane" : "slot",
                       digit->unit, digit->size, digit->step);
    tlmi_print(text, "; }\n");
}

tlmi_layout tlmi_wrapper_layout(const tlmi_use *use, tlm_operand matrix) {
    tlmi_layout layout = tlmi_layout_of(use, matrix);
    if (use->instruction->form != FORM_MMA || use->instruction->blocks == 1)
        return layout;
    layout.count--; /* the blocks' digit */
    if (matrix != TLM_OPERAND_B)
        layout.digits[layout.count++] = (tlmi_digit){AXIS_ROW, true, 4, 2, 8};
    if (matrix != TLM_OPERAND_A)
        layout.digits[layout.count++] = (tlmi_digit){AXIS_COLUMN, true, 8, 2, 8};
    layout.extent[AXIS_BLOCK] = 1;
    return layout;
}

static int words_of(const tlmi_use *use, tlm_operand matrix, const tlmi_layout *layout) {
    if (matrix != TLM_OPERAND_D && tlmi_is_f8f6f4(use->instruction))
        return use->instruction->form == FORM_WMMA ? 16
                                                   : 8; /* the builtin takes the widest format's */
    return tlmi_registers(layout) / (layout->bits == 64 ? 2 : 1);
}

/* An MFMA takes a scale from each lane, for its line and its group's block. A WMMA takes all of a
 * line's from one of the first 16 lanes. mma.sync takes them from the first lane of the line's
 * group of four, and those of A's lower rows from the second. */
static void print_scale_layout(const tlmi_use *use, bool is_a, tlmi_text *text) {
    const tlmi_instruction *instruction = use->instruction;
    const int block = tlmi_scale_block(instruction);
    const int count = instruction->form == FORM_MFMA ? 1 : instruction->k / block;
    tlmi_print(text,
               "    typedef unsigned%s Scales;\n"
               "    enum { SCALES = %d, SCALE_BLOCK = %d, E4M3_SCALES = %d };\n"
               "    static TLM_FUNCTION int scale_line(int lane) { return ",
               count > 4 ? " long long" : "", count, block, tlmi_has_e4m3_scales(use));
    if (instruction->form == FORM_MMA)
        tlmi_print(text, "lane / 4%s; }\n", is_a ? " + lane % 2 * 8" : "");
    else
        tlmi_print(text, "lane %% %d; }\n", instruction->m);
    tlmi_print(text, "    static TLM_FUNCTION int scale_block(int lane) { return lane / %d; }\n",
               instruction->form == FORM_MFMA ? instruction->m : use->wave);
}

void tlmi_open_fragment(const tlmi_use *use, tlm_operand matrix, const tlmi_layout *layout,
                        tlmi_text *text) {
    bool wide = layout->bits == 64;
    int words = words_of(use, matrix, layout);
    tlmi_digit run = {.axis = matrix == TLM_OPERAND_A ? AXIS_COLUMN : AXIS_ROW, .size = 1};
    for (int i = 0; i < layout->count; i++)
        if (!layout->digits[i].of_lane && layout->digits[i].unit == 1 &&
            layout->digits[i].step == 1 && layout->digits[i].axis <= AXIS_COLUMN)
            run = layout->digits[i];
    tlmi_print(text,
               "struct %c {\n    typedef unsigned%s Word;\n    Word r[%d];\n"
               "    enum { SLOTS = %d, BITS = %d, SLOT_BITS = %d, FIRST_BIT = %d, RUN = %d, "
               "RUN_AXIS = %d };\n",
               "ABD"[matrix], wide ? " long long" : "", words, layout->slots, layout->bits,
               layout->slot_bits, layout->first_bit, run.size, run.axis);
    print_coordinate(layout, AXIS_ROW, text);
    print_coordinate(layout, AXIS_COLUMN, text);
    if (layout->extent[AXIS_BLOCK] > 1)
        print_coordinate(layout, AXIS_BLOCK, text);
    if (matrix != TLM_OPERAND_D && use->instruction->flags & SCALED)
        print_scale_layout(use, matrix == TLM_OPERAND_A, text);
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
        const bool has_bf16 = instruction->flags & DOUBLE_RATE || use->architecture == GFX125;
        element = type == TLM_F16 ? "_Float16" : has_bf16 ? "__bf16" : "short";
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

/* Tells gfx12's layouts from gfx11's, under the same mnemonics. */
static const char *wmma_suffix(const tlmi_use *use) {
    return use->architecture & (GFX117 | GFX12) ? "_gfx12" : "";
}

/* The builtins keep the names that the instructions had on gfx90a. */
static void print_builtin_name(const tlmi_use *use, tlmi_text *text) {
    const tlmi_instruction *instruction = use->instruction;
    const char *stem = instruction->name + strlen("v_"), *type = strrchr(stem, '_') + 1;
    tlm_type a = use->operand[0];
    bool renamed = use->architecture & (GFX942 | GFX950) && !(instruction->flags & DOUBLE_RATE) &&
                   a != TLM_TF32 && (tlmi_formats[a].bits >= 16 || instruction->blocks > 1);
    tlmi_print(text, "__builtin_amdgcn_");
    if (instruction->form == FORM_WMMA && use->architecture != GFX125)
        tlmi_print(text, "%s_w%d%s", stem, use->wave, wmma_suffix(use));
    else if (instruction->form == FORM_MFMA && tlmi_is_f8f6f4(instruction))
        tlmi_print(text, "mfma_scale_f32_%dx%dx%d_f8f6f4", instruction->m, instruction->n,
                   instruction->k);
    else if (renamed)
        tlmi_print(text, "%.9s%dx%dx%d%s%s", stem, instruction->m, instruction->n, instruction->k,
                   type, a == TLM_BF16 ? "_1k" : "");
    else
        tlmi_print(text, "%s", stem);
}

/* What a WMMA takes before an operand: its sign or its format, or gfx125x's flag to negate it. -1
 * for nothing. */
static int operand_modifier(const tlmi_use *use, tlm_type type) {
    if (use->instruction->form != FORM_WMMA)
        return -1;
    if (tlmi_is_integer(type))
        return tlmi_formats[type].kind == KIND_SIGNED;
    if (tlmi_is_f8f6f4(use->instruction))
        return tlmi_f8f6f4_code(type);
    return use->architecture == GFX125 && !tlmi_is_fp8(type) ? 0 : -1;
}

/* gfx125x's last two are hints that an operand is used again. */
static void print_last_modifiers(const tlmi_use *use, tlmi_text *text) {
    const tlmi_instruction *instruction = use->instruction;
    const int scale_format = tlmi_has_e4m3_scales(use) ? 2 : 0;
    if (instruction->form == FORM_MFMA && tlmi_is_f8f6f4(instruction))
        tlmi_print(text, ", %d, %d, %s", tlmi_f8f6f4_code(use->operand[0]),
                   tlmi_f8f6f4_code(use->operand[1]), /* constant scales of 0 mean none */
                   instruction->flags & SCALED ? "0, scale_a, 0, scale_b" : "0, 0, 0, 0");
    else if (instruction->form == FORM_MFMA)
        tlmi_print(text, ", CBSZ, ABID, BLGP");
    else if (instruction->flags & SCALED)
        tlmi_print(text, ", 0, %d, scale_a, 0, %d, scale_b, 0, 0", scale_format, scale_format);
    else if (use->architecture == GFX125)
        tlmi_print(text, "%s", tlmi_is_f8f6f4(instruction) ? "" : ", 0, 0");
    else if (instruction->accumulator == TLM_I32 ||
             (use->architecture == GFX11 && instruction->accumulator != TLM_F32))
        tlmi_print(text, ", 0"); /* no clamping, or the low halves */
}

static void print_builtin(const tlmi_use *use, const int words[3], tlmi_text *text) {
    for (tlm_operand matrix = TLM_OPERAND_A; matrix <= TLM_OPERAND_D; matrix++)
        print_vector(use, matrix, words[matrix], text);
    tlmi_print(text, "    d = __builtin_bit_cast(D, ");
    print_builtin_name(use, text);
    tlmi_print(text, "(\n        ");
    for (int side = 0; side < 2; side++) {
        if (operand_modifier(use, use->operand[side]) >= 0)
            tlmi_print(text, "%d, ", operand_modifier(use, use->operand[side]));
        tlmi_print(text, "__builtin_bit_cast(%cVector, %c), ", 'A' + side, 'a' + side);
    }
    if (use->architecture == GFX125 && use->instruction->accumulator != TLM_I32)
        tlmi_print(text, "0, "); /* the sums come in as they are */
    tlmi_print(text, "__builtin_bit_cast(DVector, d)");
    print_last_modifiers(use, text);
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
                 tlmi_name(use->operand[1]), use->wave,
                 tlmi_has_e4m3_scales(use) ? "_e4m3_scales" : wmma_suffix(use));
    char *to = name;
    for (const char *from = name; *from; from++)
        if (*from != ':' || from[1] != ':')
            *to++ = (char)(*from == '.' || *from == ':' ? '_' : *from);
    *to = 0;
}

void tlmi_print_issue(const tlmi_use *use, bool exchanged, tlmi_text *text) {
    const tlmi_instruction *instruction = use->instruction;
    int words[3];
    for (tlm_operand matrix = TLM_OPERAND_A; matrix <= TLM_OPERAND_D; matrix++) {
        tlmi_layout layout = tlmi_layout_of(use, matrix);
        words[matrix] = words_of(use, matrix, &layout);
    }
    if (instruction->form == FORM_MFMA && !tlmi_is_f8f6f4(instruction))
        tlmi_print(text, "template <int CBSZ = 0, int ABID = 0, int BLGP = 0>\n");
    const char *own = instruction->form == FORM_SIMDGROUP ? "thread " : "";
    const int first = 'a' + exchanged, second = 'b' - exchanged;
    tlmi_print(text, "TLM_FUNCTION void multiply_accumulate(%sD &d, %sconst A &%c, %sconst B &%c",
               own, own, first, own, second);
    if (instruction->flags & SCALED)
        tlmi_print(text, ", A::Scales scale_%c, B::Scales scale_%c", first, second);
    tlmi_print(text, ") {\n");
    if (instruction->form == FORM_SIMDGROUP)
        print_simdgroup(use, text);
    else
        (instruction->form == FORM_MMA ? print_mma : print_builtin)(use, words, text);
    tlmi_print(text, "}\n");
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
        for (tlm_operand matrix = TLM_OPERAND_A; matrix <= TLM_OPERAND_D; matrix++) {
            tlmi_layout layout = tlmi_wrapper_layout(use, matrix);
            tlmi_open_fragment(use, matrix, &layout, text);
            tlmi_print(text, "};\n");
        }
        tlmi_print_issue(use, false, text);
    }
    tlmi_print(text, "}\n#endif\n");
}

void tlmi_print_unit(const tlmi_use *use, tlmi_text *text) {
    char name[IDENTIFIER_BYTES];
    tlmi_wrapper_name(use, name);
    tlmi_print_wrapper(use, text);
    tlmi_print(text, "namespace unit = %s;\n", name);
}
