"""Under a driver for CUDA 12, which cannot load what NVRTC 13 makes."""

import os
import subprocess

import pytest
from conftest import BUILD
from toolchains import run, tool


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Builds a library ahead of the system's. The driver is there already."""

    def build(name, source):
        run(tool("gcc"), "-shared", "-xc", "-", "-o", tmp_path / name, input=source)

    for variable in ["VIRTUAL_ENV", "CONDA_PREFIX", "HOME"]:  # where pip's NVRTC is looked for
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)
    build("libcuda.so.1", "int cuDriverGetVersion(int *version) { *version = 12040; return 0; }")
    return build


def compile_every_kernel():
    return subprocess.run([BUILD / "test_gpu_compile"], capture_output=True, text=True)


def test_nvrtc_13_is_no_substitute(library):
    library("libnvrtc.so.12", "int nothing;")
    assert "cuda needs NVRTC 12, like the driver," in compile_every_kernel().stdout


@pytest.mark.full
def test_nvrtc_12_neither_spills_nor_serialises(library):
    done = compile_every_kernel()
    if done.stdout.startswith("skipped"):
        pytest.skip("needs NVRTC 12")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "// NVRTC 12." in done.stdout
