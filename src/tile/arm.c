/* Which storage triples a dialect runs on the matrix unit, and which tiles it accepts. */
#include <string.h>

#include "catalog/models.h"
#include "tile/tile.h"

enum { LARGEST_SIDE = 256, LARGEST_DEPTH = 4096, LONGEST_PREFIX = 64 };

static const char dialect_names[][8] = {"", "HIP", "rocWMMA", "CUDA", "Metal"};
static const char operand_names[][2] = {"a", "b", "d"};

tlm_status tlmi_setting_make(const tlmi_target *target, tlm_dialect dialect,
                             const tlm_policy *policy, tlmi_setting *setting) {
    static const tlm_dialect native[] = {[TLM_FAMILY_NVIDIA] = TLM_DIALECT_CUDA,
                                         [TLM_FAMILY_CDNA] = TLM_DIALECT_HIP,
                                         [TLM_FAMILY_RDNA] = TLM_DIALECT_HIP,
                                         [TLM_FAMILY_METAL] = TLM_DIALECT_METAL};
    if ((unsigned)dialect > TLM_DIALECT_METAL)
        return FAIL(TLM_INVALID, "unknown dialect %d", (int)dialect);
    TRY(tlmi_policy_import(policy, &setting->policy));
    tlm_dialect own = native[target->family];
    if (!own)
        return FAIL(TLM_REFUSED, "%s is a CPU, and tile statements are for GPUs", target->name);
    if (dialect && dialect != own && !(dialect == TLM_DIALECT_ROCWMMA && own == TLM_DIALECT_HIP))
        return FAIL(TLM_REFUSED, "%s does not compile for %s; use %s", dialect_names[dialect],
                    target->name, dialect_names[own]);
    setting->target = *target;
    setting->dialect = dialect ? dialect : own;
    return TLM_OK;
}

tlm_type tlmi_tile_accumulator(const tlmi_setting *setting, tlmi_triple types) {
    return tlmi_accumulator(&setting->policy, setting->target.family, true, types);
}

/* The first of these tiles that one issue covers. rocWMMA's fragments are always 16 deep. */
static tlm_status choose_instruction(const tlmi_setting *setting, tlmi_triple types,
                                     tlmi_arm *arm) {
    static const int tiles[][2] = {{16, 8}, {16, 16}, {8, 8}};
    tlmi_key key = {.operand = {types.a, types.b},
                    .accumulator = arm->public.accumulator,
                    .single_rate = setting->dialect == TLM_DIALECT_ROCWMMA,
                    .one_wave = true};
    bool may_round = types.a == TLM_F32 && types.b == TLM_F32 && setting->policy.tf32_matmuls;
    for (int rounds = may_round; rounds >= 0; rounds--)
        for (int i = 0; i < COUNT_OF(tiles); i++) {
            tlmi_choice choice;
            memcpy(key.tile, tiles[i], sizeof key.tile);
            key.operand[0] = rounds ? TLM_TF32 : types.a;
            key.operand[1] = rounds ? TLM_TF32 : types.b;
            if (tlmi_select(&setting->target, key, &choice) && choice.issues == 1) {
                arm->use = choice.use;
                arm->public.m = key.tile[0];
                arm->public.n = key.tile[1];
                arm->public.k = key.single_rate ? 16 : choice.use.instruction->k;
                return TLM_OK;
            }
        }
    return FAIL(TLM_REFUSED, "%s has no matrix instruction that sums %s x %s in %s%s",
                setting->target.name, tlmi_name(types.a), tlmi_name(types.b),
                tlmi_name(key.accumulator),
                types.a == TLM_F32 && setting->target.architecture & FROM(SM80, ANY_NVIDIA)
                    ? " (see tf32_matmuls)"
                    : "");
}

static bool stores_triple(const tlmi_setting *setting, tlmi_triple types, tlm_type accumulator) {
    bool narrow_d = tlmi_formats[types.d].bits == 16 && accumulator == TLM_F32;
    if (setting->dialect == TLM_DIALECT_ROCWMMA)
        return types.a == types.b && tlmi_formats[types.a].bits == 16 &&
               (types.d == types.a || types.d == TLM_F32);
    if (setting->dialect == TLM_DIALECT_METAL)
        narrow_d &= types.d == types.a;
    return types.d == accumulator || narrow_d;
}

