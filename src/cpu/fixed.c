/* A task measures its own lines, and so needs no workspace that grows with the problem. It then
 * rounds blocks of both operands on their way to the microkernel. */
#include "cpu/fixed.h"

#include <math.h>
#include <string.h>

#include "base/watch.h"
#include "cpu/nest.h"

/* ---- Pieces of the operands, in f64 and with their block scales ---- */

/* A run is one line along K, or a panel of the right operand. */
typedef struct {
    const double *values;
    double *room; /* takes the scaled values, and then the limbs */
    int64_t pitch, room_pitch, count, groups;
    int lines; /* in a run */
} runs;

static int64_t lines_in(const runs *self, tlmi_piece piece, int64_t run) {
    return min64(self->lines, piece.count - run * self->lines);
}

static void apply_scales(const tlmi_task *task, int which, tlmi_piece piece, runs *self) {
    const tlmi_view_id id = VIEW_SCALE_A + side_of(task, which);
    const tlmi_view *view = &task->plan->problem.view[id];
    for (int64_t run = 0; run < self->count; run++) {
        const double *from = self->values + run * self->pitch;
        double *to = self->room + run * self->room_pitch, scales[FIXED_LANES] = {0};
        for (int64_t at = 0, end; at < piece.depth; at = end) {
            end = min64(round_up(piece.k + at + 1, view->block[DEPTH]) - piece.k, piece.depth);
            if (!view->stride[DEPTH])
                end = piece.depth;
            for (int64_t i = 0; i < lines_in(self, piece, run); i++)
                scales[i] = tlmi_load(
                    view->type, task->call->data[id],
                    task->base[id] +
                        tlmi_offset(view, piece.first + run * self->lines + i, piece.k + at));
            for (int64_t k = at; self->lines == 1 && k < end; k++)
                to[k] = from[k] * scales[0];
            for (int64_t k = at; self->lines > 1 && k < end; k++)
                for (int64_t i = 0; i < FIXED_LANES; i++)
                    to[k * FIXED_LANES + i] = from[k * FIXED_LANES + i] * scales[i];
        }
    }
    self->values = self->room;
    self->pitch = self->room_pitch;
}

static runs load_rows(const tlmi_task *task, int which, tlmi_piece piece, int64_t pitch) {
    const tlmi_source source = source_of(task, side_of(task, which), piece);
    double *rows = (double *)(task->scratch + task->partition->left);
    task->isa->widen(&source, WORD_F64, (char *)rows, pitch);
    for (int64_t i = 0; i < piece.count; i++)
        for (int64_t k = piece.depth; k % FIXED_LANES; k++)
            rows[i * pitch / 8 + k] = 0;
    return (runs){
        rows, rows, pitch / 8, pitch / 8, piece.count, divide_up(piece.depth, FIXED_LANES), 1};
}

/* Aims the block's prefetch at `next`. */
static runs load_panels(const tlmi_task *task, tlmi_piece piece, tlmi_piece next,
                        tlmi_panel_block *block) {
    tlmi_prepare_right(task, piece, next, false, block);
    return (runs){(const double *)block->right,
                  (double *)(task->scratch + task->partition->parts),
                  block->panel_pitch / 8,
                  task->partition->right_pitch / 8,
                  divide_up(piece.count, FIXED_LANES),
                  piece.depth,
                  FIXED_LANES};
}

static runs scaled(const tlmi_task *task, int which, tlmi_piece piece, runs loaded) {
    if (task->plan->arithmetic.scaling[side_of(task, which)] == SCALING_OPERAND)
        apply_scales(task, which, piece, &loaded);
    return loaded;
}

static tlmi_fixed_run run_at(const runs *self, tlmi_piece piece, int64_t run,
                             const tlmi_fixed_line *lines) {
    tlmi_fixed_run found = {self->values + run * self->pitch, self->groups};
    const int64_t last = lines_in(self, piece, run) - 1;
    for (int lane = 0; lane < FIXED_LANES; lane++)
        for (int half = 0; half < 2; half++)
            found.factors[half][lane] = lines[run * self->lines + min64(lane, last)].factors[half];
    return found;
}

static double two_to(int exponent) {
    const uint64_t code = (uint64_t)(1023 + exponent) << 52;
    double power;
    memcpy(&power, &code, sizeof power);
    return power;
}

static void set_factors(tlmi_fixed_line *line, int exponent) {
    line->factors[0] = two_to(exponent / 2);
    line->factors[1] = two_to(exponent - exponent / 2);
}

/* ---- Measuring the lines ---- */

