"""tilemma matmul and simulate, against NumPy."""

import math
import os
import pty
import subprocess

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

BF16 = ml_dtypes.bfloat16


def integers(*shape, dtype=np.float32, seed=0):
    """Values whose sums are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(dtype)


def multiply(tilemma, a, b, *options, **arrays):
    for name, values in {"a": a, "b": b, **arrays}.items():
        np.save(f"{name}.npy", values)
    for name in arrays:
        options += (f"--{name.replace('_', '-')}", f"{name}.npy")
    tilemma("matmul", "a.npy", "b.npy", "-o", "d.npy", "--check", *options)
    return np.load("d.npy")


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((130, 72), (72, 136)),
        ((7,), (7, 3)),
        ((5, 7), (7,)),
        ((7,), (7,)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((4, 5, 7), (7, 3)),
        ((0, 7), (7, 3)),
        ((3, 0), (0, 4)),
    ],
)
def test_shapes_follow_numpy(tilemma, device, left, right):
    a, b = integers(*left, dtype=np.float16), integers(*right, dtype=np.float16, seed=1)
    found = multiply(tilemma, a, b, "--device", device)
    assert found.dtype == np.float16
    assert found.shape == (a @ b).shape
    assert np.array_equal(found, a @ b)


@pytest.mark.parametrize(
    ("activation", "function"),
    [
        ("relu", lambda x: np.maximum(x, 0)),
        ("GELU", lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2),
        ("relu2", lambda x: np.maximum(x, 0) ** 2),
        ("gelu_tanh", lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2),
        ("silu", lambda x: x / (1 + np.exp(-x))),
    ],
)
def test_the_whole_operation(tilemma, device, activation, function):
    a, b, c, bias = integers(9, 33), integers(33, 21), integers(9, 21), integers(21)
    rows, columns = integers(9, 1) / 8, integers(1, 21) / 8
    found = multiply(
        tilemma, a.T.copy(), b.T.copy(), "--trans-a", "--trans-b", "--alpha", "0.5", "--beta", "-2",
        "--activation", activation, "--device", device,
        c=c, bias=bias, scale_a=rows.T, scale_b=columns.T,
    )  # fmt: skip
    expected = function(0.5 * (a * rows).astype(float) @ (b * columns) - 2 * c + bias)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_mxfp4_as_checkpoints_store_it(tilemma, device):
    codes = np.random.default_rng(0).integers(0, 16, (5, 80), np.uint8)
    scales = np.exp2(integers(5, 3)).astype(ml_dtypes.float8_e8m0fnu)
    weights = codes.view(ml_dtypes.float4_e2m1fn).astype(float)
    weights *= np.repeat(scales.astype(float), 32, axis=1)[:, :80]
    a, packed = integers(3, 80), codes[:, ::2] | codes[:, 1::2] << 4
    found = multiply(
        tilemma, a, packed, "--trans-b", "--types", "f32,e2m1x2", "--device", device, scale_b=scales
    )
    assert np.array_equal(found, a @ weights.T)


@pytest.mark.parametrize(
    ("dtype", "name", "policy"),
    [(BF16, "bf16", "narrow_compute_f32=off"), (np.float16, "f16", " Narrow_Compute_F32 = 0 ")],
)
def test_narrow_compute_rounds_every_step(tilemma, dtype, name, policy):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(4, 50)).astype(dtype), random.normal(size=(50, 6)).astype(dtype)
    expected = np.zeros((4, 6))
    for k in range(50):
        fraction, exponent = np.frexp(
            expected + np.outer(a[:, k].astype(float), b[k].astype(float))
        )
        bits = ml_dtypes.finfo(dtype).nmant + 1
        expected = np.ldexp(np.rint(np.ldexp(fraction, bits)), exponent - bits)
    found = multiply(tilemma, a, b, "--types", f"{name},{name}", "--policy", policy)
    assert np.array_equal(found.view(dtype).astype(float), expected)


def test_safetensors_output_names_the_type(tilemma):
    a, b = integers(3, 8, dtype=BF16), integers(8, 5, dtype=BF16)
    save_file({"x": a, "layer:0.w": b}, "in.safetensors", metadata={"format": "pt"})
    tilemma("matmul", "in.safetensors:x", "in.safetensors:layer:0.w", "-o", "out.safetensors:y")
    found = load_file("out.safetensors")["y"]
    assert found.dtype == BF16
    assert np.array_equal(found.astype(float), a.astype(float) @ b.astype(float))


def test_simulate_gives_the_devices_bits(tilemma, device):
    random = np.random.default_rng(0)
    a, b = (random.normal(size=shape).astype(np.float16) for shape in [(70, 500), (500, 90)])
    found = multiply(tilemma, a, b, "--device", device, "--out-type", "f32")
    target = next(d["target"] for d in tilemma.json("targets")["devices"] if d["name"] == device)
    for name, same in [(target, True), ("h100" if device == "cpu" else "host", False)]:
        tilemma("simulate", "a.npy", "b.npy", "-o", "s.npy", "--out-type", "f32", "--target", name)
        assert np.array_equal(np.load("s.npy"), found) == same


def test_cuda_without_a_driver_names_it(tilemma):
    if len(tilemma.json("targets")["devices"]) > 1:
        pytest.skip("this machine has a GPU")
    np.save("a.npy", integers(2, 2))
    refusal = tilemma.json("matmul", "a.npy", "a.npy", "--check", "--device", "cuda", status=1)
    assert "libcuda.so.1" in refusal["reason"]


def test_bench_checks_what_it_times(tilemma, device):
    report = tilemma.json("bench", "--shape", "64x96x128", "--bias", "--device", device)
    assert report["gflops"] > 0
    assert report["check"]["passed"]
    assert report["check"]["checked"] == 64 * 96


def test_progress_shows_on_a_terminal(tilemma):
    """The input is a pipe that stays empty, so the work is long on any machine."""
    os.mkfifo("slow.npy")
    terminal, line = pty.openpty()
    with subprocess.Popen(
        [tilemma.path, "matmul", "slow.npy", "slow.npy", "--check"], stderr=line
    ) as run:
        os.close(line)
        shown = os.read(terminal, 100)
        run.kill()
    assert b"reading" in shown
