"""The BLAS shim, by Netlib's own level-3 testers."""

import ctypes
import os
import platform
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from toolchains import run, tool

ROW_MAJOR, PLAIN, TRANSPOSED, CONJUGATE_PLAIN = 101, 111, 112, 114
LIBM = ctypes.CDLL("libm.so.6")
INVALID, OVERFLOW = (1, 8) if platform.machine() == "x86_64" else (1, 4)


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
    ctypes.CDLL(str(build / "libtilemma_blas.so")).cblas_sbgemm(
        ROW_MAJOR,
        PLAIN,
        TRANSPOSED,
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


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


@pytest.fixture
def gemm(build, dtype):
    """C = A B + beta C, on views of row-major arrays. Returns the flags that the call raised."""
    shim = ctypes.CDLL(str(build / "libtilemma_blas.so"))
    routine = shim.cblas_sgemm if dtype == np.float32 else shim.cblas_dgemm
    real = ctypes.c_float if dtype == np.float32 else ctypes.c_double

    def pass_matrix(x):
        pitch = max(x.strides) // x.itemsize if x.size else 0
        return ctypes.c_void_p(x.ctypes.data), pitch

    def call(a, b, c, beta=0, plain=PLAIN):
        ways = [TRANSPOSED if x.size and x.strides[0] < x.strides[1] else plain for x in (a, b)]
        arguments = [ROW_MAJOR, *ways, *c.shape, len(b), real(1), *pass_matrix(a)]
        arguments += [pass_matrix(b)[0], pass_matrix(b)[1] or b.shape[1], real(beta)]
        arguments += pass_matrix(c)
        LIBM.feclearexcept(INVALID | OVERFLOW)
        routine(*arguments)
        return LIBM.fetestexcept(INVALID | OVERFLOW)

    return call


def integers(rows, columns, dtype, offset=0):
    """At `offset` bytes from alignment, with two more columns that are not its own."""
    memory = np.zeros(rows * (columns + 2) * np.dtype(dtype).itemsize + offset, np.uint8)
    whole = np.ndarray((rows, columns + 2), dtype, memory, offset)
    whole[...] = np.random.default_rng([rows, columns]).integers(-4, 5, whole.shape)
    return whole[:, :columns], whole[:, columns:]


@pytest.mark.parametrize("offsets", [(1, 0, 0), (0, 2, 0), (0, 0, 3), (3, 1, 2)])
def test_misaligned_matrices(gemm, dtype, offsets):
    a, b = integers(9, 70, dtype, offsets[0])[0], integers(33, 70, dtype, offsets[1])[0].T
    c, padding = integers(9, 33, dtype, offsets[2])
    expected, kept = a.copy() @ b.copy() - c, padding.copy()
    gemm(a, b, c, beta=-1)
    assert np.array_equal(c, expected)
    assert np.array_equal(padding, kept)


@pytest.mark.parametrize("size", [3, 300])
@pytest.mark.parametrize("offset", [0, 1])
def test_c_may_overlap_the_operands(gemm, dtype, size, offset):
    whole = integers(size + 1, size, dtype, offset)[0]
    a, c = whole[1:], whole[:-1]
    expected = a.copy() @ c.copy().T + c
    gemm(a, c.T, c, beta=1)
    assert np.array_equal(c, expected)


def test_what_openblas_takes_beyond_the_reference(gemm, dtype):
    a, b, c = (integers(*shape, dtype)[0] for shape in [(2, 3), (3, 4), (2, 4)])
    gemm(a, b, c, plain=CONJUGATE_PLAIN)
    assert np.array_equal(c, a @ b)
    gemm(a[:, :0], b[:0], c, beta=2)  # A's leading dimension is 0
    assert np.array_equal(c, 2 * a @ b)


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5, 7), (2, 19, 300), (37, 41, 43)])
def test_only_true_exceptions_are_flagged(gemm, dtype, shape):
    m, n, k = shape
    a, b, c = np.ones((m, k), dtype), np.ones((k, n), dtype), np.empty((m, n), dtype)
    assert gemm(a * np.inf, b, c) == gemm(a, b * np.inf, c) == 0
    assert np.isposinf(c).all()
    assert gemm(a * np.inf, b * 0, c) == INVALID
    assert gemm(a * np.finfo(dtype).max, b * 2, c) == OVERFLOW


def test_exports_only_blas(build):
    names = run(tool("nm"), "-D", "--defined-only", "-j", build / "libtilemma_blas.so").split()
    assert sorted(names) == ["cblas_dgemm", "cblas_sbgemm", "cblas_sgemm", "dgemm_", "sgemm_"]
