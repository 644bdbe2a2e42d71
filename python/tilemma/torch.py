"""Tilemma as a PyTorch operator, with gradients, and as a model's linear layers."""

from typing import Any

import torch
from torch import Tensor, nn

from . import _arrays, _native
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
        of_bias = gradient.to(torch.promote_types(gradient.dtype, bias.dtype))
        of_bias = of_bias.sum_to_size(bias.shape).to(bias.dtype)
    return of_a, of_b, of_bias, None, None


torch.library.impl("tilemma::matmul", ("cpu", "cuda"), _run)
torch.library.register_fake("tilemma::matmul", _fake)
torch.library.register_autograd("tilemma::matmul", _backward, setup_context=_remember)


def matmul(
    a: Tensor,
    b: Tensor,
    *,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    policy: Policy | str | None = None,
) -> Tensor:
    """Return a @ b + bias. It has gradients, and works under torch.compile and in CUDA graphs."""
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


class Linear(nn.Linear):
    """nn.Linear, multiplied by Tilemma under `policy`. The result has the input's type."""

    policy: str = ""
    inputs_first: bool = False  # the weight is stored inputs x outputs, as GPT-2's is

    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight if self.inputs_first else self.weight.mT
        return matmul(input, weight, bias=self.bias, out_dtype=input.dtype, policy=self.policy)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, policy={self.policy!r}"


def swap_linear(model: nn.Module, policy: Policy | str | None = None) -> nn.Module:
    """Make the model's linear layers Tilemma's, in place, and return it.

    That is every nn.Linear, and every Conv1D of Transformers. Subclasses are left, since they may
    compute something else. Parameters, their tying, hooks and the state dict stay as they are.
    """
    text = _native.policy_text(policy or "")
    for layer in model.modules():
        kind = type(layer)
        conv1d = kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.")
        if kind in (nn.Linear, Linear) or conv1d:
            swapped: Any = layer
            swapped.__class__ = Linear
            swapped.policy = text
            if conv1d:
                swapped.inputs_first = True
                swapped.in_features, swapped.out_features = swapped.weight.shape
    return model