static void measure_runs(const tlmi_task *task, const runs *self, tlmi_piece piece, int wanted,
                         tlmi_fixed_line *lines) {
    for (int64_t run = 0; run < self->count; run++) {
        const tlmi_fixed_run own = run_at(self, piece, run, lines);
        const int64_t lanes = self->lines == 1 ? FIXED_LANES : lines_in(self, piece, run);
        double found[FIXED_LANES];
        int64_t specials[FIXED_LANES];
        if (wanted == FIND_EXPONENTS)
            task->isa->fixed->largest(&own, found, specials);
        else
            task->isa->fixed->squares(&own, found);
        for (int lane = 0; lane < lanes; lane++) {
            tlmi_fixed_line *line = &lines[self->lines == 1 ? run : run * FIXED_LANES + lane];
            if (wanted == FIND_SQUARES) {
                line->squares += (uint64_t)(int64_t)found[lane];
            } else {
                line->largest = found[lane] > line->largest ? found[lane] : line->largest;
                line->has_special |= specials[lane] != 0;
            }
        }
    }
}

/* Columns that run along K in memory need not be turned into panels just to be measured. */
static bool measures_rows(const tlmi_task *task, int which) {
    const tlmi_problem *problem = &task->plan->problem;
    const int side = side_of(task, which);
    return which == LEFT || (!problem->packed && !tlmi_is_encoded(problem, side) &&
                             problem->view[side].stride[DEPTH] == 1);
}

static void sweep(const tlmi_task *task, int which, tlmi_piece piece, int wanted,
                  tlmi_fixed_line *lines) {
    const int64_t k = task->call->k;
    const bool as_rows = measures_rows(task, which);
    const int64_t depth = as_rows ? MEASURED_DEPTH : task->plan->schedule.cpu.depth;
    for (piece.k = 0; piece.k < k && !tlmi_stopped(); piece.k += depth) {
        piece.depth = min64(depth, k - piece.k);
        tlmi_piece next = piece;
        next.k = piece.k + depth < k ? piece.k + depth : 0;
        next.depth = min64(depth, k - next.k);
        const runs loaded =
            scaled(task, which, piece,
                   as_rows ? load_rows(task, which, piece, MEASURED_DEPTH * 8 + LINE_BYTES)
                           : load_panels(task, piece, next, &(tlmi_panel_block){0}));
        measure_runs(task, &loaded, piece, wanted, lines);
    }
}

/* A few lines at a time, so that the second sweep finds them in a cache. */
void tlmi_fixed_measure(const tlmi_fixed_block *block, int which, int wanted) {
    const int64_t each =
        measures_rows(&block->task, which) ? MEASURED_ROWS : block->task.partition->columns;
    for (int64_t done = 0; done < block->count[which]; done += each) {
        const tlmi_piece piece = {block->first[which] + done,
                                  min64(each, block->count[which] - done)};
        tlmi_fixed_line *lines = block->lines[which] + done;
        if (wanted & FIND_EXPONENTS) {
            memset(lines, 0, (size_t)piece.count * sizeof *lines);
            sweep(&block->task, which, piece, FIND_EXPONENTS, lines);
            for (int64_t i = 0; i < piece.count; i++)
                lines[i].exponent = tlmi_fixed_exponent(lines[i].largest);
        }
        if (wanted & FIND_SQUARES) {
            for (int64_t i = 0; i < piece.count; i++)
                set_factors(&lines[i], FIXED_NORM_BITS - lines[i].exponent);
            sweep(&block->task, which, piece, FIND_SQUARES, lines);
        }
    }
}

void tlmi_fixed_settle(const tlmi_fixed_block *block) {
    for (int which = LEFT; which <= RIGHT; which++)
        for (int64_t i = 0; i < block->count[which]; i++) {
            tlmi_fixed_line *line = &block->lines[which][i];
            line->shift = line->squares ? tlmi_fixed_shift(block->task.plan->arithmetic.fixed_bits,
                                                           line->exponent, line->squares)
                                        : 0;
            set_factors(line, line->shift);
        }
}

/* ---- Summing ---- */

static int limbs_of(const tlmi_fixed_block *block) {
    return tlmi_limbs(block->task.plan->arithmetic.fixed_bits);
}

tlmi_fixed_sums tlmi_fixed_sums_of(const tlmi_fixed_block *block) {
    const tlmi_cpu_partition *partition = block->task.partition;
    char *scratch = block->task.scratch;
    bool has_special = false;
    for (int which = LEFT; which <= RIGHT; which++)
        for (int64_t i = 0; i < block->count[which]; i++)
            has_special |= block->lines[which][i].has_special;
    return (tlmi_fixed_sums){(double *)(scratch + partition->sums),
                             has_special ? (double *)(scratch + partition->pending) : NULL,
                             limbs_of(block) > 1 ? (tlmi_i128 *)(scratch + partition->totals)
                                                 : NULL,
                             partition->sums_pitch / 8};
}

