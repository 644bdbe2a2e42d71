"""Tilemma as a PyTorch operator, with gradients, and as a model's linear layers."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from . import _arrays, _native, _operands, _scaled
from ._policy import Policy

__all__ = ["Linear", "matmul", "swap_linear"]

torch.library.define(
    "tilemma::matmul",
    "(Tensor a, Tensor b, Tensor? bias, ScalarType? out_dtype, str policy) -> Tensor",
)


def _run(
    a: Tensor, b: Tensor, bias: Tensor | None, out_dtype: torch.dtype | None, policy: str
) -> Any:
    with torch.no_grad():
        return _native.matmul(a, b, bias=bias, out_dtype=out_dtype, policy=policy)


def _fake(
    a: Tensor, b: Tensor, bias: Tensor | None, out_dtype: torch.dtype | None, policy: str
) -> Tensor:
    batches = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    dtype = out_dtype or getattr(torch, _arrays.DTYPE_NAMES[_native.result_type(a.dtype, b.dtype)])
    return a.new_empty((*batches, a.shape[-2], b.shape[-1]), dtype=dtype)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, bias, _, ctx.policy = inputs
    ctx.save_for_backward(a, b, bias)


def _gradient(left: Tensor, right: Tensor, like: Tensor, policy: str) -> Tensor:
    """left @ right, summed over the batches that `like` was broadcast to, and rounded once."""
    if (
        left.dim() == right.dim() == like.dim()
        and left.shape[:-2] == right.shape[:-2] == like.shape[:-2]
    ):
        return matmul(left, right, out_dtype=like.dtype, policy=policy)
    wide = torch.float64 if like.dtype == torch.float64 else torch.float32
    return matmul(left, right, out_dtype=wide, policy=policy).sum_to_size(like.shape).to(like.dtype)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    a, b, bias = ctx.saved_tensors
    of_a = of_b = of_bias = None
    if ctx.needs_input_grad[0]:
        of_a = _gradient(gradient, b.mT, a, ctx.policy)
    if ctx.needs_input_grad[1] and b.dim() == 2:  # the batches are just more rows
        of_b = _gradient(a.flatten(0, -2).mT, gradient.flatten(0, -2), b, ctx.policy)
    elif ctx.needs_input_grad[1]:
        of_b = _gradient(a.mT, gradient, b, ctx.policy)
    if bias is not None and ctx.needs_input_grad[2]:
        of_bias = _scaled.bias_gradient(gradient, bias)
    return of_a, of_b, of_bias, None, None


torch.library.impl("tilemma::matmul", ("cpu", "cuda"), _run)
torch.library.register_fake("tilemma::matmul", _fake)
torch.library.register_autograd("tilemma::matmul", _backward, setup_context=_remember)


def _forbid_tangents(*tensors: Tensor | None) -> None:
    """PyTorch would take an operator without a forward rule to have a derivative of zero."""
    for tensor in tensors:
        if tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None:
            raise _native.Error("Tilemma has no forward-mode derivative (jvp); use backward")


def matmul(
    a: Tensor,
    b: Tensor,
    *,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    policy: Policy | str | None = None,
) -> Tensor:
    """Return a @ b + bias. It has gradients, and works under torch.compile and in CUDA graphs."""
    _forbid_tangents(a, b, bias)
    text = policy._text if isinstance(policy, Policy) else policy or ""
    result: Tensor = torch.ops.tilemma.matmul.default(
        a.unsqueeze(0) if a.dim() == 1 else a,
        b.unsqueeze(1) if b.dim() == 1 else b,
        bias,
        out_dtype,
        text,
    )
    if a.dim() == 1:
        result = result.squeeze(-2)
    return result.squeeze(-1) if b.dim() == 1 else result


SCALE_NAMES = ("weight_scale", "weight_scale_inv")  # both multiply the weight
CHECKPOINT_BLOCK = 128
FP8 = (torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz)


def _scale_name(layer: nn.Module) -> str | None:
    return next((name for name in SCALE_NAMES if torch.is_tensor(getattr(layer, name, None))), None)


def _as_matrix(scale: Tensor) -> Tensor:
    """A vector has a scale for each output."""
    return scale if scale.dim() == 2 else scale.reshape(-1, 1)


def _find_block(scale: Tensor, shape: tuple[int, int], stated: Any) -> tuple[int, int]:
    """The stated block if it fits the scales' shape, else 128, else what that shape implies."""
    if scale.dim() > 2:
        raise _native.Error(f"a weight's scale has the shape {tuple(scale.shape)}")
    block = []
    for extent, count, own in zip(shape, _as_matrix(scale).shape, stated or (0, 0), strict=True):
        fitting = [size for size in (own, CHECKPOINT_BLOCK) if size and -(-extent // size) == count]
        block += fitting[:1] or [_native.scale_block(_scaled.scale_type(scale), extent, count)]
    return block[0], block[1]


class Linear(nn.Linear):
    """nn.Linear, multiplied by Tilemma under `policy`. The result has the input's type.

    With a weight_scale or weight_scale_inv, the weight is quantised and frozen. It and its scale
    then keep their types when the model is cast.
    """

    policy: str = ""
    inputs_first: bool = False  # the weight is stored inputs x outputs, as GPT-2's is
    scale_name: str | None = None
    block_size: Any = None  # (outputs, inputs) that share a scale, if it is stated
    block: tuple[int, int] = (0, 0)  # those that do

    def forward(self, input: Tensor) -> Tensor:
        if self.scale_name is None:
            weight = self.weight if self.inputs_first else self.weight.mT
            return matmul(input, weight, bias=self.bias, out_dtype=input.dtype, policy=self.policy)
        if input.shape[-1] != self.in_features:
            raise _native.Error(f"the input has {input.shape[-1]} features, not {self.in_features}")
        _forbid_tangents(input, self.bias)
        scale = _as_matrix(getattr(self, self.scale_name).detach())
        result: Tensor = torch.ops.tilemma.scaled_linear.default(
            input, self.weight.detach(), scale, self.block, self.bias, self.policy
        )
        return result

    def extra_repr(self) -> str:
        scaled = f", weight={self.weight.dtype}, block={self.block}" if self.scale_name else ""
        return f"{super().extra_repr()}, policy={self.policy!r}{scaled}"

    def _take(self, weight: Tensor, name: str, scale: Tensor) -> None:
        """Replaces the weight, and any scale."""
        self.block = _find_block(scale, (self.out_features, self.in_features), self.block_size)
        if self.scale_name is not None:
            delattr(self, self.scale_name)
        self.weight = nn.Parameter(weight, requires_grad=False)
        self.register_buffer(name, scale)
        self.scale_name, self.inputs_first = name, False

    def _quantize(self, format: str, block: Any) -> None:
        weight = self.weight.detach() if self.inputs_first else self.weight.detach().mT
        turned = block[::-1] if isinstance(block, tuple | list) else block
        found = _operands.quantize_plain(weight, format, turned, "b")
        elements, scales = found.elements, found.scales
        self.block_size = found.block[::-1]
        self._take(
            (
                elements.view(torch.uint8) if found.types[0] == "e2m1x2" else elements
            ).mT.contiguous(),
            SCALE_NAMES[0],
            (scales.view(torch.uint8) if found.types[1] == "e8m0" else scales).mT,
        )

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        fixed = [self.weight, getattr(self, self.scale_name)] if self.scale_name else []

        def keeping_types(tensor: Tensor) -> Tensor:
            result = fn(tensor)
            is_cast = result.dtype != tensor.dtype and any(tensor is own for own in fixed)
            return tensor.to(result.device) if is_cast else result

        base: Any = super()
        return base._apply(keeping_types, recurse)

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        """Takes on the types and shapes of a quantised weight, so that loading it casts nothing."""
        weight, errors, device = state.get(prefix + "weight"), rest[-1], self.weight.device
        name = next((name for name in SCALE_NAMES if prefix + name in state), None)
        if weight is not None and name and weight.dtype in (*FP8, torch.int8, torch.uint8):
            inputs = -(-self.in_features // 2) if weight.dtype == torch.uint8 else self.in_features
            if weight.shape != (self.out_features, inputs):
                errors.append(f"{prefix}weight is {tuple(weight.shape)}, which does not fit {self}")
                return
            like = [torch.empty_like(x, device=device) for x in (weight, state[prefix + name])]
            self._take(like[0], name, like[1])
            if prefix + "input_scale" in state and not hasattr(self, "input_scale"):
                unused = torch.empty_like(state[prefix + "input_scale"], device=device)
                self.register_buffer("input_scale", unused)
        elif weight is not None and self.scale_name and weight.dtype != self.weight.dtype:
            errors.append(f"{prefix}weight is not quantised; load it before swap_linear does that")
            return
        base: Any = super()
        base._load_from_state_dict(state, prefix, *rest)


def _is_fp8_layer(layer: nn.Module) -> bool:
    weight = getattr(layer, "weight", None)
    is_linear = isinstance(layer, nn.Linear) or "Linear" in type(layer).__name__
    is_fp8 = isinstance(weight, Tensor) and weight.dtype in FP8 and weight.dim() == 2
    return is_linear and is_fp8 and _scale_name(layer) is not None


def _adopt(layer: Any, block: Any) -> None:
    """Keeps the layer's own tensors. Transformers' fp8 layers state a block_size."""
    name: Any = _scale_name(layer)
    shape = layer.weight.shape
    stated = block if isinstance(block, tuple | list) else getattr(layer, "block_size", None)
    stated = (stated, stated) if isinstance(stated, int) else stated
    layer.block = _find_block(getattr(layer, name), shape, stated)
    layer.block_size, layer.scale_name = stated, name
    layer.out_features, layer.in_features = shape
    if not hasattr(layer, "bias"):
        layer.register_parameter("bias", None)


def _unfuse(layer: nn.Module) -> None:
    """In inference, the fused encoder would read its linear layers' weights and not call them."""
    if isinstance(layer, nn.TransformerEncoderLayer):
        layer.activation_relu_or_gelu = 0
    elif isinstance(layer, nn.TransformerEncoder):
        layer.use_nested_tensor = False


def swap_linear(
    model: nn.Module,
    policy: Policy | str | None = None,
    *,
    weights: str | None = None,
    block: int | tuple[int, int] | None = None,
) -> nn.Module:
    """Make the model's linear layers Tilemma's, in place, and return it.

    That is every nn.Linear, every Conv1D of Transformers, and every linear layer with an fp8 weight
    and a weight_scale or weight_scale_inv. Other subclasses are left, since they may compute
    something else. Parameters, their tying, hooks and the state dict stay as they are.

    weights, such as "fp8" or "mxfp4", quantises those that are not yet. block is a length along the
    inputs, or (outputs, inputs); it also states the blocks of an fp8 checkpoint's scales.
    """
    text = _native.policy_text(policy or "")
    if weights is not None:  # before any layer changes
        sample = _operands.quantize_plain(torch.zeros(1, 1, device="cpu"), weights, block, "b")
        if sample.types[0] in ("e2m3", "e3m2"):
            raise _native.Error("PyTorch has no type for fp6 weights; use tilemma.quantize")
    for layer in model.modules():
        _unfuse(layer)
        kind = type(layer)
        conv1d = kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.")
        swapped: Any = layer
        if _is_fp8_layer(layer):
            _adopt(layer, block if weights is None else None)
        elif conv1d:
            swapped.inputs_first = True
            swapped.in_features, swapped.out_features = swapped.weight.shape
        elif kind not in (nn.Linear, Linear):
            continue
        swapped.__class__ = Linear
        swapped.policy = text
        if swapped.scale_name is None and weights is not None:
            swapped._quantize(weights, block)
        elif swapped.scale_name is None and isinstance(block, tuple | list):
            swapped.block_size = block
    return model
