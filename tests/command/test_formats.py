"""Decoding and rounding against ml_dtypes, through the shared library."""

import ctypes

import ml_dtypes
import numpy as np
import pytest

FLOATS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e8m0": ml_dtypes.float8_e8m0fnu,
}
TYPES = FLOATS | {"i8": np.int8, "u8": np.uint8, "i32": np.int32, "f32": np.float32, "f64": float}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def convert(build):
    library = ctypes.CDLL(str(build / "libtilemma.so"))

    def code(name):
        value = ctypes.c_int()
        assert library.tlm_type_parse(name.encode(), ctypes.byref(value)) == 0
        return value

    def run(values, source, target, saturate=False, count=None):
        result = np.empty(count or values.size, TYPES[target])
        status = library.tlm_convert(
            code(source),
            ctypes.c_void_p(values.ctypes.data),
            code(target),
            ctypes.c_void_p(result.ctypes.data),
            ctypes.c_int64(result.size),
            int(saturate),
        )
        assert status == 0
        return result

    return run


def every_value(name):
    dtype = np.dtype(TYPES[name])
    bits = ml_dtypes.finfo(dtype).bits if name in FLOATS else 8
    return np.arange(2**bits).astype(f"u{dtype.itemsize}").view(dtype)


def raw(values):
    return values.view(f"u{values.itemsize}")


@pytest.mark.parametrize("name", [*FLOATS, "i8", "u8"])
def test_every_value_decodes(convert, name):
    values = every_value(name)
    expected, found = values.astype(np.float64), convert(values, name, "f64")
    numbers = ~np.isnan(expected)
    assert np.array_equal(np.isnan(found), ~numbers)
    assert np.array_equal(raw(found[numbers]), raw(expected[numbers]))


def test_packed_nibbles_come_low_first(convert):
    found = convert(np.array([0x72, 0x9F], np.uint8), "e2m1x2", "f32", count=4)
    assert found.tolist() == [1, 6, -6, -0.5]


@pytest.mark.parametrize("name", FLOATS)
def test_finite_f32_rounds(convert, name):
    """Every sign, exponent and leading 11 bits, with tails at and around each possible tie."""
    heads = np.arange(2**20, dtype=np.uint32) << 12
    values = (heads[:, None] | np.array([0, 1, 0x800, 0xFFF], np.uint32)).ravel().view(np.float32)
    values = values[np.isfinite(values)]
    assert np.array_equal(raw(convert(values, "f32", name)), raw(values.astype(TYPES[name])))


def test_f64_rounds_once(convert):
    just_over_a_tie = np.array([1 + 2.0**-8 + 2.0**-40])
    assert convert(just_over_a_tie, "f64", "bf16")[0] == 1 + 2.0**-7


@pytest.mark.parametrize(("name", "largest"), [("f16", 65504), ("e4m3", 448), ("e5m2fnuz", 57344)])
def test_saturation_clamps_only_finite_values(convert, name, largest):
    found = convert(np.array([1e30, -1e30, np.inf, np.nan]), "f64", name, saturate=True)
    assert found[:2].astype(float).tolist() == [largest, -largest]
    assert not np.isfinite(found[2:].astype(float)).any()


def test_integers_round_to_even_and_clamp(convert):
    values = np.array([0.5, 1.5, -2.5, 126.5, 1e9, -np.inf, np.nan])
    assert convert(values, "f64", "i8").tolist() == [0, 2, -2, 126, 127, -128, 0]
