"""Causal attention whose bits depend only on a query and on the keys and values that it sees.

A product's sum ignores trailing zeros, but leading ones would move its steps. So a key's column is
its position among its sequence's real tokens. Under a sliding window of W keys, each W positions
from a multiple of W are summed apart, and those sums are added in order.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from .._native import Error
from ..torch._invariant import outside, product, row_sums

NAME = "tilemma_invariant"
# By the kind of device: the queries in a block, and what its keys are padded to a multiple of, so
# that rows are aligned and plans are few. Neither changes a bit.
BLOCKS = {"cpu": (128, 1), "cuda": (512, 64)}
CAUSAL, WINDOW, PACKED = (
    "causal_mask_function",
    "sliding_window_overlay",
    "packed_sequence_mask_function",
)


class Block(NamedTuple):
    """Some queries, the cache's places of the keys in each column, and which each query ignores."""

    queries: slice
    keys: Tensor | slice
    hidden: Tensor


@dataclass
class Layout:
    """Stands in for the mask. `places` has the cache's places of the positions from `first` on."""

    positions: Tensor  # of the queries; padding has that of the token before it
    places: Tensor
    first: Tensor | int
    is_padded: bool
    past: int  # no query's position exceeds this plus its index
    end: int  # or reaches this
    window: int | None

    ndim = 4  # so that Transformers takes it for a finished mask

    def on(self, device: torch.device) -> "Layout":
        """A model may span several devices."""
        if self.places.device == device:
            return self
        names = [name for name, x in vars(self).items() if isinstance(x, Tensor)]
        return replace(self, **{name: getattr(self, name).to(device) for name in names})

    def block(self, start: int, stop: int) -> Block:
        own, window = self.positions[:, start:stop, None], self.window
        end = min(self.past + stop, self.end)
        slides = window is not None and end > window
        count = min(2 * window - 2 + stop - start, end) if window and slides else end
        count += -count % BLOCKS[own.device.type][1]
        columns = torch.arange(count, device=own.device)[None]
        if window and slides:
            columns = columns + (own[:, 0] - window + 1).clamp(min=0) // window * window
        hidden = columns[:, None] > own
        if window and slides:
            hidden |= columns[:, None] <= own - window
        keys: Tensor | slice = slice(count)
        if slides or self.is_padded or count > self.places.shape[1]:
            wanted = (columns - self.first).clamp(0, self.places.shape[1] - 1)
            keys = self.places.gather(1, wanted.expand(len(self.places), -1))
        return Block(slice(start, stop), keys, hidden[:, None, None])

    @cached_property
    def only_block(self) -> Block:
        return self.block(0, self.positions.shape[1])

    def blocks(self) -> Iterator[Block]:
        """From the last, so that each fits in the memory that the one before it freed.

        Several are made again for each layer, since together they would grow as the square.
        """
        count, step = self.positions.shape[1], BLOCKS[self.places.device.type][0]
        if count <= step:
            return iter([self.only_block])
        starts = reversed(range(0, count, step))
        return (self.block(start, min(start + step, count)) for start in starts)


@dataclass
class Packing:
    """Rows that each hold several sequences, and where in each row those start and end."""

    bounds: list[list[int]]
    window: int | None


def _terms(mask: Any) -> dict[str, Any]:
    """The rules that one of Transformers' mask functions joins, by the functions that made them."""
    maker = mask.__qualname__.split(".")[0]
    if maker != "and_masks":
        return {maker: mask}
    (terms,) = (cell.cell_contents for cell in mask.__closure__)
    return {name: own for term in terms for name, own in _terms(term).items()}


def _pack(is_same: Any, rows: int, length: int, window: int | None, device: Any) -> Packing:
    later = torch.arange(1, length, device=device)
    follows = is_same(torch.arange(rows, device=device)[:, None], 0, later, later - 1).tolist()
    starts = [[i + 1 for i, own in enumerate(row) if not own] for row in follows]
    return Packing([[0, *own, length] for own in starts], window)


def _check_window(layout: Layout, window: int, is_real: Tensor) -> None:
    """The cache keeps the last places, and so too few tokens if there is padding among them."""
    if is_real.is_cuda and torch.cuda.is_current_stream_capturing():
        return
    oldest = (layout.positions - window + 1).clamp(min=0)
    if (is_real & (oldest < layout.first)).any():
        raise Error(
            "padding has pushed tokens out of a sliding window's cache; pad on the left, or give "
            "past_key_values=DynamicCache(), which keeps every token"
        )


def _lay_out(
    queries: int, keys: int, past: Any, dropped: int, mask: Any, window: int | None, device: Any
) -> Layout:
    """`past` places come before the queries, and the cache has dropped the first of those."""
    end = dropped + keys
    bounds = past if isinstance(past, int) else end, end, window
    slots = torch.arange(queries, device=device) + past
    if mask is None or (mask.is_cpu and mask.shape[1] == end and mask.all()):
        return Layout(slots[None], torch.arange(keys, device=device)[None], dropped, False, *bounds)
    mask = nn.functional.pad(mask, (0, end - mask.shape[1]))
    held = mask[:, dropped:]
    order = held.logical_not().byte().sort(stable=True).indices
    # The last real key fills the spare columns, since padding's values need not be finite.
    last = (held.sum(1, keepdim=True) - 1).clamp(min=0)
    places = order.gather(1, torch.arange(keys, device=device).minimum(last))
    first = mask[:, :dropped].sum(1, keepdim=True)
    layout = Layout(mask.cumsum(1)[:, slots] - 1, places, first, True, *bounds)
    if dropped and window:
        _check_window(layout, window, mask[:, slots])
    return layout


