#include "base/workers.h"

#include <stdatomic.h>

#if defined(__x86_64__)
#include <xmmintrin.h>

enum { DEFAULT_MODE = 0x1f80, STATUS_FLAGS = 0x3f };

static uint64_t get_mode(void) {
    return _mm_getcsr() & ~(unsigned)STATUS_FLAGS;
}

static void set_mode(uint64_t mode) {
    _mm_setcsr((unsigned)mode);
}
#elif defined(__aarch64__)
enum { DEFAULT_MODE = 0 };

static uint64_t get_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static void set_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
#include <fenv.h>

enum { DEFAULT_MODE = FE_TONEAREST };

static uint64_t get_mode(void) {
    return (uint64_t)fegetround();
}

static void set_mode(uint64_t mode) {
    fesetround((int)mode);
}
#endif

uint64_t tlmi_enter_float_mode(void) {
    uint64_t saved = get_mode();
    if (saved != DEFAULT_MODE)
        set_mode(DEFAULT_MODE);
    return saved;
}

void tlmi_leave_float_mode(uint64_t saved) {
    if (saved != DEFAULT_MODE)
        set_mode(saved);
}

typedef struct {
    const tlmi_workers *workers;
    tlmi_item *item;
    void *job;
    int64_t items;
    atomic_int_fast64_t next;
} shared_job;

static void take_items(void *job, int32_t worker) {
    shared_job *shared = job;
    const tlmi_workers *workers = shared->workers;
    uint64_t mode = tlmi_enter_float_mode();
    for (int64_t index; (index = atomic_fetch_add(&shared->next, 1)) < shared->items;) {
        if (worker == 0 && workers->progress)
            workers->progress(workers->user, (double)index / (double)shared->items);
        shared->item(shared->job, index, worker);
    }
    tlmi_leave_float_mode(mode);
}

void tlmi_share(const tlmi_workers *workers, int64_t items, tlmi_item *item, void *job) {
    shared_job shared = {.workers = workers, .item = item, .job = job, .items = items};
    int32_t count = (int32_t)min64(workers->threads, items);
    if (count > 1)
        workers->parallel_for(workers->owner, count, take_items, &shared);
    else
        take_items(&shared, 0);
}
