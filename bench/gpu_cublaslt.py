"""cuBLASLt's leading heuristics for a product of tensors, from the library that PyTorch loaded."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import byref, c_float, c_int32, c_int64, c_size_t, c_uint64, c_void_p

import torch
from torch import Tensor

HEURISTICS, WORKSPACE_BYTES = 8, 64 << 20

# From library_types.h, cublas_api.h and cublasLt.h.
TYPES = {torch.float32: 0, torch.float16: 2, torch.bfloat16: 14, torch.float8_e4m3fn: 28}
COMPUTE_32F, EPILOGUE_BIAS, REDUCE_IN_COMPUTE_TYPE = 68, 4, 2
TRANSPOSE, EPILOGUE, BIAS, SCALE, SCALE_MODE = (3, 4), 7, 8, (17, 18), (31, 32)
SCALE_MODES = {"rows": (3, 3), "blocks": (5, 4)}  # of the weights, and of the activations
BATCH_COUNT, BATCH_STRIDE, MOST_WORKSPACE, REDUCTIONS = 5, 6, 1, 3


class Heuristic(ctypes.Structure):
    _fields_ = (("algorithm", c_uint64 * 8), ("workspace", c_size_t), ("rest", c_int32 * 6))


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(f"libcublasLt.so.{(torch.version.cuda or '13').split('.')[0]}")


def call(name: str, *arguments: object) -> None:
    if status := getattr(library(), "cublasLt" + name)(*arguments):
        raise RuntimeError(f"cublasLt{name} failed with status {status}")


def create(kind: str, *arguments: object) -> c_void_p:
    """Descriptors take a few hundred bytes, and live until the benchmark ends."""
    made = c_void_p()
    call(kind + "Create", byref(made), *arguments)
    return made


def put(kind: str, target: c_void_p, attribute: int, value: ctypes._SimpleCData) -> None:
    call(kind + "SetAttribute", target, attribute, byref(value), c_size_t(ctypes.sizeof(value)))


def address(tensor: Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


def layout_of(x: Tensor) -> c_void_p:
    """As a column-major matrix: x's transpose if x is row-major, and otherwise x itself."""
    rows, columns = x.shape[-2:][:: -1 if x.is_contiguous() else 1]
    made = create("MatrixLayout", TYPES[x.dtype], c_uint64(rows), c_uint64(columns), c_int64(rows))
    if x.dim() == 3:
        put("MatrixLayout", made, BATCH_COUNT, c_int32(len(x)))
        put("MatrixLayout", made, BATCH_STRIDE, c_int64(rows * columns))
    return made


def operation_of(a: Tensor, b: Tensor, bias: Tensor | None, scales: tuple | None) -> c_void_p:
    """cuBLASLt is column-major, so it computes the transpose of D from B and A."""
    made = create("MatmulDesc", COMPUTE_32F, TYPES[torch.float32])
    for side, x in enumerate((b, a)):
        put("MatmulDesc", made, TRANSPOSE[side], c_int32(not x.is_contiguous()))
        if scales:
            put("MatmulDesc", made, SCALE_MODE[side], c_int32(SCALE_MODES[scales[0]][side]))
            put("MatmulDesc", made, SCALE[side], address(scales[2 - side]))
    if bias is not None:
        put("MatmulDesc", made, EPILOGUE, c_int32(EPILOGUE_BIAS))
        put("MatmulDesc", made, BIAS, address(bias))
    return made


def preference() -> c_void_p:
    made = create("MatmulPreference")
    put("MatmulPreference", made, MOST_WORKSPACE, c_uint64(WORKSPACE_BYTES))
    put("MatmulPreference", made, REDUCTIONS, c_int32(REDUCE_IN_COMPUTE_TYPE))
    return made


@functools.cache
def session() -> tuple[c_void_p, Tensor]:
    return create(""), torch.empty(WORKSPACE_BYTES, dtype=torch.uint8, device="cuda")


def heuristics(
    a: Tensor,
    copies: list[Tensor],
    d: Tensor,
    c: Tensor | None = None,
    bias: Tensor | None = None,
    scales: tuple | None = None,
) -> list[Callable[[int], Tensor]]:
    """Each takes the index of a copy of B. `scales` is a key of SCALE_MODES, A's and B's."""
    handle, workspace = session()
    operation = operation_of(a, copies[0], bias, scales)
    of_a, of_b, of_d = map(layout_of, (a, copies[0], d))
    found, count = (Heuristic * HEURISTICS)(), c_int32()
    call("MatmulAlgoGetHeuristic", handle, operation, of_b, of_a, of_d, of_d, preference(),
         HEURISTICS, found, byref(count))  # fmt: skip

    def multiply(heuristic: Heuristic, copy: int) -> Tensor:
        call("Matmul", handle, operation, byref(c_float(1)), address(copies[copy]), of_b,
             address(a), of_a, byref(c_float(c is not None)), address(d if c is None else c), of_d,
             address(d), of_d, byref(heuristic), address(workspace), c_size_t(WORKSPACE_BYTES),
             c_void_p(torch.cuda.current_stream().cuda_stream))  # fmt: skip
        return d

    return [functools.partial(multiply, found[i]) for i in range(count.value)]
