/* One patch of a plan's result. */
#ifndef TLMI_REPLAY_H
#define TLMI_REPLAY_H

#include "simulate/lanes.h"

typedef struct {
    _Alignas(64) tlmi_chunk chunk;
    tlmi_square sum;
    tlmi_square value; /* the result, before it is rounded to D's type */
} tlmi_replay;

void tlmi_replay_patch(const tlmi_patch *patch, tlmi_replay *work);

/* An activation as an epilogue in `type` computes it: in f32, or else in f64 and then rounded. */
double tlmi_replay_activation(tlmi_epilogue_step step, tlm_type type, double x);

#endif
