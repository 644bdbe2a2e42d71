/* Rough cycles, for a core that starts two loads and two multiply-adds in each. Only their order
 * matters. They read nothing but the problem and the instruction, since they can decide bits. */
#include <math.h>

#include "families/cpu_thin.h"

enum {
    LATENCY = 4,           /* of a multiply-add */
    CALL = 40,             /* of a routine, with its set-up */
    NEST_START = 900,      /* of a task of the loop nest */
    SHORTEST_PART = 8192,  /* of K, for each lane sum */
    MOST_PARTS = 16 << 20, /* bytes of the sums of the parts of K */
    ABREAST_WORDS = 1024,  /* from which most segments of a few sums go side by side */
    SHORT_ROW = 32,        /* words, under which many rows are read as one run */
    LONG_ROW = 64,         /* words, from which rows are worth streaming */
    WIDEST_HELD = 128,     /* columns of a right operand that is held whole */
    MOST_HELD = 1 << 18,   /* its words */
    NEAR = 32 << 10,       /* bytes that stay in the first-level cache */
    FAR_LINE = 16,         /* of copying a line that lies far from the last */
    FLIPPED_BYTES = 8,     /* in a cycle */
    BYTES_A_CYCLE = 6,     /* from memory */
    CACHED = 512 << 10 /* bytes of an operand that is likely to stay in the second-level cache */
};

/* One operand of one batch. */
typedef struct {
    const tlmi_view *view;
    double count, vectors; /* rows or columns, and vectors of those */
    double batches;        /* that differ */
    bool is_word, along_k, across;
    bool has_far_lines; /* it runs across K, and each k lies far from the last */
} operand;

typedef struct {
    const tlmi_problem *problem;
    const tlmi_kernel_row *kernel;
    double k, words, lanes, batches;
    double issue; /* the cycles from one multiply-add to the next */
    bool offsets; /* the left operand's top bits are flipped, in a copy */
    operand side[2];
} product;

/* The cores that have AMX start a vdpbf16ps only in every other cycle. */
static product product_for(const tlm_plan *plan, const tlmi_kernel_row *kernel) {
    const tlmi_problem *problem = &plan->problem;
    const int64_t lanes = tlmi_plan_instruction(plan)->n;
    product self = {
        problem,
        kernel,
        (double)problem->k,
        (double)divide_up(problem->k, tlmi_word_depth(kernel->word)),
        (double)lanes,
        (double)problem->batches,
        kernel->word == WORD_BF16_PAIR && plan->target.architecture == AMX ? 2 : 0.5,
        tlmi_offsets_left(kernel, problem->view[VIEW_A].type, problem->view[VIEW_B].type)};
    for (int side = 0; side < 2; side++) {
        const tlmi_view *view = &problem->view[side];
        self.side[side] = (operand){view,
                                    (double)problem->extent[side],
                                    (double)divide_up(problem->extent[side], lanes),
                                    view->batch_stride[0] ? self.batches : 1,
                                    tlmi_is_word(view->type, kernel->word),
                                    view->stride[DEPTH] == 1 || problem->k == 1,
                                    view->stride[OUTER] == 1 || problem->extent[side] == 1};
        self.side[side].has_far_lines = self.side[side].across && !self.side[side].along_k &&
                                        abs64(view->stride[DEPTH]) * tlmi_bytes(view->type) > 512;
    }
    return self;
}

static double larger(double x, double y) {
    return x > y ? x : y;
}

static double whole(double count, double unit) {
    return (double)(int64_t)((count + unit - 1) / unit);
}

static double bytes_of(const product *self, const operand *of) {
    return of->count * self->k * tlmi_formats[of->view->type].bits / 8;
}

static double element_cycles(const product *self, const operand *of) {
    return of->view->type == TLM_E2M1X2
               ? INFINITY
               : of->count * self->k * 1.4 + (of->batches > 1 ? 0 : 3 * CALL);
}

