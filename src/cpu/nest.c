/* The one loop nest. For each block of K, a task packs its rows once and its columns a cacheful at
 * a time, and runs strips of rows over them. Sums wait in scratch memory, at their full width. */
#include <string.h>

#include "cpu/cpu.h"
#include "cpu/task.h"

static const struct {
    tlmi_microkernel *multiply;
    const tlmi_isa *isa;
} kernels[KERNEL_COUNT] = {
    [KERNEL_SCALAR_F32] = {tlmi_scalar_f32, &tlmi_generic},
    [KERNEL_SCALAR_F64] = {tlmi_scalar_f64, &tlmi_generic},
    [KERNEL_SCALAR_I32] = {tlmi_scalar_i32, &tlmi_generic},
    [KERNEL_SOFTWARE] = {tlmi_software, &tlmi_generic},
#if defined(__x86_64__)
    [KERNEL_AVX2_F32] = {tlmi_avx2_f32, &tlmi_avx2},
    [KERNEL_AVX2_F64] = {tlmi_avx2_f64, &tlmi_avx2},
    [KERNEL_AVX2_I16] = {tlmi_avx2_i16, &tlmi_avx2},
    [KERNEL_AVX512_F32] = {tlmi_avx512_f32, &tlmi_avx512},
    [KERNEL_AVX512_F64] = {tlmi_avx512_f64, &tlmi_avx512},
    [KERNEL_AVX512_I16] = {tlmi_avx512_i16, &tlmi_avx512},
    [KERNEL_AVX512_BF16] = {tlmi_avx512_bf16, &tlmi_avx512},
#elif defined(__aarch64__)
    [KERNEL_NEON_F32] = {tlmi_neon_f32, &tlmi_neon},
    [KERNEL_NEON_F64] = {tlmi_neon_f64, &tlmi_neon},
#endif
};

typedef struct {
    const tlm_plan *plan;
    const tlmi_cpu_partition *partition;
    const tlmi_call *call;
    char *workspace;
} product;

typedef struct {
    tlmi_task task;
    const tlmi_cpu_partition *partition;
    const tlmi_kernel_row *kernel;
    char *scratch;
    tlm_type sum_type, total_type; /* as they are held */
    int64_t first[2], extent[2];   /* the task's rows and columns */
    int64_t k, depth;              /* the packed block of K */
    int64_t column, columns;       /* the packed block of columns */
    int64_t panel_pitch;
} nest;

static void pack_side(const nest *self, int which, int64_t first, int64_t count,
                      tlmi_packed packed) {
    int side = which ^ self->task.plan->schedule.transposed;
    const tlmi_view *view = &self->task.plan->problem.view[side];
    tlmi_source source = {.type = view->type,
                          .base = self->task.call->data[side],
                          .offset = self->task.base[side] + tlmi_offset(view, first, self->k),
                          .stride = {view->stride[OUTER], view->stride[DEPTH]},
                          .extent = {count, self->depth}};
    packed.word = self->kernel->word;
    self->task.isa->pack(&source, &packed);
}

/* Runs the packed block of K over one strip, whose sums start `slot` elements into their buffer. */
static void run_strip(const nest *self, int64_t row, int rows, int64_t slot) {
    const tlm_plan *plan = self->task.plan;
    const tlmi_cpu_partition *partition = self->partition;
    const int64_t bytes = tlmi_word_bytes(self->kernel->word), pitch = partition->sums_pitch;
    const int64_t depth = tlmi_word_depth(self->kernel->word), end = self->k + self->depth;
    const int64_t total_bytes = tlmi_bytes(self->total_type);
    char *sums = self->scratch + partition->sums + slot * bytes;
    char *totals = self->scratch + partition->totals + slot * total_bytes;
    tlmi_line line = {self->first[0] + row, self->column, self->columns};
    bool joins = self->total_type && self->depth;
    if (!self->depth)
        memset(sums, 0, (size_t)(rows * pitch * bytes));
    for (int64_t k = self->k, stop; k < end; k = stop) {
        int64_t segment_end = joins ? tlmi_segment_end(plan, k) : plan->problem.k;
        int64_t skipped = (k - self->k) / depth * bytes;
        stop = min64(segment_end, end);
        kernels[plan->schedule.kernel].multiply(&(tlmi_strip){
            .left = self->scratch + partition->left + row * partition->left_pitch + skipped,
            .left_pitch = partition->left_pitch,
            .right = self->scratch + partition->right + skipped * self->kernel->columns,
            .panel_pitch = self->panel_pitch,
            .sums = sums,
            .sums_pitch = pitch * bytes,
            .columns = self->columns,
            .words = divide_up(stop - k, depth),
            .rows = rows,
            .first = k == 0 || (joins && tlmi_segment_end(plan, k - 1) == k),
            .rounding = plan->arithmetic.accumulator});
        for (int64_t i = 0; joins && stop == segment_end && i < rows; i++)
            tlmi_join_line(&self->task, (tlmi_line){line.row + i, line.column, line.count}, k,
                           stop == tlmi_segment_end(plan, 0), self->sum_type,
                           sums + i * pitch * bytes, totals + i * pitch * total_bytes);
    }
    for (int64_t i = 0; end == self->task.call->k && i < rows; i++, line.row++)
        tlmi_finish_line(&self->task, line, joins ? self->total_type : self->sum_type,
                         joins ? totals + i * pitch * total_bytes : sums + i * pitch * bytes);
}

