"""A linear layer's product with scaled weights, as PyTorch operators.

Weights are outputs x inputs, and their scales are oriented likewise. uint8 weights hold e2m1 two a
byte, and uint8 scales hold e8m0.
"""

from typing import Any

import torch
from torch import Tensor

from . import _native
from ._operands import Quantized

torch.library.define(
    "tilemma::scaled_linear",
    "(Tensor input, Tensor weight, Tensor scale, int[2] block, Tensor? bias, str policy) -> Tensor",
)
torch.library.define(
    "tilemma::dequantize", "(Tensor weight, Tensor scale, int[2] block, int inputs) -> Tensor"
)


def scale_type(scale: Tensor) -> Any:
    return "e8m0" if scale.dtype == torch.uint8 else scale.dtype


def _as_b(weight: Tensor, scale: Tensor, block: list[int], inputs: int) -> Quantized:
    types = "e2m1x2" if weight.dtype == torch.uint8 else weight.dtype, scale_type(scale)
    names: Any = types
    return Quantized(weight.mT, scale.mT, names, (inputs, len(weight)), (block[1], block[0]))


def _run(
    input: Tensor, weight: Tensor, scale: Tensor, block: list[int], bias: Tensor | None, policy: str
) -> Any:
    with torch.no_grad():
        b = _as_b(weight, scale, block, input.shape[-1])
        return _native.matmul(input, b, bias=bias, out_dtype=input.dtype, policy=policy)


def _fake(
    input: Tensor, weight: Tensor, scale: Tensor, block: list[int], bias: Tensor | None, policy: str
) -> Tensor:
    return input.new_empty((*input.shape[:-1], weight.shape[0]))


def _dequantize(weight: Tensor, scale: Tensor, block: list[int], inputs: int) -> Any:
    return _as_b(weight, scale, block, inputs).dequantize()


def _fake_dequantize(weight: Tensor, scale: Tensor, block: list[int], inputs: int) -> Tensor:
    return weight.new_empty((inputs, weight.shape[0]), dtype=torch.float32)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    input, weight, scale, ctx.block, bias, ctx.policy = inputs
    ctx.inputs = input.shape[-1]
    ctx.save_for_backward(weight, scale, bias)


def bias_gradient(gradient: Tensor, bias: Tensor) -> Tensor:
    wide = gradient.to(torch.promote_types(gradient.dtype, bias.dtype))
    return wide.sum_to_size(bias.shape).to(bias.dtype)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    weight, scale, bias = ctx.saved_tensors
    of_input = of_bias = None
    if ctx.needs_input_grad[0] and weight.dtype == torch.uint8:  # nibbles cannot be transposed
        values = torch.ops.tilemma.dequantize(weight, scale, ctx.block, ctx.inputs)
        rows = gradient.reshape(-1, gradient.shape[-1])
        of_input = torch.ops.tilemma.matmul(rows, values.mT, None, gradient.dtype, ctx.policy)
        of_input = of_input.reshape(*gradient.shape[:-1], ctx.inputs)
    elif ctx.needs_input_grad[0]:
        of_input = torch.ops.tilemma.scaled_linear(
            gradient, weight.mT, scale.mT, ctx.block[::-1], None, ctx.policy
        )
    if bias is not None and ctx.needs_input_grad[4]:
        of_bias = bias_gradient(gradient, bias)
    return of_input, None, None, None, of_bias, None


torch.library.impl("tilemma::scaled_linear", ("cpu", "cuda"), _run)
torch.library.register_fake("tilemma::scaled_linear", _fake)
torch.library.register_autograd("tilemma::scaled_linear", _backward, setup_context=_remember)
torch.library.impl("tilemma::dequantize", ("cpu", "cuda"), _dequantize)
torch.library.register_fake("tilemma::dequantize", _fake_dequantize)