/* Of `widen`. */
static double run_cycles(const product *self, const operand *of) {
    const double tail = self->kernel->traits & MASKS ? 3 : 12;
    if (of->along_k)
        return of->count * (whole(self->words, self->lanes) + tail) + CALL;
    const double groups = whole(of->count * tlmi_bytes(of->view->type), 16),
                 start = (of->is_word ? 2 : 4) * CALL;
    const double each = tlmi_bytes(of->view->type) == 8   ? 9
                        : tlmi_bytes(of->view->type) == 4 ? 16
                                                          : 30;
    if (of->across && self->k >= self->lanes + 4)
        return groups * whole(self->k, self->lanes) * each * (of->is_word ? 1 : 1.5) +
               (groups > 1 ? 0 : of->count * 25) + start;
    return of->count * (self->k * 1.3 + 25) + start;
}

/* Of `gather`, and then `expand`. */
static double panel_cycles(const product *self, const operand *of) {
    const double lines = of->vectors * 4 * whole(self->words, 4),
                 expanding = of->is_word ? 0 : lines + CALL;
    if (of->along_k)
        return lines * 3 +
               (of->vectors * self->lanes > of->count
                    ? self->words * (3 + fmod(of->count, self->lanes) / 2) + CALL
                    : 0) +
               expanding + 2 * CALL;
    if (of->across)
        return lines * (of->vectors * self->lanes == of->count
                            ? 2
                            : 2 + (self->kernel->traits & MASKS ? 3 : 16) / of->vectors) +
               expanding + CALL;
    return of->count * self->k * 1.2 + lines + expanding + CALL;
}

static bool lies_ready(const product *self, const operand *of, int which, bool dots) {
    const int depth = tlmi_word_depth(self->kernel->word);
    if (!of->is_word)
        return false;
    if (dots || (which == LEFT && self->kernel->traits & TILES))
        return of->along_k;
    if (which == LEFT)
        return depth == 1 || (of->along_k && self->words * depth == self->k && !self->offsets);
    return self->problem->packed ||
           (depth == 1 && of->across &&
            (self->kernel->traits & MASKS || of->vectors * self->lanes == of->count));
}

/* Whether its lines lie far apart, in few sets of the cache, and are read often enough to repay a
 * copy. */
static bool is_scattered(const product *self, const operand *of, const operand *other) {
    return of->has_far_lines && other->count > 96 && self->words > 8;
}

static double choose_copy(const product *self, int which, tlmi_thin_way *way) {
    const operand *of = &self->side[which ^ way->transposed];
    const operand *other = &self->side[!(which ^ way->transposed)];
    way->copy[which] = COPY_NONE;
    if (lies_ready(self, of, which, way->dots) && (way->dots || !is_scattered(self, of, other)))
        return 0;
    if (which == LEFT && !way->dots && of->is_word && of->across && !of->along_k &&
        of->count >= 8 && !(self->kernel->traits & TILES)) {
        way->copy[which] = COPY_LINES;
        return panel_cycles(self, of) * of->batches;
    }
    const bool needs_panels =
        which == RIGHT && (self->problem->packed || self->kernel->traits & TILES);
    const double by_elements = needs_panels ? INFINITY : element_cycles(self, of);
    const double by_vectors =
        which == LEFT || way->dots ? run_cycles(self, of) : panel_cycles(self, of);
    way->copy[which] = by_elements < by_vectors ? COPY_ELEMENTS : COPY_VECTORS;
    return (by_elements < by_vectors ? by_elements : by_vectors) * of->batches + CALL;
}

static double tile_cycles(const product *self, const operand *left, const operand *right) {
    const double tiles = whole(left->count, 8) * whole(right->vectors, 3),
                 sums = left->count * right->vectors;
    const double latency = self->kernel->word == WORD_BF16_PAIR ? 1.5 * LATENCY : LATENCY;
    if (right->vectors == 1 && left->count < 8 && self->words >= ABREAST_WORDS)
        return self->words * (left->count + whole(left->count, 4)) * larger(self->issue, 0.6);
    return self->words * larger(sums * self->issue + (right->vectors < 2 ? tiles / 2 : 0),
                                tiles * (self->words > 8 ? latency : 1.5)) +
           sums * (right->count < self->lanes ? 2 : 1) + tiles * 12;
}

