"""What can be checked of Metal source without Apple's compiler."""

import ctypes
import re
import subprocess

import numpy as np
import pytest
from products import Product
from toolchains import tool
from translate import HOST, compile_for_host

PRODUCTS = [
    Product("metal", "f16,e4m3,f16", scales=(("f32", 1, 32), None), activation=2, beta=1),
    Product("metal", "f64,f32,i8", scales=(None, ("e8m0", 1, 7)), activation=3),
    Product("metal", "f64,f16,f64", policy="fixed_point=on", scales=(None, ("e8m0", 1, 7))),
    Product("metal", "f32,f32,f32", (3, 56, 100), "fixed_point=on"),
]


@pytest.mark.parametrize("product", PRODUCTS)
def test_every_pointer_and_reference_names_its_memory(product):
    source = product.plan().source
    source = re.sub(r"#(else|ifndef GLOBAL).*?#endif|//[^\n]*|/\*.*?\*/", "", source, flags=re.S)
    declarations = re.findall(r"(?:\w+(?:<[^;()]*?>|::\w+)* )+[*&]+(?=[\w)])", source)
    assert len(declarations) > 50
    known = r"\b(GLOBAL|SHARED|OWN|GIVEN|thread|return) "
    assert [each for each in declarations if not re.search(known, each)] == []
    assert not re.search(r"\blong long\b", source)


@pytest.mark.parametrize("product", PRODUCTS)
def test_the_kinds_of_memory_agree(product):
    """C++ for OpenCL has address spaces too."""

    def compiles(source):
        for metal, opencl in [
            ("[[threadgroup(0)]]", ""),
            ("constant constexpr", "constexpr"),
            ("[[kernel,", "[["),
        ]:
            source = source.replace(metal, opencl)
        head = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
            namespace host { void block_barrier();
            template <class A, class D> D builtin(const __constant char *, A, A, D, int, int); }
        """
        options = ["-x", "clcpp", "-cl-std=clc++2021", "-cl-no-stdinc", "-fsyntax-only", "-w"]
        done = subprocess.run(
            [tool("clang-22"), *options, "-I", HOST, "-"],
            input=head + source,
            capture_output=True,
            text=True,
        )
        return done.stderr or True

    source = product.plan().source
    assert compiles(source) is True
    assert "address space" in compiles(re.sub(r"\(GLOBAL (Four|Measure) ", r"(SHARED \1 ", source))


def awkward_doubles(random, count):
    """Of any exponent or of close ones, with long runs of ones and zeros, and the special ones."""
    fractions = (
        random.integers(0, 1 << 52, count)
        >> random.integers(0, 53, count)
        << random.integers(0, 53, count)
    )
    fractions = (fractions - random.integers(0, 2, count)) & (1 << 52) - 1
    spans = [(0, 2048), (990, 1060), (0, 3), (2045, 2048), (870, 900)]
    exponents = np.choose(
        random.integers(0, 5, count), [random.integers(*span, count) for span in spans]
    )
    return (random.integers(0, 2, count) << 63 | exponents << 52 | fractions).view(float)


def test_software_f64_equals_the_hardwares(tmp_path):
    tool("clang++-22")
    compile_for_host(PRODUCTS[1].plan().source.split('#line 1 "kernels/grid.cuh"')[0] + """
        #undef double
        extern "C" void both(int count, const u64 *x, u64 *results) {
            using tlm::bit_cast;
            for (; count--; x += 3, results += 8) {
                const f64 a = bit_cast<f64>(x[0]), b = bit_cast<f64>(x[1]), c = bit_cast<f64>(x[2]);
                const double *y = (const double *)x;
                const double found[] = {
                    __builtin_bit_cast(double, fused(a, b, c)), __builtin_fma(y[0], y[1], y[2]),
                    (float)a, (float)y[0],
                    __builtin_bit_cast(double, f64((float)y[1])), (float)y[1],
                    (a < b) + 2. * (a == c), (y[0] < y[1]) + 2. * (y[0] == y[2])};
                __builtin_memcpy(results, found, sizeof found);
            }
        }""", tmp_path / "f64.so")  # fmt: skip
    count = 200000
    x, results = (
        awkward_doubles(np.random.default_rng(0), 3 * count).reshape(-1, 3),
        np.zeros((count, 8)),
    )
    with np.errstate(all="ignore"):
        x[::4, 2] = -x[::4, 0] * x[::4, 1]  # which leaves the product's error
    ctypes.CDLL(str(tmp_path / "f64.so")).both(
        count, *(ctypes.c_void_p(each.ctypes.data) for each in (x, results))
    )
    results[np.isnan(results)] = np.nan
    assert np.array_equal(results.view(np.uint64)[:, ::2], results.view(np.uint64)[:, 1::2])
