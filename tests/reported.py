"""Faults that users have reported in other libraries, small and at 128 x 128.

A test class that inherits these has a fixture `multiply`, which takes and gives NumPy arrays as
tilemma.matmul does. tests/support/reported.c has the same for the devices that only C reaches.
"""

import mmap

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
ONE, F16_ONE = np.ones(1, np.float32), np.ones(1, np.float16)
TO_F32 = {"out_dtype": "f32"}
KEPT = TO_F32 | {"policy": "keep_subnormals=on"}
NO_RESERVE = 0x4000  # mmap has no name for it before Python 3.13
TF32, SPLIT = {"policy": "tf32_matmuls=on"}, {"policy": "f32_split=on"}


def bits(values, dtype):
    return np.array(values, f"u{np.dtype(dtype).itemsize}").view(dtype)


def codes_times_one(dtype, values):
    return {
        f"{np.dtype(dtype).name} {code:#x}": (bits([code], dtype), np.ones(1, dtype), {}, value)
        for code, value in zip([0x80, 0x7F, 0x38], values, strict=True)
    }


BIG_FIRST = np.array([256] + [1] * 4095, E4M3)
FAINT_NAN = bits([0x7F800001] + [0] * 7, "f4")

# A row of A, a column of B, the operation, and every element of D.
DOTS = {
    "precision lowered": (ONE * 1024.5, ONE, {}, 1024.5),
    "bf16 sum": (np.ones(1024, BF16), np.ones(1024, BF16), {}, 1024),
    "f16 sum": (np.full(512, 128, "f2"), np.full(512, 128, "f2"), TO_F32, 8388608),
    "f16 subnormals": (np.full(16, 2**-20, "f2"), np.full(16, 1024, "f2"), TO_F32, 0.015625),
    "fp8 sum": (BIG_FIRST, BIG_FIRST, {"policy": "fp8_arithmetic=wide"}, 69631),
    "pair sums": (np.full(2, 255, "u1"), np.full(2, 127, "i1"), {}, 64770),
    "NaN in tf32": (FAINT_NAN, ONE.repeat(8), TF32, np.nan),
    "Inf in planes": (ONE.repeat(64) * np.inf, ONE.repeat(64), SPLIT, np.inf),
    "bf16 store": (np.array([1, 2**-8, 2**-9], BF16), np.ones(3, BF16), {}, 1.0078125),
    **codes_times_one(E4M3, [0, np.nan, 1]),
    **codes_times_one(ml_dtypes.float8_e4m3fnuz, [np.nan, 240, 0.5]),
}

# The same faults in other types, or in the other operand.
KINDRED_DOTS = {
    "f32's last bit": (ONE + 2**-23, ONE, {}, 1 + 2**-23),
    "f32's last bit in planes": (ONE, ONE + 2**-23, SPLIT, 1 + 2**-23),
    "f64's last bit": (np.array([1 + 2**-52]), np.ones(1), {}, 1 + 2**-52),
    "f16 beside bf16": (np.array([1025], "f2"), np.array([2.0**40], BF16), {}, 1025 * 2.0**40),
    "f16 sum into f16": (np.ones(4096, "f2"), np.ones(4096, "f2"), {}, 4096),
    "fp8 sum into fp8": (np.ones(256, E4M3), np.ones(256, E4M3), {"out_dtype": "e4m3"}, 256),
    "bf16 subnormals": (np.array([2.0**100], BF16), bits([1], BF16), KEPT, 2**-33),
    "subnormal sums": (np.array([2**-70], BF16), np.array([2**-70], BF16), KEPT, 2**-140),
    "e5m2 subnormals": (bits([1], E5M2), np.ones(1, E5M2), KEPT, 2**-16),
    "signed pair sums": (np.full(2, -128, "i1"), np.full(2, -128, "i1"), {}, 32768),
    "unsigned pair sums": (np.full(4, 255, "u1"), np.full(4, 255, "u1"), {}, 260100),
    "turned pair sums": (np.full(2, -128, "i1"), np.full(2, 255, "u1"), {}, -65280),
    "NaN in B's tf32": (ONE.repeat(8), FAINT_NAN, TF32, np.nan),
    "full NaN in tf32": (bits([0xFFFFFFFF], "f4"), ONE, TF32, np.nan),
    "NaN in planes": (FAINT_NAN, ONE.repeat(8), SPLIT, np.nan),
    "NaN at the store": (FAINT_NAN, ONE.repeat(8), {"out_dtype": "bf16"}, np.nan),
    "NaN under relu": (FAINT_NAN, ONE.repeat(8), {"activation": "relu"}, np.nan),
    "Inf in B's planes": (ONE, ONE * -np.inf, SPLIT, -np.inf),
    "largest in planes": (bits([0x7F7FFFFF], "f4"), ONE, SPLIT, float(np.finfo("f4").max)),
    "f16 store": (np.array([1, 2**-11, 2**-12], "f2"), np.ones(3, "f2"), {}, 1 + 2**-10),
    "e4m3 store": (ONE * 1.07, ONE, {"out_dtype": "e4m3"}, 1.125),
    "e4m3's last tie": (np.array([-464], "f2"), F16_ONE, {"out_dtype": "e4m3"}, -448),
    "past e4m3": (np.array([464.25], "f2"), F16_ONE, {"out_dtype": "e4m3"}, np.nan),
    "e5m2's last tie": (np.array([-61440], "f2"), F16_ONE, {"out_dtype": "e5m2"}, -np.inf),
    "within e5m2": (np.array([61408], "f2"), F16_ONE, {"out_dtype": "e5m2"}, 57344),
    **{
        f"{name} of -inf into {d}": (ONE * -np.inf, ONE, {"activation": name, "out_dtype": d}, 0)
        for name in ("gelu", "silu")
        for d in ("f32", "f64", "bf16")
    },
    "i8 store": (ONE * -1.75, ONE, {"out_dtype": "i8"}, -2),
    **codes_times_one(E5M2, [0, np.nan, 0.5]),
    **codes_times_one(ml_dtypes.float8_e5m2fnuz, [np.nan, 57344, 0.25]),
}


