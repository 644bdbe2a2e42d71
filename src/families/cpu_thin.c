/* The CPU's families for small, thin and batched products. They read operands where they lie if
 * they can, and write D from registers. `direct` gives the panels' bits. In `dots`, each lane of a
 * vector has a sum of its own. */
#include "families/cpu_thin.h"

#include <inttypes.h>
#include <math.h>

#include "cpu/panels.h"

enum {
    BLOCK_BYTES = 32 << 10,    /* of a block's sums, and of its left operand */
    STREAMED_BYTES = 16 << 10, /* of operands that arrive while the block before is multiplied */
    STREAMED_ROWS = 48,
    STREAMED_RUN = 2048, /* bytes, past which so many rows and their successors crowd the cache */
    TILE_ROWS = 8,
    TILE_COLUMNS = 48,
    TASK_CYCLES = 1 << 21,      /* after which a run can be stopped */
    UNIT_TASK_CYCLES = 1 << 24, /* on a matrix unit, where each task copies far more */
    THIN_FEATURES = FEATURE_C | FEATURE_BIAS | FEATURE_ACTIVATION | FEATURE_SCALES | FEATURE_BATCHES
};

static int64_t inner_batches(const tlmi_problem *problem) {
    return problem->batch_rank ? problem->batch_extent[0] : 1;
}

/* All of `extent` if that is near the limit, and otherwise equal parts of it. */
static int64_t cut(int64_t extent, int64_t limit, int64_t unit) {
    return extent <= max64(limit, unit) ? extent
                                        : min64(tlmi_even_part(extent, limit, unit), extent);
}

/* The bytes of an operand, if they are too many for the second-level cache. Otherwise 0. */
static double streamed_bytes(const tlm_plan *plan, int which) {
    const tlmi_problem *problem = &plan->problem;
    const int side = which ^ plan->schedule.transposed;
    const tlmi_view *view = &problem->view[side];
    const double bytes = (double)(view->batch_stride[0] ? problem->batches : 1) *
                         (double)problem->extent[side] * (double)problem->k *
                         tlmi_formats[view->type].bits / 8;
    const int64_t least = min64(view->stride[OUTER] ? view->stride[OUTER] : INT64_MAX,
                                view->stride[DEPTH] ? view->stride[DEPTH] : INT64_MAX);
    const bool suits = least > 0 && (least <= 4 || least == INT64_MAX) &&
                       view->batch_stride[0] >= 0 && view->type != TLM_E2M1X2 &&
                       !(side && problem->packed);
    const bool has_few_runs = !plan->schedule.thin.copy[which] && problem->batches == 1 &&
                              problem->k <= 16; /* which hardware follows */
    return suits && !has_few_runs && bytes > plan->target.cache_kib * 1024.0 ? bytes : 0;
}

static int64_t choose_depth(const tlm_plan *plan, int64_t most_bytes) {
    const tlmi_thin_schedule *thin = &plan->schedule.thin;
    const tlmi_word_kind word = tlmi_microkernel_of(plan)->word;
    const int64_t rows = tlmi_cpu_extent(plan, 0), columns = tlmi_cpu_extent(plan, 1),
                  part = tlmi_part_end(plan, 0);
    const int64_t widest =
        max64(min64(rows, TILE_ROWS), min64(columns, thin->dots ? PANEL_COLUMNS : TILE_COLUMNS));
    const bool has_few_sums =
        !thin->dots && rows < TILE_ROWS && columns <= tlmi_plan_instruction(plan)->n;
    const int64_t unit = plan->arithmetic.promotion
                             ? plan->arithmetic.promotion * (has_few_sums ? SEGMENTS_ABREAST : 1)
                         : plan->arithmetic.accumulator == TLM_I32 ? DEPTH_UNIT
                                                                   : part;
    return cut(part, most_bytes / tlmi_word_bytes(word) * tlmi_word_depth(word) / widest, unit);
}

/* Whether an operand that is read in place arrives soon enough by itself: in long runs, or in order
 * from the last-level cache. */
static bool hardware_fetches(const tlm_plan *plan, int which, int64_t run) {
    enum { LONG_RUN = 2048, NEAR_STEP = 512 };
    const tlmi_view *view = &plan->problem.view[which ^ plan->schedule.transposed];
    const tlmi_thin_schedule *thin = &plan->schedule.thin;
    return !thin->copy[which] &&
           ((thin->dots && run >= LONG_RUN) ||
            (view->stride[DEPTH] * tlmi_bytes(view->type) <= NEAR_STEP &&
             streamed_bytes(plan, which) <= FAR_CACHES * plan->target.cache_kib * 1024.0));
}

