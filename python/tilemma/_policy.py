"""The numerics policy as an object. The library reads and checks it as text."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal

from . import _native

Width = Literal["auto", "wide", "narrow"]


@dataclass(frozen=True, kw_only=True)
class Policy:
    """What a product may do to its numbers. str() gives the canonical text."""

    tf32_matmuls: bool = False
    narrow_compute_f32: bool = True
    fp16_arithmetic: Width = "auto"
    bf16_arithmetic: Width = "auto"
    fp8_arithmetic: Width = "auto"
    f32_split: bool = False
    batch_invariant: bool = False
    keep_subnormals: bool | Literal["auto"] = "auto"
    saturate: bool = False
    require_matrix_unit: bool = False
    weight_arithmetic: Literal["auto", "wide"] = "auto"
    quantize_a: Literal["off", "int8", "fp8"] = "off"
    fixed_point: bool = False
    fixed_point_bits: int = 0

    def __post_init__(self) -> None:
        stated = _read(str(self))
        for field in fields(self):
            object.__setattr__(self, field.name, stated.get(field.name, field.default))

    @classmethod
    def parse(cls, text: str) -> "Policy":
        """Read text such as "bf16_arithmetic=narrow,tf32_matmuls=on"."""
        return cls(**_read(_native.policy_text(text)))

    @cached_property
    def _text(self) -> str:
        return _native.policy_text(
            ",".join(f"{f.name}={getattr(self, f.name)}" for f in fields(self))
        )

    def __str__(self) -> str:
        return self._text


def _read(canonical: str) -> dict[str, Any]:
    pairs = (pair.split("=") for pair in canonical.split(",") if pair)
    switches = {"on": True, "off": False}
    return {name: int(text) if text.isdigit() else switches.get(text, text) for name, text in pairs}
