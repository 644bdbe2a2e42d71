"""The operator tilemma::matmul, with its derivatives and its rule for vmap."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.utils._device import DeviceContext
from torch.utils.flop_counter import register_flop_formula

from .. import _arrays, _native
from .._native import Error
from . import _codes
from ._weight import QuantizedWeight, takes_over

torch.library.define(
    "tilemma::matmul",
    "(Tensor a, Tensor b, Tensor? bias, ScalarType? out_dtype, str policy) -> Tensor",
)
OPERATOR = torch.ops.tilemma.matmul.default
PLAIN = (Tensor, nn.Parameter)


def _has_function_mode() -> bool:
    """Other than that of torch.set_default_device, which only concerns new tensors."""
    if not torch._C._is_torch_function_mode_enabled():
        return False
    modes = map(torch._C._get_function_stack_at, range(torch._C._len_torch_function_stack()))
    return any(type(mode) is not DeviceContext for mode in modes)


# Each says that something in PyTorch must see the operator, which costs more than a small product.
WATCHERS = (
    torch._C._len_torch_dispatch_stack,
    _has_function_mode,
    torch._C._are_functorch_transforms_active,
    torch._C._is_tracing,
    torch._C._autograd._profiler_enabled,
    lambda: forward_ad._current_level >= 0,
)


def is_watched() -> bool:
    for watcher in WATCHERS:  # noqa: SIM110 (a generator would take twice as long)
        if watcher():
            return True
    return False


def call_operator(
    a: Tensor, b: Tensor, transposed: bool, bias: Tensor | None, dtype: Any, policy: str
) -> Any:
    """a @ (b.mT if transposed else b) + bias. The functions below take the same arguments."""
    return OPERATOR(a, b.mT if transposed else b, bias, dtype, policy)


def call_directly(
    a: Tensor, b: Tensor, transposed: bool, bias: Tensor | None, dtype: Any, policy: str
) -> Any:
    """Records nothing. What the extension refuses may be a tensor that the operator can unwrap."""
    try:
        if type(b) is not QuantizedWeight:
            return _native.product(a, b, transposed, bias, dtype, policy)
        if found := b.held():
            return _codes.multiply(a, found[0], found[1] != transposed, bias, dtype, policy)
        return _native.product(a, b._read(), transposed, bias, dtype, policy)
    except Error:
        pass
    return call_operator(a, b, transposed, bias, dtype, policy)


def _call_below_autograd(*arguments: Any) -> Any:
    """An outer transform of torch.func must still record the call."""
    with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):  # noqa: SIM117
        with torch._C._AutoDispatchBelowAutograd():
            return call_operator(*arguments)


def wide(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


def summed(gradient: Tensor, shape: Any, dtype: torch.dtype) -> Tensor:
    """Over the axes that a tensor of this shape was broadcast to, and rounded once."""
    if gradient.dtype == dtype:
        return gradient.sum_to_size(shape)
    return (
        gradient.to(torch.promote_types(gradient.dtype, wide(dtype))).sum_to_size(shape).to(dtype)
    )


def as_rows(x: Tensor) -> Tensor:
    return x if x.dim() == 2 else x.reshape(x.shape[:-1].numel(), x.shape[-1])


class Product(torch.autograd.function._SingleLevelFunction):
    """Like the derivative of one of PyTorch's own operators, it serves one transform at a time."""

    @staticmethod
    def forward(ctx: Any, call: Callable[..., Any], *arguments: Any) -> Any:
        a, b, ctx.transposed, bias, _, ctx.policy = arguments
        _, for_a, for_b, _, for_bias, _, _ = ctx.needs_input_grad
        ctx.set_materialize_grads(False)
        # The values of a are kept only for b's gradient, so a frozen layer holds on to no input.
        ctx.save_for_backward(a if for_b else None, b if for_a or for_b else None)
        ctx.a = a.shape, a.dtype
        ctx.bias = (bias.shape, bias.dtype) if for_bias else None
        result = call(*arguments)
        if call is _call_below_autograd:
            ctx.save_for_forward(a, b)
            ctx.result = result.shape, result.dtype
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        if gradient is None:
            return (None,) * 7
        a, b = ctx.saved_tensors
        _, for_a, for_b, _, for_bias, _, _ = ctx.needs_input_grad
        transposed, policy = ctx.transposed, ctx.policy
        is_direct = type(gradient) is Tensor and not (torch.is_grad_enabled() or is_watched())
        call = call_directly if is_direct else call_operator
        of_a = of_b = of_bias = None
        if for_a:
            shape, dtype = ctx.a
            if gradient.shape[:-2] == shape[:-2]:
                of_a = call(gradient, b, not transposed, None, dtype, policy)
            else:
                of_a = summed(call(gradient, b, not transposed, None, wide(dtype), policy), *ctx.a)
        if for_b:
            # Against one matrix, the batches are just more rows.
            left, right = (as_rows(a), as_rows(gradient)) if b.dim() == 2 else (a, gradient)
            left, right = (right, left) if transposed else (left, right)
            if b.dim() == 2 or gradient.shape[:-2] == b.shape[:-2]:
                of_b = call(left.mT, right, False, None, b.dtype, policy)
            else:
                of_b = summed(
                    call(left.mT, right, False, None, wide(b.dtype), policy), b.shape, b.dtype
                )
        if for_bias:
            of_bias = summed(gradient, *ctx.bias)
        return None, of_a, of_b, None, of_bias, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        _, of_a, of_b, _, of_bias, _, _ = tangents
        shape, dtype = ctx.result
        with forward_ad._set_fwd_grad_enabled(True):  # for an outer torch.func.jvp
            a, b = (forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors)
            terms = [
                call_operator(left, right, ctx.transposed, None, wide(dtype), ctx.policy)
                for left, right in [(of_a, b), (a, of_b)]
                if left is not None and right is not None
            ]
            terms += [] if of_bias is None else [of_bias.expand(shape)]
            return sum(terms[1:], terms[0]).to(dtype)


