/* Which instruction serves a storage triple or a tile, and which tiles a dialect accepts. */
#include <string.h>

#include "catalog/models.h"
#include "tile/tile.h"

typedef struct {
    const tlmi_setting *setting;
    const tlmi_request *request; /* null if any tile will do */
    tlmi_triple types;
    tlm_type accumulator;
    const char *name; /* the catalogue's, or null */
    bool exchanged, widens, any_shape;
} wish;

static const char UNRELATED[] = "does not take these types, or does not sum in their accumulator";

static bool has_opaque_fragment(const wish *self, const tlmi_instruction *instruction) {
    return self->setting->dialect == TLM_DIALECT_METAL ||
           (instruction->m == 16 && instruction->blocks == 1 &&
            !(instruction->flags & DOUBLE_RATE));
}

/* Volta's four blocks make a square, and an MFMA's a row or a column. rocWMMA's fragments are
 * always 16 deep. */
static void find_fragment(const wish *self, const tlmi_instruction *instruction, bool tall,
                          int extent[3]) {
    extent[0] = instruction->m;
    extent[1] = instruction->n;
    extent[2] = self->setting->dialect == TLM_DIALECT_ROCWMMA ? 16 : instruction->k;
    if (instruction->form == FORM_MFMA)
        extent[!tall] *= instruction->blocks;
    else if (instruction->blocks > 1)
        extent[0] = extent[1] = 16;
}

static bool divides(const wish *self, const tlmi_instruction *instruction, bool tall) {
    if (!self->request)
        return !tall;
    const tlm_tile *tile = &self->request->tile;
    int extent[3];
    find_fragment(self, instruction, tall, extent);
    return tile->m % extent[0] == 0 && tile->n % extent[1] == 0 && tile->k % extent[2] == 0 &&
           (!tlmi_is_fed(self->request) || tile->k % extent[1] == 0);
}

/* Sets the type of the scales that the instruction applies. Without any, only its name chooses it,
 * since sm_120's needs another target of the compiler. */
static const char *judge_scales(const wish *self, tlmi_use *use) {
    const tlmi_instruction *instruction = use->instruction;
    bool applies = instruction->flags & SCALED,
         is_scaled = self->request && tlmi_is_scaled(self->request);
    if (applies && !(is_scaled || self->name))
        return "takes scales that the tile does not have";
    for (int side = 0; is_scaled && side < 2; side++) {
        const tlm_tile_scale *scale = &self->request->scale[side];
        if (!scale->type)
            continue;
        if (applies && (!tlmi_takes_scales(instruction, use->operand, scale->type, scale->block) ||
                        (use->scale && use->scale != scale->type)))
            return "does not take these scales; 'tilemma instructions --json' lists those it does";
        if (applies)
            use->scale = scale->type;
        else if (scale->block % instruction->k && scale->block < self->request->tile.k)
            return "takes values from two scale blocks in one step";
    }
    return NULL;
}

static const char *judge_types(const wish *self, tlmi_choice *candidate) {
    const tlmi_instruction *instruction = candidate->use.instruction;
    const tlm_type stored[2] = {self->exchanged ? self->types.b : self->types.a,
                                self->exchanged ? self->types.a : self->types.b};
    tlm_type *operand = candidate->use.operand;
    if (instruction->accumulator != self->accumulator)
        return UNRELATED;
    if (instruction->a_types == TYPE_BIT(TLM_TF32) && stored[0] == TLM_F32 && stored[1] == TLM_F32)
        return self->setting->policy.tf32_matmuls
                   ? NULL
                   : "would round f32 operands to tf32, which needs tf32_matmuls=on";
    operand[0] = tlmi_exact_operand(instruction->a_types, stored[0]);
    operand[1] = tlmi_exact_operand(instruction->b_types, stored[1]);
    candidate->conversions = (operand[0] != stored[0]) + (operand[1] != stored[1]);
    return operand[0] && operand[1] && (self->widens || !candidate->conversions) ? NULL : UNRELATED;
}

/* Null if the instruction would serve a large enough block, and otherwise words to follow its name.
 */
