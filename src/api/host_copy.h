/* A caller's matrix, checked, and if need be brought within the host's reach. */
#ifndef TLMI_HOST_COPY_H
#define TLMI_HOST_COPY_H

#include "api/context.h"
#include "pack/quantize.h"
#include "tilemma/pack.h"

/* Like B's views, its axes are (column, row). On a GPU, `host` points into the device's
 * memory until it is fetched, and then into copies. */
typedef struct {
    tlmi_scaled host;
    tlm_context *context;
    const char *device;
    tlmi_device found;
    void *stream;
    bool returns_early;
    struct {
        char *copy, *original;
        size_t bytes;
    } spans[2];
} tlmi_host_copy;

/* Close it whatever this returns. A matrix that will be `written` must not overlap itself. */
tlm_status tlmi_host_copy_open(tlm_context *context, const char *device, const tlm_source *source,
                               bool written, tlmi_host_copy *self);
tlm_status tlmi_host_copy_fetch(tlmi_host_copy *self);
tlm_status tlmi_host_copy_write_back(const tlmi_host_copy *self);
void tlmi_host_copy_close(tlmi_host_copy *self);

#endif