tlm_status tlmi_find_arm(const tlmi_setting *setting, tlmi_triple types, tlmi_arm *arm) {
    const tlmi_target *target = &setting->target;
    *arm = (tlmi_arm){.public = {.size = sizeof arm->public,
                                 .note = "",
                                 .a = types.a,
                                 .b = types.b,
                                 .d = types.d,
                                 .accumulator = tlmi_tile_accumulator(setting, types)}};
    if (!stores_triple(setting, types, arm->public.accumulator))
        return FAIL(TLM_REFUSED, "%s has no arm for the storage triple %s,%s,%s",
                    dialect_names[setting->dialect], tlmi_name(types.a), tlmi_name(types.b),
                    tlmi_name(types.d));
    TRY(choose_instruction(setting, types, arm));
    const tlmi_instruction *instruction = arm->use.instruction;
    const tlmi_model *model = tlmi_model_of(instruction, target);
    const char *objection = tlmi_objects_to_subnormals(&setting->policy, model->subnormals);
    if (!objection)
        objection = tlmi_objects_to_sum(&setting->policy, tlmi_sums_short(model));
    if (objection)
        return FAIL(TLM_REFUSED, "on %s, %s %s", target->name, instruction->name, objection);
    arm->promotion = tlmi_promotion(&setting->policy, tlmi_sums_short(model));
    memcpy(arm->public.instruction, instruction->name, NAME_BYTES);
    int bytes = setting->dialect == TLM_DIALECT_METAL ? 1 : 16;
    arm->public.lda_multiple = (int32_t)divide_up(bytes, tlmi_bytes(types.a));
    arm->public.ldb_multiple = (int32_t)divide_up(bytes, tlmi_bytes(types.b));
    arm->public.ldd_multiple = (int32_t)divide_up(bytes, tlmi_bytes(types.d));
    if (setting->dialect == TLM_DIALECT_ROCWMMA && target->architecture == GFX12 &&
        arm->public.accumulator != TLM_F32)
        arm->public.note = "rocWMMA 1.6 cannot compile a 16-bit accumulator for gfx12 (a "
                           "static_assert fails); the hip dialect can";
    if (setting->dialect == TLM_DIALECT_ROCWMMA &&
        !strstr("gfx908 gfx90a gfx942 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201", target->name))
        arm->public.note =
            "rocWMMA 1.6 does not know this target, and no later version has been tried";
    return TLM_OK;
}

static bool is_identifier(const char *text) {
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    return length && length <= LONGEST_PREFIX && !text[length] && (*text < '0' || *text > '9');
}

static tlm_status settle_operand(tlmi_request *request, tlm_operand matrix,
                                 const tlm_tile_operand *given) {
    tlm_tile_operand *operand = &request->operand[matrix];
    const char *name = operand_names[matrix];
    TRY(tlmi_import(name, operand, sizeof *operand, given));
    TRY(tlmi_check_reserved(name, operand->reserved));
    TRY(tlmi_require_role(operand->type, matrix == TLM_OPERAND_D ? ROLE_RESULT : ROLE_OPERAND,
                          name));
    operand->pointer = operand->pointer ? operand->pointer : name;
    operand->offset = operand->offset ? operand->offset : "0";
    if (operand->type == TLM_E2M1X2)
        return FAIL(TLM_INVALID, "a tile's e2m1 comes an element a byte, not as e2m1x2");
    if ((unsigned)operand->place > TLM_PLACE_FRAGMENTS)
        return FAIL(TLM_INVALID, "%s has the unknown place %d", name, (int)operand->place);
    if (operand->place == TLM_PLACE_FRAGMENTS)
        return matrix == TLM_OPERAND_D && request->tile.site == TLM_SITE_UPDATE
                   ? TLM_OK
                   : FAIL(TLM_INVALID, "only the D of an update can be resident in fragments");
    if (operand->leading_dimension < 1 || operand->leading_dimension > 1 << 27)
        return FAIL(TLM_INVALID, "ld%s is %d; it may be 1 to 2^27", name,
                    operand->leading_dimension);
    return TLM_OK;
}

