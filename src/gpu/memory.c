/* A device's memory, and its pool of workspaces. */
#include "gpu/gpu.h"

#define CALL(gpu, member, ...)                                                                     \
    tlmi_driver_status((gpu)->runtime, offsetof(tlmi_common_calls, member),                        \
                       (gpu)->runtime->calls->member(__VA_ARGS__))

enum { POOL_KEPT_BYTES = 512 << 20, PINNED = 1, ON_DEVICE = 1 };

tlm_status tlmi_gpu_allocate(const tlmi_gpu *gpu, size_t bytes, void **memory) {
    int mode = tlmi_relax_capture(gpu);
    tlm_status status = CALL(gpu, allocate, memory, bytes);
    tlmi_restore_capture(gpu, mode);
    return status;
}

tlm_status tlmi_gpu_release(const tlmi_gpu *gpu, void *memory) {
    if (!memory)
        return TLM_OK;
    int mode = tlmi_relax_capture(gpu);
    tlm_status status = CALL(gpu, release, memory);
    tlmi_restore_capture(gpu, mode);
    return status;
}

tlm_status tlmi_gpu_copy(const tlmi_gpu *gpu, void *stream, void *to, const void *from,
                         size_t bytes) {
    int mode = tlmi_relax_capture(gpu);
    tlm_status status = bytes ? gpu->runtime->copy(to, from, bytes, stream) : TLM_OK;
    if (status == TLM_OK)
        status = CALL(gpu, wait, stream);
    tlmi_restore_capture(gpu, mode);
    return status;
}

/* The pool is Tilemma's own, so that keeping memory between calls changes nobody else's. */
static tlm_status create_pool(tlmi_gpu *gpu, void **pool) {
    const tlmi_pool_properties properties = {
        .allocation_type = PINNED, .location_type = ON_DEVICE, .location = gpu->handle};
    TRY(CALL(gpu, create_pool, pool, &properties));
    gpu->runtime->calls->set_pool_attribute(*pool, POOL_RELEASE_THRESHOLD,
                                            &(uint64_t){POOL_KEPT_BYTES});
    return TLM_OK;
}

static tlm_status borrow(tlmi_gpu *gpu, void *stream, size_t bytes, void **memory) {
    if (gpu->has_pools) {
        TRY(tlmi_gpu_once(gpu, &gpu->pool, create_pool));
        return CALL(gpu, borrow, memory, bytes, gpu->pool, stream);
    }
    /* A graph would use the memory after its release, and a stream in capture cannot be awaited. */
    int result = gpu->runtime->calls->wait(stream);
    if (result == ERROR_CAPTURING)
        return FAIL(TLM_REFUSED,
                    "%s has no memory pools, so a product that a graph captures needs the "
                    "caller's workspace, of %zu bytes",
                    gpu->description, bytes);
    TRY(tlmi_driver_status(gpu->runtime, offsetof(tlmi_common_calls, wait), result));
    return CALL(gpu, allocate, memory, bytes);
}

tlm_status tlmi_gpu_borrow(tlmi_gpu *gpu, void *stream, size_t bytes, void **memory) {
    int mode = tlmi_relax_capture(gpu);
    tlm_status status = borrow(gpu, stream, bytes, memory);
    tlmi_restore_capture(gpu, mode);
    return status;
}

void tlmi_gpu_give_back(const tlmi_gpu *gpu, void *stream, void *memory) {
    const tlmi_common_calls *calls = gpu->runtime->calls;
    int mode = tlmi_relax_capture(gpu);
    if (gpu->has_pools) {
        calls->give_back(memory, stream);
    } else {
        calls->wait(stream);
        calls->release(memory);
    }
    tlmi_restore_capture(gpu, mode);
}
