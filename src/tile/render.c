/* The three sites, and the k loop, for any dialect. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tile/tile.h"

enum { REASON, PRELUDE, SOURCE, CLOSING, INSTRUCTION, PARTS };

/* The prefix is an identifier, so putting it into the format adds no conversion. */
void tlmi_line(tlmi_printer *self, const char *format, ...) {
    char expanded[2048];
    size_t length = 0;
    for (; *format; format++)
        if (*format == '@')
            length = (size_t)(stpcpy(expanded + length, self->prefix) - expanded);
        else
            expanded[length++] = *format;
    memcpy(expanded + length, "\n", 2);
    va_list arguments;
    va_start(arguments, format);
    tlmi_print_list(self->out, expanded, arguments);
    va_end(arguments);
}

const char *tlmi_spell_format(tlm_type type, char text[SPELLING_BYTES]) {
    const tlmi_format *format = &tlmi_formats[type];
    snprintf(text, SPELLING_BYTES, "tlm::Float<%d, %d, %d, %d>", format->kind,
             format->exponent_bits, format->fraction_bits, format->bias);
    return text;
}

const char *tlmi_spell_code(tlm_type type) {
    static const char codes[][20] = {"unsigned char", "unsigned short", "unsigned",
                                     "unsigned long long"};
    return codes[__builtin_ctz((unsigned)tlmi_bytes(type))];
}

const char *tlmi_spell_place(const tlmi_printer *self, tlm_place place) {
    static const char spaces[][16] = {"device ", "threadgroup ", "thread "};
    return self->request->setting.dialect == TLM_DIALECT_METAL ? spaces[place] : "";
}

static const tlmi_dialect *dialect_of(const tlmi_printer *self) {
    tlm_dialect dialect = self->request->setting.dialect;
    return dialect == TLM_DIALECT_HIP || dialect == TLM_DIALECT_CUDA ? &tlmi_native_dialect
                                                                     : &tlmi_opaque_dialect;
}

static int fragments(const tlmi_printer *self, int axis) {
    const tlm_tile *tile = &self->request->tile;
    return axis ? tile->n / self->arm->public.n : tile->m / self->arm->public.m;
}

static void move_all(tlmi_printer *self, bool stores) {
    for (int i = 0; i < fragments(self, 0); i++)
        for (int j = 0; j < fragments(self, 1); j++)
            dialect_of(self)->move_d(self, i, j, stores);
}

static void open_scope(tlmi_printer *self) {
    tlmi_line(self, "{");
    if (self->arm && *self->arm->public.note)
        tlmi_line(self, "    // Note: %s.", self->arm->public.note);
    tlmi_line(self, "    const int @lane = %s;\n    (void)@lane;", self->request->tile.lane);
    if (!self->arm) {
        tlmi_scalar_open(self);
        return;
    }
    dialect_of(self)->bind(self, TLM_OPERAND_D);
    dialect_of(self)->declare_d(self, fragments(self, 0), fragments(self, 1));
    move_all(self, false);
}

static void close_scope(tlmi_printer *self) {
    if (self->arm)
        move_all(self, true);
    else
        tlmi_scalar_close(self);
    tlmi_line(self, "}");
}

static void step(tlmi_printer *self, int k) {
    const tlmi_dialect *dialect = dialect_of(self);
    int rows = fragments(self, 0), columns = fragments(self, 1), end = k + self->arm->public.k;
    tlmi_line(self, "        {");
    for (int j = 0; j < columns; j++, self->facts.loads_b++)
        dialect->load(self, TLM_OPERAND_B, j, k);
    for (int i = 0; i < rows; i++, self->facts.loads_a++) {
        dialect->load(self, TLM_OPERAND_A, i, k);
        for (int j = 0; j < columns; j++, self->facts.mma_count++)
            dialect->multiply(self, i, j);
    }
    if (self->arm->promotion && (end % self->arm->promotion == 0 || end == self->request->tile.k))
        for (int i = 0; i < rows * columns; i++)
            tlmi_line(self, "            tlm::promote(@d[%d][%d], @sums[%d][%d]);", i / columns,
                      i % columns, i / columns, i % columns);
    tlmi_line(self, "        }");
}

