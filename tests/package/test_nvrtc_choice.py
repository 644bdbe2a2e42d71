"""The NVRTC that compiles a kernel is one that knows its target and instruction."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from stand_ins import bare_environment, put_driver, put_nvrtc

IN_PACKAGES = {"12": "nvidia/cuda_nvrtc/lib", "13": "nvidia/cu13/lib"}


@pytest.fixture
def multiply(tilemma, tmp_path):
    """Runs a copy of the command in `env/bin`, and returns its message."""
    program = tmp_path / "env" / "bin" / "tilemma"
    program.parent.mkdir(parents=True)
    shutil.copy(tilemma.path, program)

    def call(types, **more):
        for name, kind in zip("ab", types.split(","), strict=True):
            np.save(name, np.zeros((256, 256), np.float16 if kind == "f16" else np.uint8))
        line = [
            program,
            "matmul",
            "a.npy",
            "b.npy",
            "--types",
            types,
            "--device",
            "cuda",
            "--check",
        ]
        done = subprocess.run(
            line, env=bare_environment(tmp_path, **more), capture_output=True, text=True
        )
        assert done.returncode == 1
        return done.stderr

    if any(Path("/usr/local/lib").glob("python3*/*-packages/nvidia/*/lib/libnvrtc.so.*")):
        pytest.skip("pip has put an NVRTC in /usr/local, where it would be found")
    return call


def install(prefix, version):
    put_nvrtc(prefix / "lib" / "python3.12" / "site-packages" / IN_PACKAGES[version[:2]], version)


@pytest.mark.parametrize(
    ("driver", "card", "types", "on_path", "from_pip", "words"),
    [
        (13, 90, "f16,f16", "", "", "tilemma[cu13]"),
        (13, 90, "f16,f16", "", "12.9 13.0", "made by 13.0"),
        (12, 90, "f16,f16", "", "12.9 13.0", "made by 12.9"),
        (12, 90, "f16,f16", "13.0", "13.0", "nvidia-cuda-nvrtc-cu12"),
        (12, 90, "f16,f16", "12.1", "12.9", "made by 12.1"),
        (12, 90, "u8,i8", "12.1", "12.9", "made by 12.9"),
        (12, 90, "u8,i8", "12.3", "", "u8 x i8 on sm_90a needs NVRTC 12.4 or later"),
        (12, 80, "u8,i8", "12.0", "", "made by 12.0"),
        (12, 89, "e4m3,e5m2", "12.0", "", "needs NVRTC 12.4 or later, but this machine has 12.0"),
        (12, 89, "e4m3,e5m2", "12.4", "", "made by 12.4"),
        (13, 70, "f16,f16", "13.0", "12.9", "made by 12.9"),
        (13, 70, "f16,f16", "13.0", "", "sm_70 needs NVRTC 12, since 13 has dropped it"),
        (12, 120, "f16,f16", "12.6", "", "sm_120 needs NVRTC 12.8 or later"),
        (13, 110, "f16,f16", "12.9", "", "sm_110 needs NVRTC 13.0 or later"),
    ],
)
def test_one_that_serves_or_a_refusal(
    multiply, tmp_path, driver, card, types, on_path, from_pip, words
):
    put_driver(tmp_path, driver, card)
    if on_path:
        put_nvrtc(tmp_path, on_path)
    for version in from_pip.split():
        install(tmp_path / "env", version)
    assert words in multiply(types)


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX"])
def test_a_command_built_elsewhere_looks_in_the_active_environment(multiply, tmp_path, variable):
    put_driver(tmp_path, 13, 90)
    install(tmp_path / "other", "13.1")
    assert "made by 13.1" in multiply("f16,f16", **{variable: tmp_path / "other"})