/* Writes each limb's runs after the last's. With no limbs, it writes the signs of finite values and
 * the others as they are, whose product is the elements' specials. */
static void round_runs(const tlmi_task *task, const runs *self, tlmi_piece piece, int limbs,
                       const tlmi_fixed_line *lines) {
    for (int64_t run = 0; run < self->count; run++) {
        const tlmi_fixed_run own = run_at(self, piece, run, lines);
        double *to = self->room + run * self->room_pitch;
        if (limbs)
            task->isa->fixed->round(&own, limbs, to, self->count * self->room_pitch);
        for (int64_t i = 0; !limbs && i < own.groups * FIXED_LANES; i++)
            to[i] = isfinite(own.values[i]) && own.values[i] != 0 ? copysign(1, own.values[i])
                                                                  : own.values[i];
    }
}

static tlmi_piece columns_at(const tlmi_fixed_block *block, int64_t column, int64_t k) {
    const tlmi_cpu_schedule *blocks = &block->task.plan->schedule.cpu;
    if (column >= block->count[RIGHT]) {
        column = 0;
        k = k + blocks->depth < block->task.call->k ? k + blocks->depth : 0;
    }
    return (tlmi_piece){block->first[RIGHT] + column,
                        min64(blocks->columns, block->count[RIGHT] - column), k,
                        min64(blocks->depth, block->task.call->k - k)};
}

/* Adds the products of one block of K to the sums, or with `first` starts them. */
static void multiply_depth(const tlmi_fixed_block *self, int64_t k, int limbs, bool first,
                           double *sums) {
    const tlmi_task *task = &self->task;
    const tlmi_cpu_partition *partition = task->partition;
    const int64_t width = task->plan->schedule.cpu.columns, count = max64(limbs, 1);
    const tlmi_piece rows = {self->first[LEFT], self->count[LEFT], k, columns_at(self, 0, k).depth};
    const runs left = scaled(task, LEFT, rows, load_rows(task, LEFT, rows, partition->left_pitch));
    tlmi_panel_kernel *multiply =
        tlmi_panel_kernel_for(task->kernel, (tlmi_kernel_key){.word = WORD_F64, .right = TLM_F64});
    round_runs(task, &left, rows, limbs, self->lines[LEFT]);
    for (int64_t column = 0; column < self->count[RIGHT] && !tlmi_stopped(); column += width) {
        const tlmi_piece piece = columns_at(self, column, k);
        tlmi_panel_block block = {.left_pitch = partition->left_pitch,
                                  .sums_pitch = partition->sums_pitch,
                                  .rows = rows.count,
                                  .columns = piece.count,
                                  .depth = piece.depth};
        const runs right =
            scaled(task, RIGHT, piece,
                   load_panels(task, piece, columns_at(self, column + width, k), &block));
        round_runs(task, &right, piece, limbs, self->lines[RIGHT] + column);
        block.panel_pitch = partition->right_pitch;
        for (int64_t j = 0; j < count; j++)
            for (int64_t i = 0; i < count; i++) {
                block.left = (const char *)(left.room + i * left.count * left.room_pitch);
                block.right = (const char *)(right.room + j * right.count * right.room_pitch);
                block.sums = (char *)(sums + column) + (i + j) * rows.count * block.sums_pitch;
                block.first = first && (j == 0 || i == count - 1);
                multiply(&block);
            }
    }
}

static void gather_limbs(const tlmi_fixed_block *block, const tlmi_fixed_sums *sums, bool first) {
    const int64_t rows = block->count[LEFT], weights = 2 * limbs_of(block) - 1;
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < block->count[RIGHT]; j++) {
            tlmi_i128 sum = 0, *total = &sums->wide[i * sums->pitch + j];
            for (int64_t weight = weights - 1; weight >= 0; weight--)
                sum = sum * (1 << LIMB_BITS) +
                      (int64_t)sums->narrow[(weight * rows + i) * sums->pitch + j];
            *total = first ? sum : *total + sum;
        }
}

void tlmi_fixed_multiply(const tlmi_fixed_block *block) {
    const tlmi_fixed_sums sums = tlmi_fixed_sums_of(block);
    const int64_t k = block->task.call->k, depth = block->task.plan->schedule.cpu.depth;
    const int64_t span = sums.wide ? LIMB_DEPTH / depth * depth : k;
    const size_t elements = (size_t)(block->count[LEFT] * sums.pitch);
    if (!k && sums.wide)
        memset(sums.wide, 0, elements * sizeof *sums.wide);
    else if (!k)
        memset(sums.narrow, 0, elements * sizeof *sums.narrow);
    if (!k && sums.specials)
        memset(sums.specials, 0, elements * sizeof *sums.specials);
    for (int64_t at = 0; at < k; at += depth) {
        multiply_depth(block, at, limbs_of(block), at % span == 0, sums.narrow);
        if (sums.specials)
            multiply_depth(block, at, 0, at == 0, sums.specials);
        if (tlmi_stopped())
            return;
        if (sums.wide && (at + depth >= k || (at + depth) % span == 0))
            gather_limbs(block, &sums, at < span);
    }
}

