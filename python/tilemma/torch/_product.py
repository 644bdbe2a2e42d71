"""A product of any kind of tensor, by the cheapest way that PyTorch's features allow."""

from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._native import Error
from .._operands import Quantized
from .._policy import Policy
from . import _distributed, _extended
from ._codes import FLOATS, Codes, TensorError, from_operand
from ._extended import Factor
from ._operator import PLAIN, call_directly, call_operator, is_watched, record
from ._weight import QuantizedWeight

WEIGHTS = (*PLAIN, QuantizedWeight)
OPERANDS = (Tensor, Quantized)


def _autocast(a: Tensor, *others: Any) -> tuple[Any, ...]:
    """As for PyTorch's own products, f64 stays. So do codes, which a cast would only round."""
    kind = a.device.type
    if kind == "meta" or not torch.is_autocast_enabled(kind):
        return a, *others
    dtype = torch.get_autocast_dtype(kind)

    def cast(x: Any) -> Any:
        stays = (
            not isinstance(x, Tensor) or x.dtype not in FLOATS[:3] or _distributed.is_quantized(x)
        )
        return x if stays else x.to(dtype)

    return tuple(cast(x) for x in (a, *others))


def _is_jit_tracing() -> bool:
    """torch.jit.save reads a parameter's memory, and would crash on a quantised one."""
    return not torch.compiler.is_compiling() and torch._C._is_tracing()


def _multiply_nested(a: Any, *rest: Any) -> Any:
    """The rows of all its tensors make one product."""
    if a.layout == torch.jagged:
        if a._ragged_idx == a.dim() - 1:
            raise Error("a nested tensor's last axis must not be ragged")
        lengths = {
            name: length
            for name in ("min_seqlen", "max_seqlen")
            if (length := getattr(a, f"_maybe_{name}", None)) is not None
        }
        return torch.nested.nested_tensor_from_jagged(
            multiply(a.values(), *rest), a.offsets(), a.lengths(), a._ragged_idx, **lengths
        )
    parts = a.unbind()
    rows = [part.reshape(-1, part.shape[-1]) for part in parts]
    results = multiply(torch.cat(rows), *rest).split([len(own) for own in rows])
    return torch.nested.as_nested_tensor(
        [y.view(*x.shape[:-1], y.shape[-1]) for x, y in zip(parts, results, strict=True)]
    )


def multiply(
    a: Tensor, b: Tensor, transposed: bool, bias: Tensor | None, dtype: Any, policy: str
) -> Any:
    """a @ (b.mT if transposed else b) + bias, where b has at least two axes."""
    if a.is_nested:
        return _multiply_nested(a, b, transposed, bias, dtype, policy)
    if a.dim() == 1:
        return multiply(a.unsqueeze(0), b, transposed, bias, dtype, policy).squeeze(-2)
    if not torch.compiler.is_compiling() and (
        type(a) in PLAIN
        and type(b) in WEIGHTS
        and (bias is None or type(bias) in PLAIN)
        and not is_watched()
    ):
        if torch.is_grad_enabled() and (
            a.requires_grad or b.requires_grad or (bias is not None and bias.requires_grad)
        ):
            return record(call_directly, a, b, transposed, bias, dtype, policy)
        return call_directly(a, b, transposed, bias, dtype, policy)
    if isinstance(b, QuantizedWeight) and _is_jit_tracing():
        raise Error("TorchScript cannot hold a quantised weight; use torch.export or torch.compile")
    if _distributed.is_sharded(a) or _distributed.is_sharded(b):
        return _distributed.multiply(multiply, a, b, transposed, bias, dtype, policy)
    return call_operator(a, b, transposed, bias, dtype, policy)


def _check_types(input: Tensor, weight: Tensor | Codes) -> None:
    if input.dtype not in FLOATS:
        raise TensorError(
            f"a layer's input must be a float of 16 bits or more, and not {input.dtype}"
        )
    if isinstance(weight, Tensor) and weight.dtype not in FLOATS:
        raise TensorError(
            f"the weight holds {weight.dtype} codes without their scale; give load_state_dict the "
            "weight and its weight_scale together"
        )


def linear(
    input: Tensor, weight: Tensor, bias: Tensor | None, inputs_first: bool, policy: str
) -> Any:
    """A layer's product, which has the input's type."""
    _check_types(input, weight)
    if torch.compiler.is_compiling() or torch._C._is_any_autocast_enabled():
        input, weight, bias = _autocast(input, weight, bias)
    return multiply(input, weight, not inputs_first, bias, input.dtype, policy)


