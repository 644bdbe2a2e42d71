"""f64 scales keep all their bits in a GPU's epilogue."""

import numpy as np
import pytest
from machine import fill
from products import Product, RefusedError


@pytest.mark.parametrize(
    ("target", "types"),
    [("sm_80", "f64,f64,f64"), ("gfx942", "i8,i8,f64"), ("metal", "i8,i8,i32")],
)
def test_the_epilogue_applies_them_in_f64(machine, target, types):
    product = Product(target, types, (20, 24, 40), scales=(("f32", 1, 40), ("f64", 1, 40)))
    plan, arrays = product.plan(), product.arrays
    fill(product, exact=True)
    arrays["scale_b"].fill(np.linspace(1e6 / 7, 1e6 / 3, 24)[None])
    assert not machine.run(product, plan, plan.source)
    expected = arrays["A"].values @ arrays["B"].values * arrays["scale_a"].values
    expected *= arrays["scale_b"].values
    found = arrays["D"].view(arrays["D"].bytes)
    assert np.array_equal(found, np.rint(expected) if types.endswith("i32") else expected)


@pytest.mark.parametrize(("types", "depth"), [("f32,f32,f32", 64), ("f64,f64,f64", 32)])
def test_they_are_refused_where_a_kernel_would_round_them(types, depth):
    with pytest.raises(RefusedError, match="scale_b is f64"):
        Product("sm_80", types, (8, 8, 64), scales=(None, ("f64", 1, depth))).plan()
