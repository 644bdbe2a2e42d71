#!/bin/sh
# The GPU table of docs/performance.md. Takes the path of bench_gpu.
set -eu

# Llama-8B's layers at each M, with a suffix for the types and the policy.
layers() {
    suffix=$1
    shift
    for m; do
        for layer in 6144x4096 4096x4096 28672x4096 4096x14336; do echo "${m}x$layer$suffix"; done
    done
}

large() {
    for side in 2048 4096 8192; do echo "${side}x${side}x$side$1"; done
    layers "$1" 512 4096
    echo --
}

# shellcheck disable=SC2046
"$1" $(large :bf16,bf16,bf16) $(large :f16,f16,f16) $(large :e4m3,e4m3,bf16) \
    $(large :f32,f32,f32:tf32_matmuls=on) $(large :i8,i8,i32) \
    $(layers :bf16,bf16,bf16 1 16 64 128) -- $(layers :e4m3,e4m3,bf16 1 16 64 128) -- \
    4096x50257x768 4095x4097x4099 -- 256x256x65536 1024x1024x1024 512x512x128x64 -- \
    16x14336x4096:bf16,e4m3,bf16 1x14336x4096:bf16,e4m3,bf16 -- \
    16x14336x4096:bf16,e2m1x2,bf16 1x14336x4096:bf16,e2m1x2,bf16 -- \
    $(layers :bf16,bf16,bf16:batch_invariant=on 1 16 64 128 512 4096) -- \
    4096x4096x4096:f32,f32,f32:f32_split=on -- 4096x4096x4096:f32,f32,f32 4096x4096x4096:f64,f64,f64 -- \
    32x22016x4096 96x5120x5120 256x5120x5120 640x3584x3584 768x768x3072 1536x2560x2048 \
    2304x2304x2304 3072x5120x2560 -- \
    $(layers :bf16,e2m1x2,bf16 4) -- $(layers :bf16,e2m1x2,bf16 64) -- $(layers :bf16,e2m1x2,bf16 512)
