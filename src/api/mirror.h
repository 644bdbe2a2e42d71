/* A caller's matrix, checked, and within the host's reach. */
#ifndef TLMI_MIRROR_H
#define TLMI_MIRROR_H

#include "api/context.h"
#include "plan/quantize.h"
#include "tilemma/pack.h"

/* Like B's views, its axes are (column, row). On a GPU, `host` points into copies. */
typedef struct {
    tlmi_scaled host;
    tlm_context *context;
    const char *device;
    tlmi_device found;
    void *stream;
    struct {
        char *copy, *original;
        size_t bytes;
    } spans[2];
} tlmi_mirror;

/* Close it whatever this returns. A mirror that will be `written` must not overlap itself. */
tlm_status tlmi_mirror_open(tlm_context *context, const char *device, const tlm_source *source,
                            bool written, tlmi_mirror *mirror);
tlm_status tlmi_mirror_write_back(const tlmi_mirror *mirror);
void tlmi_mirror_close(tlmi_mirror *mirror);

#endif