static const char *judge(const wish *self, tlmi_choice *candidate) {
    const tlmi_instruction *instruction = candidate->use.instruction;
    const tlm_policy *policy = &self->setting->policy;
    if (!tlmi_is_matrix_unit(instruction) ||
        (self->name && strcmp(self->name, instruction->name) != 0))
        return UNRELATED;
    if (instruction->form == FORM_WGMMA)
        return self->name ? "needs four waves, and a tile has one" : UNRELATED;
    if (tlmi_is_opaque(self->setting) && !has_opaque_fragment(self, instruction))
        return self->name ? "is not one that rocWMMA issues; use the hip dialect" : UNRELATED;
    const char *objection = judge_types(self, candidate);
    if (objection)
        return objection;
    const tlmi_model *model = tlmi_model_of(instruction, &self->setting->target);
    if (tlmi_sums_short(model) && !(tlmi_is_fp8(self->types.a) && tlmi_is_fp8(self->types.b)))
        return "keeps fewer bits than f32, which only fp8 operands allow";
    objection = tlmi_objects_to_subnormals(policy, model->subnormals,
                                           tlmi_flushes_large(model, candidate->use.operand[0]));
    if (!objection)
        objection = tlmi_objects_to_sum(policy, tlmi_sums_short(model));
    return objection ? objection : judge_scales(self, &candidate->use);
}

static bool suits_tile(const void *wanted, tlmi_choice *candidate) {
    const tlmi_instruction *instruction = candidate->use.instruction;
    const wish *self = wanted;
    bool is_usual =
        instruction->form != FORM_MFMA || (instruction->m == 16 && instruction->blocks == 1);
    if (!(is_usual || self->any_shape) || judge(self, candidate))
        return false;
    candidate->conversions -= (instruction->flags & SCALED) != 0; /* it spares the joins */
    return divides(wanted, instruction, false) || divides(wanted, instruction, true);
}

/* Names the nearest block that works, or else what stands in the best instruction's way. */
static tlm_status refuse(const wish *self) {
    const tlmi_target *target = &self->setting->target;
    const tlmi_instruction *objected = NULL;
    const char *objection = self->name ? UNRELATED : NULL;
    int least[3] = {0}, padded[3] = {0};
    for (int i = 0; i < 2 * tlmi_instruction_count; i++) {
        const tlmi_instruction *instruction = &tlmi_instructions[i / 2];
        tlmi_choice candidate = {tlmi_use_of(instruction, target, 0)};
        const char *found =
            instruction->architectures & target->architecture ? judge(self, &candidate) : UNRELATED;
        if (found && found != UNRELATED && (!objected || instruction->k > objected->k)) {
            objected = instruction;
            objection = found;
        }
        if (found || !self->request)
            continue;
        const tlm_tile *tile = &self->request->tile;
        int extent[3];
        find_fragment(self, instruction, i % 2, extent);
        int depth = tlmi_is_fed(self->request) ? (int)max64(extent[1], extent[2]) : extent[2];
        const int block[3] = {(int)round_up(tile->m, extent[0]), (int)round_up(tile->n, extent[1]),
                              (int)round_up(tile->k, depth)};
        if (!padded[0] || block[0] * block[1] * block[2] < padded[0] * padded[1] * padded[2]) {
            memcpy(least, extent, sizeof least);
            memcpy(padded, block, sizeof padded);
        }
    }
    if (padded[0])
        return FAIL(TLM_REFUSED,
                    "the block %dx%dx%d is not a multiple of the fragment, %dx%dx%d; make it "
                    "%dx%dx%d, and mask the edges",
                    self->request->tile.m, self->request->tile.n, self->request->tile.k, least[0],
                    least[1], least[2], padded[0], padded[1], padded[2]);
    if (objection)
        return FAIL(TLM_REFUSED, "on %s, %s %s", target->name,
                    objected ? objected->name : self->name, objection);
    return FAIL(TLM_REFUSED, "%s has no matrix instruction that sums %s x %s in %s%s", target->name,
                tlmi_name(self->types.a), tlmi_name(self->types.b), tlmi_name(self->accumulator),
                "; 'tilemma tile' without a shape lists the types that it has");
}

