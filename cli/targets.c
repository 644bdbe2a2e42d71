/* tilemma targets. */
#include <stdio.h>
#include <string.h>

#include "commands.h"

static const char families[][8] = {"", "cpu", "nvidia", "cdna", "rdna", "metal"};

static tlm_target_info query(const char *name) {
    tlm_target_info info = {.size = sizeof info};
    must(tlm_target_query(name, &info));
    return info;
}

static json_t *describe_target(const char *name) {
    tlm_target_info info = query(name);
    json_t *cards = json_array();
    if (!json_output)
        printf("%-16s %-7s %-13s", name, families[info.family], info.verified);
    for (int i = 0; tlm_card_name(i); i++) {
        if (strcmp(query(tlm_card_name(i)).name, name) != 0)
            continue;
        json_array_append_new(cards, json_string(tlm_card_name(i)));
        if (!json_output)
            printf(" %s", tlm_card_name(i));
    }
    if (!json_output)
        printf("\n");
    return json_pack("{s:s, s:s, s:s, s:b, s:i, s:i, s:o}", "name", name, "family",
                     families[info.family], "verified", info.verified, "native_f16",
                     info.native_f16, "wave", info.wave, "multiprocessors", info.multiprocessors,
                     "cards", cards);
}

int run_targets(const invocation *given) {
    (void)given;
    json_t *targets = json_array(), *devices = json_array();
    if (!json_output)
        printf("%-16s %-7s %-13s %s\n", "target", "family", "verified", "cards");
    for (int i = 0; tlm_target_name(i); i++)
        json_array_append_new(targets, describe_target(tlm_target_name(i)));
    tlm_device_info device = {.size = sizeof device};
    for (int i = 0; tlm_device_at(NULL, i, &device) == TLM_OK; i++) {
        if (!json_output)
            printf("%s%-8s %s: %s\n", i ? "" : "\nthis machine\n", device.name, device.description,
                   device.target);
        json_array_append_new(
            devices, json_pack("{s:s, s:s, s:o, s:b, s:i}", "name", device.name, "target",
                               device.target, "description", json_text(device.description),
                               "native_f16", device.native_f16, "processors", device.processors));
    }
    json_t *object = json_pack("{s:o, s:o}", "targets", targets, "devices", devices);
    if (json_output)
        print_json(object);
    else
        json_decref(object);
    return 0;
}
