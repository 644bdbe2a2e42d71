"""Operands that are prepared once: packed weights, and quantised arrays."""

from __future__ import annotations

import copy
import operator
from typing import Any, Literal, NoReturn

from . import _arrays, _native
from ._encoding import ENCODED_FORMATS, Encoding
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

    def __init__(self, b: Any, scale: Any = None, block: tuple[int, int] | None = None) -> None:
        stream = _native.measure(b.elements if isinstance(b, Quantized) else b)[3]
        self._handle, self.shape, self.nbytes = _native.pack(b, scale, block, stream)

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
        like = self._elements if self._scales is None else self._scales
        _, _, on_gpu, stream = _native.measure(like)
        values = _arrays.zeros(like, on_gpu, self.shape, "f32")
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


class Encoded(Quantized):
    """Weights as records of codes and their groups' scales. It stands in for b.

    `elements` has a row of bytes for each column of b. `scales` is None, or multiplies the whole.
    """

    def __init__(self, records: Any, scales: Any, encoding: Encoding, shape: tuple[int, ...]):
        super().__init__(
            records, scales, (encoding.name, encoding.scale), shape, (encoding.group, 1)
        )
        self._encoding = encoding

    @property
    def nbytes(self) -> int:
        return int(self._elements.nbytes + (0 if self._scales is None else self._scales.nbytes))

    def _parts(self, plain: bool) -> Any:
        return self._encoding, self._elements, self._scales, self.shape[-2:]

    def _turned(self, elements: Any) -> Any:
        return elements


def _encode(x: Any, format: str, block: Any) -> Encoded:
    shape, stored, on_gpu, stream = _native.measure(x)
    encoding = Encoding.named(format, settle_group(block, shape[-2:], True), stored)
    rows = shape[-1], encoding.layout(*shape[-2:]).record_bytes
    scales = _arrays.zeros(x, on_gpu, (*shape[:-2], 1, 1), "f32") if encoding.has_table else None
    result = Encoded(_arrays.zeros(x, on_gpu, (*shape[:-2], *rows), "u8"), scales, encoding, shape)
    _native.convert(x, result, True, stream)
    result._encoding = Encoding(_native.find_promises(result, stream))
    return result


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


def settle_block(block: Any, extents: tuple[int, ...], is_b: bool) -> tuple[int, int]:
    try:
        pair = block if isinstance(block, tuple | list) else [(1, block), (block, 1)][is_b]
        rows, columns = (operator.index(size) for size in pair)
        if 0 <= rows < 2**62 and 0 <= columns < 2**62:
            return rows or max(extents[0], 1), columns or max(extents[1], 1)
    except (TypeError, ValueError):
        pass
    raise Error(f"block must be a length along K, or (rows, columns), and not {block!r}")


def settle_group(block: Any, extents: tuple[int, ...], is_b: bool) -> int:
    """The length along K of an encoded format's groups, or 0 for its usual one."""
    if block is None:
        return 0
    across, along = settle_block(block, extents, is_b)[:: -1 if is_b else 1]
    if across != 1 or along >= 2**31:
        raise Error(f"int4 and nvfp4 have groups along K alone, and not blocks of {block!r}")
    return along


def is_encoded(format: Any) -> bool:
    return isinstance(format, str) and format.strip().lower() in ENCODED_FORMATS


def settle_format(
    format: str, block: Any, extents: tuple[int, ...], operand: Literal["a", "b"]
) -> tuple[tuple[str, str], tuple[int, int]]:
    """The types of a format's elements and scales, and its block in a matrix of these extents."""
    types = FORMATS.get(format.strip().lower()) if isinstance(format, str) else None
    if types is None:
        names = " ".join([*FORMATS, *ENCODED_FORMATS])
        raise Error(f"unknown format {format!r}; the formats are {names}")
    if block is None:
        block = MX_BLOCK if types[1] == "e8m0" else 0
    return types, settle_block(block, extents, operand == "b")


def quantize(
    x: Any,
    format: str,
    *,
    block: int | tuple[int, int] | None = None,
    operand: Literal["a", "b"] = "b",
    round_up: bool = False,
) -> Quantized:
    """Return x as elements and scales on its device, to stand in for that operand of matmul.

    "mxfp8", "mxfp6" and "mxfp4" follow OCP MX, with a power of two for each 32 values of K. "fp8",
    "int8" and the fp8 types' names have a float32 scale for each row of a or column of b. block is
    another length along K, or (rows, columns); 0 spans the axis. round_up rounds MX scales up, so
    that no value clips.

    "int4" has a scale and a zero point for each 128 values of K. "nvfp4" has an e4m3 scale for each
    16, and a float32 one for the matrix. These two are only for b.
    """
    if operand not in ("a", "b"):
        raise Error(f"operand must be 'a' or 'b', and not {operand!r}")
    if isinstance(x, _native.StandIn):
        raise Error("x is packed or quantized already")
    shape, stored, on_gpu, stream = _native.measure(x)
    if len(shape) < 2 or stored == "e2m1x2":
        raise Error(f"x must be a matrix, or a stack of them, of values; it is {stored} {shape}")
    if is_encoded(format):
        if operand != "b" or round_up:
            raise Error(f"{format} is only for the operand b, and has no MX scales to round up")
        return _encode(x, format, block)
    types, block = settle_format(format, block, shape[-2:], operand)
    result = _allocate(x, on_gpu, types, shape, block, operand)
    _native.convert(x, result, operand == "b", stream, round_up)
    if types[0] in SUB_BYTE and operand == "b" and len(shape) == 2 and not on_gpu:
        result._pack()
    return result


def pack(b: Any, scale: Any = None, *, block: tuple[int, int] | None = None) -> Packed | Quantized:
    """Return a copy of the matrix b, and of its scale, laid out once for repeated use as b.

    block is as matmul's block_b. Encoded weights are laid out already, and come back as they are.
    """
    held = b if isinstance(b, Packed | Encoded) else b._packed if isinstance(b, Quantized) else None
    if held is not None and (scale is not None or block is not None):
        raise Error("b is packed or quantized already, and cannot take another scale or block")
    return held if held is not None else Packed(b, scale, block)