static void update(tlmi_printer *self) {
    tlmi_line(self, "    {");
    if (self->arm) {
        dialect_of(self)->bind(self, TLM_OPERAND_A);
        dialect_of(self)->bind(self, TLM_OPERAND_B);
        if (self->arm->promotion)
            tlmi_line(self, "        decltype(@d) @sums = {};");
        for (int k = 0; k < self->request->tile.k; k += self->arm->public.k)
            step(self, k);
    } else {
        tlmi_scalar_update(self);
    }
    tlmi_line(self, "    }");
}

/* What the fallback cannot do either. The message already says why the tile was declined. */
static tlm_status check_fallback(const tlmi_request *request) {
    if (request->setting.policy.require_matrix_unit)
        return FAIL(TLM_REFUSED, "%s; require_matrix_unit forbids the scalar fallback",
                    tlm_error_message());
    if (request->setting.dialect == TLM_DIALECT_METAL && request->accumulator == TLM_F64)
        return FAIL(TLM_REFUSED, "Metal has no f64, so there is no scalar fallback either");
    return TLM_OK;
}

static void print_parts(tlmi_printer *self, size_t start[PARTS]) {
    tlm_site site = self->request->tile.site;
    for (int part = REASON; part < PARTS; part++) {
        start[part] = self->out->length;
        if (part == REASON && !self->arm)
            tlmi_print(self->out, "%s", tlm_error_message());
        if (part == PRELUDE)
            tlmi_print(self->out, "%s%s",
                       self->request->setting.dialect == TLM_DIALECT_METAL
                           ? "#include <metal_stdlib>\n"
                           : "",
                       tlmi_file_text("codes.hpp"));
        if (part == PRELUDE && self->arm)
            dialect_of(self)->prelude(self);
        if (part == SOURCE && site != TLM_SITE_UPDATE)
            open_scope(self);
        if (part == SOURCE && site != TLM_SITE_SCOPE)
            update(self);
        if ((part == SOURCE && site == TLM_SITE_STATEMENT) ||
            (part == CLOSING && site == TLM_SITE_SCOPE))
            close_scope(self);
        if (part == INSTRUCTION && self->arm)
            tlmi_print(self->out, "%s", self->arm->public.instruction);
        tlmi_append(self->out, "", 1);
    }
}

/* One allocation: the struct, and then its texts. */
tlm_status tlmi_tile_render(const tlmi_request *request, tlm_tile_statement **statement) {
    tlmi_arm arm;
    bool accepted = tlmi_tile_accepts(request, &arm) == TLM_OK;
    if (!accepted)
        TRY(check_fallback(request));
    tlmi_text text = {0};
    tlmi_printer self = {request,
                         accepted ? &arm : NULL,
                         request->tile.prefix,
                         &text,
                         {.size = sizeof self.facts,
                          .note = accepted ? arm.public.note : "",
                          .accepted = accepted,
                          .accumulator = request->accumulator,
                          .wave = tlmi_usual_wave(&request->setting.target)}};
    for (int i = 0; i < 3; i++)
        self.facts.alignment =
            (int32_t)max64(self.facts.alignment, tlmi_bytes(request->operand[i].type));
    if (accepted && request->setting.dialect != TLM_DIALECT_METAL)
        self.facts.alignment = 16;
    size_t start[PARTS];
    char *bytes;
    tlmi_append(&text, &self.facts, sizeof self.facts);
    print_parts(&self, start);
    TRY(tlmi_text_finish(&text, &bytes));
    self.facts.reason = bytes + start[REASON];
    self.facts.prelude = bytes + start[PRELUDE];
    self.facts.source = bytes + start[SOURCE];
    self.facts.closing = bytes + start[CLOSING];
    self.facts.instruction = bytes + start[INSTRUCTION];
    *statement = memcpy(bytes, &self.facts, sizeof self.facts);
    return TLM_OK;
}
