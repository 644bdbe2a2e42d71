"""The derivatives of the library's activations and gates."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

SHARPNESS, LIMIT = 1.702, 7.0  # of swiglu_clamped


def _gelu(x: Tensor, approximate: str) -> tuple[Tensor, Tensor]:
    slope = torch.ops.aten.gelu_backward(torch.ones_like(x), x, approximate=approximate)
    return functional.gelu(x, approximate=approximate), slope


def _swish(x: Tensor, sharpness: float = 1) -> tuple[Tensor, Tensor]:
    share = (sharpness * x).sigmoid()
    return x * share, share * (1 + sharpness * x * (1 - share))


# Each gives the value and the slope.
ACTIVATIONS: dict[str, Callable[[Tensor], tuple[Tensor, Tensor]]] = {
    "none": lambda x: (x, torch.ones_like(x)),
    "relu": lambda x: (x.relu(), (x > 0).to(x.dtype)),
    "relu2": lambda x: (x.relu().square(), 2 * x.relu()),
    "gelu": partial(_gelu, approximate="none"),
    "gelu_tanh": partial(_gelu, approximate="tanh"),
    "silu": _swish,
}


def slopes(activation: str | None, x: Tensor, up: Tensor | None = None) -> list[Tensor]:
    """Of activation(x) * up, along x and along any up."""
    name = (activation or "none").strip().lower()
    if name == "swiglu_clamped" and up is not None:
        value, slope = _swish(x.clamp(max=LIMIT), SHARPNESS)
        return [slope * (x <= LIMIT) * (up.clamp(-LIMIT, LIMIT) + 1), value * (up.abs() <= LIMIT)]
    value, slope = ACTIVATIONS[name](x)
    return [slope] if up is None else [slope * up, value]
