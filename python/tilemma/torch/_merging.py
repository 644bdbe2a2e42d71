"""Layers whose weights lie end to end in memory, so that one product can serve them all.

Each parameter stays itself, and is a view of the shared memory.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from . import _joining
from ._codes import Codes
from ._extended import Factor
from ._weight import QuantizedWeight


def _span(tensors: Sequence[Tensor]) -> Tensor | None:
    """One view of the tensors, if they follow each other in one storage."""
    first, end = tensors[0], tensors[0].storage_offset()
    for x in tensors:
        if (x.dtype, x.shape[1:], x.storage_offset()) != (first.dtype, first.shape[1:], end):
            return None
        if not x.is_contiguous() or x.untyped_storage() is not first.untyped_storage():
            return None
        end += x.numel()
    shape = sum(len(x) for x in tensors), *first.shape[1:]
    return first.detach().as_strided(shape, torch._prims_common.make_contiguous_strides_for(shape))


def _end_to_end(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """The same values, in memory that has a span."""
    first = tensors[0]
    is_unlike = any((x.dtype, x.device) != (first.dtype, first.device) for x in tensors)
    if is_unlike or first.is_meta or (first.is_cpu and first.is_shared()):
        return tensors
    if _span(tensors) is not None:
        return tensors
    whole = _joining.concatenate([x.detach() for x in tensors], 0).contiguous()
    return whole.split_with_sizes([len(x) for x in tensors])


def _are_plain(tensors: Sequence[Any]) -> bool:
    return all(type(x) is nn.Parameter and x.layout == torch.strided for x in tensors)


def _codes_of(weights: Sequence[Any]) -> list[Codes] | None:
    """If the weights are all of their codes, and those can be joined."""
    if not all(type(x) is QuantizedWeight and x._flipped is False for x in weights):
        return None
    parts = [x._memory.content for x in weights]
    if not all(isinstance(x, Codes) and not x.has_index for x in parts):
        return None
    return parts if _joining.common_encoding(parts) is not None else None


def _tensors_of(parts: list[Codes]) -> tuple[list[Tensor], list[Tensor]]:
    return [x.elements for x in parts], [x.scales for x in parts]


def merge(layers: Sequence[Any]) -> None:
    """Moves the layers' weights together, and their biases."""
    for name in ("weight", "bias"):
        own = [x._parameters.get(name) for x in layers]
        with torch.inference_mode(own[0] is not None and own[0].is_inference()):
            if _are_plain(own):
                for parameter, values in zip(own, _end_to_end(own), strict=True):
                    parameter.data = values
            elif parts := _codes_of(own):
                elements, scales = map(_end_to_end, _tensors_of(parts))
                for i, weight in enumerate(own):
                    weight._memory.content = Codes(elements[i], scales[i], *parts[i][2:])


def alone(x: Any) -> Any:
    """A view that has its own storage, since savers write or refuse all of a shared one."""
    if type(x) is not Tensor or x.is_meta or not x.is_contiguous():
        return x
    storage, start = x.untyped_storage(), int(x.storage_offset()) * x.itemsize
    if storage.nbytes() == x.nbytes:
        return x
    with torch.inference_mode(x.is_inference()):
        return x.new_empty(0).set_(storage[start : start + x.nbytes], 0, x.shape, x.stride())


class Merged:
    """Views of all the layers' weights and biases, for as long as those stay where they are."""

    def __init__(self, parameters: list[Any]) -> None:
        """These are each layer's weight, and then each one's bias."""
        self.marks = [self._mark(x) for x in parameters]
        weights, biases = parameters[: len(parameters) // 2], parameters[len(parameters) // 2 :]
        self.sizes = [0 if x is None else len(x) for x in weights]
        self.scale_rows: Tensor | None = None
        weight: Any = _span(weights) if _are_plain(weights) else None
        if parts := _codes_of(weights):
            weight = self._join(parts)
        bias = _span(biases) if _are_plain(biases) else None
        is_whole = weight is not None and (bias is not None or all(x is None for x in biases))
        self.whole = Factor(weight, True, bias) if is_whole else None

    def _join(self, parts: list[Codes]) -> Codes | None:
        elements, scales = map(_span, _tensors_of(parts))
        if elements is None or scales is None:
            return None
        rows, places, first = _joining.common_rows(parts), [], 0
        for x in parts:
            places += [first + row // x.block[0] for row in range(0, x.shape[0], rows)]
            first += len(x.scales)
        if len(places) > len(scales):
            self.scale_rows = torch.tensor(places, device=scales.device)
        encoding = _joining.common_encoding(parts) or ()
        return Codes(elements, scales, (rows, parts[0].block[1]), parts[0].inputs, encoding)

    @staticmethod
    def _mark(x: Any) -> Any:
        if type(x) is QuantizedWeight:
            return x._memory.content
        return x.detach() if _are_plain([x]) and not x.is_meta else x

    def is_of(self, parameters: list[Any]) -> bool:
        for x, mark in zip(parameters, self.marks, strict=True):
            if type(x) is QuantizedWeight:
                if x._memory.content is not mark:
                    return False
            elif x is not mark and not (
                type(x) is nn.Parameter and type(mark) is Tensor and x.is_set_to(mark)
            ):
                return False
        return True

    def factor(self) -> Factor | None:
        """Scales that must be repeated are read on each call, since they may be written to."""
        if self.whole is None or self.scale_rows is None:
            return self.whole
        codes = self.whole.weight
        own = codes.scales.view(torch.uint8) if codes.scales.itemsize == 1 else codes.scales
        scales = own.index_select(0, self.scale_rows).view(codes.scales.dtype)
        return Factor(Codes(codes.elements, scales, *codes[2:]), True, self.whole.bias)
