"""sm_120's block-scaled mma.sync. Kernels run lane by lane on a NumPy statement of the published
model, which shares nothing with `simulate`, and must give its bits."""

import ctypes
from ctypes import POINTER, byref, c_double, c_int32, c_void_p

import ml_dtypes
import numpy as np
import pytest
from products import COLUMNS, ODD_ROWS, ROWS, TYPES, Product, Report, call

MX, NV = ("e8m0", 1, 32), ("e4m3", 1, 16)
CASES = [
    ("e4m3,e5m2", (None, None), "mxf8f6f4"),
    ("e2m1x2,e2m1x2", (NV, NV), "4X"),
    ("e4m3,e2m1x2", (MX, MX), "mxf8f6f4"),
    ("e2m1x2,e2m1x2", (MX, MX), "2X"),
    ("e3m2,e2m3", (MX, ("e8m0", 2, 64)), "mxf8f6f4"),
    ("e4m3,e4m3", (("f32", 1, 128), ("f32", 128, 128)), "mxf8f6f4"),
    ("e5m2,e2m1", (("bf16", 1, 64), MX), "mxf8f6f4"),
    ("e2m1,e2m1x2", (None, ("e4m3", 3, 48)), "4X"),
    ("e2m1x2,e2m1", (NV, ("e8m0", 1, 64)), "4X"),
    ("e2m1x2,e2m1x2", (None, None), "2X"),
]


def exponent(x, lowest):
    return np.maximum(np.frexp(x)[1] - 1, lowest)


def published_step(name, a, b, scale_a, scale_b, c):
    """a is 16 x k and b is 8 x k. Both include their scales."""
    products = a[:, None] * b
    lowest = -6 if name.endswith("ue4m3") else -127
    exponents = exponent(scale_a, lowest)[:, None] + exponent(scale_b, lowest)
    if "k64" in name:
        kept, floor, terms = 35, -139, products.reshape(16, 8, 4, 16).sum(3)
    else:
        kept, floor, terms = 25, -133, products
        of_a, of_b = (ml_dtypes.finfo(TYPES[each]).minexp for each in name.split(".")[-4:-2])
        exponents += exponent(a / scale_a, of_a)[:, None] + exponent(b / scale_b, of_b)
    top = np.where(products != 0, exponents, floor).max(2, initial=floor)
    unit = 2.0 ** (np.maximum(top, np.where(c != 0, exponent(c, -126), floor)) - kept)
    total = (np.trunc(terms / unit[..., None]).sum(2) + np.trunc(c / unit)) * unit
    last_place = 2.0 ** (exponent(total, -126) - 23)
    return np.trunc(total / last_place) * last_place + 0.0


def run_on_the_model(machine, product, plan):
    scales = np.ctypeslib.as_array((c_double * 2048 * 2).in_dll(machine.library, "scales"))

    @ctypes.CFUNCTYPE(None, POINTER(c_int32), *[POINTER(c_double)] * 3)
    def model(table, x, y, sums):
        k, view = table[4], np.ctypeslib.as_array
        of_a, of_b = scales[0, : 16 * k].reshape(16, k), scales[1, : 8 * k].reshape(k, 8).T
        c = view(sums, (16, 8))
        c[:] = published_step(machine.issued, view(x, (16, k)), view(y, (k, 8)).T, of_a, of_b, c)

    hook = c_void_p.in_dll(machine.library, "model")
    hook.value = ctypes.cast(model, c_void_p).value
    try:
        assert machine.run(product, plan) is None
    finally:
        hook.value = None
    assert machine.issued is not None


def fill_widely(product, centre):
    """With subnormals and many zeros. e4m3 scales have either sign, and may be zero."""
    random = np.random.default_rng(0)
    for role, array in product.arrays.items():
        if role == "D":
            array.fill()
        elif array.name == "e8m0":
            array.fill(2.0 ** (random.integers(-12, 13, array.shape) + centre))
        elif array.name in ["f32", "bf16"]:
            array.fill(random.standard_normal(array.shape))
        else:
            dtype = TYPES[array.name]
            codes = random.integers(0, 2 ** ml_dtypes.finfo(dtype).bits, array.shape, np.uint8)
            values = np.nan_to_num(codes.view(dtype).astype(float), posinf=0, neginf=0)
            array.fill(values * (random.random(array.shape) < (0.6 if role in "AB" else 0.95)))


@pytest.mark.parametrize("target", ["sm_120"])
@pytest.mark.parametrize(
    "index", [pytest.param(i, marks=[pytest.mark.full] * (i > 1)) for i in range(len(CASES))]
)
def test_the_kernel_has_the_bits_of_simulate(machine, target, index):
    types, scales, form = CASES[index]
    ways = [(ROWS, COLUMNS, ROWS), (COLUMNS, ROWS, COLUMNS), (ODD_ROWS, ROWS, ROWS)]
    for centre, layouts in [(0, ways[0]), (-75, ways[1 + index % 2])]:
        product = Product(f"{target}:sms=1", f"{types},f32", (35, 21, 1100), "", layouts, scales)
        plan, d, report = product.plan(), product.arrays["D"], Report()
        assert form in plan.instruction
        fill_widely(product, centre)
        poison = d.bytes.copy()
        call("tlm_simulate", None, plan.handle, product.arguments())
        expected, d.bytes[:] = d.bytes.copy(), poison
        run_on_the_model(machine, product, plan)
        assert np.count_nonzero(d.view(expected)) > 100
        np.testing.assert_array_equal(d.bytes, expected)
        call("tlm_check", None, plan.handle, product.arguments(), ctypes.c_int64(0), byref(report))
        assert (report._1, report._2) == (35 * 21, 0)


def test_the_bound_allows_for_a_subnormal_under_a_large_scale():
    """The product 2^-32 x 2^40 counts as 2^12, so the cut at 2^-13 drops the sum so far."""
    product = Product("sm_120", "e5m2,e5m2,f32", (1, 1, 64), scales=(MX, None))
    a, b = np.zeros((2, 64))
    a[0], b[0], a[32], b[32] = 1, 1.75, 2.0**-16, 2.0**-16
    for role, values in {"A": a[None], "B": b[:, None], "D": None}.items():
        product.arrays[role].fill(values)
    product.arrays["scale_a"].fill(np.array([[2.0**-14, 2.0**40]]))
    plan, d, report = product.plan(), product.arrays["D"], Report()
    call("tlm_simulate", None, plan.handle, product.arguments())
    assert d.view(d.bytes) == 2**8
    call("tlm_check", None, plan.handle, product.arguments(), ctypes.c_int64(0), byref(report))
    assert (report._1, report._2) == (1, 0)
