/* HIP builtins and CUDA's mma.sync. The catalogue's layouts place every element, so sums convert,
 * map and reduce in registers. */
#include <stdio.h>

#include "tile/tile.h"

static tlm_type operand_type(const tlmi_printer *self, tlm_operand matrix) {
    return matrix == TLM_OPERAND_A ? self->arm->public.operand_a : self->arm->public.operand_b;
}

static bool is_reordered(const tlmi_printer *self) {
    return tlmi_is_fed(self->request) && tlmi_feeding_of(self->arm) == FEEDS_REORDERED;
}

/* ldmatrix moves whole lines of 16 bytes as they are, and can turn only 16-bit elements. */
static bool uses_ldmatrix(const tlmi_printer *self, tlm_operand matrix) {
    const tlm_tile_operand *operand = &self->request->operand[matrix];
    const tlmi_instruction *instruction = self->arm->use.instruction;
    int bits = tlmi_width(operand->type);
    bool along_k = (operand->transposed != 0) == (matrix == TLM_OPERAND_B);
    return operand->place == TLM_PLACE_SHARED && instruction->form == FORM_MMA &&
           instruction->blocks == 1 && !tlmi_is_masked(operand) && !is_reordered(self) &&
           (operand->type == operand_type(self, matrix) || bits == 32) &&
           bits == tlmi_width(operand_type(self, matrix)) &&
           (bits == 16 || (along_k && (bits == 8 || bits == 32)));
}

static bool instruction_scales(const tlmi_printer *self) {
    return self->arm->use.instruction->flags & SCALED;
}

static void prelude(tlmi_printer *self) {
    tlmi_print(self->out, "%s", tlmi_file_text("fragments.hpp"));
    if (uses_ldmatrix(self, TLM_OPERAND_A) || uses_ldmatrix(self, TLM_OPERAND_B))
        tlmi_print(self->out, "%s", tlmi_file_text("ldmatrix.hpp"));
    if (instruction_scales(self))
        tlmi_print(self->out, "%s", tlmi_file_text("instruction_scales.hpp"));
    if (self->request->tile.site > TLM_SITE_MAP)
        tlmi_print(self->out, "%s", tlmi_file_text("tile_rows.hpp"));
    tlmi_print_arm(self->arm, self->out);
}

static void bind(tlmi_printer *self, tlm_operand matrix) {
    const tlm_tile_operand *operand = &self->request->operand[matrix];
    const char letter = tlmi_letter(matrix);
    tlmi_line(self,
              "    const tlm::Matrix<%s, %d, %d, %d, %d> @%c_matrix = {(%s), (int)(%s), @%c_pitch, "
              "@%c_rows, @%c_columns};",
              tlmi_spell_code(operand->type),
              operand->leading_expression ? 0 : operand->leading_dimension,
              operand->transposed != 0, operand->swizzled, tlmi_is_masked(operand), letter,
              operand->pointer, operand->offset, letter, letter, letter);
}

static void name_unit(tlmi_printer *self) {
    char name[IDENTIFIER_BYTES];
    tlmi_arm_name(self->arm, name);
    tlmi_line(self, "    namespace @unit = %s;", name);
}

static void declare(tlmi_printer *self) {
    name_unit(self);
    tlmi_line(self, "    typedef @unit::D @fragment;\n    @fragment @d[%d][%d] = {};",
              tlmi_fragments(self, 0), tlmi_fragments(self, 1));
}

static void move(tlmi_printer *self, bool stores) {
    const tlmi_request *request = self->request;
    const tlm_tile_arm *arm = &self->arm->public;
    const tlm_type d = request->operand[TLM_OPERAND_D].type;
    char text[SPELLING_BYTES];
    const char *convert =
        stores ? tlmi_spell_conversion(arm->accumulator, d, request->setting.policy.saturate, text)
               : tlmi_spell_conversion(d, arm->accumulator, false, text);
    for (int i = 0; i < tlmi_fragments(self, 0); i++)
        for (int j = 0; j < tlmi_fragments(self, 1); j++)
            if (stores)
                tlmi_line(self, "    tlm::store<%s>(@d[%d][%d], @d_matrix, %d, %d, @lane);",
                          convert, i, j, i * arm->m, j * arm->n);
            else
                tlmi_line(self,
                          "    @d[%d][%d] = tlm::load<@fragment, %s>(@d_matrix, %d, %d, @lane);", i,
                          j, convert, i * arm->m, j * arm->n);
}

