/* Each model's step for one row of A and a vector of B's columns, written apart from steps.c, which
 * it is tested against. Exponents are held as powers of two. Whatever is not finite stays so, and a
 * step that overflows gives NaN. Subnormal operands are already flushed, where the model does that.
 */

/* What a model's steps share. */
typedef struct {
    int products, groups;
    tlm_type accumulator;
    double grain;                       /* 2^-kept_bits */
    double floor;                       /* the least power that NVIDIA's steps align to */
    double normal, last_place, largest; /* of the accumulator's type */
} constants;

/* One step's operands. Those of the next k are PATCH further on. */
typedef struct {
    const double *a, *b, *a_power, *b_power;
} terms;

PRIMITIVE doubles product_of(const double *a, const double *b, int k) {
    return a[k * PATCH] * *(const doubles *)&b[k * PATCH];
}

PRIMITIVE doubles product(terms at, int k) {
    return product_of(at.a, at.b, k);
}

PRIMITIVE doubles nominal(terms at, int first, int end, int stride) {
    doubles top = all(tlmi_two_to(NO_EXPONENT));
#pragma GCC unroll 4
    for (int k = first; k < end; k += stride)
        top = larger(top, product_of(at.a_power, at.b_power, k));
    return top;
}

PRIMITIVE doubles chop(doubles x, doubles unit) {
    return toward_zero(x * reciprocal(unit)) * unit;
}

PRIMITIVE doubles down(doubles x, doubles unit) {
    return downward(x * reciprocal(unit)) * unit;
}

/* To nearest even, with `last_place` as the share of a power that the last bit is worth. */
PRIMITIVE doubles nearest(doubles x, double normal, double last_place, double largest) {
    doubles shift = larger(power_of(x), all(normal)) * (last_place * 0x1p52);
    doubles size = (magnitude(x) + shift) - shift;
    return unless(size > largest, times_sign(size, x));
}

PRIMITIVE doubles rounded(const constants *self, doubles x) {
    return nearest(x, self->normal, self->last_place, self->largest);
}

PRIMITIVE doubles to_f32(doubles x) {
    return nearest(x, 0x1p-126, 0x1p-23, 0x1.fffffep127);
}

PRIMITIVE doubles flushed(doubles x) {
    return choose(magnitude(x) < 0x1p-126, times_sign(all(0), x), x);
}

PRIMITIVE doubles to_normal_f32(doubles x) {
    return flushed(nearest(x, 0, 0x1p-23, 0x1.fffffep127));
}

PRIMITIVE doubles residual(doubles x, doubles y, doubles sum) {
    doubles y_part = sum - x;
    return (x - (sum - y_part)) + (y - y_part);
}

PRIMITIVE doubles sum_to_odd(doubles x, doubles y) {
    doubles sum = x + y, lost = times_sign(residual(x, y, sum), sum);
    return (doubles)(((codes)sum + (codes)(lost < 0)) | (codes)(magnitude(lost) > 0) >> 63);
}

/* ---- Chains of single products ---- */

PRIMITIVE doubles integer_step(const constants *self, terms at, doubles c) {
    (void)self;
    c += product(at, 0);
    return (c - 0x1p32 * downward((c + 0x1p31) * 0x1p-32)) + 0.0;
}

PRIMITIVE doubles f64_fma_step(const constants *self, terms at, doubles c) {
    (void)self;
    return fused(all(*at.a), *(const doubles *)at.b, c);
}

PRIMITIVE doubles fma_step(const constants *self, terms at, doubles c) {
    return rounded(self, sum_to_odd(product(at, 0), c));
}

/* f64 has more than twice f32's bits, so rounding a sum of two f32 values twice does no harm. */
PRIMITIVE doubles multiply_add_step(const constants *self, terms at, doubles c) {
    if (self->accumulator == TLM_F64)
        return c + product(at, 0);
    return to_f32(c + to_f32(product(at, 0)));
}

/* ---- The CPUs' bf16 instructions. Their sums are never subnormal after the first step. ---- */

PRIMITIVE doubles odd_first_step(const constants *self, terms at, doubles c) {
    (void)self;
    return to_normal_f32(to_normal_f32(flushed(c) + product(at, 1)) + product(at, 0));
}

PRIMITIVE doubles two_chains_step(const constants *self, terms at, doubles c) {
    doubles even = {0}, odd = {0};
    for (int k = 0; k < self->products; k += 2) {
        even = to_normal_f32(even + product(at, k));
        odd = to_normal_f32(odd + product(at, k + 1));
    }
    return to_normal_f32(flushed(c) + to_normal_f32(even + odd));
}

PRIMITIVE doubles to_odd_f32(doubles x) {
    const uint64_t below = ((uint64_t)1 << 29) - 1;
    codes bits = (codes)flushed(x);
    return unless(magnitude(x) >= 0x1p128, (doubles)((bits | ((bits & below) + below)) & ~below));
}

PRIMITIVE doubles odd_pairs_step(const constants *self, terms at, doubles c) {
    for (int k = 0; k < self->products; k += 2) {
        doubles pair = sum_to_odd(to_odd_f32(product(at, k)), to_odd_f32(product(at, k + 1)));
        c = to_odd_f32(sum_to_odd(flushed(c), to_odd_f32(pair)));
    }
    return c;
}

