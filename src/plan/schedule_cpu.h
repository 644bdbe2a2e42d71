/* A CPU's schedule: its blocks, and its tasks for a number of threads. */
#ifndef TLMI_SCHEDULE_CPU_H
#define TLMI_SCHEDULE_CPU_H

#include "plan/problem.h"

typedef struct {
    int64_t depth; /* the values of K that are packed at a time */
    int64_t
        columns; /* of the right operand, packed at a time; they stay in the second-level cache */
} tlmi_cpu_schedule;

/* D is cut into tasks that share nothing. Each worker has scratch memory with these parts. */
typedef struct {
    int threads;
    int64_t tasks[2], extent[2]; /* how many along rows and columns, and how large */
    int64_t columns;             /* a task's columns, cut into equal blocks */
    int64_t left_pitch, sums_pitch;
    size_t left, right, sums, totals, rows, bytes; /* offsets, and their end */
} tlmi_cpu_partition;

void tlmi_schedule_cpu(tlm_plan *plan);
tlmi_cpu_partition tlmi_partition_cpu(const tlm_plan *plan, int threads);

#endif
