"""pack and quantize, with NumPy."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
import tilemma

INVARIANT = "batch_invariant=on"
MX = {
    "mxfp8": ml_dtypes.float8_e4m3fn,
    "mxfp8_e5m2": ml_dtypes.float8_e5m2,
    "mxfp6": ml_dtypes.float6_e2m3fn,
    "mxfp6_e3m2": ml_dtypes.float6_e3m2fn,
    "mxfp4": ml_dtypes.float4_e2m1fn,
}


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def by_the_mx_rule(x, dtype):
    """Along the first axis, with ml_dtypes' rounding."""
    largest = float(ml_dtypes.finfo(dtype).max)
    result = np.empty_like(x)
    for start in range(0, len(x), 32):
        block = x[start : start + 32].astype(np.float64)
        exponent = np.frexp(abs(block).max(0))[1] - np.frexp(largest)[1]
        scale = 2.0 ** np.maximum(exponent, -127)
        codes = np.clip(block / scale, -largest, largest).astype(dtype)
        result[start : start + 32] = codes.astype(np.float64) * scale
    return result


@pytest.mark.parametrize("name", MX)
@pytest.mark.parametrize("operand", ["a", "b"])
def test_quantize_follows_the_mx_rule(name, operand):
    x = normal(101, 37) * 2.0 ** np.arange(-144, 115, 7, dtype=np.float32)
    x[:32, 5] = 0
    expected = by_the_mx_rule(x, MX[name])
    found = tilemma.quantize(x if operand == "b" else x.T, name, operand=operand)
    values = found.dequantize()
    assert values.dtype == np.float32
    np.testing.assert_array_equal(values if operand == "b" else values.T, expected)
    assert found.scales.dtype == ml_dtypes.float8_e8m0fnu
    assert found.scales.shape == ((4, 37) if operand == "b" else (37, 4))


@pytest.mark.parametrize(
    ("block", "counts"),
    [
        (None, (1, 150)),
        (128, (3, 150)),
        ((128, 128), (3, 2)),
        ((0, 0), (1, 1)),
        ((70, 7), (5, 22)),
        ((7, 70), (43, 3)),
    ],
)
@pytest.mark.parametrize(("name", "largest"), [("fp8", 448), ("int8", 127), ("e5m2fnuz", 57344)])
def test_float_scales_fill_the_range(name, largest, block, counts):
    x = normal(300, 150)
    found = tilemma.quantize(x, name, block=block)
    assert (found.scales.shape, found.scales.dtype) == (counts, np.float32)
    rows, columns = found.block
    assert found.scales[-1, -1] == np.float32(
        float(abs(x[(counts[0] - 1) * rows :, (counts[1] - 1) * columns :]).max()) / largest
    )
    scales = found.scales.repeat(rows, 0).repeat(columns, 1)[:300, :150]
    nearest = x / scales.astype(np.float64)
    nearest = np.rint(nearest) if name == "int8" else nearest
    np.testing.assert_array_equal(
        found.elements.view(np.uint8), nearest.astype(found.elements.dtype).view(np.uint8)
    )


