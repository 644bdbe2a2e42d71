/* Tilemma: targets and their instructions. Nothing here needs a device, and every string that it
 * returns lives as long as the library. Include <tilemma/tilemma.h>. */
#ifndef TILEMMA_CATALOG_H
#define TILEMMA_CATALOG_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tlm_family {
    TLM_FAMILY_CPU = 1,
    TLM_FAMILY_NVIDIA = 2,
    TLM_FAMILY_CDNA = 3,
    TLM_FAMILY_RDNA = 4,
    TLM_FAMILY_METAL = 5
} tlm_family;

typedef struct tlm_target_info {
    size_t size;
    const char *name;     /* canonical: "sm_90" for "h100" */
    const char *verified; /* "hardware", "emulated", "compiled" or "host-checked" */
    tlm_family family;
    int32_t wave;            /* the usual number of lanes; 0 on a CPU */
    int32_t multiprocessors; /* 0 on a CPU */
    int32_t native_f16;
    int32_t products; /* whole products can be planned for it */
    int32_t reserved;
} tlm_target_info;

/* The canonical name of target `index`, or null past the last. */
TLM_API const char *tlm_target_name(int32_t index);

/* The name of card `index` ("h100"), which serves wherever a target does, or null past the last. */
TLM_API const char *tlm_card_name(int32_t index);

/* Takes a target, a card or "host", with any feature suffixes ("gfx90a:xnack-", "sm_90:sms=114").
 */
TLM_API tlm_status tlm_target_query(const char *target, tlm_target_info *info);

#ifdef __cplusplus
}
#endif
#endif
