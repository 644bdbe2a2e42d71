/* How a long call learns that its caller wants it to stop. */
#ifndef TLMI_WATCH_H
#define TLMI_WATCH_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/base.h"

/* Lives on the calling thread's stack, for one public call. */
typedef struct tlmi_watch {
    int32_t (*poll)(void *user, double done); /* null if nobody watches */
    void *user;
    pthread_t caller;
    int64_t due; /* of the next poll, in nanoseconds; 0 until the work first asks */
    double done;
    atomic_bool stopped;
    struct tlmi_watch *outer;
} tlmi_watch;

/* Between these two, work on this thread and all that tlmi_share deals out from it can be stopped.
 * End gives TLM_STOPPED if it was, and otherwise `status`. The arguments are imported ones. */
void tlmi_watch_begin(tlmi_watch *watch, const tlm_arguments *arguments);
tlm_status tlmi_watch_end(tlmi_watch *watch, tlm_status status);

/* Whether to give up, leaving results unfinished. Once true, it stays so. A loop that may run for
 * long asks every few milliseconds at least. It costs up to a reading of the coarse clock, and on
 * the calling thread it may run the caller's poll. */
bool tlmi_stopped(void);

/* The watch over this thread's work, or null. Adopting one returns the one that it replaces. */
tlmi_watch *tlmi_current_watch(void);
tlmi_watch *tlmi_adopt_watch(tlmi_watch *watch);

/* Keeps the share done for the next poll. */
void tlmi_note_progress(int64_t done, int64_t total);

#endif
