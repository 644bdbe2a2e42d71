"""The operator tilemma::matmul_extended: groups of rows, an activation and a gate."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.utils.flop_counter import register_flop_formula

from .. import _arrays, _native
from .._native import Error
from . import _codes, _gates, _joining
from ._codes import Codes
from ._operator import PLAIN, as_rows, is_watched, result_type, summed, wide
from ._weight import QuantizedWeight, takes_over

# With scales, b and up are elements, and form has the other fields of their Codes.
torch.library.define(
    "tilemma::matmul_extended",
    "(Tensor a, Tensor b, Tensor? bias, Tensor? up, Tensor? up_bias, Tensor? scales, "
    "Tensor? up_scales, Tensor? offsets, int[] form, bool transposed, str? activation, "
    "ScalarType? dtype, str policy) -> Tensor",
)
OPERATOR = torch.ops.tilemma.matmul_extended.default
DIFFERENTIABLE, TENSORS = 5, 8  # so many of its first arguments


class Factor(NamedTuple):
    """What multiplies a: `weight`, or if `transposed` its transpose. `bias` is then added."""

    weight: Any  # a tensor, or Codes
    transposed: bool
    bias: Tensor | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """As the operand b."""
        own = self.weight
        *stack, rows, columns = own.layout[0] if isinstance(own, Codes) else own.shape
        return (*stack, columns, rows) if self.transposed else (*stack, rows, columns)

    def as_codes(self) -> "Factor":
        """If it is a quantised weight that has them."""
        found = self.weight.held() if type(self.weight) is QuantizedWeight else None
        return Factor(found[0], found[1] != self.transposed, self.bias) if found else self

    def as_tensor(self, dtype: torch.dtype) -> Tensor:
        """As the operand b."""
        own = self.weight.dequantize(dtype) if isinstance(self.weight, Codes) else self.weight
        result: Tensor = own.mT if self.transposed else own
        return result


class Call(NamedTuple):
    a: Tensor
    b: Factor
    dtype: torch.dtype | None
    policy: str
    offsets: Tensor | None = None
    up: Factor | None = None
    activation: str | None = None

    def arguments(self) -> tuple[Any, ...]:
        """The operator's."""
        (b, transposed, bias), (up, _, up_bias) = self.b, self.up or (None, None, None)
        scales = up_scales = None
        form: tuple[int, ...] = ()
        if isinstance(b, Codes):
            form = *b.block, b.inputs, *b.encoding
            b, scales = b[:2]
            up, up_scales = (None, None) if up is None else up[:2]
        tensors = self.a, b, bias, up, up_bias, scales, up_scales, self.offsets
        return *tensors, form, transposed, self.activation, self.dtype, self.policy

    def with_codes(self) -> "Call":
        """Quantised weights become their codes, if both of a gate's can."""
        b, up = self.b.as_codes(), self.up and self.up.as_codes()
        if up is None:
            return self if b is self.b else Call(self.a, b, *self[2:])
        if isinstance(b.weight, Codes) and isinstance(up.weight, Codes):
            return self._replace(b=b, up=up)
        return self

    def paired(self) -> "Call":
        """A gate's factors are laid out alike, or else become plain tensors."""
        b, up = self.b, self.up
        if up is None:
            return self
        is_codes = isinstance(b.weight, Codes), isinstance(up.weight, Codes)
        if not any(is_codes) and b.transposed == up.transposed:
            return self
        if b.shape != up.shape:
            raise Error(f"up has the shape {up.shape}, but must have b's, {b.shape}")
        is_pair = all(is_codes) and b.transposed and up.transposed
        if is_pair and (pair := _joining.alike(b.weight, up.weight)):
            weights: Any = pair
        else:
            weights = [x.as_tensor(wide(self.a.dtype)) for x in (b, up)]
        turned = isinstance(weights[0], Codes)
        b, up = Factor(weights[0], turned, b.bias), Factor(weights[1], turned, up.bias)
        return self._replace(b=b, up=up)

    def run(self) -> Any:
        (b, transposed, bias), (up, _, up_bias) = self.b, self.up or (None, None, None)
        if isinstance(up, Tensor):
            b, up = _arrays.laid_alike(b, up)
        product = _codes.multiply if isinstance(b, Codes) else _native.product
        extras = self.offsets, up, up_bias, self.activation
        return product(self.a, b, transposed, bias, self.dtype, self.policy, *extras)


