"""What the extension calls by name: chiefly, the arrays that it does not take or make itself."""

import sys
from typing import Any

import ml_dtypes
import numpy as np

from ._native import Error

CPU, CUDA, ROCM, CUDA_MANAGED = 1, 2, 10, 13  # DLPack's kinds of device
DEFAULT_STREAMS = {CUDA: 1, CUDA_MANAGED: 1, ROCM: 0}  # what DLPack calls each GPU's stream 0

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


def signed_bytes(dtype: Any) -> int:
    """Return the width of PyTorch's int32 or int64, and 0 for its other types."""
    return {"torch.int32": 4, "torch.int64": 8}.get(str(dtype), 0)


def laid_alike(b: Any, up: Any) -> tuple[Any, Any]:
    """Return a gate's two weights with equal strides, copying them only if theirs differ."""
    if is_tensor(b) and is_tensor(up) and b.stride() != up.stride():
        return b.contiguous(), up.contiguous()
    if isinstance(b, np.ndarray) and isinstance(up, np.ndarray) and b.strides != up.strides:
        return b.copy(), up.copy()
    return b, up


def numpy_dtype(name: str) -> Any:
    return np.dtype(getattr(ml_dtypes, DTYPE_NAMES[name], DTYPE_NAMES[name]))


def show_progress(task: str, done: float) -> None:
    """On a terminal only. A negative share clears the line."""
    if sys.stderr is not None and sys.stderr.isatty():
        line = f"{task}: {done:.0%}" if done >= 0 else ""
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)


def _is_torch(kind: type) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(kind, torch.Tensor)


def is_tensor(value: Any) -> bool:
    return _is_torch(type(value))


def _intercepts(kind: Any) -> bool:
    """Such a class may hold other values than its memory does, or have no memory."""
    return kind.__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__


def torch_exchange(kind: type) -> Any:
    """The table of C functions that PyTorch has had since 2.10."""
    is_plain = _is_torch(kind) and not _intercepts(kind)
    return getattr(kind, "__dlpack_c_exchange_api__", None) if is_plain else None


def torch_dtype(name: str) -> Any:
    return getattr(sys.modules["torch"], DTYPE_NAMES[name])


def forbid_recording(arrays: list[Any]) -> None:
    """PyTorch cannot see tilemma.matmul, and would record its result as a constant."""
    torch = sys.modules["torch"]
    lost = None
    if torch.is_grad_enabled() and any(x.requires_grad for x in arrays):
        raise Error(
            "an array requires a gradient, which tilemma.matmul does not record; "
            "use tilemma.torch.matmul, or detach it"
        )
    dual = torch.autograd.forward_ad
    if dual._current_level >= 0 and any(dual.unpack_dual(x).tangent is not None for x in arrays):
        lost = "a forward-mode derivative"
    elif torch._C._is_tracing():
        lost = "torch.jit.trace"
    elif torch._C._len_torch_dispatch_stack() or torch._C._is_torch_function_mode_enabled():
        proxy = torch._C._TorchDispatchModeKey.PROXY
        if torch._C._get_dispatch_mode(proxy) or torch._ops._get_dispatch_mode_pre_dispatch(proxy):
            lost = "make_fx"
    if lost:
        raise Error(f"{lost} would take tilemma.matmul for a constant; use tilemma.torch.matmul")


def mark_written(out: Any) -> Any:
    if is_tensor(out) and not out.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(out)
    return out


def _namespace(array: Any) -> Any:
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    return sys.modules.get("torch" if is_tensor(array) else type(array).__module__.split(".")[0])


