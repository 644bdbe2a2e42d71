/* A caller's tile, checked and completed. */
#include <string.h>

#include "tile/tile.h"

enum { LARGEST_SIDE = 256, LARGEST_DEPTH = 4096 };

const char tlmi_dialect_names[][8] = {"", "HIP", "rocWMMA", "CUDA", "Metal"};

tlm_status tlmi_setting_make(const tlmi_target *target, tlm_dialect dialect,
                             const tlm_policy *policy, tlmi_setting *setting) {
    static const tlm_dialect native[] = {[TLM_FAMILY_NVIDIA] = TLM_DIALECT_CUDA,
                                         [TLM_FAMILY_CDNA] = TLM_DIALECT_HIP,
                                         [TLM_FAMILY_RDNA] = TLM_DIALECT_HIP,
                                         [TLM_FAMILY_METAL] = TLM_DIALECT_METAL};
    if ((unsigned)dialect > TLM_DIALECT_METAL)
        return FAIL(TLM_INVALID, "unknown dialect %d", (int)dialect);
    TRY(tlmi_policy_import(policy, &setting->policy));
    if (setting->policy.fixed_point)
        return FAIL(
            TLM_INVALID,
            "fixed_point measures whole rows and columns, so a tile statement cannot follow it");
    tlm_dialect own = native[target->family];
    if (!own)
        return FAIL(TLM_REFUSED, "%s is a CPU, and tile statements are for GPUs", target->name);
    if (dialect && dialect != own && !(dialect == TLM_DIALECT_ROCWMMA && own == TLM_DIALECT_HIP))
        return FAIL(TLM_REFUSED, "%s does not compile for %s; use %s", tlmi_dialect_names[dialect],
                    target->name, tlmi_dialect_names[own]);
    setting->target = *target;
    setting->dialect = dialect ? dialect : own;
    return TLM_OK;
}

static tlm_status settle_scale(tlmi_request *request, tlm_operand matrix) {
    const tlm_tile_scale *given = request->operand[matrix].scale;
    if (matrix == TLM_OPERAND_D)
        return given ? FAIL(TLM_INVALID, "d cannot have a scale; a map site can apply one")
                     : TLM_OK;
    tlm_tile_scale *scale = &request->scale[matrix];
    const char *name = matrix == TLM_OPERAND_A ? "scale_a" : "scale_b";
    *scale = (tlm_tile_scale){0};
    if (!given)
        return TLM_OK;
    TRY(tlmi_import(name, scale, sizeof *scale, given));
    TRY(tlmi_check_reserved(name, scale->reserved));
    TRY(tlmi_require_role(scale->type, ROLE_SCALE, name));
    if (scale->type == TLM_F64)
        return FAIL(TLM_INVALID, "%s is f64, but a tile applies it in f32; give it as f32", name);
    if ((unsigned)scale->place > TLM_PLACE_PRIVATE || scale->block < 1)
        return FAIL(TLM_INVALID, "%s needs a place in memory, and a block of 1 value or more",
                    name);
    scale->pointer = scale->pointer ? scale->pointer : name;
    scale->block_stride = scale->block_stride ? scale->block_stride : "1";
    return TLM_OK;
}

static tlm_status settle_resident(tlmi_request *request, tlm_operand matrix) {
    const tlm_tile *tile = &request->tile;
    const tlm_tile_operand *operand = &request->operand[matrix];
    if (matrix == TLM_OPERAND_B)
        return FAIL(TLM_INVALID, "b cannot be resident in fragments; only a and d can");
    if (matrix == TLM_OPERAND_D)
        return tile->site >= TLM_SITE_UPDATE || (tile->starts_at_zero && tile->skips_store)
                   ? TLM_OK
                   : FAIL(TLM_INVALID, "a d that is loaded or stored cannot be resident in "
                                       "fragments; set starts_at_zero and skips_store");
    TRY(tlmi_check_identifier("the prefix", operand->pointer));
    if (!strcmp(operand->pointer, tile->prefix))
        return FAIL(TLM_INVALID, "a scope's sums cannot be its own a; give it another prefix");
    if (tlmi_is_integer(operand->type) || !(tlmi_formats[operand->type].roles & ROLE_RESULT))
        return FAIL(TLM_INVALID,
                    "sums cannot be rounded to %s, to be an a; use a float of 8 bits or more",
                    tlmi_name(operand->type));
    return TLM_OK;
}

static tlm_status check_lines(const tlm_tile_operand *operand, const char *name) {
    if (operand->leading_dimension < 1 || operand->leading_dimension > 1 << 27)
        return FAIL(TLM_INVALID, "ld%s is %d; it may be 1 to 2^27", name,
                    operand->leading_dimension);
    int bytes = operand->leading_dimension * tlmi_bytes(operand->type);
    if (operand->line_swizzle && !operand->swizzled)
        return FAIL(TLM_INVALID, "%s has line_swizzle set, but not swizzled", name);
    if (operand->swizzled && operand->leading_expression)
        return FAIL(TLM_INVALID, "%s is swizzled, so its leading dimension must be a constant",
                    name);
    if (operand->swizzled == SWIZZLE_LINE && (bytes < 16 || bytes & (bytes - 1)))
        return FAIL(TLM_INVALID,
                    "%s's lines have %d bytes; this swizzle needs a power of two from 16", name,
                    bytes);
    return TLM_OK;
}

