// Quantises lines of wide floats to e4m3 or i8 in one launch, on NVIDIA's GPUs. An area is part of
// one line, and has a team of half a warp or of the whole block.

#include "conversion/values.cuh"
#include "format.cuh"

constexpr int RUN = CONVERSION_RUN, WARPS = CONVERSION_THREADS / 32;

struct alignas(16) FromRun {
    Code<From> codes[RUN];
};

// Of the team's sizes, which as bits also order infinity and NaN.
DEVICE u32 largest_of_team(u32 size, u32 team, u32 *shared) {
    if (team < 32)
        return __reduce_max_sync(0xffffU << (threadIdx.x & 16), size);
    shared[threadIdx.x / 32] = __reduce_max_sync(~0U, size);
    __syncthreads();
    return __reduce_max_sync(~0U, shared[threadIdx.x % WARPS]);
}

// A number that rounds to 8 bits as value / scale would. The product is moved to the nearest number
// of 16 bits, which every tie is, and then by a last place towards the quotient.
DEVICE float like_quotient(float value, float scale, float inverse) {
    const u32 near = (__float_as_uint(times(value, inverse)) + 0x80) & ~0xffU;
    const float rest = fused(-__uint_as_float(near), scale, value);
    return __uint_as_float(near + (rest == 0 ? 0 : (int)(__float_as_uint(rest) ^ near) >> 31 | 1));
}

DEVICE u32 two_codes(float first, float second) {
    if constexpr (IS_INTEGER<To>) {
        constexpr float ROUNDER = 0x1.8p23F;
        return __byte_perm(__float_as_uint(first + ROUNDER), __float_as_uint(second + ROUNDER),
                           0x40);
    } else {
        u16 codes;
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(second), "f"(first));
        return codes;
    }
}

DEVICE u64 quantized(FromRun run, float scale, float inverse) {
    u32 pairs[RUN / 2];
#pragma unroll
    for (int i = 0; i < RUN; i += 2)
        pairs[i / 2] = two_codes(like_quotient(decode<From>(run.codes[i]), scale, inverse),
                                 like_quotient(decode<From>(run.codes[i + 1]), scale, inverse));
    return __byte_perm(pairs[0], pairs[1], 0x5410) | (u64)__byte_perm(pairs[2], pairs[3], 0x5410)
                                                         << 32;
}

// For a scale whose inverse or remainders could leave f32's range, or that is NaN.
DEVICE u64 quantized_slowly(const Conversion &job, const FromRun &run, float scale) {
    u64 codes = 0;
#pragma unroll 1
    for (int i = 0; i < RUN && scale == scale; i++)
        codes |= (u64)saturated_code<To>((f64)decode<From>(run.codes[i]) / scale, job.limit)
                 << 8 * i;
    return codes;
}

extern "C" __global__ void __launch_bounds__(CONVERSION_THREADS)
    tilemma_convert(const Conversion job) {
    __shared__ u32 shared[WARPS];
    const u32 abreast = (job.extent[DEPTH] - 1) / job.area[DEPTH] + 1,
              member = threadIdx.x & (job.team - 1);
    const u32 area =
        job.team < 32 ? blockIdx.x * (CONVERSION_THREADS / 16) + threadIdx.x / 16 : blockIdx.x;
    const u32 line = area / abreast, number = area - line * abreast,
              first = number * job.area[DEPTH];
    if (line >= job.extent[COLUMN])
        return;
    const u32 runs = lesser(job.area[DEPTH], job.extent[DEPTH] - first) / RUN;
    const FromRun *from = (const FromRun *)((const Code<From> *)job.from.data +
                                            line * job.from.stride[COLUMN] + first);
    u64 *to = (u64 *)((u8 *)job.to.data + line * job.to.stride[COLUMN] + first);
    await_previous_kernel();
    u32 size = 0;
#pragma unroll 4
    for (u32 at = member; at < runs; at += job.team) {
        const FromRun run = from[at];
#pragma unroll
        for (int i = 0; i < RUN; i++)
            size = max(size, __float_as_uint(decode<From>(run.codes[i])) & ~0U >> 1);
    }
    const float scale = decode<ToScale>(scale_for<ToScale>(
        job, range_of(__uint_as_float(largest_of_team(size, job.team, shared)))));
    if (member == 0)
        ((float *)job.to_scales.data)[element_at(job.to_scales, {{line, number}})] = scale;
    if (scale > 0x1p-60F && scale < 0x1p60F) {
        const float inverse = __frcp_rn(scale);
#pragma unroll 2
        for (u32 at = member; at < runs; at += job.team)
            to[at] = quantized(from[at], scale, inverse);
    } else {
#pragma unroll 1
        for (u32 at = member; at < runs; at += job.team)
            to[at] = quantized_slowly(job, from[at], scale);
    }
}
