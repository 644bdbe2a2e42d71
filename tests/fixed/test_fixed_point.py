"""fixed_point against its definition, and what its users meet."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import tilemma
from oracle import assert_same_bits, draw, fixed, product

FIXED = "fixed_point=on"
BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
WIDTHS = {
    np.float64: 58,
    np.float32: 26,
    np.float16: 23,
    BF16: 23,
    E4M3: 23,
    ml_dtypes.float8_e5m2: 23,
}
KINDS = ["plain", "wide", "lines", "subnormal", "large", "ties", "special"]
TARGETS = [
    "generic",
    "x86-amx",
    "arm-bf16",
    "sm_70",
    "h100",
    "gfx90a",
    "gfx1100",
    "gfx1250",
    "metal",
]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def operands(dtype, kind, shape=(6, 5, 37), other=None):
    (m, n, k), random = shape, np.random.default_rng(KINDS.index(kind))
    return draw(random, (m, k), dtype, kind), draw(random, (n, k), dtype, other or kind).T


def check(a, b, expected, policy=FIXED, **options):
    options |= {"policy": policy, "out_dtype": expected.dtype}
    assert_same_bits(tilemma.matmul(a, b, **options), expected)
    assert_same_bits(tilemma.simulate(a, b, target="h100", **options), expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", WIDTHS)
def test_the_oracle_agrees(dtype, kind):
    for other, wider in itertools.product([kind, "plain", "large"], [0, 31, 44, 62]):
        a, b = operands(dtype, kind, other=other)
        result = np.float64 if dtype is np.float64 or wider == 44 else np.float32
        expected = product(np.float64(a), np.float64(b), max(WIDTHS[dtype], wider), result)
        check(a, b, expected, f"{FIXED},fixed_point_bits={wider}")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_k_past_what_i32_holds(dtype):
    """The first lines are equal and constant, which gives the largest sum that there can be."""
    random = np.random.default_rng(0)
    a = random.choice(random.normal(size=50), (2, 140_000)).astype(dtype)
    a[0] = np.nextafter(dtype(1), 0)
    check(a, a.T, product(np.float64(a), np.float64(a.T), WIDTHS[dtype], dtype))


def test_the_wider_operand_sets_the_width():
    a, b = operands(np.float32, "plain")
    for other in [b.astype(BF16), (b * 60).astype(np.int8)]:
        check(a, other, product(np.float64(a), np.float64(other), 26, np.float32))
    a = a.astype(BF16)
    check(a, other, product(np.float64(a), np.float64(other), 23, np.float32))


def test_block_scales_multiply_the_values_and_others_the_sum():
    a, b = operands(E4M3, "plain", (6, 5, 40))
    random = np.random.default_rng(1)
    of_a, of_b = np.float32(random.normal(size=(6, 3))), np.float32(random.normal(size=5))
    values = np.float64(a) * np.float64(of_a).repeat(16, 1)[:, :40]
    expected = product(values, np.float64(b), 23, np.float32) * of_b * np.float32(0.3) + of_b
    options = {"scale_a": of_a, "block_a": (1, 16), "scale_b": of_b, "alpha": 0.3, "bias": of_b}
    check(a, b, expected, **options)


@pytest.mark.parametrize(("format", "width"), [("mxfp4", 23), ("mxfp6", 23), ("int4", 26)])
def test_quantized_weights_are_their_values(format, width):
    a, b = operands(BF16, "plain", (3, 20, 256))
    b = tilemma.quantize(b, format)
    check(a, b, product(np.float64(a), np.float64(b.dequantize()), width, np.float32))


def test_no_target_shape_or_other_field_changes_a_bit():
    a, b = operands(np.float16, "plain", (40, 35, 300))
    options = {"activation": "gelu", "bias": b[0]}
    expected = tilemma.matmul(a, b, policy=FIXED, **options)
    others = f"{FIXED},fp16_arithmetic=narrow,narrow_compute_f32=off,keep_subnormals=on"
    for target in TARGETS:
        assert_same_bits(tilemma.simulate(a, b, target=target, policy=others, **options), expected)
    order = np.random.default_rng(0).permutation(300)
    assert_same_bits(
        tilemma.matmul(a[:3, order], tilemma.pack(b[order]), policy=others, **options), expected[:3]
    )
    assert len(tilemma.explain(a, b, policy=others).ignored) == 2
    codes = tilemma.quantize(b, "int8")
    quantizing = tilemma.simulate(a, codes, target="h100", policy=f"{FIXED},quantize_a=int8")
    assert_same_bits(quantizing, tilemma.matmul(a, codes, policy=FIXED))


def test_groups_and_gates_are_made_of_such_products():
    a, b = operands(np.float32, "plain", (30, 20, 70))
    experts, offsets = np.stack([b, b[::-1]]), np.int32([11, 30])
    parts = [
        product(np.float64(x), np.float64(y), 26, np.float32)
        for x, y in [(a[:11], b), (a[11:], b[::-1])]
    ]
    check(a, experts, np.vstack(parts), offsets=offsets)
    check(
        a,
        experts,
        np.maximum(np.vstack(parts), 0) * np.vstack(parts),
        offsets=offsets,
        up=experts,
        activation="relu",
    )
    with pytest.raises(tilemma.Error, match="at most 29 bits"):
        tilemma.explain(
            a, experts, offsets=offsets, target="h100", policy=f"{FIXED},fixed_point_bits=30"
        )


def test_the_limit_is_explained_and_bounded(tilemma):
    np.save("a.npy", np.float32([[1, 2**-30]]))
    np.save("b.npy", np.float32([[0], [1]]))
    for policy, kept in [(FIXED, 0), (f"{FIXED},fixed_point_bits=31", 2**-30)]:
        tilemma("matmul", "a.npy", "b.npy", "-o", "d.npy", "--policy", policy, "--check")
        assert np.load("d.npy").item() == kept
    explain = ["explain", "--shape", "64x64x64", "--types", "f32,f32,f32", "--policy", FIXED]
    assert "below 2^-27 of its row's or column's norm vanishes" in tilemma(*explain).stdout


def test_the_bound_catches_a_dropped_term_and_a_narrower_width():
    a, b = operands(np.float32, "plain", (8, 8, 256))
    right = tilemma.matmul(a, b, policy=FIXED)
    assert tilemma.diagnose(a, b, right, policy=FIXED, target="h100").consistent
    for wrong in [
        tilemma.matmul(a[:, 1:], b[1:], policy=FIXED),
        product(np.float64(a), np.float64(b), 18, np.float32),
    ]:
        assert not tilemma.diagnose(a, b, wrong, policy=FIXED, target="h100").consistent


def test_the_policy_reads_and_refuses():
    policy = tilemma.Policy(fixed_point=True, fixed_point_bits=31)
    assert str(policy) == "fixed_point=on,fixed_point_bits=31"
    assert tilemma.Policy.parse(" Fixed_Point_Bits = 31, fixed_point=1") == policy
    assert tilemma.Policy.parse("fixed_point_bits=auto") == tilemma.Policy()
    for text in ["63", "-1", "on", "3x", "", "4294967327"]:
        with pytest.raises(tilemma.Error, match="auto or a number up to 62"):
            tilemma.Policy.parse(f"fixed_point_bits={text}")
    a, b = operands(np.float32, "plain")
    for text in ["fixed_point_bits=40", f"{FIXED},fixed_point_bits=20"]:
        assert "fixed_point_bits" in tilemma.explain(a, b, policy=text).ignored[0]
    with pytest.raises(tilemma.Error, match="require_matrix_unit"):
        tilemma.matmul(a, b, policy=f"{FIXED},require_matrix_unit=on")


@pytest.mark.parametrize("target", ["h100", "mi300x", "metal"])
def test_the_workspace_stays_under_a_gibibyte(command, target):
    for shape in [
        "8192x8192x8192",
        "100000x100000x100000",
        "9x9x2000000000",
        "8x8x2000000000",
        "2000000000x16x1",
    ]:
        for types, moduli in [("bf16,bf16,bf16", 6), ("f32,f32,f32", 7), ("f64,f64,f64", 15)]:
            options = ["--target", target, "--shape", shape, "--types", types, "--policy", FIXED]
            emitted = command.json("emit", *options)
            assert 0 < emitted["launch"]["workspace_bytes"] < 2**30
            assert f" int MODULI = {moduli};" in emitted["source"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_batch_invariant_chains_agree_across_targets(dtype):
    """CPUs agree, and so do GPUs. They cut a K past 128 in different places."""
    cpus = [
        "x86-avx2",
        "x86-avx512",
        "x86-avx512-bf16",
        "x86-amx",
        "arm-neon",
        "arm-fp16",
        "arm-bf16",
    ]
    gpus = [f"sm_{x}" for x in (70, 75, 80, 86, 89, 90, 100, 120)]
    gpus += ["gfx908", "gfx90a", "gfx942", "gfx1100", "gfx1201"]

    def results(k, targets):
        a, b = operands(dtype, "plain", (4, 4, k))
        return {
            tilemma.simulate(a, b, target=x, policy="batch_invariant=on").tobytes() for x in targets
        }

    assert len(results(128, cpus + gpus)) == 1
    assert len(results(128, [*cpus, "generic"])) == 2
    for k in [3001, 140_001]:
        assert len(results(k, cpus)) == len(results(k, gpus)) == 1


def sharded(a, b, cuts, each=lambda start, end: {}, **options):
    shards = [
        tilemma.Shard(a[:, start:end], b[start:end], whole_k=len(b), **options, **each(start, end))
        for start, end in itertools.pairwise([0, *cuts, len(b)])
    ]
    exponents = np.max([x.exponents() for x in shards], 0)
    squares = sum(x.squares(exponents) for x in shards)
    sums = sum(x.sums(exponents, squares) for x in shards)
    results = [x.finish(exponents, squares, sums) for x in shards]
    return results, shards[0].shifts(exponents, squares), sums


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("dtype", "wider"), [(BF16, 0), (np.float32, 31), (np.float32, 32), (np.float64, 0)]
)
def test_shards_give_the_bits_of_the_whole(dtype, wider, kind):
    a, b = operands(dtype, kind, (300, 3, 260) if kind == "special" else (6, 40, 70))
    bias = np.linspace(1, 2, b.shape[1], dtype=np.float32)
    options = {"policy": f"{FIXED},fixed_point_bits={wider}", "alpha": 0.3, "scale_b": bias}
    options |= {"bias": bias, "activation": "silu"} if kind == "plain" else {}
    results, shifts, sums = sharded(a, b, [1, 1, 30], **options)
    for result in results:
        assert_same_bits(result, tilemma.matmul(a, b, **options))
    width = max(WIDTHS[dtype], wider)
    (left, up), (right, across) = fixed(np.float64(a[0]), width), fixed(np.float64(b[:, 1]), width)
    assert (shifts[0], shifts[len(a) + 1]) == (up, across)
    planes = sums[: 1 if width <= 31 else 3, 0, 1]
    assert sum(int(x) << 42 * i for i, x in enumerate(planes)) == left.dot(right)


def test_a_shard_within_one_block_of_scales():
    a, b = operands(E4M3, "plain", (6, 5, 80))
    scales = np.float32(np.random.default_rng(0).normal(size=(3, 5)))
    options = {"policy": FIXED, "block_b": (32, 1)}
    results, _, _ = sharded(
        a, b, [64], lambda start, end: {"scale_b": scales[start // 32 : -(-end // 32)]}, **options
    )
    assert_same_bits(results[1], tilemma.matmul(a, b, scale_b=scales, **options))


def test_a_shard_refuses_what_would_give_wrong_sums():
    a, b = operands(np.float32, "plain")
    shard = tilemma.Shard(a, b, whole_k=100, policy=FIXED)
    exponents = shard.exponents()
    squares = shard.squares(exponents)
    lower = np.maximum(exponents - [[1], [0]], -1074)
    for call, words in [
        (lambda: shard.squares(lower), "reduce those over all the shards"),
        (lambda: shard.sums(exponents, squares // 2), "reduce those over all the shards"),
        (lambda: shard.sums(exponents, -squares), "squares that no 100 values"),
        (lambda: shard.squares(exponents * 2), "no valid exponent"),
        (lambda: shard.squares(exponents[0]), "must be 22 aligned integers"),
        (lambda: shard.squares(np.float64(exponents)), "int64"),
        (lambda: shard.finish(exponents, squares, squares), "the sums must be 30"),
        (tilemma.Shard(a, b, whole_k=100).exponents, "only under fixed_point"),
        (tilemma.Shard(a, b, whole_k=10, policy=FIXED).exponents, "whole_k is 10"),
        (
            tilemma.Shard(np.stack([a, a]), b, whole_k=100, policy=FIXED).exponents,
            "without batches",
        ),
    ]:
        with pytest.raises(tilemma.Error, match=words):
            call()
