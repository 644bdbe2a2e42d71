"""diagnose, on results that NumPy computes rightly and wrongly, and on every target's own."""

import ml_dtypes
import numpy as np
import pytest
import tilemma

BF16, F16, F32, F64 = ml_dtypes.bfloat16, np.float16, np.float32, np.float64
E4M3, FNUZ = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz


def operands(m=40, n=50, k=200, dtype=F32):
    random = np.random.default_rng([m, n, k])
    return tuple(random.standard_normal(shape, F32).astype(dtype) for shape in [(m, k), (k, n)])


def product(a, b):
    with np.errstate(all="ignore"):
        return a.astype(F32) @ b.astype(F32)


def summed_in(dtype, a, b, step):
    """In falling k, which is no target's order."""
    total = np.zeros((len(a), b.shape[1]), dtype)
    for k in reversed(range(0, len(b), step)):
        total = (total.astype(F32) + product(a[:, k : k + step], b[k : k + step])).astype(dtype)
    return total


def cut(x, bits, half=0):
    return ((x.view(np.uint32) + half) >> bits << bits).view(F32)


def flushed(x):
    return np.where(abs(x) < ml_dtypes.finfo(x.dtype).smallest_normal, x * 0, x)


def cause_of(a, b, d, **operation):
    found = tilemma.diagnose(a, b, d, **operation)
    assert found.consistent, str(found)
    assert not found.wrong
    return found.causes[0]


def fault_in(a, b, d, **operation):
    found = tilemma.diagnose(a, b, d, **operation)
    assert not found.consistent, str(found)
    assert not found.causes
    assert len(found.wrong) == found.wrong_count > 0
    return found


# ---- Legitimate results ----


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (3, 5, 7), (1, 300, 2048), (300, 1, 999), (150, 170, 512), (4, 4, 40000)]
)
@pytest.mark.parametrize("dtype", [F32, F64])
def test_numpy_is_cleared(shape, dtype):
    a, b = operands(*shape, dtype)
    cause = cause_of(a, b, a @ b)
    assert (cause.name, cause.policy) == ("plain f32" if dtype is F32 else "plain f64", "")


@pytest.mark.parametrize(
    "change",
    [
        lambda a, b: (abs(a), abs(b)),
        lambda a, b: (np.full_like(a, 0.1), np.full_like(b, 0.3)),
        lambda a, b: (np.where(np.arange(len(a))[:, None] == 7, F32(0.1), a), np.ones_like(b)),
        lambda a, b: (abs(a) * np.resize(F32([1, -1]), len(b)), abs(b)),
        lambda a, b: (a * F32(2) ** (np.arange(a.size, dtype=F32).reshape(a.shape) % 61 - 30), b),
        lambda a, b: (a * F32(1e-22), b * F32(1e-20)),
        lambda a, b: (a * F32(1e19), b * F32(1e18)),
        lambda a, b: (np.where(a > 3.8, np.inf, a), np.where(b > 3.8, np.nan, b)),
    ],
    ids=["positive", "equal", "one equal row", "alternating", "spread", "tiny", "huge", "special"],
)
def test_numpy_is_cleared_on_hard_inputs(change):
    a, b = change(*operands(k=2000))
    assert cause_of(a, b, product(a, b)).name == "plain f32"


@pytest.mark.parametrize(
    ("narrow", "name"),
    [
        (lambda x: cut(x, 13), "tf32, truncated"),
        (lambda x: cut(x, 13, 0xFFF + (x.view(np.uint32) >> 13 & 1)), "tf32, rounded"),
        (lambda x: x.astype(BF16), "operands narrowed to bf16"),
        (lambda x: cut(x, 16), "operands narrowed to bf16, truncated"),
    ],
)
def test_narrowed_operands_are_named(narrow, name):
    a, b = operands()
    cause = cause_of(a, b, product(narrow(a), narrow(b)))
    assert (cause.name, cause.policy, cause.exact) == (name, "tf32_matmuls=on", False)


