/* The arithmetic models, one dot product at a time: the CPUs' and NVIDIA's, and their chaining. */
#include "simulate/steps.h"

static double integer_step(const tlmi_unit *unit, const double *a, const double *b, double c) {
    (void)unit;
    return (int32_t)((uint32_t)(int64_t)c + (uint32_t)(int32_t)(*a * *b));
}

static double fma_step(const tlmi_unit *unit, const double *a, const double *b, double c) {
    return unit->accumulator == TLM_F32 ? fmaf((float)*a, (float)*b, (float)c)
                                        : tlmi_fma(unit->accumulator, *a, *b, c);
}

static double multiply_add_step(const tlmi_unit *unit, const double *a, const double *b, double c) {
    return unit->accumulator == TLM_F32 ? (float)c + (float)*a * (float)*b : c + *a * *b;
}

static double flushed_product(double a, double b) {
    return tlmi_flushed(TLM_BF16, a) * tlmi_flushed(TLM_BF16, b);
}

static double x86_add(double term, double c) {
    return tlmi_round_and_flush(tlmi_sum_to_odd(term, tlmi_flushed(TLM_F32, c)));
}

static double odd_first_step(const tlmi_unit *unit, const double *a, const double *b, double c) {
    (void)unit;
    return x86_add(flushed_product(a[0], b[0]), x86_add(flushed_product(a[1], b[1]), c));
}

static double two_chains_step(const tlmi_unit *unit, const double *a, const double *b, double c) {
    double chain[2] = {0, 0};
    for (int k = 0; k < unit->model.products; k++)
        chain[k % 2] = x86_add(flushed_product(a[k], b[k]), chain[k % 2]);
    return x86_add(x86_add(chain[0], chain[1]), c);
}

/* Arm flushes before it rounds, and overflows to infinity even so. */
static double arm_round(double x) {
    const uint64_t last_bit = (uint64_t)1 << 29, bits = tlmi_bits_of(tlmi_flushed(TLM_F32, x));
    if (!(fabs(x) < 0x1p128))
        return isnan(x) ? tlmi_nan(0x7fc00000) : copysign(INFINITY, x);
    return tlmi_from_bits(bits % last_bit ? (bits & -last_bit) | last_bit : bits);
}

static double odd_pairs_step(const tlmi_unit *unit, const double *a, const double *b, double c) {
    for (int k = 0; k < unit->model.products; k += 2) {
        double pair = arm_round(tlmi_sum_to_odd(arm_round(flushed_product(a[k], b[k])),
                                                arm_round(flushed_product(a[k + 1], b[k + 1]))));
        c = arm_round(tlmi_sum_to_odd(tlmi_flushed(TLM_F32, c), pair));
    }
    return c;
}

/* The exponent that a nonzero value counts as. In a group it is the scale's alone. */
static int counted_exponent(const tlmi_unit *unit, int side, int k, double x) {
    const double *powers = unit->scale_powers[side];
    const int of_scale = powers ? tlmi_lead(powers[k / GROUP_PRODUCTS]) : 0;
    if (unit->model.step == STEP_GROUPED)
        return of_scale;
    return of_scale + tlmi_exponent_in(unit->operand[side], x * tlmi_two_to(-of_scale));
}

static double aligned_step(const tlmi_unit *unit, const double *a, const double *b, double c) {
    const tlmi_model *model = &unit->model;
    double plain = c;
    for (int k = 0; k < model->products; k++)
        plain += a[k] * b[k];
    if (!isfinite(plain))
        return isnan(plain) ? tlmi_nan(0x7fffffff) : plain;
    int top = model->exponent_floor;
    for (int k = 0; k < model->products; k++)
        if (a[k] * b[k] != 0)
            top = tlmi_larger(top, counted_exponent(unit, 0, k, a[k]) +
                                       counted_exponent(unit, 1, k, b[k]));
    if (c != 0)
        top = tlmi_larger(top, tlmi_exponent_in(unit->accumulator, c));
    double per_unit = tlmi_two_to(model->kept_bits - top);
    int64_t units = (int64_t)(c * per_unit);
    const int group = model->step == STEP_GROUPED ? GROUP_PRODUCTS : 1;
    for (int first = 0; first < model->products; first += group) {
        double term = 0;
        for (int k = first; k < first + group; k++)
            term += a[k] * b[k];
        units += (int64_t)(term * per_unit);
    }
    double sum = (double)units / per_unit;
    if (unit->accumulator != TLM_F32)
        return tlmi_round(unit->accumulator, sum) + 0.0;
    if (fabs(sum) >= 0x1p128)
        return copysign(INFINITY, sum);
    return tlmi_chop(sum, tlmi_exponent_in(TLM_F32, sum) - model->result_bits) + 0.0;
}

/* The assembler unpacks the low two bytes of each register, and then the high two. */
static double unpacked_step(const tlmi_unit *unit, const double *a, const double *b, double c) {
    tlmi_unit half = {unit->model, {TLM_F16, TLM_F16}, unit->accumulator};
    half.model.products /= 2;
    double sum = 0, left[MOST_PRODUCTS] = {0}, right[MOST_PRODUCTS] = {0};
    for (int pair = 0; pair < 2; pair++) {
        for (int k = 0; k < half.model.products; k++) {
            left[k] = a[k / 2 * 4 + pair * 2 + k % 2];
            right[k] = b[k / 2 * 4 + pair * 2 + k % 2];
        }
        sum = aligned_step(&half, left, right, sum);
    }
    sum = tlmi_round(unit->accumulator, sum + c);
    return isnan(sum) ? tlmi_nan(0x7fffffff) : sum;
}

static tlmi_step_function *function_of(tlmi_step step) {
    switch (step) {
    case STEP_INTEGER: return integer_step;
    case STEP_FMA: return fma_step;
    case STEP_MULTIPLY_ADD: return multiply_add_step;
    case STEP_ODD_FIRST: return odd_first_step;
    case STEP_TWO_CHAINS: return two_chains_step;
    case STEP_ODD_PAIRS: return odd_pairs_step;
    case STEP_EXACT: return tlmi_exact_step;
    case STEP_TREE: return tlmi_tree_step;
    case STEP_ALIGNED:
    case STEP_GROUPED: return aligned_step;
    case STEP_UNPACKED: return unpacked_step;
    case STEP_CDNA3: return tlmi_cdna3_step;
    case STEP_RDNA3: return tlmi_rdna3_step;
    case STEP_RDNA4: return tlmi_rdna4_step;
    default: return NULL;
    }
}

double tlmi_unit_dot(tlmi_unit unit, const double *a, const double *b, int64_t count, double c) {
    const tlmi_model *model = &unit.model;
    tlmi_step_function *step = function_of(model->step);
    if (!step)
        return NAN;
    for (; count >= model->products; count -= model->products) {
        c = step(&unit, a, b, c);
        a += model->products;
        b += model->products;
        for (int side = 0; side < 2; side++)
            if (unit.scale_powers[side])
                unit.scale_powers[side] += model->products / GROUP_PRODUCTS;
    }
    if (!count)
        return c;
    double last[2][MOST_PRODUCTS] = {{0}};
    memcpy(last[0], a, (size_t)count * sizeof *a);
    memcpy(last[1], b, (size_t)count * sizeof *b);
    return step(&unit, last[0], last[1], c);
}