/* ---- From the sums to D ---- */

/* Two such shifts take no sum out of the normal range of f64. */
static bool is_moderate(const tlmi_fixed_line *line) {
    return abs64(line->shift) <= 450;
}

/* Adding 0 makes a sum of zero positive. */
static void unshift_row(double *row, int64_t count, double factor, const double *factors,
                        bool to_f32) {
    for (int64_t j = 0; j < count; j++) {
        const double value = (row[j] + 0) * factor * factors[j];
        row[j] = to_f32 ? (float)value : value;
    }
}

void tlmi_fixed_finish(const tlmi_fixed_block *block) {
    const tlmi_fixed_sums sums = tlmi_fixed_sums_of(block);
    const tlmi_task *task = &block->task;
    const tlmi_fixed_line *rows = block->lines[LEFT], *columns = block->lines[RIGHT];
    const tlm_type type = task->plan->arithmetic.accumulator;
    const int64_t count = block->count[RIGHT];
    double *factors = (double *)(task->scratch + task->partition->stored_scales);
    bool are_moderate = !sums.wide;
    for (int64_t j = 0; are_moderate && j < count; j++) {
        are_moderate = is_moderate(&columns[j]);
        factors[j] = are_moderate ? two_to(-columns[j].shift) : 0;
    }
    for (int64_t i = 0; i < block->count[LEFT]; i++) {
        double *row = sums.narrow + i * sums.pitch;
        if (are_moderate && is_moderate(&rows[i]))
            unshift_row(row, count, two_to(-rows[i].shift), factors, type == TLM_F32);
        else
            for (int64_t j = 0; j < count; j++)
                row[j] = tlmi_fixed_round(
                    type, sums.wide ? sums.wide[i * sums.pitch + j] : (int64_t)row[j],
                    -rows[i].shift - columns[j].shift);
        for (int64_t j = 0; sums.specials && j < count; j++)
            if (!isfinite(sums.specials[i * sums.pitch + j]))
                row[j] = sums.specials[i * sums.pitch + j];
    }
    tlmi_finish(task, &(tlmi_sums){{TLM_F64, (char *)sums.narrow, task->partition->sums_pitch,
                                    block->count[LEFT], count},
                                   {block->first[LEFT], block->first[RIGHT]}});
}

/* ---- Tasks ---- */

tlmi_fixed_block tlmi_fixed_task(const tlmi_cpu_job *job, int64_t index, int worker) {
    tlmi_fixed_block block = {tlmi_begin_task(job, worker)};
    const tlmi_cpu_partition *partition = block.task.partition;
    for (int which = LEFT; which <= RIGHT; which++) {
        block.first[which] = index % partition->tasks[which] * partition->extent[which];
        block.count[which] =
            min64(partition->extent[which],
                  job->plan->problem.extent[side_of(&block.task, which)] - block.first[which]);
        block.lines[which] = (tlmi_fixed_line *)(block.task.scratch + partition->scales[which]);
        index /= partition->tasks[which];
    }
    tlmi_enter_batch(&block.task, index);
    return block;
}

tlmi_fixed_block tlmi_fixed_rows(const tlmi_fixed_block *whole, int64_t row) {
    tlmi_fixed_block block = *whole;
    block.first[LEFT] += row;
    block.lines[LEFT] += row;
    block.count[LEFT] =
        min64(tlmi_fixed_height(whole->task.plan, whole->task.partition->extent[LEFT]),
              whole->count[LEFT] - row);
    return block;
}

static void run_task(void *job, int64_t index, int worker) {
    const tlmi_fixed_block whole = tlmi_fixed_task(job, index, worker);
    for (int which = LEFT; which <= RIGHT; which++)
        tlmi_fixed_measure(&whole, which, FIND_EXPONENTS | FIND_SQUARES);
    tlmi_fixed_settle(&whole);
    for (int64_t row = 0; row < whole.count[LEFT];) {
        const tlmi_fixed_block block = tlmi_fixed_rows(&whole, row);
        tlmi_fixed_multiply(&block);
        if (tlmi_stopped())
            return;
        tlmi_fixed_finish(&block);
        row += block.count[LEFT];
    }
}

void tlmi_run_fixed(const tlmi_cpu_job *job, const tlmi_pass *pass) {
    (void)pass;
    tlmi_run_nests(job, run_task);
}
