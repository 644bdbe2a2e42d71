/* Words and lines that every kind of statement uses. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "tile/tile.h"

enum { LINE_BYTES = 4096 };

static size_t expand(const tlmi_printer *self, const char *text, char expanded[LINE_BYTES]) {
    size_t length = 0;
    for (; *text; text++)
        if (*text == '@')
            length = (size_t)(stpcpy(expanded + length, self->request->tile.prefix) - expanded);
        else
            expanded[length++] = *text;
    expanded[length] = 0;
    return length;
}

/* The prefix is an identifier, so putting it into the format adds no conversion. */
void tlmi_line(tlmi_printer *self, const char *format, ...) {
    char expanded[LINE_BYTES];
    memcpy(expanded + expand(self, format, expanded), "\n", 2);
    va_list arguments;
    va_start(arguments, format);
    tlmi_print_list(self->out, expanded, arguments);
    va_end(arguments);
}

const char *tlmi_spell_codec(tlm_type type, bool saturates, char text[SPELLING_BYTES]) {
    static const char named[TYPE_COUNT][28] = {[TLM_F64] = "tlm::F64",
                                               [TLM_F32] = "tlm::F32",
                                               [TLM_TF32] = "tlm::Tf32",
                                               [TLM_F16] = "tlm::F16",
                                               [TLM_BF16] = "tlm::Bf16",
                                               [TLM_I32] = "tlm::I32",
                                               [TLM_I8] = "tlm::Byte<signed char>",
                                               [TLM_U8] = "tlm::Byte<unsigned char>",
                                               [TLM_E8M0] = "tlm::E8m0"};
    const tlmi_format *format = &tlmi_formats[type];
    saturates &= format->bits < 32;
    if (*named[type] && !saturates)
        return named[type];
    snprintf(text, SPELLING_BYTES, "%stlm::Float<%d, %d, %d, %d>%s",
             saturates ? "tlm::Saturating<" : "", format->kind, format->exponent_bits,
             format->fraction_bits, format->bias, saturates ? ">" : "");
    return text;
}

const char *tlmi_spell_conversion(tlm_type from, tlm_type to, bool saturates,
                                  char text[SPELLING_BYTES]) {
    char decoder[SPELLING_BYTES], encoder[SPELLING_BYTES];
    if (from == to)
        return "tlm::Same";
    /* What widens to tf32 exactly needs no rounding. */
    to = to == TLM_TF32 && from != TLM_F32 ? TLM_F32 : to;
    snprintf(text, SPELLING_BYTES, "tlm::Convert<%.48s, %.48s>",
             tlmi_spell_codec(from, false, decoder), tlmi_spell_codec(to, saturates, encoder));
    return text;
}

const char *tlmi_spell_code(tlm_type type) {
    static const char codes[][20] = {"unsigned char", "unsigned short", "unsigned",
                                     "unsigned long long"};
    return codes[__builtin_ctz((unsigned)tlmi_bytes(type))];
}

const char *tlmi_spell_value(const tlmi_request *request) {
    const tlm_type accumulator = request->accumulator;
    if (tlmi_sums_long(request))
        return request->setting.dialect == TLM_DIALECT_METAL ? "long" : "long long";
    return accumulator == TLM_F64 ? "double" : accumulator == TLM_I32 ? "int" : "float";
}

const char *tlmi_spell_place(const tlmi_printer *self, tlm_place place) {
    static const char spaces[][16] = {"device ", "threadgroup ", "thread ", ""};
    return self->request->setting.dialect == TLM_DIALECT_METAL ? spaces[place] : "";
}

static void declare(tlmi_printer *self, const char *type, tlm_operand matrix, const char *name,
                    const char *expression, int otherwise) {
    char number[16];
    snprintf(number, sizeof number, "%d", otherwise);
    tlmi_print(self->out, "%s const %s %s%c_%s = %s;", *name == 'p' ? "   " : "", type,
               self->request->tile.prefix, tlmi_letter(matrix), name,
               expression ? expression : number);
}

