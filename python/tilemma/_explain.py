"""A plan in words."""

from __future__ import annotations

from dataclasses import asdict, dataclass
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
