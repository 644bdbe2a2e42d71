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
    translate = f"PYTHONPATH={HERE.parent}/tiles {sys.executable} {HERE}/translate.py {library}"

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
            "HIP_COMPILER": translate,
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


def in_a_process(script, *arguments):
    path = os.pathsep.join(map(str, [HERE, HERE.parent, HERE.parent / "tiles"]))
    return subprocess.check_output(
        [sys.executable, "-c", script, *arguments],
        env={**os.environ, "PYTHONPATH": path},
        text=True,
    ).splitlines()


def multiply_with_a_split_k(*failing_calls):
    """In one process: once with each call failing, and then rightly. Gives the errors."""
    script = """if 1:
        import os, sys, numpy as np, pytest, machine, products as p
        product = p.Product("", "f32,f32,f32", (2, 30, 2100))
        machine.fill(product, exact=True)
        arguments = product.arguments()
        call = "tlm_matmul", None, b"hip", product.problem(), None, arguments
        for os.environ["HIP_FAILS"] in sys.argv[1:]:
            arguments._obj._10 = 900 if os.environ["HIP_FAILS"] == "capture" else 77
            print(pytest.raises(Exception, p.call, *call).value)
        arguments._obj._10 = 77
        os.environ["HIP_FAILS"] = ""
        p.call(*call)
        a, b, d = product.arrays.values()
        assert np.array_equal(d.view(d.bytes), a.values @ b.values)"""
    return in_a_process(script, *failing_calls)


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


def test_without_memory_pools_a_workspace_waits_for_the_stream(stand_in, monkeypatch):
    take_log = stand_in("gfx1201", tables=False)
    monkeypatch.setenv("HIP_PROPERTIES", "16 2048 0")
    (refusal,) = multiply_with_a_split_k("capture")
    assert "no memory pools, so a product that a graph captures needs the caller's" in refusal
    assert take_log()[2:] == ["wait 0 77", "launch 0 77", "launch 0 77", "wait 0 77"]


def test_packing_and_releasing_spare_another_threads_graph(stand_in):
    take_log = stand_in("gfx1201", tables=False)
    script = """if 1:
        import machine, products as p
        from ctypes import addressof, byref, c_int64, c_void_p
        product = p.Product("", "f32,f32,f32", (2, 30, 2100))
        machine.fill(product, exact=True)
        context, packed, b = c_void_p(), c_void_p(), product.arrays["B"]
        p.call("tlm_context_create", None, byref(context))
        p.call("tlm_matmul", context, b"hip", product.problem(), None, product.arguments())
        matrix = p.Matrix(p.type_number("f32"), 0, *b.strides)
        Source = p.struct(c_int64, c_int64, c_void_p, c_void_p)
        source = Source(2100, 30, addressof(matrix), b.address)
        p.call("tlm_pack", context, b"hip", byref(source), byref(packed))
        p.LIBRARY.tlm_packed_destroy(packed)
        p.LIBRARY.tlm_context_destroy(context)"""
    in_a_process(script)
    calls = {line.split()[0] for line in take_log()}
    assert {"load", "borrow", "wait", "unload", "unpool"} <= calls
    assert "spoil" not in calls


