/* Every model: the vector loops equal the plain steps, and the plain steps keep to the bound. */
#include <stdlib.h>

#include "simulate/lanes.h"
#include "simulate/simulate.h"
#include "test.h"

typedef void model_check(const tlmi_target *target, const tlmi_instruction *instruction,
                         const tlmi_unit *unit, uint64_t seed);

/* Once for each distinct model and types. Returns the set of steps that it met. */
static uint32_t for_every_unit(model_check *check) {
    static tlmi_unit seen[512];
    static int seen_flags[COUNT_OF(seen)];
    int count = 0;
    uint32_t steps = 0;
    for (int index = 0; tlmi_target_at(index); index++)
        for (int i = 0; i < tlmi_instruction_count; i++) {
            const tlmi_target *target = tlmi_target_at(index);
            const tlmi_instruction *row = &tlmi_instructions[i];
            tlmi_unit unit = {*tlmi_model_of(row, target),
                              {tlmi_first_type(row->a_types), tlmi_first_type(row->b_types)},
                              row->accumulator};
            bool is_new = row->architectures & target->architecture && unit.model.step;
            for (int earlier = 0; earlier < count; earlier++)
                is_new &= seen_flags[earlier] != (row->flags & SCALED) ||
                          memcmp(&seen[earlier], &unit,
                                 offsetof(tlmi_unit, accumulator) + sizeof unit.accumulator) != 0;
            if (!is_new)
                continue;
            assert_true(count < COUNT_OF(seen));
            assert_int_equal(CHUNK % (unit.model.products > 1 ? row->k : 1), 0);
            assert_int_equal(row->k % unit.model.products, 0);
            seen_flags[count] = row->flags & SCALED;
            seen[count++] = unit;
            steps |= 1U << unit.model.step;
            check(target, row, &unit, (uint64_t)count);
        }
    return steps;
}

enum { STYLES = 8 };

/* The styles: around 1, spread, subnormal, with subnormal products, with products that overflow,
 * small integers, mostly zero, and now and then special. */
static double draw(tlm_type type, int style, uint64_t *state) {
    uint64_t bits = next_random(state);
    if (tlmi_is_integer(type))
        return tlmi_decode(type, bits);
    int bias = (int)min64(tlmi_formats[type].bias, 127), jitter = (int)(bits >> 8 & 7) - 3;
    const int exponents[STYLES] = {0, 4 * jitter, jitter - bias, jitter - bias / 2 - 2,
                                   bias / 2 - 2 + jitter / 2};
    double value = ldexp((double)(int64_t)bits * 0x1p-62, exponents[style]);
    if (style == 5)
        value = round(4 * value);
    if (style == 6 && bits % 16)
        value *= 0;
    if (style == 7 && bits % 64 == 0)
        value = bits & 192 ? value * INFINITY : NAN;
    return tlmi_round(type, value);
}

static tlmi_chunk chunk;
static double lines[2][PATCH][CHUNK], powers[2][PATCH][CHUNK / GROUP_PRODUCTS];

static void fill(const tlmi_unit *unit, int round, int count, uint64_t *state) {
    for (int side = 0; side < 2; side++) {
        tlm_type type = unit->operand[side];
        if (type == TLM_F64 && unit->accumulator != TLM_F64 && round % 4)
            type = round % 2 ? TLM_F32 : unit->accumulator;
        for (int i = 0; i < PATCH; i++)
            for (int k = 0; k < count; k++)
                chunk.value[side][k][i] = lines[side][i][k] = draw(type, i % STYLES, state);
    }
}

/* Each 32 values get a power of two, which takes some products to either end of f32's range. */
static void scale(int count, uint64_t *state) {
    static const int centres[] = {0, -70, 58};
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < PATCH; i++) {
            double power = 1;
            for (int k = 0; k < count; k++) {
                if (k % 32 == 0)
                    power = tlmi_two_to(centres[i % 3] + (int)(next_random(state) % 32) - 16);
                chunk.value[side][k][i] = lines[side][i][k] *= power;
                chunk.scale_power[side][k / GROUP_PRODUCTS][i] = power;
                powers[side][i][k / GROUP_PRODUCTS] = power;
            }
        }
}

static double plain_dot(const tlmi_unit *unit, int i, int j, int count, double c) {
    tlmi_unit own = *unit;
    own.scale_powers[0] = chunk.is_scaled ? powers[0][i] : NULL;
    own.scale_powers[1] = chunk.is_scaled ? powers[1][j] : NULL;
    return tlmi_unit_dot(own, lines[0][i], lines[1][j], count, c);
}

