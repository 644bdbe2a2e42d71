/* Targets. RDNA's multiprocessors are pairs of compute units, as HIP counts them. The counts for
 * gfx117x and gfx125x are not those of any known card. */
#include <string.h>

#include "catalog/cards.h"

#define CPU(name, architecture, verified, cache)                                                   \
    {name, architecture, TLM_FAMILY_CPU, verified, 0, cache, 0}
#define NVIDIA(name, architecture, verified, count, rate)                                          \
    {name, architecture, TLM_FAMILY_NVIDIA, verified, count, 0, rate}
#define CDNA(name, architecture, count) {name, architecture, TLM_FAMILY_CDNA, EMULATED, count, 0, 0}
#define RDNA(name, architecture, count) {name, architecture, TLM_FAMILY_RDNA, EMULATED, count, 0, 0}

static const tlmi_target targets[] = {
    CPU("generic", GENERIC, HARDWARE, 256),
    CPU("x86-avx2", AVX2, HARDWARE, 512),
    CPU("x86-avx512", AVX512, HARDWARE, 1024),
    CPU("x86-avx512-bf16", AVX512_BF16, HARDWARE, 1024),
    CPU("x86-amx", AMX, HARDWARE, 2048),
    CPU("arm-neon", NEON, EMULATED, 512),
    CPU("arm-fp16", ARM_FP16, EMULATED, 1024),
    CPU("arm-bf16", ARM_BF16, EMULATED, 1024),
    NVIDIA("sm_70", SM70, HOST_CHECKED, 80, 512),
    NVIDIA("sm_72", SM70, HOST_CHECKED, 8, 512),
    NVIDIA("sm_75", SM75, EMULATED, 40, 512),
    NVIDIA("sm_80", SM80, EMULATED, 108, 1024),
    NVIDIA("sm_86", SM86, EMULATED, 84, 512),
    NVIDIA("sm_87", SM86, EMULATED, 16, 1024),
    NVIDIA("sm_89", SM89, EMULATED, 128, 512),
    NVIDIA("sm_90", SM90, HARDWARE, 132, 2048),
    NVIDIA("sm_100", SM100, EMULATED, 148, 2048),
    NVIDIA("sm_103", SM100, EMULATED, 148, 2048),
    NVIDIA("sm_110", SM100, EMULATED, 20, 2048),
    NVIDIA("sm_120", SM120, EMULATED, 170, 512),
    NVIDIA("sm_121", SM120, EMULATED, 48, 512),
    CDNA("gfx908", GFX908, 120),
    CDNA("gfx90a", GFX90A, 104),
    CDNA("gfx942", GFX942, 304),
    CDNA("gfx950", GFX950, 256),
    RDNA("gfx1100", GFX11, 48),
    RDNA("gfx1101", GFX11, 30),
    RDNA("gfx1102", GFX11, 16),
    RDNA("gfx1103", GFX11, 6),
    RDNA("gfx1150", GFX11, 8),
    RDNA("gfx1151", GFX11, 20),
    RDNA("gfx1152", GFX11, 4),
    RDNA("gfx1153", GFX11, 1),
    RDNA("gfx1170", GFX117, 4),
    RDNA("gfx1171", GFX117, 4),
    RDNA("gfx1172", GFX117, 4),
    RDNA("gfx1200", GFX12, 16),
    RDNA("gfx1201", GFX12, 32),
    RDNA("gfx1250", GFX125, 256),
    RDNA("gfx1251", GFX125, 256),
    {"metal", METAL, TLM_FAMILY_METAL, HOST_CHECKED, 10, 0, 0},
};

const tlmi_target *tlmi_target_at(int index) {
    return index >= 0 && index < COUNT_OF(targets) ? &targets[index] : NULL;
}

const char *tlm_target_name(int32_t index) {
    return tlmi_target_at(index) ? targets[index].name : NULL;
}

static const tlmi_target *find(const char *name) {
    for (int i = 0; i < COUNT_OF(targets); i++) {
        const tlmi_target *row = &targets[i];
        const char *rest = tlmi_skip_name(name, row->name);
        /* NVIDIA's "sm_90a" and "sm_100f" */
        if (rest &&
            (!*rest || (row->family == TLM_FAMILY_NVIDIA && !rest[1] && strchr("af", *rest))))
            return row;
    }
    return NULL;
}

static tlm_status apply_suffix(tlmi_word suffix, tlmi_target *target) {
    static const char neutral[][12] = {"xnack+", "xnack-", "sramecc+", "sramecc-"};
    if (target->architecture & (ANY_CDNA | ANY_RDNA))
        for (int i = 0; i < COUNT_OF(neutral); i++)
            if (tlmi_word_is(suffix, neutral[i]))
                return TLM_OK;
    if (target->family != TLM_FAMILY_CPU && suffix.length > 4 &&
        tlmi_word_is((tlmi_word){4, suffix.start}, "sms=")) {
        target->multiprocessors =
            tlmi_word_number((tlmi_word){suffix.length - 4, suffix.start + 4});
        if (target->multiprocessors >= 1 && target->multiprocessors <= 4096)
            return TLM_OK;
    }
    return FAIL(TLM_REFUSED, "the target %s has no feature '%.*s'", target->name, suffix.length,
                suffix.start);
}

tlm_status tlmi_target_parse(const char *text, tlmi_target *target) {
    tlmi_word name = tlmi_next_word(&text, ":");
    char plain[PLAIN_NAME_BYTES];
    tlmi_plain_name(name, plain);
    const tlmi_target *row = find(plain);
    const tlmi_card *card = row ? NULL : tlmi_find_card(plain);
    if (card)
        row = find(card->target);
    if (!row) {
        tlmi_text message = {0};
        tlmi_print(&message, "unknown target '%.*s'; the targets are host", name.length,
                   name.start);
        for (int i = 0; i < COUNT_OF(targets); i++)
            tlmi_print(&message, " %s", targets[i].name);
        tlmi_print(&message, ". A card that is not known by name is its target and its number of "
                             "multiprocessors, as in sm_86:sms=68");
        return tlmi_text_fail(&message, TLM_REFUSED);
    }
    *target = *row;
    if (card)
        target->multiprocessors = card->multiprocessors;
    while (text)
        TRY(apply_suffix(tlmi_next_word(&text, ":"), target));
    return TLM_OK;
}

bool tlmi_native_f16(const tlmi_target *target) {
    return target->architecture & (AMX | ARM_FP16 | ARM_BF16 | ANY_GPU);
}

int tlmi_usual_wave(const tlmi_target *target) {
    if (target->family == TLM_FAMILY_CPU)
        return 0;
    return target->family == TLM_FAMILY_CDNA ? 64 : 32;
}

void tlmi_target_describe(const tlmi_target *target, tlm_target_info *info) {
    static const char labels[][16] = {"hardware", "emulated", "compiled", "host-checked"};
    *info = (tlm_target_info){.name = find(target->name)->name,
                              .verified = labels[target->verified],
                              .family = target->family,
                              .wave = tlmi_usual_wave(target),
                              .multiprocessors = target->multiprocessors,
                              .native_f16 = tlmi_native_f16(target)};
}