@pytest.mark.full
def test_conversions_give_the_cpus_bytes(stand_in, monkeypatch):
    take_log = stand_in("gfx1201", tables=False)
    monkeypatch.setenv("HIP_PROPERTIES", "1 2048 1")
    done = subprocess.run(
        [BUILD / "test_gpu_conversions", "hip", "10"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    calls = [line.split()[0] for line in take_log()]
    assert calls.count("launch") > 300
    assert calls.count("borrow") == calls.count("return") > 0


WITH_ARRAYS = """if 1:
        import sys, conftest, numpy as np, pytest, rocm_arrays, tilemma
        from rocm_arrays import Array
        x, y = np.random.default_rng(0).integers(-3, 4, (2, 30, 2100)).astype(np.float32)
        x, y = x[:2], y.T
"""


def test_dlpack_arrays_on_rocm_reach_their_device(stand_in):
    take_log = stand_in("gfx1201", tables=False)
    script = """
        a, b = Array(x, 2), Array(y, 2)
        for weights in [b, tilemma.pack(b)]:
            d = tilemma.matmul(a, weights)
            assert d.device == 2 and np.array_equal(d.values, x @ y)
        assert set(a.streams + b.streams) == {0}  # CUDA's 1 means nothing on ROCm
        assert tilemma.emit(a, b).target.startswith("gfx1201")
        for other in [Array(y, 0), Array(y, 2, kind=2), y]:
            with pytest.raises(tilemma.Error, match="different devices"):
                tilemma.matmul(a, other)
        pinned = Array(x, kind=11)
        assert np.array_equal(tilemma.matmul(pinned, y), x @ y) and pinned.streams == [None]
        with pytest.raises(tilemma.Error, match="not on the CPU, or on a CUDA or ROCm device"):
            tilemma.matmul(Array(x, kind=8), y)"""
    in_a_process(WITH_ARRAYS + script)
    assert {line for line in take_log() if line.startswith("launch")} == {"launch 2 0"}


@pytest.mark.parametrize("kind", ["Tensor", "NewerTensor"])
def test_pytorch_on_rocm_works_on_its_stream_with_its_own_memory(stand_in, kind):
    take_log = stand_in("gfx1201", tables=False)
    script = """
        rocm_arrays.install_torch()
        a, b = (getattr(rocm_arrays, sys.argv[1])(each, 2) for each in (x, y))
        assert np.array_equal(tilemma.matmul(a, b).values, x @ y)
        assert hasattr(a, "capsule") == (sys.argv[1] == "NewerTensor")"""
    in_a_process(WITH_ARRAYS + script, kind)
    work = [line for line in take_log() if line.startswith(("launch", "borrow", "wait"))]
    assert work == ["launch 2 72"] * 2


def test_quantising_stays_on_the_device_and_waits_only_for_an_unknown_stream(stand_in):
    take_log = stand_in("gfx1201", tables=False)
    script = """
        rocm_arrays.install_torch()
        y = y[:96].copy() / 7
        expected = tilemma.quantize(y, "int8", block=32)
        found = tilemma.quantize(rocm_arrays.Tensor(y, 2), "int8", block=32)
        assert np.array_equal(found.elements.values, expected.elements)
        assert np.array_equal(found.dequantize().values, expected.dequantize())
        tilemma._native.convert(Array(y, 2), found, True, 72)"""
    in_a_process(WITH_ARRAYS + script)
    work = [line for line in take_log() if line.startswith(("launch", "copy", "wait"))]
    assert work == ["launch 2 72"] * 5 + ["wait 2 72"]


@pytest.mark.parametrize(
    ("card", "target", "properties"),
    [
        ("rx7900xtx", "gfx1100", "48 2048"),
        ("rx7900xtx", "gfx1100", "96 1024"),  # under GPU_ENABLE_WGP_MODE=0
        ("rx9070xt", "gfx1201", "32 2048"),
        ("mi300x", "gfx942", "304 2048"),
    ],
)
def test_a_card_is_what_hip_reports(tilemma, stand_in, monkeypatch, card, target, properties):
    stand_in(target, tables=False)
    monkeypatch.setenv("HIP_PROPERTIES", f"{properties} 1")
    (found,) = (each for each in tilemma.json("targets")["devices"] if each["name"] == "hip:0")
    problem = ("--shape", "64x256x200000", "--types", "f32,f32,f32", "--target")
    by_name, by_device, doubled = (
        tilemma.json("explain", *problem, name)["roundings"]
        for name in (card, found["target"], f"{target}:sms=600")
    )
    assert by_name == by_device != doubled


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


@pytest.mark.full
def test_the_recorder_saves_single_issues(tilemma, stand_in):
    """The stand-in's matrix unit is a chain of f32 FMAs, which bounds its error."""
    stand_in("gfx950")
    script = ROOT / "tests" / "recorded" / "record_amd.py"
    subprocess.check_call([sys.executable, script, tilemma.path, "sums.npz", "e5m2"])
    saved = np.load("sums.npz")
    a, b, c, d = (saved[f"e5m2 {name}"].astype(float) for name in "abcd")
    assert (saved["e5m2 instruction"], a.shape) == ("v_mfma_f32_32x32x64_f8f6f4", (64, 64))
    errors = abs(d - (c + a @ b))
    assert errors.any()
    assert np.all(errors <= 65 * 2**-24 * (abs(c) + abs(a) @ abs(b)))
