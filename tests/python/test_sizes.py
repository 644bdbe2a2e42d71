"""Operands past 2^31 elements, and memory that does not grow with the problem."""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import tilemma
from numpy.lib.stride_tricks import sliding_window_view

ROWS, DEPTH = 2**15 + 3, 2**16


@pytest.mark.parametrize("m", [1, pytest.param(40, marks=pytest.mark.full)])
@pytest.mark.parametrize("turned", [False, True])
def test_an_operand_past_2_to_the_31_elements(device, m, turned):
    arrays, options = np, {}
    if device != "cpu":
        arrays, options = pytest.importorskip("torch"), {"device": device}
    shape = (DEPTH, ROWS) if turned else (ROWS, DEPTH)
    stored = arrays.zeros(
        shape, dtype=arrays.int8, **options
    )  # pages that are only read cost nothing
    b = stored if turned else stored.T
    b[0, 0], b[-1, 1], b[5, -1], b[-1, -1] = 1, 2, 3, 4
    found = tilemma.matmul(arrays.ones((m, DEPTH), dtype=arrays.int8, **options), b)
    assert found.tolist() == [[1, 2] + [0] * (ROWS - 3) + [7]] * m


@pytest.mark.parametrize("weights", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_more_tiles_than_a_launch_can_count_are_refused(weights):
    """Narrow weights take the few-rows kernel."""
    a = sliding_window_view(np.zeros(2**16 + 1023, ml_dtypes.bfloat16), 1024)[:, None, None, :]
    b = sliding_window_view(np.zeros(2**16 + 1023, weights), 1024)[None, :, :, None]
    with pytest.raises(tilemma.Error, match="a product has at most 2147418112 tiles"):
        tilemma.explain(a, b, target="sm_90")


PEAK = """
import resource, sys
import numpy as np
import tilemma

m, n, k = map(int, sys.argv[1:])
a, b, d = (np.ones(shape, np.float32) for shape in [(m, k), (k, n), (m, n)])
tilemma.set_num_threads(2)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
tilemma.matmul(a, b, out=d)
assert d[-1, -1] == k
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""


@pytest.mark.full
@pytest.mark.parametrize("shape", [(40960, 1024, 1024), (1024, 40960, 1024), (1024, 1024, 40960)])
def test_a_long_side_takes_no_more_than_two_threads_workspace(build, shape):
    """A copy of either large array would take 160 MiB."""
    grown = subprocess.run(
        [sys.executable, "-c", PEAK, *map(str, shape)],
        env={**os.environ, "PYTHONPATH": str(build / "python")},
        check=True,
        capture_output=True,
    ).stdout
    assert int(grown) <= 2 * 32 * 1024  # KiB
