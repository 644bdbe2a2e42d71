"""The BLAS shim, by Netlib's own level-3 testers."""

import ctypes
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from toolchains import run, tool


@pytest.mark.parametrize(
    ("tester", "data", "routine"),
    [
        ("xblat3s", "sblat3.in", "SGEMM"),
        ("xblat3d", "dblat3.in", "DGEMM"),
        ("xscblat3", "sin3", "cblas_sgemm"),
        ("xdcblat3", "din3", "cblas_dgemm"),
    ],
)
def test_netlib(build, tmp_path, tester, data, routine):
    program = next(Path("/usr/lib").glob(f"*/blas/{tester}"), None) or pytest.skip(
        "needs libblas-test"
    )
    shim = build / "libtilemma_blas.so"
    loader = {
        "LD_PRELOAD": str(shim),
        "LD_LIBRARY_PATH": str(program.parent),
        "LD_DEBUG": "bindings",
        "LD_DEBUG_OUTPUT": "bindings",
    }
    text = run(
        program, input=(program.parent / data).read_text(), cwd=tmp_path, env=os.environ | loader
    )
    text += "".join(path.read_text() for path in tmp_path.glob("*.out"))
    lines = [line for line in text.splitlines() if routine in line.split()]
    assert all("PASSED" in line for line in lines), text
    assert sum("ERROR-EXITS" in line for line in lines) == 1
    assert sum("COMPUTATIONAL" in line for line in lines) == 1 + routine.startswith("cblas")
    symbol = routine if routine.startswith("cblas") else routine.lower() + "_"
    assert (
        f"to {shim} [0]: normal symbol `{symbol}'" in next(tmp_path.glob("bindings.*")).read_text()
    )


def test_sbgemm(build):
    a, b = (np.arange(size).astype(ml_dtypes.bfloat16).reshape(-1, 3) for size in [6, 12])
    c = np.ones((2, 4), np.float32)
    pa, pb, pc = (ctypes.c_void_p(x.ctypes.data) for x in [a, b, c])
    row_major, plain, transposed = 101, 111, 112
    ctypes.CDLL(str(build / "libtilemma_blas.so")).cblas_sbgemm(
        row_major,
        plain,
        transposed,
        2,
        4,
        3,
        ctypes.c_float(2),
        pa,
        3,
        pb,
        3,
        ctypes.c_float(-1),
        pc,
        4,
    )
    assert np.array_equal(c, 2 * a.astype(float) @ b.astype(float).T - 1)


def test_exports_only_blas(build):
    names = run(tool("nm"), "-D", "--defined-only", "-j", build / "libtilemma_blas.so").split()
    assert sorted(names) == ["cblas_dgemm", "cblas_sbgemm", "cblas_sgemm", "dgemm_", "sgemm_"]