record: Any = Product.apply  # type: ignore[attr-defined]


def _with_autograd(a: Tensor, b: Tensor, bias: Tensor | None, dtype: Any, policy: str) -> Any:
    wanted = a.requires_grad or b.requires_grad or (bias is not None and bias.requires_grad)
    if (wanted and torch.is_grad_enabled()) or forward_ad._current_level >= 0:
        with enable_single_level_autograd_function():
            return record(_call_below_autograd, a, b, False, bias, dtype, policy)
    with torch._C._AutoDispatchBelowAutograd():
        return OPERATOR(a, b, bias, dtype, policy)


def _run(a: Tensor, b: Tensor, bias: Tensor | None, dtype: Any, policy: str) -> Any:
    return _native.product(a, b, False, bias, dtype, policy)


def result_type(a: Tensor, b: Tensor, dtype: torch.dtype | None) -> Any:
    return dtype or _arrays.torch_dtype(_native.result_type(a.dtype, b.dtype))


def _empty_result(a: Tensor, b: Tensor, bias: Tensor | None, dtype: Any, policy: str) -> Tensor:
    _codes.check_devices(a, b, bias)
    torch._check(a.shape[-1] == b.shape[-2], lambda: f"cannot multiply {a.shape} by {b.shape}")
    batches = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return a.new_empty((*batches, a.shape[-2], b.shape[-1]), dtype=result_type(a, b, dtype))


@takes_over(OPERATOR)
def _with_codes(a: Tensor, b: Tensor, bias: Tensor | None, dtype: Any, policy: str) -> Any:
    found = b.held() if isinstance(b, QuantizedWeight) else None
    if found is None:
        return NotImplemented
    dtype = result_type(a, b, dtype)
    return torch.ops.tilemma.matmul_codes.default(a, *found[0], found[1], bias, dtype, policy)


def _over_batch(
    info: Any, axes: Any, a: Tensor, b: Tensor, bias: Tensor | None, dtype: Any, policy: str
) -> tuple[Tensor, int]:
    """The mapped axis goes in front of all the batch axes."""
    rank = max(x.dim() - (axis is not None) for x, axis in zip((a, b), axes, strict=False))

    def in_front(x: Any, axis: int | None) -> Any:
        if axis is None:
            return x
        x = x.movedim(axis, 0)
        return x.reshape(x.shape[0], *[1] * (rank + 1 - x.dim()), *x.shape[1:])

    a, b, bias = (in_front(x, axis) for x, axis in zip((a, b, bias), axes, strict=False))
    if axes[0] is None and axes[1] is None:
        a = a.expand(info.batch_size, *[1] * (rank - a.dim()), *a.shape)
    return OPERATOR(a, b, bias, dtype, policy), 0


@register_flop_formula([torch.ops.tilemma.matmul, torch.ops.tilemma.matmul_codes])
def _count_operations(a_shape: Any, *rest: Any, out_shape: Any, **options: Any) -> Any:
    return 2 * out_shape.numel() * a_shape[-1]


torch.library.impl("tilemma::matmul", ("cpu", "cuda"), _run)
torch.library.impl("tilemma::matmul", "Autograd", _with_autograd)
torch.library.register_fake("tilemma::matmul", _empty_result)
torch.library.register_vmap("tilemma::matmul", _over_batch)
