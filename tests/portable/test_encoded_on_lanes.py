"""Encoded weights through the GPUs' decoder and the portable kernel, lane by lane on the host."""

import re
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import tilemma
from checkpoints import LAYERS

# Between them, these have every field that a record can have.
NAMES = ["gptq-shuffled", "gptq-8", "modelopt", "Q4_0", "Q5_K", "Q6_K", "MXFP4"]


def run_on_lanes(machine, target, a, b, policy):
    """Returns D, from the emitted source and its launch description."""
    d = np.full((*a.shape[:-1], b.shape[-1]), np.nan, np.float32)
    kernel = tilemma.emit(a, b, out=d, target=target, policy=policy)
    arrays = {"A": a, "B": b.elements, "D": d, "scale_b": b.scales}
    addresses = {
        role: SimpleNamespace(address=x.ctypes.data) for role, x in arrays.items() if x is not None
    }
    plan = SimpleNamespace(
        source=kernel.source,
        launch=kernel.launch,
        constant=lambda name: int(re.search(rf" int {name} = (\d+);", kernel.source)[1]),
    )
    assert plan.launch["kernels"][0]["entry"] == "tilemma_decode"
    product = SimpleNamespace(target=target, arrays=addresses, alpha=1, beta=0)
    assert machine.run(product, plan) is None
    return d


@pytest.mark.full
@pytest.mark.parametrize("target", ["sm_80", "gfx942", "metal"])
@pytest.mark.parametrize("name", NAMES)
def test_every_weight_is_decoded(machine, target, name):
    """Each row of A picks a row of B, so D shows the weights that the instruction read."""
    layers = [LAYERS[name](k=256, n=24, seed=seed) for seed in range(2)]
    format, tensors, config, _ = layers[0]
    stacked = {key: np.stack([x[1][key] for x in layers]) for key in tensors}
    b = tilemma.import_weights(format, stacked, **config)
    rows = np.arange(0, 256, 3)
    a = np.stack([np.eye(256, dtype=ml_dtypes.bfloat16)[rows]] * 2)
    weights = np.stack([x[3][rows] for x in layers])
    policy = "weight_arithmetic=wide" if NAMES.index(name) % 2 else ""
    roundings = tilemma.explain(a, b, target=target, policy=policy).roundings
    if any("rounds once to bf16" in line for line in roundings):
        weights = weights.astype(ml_dtypes.bfloat16).astype(np.float32)
    np.testing.assert_array_equal(run_on_lanes(machine, target, a, b, policy), weights)
