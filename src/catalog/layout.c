/* Lane layouts, as formulas. Each axis gets its digits from the least significant up. */
#include "catalog/layout.h"

static void add(tlmi_layout *layout, tlmi_axis axis, bool of_lane, int size, int unit) {
    if (size == 1)
        return;
    layout->digits[layout->count++] = (tlmi_digit){axis, of_lane, unit, size, layout->extent[axis]};
    layout->extent[axis] *= size;
    *(of_lane ? &layout->lanes : &layout->slots) *= size;
}

static void lanes(tlmi_layout *layout, tlmi_axis axis, int size, int unit) {
    add(layout, axis, true, size, unit);
}

static void slots(tlmi_layout *layout, tlmi_axis axis, int size, int unit) {
    add(layout, axis, false, size, unit);
}

/* A and B are laid out alike, about their `outer` axis and their `depth`, which is k. */
typedef struct {
    tlmi_layout *layout;
    const tlmi_use *use;
    bool is_a;
    tlmi_axis outer, depth;
    int k;
} operand;

static void mfma_operand(operand x) {
    const tlmi_instruction *instruction = x.use->instruction;
    int spanned = instruction->m * instruction->blocks, groups = 64 / spanned;
    int run = x.layout->bits == 8 ? (int)min64(x.k / groups, 16) : x.k / groups;
    lanes(x.layout, x.outer, instruction->m, 1);
    lanes(x.layout, AXIS_BLOCK, instruction->blocks, instruction->m);
    slots(x.layout, x.depth, run, 1);
    lanes(x.layout, x.depth, groups, spanned);
    slots(x.layout, x.depth, x.k / groups / run, run);
}

static void mfma_result(tlmi_layout *layout, const tlmi_use *use) {
    int m = use->instruction->m, blocks = use->instruction->blocks;
    int run = layout->bits == 64 ? 1 : 4, spanned = m == 4 ? m * blocks : m, groups = 64 / spanned;
    lanes(layout, AXIS_COLUMN, m, 1);
    slots(layout, AXIS_ROW, run, 1);
    lanes(layout, AXIS_ROW, groups, spanned);
    slots(layout, AXIS_ROW, m / run / groups, run);
    add(layout, AXIS_BLOCK, m == 4, blocks, m == 4 ? m : layout->slots);
}

/* gfx12 gives each half of a wave of 32 a half of the axis. A wave of 64 halves those again. */
static void halves(tlmi_layout *layout, tlmi_axis axis, int extent, bool quarters) {
    slots(layout, axis, extent / (quarters ? 4 : 2), 1);
    lanes(layout, axis, quarters ? 2 : 1, 32);
    lanes(layout, axis, 2, 16);
}

static void wmma_operand(operand x) {
    int wave = x.use->wave;
    lanes(x.layout, x.outer, 16, 1);
    if (x.use->architecture == GFX11) {
        slots(x.layout, x.depth, x.k, 1);
        lanes(x.layout, AXIS_COPY, wave / 16, 16);
    } else if (x.use->architecture == GFX125) { /* the halves of the wave take runs in turn */
        const int run = (int)min64(x.k / 2, x.layout->bits < 8 ? 32 : 128 / x.layout->bits);
        halves(x.layout, x.depth, 2 * run, false);
        slots(x.layout, x.depth, x.k / 2 / run, run);
    } else if (x.layout->bits == 16) {
        halves(x.layout, x.depth, 8, false);
        add(x.layout, x.depth, wave == 64, 2, wave == 64 ? 32 : 4);
    } else {
        halves(x.layout, x.depth, x.k, wave == 64 && x.k * x.layout->bits >= 4 * 32);
    }
}

static void wmma_result(tlmi_layout *layout, const tlmi_use *use) {
    lanes(layout, AXIS_COLUMN, 16, 1);
    if (use->architecture != GFX11) {
        halves(layout, AXIS_ROW, 16, use->wave == 64);
        return;
    }
    layout->slot_bits = 32;
    lanes(layout, AXIS_ROW, use->wave / 16, 16);
    slots(layout, AXIS_ROW, 16 * 16 / use->wave, 1);
}

/* Volta's shape: each block belongs to a group of four lanes in each half of the warp. */
static void quad_pairs(tlmi_layout *layout, tlmi_axis outer, tlmi_axis other, int extent) {
    lanes(layout, outer, 4, 1);
    lanes(layout, outer, 2, 16);
    slots(layout, other, extent, 1);
    lanes(layout, AXIS_BLOCK, 4, 4);
}

static void mma_operand(operand x) {
    const tlmi_instruction *instruction = x.use->instruction;
    if (instruction->blocks > 1) {
        quad_pairs(x.layout, x.outer, x.depth, x.k);
        return;
    }
    if (x.layout->bits < 8 && x.k == 32 && !tlmi_is_integer(instruction->accumulator)) {
        x.layout->first_bit = x.layout->bits == 4 ? 2 : 0; /* each element gets a byte */
        x.layout->slot_bits = 8;
    }
    int run = (int)max64(32 / x.layout->slot_bits, 1),
        stacked = x.is_a && instruction->m > 8 ? 2 : 1;
    lanes(x.layout, x.outer, 8, 4);
    slots(x.layout, x.outer, stacked, run);
    lanes(x.layout, x.outer, instruction->form == FORM_WGMMA ? 4 : 1, 32);
    slots(x.layout, x.depth, run, 1);
    lanes(x.layout, x.depth, 4, 1);
    slots(x.layout, x.depth, x.k / run / 4, run * stacked);
    if (instruction->form == FORM_WGMMA && !x.is_a)
        x.layout->slots = 0;
}

