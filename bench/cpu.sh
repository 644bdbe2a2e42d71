#!/bin/sh
# The tables of docs/cpu.md that come from C. Takes the build's folder, and then perhaps the names of
# tables, the numbers of threads and a seed.
set -eu
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
build=$1 tables=${2:-forward dx dw large small weights balance} counts=${3:-1 2} seed=${4:-2}
f32=f32,f32,f32 bf16=bf16,bf16,bf16 e4m3=bf16,e4m3,bf16 mxfp4=bf16,e2m1x2,bf16

drawn() {
    python3 "$(dirname "$0")/drawn.py" --seed "$seed" "$@"
}

cases() {
    case $1 in
    forward | dx | dw) drawn "$1" --count 24 --most-work 8e9 --types $f32+$bf16 ;;
    large) printf "%s:$f32+$bf16\n" 1000x1000x1000 1024x1024x1024 2048x2048x2048 512x4096x4096 ;;
    small) # libxsmm's bf16 needs an even K
        for size in 16 20 24 27 32 40 45 48 56 64; do
            echo "${size}x${size}x$((size + size % 2))p:$f32+$bf16"
        done
        ;;
    weights)
        echo "1024x1024x1024:$bf16+f64,f64,f64+u8,i8,i32+f16,f16,f16+$e4m3+$mxfp4"
        echo "1x14336x4096:$bf16+$f32+f16,f16,f16+bf16,i8,bf16+$e4m3" "1x14336x4096p:$bf16+$mxfp4"
        printf "%sx4096x4096p:$bf16+$bf16:batch_invariant=on\n" 1 128
        ;;
    esac
}

# shellcheck disable=SC2046
for table in $tables; do
    if [ "$table" = balance ]; then
        for kind in forward "forward --most-rows 1" dx "dx --most-rows 1" dw thin; do
            echo "balance: $kind"
            # shellcheck disable=SC2086
            "$build/bench_balance" x86-avx512-bf16 $(drawn $kind --count 400)
        done
        continue
    fi
    for threads in $counts; do
        echo "$table"
        "$build/bench_cpu" --rounds 9 --threads "$threads" $(cases "$table")
    done
done