static double dot_cycles(const product *self, const operand *left, const operand *right) {
    const double steps = whole(self->words, self->lanes);
    const double tail = self->kernel->traits & MASKS || steps * self->lanes == self->words ? 0 : 12;
    if (right->count == 1)
        return left->count * (steps * (steps > 16 ? LATENCY : 1.5) + 22 + 2 * tail);
    const bool is_reread =
        bytes_of(self, left) > 2.0 * CACHED && left->count > 48 && bytes_of(self, right) > NEAR;
    const double step = is_reread ? 4.2 : left->count > 3 ? 2.5 : LATENCY;
    return left->count * whole(right->count, 4) *
           (steps * larger(step, 4 * self->issue) + (left->count > 3 ? 18 : 32) + 3 * tail);
}

/* On a matrix unit, with all operands at hand. */
static double unit_cycles(const product *self, const operand *left, const operand *right) {
    const double steps = whole(self->words, 16), pairs = whole(right->vectors, 2);
    const double tiles = whole(left->count, 16) * right->vectors;
    return tiles * (steps * (left->count > 16 && right->vectors > 1 ? 20 : 28) + 20) +
           pairs * (whole(left->count, 32) * 50 + left->count * 3);
}

/* The direct kernel copies left tiles that are cut short, for each pair of the first few columns.
 */
static double staging_cycles(const product *self, const operand *left, const operand *right) {
    const double steps = whole(self->words, 16), rest = left->count - 16 * floor(left->count / 16);
    const bool has_tail = steps * self->kernel->depth > self->k;
    return fmin(whole(right->vectors, 2), 2) *
           ((rest ? steps * (2 * rest + 10) : 0) + (has_tail ? 2 * (left->count - rest) : 0));
}

/* What the sums cost after the kernel, beyond what they do in every family. */
static double store_cycles(const product *self, int transposed, bool dots) {
    const tlmi_view *d = &self->problem->view[VIEW_D];
    const operand *left = &self->side[transposed], *right = &self->side[!transposed];
    const double each = self->kernel->traits & TILES && left->count >= 16 ? 0.8 : 1.3;
    if (d->stride[!transposed] != 1 && right->count > 1)
        return dots && tlmi_bytes(d->type) >= 4
                   ? 0
                   : left->count * (right->count * each + 2) + 2 * CALL;
    return dots || self->kernel->traits & MASKS || right->vectors * self->lanes == right->count
               ? 0
               : left->count * 10 + 2 * CALL;
}

static bool can_serve(const tlm_plan *plan, const product *self, bool dots) {
    const tlmi_problem *problem = self->problem;
    const tlm_type b = problem->view[VIEW_B].type;
    const double parts = self->k / (SHORTEST_PART * (dots ? self->lanes : 1));
    const double padded =
        (self->side[0].count + PANEL_COLUMNS) * (self->side[1].count + PANEL_COLUMNS);
    if (self->kernel->traits & TILES &&
        (dots || tlmi_held_columns(plan, 0) < self->kernel->columns))
        return false;
    return !(dots && plan->arithmetic.accumulator == TLM_I32) &&
           !(problem->packed && (dots || tlmi_width(b) == 6)) &&
           (parts <= 1 || parts * padded * self->batches * 8 <= MOST_PARTS);
}

static bool repays_gemv_k(const product *self, double rows) {
    return self->k >= GEMV_DEPTH ||
           (rows <= 2 && whole(self->words, self->lanes) * self->lanes == self->words);
}

/* A long K of a large operand needs the nest, which fetches it ahead in cache blocks. */
static bool needs_blocking(const product *self, bool dots) {
    const int wide = self->side[1].count > self->side[0].count;
    const double few = self->side[!wide].count;
    if (dots && few <= CPU_FEW_ROWS)
        return repays_gemv_k(self, few) && self->side[wide].count > 48 &&
               2 * bytes_of(self, &self->side[wide]) > CACHED;
    return self->words > 256 && self->side[wide].count > 48 &&
           (few > WIDEST_HELD || bytes_of(self, &self->side[wide]) > CACHED) && !(dots && few < 8);
}

/* Of an operand's way from memory, if it is unlikely to be in the second-level cache. */
static double arrival_cycles(const product *self, const operand *of) {
    const double bytes = bytes_of(self, of) * of->batches;
    return 4 * bytes > CACHED ? bytes / BYTES_A_CYCLE : 0;
}

/* What prefetching does not hide, as a large right operand is copied into panels. Turning it reads
 * from many rows at once, which waits longer. */
