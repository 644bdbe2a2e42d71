#include "base/watch.h"

#include <time.h>

/* Python's poll may wait 5 ms for the interpreter, which this keeps to a small share. */
enum { POLL_NANOSECONDS = 100000000 };

static _Thread_local tlmi_watch *current;

tlmi_watch *tlmi_current_watch(void) {
    return current;
}

tlmi_watch *tlmi_adopt_watch(tlmi_watch *watch) {
    tlmi_watch *replaced = current;
    current = watch;
    return replaced;
}

void tlmi_watch_begin(tlmi_watch *watch, const tlm_arguments *arguments) {
    *watch =
        (tlmi_watch){.poll = arguments->poll, .user = arguments->user, .caller = pthread_self()};
    watch->outer = tlmi_adopt_watch(watch->poll ? watch : NULL);
}

tlm_status tlmi_watch_end(tlmi_watch *watch, tlm_status status) {
    current = watch->outer;
    return watch->stopped ? FAIL(TLM_STOPPED, "stopped by the caller's poll") : status;
}

static bool is_callers(const tlmi_watch *watch) {
    return watch && pthread_equal(watch->caller, pthread_self());
}

void tlmi_note_progress(int64_t done, int64_t total) {
    if (is_callers(current))
        current->done = (double)done / (double)total;
}

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return time.tv_sec * (int64_t)1000000000 + time.tv_nsec;
}

bool tlmi_stopped(void) {
    tlmi_watch *watch = current;
    if (!is_callers(watch) || watch->stopped)
        return watch && watch->stopped;
    if (watch->due) {
        if (now() < watch->due)
            return false;
        current = NULL; /* the poll may call the library */
        watch->stopped = watch->poll(watch->user, watch->done) != 0;
        current = watch;
    }
    watch->due = now() + POLL_NANOSECONDS;
    return watch->stopped;
}
