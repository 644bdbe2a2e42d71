"""Long promotion, parts of K and the activations' limits, in emitted kernels on the host."""

import numpy as np
import pytest
from machine import fill
from products import Product, call
from test_lanes import DIALECTS, assert_right

INVARIANT = "batch_invariant=on"


def result_of(machine, product, a, b):
    for role, value in zip("ABD", (a, b, None), strict=True):
        array = product.arrays[role]
        array.fill(None if value is None else np.full(array.shape, value))
    assert machine.run(product, product.plan()) is None
    d = product.arrays["D"]
    return d.view(d.bytes)


@pytest.mark.parametrize("target", [*DIALECTS, "gfx1201"])
def test_long_promotion(machine, target):
    products = [
        Product(target, "f32,f32,f32", (9, 20, 4096), INVARIANT),
        Product(target, "f16,f16,f32", (9, 20, 4200), INVARIANT),
    ]
    assert [each.plan().constant("LONG_PROMOTION") for each in products] == [2048] * 2
    assert_right(machine, products)


@pytest.mark.full
@pytest.mark.parametrize("target", ["sm_80"])
@pytest.mark.parametrize("scale", [None, ("f32", 1, 48)])
def test_segments_inside_parts_equal_simulate(machine, target, scale):
    product = Product(target, "f32,f32,f32", (3, 5, 134_000), INVARIANT, scales=(None, scale))
    plan, d = product.plan(), product.arrays["D"]
    assert plan.constant("SPLITS")
    fill(product)
    poison = d.bytes.copy()
    call("tlm_simulate", None, plan.handle, product.arguments())
    expected, d.bytes[:] = d.bytes.copy(), poison
    assert machine.run(product, plan) is None
    np.testing.assert_array_equal(d.bytes, expected)


@pytest.mark.parametrize("target", DIALECTS)
@pytest.mark.parametrize(("d", "expected"), [("f64", 2_601_000_000), ("i32", -1_693_967_296)])
def test_integers_wrap_only_into_i32(machine, target, d, expected):
    product = Product(f"{target}:sms=1", f"u8,u8,{d}", (2, 3, 40_000))
    np.testing.assert_array_equal(result_of(machine, product, 255, 255), expected)


@pytest.mark.parametrize("target", DIALECTS)
@pytest.mark.parametrize(("d", "activation"), [("f32", 2), ("f32", 3), ("f64", 2), ("f64", 3)])
def test_gelu_and_silu_of_minus_infinity(machine, target, d, activation):
    product = Product(f"{target}:sms=1", f"f32,f32,{d}", (2, 3, 1), activation=activation)
    np.testing.assert_array_equal(result_of(machine, product, -np.inf, 1), 0)


@pytest.mark.parametrize("beta", [0, 1])
def test_only_a_kernel_with_c_takes_beta(beta):
    launch = Product("sm_90", "f16,f16,f16", beta=beta).plan().launch
    assert ("beta" in [each.get("source") for each in launch["arguments"]]) == bool(beta)
