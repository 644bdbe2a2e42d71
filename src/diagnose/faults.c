/* The classic faults. Each is a change to the problem, tried on the sample's wrong elements. */
#include <inttypes.h>
#include <stdlib.h>

#include "diagnose/diagnose.h"

typedef struct {
    const tlmi_case *evidence;
    const tlmi_candidate *judge, *rival;
    bool everywhere; /* a fault must not spoil the elements that are right */
    double best_gain;
    tlm_plan plan; /* these two are what a fault changes */
    tlmi_call call;
    tlmi_expected faulty[MOST_ELEMENTS];
    double stored[MOST_ELEMENTS];
} trial;

static void reset(trial *self) {
    self->plan = *self->evidence->plan;
    self->call = *self->evidence->call;
}

static bool is_troubled(const trial *self, int at) {
    return tlmi_is_wrong(self->judge, self->evidence->stored[at], &self->judge->expected[at]);
}

/* Sums over the wrong elements, of errors as shares of their scales. */
typedef struct {
    double before, after; /* D's error squared, from the right value and from the faulty one */
    double change, along; /* the fault's effect squared, and times D's error */
    double size;          /* the right value squared */
    int count;
} regression;

static void add_point(regression *self, double stored, double right, double faulty, double scale) {
    double error = (stored - right) / scale, change = (faulty - right) / scale;
    if (!isfinite(error) || !isfinite(change))
        return;
    self->before += error * error;
    self->after += (error - change) * (error - change);
    self->change += change * change;
    self->along += error * change;
    self->size += right / scale * right / scale;
    self->count++;
}

/* Whether D's error holds the fault's effect, once, under a little noise of some other kind. */
static bool shows_through_noise(const regression *self) {
    return fabs(self->along - self->change) < 0.2 * self->change &&
           self->after < 0.8 * self->before && self->after < 0.01 * self->size &&
           self->change * self->count > 100 * self->after && self->count >= 16;
}

/* Zero unless `faulty` accounts for most of what is wrong, and otherwise the bits that it gains. A
 * few elements can come near by chance, so they must come very near. */
static double score(trial *self) {
    tlm_type type = self->judge->store;
    int troubled = 0, hits = 0, spoiled = 0;
    double gain = 0, miss = 0;
    regression line = {0};
    for (int at = 0; at < self->evidence->elements; at++) {
        const tlmi_expected *right = &self->judge->expected[at], *faulty = &self->faulty[at];
        double stored = self->evidence->stored[at], before = tlmi_excess(type, stored, right);
        double after = tlmi_excess(type, self->stored[at], faulty);
        double allowed = tlmi_allowed(self->judge, faulty), grain = tlmi_quantum(type, stored);
        miss += tlmi_bits_for(after, grain);
        if (!is_troubled(self, at)) {
            spoiled += after > allowed;
            continue;
        }
        troubled++;
        hits += after <= allowed || (isfinite(before) && after + grain < before / 4);
        gain += tlmi_bits_gained(before, after, allowed, grain);
        add_point(&line, stored, right->value, faulty->value, right->scale);
    }
    if ((self->everywhere && 2 * spoiled > troubled) || !tlmi_beats(self->rival, miss, troubled))
        return 0;
    bool explains = 5 * hits >= 3 * troubled && (hits >= 16 || gain >= 12);
    gain = explains || shows_through_noise(&line) ? fmax(gain, 0) + 1 : 0;
    self->best_gain = fmax(self->best_gain, gain);
    return gain;
}

/* Scores the changed problem, and changes it back. */
static double try_change(trial *self) {
    const tlmi_case *evidence = self->evidence;
    tlmi_expect_sample(evidence, &self->plan, &self->call, self->judge->reading,
                       &self->judge->detour, evidence->benches, self->faulty);
    for (int item = 0, at = 0; item < evidence->patches; item++) {
        tlmi_patch patch =
            tlmi_sample_patch(evidence, &self->plan, &self->call, self->judge->reading, item);
        for (int i = 0; i < patch.extent[0]; i++)
            for (int j = 0; j < patch.extent[1]; j++)
                self->stored[at++] = tlmi_patch_value(&patch, VIEW_D, i, j);
    }
    reset(self);
    return score(self);
}

