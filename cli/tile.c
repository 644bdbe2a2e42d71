/* tilemma tile. */
#include <stdio.h>

#include "commands.h"

static json_t *describe_arm(const tlm_tile_arm *arm) {
    const char *a = tlm_type_name(arm->a), *b = tlm_type_name(arm->b), *d = tlm_type_name(arm->d);
    if (!json_output)
        printf("%s,%s,%s: sums in %s on %dx%dx%d by %s; leading dimensions in multiples of %d, %d "
               "and %d%s%s\n",
               a, b, d, tlm_type_name(arm->accumulator), arm->m, arm->n, arm->k, arm->instruction,
               arm->lda_multiple, arm->ldb_multiple, arm->ldd_multiple, *arm->note ? ". " : "",
               arm->note);
    return json_pack("{s:[sss], s:s, s:s, s:[iii], s:[iii], s:s}", "types", a, b, d, "accumulator",
                     tlm_type_name(arm->accumulator), "instruction", arm->instruction, "tile",
                     arm->m, arm->n, arm->k, "multiples", arm->lda_multiple, arm->ldb_multiple,
                     arm->ldd_multiple, "note", arm->note);
}

static int describe(const tlm_tile *tile, const tlm_policy *policy) {
    tlm_tile_descriptor *found;
    must(tlm_tile_describe(tile->target, tile->dialect, policy, &found));
    json_t *arms = json_array();
    if (!json_output)
        printf("waves of %d lanes; blocks of %dx%dx%d suit every arm\n", found->wave, found->m,
               found->n, found->k);
    for (int i = 0; found->arms[i]; i++)
        json_array_append_new(arms, describe_arm(found->arms[i]));
    if (json_output)
        print_json(json_pack("{s:i, s:[iii], s:O}", "wave", found->wave, "tile", found->m, found->n,
                             found->k, "arms", arms));
    json_decref(arms);
    tlm_free(found);
    return 0;
}

static void read_operands(const invocation *given, const tlm_tile *tile,
                          tlm_tile_operand operands[3]) {
    static const tlm_place places[] = {TLM_PLACE_DEVICE,    TLM_PLACE_SHARED, TLM_PLACE_PRIVATE,
                                       TLM_PLACE_FRAGMENTS, TLM_PLACE_DEVICE, TLM_PLACE_SHARED,
                                       TLM_PLACE_PRIVATE,   TLM_PLACE_PRIVATE};
    const int32_t extent[][2] = {{tile->m, tile->k}, {tile->k, tile->n}, {tile->m, tile->n}};
    tlm_type types[3];
    int chosen[3];
    option_types(given, types);
    types[2] = types[2] ? types[2] : tlm_result_type(types[0], types[1]);
    option_choices(given, OPTION_PLACE,
                   "device|shared|private|fragments|global|threadgroup|local|thread", 3, chosen);
    for (int i = 0; i < 3; i++) {
        bool transposed = i < 2 && given->value[OPTION_TRANS_A + i];
        operands[i] = (tlm_tile_operand){
            .size = sizeof(tlm_tile_operand),
            .type = types[i],
            .place = places[chosen[i]],
            .leading_dimension = option_integer(given, OPTION_LDA + i, extent[i][!transposed]),
            .transposed = transposed,
            .swizzled = i < 2 && given->value[OPTION_SWIZZLE]};
        if (operands[i].swizzled && !given->value[OPTION_PLACE])
            operands[i].place = TLM_PLACE_SHARED;
    }
}

static void report(const tlm_tile_statement *made) {
    if (*made->reason)
        fprintf(stderr, "tilemma: %s; this is the scalar fallback\n", made->reason);
    if (*made->note)
        fprintf(stderr, "tilemma: %s\n", made->note);
    if (!json_output) {
        printf("// ---- At file scope ----\n%s\n// ---- In the kernel ----\n%s", made->prelude,
               made->source);
        if (*made->closing)
            printf("    // ---- The k loop, with its updates ----\n%s", made->closing);
        return;
    }
    print_json(json_pack(
        "{s:b, s:s?, s:s, s:s?, s:i, s:i, s:i, s:b, s:i, s:i, s:i, s:i, s:s, s:s, s:s, s:s}",
        "accepted", made->accepted, "reason", made->accepted ? NULL : made->reason, "accumulator",
        tlm_type_name(made->accumulator), "instruction", made->accepted ? made->instruction : NULL,
        "loads_a", made->loads_a, "loads_b", made->loads_b, "mma_count", made->mma_count,
        "uses_ldmatrix", made->uses_ldmatrix, "wave", made->wave, "alignment", made->alignment,
        "scratch_bytes", made->scratch_bytes, "wave_barriers", made->wave_barriers, "note",
        made->note, "prelude", made->prelude, "source", made->source, "closing", made->closing));
}

int run_tile(const invocation *given) {
    tlm_policy policy = option_policy(given);
    tlm_tile_operand operands[3];
    tlm_tile tile = {.size = sizeof tile,
                     .target = given->value[OPTION_TARGET],
                     .a = &operands[0],
                     .b = &operands[1],
                     .d = &operands[2],
                     .prefix = given->value[OPTION_PREFIX],
                     .dialect = (tlm_dialect)option_choice(given, OPTION_DIALECT,
                                                           "native|hip|rocwmma|cuda|metal"),
                     .site = (tlm_site)option_choice(given, OPTION_SITE, "statement|scope|update")};
    if (!given->value[OPTION_SHAPE] && !given->value[OPTION_TYPES])
        return describe(&tile, &policy);
    if (!given->value[OPTION_SHAPE] || !given->value[OPTION_TYPES])
        fail(EXIT_BAD_INPUT, "tile needs both --shape and --types, or neither to list the arms");
    int64_t shape[3];
    option_sizes(given, OPTION_SHAPE, "a shape MxNxK", 3, shape);
    tile.m = clamped(shape[0]);
    tile.n = clamped(shape[1]);
    tile.k = clamped(shape[2]);
    read_operands(given, &tile, operands);
    tlm_tile_statement *made;
    tlm_status status = tlm_tile_render(&tile, &policy, &made);
    if (status == TLM_REFUSED && json_output) {
        print_json(
            json_pack("{s:b, s:o}", "accepted", false, "reason", json_text(tlm_error_message())));
        json_output = false;
    }
    must(status);
    report(made);
    bool accepted = made->accepted;
    tlm_free(made);
    return accepted ? 0 : EXIT_REFUSED;
}
