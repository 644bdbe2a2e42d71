/* Finding and naming a slip. There are many to try, and so one must reproduce D closely. */
#include "diagnose/slips.h"

#include <inttypes.h>
#include <stdlib.h>

static int count_wrong(const search *self, const exhibit *part) {
    int count = 0;
    for (int at = 0; at < part->count; at++)
        count += is_wrong(self, part, at);
    return count;
}

typedef struct {
    int wrong, hits, spoiled;
    double gain, miss;
} tally;

/* Zeros and infinities have many causes, so to predict one counts for nothing. A patch that is
 * right may have been another wave's, unless there is a rival. */
static void weigh(search *self, int item, const slip *fault, tally *total) {
    const exhibit part = exhibit_at(self, item);
    const tlm_type type = self->judge->store;
    if (!self->rival && !count_wrong(self, &part))
        return;
    tlmi_predict_slip(self, &part, fault);
    for (int at = 0; at < part.count; at++) {
        const tlmi_expected *faulty = &self->faulty[at];
        const double stored = part.stored[at], grain = tlmi_quantum(type, stored);
        const double before = tlmi_excess(type, stored, &part.right[at]),
                     after = tlmi_excess(type, stored, faulty);
        const double allowed = tlmi_allowed(self->judge, faulty);
        total->miss += tlmi_bits_for(after, grain);
        if (!is_wrong(self, &part, at)) {
            total->spoiled += after > allowed + grain;
            continue;
        }
        const bool hits = after <= allowed || 32 * after < fmin(before, fabs(faulty->value));
        total->gain += tlmi_bits_gained(before, after, allowed, grain);
        if (!hits || (stored != 0 && isfinite(stored))) {
            total->wrong++;
            total->hits += hits;
        }
    }
}

static bool is_explained(const tally *total) {
    return 4 * total->hits >= 3 * total->wrong && 4 * total->spoiled <= total->wrong;
}

/* Most slips fail on the worst patch, and then cost no more. */
static void try_slip(search *self, slip fault) {
    tally total = {0};
    weigh(self, self->worst, &fault, &total);
    if (!is_explained(&total))
        return;
    for (int item = 0; item < self->evidence->patches; item++)
        if (item != self->worst)
            weigh(self, item, &fault, &total);
    if (is_explained(&total) && total.hits >= 16 && total.gain > self->best_gain &&
        tlmi_beats(self->rival, total.miss, total.wrong)) {
        self->best = fault;
        self->best_gain = total.gain + 1;
    }
}

static void try_operands(search *self, int sides) {
    const tlm_plan *plan = self->evidence->plan;
    bool are_halves = true, have_scales = true;
    for (int side = 0; side < 2; side++)
        if (sides >> side & 1) {
            are_halves &= other_half(plan->problem.view[side].type) != TLM_TYPE_NONE;
            have_scales &= has_block_scales(plan, side) &&
                           plan->problem.view[VIEW_SCALE_A + side].block[OUTER] == 1;
        }
    for (int size = 4; size <= PATCH; size *= 2)
        try_slip(self, (slip){TURNED_OPERAND, sides, size});
    if (are_halves)
        try_slip(self, (slip){OTHER_HALF, sides});
    if (have_scales) {
        try_slip(self, (slip){READ_AS_TILED, sides});
        try_slip(self, (slip){READ_AS_PLAIN, sides});
    }
}

/* Of slips that give the same D, the first is told. */
static void try_slips(search *self) {
    const int64_t k = self->evidence->call->k;
    for (int size = 4; size <= PATCH; size *= 2)
        try_slip(self, (slip){TURNED_RESULT, .size = size});
    for (int axis = 0; axis < 2; axis++)
        try_slip(self, (slip){PERMUTED, axis});
    for (int64_t size = 1; size <= LONGEST_STEP && size < k; size *= 2)
        try_slip(self, (slip){OVERWRITTEN, .size = size, .gap = {0, (k - 1) / size * size}});
    const slip gap = tlmi_likeliest_gap(self);
    if (gap.kind)
        try_slip(self, gap);
    for (int sides = 1; k && sides < 4; sides++)
        try_operands(self, sides);
}

/* ---- Words ---- */

static void print_permutation(const search *self, int axis, tlmi_text *text) {
    const exhibit part = exhibit_at(self, self->worst);
    const char *noun = axis ? "column" : "row";
    int sources[PATCH] = {0}, line = 0;
    tlmi_match_lines(self, &part, axis, sources);
    while (line + 1 < part.patch.extent[axis] && sources[line] == line)
        line++;
    tlmi_print(
        text, "\n%ss permuted within a fragment: in a block of %d, %s %d holds the values of %s %d",
        noun, PATCH, noun, line, noun, sources[line]);
}

static void print_gap(const slip *fault, int64_t k, tlmi_text *text) {
    const int64_t first = fault->gap[0], end = fault->gap[1];
    if (fault->kind == SKIPPED)
        tlmi_print(text,
                   "\na skipped step of K: the sums lack the products of k = %" PRId64
                   " to %" PRId64,
                   first, end - 1);
    else
        tlmi_print(
            text, "\n= for +=%s: the sums have only the products of k = %" PRId64 " to %" PRId64,
            end & (end - 1) || end > LONGEST_STEP ? "" : ", or a skipped first step", end, k - 1);
}

static void print_slip(const search *self, tlmi_text *text) {
    static const char owners[][8] = {"D", "A", "B", "A and B"};
    const slip *fault = &self->best;
    const tlmi_view *view = self->evidence->plan->problem.view;
    const tlm_type type = view[fault->sides == 2].type;
    const char *owner = owners[fault->sides];
    if (fault->kind == PERMUTED)
        print_permutation(self, fault->sides != 0, text);
    else if (fault->kind == TURNED_RESULT || fault->kind == TURNED_OPERAND)
        tlmi_print(text,
                   "\ntransposed fragments: each %dx%d block of %s was %s with its rows as columns",
                   (int)fault->size, (int)fault->size, owner, fault->sides ? "read" : "written");
    else if (fault->kind == OVERWRITTEN || fault->kind == SKIPPED)
        print_gap(fault, self->evidence->call->k, text);
    else if (fault->kind == OTHER_HALF && fault->sides == 3 && view[0].type != view[1].type)
        tlmi_print(
            text,
            "\nf16 and bf16 exchanged: the bits of A and B were each taken for the other's type");
    else if (fault->kind == OTHER_HALF)
        tlmi_print(text, "\n%s read as %s: the bits of %s were taken for the wrong type",
                   tlmi_name(type), tlmi_name(other_half(type)), owner);
    else
        tlmi_print(text, "\nscales in a tiled order: those of %s %s", owner,
                   fault->kind == READ_AS_TILED
                       ? "lie line by line, but were read as tiles of 128 x 4"
                       : "lay in tiles of 128 x 4, but were read line by line");
}

tlm_status tlmi_print_slip(const tlmi_case *evidence, const tlmi_candidate *judge,
                           const tlmi_candidate *rival, double least_gain, tlmi_text *text) {
    search *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->evidence = evidence;
    self->judge = judge;
    self->rival = rival;
    self->best_gain = least_gain;
    int most = 0;
    for (int item = 0; item < evidence->patches; item++) {
        const exhibit part = exhibit_at(self, item);
        const int wrong = count_wrong(self, &part);
        self->worst = wrong > most ? item : self->worst;
        most = wrong > most ? wrong : most;
    }
    if (most)
        try_slips(self);
    if (self->best.kind) {
        text->length = 0;
        print_slip(self, text);
    }
    free(self);
    return TLM_OK;
}
