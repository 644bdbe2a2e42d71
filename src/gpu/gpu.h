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

/* Makes the device current, unless the caller's context already is on it. Calls below this line
 * come between the two. */
tlm_status tlmi_gpu_enter(tlmi_gpu *gpu, int *before);
void tlmi_gpu_leave(const tlmi_gpu *gpu, int before);

tlm_status tlmi_gpu_load(tlmi_gpu *gpu, const tlmi_variant *variant, const tlmi_module **module);
tlm_status tlmi_gpu_run(const tlmi_gpu *gpu, const tlmi_module *module, const tlm_plan *plan,
                        const tlmi_call *call);

tlm_status tlmi_gpu_allocate(const tlmi_gpu *gpu, size_t bytes, void **memory);
tlm_status tlmi_gpu_release(const tlmi_gpu *gpu, void *memory);

/* In either direction. Returns when the stream's work is done, even with no bytes to copy. */
tlm_status tlmi_gpu_copy(const tlmi_gpu *gpu, void *stream, void *to, const void *from,
                         size_t bytes);

/* Memory in the stream's order, which a graph can capture. */
tlm_status tlmi_gpu_borrow(tlmi_gpu *gpu, void *stream, size_t bytes, void **memory);
void tlmi_gpu_give_back(const tlmi_gpu *gpu, void *stream, void *memory);

/* Needs no device. A binary from the disk cache has no log. */
tlm_status tlmi_gpu_compile(const tlmi_variant *variant, bool cached, tlmi_binary *binary);

#endif