static tlm_status check_triple(const wish *self) {
    tlm_dialect dialect = self->setting->dialect;
    tlmi_triple types = self->types;
    bool narrow_d = tlmi_formats[types.d].bits == 16 && self->accumulator == TLM_F32;
    const char *advice = NULL;
    if (types.a == TLM_E2M1X2 || types.b == TLM_E2M1X2)
        advice = "store e2m1 an element a byte";
    else if (dialect == TLM_DIALECT_ROCWMMA && self->setting->target.architecture == GFX125)
        advice = "its fragments are 16 deep and gfx125x's are deeper, so use the hip dialect";
    else if (dialect == TLM_DIALECT_ROCWMMA &&
             (types.a != types.b || tlmi_formats[types.a].bits != 16))
        advice = "make A and B both f16 or both bf16, or use the hip dialect";
    else if (tlmi_is_opaque(self->setting) && types.d != types.a && types.d != TLM_F32)
        advice = "make D f32, or of A's type";
    else if (types.d != self->accumulator && !narrow_d)
        advice = self->accumulator == TLM_I32   ? "make D i32"
                 : self->accumulator == TLM_F64 ? "make D f64"
                                                : "make D f32, f16 or bf16";
    return advice ? FAIL(TLM_REFUSED, "%s has no arm for the storage triple %s,%s,%s; %s",
                         tlmi_dialect_names[dialect], tlmi_name(types.a), tlmi_name(types.b),
                         tlmi_name(types.d), advice)
                  : TLM_OK;
}

static const char *note_for(const tlmi_setting *setting, tlm_type accumulator) {
    if (setting->dialect != TLM_DIALECT_ROCWMMA)
        return "";
    if (!strstr("gfx908 gfx90a gfx942 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201",
                setting->target.name))
        return "rocWMMA 1.6 does not know this target, and no later version has been tried";
    return setting->target.architecture == GFX12 && accumulator != TLM_F32
               ? "rocWMMA 1.6 cannot compile a 16-bit accumulator for gfx12 (a static_assert "
                 "fails); the hip dialect can"
               : "";
}

/* Operands widen only if no instruction takes them as they are. An MFMA is 16x16 where that fits,
 * so that sites of different depths agree on their sums. */
static bool find_instruction(wish *self, tlmi_choice *choice) {
    for (int pass = 0; pass < (tlmi_is_opaque(self->setting) ? 1 : 4); pass++) {
        self->any_shape = pass % 2;
        self->widens = pass / 2;
        if ((!self->any_shape || self->setting->target.family == TLM_FAMILY_CDNA) &&
            tlmi_select_where(&self->setting->target, suits_tile, self, choice))
            return true;
    }
    return false;
}

static tlm_status choose(wish *self, tlmi_arm *arm) {
    const tlmi_setting *setting = self->setting;
    const tlmi_triple types = self->types;
    tlmi_choice choice;
    TRY(check_triple(self));
    if (!find_instruction(self, &choice))
        return refuse(self);
    const tlmi_instruction *instruction = choice.use.instruction;
    int extent[3], bytes = setting->dialect == TLM_DIALECT_METAL ? 1 : 16;
    bool tall = !divides(self, instruction, false);
    find_fragment(self, instruction, tall, extent);
    *arm = (tlmi_arm){
        .public = {.size = sizeof arm->public,
                   .note = note_for(setting, self->accumulator),
                   .a = types.a,
                   .b = types.b,
                   .d = types.d,
                   .accumulator = self->accumulator,
                   .m = extent[0],
                   .n = extent[1],
                   .k = extent[2],
                   .lda_multiple = (int32_t)divide_up(bytes, tlmi_bytes(types.a)),
                   .ldb_multiple = (int32_t)divide_up(bytes, tlmi_bytes(types.b)),
                   .ldd_multiple = (int32_t)divide_up(bytes, tlmi_bytes(types.d)),
                   .operand_a = choice.use.operand[self->exchanged],
                   .operand_b = choice.use.operand[!self->exchanged]},
        .use = choice.use,
        .exchanged = self->exchanged,
        .tall = tall,
        .promotion = tlmi_promotion(&setting->policy,
                                    tlmi_sums_short(tlmi_model_of(instruction, &setting->target)))};
    memcpy(arm->public.instruction, instruction->name, NAME_BYTES);
    return TLM_OK;
}