/* Tails of up to 16 values, whole blocks of a power of two, and what such blocks leave over. */
static bool is_usual_tail(int64_t k, int64_t tail) {
    for (int64_t block = 32; block <= 512; block *= 2)
        if (tail == block || tail == k % block)
            return true;
    return tail <= 16;
}

static void try_tails(trial *self, tlmi_text *text) {
    int64_t k = self->call.k, found = 0;
    double best = 0;
    for (int64_t tail = 1; tail < k && tail <= 512; tail++) {
        if (!is_usual_tail(k, tail))
            continue;
        self->plan.problem.k = self->call.k = k - tail;
        double gain = try_change(self);
        found = gain > best ? tail : found;
        best = fmax(best, gain);
    }
    if (found)
        tlmi_print(text,
                   "\na dropped K tail: the sums stop at k = %" PRId64
                   ", and lack the last %" PRId64 " of %" PRId64 " products",
                   k - found, found, k);
}

/* Gives a square matrix's transpose, or a dense one's memory read in the other order. */
static bool turn(tlmi_problem *problem, tlmi_view_id id) {
    int64_t *stride = problem->view[id].stride;
    const int64_t extent[2] = {tlmi_view_extent(problem, id, 0), tlmi_view_extent(problem, id, 1)};
    int inner = abs64(stride[1]) < abs64(stride[0]);
    if (extent[0] < 2 || extent[1] < 2 ||
        (extent[0] != extent[1] && stride[!inner] != extent[inner] * stride[inner]))
        return false;
    int64_t outer_stride = stride[!inner];
    stride[!inner] = stride[inner];
    stride[inner] = extent[0] == extent[1] ? outer_stride : extent[!inner] * stride[inner];
    return true;
}

static void try_transposes(trial *self, tlmi_text *text) {
    static const struct {
        unsigned views;
        char words[48];
    } ways[] = {{1U << VIEW_A, "operand: A was read"},
                {1U << VIEW_B, "operand: B was read"},
                {1U << VIEW_A | 1U << VIEW_B, "operand: A and B were both read"},
                {1U << VIEW_D, "result: D was written"}};
    for (int way = 0; way < COUNT_OF(ways); way++) {
        bool turned = true;
        for (tlmi_view_id id = 0; id < VIEW_COUNT; id++)
            turned &= !(ways[way].views >> id & 1) || turn(&self->plan.problem, id);
        if (turned && try_change(self) > 0)
            tlmi_print(text, "\na transposed %s with its rows as columns", ways[way].words);
        reset(self);
    }
}

/* Either operand's confusion gives nearly the same D, so only the best reading is told. */
static void try_dialects(trial *self, tlmi_text *text) {
    const tlmi_view *view = self->evidence->plan->problem.view;
    double gains[4] = {0};
    int best = 0;
    for (int sides = 1; sides < 4; sides++) {
        bool all_fp8 = true;
        for (int side = 0; side < 2; side++)
            if (sides >> side & 1) {
                all_fp8 &= tlmi_is_fp8(view[side].type);
                self->plan.problem.view[side].type = tlmi_other_dialect(view[side].type);
            }
        gains[sides] = all_fp8 ? try_change(self) : 0;
        best = gains[sides] > gains[best] ? sides : best;
        reset(self);
    }
    if (!best)
        return;
    tlm_type type = view[best == 2].type;
    bool is_fnuz = tlmi_formats[type].kind == KIND_FNUZ;
    tlmi_print(text, "\n%s: %s %s, but the bytes were taken for %s",
               is_fnuz ? "FNUZ read as OCP" : "OCP read as FNUZ",
               best == 3                      ? "A and B are"
               : gains[1] > 0 && gains[2] > 0 ? "A or B is"
               : best == 1                    ? "A is"
                                              : "B is",
               tlmi_name(type), tlmi_name(tlmi_other_dialect(type)));
}