static void run_depth_block(nest *self) {
    const tlmi_cpu_partition *partition = self->partition;
    const tlmi_cpu_schedule *blocks = &self->task.plan->schedule.cpu;
    const tlmi_kernel_row *kernel = self->kernel;
    bool sums_wait = self->task.plan->problem.k > blocks->depth;
    int64_t slot = 0;
    if (self->depth)
        pack_side(
            self, LEFT, self->first[0], self->extent[0],
            (tlmi_packed){.data = self->scratch + partition->left, .pitch = partition->left_pitch});
    for (int64_t column = 0; column < self->extent[1]; column += partition->columns) {
        self->column = self->first[1] + column;
        self->columns = min64(partition->columns, self->extent[1] - column);
        if (self->depth)
            pack_side(self, RIGHT, self->column, self->columns,
                      (tlmi_packed){.data = self->scratch + partition->right,
                                    .pitch = self->panel_pitch,
                                    .panel = kernel->columns});
        for (int64_t row = 0; row < self->extent[0]; row += kernel->rows) {
            run_strip(self, row, (int)min64(kernel->rows, self->extent[0] - row), slot);
            slot += sums_wait ? kernel->rows * partition->sums_pitch : 0;
        }
    }
}

static void run_task(void *job, int64_t index, int worker) {
    const product *whole = job;
    const tlm_plan *plan = whole->plan;
    const tlmi_cpu_partition *partition = whole->partition;
    const tlmi_kernel_row *kernel = &tlmi_kernels[plan->schedule.kernel];
    tlm_type accumulator = plan->arithmetic.accumulator, total = plan->arithmetic.total;
    nest self = {.task = {plan, whole->call, kernels[plan->schedule.kernel].isa, {0}, {0}},
                 .partition = partition,
                 .kernel = kernel,
                 .scratch = whole->workspace + (size_t)worker * partition->bytes,
                 .sum_type = accumulator == TLM_I32 ? TLM_I32 : tlmi_carrier(accumulator),
                 .total_type = total ? tlmi_carrier(total) : TLM_TYPE_NONE,
                 .panel_pitch = plan->schedule.cpu.depth / tlmi_word_depth(kernel->word) *
                                kernel->columns * tlmi_word_bytes(kernel->word)};
    for (int axis = 1; axis >= 0; axis--) {
        self.first[axis] = index % partition->tasks[axis] * partition->extent[axis];
        self.extent[axis] =
            min64(partition->extent[axis],
                  plan->problem.extent[axis ^ plan->schedule.transposed] - self.first[axis]);
        index /= partition->tasks[axis];
    }
    for (tlmi_view_id id = 0; id < VIEW_COUNT; id++)
        self.task.base[id] = tlmi_batch_offset(&plan->problem, id, index);
    for (int i = 0; i < COUNT_OF(self.task.rows); i++)
        self.task.rows[i] =
            self.scratch + partition->rows + i * partition->sums_pitch * (int64_t)sizeof(double);
    do {
        self.depth = min64(plan->schedule.cpu.depth, whole->call->k - self.k);
        run_depth_block(&self);
        self.k += self.depth;
    } while (self.k < whole->call->k);
}

void tlmi_cpu_run(const tlm_plan *plan, const tlmi_cpu_partition *partition, const tlmi_call *call,
                  void *workspace, const tlmi_workers *workers) {
    product whole = {plan, partition, call, align_up(workspace, 64)};
    tlmi_workers team = *workers;
    team.threads = partition->threads;
    team.progress = NULL;
    tlmi_share(&team, partition->tasks[0] * partition->tasks[1] * plan->problem.batches, run_task,
               &whole);
}
