#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "commands.h"

#define FILE_OPTIONS (OPERATION_OPTIONS | WITH(OUTPUT) | WITH(THREADS) | WITH(CHECK))
#define PLAN_USAGE "--target T --shape MxNxK --types A,B,D [OPTIONS]"

static const command commands[] = {
    {"matmul", "A B -o D.npy [OPTIONS]", "Multiply two matrices from files.", 2,
     FILE_OPTIONS | WITH(DEVICE), 0, run_matmul},
    {"simulate", "A B -o D.npy --target T [OPTIONS]",
     "Compute, on this CPU, the bits that a target would give.", 2, FILE_OPTIONS | WITH(TARGET), 0,
     run_simulate},
    {"diagnose", "A B D [OPTIONS]",
     "Say which arithmetic explains a D from anywhere, or where it is wrong.", 3,
     OPERATION_OPTIONS | WITH(THREADS) | WITH(TARGET) | WITH(PLOT), 0, run_diagnose},
    {"explain", PLAN_USAGE, "Show a plan's instruction, roundings and refusals.", 0,
     OPERATION_OPTIONS | WITH(TARGET), WITH(SHAPE) | WITH(TYPES), run_explain},
    {"emit", PLAN_USAGE, "Print a GPU plan's standalone source.", 0, OPERATION_OPTIONS | WITH(NAME),
     WITH(TARGET) | WITH(SHAPE) | WITH(TYPES), run_emit},
    {"targets", "[OPTIONS]", "List the targets, how each was verified, and this machine's devices.",
     0, 0, 0, run_targets},
    {"instructions", "--target T [OPTIONS]",
     "List a target's instructions, or print one's wrapper.", 0,
     WITH(TARGET) | WITH(INSTRUCTION) | WITH(WAVE) | WITH(TYPES), 0, run_instructions},
    {"layout", "--target T --instruction I --matrix a|b|d [--csv|--svg]",
     "Show which lane and register holds each element.", 0,
     WITH(WAVE) | WITH(TYPES) | WITH(CSV) | WITH(SVG),
     WITH(TARGET) | WITH(INSTRUCTION) | WITH(MATRIX), run_layout},
    {"select", "--target T --types A,B --tile MxN [OPTIONS]",
     "Choose the instruction for a wave's tile.", 0,
     WITH(SINGLE_RATE) | WITH(SCALED) | WITH(SCALE_TYPE) | WITH(SCALE_BLOCK),
     WITH(TARGET) | WITH(TYPES) | WITH(TILE), run_select},
    {"tile", PLAN_USAGE, "Print D += A B on one block, for your own kernel; or list the arms.", 0,
     WITH(SHAPE) | WITH(TYPES) | WITH(POLICY) | WITH(TRANS_A) | WITH(TRANS_B) | WITH(LDA) |
         WITH(LDB) | WITH(LDD) | WITH(DIALECT) | WITH(SITE) | WITH(PLACE) | WITH(SWIZZLE) |
         WITH(PREFIX) | WITH(INSTRUCTION) | WITH(WAVE) | WITH(LINE_SWIZZLE) | WITH(RUNTIME_LD) |
         WITH(MASKED) | WITH(SCALE_TYPE) | WITH(SCALE_BLOCK) | WITH(ROLLED) | WITH(ZERO) |
         WITH(NO_STORE) | WITH(BY_ROWS) | WITH(EXPRESSION) | WITH(A_FROM) | WITH(ALSO),
     WITH(TARGET), run_tile},
    {"bench", "[OPTIONS]", "Time a product on the best device here, or a named one, and check it.",
     0, OPERATION_OPTIONS | WITH(DEVICE) | WITH(SHAPE) | WITH(THREADS), 0, run_bench},
};

static void print_usage(FILE *stream) {
    fprintf(stream, "usage: tilemma COMMAND [OPTIONS]\n\n"
                    "Mixed-precision matrix products under a numerics policy that you state.\n\n");
    for (int i = 0; i < COUNT(commands); i++)
        fprintf(stream, "  %-14s%s\n", commands[i].name, commands[i].summary);
    fprintf(stream, "\nSee 'tilemma COMMAND --help', and 'tilemma --version'. The exit status is 0 "
                    "on success,\n"
                    "1 on a refusal or a failed check, and 2 on bad usage or input.\n");
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_BAD_INPUT;
    }
    if (argc == 3 && !strcmp(argv[1], "help")) {
        argv[1] = argv[2];
        argv[2] = "--help";
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_usage(stdout);
        return 0;
    }
    if (!strcmp(argv[1], "--version")) {
        printf("tilemma %s\n", tlm_version());
        return 0;
    }
    for (int i = 0; i < COUNT(commands); i++)
        if (!strcmp(argv[1], commands[i].name)) {
            invocation given = parse_invocation(&commands[i], argc - 1, argv + 1);
            json_output = given.value[OPTION_JSON];
            return commands[i].run(&given);
        }
    fail(EXIT_BAD_INPUT, "unknown command '%s'; see 'tilemma --help'", argv[1]);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) /* a usage error may come before the option is reached */
        json_output |= !strcmp(argv[i], "--json");
    int status = dispatch(argc, argv);
    json_output = false;
    if (fflush(stdout) || ferror(stdout))
        fail(EXIT_REFUSED, "cannot write to standard output: %s", strerror(errno));
    return status;
}
