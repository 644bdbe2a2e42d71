/* One patch of a plan's result. */
#ifndef TLMI_REPLAY_H
#define TLMI_REPLAY_H

#include "simulate/lanes.h"

typedef struct {
    tlmi_chunk chunk;
    tlmi_square sum;
    tlmi_square value; /* the result, before it is rounded to D's type */
} tlmi_replay;

void tlmi_replay_patch(const tlmi_patch *patch, tlmi_replay *work);

#endif
