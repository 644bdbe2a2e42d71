"""The description of encoded weights, which the library makes and reads."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from . import _native

ENCODED_FORMATS = ("int4", "nvfp4")
SCALE_TYPES = {2: "f32", 3: "f16", 4: "bf16", 5: "e4m3", 13: "i8", 14: "u8", 16: "e8m0"}
E2M1 = tuple(sign * x for sign in (1, -1) for x in (0, 0.5, 1, 1.5, 2, 3, 4, 6))


class Layout(NamedTuple):
    """The bytes of a matrix and of a record, and where a record's scales and zero points start."""

    bytes: int
    record_bytes: int
    scales: int
    zeros: int


def _word(index: int) -> Any:
    return property(lambda self: self[index])


class Encoding(tuple[int, ...]):
    """The 32-bit words of a tlm_encoding that follow its size. State dicts store them."""

    code_bits, group, zero_point, has_zeros = _word(0), _word(1), _word(3), _word(4)
    has_table, has_index, has_minima, has_outer = _word(5), _word(6), _word(9), _word(10)

    @classmethod
    def named(cls, format: str, group: int, values: Any) -> Encoding:
        return cls(_native.encoding_named(format, group, values))

    @property
    def scale(self) -> str:
        return SCALE_TYPES[self[8]]

    @property
    def name(self) -> str:
        if not self.has_table:
            return f"int{self.code_bits}"
        is_e2m1 = struct.unpack("16f", struct.pack("16i", *self[16:])) == E2M1
        return {"e4m3": "nvfp4", "e8m0": "mxfp4"}.get(self.scale if is_e2m1 else "", "table4")

    def layout(self, k: int, n: int) -> Layout:
        return Layout(*_native.record_layout(self, k, n))

    def rows(self, k: int, n: int) -> tuple[int, int]:
        """The shape of the bytes, as rows of a record each. An index takes more rows."""
        size, width, _, _ = self.layout(k, n)
        return -(-size // width) if width else n, width
