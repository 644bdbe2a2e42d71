/* What a problem asks for beyond one plain product. Code that serves only some problems names the
 * features that it does serve, so a new one is refused until that code learns it. */
#ifndef TLMI_FEATURES_H
#define TLMI_FEATURES_H

#include "problem/problem.h"

enum {
    FEATURE_C = 1 << 0,
    FEATURE_BIAS = 1 << 1,
    FEATURE_ACTIVATION = 1 << 2,
    FEATURE_SCALES = 1 << 3,       /* that hold for all of K */
    FEATURE_BLOCK_SCALES = 1 << 4, /* that change along K */
    FEATURE_BATCHES = 1 << 5,
    FEATURE_PACKED_B = 1 << 6,
    FEATURE_ENCODED_B = 1 << 7,
    FEATURE_ROW_GROUPS = 1 << 8,
    FEATURE_K_GROUPS = 1 << 9,
    FEATURE_GATE = 1 << 10,
    FEATURE_COUNT = 11,

    /* With alpha 1 and beta 0, these leave D equal to the sums. */
    PLAIN_FEATURES = FEATURE_C | FEATURE_BATCHES | FEATURE_PACKED_B | FEATURE_ENCODED_B |
                     FEATURE_ROW_GROUPS | FEATURE_K_GROUPS
};

_Static_assert(sizeof(tlmi_problem) == 120 + 8 * 104 + sizeof(tlm_encoding),
               "what the problem gains needs a feature here, and a line in hide_shape");

static inline uint32_t tlmi_features(const tlmi_problem *problem) {
    const tlmi_view *view = problem->view;
    uint32_t features =
        (view[VIEW_C].type ? FEATURE_C : 0) | (view[VIEW_BIAS].type ? FEATURE_BIAS : 0) |
        (problem->activation ? FEATURE_ACTIVATION : 0) |
        (problem->batches > 1 ? FEATURE_BATCHES : 0) | (problem->packed ? FEATURE_PACKED_B : 0) |
        (tlmi_is_encoded(problem, VIEW_B) ? FEATURE_ENCODED_B : 0) |
        (problem->gated ? FEATURE_GATE : 0);
    if (problem->grouping)
        features |= tlmi_groups_rows(problem) ? FEATURE_ROW_GROUPS : FEATURE_K_GROUPS;
    for (int id = VIEW_SCALE_A; id <= VIEW_SCALE_B; id++)
        if (view[id].type)
            features |= view[id].block[DEPTH] < problem->k ? FEATURE_BLOCK_SCALES : FEATURE_SCALES;
    return features;
}

static inline bool tlmi_has_only(const tlmi_problem *problem, uint32_t features) {
    return !(tlmi_features(problem) & ~features);
}

#endif
