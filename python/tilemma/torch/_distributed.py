"""Products and quantised weights that are DTensors."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .._native import Error
from .._policy import Policy
from ._exact import ExactProduct
from ._operator import record
from ._weight import QuantizedWeight


def is_sharded(x: Any) -> bool:
    """By name, since importing DTensor takes a second."""
    return type(x).__name__ == "DTensor"


def is_fully_sharded(kind: type) -> bool:
    """Whether fully_shard made this class of module."""
    return kind.__bases__[0].__name__ == "FSDPModule"


def is_quantized(x: Any) -> bool:
    return isinstance(x._local_tensor if is_sharded(x) else x, QuantizedWeight)


def multiply(
    local: Callable[..., Tensor],
    a: Any,
    b: Any,
    transposed: bool,
    bias: Any,
    dtype: Any,
    policy: str,
) -> Any:
    """A matrix b stays where it is, a moves to meet it, and each process multiplies its shards.

    Where K is split, the result is partial. Under fixed_point it is whole, and exact.
    """
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

    if not (is_sharded(a) and is_sharded(b) and (bias is None or is_sharded(bias))):
        raise Error("if one of a product's tensors is a DTensor, all must be")
    last, outputs_axis = a.dim() - 1, 0 if transposed else 1
    whole, summed = Replicate(), Partial()
    has_float = a.is_floating_point() or b.is_floating_point()
    is_exact = has_float and "fixed_point" in policy.lower() and Policy.parse(policy).fixed_point
    groups = []  # that share K, if is_exact
    # For each axis of the mesh: where a, b, the bias and the result lie.
    layouts: list[tuple[Any, ...]] = []
    for axis, (of_a, of_b) in enumerate(zip(a.placements, b.placements, strict=True)):
        if b.dim() > 2:
            is_alike = a.shape[:-2] == b.shape[:-2] and type(of_a) is Shard and of_a.dim < last - 1
            layouts.append((of_a, of_a, whole, of_a) if is_alike else (whole,) * 4)
        elif type(of_b) is Shard and of_b.dim == outputs_axis:
            layouts.append((whole, of_b, Shard(0), Shard(last)))
        elif type(of_b) is Shard:
            layouts.append((Shard(last), of_b, whole, whole if is_exact else summed))
            if is_exact and a.device_mesh.size(axis) > 1:
                groups.append(a.device_mesh.get_group(axis))
        else:
            rows = of_a if type(of_a) is Shard and of_a.dim < last else whole
            layouts.append((rows, whole, whole, rows))
    of_a, of_b, of_bias, of_result = zip(*layouts, strict=True)

    def shard(x: Any, placements: Any) -> Any:
        """A tensor that is whole where the result is split gets a share of its gradient there."""
        of_gradient = [
            summed if own.is_replicate() and result.is_shard() else own
            for own, result in zip(placements, of_result, strict=True)
        ]
        moved = x if tuple(x.placements) == placements else x.redistribute(placements=placements)
        return moved.to_local(grad_placements=of_gradient)

    adds_later = bias is not None and (bias.dim() != 1 or any(x.is_partial() for x in of_result))
    own_bias = None if bias is None or adds_later else shard(bias, of_bias)
    if groups:
        local = functools.partial(record, ExactProduct(groups, a.shape[-1]))
    own = local(shard(a, of_a), shard(b, of_b), transposed, own_bias, dtype, policy)
    batches = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = torch.Size((*batches, a.shape[-2], b.shape[outputs_axis - 2]))
    strides = torch._prims_common.make_contiguous_strides_for(shape)
    result = DTensor.from_local(
        own, a.device_mesh, of_result, run_check=False, shape=shape, stride=strides
    )
    return (result + bias).to(own.dtype) if adds_later else result


def _own_share(whole: Any, like: Any) -> Any:
    """A copy of this process's share, if like is split in the plain way."""
    share: Any = whole
    for axis, placement in enumerate(like.placements):
        if type(placement).__name__ == "Shard":
            extent = share.shape[placement.dim]
            size = -(-extent // like.device_mesh.size(axis))
            first = min(size * like.device_mesh.get_local_rank(axis), extent)
            share = share.narrow(placement.dim, first, min(size, extent - first))
        elif not placement.is_replicate():
            return None
    return share._map(torch.clone, whole.dtype) if share.held() else share.dequantize()


def _with_local(like: Any, local: Tensor) -> nn.Parameter:
    sharded = type(like).from_local(
        local, like.device_mesh, like.placements, run_check=False, shape=like.shape,
        stride=like.stride(),
    )  # fmt: skip
    return nn.Parameter(sharded, requires_grad=False)


def shard_like(whole: QuantizedWeight, like: Any) -> nn.Parameter:
    share = _own_share(whole, like)
    if share is None:
        raise Error(f"a weight that is placed as {like.placements} cannot be quantised")
    return _with_local(like, share)


def keep_codes(whole: QuantizedWeight, sharded: Any) -> Any:
    """distribute_tensor has scattered whole's values. Where they are its own, keep the codes."""
    local = sharded._local_tensor.detach()
    if whole.requires_grad or is_quantized(sharded) or sharded.shape != whole.shape:
        return sharded
    share = _own_share(whole.to(local.device), sharded)
    is_kept = isinstance(share, QuantizedWeight) and share.dtype == local.dtype
    return _with_local(sharded, share if is_kept and share.copy_(local).held() else local)