@pytest.mark.parametrize("name", ["mxfp4", "mxfp8", "int8"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_block_that_is_not_finite_becomes_nan(name, bad):
    x = normal(64, 3)
    x[40, 1] = bad
    values = tilemma.quantize(x, name, block=32).dequantize()
    assert np.isnan(values[32:, 1]).all()
    assert np.isnan(values).sum() == 32


@pytest.mark.parametrize("name", [*MX, "fp8", "int8"])
@pytest.mark.parametrize("rows", [1, 9])
def test_a_quantized_operand_stands_in(name, rows):
    a, b = normal(2, rows, 203), tilemma.quantize(normal(203, 70), name)
    left = tilemma.quantize(a, name, operand="a")
    for own, values in [(a, a), (left, left.dequantize())]:
        found = tilemma.matmul(own, b, out_dtype="f32")
        np.testing.assert_allclose(found, values.astype(float) @ b.dequantize(), atol=1e-4)
        np.testing.assert_array_equal(
            found, tilemma.simulate(own, b, target="host", out_dtype="f32")
        )
        assert tilemma.diagnose(own, b, found).consistent
    for same in [tilemma.pack(b), copy.deepcopy(b), pickle.loads(pickle.dumps(b))]:
        np.testing.assert_array_equal(
            tilemma.matmul(a, same, policy=INVARIANT), tilemma.matmul(a, b, policy=INVARIANT)
        )


def test_a_stack_of_weights():
    a, b = normal(3, 2, 64), tilemma.quantize(normal(3, 64, 20), "mxfp4")
    np.testing.assert_allclose(tilemma.matmul(a, b), a @ b.dequantize(), atol=1e-4)


@pytest.mark.parametrize(("dtype", "bits"), [(MX["mxfp4"], 4), (MX["mxfp6"], 6), (np.float16, 16)])
def test_storage_is_dense(dtype, bits):
    assert tilemma.pack(normal(256, 128).astype(dtype)).nbytes == 256 * 128 * bits // 8
    if bits < 8:
        assert tilemma.quantize(normal(256, 128), f"mxfp{bits}").nbytes < 256 * 16 * (bits + 1)


@pytest.mark.parametrize(
    "dtype", [np.float64, np.float32, ml_dtypes.bfloat16, np.int8, MX["mxfp6"]]
)
def test_packed_weights_are_a_copy_with_the_same_bits(dtype):
    a, b, scale = normal(5, 300), (4 * normal(300, 77)).astype(dtype), 1 + abs(normal(3, 77))
    scaled = {"scale_b": scale, "block_b": (128, 1)}
    expected = tilemma.matmul(a, b, **scaled, policy=INVARIANT)
    with_scale, without = tilemma.pack(b, scale, block=(128, 1)), tilemma.pack(b.T.copy().T)
    assert with_scale.shape == (300, 77)
    b[:] = 0
    np.testing.assert_array_equal(tilemma.matmul(a, without, **scaled), expected)
    scale[:] = 0
    for rows in [0, slice(2), slice(5)]:
        np.testing.assert_array_equal(tilemma.matmul(a[rows], with_scale), expected[rows])
    np.testing.assert_array_equal(tilemma.simulate(a, with_scale, target="host"), expected)
    assert "packed" in " ".join(tilemma.explain(a, with_scale).schedule)


@pytest.mark.parametrize("shape", [(0, 5), (5, 0)])
def test_empty_weights(shape):
    b = np.zeros(shape, np.float32)
    for own in [tilemma.pack(b), tilemma.quantize(b, "mxfp4"), tilemma.quantize(b, "fp8")]:
        assert tilemma.matmul(normal(2, shape[0]), own).tolist() == [[0] * shape[1]] * 2


X = normal(32, 32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tilemma.quantize(X, "mxfp5"), "unknown format 'mxfp5'"),
        (lambda: tilemma.quantize(X[0], "mxfp4"), "must be a matrix"),
        (lambda: tilemma.quantize(X, "mxfp4", block=-1), "block must be"),
        (lambda: tilemma.quantize(X, "mxfp4", block=(1, 2, 3)), "block must be"),
        (lambda: tilemma.quantize(X, "mxfp4", operand="c"), "operand must be"),
        (lambda: tilemma.quantize(tilemma.pack(X), "fp8"), "already"),
        (lambda: tilemma.pack(X[None]), "one matrix"),
        (lambda: tilemma.pack(X, np.ones((5, 1), np.float32)), "does not fit"),
        (lambda: tilemma.pack(tilemma.quantize(X, "fp8"), 2), "own scales"),
        (lambda: tilemma.pack(tilemma.quantize(X, "fp8", operand="a")), "quantized as a"),
        (lambda: tilemma.matmul(tilemma.pack(X), X), "only for b"),
        (lambda: tilemma.matmul(tilemma.quantize(X, "fp8"), X), "quantized as b"),
        (lambda: tilemma.matmul(X[:, :31], tilemma.pack(X)), "do not match"),
        (lambda: tilemma.matmul(X, tilemma.pack(X, 2), scale_b=2), "own scales"),
        (lambda: tilemma.matmul(X, tilemma.quantize(X, "fp8"), scale_b=2), "own scales"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(tilemma.Error, match=message):
        call()


def test_a_packed_matrix_is_not_a_file_format():
    with pytest.raises(TypeError, match="belongs to its process"):
        pickle.dumps(tilemma.pack(X))
