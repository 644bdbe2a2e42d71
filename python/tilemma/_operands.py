"""Operands that are prepared once: packed weights, and quantised arrays."""

from __future__ import annotations

import copy
import operator
from typing import Any, Literal, NoReturn

from . import _arrays, _native
from ._native import Error

MX_BLOCK = 32
ROW_UNIT = 32  # of K: rows then start at multiples of 16 bytes, as GPUs and tlm_unpack want them

# A format's elements, and its scales.
FORMATS = {
    "mxfp8": ("e4m3", "e8m0"),
    "mxfp8_e4m3": ("e4m3", "e8m0"),
    "mxfp8_e5m2": ("e5m2", "e8m0"),
    "mxfp6": ("e2m3", "e8m0"),
    "mxfp6_e2m3": ("e2m3", "e8m0"),
    "mxfp6_e3m2": ("e3m2", "e8m0"),
    "mxfp4": ("e2m1x2", "e8m0"),
    "fp8": ("e4m3", "f32"),
    "int8": ("i8", "f32"),
    **{name: (name, "f32") for name in ["e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "i8"]},
}
SUB_BYTE = ("e2m1x2", "e2m3", "e3m2")


class Packed(_native.StandIn):
    """A matrix and its scales, laid out for one device in this process. It stands in for b."""

    shape: tuple[int, int]
    nbytes: int

    def __init__(self, b: Any, scale: Any = None) -> None:
        stream = _native.measure(b.elements if isinstance(b, Quantized) else b)[3]
        self._handle, self.shape, self.nbytes = _native.pack(b, scale, stream)

    def _parts(self, plain: bool) -> Any:
        return self._handle

    def __repr__(self) -> str:
        return f"<tilemma.Packed {self.shape}, {self.nbytes} bytes>"

    def __deepcopy__(self, memo: Any) -> Packed:
        return self

    def __copy__(self) -> Packed:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Packed belongs to its process; save the weights, and pack them again")


class Quantized(_native.StandIn):
    """Elements and the scales that multiply their blocks. It stands in for its operand.

    Arrays are oriented like the operand, and so is `block`. A type that the arrays' library lacks
    comes as uint8 codes. e2m1x2 has two elements a byte along K, the low nibble first.
    """

    def __init__(
        self,
        elements: Any,
        scales: Any,
        types: tuple[str, str],
        shape: tuple[int, ...],
        block: tuple[int, int],
        operand: Literal["a", "b"] = "b",
    ) -> None:
        self.types, self.shape, self.block, self.operand = types, shape, block, operand
        self._elements, self._scales = elements, scales
        self._packed: Packed | None = None

    @property
    def elements(self) -> Any:
        """A copy, if they are held packed."""
        if self._packed is None:
            return self._elements
        plain = _allocate(self._scales, False, self.types, self.shape, self.block, "b")
        _native.unpack(self._packed._handle, plain)
        return plain._elements

    @property
    def scales(self) -> Any:
        """Likewise."""
        return self._scales if self._packed is None else copy.deepcopy(self._scales)

    def _pack(self) -> None:
        self._packed, self._elements = Packed(self), None

    @property
    def nbytes(self) -> int:
        held = self._elements if self._packed is None else self._packed
        return int(held.nbytes + self._scales.nbytes)

    def _parts(self, plain: bool) -> Any:
        if self._packed is not None and not plain:
            return self._packed._handle
        is_b = self.operand == "b"
        depth = self.shape[-2 if is_b else -1]
        return is_b, self.elements, self._scales, *self.types, depth, self.block

    def dequantize(self) -> Any:
        """Return each element times its scale, in float32."""
        _, _, on_gpu, stream = _native.measure(self._scales)
        values = _arrays.zeros(self._scales, on_gpu, self.shape, "f32")
        _native.convert(self, values, self.operand == "b", stream)
        return values

    def __repr__(self) -> str:
        return (
            f"<tilemma.Quantized {self.operand} {self.shape}, "
            f"{self.types[0]} with {self.types[1]} scales for blocks of {self.block}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        """With K last, so that it stays the contiguous axis."""
        packed = self._packed is not None
        return {**vars(self), "_elements": self._turned(self.elements), "_packed": packed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _packed=None)
        self._elements = self._turned(state["_elements"])
        if state["_packed"]:
            self._pack()

    def _turned(self, elements: Any) -> Any:
        return elements.swapaxes(-1, -2) if self.operand == "b" else elements


def _allocate(
    like: Any,
    on_gpu: bool,
    types: tuple[str, str],
    shape: tuple[int, ...],
    block: tuple[int, int],
    operand: Literal["a", "b"],
) -> Quantized:
    """Zeros, in rows along K."""
    order = -1 if operand == "b" else 1
    (outer, depth), (outer_block, depth_block) = shape[-2:][::order], block[::order]
    per_byte = 2 if types[0] == "e2m1x2" else 1
    pitch = -(-depth // ROW_UNIT) * ROW_UNIT // per_byte
    counts = -(-outer // outer_block), -(-depth // depth_block)
    elements = _arrays.zeros(like, on_gpu, (*shape[:-2], outer, pitch), types[0])
    arrays = [
        elements[..., : -(-depth // per_byte)],
        _arrays.zeros(like, on_gpu, (*shape[:-2], *counts), types[1]),
    ]
    elements, scales = (x.swapaxes(-1, -2) if operand == "b" else x for x in arrays)
    return Quantized(elements, scales, types, shape, block, operand)


def _block_of(block: Any, extents: tuple[int, ...], is_b: bool) -> tuple[int, int]:
    try:
        pair = block if isinstance(block, tuple | list) else [(1, block), (block, 1)][is_b]
        rows, columns = (operator.index(size) for size in pair)
        if 0 <= rows < 2**62 and 0 <= columns < 2**62:
            return rows or max(extents[0], 1), columns or max(extents[1], 1)
    except (TypeError, ValueError):
        pass
    raise Error(f"block must be a length along K, or (rows, columns), and not {block!r}")


def quantize_plain(x: Any, format: str, block: Any, operand: Literal["a", "b"]) -> Quantized:
    """quantize, with the elements always in an array."""
    types = FORMATS.get(format.strip().lower()) if isinstance(format, str) else None
    if types is None:
        raise Error(f"unknown format {format!r}; the formats are {' '.join(FORMATS)}")
    if operand not in ("a", "b"):
        raise Error(f"operand must be 'a' or 'b', and not {operand!r}")
    if isinstance(x, _native.StandIn):
        raise Error("x is packed or quantized already")
    shape, stored, on_gpu, stream = _native.measure(x)
    if len(shape) < 2 or stored == "e2m1x2":
        raise Error(f"x must be a matrix, or a stack of them, of values; it is {stored} {shape}")
    if block is None:
        block = MX_BLOCK if types[1] == "e8m0" else 0
    result = _allocate(
        x, on_gpu, types, shape, _block_of(block, shape[-2:], operand == "b"), operand
    )
    _native.convert(x, result, operand == "b", stream)
    return result


def quantize(
    x: Any,
    format: str,
    *,
    block: int | tuple[int, int] | None = None,
    operand: Literal["a", "b"] = "b",
) -> Quantized:
    """Return x as elements and scales on its device, to stand in for that operand of matmul.

    "mxfp8", "mxfp6" and "mxfp4" follow OCP MX, with a power of two for each 32 values of K. "fp8",
    "int8" and the fp8 types' names have a float32 scale for each row of a or column of b. block is
    another length along K, or (rows, columns); 0 spans the axis.
    """
    result = quantize_plain(x, format, block, operand)
    on_gpu = _native.measure(result.scales)[2]
    if result.types[0] in SUB_BYTE and operand == "b" and len(result.shape) == 2 and not on_gpu:
        result._pack()
    return result


def pack(b: Any, scale: Any = None) -> Packed:
    """Return a copy of the matrix b, and of its scale, laid out once for repeated use as b."""
    held = b if isinstance(b, Packed) else b._packed if isinstance(b, Quantized) else None
    if held is not None and scale is not None:
        raise Error("b is packed or quantized already, and cannot take another scale")
    return held if held is not None else Packed(b, scale)
