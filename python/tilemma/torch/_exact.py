"""A fixed_point product whose K is sharded over process groups, with the bits of one process."""

import hashlib
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .._operands import Quantized
from .._shard import Shard
from ._codes import as_bytes
from ._weight import QuantizedWeight


class ExactProduct:
    """Takes call_directly's arguments, for this process's shards. It works in host memory."""

    def __init__(self, groups: list[Any], whole_k: int) -> None:
        self.groups, self.whole_k = groups, whole_k

    def _reduced(self, values: Any, operation: Any, device: torch.device) -> Any:
        own = torch.as_tensor(values, device=device)
        for group in self.groups:
            dist.all_reduce(own, operation, group)
        return own.cpu().numpy()

    def _operand(self, b: Tensor, transposed: bool) -> Any:
        """Every process must read its shard alike: as codes only if all have theirs."""
        found = b.held() if isinstance(b, QuantizedWeight) else None
        codes = found[0] if found and found[1] != transposed and not found[0].encoding else None
        digest = 0
        if codes:
            codes = codes.map(Tensor.cpu)
            scales = as_bytes(codes.scales).numpy().tobytes()
            digest = int.from_bytes(hashlib.sha256(scales).digest()[:7], "little")
        facts = [codes is None, bool(codes and codes.scales.shape[1] > 1), digest, -digest]
        lacks_codes, has_blocks, most, least = self._reduced(facts, dist.ReduceOp.MAX, b.device)
        if codes is None or lacks_codes:
            values = (b._read() if isinstance(b, QuantizedWeight) else b).detach().cpu()
            return values.t() if transposed else values
        # One scale along K, the same in every shard, spans the whole weight.
        depth = codes.block[1] if has_blocks or most != -least else self.whole_k
        return Quantized(
            codes.elements.t(),
            codes.scales.t(),
            codes.types,
            codes.shape[::-1],
            (depth, codes.block[0]),
        )

    def __call__(
        self, a: Tensor, b: Tensor, transposed: bool, bias: Tensor | None, dtype: Any, policy: str
    ) -> Any:
        shard = Shard(
            a.detach().reshape(a.shape[:-1].numel(), a.shape[-1]).cpu(),
            self._operand(b, transposed),
            whole_k=self.whole_k,
            bias=None if bias is None else bias.detach().cpu(),
            out_dtype=dtype,
            policy=policy,
        )
        exponents = self._reduced(shard.exponents(), dist.ReduceOp.MAX, a.device)
        squares = self._reduced(shard.squares(exponents), dist.ReduceOp.SUM, a.device)
        sums = self._reduced(shard.sums(exponents, squares), dist.ReduceOp.SUM, a.device)
        rows = shard.finish(exponents, squares, sums)
        return a.new_empty((*a.shape[:-1], rows.shape[1]), dtype=rows.dtype).copy_(
            rows.view(*a.shape[:-1], rows.shape[1])
        )
