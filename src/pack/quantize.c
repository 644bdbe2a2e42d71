#include "pack/quantize.h"

#include <math.h>
#include <string.h>

#include "pack/dequantize.h"

enum { RUN = 64, BAND = 16 };

typedef struct {
    const tlmi_scaled *from, *to;
    int fast;         /* the axis along which `to` runs */
    int64_t block[2]; /* that shares a scale of `to` */
    int64_t band;     /* of the other axis, for one task */
} conversion;

typedef struct {
    int64_t first[2], end[2];
} area;

/* Up to BAND runs along the fast axis, of up to RUN values. */
typedef struct {
    int64_t first[2], extent[2];
    double values[BAND][RUN];
} tile;

static int fast_axis(const tlmi_view *view) {
    const int64_t *stride = view->stride;
    return !stride[0] || (stride[1] && abs64(stride[1]) < abs64(stride[0]));
}

/* The values' products with their scales are exact. */
static void read_run(const tlmi_scaled *from, int axis, const int64_t at[2], int64_t count,
                     double *values) {
    const tlmi_view *scales = &from->scale_view;
    int64_t next[2] = {at[0], at[1]};
    tlmi_load_many(from->view.type, from->elements, tlmi_offset(&from->view, at[0], at[1]),
                   from->view.stride[axis], count, values);
    for (int64_t i = 0; scales->type && i < count; next[axis] = at[axis] + i) {
        const int64_t block = scales->block[axis];
        const double scale =
            tlmi_load(scales->type, from->scales, tlmi_offset(scales, next[0], next[1]));
        for (int64_t end = min64(count, i + block - next[axis] % block); i < end; i++)
            values[i] *= scale;
    }
}

/* Follows the source's memory, whichever way that runs. */
static void read_tile(const conversion *self, tile *part) {
    const int axis = fast_axis(&self->from->view);
    for (int64_t i = 0; i < part->extent[!axis]; i++) {
        int64_t at[2] = {part->first[0], part->first[1]};
        double across[BAND];
        at[!axis] += i;
        read_run(self->from, axis, at, part->extent[axis],
                 axis == self->fast ? part->values[i] : across);
        for (int64_t j = 0; axis != self->fast && j < part->extent[axis]; j++)
            part->values[j][i] = across[j];
    }
}

/* Reads the area's next tile, if there is one. `part` starts with no extent. */
static bool next_tile(const conversion *self, area whole, tile *part) {
    const int fast = self->fast;
    if (!part->extent[0]) {
        memcpy(part->first, whole.first, sizeof part->first);
    } else if ((part->first[fast] += RUN) >= whole.end[fast]) {
        part->first[fast] = whole.first[fast];
        if ((part->first[!fast] += BAND) >= whole.end[!fast])
            return false;
    }
    for (int axis = 0; axis < 2; axis++)
        part->extent[axis] = min64(axis == fast ? RUN : BAND, whole.end[axis] - part->first[axis]);
    read_tile(self, part);
    return true;
}

/* Infinite if any value is not finite. */
static double largest_of(const double *values, int64_t count, double largest) {
    bool finite = true;
    for (int64_t i = 0; i < count; i++) {
        finite &= !isnan(values[i]);
        largest = fabs(values[i]) > largest ? fabs(values[i]) : largest;
    }
    return finite ? largest : INFINITY;
}

/* The difference of the exponents, and on request one more if the largest value would clip. */
static int mx_exponent(double largest, double limit, bool rounds_up) {
    uint64_t codes[2];
    memcpy(codes, (const double[]){largest, limit}, sizeof codes);
    const int exponent = (int)(codes[0] >> 52) - (int)(codes[1] >> 52);
    return (int)max64(min64(exponent + (rounds_up && codes[0] << 12 > codes[1] << 12), 127), -127);
}

double tlmi_set_scale(const tlmi_scaled *from, const tlmi_scaled *to, int64_t offset,
                      double largest) {
    const tlm_type type = to->scale_view.type;
    const double limit = tlmi_formats[to->view.type].largest;
    if (type == TLM_E8M0 && !isinf(largest)) {
        const int exponent = mx_exponent(largest, limit, from->rounds_up);
        ((uint8_t *)to->scales)[offset] = (uint8_t)(exponent + 127);
        return (union {
                   uint64_t code;
                   double value;
               }){(uint64_t)(exponent + 1023) << 52}
            .value;
    }
    const double ratio = fmin(largest / limit, tlmi_formats[type].largest);
    const double scale = isinf(largest) ? NAN
                         : largest == 0 ? 1
                                        : tlmi_round(type, fmax(ratio, tlmi_smallest(type)));
    tlmi_store(type, to->scales, offset, scale, false);
    return scale;
}

