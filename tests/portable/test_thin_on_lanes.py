"""Hopper's kernels for few rows and tiny batches, lane by lane on the host, against simulate."""

import ctypes
import os

import pytest


@pytest.mark.full
@pytest.mark.parametrize("target", ["sm_90"])
def test_the_cards_trials(machine, build, target):
    """THIN_TRIALS asks for more than one round of them."""
    trials = ctypes.CDLL(str(build / "tests" / "libhopper_on_lanes.so"))
    hook = ctypes.c_void_p.in_dll(machine.library, "model")
    hook.value = ctypes.cast(trials.sum_by_model, ctypes.c_void_p).value
    try:
        count = int(os.environ.get("THIN_TRIALS", "28"))
        assert trials.count_faults_on_lanes(machine.launcher(target), count) == 0
    finally:
        hook.value = None