/* The cores that have AVX-512 without bf16 are Intel's. They stall through a block's worth of
 * prefetches, which then hide nothing. */
static bool prefetches_in_bulk(const tlm_plan *plan) {
    return plan->target.architecture != AVX512;
}

static void choose_blocks(const tlm_plan *plan, tlmi_thin_schedule *thin) {
    const tlmi_word_kind word = tlmi_microkernel_of(plan)->word;
    const int64_t size = tlmi_word_bytes(word), rows = tlmi_cpu_extent(plan, 0),
                  columns = tlmi_cpu_extent(plan, 1);
    const bool streams[2] = {streamed_bytes(plan, LEFT) > 0, streamed_bytes(plan, RIGHT) > 0};
    const int64_t most = streams[LEFT] || streams[RIGHT] ? STREAMED_BYTES : BLOCK_BYTES;
    thin->depth = thin->streams_left ? tlmi_part_end(plan, 0) : choose_depth(plan, most);
    const int64_t run = divide_up(thin->depth, tlmi_word_depth(word)) * size;
    const bool is_read_once = rows <= (thin->dots ? 2 : 4) && !thin->copy[RIGHT] && !streams[RIGHT];
    thin->extent[1] = cut(columns,
                          min64((rows > 2L * TILE_ROWS || is_read_once ? RIGHT_BYTES : most) / run,
                                BLOCK_BYTES / size / min64(rows, TILE_ROWS)),
                          thin->dots ? PANEL_COLUMNS : TILE_COLUMNS);
    if (thin->streams_left)
        thin->extent[1] = columns;
    const int64_t sums_pitch = tlmi_padded(thin->extent[1]) * size;
    thin->extent[0] = cut(
        rows, min64(BLOCK_BYTES / sums_pitch, (columns > TILE_COLUMNS ? BLOCK_BYTES : most) / run),
        2L * TILE_ROWS);
    if (thin->streams_left)
        thin->extent[0] = min64(rows, run > STREAMED_RUN ? STREAMED_ROWS / 3 : STREAMED_ROWS);
    const int64_t right_columns = thin->copy[RIGHT] == COPY_VECTORS && !thin->dots
                                      ? tlmi_padded(thin->extent[1])
                                      : thin->extent[1];
    thin->extent[2] = cut(inner_batches(&plan->problem),
                          min64(BLOCK_BYTES / 2 / (thin->extent[0] * sums_pitch),
                                most / ((thin->extent[0] + right_columns) * run)),
                          1);
    for (int which = LEFT; which <= RIGHT; which++)
        thin->fetches[which] = streams[which] && !thin->streams_left && prefetches_in_bulk(plan) &&
                               thin->extent[which] * run <= 2L * BLOCK_BYTES &&
                               !hardware_fetches(plan, which, run);
}

/* A matrix unit holds as much of the right operand as fits in the second-level cache, for all of K.
 * Strips of the left one pass by it. */
static void choose_tile_blocks(const tlm_plan *plan, tlmi_thin_schedule *thin) {
    const int64_t side = tlmi_microkernel_of(plan)->rows;
    const int64_t run = round_up(tlmi_words_of(plan), PANEL_COLUMNS) * 4;
    thin->depth = plan->problem.k;
    thin->has_room = tlmi_cpu_extent(plan, 1) > 2 * side;
    thin->extent[1] =
        cut(tlmi_cpu_extent(plan, 1), tlmi_held_columns(plan, plan->schedule.transposed), side);
    const int64_t columns = tlmi_padded(thin->extent[1]);
    thin->extent[0] = cut(tlmi_cpu_extent(plan, 0),
                          max64(BLOCK_BYTES / max64(4 * columns, run / 2), 2 * side), side);
    thin->extent[2] = cut(inner_batches(&plan->problem),
                          min64(BLOCK_BYTES / 2 / (thin->extent[0] * columns * 4),
                                STREAMED_BYTES / ((thin->extent[0] + columns) * run)),
                          1);
    for (int which = LEFT; which <= RIGHT; which++)
        thin->fetches[which] = streamed_bytes(plan, which) > 0 &&
                               !(which == LEFT && thin->streams_left) &&
                               thin->extent[which] * run <= 2L * BLOCK_BYTES;
}

/* The strides of one batch of a copy, and as `batch` its bytes. Routines write whole vectors, and
 * panels have a multiple of four lines of stored words. */