/* Whether segments of K are summed from zero, and then join the scope's sums. */
static bool has_segments(const tlmi_printer *self) {
    return self->arm->promotion || (tlmi_is_scaled(self->request) && !instruction_scales(self));
}

/* How many values of each of its rows of A a lane has supplied before a step. */
static int supplied_before(const tlmi_printer *self, int step) {
    tlmi_layout a = tlmi_arm_layout(self->arm, TLM_OPERAND_A);
    return step * tlmi_spread(&a, AXIS_COLUMN, false);
}

static void load(tlmi_printer *self, tlm_operand matrix, int index, int step, const char *k) {
    const tlmi_request *request = self->request;
    const tlm_tile_arm *arm = &self->arm->public;
    const bool is_a = matrix == TLM_OPERAND_A, is_fed = is_a && tlmi_is_fed(request);
    const int lower = 'a' + (int)matrix, upper = 'A' + (int)matrix;
    const char *declared = instruction_scales(self) ? "auto" : "const auto";
    char text[SPELLING_BYTES], line[16];
    snprintf(line, sizeof line, "%d", index * (is_a ? arm->m : arm->n));
    const char *convert = tlmi_spell_conversion(
        is_fed ? arm->accumulator : request->operand[matrix].type, operand_type(self, matrix),
        is_fed && request->setting.policy.saturate, text);
    if (is_fed)
        tlmi_line(self, "            %s @a%d = tlm::feed<@unit::A, %s>(%sd[%d], %d);", declared,
                  index, convert, request->operand[matrix].pointer, index,
                  supplied_before(self, step));
    else if (is_reordered(self))
        tlmi_line(self,
                  "            %s @b%d = tlm::load<tlm::Reordered<@unit::B, @unit::D, %d>, "
                  "%s>(@b_matrix, 0, %s, @lane);",
                  declared, index, supplied_before(self, step), convert, line);
    else
        tlmi_line(self,
                  "            %s @%c%d = tlm::load%s<@unit::%c, %s>(@%c_matrix, %s, %s, @lane);",
                  declared, lower, index, uses_ldmatrix(self, matrix) ? "_matrix" : "", upper,
                  convert, lower, is_a ? line : k, is_a ? k : line);
    if (instruction_scales(self))
        tlmi_line(self,
                  "            const auto @%c%d_scales = tlm::load_scales<%d>(@%c%d, @%c_scales, "
                  "%s, %s, @lane);",
                  lower, index, !is_a, lower, index, lower, line, k);
}

static void multiply(tlmi_printer *self, int i, int j) {
    if (instruction_scales(self))
        tlmi_line(self,
                  "            @unit::multiply_accumulate(@d[%d][%d], @a%d, @b%d, @a%d_scales, "
                  "@b%d_scales);",
                  i, j, i, j, i, j);
    else
        tlmi_line(self, "            @unit::multiply_accumulate(@%s[%d][%d], @a%d, @b%d);",
                  has_segments(self) ? "sums" : "d", i, j, i, j);
}

static bool ends_segment(const tlmi_printer *self, int end) {
    const int lengths[] = {self->request->scale[0].block, self->request->scale[1].block,
                           self->arm->promotion, self->request->tile.k};
    for (int i = 0; i < COUNT_OF(lengths); i++)
        if (lengths[i] && end % lengths[i] == 0)
            return true;
    return false;
}