static void compare_routines(const tlmi_target *target, const tlmi_instruction *instruction,
                             const tlmi_unit *unit, uint64_t seed) {
    for (int round = 0; round < 16; round++) {
        const tlmi_lanes_routines *routines = round & 8 ? &tlmi_plain_lanes : tlmi_host_lanes();
        const int extent[2] = {PATCH, PATCH - round % 3};
        int count =
                round % 8 == 1 ? CHUNK : (int)min64(unit->model.products * (1 + round % 3), CHUNK),
            answered = 0;
        tlmi_square before, raw, sums;
        fill(unit, round, count, &seed);
        chunk.is_scaled = instruction->flags & SCALED && round % 4 != 3;
        if (chunk.is_scaled)
            scale(count, &seed);
        for (int i = 0; i < PATCH; i++)
            for (int j = 0; j < PATCH; j++)
                before[i][j] = round % 2
                                   ? plain_dot(unit, i, (j + STYLES) % PATCH, count, 0)
                                   : draw(unit->accumulator, (i / STYLES + j) % STYLES, &seed);
        memcpy(raw, before, sizeof raw);
        memcpy(sums, before, sizeof sums);
        tlmi_add_chunk(routines, unit, &chunk, extent, count, sums);
        routines->add(unit, &chunk, extent, count, raw);
        for (int i = 0; i < extent[0]; i++)
            for (int j = 0; j < extent[1]; j++) {
                double expected = plain_dot(unit, i, j, count, before[i][j]);
                answered += isfinite(raw[i][j]) != 0;
                if (isnan(expected) ? !isnan(sums[i][j])
                                    : tlmi_bits_of(expected) != tlmi_bits_of(sums[i][j]))
                    fail_msg("%s on %s, round %d, (%d, %d): %a, not %a", instruction->name,
                             target->name, round, i, j, sums[i][j], expected);
            }
        if (instruction->form != FORM_SOFTWARE && unit->model.step != STEP_UNPACKED)
            assert_true(answered > PATCH * PATCH / 8);
    }
}

TEST(vector_loops_equal_the_plain_steps) {
    assert_int_equal(for_every_unit(compare_routines), (1U << STEP_COUNT) - 2);
}

/* A plan is made by hand, so that instructions without a kernel are covered too. */
static void check_bound(const tlmi_target *target, const tlmi_instruction *instruction,
                        const tlmi_unit *unit, uint64_t seed) {
    static const int depths[] = {1, 2, 5, 33, CHUNK};
    static double stored[2][PATCH * CHUNK], d[PATCH * PATCH];
    tlm_type types[2] = {unit->operand[0], unit->operand[1]};
    for (int side = 0; side < 2; side++)
        types[side] = types[side] == TLM_TF32 ? TLM_F32 : types[side];
    if (!(tlmi_formats[types[0]].roles & ROLE_OPERAND))
        return;
    for (int round = 0; round < COUNT_OF(depths); round++) {
        int k = depths[round];
        fill(unit, round, k, &seed);
        for (int side = 0; side < 2; side++)
            for (int at = 0; at < PATCH * k; at++)
                tlmi_store(types[side], stored[side], at, lines[side][at / k][at % k], false);
        tlm_matrix a = row_major(types[0], k), b = {sizeof b, types[1], 0, 1, k},
                   result = row_major(TLM_F64, PATCH);
        tlm_plan plan = {.target = *target,
                         .arithmetic = {.instruction = (int)(instruction - tlmi_instructions),
                                        .model = unit->model,
                                        .operand = {unit->operand[0], unit->operand[1]},
                                        .accumulator = unit->accumulator,
                                        .epilogue = TLM_F64,
                                        .factor = TLM_F64}};
        assert_ok(tlmi_problem_import(
            &(tlm_problem){sizeof(tlm_problem), PATCH, PATCH, k, &a, &b, &result}, &plan.problem));
        tlm_arguments arguments = {sizeof arguments, 1, 0, stored[0], stored[1], NULL, d};
        tlm_check_report report = {.size = sizeof report};
        assert_ok(tlm_simulate(NULL, &plan, &arguments));
        assert_ok(tlm_check(NULL, &plan, &arguments, 0, &report));
        if (report.wrong)
            fail_msg("%s on %s, K = %d: %d wrong; element %d is %a, not %a within %a",
                     instruction->name, target->name, k, (int)report.wrong, (int)report.worst_index,
                     report.worst_value, report.worst_reference, report.worst_bound);
    }
}

TEST(every_model_keeps_to_its_bound) {
    for_every_unit(check_bound);
}

TEST(quick_rounding_equals_the_plain_one) {
    uint64_t seed = 1;
    for (int i = 0; i < 400000; i++) {
        tlm_type type = (tlm_type)(1 + i % (TYPE_COUNT - 1));
        uint64_t bits = next_random(&seed);
        int range = (int)min64(tlmi_formats[type].bias, 127) + 30;
        /* Few fraction bits, so that many are ties. */
        double x = ldexp((double)((int64_t)bits >> (36 + bits % 28)),
                         (int)(bits >> 8 & 511) % (2 * range) - range - 10);
        assert_true(tlmi_bits_of(tlmi_nearest(type, x)) == tlmi_bits_of(tlmi_round(type, x)));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(vector_loops_equal_the_plain_steps),
                                       cmocka_unit_test(every_model_keeps_to_its_bound),
                                       cmocka_unit_test(quick_rounding_equals_the_plain_one)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