static tlmi_strides copy_strides(const tlm_plan *plan, int which) {
    const tlmi_thin_schedule *thin = &plan->schedule.thin;
    const tlmi_word_kind word = tlmi_microkernel_of(plan)->word;
    const tlm_type type = plan->problem.view[which ^ plan->schedule.transposed].type;
    const int64_t size = tlmi_word_bytes(word), count = thin->extent[which];
    const int64_t words = divide_up(thin->depth, tlmi_word_depth(word));
    if (thin->copy[which] == COPY_LINES) {
        const int64_t step = tlmi_odd_lines(tlmi_padded(count) * size);
        return (tlmi_strides){size, step, round_up(words, 4) * step};
    }
    if (which == LEFT || thin->dots) {
        const int64_t pitch = thin->copy[which] == COPY_ELEMENTS
                                  ? words * size
                                  : tlmi_odd_lines(tlmi_padded(words) * size);
        return (tlmi_strides){pitch, size, count * pitch};
    }
    if (thin->copy[which] == COPY_ELEMENTS)
        return (tlmi_strides){LINE_BYTES, count * size, words * count * size};
    const int64_t lines = round_up(words, tlmi_has_tiles(plan)       ? 16
                                          : tlmi_is_word(type, word) ? 4
                                                                     : 8);
    return (tlmi_strides){lines * LINE_BYTES, LINE_BYTES, tlmi_padded(count) * size * lines};
}

static tlmi_strides operand_strides(const tlm_plan *plan, int which) {
    const tlmi_thin_schedule *thin = &plan->schedule.thin;
    const tlmi_view *view = &plan->problem.view[which ^ plan->schedule.transposed];
    const int64_t size = tlmi_bytes(view->type),
                  depth = tlmi_word_depth(tlmi_microkernel_of(plan)->word);
    if (thin->copy[which]) {
        tlmi_strides strides = copy_strides(plan, which);
        strides.batch *= view->batch_stride[0] != 0;
        return strides;
    }
    if (which == RIGHT && plan->problem.packed)
        return (tlmi_strides){tlmi_panel_pitch(view->type, plan->problem.k), LINE_BYTES};
    return (tlmi_strides){which == LEFT || thin->dots ? view->stride[OUTER] * size : LINE_BYTES,
                          view->stride[DEPTH] * size * depth, view->batch_stride[0] * size};
}

static tlm_status add_passes(tlm_plan *plan) {
    tlmi_schedule *own = &plan->schedule;
    const tlmi_view sums = {.type = plan->arithmetic.accumulator};
    tlmi_pass product = {PASS_PRODUCT, WITH_PRODUCT | WITHOUT_PRODUCT,
                         BUFFER_BIT(VIEW_A) | BUFFER_BIT(VIEW_B), BUFFER_BIT(VIEW_D)};
    if (!plan->arithmetic.part_length)
        return tlmi_add_pass(&own->passes, product);
    TRY(tlmi_add_buffer(&own->passes, VIEW_D, &sums,
                        tlmi_part_count(plan) * plan->problem.batches * tlmi_cpu_extent(plan, 0) *
                            tlmi_padded(tlmi_cpu_extent(plan, 1)) * tlmi_bytes(sums.type),
                        &own->sums));
    product.writes = BUFFER_BIT(own->sums);
    TRY(tlmi_add_pass(&own->passes, product));
    return tlmi_add_pass(
        &own->passes, (tlmi_pass){PASS_COMBINE, WITH_PRODUCT, product.writes, BUFFER_BIT(VIEW_D)});
}

static tlm_status schedule(tlm_plan *plan, const tlmi_tiling *forced) {
    (void)forced;
    tlmi_thin_schedule *thin = &plan->schedule.thin;
    const tlmi_thin_way way = tlmi_cheapest_way(plan, plan->arithmetic.lane_sums);
    plan->schedule.transposed = way.transposed;
    *thin = (tlmi_thin_schedule){way.dots,
                                 {way.copy[LEFT], way.copy[RIGHT]},
                                 .streams_left = way.streams_left,
                                 .cycles = way.cycles};
    (tlmi_has_tiles(plan) ? choose_tile_blocks : choose_blocks)(plan, thin);
    for (int which = LEFT; which <= RIGHT; which++)
        thin->operand[which] = operand_strides(plan, which);
    return add_passes(plan);
}

static int64_t copy_bytes(const tlm_plan *plan, int which) {
    enum { OVERRUN = 2 * LINE_BYTES };
    const tlmi_thin_schedule *thin = &plan->schedule.thin;
    return thin->copy[which] ? copy_strides(plan, which).batch *
                                       (thin->operand[which].batch ? thin->extent[2] : 1) +
                                   OVERRUN
                             : 0;
}

/* The last part of K may be short. If D has blocks enough, each part has a task for every thread.
 */