def test_a_correctly_rounded_result_is_plain():
    a, b = operands()
    found = tilemma.diagnose(a, b, (a.astype(F64) @ b).astype(F32))
    assert [cause.name for cause in found.causes] == ["plain f32"]


def test_ties_and_range_tell_apart_the_roundings_to_ten_bits():
    a, b = (cut(x, 12) for x in operands())
    away = product(cut(a, 13, 0x1000), cut(b, 13, 0x1000))
    assert cause_of(a, b, away).name == "tf32, rounded with ties away"
    a *= 2**-16
    assert cause_of(a, b, product(a.astype(F16), b.astype(F16))).name == "operands narrowed to f16"


@pytest.mark.parametrize(("dtype", "name"), [(F16, "f16"), (BF16, "bf16")])
@pytest.mark.parametrize(("k", "step"), [(32, 8), (256, 1), (1024, 16)])
def test_a_narrow_accumulator_is_named_in_any_order(dtype, name, k, step):
    a, b = operands(k=k, dtype=dtype)
    cause = cause_of(a, b, summed_in(dtype, a, b, step))
    assert cause.name == f"narrow accumulator, {name}"
    assert cause.policy == ("fp16" if dtype is F16 else "bf16") + "_arithmetic=narrow"
    assert cause_of(a, b, product(a, b).astype(dtype)).name == "plain f32"


def test_a_sum_that_stalls():
    a = np.ones((16, 1024), BF16)
    assert cause_of(a, a.T, np.full((16, 16), 256, BF16)).name == "narrow accumulator, bf16"


@pytest.mark.parametrize(("policy", "name"), [("", "promoted"), ("fp8_arithmetic=narrow", "fast")])
@pytest.mark.parametrize("result", ["f32", "bf16"])
def test_fp8_sums_are_named_in_any_order(policy, name, result):
    a, b = operands(64, 64, 1024, E4M3)
    order = np.random.default_rng(0).permutation(1024)
    d = tilemma.simulate(a[:, order], b[order], target="sm_90", policy=policy, out_dtype=result)
    cause = cause_of(a, b, d)
    assert (cause.name, cause.policy, cause.exact) == (f"{name} fp8", policy, False)


def test_flushed_subnormals_are_named_even_outside_the_first_sample():
    a, b = operands(600, 600, 64, F16)
    a[311] *= F16(2**-17)
    b = flushed(b)
    a[:311], a[312:] = flushed(a[:311]), flushed(a[312:])
    assert cause_of(a, b, product(flushed(a), b)).name == "flushed subnormals"
    assert cause_of(a, b, product(a, b)).name == "plain f32"


def test_flushed_results():
    a, b = (x * F32(1e-20) for x in operands())
    assert cause_of(a, b, flushed(product(a, b))).name == "flushed subnormals"


def test_the_epilogue_may_round_early_or_saturate():
    a, b = operands(dtype=BF16)
    bias = b[0]
    early = product(a, b).astype(BF16) + bias
    assert cause_of(a, b, early, bias=bias).name == "plain f32; rounded before the epilogue"
    saturated = np.clip(product(a, b) * 32, -448, 448).astype(E4M3)
    assert cause_of(a, b, saturated, alpha=32).policy == "saturate=on"


def test_the_whole_operation():
    a, b = operands(k=256, dtype=E4M3)
    c, scale_a = operands(40, 2, 50)[0], abs(operands(40, 2, 2)[0])
    operation = {"c": c, "beta": -2, "alpha": 0.5, "bias": c[0], "activation": "relu"}
    operation |= {"scale_a": scale_a, "scale_b": 3.0}
    d = np.maximum(1.5 * product(a * scale_a.repeat(128, 1), b) - 2 * c + c[0], 0)
    assert cause_of(a, b, d, **operation).name == "plain f32"
    assert fault_in(a, b, d, **operation | {"activation": None}).wrong_count > d.size / 3


