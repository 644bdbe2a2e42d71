/* The part of D on which every candidate is replayed. */
#include <stdlib.h>

#include "diagnose/diagnose.h"

/* Products for each candidate, and the K past which the sample's patches are cut to a corner. */
enum { SAMPLE_PRODUCTS = 1 << 22, LONG_K = 1 << 14, CORNER = 8 };

tlmi_patch tlmi_sample_patch(const tlmi_case *self, const tlm_plan *plan, const tlmi_call *call,
                             tlmi_reading reading, int item) {
    tlmi_patch patch = tlmi_patch_at(plan, call, self->patch[item]);
    patch.reading = reading;
    for (int axis = 0; axis < 2 && self->call->k > LONG_K; axis++)
        patch.extent[axis] = (int)min64(patch.extent[axis], CORNER);
    return patch;
}

static bool has_wrong(const tlmi_case *self, const uint8_t *wrong, int64_t index) {
    tlmi_patch patch = tlmi_patch_at(self->plan, self->call, index);
    for (int i = 0; i < patch.extent[0]; i++)
        if (memchr(wrong + tlmi_patch_index(&patch, i, 0), 1, (size_t)patch.extent[1]))
            return true;
    return false;
}

static void add_patch(tlmi_case *self, int64_t index) {
    for (int item = 0; item < self->patches; item++)
        if (self->patch[item] == index)
            return;
    self->patch[self->patches] = index;
    tlmi_patch patch =
        tlmi_sample_patch(self, self->plan, self->call, (tlmi_reading){0}, self->patches);
    for (int i = 0; i < patch.extent[0]; i++)
        for (int j = 0; j < patch.extent[1]; j++)
            self->stored[self->elements++] = tlmi_patch_value(&patch, VIEW_D, i, j);
    self->first[++self->patches] = self->elements;
}

void tlmi_take_sample(tlmi_case *self, const uint8_t *wrong) {
    const tlmi_problem *problem = &self->plan->problem;
    int64_t all = tlmi_patch_count(problem);
    int64_t area = min64(problem->extent[0], PATCH) * min64(problem->extent[1], PATCH);
    int64_t count = SAMPLE_PRODUCTS / max64(self->call->k, 1) / max64(area, 8 * PATCH);
    count = min64(min64(max64(count, 2), all), min64(MOST_SAMPLED, MOST_ELEMENTS / area));
    self->patches = self->elements = self->first[0] = 0;
    for (int64_t item = 0, index = 0; wrong && item < count / 2; item++) {
        index = max64(index, all / (count / 2) * item);
        while (index < all && !has_wrong(self, wrong, index))
            index++;
        if (index < all)
            add_patch(self, index++);
    }
    count -= count < all ? self->patches : 0;
    for (int64_t item = 0; item < count; item++)
        add_patch(self, tlmi_sampled_patch(all, count, item));
}

void tlmi_expect_sample(const tlmi_case *self, const tlm_plan *plan, const tlmi_call *call,
                        tlmi_reading reading, const tlmi_detour *detour, tlmi_bench *bench,
                        tlmi_expected *expected) {
    for (int item = 0; item < self->patches; item++) {
        tlmi_patch patch = tlmi_sample_patch(self, plan, call, reading, item);
        tlmi_expect(&patch, detour, bench, expected + self->first[item]);
    }
}

static int by_value(const void *one, const void *other) {
    return (*(const double *)one > *(const double *)other) -
           (*(const double *)one < *(const double *)other);
}

double tlmi_quantile(double *values, int count, double share) {
    qsort(values, (size_t)count, sizeof *values, by_value);
    return count ? values[min64((int64_t)(share * count), count - 1)] : 0;
}
