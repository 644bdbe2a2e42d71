#include "base/workers.h"

#include <stdatomic.h>

#include "base/watch.h"

typedef struct {
    const tlmi_workers *workers;
    tlmi_item *item;
    void *job;
    int64_t items;
    tlmi_watch *watch;
    atomic_int_fast64_t next;
} shared_job;

static void take_items(void *job, int32_t worker) {
    shared_job *shared = job;
    const tlmi_workers *workers = shared->workers;
    uint64_t mode = tlmi_enter_float_mode();
    tlmi_watch *own = tlmi_adopt_watch(shared->watch);
    for (int64_t index; (index = atomic_fetch_add(&shared->next, 1)) < shared->items;) {
        if (shared->watch && shared->items > 1) {
            tlmi_note_progress(index, shared->items);
            if (tlmi_stopped())
                break;
        }
        if (worker == 0 && workers->progress)
            workers->progress(workers->user, (double)index / (double)shared->items);
        shared->item(shared->job, index, worker);
    }
    tlmi_adopt_watch(own);
    tlmi_leave_float_mode(mode);
}

void tlmi_share(const tlmi_workers *workers, int64_t items, tlmi_item *item, void *job) {
    shared_job shared = {.workers = workers,
                         .item = item,
                         .job = job,
                         .items = items,
                         .watch = tlmi_current_watch()};
    int32_t count = (int32_t)min64(workers->threads, items);
    if (count > 1)
        workers->parallel_for(workers->owner, count, take_items, &shared);
    else
        take_items(&shared, 0);
}
