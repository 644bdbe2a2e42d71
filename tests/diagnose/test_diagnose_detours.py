"""diagnose, on what frameworks do around a product: separate epilogues, planes and dequantising."""

import numpy as np
import pytest
import tilemma
from test_diagnose import BF16, E4M3, F16, F32, F64, cause_of, cut, fault_in, operands, product

EARLY = "plain f32; rounded before the epilogue"


def through(dtype, x):
    return x.astype(dtype).astype(F32)


def vector(n):
    return operands(1, n, 1)[1][0]


def assert_named_and_faults_show(name, a, b, compute, error, **operation):
    """`error` is far below the roundings that the name explains."""
    d = compute(a, b)
    cause = cause_of(a, b, d, **operation)
    assert cause.name == name
    place = np.unravel_index(abs(d).argmax(), d.shape)
    d[place] *= 1 + error
    found = fault_in(a, b, d, **operation)
    assert (found.wrong, found.nearest) == ([place], name)
    return cause


@pytest.mark.parametrize(("dtype", "name"), [(BF16, "bf16"), (F16, "f16")])
@pytest.mark.parametrize("shape", [(1, 64, 16), (40, 50, 200), (130, 140, 1000)])
def test_a_16_bit_product_plus_an_f32_bias(dtype, name, shape):
    a, b = operands(*shape, dtype)
    bias = vector(shape[1])

    def linear(a, b):
        return through(dtype, product(a, b)) + bias

    assert_named_and_faults_show(f"{EARLY}, to {name}", a, b, linear, 2e-3, bias=bias)
    assert "dropped K tail" in fault_in(a, b, linear(a[:, :-1], b[:-1]), bias=bias).hints[0]
    assert fault_in(a, b, linear(a, b) + F32(0.01) * bias, bias=bias).wrong_count > shape[1] / 2


def test_a_truncated_product_is_no_rounded_one():
    a, b = operands(dtype=BF16)
    assert fault_in(a, b, cut(product(a, b), 16) + vector(50), bias=vector(50)).wrong_count > 500


def silu(x):
    return x / (1 + np.exp(-x))


C, BIAS, ROWS = operands(40, 1, 50)[0], vector(50), abs(operands(40, 1, 1)[0]) + F32(0.1)
PIPELINES = {
    "residual": (lambda p: through(BF16, p) + C, {"c": C, "beta": 1}),
    "alpha": (lambda p: through(BF16, p) * F32(0.3), {"alpha": 0.3}),
    "activation": (lambda p: silu(through(BF16, p + BIAS)), {"bias": BIAS, "activation": "silu"}),
    "scaled": (lambda p: through(BF16, p * ROWS) + BIAS, {"bias": BIAS, "scale_a": ROWS}),
    "twice": (
        lambda p: through(BF16, through(BF16, p) * ROWS) + BIAS,
        {"bias": BIAS, "scale_a": ROWS},
    ),
}


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_the_result_may_pause_anywhere_in_the_epilogue(pipeline):
    finish, operation = PIPELINES[pipeline]
    a, b = operands(dtype=BF16)
    name = f"{EARLY}, to bf16"
    assert_named_and_faults_show(name, a, b, lambda a, b: finish(product(a, b)), 1e-3, **operation)


@pytest.mark.parametrize(("dtype", "name"), [(BF16, "plain f32"), (E4M3, "promoted fp8")])
def test_the_card_is_recognised_behind_a_separate_bias(dtype, name):
    a, b = operands(k=512, dtype=dtype)
    d = tilemma.simulate(a, b, target="sm_90", out_dtype="bf16").astype(F32) + BIAS
    cause = cause_of(a, b, d, bias=BIAS)
    assert cause.name == f"{name}; rounded before the epilogue, to bf16"
    assert "sm_90" in cause.targets


def test_an_integer_product_may_be_cast_before_its_scale():
    a, b = (np.rint(30 * x).astype(np.int8) for x in operands())
    d = through(BF16, a.astype(np.int32) @ b) * ROWS
    assert cause_of(a, b, d, scale_a=ROWS).name == "plain i32; rounded before the epilogue, to bf16"


