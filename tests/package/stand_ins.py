"""CUDA drivers without a card, and NVRTCs of any version."""

import os
import re

from conftest import ROOT
from toolchains import run, tool

# Its one card refuses every binary, in words that show what it was given.
DRIVER = r"""
#include <stdlib.h>
#include <string.h>
static const char *last = "no error";
int cuDriverGetVersion(int *version) { *version = RELEASE * 1000; return 0; }
int cuGetExportTable(void) { return 1; } /* NVRTC asks for the driver's cache */
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) {
    *value = which == 75 ? CARD / 10 : which == 76 ? CARD % 10 : 100;
    return 0;
}
int cuMemAlloc_v2(void **memory, size_t bytes) { return posix_memalign(memory, 256, bytes); }
int cuGetErrorString(int error, const char **text) { *text = last; return 0; }
int cuLibraryLoadData(void **library, const char *code) {
    last = memcmp(code, "\177ELF", 4) ? strdup(code) : "the driver got a cubin";
    return 1;
}
"""

NVRTC = r"""
#include <stdio.h>
int nvrtcVersion(int *major, int *minor) { *major = MAJOR; *minor = MINOR; return 0; }
int nvrtcGetProgramLogSize(void *program, size_t *size) { *size = 0; return 0; }
int nvrtcGetCUBINSize(void *program, size_t *size) { *size = 32; return 0; }
int nvrtcGetCUBIN(void *program, char *code) {
    return sprintf(code, "made by %d.%d", MAJOR, MINOR) < 0;
}
"""
NVRTC_CALLS = "GetErrorString CreateProgram DestroyProgram CompileProgram GetProgramLog"


def build(path, source, names, **constants):
    """The functions that the source lacks do nothing, and succeed."""
    missing = [name for name in names if f"{name}(" not in source]
    source += "".join(f"int {name}() {{ return 0; }}\n" for name in missing)
    flags = [f"-D{name}={value}" for name, value in constants.items()]
    path.parent.mkdir(parents=True, exist_ok=True)
    run(tool("gcc"), "-shared", "-fPIC", *flags, "-xc", "-", "-o", path, input=source)


def driver_calls():
    callers = [ROOT / "src" / "gpu" / "cuda.c", ROOT / "examples" / "launch_emitted.py"]
    return {name for path in callers for name in re.findall(r"\bcu[A-Z]\w+", path.read_text())}


def put_driver(folder, release, card):
    """And empty libraries that hide the system's NVRTC."""
    for major in [12, 13]:
        build(folder / f"libnvrtc.so.{major}", "int nothing;", [])
    build(folder / "libcuda.so.1", DRIVER, driver_calls(), RELEASE=release, CARD=card)


def put_recording_driver(folder):
    source = (ROOT / "tests" / "package" / "recording_driver.c").read_text()
    build(folder / "libcuda.so.1", source, driver_calls())


def put_nvrtc(folder, version):
    major, minor = version.split(".")
    names = [f"nvrtc{name}" for name in NVRTC_CALLS.split()]
    build(folder / f"libnvrtc.so.{major}", NVRTC, names, MAJOR=major, MINOR=minor)


def bare_environment(folder, **more):
    """With no library but those in `folder`, no Python environment, and an empty cache."""
    plain = {"PATH": os.defpath, "HOME": folder, "LD_LIBRARY_PATH": folder} | more
    return {name: str(value) for name, value in plain.items()}
