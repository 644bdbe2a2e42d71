"""Long sums stay accurate, and integer ones wrap only into a plain i32 D."""

import ctypes
import functools

import ml_dtypes
import numpy as np
import pytest
import tilemma
from numpy.testing import assert_array_equal
from test_cases import MODELLED, upload

BF16 = ml_dtypes.bfloat16
POLICIES = ["", "batch_invariant=on"]


@pytest.fixture
def multiply(device):
    if device == "cpu":
        return tilemma.matmul
    move = functools.partial(upload, pytest.importorskip("torch"), device)
    return lambda a, b, **options: tilemma.matmul(move(a), move(b), **options).cpu().numpy()


def draw(kind, shape, dtype):
    random = np.random.default_rng(shape)
    wide = np.float64 if dtype == np.float64 else np.float32
    return getattr(random, kind)(shape, wide).astype(dtype, copy=False)


def operands(kind, m, n, k, dtype):
    both = draw(kind, (m + n, k), dtype)
    return both[:m], both[m:].T


def error(found, a, b):
    """Relative, in the 2-norm. The reference adds short parts in long double."""
    wide = np.longdouble if a.dtype == np.float64 else np.float64
    exact = sum(
        (a[:, k : k + 4096].astype(wide) @ b[k : k + 4096].astype(wide)).astype(np.longdouble)
        for k in range(0, len(b), 4096)
    )
    return float(np.sqrt(((found - exact) ** 2).sum() / (exact**2).sum()))


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("dtype", [np.float32, BF16])
def test_twenty_million_ones(multiply, dtype, policy):
    ones = np.ones((2, 20_000_000), dtype)
    assert_array_equal(multiply(ones, ones.T, out_dtype="f32", policy=policy), 20_000_000)


def test_twenty_million_ones_through_the_shim(build):
    if not (build / "libtilemma_blas.so").exists():
        pytest.skip("needs the BLAS shim")
    row_major, plain, transposed, k = 101, 111, 112, 20_000_000
    ones, d = np.ones((2, k), np.float32), np.zeros((2, 2), np.float32)
    ctypes.CDLL(str(build / "libtilemma_blas.so")).cblas_sgemm(
        *(row_major, plain, transposed, 2, 2, k, ctypes.c_float(1)),
        *(ones.ctypes, k, ones.ctypes, k, ctypes.c_float(0), d.ctypes, 2),
    )
    assert_array_equal(d, k)


@pytest.mark.parametrize("kind", ["random", "standard_normal"])
@pytest.mark.parametrize(
    ("dtype", "side", "k"),
    [("f4", 8, k) for k in (250, 1000, 4096, 65536, 10**6)]
    + [("f4", 130, 20000), ("f8", 8, 1000), ("f8", 8, 200_000)],
)
def test_a_cpu_errs_at_most_twice_as_much_as_numpy(dtype, side, k, kind):
    a, b = operands(kind, side, side, k, np.dtype(dtype))
    limit = max(2 * error(a @ b, a, b), 3e-7 * np.finfo(dtype).eps / np.finfo("f4").eps)
    for policy in POLICIES:
        for each in (b, np.ascontiguousarray(b), tilemma.pack(b)):
            assert error(tilemma.matmul(a, each, policy=policy), a, b) <= limit


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("kind", ["random", "standard_normal"])
def test_one_row_errs_no_more_than_numpys_eight(kind, policy):
    a, b = operands(kind, 8, 64, 300_000, np.float32)
    limit = error(a @ b, a, b)
    for each in (b, np.ascontiguousarray(b)):
        assert error(tilemma.matmul(a[:1], each, policy=policy), a[:1], b) <= limit


# cuBLAS's least errors at 8 x 8 x K on an H100, for uniform and normal data (bench/accuracy.py).
CUBLAS = {
    (np.float32, 65536): (1.6e-7, 4.3e-7),
    (np.float32, 10**6): (1.5e-7, 1.2e-6),
    (BF16, 65536): (2.9e-6, 1.3e-6),
    (BF16, 10**6): (2.8e-5, 8.5e-6),
    (np.float16, 65536): (8.1e-6, 1.4e-6),
}


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(("dtype", "k"), CUBLAS)
def test_hopper_errs_at_most_two_and_a_half_times_as_much_as_cublas(dtype, k, policy):
    for kind, peer in zip(["random", "standard_normal"], CUBLAS[dtype, k], strict=True):
        a, b = operands(kind, 8, 8, k, dtype)
        found = tilemma.simulate(a, b, target="h100", out_dtype="f32", policy=policy)
        assert error(found, a, b) <= 2.5 * peer


