"""One instruction's bits, and what explains a result from anywhere."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._arrays import forbid_mask, is_tensor

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _on_host(value: Any) -> Any:
    return value.detach().cpu() if is_tensor(value) else value


def _as_array(value: Any) -> Any:
    """A tensor on the host, or a NumPy array that is aligned and in this machine's byte order."""
    if is_tensor(value):
        return _on_host(value).resolve_neg()
    forbid_mask(value, "an array")
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        value = np.from_dlpack(value)
    array = np.asarray(value)
    return np.require(array, array.dtype.newbyteorder("="), "A")


def simulate_dot(a: Any, b: Any, c: Any, *, target: str, instruction: str | None = None) -> Any:
    """Return c + a.b for each row, through one of target's instructions, chained along K.

    a and b are cases x K, and c's dtype is the accumulator's. The instruction is by default the
    target's fastest for these types, and float32 means tf32 where the target has it.
    """
    if not isinstance(target, str) or not isinstance(instruction, str | None):
        raise _native.Error("target and instruction must be text")
    arrays = [_as_array(value) for value in (a, b, c)]
    a, b, c = (x.contiguous() if is_tensor(x) else np.asarray(x, order="C") for x in arrays)
    return _native.simulate_dot(a, b, c, target, instruction)


@dataclass(frozen=True)
class Cause:
    """A legitimate arithmetic that explains D.

    targets are all that give every replayed bit under policy, and exact says that there are some.
    variation, unless empty, is what must differ from their plans for that, such as a split of K.
    """

    name: str
    exact: bool
    targets: list[str]
    policy: str
    variation: str

    def __str__(self) -> str:
        policy = f" ({self.policy})" if self.policy else ""
        match = f": every replayed bit matches {' '.join(self.targets)}" if self.exact else ""
        variation = f", with {self.variation}" if self.variation else ""
        return self.name + policy + match + variation


@dataclass(frozen=True)
class Diagnosis:
    """What explains D, or where it is wrong. The sentences are for people, and may change.

    causes come likeliest first, and there are none unless D is consistent. wrong has the indices
    into D of the first 2**20 wrong elements, as judged by the arithmetic that nearest names.
    atol and rtol are for numpy.allclose, against the f64 product or another result.
    """

    consistent: bool
    causes: list[Cause]
    nearest: str
    wrong: list[tuple[int, ...]] = field(repr=False)
    wrong_count: int
    where: str
    hints: list[str]
    atol: float
    rtol: float
    largest_error: float
    elements: int
    replayed: int

    def __str__(self) -> str:
        if self.consistent:
            lines = [("cause", str(cause)) for cause in self.causes]
        else:
            lines = [("wrong", f"{self.wrong_count} of {self.elements} elements, {self.where}")]
        lines += [("hint", hint) for hint in self.hints]
        if self.replayed < self.elements:
            lines += [("replayed", f"a sample of {self.replayed} of {self.elements} elements")]
        lines += [("tolerance", f"atol={self.atol:g}, rtol={self.rtol:g}")]
        verdict = "consistent" if self.consistent else "no legitimate arithmetic explains D"
        return "\n".join(f"{name:13}{text}" for name, text in [("verdict", verdict), *lines])


def _subscripts(indices: Any, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    if not shape or not indices.size:
        return [()] * len(indices)
    return list(zip(*(axis.tolist() for axis in np.unravel_index(indices, shape)), strict=True))


def diagnose(
    a: Any, b: Any, d: Any, *, target: str | None = None, **operation: Unpack[_native.Operation]
) -> Diagnosis:
    """Say which arithmetic explains d as matmul(a, b, ...), or where d is wrong.

    policy and target are those of the tolerance alone; without a target it holds for any. c has
    its values from before the product. PyTorch tensors may be on any device.
    """
    if "out" in operation:
        raise TypeError("unexpected keyword argument 'out'")
    d = _as_array(d)
    given: dict[str, Any] = {name: _on_host(value) for name, value in operation.items()}
    fields = _native.diagnose(_on_host(a), _on_host(b), out=d, target=target, **given)
    indices = np.frombuffer(fields["wrong"], np.int64)
    fields["wrong"] = _subscripts(indices, tuple(d.shape))
    fields["hints"] = list(fields["hints"])
    fields["causes"] = [
        Cause(name, exact, list(targets), *rest) for name, exact, targets, *rest in fields["causes"]
    ]
    return Diagnosis(**fields)
