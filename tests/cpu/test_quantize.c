/* Quantisation in each instruction set's vectors gives the bits of the plain C that works in f64.
 */
#include <math.h>

#include "cpu/cpu.h"
#include "test.h"

enum { CASES = 600 };

static const tlmi_workers alone = {.threads = 1};

static int64_t below(uint64_t *state, int64_t limit) {
    return (int64_t)(next_random(state) % (uint64_t)limit);
}

/* Most lie on a tie of the result's type, or an ulp from one, if `top` is their block's largest. */
static float draw(uint64_t *state, float top, tlm_type type) {
    const double limit = tlmi_formats[type].largest, scale = (float)(top / limit);
    const float tie =
        (float)(scale * (type == TLM_I8 ? (double)below(state, 127) + 0.5
                                        : ldexp((double)(16 + below(state, 16)),
                                                (int)logb(limit) - 5 - (int)below(state, 14))));
    const int64_t kind = below(state, 4000);
    const float value = kind == 0     ? NAN
                        : kind == 1   ? INFINITY
                        : kind < 100  ? 0
                        : kind < 600  ? top
                        : kind < 1500 ? nextafterf(tie, kind & 1 ? top : 0)
                        : kind < 3000 ? tie
                                      : top * (float)below(state, 1 << 24) * 0x1p-24F;
    return below(state, 2) ? value : -value;
}

static size_t bytes_of(tlm_type type, int64_t count) {
    return (size_t)divide_up(count * tlmi_formats[type].bits, 8);
}

static void compare(const tlmi_isa *isa, uint64_t state) {
    static const tlm_type sources[] = {TLM_F32, TLM_F32, TLM_BF16, TLM_F16};
    static const tlm_type types[] = {TLM_I8,   TLM_E4M3, TLM_E5M2, TLM_E4M3FNUZ, TLM_E5M2FNUZ,
                                     TLM_E2M3, TLM_E3M2, TLM_E2M1, TLM_E2M1X2};
    static const tlm_type scale_types[] = {TLM_F32, TLM_F32, TLM_E8M0, TLM_BF16, TLM_F16};
    static const int64_t lengths[] = {16, 32, 48, 128, 272, 10000},
                         heights[] = {1, 1, 1, 5, 32, 1000};
    const int along = (int)below(&state, 2), source_along = (int)below(&state, 2);
    const tlm_type type = types[below(&state, COUNT_OF(types))];
    tlmi_scaled from = {.view = {sources[below(&state, COUNT_OF(sources))], .block = {1, 1}},
                        .rounds_up = below(&state, 2)};
    tlmi_scaled to = {.view = {type, .block = {1, 1}},
                      .scale_view.type = scale_types[below(&state, COUNT_OF(scale_types))]};
    from.extent[along] = to.extent[along] =
        round_up(2 + below(&state, below(&state, 20) ? 600 : 6000), type == TLM_E2M1X2 ? 2 : 1);
    from.extent[!along] = to.extent[!along] = 1 + below(&state, 40);
    from.view.stride[source_along] = to.view.stride[along] = to.scale_view.stride[along] = 1;
    from.view.stride[!source_along] = from.extent[source_along];
    to.view.stride[!along] = to.extent[along];
    to.scale_view.block[along] = lengths[below(&state, COUNT_OF(lengths))];
    to.scale_view.block[!along] = heights[below(&state, COUNT_OF(heights))];
    to.scale_view.stride[!along] = divide_up(to.extent[along], to.scale_view.block[along]);
    const int64_t count = to.extent[0] * to.extent[1];
    const size_t bytes[] = {
        bytes_of(type, count),
        bytes_of(to.scale_view.type,
                 to.scale_view.stride[!along] *
                     divide_up(to.extent[!along], to.scale_view.block[!along]))};
    const float top = ldexpf(1 + (float)below(&state, 1 << 23) * 0x1p-23F,
                             below(&state, 2) ? 3 : (int)below(&state, 270) - 145);
    guarded memory[5] = {[4] = guarded_create(bytes_of(from.view.type, count), state & 1)};
    from.elements = memory[4].bytes;
    for (int64_t i = 0; i < count; i++)
        tlmi_store(from.view.type, from.elements, i, draw(&state, top, type), true);
    for (int i = 0; i < 4; i++)
        memory[i] = guarded_create(bytes[i & 1], state & 2);
    to.elements = memory[0].bytes;
    to.scales = memory[1].bytes;
    tlmi_requantize(&from, &to, &alone);
    to.elements = memory[2].bytes;
    to.scales = memory[3].bytes;
    assert_true(tlmi_quantize_in_vectors(isa, &from, &to, &alone));
    for (int i = 1; i >= 0; i--)
        assert_memory_equal(memory[i].bytes, memory[i + 2].bytes, bytes[i]);
    for (int i = 0; i < COUNT_OF(memory); i++)
        guarded_destroy(&memory[i]);
}

TEST(every_instruction_set_gives_the_same_codes_and_scales) {
    const tlmi_isa *const sets[] = {&tlmi_generic, tlmi_host_isa(),
                                    tlmi_host()->architecture & FROM(AVX512, ANY_X86)
                                        ? tlmi_isa_of(&tlmi_kernels[KERNEL_AVX2_F32])
                                        : NULL};
    for (int i = 0; i < COUNT_OF(sets); i++)
        for (uint64_t seed = 0; sets[i] && seed < CASES; seed++)
            compare(sets[i], seed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_instruction_set_gives_the_same_codes_and_scales)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