static double try_activation(trial *self, tlm_activation activation) {
    self->plan.problem.activation = activation;
    tlmi_choose_steps(&self->plan.problem, &self->plan.arithmetic);
    return try_change(self);
}

static void try_omissions(trial *self, tlmi_text *text) {
    for (tlmi_view_id id = VIEW_SCALE_A; id <= VIEW_BIAS; id++) {
        self->call.data[id] = NULL;
        if (self->evidence->call->data[id] && try_change(self) > 0)
            tlmi_print(text, "\n%s was left out", tlmi_view_names[id]);
    }
    const tlm_activation asked = self->evidence->plan->problem.activation;
    const double without = asked ? try_activation(self, TLM_ACTIVATION_NONE) : 0;
    /* Where t is positive, relu is no activation at all, so it gains as much. */
    const double unsquared = asked == TLM_RELU2 ? try_activation(self, TLM_RELU) : 0;
    if (unsquared > 0 && unsquared >= without)
        tlmi_print(text, "\nrelu was not squared");
    else if (without > 0)
        tlmi_print(text, "\nthe activation was left out");
    else if (asked == TLM_GELU && try_activation(self, TLM_GELU_TANH) > 0)
        tlmi_print(text, "\ngelu was approximated by tanh, and not computed by erf");
    else if (asked == TLM_GELU_TANH && try_activation(self, TLM_GELU) > 0)
        tlmi_print(text, "\ngelu was computed by erf, and not approximated by tanh");
}

/* Scores the right values times a factor, and moved toward zero by a share of D's spacing. */
static double try_values(trial *self, double factor, double shift) {
    for (int at = 0; at < self->evidence->elements; at++) {
        tlmi_expected *faulty = &self->faulty[at];
        self->stored[at] = self->evidence->stored[at];
        *faulty = self->judge->expected[at];
        faulty->value = factor ? factor * faulty->value : 0;
        faulty->value -=
            copysign(shift * tlmi_quantum(self->judge->store, faulty->value), faulty->value);
    }
    return score(self);
}

static void try_stores(trial *self, tlmi_text *text) {
    int count = 0;
    for (int at = 0; at < self->evidence->elements; at++) {
        double ratio = self->evidence->stored[at] / self->judge->expected[at].value;
        if (is_troubled(self, at) && isfinite(ratio))
            self->stored[count++] = ratio;
    }
    double factor = tlmi_quantile(self->stored, count, 0.5);
    self->everywhere = true; /* any small error across a tie looks like truncation */
    bool truncates = try_values(self, 1, 0.5) > 0;
    self->everywhere = self->rival != NULL;
    if (truncates)
        tlmi_print(text, "\na truncating store: D was cut toward zero to %s, and not rounded",
                   tlmi_name(self->judge->store));
    else if (count && factor == 0 && try_values(self, 0, 0) > 0)
        tlmi_print(text, "\nthe wrong elements are zero, as if they were never written");
    else if (count >= 4 && try_values(self, factor, 0) > 0)
        tlmi_print(text,
                   "\na wrong scale or alpha: the wrong elements are %.5g times the right ones",
                   factor);
}

tlm_status tlmi_print_faults(const tlmi_case *evidence, const tlmi_candidate *judge,
                             const tlmi_candidate *rival, tlmi_text *text) {
    trial *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->evidence = evidence;
    self->judge = judge;
    self->rival = rival;
    self->everywhere = rival != NULL;
    reset(self);
    size_t length = text->length;
    if (self->call.k) {
        try_tails(self, text);
        try_transposes(self, text);
        try_dialects(self, text);
    }
    try_omissions(self, text);
    if (text->length == length)
        try_stores(self, text);
    /* A slip may resemble one of those, and is told in its place if it is clearly nearer. */
    const double least_gain = 1.1 * self->best_gain;
    free(self);
    return tlmi_print_slip(evidence, judge, rival, least_gain, text);
}
