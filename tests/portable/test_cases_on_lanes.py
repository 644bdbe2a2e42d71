"""The reported faults, in emitted kernels that run lane by lane on the host."""

from types import SimpleNamespace

import numpy as np
import pytest
from products import LIBRARY, TYPES, Product, RefusedError, type_number
from reported import Cases

pytestmark = pytest.mark.full


def described(x):
    """A NumPy array, in the place of a product's own."""
    name = next(name for name, dtype in TYPES.items() if dtype == x.dtype and name != "tf32")
    strides = [each // x.itemsize for each in x.strides]
    address = x.ctypes.data
    return SimpleNamespace(name=name, strides=strides, address=address, aligned=address % 16 == 0)


def result_type(a, b):
    types = (type_number(described(x).name) for x in (a, b))
    return LIBRARY.tlm_type_name(LIBRARY.tlm_result_type(*types)).decode()


class TestOnLanes(Cases):
    WIDTH, BATCHES = 8, (1, 17, 33, 257)

    @pytest.fixture(params=["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "metal"])
    def target(self, request):
        return request.param

    @pytest.fixture
    def multiply(self, machine, target):
        def on_lanes(a, b, out=None, out_dtype=None, beta=0, policy=""):
            if out is None:
                out = np.full((len(a), b.shape[1]), 77, TYPES[out_dtype or result_type(a, b)])
            product = Product(target, "f32,f32,f32", (*out.shape, len(b)), policy, beta=beta)
            product.arrays = {"A": described(a), "B": described(b), "D": described(out)}
            if beta:
                product.arrays["C"] = product.arrays["D"]
            product.alpha = int(len(b) > 0)
            if target == "metal" and "keep_subnormals" in policy:
                with pytest.raises(RefusedError, match="keep_subnormals is on"):
                    product.plan()
                pytest.skip("Metal refuses keep_subnormals")
            assert machine.run(product, product.plan()) is None
            return out

        return on_lanes
