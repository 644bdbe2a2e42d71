/* What this machine's CPU is. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cpu/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>

static bool has_all(unsigned bits, unsigned wanted) {
    return (bits & wanted) == wanted;
}

/* Linux saves the tiles only for a process that has asked. It refuses if a signal stack that is
 * already installed is too small for them. */
static bool may_use_tiles(void) {
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

/* An extension is usable only if the kernel saves its registers, which XCR0 tells. */
static uint32_t detect(void) {
    enum { SAVES_YMM = 0x6, SAVES_ZMM = 0xe6, SAVES_TILES = 0x60000 };
    enum { AMX_BF16 = 1 << 22, AVX512_FP16 = 1 << 23, AMX_TILE = 1 << 24, AMX_INT8 = 1 << 25 };
    unsigned a = 0, b = 0, c = 0, d = 0, saved, newer = 0, unused;
    __get_cpuid(1, &a, &b, &c, &d);
    if (!has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return GENERIC;
    __asm__("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_all(b, bit_AVX2) ||
        !has_all(saved, SAVES_YMM))
        return GENERIC;
    if (!has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) ||
        !has_all(saved, SAVES_ZMM))
        return AVX2;
    if (a >= 1)
        __get_cpuid_count(7, 1, &newer, &unused, &unused, &unused);
    if (!has_all(newer, bit_AVX512BF16) || !has_all(c, bit_AVX512VNNI))
        return AVX512;
    bool tiles =
        has_all(d, AMX_BF16 | AVX512_FP16 | AMX_TILE | AMX_INT8) && has_all(saved, SAVES_TILES);
    return tiles && may_use_tiles() ? AMX : AVX512_BF16;
}

void tlmi_host_name(char *name, size_t size) {
    unsigned words[13] = {0};
    for (size_t i = 0; i < 3; i++)
        __get_cpuid(0x80000002 + (unsigned)i, &words[4 * i], &words[4 * i + 1], &words[4 * i + 2],
                    &words[4 * i + 3]);
    tlmi_word brand = tlmi_whole_word((const char *)words);
    snprintf(name, size, "%.*s", brand.length, brand.start);
}
#else
#include <sys/auxv.h>

static uint32_t detect(void) {
#if defined(__aarch64__)
    unsigned long first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
    if (!(first & HWCAP_ASIMDHP) || !(first & HWCAP_ASIMDDP))
        return NEON;
    return second & HWCAP2_BF16 && second & HWCAP2_I8MM ? ARM_BF16 : ARM_FP16;
#else
    return GENERIC;
#endif
}

void tlmi_host_name(char *name, size_t size) {
    snprintf(name, size, "%s CPU", tlmi_host()->name);
}
#endif

static tlmi_target host;

static void find_host(void) {
    uint32_t architecture = detect();
    int index = 0;
    while (tlmi_target_at(index)->architecture != architecture)
        index++;
    host = *tlmi_target_at(index);
#ifdef _SC_LEVEL2_CACHE_SIZE
    long kib = sysconf(_SC_LEVEL2_CACHE_SIZE) / 1024;
    if (kib >= 128)
        host.cache_kib = (int)min64(kib, 2048);
#endif
}

const tlmi_target *tlmi_host(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_host);
    return &host;
}

bool tlmi_host_runs(const tlmi_target *target) {
    uint32_t own = tlmi_host()->architecture;
    uint32_t group = GENERIC | (own & ANY_X86 ? ANY_X86 : ANY_ARM);
    return target->architecture & group && target->architecture <= own;
}
