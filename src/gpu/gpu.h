/* The GPU runtime: devices, loaded kernels and launches. */
#ifndef TLMI_GPU_H
#define TLMI_GPU_H

#include <pthread.h>

#include "gpu/cuda.h"
#include "plan/plan.h"

/* One variant, compiled and loaded. It lives as long as its device. */
typedef struct tlmi_module {
    tlmi_variant variant;
    void *library, *matmul, *convert, *finish;
    struct tlmi_module *next;
} tlmi_module;

typedef struct {
    const cuda_driver *driver;
    int handle;
    tlmi_target target;
    char description[128];
    pthread_mutex_t lock;
    void *_Atomic primary; /* retained only if a caller comes without a context of its own */
    void *_Atomic pool;
    tlmi_module *_Atomic modules;
} tlmi_gpu;

tlm_status tlmi_gpu_open(int ordinal, tlmi_gpu **gpu);
void tlmi_gpu_close(tlmi_gpu *gpu);

/* Makes the device current, unless the caller's context already is on it. Calls below this line
 * come between the two. */
tlm_status tlmi_gpu_enter(tlmi_gpu *gpu, bool *pushed);
void tlmi_gpu_leave(const tlmi_gpu *gpu, bool pushed);

tlm_status tlmi_gpu_load(tlmi_gpu *gpu, const tlmi_variant *variant, const tlmi_module **module);
tlm_status tlmi_gpu_run(const tlmi_gpu *gpu, const tlmi_module *module, const tlm_plan *plan,
                        const tlmi_call *call);

/* Memory in the stream's order, which a graph can capture. Give it back with cuMemFreeAsync. */
tlm_status tlmi_gpu_borrow(tlmi_gpu *gpu, void *stream, size_t bytes, void **memory);

/* Needs no device. A binary from the disk cache has no log. */
tlm_status tlmi_gpu_compile(const tlmi_variant *variant, bool cached, tlmi_binary *binary);

#endif
