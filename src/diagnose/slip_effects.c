/* What each slip does to a patch of D. */
#include "base/watch.h"
#include "diagnose/slips.h"

enum { MOST_STEPS = 4096, TILE_LINES = 128, TILE_SCALES = 4 };

/* ---- Slips in the sums ---- */

/* The scale that a line gets for its block, when the kernel and memory disagree on the order. In
 * the tiled order, which Blackwell reads, a tile has 4 scales of each of 128 lines, and those of
 * lines 32 apart are adjacent. Padding, and what lies past the end, count as zero. */
static double misplaced_scale(const tlmi_patch *patch, slip_kind kind, int side, int64_t line,
                              int64_t k) {
    const tlmi_view_id id = VIEW_SCALE_A + side;
    const tlmi_view *view = &patch->plan->problem.view[id];
    const int64_t blocks = divide_up(patch->call->k, view->block[DEPTH]);
    const int64_t across = divide_up(blocks, TILE_SCALES), area = TILE_LINES * TILE_SCALES;
    int64_t block = k / view->block[DEPTH];
    if (kind == READ_AS_TILED) {
        const int64_t place = (line / TILE_LINES * across + block / TILE_SCALES) * area +
                              line % 32 * 16 + line % TILE_LINES / 32 * 4 + block % TILE_SCALES;
        line = place / blocks;
        block = place % blocks;
    } else {
        const int64_t place = line * blocks + block, tile = place / area;
        line = tile / across * TILE_LINES + place % 16 / 4 * 32 + place % area / 16;
        block = tile % across * TILE_SCALES + place % TILE_SCALES;
    }
    if (line >= patch->plan->problem.extent[side] || block >= blocks)
        return 0;
    return tlmi_load(view->type, patch->call->data[id],
                     patch->base[id] + tlmi_offset(view, line, block * view->block[DEPTH]));
}

static void turn_squares(tlmi_panel values, int count, int size) {
    for (int at = 0; at < count; at++)
        for (int i = 0; i < PATCH; i++) {
            double *other = &values[at - at % size + i % size][i - i % size + at % size];
            const double own = values[at][i];
            if (at % size < i % size) {
                values[at][i] = *other;
                *other = own;
            }
        }
}

/* With block scales applied. The patch's plan must not fold them. */
static void load_side(const tlmi_patch *patch, const slip *fault, int side, int64_t k, int count,
                      tlmi_panel values) {
    const slip_kind kind = fault->sides >> side & 1 ? fault->kind : NO_SLIP;
    tlmi_patch_operand(patch, side, k, count, values);
    if (kind == TURNED_OPERAND) {
        memset(values + count, 0, (size_t)(CHUNK - count) * sizeof *values);
        turn_squares(values, CHUNK, (int)fault->size);
    }
    double scales[PATCH] = {0};
    const int64_t block = patch->plan->problem.view[VIEW_SCALE_A + side].block[DEPTH];
    for (int at = 0; has_block_scales(patch->plan, side) && at < count; at++) {
        if (at == 0 || (k + at) % block == 0) {
            tlmi_patch_scales(patch, side, SCALING_SEGMENT, k + at, scales);
            for (int i = 0;
                 (kind == READ_AS_TILED || kind == READ_AS_PLAIN) && i < patch->extent[side]; i++)
                scales[i] = misplaced_scale(patch, kind, side, patch->first[side] + i, k + at);
        }
        for (int i = 0; i < patch->extent[side]; i++)
            values[at][i] *= scales[i];
    }
}

/* The patch under the search's own plan, in which operands are read as the slip reads them. */
static tlmi_patch as_slipped(search *self, tlmi_patch patch, const slip *fault) {
    self->plan = *patch.plan;
    for (int side = 0; side < 2; side++) {
        if (has_block_scales(patch.plan, side))
            self->plan.arithmetic.scaling[side] = SCALING_SEGMENT;
        if (fault->kind == OTHER_HALF && fault->sides >> side & 1)
            self->plan.problem.view[side].type = other_half(self->plan.problem.view[side].type);
    }
    patch.plan = &self->plan;
    return patch;
}

static void add_products(search *self, const tlmi_patch *patch, const slip *fault, int64_t k,
                         int64_t end) {
    for (; k < end && !tlmi_stopped(); k += CHUNK) {
        const int count = (int)min64(CHUNK, end - k);
        for (int side = 0; side < 2; side++)
            load_side(patch, fault, side, k, count, self->values[side]);
        for (int at = 0; at < count; at++)
            for (int i = 0; i < patch->extent[0]; i++)
                for (int j = 0; j < patch->extent[1]; j++)
                    self->sums[i][j] += self->values[0][at][i] * self->values[1][at][j];
    }
}

