/* The inner loops for any CPU, the choice among them, and the elements that they leave. */
#include "simulate/lanes.h"

#define LANES 2
#define FOR_THIS_CPU
#define ROUTINES tlmi_plain_lanes
#include "simulate/lanes_types.h"

PRIMITIVE doubles toward_zero(doubles x) {
    return (doubles){trunc(x[0]), trunc(x[1])};
}

PRIMITIVE doubles downward(doubles x) {
    return (doubles){floor(x[0]), floor(x[1])};
}

PRIMITIVE doubles larger(doubles x, doubles y) {
    return choose(x > y, x, y);
}

PRIMITIVE doubles fused(doubles x, doubles y, doubles z) {
    return (doubles){fma(x[0], y[0], z[0]), fma(x[1], y[1], z[1])};
}

#include "simulate/lanes_loops.h"

const tlmi_lanes_routines *tlmi_host_lanes(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &tlmi_avx2_lanes;
#endif
    return &tlmi_plain_lanes;
}

static double plain_dot(tlmi_unit unit, const tlmi_chunk *chunk, const int line[2], int count,
                        double c) {
    double values[2][CHUNK], powers[2][CHUNK / GROUP_PRODUCTS];
    for (int side = 0; side < 2; side++) {
        for (int k = 0; k < count; k++)
            values[side][k] = chunk->value[side][k][line[side]];
        for (int group = 0; chunk->is_scaled && group < count / GROUP_PRODUCTS; group++)
            powers[side][group] = chunk->scale_power[side][group][line[side]];
        unit.scale_powers[side] = chunk->is_scaled ? powers[side] : NULL;
    }
    return tlmi_unit_dot(unit, values[0], values[1], count, c);
}

void tlmi_add_chunk(const tlmi_lanes_routines *routines, const tlmi_unit *unit, tlmi_chunk *chunk,
                    const int extent[2], int count, tlmi_square sums) {
    tlmi_square before;
    memcpy(before, sums, (size_t)extent[0] * sizeof *before);
    routines->add(unit, chunk, extent, count, sums);
    for (int i = 0; i < extent[0]; i++)
        for (int j = 0; j < extent[1]; j++) {
            if (isnan(before[i][j]))
                sums[i][j] = NAN;
            else if (!isfinite(sums[i][j]))
                sums[i][j] = plain_dot(*unit, chunk, (int[]){i, j}, count, before[i][j]);
        }
}
