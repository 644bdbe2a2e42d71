#!/bin/sh
# The CPU table of docs/performance.md. Takes the path of bench_cpu.
set -eu
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
types=f32,f32,f32+bf16,bf16,bf16+f16,f16,f16
for threads in 1 2; do
    "$1" --threads $threads --rounds 15 2048x2048x2048:$types 512x4096x4096:$types
done
