/* rocWMMA and Metal. Nothing says that their fragments of two types share a layout, so a D that is
 * narrower than the accumulator converts on its way through scratch memory. */
#include <inttypes.h>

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

static void bind(tlmi_printer *self, tlm_operand matrix) {
    const tlm_tile_operand *operand = &self->request->operand[matrix];
    const char *space = tlmi_spell_place(self, operand->place);
    tlmi_line(self, "%sconst auto @%c_pointer = (%s%s%s *)(%s) + (%s);",
              matrix == TLM_OPERAND_D ? "    " : "        ", tlmi_letter(matrix),
              matrix == TLM_OPERAND_D ? "" : "const ", space, spell(self, operand->type),
              operand->pointer, operand->offset);
}

static int64_t offset_of(const tlm_tile_operand *operand, int64_t row, int64_t column) {
    return operand->transposed ? column * operand->leading_dimension + row
                               : row * operand->leading_dimension + column;
}

static void declare_d(tlmi_printer *self, int rows, int columns) {
    const tlm_tile_arm *arm = &self->arm->public;
    if (is_metal(self))
        tlmi_line(self, "    metal::simdgroup_matrix<%s, 8, 8> @d[%d][%d];",
                  spell(self, arm->accumulator), rows, columns);
    else
        tlmi_line(self, "    rocwmma::fragment<rocwmma::accumulator, 16, 16, 16, %s> @d[%d][%d];",
                  spell(self, arm->accumulator), rows, columns);
    if (arm->d == arm->accumulator)
        return;
    self->facts.scratch_bytes = arm->m * arm->n * (int32_t)sizeof(float);
    tlmi_line(self, "    const auto @scratch = (%sfloat *)(%s);",
              tlmi_spell_place(self, TLM_PLACE_SHARED), self->request->tile.scratch);
    tlmi_line(self,
              "    typedef unsigned short TLM_MAY_ALIAS @code;\n    const auto @codes = (%s@code "
              "*)@d_pointer;",
              tlmi_spell_place(self, self->request->operand[TLM_OPERAND_D].place));
}

static void wave_barrier(tlmi_printer *self) {
    self->facts.wave_barriers++;
    if (is_metal(self))
        tlmi_line(self, "    metal::simdgroup_barrier(metal::mem_flags::mem_threadgroup);");
    else
        tlmi_line(self, "    __builtin_amdgcn_fence(__ATOMIC_RELEASE, \"workgroup\"); "
                        "__builtin_amdgcn_wave_barrier();\n"
                        "    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, \"workgroup\");");
}

static void transfer(tlmi_printer *self, int i, int j, bool stores, const char *pointer,
                     int64_t offset, int pitch, bool transposed) {
    if (is_metal(self))
        tlmi_line(
            self, "    metal::simdgroup_%s(@d[%d][%d], @%s + %" PRId64 ", %d, ulong2(0, 0), %s);",
            stores ? "store" : "load", i, j, pointer, offset, pitch, transposed ? "true" : "false");
    else if (stores)
        tlmi_line(self,
                  "    rocwmma::store_matrix_sync(@%s + %" PRId64
                  ", @d[%d][%d], %d, rocwmma::mem_%s_major);",
                  pointer, offset, i, j, pitch, transposed ? "col" : "row");
    else
        tlmi_line(self,
                  "    rocwmma::load_matrix_sync(@d[%d][%d], @%s + %" PRId64
                  ", %d, rocwmma::mem_%s_major);",
                  i, j, pointer, offset, pitch, transposed ? "col" : "row");
}

/* The scratch holds the fragment as D does, by rows or by columns. */
static void convert(tlmi_printer *self, bool stores, int64_t offset) {
    const tlm_tile_arm *arm = &self->arm->public;
    int pitch = self->request->operand[TLM_OPERAND_D].leading_dimension;
    char format[SPELLING_BYTES];
    tlmi_spell_format(arm->d, format);
    tlmi_line(self, "    for (int @at = @lane; @at < %d; @at += %d)", arm->m * arm->n,
              self->facts.wave);
    if (stores)
        tlmi_line(self,
                  "        @codes[%" PRId64
                  " + @at / %d * %dL + @at %% %d] = %s::encode(@scratch[@at], %s);",
                  offset, arm->m, pitch, arm->m, format,
                  self->request->setting.policy.saturate ? "true" : "false");
    else
        tlmi_line(self,
                  "        @scratch[@at] = %s::decode(@codes[%" PRId64
                  " + @at / %d * %dL + @at %% %d]);",
                  format, offset, arm->m, pitch, arm->m);
}

static void move_d(tlmi_printer *self, int i, int j, bool stores) {
    const tlm_tile_arm *arm = &self->arm->public;
    const tlm_tile_operand *d = &self->request->operand[TLM_OPERAND_D];
    int64_t offset = offset_of(d, i * arm->m, j * arm->n);
    if (arm->d == arm->accumulator) {
        transfer(self, i, j, stores, "d_pointer", offset, d->leading_dimension, d->transposed);
        return;
    }
    for (int turn = 0; turn < 2; turn++) {
        if (turn == stores)
            convert(self, stores, offset);
        else
            transfer(self, i, j, stores, "scratch", 0, arm->m, d->transposed);
        wave_barrier(self);
    }
}

static void load(tlmi_printer *self, tlm_operand matrix, int index, int k) {
    const tlm_tile_operand *operand = &self->request->operand[matrix];
    int first = index * self->arm->public.m, letter = 'a' + (int)matrix;
    int64_t offset =
        matrix == TLM_OPERAND_A ? offset_of(operand, first, k) : offset_of(operand, k, first);
    if (is_metal(self))
        tlmi_line(self,
                  "            metal::simdgroup_matrix<%s, 8, 8> @%c%d;\n"
                  "            metal::simdgroup_load(@%c%d, @%c_pointer + %" PRId64
                  ", %d, ulong2(0, 0), %s);",
                  spell(self, operand->type), letter, index, letter, index, letter, offset,
                  operand->leading_dimension, operand->transposed ? "true" : "false");
    else
        tlmi_line(self,
                  "            rocwmma::fragment<rocwmma::matrix_%c, 16, 16, 16, %s, "
                  "rocwmma::%s_major> @%c%d;\n"
                  "            rocwmma::load_matrix_sync(@%c%d, @%c_pointer + %" PRId64 ", %d);",
                  letter, spell(self, operand->type), operand->transposed ? "col" : "row", letter,
                  index, letter, index, letter, offset, operand->leading_dimension);
}

static void multiply(tlmi_printer *self, int i, int j) {
    tlmi_line(self, "            %s(@d[%d][%d], @a%d, @b%d, @d[%d][%d]);",
              is_metal(self) ? "metal::simdgroup_multiply_accumulate" : "rocwmma::mma_sync", i, j,
              i, j, i, j);
}

const tlmi_dialect tlmi_opaque_dialect = {prelude, bind, declare_d, move_d, load, multiply};
