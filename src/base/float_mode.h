/* The caller may round differently, flush subnormals or trap. Enter sets the IEEE default, and
 * returns what leave needs to put the caller's mode back. */
#ifndef TLMI_FLOAT_MODE_H
#define TLMI_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)
enum { DEFAULT_FLOAT_MODE = 0x1f80, STATUS_FLAGS = 0x3f };

static inline uint64_t tlmi_get_float_mode(void) {
    return __builtin_ia32_stmxcsr() & ~(unsigned)STATUS_FLAGS;
}

static inline void tlmi_set_float_mode(uint64_t mode) {
    __builtin_ia32_ldmxcsr((unsigned)mode | (__builtin_ia32_stmxcsr() & STATUS_FLAGS));
}
#elif defined(__aarch64__)
enum { DEFAULT_FLOAT_MODE = 0 };

static inline uint64_t tlmi_get_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void tlmi_set_float_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
#include <fenv.h>

enum { DEFAULT_FLOAT_MODE = FE_TONEAREST };

static inline uint64_t tlmi_get_float_mode(void) {
    return (uint64_t)fegetround();
}

static inline void tlmi_set_float_mode(uint64_t mode) {
    fesetround((int)mode);
}
#endif

static inline uint64_t tlmi_enter_float_mode(void) {
    uint64_t saved = tlmi_get_float_mode();
    if (saved != DEFAULT_FLOAT_MODE)
        tlmi_set_float_mode(DEFAULT_FLOAT_MODE);
    return saved;
}

static inline void tlmi_leave_float_mode(uint64_t saved) {
    if (saved != DEFAULT_FLOAT_MODE)
        tlmi_set_float_mode(saved);
}

#endif