def check_dot(multiply, side, row, column, options, expected):
    found = multiply(np.tile(row, (side, 1)), np.tile(column, (side, 1)).T, **options)
    assert_array_equal(found.astype(float), np.full((side, side), expected))


class Cases:
    WIDTH, BATCHES = 2048, (1, 2, 17, 33, 128, 257, 1024)

    @pytest.mark.parametrize("side", [1, 128])
    @pytest.mark.parametrize("name", DOTS)
    def test_one_dot_product(self, multiply, name, side):
        check_dot(multiply, side, *DOTS[name])

    @pytest.mark.parametrize(("m", "n"), [(17, 19), (128, 128)])
    @pytest.mark.parametrize("dtype", ["f4", "f2"])
    @pytest.mark.parametrize(("k", "beta", "c", "expected"), [(3, 0, np.nan, 3), (0, 1, 5, 5)])
    def test_c_is_read_only_when_it_should_be(self, multiply, m, n, dtype, k, beta, c, expected):
        a, b = np.ones((m, 4), dtype)[:, :k], np.ones((4, n), dtype)[:k]
        assert_array_equal(multiply(a, b, out=np.full((m, n), c, dtype), beta=beta), expected)

    @pytest.mark.parametrize(("m", "n", "pitch"), [(3, 1, 2**30), (128, 128, 2**25)])
    def test_offsets_past_32_bits(self, multiply, m, n, pitch):
        pages = mmap.mmap(-1, 2 * ((m - 1) * pitch + 16), mmap.MAP_PRIVATE | NO_RESERVE)
        a, b = np.ndarray((m, 16), "f2", pages, 0, (2 * pitch, 2)), np.ones((16, n), "f2")
        a[:] = np.arange(1, m + 1)[:, None]
        assert_array_equal(multiply(a, b), 16 * a[:, :1].repeat(n, 1))
        assert_array_equal(multiply(b.T, a.T), 16 * a[:, :1].repeat(n, 1).T)

    @pytest.mark.parametrize("repeats", [(1, 1), (64, 32)])
    @pytest.mark.parametrize("shift", [0, 1])
    def test_odd_strides(self, multiply, shift, repeats):
        def by_columns(values):
            return (
                np.append(np.zeros(shift), values.T).astype("f2")[shift:].reshape(values.T.shape).T
            )

        a = np.tile(np.arange(6).reshape(3, 2).T, (repeats[0], 1))
        b = np.tile(np.arange(12).reshape(4, 3).T, (1, repeats[1]))
        expected = np.tile([[10, 28, 46, 64], [13, 40, 67, 94]], repeats)
        assert_array_equal(multiply(by_columns(a), by_columns(b)), expected)

    def test_bits_do_not_depend_on_m(self, multiply):
        random = np.random.default_rng(0)
        a = random.normal(size=(max(self.BATCHES), 2048)).astype(BF16)
        b = random.normal(size=(self.WIDTH, 2048)).astype(BF16)
        first, *rest = (
            multiply(a[-m:], b.T, out_dtype="f32", policy="batch_invariant=on")[-1]
            for m in self.BATCHES
        )
        assert_array_equal(rest, [first] * len(rest))


class CasesAndTheirKin(Cases):
    @pytest.mark.parametrize("side", [1, 128])
    @pytest.mark.parametrize("name", KINDRED_DOTS)
    def test_the_same_fault_elsewhere(self, multiply, name, side):
        check_dot(multiply, side, *KINDRED_DOTS[name])
