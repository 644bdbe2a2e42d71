/* How the portable kernel loads an operand, and lays it out in shared memory. */
#include "families/portable_panel.h"

enum {
    WIDEST = 16,        /* bytes, of one access */
    LARGEST_PATCH = 32, /* values, which the end of K loads one by one */
    FARTHEST = 1 << 20  /* bytes, of a pitch */
};

static bool on_lanes(const tlmi_variant *variant) {
    return tlmi_instructions[variant->instruction].form == FORM_LANE_FMA;
}

static bool mirrors(const tlmi_instruction *row, const tlmi_use *use) {
    const tlmi_instruction *given = use->instruction;
    return row->architectures & use->architecture && row->form == given->form &&
           row->m == given->m && row->k == given->k && row->blocks == given->blocks &&
           row->flags == given->flags && row->accumulator == given->accumulator &&
           row->a_types & TYPE_BIT(use->operand[0]) && row->b_types & TYPE_BIT(use->operand[1]);
}

tlmi_use tlmi_portable_use(const tlmi_variant *variant) {
    const tlmi_instruction *row = &tlmi_instructions[variant->instruction];
    tlmi_use use = {
        row,
        variant->generation,
        variant->family == TLM_FAMILY_CDNA ? 64 : 32,
        row->n,
        {variant->operand[variant->transposed], variant->operand[!variant->transposed]}};
    if (!mirrors(row, &use))
        for (row = tlmi_instructions; !mirrors(row, &use);)
            row++;
    use.instruction = row;
    for (int id = 0; id < 2; id++)
        if (variant->fold[id])
            use.scale = variant->stored[VIEW_SCALE_A + id];
    return use;
}

static tlm_type held_type(const tlmi_variant *variant, int side) {
    return on_lanes(variant) && variant->accumulator == TLM_I32
               ? TLM_I32
               : variant->operand[side ^ variant->transposed];
}

int tlmi_held_bits(const tlmi_variant *variant, int side) {
    if (on_lanes(variant))
        return tlmi_formats[held_type(variant, side)].bits;
    tlmi_use use = tlmi_portable_use(variant);
    int bits = tlmi_layout_of(&use, (tlm_operand)side).slot_bits;
    return bits == 6 ? 8 : bits;
}

static bool is_aligned(const tlmi_problem *problem, const tlmi_view *view, int slow, int bytes) {
    int bits = tlmi_formats[view->type].bits;
    bool aligned = view->alignment >= bytes && view->stride[slow] * bits % (8 * bytes) == 0;
    for (int axis = 0; axis < problem->batch_rank; axis++)
        aligned &= view->batch_stride[axis] % (8 * bytes) * bits % (8 * bytes) == 0;
    return aligned;
}

/* Offsets within a slab are 32 bits wide. AMD's wide loads need no alignment. */
static tlmi_route route_of(const tlm_plan *plan, int id, bool along_k) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_view *view = tlmi_loaded_view(plan, id);
    int fast = along_k ? DEPTH : OUTER, bits = tlmi_formats[view->type].bits;
    int64_t pitch = view->stride[!fast];
    const bool starts_anywhere = /* a group does, along the contiguous axis */
        tlmi_groups_rows(problem) ? id == VIEW_A && !along_k : problem->grouping && along_k;
    if (starts_anywhere || (view->stride[fast] != 1 && tlmi_view_extent(problem, id, fast) > 1) ||
        pitch < 0 || pitch > FARTHEST * 8 / bits || (!along_k && pitch * bits < 8 * WIDEST))
        return ROUTE_STRIDED;
    if (is_aligned(problem, view, !fast,
                   plan->target.architecture & (ANY_CDNA | ANY_RDNA) ? 1 : WIDEST))
        return ROUTE_WIDE;
    return bits < 8 ? ROUTE_STRIDED : ROUTE_ADJACENT;
}

/* The rows of A, or columns of B, that the lanes which share a pass through the banks span. */
static int outers_in_pass(const tlmi_variant *variant, int side, const tlmi_shared_panel *panel) {
    tlmi_use use = tlmi_portable_use(variant);
    tlmi_layout layout = tlmi_layout_of(&use, (tlm_operand)side);
    tlmi_axis outer = side == LEFT ? AXIS_ROW : AXIS_COLUMN;
    int run = 1, outers = 1;
    const tlmi_digit *digit, *end = layout.digits + layout.count;
    for (digit = layout.digits; digit < end; digit++)
        if (!digit->of_lane && digit->unit == 1 && digit->step == 1 &&
            (digit->axis != outer) == panel->along_k)
            run = digit->size;
    int lanes = variant->portable.bank_bytes / (int)max64(min64(run * panel->bits / 8, WIDEST), 4);
    for (digit = layout.digits; digit < end; digit++)
        if (digit->of_lane && digit->axis == outer && digit->unit < lanes)
            outers = digit->step * (int)min64(digit->size, lanes / digit->unit);
    return outers;
}