static bool shares_each_part(const tlmi_thin_blocks *blocks, int threads) {
    return threads > 1 && blocks->in_d >= threads;
}

static double largest_share(const tlm_plan *plan, const tlmi_thin_blocks *blocks, int threads) {
    const tlmi_problem *problem = &plan->problem;
    const double block = (double)(blocks->extent[0] * blocks->extent[1] * blocks->extent[2]);
    const double depth =
        shares_each_part(blocks, threads)
            ? (double)divide_up(blocks->in_d, threads) * (double)problem->k
            : (double)divide_up(blocks->in_parts, threads) * (double)tlmi_part_end(plan, 0);
    return block * depth /
           ((double)problem->batches * (double)problem->extent[0] * (double)problem->extent[1] *
            (double)problem->k);
}

/* Halves the blocks, batches first, until they share out evenly or are single tiles. */
static tlmi_thin_blocks divide_blocks(const tlm_plan *plan, int threads) {
    const tlmi_thin_schedule *thin = &plan->schedule.thin;
    const int64_t whole[3] = {tlmi_cpu_extent(plan, 0), tlmi_cpu_extent(plan, 1),
                              inner_batches(&plan->problem)};
    const tlmi_kernel_row *kernel = tlmi_microkernel_of(plan);
    const bool tiles = tlmi_has_tiles(plan);
    const int64_t unit[3] = {tiles        ? kernel->rows
                             : thin->dots ? CPU_FEW_ROWS
                                          : TILE_ROWS,
                             tiles        ? kernel->columns
                             : thin->dots ? PANEL_COLUMNS
                                          : TILE_COLUMNS,
                             1};
    tlmi_thin_blocks blocks = {{thin->extent[0], thin->extent[1], thin->extent[2]}};
    if (tiles && threads > 1) { /* each thread copies the columns that it meets */
        const double area = (double)plan->problem.batches * (double)whole[0] * (double)whole[1];
        const int64_t square = (int64_t)sqrt(area / threads);
        blocks.extent[1] = min64(blocks.extent[1], cut(whole[1], square + unit[1], unit[1]));
    }
    for (;;) {
        blocks.in_d = plan->problem.batches / whole[2];
        for (int axis = 0; axis < 3; axis++)
            blocks.in_d *= blocks.count[axis] = divide_up(whole[axis], blocks.extent[axis]);
        blocks.in_parts = blocks.in_d * tlmi_part_count(plan);
        const int axis = blocks.extent[2] > 1
                             ? 2
                             : blocks.extent[1] > unit[1] && (blocks.extent[0] <= unit[0] ||
                                                              blocks.extent[1] > blocks.extent[0]);
        if (threads == 1 || blocks.extent[axis] <= unit[axis] ||
            largest_share(plan, &blocks, threads) * threads < 1.15)
            return blocks;
        blocks.extent[axis] = round_up(divide_up(blocks.extent[axis], 2), unit[axis]);
    }
}

/* The estimate leaves out the reading of the operands, which threads can share too. */
static double with_reading(const tlm_plan *plan, double cycles) {
    const tlmi_problem *problem = &plan->problem;
    const double words = (double)problem->batches * (double)problem->k *
                         (double)(problem->extent[0] + problem->extent[1]);
    return cycles + words * tlmi_word_bytes(tlmi_microkernel_of(plan)->word) / LINE_BYTES;
}

static tlmi_cpu_partition partition(const tlm_plan *plan, int threads) {
    const tlmi_thin_schedule *thin = &plan->schedule.thin;
    const tlmi_problem *problem = &plan->problem;
    const tlmi_word_kind word = tlmi_microkernel_of(plan)->word;
    tlmi_cpu_partition made = {.cycles = with_reading(plan, thin->cycles)};
    const tlmi_thin_blocks *blocks = &made.blocks;
    made.threads = tlmi_useful_threads(made.cycles, threads);
    made.blocks = divide_blocks(plan, made.threads);
    made.threads = (int)min64(made.threads, blocks->in_parts);
    const int64_t round =
        made.threads * (shares_each_part(blocks, made.threads) ? tlmi_part_count(plan) : 1);
    const double task_cycles = tlmi_has_tiles(plan) ? UNIT_TASK_CYCLES : TASK_CYCLES;
    made.blocks.tasks = round * (1 + (int64_t)(made.cycles / task_cycles) / round);
    made.largest_share = largest_share(plan, blocks, made.threads);
    int64_t stored = 0;
    for (int which = LEFT; which <= RIGHT; which++)
        if (!tlmi_is_word(problem->view[which ^ plan->schedule.transposed].type, word))
            stored = max64(stored, copy_bytes(plan, which));
    made.left = tlmi_take_scratch(&made, copy_bytes(plan, LEFT));
    if (thin->has_room)
        made.strip = tlmi_take_scratch(&made, tlmi_microkernel_of(plan)->rows *
                                                  tlmi_odd_lines(4 * tlmi_words_of(plan)));
    made.right = tlmi_take_scratch(&made, copy_bytes(plan, RIGHT));
    made.stored = tlmi_take_scratch(&made, stored);
    made.sums = tlmi_take_scratch(
        &made, thin->extent[2] * thin->extent[0] * tlmi_padded(thin->extent[1]) *
                       (plan->arithmetic.part_length ? 8 : tlmi_word_bytes(word)) +
                   LINE_BYTES);
    tlmi_take_rooms(&made, thin->extent[0], thin->extent[1]);
    return made;
}

