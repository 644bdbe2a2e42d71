"""Results recorded on a Hopper card and an AMX CPU (tests/recorded), replayed without either."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import tilemma
from recorded import cases

RESULTS = np.load(Path(cases.__file__).with_name("hopper.npz"))


def codes(values):
    return values.view(f"u{values.itemsize}")


@pytest.mark.parametrize("name", cases.INSTRUCTIONS)
def test_an_instruction_equals_its_model(name):
    a, b, c = cases.instruction(name)
    rows, columns = np.broadcast_arrays(a[:, None], b[None, :])
    d = tilemma.simulate_dot(rows, columns, c, target=cases.INSTRUCTIONS[name][0], instruction=name)
    expected = RESULTS[name]
    if not name.startswith("mma"):  # the CPUs' models leave a NaN's payload to the host
        expected = np.where(np.isnan(d) & np.isnan(expected.view(d.dtype)), codes(d), expected)
    np.testing.assert_array_equal(codes(d), expected)


@pytest.mark.parametrize("name", [name for name in cases.PRODUCTS if name != "split"])
def test_a_product_equals_simulate(name):
    d = tilemma.simulate(target="sm_90", **cases.product(name))
    np.testing.assert_array_equal(codes(d), RESULTS[f"product {name}"])


def one_chain(a, b):
    rows, columns = np.repeat(a, b.shape[1], 0), np.tile(b.T, (len(a), 1))
    sums = tilemma.simulate_dot(rows, columns, np.zeros(len(rows), np.float32), target="sm_90")
    return sums.reshape(len(a), -1)


def test_diagnose_knows_one_chain_where_the_plan_has_parts():
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(np.float16) for shape in [(8, 4096), (4096, 8)])
    assert "split into parts" in str(tilemma.explain(a, b, out_dtype="f32", target="sm_90"))
    cause = tilemma.diagnose(a, b, one_chain(a, b)).causes[0]
    assert (cause.name, cause.variation) == ("plain f32", "K summed in one chain")
    assert "sm_90" in cause.targets


def summed_in_parts(a, b, part):
    total = np.zeros((len(a), b.shape[1]), np.float32)
    for k in range(0, len(b), part):
        with np.errstate(all="ignore"):
            total += one_chain(a[:, k : k + part], b[k : k + part])
    return total


def test_a_split_product_is_the_sum_of_its_parts_on_the_card_and_in_simulate():
    """The planner may choose other parts than it did for the recording."""
    keywords = cases.product("split")
    a, b = keywords["a"], keywords["b"]
    recorded = json.loads(str(RESULTS["about"]))["part"]
    np.testing.assert_array_equal(
        summed_in_parts(a, b, recorded), RESULTS["product split"].view(np.float32)
    )
    plan = tilemma.explain(target="sm_90", **keywords)
    planned = int(re.search(r"split into parts of (\d+)", str(plan))[1])
    np.testing.assert_array_equal(
        summed_in_parts(a, b, planned), tilemma.simulate(target="sm_90", **keywords)
    )


@pytest.mark.parametrize(
    ("name", "cause", "policy"),
    [
        ("f32", "plain f32", ""),
        ("tf32", "tf32, rounded", "tf32_matmuls=on"),
        ("f16", "plain f32", ""),
        ("f16 in f16", "narrow accumulator, f16", "fp16_arithmetic=narrow"),
        ("bf16", "plain f32", ""),
        ("long f16", "plain f32", ""),
        ("autocast", "operands narrowed to bf16; result rounded to bf16", "tf32_matmuls=on"),
        ("promoted fp8", "promoted fp8", ""),
        ("fast fp8", "fast fp8", "fp8_arithmetic=narrow"),
        ("promoted fp8 to bf16", "promoted fp8", ""),
        ("fast fp8 to bf16", "fast fp8", "fp8_arithmetic=narrow"),
    ],
)
def test_diagnose_names_what_pytorch_did(name, cause, policy):
    d = RESULTS[f"torch {name}"].view(cases.DTYPES[cases.TORCH[name][1]])
    scale_a, scale_b = cases.TORCH_SCALES if name.endswith("to bf16") else (None, None)
    found = tilemma.diagnose(*cases.torch_operands(name), d, scale_a=scale_a, scale_b=scale_b)
    assert found.consistent
    assert (found.causes[0].name, found.causes[0].policy) == (cause, policy)
    assert ("sm_90" in found.causes[0].targets) == (name != "f32")
