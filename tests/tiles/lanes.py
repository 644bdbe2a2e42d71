"""Runs kernels that hold tile statements on the host, a thread for each lane."""

import ctypes
import functools
import re
from pathlib import Path

import numpy as np
from toolchains import run, tool
from units import Unit, with_gfx125_calls

HOST = """
#define THREAD host::thread
#define SHARED char *shared = host::shared_memory
#define SYNC host::block->arrive_and_wait()
#define KERNEL
"""
CUDA = """
#define THREAD threadIdx.x
#define SHARED __shared__ __align__(1024) char shared[48000]
#define SYNC __syncthreads()
#define KERNEL __global__
"""
HIP = """
#define THREAD __builtin_amdgcn_workitem_id_x()
#define SHARED alignas(1024) __attribute__((shared)) char shared[48000]
#define SYNC __builtin_amdgcn_s_barrier()
#define KERNEL __attribute__((global))
"""


def for_the_host(source):
    """Only what the host cannot compile changes: assembly and builtins become calls to host::."""

    def mma(found):
        scales = ", 0, 0, 0, scale_a, 0, scale_b" * ("scale" in found[1])
        return f'd = host::issue("{found[1]}", a, b, d{scales});'

    def cvt(found):
        sources = ", ".join(re.findall(r'"f"\(((?:[^()]|\(\w*\))*)\)', found[3]))
        return f"{found[2]} = host::narrow<host::{found[1]}>({sources});"

    source = with_gfx125_calls(source, "host::issue_plainly")
    source = re.sub(r'asm volatile\("(mma\S+) "[^;]*;"[^;]*;', mma, source)
    source = re.sub(r'asm\("cvt.rn.(b?f16)[^;]*;"\s*: "=."\((\w+)\)([^;]*);', cvt, source)
    source = re.sub(r'asm\("ex2[^;]*;"[^;]*;', "x = exp2f(x);", source)
    source = re.sub(
        r'asm\("cvt.f32.f16[^;]*;"[^;]*;',
        "value = __builtin_bit_cast(_Float16, (unsigned short)code);",
        source,
    )
    source = re.sub(
        r'asm volatile\(\s*"ldmatrix\S+?\.x(\d)(\.trans)?[^;]*;"[^;]*;',
        lambda found: f"host::ldmatrix({found[1]}, {int(bool(found[2]))}, r, address);",
        source,
    )

    def builtin(found):
        """A kernel with several instructions has each in a namespace that is named for it."""
        name = re.findall(
            r"namespace tlm_(v_\w+?)_[a-z0-9]+_[a-z0-9]+_w\d\d", source[: found.start()]
        )[-1]
        return f'host::issue{"_signed" * ("iu8" in name)}("{name}", '

    return re.sub(r"__builtin_amdgcn_(mfma|wmma)\w+\(", builtin, source)


def macros(target):
    """What the target's compiler defines."""
    if target == "metal":
        return "#define __METAL_VERSION__ 310\n"
    if target.startswith("sm_"):
        return f"#define __CUDA_ARCH__ {target[3:]}0\n"
    is_rdna = int(target.startswith("gfx1"))
    generation = 11 if is_rdna else 9
    return f"#define __AMDGCN__\n#define IS_RDNA {is_rdna}\n#define __GFX{generation}__\n"


class Lanes:
    def __init__(self, target, sources, folder, data):
        (folder / "k.cpp").write_text(
            '#include "lanes.hpp"\n' + macros(target) + HOST + "".join(map(for_the_host, sources))
        )
        run(
            tool("clang++-22"), "-std=c++20", "-O0", "-shared", "-fPIC", "-w", "-Wl,-Bsymbolic",
            "-I", Path(__file__).parent / "host", folder / "k.cpp", "-o", folder / "k.so",
        )  # fmt: skip
        self.library = ctypes.CDLL(str(folder / "k.so"))
        self.unit = functools.cache(
            lambda name, first, second, wave: Unit(target, name, first, second, data, wave)
        )

    def launch(self, kernel, waves, wave, arrays):
        """Runs one block on three arrays, and gives the matrix instructions that were issued."""
        issued = []

        @ctypes.CFUNCTYPE(
            None, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint8), ctypes.c_int, ctypes.c_int
        )
        def instruction(name, registers, first, second):
            unit = self.unit(name.decode(), first, second, wave)
            unit(np.ctypeslib.as_array(registers, (3, 64, 256)))
            issued.append(unit.name)

        pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
        self.library.launch(self.library[kernel], instruction, waves, wave, *pointers)
        return issued
