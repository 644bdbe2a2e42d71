"""Kernels of one wave and their results, checked on the host, on a card and by compilers."""

from dataclasses import dataclass

import numpy as np
import pytest
from lanes import CUDA, HIP, Lanes
from toolchains import amd_assembly, run_on_gpu, sass


@dataclass
class Trial:
    label: str
    reports: list
    body: str
    arrays: list
    expected: np.ndarray

    def source(self, name):
        """The first 16 KiB of shared memory are the scratch, which ends at a guard byte."""
        preludes = "".join(report["prelude"] for report in self.reports)
        needed = max(report["scratch_bytes"] for report in self.reports)
        assert needed <= 16384
        return f"""{preludes}
        extern "C" KERNEL void {name}(char *a, char *b, char *d) {{
            SHARED;
            const int lane = THREAD;
            char *scratch = shared + 16384 - {needed};
            (void)scratch;
            if (lane == 0)
                shared[16384] = 77;
            SYNC;
            {self.body}
            SYNC;
            if (shared[16384] != 77)
                d[3] = 77;
        }}\n"""

    def is_right(self, d):
        return np.array_equal(d.astype(float), self.expected.astype(float), equal_nan=True)


def dialect_options(target):
    name, _, dialect = target.partition("/")
    return ["--target", name, "--dialect", dialect or "native"]


def targets(quick, full):
    return [*quick.split(), *(pytest.param(name, marks=pytest.mark.full) for name in full.split())]


def joined(trials):
    return [trial.source(f"k{index}") for index, trial in enumerate(trials)]


def wrong_on_the_host(trials, target, request):
    needs_table = target.startswith("gfx") and "/" not in target
    data = request.getfixturevalue("reference_data") if needs_table else None
    folder = request.getfixturevalue("tmp_path")
    lanes, wrong = Lanes(target.split("/")[0], joined(trials), folder, data), []
    for index, trial in enumerate(trials):
        issued = lanes.launch(f"k{index}", 1, trial.reports[0]["wave"], trial.arrays)
        if target != "metal" and "/" not in target:
            assert issued == issues_of(trial), trial.label
        if not trial.is_right(trial.arrays[2]):
            wrong.append(trial.label)
    return wrong


def issues_of(trial):
    return [report["instruction"] for report in trial.reports for _ in range(report["mma_count"])]


def assert_they_compile(trials, target, folder):
    """To the instructions that they name."""
    if target.startswith("sm_"):
        assert "MMA" in sass(
            CUDA + "".join(joined(trials)), target + "a" * (target == "sm_120"), folder
        )
        return
    for wave in {trial.reports[0]["wave"] for trial in trials}:
        some = [trial for trial in trials if trial.reports[0]["wave"] == wave]
        assembly = amd_assembly(
            HIP + "".join(joined(some)), target, *["-mwavefrontsize64"] * (wave == 64)
        )
        for index, trial in enumerate(some):
            body = assembly.split(f"\nk{index}:")[1].split(".Lfunc_end")[0]
            assert all(name in body for name in issues_of(trial)), trial.label


def card_for(command, target):
    """A card also runs the instructions of earlier ones."""
    devices = command.json("targets")["devices"]
    cards = [found["target"].split(":")[0] for found in devices if found["name"].startswith("cuda")]
    if not cards or int(cards[0][3:]) < int(target[3:]):
        pytest.skip("needs a GPU")
    return cards[0]


def wrong_on_a_card(trials, card):
    for trial in trials:
        run_on_gpu(CUDA + trial.source("kernel"), card, 32, trial.arrays)
    return [trial.label for trial in trials if not trial.is_right(trial.arrays[2])]