/* Which of the area's blocks a run of the tile is in. */
static int64_t block_of(const conversion *self, area blocks, const tile *part, int64_t run) {
    const int slow = !self->fast;
    return (part->first[slow] + run - blocks.first[slow]) / self->block[slow];
}

static void choose_scales(const conversion *self, area blocks, double scales[BAND]) {
    const tlmi_scaled *to = self->to;
    const int slow = !self->fast;
    tile part;
    memset(scales, 0, BAND * sizeof *scales);
    for (part.extent[0] = 0; next_tile(self, blocks, &part);)
        for (int64_t i = 0; i < part.extent[slow]; i++) {
            double *largest = &scales[block_of(self, blocks, &part, i)];
            *largest = largest_of(part.values[i], part.extent[!slow], *largest);
        }
    for (int64_t *at = blocks.first; at[slow] < blocks.end[slow];
         at[slow] += self->block[slow], scales++) {
        *scales =
            tlmi_set_scale(self->from, to, tlmi_offset(&to->scale_view, at[0], at[1]), *scales);
    }
}

/* Up to BAND blocks, side by side along the slow axis. */
static void convert_blocks(const conversion *self, area blocks) {
    const tlmi_view *view = &self->to->view;
    const bool scaled = self->to->scale_view.type != TLM_TYPE_NONE;
    const int fast = self->fast;
    double scales[BAND];
    tile part;
    if (scaled)
        choose_scales(self, blocks, scales);
    for (part.extent[0] = 0; next_tile(self, blocks, &part);)
        for (int64_t i = 0; i < part.extent[!fast]; i++) {
            const double scale = scaled ? scales[block_of(self, blocks, &part, i)] : 1;
            double *values = part.values[i];
            if (isnan(scale))
                memset(values, 0, sizeof part.values[i]);
            else if (scaled)
                for (int64_t j = 0; j < part.extent[fast]; j++)
                    values[j] /= scale;
            tlmi_store_many(view->type, self->to->elements,
                            tlmi_offset(view, part.first[0], part.first[1]) +
                                i * view->stride[!fast],
                            view->stride[fast], part.extent[fast], values, scaled);
        }
}

static void convert_band(void *job, int64_t index, int worker) {
    (void)worker;
    const conversion *self = job;
    const int fast = self->fast;
    const int64_t *extent = self->to->extent;
    const int64_t end = min64((index + 1) * self->band, extent[!fast]);
    const int64_t height = round_up(BAND, self->block[!fast]);
    area blocks;
    for (int64_t first = index * self->band; first < end; first += height)
        for (int64_t along = 0; along < extent[fast]; along += self->block[fast]) {
            blocks.first[!fast] = first;
            blocks.end[!fast] = min64(first + height, end);
            blocks.first[fast] = along;
            blocks.end[fast] = min64(along + self->block[fast], extent[fast]);
            convert_blocks(self, blocks);
        }
}

void tlmi_requantize(const tlmi_scaled *from, const tlmi_scaled *to, const tlmi_workers *workers) {
    tlmi_workers team = *workers;
    team.progress = NULL;
    if (tlmi_dequantize_lines(from, to, &team))
        return;
    const int64_t *stride = to->view.stride;
    conversion job = {from, to, fast_axis(&to->view)};
    for (int axis = 0; axis < 2; axis++)
        job.block[axis] = to->scale_view.type ? to->scale_view.block[axis]
                          : axis == job.fast  ? RUN
                                              : BAND;
    /* Two tasks must not write the halves of one byte. */
    bool shares_bytes =
        to->view.type == TLM_E2M1X2 && (stride[!job.fast] & 1 || stride[job.fast] != 1);
    job.band =
        round_up(shares_bytes ? max64(to->extent[!job.fast], 1) : BAND, job.block[!job.fast]);
    tlmi_share(&team, divide_up(to->extent[!job.fast], job.band), convert_band, &job);
}
