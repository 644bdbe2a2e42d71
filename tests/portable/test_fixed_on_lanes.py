"""fixed_point's emitted source, lane by lane on the host, on the trials of tests/support."""

import ctypes
import os

import pytest


@pytest.mark.full
@pytest.mark.parametrize("target", os.environ.get("FIXED_TARGETS", "metal:sms=1").split())
def test_the_pinned_hash(machine, build, target):
    """test_hip.py covers AMD. FIXED_TARGETS names others, and FIXED_TRIALS adds random trials."""
    trials = ctypes.CDLL(str(build / "tests" / "libfixed_on_lanes.so"))
    seeds = int(os.environ.get("FIXED_TRIALS", "0"))
    assert (
        trials.count_faults_on_lanes(
            target.encode(), machine.launcher(target), seeds * len(target), seeds
        )
        == 0
    )
