/* The public calls for tile statements. */
#include <stdlib.h>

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

/* Counts the arms, and lists them too if there is a descriptor. */
static size_t list_arms(const tlmi_setting *setting, tlm_tile_descriptor *descriptor,
                        tlm_tile_arm *arms) {
    size_t count = 0;
    for (int i = 0; i < TYPE_COUNT * TYPE_COUNT * TYPE_COUNT; i++) {
        tlmi_triple types = {i / TYPE_COUNT / TYPE_COUNT, i / TYPE_COUNT % TYPE_COUNT,
                             i % TYPE_COUNT};
        tlmi_arm arm;
        if (!(tlmi_formats[types.a].roles & tlmi_formats[types.b].roles & ROLE_OPERAND) ||
            !(tlmi_formats[types.d].roles & ROLE_RESULT) ||
            tlmi_find_arm(setting, types, &arm) != TLM_OK)
            continue;
        if (descriptor) { /* every side is a power of two */
            arms[count] = arm.public;
            descriptor->m = (int32_t)max64(descriptor->m, arm.public.m);
            descriptor->n = (int32_t)max64(descriptor->n, arm.public.n);
            descriptor->k = (int32_t)max64(descriptor->k, arm.public.k);
        }
        count++;
    }
    return count;
}

tlm_status tlm_tile_describe(const char *target, tlm_dialect dialect, const tlm_policy *policy,
                             tlm_tile_descriptor **descriptor) {
    REQUIRE(descriptor);
    *descriptor = NULL;
    tlmi_setting setting;
    TRY(find_setting(target, dialect, policy, &setting));
    size_t count = list_arms(&setting, NULL, NULL);
    tlm_tile_descriptor *made =
        calloc(1, sizeof *made + count * sizeof(tlm_tile_arm) + (count + 1) * sizeof(void *));
    if (!made)
        return FAIL_NO_MEMORY();
    tlm_tile_arm *arms = (tlm_tile_arm *)(made + 1);
    const tlm_tile_arm **list = (const tlm_tile_arm **)(arms + count);
    *made = (tlm_tile_descriptor){
        .size = sizeof *made, .wave = tlmi_usual_wave(&setting.target), .arms = list};
    list_arms(&setting, made, arms);
    for (size_t i = 0; i < count; i++)
        list[i] = &arms[i];
    *descriptor = made;
    return TLM_OK;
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