static double waiting_cycles(const product *self, const operand *right) {
    const bool is_turned = right->along_k && !self->problem->packed && self->words >= SHORT_ROW;
    if (2 * bytes_of(self, right) <= CACHED)
        return 0;
    return (is_turned ? 5 : 1.5) * right->vectors * self->words;
}

/* Whether tiles would take a few lines from each of many distant rows. No hardware foresees that,
 * and a few rows on the other side do not hide the wait. */
static bool is_read_in_strips(const product *self, const operand *of, const operand *other) {
    return of->has_far_lines && self->words > 16 && other->count <= WIDEST_HELD &&
           of->count * self->k > FEWEST_ACROSS;
}

/* Whether a thin kernel waits for many long columns. The panels prefetch packed ones for a few
 * rows, and a few rows of dot products read plain ones in place, as a gemv does. */
static bool waits_for_right(const product *self, const tlmi_thin_way *way) {
    const operand *left = &self->side[way->transposed], *right = &self->side[!way->transposed];
    if (right->count <= 48 || self->words < SHORT_ROW)
        return false;
    if (self->problem->packed)
        return left->count <= CPU_FEW_ROWS;
    return right->along_k && (way->copy[RIGHT] || (way->dots && left->count > CPU_FEW_ROWS));
}

/* The left operand's lines are copied again for each further block of columns. */
static double recopying_cycles(const product *self, const operand *left, const operand *right) {
    const double bytes = right->count * self->words * tlmi_word_bytes(self->kernel->word);
    return (whole(bytes, RIGHT_BYTES) - 1) * left->vectors * self->k * FAR_LINE;
}

static tlmi_thin_way vector_way(const product *self, int transposed, bool dots) {
    const operand *left = &self->side[transposed], *right = &self->side[!transposed];
    tlmi_thin_way way = {dots, transposed};
    const double copying = choose_copy(self, LEFT, &way) + choose_copy(self, RIGHT, &way);
    way.streams_left = (!dots || right->count > CPU_FEW_ROWS) && !way.copy[LEFT] && left->along_k &&
                       self->words >= LONG_ROW && left->count >= 96 &&
                       right->count <= WIDEST_HELD && right->count * self->words <= MOST_HELD &&
                       abs64(left->view->stride[OUTER]) >= self->problem->k;
    way.cycles = copying + self->batches * ((dots ? dot_cycles : tile_cycles)(self, left, right) +
                                            store_cycles(self, transposed, dots));
    if (self->offsets) /* it is flipped again for each block of columns */
        way.cycles += whole(bytes_of(self, right), RIGHT_BYTES) * left->batches *
                      bytes_of(self, left) / FLIPPED_BYTES;
    if (waits_for_right(self, &way)) /* and past the cache, with no work to hide behind */
        way.cycles += (bytes_of(self, right) >= 2.0 * CACHED ? 2 : 1) * self->batches *
                      waiting_cycles(self, right);
    if (way.copy[LEFT] == COPY_LINES && left->has_far_lines)
        way.cycles += self->batches * recopying_cycles(self, left, right);
    if (!dots && is_read_in_strips(self, right, left))
        way.cycles += arrival_cycles(self, right) / 2;
    if (!dots && right->vectors <= 3 && bytes_of(self, left) > 4.0 * CACHED &&
        is_read_in_strips(self, left, right))
        way.cycles += arrival_cycles(self, left) / 2;
    way.cycles *= !way.streams_left && needs_blocking(self, dots) ? 2 : 1;
    return way;
}

/* The left operand passes by once for each block of columns. Only its arrival is hidden. */
static tlmi_thin_way unit_way(const tlm_plan *plan, const product *self, int transposed) {
    const operand *left = &self->side[transposed], *right = &self->side[!transposed];
    const double passes = whole(right->count, (double)tlmi_held_columns(plan, transposed));
    const double arriving = passes * arrival_cycles(self, left);
    tlmi_thin_way way = {false, transposed};
    const double copying = passes * choose_copy(self, LEFT, &way) + choose_copy(self, RIGHT, &way);
    const double multiplying =
        self->batches * (unit_cycles(self, left, right) + staging_cycles(self, left, right));
    way.streams_left = !way.copy[LEFT] && arriving && left->count > 32 &&
                       left->view->stride[OUTER] >= self->problem->k;
    way.cycles =
        copying + arrival_cycles(self, right) +
        (way.streams_left ? larger(multiplying + arriving / 2, arriving) : multiplying + arriving) +
        self->batches * store_cycles(self, transposed, false);
    return way;
}

