/* Pieces of A and B, made ready for a microkernel. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "cpu/panels.h"
#include "cpu/task.h"

/* ---- The left operand ---- */

ALWAYS_INLINE void deal_round(int64_t parts, int64_t lanes, uint32_t *words) {
    uint32_t dealt[8 * PANEL_COLUMNS];
    for (int64_t lane = 0; lane < lanes; lane++)
        for (int64_t part = 0; part < parts; part++)
            dealt[part * lanes + lane] = words[lane * parts + part];
    memcpy(words, dealt, (size_t)(parts * lanes) * sizeof *words);
}

/* For the dots: each lane gets the words that meet its stored word of the right operand. Rounds
 * past the last have -0, which changes no sum. */
static void deal_rows(const tlmi_task *task, tlmi_piece piece, char *rows) {
    const tlmi_word_kind word = tlmi_kernels[task->plan->schedule.kernel].word;
    const int64_t depth = tlmi_word_depth(word);
    const int64_t lanes = tlmi_plan_instruction(task->plan)->n, pitch = task->partition->left_pitch;
    const bool in_order =
        tlmi_widens_in_order(task->plan->problem.view[side_of(task, RIGHT)].type, word);
    const int64_t parts = in_order ? 1 : task->plan->schedule.cpu.round / depth / lanes;
    const int64_t used = divide_up(piece.depth, depth),
                  all = task->plan->schedule.cpu.depth / depth;
    for (char *row = rows; row < rows + piece.count * pitch; row += pitch) {
        for (int64_t at = round_up(used, lanes); in_order && at < all; at++)
            ((float *)row)[at] = -0.0F;
        for (uint32_t *at = (uint32_t *)row; parts > 1 && at < (uint32_t *)row + all;
             at += parts * lanes)
            if (parts == 2)
                deal_round(2, lanes, at);
            else if (parts == 4)
                deal_round(4, lanes, at);
            else
                deal_round(8, lanes, at);
    }
}

/* Multiplies the values by E4M3_LIFT, unless that would make one infinite. */
static bool lift(float *values, int64_t count) {
    int overflows = 0;
    for (int64_t i = 0; i < count; i++)
        overflows |= fabsf(values[i]) > FLT_MAX / E4M3_LIFT;
    for (int64_t i = 0; !overflows && i < count; i++)
        values[i] *= E4M3_LIFT;
    return !overflows;
}

static void prepare_for_runs(const tlmi_task *task, tlmi_piece piece, char *rows,
                             tlmi_block *block) {
    const tlmi_word_kind word = tlmi_kernels[task->plan->schedule.kernel].word;
    const int64_t pitch = block->left_pitch;
    const int64_t used = divide_up(piece.depth, tlmi_word_depth(word)) * tlmi_word_bytes(word);
    for (int64_t i = 0; i < piece.count; i++)
        memset(rows + i * pitch + used, 0, (size_t)(pitch - used));
    block->runs = task->plan->schedule.cpu.runs;
    if (block->runs == RUNS_ALONG_K)
        deal_rows(task, piece, rows);
    block->right_type = task->plan->problem.view[side_of(task, RIGHT)].type;
    block->scales_chains = task->plan->arithmetic.chain_span;
    block->lifted = word == WORD_F32 && block->right_type == TLM_E4M3 && piece.count <= 2 &&
                    lift((float *)rows, piece.count * pitch / 4);
    if (tlmi_pads_rows(block, word))
        memset(rows + piece.count * pitch, 0, (size_t)((CPU_FEW_ROWS - piece.count) * pitch));
}

void tlmi_prepare_left(const tlmi_task *task, tlmi_piece piece, tlmi_block *block) {
    const tlmi_kernel_row *kernel = &tlmi_kernels[task->plan->schedule.kernel];
    const int side = side_of(task, LEFT);
    const tlmi_source source = source_of(task, side, piece);
    const bool alike = source.type == task->plan->problem.view[!side].type;
    const int64_t pitch = task->partition->left_pitch;
    char *rows = task->scratch + task->partition->left;
    task->isa->widen(&source, kernel->word, rows, pitch);
    block->left = rows;
    block->left_pitch = pitch;
    block->left_signed = source.type == TLM_I8;
    block->offset = kernel->traits & (alike ? UNLIKE_SIGNS : LIKE_SIGNS);
    if (task->plan->schedule.cpu.runs)
        prepare_for_runs(task, piece, rows, block);
    if (block->offset)
        tlmi_offset_bytes(rows, piece.count * pitch);
    tlmi_prepare_left_scales(task, piece, block);
}

/* ---- The right operand ---- */

