/* cmocka, with the headers that it wants first. */
#ifndef TEST_H
#define TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "trial.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* The exit status that CTest shows as "Skipped". */
enum { SKIPPED = 77 };

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != TLM_OK)                                                                      \
            fail_msg("%s", tlm_error_message());                                                   \
    } while (0)

#define assert_fails(call, status, words)                                                          \
    do {                                                                                           \
        assert_int_equal(call, status);                                                            \
        if (!strstr(tlm_error_message(), words))                                                   \
            fail_msg("'%s' is not in: %s", words, tlm_error_message());                            \
    } while (0)

static inline tlm_matrix row_major(tlm_type type, int64_t pitch) {
    return (tlm_matrix){
        .size = sizeof(tlm_matrix), .type = type, .row_stride = pitch, .column_stride = 1};
}

#endif