static void explain(const tlm_plan *plan, tlmi_text *text) {
    static const char ways[][32] = {"read where it lies", "copied an element at a time",
                                    "copied a vector at a time", "copied a vector at a time"};
    const tlmi_thin_schedule *thin = &plan->schedule.thin;
    const int transposed = plan->schedule.transposed;
    tlmi_print(text, "\n%s, in blocks of %" PRId64 "x%" PRId64 "x%" PRId64,
               thin->dots   ? "dot products"
               : transposed ? "register tiles of the transposed product"
                            : "register tiles",
               thin->extent[transposed], thin->extent[!transposed], thin->depth);
    for (int side = 0; side < 2; side++)
        tlmi_print(text, "\n%s is %s", tlmi_view_names[side], ways[thin->copy[side ^ transposed]]);
}

/* A family that a test forces need only be able. */
static bool is_fastest(const tlm_plan *plan, bool dots) {
    const double cycles = tlmi_cheapest_way(plan, dots).cycles;
    return cycles < INFINITY &&
           (plan->forced || (cycles < tlmi_nest_cycles(plan) &&
                             (!dots || cycles < tlmi_cheapest_way(plan, false).cycles)));
}

bool tlmi_prefers_direct(const tlm_plan *plan) {
    return tlmi_has_only(&plan->problem, tlmi_direct_family.features) && is_fastest(plan, false);
}

static bool dots_are_fastest(const tlm_plan *plan) {
    return is_fastest(plan, true);
}

/* Threads share K by its parts, so a D of few tiles needs many. Each must be worth a thread. */
static int wanted_parts(const tlm_plan *plan) {
    enum { MANY_THREADS = 192 };
    const tlmi_problem *problem = &plan->problem;
    const tlmi_thin_way way = tlmi_cheapest_way(plan, true);
    const double tiles = (double)problem->batches *
                         (double)divide_up(problem->extent[way.transposed], CPU_FEW_ROWS) *
                         (double)divide_up(problem->extent[!way.transposed], PANEL_COLUMNS);
    return tlmi_useful_threads(with_reading(plan, way.cycles) / tiles,
                               (int)fmax(MANY_THREADS / tiles, 1));
}

static void order_by_lanes(tlm_plan *plan) {
    plan->arithmetic.lane_sums = tlmi_plan_instruction(plan)->n;
    plan->arithmetic.lane_depth = tlmi_word_depth(tlmi_microkernel_of(plan)->word);
    tlmi_cut_for_cpu(plan);
    if (plan->arithmetic.promotion)
        tlmi_shorten_cpu_parts(plan, wanted_parts(plan));
}

const tlmi_kernel_family tlmi_direct_family = {
    .name = "direct",
    .architectures = ANY_CPU,
    .features = THIN_FEATURES | FEATURE_PACKED_B,
    .operand_types = DENSE_TYPES,
    .follows = &tlmi_panels_family,
    .takes_over = tlmi_prefers_direct,
    .schedule = schedule,
    .kernel_name = tlmi_microkernel_name,
    .explain = explain,
    .partition = partition,
    .prepare = tlmi_prepare_thin,
    .run = tlmi_run_thin,
};

const tlmi_kernel_family tlmi_dots_family = {
    .name = "dots",
    .architectures = ANY_CPU,
    .features = THIN_FEATURES,
    .operand_types = DENSE_TYPES,
    .claims = tlmi_cpu_claims,
    .offers = dots_are_fastest,
    .order = order_by_lanes,
    .schedule = schedule,
    .kernel_name = tlmi_microkernel_name,
    .explain = explain,
    .partition = partition,
    .prepare = tlmi_prepare_thin,
    .run = tlmi_run_thin,
};
