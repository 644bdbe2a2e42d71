/* The public calls for tile statements. */
#include <stdlib.h>
#include <string.h>

#include "api/context.h"
#include "tile/tile.h"

static tlm_status find_setting(const char *target, tlm_dialect dialect, const tlm_policy *policy,
                               tlmi_setting *setting) {
    tlmi_target found;
    TRY(tlmi_find_target(target, &found));
    return tlmi_setting_make(&found, dialect, policy, setting);
}

tlm_status tlm_tile_arm_query(const char *target, tlm_dialect dialect, const tlm_policy *policy,
                              tlm_type a, tlm_type b, tlm_type d, tlm_tile_arm *arm) {
    tlmi_setting setting;
    tlmi_arm found;
    TRY(tlmi_check_triple((tlmi_triple){a, b, d}));
    TRY(find_setting(target, dialect, policy, &setting));
    TRY(tlmi_find_arm(&setting, (tlmi_triple){a, b, d}, &found));
    return tlmi_export("the arm", arm, &found.public, sizeof found.public);
}

/* Every side and multiple is a power of two, so the larger suits both. */
#define WIDEN(common, own, field) ((common)->field = (int32_t)max64((common)->field, (own)->field))

static bool find_common_arm(const tlmi_setting *settings, int count, tlmi_triple types,
                            tlm_tile_arm *common) {
    for (int i = 0; i < count; i++) {
        tlmi_arm arm;
        const tlm_tile_arm *own = &arm.public;
        if (tlmi_find_arm(&settings[i], types, &arm) != TLM_OK)
            return false;
        if (i == 0)
            *common = *own;
        if (own->accumulator != common->accumulator)
            return false;
        WIDEN(common, own, m), WIDEN(common, own, n), WIDEN(common, own, k);
        WIDEN(common, own, lda_multiple), WIDEN(common, own, ldb_multiple);
        WIDEN(common, own, ldd_multiple);
        if (strcmp(own->instruction, common->instruction) != 0)
            memset(common->instruction, 0, sizeof common->instruction);
        common->operand_a = own->operand_a == common->operand_a ? own->operand_a : TLM_TYPE_NONE;
        common->operand_b = own->operand_b == common->operand_b ? own->operand_b : TLM_TYPE_NONE;
        common->note = *common->note ? common->note : own->note;
    }
    return true;
}

/* Appends every arm. */
static size_t list_arms(const tlmi_setting *settings, int targets, tlmi_text *arms) {
    size_t count = 0;
    for (int i = 0; i < TYPE_COUNT * TYPE_COUNT * TYPE_COUNT; i++) {
        tlmi_triple types = {i / TYPE_COUNT / TYPE_COUNT, i / TYPE_COUNT % TYPE_COUNT,
                             i % TYPE_COUNT};
        tlm_tile_arm arm;
        if (!(tlmi_formats[types.a].roles & tlmi_formats[types.b].roles & ROLE_OPERAND) ||
            !(tlmi_formats[types.d].roles & ROLE_RESULT) ||
            !find_common_arm(settings, targets, types, &arm))
            continue;
        tlmi_append(arms, &arm, sizeof arm);
        count++;
    }
    return count;
}

/* One allocation: the descriptor, its arms, and the list of them. */
static tlm_status describe(const tlmi_setting *settings, int targets,
                           tlm_tile_descriptor **descriptor) {
    tlm_tile_descriptor head = {.size = sizeof head, .wave = tlmi_usual_wave(&settings->target)};
    for (int i = 1; i < targets; i++)
        head.wave = head.wave == tlmi_usual_wave(&settings[i].target) ? head.wave : 0;
    tlmi_text text = {0};
    char *bytes;
    tlmi_append(&text, &head, sizeof head);
    size_t count = list_arms(settings, targets, &text);
    for (size_t i = 0; i <= count; i++)
        tlmi_append(&text, (const void *)&(const void *){NULL}, sizeof(void *));
    TRY(tlmi_text_finish(&text, &bytes));
    tlm_tile_descriptor *made = *descriptor = (tlm_tile_descriptor *)bytes;
    tlm_tile_arm *arms = (tlm_tile_arm *)(made + 1);
    const tlm_tile_arm **list = (const tlm_tile_arm **)(arms + count);
    made->arms = list;
    for (size_t i = 0; i < count; i++) {
        list[i] = &arms[i];
        WIDEN(made, list[i], m), WIDEN(made, list[i], n), WIDEN(made, list[i], k);
    }
    return TLM_OK;
}

tlm_status tlm_tile_describe_common(const char *const *targets, int32_t count, tlm_dialect dialect,
                                    const tlm_policy *policy, tlm_tile_descriptor **descriptor) {
    REQUIRE(descriptor);
    *descriptor = NULL;
    REQUIRE(targets);
    if (count < 1)
        return FAIL(TLM_INVALID, "the set of targets is empty");
    tlmi_setting *settings = malloc((size_t)count * sizeof *settings);
    tlm_status status = settings ? TLM_OK : FAIL_NO_MEMORY();
    for (int i = 0; i < count && status == TLM_OK; i++)
        status = find_setting(targets[i], dialect, policy, &settings[i]);
    if (status == TLM_OK)
        status = describe(settings, count, descriptor);
    free(settings);
    return status;
}

tlm_status tlm_tile_describe(const char *target, tlm_dialect dialect, const tlm_policy *policy,
                             tlm_tile_descriptor **descriptor) {
    return tlm_tile_describe_common(&target, 1, dialect, policy, descriptor);
}

static tlm_status import_request(const tlm_tile *tile, const tlm_policy *policy,
                                 tlmi_request *request) {
    TRY(tlmi_import("the tile", &request->tile, sizeof request->tile, tile));
    TRY(find_setting(request->tile.target, request->tile.dialect, policy, &request->setting));
    return tlmi_request_settle(request);
}

tlm_status tlm_tile_accepts(const tlm_tile *tile, const tlm_policy *policy) {
    tlmi_request request;
    tlmi_arm arm;
    TRY(import_request(tile, policy, &request));
    return tlmi_tile_accepts(&request, &arm);
}

tlm_status tlm_tile_render(const tlm_tile *tile, const tlm_policy *policy,
                           tlm_tile_statement **statement) {
    REQUIRE(statement);
    *statement = NULL;
    tlmi_request request;
    TRY(import_request(tile, policy, &request));
    return tlmi_tile_render(&request, statement);
}
