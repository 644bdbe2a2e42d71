#!/bin/sh
# The CPU tables of docs/performance.md. Takes the path of bench_cpu, and then perhaps the rounds.
set -eu
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
bench="$1 --rounds ${2:-11}"
f32=f32,f32,f32 bf16=bf16,bf16,bf16 f16=f16,f16,f16 int8=u8,i8,i32
e4m3=bf16,e4m3,bf16 mxfp4=bf16,e2m1x2,bf16 invariant=batch_invariant=on
weights=$f32+$bf16+$f16+$int8+bf16,i8,bf16+$e4m3+bf16,e5m2,bf16
for threads in 1 2; do
    for shape in 1024x1024x1024 1000x1000x1000 2048x2048x2048 512x4096x4096 128x768x3072; do
        $bench --threads $threads $shape:$f32+f64,f64,f64+$bf16+$int8+$f16+$e4m3+$mxfp4
    done
    $bench --threads $threads 4x4096x4096:$f32+$bf16+$int8 16x4096x4096:$f32+$bf16+$int8 \
        4x4096x4096t:$f32+$bf16+$int8 16x4096x4096t:$f32+$bf16+$int8
    $bench --threads $threads --alone \
        1x14336x4096:$weights 1x14336x4096t:$weights 1x14336x4096p:$mxfp4+$bf16
done
for size in 16 24 32 48 64; do
    $bench ${size}x${size}x${size}p:$f32+$bf16
done
for rows in 1 16 128; do
    $bench --alone ${rows}x4096x4096p:$bf16+$bf16:$invariant
done
