/* What a problem with offsets may have. Each group must be an ordinary product that starts at a
 * pointer of its own. */
#include "problem/problem.h"

static tlm_status check_view(const tlmi_problem *problem, tlmi_view_id id) {
    const tlmi_view *view = &problem->view[id];
    const char *name = tlmi_view_names[id];
    const bool cuts_rows = tlmi_groups_rows(problem);
    const bool is_cut = cuts_rows
                            ? id == VIEW_A || id == VIEW_SCALE_A || id == VIEW_C || id == VIEW_D
                            : id == VIEW_A || id == VIEW_B;
    const int axis = cuts_rows ? OUTER : DEPTH;
    if (is_cut && view->batch_stride[0])
        return FAIL(TLM_INVALID, "the offsets cut one %s, so it cannot have a batch stride", name);
    if (cuts_rows && id == VIEW_SCALE_A && view->stride[OUTER] && view->block[OUTER] > 1)
        return FAIL(TLM_REFUSED, "with offsets, scale_a has one scale for each row or for all: a "
                                 "block of rows could span two groups");
    if (!cuts_rows && (id == VIEW_SCALE_A || id == VIEW_SCALE_B) && view->stride[DEPTH])
        return FAIL(TLM_REFUSED, "offsets that cut K need scales that span it, and %s has blocks",
                    name);
    if (view->type == TLM_E2M1X2 && ((is_cut ? view->stride[axis] : 0) | view->batch_stride[0]) & 1)
        return FAIL(TLM_REFUSED, "%s is e2m1x2, and a group could start inside one of its bytes",
                    name);
    return TLM_OK;
}

tlm_status tlmi_check_groups(const tlmi_problem *problem) {
    if (problem->offset_bytes != 4 && problem->offset_bytes != 8)
        return FAIL(TLM_INVALID, "offset_bytes is %d; offsets have 4 or 8", problem->offset_bytes);
    if (problem->packed)
        return FAIL(TLM_REFUSED, "a packed B is one matrix, and cannot be used with offsets");
    if (tlmi_groups_rows(problem) && !problem->batches)
        return FAIL(TLM_INVALID, "groups of rows need at least one offset");
    if (!tlmi_groups_rows(problem) && (problem->gated || tlmi_is_encoded(problem, VIEW_B)))
        return FAIL(TLM_REFUSED, "offsets that cut K cannot be used with %s",
                    problem->gated ? "a gate" : "encoded weights");
    for (tlmi_view_id id = 0; id < VIEW_COUNT; id++)
        TRY(check_view(problem, id));
    return TLM_OK;
}