/* ---- NVIDIA ---- */

/* A term is the exact sum of `group` products. */
PRIMITIVE doubles align(const constants *self, terms at, doubles c, int group) {
    doubles c_power = only(c != 0, larger(power_of(c), all(self->normal)));
    doubles top = larger(nominal(at, 0, self->products, 1), larger(c_power, all(self->floor)));
    doubles unit = top * self->grain, per_unit = reciprocal(unit), sum = toward_zero(c * per_unit);
#pragma GCC unroll 4
    for (int first = 0; first < self->products; first += group) {
        doubles term = product(at, first);
        for (int k = 1; k < group; k++)
            term += product(at, first + k);
        sum += toward_zero(term * per_unit);
    }
    sum *= unit;
    if (self->accumulator != TLM_F32)
        return rounded(self, sum) + 0.0;
    doubles last_place = larger(power_of(sum), all(self->normal)) * self->last_place;
    return unless(magnitude(sum) >= 0x1p128, chop(sum, last_place) + 0.0);
}

PRIMITIVE doubles aligned_step(const constants *self, terms at, doubles c) {
    return align(self, at, c, 1);
}

PRIMITIVE doubles grouped_step(const constants *self, terms at, doubles c) {
    return align(self, at, c, GROUP_PRODUCTS);
}

/* ---- AMD ---- */

PRIMITIVE doubles exact_step(const constants *self, terms at, doubles c) {
    for (int k = 0; k < self->products; k++) {
        doubles sum = c + product(at, k);
        c = unless(residual(c, product(at, k), sum) != 0, sum);
    }
    return to_f32(c);
}

PRIMITIVE doubles tree_pair(terms at, int k) {
    return flushed(
        to_f32(flushed(to_f32(product(at, k) + 0.0)) + flushed(to_f32(product(at, k + 1) + 0.0))));
}

PRIMITIVE doubles tree_step(const constants *self, terms at, doubles c) {
    doubles sum = tree_pair(at, 0);
    if (self->products > 2)
        sum = flushed(to_f32(sum + tree_pair(at, 2)));
    return flushed(to_f32((flushed(c) + 0.0) + sum));
}

PRIMITIVE doubles cdna3_step(const constants *self, terms at, doubles c) {
    doubles top = nominal(at, 0, self->products, 1), sum = {0};
    for (int group = 0; group < self->groups; group++) {
        doubles own = self->groups > 1 ? nominal(at, group, self->products, self->groups) : top;
        doubles unit = own * self->grain, per_unit = reciprocal(unit), part = {0};
        for (int k = group; k < self->products; k += self->groups)
            part += toward_zero(product(at, k) * per_unit);
        sum += down(part * unit, top * self->grain);
    }
    mask may_overflow = top >= 0x1p126;
    doubles c_power = larger(power_of(c), all(self->normal));
    top = larger(top, c_power);
    if (self->groups > 1)
        c = only(~(c_power < top * 0x1p-25), c);
    sum = down(sum, top * 0x1p-32) + down(c, top * self->grain) + 0.0;
    sum = down(sum, larger(power_of(sum), all(self->normal)) * 0x1p-31);
    return unless(may_overflow, to_f32(sum));
}

PRIMITIVE doubles rdna_result(const constants *self, doubles exact, doubles in_f32) {
    if (self->accumulator == TLM_F16)
        return rounded(self, exact) + 0.0;
    in_f32 += 0.0;
    if (self->accumulator == TLM_F32)
        return in_f32;
    return chop(in_f32, larger(power_of(in_f32), all(self->normal)) * self->last_place);
}

PRIMITIVE doubles rdna3_step(const constants *self, terms at, doubles c) {
    c = flushed(c);
    const doubles products[2] = {product(at, 0), product(at, 1)};
    doubles lead = larger(power_of(c), larger(power_of(products[0]), power_of(products[1])));
    mask something = lead != 0;
    if (self->accumulator == TLM_F16)
        lead = larger(lead, all(self->normal));
    doubles unit = larger(nominal(at, 0, 2, 1), lead * 0.25) * self->grain;
    doubles per_unit = reciprocal(unit), sum = downward(magnitude(c) * per_unit);
    for (int k = 0; k < 2; k++)
        sum += times_sign(downward(magnitude(products[k]) * per_unit) + 0.5,
                          times_sign(products[k], c)) -
               0.5;
    sum = times_sign(only(something, sum * unit), c);
    return rdna_result(self, sum, to_normal_f32(sum));
}

PRIMITIVE doubles rdna4_step(const constants *self, terms at, doubles c) {
    int half = self->products / 2;
    const doubles own[2] = {nominal(at, 0, half, 1), nominal(at, half, 2 * half, 1)};
    doubles c_power = larger(power_of(c), all(self->normal));
    doubles unit = larger(larger(own[0], own[1]), c_power * 0.25) * self->grain;
    doubles sum = down(only(~((magnitude(c) < unit) & (unit > self->normal)), c), unit);
    for (int group = 0; group < 2; group++) {
        doubles part = {0};
        for (int k = group * half; k < (group + 1) * half; k++)
            part += down(product(at, k), own[group] * self->grain);
        sum += down(part, unit);
    }
    return rdna_result(self, sum, to_f32(sum));
}
