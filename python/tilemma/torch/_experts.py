"""Transformers' experts, as products over groups of rows."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling
from torch.nn.functional import embedding_bag

from . import _invariant, _joining
from ._codes import Codes
from ._extended import Factor
from ._holder import Holder
from ._product import extended_linear, multiply
from ._weight import QuantizedWeight


def needs_gradient(*tensors: Any) -> bool:
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


def is_worth_fusing(policy: str, *tensors: Any) -> bool:
    """A gate's backward pass repeats its products. Invariance needs the same bits even then."""
    return _invariant.POLICY in policy or not needs_gradient(*tensors)


class Experts(Holder):
    """It goes before a class of Transformers, whose flags describe the matrices."""

    has_gate: bool
    is_transposed: bool
    is_concatenated: bool
    _activation: str | None = None  # the library's name for the gate, if it is fused
    _loads_floats = True  # a quantised model's state dict of format 1 has float experts

    @staticmethod
    def names_in(module: Any) -> tuple[str, str]:
        return "gate_up_proj" if module.has_gate else "up_proj", "down_proj"

    _matrices = property(names_in.__func__)  # type: ignore[attr-defined]
    _inputs_first = property(lambda self: self.is_transposed)

    def _factor(self, matrix: str) -> Factor:
        bias = self._bias_of(matrix) if self.has_bias else None
        return Factor(getattr(self, matrix), not self.is_transposed, bias)

    def _gate_and_up(self, whole: Factor) -> tuple[Factor, Factor] | None:
        """Views of the two, where the library can read them as fast as the whole."""
        if type(whole.weight) is QuantizedWeight and is_compiling():
            return None
        weight, transposed, bias = whole.as_codes()
        if isinstance(weight, Codes):
            split = _joining.halves if self.is_concatenated else _joining.alternates
            weights = split(weight) if transposed else None
        else:
            weights = weight.chunk(2, -2 if transposed else -1) if self.is_concatenated else None
        if weights is None:
            return None
        biases: Any = (None, None)
        if bias is not None:
            biases = bias.chunk(2, -1) if self.is_concatenated else (bias[:, ::2], bias[:, 1::2])
        return Factor(weights[0], transposed, biases[0]), Factor(weights[1], transposed, biases[1])

    def _is_fused(self) -> bool:
        return bool(self._activation and self._gate_and_up(self._factor("gate_up_proj")))

    def _inner(self, rows: Tensor, offsets: Tensor, mode: Any) -> Any:
        whole, policy = self._factor(self._matrices[0]), self.policy
        is_fused = self._activation and is_worth_fusing(policy, rows, whole.weight, whole.bias)
        if is_fused and (pair := self._gate_and_up(whole)):
            return extended_linear(rows, pair[0], policy, offsets, pair[1], self._activation)
        sums = extended_linear(rows, whole, policy, offsets)
        activate: Any = self._apply_gate if self.has_gate else self.act_fn
        with mode:
            return activate(sums)

    def _mix(self, tokens: Tensor, choices: Tensor, shares: Tensor, is_strict: bool) -> Any:
        """Choices of no expert sort last, where a grouped product gives zeros."""
        is_invariant = is_strict or (_invariant.POLICY in self.policy and not is_compiling())
        down, (count, chosen) = self._factor("down_proj"), choices.shape
        ordered, order = choices.reshape(-1).sort(stable=True)
        experts = torch.arange(down.weight.shape[0], device=ordered.device, dtype=ordered.dtype)
        offsets = torch.searchsorted(ordered, experts, right=True, out_int32=True)
        is_plain = not (is_invariant or is_compiling() or needs_gradient(tokens, shares))
        is_alone = is_plain and count == 1  # its rows are all alike, and only shares need sorting
        rows = tokens.expand(chosen, -1) if is_alone else tokens.index_select(0, order // chosen)
        mode = _invariant.Invariant(is_strict) if is_invariant else nullcontext()
        results = extended_linear(self._inner(rows, offsets, mode), down, self.policy, offsets)
        if is_alone:
            return multiply(shares.index_select(1, order), results, False, None, tokens.dtype, "")
        numbers = torch.arange(count * chosen, device=order.device)
        places = torch.empty_like(order).scatter_(0, order, numbers)
        is_alike = shares.dtype == results.dtype == tokens.dtype
        if is_plain and is_alike and not (tokens.is_cpu or results.requires_grad):
            return embedding_bag(  # one kernel gathers and sums
                places.view(count, chosen), results, mode="sum", per_sample_weights=shares
            )
        results = results.index_select(0, places).view(count, chosen, results.shape[1])
        if is_invariant or tokens.is_cpu:
            return _invariant.product(shares.unsqueeze(1), results).squeeze(1).to(tokens.dtype)
        return (results * shares.unsqueeze(2)).sum(1).to(tokens.dtype)

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Any:
        if not is_compiling() and _invariant.is_in_force():
            return _invariant.outside(self._mix, hidden_states, top_k_index, top_k_weights, True)
        return self._mix(hidden_states, top_k_index, top_k_weights, False)

    def extra_repr(self) -> str:
        return self._describe()
