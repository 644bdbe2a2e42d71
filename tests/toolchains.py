"""The vendors' compilers, which need no GPU. A test that lacks one skips."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import pytest

NEWER_CLANG = Path(__file__).resolve().parent.parent / "build" / "clang" / "bin"


def tool(name):
    found = shutil.which(name) or shutil.which(name, path=NEWER_CLANG)
    return found or pytest.skip(f"needs {name}")


def run(*arguments, **options):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-4000:] + done.stdout[-4000:]
    return done.stdout


def cubin(source, target, release=13):
    try:
        nvrtc = ctypes.CDLL(f"libnvrtc.so.{release}")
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


def amd_assembly(source, target, *options):
    compiler = tool("clang-23" if target.startswith("gfx117") else "clang-22")
    return run(
        compiler, "-x", "hip", "-nogpuinc", "-nogpulib", "--cuda-device-only", "-O2", "-S",
        "-Wall", "-Werror", f"--offload-arch={target}", *options, "-o", "-", "-", input=source,
    )  # fmt: skip


def run_on_gpu(source, target, threads, arrays):
    """Launches one block of the kernel named `kernel`, and copies every array back."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        pytest.skip("needs a GPU")

    def call(name, *arguments):
        assert getattr(driver, name)(*arguments) == 0, name

    def made(name, *arguments):
        handle = ctypes.c_void_p()
        call(name, ctypes.byref(handle), *arguments)
        return handle

    call("cuInit", 0)
    call("cuCtxSetCurrent", made("cuDevicePrimaryCtxRetain", 0))
    version = ctypes.c_int()
    call("cuDriverGetVersion", ctypes.byref(version))
    module = made("cuModuleLoadData", cubin(source, target, min(version.value // 1000, 13)))
    memory = [made("cuMemAlloc_v2", ctypes.c_size_t(array.nbytes)) for array in arrays]
    hosts = [
        (ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)) for array in arrays
    ]
    for pointer, (host, size) in zip(memory, hosts, strict=True):
        call("cuMemcpyHtoD_v2", pointer, host, size)
    parameters = (ctypes.c_void_p * len(memory))(*map(ctypes.addressof, memory))
    kernel = made("cuModuleGetFunction", module, b"kernel")
    call("cuLaunchKernel", kernel, 1, 1, 1, threads, 1, 1, 0, None, parameters, None)
    for pointer, (host, size) in zip(memory, hosts, strict=True):
        call("cuMemcpyDtoH_v2", host, pointer, size)
        call("cuMemFree_v2", pointer)
    call("cuModuleUnload", module)