CARDS = ["generic", "x86-avx2", "x86-amx", "arm-bf16", "sm_70", "sm_80", "sm_89", "sm_90"]
CARDS += ["gfx908", "gfx90a", "gfx942", "gfx1100", "gfx1201"]
PLANS = [
    (F32, "f32", ""),
    (F32, "f32", "tf32_matmuls=on"),
    (F32, "f32", "f32_split=on"),
    (F16, "f32", ""),
    (F16, "f16", "fp16_arithmetic=narrow"),
    (BF16, "f32", ""),
    (BF16, "bf16", "bf16_arithmetic=narrow"),
    (E4M3, "f32", ""),
    (E4M3, "f32", "fp8_arithmetic=narrow"),
    (np.int8, "i32", ""),
]


@pytest.mark.parametrize(("dtype", "result", "policy"), PLANS)
def test_every_card_is_recognised_and_within_the_tolerance(dtype, result, policy):
    a, b = operands(24, 40, 300, dtype)
    exact = a.astype(F64) @ b.astype(F64)
    for target in CARDS:
        d = tilemma.simulate(a, b, target=target, out_dtype=result, policy=policy)
        found = tilemma.diagnose(a, b, d, policy=policy)
        assert any(target in cause.targets for cause in found.causes), f"{target}: {found}"
        first = found.causes[0]
        again = {"target": first.targets[0], "policy": first.policy, "out_dtype": result}
        np.testing.assert_array_equal(tilemma.simulate(a, b, **again), d)
        np.testing.assert_allclose(d.astype(F64), exact, found.rtol, found.atol)


@pytest.mark.parametrize(("side", "result"), [(40, "f32"), (600, "bf16")])
def test_scales_that_were_multiplied_first(side, result):
    """Few elements of a bf16 D show it, and none in the first sample."""
    a, b = operands(side, side, 256, E4M3)
    scales = {"scale_a": F32(0.37), "scale_b": F32(1.3)}
    d = tilemma.simulate(a, b, target="sm_90", alpha=float(F32(0.37) * F32(1.3)), out_dtype=result)
    cause = cause_of(a, b, d, **scales)
    assert (cause.name, cause.targets) == ("promoted fp8", ["sm_90"])
    assert "scales multiplied by each other" in cause.variation
    assert not cause_of(a, b, tilemma.simulate(a, b, target="sm_90", **scales), **scales).variation


def test_tf32_in_another_order_is_not_taken_for_f16():
    a, b = operands(64, 64, 1001)
    d = tilemma.simulate(
        a[:, ::-1].astype(F16), b[::-1].astype(F16), target="sm_90", out_dtype="f32"
    )
    found = tilemma.diagnose(a, b, d)
    assert [cause.name for cause in found.causes] == ["tf32, rounded", "operands narrowed to f16"]


def test_cards_are_told_apart():
    a, b = operands(dtype=F16)
    for target, other in [("sm_80", "sm_90"), ("gfx942", "sm_80"), ("gfx1100", "gfx1201")]:
        targets = cause_of(a, b, tilemma.simulate(a, b, target=target, out_dtype="f32")).targets
        assert target in targets
        assert other not in targets


# ---- The tolerance ----


def test_the_tolerance_follows_the_policy_and_not_d():
    a, b = operands()
    strict = tilemma.diagnose(a, b, a @ b)
    loose = tilemma.diagnose(a, b, a @ b, policy="tf32_matmuls=on")
    assert strict.largest_error < strict.atol < loose.atol / 20
    assert not np.allclose(a[:, :-1] @ b[:-1], a @ b, loose.rtol, loose.atol)
    assert tilemma.diagnose(a, b, a @ b, policy="tf32_matmuls=on", target="generic").atol < 0.01
    for d in (np.zeros_like(a @ b), product(cut(a, 13), cut(b, 13))):
        assert tilemma.diagnose(a, b, d).atol == strict.atol


