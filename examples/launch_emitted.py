"""Launches an emitted CUDA kernel from its JSON alone, and checks the result.

    tilemma emit --target h100 --shape 512x1024x2048 --types bf16,bf16,f32 --trans-b \\
        --name layer --json > layer.json
    python examples/launch_emitted.py layer.json

It needs the NVIDIA driver, NVRTC, NumPy and ml_dtypes, and nothing of Tilemma's. docs/gpus.md
describes the JSON. Kernel takes any product; main makes data only for A, B and D, without batches.
"""

import ctypes
import itertools
import json
import struct
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

MAX_DYNAMIC_SHARED_SIZE_BYTES = 8  # CUfunction_attribute
CLUSTER_DIMENSION, PROGRAMMATIC_STREAM_SERIALIZATION = 4, 6  # CUlaunchAttributeID
MAP_BYTES, MAP_ALIGNMENT = 128, 64  # CUtensorMap

CODES = {"i32": "i", "i64": "q", "f64": "d", "pointer": "Q"}
ONLY_FOR_PRODUCT = ["A", "B", "scale_a", "scale_b", "workspace"]
DTYPES = {
    "f64": np.float64, "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "i8": np.int8, "i32": np.int32,
}  # fmt: skip


class LaunchAttribute(ctypes.Structure):
    _fields_ = (("id", c_int), ("padding", c_int), ("value", c_uint * 16))


class LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3), ("block", c_uint * 3), ("shared_bytes", c_uint), ("stream", c_void_p),
        ("attributes", ctypes.POINTER(LaunchAttribute)), ("attribute_count", c_uint),
    )  # fmt: skip


class Library:
    """A shared library whose functions return 0, or else an error's number."""

    def __init__(self, file: str) -> None:
        self.functions = ctypes.CDLL(file)

    def __call__(self, name: str, *arguments: Any) -> None:
        if error := self.functions[name](*arguments):
            raise RuntimeError(f"{name} failed with error {error}")

    def make(self, name: str, *arguments: Any) -> c_void_p:
        """Calls a function whose first parameter receives a handle."""
        handle = c_void_p()
        self(name, byref(handle), *arguments)
        return handle


def open_driver() -> Library:
    cuda, device = Library("libcuda.so.1"), c_int()
    cuda("cuInit", 0)
    cuda("cuDeviceGet", byref(device), 0)
    cuda("cuCtxSetCurrent", cuda.make("cuDevicePrimaryCtxRetain", device))
    return cuda


def compile_source(cuda: Library, source: str, target: str) -> bytes:
    """A driver cannot load the binaries of a later major release's NVRTC."""
    version, size = c_int(), c_size_t()
    cuda("cuDriverGetVersion", byref(version))
    nvrtc = Library(f"libnvrtc.so.{version.value // 1000}")
    program = nvrtc.make("nvrtcCreateProgram", source.encode(), b"kernel.cu", 0, None, None)
    options = (c_char_p * 2)(f"-arch={target}".encode(), b"-std=c++17")
    failed = nvrtc.functions.nvrtcCompileProgram(program, len(options), options)
    wanted = "ProgramLog" if failed else "CUBIN"
    nvrtc(f"nvrtcGet{wanted}Size", program, byref(size))
    result = ctypes.create_string_buffer(size.value)
    nvrtc(f"nvrtcGet{wanted}", program, result)
    nvrtc("nvrtcDestroyProgram", byref(program))
    if failed:
        raise RuntimeError(f"NVRTC failed with error {failed}: {result.value.decode()}")
    return result.raw