static tlm_status settle_operand(tlmi_request *request, tlm_operand matrix,
                                 const tlm_tile_operand *given) {
    static const char names[][2] = {"a", "b", "d"};
    tlm_tile_operand *operand = &request->operand[matrix];
    const char *name = names[matrix];
    TRY(tlmi_import(name, operand, sizeof *operand, given));
    TRY(tlmi_check_reserved(name, operand->reserved | operand->reserved_2));
    TRY(tlmi_require_role(operand->type, matrix == TLM_OPERAND_D ? ROLE_RESULT : ROLE_OPERAND,
                          name));
    TRY(settle_scale(request, matrix));
    operand->pointer = operand->pointer ? operand->pointer : name;
    if (operand->swizzled)
        operand->swizzled = operand->line_swizzle ? SWIZZLE_LINE : SWIZZLE_BANKS;
    operand->offset = operand->offset ? operand->offset : "0";
    if (operand->type == TLM_E2M1X2)
        return FAIL(TLM_INVALID, "a tile's e2m1 comes an element a byte, not as e2m1x2");
    if ((unsigned)operand->place > TLM_PLACE_FRAGMENTS)
        return FAIL(TLM_INVALID, "%s has the unknown place %d", name, (int)operand->place);
    if (matrix == TLM_OPERAND_D && request->tile.starts_at_zero && request->tile.skips_store)
        operand->place = TLM_PLACE_FRAGMENTS;
    return operand->place == TLM_PLACE_FRAGMENTS ? settle_resident(request, matrix)
                                                 : check_lines(operand, name);
}

static tlm_status settle_tile(const tlmi_target *target, tlm_tile *tile) {
    tile->prefix = tile->prefix ? tile->prefix : "tile_";
    tile->lane = tile->lane ? tile->lane : "lane";
    tile->scratch = tile->scratch ? tile->scratch : "scratch";
    TRY(tlmi_check_reserved("the tile", tile->reserved | tile->reserved_2));
    if ((unsigned)tile->site > TLM_SITE_ROW_MAX)
        return FAIL(TLM_INVALID, "unknown site %d", (int)tile->site);
    if (tile->site > TLM_SITE_UPDATE && (!tile->expression || !*tile->expression))
        return FAIL(TLM_INVALID, "this site needs an expression: %s",
                    tile->site == TLM_SITE_MAP ? "each sum's new value"
                                               : "the variable that takes the rows' results");
    if (tile->site == TLM_SITE_STATEMENT && tile->skips_store)
        return FAIL(TLM_INVALID, "a statement that does not store has no effect; use a scope");
    TRY(tlmi_check_identifier("the prefix", tile->prefix));
    if (tile->m < 1 || tile->n < 1 || tile->k < 1 || tile->m > LARGEST_SIDE ||
        tile->n > LARGEST_SIDE || tile->k > LARGEST_DEPTH)
        return FAIL(TLM_INVALID, "a tile is from 1x1x1 to %dx%dx%d, not %dx%dx%d", LARGEST_SIDE,
                    LARGEST_SIDE, LARGEST_DEPTH, tile->m, tile->n, tile->k);
    return tlmi_settle_wave(target, &tile->wave);
}

tlm_status tlmi_request_settle(tlmi_request *request) {
    const tlmi_setting *setting = &request->setting;
    const tlm_tile_operand *operand = request->operand;
    tlm_tile *tile = &request->tile;
    TRY(settle_tile(&setting->target, tile));
    TRY(settle_operand(request, TLM_OPERAND_A, tile->a));
    TRY(settle_operand(request, TLM_OPERAND_B, tile->b));
    TRY(settle_operand(request, TLM_OPERAND_D, tile->d));
    request->accumulator =
        tlmi_accumulator(&setting->policy, setting->target.family, true,
                         (tlmi_triple){operand[0].type, operand[1].type, operand[2].type});
    if (tlmi_is_scaled(request) && request->accumulator != TLM_F32)
        return FAIL(TLM_REFUSED,
                    "a tile's scales need sums in f32, and these are in %s; apply them in a map "
                    "site, or change the types",
                    tlmi_name(request->accumulator));
    if (tlmi_is_fed(request) && operand[TLM_OPERAND_D].place == TLM_PLACE_PRIVATE)
        return FAIL(TLM_REFUSED, "sums that the lanes share cannot feed a d in private memory; "
                                 "put d in shared or device memory");
    if (tlmi_is_fed(request) && request->accumulator == TLM_F64 && operand[0].type != TLM_F64)
        return FAIL(TLM_REFUSED, "sums in f64 can only be an a of f64");
    return TLM_OK;
}
