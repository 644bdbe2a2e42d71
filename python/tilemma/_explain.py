"""A plan in words, and as source."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Explanation:
    """What a product does. The sentences are for people, and may change."""

    target: str
    instruction: str
    accumulator: str
    kernel: str
    matrix_unit: bool
    roundings: tuple[str, ...]
    refusals: tuple[str, ...]
    ignored: tuple[str, ...]
    schedule: tuple[str, ...]

    def __str__(self) -> str:
        lines = []
        for name, value in asdict(self).items():
            entries = [f"- {line}" for line in value] if isinstance(value, tuple) else [value]
            lines += [f"{'' if i else name:13}{entry}" for i, entry in enumerate(entries)]
        return "\n".join(lines)


def explain(
    a: Any, b: Any, *, target: str | None = None, **operation: Unpack[_native.Operation]
) -> Explanation:
    """Explain matmul with the same arguments, on target or else on the arrays' own device."""
    return Explanation(*_native.explain(a, b, target=target, **operation))


@dataclass(frozen=True)
class Kernel:
    """A GPU plan's standalone source. launch has its arguments, grids and workspace."""

    target: str
    shape: tuple[int, int, int]
    types: tuple[str, str, str]
    policy: str
    instruction: str
    accumulator: str
    kernel: str
    launch: dict[str, Any] = field(repr=False)
    source: str = field(repr=False)


def emit(
    a: Any,
    b: Any,
    *,
    target: str | None = None,
    name: str | None = None,
    **operation: Unpack[_native.Operation],
) -> Kernel:
    """Return the kernel for matmul with the same arguments, on target or else the arrays' GPU.

    It is for the arrays' shapes, types, strides and alignment, so they may be numpy.empty's.
    A name replaces tilemma in tilemma_matmul and the other entries, so that kernels link together.
    """
    fields = _native.emit(a, b, target=target, name=name, **operation)
    fields["launch"] = json.loads(fields["launch"])
    return Kernel(**fields)