class Kernel:
    """An emitted product, loaded in the current context."""

    def __init__(self, cuda: Library, source: str, launch: dict[str, Any]) -> None:
        self.cuda, self.launch = cuda, launch
        module = cuda.make("cuModuleLoadData", compile_source(cuda, source, launch["compile_for"]))
        self.functions = {}
        for kernel in launch["kernels"] + launch["kernels_without_product"]:
            function = cuda.make("cuModuleGetFunction", module, kernel["entry"].encode())
            if opt_in := kernel["shared_opt_in"]:
                cuda("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE_BYTES, opt_in)
            self.functions[kernel["entry"]] = function

    def __call__(
        self, pointers: dict[str, int], alpha: float = 1, beta: float = 0, stream: int = 0
    ) -> None:
        """pointers has the device addresses of A, B, D and the JSON's other sources."""
        kernels = self.launch["kernels" if alpha else "kernels_without_product"]
        unread = ([] if alpha else ONLY_FOR_PRODUCT) + ([] if beta else ["C"])
        numbers = {"alpha": alpha or 1, "beta": beta}
        numbers["stays_integer"] = numbers["alpha"] == 1 and beta in (0, 1)
        panels = self.launch.get("panels", 1) if alpha else 1
        axes = self.launch["outer_axes"][::-1]
        for batch in itertools.product(*(range(axis["extent"]) for axis in axes)):
            sources = numbers | pointers
            for index, axis in zip(batch, axes, strict=True):
                for name, stride in axis["byte_strides"].items():
                    sources[name] = sources.get(name, 0) + index * stride
            for panel, kernel in itertools.product(range(panels), kernels):
                sources["panel"] = panel
                values = {
                    field["name"]: field["value"] + (sources[source] if source else 0)
                    for field in kernel.get("arguments", self.launch["arguments"])
                    if (source := field.get("source")) not in unread
                }
                self.start(kernel, values, stream)

    def start(self, kernel: dict[str, Any], values: dict[str, Any], stream: int) -> None:
        arguments = ctypes.create_string_buffer(self.launch["argument_bytes"])
        for field in kernel.get("arguments", self.launch["arguments"]):
            value = values.get(field["name"], 0)
            struct.pack_into(CODES[field["type"]], arguments, field["offset"], value)

        # Three maps follow the struct. The driver reads only those that the kernel declares.
        room = ctypes.create_string_buffer(3 * MAP_BYTES + MAP_ALIGNMENT)
        first = ctypes.addressof(room) + -ctypes.addressof(room) % MAP_ALIGNMENT
        maps = [first + index * MAP_BYTES for index in range(3)]
        for place, described in zip(maps, kernel["tensor_maps"], strict=False):
            self.encode_map(place, described, values[described["address"]])
        parameters = (c_void_p * 4)(ctypes.addressof(arguments), *maps)

        attributes = []
        if kernel["programmatic_launch"]:
            attributes.append(LaunchAttribute(PROGRAMMATIC_STREAM_SERIALIZATION, 0, (1,)))
        if kernel["cluster"] > 1:
            attributes.append(LaunchAttribute(CLUSTER_DIMENSION, 0, (kernel["cluster"], 1, 1)))
        config = LaunchConfig(
            (kernel["blocks"], 1, 1), (kernel["threads"], 1, 1), kernel["shared_bytes"], stream,
            (LaunchAttribute * 2)(*attributes), len(attributes),
        )  # fmt: skip
        function = self.functions[kernel["entry"]]
        self.cuda("cuLaunchKernelEx", byref(config), function, parameters, None)

    def encode_map(self, place: int, described: dict[str, Any], address: int) -> None:
        enums, rank = described["enums"], len(described["extents"])
        self.cuda(
            "cuTensorMapEncodeTiled", c_void_p(place), enums["data_type"], rank, c_void_p(address),
            (c_uint64 * rank)(*described["extents"]), (c_uint64 * rank)(*described["byte_strides"]),
            (c_uint * rank)(*described["box"]), (c_uint * rank)(*described["element_strides"]),
            enums["interleave"], enums["swizzle"], enums["l2_promotion"], enums["oob_fill"],
        )  # fmt: skip


def laid_out(launch: dict[str, Any], role: str, shape: tuple[int, int], kind: str) -> np.ndarray:
    """Zeros, with the dense layout that the kernel expects. B is indexed (column, k)."""
    fields = launch["arguments"]
    at = next(i for i, field in enumerate(fields) if field.get("source") == role)
    strides = [field["value"] * np.dtype(DTYPES[kind]).itemsize for field in fields[at + 1 :][:2]]
    return np.ndarray(shape, DTYPES[kind], np.zeros(shape, DTYPES[kind]), strides=strides)


def main(path: str) -> int:
    emitted = json.loads(Path(path).read_text())
    launch, (m, n, k), types = emitted["launch"], emitted["shape"], emitted["types"]
    sources = {field.get("source") for field in launch["arguments"] if field["type"] == "pointer"}
    if launch["language"] != "cuda" or sources - {"workspace"} != {"A", "B", "D"}:
        sys.exit("this example takes a CUDA kernel for A B, without scales, C or a bias")
    if not set(types) <= set(DTYPES):
        sys.exit(f"this example knows the types {', '.join(DTYPES)}")
    a, b, d = map(laid_out, [launch] * 3, "ABD", [(m, k), (n, k), (m, n)], types)

    # Sums of these are exact in any order, so the only rounding is D's.
    random = np.random.default_rng(0)
    a[:], b[:] = random.integers(-1, 2, a.shape), random.integers(-1, 2, b.shape)
    expected = (a.astype(np.float32) @ b.astype(np.float32).T).astype(d.dtype)

    cuda = open_driver()
    kernel = Kernel(cuda, emitted["source"], launch)
    # The driver aligns memory to 256 bytes, which satisfies launch["alignment"].
    sizes = {"A": a.nbytes, "B": b.nbytes, "D": d.nbytes, "workspace": launch["workspace_bytes"]}
    memory = {
        name: cuda.make("cuMemAlloc_v2", c_size_t(size)) for name, size in sizes.items() if size
    }
    for name, array in zip("ABD", (a, b, d), strict=True):
        cuda("cuMemcpyHtoD_v2", memory[name], c_void_p(array.ctypes.data), c_size_t(array.nbytes))
    kernel({name: pointer.value or 0 for name, pointer in memory.items()})
    cuda("cuMemcpyDtoH_v2", c_void_p(d.ctypes.data), memory["D"], c_size_t(d.nbytes))

    wrong = np.count_nonzero(d != expected)
    entries = ", ".join(each["entry"] for each in launch["kernels"])
    print(f"{entries}: {wrong} of {d.size} elements are wrong")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