static tlmi_thin_way cheapest_way(const tlm_plan *plan, const product *self, bool dots) {
    tlmi_thin_way best = {dots, .cycles = INFINITY};
    if (!(self->kernel->traits & THIN) || tlmi_is_empty(&plan->problem) || !plan->problem.k ||
        !can_serve(plan, self, dots))
        return best;
    for (int transposed = 0; transposed <= !plan->problem.packed; transposed++) {
        const tlmi_thin_way way = self->kernel->traits & TILES ? unit_way(plan, self, transposed)
                                                               : vector_way(self, transposed, dots);
        if (way.cycles < best.cycles)
            best = way;
    }
    return best;
}

tlmi_thin_way tlmi_cheapest_way(const tlm_plan *plan, bool dots) {
    const product self = product_for(plan, tlmi_microkernel_of(plan));
    return cheapest_way(plan, &self, dots);
}

static double gemv_cycles(const product *self, const operand *left, const operand *right) {
    const double each = left->count > 2 ? 2.2 : 1, steps = self->words / self->lanes;
    if (right->along_k)
        return whole(right->count, 4) * (4 * steps * each + 16) + left->count * steps * 8;
    return right->vectors *
           (self->words * each +
            (self->kernel->word == WORD_F32 || self->kernel->word == WORD_F64 ? 16 : 40));
}

/* The right operand is copied for each block of rows, while the next block of it arrives. */
static double unit_nest_cycles(const product *self, const operand *left, const operand *right) {
    const double passes = whole(left->count, UNIT_ROWS);
    const double arriving = passes * arrival_cycles(self, right) / self->batches;
    const double multiplying = unit_cycles(self, left, right) +
                               (self->problem->packed ? 0 : passes * panel_cycles(self, right));
    return larger(multiplying, arriving) + (multiplying < arriving ? multiplying : arriving) / 2 +
           arrival_cycles(self, left) / self->batches + right->vectors * 2 * CALL;
}

static double vector_nest_cycles(const product *self, const operand *left, const operand *right) {
    const bool is_gemv = tlmi_is_gemv(self->problem, CPU_FEW_ROWS) &&
                         (right->along_k ? repays_gemv_k(self, left->count)
                                         : right->across && right->count >= GEMV_COLUMNS);
    const double multiplying = is_gemv ? gemv_cycles(self, left, right)
                                       : (self->problem->packed ? 0 : panel_cycles(self, right)) +
                                             tile_cycles(self, left, right);
    /* Only the direct kernel rounds to bf16 from its registers, and only one segment's sums. */
    const bool rounds_later = self->kernel->word == WORD_BF16_PAIR &&
                              self->problem->view[VIEW_D].type == TLM_BF16 && self->words <= 256;
    return multiplying + left->count * (right->vectors * (rounds_later ? 6 : 1) + 4) +
           (is_gemv ? 0 : waiting_cycles(self, right));
}

static double nest_cycles(const product *self) {
    const int transposed = tlmi_cpu_transposes(self->problem);
    const operand *left = &self->side[transposed], *right = &self->side[!transposed];
    const double inner =
        (self->kernel->traits & TILES ? unit_nest_cycles : vector_nest_cycles)(self, left, right);
    return self->batches *
           (run_cycles(self, left) + inner + store_cycles(self, transposed, false) + NEST_START);
}

double tlmi_nest_cycles(const tlm_plan *plan) {
    const product self = product_for(plan, tlmi_microkernel_of(plan));
    return nest_cycles(&self);
}

static double least_cycles(const tlm_plan *plan, const tlmi_kernel_row *kernel) {
    const product self = product_for(plan, kernel);
    return fmin(
        fmin(cheapest_way(plan, &self, false).cycles, cheapest_way(plan, &self, true).cycles),
        nest_cycles(&self));
}

bool tlmi_prefers_vectors(const tlm_plan *plan, const tlmi_kernel_row *vectors) {
    const product self = product_for(plan, vectors);
    const double arriving =
        arrival_cycles(&self, &self.side[0]) + arrival_cycles(&self, &self.side[1]);
    return least_cycles(plan, vectors) + arriving < least_cycles(plan, tlmi_microkernel_of(plan));
}
