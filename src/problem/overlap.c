/* Whether strided arrays share memory. Blocks of one larger matrix interleave without doing so, as
 * they do throughout LAPACK, so comparing address ranges is not enough. */
#include "problem/problem.h"

enum { MOST_TERMS = 2 * (2 + BATCH_RANK + 1), SEARCH_STEPS = 1 << 16 };

/* The sums step[0] x0 + step[1] x1 + ..., with each x from 0 to its `most`. Steps descend. */
typedef struct {
    int count;
    int64_t step[MOST_TERMS], most[MOST_TERMS];
} lattice;

static void add_term(lattice *terms, int64_t step, int64_t most) {
    int at = terms->count++;
    for (; at > 0 && terms->step[at - 1] < step; at--) {
        terms->step[at] = terms->step[at - 1];
        terms->most[at] = terms->most[at - 1];
    }
    terms->step[at] = step;
    terms->most[at] = most;
}

/* Adds the view's axes, in bytes, to `terms` if there are any. Nibbles count as their bytes. */
static tlmi_byte_range measure(const tlmi_problem *problem, tlmi_view_id id, lattice *terms) {
    const tlmi_view *view = &problem->view[id];
    int64_t bytes = tlmi_bytes(view->type);
    tlmi_byte_range range = {0, bytes - 1};
    if (tlmi_is_encoded(problem, id)) {
        const tlmi_records records = tlmi_records_in(problem, NULL, 0);
        range.high = max64(tlmi_records_bytes(&records), bytes) - 1;
    }
    const int64_t last_byte = range.high; /* of one element, or of all the records */
    for (int axis = -2; axis < problem->batch_rank; axis++) {
        int64_t step = bytes * (axis < 0 ? view->stride[axis + 2] : view->batch_stride[axis]);
        if (!step)
            continue;
        int64_t most =
            (axis < 0 ? tlmi_view_extent(problem, id, axis + 2) : problem->batch_extent[axis]) - 1;
        *(step < 0 ? &range.low : &range.high) += step * most;
        if (terms)
            add_term(terms, abs64(step), most);
    }
    if (terms && last_byte)
        add_term(terms, 1, last_byte);
    return view->type == TLM_E2M1X2 ? (tlmi_byte_range){range.low >> 1, range.high >> 1} : range;
}

tlmi_byte_range tlmi_bytes_reached(const tlmi_problem *problem, tlmi_view_id id) {
    return measure(problem, id, NULL);
}

static int64_t reach_from(const lattice *terms, int first) {
    int64_t reach = 0;
    for (int i = first; i < terms->count; i++)
        reach += terms->step[i] * terms->most[i];
    return reach;
}

static bool spend(int *budget) {
    return --*budget >= 0;
}

/* Also true once the budget is spent. The depth is at most MOST_TERMS. */
static bool reaches(const lattice *terms, int first, int64_t goal, int *budget) {
    if (first == terms->count)
        return goal == 0;
    int64_t step = terms->step[first], most = terms->most[first];
    for (first++; first < terms->count && terms->step[first] == step; first++)
        most += terms->most[first];
    int64_t rest = reach_from(terms, first);
    for (int64_t x = min64(most, goal / step); x >= 0 && goal - x * step <= rest; x--)
        if (!spend(budget) || reaches(terms, first, goal - x * step, budget))
            return true;
    return false;
}

bool tlmi_may_overlap(const tlmi_problem *problem, tlmi_view_id first, const void *first_base,
                      tlmi_view_id second, const void *second_base) {
    tlmi_byte_range one = measure(problem, first, NULL), other = measure(problem, second, NULL);
    int64_t distance = (int64_t)((uintptr_t)second_base - (uintptr_t)first_base);
    if (distance > one.high - other.low || distance < one.low - other.high)
        return false;
    if (problem->view[first].type == TLM_E2M1X2 || problem->view[second].type == TLM_E2M1X2)
        return true;
    /* Count up from the first array's lowest byte, and down from the second's highest. */
    lattice terms = {0};
    measure(problem, first, &terms);
    measure(problem, second, &terms);
    int budget = SEARCH_STEPS;
    return reaches(&terms, 0, distance + other.high - one.low, &budget);
}

bool tlmi_overlaps_itself(const tlmi_problem *problem, tlmi_view_id id) {
    const tlmi_view *view = &problem->view[id];
    for (int axis = 0; axis < 2; axis++)
        if (!view->stride[axis] && tlmi_view_extent(problem, id, axis) > 1)
            return true;
    for (int axis = 0; axis < problem->batch_rank; axis++)
        if (!view->batch_stride[axis] && !tlmi_groups_rows(problem))
            return true;
    lattice terms;
    terms.count = 0;
    measure(problem, id, &terms);
    /* Two elements meet if some steps along one axis equal a move, either way, along the later. */
    int budget = SEARCH_STEPS;
    for (int i = 0; i < terms.count; i++) {
        int64_t rest = reach_from(&terms, i + 1);
        if (terms.step[i] > rest)
            continue;
        lattice moves = terms;
        for (int later = i + 1; later < terms.count; later++)
            moves.most[later] *= 2;
        for (int64_t x = 1; x <= terms.most[i] && x * terms.step[i] <= rest; x++)
            if (!spend(&budget) || reaches(&moves, i + 1, rest + x * terms.step[i], &budget))
                return true;
    }
    return false;
}
