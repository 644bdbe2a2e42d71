/* One step of each of AMD's matrix units. */
#include "simulate/steps.h"

#define INVALID 0xffc00000U

/* The terms are kept as parts that do not overlap, smallest first (Shewchuk, 1997). */
double tlmi_exact_step(const tlmi_unit *unit, const double *a, const double *b, double c) {
    double parts[MOST_PRODUCTS + 1] = {c}, plain = c;
    int count = unit->model.products;
    for (int k = 0; k < count; k++) {
        double carry = a[k] * b[k];
        plain += carry;
        for (int i = 0; i <= k; i++) {
            double sum = carry + parts[i];
            parts[i] = tlmi_sum_residual(carry, parts[i], sum);
            carry = sum;
        }
        parts[k + 1] = carry;
    }
    if (!isfinite(plain))
        return isnan(plain) ? tlmi_nan(INVALID) : plain;
    double sum = parts[count];
    for (int i = count - 1; i >= 0; i--) {
        if (tlmi_sum_residual(sum, parts[i], sum + parts[i]) != 0)
            return (float)tlmi_sum_to_odd(sum, parts[i]);
        sum += parts[i];
    }
    return sum == 0 && plain == 0 ? plain : (float)sum;
}

static double cdna2_round(double x) {
    return tlmi_flushed(TLM_F32, (float)x);
}

/* A flushed input loses its sign, and a flushed result keeps it. */
double tlmi_tree_step(const tlmi_unit *unit, const double *a, const double *b, double c) {
    double terms[MOST_PRODUCTS] = {0};
    for (int k = 0; k < unit->model.products; k++)
        terms[k] = cdna2_round((tlmi_flushed(unit->operand[0], a[k]) + 0.0) *
                                   (tlmi_flushed(unit->operand[1], b[k]) + 0.0) +
                               0.0);
    for (int count = unit->model.products / 2; count; count /= 2)
        for (int i = 0; i < count; i++)
            terms[i] = cdna2_round(terms[2 * i] + terms[2 * i + 1]);
    c = cdna2_round((tlmi_flushed(TLM_F32, c) + 0.0) + terms[0]);
    return isnan(c) ? tlmi_nan(INVALID) : c;
}

/* 8-bit operands are summed in two groups, of the even k and of the odd. */
double tlmi_cdna3_step(const tlmi_unit *unit, const double *a, const double *b, double c) {
    int count = unit->model.products, kept = unit->model.kept_bits;
    int groups = tlmi_is_fp8(unit->operand[0]) ? 2 : 1;
    double plain = c, sum = 0;
    for (int k = 0; k < count; k++)
        plain += fabs(a[k] * b[k]) >= 0x1p128 ? a[k] * b[k] * INFINITY : a[k] * b[k];
    if (!isfinite(plain))
        return isnan(plain) ? tlmi_nan(INVALID) : plain;
    int top = tlmi_nominal(unit, a, b, count, 1), c_top = tlmi_exponent_in(TLM_F32, c);
    for (int group = 0; group < groups; group++) {
        int own = tlmi_nominal(unit, a + group, b + group, count - group, groups);
        double part = 0;
        for (int k = group; k < count; k += groups)
            part += tlmi_chop(a[k] * b[k], own - kept);
        sum += tlmi_down(part, top - kept);
    }
    top = tlmi_larger(top, c_top);
    sum =
        tlmi_down(sum, top - 32) + (groups > 1 && c_top < top - 25 ? 0 : tlmi_down(c, top - kept));
    return sum == 0 ? 0 : (float)tlmi_down(sum, tlmi_exponent_in(TLM_F32, sum) - 31);
}

/* Zero if every term is finite. */
static double rdna_special(const tlmi_unit *unit, const double *a, const double *b, double c) {
    const uint32_t from_operand = unit->accumulator == TLM_F32   ? 0xffc00a3d
                                  : unit->accumulator == TLM_F16 ? 0xffc7a000
                                                                 : 0xfffd0000;
    const uint32_t invalid = tlmi_is_fp8(unit->operand[0]) ? from_operand : INVALID;
    double sum = 0;
    for (int k = 0; k < unit->model.products; k++) {
        if (isnan(a[k]) || isnan(b[k]))
            return tlmi_nan(from_operand);
        sum += a[k] * b[k];
    }
    if (isnan(c) && !isnan(sum))
        return tlmi_from_bits(tlmi_bits_of(c) | (uint64_t)1 << 51);
    sum += c;
    return isnan(sum) ? tlmi_nan(invalid) : isinf(sum) ? sum : 0;
}

/* f16 is rounded from the exact sum, and bf16 is cut from the f32 result. */
static double rdna_result(const tlmi_unit *unit, double exact, double in_f32) {
    if (unit->accumulator == TLM_F16)
        return tlmi_round(TLM_F16, exact) + 0.0;
    in_f32 += 0.0;
    return unit->accumulator == TLM_F32 || isinf(in_f32)
               ? in_f32
               : tlmi_chop(in_f32, tlmi_exponent_in(TLM_BF16, in_f32) - 7);
}

static double rdna3_input(const tlmi_unit *unit, tlm_type type, double x) {
    return tlmi_flushes(&unit->model, type) ? tlmi_flushed(type, x) : x;
}

double tlmi_rdna3_step(const tlmi_unit *unit, const double *a, const double *b, double c) {
    double left[MOST_PRODUCTS] = {0}, right[MOST_PRODUCTS] = {0};
    int count = unit->model.products;
    c = rdna3_input(unit, unit->accumulator, c);
    int lead = unit->accumulator == TLM_F16 ? tlmi_exponent_in(TLM_F16, c) : tlmi_lead(c);
    bool nothing = c == 0;
    for (int k = 0; k < count; k++) {
        left[k] = rdna3_input(unit, unit->operand[0], a[k]);
        right[k] = rdna3_input(unit, unit->operand[1], b[k]);
        lead = tlmi_larger(lead, tlmi_lead(left[k] * right[k]));
        nothing &= left[k] * right[k] == 0;
    }
    double special = rdna_special(unit, left, right, c);
    if (special != 0 || nothing)
        return special;
    int grain =
        tlmi_larger(tlmi_nominal(unit, left, right, count, 1), lead - 2) - unit->model.kept_bits;
    double sum = tlmi_chop(fabs(c), grain);
    for (int k = 0; k < count; k++) {
        double product = left[k] * right[k], size = tlmi_chop(fabs(product), grain);
        sum += !signbit(product) == !signbit(c) ? size : -size - tlmi_two_to(grain);
    }
    sum *= copysign(1, c);
    return rdna_result(unit, sum, tlmi_round_and_flush(sum));
}

double tlmi_rdna4_step(const tlmi_unit *unit, const double *a, const double *b, double c) {
    double special = rdna_special(unit, a, b, c);
    if (special != 0)
        return special;
    int count = unit->model.products, kept = unit->model.kept_bits;
    int grain = tlmi_larger(tlmi_nominal(unit, a, b, count, 1),
                            tlmi_exponent_in(unit->accumulator, c) - 2) -
                kept;
    bool drops_c = tlmi_lead(c) < grain && grain > tlmi_exponent_in(unit->accumulator, 0);
    double sum = drops_c ? 0 : tlmi_down(c, grain);
    for (int first = 0; first < count; first += count / 2) {
        int own = tlmi_nominal(unit, a + first, b + first, count / 2, 1);
        double part = 0;
        for (int k = first; k < first + count / 2; k++)
            part += tlmi_down(a[k] * b[k], own - kept);
        sum += tlmi_down(part, grain);
    }
    return rdna_result(unit, sum, (float)sum);
}
