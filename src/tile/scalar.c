/* The scalar fallback, for any dialect. Lanes take D's elements in turn, and keep their sums at the
 * accumulator's width from the scope's opening to its closing. */
#include "tile/tile.h"

static const char *sum_type(const tlmi_printer *self) {
    return tlmi_spell_value(self->request);
}

/* A private D is each lane's own, so each lane computes all of it. */
static int sharers(const tlmi_printer *self) {
    return self->request->operand[TLM_OPERAND_D].place == TLM_PLACE_PRIVATE ? 1 : self->facts->wave;
}

static int share(const tlmi_printer *self) {
    return (int)divide_up((int64_t)self->request->tile.m * self->request->tile.n, sharers(self));
}

static void prelude(tlmi_printer *self) {
    (void)self;
}

static void bind(tlmi_printer *self, tlm_operand matrix) {
    const tlm_tile_operand *operand = &self->request->operand[matrix];
    const char *constant = matrix == TLM_OPERAND_D ? "" : "const ", letter = tlmi_letter(matrix);
    tlmi_line(
        self,
        "    const auto @%c_codes = (%s%stlm::Run<%s, 1> *)(%s);\n    const int @%c_first = %s;",
        letter, constant, tlmi_spell_place(self, operand->place), tlmi_spell_code(operand->type),
        operand->pointer, letter, operand->offset);
}

/* Declares "@<x>_at", the offset of an element, and "@<x>_exists". */
static void locate(tlmi_printer *self, tlm_operand matrix, const char *row, const char *column) {
    const tlm_tile_operand *operand = &self->request->operand[matrix];
    const char *line = operand->transposed ? column : row,
               *place = operand->transposed ? row : column;
    const char x = tlmi_letter(matrix);
    int size = tlmi_bytes(operand->type), bytes = operand->leading_dimension * size;
    int pieces = operand->swizzled == SWIZZLE_LINE ? bytes / 16
                 : operand->swizzled               ? (int)max64(min64(bytes & -bytes, 128) / 16, 1)
                                                   : 1;
    tlmi_line(self,
              "            const long @%c_at = @%s * @%c_pitch + ((@%c_first + @%s) ^ @%s / %d %% "
              "%d * %d);\n"
              "            const bool @%c_exists = @%s < @%c_rows && @%s < @%c_columns;",
              x, line, x, x, place, line, operand->swizzled == SWIZZLE_LINE ? 1 : 8 / pieces,
              pieces, 16 / size, x, row, x, column, x);
}

/* Declares "@<x>_value" for the element that was located, in `type`. */
static void read_element(tlmi_printer *self, tlm_operand matrix, const char *type) {
    const char x = tlmi_letter(matrix);
    char codec[SPELLING_BYTES];
    tlmi_line(self,
              "            const %s @%c_value = @%c_exists ? "
              "(%s)%s::decode(@%c_codes[@%c_at].codes[0]) : 0;",
              type, x, x, type, tlmi_spell_codec(self->request->operand[matrix].type, false, codec),
              x, x);
}

static void begin_elements(tlmi_printer *self) {
    const tlm_tile *tile = &self->request->tile;
    tlmi_line(
        self,
        "    for (int @slot = 0; @slot < %d; @slot++) {\n"
        "        const int @at = @slot * %d + @lane %% %d, @row = @at / %d, @column = @at %% %d;\n"
        "        if (@at < %d) {",
        share(self), sharers(self), sharers(self), tile->n, tile->n, tile->m * tile->n);
}

static void end_elements(tlmi_printer *self) {
    tlmi_line(self, "        }\n    }");
}

static void declare(tlmi_printer *self) {
    tlmi_line(self, "    %s @scalars[%d] = {};", sum_type(self), share(self));
}

/* An integer sum under another type of D starts from zero, and D joins it at the closing. */
static bool adds_d_last(const tlmi_printer *self) {
    return tlmi_sums_long(self->request) && !self->request->tile.starts_at_zero;
}

static void store_element(tlmi_printer *self) {
    const tlmi_request *request = self->request;
    const tlm_type d = request->operand[TLM_OPERAND_D].type;
    const tlmi_format *format = &tlmi_formats[d];
    const bool wide = d == TLM_F64 || request->accumulator == TLM_F64;
    const char *type = wide ? "double" : d == TLM_I32 ? sum_type(self) : "float";
    char codec[SPELLING_BYTES];
    tlmi_line(self, "            %s @value = @scalars[@slot];", type);
    if (adds_d_last(self)) {
        read_element(self, TLM_OPERAND_D, type);
        tlmi_line(self, "            @value += @d_value;");
    }
    tlmi_line(self, "            if (@d_exists)");
    if (tlmi_is_integer(d) && (d != TLM_I32 || request->accumulator != TLM_I32))
        tlmi_line(
            self,
            "                @d_codes[@d_at].codes[0] = tlm::to_integer(@value, %.0f - 1, %.0f);",
            format->kind == KIND_SIGNED ? -format->largest : 1, format->largest);
    else
        tlmi_line(self, "                @d_codes[@d_at].codes[0] = %s::encode(%s(@value));",
                  tlmi_spell_codec(d, request->setting.policy.saturate, codec),
                  wide && format->bits < 32 ? "tlm::to_odd" : "");
}