@pytest.mark.parametrize(("dtype", "name"), [(BF16, "bf16"), (F16, "f16")])
def test_autocast_narrows_the_bias_too(dtype, name):
    a, b = operands()
    d = (product(a.astype(dtype), b.astype(dtype)) + through(dtype, 8 * BIAS)).astype(dtype)
    cause = cause_of(a, b, d, bias=8 * BIAS)
    assert cause.name == f"operands narrowed to {name}; bias rounded to {name}"


def test_an_f32_product_may_widen_to_f64():
    a, b = operands()
    bias = BIAS.astype(F64) / 3
    assert_named_and_faults_show("plain f32", a, b, lambda a, b: a @ b + bias, 1e-4, bias=bias)
    assert cause_of(a, b, (a @ b).astype(F64)).name == "plain f32; result rounded to f32"
    assert cause_of(a, b, a.astype(F64) @ b + bias, bias=bias).name == "plain f64"


def tf32(x):
    return cut(x, 13, 0x1000)


SPLITS = {
    "rounded": ("three bf16", lambda x: through(BF16, x), lambda x: through(BF16, x)),
    "first cut": ("three bf16", lambda x: cut(x, 16), lambda x: through(BF16, x)),
    "both cut": ("three bf16", lambda x: cut(x, 16), lambda x: cut(x, 16)),
    "all products": ("four bf16", lambda x: through(BF16, x), lambda x: through(BF16, x)),
    "tf32": ("three tf32", tf32, lambda x: cut(x, 13)),
    "tf32, cut": ("three tf32", lambda x: cut(x, 13), tf32),
    "f16": ("three f16", lambda x: through(F16, x), lambda x: through(F16, x)),
}


def in_planes(split, a, b):
    words, high, low = SPLITS[split]
    (a0, a1), (b0, b1) = ((high(x), low(x - high(x))) for x in (a, b))
    return a1 @ b1 * F32("four" in words) + a1 @ b0 + a0 @ b1 + a0 @ b0


@pytest.mark.parametrize("split", [name for name in SPLITS if "bf16" in SPLITS[name][0]])
@pytest.mark.parametrize("k", [1, 16, 64, 512])
def test_f32_as_bf16_products(split, k):
    a, b = operands(k=k)
    name, error = f"f32 as {SPLITS[split][0]} products", 2e-6 * (k + 2) ** 0.8
    cause = assert_named_and_faults_show(name, a, b, lambda a, b: in_planes(split, a, b), error)
    assert (cause.policy, cause.exact) == ("f32_split=on", False)


@pytest.mark.parametrize("split", [name for name in SPLITS if "bf16" not in SPLITS[name][0]])
def test_f32_as_products_of_eleven_bits(split):
    """They lose so little that a long sum is plain f32."""
    a, b = operands(k=1)
    assert cause_of(a, b, in_planes(split, a, b)).name == f"f32 as {SPLITS[split][0]} products"
    for k in (2, 8, 64):
        a, b = operands(k=k)
        assert tilemma.diagnose(a, b, in_planes(split, a, b)).consistent


def test_planes_excuse_neither_a_lost_plane_nor_noise_of_their_size():
    a, b = operands(k=16)
    assert fault_in(a, b, product(a, b.astype(BF16))).wrong_count > 1900
    error = in_planes("rounded", a, b) - a @ b
    assert fault_in(a, b, a @ b + error[::-1]).wrong_count > 100


@pytest.mark.parametrize(("dtype", "name"), [(BF16, "bf16"), (F16, "f16")])
@pytest.mark.parametrize("blocks", [1, 2])
@pytest.mark.parametrize("narrows_scales", [False, True])
def test_weights_may_be_dequantised_first(dtype, name, blocks, narrows_scales):
    a, w = operands(k=256, dtype=dtype)
    b, scale = np.rint(20 * w.astype(F32)).astype(np.int8), abs(operands(1, 50, blocks)[1]) / 20
    used = (through(dtype, scale) if narrows_scales else scale).repeat(256 // blocks, 0)

    def compute(a, b):
        return product(a, (b * used).astype(dtype))

    name = f"operands dequantised to {name}"
    assert_named_and_faults_show(name, a, b, compute, 1e-4, scale_b=scale)
    assert cause_of(a, b, compute(a, b).astype(dtype), scale_b=scale).name == name
    later = through(dtype, compute(a, b)) + BIAS
    assert cause_of(a, b, later, scale_b=scale, bias=BIAS).name.startswith(f"{name}; rounded")
