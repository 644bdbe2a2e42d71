/* rocWMMA and Metal. Nothing says where their fragments hold an element, so whatever converts,
 * masks, maps or reduces one goes through scratch memory, a fragment at a time and row by row. */
#include <stdio.h>

#include "tile/tile.h"

static bool is_metal(const tlmi_printer *self) {
    return self->request->setting.dialect == TLM_DIALECT_METAL;
}

static const char *spell(const tlmi_printer *self, tlm_type type) {
    if (type == TLM_F32)
        return "float";
    if (is_metal(self))
        return type == TLM_F16 ? "half" : "bfloat";
    return type == TLM_F16 ? "rocwmma::float16_t" : "rocwmma::bfloat16_t";
}

static void prelude(tlmi_printer *self) {
    if (!is_metal(self))
        tlmi_print(self->out, "#include <rocwmma/rocwmma.hpp>\n");
}

static tlm_type held_type(const tlmi_printer *self, tlm_operand matrix) {
    return matrix == TLM_OPERAND_D ? self->request->accumulator
                                   : self->request->operand[matrix].type;
}

static bool is_staged(const tlmi_printer *self, tlm_operand matrix) {
    const tlm_tile_operand *operand = &self->request->operand[matrix];
    return tlmi_is_masked(operand) || operand->type != held_type(self, matrix);
}

/* Declares "@<x>_scratch" for the library, and "@<x>_staged" for the lanes. */
static void bind_scratch(tlmi_printer *self, tlm_operand matrix) {
    const char *shared = tlmi_spell_place(self, TLM_PLACE_SHARED), letter = tlmi_letter(matrix);
    const tlm_type type = held_type(self, matrix);
    tlmi_need_scratch(self, self->arm->public.m * self->arm->public.n * (int)sizeof(float));
    tlmi_line(self,
              "    const auto @%c_scratch = (%s%s *)(%s);\n"
              "    const auto @%c_staged = (%stlm::Run<%s, 1> *)@%c_scratch;",
              letter, shared, spell(self, type), self->request->tile.scratch, letter, shared,
              tlmi_spell_code(type), letter);
}

static void bind(tlmi_printer *self, tlm_operand matrix) {
    const tlm_tile_operand *operand = &self->request->operand[matrix];
    const char *space = tlmi_spell_place(self, operand->place), letter = tlmi_letter(matrix);
    const char *constant = matrix == TLM_OPERAND_D ? "" : "const ";
    tlmi_line(self, "    const auto @%c_pointer = (%s%s%s *)(%s) + (%s);", letter, constant, space,
              spell(self, operand->type), operand->pointer, operand->offset);
    if (!is_staged(self, matrix))
        return;
    bind_scratch(self, matrix);
    tlmi_line(self, "    const auto @%c_codes = (%s%stlm::Run<%s, 1> *)@%c_pointer;", letter,
              constant, space, tlmi_spell_code(operand->type), letter);
}

/* A fragment, and the expressions for its first row and column. */
typedef struct {
    tlm_operand matrix;
    char name[2 * SPELLING_BYTES];
    const char *row, *column;
} fragment;

/* Between the fragment and memory, or the scratch. */
static void transfer(tlmi_printer *self, const fragment *of, bool stores, bool with_scratch) {
    const char *prefix = self->request->tile.prefix, letter = tlmi_letter(of->matrix);
    const bool transposed = !with_scratch && self->request->operand[of->matrix].transposed;
    char address[4 * SPELLING_BYTES], pitch[SPELLING_BYTES];
    if (with_scratch) {
        snprintf(pitch, sizeof pitch, "%d", self->arm->public.m);
        snprintf(address, sizeof address, "%s%c_scratch", prefix, letter);
    } else {
        snprintf(pitch, sizeof pitch, "%s%c_pitch", prefix, letter);
        snprintf(address, sizeof address, "%s%c_pointer + %s * %s + %s", prefix, letter,
                 transposed ? of->column : of->row, pitch, transposed ? of->row : of->column);
    }
    if (is_metal(self))
        tlmi_line(self, "    metal::simdgroup_%s(%s, %s, %s, ulong2(0, 0), %s);",
                  stores ? "store" : "load", of->name, address, pitch,
                  transposed ? "true" : "false");
    else
        tlmi_line(self, "    rocwmma::%s_matrix_sync(%s, %s, %s%s);", stores ? "store" : "load",
                  stores ? address : of->name, stores ? of->name : address, pitch,
                  of->matrix != TLM_OPERAND_D ? ""
                  : transposed                ? ", rocwmma::mem_col_major"
                                              : ", rocwmma::mem_row_major");
}

