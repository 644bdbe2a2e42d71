"""The moves and copies of a quantised weight that keep its codes."""

import math
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ._codes import Codes, as_bytes
from ._weight import Memory, QuantizedWeight, aten, takes_over, wrap


@takes_over(aten._to_copy.default)
def _move(weight: QuantizedWeight, **options: Any) -> Any:
    """A move keeps the codes, and a cast gives plain values."""
    device, later = options.get("device"), options.get("non_blocking", False)
    if device is None or options.get("dtype") not in (None, weight.dtype):
        return NotImplemented
    return weight._map(lambda x: x.to(device, non_blocking=later, copy=True), weight.dtype)


def _copy_rows(target: Codes, first: int, source: Codes) -> bool:
    """Rows can be replaced where each has its own scales."""
    if target.block != (1, source.block[1]) or target.inputs != source.inputs:
        return False
    if target.layout[2:] != source.layout[2:] or target.stack:
        return False
    for own, rows in zip(target[:2], source.with_block(target.block)[:2], strict=True):
        own[first : first + len(rows)].copy_(rows)
    return True


@takes_over(aten.copy_.default)
def _copy(target: Tensor, source: Tensor, non_blocking: bool = False) -> Any:
    if not isinstance(target, QuantizedWeight) or (place := target._rectangle()) is None:
        return NotImplemented
    if target.is_meta or not target.numel():
        return target
    (first, _), shape, flipped = place
    found = source.held() if isinstance(source, QuantizedWeight) else None
    if found and found[1] == flipped and source.shape == target.shape:
        new: Codes | None = found[0]
    else:
        new = target._codes_for(source.to(target.device))
    old = target._codes()
    if new is None:
        return NotImplemented
    if shape != old.shape or target._memory.is_shard:
        return target if _copy_rows(old, first, new) else NotImplemented
    if new.layout == old.layout:  # in place, since a CUDA graph may hold the addresses
        for own, other in zip(old[:2], new[:2], strict=True):
            own.copy_(other)
    else:
        with target._like_self():
            target._memory.content = new.map(lambda x: x.to(target.device, copy=True))
    return target


def _make_shard(weight: QuantizedWeight, shape: list[int], **options: Any) -> Any:
    """FSDP2 makes a frozen weight's shard this way, and then copies its rows in."""
    found = weight.held()
    if found is None or found[1] or weight.requires_grad or not dist.is_initialized():
        return NotImplemented
    codes = found[0]
    if codes.has_index or codes.stack:
        return NotImplemented
    if list(shape[1:]) != [codes.inputs] or options.get("dtype") not in (None, weight.dtype):
        return NotImplemented
    if options.get("device") not in (None, weight.device):
        return NotImplemented
    elements, scales = (
        x.new_zeros(shape[0], x.shape[1] * x.itemsize, dtype=torch.uint8).view(x.dtype)
        for x in codes[:2]
    )
    shard = Codes(elements, scales, (1, codes.block[1]), *codes[3:])
    return wrap(Memory(shard, weight.dtype, is_shard=True))


def _broadcast(tensors: list[Any], group: Any, root: int, *rest: Any, **options: Any) -> Any:
    """DDP sends a large weight by itself, and not as part of a buffer of values."""
    codes = tensors[0]._memory.content if len(tensors) == 1 else None
    if not isinstance(codes, Codes) or tensors[0].numel() != math.prod(codes.layout[0]):
        return NotImplemented
    codes = tensors[0]._memory.content = codes.map(Tensor.contiguous)
    dist.ProcessGroup.unbox(group).broadcast(as_bytes(codes.scales), root).wait()
    if codes.encoding:  # it makes promises about the values
        words = codes.elements.new_tensor(codes.encoding, dtype=torch.int32)
        dist.ProcessGroup.unbox(group).broadcast(words, root).wait()
        tensors[0]._memory.content = codes._replace(encoding=tuple(words.tolist()))
    send = torch.ops.c10d.broadcast_.default
    return tensors, send([as_bytes(codes.elements)], group, root, *rest, **options)[1]


def _can_share_memory(tensor: Tensor, other: Tensor) -> Any:
    """After `plain.data = weight`, the plain tensor would read from a null pointer."""
    if isinstance(other, QuantizedWeight) and not isinstance(tensor, QuantizedWeight):
        return False
    return aten._has_compatible_shallow_copy_type.default.decompose(tensor, other)


if dist.is_available():
    takes_over(torch.ops.c10d.broadcast_.default)(_broadcast)
    takes_over(aten.new_zeros.default)(_make_shard)

# That check is made before __torch_dispatch__, so only this key, which subclasses have, can see it.
_library = torch.library.Library("aten", "IMPL")
_library.impl("_has_compatible_shallow_copy_type", _can_share_memory, "PythonTLSSnapshot")
