#include "plan/passes.h"

tlm_status tlmi_add_buffer(tlmi_passes *passes, tlmi_view_id source, const tlmi_view *view,
                           int64_t bytes, int8_t *id) {
    if (passes->buffer_count == MOST_BUFFERS)
        return FAIL(TLM_REFUSED, "a plan has at most %d buffers of workspace", MOST_BUFFERS);
    const size_t offset = (size_t)round_up((int64_t)passes->used, WORKSPACE_ALIGNMENT);
    passes->buffers[passes->buffer_count] = (tlmi_buffer){source, offset, *view};
    passes->used = offset + (size_t)bytes;
    *id = (int8_t)(VIEW_COUNT + passes->buffer_count++);
    return TLM_OK;
}

tlm_status tlmi_add_pass(tlmi_passes *passes, tlmi_pass pass) {
    uint32_t filled = BUFFER_BIT(VIEW_COUNT) - 1;
    for (int i = 0; i < passes->count; i++)
        filled |= passes->at[i].writes;
    if (pass.reads & ~filled)
        return FAIL(TLM_REFUSED, "a pass reads workspace that no earlier pass writes");
    if (passes->count == MOST_PASSES)
        return FAIL(TLM_REFUSED, "a plan has at most %d passes", MOST_PASSES);
    passes->at[passes->count++] = pass;
    return TLM_OK;
}