tlm_status tlmi_request_settle(tlmi_request *request) {
    tlm_tile *tile = &request->tile;
    tile->prefix = tile->prefix ? tile->prefix : "tile_";
    tile->lane = tile->lane ? tile->lane : "lane";
    tile->scratch = tile->scratch ? tile->scratch : "scratch";
    TRY(tlmi_check_reserved("the tile", tile->reserved));
    if ((unsigned)tile->site > TLM_SITE_UPDATE)
        return FAIL(TLM_INVALID, "unknown site %d", (int)tile->site);
    if (!is_identifier(tile->prefix))
        return FAIL(TLM_INVALID, "the prefix '%.80s' is not an identifier of at most %d characters",
                    tile->prefix, LONGEST_PREFIX);
    if (tile->m < 1 || tile->n < 1 || tile->k < 1 || tile->m > LARGEST_SIDE ||
        tile->n > LARGEST_SIDE || tile->k > LARGEST_DEPTH)
        return FAIL(TLM_INVALID, "a tile is from 1x1x1 to %dx%dx%d, not %dx%dx%d", LARGEST_SIDE,
                    LARGEST_SIDE, LARGEST_DEPTH, tile->m, tile->n, tile->k);
    TRY(settle_operand(request, TLM_OPERAND_A, tile->a));
    TRY(settle_operand(request, TLM_OPERAND_B, tile->b));
    TRY(settle_operand(request, TLM_OPERAND_D, tile->d));
    const tlm_tile_operand *operand = request->operand;
    request->accumulator = tlmi_tile_accumulator(
        &request->setting, (tlmi_triple){operand[0].type, operand[1].type, operand[2].type});
    return TLM_OK;
}

static tlm_status accepts_operand(const tlmi_request *request, tlm_operand matrix, int multiple) {
    const tlm_tile *tile = &request->tile;
    const tlm_tile_operand *operand = &request->operand[matrix];
    const int extent[][2] = {{tile->m, tile->k}, {tile->k, tile->n}, {tile->m, tile->n}};
    const char *name = operand_names[matrix];
    tlm_dialect dialect = request->setting.dialect;
    int pitch = operand->leading_dimension, length = extent[matrix][!operand->transposed];
    int bytes = pitch * tlmi_bytes(operand->type);
    if (operand->place == TLM_PLACE_FRAGMENTS)
        return TLM_OK;
    if (operand->swizzled && (dialect == TLM_DIALECT_ROCWMMA || dialect == TLM_DIALECT_METAL))
        return FAIL(TLM_REFUSED, "%s is swizzled, and %s loads only plain layouts", name,
                    dialect_names[dialect]);
    if (operand->swizzled && bytes % 128 && bytes != 64 && bytes != 32)
        return FAIL(TLM_REFUSED,
                    "%s's lines have %d bytes; a swizzle needs 32, 64 or a multiple of 128", name,
                    bytes);
    if (operand->place == TLM_PLACE_PRIVATE)
        return FAIL(TLM_REFUSED,
                    "%s is in private memory; fragments load from device or shared memory", name);
    if (pitch < length)
        return FAIL(TLM_REFUSED, "ld%s is %d, which does not cover a line of %d", name, pitch,
                    length);
    if (pitch % multiple)
        return FAIL(TLM_REFUSED, "ld%s is %d, which is not a multiple of %d", name, pitch,
                    multiple);
    return TLM_OK;
}

tlm_status tlmi_tile_accepts(const tlmi_request *request, tlmi_arm *arm) {
    const tlm_tile *tile = &request->tile;
    const tlm_tile_operand *operand = request->operand;
    const tlm_tile_arm *found = &arm->public;
    TRY(tlmi_find_arm(&request->setting,
                      (tlmi_triple){operand[0].type, operand[1].type, operand[2].type}, arm));
    if (tile->m % found->m || tile->n % found->n || tile->k % found->k)
        return FAIL(TLM_REFUSED, "the block %dx%dx%d is not a multiple of the fragment, %dx%dx%d",
                    tile->m, tile->n, tile->k, found->m, found->n, found->k);
    TRY(accepts_operand(request, TLM_OPERAND_A, found->lda_multiple));
    TRY(accepts_operand(request, TLM_OPERAND_B, found->ldb_multiple));
    return accepts_operand(request, TLM_OPERAND_D, found->ldd_multiple);
}
