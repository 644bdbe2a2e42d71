/* The sites, for any kind of statement. */
#include <stdlib.h>
#include <string.h>

#include "tile/tile.h"

enum { REASON, PRELUDE, SOURCE, CLOSING, INSTRUCTION, ROWS_TYPE, PARTS };

static const tlmi_sites *sites_of(const tlmi_printer *self) {
    return !self->arm                                ? &tlmi_scalar_sites
           : tlmi_is_opaque(&self->request->setting) ? &tlmi_opaque_sites
                                                     : &tlmi_native_sites;
}

static void bind(tlmi_printer *self, tlm_operand matrix) {
    tlmi_bind_extents(self, matrix);
    if (self->request->operand[matrix].place != TLM_PLACE_FRAGMENTS)
        sites_of(self)->bind(self, matrix);
}

static void open_scope(tlmi_printer *self) {
    const tlm_tile *tile = &self->request->tile;
    tlmi_line(self, "{");
    if (*self->facts->note)
        tlmi_line(self, "    // Note: %s.", self->facts->note);
    tlmi_line(self, "    enum { @layout = %d, @m = %d, @n = %d };", self->layout, tile->m, tile->n);
    tlmi_line(self, "    const int @lane = %s;\n    (void)@lane;", tile->lane);
    bind(self, TLM_OPERAND_D);
    sites_of(self)->declare(self);
    if (!tile->starts_at_zero)
        sites_of(self)->move(self, false);
}

static void close_scope(tlmi_printer *self) {
    if (!self->request->tile.skips_store)
        sites_of(self)->move(self, true);
    tlmi_line(self, "}");
}

/* Sites are rendered apart, so only the compiler sees whether they agree. */
static void require_scope(tlmi_printer *self, const char *prefix, int n) {
    tlmi_line(
        self,
        "    static_assert(%slayout == %d && %sm == %d && %sn == %d, \"the scope %s has another "
        "shape, accumulator or fragment than this site: name one instruction for both\");",
        prefix, self->layout, prefix, self->request->tile.m, prefix, n, prefix);
}

static bool feeds_in_registers(const tlmi_request *request, const tlmi_arm *arm) {
    const tlm_tile_operand *a = &request->operand[TLM_OPERAND_A];
    return arm && !tlmi_is_opaque(&request->setting) && !tlmi_is_masked(a) &&
           !tlmi_is_scaled(request) && (arm->public.operand_a == a->type || a->type == TLM_F32) &&
           tlmi_feeding_of(arm) != FEEDS_NOT;
}

/* The first part of the scratch, through which opaque fragments pass. */
static int staging_bytes(const tlmi_printer *self) {
    return sites_of(self) == &tlmi_opaque_sites
               ? self->arm->public.m * self->arm->public.n * (int)sizeof(float)
               : 0;
}

/* Sums that cannot feed a product in registers are stored as A, in the rest of the scratch.
 * The result is the request with that A, whose pointer is `text`. */
static tlmi_request through_scratch(const tlmi_printer *self, tlmi_text *text) {
    tlmi_request stored = *self->request;
    tlm_tile_operand *a = &stored.operand[TLM_OPERAND_A];
    tlmi_print(text, "(%schar *)(%s) + %d", tlmi_spell_place(self, TLM_PLACE_SHARED),
               stored.tile.scratch, staging_bytes(self));
    *a = (tlm_tile_operand){.pointer = text->failed ? "" : text->bytes,
                            .offset = "0",
                            .type = a->type,
                            .place = TLM_PLACE_SHARED,
                            .leading_dimension =
                                (int32_t)round_up(stored.tile.k, 16 / tlmi_bytes(a->type)),
                            .rows = a->rows,
                            .columns = a->columns};
    self->out->failed |= text->failed;
    return stored;
}

static void store_as_a(tlmi_printer *self, const char *prefix) {
    const tlm_tile_operand *a = &self->request->operand[TLM_OPERAND_A];
    tlmi_request source = *self->request;
    tlmi_printer of_source = *self;
    of_source.request = &source;
    source.tile.prefix = prefix;
    source.tile.n = source.tile.k;
    source.operand[TLM_OPERAND_D] = *a;
    source.operand[TLM_OPERAND_D].rows = source.operand[TLM_OPERAND_D].columns = NULL;
    tlmi_need_scratch(self, staging_bytes(self) +
                                source.tile.m * a->leading_dimension * tlmi_bytes(a->type));
    tlmi_line(self, "    {");
    bind(&of_source, TLM_OPERAND_D);
    sites_of(self)->move(&of_source, true);
    tlmi_line(self, "    }");
    tlmi_wave_barrier(self);
}

/* `spilt` is the prefix of the scope whose sums are A, if they go through scratch memory. */
static void update(tlmi_printer *self, const char *spilt) {
    const tlmi_request *request = self->request;
    if (spilt || tlmi_is_fed(request))
        require_scope(self, spilt ? spilt : request->operand[TLM_OPERAND_A].pointer,
                      request->tile.k);
    if (spilt)
        store_as_a(self, spilt);
    bind(self, TLM_OPERAND_A);
    bind(self, TLM_OPERAND_B);
    sites_of(self)->update(self);
    if (spilt)
        tlmi_wave_barrier(self);
}

static void print_inner_site(tlmi_printer *self, const char *spilt) {
    const tlm_tile *tile = &self->request->tile;
    tlmi_line(self, "{");
    if (tile->site != TLM_SITE_STATEMENT)
        require_scope(self, tile->prefix, tile->n);
    if (tile->site <= TLM_SITE_UPDATE) {
        update(self, spilt);
    } else if (tile->site == TLM_SITE_MAP) {
        sites_of(self)->map(self);
    } else {
        tlmi_line(self, "    const tlm::%s @join = {};\n    (void)(%s)[tlm::Own<%d, %d>()];",
                  tile->site == TLM_SITE_ROW_SUM ? "Sum" : "Maximum", tile->expression,
                  self->layout, self->facts->own_rows);
        sites_of(self)->reduce(self);
    }
    tlmi_line(self, "}");
}

