/* The command line. One table of options serves every subcommand. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "report.h"

/* The first four are in the order of array_role, from SCALE_A. */
typedef enum {
    OPTION_SCALE_A,
    OPTION_SCALE_B,
    OPTION_C,
    OPTION_BIAS,
    OPTION_BLOCK_A,
    OPTION_BLOCK_B,
    OPTION_SCALE_TYPE,
    OPTION_BIAS_TYPE,
    OPTION_OUTPUT,
    OPTION_DEVICE,
    OPTION_TARGET,
    OPTION_SHAPE,
    OPTION_TYPES,
    OPTION_OUT_TYPE,
    OPTION_POLICY,
    OPTION_TRANS_A,
    OPTION_TRANS_B,
    OPTION_ALPHA,
    OPTION_BETA,
    OPTION_ACTIVATION,
    OPTION_THREADS,
    OPTION_INSTRUCTION,
    OPTION_WAVE,
    OPTION_MATRIX,
    OPTION_CSV,
    OPTION_SVG,
    OPTION_TILE,
    OPTION_SINGLE_RATE,
    OPTION_SCALED,
    OPTION_LDA,
    OPTION_LDB,
    OPTION_LDD,
    OPTION_DIALECT,
    OPTION_SITE,
    OPTION_PLACE,
    OPTION_SWIZZLE,
    OPTION_PREFIX,
    OPTION_LINE_SWIZZLE,
    OPTION_RUNTIME_LD,
    OPTION_MASKED,
    OPTION_SCALE_BLOCK,
    OPTION_ROLLED,
    OPTION_ZERO,
    OPTION_NO_STORE,
    OPTION_BY_ROWS,
    OPTION_EXPRESSION,
    OPTION_A_FROM,
    OPTION_ALSO,
    OPTION_NAME,
    OPTION_PLOT,
    OPTION_CHECK,
    OPTION_JSON,
    OPTION_HELP,
    OPTIONS
} option_id;

#define WITH(name) ((uint64_t)1 << OPTION_##name)
#define OPERATION_OPTIONS                                                                          \
    (WITH(SCALE_A) | WITH(SCALE_B) | WITH(C) | WITH(BIAS) | WITH(BLOCK_A) | WITH(BLOCK_B) |        \
     WITH(SCALE_TYPE) | WITH(BIAS_TYPE) | WITH(TYPES) | WITH(OUT_TYPE) | WITH(POLICY) |            \
     WITH(TRANS_A) | WITH(TRANS_B) | WITH(ALPHA) | WITH(BETA) | WITH(ACTIVATION))

typedef struct {
    const char *value[OPTIONS]; /* null if not given; empty for a switch */
    char **files;
} invocation;

typedef struct {
    const char *name, *usage, *summary;
    int files;
    uint64_t accepted, required;
    int (*run)(const invocation *given);
} command;

/* argv starts at the subcommand. Prints its help and exits, if that is asked for. */
invocation parse_invocation(const command *self, int argc, char **argv);

/* These read an option, and fail with a message that names it. An absent one gives its default.
 * One size stands for all of them. */
void option_sizes(const invocation *given, option_id id, const char *form, int count,
                  int64_t *sizes);
int32_t option_integer(const invocation *given, option_id id, int32_t usual);
double option_real(const invocation *given, option_id id, double usual);
tlm_policy option_policy(const invocation *given);

/* The index of the option's value in "one|other". Of several, one value may stand for all. */
int option_choice(const invocation *given, option_id id, const char *choices);
void option_choices(const invocation *given, option_id id, const char *choices, int count,
                    int *chosen);

/* The library refuses the largest value, as it would anything larger. */
static inline int32_t clamped(int64_t size) {
    return size < INT32_MAX ? (int32_t)size : INT32_MAX;
}

/* --types A[,B[,D]], then --out-type. One type is both A's and B's; others left out are none. */
void option_types(const invocation *given, tlm_type types[3]);

/* --scale-type A[,B], and then --bias-type. A type that is not given is none. */
void option_factor_types(const invocation *given, tlm_type types[3]);

/* Reads `count` sizes: "128x4096x4096", "128,4096,4096" or "(128, 4096, 4096)". */
bool parse_sizes(const char *text, int count, int64_t *sizes);

/* Reads a finite number. */
bool parse_real(const char *text, double *value);

#endif
