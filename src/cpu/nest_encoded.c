/* The inner loops of the families whose kernels read encoded weights where they lie. */
#include <string.h>

#include "cpu/nest.h"

typedef struct {
    tlmi_nest nest;
    tlmi_records records;
    tlmi_record_kernel *multiply;
    tlmi_record_block block;
} encoded_nest;

static bool runs_along_k(const tlmi_task *task) {
    return task->plan->schedule.cpu.runs == RUNS_ALONG_K;
}

static void quantize_rows(const tlmi_task *task, tlmi_piece rows, const tlmi_record_block *block) {
    const tlmi_weight_routines *routines = task->isa->weights;
    const tlm_encoding *encoding = &task->plan->problem.encoding;
    for (int64_t i = 0; i < rows.count; i++)
        for (int64_t done = 0; done < rows.depth; done += RECORD_CHUNK) {
            _Alignas(LINE_BYTES) float values[RECORD_CHUNK + LINE_BYTES];
            const int64_t depth = min64(RECORD_CHUNK, rows.depth - done);
            const tlmi_source source =
                source_of(task, VIEW_A, (tlmi_piece){rows.first + i, 1, rows.k + done, depth});
            task->isa->widen(&source, WORD_F32, (char *)values, 0);
            memset(values + depth, 0, QUANTIZED_BLOCK * sizeof *values);
            char *row = (char *)block->left + i * block->left_pitch;
            if (runs_along_k(task))
                routines->quantize_for_runs(values, done, depth, (int)block->segment, encoding,
                                            row);
            else
                routines->quantize(values, depth, (int)block->segment, encoding,
                                   row + tlmi_quantized_bytes(done, block->segment));
        }
}

static void take_left(tlmi_nest *nest, tlmi_piece rows) {
    const tlmi_record_block *block = &((encoded_nest *)nest)->block;
    const tlm_encoding *encoding = &nest->task.plan->problem.encoding;
    const int quantized_segment = nest->task.plan->arithmetic.quantized_segment;
    if (quantized_segment)
        quantize_rows(&nest->task, rows, block);
    else
        tlmi_prepare_left(&nest->task, rows);
    if (runs_along_k(&nest->task))
        nest->task.isa->weights->find_stretches(
            encoding, rows.k, rows.depth,
            quantized_segment ? quantized_segment : tlmi_float_segment(encoding), block->room);
    else if (rows.count > 1)
        memset((char *)block->left + rows.count * block->left_pitch, 0,
               (size_t)((-rows.count & (CPU_FEW_ROWS - 1)) * block->left_pitch));
}

static void multiply_columns(tlmi_nest *nest, tlmi_piece columns) {
    encoded_nest *self = (encoded_nest *)nest;
    self->block.piece =
        (tlmi_record_piece){&self->records, columns.first, columns.count, columns.k, columns.depth};
    self->block.sums = tlmi_sums_at(nest, columns.first);
    self->block.first = columns.k == nest->part_k;
    self->multiply(&self->block);
}

static void run_task(void *given, int64_t index, int worker) {
    const tlmi_cpu_job *job = given;
    const tlmi_arithmetic *arithmetic = &job->plan->arithmetic;
    encoded_nest self;
    tlmi_nest *nest = &self.nest;
    tlmi_begin_nest(nest, job, index, worker);
    const tlmi_task *task = &nest->task;
    const tlmi_weight_routines *routines = task->isa->weights;
    nest->take_left = take_left;
    nest->multiply = multiply_columns;
    self.records =
        tlmi_records_in(&job->plan->problem, job->call->data[VIEW_B], task->base[VIEW_B]);
    self.multiply = arithmetic->quantized_segment
                        ? routines->integer_kernel(task->kernel->word, self.records.encoding,
                                                   runs_along_k(task))
                    : runs_along_k(task) ? routines->float_row_kernel(self.records.encoding)
                                         : routines->multiply_floats;
    self.block =
        (tlmi_record_block){.left = task->scratch + task->partition->left,
                            .room = task->scratch + task->partition->stored,
                            .spare = task->scratch + task->partition->right,
                            .left_pitch = task->partition->left_pitch,
                            .sums_pitch = task->partition->sums_pitch,
                            .rows = nest->end[0] - nest->first[0],
                            .segment = arithmetic->quantized_segment ? arithmetic->quantized_segment
                                                                     : arithmetic->promotion};
    tlmi_run_nest(nest);
}

void tlmi_run_encoded(const tlmi_cpu_job *job, const tlmi_pass *pass) {
    (void)pass;
    tlmi_run_nests(job, run_task);
}