tlm_status tlmi_find_arm(const tlmi_setting *setting, tlmi_triple types, tlmi_arm *arm) {
    return choose(&(wish){setting, NULL, types,
                          tlmi_accumulator(&setting->policy, setting->target.family, true, types)},
                  arm);
}

static tlm_status accepts_operand(const tlmi_request *request, tlm_operand matrix, int multiple) {
    const tlm_tile_operand *operand = &request->operand[matrix];
    const char name = tlmi_letter(matrix);
    int pitch = operand->leading_dimension, bytes = pitch * tlmi_bytes(operand->type);
    int length = tlmi_block_extent(&request->tile, matrix, !operand->transposed);
    bool may_be_short =
        operand->leading_expression || (operand->transposed ? operand->rows : operand->columns);
    if (operand->place == TLM_PLACE_FRAGMENTS)
        return TLM_OK;
    if (operand->swizzled && tlmi_is_opaque(&request->setting))
        return FAIL(TLM_REFUSED,
                    "%c is swizzled, and %s loads only plain layouts; store it plainly", name,
                    tlmi_dialect_names[request->setting.dialect]);
    if (operand->swizzled == SWIZZLE_BANKS && bytes % 128 && bytes != 64 && bytes != 32)
        return FAIL(TLM_REFUSED,
                    "%c's lines have %d bytes; a swizzle needs 32, 64 or a multiple of 128", name,
                    bytes);
    if (operand->place == TLM_PLACE_PRIVATE)
        return FAIL(TLM_REFUSED,
                    "%c is in private memory; fragments load from device or shared memory", name);
    if (pitch < length && !may_be_short)
        return FAIL(TLM_REFUSED,
                    "ld%c is %d, which does not cover a line of %d; raise it, or mask the edge",
                    name, pitch, length);
    if (pitch % multiple)
        return FAIL(TLM_REFUSED, "ld%c is %d, which is not a multiple of %d; pad the lines to %d",
                    name, pitch, multiple, (int)round_up(pitch, multiple));
    return TLM_OK;
}

static tlm_status accepts_dialect(const tlmi_request *request) {
    const tlmi_setting *setting = &request->setting;
    if (tlmi_is_opaque(setting) && tlmi_is_scaled(request))
        return FAIL(TLM_REFUSED,
                    "%s hides where a sum lives, so it cannot apply scales; sum each block in a "
                    "scope, and scale that in a map site",
                    tlmi_dialect_names[setting->dialect]);
    if (tlmi_is_opaque(setting) && request->tile.wave != tlmi_usual_wave(&setting->target))
        return FAIL(TLM_REFUSED, "rocWMMA has waves of 32 lanes on RDNA; use the hip dialect");
    return TLM_OK;
}

tlm_status tlmi_tile_accepts(const tlmi_request *request, tlmi_arm *arm) {
    const tlmi_setting *setting = &request->setting;
    const tlm_tile *tile = &request->tile;
    const tlm_tile_operand *operand = request->operand;
    wish wanted = {setting,
                   request,
                   {operand[0].type, operand[1].type, operand[2].type},
                   request->accumulator,
                   .exchanged = tile->by_rows && setting->dialect == TLM_DIALECT_HIP};
    if (tile->instruction) {
        tlmi_use named;
        if (tlmi_word_is(tlmi_whole_word(tile->instruction), "scalar"))
            return FAIL(TLM_REFUSED, "the tile asks for scalar code");
        TRY(tlmi_find_use(&setting->target, &(tlm_instruction){.name = tile->instruction}, &named));
        wanted.name = named.instruction->name;
    }
    TRY(accepts_dialect(request));
    TRY(choose(&wanted, arm));
    arm->use.wave = tile->wave;
    TRY(accepts_operand(request, TLM_OPERAND_A, arm->public.lda_multiple));
    TRY(accepts_operand(request, TLM_OPERAND_B, arm->public.ldb_multiple));
    return accepts_operand(request, TLM_OPERAND_D, arm->public.ldd_multiple);
}