def _describe_tensor(tensor: Any, name: str) -> tuple[Any, int, bool]:
    if _intercepts(type(tensor)) or tensor.is_nested or str(tensor.layout) != "torch.strided":
        kind = "nested" if tensor.is_nested else f"a {type(tensor).__name__}, {tensor.layout},"
        raise BufferError(f"it is {kind} and has no plain memory")
    if not (tensor.is_cpu or tensor.is_cuda):
        raise BufferError(f"it is on the device {tensor.device}, and not on the CPU, CUDA or ROCm")
    storage, shape, strides = tensor.untyped_storage(), tuple(tensor.shape), tensor.stride()
    last = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    needed = (tensor.storage_offset() + last + 1) * tensor.itemsize
    if tensor.numel() and (needed > storage.nbytes() or not storage.data_ptr()):
        raise BufferError("its storage was freed, or does not hold all of it")
    if tensor.is_neg():
        if name == "out":
            raise BufferError("it is a negated view")
        return _describe_tensor(tensor.detach().resolve_neg(), name)
    torch, gpu = sys.modules["torch"], tensor.get_device()
    device = CPU if gpu < 0 else ROCM if torch.version.hip else CUDA  # PyTorch calls both cuda
    stream = torch.cuda.current_stream(gpu).cuda_stream if gpu >= 0 else 0
    return (tensor, tensor.data_ptr(), tensor.dtype, shape, strides, device, gpu), stream, True


def forbid_mask(value: Any, name: str) -> None:
    if np.ma.is_masked(value):
        raise Error(f"{name} has masked values, which Tilemma would multiply; use its filled(0)")


def _as_numpy(value: Any, name: str) -> Any:
    if name == "out":
        if not (isinstance(value, np.ndarray) and value.flags.aligned and value.dtype.isnative):
            raise BufferError("it must be an aligned array in this machine's byte order")
        return np.asarray(value)
    numbers = not isinstance(value, np.ndarray) and name in ("scale_a", "scale_b", "bias")
    array = np.asarray(value, np.float64 if numbers else None)
    return np.require(array, array.dtype.newbyteorder("="), "A")


def _own_stream(array: Any) -> int | None:
    """CuPy says which stream it works on. JAX and others do not."""
    current = getattr(getattr(_namespace(array), "cuda", None), "get_current_stream", None)
    return int(current(array.device.id).ptr) if current else None


def _as_capsule(value: Any, name: str, stream: int | None) -> tuple[Any, int | None, bool]:
    namespace = _namespace(value)
    if name == "out" and getattr(namespace, "__name__", "") == "jax.numpy":
        raise BufferError("JAX's arrays are immutable")
    default = DEFAULT_STREAMS.get(value.__dlpack_device__()[0])
    on_gpu = default is not None
    own = _own_stream(value) if on_gpu else 0
    order = {"stream": (own if stream is None else stream) or default} if on_gpu else {}
    try:
        capsule = value.__dlpack__(max_version=(1, 0), **order)
    except TypeError:
        capsule = value.__dlpack__(**order)
    return capsule, own, hasattr(namespace, "empty")


def export(value: Any, name: str, stream: int | None) -> tuple[Any, int | None, bool]:
    """The array's memory; its library's stream, if known; and whether that library can allocate.

    The memory is a NumPy array, a tensor's description, or a DLPack capsule. A capsule is ready on
    `stream`, or without one on the array's own.
    """
    forbid_mask(value, name)
    try:
        if is_tensor(value):
            return _describe_tensor(value, name)
        if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
            return _as_numpy(value, name), 0, False
        return _as_capsule(value, name, stream)
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"{name} cannot be taken as an array: {error}") from error


def _with_type(made: Any, name: str) -> Any:
    """JAX makes f32 when it is asked for f64, unless jax_enable_x64 is set."""
    if type_name(made.dtype) != name:
        raise Error(f"the result is {name}, but a's library would make it {made.dtype}")
    return made


def empty_on_gpu(like: Any, shape: tuple[int, ...], name: str) -> Any:
    namespace = _namespace(like)
    if not hasattr(namespace, "empty"):
        raise Error(f"cannot make an array of the kind {type(like).__name__}; pass one as out")
    dtype = getattr(namespace, DTYPE_NAMES[name], None) or numpy_dtype(name)
    if hasattr(like.device, "__enter__"):
        with like.device:
            made = namespace.empty(shape, dtype=dtype)
    else:
        made = namespace.empty(shape, dtype=dtype, device=like.device)
    return _with_type(made, DTYPE_NAMES[name])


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
        return _with_type(namespace.from_dlpack(result), result.dtype.name)
    codes = namespace.from_dlpack(result.view(f"u{result.itemsize}"))
    return codes.view(getattr(namespace, result.dtype.name, result.dtype))
