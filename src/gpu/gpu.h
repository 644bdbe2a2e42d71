/* The GPU runtime: devices, loaded kernels and launches. */
#ifndef TLMI_GPU_H
#define TLMI_GPU_H

#include <pthread.h>

#include "gpu/runtime.h"

struct tlmi_gpu {
    const tlmi_runtime *runtime;
    int handle;
    tlmi_target target;
    char description[128];
    bool has_pools;
    pthread_mutex_t lock;
    void *_Atomic primary; /* CUDA's context, retained only for a caller who has none */
    void *_Atomic pool;
    tlmi_module *_Atomic modules;
};

tlm_status tlmi_gpu_open(const tlmi_runtime *runtime, int ordinal, tlmi_gpu **gpu);
void tlmi_gpu_close(tlmi_gpu *gpu);

/* Fills a slot of the device, unless a thread already has. */
tlm_status tlmi_gpu_once(tlmi_gpu *gpu, void *_Atomic *slot,
                         tlm_status (*make)(tlmi_gpu *, void **));

/* While any thread captures a graph in global mode, the driver fails calls that manage memory or
 * modules, and spoils that graph. They are allowed between these two. */
static inline int tlmi_relax_capture(const tlmi_gpu *gpu) {
    int mode = CAPTURE_RELAXED;
    gpu->runtime->calls->swap_capture_mode(&mode);
    return mode;
}

static inline void tlmi_restore_capture(const tlmi_gpu *gpu, int mode) {
    gpu->runtime->calls->swap_capture_mode(&mode);
}

/* Between those two. The module may be null, or only partly loaded. */
void tlmi_gpu_unload(const tlmi_gpu *gpu, tlmi_module *module);

/* Makes the device current, unless the caller's context already is on it. Calls below this line
 * come between the two. */
tlm_status tlmi_gpu_enter(tlmi_gpu *gpu, int *before);
void tlmi_gpu_leave(const tlmi_gpu *gpu, int before);

tlm_status tlmi_gpu_load(tlmi_gpu *gpu, const tlmi_variant *variant, const tlmi_module **module);
tlm_status tlmi_gpu_run(tlmi_gpu *gpu, const tlmi_module *module, const tlm_plan *plan,
                        tlmi_call *call);

tlm_status tlmi_gpu_allocate(const tlmi_gpu *gpu, size_t bytes, void **memory);
tlm_status tlmi_gpu_release(const tlmi_gpu *gpu, void *memory);

/* In either direction. Returns when the stream's work is done, even with no bytes to copy. */
tlm_status tlmi_gpu_copy(const tlmi_gpu *gpu, void *stream, void *to, const void *from,
                         size_t bytes);

/* Memory in the stream's order, which a graph can capture. On a device without memory pools, both
 * wait for the stream, and a capture is refused. */
tlm_status tlmi_gpu_borrow(tlmi_gpu *gpu, void *stream, size_t bytes, void **memory);
void tlmi_gpu_give_back(const tlmi_gpu *gpu, void *stream, void *memory);

/* Needs no device. A binary from the disk cache has no log. */
tlm_status tlmi_gpu_compile(const tlmi_variant *variant, bool cached, tlmi_binary *binary);

#endif
