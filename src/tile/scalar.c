/* The scalar fallback, for any dialect. Lanes take D's elements in turn, and keep their sums at the
 * accumulator's width from the scope's opening to its closing. */
#include <stdio.h>

#include "tile/tile.h"

enum { EXPRESSION_BYTES = 256 };

static const char *sum_type(const tlmi_printer *self) {
    tlm_type accumulator = self->request->accumulator;
    return accumulator == TLM_F64 ? "double" : accumulator == TLM_I32 ? "int" : "float";
}

/* A private D is each lane's own, so each lane computes all of it. */
static int sharers(const tlmi_printer *self) {
    return self->request->operand[TLM_OPERAND_D].place == TLM_PLACE_PRIVATE ? 1 : self->facts.wave;
}

static int share(const tlmi_printer *self) {
    return (int)divide_up((int64_t)self->request->tile.m * self->request->tile.n, sharers(self));
}

static void bind(tlmi_printer *self, tlm_operand matrix) {
    const tlm_tile_operand *operand = &self->request->operand[matrix];
    char letter = tlmi_letter(matrix);
    tlmi_line(self, "    typedef %s TLM_MAY_ALIAS @%c_code;", tlmi_spell_code(operand->type),
              letter);
    tlmi_line(
        self, "    %s%s@%c_code *const @%c = (%s%s@%c_code *)(%s);\n    const int @%c_first = %s;",
        matrix == TLM_OPERAND_D ? "" : "const ", tlmi_spell_place(self, operand->place), letter,
        letter, matrix == TLM_OPERAND_D ? "" : "const ", tlmi_spell_place(self, operand->place),
        letter, operand->pointer, letter, operand->offset);
}

/* Declares @<x>_at, the offset of element (row, column). */
static void locate(tlmi_printer *self, tlm_operand matrix, char row, char column) {
    const tlm_tile_operand *operand = &self->request->operand[matrix];
    int line = operand->transposed ? column : row, place = operand->transposed ? row : column;
    int size = tlmi_bytes(operand->type), bytes = operand->leading_dimension * size;
    int pieces = operand->swizzled ? (int)max64(min64(bytes & -bytes, 128) / 16, 1) : 1;
    tlmi_line(
        self,
        "            const long @%c_at = @%c * %dL + ((@%c_first + @%c) ^ @%c / %d %% %d * %d);",
        tlmi_letter(matrix), line, operand->leading_dimension, tlmi_letter(matrix), place, line,
        8 / pieces, pieces, 16 / size);
}

/* The start of a call that turns a code into its value. */
static const char *decoder(tlm_type type, char text[EXPRESSION_BYTES]) {
    char format[SPELLING_BYTES];
    if (tlmi_is_integer(type))
        return type == TLM_I8 ? "(signed char)" : "(int)";
    if (tlmi_formats[type].bits >= 32)
        return type == TLM_F64 ? "tlm::bit_cast<double>" : "tlm::bit_cast<float>";
    snprintf(text, EXPRESSION_BYTES, "%s::decode", tlmi_spell_format(type, format));
    return text;
}

static void begin_elements(tlmi_printer *self) {
    const tlm_tile *tile = &self->request->tile;
    tlmi_line(self,
              "    for (int @own = 0; @own < %d; @own++) {\n"
              "        const int @at = @own * %d + @lane %% %d, @i = @at / %d, @j = @at %% %d;\n"
              "        if (@at < %d) {",
              share(self), sharers(self), sharers(self), tile->n, tile->n, tile->m * tile->n);
}

static void end_elements(tlmi_printer *self) {
    tlmi_line(self, "        }\n    }");
}

/* An integer sum under another type of D starts from zero, and D joins it at the closing. */
static bool adds_d_last(const tlmi_printer *self) {
    return self->request->accumulator == TLM_I32 &&
           self->request->operand[TLM_OPERAND_D].type != TLM_I32;
}

void tlmi_scalar_open(tlmi_printer *self) {
    char text[EXPRESSION_BYTES];
    bind(self, TLM_OPERAND_D);
    tlmi_line(self, "    %s @scalars[%d] = {};", sum_type(self), share(self));
    if (adds_d_last(self))
        return;
    begin_elements(self);
    locate(self, TLM_OPERAND_D, 'i', 'j');
    tlmi_line(self, "            @scalars[@own] = %s(@d[@d_at]);",
              decoder(self->request->operand[TLM_OPERAND_D].type, text));
    end_elements(self);
}

void tlmi_scalar_update(tlmi_printer *self) {
    const tlmi_request *request = self->request;
    char of_a[EXPRESSION_BYTES], of_b[EXPRESSION_BYTES], format[SPELLING_BYTES];
    bind(self, TLM_OPERAND_A);
    bind(self, TLM_OPERAND_B);
    begin_elements(self);
    tlmi_line(self, "            for (int @k = 0; @k < %d; @k++) {", request->tile.k);
    locate(self, TLM_OPERAND_A, 'i', 'k');
    locate(self, TLM_OPERAND_B, 'k', 'j');
    tlmi_line(self, "            const %s @x = %s(@a[@a_at]), @y = %s(@b[@b_at]);", sum_type(self),
              decoder(request->operand[0].type, of_a), decoder(request->operand[1].type, of_b));
    if (request->accumulator == TLM_I32)
        tlmi_line(
            self,
            "            @scalars[@own] = (int)((unsigned)@scalars[@own] + (unsigned)(@x * @y));");
    else
        tlmi_line(self, "            @scalars[@own] = tlm::fused(@x, @y, @scalars[@own]);");
    if (tlmi_formats[request->accumulator].bits == 16) {
        tlmi_spell_format(request->accumulator, format);
        tlmi_line(self, "            @scalars[@own] = %s::decode(%s::encode(@scalars[@own]));",
                  format, format);
    }
    tlmi_line(self, "            }");
    end_elements(self);
}

void tlmi_scalar_close(tlmi_printer *self) {
    tlm_type d = self->request->operand[TLM_OPERAND_D].type,
             accumulator = self->request->accumulator;
    const tlmi_format *format = &tlmi_formats[d];
    bool wide = d == TLM_F64 || accumulator == TLM_F64;
    char text[EXPRESSION_BYTES];
    begin_elements(self);
    locate(self, TLM_OPERAND_D, 'i', 'j');
    tlmi_line(self, "            %s @value = @scalars[@own];",
              wide           ? "double"
              : d == TLM_I32 ? sum_type(self)
                             : "float");
    if (adds_d_last(self))
        tlmi_line(self, "            @value += %s(@d[@d_at]);", decoder(d, text));
    if (d == TLM_I32 && accumulator == TLM_I32)
        tlmi_line(self, "            @d[@d_at] = @value;");
    else if (tlmi_is_integer(d))
        tlmi_line(self, "            @d[@d_at] = tlm::to_integer(@value, %.0f - 1, %.0f);",
                  format->kind == KIND_SIGNED ? -format->largest : 1, format->largest);
    else if (format->bits >= 32)
        tlmi_line(self, "            @d[@d_at] = tlm::bit_cast<%s>((%s)@value);",
                  tlmi_spell_code(d), d == TLM_F64 ? "double" : "float");
    else
        tlmi_line(self, "            @d[@d_at] = %s::encode(%s(@value), %s);",
                  tlmi_spell_format(d, text), wide ? "tlm::to_odd" : "",
                  self->request->setting.policy.saturate ? "true" : "false");
    end_elements(self);
}