static void mma_result(tlmi_layout *layout, const tlmi_use *use) {
    const tlmi_instruction *instruction = use->instruction;
    if (instruction->blocks > 1 && layout->bits == 16) {
        quad_pairs(layout, AXIS_ROW, AXIS_COLUMN, 8);
    } else if (instruction->blocks > 1) {
        lanes(layout, AXIS_ROW, 2, 1);
        slots(layout, AXIS_ROW, 2, 2);
        lanes(layout, AXIS_ROW, 2, 16);
        slots(layout, AXIS_COLUMN, 2, 1);
        lanes(layout, AXIS_COLUMN, 2, 2);
        slots(layout, AXIS_COLUMN, 2, 4);
        lanes(layout, AXIS_BLOCK, 4, 4);
    } else {
        slots(layout, AXIS_COLUMN, 2, 1);
        lanes(layout, AXIS_COLUMN, 4, 1);
        slots(layout, AXIS_COLUMN, use->n / 8, 4);
        lanes(layout, AXIS_ROW, 8, 4);
        slots(layout, AXIS_ROW, instruction->m > 8 ? 2 : 1, 2);
        lanes(layout, AXIS_ROW, instruction->form == FORM_WGMMA ? 4 : 1, 32);
    }
}

/* Apple does not document this. It is the layout that MLX's kernels rely on. */
static void simdgroup(tlmi_layout *layout) {
    slots(layout, AXIS_COLUMN, 2, 1);
    lanes(layout, AXIS_COLUMN, 2, 1);
    lanes(layout, AXIS_COLUMN, 2, 8);
    lanes(layout, AXIS_ROW, 4, 2);
    lanes(layout, AXIS_ROW, 2, 16);
}

/* On a CPU a lane is a row of an AMX tile, the whole of an MMLA register, or a vector's lane. */
static void cpu_operand(operand x) {
    const tlmi_instruction *instruction = x.use->instruction;
    int run = instruction->form == FORM_AMX && !x.is_a ? x.k / 16 : x.k;
    slots(x.layout, x.depth, run, 1);
    lanes(x.layout, x.depth, x.k / run, 1);
    if (instruction->form == FORM_MMLA || run < x.k)
        slots(x.layout, x.outer, instruction->n, run);
    else
        lanes(x.layout, x.is_a && instruction->m == 1 ? AXIS_COPY : x.outer, instruction->n, 1);
}

static void cpu_result(tlmi_layout *layout, const tlmi_use *use) {
    const tlmi_instruction *instruction = use->instruction;
    add(layout, AXIS_COLUMN, instruction->m == 1, instruction->n, 1);
    add(layout, AXIS_ROW, instruction->form == FORM_AMX, instruction->m,
        instruction->form == FORM_AMX ? 1 : instruction->n);
}

tlmi_layout tlmi_layout_of(const tlmi_use *use, tlm_operand matrix) {
    bool is_d = matrix == TLM_OPERAND_D, is_a = matrix == TLM_OPERAND_A;
    tlm_type type = is_d ? use->instruction->accumulator : use->operand[matrix];
    tlmi_layout layout = {.extent = {1, 1, 1, 1}, .lanes = 1, .slots = 1, .bits = tlmi_width(type)};
    layout.slot_bits = layout.bits;
    operand x = {&layout,
                 use,
                 is_a,
                 is_a ? AXIS_ROW : AXIS_COLUMN,
                 is_a ? AXIS_COLUMN : AXIS_ROW,
                 use->instruction->k};
    switch (use->instruction->form) {
    case FORM_MFMA: is_d ? mfma_result(&layout, use) : mfma_operand(x); break;
    case FORM_WMMA: is_d ? wmma_result(&layout, use) : wmma_operand(x); break;
    case FORM_MMA:
    case FORM_WGMMA: is_d ? mma_result(&layout, use) : mma_operand(x); break;
    case FORM_SIMDGROUP: simdgroup(&layout); break;
    default: is_d ? cpu_result(&layout, use) : cpu_operand(x);
    }
    return layout;
}

int tlmi_coordinate(const tlmi_layout *layout, tlmi_axis axis, int lane, int slot) {
    int coordinate = 0;
    for (const tlmi_digit *digit = layout->digits; digit < layout->digits + layout->count; digit++)
        if (digit->axis == axis)
            coordinate += (digit->of_lane ? lane : slot) / digit->unit % digit->size * digit->step;
    return coordinate;
}

int tlmi_spread(const tlmi_layout *layout, tlmi_axis axis, bool of_lane) {
    int product = 1;
    for (const tlmi_digit *digit = layout->digits; digit < layout->digits + layout->count; digit++)
        if (digit->axis == axis && digit->of_lane == of_lane)
            product *= digit->size;
    return product;
}
