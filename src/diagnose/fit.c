/* How well one candidate accounts for the sample. Its cost is the length of the shorter of two
 * descriptions of D: as the replay with corrections, or as the f64 product with the replay's amount
 * of noise. So a candidate that errs much gains nothing by excusing much. */
#include "diagnose/diagnose.h"

/* Bits that it takes to mark an element as an exception to each description. */
enum { CORRECTION = 3, OUTLIER = 8 };

/* A candidate may be off by this many times the error that 99% of its replay is within, and
 * a rough one by half as many times its largest. */
#define MARGIN 4.0

/* Its replay's mean error, times this, is the most that D's may be, chance aside. */
#define LEVEL_MARGIN 1.5

typedef struct {
    double mean, usual, largest; /* as shares of the elements' scales; 99% are within the second */
} noise;

static noise measure_noise(const tlmi_case *self, const tlmi_candidate *candidate,
                           const double *replay, double *shares) {
    int count = 0;
    for (int at = 0; at < self->elements; at++) {
        const tlmi_expected *expected = &candidate->expected[at];
        double share = fabs(replay[at] - expected->value) / expected->scale;
        if (isfinite(share))
            shares[count++] = share;
    }
    noise found = {.usual = tlmi_quantile(shares, count, 0.99)};
    found.largest = count ? shares[count - 1] : 0;
    for (int at = 0; at < count; at++)
        found.mean += fmin(shares[at], found.usual) / count;
    return found;
}

typedef struct {
    int count, troubled;
} tally;

/* Noise reaches every row and column alike, and a fault does not. Of the elements where the replay
 * is beyond the floor, this looks at those where D is. */
static bool is_widespread(const tlmi_case *self, const tlmi_candidate *candidate,
                          const double *replay) {
    tally lines[MOST_SAMPLED][2 * PATCH] = {0}, all = {0};
    for (int item = 0; item < self->patches; item++) {
        int width =
            tlmi_sample_patch(self, self->plan, self->call, candidate->reading, item).extent[1];
        for (int at = self->first[item], place = 0; at < self->first[item + 1]; at++, place++) {
            const tlmi_expected *expected = &candidate->expected[at];
            tlm_type type = candidate->store;
            if (tlmi_excess(type, tlmi_round(type, replay[at]), expected) <= expected->floor)
                continue;
            tally *mine[] = {&all, &lines[item][place / width],
                             &lines[item][PATCH + place % width]};
            for (int i = 0; i < COUNT_OF(mine); i++) {
                mine[i]->count++;
                mine[i]->troubled +=
                    tlmi_excess(type, self->stored[at], expected) > expected->floor;
            }
        }
    }
    if (all.count < 16) /* too few to tell */
        return true;
    tally clean = {0};
    for (int item = 0; item < self->patches; item++)
        for (const tally *line = lines[item]; line < lines[item] + 2 * PATCH; line++)
            if (line->count * all.troubled >= 4 * all.count) {
                clean.count++;
                clean.troubled += !line->troubled;
            }
    return 10 * all.troubled > all.count && 10 * clean.troubled <= clean.count;
}

typedef struct {
    double as_replay, as_noise; /* the two descriptions' lengths */
    double as_product;          /* the first's, with the f64 product in the replay's place */
    double level;               /* D's mean error, as in `noise` */
    int matched, near, measured;
    bool flush_shows;
} account;

static void add_element(tlmi_candidate *candidate, noise own, const tlmi_expected *expected,
                        double replay, double stored, account *sums) {
    tlm_type type = candidate->store;
    double quantum = tlmi_quantum(type, stored), excess = tlmi_excess(type, stored, expected);
    bool matches = tlmi_stores(candidate, replay, stored);
    double off = matches ? 0 : tlmi_distance(type, stored, replay);
    sums->matched += matches;
    sums->near += off <= expected->floor;
    candidate->admitted += matches || excess <= tlmi_allowed(candidate, expected);
    candidate->miss += tlmi_bits_for(off, quantum);
    sums->as_replay += matches ? 0 : CORRECTION + tlmi_bits_for(off, quantum);
    sums->as_product += excess == 0 ? 0 : CORRECTION + tlmi_bits_for(excess, quantum);
    double spread = own.mean * expected->scale;
    double as_noise =
        tlmi_bits_for(spread, quantum) + (excess == 0 ? 0 : M_LOG2E * excess / spread);
    bool is_usual = excess <= expected->floor && tlmi_sums_of(candidate) <= SUMS_IN_PLANES;
    sums->as_noise += fmin(as_noise, tlmi_bits_for(excess, quantum) + (is_usual ? 1 : OUTLIER));
    if (expected->scale > 0) {
        sums->level += fmin(excess / expected->scale, own.usual * MARGIN);
        sums->measured++;
    }
    sums->flush_shows |= tlmi_excess(type, tlmi_round(type, replay), expected) > expected->floor &&
                         (expected->lost > 0 || fabs(replay) < 0x1p-100);
}

void tlmi_fit(const tlmi_case *self, tlmi_candidate *candidate, tlmi_bench *bench) {
    const tlmi_arithmetic *arithmetic = &candidate->arithmetic;
    double *replay = bench->values[0];
    tlmi_replay_sample(self, candidate, bench, replay);
    noise own = measure_noise(self, candidate, replay, bench->values[1]);
    bool is_loose = tlmi_sums_of(candidate) > SUMS_IN_PLANES;
    account sums = {0};
    candidate->noise = is_loose || tlmi_cuts_terms(&arithmetic->model) ? MARGIN * own.usual : 0;
    if (is_loose)
        candidate->noise = fmax(candidate->noise, MARGIN / 2 * own.largest);
    candidate->miss = 0;
    candidate->admitted = 0;
    for (int at = 0; at < self->elements; at++)
        add_element(candidate, own, &candidate->expected[at], replay[at], self->stored[at], &sums);
    candidate->exact = sums.matched == self->elements;
    bool close = candidate->exact || sums.as_replay < 0.7 * sums.as_product;
    candidate->strict =
        is_loose && sums.as_replay < 0.2 * sums.as_product && sums.near >= 0.95 * self->elements;
    candidate->cost = fmin(sums.as_replay, sums.as_noise);
    /* RDNA's truncation to bf16 drifts so far that its size alone would excuse anything. */
    bool drifts = tlmi_cuts_terms(&arithmetic->model) && arithmetic->accumulator == TLM_BF16;
    if (is_loose && !close &&
        (drifts ||
         sums.level > (LEVEL_MARGIN * sums.measured + 4 * sqrt(sums.measured)) * own.mean ||
         !is_widespread(self, candidate, replay)))
        candidate->cost = INFINITY;
    /* Planes err as plain f32 does, so only their own bits tell of them. */
    if (arithmetic->in_planes && !candidate->exact)
        candidate->cost = INFINITY;
    /* Where flushing shows, it is the cause, and another candidate has that name. */
    if (!is_loose && sums.flush_shows && candidate->reading.how == READ_AS_STORED &&
        tlmi_flushes(&arithmetic->model, arithmetic->operand[0]))
        candidate->cost = INFINITY;
}
