/* Devices by name, and their memory. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/context.h"

tlm_status tlmi_find_target(const char *text, tlmi_target *target) {
    tlmi_word name = tlmi_whole_word(text ? text : "host");
    if (!tlmi_word_is(name, "host") && !tlmi_word_is(name, "cpu") && !tlmi_word_is(name, "native"))
        return tlmi_target_parse(text, target);
    *target = *tlmi_host();
    return TLM_OK;
}

static const tlmi_runtime *const runtimes[] = {&tlmi_cuda, &tlmi_hip};

enum { MOST_ORDINALS = MOST_GPUS / COUNT_OF(runtimes) };

/* A context's slots are the first runtime's devices, and then the next's. */
static tlm_status find_gpu(tlm_context *context, int slot, tlmi_device *device) {
    tlmi_gpu *gpu = context->gpus[slot];
    int ordinal = slot % MOST_ORDINALS;
    if (!gpu) {
        tlmi_gpu *opened;
        TRY(tlmi_gpu_open(runtimes[slot / MOST_ORDINALS], ordinal, &opened));
        if (atomic_compare_exchange_strong(&context->gpus[slot], &gpu, opened))
            gpu = opened;
        else
            tlmi_gpu_close(opened);
    }
    *device = (tlmi_device){gpu, ordinal, gpu->target};
    return TLM_OK;
}

tlm_status tlmi_find_device(tlm_context *context, const char *text, tlmi_device *device) {
    const char *rest = text ? text : "cpu";
    tlmi_word kind = tlmi_next_word(&rest, ":");
    if (tlmi_word_is(kind, "cpu")) {
        *device = (tlmi_device){0};
        TRY(tlmi_find_target(rest, &device->target));
        if (!tlmi_host_runs(&device->target))
            return FAIL(TLM_UNAVAILABLE, "this CPU is %s, and cannot run %s", tlmi_host()->name,
                        device->target.name);
        device->target.cache_kib = tlmi_host()->cache_kib;
        return TLM_OK;
    }
    int ordinal = rest ? tlmi_word_number(tlmi_whole_word(rest)) : 0;
    for (int i = 0; i < COUNT_OF(runtimes); i++)
        if (ordinal >= 0 && ordinal < MOST_ORDINALS && tlmi_word_is(kind, runtimes[i]->name))
            return find_gpu(context, i * MOST_ORDINALS + ordinal, device);
    if (tlmi_word_is(kind, "metal"))
        return FAIL(
            TLM_REFUSED,
            "Metal is source only: emit a kernel for the target metal, and load it yourself");
    return FAIL(TLM_INVALID, "unknown device '%.100s'; use cpu, cpu:TARGET, cuda[:N] or hip[:N]",
                text);
}

void tlmi_name_gpu(const tlmi_device *device, char name[DEVICE_NAME_BYTES]) {
    snprintf(name, DEVICE_NAME_BYTES, "%s:%d", device->gpu->runtime->name, device->ordinal);
}

static tlm_status describe(const tlm_context *context, const tlmi_device *device,
                           tlm_device_info *info) {
    const tlmi_target *target = &device->target;
    tlm_device_info found = {.native_f16 = tlmi_native_f16(target)};
    if (device->gpu) {
        tlmi_name_gpu(device, found.name);
        snprintf(found.target, sizeof found.target, "%s:sms=%d", target->name,
                 target->multiprocessors);
        memcpy(found.description, device->gpu->description, sizeof found.description);
        found.processors = target->multiprocessors;
    } else {
        bool best = target->architecture == tlmi_host()->architecture;
        snprintf(found.name, sizeof found.name, "cpu%s%s", best ? "" : ":",
                 best ? "" : target->name);
        snprintf(found.target, sizeof found.target, "%s", target->name);
        tlmi_host_name(found.description, sizeof found.description);
        found.processors = context->threads;
    }
    return tlmi_export("the device info", info, &found, sizeof found);
}

tlm_status tlm_device_query(tlm_context *context, const char *device, tlm_device_info *info) {
    tlmi_device found;
    context = tlmi_context(context);
    TRY(tlmi_find_device(context, device, &found));
    return describe(context, &found, info);
}

/* A GPU that is not one of the targets is left out. */
tlm_status tlm_device_at(tlm_context *context, int32_t index, tlm_device_info *info) {
    if (!index)
        return tlm_device_query(context, "cpu", info);
    context = tlmi_context(context);
    for (int i = 0, passed = 0, count; i < COUNT_OF(runtimes) && index > 0; i++) {
        tlmi_device found;
        if (runtimes[i]->count(&count) != TLM_OK)
            continue;
        for (int ordinal = 0; ordinal < min64(count, MOST_ORDINALS); ordinal++)
            if (find_gpu(context, i * MOST_ORDINALS + ordinal, &found) == TLM_OK &&
                ++passed == index)
                return describe(context, &found, info);
    }
    return FAIL(TLM_UNAVAILABLE, "there is no device %d", index);
}

typedef enum { ALLOCATE, RELEASE, COPY } memory_operation;

typedef struct {
    memory_operation operation;
    void *memory, *stream;
    const void *source;
    size_t bytes;
} memory_request;

static tlm_status serve_on_host(memory_request *request) {
    if (request->operation == RELEASE)
        free(request->memory);
    else if (request->operation == COPY && request->bytes)
        memmove(request->memory, request->source, request->bytes);
    else if (request->operation == ALLOCATE &&
             posix_memalign(&request->memory, 256, request->bytes))
        return FAIL(TLM_NO_MEMORY, "out of memory for %zu bytes", request->bytes);
    return TLM_OK;
}

static tlm_status serve_on_gpu(const tlmi_gpu *gpu, memory_request *request) {
    if (request->operation == ALLOCATE)
        return tlmi_gpu_allocate(gpu, request->bytes, &request->memory);
    if (request->operation == RELEASE)
        return tlmi_gpu_release(gpu, request->memory);
    return tlmi_gpu_copy(gpu, request->stream, request->memory, request->source, request->bytes);
}

static tlm_status serve(tlm_context *context, const char *name, memory_request *request) {
    tlmi_device device;
    TRY(tlmi_find_device(tlmi_context(context), name, &device));
    if (!device.gpu)
        return serve_on_host(request);
    int before;
    TRY(tlmi_gpu_enter(device.gpu, &before));
    tlm_status status = serve_on_gpu(device.gpu, request);
    tlmi_gpu_leave(device.gpu, before);
    return status;
}

tlm_status tlm_device_allocate(tlm_context *context, const char *device, size_t bytes,
                               void **memory) {
    REQUIRE(memory);
    memory_request request = {.operation = ALLOCATE, .bytes = bytes ? bytes : 1};
    tlm_status status = serve(context, device, &request);
    *memory = status == TLM_OK ? request.memory : NULL;
    return status;
}

tlm_status tlm_device_release(tlm_context *context, const char *device, void *memory) {
    return serve(context, device, &(memory_request){.operation = RELEASE, .memory = memory});
}

tlm_status tlm_device_copy(tlm_context *context, const char *device, void *stream,
                           void *destination, const void *source, size_t bytes) {
    if (bytes) {
        REQUIRE(destination);
        REQUIRE(source);
    }
    return serve(context, device, &(memory_request){COPY, destination, stream, source, bytes});
}

tlm_status tlm_device_wait(tlm_context *context, const char *device, void *stream) {
    return tlm_device_copy(context, device, stream, NULL, NULL, 0);
}
