"""Groups of rows, and groups of K."""

import ml_dtypes
import numpy as np
import pytest
import tilemma
from checkpoints import LAYERS

BF16 = ml_dtypes.bfloat16
ENDS = [0, 5, 5, 6, 43, 50]  # two groups are empty, and three rows follow the last
M, K, N, E = 53, 256, 40, len(ENDS)
GROUPS = [slice(first, end) for first, end in zip([0, *ENDS], ENDS, strict=False)]
INVARIANT = "batch_invariant=on"


def whole(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def normal(*shape, dtype=BF16):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("kind", [list, np.int32, np.int64])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, BF16, np.int8])
def test_each_group_meets_its_own_weights(dtype, kind):
    a, b = whole(M, K, dtype=dtype), whole(E, K, N, dtype=dtype)
    expected = np.zeros((M, N))
    for e, rows in enumerate(GROUPS):
        expected[rows] = a[rows].astype(float) @ b[e].astype(float)
    d = tilemma.matmul(a, b, offsets=kind(ENDS))
    assert d.dtype == (np.int32 if dtype == np.int8 else dtype)
    np.testing.assert_array_equal(d, expected.astype(d.dtype))


def test_later_rows_are_zeros_and_their_nans_reach_nothing():
    a, b, bias, c = whole(M, K), whole(E, K, N), whole(E, N), whole(M, N)
    a[ENDS[-1] :] = c[ENDS[-1] :] = b[2] = bias[2] = np.nan
    d = tilemma.matmul(a, b, offsets=ENDS, bias=bias, c=c, beta=2, out=np.full((M, N), np.nan, "f"))
    for e, rows in enumerate(GROUPS):
        np.testing.assert_array_equal(d[rows], a[rows] @ b[e] + bias[e] + 2 * c[rows])
    assert d[ENDS[-1] :].tobytes() == bytes(4 * 3 * N)


def test_offsets_cut_k_for_the_weights_gradient():
    x, dy = whole(M, K), whole(M, N)
    x[ENDS[-1] :] = np.nan
    dw = tilemma.matmul(dy.T, x, offsets=ENDS)
    np.testing.assert_array_equal(dw, np.stack([dy[rows].T @ x[rows] for rows in GROUPS]))


def test_no_rows_at_all():
    none = [0] * E
    assert tilemma.matmul(whole(0, K), whole(E, K, N), offsets=none).shape == (0, N)
    dw = tilemma.matmul(whole(N, 0), whole(0, K), offsets=none)
    np.testing.assert_array_equal(dw, np.zeros((E, N, K)))


@pytest.mark.parametrize("target", [None, "h100", "a100", "mi300x"])
def test_invariant_rows_do_not_depend_on_the_routing(target):
    def product(a, b, **more):
        if target:
            return tilemma.simulate(a, b, target=target, policy=INVARIANT, **more)
        return tilemma.matmul(a, b, policy=INVARIANT, **more)

    a, b = normal(M, 2500), normal(E, N, 2500).swapaxes(1, 2)
    d = product(a, b, offsets=ENDS, out_dtype="f32")
    for e, rows in enumerate(GROUPS):
        assert d[rows].tobytes() == product(a[rows], b[e], out_dtype="f32").tobytes()
    alone = product(a[7:8], b, offsets=[0, 0, 0, 0, 1, 1], out_dtype="f32")
    assert alone.tobytes() == d[7].tobytes()


@pytest.mark.parametrize("format", ["e4m3", "i8", "mxfp4", "int4", "nvfp4"])
def test_quantized_experts(format):
    a, b = normal(M, K, dtype=np.float32), tilemma.quantize(normal(E, K, N), format)
    d = tilemma.matmul(a, b, offsets=ENDS)
    assert d.tobytes() == tilemma.simulate(a, b, offsets=ENDS, target="host").tobytes()
    for e, rows in enumerate(GROUPS):
        np.testing.assert_allclose(d[rows], a[rows] @ b.dequantize()[e], atol=1e-3)