@pytest.mark.parametrize("dtype", [np.float32, BF16])
@pytest.mark.parametrize("target", ["x86-avx2", "x86-amx", "arm-bf16", "sm_80", "sm_90", "gfx942"])
def test_trailing_zeros_change_no_bit(target, dtype):
    a, b = operands("standard_normal", 3, 2, 140_000, dtype)
    options = {"target": target, "out_dtype": "f32", "policy": "batch_invariant=on"}
    for k, longer in [(100, 300), (2000, 9000), (8000, 140_000), (131_073, 140_000)]:
        padded = np.where(np.arange(longer) < k, a[:, :longer], 0).astype(dtype)
        assert_array_equal(
            tilemma.simulate(padded, b[:longer], **options),
            tilemma.simulate(a[:, :k], b[:k], **options),
        )


def test_the_explanation_gives_both_levels():
    a, b = operands("random", 64, 64, 10_000, np.float32)
    words = str(tilemma.explain(a, b, target="x86-avx2"))
    assert "every 128 values of K" in words
    assert "parts of 8192" in words


def test_diagnose_knows_one_long_chain():
    a, b = operands("random", 8, 8, 40_000, BF16)
    rows, columns = np.broadcast_arrays(a[:, None], b.T[None])
    d = tilemma.simulate_dot(rows, columns, np.zeros((8, 8), np.float32), target="sm_90")
    found = tilemma.diagnose(a, b, d)
    assert found.consistent
    assert "sm_90" in found.causes[0].targets
    assert "K summed in one chain" in str(found)


def wrapped(value):
    return (value + 2**31) % 2**32 - 2**31


# The values of A and B, K, the operation, and every element of D.
INTEGERS = [
    (np.uint8(255), np.uint8(255), 40_000, {"out_dtype": "f64"}, 2_601_000_000),
    (np.uint8(255), np.uint8(255), 40_001, {"out_dtype": "f32"}, np.float32(2_601_065_025)),
    (np.uint8(255), np.uint8(255), 40_000, {"out_dtype": "i8"}, 127),
    (np.uint8(255), np.uint8(255), 40_000, {"alpha": 0.5, "out_dtype": "i32"}, 1_300_500_000),
    (np.uint8(255), np.uint8(255), 40_000, {"activation": "relu", "out_dtype": "i32"}, 2**31 - 1),
    (np.uint8(255), np.uint8(255), 40_000, {}, wrapped(2_601_000_000)),
    (np.uint8(255), np.int8(-128), 70_000, {"out_dtype": "f64"}, -2_284_800_000),
    (np.int8(-128), np.int8(-128), 2**17, {"out_dtype": "f64"}, 2**31),
    (np.int8(-128), np.int8(-128), 300_000, {}, wrapped(4_915_200_000)),
]


def check_integers(multiply, side, of_a, of_b, k, options, expected):
    found = multiply(np.full((side, k), of_a), np.full((side, k), of_b).T, **options)
    assert_array_equal(found, np.full((side, side), expected))


@pytest.mark.parametrize("side", [1, 72])
@pytest.mark.parametrize("case", INTEGERS)
def test_integer_sums(multiply, case, side):
    check_integers(multiply, side, *case)


@pytest.mark.parametrize("target", MODELLED)
def test_integer_sums_in_simulate(target):
    for case in INTEGERS:
        check_integers(functools.partial(tilemma.simulate, target=target), 1, *case)


@pytest.mark.parametrize("target", [None, "sm_90", "gfx942"])
def test_a_long_block_of_scales_does_not_wrap(target):
    a, scales = np.full((3, 2**17), 255, np.uint8), np.float32([[1], [2]])
    run = functools.partial(tilemma.simulate, target=target) if target else tilemma.matmul
    assert_array_equal(run(a, a.T, scale_b=scales, out_dtype="f64"), 3 * 2**16 * 255**2)
