/* A device's memory, and its pool of workspaces. */
#include "gpu/gpu.h"

#define CALL(gpu, member, ...)                                                                     \
    tlmi_driver_status((gpu)->runtime, offsetof(tlmi_common_calls, member),                        \
                       (gpu)->runtime->calls->member(__VA_ARGS__))

enum { POOL_KEPT_BYTES = 512 << 20, PINNED = 1, ON_DEVICE = 1 };

tlm_status tlmi_gpu_allocate(const tlmi_gpu *gpu, size_t bytes, void **memory) {
    return CALL(gpu, allocate, memory, bytes);
}

tlm_status tlmi_gpu_release(const tlmi_gpu *gpu, void *memory) {
    return memory ? CALL(gpu, release, memory) : TLM_OK;
}

tlm_status tlmi_gpu_copy(const tlmi_gpu *gpu, void *stream, void *to, const void *from,
                         size_t bytes) {
    if (bytes)
        TRY(gpu->runtime->copy(to, from, bytes, stream));
    return CALL(gpu, wait, stream);
}

/* The pool is Tilemma's own, so that keeping memory between calls changes nobody else's. */
static tlm_status create_pool(tlmi_gpu *gpu, void **pool) {
    const tlmi_common_calls *calls = gpu->runtime->calls;
    const tlmi_pool_properties properties = {
        .allocation_type = PINNED, .location_type = ON_DEVICE, .location = gpu->handle};
    int mode = CAPTURE_RELAXED;
    calls->swap_capture_mode(&mode);
    tlm_status status = CALL(gpu, create_pool, pool, &properties);
    if (status == TLM_OK)
        calls->set_pool_attribute(*pool, POOL_RELEASE_THRESHOLD, &(uint64_t){POOL_KEPT_BYTES});
    calls->swap_capture_mode(&mode);
    return status;
}

tlm_status tlmi_gpu_borrow(tlmi_gpu *gpu, void *stream, size_t bytes, void **memory) {
    TRY(tlmi_gpu_once(gpu, &gpu->pool, create_pool));
    return CALL(gpu, borrow, memory, bytes, gpu->pool, stream);
}

void tlmi_gpu_give_back(const tlmi_gpu *gpu, void *stream, void *memory) {
    gpu->runtime->calls->give_back(memory, stream);
}
