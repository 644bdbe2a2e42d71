"""examples/launch_emitted.py launches a kernel from its JSON exactly as the library does."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, ROOT
from stand_ins import bare_environment, put_nvrtc, put_recording_driver
from toolchains import cubin, run
from trials import card_for

EXAMPLE = ROOT / "examples" / "launch_emitted.py"
FOLDERS = [EXAMPLE.parent, *(ROOT / "tests" / name for name in ["", "portable", "tiles"])]
CLUSTER, PROGRAMMATIC = "attribute 4 is 02", "attribute 6 is 01"


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    put_recording_driver(folder / "driver")
    put_nvrtc(folder / "compiler", "13.0")
    return folder


@pytest.mark.parametrize(
    ("case", "family", "entries", "sign"),
    [
        ("plain", "hopper", "matmul", PROGRAMMATIC),
        ("converted", "hopper", "convert matmul", PROGRAMMATIC),
        ("split", "hopper", "matmul finish", PROGRAMMATIC),
        ("clustered", "hopper", "matmul", CLUSTER),
        ("gathered", "hopper", "matmul", "attribute 4 is 0"),
        ("few rows", "few-rows", "matmul", PROGRAMMATIC),
        ("tf32", "hopper", "matmul", PROGRAMMATIC),
        ("transposed", "hopper", "matmul", PROGRAMMATIC),
        ("scaled", "hopper", "matmul", PROGRAMMATIC),
        ("portable", "portable", "matmul", PROGRAMMATIC),
        ("alpha of 0", "hopper", "finish", PROGRAMMATIC),
        ("K of 0", "", "finish", ""),
        ("empty", "", "", ""),
        ("batches", "hopper", "matmul " * 6, PROGRAMMATIC),
    ],
)
def test_the_driver_is_given_the_same_bytes(stand_ins, case, family, entries, sign):
    environment = bare_environment(
        stand_ins,
        LD_LIBRARY_PATH=f"{stand_ins / 'driver'}:{stand_ins / 'compiler'}",
        PYTHONPATH=os.pathsep.join(map(str, FOLDERS)),
        TILEMMA_BUILD=BUILD,
    )
    record = run(sys.executable, Path(__file__).with_name("launch_twice.py"), case, env=environment)
    head, library, example = re.split(r"by the \w+\n", record)
    assert f"family {family}" in head
    assert re.findall(r"launch tilemma_(\w+)", library) == entries.split()
    assert sign in library
    if case in ("K of 0", "empty"):  # the library also prepares the product that it never launches
        library = re.sub(r"\Aset .*\n", "", library)
    assert example.splitlines() == library.splitlines()


def emit(command, folder, target, shape, types, *options):
    path = folder / "layer.json"
    options = ["--shape", shape, "--types", types, "--name", "layer", "--json", *options]
    path.write_text(command("emit", "--target", target, *options).stdout)
    return path


# Stands in for the card too: after the launches, NumPy multiplies what is in the driver's memory.
WITH_A_PRODUCT = """
import ctypes, sys, numpy as np, launch_emitted
launch = launch_emitted.Kernel.__call__
def multiply(self, pointers):
    launch(self, pointers)
    def view(role, kind, *shape):
        room = ctypes.c_char * (shape[0] * shape[1] * np.dtype(kind).itemsize)
        return np.ndarray(shape, kind, room.from_address(pointers[role]))
    view("D", "f4", 40, 48)[:] = view("A", "f2", 40, 56) @ view("B", "f2", 56, 48)
    view("D", "f4", 40, 48)[3, 5] += int(sys.argv[2])
launch_emitted.Kernel.__call__ = multiply
sys.exit(launch_emitted.main(sys.argv[1]))
"""


@pytest.mark.parametrize("fault", [0, 1])
def test_it_compiles_and_checks_every_element(command, stand_ins, tmp_path, fault):
    cubin("", "sm_90")  # skips without NVRTC
    path = emit(command, tmp_path, "h100", "40x48x56", "f16,f16,f32")
    libraries = f"{stand_ins / 'driver'}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    done = subprocess.run(
        [sys.executable, "-c", WITH_A_PRODUCT, path, str(fault)],
        env=os.environ | {"LD_LIBRARY_PATH": libraries, "PYTHONPATH": str(EXAMPLE.parent)},
        capture_output=True,
        text=True,
    )
    assert done.stdout.endswith(f"layer_matmul: {fault} of 1920 elements are wrong\n"), done.stderr
    assert done.returncode == fault


@pytest.mark.parametrize(
    ("shape", "types"),
    [
        ("512x1024x2048", "bf16,bf16,f32"),
        ("300x200x101", "f16,e4m3,f32"),
        ("64x64x16384", "f16,f16,f32"),
        ("4096x4096x4096", "bf16,bf16,bf16"),
        ("4x4096x4096", "bf16,i8,bf16"),
    ],
)
def test_on_a_cuda_card(command, tmp_path, shape, types):
    path = emit(command, tmp_path, card_for(command, "sm_90"), shape, types, "--trans-b")
    assert ": 0 of " in run(sys.executable, EXAMPLE, path)
