"""A quantised matrix as plain tensors, and the operators that read it."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .. import _arrays, _native, _operands
from .._encoding import Encoding
from .._native import Error
from .._policy import Policy

ELEMENT_NAMES = {
    torch.float8_e4m3fn: "e4m3",
    torch.float8_e5m2: "e5m2",
    torch.float8_e4m3fnuz: "e4m3fnuz",
    torch.float8_e5m2fnuz: "e5m2fnuz",
    torch.int8: "i8",
    torch.uint8: "e2m1x2",
}
FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
SHORTEST_BLOCK = 16  # along K; a product with shorter blocks spends its time on the scales


class TensorError(Error, RuntimeError):
    """A tensor of the wrong type or device. nn.Linear raises a RuntimeError for that."""


def count_blocks(extent: int, block: int) -> int:
    return -(-extent // block)


def scale_type(scales: Tensor) -> str:
    name = _arrays.type_name(scales.dtype)
    return "e8m0" if name in ("uint8", "float8_e8m0fnu") else name


def as_bytes(tensor: Tensor) -> Tensor:
    """Many of PyTorch's operations, and gloo's, lack fp8."""
    return tensor.flatten().view(torch.uint8)


class Codes(NamedTuple):
    """Elements, outputs x inputs, and the scales that multiply their blocks, oriented likewise.

    uint8 elements hold e2m1 two a byte, and uint8 scales hold e8m0. With an encoding, the elements
    are records, which have their groups' scales, and `scales` multiply whole rows. Both tensors
    may have a leading axis of experts.
    """

    elements: Tensor
    scales: Tensor
    block: tuple[int, int]
    inputs: int
    encoding: tuple[int, ...] = ()

    @property
    def has_index(self) -> bool:
        """It takes rows of its own, after the records."""
        return bool(self.encoding) and Encoding(self.encoding).has_index

    @property
    def stack(self) -> tuple[int, ...]:
        return tuple(self.elements.shape[:-2])

    @property
    def shape(self) -> tuple[int, int]:
        """Of each matrix."""
        rows, width = self.elements.shape[-2:]
        return rows - (count_blocks(4 * self.inputs, width) if self.has_index else 0), self.inputs

    @property
    def group(self) -> tuple[int, int]:
        """The outputs and inputs that share their innermost scale."""
        return (1, Encoding(self.encoding).group) if self.encoding else self.block

    @property
    def is_nibbles(self) -> bool:
        return self.elements.dtype == torch.uint8 and not self.encoding

    @property
    def nbytes(self) -> int:
        return self.elements.nbytes + self.scales.nbytes

    @property
    def types(self) -> tuple[str, str]:
        return ELEMENT_NAMES[self.elements.dtype], scale_type(self.scales)

    @property
    def format(self) -> str:
        """The name of tilemma.quantize's format with these types."""
        if self.encoding:
            return Encoding(self.encoding).name
        wanted = self.types[0], "e8m0" if self.types[1] == "e8m0" else "f32"
        names = (name for name, types in _operands.FORMATS.items() if types == wanted)
        return next(names, self.types[0])

    @property
    def layout(self) -> tuple[Any, ...]:
        shape = *self.stack, *self.shape
        return shape, self.block, self.elements.dtype, self.scales.dtype, self.encoding

    def map(self, function: Callable[[Tensor], Tensor]) -> Codes:
        """Moves, copies or reallocates both tensors. The function sees bytes, so it casts none."""
        elements, scales = (function(as_bytes(x)).view(x.dtype).view(x.shape) for x in self[:2])
        return Codes(elements, scales, *self[2:])

    def dequantize(self, dtype: torch.dtype) -> Tensor:
        values: Tensor = torch.ops.tilemma.dequantize.default(*self, dtype)
        return values

    def holding(self, values: Tensor, dtype: torch.dtype) -> Codes | None:
        """These codes, or others of their format, if in that type they are exactly these values."""
        if type(values) not in (Tensor, nn.Parameter) or values.dtype not in FLOATS:
            return None
        if values.shape != self.layout[0] or values.device != self.elements.device:
            return None
        if values.is_meta:
            return None

        def is_exact(codes: Codes) -> bool:
            return torch.equal(codes.dequantize(dtype).to(values.dtype), values)

        if is_exact(self):
            return self
        if self.encoding or self.format not in _operands.FORMATS:
            return None
        codes = quantize(values, self.format, self.block)
        return codes if is_exact(codes) else None

    def with_block(self, block: tuple[int, int]) -> Codes:
        """The same values, with scales repeated for a block that divides the present one."""
        return self.window((0, 0), self.shape, block)

    def window(
        self, start: tuple[int, int], shape: tuple[int, int], block: tuple[int, int]
    ) -> Codes:
        """Each of the new blocks must lie within one of the old."""
        scales = self.scales.view(torch.uint8) if self.scales.itemsize == 1 else self.scales
        for axis, first, extent, new, old in zip(
            (-2, -1), start, shape, block, self.block, strict=True
        ):
            if new == old and first % old == 0:
                scales = scales.narrow(axis, first // old, count_blocks(extent, old))
            else:
                corners = torch.arange(first, first + extent, new, device=scales.device)
                scales = scales.index_select(axis, corners // old)
        per_byte = 2 if self.is_nibbles else 1
        elements = self.elements if self.has_index else self.elements.narrow(-2, start[0], shape[0])
        if not self.encoding:
            elements = elements.narrow(-1, start[1] // per_byte, count_blocks(shape[1], per_byte))
        return Codes(elements, scales.view(self.scales.dtype), block, shape[1], self.encoding)

    def select(self, start: tuple[int, int], shape: tuple[int, int]) -> Codes | None:
        """A rectangle of the matrix, unless it would cut bytes or records, or need short blocks."""
        if 0 in shape or (self.is_nibbles and start[1] % 2):
            return None
        if (self.encoding and shape[1] != self.inputs) or (self.has_index and shape != self.shape):
            return None
        rows, columns = (
            extent if first // size == (first + extent - 1) // size else math.gcd(first, size)
            for first, extent, size in zip(start, shape, self.block, strict=True)
        )
        if columns < min(SHORTEST_BLOCK, self.block[1], shape[1]):
            return None
        return self.window(start, shape, (rows, columns))


def from_operand(b: _operands.Quantized) -> Codes:
    """The codes of what stands in for b, and holds tensors."""
    *stack, inputs, outputs = b.shape
    if isinstance(b, _operands.Encoded):
        scales = b.scales
        if scales is None:
            scales = b.elements.new_ones((*stack, 1, 1), dtype=torch.float32)
        whole = max(outputs, 1), max(inputs, 1)
        return Codes(b.elements, scales, whole, inputs, tuple(b._encoding))
    elements, scales = (
        x.mT.view(torch.uint8) if name in ("e2m1x2", "e8m0") else x.mT
        for x, name in zip((b.elements, b.scales), b.types, strict=True)
    )
    return Codes(elements.contiguous(), scales.contiguous(), (b.block[1], b.block[0]), inputs)


def _encode(values: Tensor, format: str, block: Any) -> Codes:
    *stack, outputs, inputs = values.shape
    group = _operands.settle_group(block, (outputs, inputs), False)
    if not values.is_meta:
        return from_operand(_operands.quantize(values.detach().mT, format, block=group or None))
    encoding = Encoding.named(format, group, values.dtype)
    width = encoding.layout(inputs, outputs).record_bytes
    records = values.new_empty((*stack, outputs, width), dtype=torch.uint8)
    return from_operand(_operands.Encoded(records, None, encoding, (*stack, inputs, outputs)))


def quantize(values: Tensor, format: str, block: Any) -> Codes:
    """values are outputs x inputs, and block is a length along the inputs, or oriented likewise."""
    if _operands.is_encoded(format):
        return _encode(values, format, block)
    types, block = _operands.settle_format(format, block, tuple(values.shape[-2:]), "a")
    if types[0] not in ELEMENT_NAMES.values():
        raise Error("PyTorch has no type for fp6 weights; use tilemma.quantize")
    *stack, outputs, inputs = values.shape
    dtype = next(dtype for dtype, name in ELEMENT_NAMES.items() if name == types[0])
    width = count_blocks(inputs, 2 if dtype == torch.uint8 else 1)
    codes = Codes(
        values.new_zeros((*stack, outputs, width), dtype=torch.uint8).view(dtype),
        values.new_empty(
            (*stack, count_blocks(outputs, block[0]), count_blocks(inputs, block[1])),
            dtype=torch.uint8 if types[1] == "e8m0" else torch.float32,
        ),
        block,
        inputs,
    )
    if not values.is_meta:
        _native.convert(values.detach(), _as_operand(codes), False, 0)
    return codes


def _as_operand(codes: Codes) -> _operands.Quantized:
    return _operands.Quantized(*codes[:2], codes.types, codes.layout[0], codes.block, "a")


def _gather(elements: Tensor, scales: Tensor, block: Any, inputs: int, encoding: Any) -> Codes:
    """An operator's arguments, whose tuples have become lists."""
    return Codes(elements, scales, (block[0], block[1]), inputs, tuple(encoding))


def dequantize(*arguments: Any) -> Tensor:
    """Takes the fields of Codes, and the result's type."""
    codes, values = _gather(*arguments[:-1]), _empty_values(*arguments)
    if not codes.encoding:
        _native.convert(_as_operand(codes), values, False, 0)
        return values
    if codes.scales.shape[-2] > 1:
        codes = codes.with_block((1, codes.block[1]))
    b = _operands.Encoded(
        codes.elements, codes.scales.mT, Encoding(codes.encoding), tuple(values.mT.shape)
    )
    _native.convert(b, values.mT, True, _native.measure(values)[3])
    return values


def _empty_values(*arguments: Any) -> Tensor:
    codes = _gather(*arguments[:-1])
    return codes.elements.new_empty(codes.layout[0], dtype=arguments[-1])


@functools.cache
def _on_matrix_unit(policy: str) -> str | None:
    """None under fixed_point, whose bits must not depend on the device."""
    stated = Policy.parse(policy)
    return None if stated.fixed_point else str(replace(stated, require_matrix_unit=True))


def multiply(
    a: Tensor,
    codes: Codes,
    transposed: bool,
    bias: Tensor | None,
    dtype: torch.dtype | None,
    policy: str,
    *extras: Any,
) -> Any:
    """a @ (codes.T if transposed else codes) + bias, without a gradient; as _native.product."""
    # Untransposed, as in a gradient, the outputs are K. Records under several scales cannot be
    # read that way. Unless a matrix unit takes scales that change every few values of K, it is
    # faster to dequantise.
    if codes.encoding:
        is_readable = codes.scales.shape[-2] == 1
    else:
        is_readable = not (codes.is_nibbles or codes.block[0] < SHORTEST_BLOCK)
    if transposed or is_readable:
        return _native.product(a, codes, transposed, bias, dtype, policy, *extras)
    if a.is_cuda and not codes.encoding and (stricter := _on_matrix_unit(policy)):
        with contextlib.suppress(Error):
            return _native.product(a, codes, False, bias, dtype, stricter, *extras)
    is_exact = a.dtype == torch.bfloat16 and scale_type(codes.scales) == "e8m0"
    wide = a.dtype if is_exact or a.dtype == torch.float64 else torch.float32
    return _native.product(a, dequantize(*codes, wide), False, bias, dtype, policy, *extras)


def _multiply(a: Tensor, *rest: Any) -> Any:
    return multiply(a, _gather(*rest[:5]), *rest[5:])


def _empty_product(a: Tensor, *rest: Any) -> Tensor:
    codes, (transposed, bias, dtype, _) = _gather(*rest[:5]), rest[5:]
    check_devices(a, codes.elements, bias)
    rows = *torch.broadcast_shapes(a.shape[:-2], codes.stack), a.shape[-2]
    return a.new_empty((*rows, codes.shape[0 if transposed else 1]), dtype=dtype)


def check_devices(a: Tensor, *others: Tensor | None) -> None:
    """One tensor on meta sends an operator to its fake kernel, whose result is uninitialised."""
    for other in others:
        if other is not None and other.device != a.device:
            raise TensorError(
                f"the tensors are on different devices, {a.device} and {other.device}"
            )


CODES = "Tensor elements, Tensor scales, int[2] block, int inputs, int[] encoding"
torch.library.define("tilemma::dequantize", f"({CODES}, ScalarType dtype) -> Tensor")
torch.library.impl("tilemma::dequantize", ("cpu", "cuda"), dequantize)
torch.library.register_fake("tilemma::dequantize", _empty_values)
torch.library.define(
    "tilemma::matmul_codes",
    f"(Tensor a, {CODES}, bool transposed, Tensor? bias, ScalarType dtype, str policy) -> Tensor",
)
torch.library.impl("tilemma::matmul_codes", ("cpu", "cuda"), _multiply)
torch.library.register_fake("tilemma::matmul_codes", _empty_product)
