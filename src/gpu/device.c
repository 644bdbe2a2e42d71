/* A device, its context and its memory pool. */
#include <stdlib.h>

#include "gpu/gpu.h"

tlm_status tlmi_gpu_open(const tlmi_runtime *runtime, int ordinal, tlmi_gpu **gpu) {
    tlmi_gpu found = {.runtime = runtime};
    int count;
    TRY(runtime->count(&count));
    if (ordinal >= count)
        return FAIL(TLM_UNAVAILABLE, "there is no %s:%d; this machine has %d such device%s",
                    runtime->name, ordinal, count, count == 1 ? "" : "s");
    TRY(runtime->open(&found, ordinal));
    if (!(*gpu = malloc(sizeof found)))
        return FAIL_NO_MEMORY();
    **gpu = found;
    pthread_mutex_init(&(*gpu)->lock, NULL);
    return TLM_OK;
}

void tlmi_gpu_close(tlmi_gpu *gpu) {
    for (tlmi_module *module = gpu->modules, *next; module; module = next) {
        next = module->next;
        gpu->runtime->unload(module->library);
        free(module);
    }
    gpu->runtime->close(gpu);
    pthread_mutex_destroy(&gpu->lock);
    free(gpu);
}

tlm_status tlmi_gpu_once(tlmi_gpu *gpu, void *_Atomic *slot,
                         tlm_status (*make)(tlmi_gpu *, void **)) {
    if (*slot)
        return TLM_OK;
    pthread_mutex_lock(&gpu->lock);
    void *made = *slot;
    tlm_status status = made ? TLM_OK : make(gpu, &made);
    if (status == TLM_OK)
        *slot = made;
    pthread_mutex_unlock(&gpu->lock);
    return status;
}

tlm_status tlmi_gpu_enter(tlmi_gpu *gpu, int *before) {
    return gpu->runtime->enter(gpu, before);
}

void tlmi_gpu_leave(const tlmi_gpu *gpu, int before) {
    if (before)
        gpu->runtime->leave(before);
}

/* The pool is Tilemma's own, so that keeping memory between calls changes nobody else's. */
static tlm_status create_pool(tlmi_gpu *gpu, void **pool) {
    int mode = CAPTURE_RELAXED;
    gpu->runtime->swap_capture_mode(&mode);
    tlm_status status = gpu->runtime->create_pool(gpu, pool);
    gpu->runtime->swap_capture_mode(&mode);
    return status;
}

tlm_status tlmi_gpu_borrow(tlmi_gpu *gpu, void *stream, size_t bytes, void **memory) {
    TRY(tlmi_gpu_once(gpu, &gpu->pool, create_pool));
    return gpu->runtime->borrow(gpu->pool, bytes, stream, memory);
}

void tlmi_gpu_give_back(const tlmi_gpu *gpu, void *stream, void *memory) {
    gpu->runtime->give_back(memory, stream);
}
