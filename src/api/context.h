/* The context, and what the public calls share. */
#ifndef TLMI_CONTEXT_H
#define TLMI_CONTEXT_H

#include "cpu/cpu.h"
#include "cpu/pool.h"
#include "gpu/gpu.h"
#include "plan/screen.h"

enum { MOST_GPUS = 128, MOST_ARENAS = 64, DEVICE_NAME_BYTES = 32 };

typedef struct {
    tlmi_gpu *gpu; /* null for the CPU */
    int ordinal;
    tlmi_target target;
} tlmi_device;

struct tlm_kernel {
    tlm_plan plan;
    tlm_context *context;
    tlmi_gpu *gpu;
    const tlmi_module *module;
    int ordinal; /* of the GPU */
    tlmi_cpu_kernel cpu;
    bool is_brief; /* a run is over in microseconds, on one CPU thread */
    tlmi_screen screen;
    size_t workspace;
};

/* Scratch memory that one CPU run at a time borrows. */
typedef struct {
    void *memory;
    size_t bytes;
    bool borrowed;
} tlmi_arena;

typedef struct tlmi_cache tlmi_cache;

struct tlm_context {
    tlm_context_options options;
    atomic_int threads;
    pthread_mutex_t lock; /* guards the arenas and the cache, and is never held for long */
    pthread_cond_t returned;
    tlmi_arena arenas[MOST_ARENAS];
    tlmi_cache *cache;
    tlmi_gpu *_Atomic gpus[MOST_GPUS];
    tlm_context *next;
    tlmi_pool pool;
};

/* The caller's context, or the default one for null. */
tlm_context *tlmi_context(tlm_context *given);
tlmi_workers tlmi_workers_of(tlm_context *context);

/* Without `may_allocate`, waits for an arena of that size, which a prepare must have made. */
tlm_status tlmi_borrow_arena(tlm_context *context, size_t bytes, bool may_allocate,
                             tlmi_arena **arena);
void tlmi_return_arena(tlm_context *context, tlmi_arena *arena);

/* Also knows "host", which null means. */
tlm_status tlmi_find_target(const char *text, tlmi_target *target);
tlm_status tlmi_find_device(tlm_context *context, const char *text, tlmi_device *device);
void tlmi_name_gpu(const tlmi_device *device, char name[DEVICE_NAME_BYTES]);

/* If the run would read a packed B, unpacks it into `memory`, and makes the problem and the
 * arguments those of a plain one. The caller frees the memory, after a failure too. */
tlm_status tlmi_unpack_b(tlmi_problem *problem, tlm_arguments *arguments, char **memory);

tlm_status tlmi_prepare(tlm_context *context, const tlmi_device *device, tlm_kernel *kernel);

/* With `may_allocate`, finds a workspace if the arguments have none. The arguments' poll can stop
 * the run, unless it is on a GPU or brief. */
tlm_status tlmi_run(const tlm_kernel *kernel, const tlm_arguments *arguments, bool may_allocate);

#endif