static void move(tlmi_printer *self, bool stores) {
    if (!stores && adds_d_last(self))
        return;
    begin_elements(self);
    locate(self, TLM_OPERAND_D, "row", "column");
    if (stores) {
        store_element(self);
    } else {
        read_element(self, TLM_OPERAND_D, sum_type(self));
        tlmi_line(self, "            @scalars[@slot] = @d_value;");
    }
    end_elements(self);
}

static void round_sum(tlmi_printer *self) {
    char text[SPELLING_BYTES];
    const char *codec = tlmi_spell_codec(self->request->accumulator, false, text);
    if (tlmi_formats[self->request->accumulator].bits == 16)
        tlmi_line(self, "            @scalars[@slot] = %s::decode(%s::encode(@scalars[@slot]));",
                  codec, codec);
}

static void add_scaled_product(tlmi_printer *self) {
    tlmi_line(self, "            @sum = tlm::fused(@a_value, @b_value, @sum);\n"
                    "            const int @end = @k + 1;");
    tlmi_print_segment_end(self, 0);
    tlmi_line(
        self,
        "                @scalars[@slot] = tlm::fused(\n"
        "                    @sum, @a_scales.at(@row, @start) * @b_scales.at(@column, @start), "
        "@scalars[@slot]);\n"
        "                @sum = 0, @start = @end;\n            }");
}

static void update(tlmi_printer *self) {
    const tlmi_request *request = self->request;
    if (tlmi_is_scaled(request))
        tlmi_bind_scales(self);
    begin_elements(self);
    if (tlmi_is_scaled(request))
        tlmi_line(self, "            float @sum = 0;\n            int @start = 0;");
    tlmi_line(self, "            for (int @k = 0; @k < %d; @k++) {", request->tile.k);
    locate(self, TLM_OPERAND_A, "row", "k");
    locate(self, TLM_OPERAND_B, "k", "column");
    read_element(self, TLM_OPERAND_A, sum_type(self));
    read_element(self, TLM_OPERAND_B, sum_type(self));
    if (tlmi_is_scaled(request))
        add_scaled_product(self);
    else if (request->accumulator == TLM_I32)
        tlmi_line(
            self,
            "            @scalars[@slot] = tlm::Sum()(@scalars[@slot], @a_value * @b_value);");
    else
        tlmi_line(self,
                  "            @scalars[@slot] = tlm::fused(@a_value, @b_value, @scalars[@slot]);");
    round_sum(self);
    tlmi_line(self, "            }");
    end_elements(self);
}

static void map(tlmi_printer *self) {
    begin_elements(self);
    tlmi_open_element(self, "@row");
    tlmi_line(self,
              "                const %s @value = @scalars[@slot];\n                (void)@value;\n"
              "                @scalars[@slot] = (%s);",
              sum_type(self), self->request->tile.expression);
    round_sum(self);
    tlmi_line(self, "            }");
    end_elements(self);
}

/* Each lane reduces its part of every row. The parts meet in scratch memory, a row at a time. */
static void reduce(tlmi_printer *self) {
    const char *rows = self->request->tile.expression, *type = sum_type(self);
    const int m = self->request->tile.m;
    tlmi_line(self,
              "    %s @parts[%d];\n    for (int @row = 0; @row < %d; @row++)\n"
              "        @parts[@row] = @join.start((%s).values[@row]);",
              type, m, m, rows);
    begin_elements(self);
    tlmi_open_element(self, "@row");
    tlmi_line(
        self,
        "                @parts[@row] = @join(@parts[@row], @scalars[@slot]);\n            }");
    end_elements(self);
    tlmi_line(self, "    for (int @row = 0; @row < %d; @row++) {", m);
    if (sharers(self) == 1) {
        tlmi_line(self,
                  "        (%s).values[@row] = @join((%s).values[@row], @parts[@row]);\n    }",
                  rows, rows);
        return;
    }
    tlmi_need_scratch(self, sharers(self) * (int)sizeof(double));
    tlmi_line(self,
              "        const auto @met = (%stlm::Run<%s, 1> *)(%s);\n        @met[@lane].codes[0] "
              "= @parts[@row];",
              tlmi_spell_place(self, TLM_PLACE_SHARED), type, self->request->tile.scratch);
    tlmi_wave_barrier(self);
    tlmi_line(self,
              "        for (int @other = 0; @other < %d; @other++)\n"
              "            (%s).values[@row] = @join((%s).values[@row], @met[@other].codes[0]);",
              sharers(self), rows, rows);
    tlmi_wave_barrier(self);
    tlmi_line(self, "    }");
}

const tlmi_sites tlmi_scalar_sites = {prelude, bind, declare, move, update, map, reduce};