static void join(tlmi_printer *self, int step, const char *k) {
    const tlm_tile_arm *arm = &self->arm->public;
    if (!has_segments(self) || (step >= 0 && !ends_segment(self, (step + 1) * arm->k)))
        return;
    /* Scales are read at the segment's start, since its last step may lie beyond a masked edge. */
    tlmi_line(self, "            const int @end = %s + %d;", k, arm->k);
    tlmi_print_segment_end(self, self->arm->promotion);
    for (int i = 0; i < tlmi_fragments(self, 0); i++)
        for (int j = 0; j < tlmi_fragments(self, 1); j++)
            tlmi_line(
                self,
                "                tlm::join(@d[%d][%d], @sums[%d][%d], @a_scales, @b_scales, %d, "
                "%d, @start, @lane);",
                i, j, i, j, i * arm->m, j * arm->n);
    tlmi_line(self, "                @start = @end;\n            }");
}

/* It names its own instruction, which need not be its scope's. Registers have no index at run time,
 * so sums feed an unrolled product. */
static void update(tlmi_printer *self) {
    name_unit(self);
    if (has_segments(self) || instruction_scales(self))
        tlmi_bind_scales(self);
    if (has_segments(self))
        tlmi_line(self, "        decltype(@d) @sums = {};\n        int @start = 0;");
    self->facts->ldmatrix_a = uses_ldmatrix(self, TLM_OPERAND_A);
    self->facts->ldmatrix_b = uses_ldmatrix(self, TLM_OPERAND_B);
    tlmi_print_steps(self, &(tlmi_step_parts){load, multiply, join},
                     self->request->tile.rolled && !tlmi_is_fed(self->request));
}

/* Opens two blocks, and declares the element's "@value". */
static void open_sums(tlmi_printer *self) {
    const tlm_tile_arm *arm = &self->arm->public;
    char codec[SPELLING_BYTES];
    tlmi_line(
        self,
        "#pragma unroll\n"
        "        for (int @j = 0; @j < %d; @j++)\n"
        "#pragma unroll\n"
        "        for (int @across = 0; @across < @fragment::ACROSS; @across++) {\n"
        "            const int @slot = @fragment::slot_of(@index %% @fragment::OWN, @across);\n"
        "            const int @row = @i * %d + @fragment::row(@lane, @slot);\n"
        "            const int @column = @j * %d + @fragment::column(@lane, @slot);",
        tlmi_fragments(self, 1), arm->m, arm->n);
    tlmi_open_element(self, "@index");
    tlmi_line(self, "                const %s @value = %s::decode(tlm::get(@d[@i][@j], @slot));",
              tlmi_spell_value(self->request), tlmi_spell_codec(arm->accumulator, false, codec));
}

static void open_rows(tlmi_printer *self) {
    tlmi_line(self,
              "#pragma unroll\n"
              "    for (int @index = 0; @index < %d; @index++) {\n"
              "        const int @i = @index / @fragment::OWN;",
              self->facts->own_rows);
}

static void map(tlmi_printer *self) {
    char codec[SPELLING_BYTES];
    open_rows(self);
    open_sums(self);
    tlmi_line(self,
              "                (void)@value;\n"
              "                tlm::set(@d[@i][@j], @slot, %s::encode((%s)));\n"
              "            }\n        }\n    }",
              tlmi_spell_codec(self->request->accumulator, false, codec),
              self->request->tile.expression);
}

static void reduce(tlmi_printer *self) {
    const char *rows = self->request->tile.expression;
    open_rows(self);
    tlmi_line(self, "        auto @part = @join.start((%s).values[@index]);", rows);
    open_sums(self);
    tlmi_line(self,
              "                @part = @join(@part, @value);\n            }\n        }\n"
              "        (%s).values[@index] =\n"
              "            @join((%s).values[@index], tlm::across_lanes<@fragment>(@part, @join, "
              "@lane));\n"
              "    }",
              rows, rows);
}

const tlmi_sites tlmi_native_sites = {prelude, bind, declare, move, update, map, reduce};
