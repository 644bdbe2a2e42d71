"""The HIP device: against ROCm's own libraries without a card, and against a stand-in with one."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, ROOT
from machine import build_library
from tables import tables_for

HERE = Path(__file__).parent


@pytest.fixture
def rocm():
    folder = Path(os.environ.get("TILEMMA_ROCM", ROOT / "build" / "hip")) / "lib"
    if not list(folder.glob("libhiprtc.so.*")):
        pytest.skip("needs ROCm's libraries, which make test-full installs")
    return {**os.environ, "LD_LIBRARY_PATH": str(folder)}


@pytest.mark.full
def test_the_real_hiprtc_compiles_the_kernels(rocm):
    done = subprocess.run([BUILD / "test_gpu_hiprtc"], env=rocm, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.full
@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="needs a machine without an AMD GPU")
def test_no_card_is_a_clear_message(tilemma, rocm):
    bench = ("bench", "--shape", "8x8x8", "--types", "f32,f32,f32", "--device")
    assert (
        "hip needs an AMD GPU, and ROCm finds none"
        in tilemma(*bench, "hip", status=1, env=rocm).stderr
    )
    assert "hip needs an AMD GPU" in tilemma(*bench, "hip:3", status=1).stderr
    assert "Metal is source only" in tilemma(*bench, "metal", status=1).stderr


@pytest.fixture(scope="session")
def stand_in_library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hip")
    build_library("hip.cpp", folder / "libamdhip64.so.7", "-I", ROOT / "include", "-L", BUILD,
                  "-ltilemma", f"-Wl,-rpath,{BUILD}")  # fmt: skip
    for name in ["libhiprtc.so.6", "libhiprtc.so.7"]:
        (folder / name).symlink_to("libamdhip64.so.7")
    return folder


@pytest.fixture
def stand_in(stand_in_library, tmp_path, command, request, monkeypatch):
    """Sets the environment for a target, and gives a function that takes the log's new lines."""

    library = stand_in_library / "libamdhip64.so.7"

    def write_tables(target):
        data = request.getfixturevalue("reference_data")
        for each in command.json("instructions", "--target", target)["instructions"]:
            if each["blocks"] > 1 or "iu4" in each["name"]:
                continue
            wrapper = command.json(
                "instructions", "--target", target, "--instruction", each["name"]
            )
            builtin = re.search(r"__builtin_amdgcn_(\w+)", wrapper["source"])[1]
            count = 5 if "f8f6f4" in builtin else 2 if "iu8" in builtin else 1
            for first, second in np.ndindex(count, count):
                (tmp_path / f"{builtin}.{first}.{second}{'.scaled' * each['scaled']}").write_bytes(
                    each["name"].encode().ljust(128, b"\0")
                    + tables_for(target, each["name"], first, second, data)
                )

    def take_log():
        lines = (tmp_path / "log").read_text().splitlines()
        (tmp_path / "log").unlink()
        return lines

    def install(target, release=70000000, tables=True):
        if tables:
            write_tables(target)
        for name, value in {
            "HIP_TARGET": target, "HIP_RELEASE": release, "HIP_FOLDER": tmp_path,
            "HIP_COMPILER": f"{sys.executable} {HERE}/translate.py {library}",
            "LD_LIBRARY_PATH": stand_in_library, "TILEMMA_CACHE": tmp_path / "cache",
        }.items():  # fmt: skip
            monkeypatch.setenv(name, str(value))
        return take_log

    return install


def save_operands():
    a, b = (
        (np.arange(40 * 70).reshape(40, 70) % 7 - 3).astype(np.float16),
        np.eye(70, 33, 2, np.float16),
    )
    np.save("a.npy", a)
    np.save("b.npy", b)
    return a @ b


def test_a_product_runs_and_is_compiled_once(tilemma, stand_in):
    take_log, expected = stand_in("gfx942"), save_operands()
    devices = [
        each for each in tilemma.json("targets")["devices"] if each["name"].startswith("hip")
    ]
    assert [(each["name"], each["target"]) for each in devices] == [
        (f"hip:{i}", "gfx942:sms=16") for i in (0, 2)
    ]
    for device, compiles in [("hip", 1), ("hip:2", 0)]:
        report = tilemma.json(
            "matmul", "a.npy", "b.npy", "-o", "d.npy", "--device", device, "--check"
        )
        assert report["instruction"] == "v_mfma_f32_32x32x8_f16"
        assert np.array_equal(np.load("d.npy"), expected)
        log = take_log()
        assert sum(line.startswith("compile") for line in log) == compiles
        assert f"launch {device[4:] or 0} 0" in log
    assert [line for line in log if line.startswith("set")][-1] == "set 0 0"