@pytest.mark.parametrize("kind", ["mxfp4", "mxfp6", "mxfp8"])
@pytest.mark.parametrize("size", [2.0**-20, 1, 2.0**20])
def test_the_tolerance_of_scaled_operands_does_not_excuse_a_dropped_term(kind, size):
    x, w = operands(k=64)
    a, b = tilemma.quantize(x * F32(size), kind, operand="a"), tilemma.quantize(w, kind)
    found = tilemma.diagnose(a, b, tilemma.matmul(a, b))
    assert found.consistent
    assert found.atol < 0.02 * size


def test_integers_have_no_tolerance():
    a, b = operands(dtype=np.int8)
    d = a.astype(np.int32) @ b
    found = tilemma.diagnose(a, b, d)
    assert (found.consistent, found.atol, found.rtol) == (True, 0, 0)
    d[3, 4] += 1
    assert fault_in(a, b, d).wrong == [(3, 4)]


# ---- Faults ----

TYPES = [(F32, F32), (F16, F16), (BF16, BF16), (E4M3, F32)]


@pytest.mark.parametrize(("dtype", "result"), TYPES)
@pytest.mark.parametrize("k", [64, 2048])
def test_one_wrong_element_and_a_dropped_last_k(dtype, result, k):
    a, b = operands(k=k, dtype=dtype)
    d = product(a, b)
    place = np.unravel_index(abs(d).argmax(), d.shape)
    d[place] *= 1.001 if result is F32 else 1.02
    found = fault_in(a, b, d.astype(result))
    assert (found.wrong, found.hints) == ([place], [])
    assert found.where == "at row {}, column {}".format(*place)
    (hint,) = fault_in(a, b, product(a[:, :-1], b[:-1]).astype(result)).hints
    assert f"dropped K tail: the sums stop at k = {k - 1}," in hint


@pytest.mark.parametrize(
    ("dtype", "policy", "error"),
    [(F32, "tf32_matmuls=on", 0.01), (F16, "fp16_arithmetic=narrow", 0.2), (E4M3, "", 0.05)],
)
def test_one_wrong_element_among_rough_ones(dtype, policy, error):
    a, b = operands(dtype=dtype)
    d = tilemma.simulate(a, b, target="sm_90", policy=policy)
    d[7, 8] += error
    assert fault_in(a, b, d).wrong == [(7, 8)]


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_a_narrow_accumulator_does_not_excuse_a_dropped_term(dtype):
    a, b = operands(64, 64, 1024, dtype)
    assert "last 1 of 1024" in fault_in(a, b, summed_in(dtype, a[:, :-1], b[:-1], 16)).hints[0]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda a, b: product(a.T, b), "A was read with its rows as columns"),
        (lambda a, b: product(a, b.reshape(48, 70).T), "B was read with its rows as columns"),
        (lambda a, b: product(a, b).T.reshape(70, 48), "D was written with its rows as columns"),
        (lambda a, b: product(a[:, :64], b[:64]), "lack the last 6 of 70"),
        (lambda a, b: product(a, b) * 1.02, "are 1.02"),
        (lambda a, b: cut(product(a, b), 16), "truncating store"),
        (lambda a, b: product(a, b) * 0, "never written"),
    ],
)
def test_classic_faults_get_their_hint(fault, words):
    a, b = operands(70, 48, 70, BF16)
    (hint,) = fault_in(a, b, fault(a, b).astype(BF16)).hints
    assert words in hint


@pytest.mark.parametrize(
    ("stored", "read", "words"),
    [(FNUZ, E4M3, "FNUZ read as OCP"), (E4M3, FNUZ, "OCP read as FNUZ")],
)
def test_the_wrong_fp8_dialect(stored, read, words):
    a, b = operands(dtype=stored)
    (hint,) = fault_in(a, b, product(a.view(read), b.view(read))).hints
    assert hint.startswith(f"{words}: A and B")


def test_a_missing_bias():
    a, b = operands()
    assert fault_in(a, b, a @ b, bias=b[0]).hints == ["bias was left out"]