static void predict_sums(search *self, const exhibit *part, const slip *fault) {
    const tlmi_patch patch = as_slipped(self, part->patch, fault);
    tlmi_bench *bench = self->evidence->benches;
    memset(self->sums, 0, sizeof self->sums);
    add_products(self, &patch, fault, 0, fault->gap[0]);
    add_products(self, &patch, fault, fault->gap[1], patch.call->k);
    tlmi_evaluate_patch(&part->patch, &(tlmi_sum_error){0}, &bench->exact);
    for (int i = 0; i < patch.extent[0]; i++)
        for (int j = 0; j < patch.extent[1]; j++)
            bench->exact.element[i][j].sum = self->sums[i][j];
    tlmi_expect_evaluated(&part->patch, &self->judge->detour, bench, self->faulty);
}

slip tlmi_likeliest_gap(search *self) {
    const exhibit part = exhibit_at(self, self->worst);
    slip found = {NO_SLIP};
    const tlmi_patch patch = as_slipped(self, part.patch, &found);
    const int columns = patch.extent[1];
    double scales[2][PATCH], lack[PATCH * PATCH] = {0}, gain[PATCH * PATCH] = {0}, most = 0;
    for (int side = 0; side < 2; side++)
        tlmi_patch_scales(&patch, side, SCALING_EPILOGUE, 0, scales[side]);
    for (int at = 0; at < part.count; at++) {
        const double error = part.right[at].value - part.stored[at];
        const bool counts = isfinite(error) && is_wrong(self, &part, at);
        lack[at] = counts ? error : 0;
        gain[at] =
            counts ? patch.call->alpha * scales[0][at / columns] * scales[1][at % columns] : 0;
    }
    for (int64_t size = 1; size <= LONGEST_STEP; size *= 2)
        for (int64_t k = 0; patch.call->k / size <= MOST_STEPS && k + size < patch.call->k;
             k += size) {
            double along = 0, squares = 0;
            memset(self->sums, 0, sizeof self->sums);
            add_products(self, &patch, &(slip){NO_SLIP}, k, k + size);
            for (int i = 0, at = 0; i < patch.extent[0]; i++)
                for (int j = 0; j < columns; j++, at++) {
                    const double change = gain[at] * self->sums[i][j];
                    along += change * lack[at];
                    squares += change * change;
                }
            if (along / sqrt(squares) > most) {
                most = along / sqrt(squares);
                found = (slip){SKIPPED, .gap = {k, k + size}};
            }
        }
    return found;
}

/* ---- Slips in the order of D ---- */

static int place_of(const exhibit *part, int axis, int line, int along) {
    return axis ? along * part->patch.extent[1] + line : line * part->patch.extent[1] + along;
}

/* The square of the distance from a stored line to the right values of `source`. */
static double line_distance(const search *self, const exhibit *part, int axis, int line,
                            int source) {
    double total = 0;
    for (int along = 0; along < part->patch.extent[!axis]; along++) {
        const double excess =
            tlmi_excess(self->judge->store, part->stored[place_of(part, axis, line, along)],
                        &part->right[place_of(part, axis, source, along)]);
        total += excess * excess;
    }
    return total;
}

void tlmi_match_lines(const search *self, const exhibit *part, int axis, int sources[PATCH]) {
    const int lines = part->patch.extent[axis];
    int nearest[PATCH];
    for (int line = 0; line < lines; line++) {
        double least = line_distance(self, part, axis, line, line) / 64;
        nearest[line] = line;
        for (int source = 0; source < lines; source++) {
            const double distance = line_distance(self, part, axis, line, source);
            nearest[line] = distance < least ? source : nearest[line];
            least = fmin(least, distance);
        }
    }
    for (int line = 0; line < lines; line++) {
        int at = nearest[line];
        for (int steps = 0; steps < lines && at != line; steps++)
            at = nearest[at];
        sources[line] = at == line ? nearest[line] : line;
    }
}

static void predict_order(search *self, const exhibit *part, const slip *fault) {
    const int *extent = part->patch.extent, size = (int)fault->size;
    int sources[PATCH] = {0};
    if (fault->kind == PERMUTED)
        tlmi_match_lines(self, part, fault->sides, sources);
    for (int i = 0; i < extent[0]; i++)
        for (int j = 0; j < extent[1]; j++) {
            int from[2] = {i, j};
            if (fault->kind == PERMUTED) {
                from[fault->sides] = sources[from[fault->sides]];
            } else {
                from[0] += j % size - i % size;
                from[1] += i % size - j % size;
            }
            const bool exists = from[0] < extent[0] && from[1] < extent[1];
            self->faulty[i * extent[1] + j] =
                exists ? part->right[from[0] * extent[1] + from[1]] : (tlmi_expected){0};
        }
}

void tlmi_predict_slip(search *self, const exhibit *part, const slip *fault) {
    if (fault->kind == PERMUTED || fault->kind == TURNED_RESULT)
        predict_order(self, part, fault);
    else
        predict_sums(self, part, fault);
}