/* A grain is what those lanes read from one line. The next line is moved past as much. */
static void lay_out(const tlmi_variant *variant, int side, tlmi_shared_panel *panel) {
    int bank_bytes = variant->portable.bank_bytes;
    int line = (panel->along_k ? variant->tile_depth : variant->tile[side]) * panel->bits / 8;
    int grain = WIDEST;
    if (on_lanes(variant))
        grain = variant->loaded_along_k[side ^ variant->transposed]
                    ? bank_bytes * WIDEST * 8 / (variant->tile_depth * panel->bits)
                    : bank_bytes;
    else if (!panel->loads_squares)
        grain = panel->along_k ? bank_bytes / outers_in_pass(variant, side, panel)
                               : outers_in_pass(variant, side, panel) * panel->bits / 8;
    panel->grain = (int)min64(panel->along_k ? grain : max64(grain, WIDEST), line);
    panel->pitch =
        on_lanes(variant) && panel->grain < min64(line, bank_bytes) ? line + panel->grain : line;
}

/* The widest loads that leave every thread something to do. Where lines turn, as many are stacked
 * as make a store of a word at least, and of a grain at most. */
static void cut_patches(const tlmi_variant *variant, int side, tlmi_shared_panel *panel) {
    int id = side ^ variant->transposed, stored = tlmi_formats[variant->loaded[id]].bits;
    bool along_k = variant->loaded_along_k[id], stacks = panel->along_k && !along_k;
    int fast = along_k ? variant->tile_depth : variant->tile[side];
    int share =
        (int)min64(variant->tile[side] * variant->tile_depth / variant->threads, LARGEST_PATCH);
    int word = (int)max64(32 / panel->bits, 1), lines = variant->portable.bank_bytes / panel->grain;
    int64_t piece = min64(8 * WIDEST / max64(stored, stacks ? 1 : panel->bits), fast);
    if (stacks)
        piece = max64(min64(piece, min64(share / word, fast / lines)), 2);
    else
        piece = min64(piece, max64(share, max64(word, 32 / stored)));
    panel->piece = (int)piece;
    panel->stack =
        stacks
            ? (int)max64(min64(share / piece, min64(panel->grain, WIDEST) * 8 / panel->bits), word)
            : 1;
    panel->abreast = (int)(stacks ? min64(lines, fast / piece) : fast / piece);
}

static void plan_scales(const tlm_plan *plan, const tlmi_variant *variant, int id,
                        tlmi_shared_panel *panel) {
    bool for_instruction = plan->arithmetic.scaling[id] == SCALING_FOLDED &&
                           tlmi_plan_instruction(plan)->flags & SCALED;
    if (plan->arithmetic.scaling[id] != SCALING_SEGMENT && !for_instruction)
        return;
    panel->scale_depth = (int32_t)plan->problem.view[VIEW_SCALE_A + id].block[DEPTH];
    panel->scale_grain = for_instruction ? tlmi_scale_block(tlmi_plan_instruction(plan))
                                         : (int32_t)min64(panel->scale_depth & -panel->scale_depth,
                                                          variant->tile_depth);
}

void tlmi_plan_panel(const tlm_plan *plan, tlmi_variant *variant, int side) {
    const tlmi_instruction *instruction = &tlmi_instructions[variant->instruction];
    int id = side ^ variant->transposed, bits = tlmi_held_bits(variant, side);
    bool along_k = variant->loaded_along_k[id];
    bool squares = instruction->form == FORM_MMA && instruction->blocks == 1 && bits <= 32;
    bool reads_across = (bits >= 32 && instruction->form != FORM_WMMA) || (squares && bits == 16) ||
                        instruction->form == FORM_SIMDGROUP;
    tlmi_shared_panel *panel = &variant->portable.panel[side];
    *panel = (tlmi_shared_panel){.held = held_type(variant, side),
                                 .route = route_of(plan, id, along_k),
                                 .bits = bits,
                                 .along_k = !on_lanes(variant) && (along_k || !reads_across),
                                 .scale_grain = 1};
    panel->loads_squares = squares && (panel->along_k || bits == 16);
    lay_out(variant, side, panel);
    cut_patches(variant, side, panel);
    plan_scales(plan, variant, id, panel);
    const tlm_type dense = panel->held == TLM_E2M1 ? TLM_E2M1X2 : panel->held;
    if (panel->route == ROUTE_WIDE && variant->generation & FROM(SM80, ANY_NVIDIA) &&
        variant->loaded[id] == dense && panel->along_k == along_k &&
        tlmi_width(panel->held) == bits && panel->piece * bits == 8 * WIDEST)
        panel->route = ROUTE_ASYNC;
}
