"""The vendors' compilers, which need no GPU. A test that lacks one skips."""

import ctypes
import shutil
import subprocess

import pytest


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def run(*arguments, **options):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-4000:] + done.stdout[-4000:]
    return done.stdout


def cubin(source, target):
    try:
        nvrtc = ctypes.CDLL("libnvrtc.so.13")
    except OSError:
        pytest.skip("needs NVRTC")
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert not nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), source.encode(), b"k.cu", 0, None, None
    )
    options = (ctypes.c_char_p * 2)(f"-arch={target}".encode(), b"-std=c++17")
    failed = nvrtc.nvrtcCompileProgram(program, 2, options)
    what = "ProgramLog" if failed else "CUBIN"
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    result = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{what}")(program, result)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert not failed, result.value.decode()[:4000]
    return result.raw


def sass(source, target, folder):
    (folder / "k.cubin").write_bytes(cubin(source, target))
    return run(tool("nvdisasm"), "-c", folder / "k.cubin")
