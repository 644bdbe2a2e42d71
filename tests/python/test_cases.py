"""Faults that users have reported in other libraries, on each device, small and at 128 x 128."""

import ml_dtypes
import numpy as np
import pytest
import tilemma

BF16 = ml_dtypes.bfloat16


@pytest.fixture
def multiply(device):
    if device == "cpu":
        return tilemma.matmul
    torch = pytest.importorskip("torch")

    def upload(x):
        """Keeps the strides and the offset, by moving all of the memory that x lies in."""
        base = x
        while isinstance(base.base, np.ndarray):
            base = base.base
        memory = torch.from_numpy(base.ravel("K").view(np.uint8).copy()).to(device)
        strides = [stride // x.itemsize for stride in x.strides]
        offset = (x.ctypes.data - base.ctypes.data) // x.itemsize
        return memory.view(getattr(torch, x.dtype.name)).as_strided(x.shape, strides, offset)

    def on_gpu(a, b, **options):
        options = {key: upload(x) if isinstance(x, np.ndarray) else x for key, x in options.items()}
        return tilemma.matmul(upload(a), upload(b), **options).double().cpu().numpy()

    return on_gpu


def bits(values, dtype):
    return np.array(values, f"u{np.dtype(dtype).itemsize}").view(dtype)


BIG_FIRST = np.array([256] + [1] * 4095, ml_dtypes.float8_e4m3fn)
ONE = np.ones(1, np.float32)


@pytest.mark.parametrize("side", [1, 128])
@pytest.mark.parametrize(
    ("row", "column", "options", "expected"),
    [
        (ONE * 1024.5, ONE, {}, 1024.5),
        (np.ones(1024, BF16), np.ones(1024, BF16), {}, 1024),
        (np.full(512, 128, "f2"), np.full(512, 128, "f2"), {"out_dtype": "f32"}, 8388608),
        (
            np.full(16, 2**-20, "f2"),
            np.full(16, 1024, "f2"),
            {"out_dtype": "f32", "policy": "keep_subnormals=on"},
            0.015625,
        ),
        (BIG_FIRST, BIG_FIRST, {"policy": "fp8_arithmetic=wide"}, 69631),
        (np.full(2, 255, "u1"), np.full(2, 127, "i1"), {}, 64770),
        (bits([0x7F800001] + [0] * 7, "f4"), ONE.repeat(8), {"policy": "tf32_matmuls=on"}, np.nan),
        (ONE.repeat(64) * np.inf, ONE.repeat(64), {"policy": "f32_split=on"}, np.inf),
        (np.array([1, 2**-8, 2**-9], BF16), np.ones(3, BF16), {}, 1.0078125),
        *[
            (bits([code], dtype), np.ones(1, dtype), {}, value)
            for dtype, values in [
                (ml_dtypes.float8_e4m3fn, [0, np.nan, 1]),
                (ml_dtypes.float8_e4m3fnuz, [np.nan, 240, 0.5]),
            ]
            for code, value in zip([0x80, 0x7F, 0x38], values, strict=True)
        ],
    ],
)
def test_one_dot_product(multiply, device, side, row, column, options, expected):
    found = multiply(np.tile(row, (side, 1)), np.tile(column, (side, 1)).T, **options)
    np.testing.assert_array_equal(found.astype(float), np.full((side, side), expected))


@pytest.mark.parametrize(("m", "n"), [(17, 19), (128, 128)])
@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize(("k", "beta", "c", "expected"), [(3, 0, np.nan, 3), (0, 1, 5, 5)])
def test_c_is_read_only_when_it_should_be(multiply, m, n, dtype, k, beta, c, expected):
    a, b = np.ones((m, 4), dtype)[:, :k], np.ones((4, n), dtype)[:k]
    assert (multiply(a, b, out=np.full((m, n), c, dtype), beta=beta) == expected).all()


@pytest.mark.parametrize(("m", "pitch"), [(3, 2**30), (128, 2**25)])
def test_offsets_past_32_bits(device, m, pitch):
    rows = np.arange(1, m + 1, dtype="f2")[:, None]
    if device == "cpu":
        a, b = np.zeros((m, pitch), "f2")[:, :16], np.ones((16, m), "f2")
        a[:] = rows
    else:
        torch = pytest.importorskip("torch")
        a = torch.empty(m, pitch, dtype=torch.half, device=device)[:, :16].copy_(
            torch.from_numpy(rows)
        )
        b = a.new_ones(16, m)
    assert tilemma.matmul(a, b).tolist() == (16 * rows.repeat(m, 1)).tolist()


@pytest.mark.parametrize("shift", [0, 1])
def test_odd_strides(multiply, shift):
    a = np.arange(-shift, 6, dtype="f2")[shift:].reshape(3, 2).T
    b = np.arange(-shift, 12, dtype="f2")[shift:].reshape(4, 3).T
    assert multiply(a, b).tolist() == [[10, 28, 46, 64], [13, 40, 67, 94]]


def test_bits_do_not_depend_on_m(multiply):
    random = np.random.default_rng(0)
    a, b = (
        random.normal(size=(1024, 2048)).astype(BF16),
        random.normal(size=(2048, 2048)).astype(BF16),
    )
    rows = [
        multiply(a[-m:], b.T, out_dtype="f32", policy="batch_invariant=on")[-1]
        for m in [1, 2, 17, 33, 128, 257, 1024]
    ]
    assert all(np.array_equal(row, rows[0]) for row in rows)