/* Opens a loop over the scratch's elements, which the lanes share or each run whole. */
static void open_staged(tlmi_printer *self, const fragment *of, bool shared) {
    const int side = self->arm->public.m;
    if (shared)
        tlmi_line(self, "        for (int @at = @lane; @at < %d; @at += %d) {", side * side,
                  self->facts->wave);
    else
        tlmi_line(self, "        for (int @at = 0; @at < %d; @at++) {", side * side);
    tlmi_line(self, "            const int @row = %s + @at / %d, @column = %s + @at %% %d;",
              of->row, side, of->column, side);
}

/* Between the scratch and memory. */
static void copy(tlmi_printer *self, const fragment *of, bool stores) {
    const tlm_tile_operand *operand = &self->request->operand[of->matrix];
    const tlm_type held = held_type(self, of->matrix);
    const char x = tlmi_letter(of->matrix);
    char text[SPELLING_BYTES];
    open_staged(self, of, true);
    tlmi_line(self,
              "            const bool @exists = @row < @%c_rows && @column < @%c_columns;\n"
              "            const long @place = @%s * @%c_pitch + @%s;",
              x, x, operand->transposed ? "column" : "row", x,
              operand->transposed ? "row" : "column");
    if (stores)
        tlmi_line(self,
                  "            if (@exists)\n"
                  "                @%c_codes[@place].codes[0] = %s()(@%c_staged[@at].codes[0]);",
                  x,
                  tlmi_spell_conversion(held, operand->type, self->request->setting.policy.saturate,
                                        text),
                  x);
    else
        tlmi_line(self,
                  "            @%c_staged[@at].codes[0] = @exists ? "
                  "%s()(@%c_codes[@place].codes[0]) : 0;",
                  x, tlmi_spell_conversion(operand->type, held, false, text), x);
    tlmi_line(self, "        }");
}

static void move_fragment(tlmi_printer *self, const fragment *of, bool stores) {
    if (!is_staged(self, of->matrix)) {
        transfer(self, of, stores, false);
        return;
    }
    for (int turn = 0; turn < 2; turn++) {
        if (turn == stores)
            copy(self, of, stores);
        else
            transfer(self, of, stores, true);
        tlmi_wave_barrier(self);
    }
}

/* Opens a loop over the fragments of sums. `origin` keeps the result's expressions. */
static fragment open_sums(tlmi_printer *self, char origin[2][SPELLING_BYTES]) {
    const char *prefix = self->request->tile.prefix;
    fragment sums = {TLM_OPERAND_D, "", origin[0], origin[1]};
    snprintf(sums.name, sizeof sums.name, "%sd[%si][%sj]", prefix, prefix, prefix);
    for (int axis = 0; axis < 2; axis++) {
        snprintf(origin[axis], SPELLING_BYTES, "%s%c * %d", prefix, 'i' + axis,
                 self->arm->public.m);
        tlmi_line(self, "#pragma unroll\n    for (int @%c = 0; @%c < %d; @%c++)%s", 'i' + axis,
                  'i' + axis, tlmi_fragments(self, axis), 'i' + axis, axis ? " {" : "");
    }
    return sums;
}