@pytest.mark.parametrize("name", ["gptq-shuffled", "modelopt", "Q4_K"])
def test_imported_experts(name):
    layers = [LAYERS[name](k=K, n=24, seed=seed) for seed in range(E)]
    format, tensors, config, _ = layers[0]
    stacked = {key: np.stack([layer[1][key] for layer in layers]) for key in tensors}
    b = tilemma.import_weights(format, stacked, **config)
    d = tilemma.matmul(np.eye(M, K, dtype=np.float32), b, offsets=ENDS)
    for layer, rows in zip(layers, GROUPS, strict=True):
        np.testing.assert_array_equal(d[rows], layer[3][rows])


def test_a_cpu_refuses_the_offsets_that_a_gpu_clamps():
    a, b = whole(9, K), whole(4, K, N)
    for wild, clamped, cause in [
        ([4, 2, 6, 7], [4, 4, 6, 7], r"offsets\[1\] is 2, but must be from 4 to 9"),
        ([-1, 2, 2**40, 3], [0, 2, 9, 9], r"offsets\[0\] is -1"),
        ([1, 2, 3, 10], [1, 2, 3, 9], r"offsets\[3\] is 10"),
    ]:
        out = np.full((9, N), 7, np.float32)
        with pytest.raises(tilemma.Error, match=cause):
            tilemma.matmul(a, b, offsets=wild, out=out)
        assert (out == 7).all()
        np.testing.assert_array_equal(
            tilemma.simulate(a, b, offsets=wild, target="h100"),
            tilemma.matmul(a, b, offsets=clamped),
        )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"offsets": np.float64(ENDS)}, "offsets must be int32 or int64"),
        ({"offsets": np.uint8(ENDS)}, "offsets must be int32 or int64"),
        ({"offsets": [ENDS]}, "contiguous vector"),
        ({"offsets": ENDS[1:]}, "B has 6 matrices, but there are 5 offsets"),
        ({"a": whole(1, M, K)}, "with offsets, A is M x K"),
        ({"bias": whole(E - 1, N)}, "must be N or E x N"),
        ({"scale_b": whole(E, N)}, "as E x 1 x N"),
        ({"scale_a": whole(4, 1), "block_a": (16, K)}, "could span two groups"),
        ({"c": whole(E, M, N), "beta": 1}, "the offsets cut one C"),
        ({"out": whole(E, M, N)}, "must have the result's"),
        ({"b": tilemma.pack(whole(K, N))}, "a packed B is one matrix"),
        ({"b": tilemma.quantize(whole(K, N), "int4")}, "cannot be used with encoded weights"),
        ({"b": whole(K, N), "scale_b": whole(2, N)}, "need scales that span it"),
    ],
)
def test_a_misfit_is_named(change, cause):
    arguments = {"a": whole(M, K), "b": whole(E, K, N), "offsets": ENDS} | change
    with pytest.raises(tilemma.Error, match=cause):
        tilemma.matmul(arguments.pop("a"), arguments.pop("b"), **arguments)


def test_the_result_may_not_overwrite_the_offsets():
    out = np.zeros((2, 2), np.int32)
    with pytest.raises(tilemma.Error, match="D overlaps the offsets"):
        tilemma.matmul(whole(2, 3, dtype="b"), whole(2, 3, 2, dtype="b"), offsets=out[1], out=out)


def test_it_is_one_launch_and_is_explained():
    a, b = normal(M, K), normal(E, N, K).swapaxes(1, 2)
    launch = tilemma.emit(a, b, offsets=ENDS, target="h100").launch
    assert len(launch["kernels"]) == 1
    fields = {each["name"]: each.get("source", each["value"]) for each in launch["arguments"]}
    assert (fields["offsets"], fields["offset_bytes"]) == ("offsets", 8)
    assert "each group of rows meets its own B" in str(tilemma.explain(a, b, offsets=ENDS))
