"""Handing a checkpoint's tensors and settings to the library's importers."""

import enum
import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import _arrays, _native
from ._encoding import Encoding
from ._native import Error
from ._operands import Encoded, Quantized

NF4_STATE = "quant_state.bitsandbytes__"


def _flatten(key: str, value: Any) -> Iterator[str]:
    """Keys and values in turn, as tlm_import_weights takes them."""
    if isinstance(value, enum.Enum):  # gguf numbers its types
        value = value.value if isinstance(value.value, str) else value.name
    if hasattr(value, "model_dump"):
        value = value.model_dump()
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _flatten(f"{key}.{name}" if key else str(name), inner)
    elif value is not None:
        yield key
        yield ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _describe(name: str, value: Any) -> tuple[str, str, tuple[int, ...], Any]:
    """A tensor's name, type, shape and bytes."""
    try:
        if _arrays.is_tensor(value):
            kind, shape = _arrays.type_name(value.dtype), tuple(value.shape)
            flat = value.detach().cpu().contiguous().view(-1)
            data = flat.view(sys.modules["torch"].uint8).numpy() if flat.numel() else b""
        else:
            array = np.asarray(value)
            kind, shape = array.dtype.name, array.shape
            data = np.ravel(array.astype(array.dtype.newbyteorder("="), copy=False)).view(np.uint8)
        if kind in ("int64", "float64"):  # such as a shape, or a scale that came through Python
            wide, kind = np.frombuffer(data, kind), kind.replace("64", "32")
            data = wide.astype(kind)
            if not np.array_equal(data, wide):
                raise ValueError(f"{kind} cannot hold its values")
        _native.result_type(kind := kind.replace("uint32", "int32"), kind)
    except (RuntimeError, TypeError, ValueError) as error:
        raise Error(f"{name} cannot be taken as a tensor: {error}") from None
    return name, kind, shape, data


def _nf4_state(name: str, data: Any) -> Any:
    try:
        return dict(json.loads(bytes(data)))
    except (TypeError, ValueError) as error:
        raise Error(f"{name} is not the JSON that bitsandbytes writes: {error}") from None


def _as_array(like: Any, data: bytearray, name: str, shape: tuple[int, ...]) -> Any:
    """Of the checkpoint's kind, and on its device."""
    dtype = _arrays.zeros(like, False, (1,), name).dtype
    if like is None:
        return np.frombuffer(data, dtype).reshape(shape)
    torch = sys.modules["torch"]
    return torch.frombuffer(data, dtype=torch.uint8).to(like.device).view(dtype).view(shape)


def import_weights(format: str, tensors: Mapping[str, Any], /, **config: Any) -> Quantized:
    """Return one layer of a checkpoint, without loss, to stand in for the K x N operand b.

    The formats are "gptq", "awq", "compressed-tensors", "modelopt", "mxfp4", "fp8", "bitsandbytes"
    and "gguf". tensors maps the checkpoint's names, such as "qweight", to arrays, and config is its
    quantization_config. For "gguf", tensors is {"weight": the N rows of bytes}, with type="Q4_K".
    """
    if not isinstance(tensors, Mapping) or not all(isinstance(name, str) for name in tensors):
        raise Error("tensors must map names, such as 'qweight', to arrays")
    described = [_describe(name, value) for name, value in tensors.items() if value is not None]
    for name, _, _, data in described:
        if NF4_STATE in name:
            config |= _nf4_state(name, data)
    if format == "bitsandbytes" and not config.get("load_in_8bit") and "blocksize" not in config:
        raise Error(f"bitsandbytes needs the tensor weight.{NF4_STATE}nf4")
    (experts, k, n), elements, scales, form = _native.import_weights(
        format, tuple(_flatten("", config)), tuple(x for x in described if NF4_STATE not in x[0])
    )
    held = [x for x in tensors.values() if _arrays.is_tensor(x)]
    like = max(held, key=lambda x: x.numel(), default=None)  # a shape may have stayed on the host
    stack = (experts,) if experts else ()
    if len(form) > 2:
        encoding = Encoding(form)
        records = _as_array(like, elements, "u8", (*stack, *encoding.rows(k, n)))
        outer = _as_array(like, scales, "f32", (*stack, 1, 1)) if scales else None
        return Encoded(records, outer, encoding, (*stack, k, n))
    types, block = form
    width = k // 2 if types[0] == "e2m1x2" else k
    rows = _as_array(like, elements, types[0], (*stack, n, -1))[..., :width]
    factors = _as_array(like, scales, types[1], (*stack, -1, -(-k // block[0])))
    return Quantized(rows.swapaxes(-1, -2), factors.swapaxes(-1, -2), types, (*stack, k, n), block)