static void declare(tlmi_printer *self) {
    const char *type = spell(self, self->request->accumulator);
    char origin[2][SPELLING_BYTES];
    if (is_metal(self))
        tlmi_line(self, "    metal::simdgroup_matrix<%s, 8, 8> @d[%d][%d];", type,
                  tlmi_fragments(self, 0), tlmi_fragments(self, 1));
    else
        tlmi_line(self, "    rocwmma::fragment<rocwmma::accumulator, 16, 16, 16, %s> @d[%d][%d];",
                  type, tlmi_fragments(self, 0), tlmi_fragments(self, 1));
    if (!self->request->tile.starts_at_zero)
        return;
    open_sums(self, origin);
    if (is_metal(self))
        tlmi_line(self,
                  "        @d[@i][@j] = metal::make_filled_simdgroup_matrix<%s, 8, 8>((%s)0.0f);",
                  type, type);
    else
        tlmi_line(self, "        rocwmma::fill_fragment(@d[@i][@j], (%s)0.0f);", type);
    tlmi_line(self, "    }");
}

static void move(tlmi_printer *self, bool stores) {
    char origin[2][SPELLING_BYTES];
    const fragment sums = open_sums(self, origin);
    move_fragment(self, &sums, stores);
    tlmi_line(self, "    }");
}

static void load(tlmi_printer *self, tlm_operand matrix, int index, int step, const char *k) {
    const tlm_tile_operand *operand = &self->request->operand[matrix];
    const bool is_a = matrix == TLM_OPERAND_A;
    char line[16];
    fragment loaded = {matrix, "", is_a ? line : k, is_a ? k : line};
    (void)step;
    snprintf(line, sizeof line, "%d", index * self->arm->public.m);
    snprintf(loaded.name, sizeof loaded.name, "%s%c%d", self->request->tile.prefix,
             tlmi_letter(matrix), index);
    if (is_metal(self))
        tlmi_line(self, "    metal::simdgroup_matrix<%s, 8, 8> %s;", spell(self, operand->type),
                  loaded.name);
    else
        tlmi_line(
            self,
            "    rocwmma::fragment<rocwmma::matrix_%c, 16, 16, 16, %s, rocwmma::%s_major> %s;",
            tlmi_letter(matrix), spell(self, operand->type),
            operand->transposed && !is_staged(self, matrix) ? "col" : "row", loaded.name);
    move_fragment(self, &loaded, false);
}

static void multiply(tlmi_printer *self, int i, int j) {
    tlmi_line(self, "    %s(@d[%d][%d], @a%d, @b%d, @d[%d][%d]);",
              is_metal(self) ? "metal::simdgroup_multiply_accumulate" : "rocwmma::mma_sync", i, j,
              i, j, i, j);
}

static void update(tlmi_printer *self) {
    tlmi_print_steps(self, &(tlmi_step_parts){load, multiply}, self->request->tile.rolled);
}

/* A map shares the elements among the lanes. In a reduction each lane takes them all. */
static void visit_sums(tlmi_printer *self) {
    const tlmi_request *request = self->request;
    const char *expression = request->tile.expression;
    const bool maps = request->tile.site == TLM_SITE_MAP;
    char origin[2][SPELLING_BYTES], text[SPELLING_BYTES];
    const char *codec = tlmi_spell_codec(request->accumulator, false, text);
    bind_scratch(self, TLM_OPERAND_D);
    const fragment sums = open_sums(self, origin);
    transfer(self, &sums, true, true);
    tlmi_wave_barrier(self);
    open_staged(self, &sums, maps);
    tlmi_open_element(self, "@row");
    tlmi_line(self, "                const float @value = %s::decode(@d_staged[@at].codes[0]);",
              codec);
    if (maps)
        tlmi_line(self,
                  "                (void)@value;\n"
                  "                @d_staged[@at].codes[0] = %s::encode((%s));",
                  codec, expression);
    else
        tlmi_line(self, "                (%s).values[@row] = @join((%s)[@own], @value);",
                  expression, expression);
    tlmi_line(self, "            }\n        }");
    tlmi_wave_barrier(self);
    if (maps) {
        transfer(self, &sums, false, true);
        tlmi_wave_barrier(self);
    }
    tlmi_line(self, "    }");
}

const tlmi_sites tlmi_opaque_sites = {prelude, bind, declare, move, update, visit_sums, visit_sums};
