/* tilemma tile. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "catalog.h"
#include "commands.h"

enum { MOST_TARGETS = 64 };

static json_t *describe_arm(const tlm_tile_arm *arm) {
    const char *a = tlm_type_name(arm->a), *b = tlm_type_name(arm->b), *d = tlm_type_name(arm->d);
    if (!json_output && !arm_widens(arm))
        printf("%s,%s,%s: sums in %s on %dx%dx%d%s%s; leading dimensions in multiples of %d, %d "
               "and %d%s%s\n",
               a, b, d, tlm_type_name(arm->accumulator), arm->m, arm->n, arm->k,
               *arm->instruction ? " by " : "", arm->instruction, arm->lda_multiple,
               arm->ldb_multiple, arm->ldd_multiple, *arm->note ? ". " : "", arm->note);
    return json_pack("{s:[sss], s:s, s:s, s:[iii], s:[iii], s:s, s:b}", "types", a, b, d,
                     "accumulator", tlm_type_name(arm->accumulator), "instruction",
                     arm->instruction, "tile", arm->m, arm->n, arm->k, "multiples",
                     arm->lda_multiple, arm->ldb_multiple, arm->ldd_multiple, "note", arm->note,
                     "widens", arm_widens(arm));
}

static tlm_tile_descriptor *find_arms(const invocation *given, const tlm_tile *tile,
                                      const tlm_policy *policy) {
    const char *targets[MOST_TARGETS] = {tile->target}, *also = given->value[OPTION_ALSO];
    char *names = strdup(also ? also : ""), *rest = names;
    int count = 1;
    if (!names)
        fail(EXIT_REFUSED, "out of memory");
    for (; also && rest; count++) {
        if (count == MOST_TARGETS)
            fail(EXIT_BAD_INPUT, "--also takes fewer than %d targets", MOST_TARGETS);
        targets[count] = strsep(&rest, ",");
        if (tlm_target_query(targets[count], &(tlm_target_info){.size = sizeof(tlm_target_info)}))
            fail(EXIT_BAD_INPUT, "%s", tlm_error_message());
    }
    tlm_tile_descriptor *found;
    must(tlm_tile_describe_common(targets, count, tile->dialect, policy, &found));
    free(names);
    return found;
}

static int describe(const invocation *given, const tlm_tile *tile, const tlm_policy *policy) {
    tlm_tile_descriptor *found = find_arms(given, tile, policy);
    json_t *arms = json_array();
    int widening = 0;
    if (!json_output && found->wave)
        printf("waves of %d lanes; ", found->wave);
    if (!json_output && !found->arms[0])
        puts("no types run on the matrix unit");
    else if (!json_output)
        printf("blocks of %dx%dx%d suit every arm\n", found->m, found->n, found->k);
    for (int i = 0; found->arms[i]; i++) {
        json_array_append_new(arms, describe_arm(found->arms[i]));
        widening += arm_widens(found->arms[i]);
    }
    if (json_output)
        print_json(json_pack("{s:i, s:[iii], s:O}", "wave", found->wave, "tile", found->m, found->n,
                             found->k, "arms", arms));
    else if (widening)
        printf("%d more triples widen an operand; --json lists them\n", widening);
    json_decref(arms);
    tlm_free(found);
    return 0;
}

static void read_operands(const invocation *given, const tlm_tile *tile,
                          tlm_tile_operand operands[3]) {
    static const tlm_place places[] = {TLM_PLACE_DEVICE,    TLM_PLACE_SHARED, TLM_PLACE_PRIVATE,
                                       TLM_PLACE_FRAGMENTS, TLM_PLACE_DEVICE, TLM_PLACE_SHARED,
                                       TLM_PLACE_PRIVATE,   TLM_PLACE_PRIVATE};
    static const char *const pitches[] = {"lda", "ldb", "ldd"};
    static const char *const edges[][2] = {
        {"rows", "depth"}, {"depth", "columns"}, {"rows", "columns"}};
    const int32_t extent[][2] = {{tile->m, tile->k}, {tile->k, tile->n}, {tile->m, tile->n}};
    const bool by_lines = given->value[OPTION_LINE_SWIZZLE];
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
            .swizzled = i < 2 && (by_lines || given->value[OPTION_SWIZZLE]),
            .line_swizzle = i < 2 && by_lines,
            .leading_expression = given->value[OPTION_RUNTIME_LD] ? pitches[i] : NULL,
            .rows = given->value[OPTION_MASKED] ? edges[i][0] : NULL,
            .columns = given->value[OPTION_MASKED] ? edges[i][1] : NULL};
        if (operands[i].swizzled && !given->value[OPTION_PLACE])
            operands[i].place = TLM_PLACE_SHARED;
    }
    if (given->value[OPTION_A_FROM]) {
        operands[0].place = TLM_PLACE_FRAGMENTS;
        operands[0].pointer = given->value[OPTION_A_FROM];
    }
}

static tlm_type scale_type(const char *text, int side) {
    const char *comma = strchr(text, ','), *start = side && comma ? comma + 1 : text;
    char name[64];
    tlm_type type = TLM_TYPE_NONE;
    snprintf(name, sizeof name, "%.*s", (int)(side ? strlen(start) : strcspn(start, ",")), start);
    if (strcasecmp(name, "none") != 0)
        must(tlm_type_parse(name, &type));
    return type;
}

static void read_scales(const invocation *given, tlm_tile_operand operands[2],
                        tlm_tile_scale scales[2]) {
    const char *types = given->value[OPTION_SCALE_TYPE];
    if (given->value[OPTION_SCALE_BLOCK] && !types)
        fail(EXIT_BAD_INPUT, "--scale-block needs --scale-type");
    for (int side = 0; types && side < 2; side++) {
        scales[side] = (tlm_tile_scale){.size = sizeof(tlm_tile_scale),
                                        .type = scale_type(types, side),
                                        .block = option_integer(given, OPTION_SCALE_BLOCK, 32)};
        operands[side].scale = scales[side].type ? &scales[side] : NULL;
    }
}

static void report(const tlm_tile_statement *made) {
    if (*made->reason)
        fprintf(stderr, "tilemma: %s; this is the scalar fallback\n", made->reason);
    if (*made->note)
        fprintf(stderr, "tilemma: %s\n", made->note);
    if (made->scratch_bytes && !json_output)
        fprintf(stderr, "tilemma: this needs %d bytes of scratch for each wave\n",
                made->scratch_bytes);
    if (!json_output) {
        printf("// ---- At file scope ----\n%s\n// ---- In the kernel ----\n%s", made->prelude,
               made->source);
        if (*made->closing)
            printf("    // ---- The k loop, with its updates ----\n%s", made->closing);
        return;
    }
    json_t *object = json_pack(
        "{s:b, s:o?, s:s, s:s?, s:i, s:i, s:i, s:b, s:i, s:i, s:i, s:i, s:s, s:s, s:o, s:s}",
        "accepted", made->accepted, "reason", made->accepted ? NULL : json_text(made->reason),
        "accumulator", tlm_type_name(made->accumulator), "instruction",
        made->accepted ? made->instruction : NULL, "loads_a", made->loads_a, "loads_b",
        made->loads_b, "mma_count", made->mma_count, "uses_ldmatrix", made->uses_ldmatrix, "wave",
        made->wave, "alignment", made->alignment, "scratch_bytes", made->scratch_bytes,
        "wave_barriers", made->wave_barriers, "note", made->note, "prelude", made->prelude,
        "source", json_text(made->source), "closing", made->closing);
    json_object_update_new(object,
                           json_pack("{s:b, s:b, s:[iii], s:i, s:s}", "ldmatrix_a",
                                     made->ldmatrix_a, "ldmatrix_b", made->ldmatrix_b, "fragment",
                                     made->fragment_m, made->fragment_n, made->fragment_k,
                                     "own_rows", made->own_rows, "rows_type", made->rows_type));
    print_json(object);
}

int run_tile(const invocation *given) {
    tlm_policy policy = option_policy(given);
    tlm_tile_operand operands[3];
    tlm_tile_scale scales[2];
    tlm_tile tile = {.size = sizeof tile,
                     .target = given->value[OPTION_TARGET],
                     .a = &operands[0],
                     .b = &operands[1],
                     .d = &operands[2],
                     .prefix = given->value[OPTION_PREFIX],
                     .dialect = (tlm_dialect)option_choice(given, OPTION_DIALECT,
                                                           "native|hip|rocwmma|cuda|metal"),
                     .site = (tlm_site)option_choice(given, OPTION_SITE,
                                                     "statement|scope|update|map|row-sum|row-max"),
                     .instruction = given->value[OPTION_INSTRUCTION],
                     .expression = given->value[OPTION_EXPRESSION],
                     .wave = option_integer(given, OPTION_WAVE, 0),
                     .rolled = given->value[OPTION_ROLLED] != NULL,
                     .starts_at_zero = given->value[OPTION_ZERO] != NULL,
                     .skips_store = given->value[OPTION_NO_STORE] != NULL,
                     .by_rows = given->value[OPTION_BY_ROWS] != NULL};
    if (!given->value[OPTION_SHAPE] && !given->value[OPTION_TYPES])
        return describe(given, &tile, &policy);
    if (given->value[OPTION_ALSO])
        fail(EXIT_BAD_INPUT, "--also lists arms, so it takes no --shape or --types");
    if (!given->value[OPTION_SHAPE] || !given->value[OPTION_TYPES])
        fail(EXIT_BAD_INPUT, "tile needs both --shape and --types, or neither to list the arms");
    int64_t shape[3];
    option_sizes(given, OPTION_SHAPE, "a shape MxNxK", 3, shape);
    tile.m = clamped(shape[0]);
    tile.n = clamped(shape[1]);
    tile.k = clamped(shape[2]);
    read_operands(given, &tile, operands);
    read_scales(given, operands, scales);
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