def _as_call(*arguments: Any) -> Call:
    a, b, bias, up, up_bias, scales, up_scales, offsets, form, transposed, activation, *rest = (
        arguments
    )

    def factor(weight: Any, scales: Any, bias: Any) -> Factor:
        if scales is not None:
            weight = Codes(weight, scales, (form[0], form[1]), form[2], tuple(form[3:]))
        return Factor(weight, transposed, bias)

    gate = None if up is None else factor(up, up_scales, up_bias)
    return Call(a, factor(b, scales, bias), rest[0], rest[1], offsets, gate, activation)


def is_unseen(has_gradient: bool) -> bool:
    """Whether nothing in PyTorch needs to know of a product."""
    if torch.compiler.is_compiling() or (has_gradient and torch.is_grad_enabled()):
        return False
    return not is_watched()


def multiply(
    a: Tensor,
    b: Factor,
    dtype: torch.dtype | None,
    policy: str,
    offsets: Tensor | None = None,
    up: Factor | None = None,
    activation: str | None = None,
) -> Any:
    call = Call(a, b, dtype, policy, offsets, up, activation)
    is_plain, has_gradient = True, False
    for x in (a, b.weight, b.bias, *((up.weight, up.bias) if up else ())):
        if isinstance(x, Tensor):
            is_plain = is_plain and (type(x) in PLAIN or type(x) is QuantizedWeight)
            has_gradient = has_gradient or x.requires_grad
    if is_plain and is_unseen(has_gradient):
        try:
            return call.with_codes().paired().run()
        except Error:  # it may be a tensor that the operator can unwrap
            pass
    return OPERATOR(*call.paired().arguments())


def _of_a(gradient: Tensor, call: Call, b: Factor, shape: Any, dtype: torch.dtype) -> Any:
    if call.offsets is not None and len(b.shape) == 2:
        own = Factor(gradient, True)
        return multiply(b.as_tensor(wide(dtype)), own, dtype, call.policy, call.offsets).mT
    own, is_summed = Factor(b.weight, not b.transposed), gradient.shape[:-2] != shape[:-2]
    result = multiply(gradient, own, wide(dtype) if is_summed else dtype, call.policy, call.offsets)
    return summed(result, shape, dtype)


def _of_weight(gradient: Tensor, call: Call, b: Factor) -> Any:
    weight, left, right = b.weight, call.a, gradient
    if call.offsets is not None and weight.dim() == 2:
        result = multiply(left.mT, Factor(right, False), weight.dtype, call.policy, call.offsets)
        return result.mT if b.transposed else result
    if weight.dim() == 2:
        left, right = as_rows(left), as_rows(right)
    is_turned = bool(weight.stride(-2) == 1)  # the gradient is laid out like the weight
    left, right = (right, left) if b.transposed != is_turned else (left, right)
    is_summed = call.offsets is None and weight.dim() > 2
    dtype = wide(weight.dtype) if is_summed else weight.dtype
    result = multiply(left.mT, Factor(right, False), dtype, call.policy, call.offsets)
    return summed(result.mT if is_turned else result, weight.shape, weight.dtype)


def _of_bias(gradient: Tensor, call: Call, bias: Any) -> Any:
    if call.offsets is not None and gradient.dim() == 2:
        ones, own = gradient.new_ones(1, gradient.shape[0]), Factor(gradient, False)
        gradient = multiply(ones, own, wide(bias.dtype), "", call.offsets)
    by_group = call.offsets is not None and bias.dim() == 2
    shape = (bias.shape[0], 1, bias.shape[1]) if by_group else bias.shape
    return summed(gradient, shape, bias.dtype).view(bias.shape)


