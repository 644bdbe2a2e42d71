#include "gpu/conversion.h"

#include <string.h>

#include "conversion/conversion.h"

enum {
    BLOCKS_EACH = 8,  /* of a multiprocessor */
    LEAST_SHARE = 32, /* values for a thread, where an area is cut into pieces */
    MOST_PIECES = 4096
};

/* The axis with the shorter steps. */
static int fast_axis(const tlmi_view *view) {
    const int64_t *stride = view->stride;
    return !stride[OUTER] || (stride[DEPTH] && abs64(stride[DEPTH]) < abs64(stride[OUTER]));
}

bool tlmi_gpu_converts(const tlmi_scaled *to) {
    const tlmi_view *view = &to->view;
    const int fast = fast_axis(view);
    if ((double)to->extent[OUTER] * (double)round_up(to->extent[DEPTH], CODE_RUN) >
        GPU_MOST_CONVERTED)
        return false;
    if (view->type == TLM_E2M1X2 &&
        (view->stride[!fast] & 1 || (view->stride[fast] != 1 && to->extent[fast] > 1)))
        return false;
    return to->scale_view.type || tlmi_formats[view->type].bits > 8;
}

/* Types of one size share a kernel. */
static tlm_type as_codes(tlm_type type) {
    static const tlm_type by_bytes[] = {[1] = TLM_U8, [2] = TLM_F16, [4] = TLM_F32, [8] = TLM_F64};
    return type == TLM_E2M1X2 ? type : by_bytes[tlmi_bytes(type)];
}

void tlmi_begin_conversion_variant(const tlmi_target *target, tlmi_conversion kind,
                                   const tlm_encoding *encoding, tlmi_variant *variant) {
    memset(variant, 0, sizeof *variant);
    memcpy(variant->architecture, target->name, sizeof variant->architecture);
    variant->family = target->family;
    variant->generation = target->architecture;
    variant->conversion = kind;
    variant->starts_early = kind == CONVERTS_LINES;
    variant->encoding = *encoding;
    variant->encoding.exact_in = variant->encoding.rounds_to = 0;
}

static bool has_whole_runs(const tlmi_scaled *matrix, int bytes) {
    const tlmi_view *view = &matrix->view;
    bool fits = view->stride[DEPTH] == 1 && view->alignment >= bytes &&
                view->stride[OUTER] * tlmi_bytes(view->type) % bytes == 0;
    for (int axis = 0; axis < COUNT_OF(view->batch_stride); axis++)
        fits &= view->batch_stride[axis] * tlmi_bytes(view->type) % bytes == 0;
    return fits;
}

static bool converts_lines(const tlmi_target *target, const tlmi_scaled *from,
                           const tlmi_scaled *to) {
    const tlm_type wide = from->view.type, narrow = to->view.type;
    const int64_t *block = to->scale_view.block, depth = to->extent[DEPTH];
    return target->architecture & FROM(SM90, ANY_NVIDIA) &&
           (wide == TLM_F32 || wide == TLM_F16 || wide == TLM_BF16) && !from->scale_view.type &&
           (narrow == TLM_E4M3 || narrow == TLM_I8) && to->scale_view.type == TLM_F32 &&
           block[OUTER] == 1 && depth % CONVERSION_RUN == 0 &&
           min64(block[DEPTH], depth) % CONVERSION_RUN == 0 && has_whole_runs(from, 16) &&
           has_whole_runs(to, CONVERSION_RUN);
}

void tlmi_conversion_variant(const tlmi_target *target, const tlmi_scaled *from,
                             const tlmi_scaled *to, bool copies, tlmi_variant *variant) {
    const tlmi_conversion kind = copies                             ? CONVERTS_CODES
                                 : from->encoding.code_bits         ? CONVERTS_FROM_RECORDS
                                 : to->encoding.code_bits           ? CONVERTS_TO_RECORDS
                                 : converts_lines(target, from, to) ? CONVERTS_LINES
                                                                    : CONVERTS_VALUES;
    tlmi_begin_conversion_variant(
        target, kind, from->encoding.code_bits ? &from->encoding : &to->encoding, variant);
    variant->stored[VIEW_A] = copies ? as_codes(from->view.type) : from->view.type;
    variant->stored[VIEW_B] = copies                   ? as_codes(to->view.type)
                              : to->encoding.code_bits ? TLM_E2M1
                                                       : to->view.type;
    variant->stored[VIEW_SCALE_A] = copies ? TLM_TYPE_NONE : from->scale_view.type;
    variant->stored[VIEW_SCALE_B] = copies ? TLM_TYPE_NONE : to->scale_view.type;
}

