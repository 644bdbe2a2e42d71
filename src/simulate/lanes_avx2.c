/* The inner loops for x86 with AVX2 and FMA. */
#include "simulate/lanes.h"

#ifdef __x86_64__
#include <immintrin.h>

#define LANES 4
#define FOR_THIS_CPU __attribute__((target("avx2,fma")))
#define ROUTINES tlmi_avx2_lanes
#include "simulate/lanes_types.h"

PRIMITIVE doubles toward_zero(doubles x) {
    return _mm256_round_pd(x, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
}

PRIMITIVE doubles downward(doubles x) {
    return _mm256_floor_pd(x);
}

PRIMITIVE doubles larger(doubles x, doubles y) {
    return _mm256_max_pd(x, y);
}

PRIMITIVE doubles fused(doubles x, doubles y, doubles z) {
    return _mm256_fmadd_pd(x, y, z);
}

#include "simulate/lanes_loops.h"
#endif
