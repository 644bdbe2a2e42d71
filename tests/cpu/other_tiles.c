#include "other_tiles.h"

#include <stdio.h>
#include <string.h>

#include "trial.h"

#ifdef MODELLED
#include "model/instructions.h"
#endif

static const char *with_tiles;

/* Loads `configuration`, or reads the present one into it. */
static void exchange_tile_configuration(bool loads, uint8_t (*configuration)[64]) {
#if defined(MODELLED)
    loads ? model_ldtilecfg(configuration) : model_sttilecfg(configuration);
#elif defined(__x86_64__)
    if (loads)
        __asm__ volatile("ldtilecfg %0" : : "m"(*configuration));
    else
        __asm__ volatile("sttilecfg %0" : "=m"(*configuration));
#else
    (void)loads, (void)configuration;
#endif
}

static bool check_family(int index, char failure[FAILURE_BYTES]) {
    const trial self = {.device = with_tiles,
                        .family = index ? "direct" : "panels",
                        .a = TLM_BF16,
                        .b = TLM_BF16,
                        .d = TLM_BF16,
                        .m = 40,
                        .n = 40,
                        .k = 64};
    uint8_t own[64] = {[0] = 1, [16] = 32, [48] = 8}, after[64] = {0};
    exchange_tile_configuration(true, &own);
    const bool is_right = trial_run(&self, NULL, failure);
    exchange_tile_configuration(false, &after);
    if (is_right)
        snprintf(failure, FAILURE_BYTES, "the tiles' configuration has changed");
    return is_right && memcmp(own, after, sizeof own) == 0;
}

int count_disturbed_tiles(const char *device) {
    with_tiles = device;
    return count_failures(2, check_family);
}
