/* HIP builtins and CUDA's mma.sync. The catalogue's layouts place every element, so D converts in
 * registers, and needs neither scratch memory nor a barrier. */
#include <stdio.h>

#include "tile/tile.h"

/* ldmatrix moves whole lines of 16 bytes, and can turn only 16-bit elements. */
static bool uses_ldmatrix(const tlmi_printer *self, tlm_operand matrix) {
    const tlm_tile_operand *operand = &self->request->operand[matrix];
    const tlmi_use *use = &self->arm->use;
    int bits = tlmi_width(operand->type);
    bool along_k = (operand->transposed != 0) == (matrix == TLM_OPERAND_B);
    return operand->swizzled && operand->place == TLM_PLACE_SHARED &&
           use->instruction->form == FORM_MMA && use->instruction->blocks == 1 &&
           (bits == 16 || (along_k && (bits == 8 || bits == 32)));
}

static void prelude(tlmi_printer *self) {
    tlmi_print(self->out, "%s", tlmi_file_text("fragments.hpp"));
    if (uses_ldmatrix(self, TLM_OPERAND_A) || uses_ldmatrix(self, TLM_OPERAND_B))
        tlmi_print(self->out, "%s", tlmi_file_text("ldmatrix.hpp"));
    tlmi_print_wrapper(&self->arm->use, self->out);
}

static void bind(tlmi_printer *self, tlm_operand matrix) {
    const tlm_tile_operand *operand = &self->request->operand[matrix];
    tlmi_line(self, "%sconst tlm::Matrix<%s, %d, %d, %d> @%c_matrix = {(%s), (int)(%s)};",
              matrix == TLM_OPERAND_D ? "    " : "        ", tlmi_spell_code(operand->type),
              operand->leading_dimension, operand->transposed != 0, operand->swizzled != 0,
              tlmi_letter(matrix), operand->pointer, operand->offset);
}

static void declare_d(tlmi_printer *self, int rows, int columns) {
    char name[IDENTIFIER_BYTES];
    tlmi_wrapper_name(&self->arm->use, name);
    tlmi_line(self, "    namespace @unit = %s;\n    @unit::D @d[%d][%d];", name, rows, columns);
}

static void move_d(tlmi_printer *self, int i, int j, bool stores) {
    const tlm_tile_arm *arm = &self->arm->public;
    char format[SPELLING_BYTES], convert[2 * SPELLING_BYTES] = "tlm::Same";
    if (arm->d != arm->accumulator)
        snprintf(convert, sizeof convert, "tlm::%s<%s%s>", stores ? "Narrow" : "Widen",
                 tlmi_spell_format(arm->d, format),
                 !stores                                  ? ""
                 : self->request->setting.policy.saturate ? ", true"
                                                          : ", false");
    if (stores)
        tlmi_line(self, "    tlm::store<%s>(@d[%d][%d], @d_matrix, %d, %d, @lane);", convert, i, j,
                  i * arm->m, j * arm->n);
    else
        tlmi_line(self, "    @d[%d][%d] = tlm::load<@unit::D, %s>(@d_matrix, %d, %d, @lane);", i, j,
                  convert, i * arm->m, j * arm->n);
}

static void load(tlmi_printer *self, tlm_operand matrix, int index, int k) {
    bool is_a = matrix == TLM_OPERAND_A, whole = uses_ldmatrix(self, matrix);
    self->facts.uses_ldmatrix |= whole;
    tlmi_line(self,
              "            const auto @%c%d = tlm::load%s<@unit::%c%s>(@%c_matrix, %d, %d, @lane);",
              'a' + matrix, index, whole ? "_matrix" : "", 'A' + matrix,
              self->arm->use.operand[!is_a] == TLM_TF32 ? ", tlm::ToTf32" : "", 'a' + matrix,
              is_a ? index * self->arm->public.m : k, is_a ? k : index * self->arm->public.n);
}

static void multiply(tlmi_printer *self, int i, int j) {
    tlmi_line(self, "            @unit::multiply_accumulate(@%s[%d][%d], @a%d, @b%d);",
              self->arm->promotion ? "sums" : "d", i, j, i, j);
}

const tlmi_dialect tlmi_native_dialect = {prelude, bind, declare_d, move_d, load, multiply};
