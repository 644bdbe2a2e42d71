#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "options.h"

/* Each returns the exit status. */
int run_matmul(const invocation *given);
int run_simulate(const invocation *given);
int run_diagnose(const invocation *given);
int run_explain(const invocation *given);
int run_emit(const invocation *given);
int run_targets(const invocation *given);
int run_bench(const invocation *given);
int run_instructions(const invocation *given);
int run_layout(const invocation *given);
int run_select(const invocation *given);
int run_tile(const invocation *given);

/* From --target, --instruction, --wave and --types. */
tlm_instruction option_instruction(const invocation *given);

#endif
