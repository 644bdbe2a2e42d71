/* How lower layers use threads that they do not own. */
#ifndef TLMI_WORKERS_H
#define TLMI_WORKERS_H

#include "base/base.h"
#include "tilemma/matmul.h"

typedef struct {
    int threads;
    void (*parallel_for)(void *owner, int32_t count, tlm_task *task, void *job);
    void *owner;
    void (*progress)(void *user, double done); /* may be null */
    void *user;
} tlmi_workers;

/* Does item `index` of a job. No two items that run at once have the same `worker`. */
typedef void tlmi_item(void *job, int64_t index, int worker);

/* Deals out the items to at most `threads` workers, each in the default floating-point mode. */
void tlmi_share(const tlmi_workers *workers, int64_t items, tlmi_item *item, void *job);

/* The caller may round differently, flush subnormals or trap. Enter sets the IEEE default, and
 * returns what leave needs to put the caller's mode back. */
uint64_t tlmi_enter_float_mode(void);
void tlmi_leave_float_mode(uint64_t saved);

#endif
