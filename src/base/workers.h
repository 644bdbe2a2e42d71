/* How lower layers use threads that they do not own. */
#ifndef TLMI_WORKERS_H
#define TLMI_WORKERS_H

#include "base/base.h"
#include "base/float_mode.h"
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

/* Deals out the items to at most `threads` workers, each in the default floating-point mode.
 * Once tlmi_stopped is true, the remaining items are left undone. */
void tlmi_share(const tlmi_workers *workers, int64_t items, tlmi_item *item, void *job);

#endif