class Product(torch.autograd.function._SingleLevelFunction):
    """The sums before an activation are not kept, but computed again for its derivative."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        a, ctx.settings = arguments[0], arguments[TENSORS:]
        call, wanted = _as_call(*arguments), ctx.needs_input_grad
        is_kept = wanted[1] or call.up is not None or call.activation is not None
        ctx.save_for_backward(a if is_kept else None, *arguments[1:TENSORS])
        ctx.a = a.shape, a.dtype
        with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):  # noqa: SIM117
            with torch._C._AutoDispatchBelowAutograd():
                return OPERATOR(*arguments)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        call, wanted = _as_call(*ctx.saved_tensors, *ctx.settings), ctx.needs_input_grad
        factors, gradients = [x for x in (call.b, call.up) if x], [gradient]
        if call.up is not None or call.activation is not None:
            dtype = wide(gradient.dtype)
            sums = [multiply(call.a, x, dtype, call.policy, call.offsets) for x in factors]
            slopes = _gates.slopes(call.activation, *sums)
            gradients = [(gradient * slope).to(gradient.dtype) for slope in slopes]
        results: list[Any] = [None] * len(wanted)
        shape, dtype = ctx.a
        for place, factor, own in zip((1, 3), factors, gradients, strict=False):
            if wanted[0]:
                term = _of_a(own, call, factor, shape, dtype if call.up is None else wide(dtype))
                results[0] = term if results[0] is None else (results[0] + term).to(dtype)
            if wanted[place]:
                results[place] = _of_weight(own, call, factor)
            if wanted[place + 1]:
                results[place + 1] = _of_bias(own, call, factor.bias)
        return tuple(results)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise Error(
            "a product with offsets, a gate or an activation has no forward-mode derivative"
        )


def _with_autograd(*arguments: Any) -> Any:
    tensors = [x for x in arguments[:DIFFERENTIABLE] if x is not None]
    is_wanted = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
    if is_wanted or forward_ad._current_level >= 0:
        with enable_single_level_autograd_function():
            return Product.apply(*arguments)  # type: ignore[attr-defined]
    with torch._C._AutoDispatchBelowAutograd():
        return OPERATOR(*arguments)


@takes_over(OPERATOR)
def _with_codes(*arguments: Any) -> Any:
    call = _as_call(*arguments)
    own = call.with_codes()
    return NotImplemented if own is call else OPERATOR(*own.paired().arguments())


def _empty_result(*arguments: Any) -> Tensor:
    call = _as_call(*arguments)
    a, shape = call.a, call.b.shape
    _codes.check_devices(*arguments[:TENSORS])
    torch._check(a.shape[-1] == shape[-2], lambda: f"cannot multiply {a.shape} by {shape}")
    dtype = result_type(a, call.b.weight, call.dtype)
    if call.offsets is None:
        batches = tuple(torch.broadcast_shapes(a.shape[:-2], shape[:-2]))
    else:
        batches = () if len(shape) > 2 else tuple(call.offsets.shape)
    return a.new_empty((*batches, a.shape[-2], shape[-1]), dtype=dtype)


@register_flop_formula(torch.ops.tilemma.matmul_extended)
def _count_operations(
    a: Any, b: Any, bias: Any, up: Any, *rest: Any, out_shape: Any, **_: Any
) -> Any:
    is_cut = rest[3] is not None and len(b) == 2  # the groups share out K
    return (2 if up is None else 4) * out_shape[is_cut:].numel() * a[-1]


torch.library.impl("tilemma::matmul_extended", ("cpu", "cuda"), lambda *x: _as_call(*x).run())
torch.library.impl("tilemma::matmul_extended", "Autograd", _with_autograd)
torch.library.register_fake("tilemma::matmul_extended", _empty_result)
