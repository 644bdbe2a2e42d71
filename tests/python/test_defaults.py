"""What an unstated argument means, and what is refused in place of a guess."""

import os
import pty
import signal
import subprocess
import sys
import threading

import ml_dtypes
import numpy as np
import pytest
import tilemma

ONES = np.ones((2, 192), np.float32), np.ones((192, 1), np.float32)


def simulate(*operands, **options):
    return tilemma.simulate(*operands, target="h100", **options)


@pytest.mark.parametrize("multiply", [tilemma.matmul, simulate])
def test_a_block_is_stated_or_certain(multiply):
    with pytest.raises(tilemma.Error, match=r"96 or of 128.*block_b"):
        multiply(*ONES, scale_b=[[1], [2]])
    assert multiply(*ONES, scale_b=[[1], [2]], block_b=(96, 1))[0, 0] == 288
    assert multiply(*ONES, scale_b=[[1], [2]], block_b=[128, 0])[0, 0] == 256
    assert multiply(*ONES, scale_a=[[1, 2]], block_a=(0, 100))[1, 0] == 284
    assert multiply(*ONES, scale_b=[[1], [2], [3]])[0, 0] == 384
    with pytest.raises(tilemma.Error, match="wrong way"):
        multiply(np.ones((1, 8)), np.ones((8, 4)), scale_b=np.ones((4, 1)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale_b": [[1], [2]], "block_b": (64, 1)}, "need 3x1 scales"),
        ({"scale_b": [[1], [2]], "block_b": 96}, r"\(rows, columns\)"),
        ({"scale_b": [[1], [2]], "block_b": (96.0, 1)}, r"\(rows, columns\)"),
        ({"block_a": (1, 96)}, "without scale_a"),
        ({"c": np.ones((2, 1), np.float32)}, "without beta"),
        ({"scale_a": 1e-60}, "outside the range of f32"),
    ],
)
def test_what_would_be_ignored_is_refused(options, message):
    with pytest.raises(tilemma.Error, match=message):
        tilemma.matmul(*ONES, **options)


def test_prepared_operands_carry_their_block():
    a, b = ONES
    with pytest.raises(tilemma.Error, match="96 or of 128"):
        tilemma.pack(b, [[1], [2]])
    packed = tilemma.pack(b, [[1], [2]], block=(96, 1))
    assert tilemma.matmul(a, packed)[0, 0] == 288
    assert tilemma.matmul(a, tilemma.pack(b), scale_b=[[1], [2]], block_b=(96, 1))[0, 0] == 288
    for own in [packed, tilemma.quantize(b, "fp8", block=96)]:
        with pytest.raises(tilemma.Error, match="its own blocks"):
            tilemma.matmul(a, own, block_b=(96, 1))


def test_scaled_integers_give_floats():
    a, b = np.full((1, 4), 10, np.int8), np.full((4, 2), 10, np.int8)
    found = tilemma.matmul(a, b, scale_a=0.01, scale_b=[0.1, 0.37])
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, [[0.4, 1.48]], rtol=1e-6)
    assert tilemma.matmul(a, b, alpha=0.001).tolist() == [[np.float32(0.4)] * 2]
    assert tilemma.matmul(a, b).dtype == np.int32


def test_f64_factors_keep_their_bits_in_an_f64_product():
    one = np.ones((1, 1))
    for given in [0.1, np.array([0.1])]:
        assert tilemma.matmul(one, one, scale_a=given)[0, 0] == 0.1
        assert tilemma.matmul(0 * one, one, bias=given)[0, 0] == 0.1
    narrow = one.astype(np.float32)
    assert tilemma.matmul(narrow, narrow, scale_a=np.array([0.1]))[0, 0] == np.float32(0.1)


def test_a_policy_object_has_the_default_for_subnormals():
    assert str(tilemma.Policy()) == ""
    assert str(tilemma.Policy(keep_subnormals=False)) == "keep_subnormals=off"
    assert tilemma.Policy.parse("keep_subnormals=on").keep_subnormals is True


def test_a_mask_is_not_dropped():
    plain = np.ones((2, 2), np.float32)
    masked = np.ma.array(plain, mask=np.eye(2))
    calls = [
        lambda: tilemma.matmul(masked, plain),
        lambda: tilemma.matmul(plain, plain, bias=masked[0]),
        lambda: tilemma.matmul(plain, plain, out=masked.copy()),
        lambda: tilemma.quantize(masked, "fp8"),
        lambda: tilemma.diagnose(plain, plain, masked),
    ]
    for call in calls:
        with pytest.raises(tilemma.Error, match="masked values"):
            call()
    out = np.ma.zeros((2, 2), np.float32)
    assert tilemma.matmul(np.ma.array(plain), plain, out=out).tolist() == [[2, 2], [2, 2]]


@pytest.mark.parametrize("name", ["int8", "fp8", "e5m2", "mxfp8", "mxfp4", "mxfp6"])
def test_dequantising_rounds_each_product_once(name):
    """Over the whole range of f32, with blocks that end inside a run of values."""
    random = np.random.default_rng(0)
    x = random.normal(size=(9, 601)) * 2.0 ** random.integers(-140, 120, (9, 1))
    x[3, 5] = np.inf
    found = tilemma.quantize(x.astype(np.float32), name, block=(2, 48), operand="a")
    codes = found.elements
    if name == "mxfp4":
        nibbles = np.stack([codes & 15, codes >> 4], -1).reshape(9, -1)[:, :601]
        codes = nibbles.view(ml_dtypes.float4_e2m1fn)
    scales = found.scales.astype(np.float64).repeat(2, 0).repeat(48, 1)[:9, :601]
    expected = (codes.astype(np.float64) * scales).astype(np.float32)
    np.testing.assert_array_equal(found.dequantize(), expected)


@pytest.mark.parametrize("shape", [(0, 64, 8), (3, 0, 64, 8), (2, 0, 8)])
@pytest.mark.parametrize("name", ["fp8", "mxfp4"])
def test_an_empty_batch_is_quantised(name, shape):
    found = tilemma.quantize(np.ones(shape, np.float32), name)
    assert found.dequantize().shape == shape
    assert not tilemma.matmul(np.ones((5, shape[-2]), np.float32), found).any()


def endless(rows=64):
    """Hours of work, in no memory."""
    a = np.broadcast_to(np.float32(1), (rows, 1 << 36))
    return a, a.T


LONG_CALLS = {
    "matmul": lambda: tilemma.matmul(*endless()),
    "simulate": lambda: tilemma.simulate(*endless(), target="host"),
    "diagnose": lambda: tilemma.diagnose(*endless(8), np.ones((8, 8), np.float32)),
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_stops_a_long_call(name):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            LONG_CALLS[name]()
    finally:
        signal.signal(signal.SIGINT, before)
    assert tilemma.matmul(*ONES)[0, 0] == 192


@pytest.mark.parametrize(
    ("name", "word"), [("simulate", b"simulating"), ("diagnose", b"diagnosing")]
)
def test_a_terminal_shows_progress(build, name, word):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", f"import test_defaults as t; t.LONG_CALLS['{name}']()"],
        env={**os.environ, "PYTHONPATH": f"{build / 'python'}:{os.path.dirname(__file__)}"},
        stderr=theirs,
    ) as process:
        os.close(theirs)
        shown = os.read(ours, 100)
        process.kill()
    os.close(ours)
    assert word + b": 0%" in shown
