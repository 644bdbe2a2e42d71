"""quantize_a against plain 8-bit weights: A is quantised first, as quantize would do it."""

import ml_dtypes
import numpy as np
import pytest
import tilemma

M, K, N = 40, 384, 200
RANDOM = np.random.default_rng(0)
A = (RANDOM.standard_normal((M, K)) * RANDOM.uniform(0.1, 10, (M, 1))).astype(ml_dtypes.bfloat16)
WEIGHTS = RANDOM.standard_normal((N, K), np.float32).T
POLICIES = {"e4m3": "quantize_a=fp8", "e4m3fnuz": "quantize_a=fp8", "i8": "quantize_a=int8"}


@pytest.mark.parametrize("in_blocks", [False, True])
@pytest.mark.parametrize(
    ("target", "format"),
    [("h100", "e4m3"), ("h100", "i8"), ("a100", "i8"), ("mi300x", "e4m3fnuz"), ("x86-avx2", "i8")],
)
def test_it_is_the_product_of_a_quantised_a(target, format, in_blocks):
    b = tilemma.quantize(WEIGHTS, format, block=(128, 128) if in_blocks else (K, 1))
    a = tilemma.quantize(A, format, block=(1, 128 if in_blocks else K), operand="a")
    options = {"target": target, "out_dtype": "bf16", "bias": WEIGHTS[0]}
    d = tilemma.simulate(A, b, policy=POLICIES[format], **options)
    assert d.tobytes() == tilemma.simulate(a, b, **options).tobytes()
    found = tilemma.explain(A, b, policy=POLICIES[format], **options)
    recipe = (
        f"A is quantised from bf16 to {format}, {'in blocks of 128' if in_blocks else 'by row'}"
    )
    assert found.roundings[0].startswith(recipe)
    assert (found.instruction, found.ignored) == (tilemma.explain(a, b, **options).instruction, ())
    for policy in (POLICIES[format], ""):
        causes = tilemma.diagnose(A, b, d, policy=policy, **options).causes
        assert any(cause.exact for cause in causes) == bool(policy)


def test_the_host_gives_simulates_bits_and_a_nan_keeps_to_its_row():
    a, b = A.copy(), tilemma.quantize(WEIGHTS, "i8", block=(K, 1))
    a[3, 5], a[4] = np.nan, 0
    d = tilemma.matmul(a, b, policy="quantize_a=int8")
    assert d.tobytes() == tilemma.simulate(a, b, policy="quantize_a=int8", target="host").tobytes()
    assert np.isnan(d).any(axis=1).nonzero()[0].tolist() == [3]
    assert not d[4].any()


@pytest.mark.parametrize(
    ("target", "rows", "format", "policy"),
    [
        ("a100", M, "e4m3", "quantize_a=fp8"),  # it has no fp8 unit
        ("x86-avx2", M, "e4m3", "quantize_a=fp8"),
        ("h100", M, "i8", "quantize_a=fp8"),
        ("h100", 16, "e4m3", "quantize_a=fp8"),  # so few rows gain nothing
    ],
)
def test_it_says_where_it_has_no_effect(target, rows, format, policy):
    b = tilemma.quantize(WEIGHTS, format)
    (ignored,) = tilemma.explain(A[:rows], b, target=target, policy=policy).ignored
    assert ignored.startswith(f"{policy} has no effect")


def test_an_invariant_row_is_quantised_alone_too():
    b = tilemma.quantize(WEIGHTS, "e4m3")
    options = {"target": "h100", "policy": "quantize_a=fp8,batch_invariant=on"}
    alone = tilemma.simulate(A[7:8], b, **options)
    assert alone.tobytes() == tilemma.simulate(A, b, **options)[7].tobytes()
