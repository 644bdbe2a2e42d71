"""Which of a model's layers Tilemma multiplies, and why not the others."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import nn
from torch.nn.utils import parametrize

from .._arrays import type_name
from . import _fusion
from ._holder import Holder
from ._known import own_class
from ._weight import codes_of

NOTE = "_tilemma_note"  # the attribute in which a swap leaves its reason
LOOKUPS = (nn.Embedding, nn.EmbeddingBag, nn.LayerNorm, parametrize.ParametrizationList)
# Parameters with such names are added or looked up, though they have two axes.
NOT_MULTIPLIED = ("emb", "pos", "token", "bias", "_log", "scale", "zero_point")


@dataclass(frozen=True)
class Entry:
    """One layer that multiplies. bytes is what its weights hold, with their scales."""

    name: str
    kind: str
    taken: bool
    weights: str
    count: int
    bytes: int
    reason: str


class Report(list[Entry]):
    """A list of entries, which prints as a table."""

    @property
    def share_taken(self) -> float:
        """Of the weights' elements."""
        return sum(x.count for x in self if x.taken) / max(sum(x.count for x in self), 1)

    def __str__(self) -> str:
        rows = [("layer", "class", "", "weights", "bytes", "")]
        rows += [
            (x.name, x.kind, "taken" if x.taken else "left", x.weights, f"{x.bytes:,}", x.reason)
            for x in self
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, f"Tilemma multiplies {self.share_taken:.1%} of these weights."])


def _matrices(layer: Any) -> list[Any]:
    if isinstance(layer, LOOKUPS):
        return []
    if parametrize.is_parametrized(layer, "weight"):
        return [x for x in layer.parametrizations.weight.parameters() if x.dim() >= 2][-1:]
    is_linear = isinstance(layer, nn.Linear | Holder) or type(layer).__name__ == "Conv1D"
    return [
        x
        for name, x in layer.named_parameters(recurse=False)
        if not nn.parameter.is_lazy(x)
        and x.dim() >= 2
        and (sum(extent > 1 for extent in x.shape) >= 2 or (is_linear and name == "weight"))
        and not any(word in name for word in NOT_MULTIPLIED)
    ]


def multiplying_layers(model: nn.Module) -> Iterator[tuple[str, Any]]:
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Linear | Holder) or _matrices(layer):
            yield name, layer


def _reason(layer: Any, fusion: str | None) -> str:
    if not isinstance(layer, Holder):
        return str(vars(layer).get(NOTE, "swap_linear has not seen it"))
    notes = [vars(layer).get(NOTE), fusion]
    if layer._had_quantized_inputs:
        rule = "quantize_a decides" if "quantize_a" in layer.policy else "only quantize_a does"
        notes.append(f"the checkpoint quantises its activations, but here {rule}")
    return "; ".join(note for note in notes if note)


def _entry(name: str, layer: Any, fusion: str | None) -> Entry:
    matrices, taken = _matrices(layer), isinstance(layer, Holder)
    codes = [codes_of(x) for x in matrices]
    types = (
        own.format if own else type_name(x.dtype) for x, own in zip(matrices, codes, strict=True)
    )
    shards = [getattr(x, "_local_tensor", x) for x in matrices]
    sizes = zip(codes, (x.numel() * x.itemsize for x in shards), strict=True)
    return Entry(
        name=name,
        kind=own_class(layer).__name__,
        taken=taken,
        weights=" ".join(dict.fromkeys(types)),
        count=sum(x.numel() for x in matrices),
        bytes=sum(own.nbytes if own else size for own, size in sizes),
        reason=_reason(layer, fusion),
    )


def report(model: nn.Module) -> Report:
    """Return each layer that multiplies: whether Tilemma took it or left it, why, and its bytes."""
    fusions = _fusion.describe(model)
    return Report(_entry(name, x, fusions.get(x)) for name, x in multiplying_layers(model))