static tlmi_panels packed_panels(const tlmi_task *task, tlmi_piece piece) {
    const tlm_type type = task->plan->problem.view[VIEW_B].type;
    const int64_t pitch = tlmi_panel_pitch(type, task->plan->problem.k);
    char *all = (char *)task->call->data[VIEW_B];
    return (tlmi_panels){all + tlmi_panel_count(type, piece.first) * pitch +
                             tlmi_panel_bytes(type, piece.k),
                         pitch, tlmi_stored_words(type, piece.depth)};
}

/* Spreads the rows of memory that `next` will read over the `visits` to lines of panels. */
static tlmi_ahead aim(const tlmi_task *task, tlmi_piece next, int64_t visits) {
    const tlmi_source source = source_of(task, side_of(task, RIGHT), next);
    const int64_t size = tlmi_formats[source.type].bits;
    const int along = source.stride[DEPTH] == 1 || source.stride[OUTER] != 1;
    uintptr_t start = (uintptr_t)source.base + (uintptr_t)(source.offset * size / 8);
    int64_t rows = source.extent[!along], pitch = source.stride[!along] * size / 8;
    int64_t run = source.extent[along] * size / 8;
    if (task->plan->problem.packed) {
        tlmi_panels panels = packed_panels(task, next);
        start = (uintptr_t)panels.data;
        rows = tlmi_panel_count(source.type, next.count);
        pitch = panels.pitch;
        run = tlmi_panel_pitch(source.type, next.depth);
    }
    if ((start | (uintptr_t)pitch) % LINE_BYTES)
        run += LINE_BYTES - 1;
    const int64_t bursts = max64(rows * divide_up(run, BURST_BYTES), 1);
    return (tlmi_ahead){.at = start,
                        .end = start + (uintptr_t)run,
                        .pitch = (uintptr_t)pitch,
                        .skip = (uintptr_t)(pitch - run),
                        .bursts = bursts,
                        .between = (uint64_t)max64(visits / bursts, 1)};
}

void tlmi_prepare_right(const tlmi_task *task, tlmi_piece piece, tlmi_piece next,
                        tlmi_block *block) {
    const tlm_plan *plan = task->plan;
    const tlmi_kernel_row *kernel = &tlmi_kernels[plan->schedule.kernel];
    const tlmi_source source = source_of(task, side_of(task, RIGHT), piece);
    const tlm_type type = source.type;
    block->right_type = type;
    if (block->runs) {
        const int64_t size = tlmi_formats[type].bits;
        block->right = (const char *)source.base + source.offset * size / 8;
        block->run_pitch = source.stride[block->runs == RUNS_ALONG_K ? OUTER : DEPTH] * size / 8;
        block->line_pitch = block->run_pitch * tlmi_word_depth(kernel->word);
        return;
    }
    const int64_t padded = (piece.depth + kernel->depth - 1) & -kernel->depth;
    const int64_t lines = tlmi_stored_words(type, padded),
                  panels = tlmi_panel_count(type, piece.count);
    const int64_t strips = divide_up(block->rows, kernel->rows);
    block->stored = plan->schedule.cpu.decodes && tlmi_fills_words(type, piece.depth);
    const bool expands = !block->stored && !tlmi_is_word(type, kernel->word);
    const bool gathers = !plan->problem.packed;
    const int64_t read = expands ? divide_up(padded, tlmi_word_depth(kernel->word)) : lines;
    if (!plan->schedule.cpu.streams)
        block->ahead = aim(task, next, panels * (strips * read + (gathers ? lines : 0)));
    block->line_pitch = LINE_BYTES;
    tlmi_panels at = {task->scratch + task->partition->stored, task->partition->stored_pitch,
                      lines};
    if (gathers) {
        task->isa->gather(&source, at, &block->ahead);
    } else if (tlmi_is_fp6(type)) {
        tlmi_panels dense = packed_panels(task, piece);
        for (int64_t i = 0; i < panels; i++)
            tlmi_spread_fp6(dense.data + i * dense.pitch, lines, at.data + i * at.pitch);
    } else {
        at = packed_panels(task, piece);
        at.lines = lines;
    }
    if (expands) {
        tlmi_panels words = {task->scratch + task->partition->right, task->partition->right_pitch};
        task->isa->expand(type, &at, piece.count, kernel->word, &words);
        at = words;
    }
    block->right = at.data;
    block->panel_pitch = at.pitch;
    if (tlmi_has_scaling(&plan->arithmetic, SCALING_FOLDED))
        task->isa->fold(block, plan->schedule.cpu.scale_depth,
                        (float)(1 / tlmi_unfolding(&plan->arithmetic)));
}
