#include "plan/quantize.h"

#include <math.h>

enum { RUN = 256, BAND = 16 };

typedef struct {
    const tlmi_scaled *from, *to;
    int fast;         /* the axis along which `to` runs */
    int64_t block[2]; /* that shares a scale of `to` */
    int64_t band;     /* of the other axis, for one task */
} conversion;

typedef struct {
    int64_t first[2], end[2];
} area;

/* At most RUN values from `at` on, along the fast axis. Their products with scales are exact. */
static int64_t read_run(const conversion *self, const int64_t at[2], int64_t end, double *values) {
    const tlmi_scaled *from = self->from;
    int64_t count = min64(RUN, end - at[self->fast]), next[2] = {at[0], at[1]};
    tlmi_load_many(from->view.type, from->elements, tlmi_offset(&from->view, at[0], at[1]),
                   from->view.stride[self->fast], count, values);
    for (int64_t i = 0; from->scale_view.type && i < count; i++, next[self->fast]++)
        values[i] *= tlmi_load(from->scale_view.type, from->scales,
                               tlmi_offset(&from->scale_view, next[0], next[1]));
    return count;
}

/* Infinite if any value is not finite. */
static double largest_in(const conversion *self, area block) {
    const int fast = self->fast;
    double largest = 0, values[RUN];
    int64_t at[2], count;
    for (at[!fast] = block.first[!fast]; at[!fast] < block.end[!fast]; at[!fast]++)
        for (at[fast] = block.first[fast]; at[fast] < block.end[fast]; at[fast] += count) {
            count = read_run(self, at, block.end[fast], values);
            for (int64_t i = 0; i < count; i++)
                if (!(fabs(values[i]) <= largest))
                    largest = isnan(values[i]) ? INFINITY : fabs(values[i]);
        }
    return largest;
}

static double scale_for(tlm_type type, tlm_type scale_type, double largest) {
    const double limit = tlmi_formats[type].largest;
    if (isinf(largest))
        return NAN;
    if (scale_type == TLM_E8M0)
        return exp2(fmin(fmax(logb(largest) - logb(limit), -127), 127));
    double scale = fmin(largest / limit, tlmi_formats[scale_type].largest);
    return largest == 0 ? 1 : tlmi_round(scale_type, fmax(scale, tlmi_smallest(scale_type)));
}

static void convert_block(const conversion *self, area block) {
    const tlmi_scaled *to = self->to;
    const tlm_type type = to->view.type, scale_type = to->scale_view.type;
    const int fast = self->fast;
    double scale = 1, values[RUN];
    if (scale_type) {
        scale = scale_for(type, scale_type, largest_in(self, block));
        tlmi_store(scale_type, to->scales,
                   tlmi_offset(&to->scale_view, block.first[0], block.first[1]), scale, false);
    }
    int64_t at[2], count;
    for (at[!fast] = block.first[!fast]; at[!fast] < block.end[!fast]; at[!fast]++)
        for (at[fast] = block.first[fast]; at[fast] < block.end[fast]; at[fast] += count) {
            int64_t offset = tlmi_offset(&to->view, at[0], at[1]);
            count = read_run(self, at, block.end[fast], values);
            for (int64_t i = 0; i < count; i++)
                tlmi_store(type, to->elements, offset + i * to->view.stride[fast],
                           isnan(scale) ? 0 : values[i] / scale, scale_type != TLM_TYPE_NONE);
        }
}

static void convert_band(void *job, int64_t index, int worker) {
    (void)worker;
    const conversion *self = job;
    const int fast = self->fast;
    const int64_t *extent = self->to->extent;
    const int64_t end = min64((index + 1) * self->band, extent[!fast]);
    area block;
    for (block.first[fast] = 0; block.first[fast] < extent[fast];
         block.first[fast] += self->block[fast])
        for (block.first[!fast] = index * self->band; block.first[!fast] < end;
             block.first[!fast] += self->block[!fast]) {
            for (int axis = 0; axis < 2; axis++)
                block.end[axis] = min64(block.first[axis] + self->block[axis], extent[axis]);
            convert_block(self, block);
        }
}

void tlmi_requantize(const tlmi_scaled *from, const tlmi_scaled *to, const tlmi_workers *workers) {
    const int64_t *stride = to->view.stride;
    conversion job = {from, to, !stride[0] || (stride[1] && abs64(stride[1]) < abs64(stride[0]))};
    for (int axis = 0; axis < 2; axis++)
        job.block[axis] = to->scale_view.type ? to->scale_view.block[axis]
                          : axis == job.fast  ? RUN
                                              : BAND;
    /* Two tasks must not write the halves of one byte. */
    bool shares_bytes =
        to->view.type == TLM_E2M1X2 && (stride[!job.fast] & 1 || stride[job.fast] != 1);
    job.band =
        round_up(shares_bytes ? max64(to->extent[!job.fast], 1) : BAND, job.block[!job.fast]);
    tlmi_workers team = *workers;
    team.progress = NULL;
    tlmi_share(&team, divide_up(to->extent[!job.fast], job.band), convert_band, &job);
}
