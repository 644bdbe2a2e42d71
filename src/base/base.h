/* What every layer needs: failures, sized structs and small integer helpers. */
#ifndef TLMI_BASE_H
#define TLMI_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tilemma/catalog.h"
#include "tilemma/pack.h"
#include "tilemma/tile.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))
#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Returns from the calling function if `call` fails. For functions that hold nothing to release. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        tlm_status tried = (call);                                                                 \
        if (tried != TLM_OK)                                                                       \
            return tried;                                                                          \
    } while (0)

/* Sets the thread's message, and has the value `status`. */
#define FAIL(status, ...) (tlmi_set_message(__VA_ARGS__), (status))
#define FAIL_NO_MEMORY() FAIL(TLM_NO_MEMORY, "out of memory")
#define REQUIRE(pointer) TRY((pointer) ? TLM_OK : FAIL(TLM_INVALID, "%s is null", #pointer))

void tlmi_set_message(const char *format, ...) PRINTF_LIKE(1);

/* The size that a public struct had in its first release. Each one that has grown has a row. */
#define FIRST_SIZE(pointer, size)                                                                  \
    _Generic((pointer),                                                                            \
        tlm_arguments *: offsetof(tlm_arguments, allocate_workspace),                              \
        tlm_matrix *: offsetof(tlm_matrix, encoding),                                              \
        tlm_problem *: offsetof(tlm_problem, grouping),                                            \
        tlm_policy *: offsetof(tlm_policy, weight_arithmetic),                                     \
        tlm_source *: offsetof(tlm_source, rounds_scales_up),                                      \
        tlm_tile *: offsetof(tlm_tile, instruction),                                               \
        tlm_tile_operand *: offsetof(tlm_tile_operand, leading_expression),                        \
        tlm_tile_arm *: offsetof(tlm_tile_arm, operand_a),                                         \
        tlm_selection_key *: offsetof(tlm_selection_key, scale_type),                              \
        tlm_instruction_info *: offsetof(tlm_instruction_info, scale_types),                       \
        default: (size))

/* Copies a caller's sized struct into ours. Fields that we lack must be zero, and those that the
 * caller lacks become zero. */
#define tlmi_import(what, ours, size, theirs)                                                      \
    tlmi_import_sized(what, ours, FIRST_SIZE(ours, size), size, theirs)
tlm_status tlmi_import_sized(const char *what, void *ours, size_t first_size, size_t size,
                             const void *theirs);

/* Fills as much of a caller's sized struct as it has, and zeroes the fields that we lack. */
#define tlmi_export(what, theirs, ours, size)                                                      \
    tlmi_export_sized(what, theirs, ours, FIRST_SIZE(ours, size), size)
tlm_status tlmi_export_sized(const char *what, void *theirs, const void *ours, size_t first_size,
                             size_t size);

static inline tlm_status tlmi_check_reserved(const char *what, int32_t reserved) {
    return reserved ? FAIL(TLM_INVALID, "the reserved field of %s is not zero", what) : TLM_OK;
}

static inline int64_t min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t abs64(int64_t a) {
    return a < 0 ? -a : a;
}

static inline int64_t divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline int64_t round_up(int64_t a, int64_t multiple) {
    return divide_up(a, multiple) * multiple;
}

static inline void *align_up(void *pointer, size_t alignment) {
    return (char *)pointer + (-(uintptr_t)pointer & (alignment - 1));
}

#endif
