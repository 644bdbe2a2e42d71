/* How the command and the Python package both read the catalogue. */
#ifndef FRONTEND_CATALOG_H
#define FRONTEND_CATALOG_H

#include <stdbool.h>

#include "tilemma/tilemma.h"

static const char subnormal_names[][8] = {"unknown", "kept", "flushed"};

/* A type that is none stands for any. */
static inline bool instruction_takes(const tlm_instruction_info *info, const tlm_type types[3]) {
    return (!types[0] || (info->a_types >> types[0] & info->b_types >> types[1] & 1)) &&
           (!types[2] || types[2] == info->accumulator);
}

/* Of a set of targets, on any. */
static inline bool arm_widens(const tlm_tile_arm *arm) {
    bool rounds = arm->a == TLM_F32 && arm->b == TLM_F32 && arm->accumulator == TLM_F32;
    return !rounds && (arm->operand_a != arm->a || arm->operand_b != arm->b);
}

#endif