static void print_prelude(tlmi_printer *self) {
    tlmi_print(self->out, "%s%s%s",
               self->request->setting.dialect == TLM_DIALECT_METAL ? "#include <metal_stdlib>\n"
                                                                   : "",
               tlmi_file_text("codes.hpp"), tlmi_file_text("tile_values.hpp"));
    sites_of(self)->prelude(self);
}

static void print_parts(tlmi_printer *self, const char *spilt, size_t start[PARTS]) {
    tlm_site site = self->request->tile.site;
    for (int part = REASON; part < PARTS; part++) {
        start[part] = self->out->length;
        if (part == REASON && !self->arm)
            tlmi_print(self->out, "%s", tlm_error_message());
        if (part == PRELUDE)
            print_prelude(self);
        if (part == SOURCE && site <= TLM_SITE_SCOPE)
            open_scope(self);
        if (part == SOURCE && site != TLM_SITE_SCOPE)
            print_inner_site(self, spilt);
        if ((part == SOURCE && site == TLM_SITE_STATEMENT) ||
            (part == CLOSING && site == TLM_SITE_SCOPE))
            close_scope(self);
        if (part == INSTRUCTION && self->arm)
            tlmi_print(self->out, "%s", self->arm->public.instruction);
        if (part == ROWS_TYPE)
            tlmi_print(self->out, "tlm::Rows<%s, %d, %d>", tlmi_spell_value(self->request),
                       self->layout, self->facts->own_rows);
        tlmi_append(self->out, "", 1);
    }
}

/* What the fallback cannot do either. The message already says why the tile was declined. */
static tlm_status check_fallback(const tlmi_request *request) {
    const tlmi_setting *setting = &request->setting;
    if (setting->policy.require_matrix_unit)
        return FAIL(TLM_REFUSED, "%s; require_matrix_unit forbids the scalar fallback",
                    tlm_error_message());
    if (setting->dialect == TLM_DIALECT_METAL && request->accumulator == TLM_F64)
        return FAIL(TLM_REFUSED, "Metal has no f64, so there is no scalar fallback either");
    if (setting->dialect == TLM_DIALECT_METAL && request->accumulator != TLM_I32 &&
        setting->policy.keep_subnormals == TLM_ON)
        return FAIL(TLM_REFUSED,
                    "Metal may flush subnormals in scalar code too, and keep_subnormals is on");
    return TLM_OK;
}

static tlm_tile_statement first_facts(const tlmi_request *request, const tlmi_arm *arm) {
    tlm_tile_statement facts = {.size = sizeof facts,
                                .note = arm ? arm->public.note : "",
                                .accepted = arm != NULL,
                                .accumulator = request->accumulator,
                                .wave = request->tile.wave,
                                .own_rows = request->tile.m};
    for (int i = 0; i < 3; i++)
        facts.alignment = (int32_t)max64(facts.alignment, tlmi_bytes(request->operand[i].type));
    if (!arm)
        return facts;
    if (request->setting.dialect != TLM_DIALECT_METAL)
        facts.alignment = 16;
    facts.fragment_m = arm->public.m;
    facts.fragment_n = arm->public.n;
    facts.fragment_k = arm->public.k;
    if (!tlmi_is_opaque(&request->setting)) {
        tlmi_layout d = tlmi_arm_layout(arm, TLM_OPERAND_D);
        facts.own_rows /= tlmi_spread(&d, AXIS_ROW, true);
    }
    return facts;
}

static int layout_of(const tlmi_request *request, const tlmi_arm *arm) {
    if (arm)
        return tlmi_sums_layout(arm) * (tlmi_is_opaque(&request->setting) ? -1 : 1);
    return (request->operand[TLM_OPERAND_D].place == TLM_PLACE_PRIVATE) * 200 +
           tlmi_sums_long(request) * 100 + (int)request->accumulator;
}

/* One allocation: the struct, and then its texts. */
tlm_status tlmi_tile_render(const tlmi_request *request, tlm_tile_statement **statement) {
    tlmi_arm found;
    const tlmi_arm *arm = tlmi_tile_accepts(request, &found) == TLM_OK ? &found : NULL;
    if (!arm)
        TRY(check_fallback(request));
    tlmi_text text = {0}, scratch = {0};
    tlm_tile_statement facts = first_facts(request, arm);
    tlmi_printer self = {request, arm, &text, &facts, layout_of(request, arm)};
    const char *spilt = tlmi_is_fed(request) && !feeds_in_registers(request, arm)
                            ? request->operand[TLM_OPERAND_A].pointer
                            : NULL;
    const tlmi_request served = spilt ? through_scratch(&self, &scratch) : *request;
    self.request = &served;
    size_t start[PARTS];
    char *bytes;
    tlmi_append(&text, &facts, sizeof facts);
    print_parts(&self, spilt, start);
    free(scratch.bytes);
    TRY(tlmi_text_finish(&text, &bytes));
    facts.uses_ldmatrix = facts.ldmatrix_a || facts.ldmatrix_b;
    facts.reason = bytes + start[REASON];
    facts.prelude = bytes + start[PRELUDE];
    facts.source = bytes + start[SOURCE];
    facts.closing = bytes + start[CLOSING];
    facts.instruction = bytes + start[INSTRUCTION];
    facts.rows_type = bytes + start[ROWS_TYPE];
    *statement = memcpy(bytes, &facts, sizeof facts);
    return TLM_OK;
}
