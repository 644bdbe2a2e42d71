"""Modules of known models that multiply once where they would multiply two or three times.

Each runs as it did before whenever something must see its layers apart, such as a hook or LoRA.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling

from . import _gates, _invariant, _joining, _known, _merging
from ._experts import Experts, is_worth_fusing, needs_gradient
from ._extended import Factor
from ._layer import Linear
from ._mixins import mixed
from ._product import extended_linear
from ._weight import QuantizedWeight, codes_of

# Their Attention classes project one input three times, and their MLP classes are a plain gate.
FAMILY_NAMES = """
    Cohere DeepseekV2 DeepseekV3 Gemma Gemma2 Gemma3 Glm4Moe GptOss Granite Llama Ministral Mistral
    Mixtral Olmo2 Olmo3 Olmoe Qwen2 Qwen2Moe Qwen3 Qwen3Moe SmolLM3
"""
FAMILIES = FAMILY_NAMES.split()
ACTIVATIONS = {
    "SiLU": "silu",
    "SiLUActivation": "silu",
    "GELUActivation": "gelu",
    "GELUTanh": "gelu_tanh",
    "NewGELUActivation": "gelu_tanh",
    "ReLU": "relu",
    "ReLUSquaredActivation": "relu2",
}
WEIGHTS = (nn.Parameter, QuantizedWeight)
PROJECTIONS, GATE = ("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj")


def _is_hooked(x: nn.Module) -> bool:
    hooks = x._forward_hooks or x._forward_pre_hooks or x._backward_hooks or x._backward_pre_hooks
    return bool(hooks) or "forward" in x.__dict__


def _plain_layers(module: nn.Module, names: tuple[str, ...]) -> list[Any] | None:
    layers: list[Any] = [module._modules.get(name) for name in names]
    for x in layers:
        if type(x) is not Linear or _is_hooked(x) or x.policy != layers[0].policy:
            return None
    return layers


def _is_plain(x: Any) -> bool:
    return (type(x) is Tensor or is_compiling()) and not x.is_nested


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments) if is_compiling() else _invariant.outside(function, *arguments)


class Gated(nn.Module):
    """It goes before an MLP that computes down_proj(act_fn(gate_proj(x)) * up_proj(x))."""

    def _activation(self) -> str | None:
        own: Any = self._modules.get("act_fn")
        name = ACTIVATIONS.get(type(own).__name__)
        return None if name is None or _is_hooked(own) else name

    def _layers(self) -> list[Any] | None:
        """If the library can read their weights together, as they are."""
        layers = _plain_layers(self, GATE)
        if layers is None or self._activation() is None:
            return None
        gate, up = layers[0]._parameters.get("weight"), layers[1]._parameters.get("weight")
        if type(gate) is not type(up) or type(gate) not in WEIGHTS or gate.dtype != up.dtype:
            return None
        if type(gate) is not nn.Parameter and not is_compiling():
            parts: Any = codes_of(gate), codes_of(up)
            if not all(parts) or _joining.common_encoding(parts) is None:
                return None
        return layers

    def _inner(self, x: Tensor) -> Any:
        if not _is_plain(x) or (layers := self._layers()) is None:
            return None
        gate, up = [Factor(own.weight, True, own.bias) for own in layers]
        if not is_worth_fusing(policy := layers[0].policy, x, *gate[::2], *up[::2]):
            return None
        return extended_linear(x, gate, policy, None, up, self._activation())

    def forward(self, x: Tensor) -> Any:
        own: Any = self
        inner = _call(self._inner, x)
        return own._own_class.forward(self, x) if inner is None else own.down_proj(inner)


def _projection(layer: Any, input: Tensor, result: Tensor, x: Tensor) -> Any:
    return result if x is input else layer(x)


def _with_results(module: Any, input: Tensor, results: tuple[Tensor, ...]) -> Any:
    """A shallow copy of an attention module, for one call. Other threads do not see it."""
    copy, layers = object.__new__(type(module)), module._modules
    members = vars(copy)
    members.update(vars(module))
    for name, result in zip(PROJECTIONS, results, strict=True):
        members[name] = partial(_projection, layers[name], input, result)
    return copy


class Merging(nn.Module):
    """It goes before an attention module. Moves and copies merge its projections again."""

    _merged: _merging.Merged | None = None

    def _merge(self) -> None:
        self._merged = None
        if layers := _plain_layers(self, PROJECTIONS):
            _merging.merge(layers)

    def _find(self) -> tuple[_merging.Merged, list[Any], str] | None:
        if (layers := _plain_layers(self, PROJECTIONS)) is None:
            return None
        own = [x._parameters.get(name) for name in ("weight", "bias") for x in layers]
        merged = self._merged
        if merged is None or not merged.is_of(own):
            merged = self._merged = _merging.Merged(own)
        return (merged, own, layers[0].policy) if merged.whole else None

    def _project(self, x: Any) -> Any:
        if not _is_plain(x) or torch._C._is_tracing() or (found := self._find()) is None:
            return self
        merged, parameters, policy = found
        if needs_gradient(x, *parameters):
            return self
        factor: Any = merged.factor()
        results = extended_linear(x, factor, policy).split_with_sizes(merged.sizes, -1)
        return _with_results(self, x, results)

    def forward(self, hidden_states: Tensor, *arguments: Any, **options: Any) -> Any:
        own: Any = self
        module = self if is_compiling() else _invariant.outside(self._project, hidden_states)
        return own._own_class.forward(module, hidden_states, *arguments, **options)

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        base: Any = super()
        self._merged = None
        result = base._apply(fn, recurse)
        self._merge()
        return result

    def __getstate__(self) -> dict[str, Any]:
        base: Any = super()
        return {**base.__getstate__(), "_merged": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        base: Any = super()
        base.__setstate__(state)
        self._merge()


def _after_loading(module: Merging, missing: Any) -> None:
    module._merge()


def _after_saving(module: nn.Module, state: Any, prefix: str, metadata: Any) -> None:
    starts = tuple(f"{prefix}{name}." for name in PROJECTIONS)
    state.update({key: _merging.alone(x) for key, x in state.items() if key.startswith(starts)})


def _gate_of(experts: Any) -> str | None:
    kind = experts._own_class.__name__
    if kind == "GptOssExperts":
        is_usual = (experts.alpha, experts.limit) == (_gates.SHARPNESS, _gates.LIMIT)
        return "swiglu_clamped" if is_usual else None
    if kind == "FP8Experts":
        is_plain = experts.swiglu_alpha is None and experts.limit is None
    else:
        is_plain = experts._apply_gate.__name__ == "_default_apply_gate"
    name = ACTIVATIONS.get(type(getattr(experts, "act_fn", None)).__name__)
    return name if is_plain and experts.has_gate and experts.is_concatenated else None


def _mixin_for(module: nn.Module, taken: set[nn.Module]) -> type | None:
    kind = _known.own_class(module)
    if kind.__module__.startswith("transformers.models.") and _known.has_own_forward(module):
        for role, names, mixin in (("Attention", PROJECTIONS, Merging), ("MLP", GATE, Gated)):
            is_known = kind.__name__.endswith(role) and kind.__name__[: -len(role)] in FAMILIES
            if is_known and all(module._modules.get(name) in taken for name in names):
                return mixin
    return None


def fuse(model: nn.Module, taken: set[nn.Module]) -> bool:
    """Fuses the modules whose layers are among those taken, and says whether any is fused."""
    for module in model.modules():
        if isinstance(module, Experts) and module in taken:
            module._activation = _gate_of(module)
        elif mixin := _mixin_for(module, taken):
            _known.change_class(module, mixed(mixin, _known.own_class(module)))
            if mixin is Merging:
                module.register_load_state_dict_post_hook(_after_loading)
                module.register_state_dict_post_hook(_after_saving)
    return any(
        isinstance(x, Gated | Merging) or (isinstance(x, Experts) and x._activation)
        for x in model.modules()
    )


def merge_again(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, Merging):
            module._merge()


def describe(model: nn.Module) -> dict[nn.Module, str]:
    """For each layer that is fused at present, how."""
    notes: dict[Any, str] = {}
    for module in model.modules():
        if isinstance(module, Merging) and module._find():
            notes |= {module._modules[name]: "fused: q, k and v" for name in PROJECTIONS}
        elif isinstance(module, Gated) and (layers := module._layers()):
            notes |= dict.fromkeys(layers, "fused: gate and up")
        elif isinstance(module, Experts) and module._is_fused():
            notes[module] = "fused: gate and up"
    return notes