def test_the_other_gelu():
    a, b = operands(k=8)
    x = a @ b
    d = x / 2 * (1 + np.tanh(F32(np.sqrt(2 / np.pi)) * (x + F32(0.044715) * x**3)))
    assert "by tanh" in fault_in(a, b, d, activation="gelu").hints[0]
    assert fault_in(a, b, x, activation="gelu").hints == ["the activation was left out"]
    by_erf = tilemma.matmul(a, b, activation="gelu")
    assert "by erf, and not" in fault_in(a, b, by_erf, activation="gelu_tanh").hints[0]
    assert fault_in(a, b, np.maximum(x, 0), activation="relu2").hints == ["relu was not squared"]
    assert fault_in(a, b, x, activation="relu2").hints == ["the activation was left out"]


@pytest.mark.parametrize("noise", [0.3, 30])
def test_noise_in_one_tile_is_no_accumulator(noise):
    a, b = operands(64, 64, 1024, BF16)
    d = product(a, b)
    d[:32, 32:] += noise * operands(32, 1, 32)[0]
    found = fault_in(a, b, d.astype(BF16))
    assert (found.where, found.hints) == ("in the tile of rows 0 to 31 by columns 32 to 63", [])


@pytest.mark.parametrize(
    ("places", "where"),
    [
        ([np.s_[:, 96:]], "in rows 96 to 99"),
        ([np.s_[:, :, 5]], "in column 5"),
        ([np.s_[:, 96:], np.s_[:, :, 64:]], "in rows 96 to 99, and in columns 64 to 69"),
        ([np.s_[1]], "throughout, in batch 1"),
        ([np.s_[1, 2, 3]], "at batch 1, row 2, column 3"),
        (
            [np.s_[0, :16, :16], np.s_[0, 64:80, 32:48]],
            "in 2 tiles of 16x16, the first at row 0, column 0, in batch 0",
        ),
    ],
)
def test_wrong_elements_are_located(places, where):
    a, b = operands(200, 70, 30)
    a = a.reshape(2, 100, 30)
    d = a @ b
    for place in places:
        d[place] = np.nan
    found = fault_in(a, b, d)
    assert found.where == where
    assert found.wrong == [tuple(index) for index in np.argwhere(np.isnan(d))]


def test_a_large_product_is_sampled_for_its_bits_but_judged_everywhere():
    a, b = operands(1024, 1024, 640, BF16)
    d = tilemma.simulate(a, b, target="sm_90", out_dtype="f32")
    found = tilemma.diagnose(a, b, d)
    assert "sm_90" in found.causes[0].targets
    assert found.replayed < found.elements == d.size
    assert "a sample" in str(found)
    d[777, 333] += 0.1
    assert fault_in(a, b, d).wrong == [(777, 333)]


# ---- Arguments ----


def test_vectors_empty_results_and_odd_arrays():
    a, b = operands()
    assert cause_of(a[0], b[:, 0], a[0] @ b[:, 0]).name == "plain f32"
    assert fault_in(a[0], b[:, 0], F32(1000)).wrong == [()]
    assert tilemma.diagnose(a[:0], b, a[:0] @ b).consistent
    assert cause_of(a[:, :0], b[:0], np.zeros((40, 50), F32)).exact
    d = np.asfortranarray(a @ b).astype(">f4")
    d.flags.writeable = False
    assert cause_of(a, b, d).name == "plain f32"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"d": np.zeros((50, 40), F32)}, "must have the result's"),
        ({"beta": 1}, "c is needed"),
        ({"target": "sm_95"}, "unknown target"),
        ({"policy": "require_matrix_unit=on", "target": "generic"}, "require_matrix_unit"),
    ],
)
def test_bad_arguments_name_their_cause(change, words):
    a, b = operands()
    with pytest.raises(tilemma.Error, match=words):
        tilemma.diagnose(**{"a": a, "b": b, "d": a @ b} | change)