def multiply_with_a_split_k(*failing_calls):
    """In one process: once with each call failing, and then rightly. Gives the errors."""
    script = """if 1:
        import os, sys, numpy as np, pytest, machine, products as p
        product = p.Product("", "f32,f32,f32", (2, 30, 2100))
        machine.fill(product, exact=True)
        arguments = product.arguments()
        arguments._obj._10 = 77
        call = "tlm_matmul", None, b"hip", product.problem(), None, arguments
        for os.environ["HIP_FAILS"] in sys.argv[1:]:
            print(pytest.raises(Exception, p.call, *call).value)
        os.environ["HIP_FAILS"] = ""
        p.call(*call)
        a, b, d = product.arrays.values()
        assert np.array_equal(d.view(d.bytes), a.values @ b.values)"""
    path = os.pathsep.join(map(str, [HERE, HERE.parent, HERE.parent / "catalog"]))
    return subprocess.check_output(
        [sys.executable, "-c", script, *failing_calls],
        env={**os.environ, "PYTHONPATH": path},
        text=True,
    ).splitlines()


def test_a_compiler_or_driver_error_is_named_and_the_next_call_works(stand_in):
    take_log = stand_in("gfx1201", tables=False)
    causes = {
        "compile": "hipRTC could not compile for gfx1201",
        "load": "hipModuleLoadData failed",
        "pool": "hipMemPoolCreate failed",
        "borrow": "hipMallocFromPoolAsync failed",
        "launch": "hipModuleLaunchKernel failed",
    }
    for message, cause in zip(multiply_with_a_split_k(*causes), causes.values(), strict=True):
        assert cause in message
    failed_launch = ["borrow 0 77", "launch 0 77", "return 0 77"]
    assert take_log()[-7:-4] == failed_launch


def test_work_and_workspace_go_to_the_callers_stream(stand_in):
    take_log = stand_in("gfx1201", tables=False)
    multiply_with_a_split_k()
    assert take_log() == [
        "compile 0 0",
        "load 0 0",
        "pool 0 0",
        "borrow 0 77",
        "launch 0 77",
        "launch 0 77",
        "return 0 77",
    ]


@pytest.mark.parametrize(
    ("target", "release", "device", "fails", "words"),
    [
        (
            "gfx950",
            60342134,
            "hip",
            "",
            "gfx950 needs the hipRTC of ROCm 7.0 or later, and this is 6.3",
        ),
        ("gfx942", 70000000, "hip:1", "", "is a gfx1030, which is not one of Tilemma's targets"),
        ("gfx942", 70000000, "hip:3", "", "there is no hip:3"),
        (
            "gfx1100",
            60000000,
            "hip",
            "launch",
            "hipModuleLaunchKernel failed: unspecified launch failure (719)",
        ),
    ],
)
def test_failures_name_their_cause(
    tilemma, stand_in, monkeypatch, target, release, device, fails, words
):
    stand_in(target, release, tables=False)
    monkeypatch.setenv("HIP_FAILS", fails)
    done = tilemma(
        "bench",
        "--shape",
        "8x8x8",
        "--types",
        "f32,f32,f32",
        "--device",
        device,
        "--json",
        status=1,
    )
    assert words in json.loads(done.stdout)["reason"]


@pytest.mark.full
@pytest.mark.parametrize(("target", "every"), [("gfx942", 79), ("gfx950", 41), ("gfx1201", 83)])
def test_the_trials_for_a_card_pass_on_the_stand_in(stand_in, target, every):
    """A sample of what make test-amd runs, bit for bit against simulate."""
    take_log = stand_in(target)
    done = subprocess.run(
        [BUILD / "test_gpu_portable", "hip", "2", str(every)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert sum(line.startswith("launch") for line in take_log()) >= 5