def make_mask(
    *,
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: Any,
    kv_offset: int,
    mask_function: Any,
    attention_mask: Any,
    device: Any,
    local_size: int | None = None,
    **_: Any,
) -> Layout | Packing:
    if isinstance(attention_mask, Layout):
        return attention_mask
    terms = _terms(mask_function)
    if CAUSAL not in terms or terms.keys() - {CAUSAL, WINDOW, PACKED}:
        raise Error(f"batch-invariant attention is causal, and cannot follow {', '.join(terms)}")
    if PACKED in terms:
        return _pack(terms[PACKED], batch_size, q_length, local_size, device)
    return _lay_out(q_length, kv_length, q_offset, kv_offset, attention_mask, local_size, device)


def _take(x: Tensor, places: Tensor | slice) -> Tensor:
    if isinstance(places, slice):
        return x[:, :, places]
    if len(places) == 1:
        return x.index_select(2, places[0])
    return x[torch.arange(len(x), device=x.device)[:, None], :, places].transpose(1, 2)


@dataclass
class Attention:
    """Queries, keys and values are sequences x heads x tokens x features."""

    scaling: float
    cap: float | None
    sinks: Tensor | None
    dropout: float

    def _of_block(self, query: Tensor, key: Tensor, value: Tensor, hidden: Any, run: Any) -> Tensor:
        """Each run of so many keys is summed apart."""
        run = run or key.shape[2]
        grouped = query.unflatten(1, (key.shape[1], -1))
        scores = product(grouped.flatten(2, 3), key.mT).unflatten(2, grouped.shape[2:4])
        scores = scores * self.scaling
        if self.cap is not None:
            scores = (scores / self.cap).tanh() * self.cap
        scores = scores.masked_fill_(hidden, -torch.inf)
        top = scores.detach().amax(-1, keepdim=True).clamp(min=torch.finfo(scores.dtype).min)
        if self.sinks is not None:
            sinks = self.sinks.to(scores.dtype).view(key.shape[1], -1, 1, 1)
            top = top.maximum(sinks.detach())
        weights = scores.sub_(top).exp_().flatten(2, 3)
        if not torch.version.hip:  # on RDNA3's matrix unit, a value times 0 can change a sum
            weights = weights.to(value.dtype)
        kept = nn.functional.dropout(weights, self.dropout) if self.dropout else weights
        sums, total = product(kept[..., :run], value[:, :, :run]), row_sums(weights[..., :run])
        for start in range(run, key.shape[2], run):
            part = slice(start, start + run)
            sums = sums + product(kept[..., part], value[:, :, part])
            total = total + row_sums(weights[..., part])
        if self.sinks is not None:
            total = total + (sinks - top).exp().flatten(2, 3)
        # The top score weighs 1, so only padding, which may see no key, has a smaller total.
        result = (sums / total.clamp(min=0.5)).to(query.dtype)
        return result.view(*query.shape[:3], -1).transpose(1, 2)

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, layout: Layout) -> Tensor:
        run = layout.window
        results = [
            self._of_block(query[:, :, own], _take(key, keys), _take(value, keys), hidden, run)
            for own, keys, hidden in layout.blocks()
        ]
        return torch.cat(results[::-1], 1)

    def packed(self, query: Tensor, key: Tensor, value: Tensor, packing: Packing) -> Tensor:
        def alone(row: int, start: int, stop: int) -> Tensor:
            q, k, v = (x[row : row + 1, :, start:stop] for x in (query, key, value))
            count = stop - start
            return self(q, k, v, _lay_out(count, count, 0, 0, None, packing.window, q.device))

        rows = [[alone(i, *x) for x in pairwise(own)] for i, own in enumerate(packing.bounds)]
        return torch.cat([torch.cat(row, 1) for row in rows])


def attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Any,
    dropout: float = 0.0,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    attention = Attention(scaling or query.shape[-1] ** -0.5, softcap, s_aux, dropout)
    if torch.is_autocast_enabled(kind := query.device.type):  # rotations and caches widen them
        query, key, value = (x.to(torch.get_autocast_dtype(kind)) for x in (query, key, value))
    if isinstance(attention_mask, Packing):
        return attention.packed(query, key, value, attention_mask), None
    if not isinstance(attention_mask, Layout):
        raise Error("batch-invariant attention needs an attention_mask of two axes, or none")
    return attention(query, key, value, attention_mask.on(query.device)), None


AttentionInterface.register(NAME, partial(outside, attend))
AttentionMaskInterface.register(NAME, partial(outside, make_mask))
