/* A GPU plan as the argument of its kernels. */
#ifndef TLMI_LAUNCH_H
#define TLMI_LAUNCH_H

#include "arguments.h"
#include "plan/plan.h"

/* Everything but the pointers, alpha, beta and stays_integer, which belong to a run. */
void tlmi_kernel_arguments(const tlm_plan *plan, Arguments *arguments);

typedef enum { ENTRY_CONVERT, ENTRY_MATMUL, ENTRY_FINISH, ENTRY_COUNT } tlmi_entry;

extern const char tlmi_entry_names[ENTRY_COUNT][16];

typedef struct {
    tlmi_entry entry;
    int64_t blocks;
    int threads, shared_bytes, cluster;
    int maps; /* of the three tensor maps that follow the arguments, how many are used */
} tlmi_launch;

/* The launches of one run, in order, and their count. Without a product, alpha or K is 0. */
int tlmi_launches(const tlm_plan *plan, bool has_product, tlmi_launch launches[ENTRY_COUNT]);

#endif