typedef struct {
    tlmi_gpu *gpu;
    void *stream;
    const tlmi_module *module;
    Conversion job;
    int64_t most_pieces; /* more than one need memory for their ranges */
} converter;

static Matrix matrix_of(const tlmi_view *view, void *data) {
    return (Matrix){data,
                    {view->stride[OUTER], view->stride[DEPTH]},
                    {(unsigned)min64(max64(view->block[OUTER], 1), INT32_MAX),
                     (unsigned)min64(max64(view->block[DEPTH], 1), INT32_MAX)}};
}

static Conversion job_for(const tlmi_scaled *from, const tlmi_scaled *to) {
    const tlm_type scale = to->encoding.code_bits ? to->encoding.scale : to->scale_view.type;
    Conversion job = {.from = matrix_of(&from->view, from->elements),
                      .from_scales = matrix_of(&from->scale_view, from->scales),
                      .to = matrix_of(&to->view, to->elements),
                      .to_scales = matrix_of(&to->scale_view, to->scales),
                      .limit = tlmi_formats[to->view.type].largest,
                      .least_scale = scale ? tlmi_smallest(scale) : 0,
                      .largest_scale = tlmi_formats[scale].largest,
                      .fast = fast_axis(&from->view),
                      .along = fast_axis(&to->view),
                      .rounds_up = from->rounds_up};
    for (int axis = 0; axis < 2; axis++) {
        job.extent[axis] = (unsigned)from->extent[axis];
        job.padded[axis] = (unsigned)to->extent[axis];
    }
    if (from->encoding.code_bits) {
        job.fast = job.along;
        job.along = from->encoding.transposed ? OUTER : DEPTH;
    } else if (to->encoding.code_bits) {
        job.along = DEPTH;
        job.padded[DEPTH] = (unsigned)round_up(to->extent[DEPTH], CODE_RUN);
    }
    return job;
}

static int64_t most_blocks(const converter *self) {
    return (int64_t)BLOCKS_EACH * self->gpu->target.multiprocessors;
}

static tlm_status launch(converter *self, int step, int64_t threads) {
    const tlmi_pass pass = {
        .kind = PASS_CONVERT,
        .launch = {min64(divide_up(threads, CONVERSION_THREADS), most_blocks(self)),
                   CONVERSION_THREADS,
                   step == CONVERSION_WRITE ? 0 : CONVERSION_THREADS * sizeof(Range), 1}};
    self->job.step = step;
    return self->gpu->runtime->launch(self->module, NULL, &pass, &self->job, self->stream);
}

static unsigned team_for(int64_t wanted) {
    unsigned team = 1;
    while (team < min64(wanted, CONVERSION_THREADS))
        team *= 2;
    return team;
}

/* Finds each area's range, and so its scale. Areas that are too few to occupy the GPU are cut into
 * pieces. Those that are one value wide leave their neighbours to the other threads of a wave. */
