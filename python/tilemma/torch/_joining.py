"""Putting several matrices of codes together, and taking one apart."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._native import Error
from ._codes import Codes, count_blocks

PROMISES = range(12, 16)  # an encoding's words that are sets of types


def _kind(codes: Codes) -> tuple[Any, ...]:
    elements, scales, block, inputs, encoding = codes
    return elements.dtype, scales.dtype, block[1], inputs, len(encoding)


def common_encoding(parts: Sequence[Codes]) -> tuple[int, ...] | None:
    """With the promises that all the parts make. There is none if their formats differ."""
    first = parts[0]
    words = first.encoding
    for other in parts[1:]:
        if _kind(other) != _kind(first):
            return None
        if other.encoding != words:
            pairs = list(enumerate(zip(words, other.encoding, strict=True)))
            if any(x != y and i not in PROMISES for i, (x, y) in pairs):
                return None
            words = tuple(x & y for _, (x, y) in pairs)
    return words


def alike(b: Codes, up: Codes) -> tuple[Codes, Codes] | None:
    """Two matrices of one shape with the same blocks and strides, as a gate needs."""
    if common_encoding([b, up]) is None:
        return None
    if b.block != up.block:
        block = math.gcd(b.block[0], up.block[0]), b.block[1]
        b, up = b.with_block(block), up.with_block(block)
    if b.elements.stride() != up.elements.stride():
        b, up = (x._replace(elements=x.elements.contiguous()) for x in (b, up))
    if b.scales.stride() != up.scales.stride():
        b, up = (x._replace(scales=x.scales.contiguous()) for x in (b, up))
    return b, up


def halves(codes: Codes) -> tuple[Codes, Codes] | None:
    """Views of the first and last outputs, if the scales allow."""
    half, rows = codes.shape[0] // 2, codes.block[0]
    is_shared = codes.scales.shape[-2] == 1
    if codes.has_index or not (is_shared or half % rows == 0):
        return None
    scales = (codes.scales,) * 2 if is_shared else codes.scales.chunk(2, -2)
    first, last = codes.elements.chunk(2, -2)
    rest: Any = (min(rows, half), codes.block[1]), *codes[3:]
    return Codes(first, scales[0], *rest), Codes(last, scales[1], *rest)


def alternates(codes: Codes) -> tuple[Codes, Codes] | None:
    """Views of the even and odd outputs, if they have their own scales and are not records."""
    if codes.encoding or codes.block[0] != 1:
        return None
    elements, scales = (x.unflatten(-2, (-1, 2)).unbind(-2) for x in codes[:2])
    return Codes(elements[0], scales[0], *codes[2:]), Codes(elements[1], scales[1], *codes[2:])


def concatenate(tensors: Sequence[Tensor], axis: int) -> Tensor:
    """Of any type, fp8 too."""
    dtype = tensors[0].dtype
    own = [x.view(torch.uint8) for x in tensors] if dtype.itemsize == 1 else list(tensors)
    return torch.cat(own, axis).view(dtype)


def common_rows(parts: Sequence[Codes]) -> int:
    """The longest block of outputs that the parts, put end to end, can all have."""
    lengths = [x.block[0] for x in parts if x.block[0] < x.shape[0]]
    rows = math.gcd(*lengths, *(x.shape[0] for x in parts[:-1]))
    return rows or parts[0].block[0]


def _in_one_format(parts: Sequence[Codes]) -> tuple[int, ...]:
    if (encoding := common_encoding(parts)) is None:
        raise Error(f"its parts differ in format ({', '.join(sorted({x.format for x in parts}))})")
    return encoding


def join_outputs(parts: Sequence[Codes]) -> Codes:
    """One matrix, with each part's outputs in turn."""
    first, encoding = parts[0], _in_one_format(parts)
    block = common_rows(parts), first.block[1]
    elements = [x.elements[: x.shape[0]] for x in parts]
    if first.has_index:
        indices = [x.elements[x.shape[0] :] for x in parts]
        if not all(torch.equal(indices[0], own) for own in indices):
            raise Error("its parts differ in their g_idx")
        elements.append(indices[0])
    scales = concatenate([x.with_block(block).scales for x in parts], 0)
    assert len(scales) == count_blocks(sum(x.shape[0] for x in parts), block[0])
    return Codes(concatenate(elements, 0), scales, block, first.inputs, encoding)


def stack(parts: Sequence[Codes]) -> Codes:
    """Matrices of one shape, as experts."""
    first, encoding = parts[0], _in_one_format(parts)
    if any(x.shape != first.shape for x in parts):
        raise Error("its experts differ in shape")
    block = math.gcd(*(x.block[0] for x in parts)), first.block[1]
    elements = concatenate([x.elements[None] for x in parts], 0)
    scales = concatenate([x.with_block(block).scales[None] for x in parts], 0)
    return Codes(elements, scales, block, first.inputs, encoding)
