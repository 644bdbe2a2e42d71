"""The kinds of array that the extension does not take or make by itself. It calls these by name."""

import sys
from typing import Any

import ml_dtypes
import numpy as np

from ._native import Error

CUDA_DEVICES = (2, 13)  # DLPack's numbers for device and managed memory
DEFAULT_STREAM = 1  # what DLPack calls the stream that CUDA calls 0

DTYPE_NAMES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e4m3fnuz": "float8_e4m3fnuz",
    "e5m2fnuz": "float8_e5m2fnuz",
    "i8": "int8",
    "u8": "uint8",
    "i32": "int32",
}
# Those that no result has.
STORAGE_NAMES = {
    "e2m3": "float6_e2m3fn",
    "e3m2": "float6_e3m2fn",
    "e2m1x2": "float4_e2m1fn_x2",
    "e8m0": "float8_e8m0fnu",
}


def type_name(dtype: Any) -> str:
    if isinstance(dtype, str) or type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    try:
        return str(np.dtype(dtype).name)
    except TypeError as error:
        raise Error(f"{dtype!r} is not a type") from error


def numpy_dtype(name: str) -> Any:
    return np.dtype(getattr(ml_dtypes, DTYPE_NAMES[name], DTYPE_NAMES[name]))


def _is_torch(kind: type) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(kind, torch.Tensor)


def is_tensor(value: Any) -> bool:
    return _is_torch(type(value))


def torch_exchange(kind: type) -> Any:
    """The table of C functions that PyTorch has had since 2.10."""
    return getattr(kind, "__dlpack_c_exchange_api__", None) if _is_torch(kind) else None


def forbid_gradient() -> None:
    if sys.modules["torch"].is_grad_enabled():
        raise Error(
            "an array requires a gradient, which tilemma.matmul does not record; "
            "use tilemma.torch.matmul, or detach it"
        )


def mark_written(out: Any) -> Any:
    if is_tensor(out) and not out.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(out)
    return out


def _namespace(array: Any) -> Any:
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    return sys.modules.get("torch" if is_tensor(array) else type(array).__module__.split(".")[0])


def _current_stream(array: Any) -> int:
    cuda = getattr(_namespace(array), "cuda", None)
    if cuda is not None and is_tensor(array):
        return int(cuda.current_stream(array.device).cuda_stream)
    if cuda is not None and hasattr(cuda, "get_current_stream"):  # CuPy
        return int(cuda.get_current_stream(array.device.id).ptr)
    return 0


def _as_numpy(value: Any, role: str) -> Any:
    if role == "D":
        raise BufferError("it must be an aligned array in this machine's byte order")
    numbers = not isinstance(value, np.ndarray) and role in ("scale_a", "scale_b", "bias")
    array = np.asarray(value, np.float32 if numbers else None)
    return np.array(array, array.dtype.newbyteorder("="))


def as_wide_bias(value: Any) -> Any:
    return value if isinstance(value, np.ndarray) else np.asarray(value, np.float64)


def _as_capsule(value: Any, stream: int | None) -> tuple[Any, int]:
    on_gpu = value.__dlpack_device__()[0] in CUDA_DEVICES
    if stream is None:
        stream = _current_stream(value) if on_gpu else 0
    order = {"stream": stream or DEFAULT_STREAM} if on_gpu else {}
    try:
        return value.__dlpack__(max_version=(1, 0), **order), stream
    except TypeError:
        return value.__dlpack__(**order), stream


def export(value: Any, role: str, stream: int | None) -> tuple[Any, int, bool]:
    """A NumPy array or a DLPack capsule, the stream that it is ready on, and requires_grad.

    Without a stream, that is the array's own current one.
    """
    try:
        if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
            return _as_numpy(value, role), stream or 0, False
        if not is_tensor(value):
            return *_as_capsule(value, stream), False
        if role == "D" and value.is_neg():
            raise BufferError("it is a negated view")
        return *_as_capsule(value.detach().resolve_neg(), stream), value.requires_grad
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        name = "out" if role == "D" else role
        raise Error(f"{name} cannot be taken as an array: {error}") from error


def empty_on_gpu(like: Any, shape: tuple[int, ...], name: str) -> Any:
    namespace = _namespace(like)
    if not hasattr(namespace, "empty"):
        raise Error(f"cannot make an array of the kind {type(like).__name__}; pass one as out")
    dtype = getattr(namespace, DTYPE_NAMES[name], None) or numpy_dtype(name)
    if hasattr(like.device, "__enter__"):
        with like.device:
            return namespace.empty(shape, dtype=dtype)
    return namespace.empty(shape, dtype=dtype, device=like.device)


def zeros(like: Any, on_gpu: bool, shape: tuple[int, ...], name: str) -> Any:
    """On like's device, as a tensor if like is one. A type that is missing there becomes uint8."""
    long_name = DTYPE_NAMES.get(name) or STORAGE_NAMES[name]
    if is_tensor(like):
        torch = sys.modules["torch"]
        dtype = getattr(torch, long_name, torch.uint8)
        blank = like.new_zeros(shape, dtype=torch.uint8 if dtype.itemsize == 1 else dtype)
        return blank.view(dtype) if blank.numel() else like.new_empty(shape, dtype=dtype)
    if on_gpu:
        return empty_on_gpu(like, shape, name if name in ("f32", "i8") else "u8")
    return np.zeros(shape, getattr(ml_dtypes, long_name, None) or getattr(np, long_name, np.uint8))


def adopt(like: Any, result: Any) -> Any:
    """A NumPy result as like's kind, if that has a from_dlpack. NumPy cannot export bf16."""
    namespace = _namespace(like)
    if namespace is np or not hasattr(namespace, "from_dlpack"):
        return result
    if result.dtype.isbuiltin == 1:
        return namespace.from_dlpack(result)
    codes = namespace.from_dlpack(result.view(f"u{result.itemsize}"))
    return codes.view(getattr(namespace, result.dtype.name, result.dtype))
