"""PyTorch's functions in forms whose bits do not depend on an element's place in its tensor.

PyTorch orders a sum by the tensor's shape and its threads, and computes silu, sigmoid and gelu by
other code in the last elements of a run. Here each sum is one of Tilemma's products. All else is
built from operations that round correctly, and from sqrt, exp, tanh, erf, sin and cos of wide
floats, for which PyTorch has one routine for every element.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .._native import Error
from ._operator import wide
from ._product import linear, matmul, multiply

POLICY = "batch_invariant=on"

# They move, make or compare values, or round each result correctly. The first few only describe a
# tensor, and are here because they are called so often.
EXACT_NAMES = """
    __get__ size dim __getitem__ __setitem__ __iter__ _make_subclass requires_grad_ view view_as
    reshape reshape_as flatten unflatten squeeze unsqueeze transpose permute movedim t expand
    expand_as repeat repeat_interleave contiguous clone detach narrow select chunk split unbind cat
    concat stack pad roll flip view_as_complex view_as_real to type type_as float double half
    bfloat16 cpu cuda copy_ fill_ zero_ embedding gather scatter scatter_ index_select index_copy
    index_copy_ masked_fill masked_fill_ where zeros_like ones_like empty_like full_like new_zeros
    new_ones new_empty new_full new_tensor tensor as_tensor max min amax amin maximum minimum clamp
    clamp_ clip relu abs neg square add add_ sub sub_ __rsub__ mul_ div div_ dropout as_strided
"""
EXACT = frozenset(EXACT_NAMES.split())


def product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b in a wide float, whatever autocast says."""
    result: Tensor = multiply(a, b, False, None, wide(a.dtype), POLICY)
    return result


def row_sums(x: Tensor) -> Tensor:
    """In a wide float. The last axis stays."""
    rows = x.reshape(x.shape[:-1].numel(), x.shape[-1])
    return product(rows, x.new_ones(x.shape[-1], 1)).view(*x.shape[:-1], 1)


def _widened(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def call(x: Tensor, *arguments: Any, inplace: bool = False, **options: Any) -> Tensor:
        result = function(x.to(wide(x.dtype)), *arguments, **options).to(x.dtype)
        return x.copy_(result) if inplace else result

    return call


def _reduction(is_mean: bool) -> Callable[..., Tensor]:
    def reduce(x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
        given = [dim] if isinstance(dim, int) else dim or range(x.dim())
        axes = sorted(axis % x.dim() for axis in given) if x.dim() else []
        rows = x.movedim(axes, list(range(-len(axes), 0))).flatten(-len(axes)) if axes else x[None]
        sums = row_sums(rows)
        shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdim or i not in axes]
        return (sums / rows.shape[-1] if is_mean else sums).view(shape).to(dtype or x.dtype)

    return reduce


def _softmax(x: Tensor, dim: int, dtype: Any = None, _stacklevel: int = 0) -> Tensor:
    rows = x.movedim(dim, -1).to(wide(dtype or x.dtype))
    powers = (rows - rows.detach().amax(-1, keepdim=True)).exp()
    return (powers / row_sums(powers)).movedim(-1, dim).to(dtype or x.dtype)


def _layer_norm(
    x: Tensor, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    rows = x.flatten(-len(normalized_shape))
    rows = rows - row_sums(rows) / rows.shape[-1]
    result = (rows / (row_sums(rows * rows) / rows.shape[-1] + eps).sqrt()).view(x.shape)
    result = result if weight is None else result * weight
    return result if bias is None else result + bias


def _one_plus_decay(x: Tensor) -> Tensor:
    """1 + exp(-x), kept finite, or its gradient would be NaN."""
    return x.neg().clamp(max=math.floor(math.log(torch.finfo(x.dtype).max))).exp() + 1


def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).tanh())
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).erf())


def _power(x: Any, exponent: Any) -> Any:
    if not isinstance(x, Tensor) or isinstance(exponent, Tensor) or exponent not in (2, 3):
        return NotImplemented
    return x * x if exponent == 2 else x * x * x


def _times(x: Any, y: Any) -> Any:
    """A complex product fuses its operations in some places only."""
    if not all(isinstance(own, Tensor) and own.is_complex() for own in (x, y)):
        return x * y
    return torch.complex(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)


def _topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """Of equal values, the first wins."""
    ordered = x.sort(stable=True, dim=dim, descending=largest)
    values, indices = (own.narrow(dim, 0, k).clone() for own in ordered)
    return torch.return_types.topk((values, indices))


REPLACED: dict[str, Callable[..., Any]] = {
    "linear": lambda x, weight, bias=None: linear(x, weight, bias, False, POLICY),
    "matmul": lambda a, b: matmul(a, b, policy=POLICY),
    "sum": _reduction(is_mean=False),
    "mean": _reduction(is_mean=True),
    "softmax": _softmax,
    "layer_norm": _widened(_layer_norm),
    "silu": _widened(lambda x: x / _one_plus_decay(x)),
    "sigmoid": _widened(lambda x: _one_plus_decay(x).reciprocal()),
    "gelu": _widened(_gelu),
    "rsqrt": _widened(lambda x: x.sqrt().reciprocal()),
    "pow": _power,
    "mul": _times,
    "polar": lambda size, angle: torch.complex(size * angle.cos(), size * angle.sin()),
    "topk": _topk,
    **{x: _widened(getattr(torch, x)) for x in ("sqrt", "exp", "tanh", "erf", "sin", "cos")},
}


def _has_floats(arguments: Any) -> bool:
    return any(
        _has_floats(x)
        if isinstance(x, list | tuple)
        else isinstance(x, Tensor) and (x.is_floating_point() or x.is_complex())
        for x in arguments
    )


def _caller() -> str:
    """The class of the innermost module that is running."""
    frame: Any = sys._getframe()
    while frame and not isinstance(frame.f_locals.get("self"), nn.Module):
        frame = frame.f_back
    return type(frame.f_locals["self"]).__name__ if frame else "the model"


class Invariant(TorchFunctionMode):
    """Replaces the functions above. If it is strict, it refuses others that compute floats."""

    def __init__(self, is_strict: bool) -> None:
        self.is_strict = is_strict

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        is_exact = name in EXACT and "alpha" not in kwargs
        if is_exact or not _has_floats((*args, *kwargs.values())):
            return func(*args, **kwargs)
        result = REPLACED[name](*args, **kwargs) if name in REPLACED else NotImplemented
        if result is not NotImplemented:
            return result
        result = func(*args, **kwargs)
        is_own = getattr(func, "namespace", None) == "tilemma"
        if self.is_strict and not is_own and _has_floats([result]):
            raise Error(f"{_caller()} calls {name}, which Tilemma cannot make batch-invariant")
        return result


def is_in_force() -> bool:
    depth = torch._C._len_torch_function_stack()
    return depth > 0 and type(torch._C._get_function_stack_at(depth - 1)) is Invariant


def outside(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Calls a function that is invariant as it stands, without the mode's checks and their cost."""
    if not is_in_force():
        return function(*arguments, **options)
    mode = torch._C._pop_torch_function_stack()
    try:
        return function(*arguments, **options)
    finally:
        torch._C._push_on_torch_function_stack(mode)