void tlmi_bind_extents(tlmi_printer *self, tlm_operand matrix) {
    const tlm_tile_operand *operand = &self->request->operand[matrix];
    const tlm_tile *tile = &self->request->tile;
    const char letter = tlmi_letter(matrix);
    declare(self, "long", matrix, "pitch", operand->leading_expression, operand->leading_dimension);
    declare(self, "int", matrix, "rows", operand->rows, tlmi_block_extent(tile, matrix, 0));
    declare(self, "int", matrix, "columns", operand->columns, tlmi_block_extent(tile, matrix, 1));
    tlmi_line(self, "\n    (void)@%c_pitch, (void)@%c_rows, (void)@%c_columns;", letter, letter,
              letter);
}

void tlmi_bind_scales(tlmi_printer *self) {
    for (tlm_operand side = TLM_OPERAND_A; side <= TLM_OPERAND_B; side++) {
        const tlm_tile_scale *scale = &self->request->scale[side];
        const char letter = tlmi_letter(side);
        char codec[SPELLING_BYTES], blocks[16];
        if (!scale->type) {
            tlmi_line(self, "    const tlm::NoScales @%c_scales = {};", letter);
            continue;
        }
        snprintf(blocks, sizeof blocks, "%d", (int)divide_up(self->request->tile.k, scale->block));
        tlmi_line(self, "    typedef const %stlm::Run<%s, 1> *@%c_scale_pointer;",
                  tlmi_spell_place(self, scale->place), tlmi_spell_code(scale->type), letter);
        tlmi_line(self,
                  "    const tlm::Scales<@%c_scale_pointer, %s, %d> @%c_scales = {\n"
                  "        (@%c_scale_pointer)(%s), (long)(%s), (long)(%s), @%c_%s, @%c_%s};",
                  letter, tlmi_spell_codec(scale->type, false, codec), scale->block, letter, letter,
                  scale->pointer, scale->line_stride ? scale->line_stride : blocks,
                  scale->block_stride, letter, side ? "columns" : "rows", letter,
                  side ? "rows" : "columns");
    }
}

void tlmi_print_segment_end(tlmi_printer *self, int promotion) {
    const tlmi_request *request = self->request;
    const int lengths[] = {request->scale[0].block, request->scale[1].block, promotion};
    tlmi_print(self->out, "            if (%send == %d", request->tile.prefix, request->tile.k);
    for (int i = 0; i < COUNT_OF(lengths); i++)
        if (lengths[i])
            tlmi_print(self->out, " || %send %% %d == 0", request->tile.prefix, lengths[i]);
    tlmi_print(self->out, ") {\n");
}

void tlmi_open_element(tlmi_printer *self, const char *index) {
    char expanded[LINE_BYTES];
    expand(self, index, expanded);
    if (tlmi_is_masked(&self->request->operand[TLM_OPERAND_D]))
        tlmi_line(self, "            if (@row < @d_rows && @column < @d_columns)");
    tlmi_line(self,
              "            {\n                const tlm::Own<%d, %d> @own = {%s};\n"
              "                (void)@row, (void)@column, (void)@own;",
              self->layout, self->facts->own_rows, expanded);
}

void tlmi_wave_barrier(tlmi_printer *self) {
    tlm_dialect dialect = self->request->setting.dialect;
    self->facts->wave_barriers++;
    if (dialect == TLM_DIALECT_METAL)
        tlmi_line(self, "    metal::simdgroup_barrier(metal::mem_flags::mem_threadgroup);");
    else if (dialect == TLM_DIALECT_CUDA)
        tlmi_line(self, "    __syncwarp();");
    else
        tlmi_line(self, "    __builtin_amdgcn_fence(__ATOMIC_RELEASE, \"workgroup\"); "
                        "__builtin_amdgcn_wave_barrier();\n"
                        "    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, \"workgroup\");");
}

void tlmi_need_scratch(tlmi_printer *self, int bytes) {
    self->facts->scratch_bytes = (int32_t)max64(self->facts->scratch_bytes, round_up(bytes, 16));
}
