"""tilemma with NumPy arrays, and with other DLPack producers."""

import multiprocessing
import sys
import threading
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import tilemma
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


VIEWS = {
    "dense": lambda x: x,
    "fortran": np.asfortranarray,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "strided": lambda x: np.repeat(x, 3, axis=-1)[..., 1::3],
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "big-endian": lambda x: x.astype(">f4"),
    "unaligned": lambda x: np.frombuffer(b"-" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
}


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    mutually_broadcastable_shapes(
        signature=np.matmul.signature, min_side=0, max_side=5, max_dims=3
    ),
    st.sampled_from(list(VIEWS)),
    st.sampled_from(list(VIEWS)),
)
def test_behaves_as_numpy_matmul(shapes, first, second):
    a, b = (
        VIEWS[view](integers(*shape))
        for view, shape in zip([first, second], shapes.input_shapes, strict=True)
    )
    found, expected = tilemma.matmul(a, b), a @ b
    assert type(found) is type(expected)
    assert found.shape == expected.shape
    assert np.array_equal(found, expected)


@pytest.mark.parametrize(
    ("a", "b", "d"),
    [
        (BF16, BF16, BF16),
        (np.float16, BF16, np.float32),
        (E4M3, E4M3, np.float32),
        (np.int8, np.int8, np.int32),
        (np.int8, np.float16, np.float32),
        (np.float64, ml_dtypes.float4_e2m1fn, np.float64),
    ],
)
def test_the_default_result_type(a, b, d):
    found = tilemma.matmul(integers(3, 9, dtype=a), integers(9, 4, dtype=b))
    assert found.dtype == d
    assert np.array_equal(found.astype(float), integers(3, 9) @ integers(9, 4))


@pytest.mark.parametrize("dtype", [BF16, np.dtype(BF16), "bf16", "bfloat16"])
def test_ways_to_name_a_type(dtype):
    assert tilemma.matmul(integers(2, 2), integers(2, 2), out_dtype=dtype).dtype == BF16


def test_the_whole_operation():
    a, b, c, bias = integers(2, 5, 200), integers(200, 130), integers(5, 130), integers(130)
    scales = np.exp2(integers(2, 2))
    factors = {"alpha": 2, "beta": -1, "scale_a": 0.25, "scale_b": scales, "block_b": (128, 128)}
    found = tilemma.matmul(a, b, c=c, bias=bias, activation="relu", **factors)
    scaled = b * np.kron(scales, np.ones((128, 128)))[:200, :130]
    assert np.array_equal(found, np.maximum(0.5 * a @ scaled - c + bias, 0))


def test_c_defaults_to_out():
    a, out = integers(4, 4), integers(8, 4)[::2].T
    expected = a @ a + 2 * out
    assert tilemma.matmul(a, a, out=out, beta=2) is out
    assert np.array_equal(out, expected)


def test_blocks_of_one_array_do_not_overlap():
    whole = integers(4, 8)
    expected = whole[:, :4] @ whole[:, :4]
    tilemma.matmul(whole[:, :4], whole[:, :4], out=whole[:, 4:])
    assert np.array_equal(whole[:, 4:], expected)


X = integers(4, 4)


@pytest.mark.parametrize(
    ("b", "options", "words"),
    [
        (X, {"out": X}, "overlaps"),
        (X.copy(), {"out": X[::-1]}, "overlaps A"),
        (X, {"out": np.broadcast_to(X[0], (4, 4))}, "read-only"),
        (X, {"out": integers(4, 3)}, "must have the result's"),
        (X, {"out": X.astype(">f4")}, "byte order"),
        (X, {"out": X.copy(), "out_dtype": "f16"}, "out_dtype"),
        (X[:3], {}, "do not match"),
        (np.float32(1), {}, "scalar"),
        (X.astype(int), {}, "int64"),
        ("text", {}, "type"),
        (X, {"out_dtype": object()}, "not a type"),
        (X, {"out_dtype": "e2m1"}, "cannot be e2m1"),
        (X, {"beta": 1}, "c or out"),
        (X, {"beta": 1, "c": X.astype(float)}, "D's type"),
        (X, {"alpha": "2"}, "alpha must be a number"),
        (X, {"activation": "tanh"}, "unknown activation"),
        (X, {"policy": "fast=on"}, "unknown policy field"),
        (X, {"scale_a": integers(3, 1)}, "does not fit"),
    ],
)
def test_bad_arguments(b, options, words):
    with pytest.raises(tilemma.Error, match=words):
        tilemma.matmul(X, b, **options)
    assert np.array_equal(X, integers(4, 4))
    assert issubclass(tilemma.Error, ValueError)


def test_an_unknown_keyword():
    with pytest.raises(TypeError, match="target"):
        tilemma.matmul(X, X, target="h100")


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("wrap", [lambda x: x, Foreign])
def test_nothing_is_copied_or_leaked(wrap):
    a, b, out = integers(600, 500)[::-1], integers(600, 500).T, np.empty((600, 600), np.float32)
    arguments = [wrap(a), wrap(b), wrap(out)]
    references = sys.getrefcount(a)
    tracemalloc.start()
    tilemma.matmul(*arguments[:2], out=arguments[2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 10
    assert sys.getrefcount(a) == references
    assert np.array_equal(out, a @ b)


def test_a_producer_without_a_namespace_gets_numpy():
    assert np.array_equal(tilemma.matmul(Foreign(X), X), X @ X)


def test_policies():
    policy = tilemma.Policy(bf16_arithmetic="narrow", narrow_compute_f32=False)
    assert str(policy) == "narrow_compute_f32=off,bf16_arithmetic=narrow"
    assert tilemma.Policy.parse(" BF16_arithmetic=on, narrow_compute_f32=0") == policy
    ones = np.ones(1024, BF16)
    assert (tilemma.matmul(ones, ones), tilemma.matmul(ones, ones, policy=policy)) == (1024, 256)
    with pytest.raises(tilemma.Error, match="auto, wide or narrow"):
        tilemma.Policy(fp8_arithmetic="fast")


def test_explain_and_simulate():
    a = np.ones((1, 4096), E4M3)
    a[0, 0] = 256
    plan = tilemma.explain(a, a.T, target="h100")
    assert (plan.target, plan.accumulator, plan.matrix_unit) == ("sm_90", "f32", True)
    assert "every 128 values" in str(plan)
    for width, expected in [("narrow", 65536), ("auto", 65536 + 3968), ("wide", 69631)]:
        assert tilemma.simulate(a, a.T, target="h100", policy=f"fp8_arithmetic={width}") == expected


def test_other_threads_run_meanwhile():
    """Threads never switch by themselves here, so the other runs only if matmul frees the GIL."""
    a, go, seen = integers(300, 300), threading.Event(), []
    other = threading.Thread(target=lambda: (go.wait(), seen.append(True)))
    out, interval = np.empty_like(a), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        for _ in range(2000):
            if seen or tilemma.matmul(a, a, out=out) is None:
                break
        assert seen
    finally:
        sys.setswitchinterval(interval)
        other.join()


def square(a):
    return tilemma.matmul(a, a)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_finishes():
    tilemma.set_num_threads(3)
    assert tilemma.get_num_threads() == 3
    a = integers(512, 512)
    expected = square(a)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(square, [a]).get(120), expected)
    assert np.array_equal(square(a), expected)
    tilemma.set_num_threads(0)