def extended_linear(
    input: Tensor,
    factor: Factor,
    policy: str,
    offsets: Tensor | None = None,
    up: Factor | None = None,
    activation: str | None = None,
) -> Any:
    """As linear, for experts and fused layers. `up` is transposed if `factor` is."""
    if not torch.compiler.is_compiling():
        weight, transposed, bias = factor
        other, _, other_bias = up or (None, None, None)
        result = _native.forward_extended(
            input, weight, bias, other, other_bias, not transposed, policy, offsets, activation
        )
        if result is not None:
            return result
    _check_types(input, factor.weight)
    if torch.compiler.is_compiling() or torch._C._is_any_autocast_enabled():
        up = up and Factor(*_autocast(input, *up)[1:])
        input, *own = _autocast(input, *factor)
        factor = Factor(*own)
    return _extended.multiply(input, factor, input.dtype, policy, offsets, up, activation)


def _as_factor(b: Any, bias: Tensor | None) -> Factor:
    if not isinstance(b, Quantized):
        return Factor(b, False, bias)
    if b.operand != "b" or not isinstance(b._elements if b._scales is None else b._scales, Tensor):
        raise Error("a Quantized must have been made from a tensor, and as the operand b")
    return Factor(from_operand(b), True, bias)


def _matmul_extended(
    a: Tensor, b: Any, bias: Any, up: Any, up_bias: Any, dtype: Any, policy: str, **options: Any
) -> Any:
    if up is None and up_bias is not None:
        raise Error("up_bias belongs to a gate, and needs up")
    if a.is_nested or any(_distributed.is_sharded(x) for x in (a, b, up)):
        raise Error("only a plain product takes nested tensors and DTensors")
    if len(b.shape) < 2:
        raise Error("with offsets, up or an activation, b must have at least two axes")
    rows = a.unsqueeze(0) if a.dim() == 1 else a
    is_wanted = any(isinstance(x, Tensor) and x.requires_grad for x in (a, bias, up, up_bias))
    if isinstance(b, Quantized) and _extended.is_unseen(is_wanted):  # it may be held packed
        options |= {"bias": bias, "up": up, "up_bias": up_bias}
        return _native.matmul(a, b, out_dtype=dtype, policy=policy, **options)
    gate = None if up is None else _as_factor(up, up_bias)
    result = _extended.multiply(rows, _as_factor(b, bias), dtype, policy, up=gate, **options)
    return result.squeeze(-2) if a.dim() == 1 else result


def matmul(
    a: Tensor,
    b: Tensor | Quantized,
    *,
    bias: Tensor | None = None,
    activation: str | None = None,
    offsets: Tensor | None = None,
    up: Tensor | Quantized | None = None,
    up_bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    policy: Policy | str | None = None,
) -> Tensor:
    """Return a @ b + bias, as an operation that PyTorch can differentiate, compile and shard.

    activation, offsets, up and up_bias are as in tilemma.matmul.
    """
    if not (
        isinstance(a, Tensor)
        and isinstance(b, OPERANDS)
        and (up is None or isinstance(up, OPERANDS))
        and all(x is None or isinstance(x, Tensor) for x in (bias, offsets, up_bias))
    ):
        raise Error("a, b and the other arrays must be tensors; tilemma.matmul takes any kind")
    if a.dim() == 0 or len(b.shape) == 0:
        raise Error("a and b must have at least one axis")
    text = policy._text if isinstance(policy, Policy) else policy or ""
    a, b, bias, up, up_bias = _autocast(a, b, bias, up, up_bias)
    if out_dtype is None and a.dtype in FLOATS[:3] and _distributed.is_quantized(b):
        out_dtype = a.dtype
    if isinstance(b, Quantized) or any(x is not None for x in (activation, offsets, up, up_bias)):
        if isinstance(b, Quantized):
            out_dtype = out_dtype or (a.dtype if a.dtype in FLOATS else torch.float32)
        options = {"offsets": offsets, "activation": activation}
        result: Tensor = _matmul_extended(a, b, bias, up, up_bias, out_dtype, text, **options)
    elif b.dim() == 1:
        result = multiply(a, b.unsqueeze(1), False, bias, out_dtype, text).squeeze(-1)
    else:
        result = multiply(a, b, False, bias, out_dtype, text)
    return result
