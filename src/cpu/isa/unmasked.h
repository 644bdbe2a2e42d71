/* The first bytes of a vector, for instruction sets that cannot mask a load or a store. */
#ifndef TLMI_ISA_UNMASKED_H
#define TLMI_ISA_UNMASKED_H

#include "cpu/vector/types.h"

ALWAYS_INLINE void copy_both_ends(char *to, const char *from, int64_t count, size_t size) {
    memcpy(to, from, size);
    memcpy(to + count - size, from + count - size, size);
}

__attribute__((noinline, unused)) static void copy_short(char *to, const char *from,
                                                         int64_t count) {
    if (VECTOR_BYTES > 32 && count >= 32)
        copy_both_ends(to, from, count, 32);
    else if (VECTOR_BYTES > 16 && count >= 16)
        copy_both_ends(to, from, count, 16);
    else if (count >= 8)
        copy_both_ends(to, from, count, 8);
    else if (count >= 4)
        copy_both_ends(to, from, count, 4);
    else if (count >= 2)
        copy_both_ends(to, from, count, 2);
    else
        *to = *from;
}

ALWAYS_INLINE floats load_first(const void *from, int64_t count) {
    floats value = {0};
    copy_short((char *)&value, from, count);
    return value;
}

ALWAYS_INLINE void store_first(void *to, floats value, int64_t count) {
    copy_short(to, (const char *)&value, count);
}

#endif