static tlm_status survey(converter *self, int64_t columns, int64_t depth) {
    Conversion *job = &self->job;
    job->area[OUTER] = (unsigned)min64(columns, job->extent[OUTER]);
    job->area[DEPTH] = (unsigned)min64(depth, job->extent[DEPTH]);
    const int64_t size = (int64_t)job->area[OUTER] * job->area[DEPTH];
    const int64_t areas = divide_up(job->extent[OUTER], job->area[OUTER]) *
                          divide_up(job->extent[DEPTH], job->area[DEPTH]);
    job->team = job->area[job->fast] > 1 ? team_for(size / CONVERSION_RUN) : 1;
    const int64_t wanted = min64(most_blocks(self) * CONVERSION_THREADS / (areas * job->team),
                                 size / job->team / LEAST_SHARE);
    job->pieces = (unsigned)max64(min64(wanted, self->most_pieces), 1);
    if (job->pieces == 1)
        return launch(self, CONVERSION_SURVEY, areas * job->team);
    void *ranges;
    TRY(tlmi_gpu_borrow(self->gpu, self->stream, (size_t)areas * job->pieces * sizeof(Range),
                        &ranges));
    job->ranges = ranges;
    tlm_status status = launch(self, CONVERSION_SURVEY, areas * job->pieces * job->team);
    job->team = team_for(job->pieces / CONVERSION_RUN);
    if (status == TLM_OK)
        status = launch(self, CONVERSION_JOIN, areas * job->team);
    tlmi_gpu_give_back(self->gpu, self->stream, ranges);
    return status;
}

static tlm_status choose_scales(converter *self, const tlmi_scaled *to) {
    if (to->scale_view.type) {
        self->job.is_global = to->encoding.code_bits != 0;
        TRY(self->job.is_global
                ? survey(self, to->extent[OUTER], to->extent[DEPTH])
                : survey(self, to->scale_view.block[OUTER], to->scale_view.block[DEPTH]));
        self->job.is_global = false;
    }
    return to->encoding.code_bits ? survey(self, 1, to->encoding.group) : TLM_OK;
}

/* Short areas take half a warp each, and longer ones a block. */
static tlm_status quantize_lines(converter *self) {
    enum { HALF_WARP = 16, LONGEST_SHORT = 512 };
    Conversion *job = &self->job;
    job->area[DEPTH] = (unsigned)min64(job->to_scales.block[DEPTH], job->extent[DEPTH]);
    job->team = job->area[DEPTH] <= LONGEST_SHORT ? HALF_WARP : CONVERSION_THREADS;
    const int64_t areas = job->extent[OUTER] * divide_up(job->extent[DEPTH], job->area[DEPTH]);
    const tlmi_pass pass = {
        PASS_CONVERT,
        .launch = {divide_up(areas * job->team, CONVERSION_THREADS), CONVERSION_THREADS, 0, 1}};
    return self->gpu->runtime->launch(self->module, NULL, &pass, job, self->stream);
}

static tlm_status queue(converter *self, const tlmi_variant *variant, const tlmi_scaled *to) {
    const Conversion *job = &self->job;
    TRY(tlmi_gpu_load(self->gpu, variant, &self->module));
    if (variant->conversion == CONVERTS_LINES)
        return quantize_lines(self);
    if (variant->conversion != CONVERTS_CODES)
        TRY(choose_scales(self, to));
    return launch(self, CONVERSION_WRITE,
                  divide_up(job->padded[job->along], CONVERSION_RUN) * job->padded[!job->along]);
}

static tlm_status run(tlmi_gpu *gpu, void *stream, const tlmi_scaled *from, const tlmi_scaled *to,
                      bool copies, int64_t most_pieces) {
    converter self = {gpu, stream, NULL, job_for(from, to), most_pieces};
    tlmi_variant variant;
    int before;
    tlmi_conversion_variant(&gpu->target, from, to, copies, &variant);
    TRY(tlmi_gpu_enter(gpu, &before));
    const tlm_status status = queue(&self, &variant, to);
    tlmi_gpu_leave(gpu, before);
    return status;
}

tlm_status tlmi_gpu_convert(tlmi_gpu *gpu, void *stream, const tlmi_scaled *from,
                            const tlmi_scaled *to) {
    return run(gpu, stream, from, to, false, MOST_PIECES);
}

tlm_status tlmi_gpu_quantize_rows(tlmi_gpu *gpu, void *stream, const tlmi_scaled *from,
                                  const tlmi_scaled *to) {
    return run(gpu, stream, from, to, false, 1);
}

tlm_status tlmi_gpu_copy_codes(tlmi_gpu *gpu, void *stream, const tlmi_scaled *from,
                               const tlmi_scaled *to) {
    return run(gpu, stream, from, to, true, 1);
}
